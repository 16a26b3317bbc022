"""What the store remembers about one topic, and about each source that publishes on it."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from msgspec import Raw, json

from aggregator.clock import Clock
from aggregator.core.limits import MISSED_HEARTBEATS
from aggregator.core.updates import Refusal, decoder
from aggregator.core.wire import PublisherStatus, TopicData, Update
from aggregator.modules.section import Module


@dataclass(slots=True, eq=False)
class Source:
    name: str | None
    received: Clock  # of its latest message; heartbeats do not move this
    sent_at: datetime  # likewise
    heard: float  # steady time of its latest sign of life
    heartbeat_s: float | None = None
    seq: int = -1  # the highest that was valid
    held_seq: int = -1  # the highest that took the topic
    refused_seq: int = -1
    refusal: Refusal | None = None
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
    """The message that holds a topic, with what a snapshot needs of it worked out once."""

    state: Any
    encoded: Raw
    as_of: datetime
    wall: float  # `as_of` on the wall clock
    steady: float  # and on the steady one


@dataclass(slots=True, eq=False)
class Shelf:
    """One module's topics."""

    module: Module[Any]
    stale_after_s: float
    topics: dict[str, "Topic"] = field(default_factory=dict)
    version: int = 0  # rises whenever the section's fixed text may have changed
    reported: bool = False


class Topic:
    def __init__(self, name: str, key: str, shelf: Shelf) -> None:
        self.name = name
        self.key = key
        self.shelf = shelf
        self.decode = decoder(shelf.module)
        self.sources: dict[str | None, Source] = {}
        self.holder: Source | None = None
        self.update: Update[Any] | None = None  # None while the topic has no data
        self.size = 0
        self.updates = 0
        self.rejection: str | None = None
        self.logged_stale = False
        self.logged_silent = False
        self.prepared: Held | None = None

    def last_heard(self) -> float:
        return max((source.heard for source in self.sources.values()), default=float("-inf"))

    def held(self) -> tuple[Held, Source]:
        """For a topic with data. Lazy, since most updates are replaced before anyone asks."""
        assert self.update is not None and self.holder is not None
        if self.prepared is None:
            received, state = self.holder.received, self.update.state
            as_of = self.update.as_of or received.at - timedelta(seconds=received.unread_s)
            wall = as_of.timestamp()
            steady = received.steady - max(0.0, received.wall - wall)
            self.prepared = Held(state, Raw(json.encode(state)), as_of, wall, steady)
        return self.prepared, self.holder

    def data(self, now: Clock) -> TopicData[Raw]:
        """For a topic with data: its state, and how far it can be trusted at this reading."""
        held, holder = self.held()
        # The wall clock counts a laptop's sleep; the steady one survives a step backwards.
        by_wall, by_steady = now.wall - held.wall, now.steady - held.steady
        age_s = by_wall if by_wall > by_steady else by_steady
        stale, publisher = age_s > self.shelf.stale_after_s, holder.status(now)
        return TopicData(
            held.as_of, age_s * 1000 // 1 / 1000, stale, publisher, self.rejection, held.encoded
        )
