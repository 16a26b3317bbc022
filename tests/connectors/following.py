from contextlib import contextmanager

import msgspec

from aggregator.core.wire import LOADING
from aggregator.feeds import Reading
from aggregator.feeds.run.runner import following
from aggregator.feeds.run.settings import Feed
from aggregator.feeds.sources.documents import document_connectors
from aggregator.modules.registry import Registry

MODULES = Registry()


class Held(dict):
    """The readings that feeds hold by topic, with `problems`, and all that was `sent`.

    Tables are apart, in `tables`.
    """

    def __init__(self):
        self.problems, self.sent, self.tables = {}, [], {}

    def send(self, message):
        topic = message.topic
        module = MODULES[topic.partition("/")[0]]
        state = message.encoded and msgspec.json.decode(message.encoded, type=module.state_type)
        if module.table_of:
            self.tables[topic] = state
            return
        if message.encoded:
            self[topic] = Reading(state, message.as_of, stale_after_s=message.stale_after_s)
            self.sent.append(state)
        elif message.encoded is None:
            self.pop(topic, None)
        if message.problem and message.problem != LOADING:
            self.problems[topic] = message.problem
        else:
            self.problems.pop(topic, None)


@contextmanager
def running(*connectors):
    """Runs connectors in this process."""
    held = Held()
    with following(connectors, MODULES, held.send):
        yield held


def followed(module, *sources, **options):
    feed = Feed(module=module, source=tuple(map(str, sources)), **options)
    return running(*document_connectors(feed, MODULES[module]))
