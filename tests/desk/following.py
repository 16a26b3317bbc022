from contextlib import contextmanager

from aggregator.desk.feed import Feed
from aggregator.desk.follow import following
from aggregator.desk.jobs import plan


@contextmanager
def followed(module, *sources, **options):
    """Follows a feed in this process, and gives the readings that it holds by topic."""
    held = {}

    def send(topic, reading):
        held[topic] = reading
        if reading.state is None:
            del held[topic]

    with following(plan([Feed(module=module, source=tuple(map(str, sources)), **options)]), send):
        yield held
