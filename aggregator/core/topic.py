"""What the store remembers about one topic, and about each publisher on it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Protocol

from msgspec import Raw, json, structs

from aggregator.clock import Clock
from aggregator.core.condition import condition
from aggregator.core.limits import MISSED_HEARTBEATS
from aggregator.core.updates import Refusal, decoder
from aggregator.core.wire import Problem, PublisherStatus, TopicData, Update
from aggregator.modules.basis import Basis
from aggregator.modules.module import Module
from aggregator.modules.writer import Entry, Live


@dataclass(slots=True, eq=False)
class TopicPublisher:
    name: str | None  # the `source` of its updates
    received: Clock  # of its latest message; heartbeats do not move this
    sent_at: datetime  # likewise
    heard: float  # steady time of its latest sign of life
    heartbeat_s: float | None = None
    seq: int = -1  # the highest that was valid
    held_seq: int = -1  # the highest that took the topic
    refused_seq: int = -1
    refusal: Refusal | None = None
    has_only_a_problem: bool = False
    shared: bool = False  # it passes on another desk's topic
    repeated: bool = False  # whether its latest message has been heard again
    contested: bool = False
    audits: int = 0
    next_audit: float = float("-inf")

    def status(self, now: Clock) -> PublisherStatus:
        if self.heartbeat_s is None:
            return "none"
        overdue = now.steady - self.heard > MISSED_HEARTBEATS * self.heartbeat_s
        return "silent" if overdue else "connected"


@dataclass(slots=True, eq=False)
class Held:
    """A topic's state, with what a snapshot needs of it worked out once."""

    state: Any
    encoded: Raw
    as_of: datetime
    wall: float  # `as_of` on the wall clock
    steady: float  # and on the steady one
    stale_after_s: float


class TypedIn(Protocol):
    """What the settings add to a module's states, whoever publishes them."""

    def amend(self, key: str, state: Any) -> Any: ...

    def remarks(self, entries: Sequence[Entry[Any]]) -> Iterable[str]:
        """For the end of the section."""


@dataclass(slots=True, eq=False)
class ModuleTopics:
    module: Module[Any]
    stale_after_s: float | None  # the operator's, which wins over a topic's own
    topics: dict[str, "Topic"] = field(default_factory=dict)
    version: int = 0  # rises whenever the section's fixed text may have changed
    reported: bool = False
    typed_in: TypedIn | None = None
    on_hold: Callable[["Topic", Clock], None] | None = None  # for who must miss no state

    def data(self, now: Clock) -> dict[str, TopicData[Raw]]:
        """Of the topics that have any. One that has gone stale or silent makes a new version."""
        found = {}
        for name, topic in self.topics.items():
            if topic.update is not None:
                found[name] = data = topic.data(now)
                if data.stale != topic.was_stale or data.publisher != topic.had_publisher:
                    topic.was_stale, topic.had_publisher = data.stale, data.publisher
                    self.version += 1
        return found


class Topic:
    def __init__(self, name: str, key: str, group: ModuleTopics) -> None:
        self.name = name
        self.key = key
        self.group = group
        self.decode = decoder(group.module)
        self.publishers: dict[str | None, TopicPublisher] = {}
        self.holder: TopicPublisher | None = None
        self.update: Update[Any] | None = None  # None while the topic has no data
        self.received: Clock | None = None  # of that update
        self.size = 0
        self.updates = 0
        self.changed = 0  # the store's `changes` when it last took a message
        self.rejection: str | None = None
        self.is_rejection_shared = False
        self.problem: Problem | None = None
        self.loading_since: datetime | None = None
        self.was_stale, self.had_publisher = False, ""  # in the last snapshot
        self.logged_stale = False
        self.logged_silent = False
        self.followed: dict[str, Any] | None = None  # the fields of a floor that trails
        self.kept: dict[str, Callable[[Any], Any]] = {}  # each adds what its module saw earlier
        self.prepared: Held | None = None

    def is_blank(self) -> bool:
        return self.update is None and self.problem is None

    def loading(self, now: Clock) -> datetime | None:
        """Since when its data is on the way, unless the publisher has gone meanwhile."""
        if self.loading_since and self.holder and self.holder.status(now) != "connected":
            return None
        return self.loading_since

    def is_shared(self) -> bool:
        return self.holder is not None and self.holder.shared

    def is_local(self) -> bool:
        """Whether it has a state or a problem from this desk, which nothing shared may touch."""
        return not (self.is_blank() or self.is_shared())

    def last_heard(self) -> float:
        return max((each.heard for each in self.publishers.values()), default=float("-inf"))

    def stated(self) -> Any:
        """For a topic with data: its state, with what the settings add."""
        assert self.update is not None
        if self.group.typed_in and not self.update.shared:
            return self.group.typed_in.amend(self.key, self.update.state)
        return self.update.state

    def held(self) -> tuple[Held, TopicPublisher]:
        """For a topic with data. Lazy, since most updates are replaced before anyone asks."""
        update, received, group = self.update, self.received, self.group
        assert update is not None and received is not None and self.holder is not None
        if self.prepared is None:
            as_of = update.as_of or received.at - timedelta(seconds=received.unread_s)
            wall = as_of.timestamp()
            steady = received.steady - max(0.0, received.wall - wall)
            threshold = group.stale_after_s or update.stale_after_s or group.module.stale_after_s
            state = self.stated()
            if self.followed:
                state = structs.replace(state, **self.followed)
            for amend in self.kept.values():
                state = amend(state)
            self.prepared = Held(state, Raw(json.encode(state)), as_of, wall, steady, threshold)
        return self.prepared, self.holder

    def data(self, now: Clock) -> TopicData[Raw]:
        """For a topic with data: its state, and how far it can be trusted at this reading."""
        held, holder = self.held()
        # The wall clock counts a laptop's sleep; the steady one survives a step backwards.
        by_wall, by_steady = now.wall - held.wall, now.steady - held.steady
        age_s = by_wall if by_wall > by_steady else by_steady
        stale, publisher = age_s > held.stale_after_s, holder.status(now)
        age_s, shared = age_s * 1000 // 1 / 1000, self.update is not None and self.update.shared
        return TopicData(held.as_of, age_s, stale, publisher, self.rejection, held.encoded, shared)

    def entry(
        self, state: Any, data: TopicData[Raw], freshness: Live = str, age: Live = str
    ) -> Entry[Any]:
        """A state of this topic, as a module reads it."""
        basis = Basis(data.as_of, condition(data, self.problem).verdict, state.simulated)
        return Entry(self.name, self.key, state, basis, data.stale, data.shared, freshness, age)
