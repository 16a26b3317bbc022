"""What a feed is, and the names that it gets from standing among the others of its process."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aggregator.feeds.run.checkpoints import CheckpointFile
from aggregator.feeds.run.limits import NO_LIMITS, Limits


@dataclass(frozen=True, kw_only=True)
class FeedInfo:
    """Two that are equal describe the same feed, so that one can run on in the other's place."""

    modules: tuple[str, ...]
    name: str  # for the log, so with no secret
    label: str  # a key for want of a better one, so with no folder either
    identity: str  # the same after a restart; only its hash is kept
    key: str | None = None
    stale_after_s: float | None = None
    limits: Limits = NO_LIMITS  # for all of its accounts
    is_platform: bool = False  # so it outranks a file or address that gives the same topic
    may_keep_waiting: bool = False  # for a first answer, which the snapshot then says
    is_polled: bool = False  # so one good reading shows that it has recovered
    is_from_desks: bool = False  # it brings other desks' topics, which never compete with ours
    settings: object = field(default=None, repr=False)  # all of its own, only to be compared
    point_values: Mapping[str, float] = field(default_factory=dict)  # if it uses any


@dataclass(frozen=True)
class Naming:
    label: str  # no other feed of the same modules and key has it
    shared: frozenset[str]  # modules that other feeds publish too, so that each needs keys


def namings(feeds: Sequence[FeedInfo]) -> list[Naming]:
    local = [feed for feed in feeds if not feed.is_from_desks]
    feeding = Counter((module, feed.key) for feed in local for module in feed.modules)
    labels: Counter[object] = Counter()
    found = []
    for feed in feeds:
        label = feed.label[:60].encode(errors="replace").decode()
        labels[same := (feed.modules, feed.key, label)] += 1
        if labels[same] > 1:
            label += f"-{labels[same]}"
        shared = frozenset(module for module in feed.modules if feeding[module, feed.key] > 1)
        found.append(Naming(label, shared))
    return found


def checkpoint_file(feed: FeedInfo, naming: Naming) -> CheckpointFile:
    return CheckpointFile(f"{feed.identity} {naming.label}")
