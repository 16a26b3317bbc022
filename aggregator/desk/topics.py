"""Which topics each feed of the running desk holds, from the checkpoints that the feeds write."""

import contextlib
from collections import Counter
from functools import cache

from aggregator.core.wire import Status
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError
from aggregator.feeds.run.naming import FeedInfo, checkpoint_file, namings
from aggregator.modules.registry import Registry

_modules = cache(Registry)


def topics_by_feed(settings: Settings) -> list[list[str]]:
    """A list for each of `settings.feed`: with problems and loading, but without lookups' tables.

    A feed that has not started has none, nor has one whose table has a mistake.
    """
    modules = _modules()
    parts: list[tuple[int, FeedInfo]] = []
    for index, feed in enumerate(settings.feed):
        with contextlib.suppress(AggregatorError):
            parts += [(index, it.info) for it in settings.connectors_of(feed, modules)]
    topics: list[list[str]] = [[] for _ in settings.feed]
    for (index, info), naming in zip(parts, namings([info for _, info in parts]), strict=True):
        held = checkpoint_file(info, naming).load().topics
        topics[index] += [topic for topic in held if _module(topic) in info.modules]
    return topics


def without_others(topics: list[list[str]], status: Status) -> list[list[str]]:
    """Two feeds may remember one topic. Its good data is not that of the one which is failing."""
    claims = Counter(topic for own in topics for topic in own)
    kept = []
    for own in topics:
        alone = (it for it in own if claims[it] == 1)
        lacking = {_module(it) for it in alone if it in status.problems or it not in status.topics}
        others = {it for it in own if claims[it] > 1 and _module(it) in lacking}
        kept.append([it for it in own if it not in others or it in status.problems])
    return kept


def _module(topic: str) -> str:
    return topic.partition("/")[0]
