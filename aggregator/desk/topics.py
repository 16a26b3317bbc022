"""Which topics each feed of the running desk holds, from the checkpoints that the feeds write."""

import contextlib
from functools import cache

from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError
from aggregator.feeds.run.naming import FeedInfo, checkpoint_file, namings
from aggregator.modules.registry import Registry

_modules = cache(Registry)


def topics_by_feed(settings: Settings, *, yielded: bool = False) -> list[list[str]]:
    """A list for each of `settings.feed`: with problems and loading, but without lookups' tables.

    A feed that has not started has none, nor has one whose table has a mistake. With `yielded`,
    they are instead the topics that it gives and another feed holds.
    """
    modules = _modules()
    parts: list[tuple[int, FeedInfo]] = []
    for index, feed in enumerate(settings.feed):
        with contextlib.suppress(AggregatorError):
            parts += [(index, it.info) for it in settings.connectors_of(feed, modules)]
    topics: list[list[str]] = [[] for _ in settings.feed]
    for (index, info), naming in zip(parts, namings([info for _, info in parts]), strict=True):
        checkpoint = checkpoint_file(info, naming).load()
        held = checkpoint.yielded if yielded else checkpoint.topics
        topics[index] += [topic for topic in held if topic.partition("/")[0] in info.modules]
    return topics
