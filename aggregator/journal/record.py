"""One moment's record: taken from the live store, and handed to a core of its own to be read."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from aggregator import text
from aggregator.clock import Clock
from aggregator.core.condition import condition
from aggregator.core.store import Store
from aggregator.core.topic import Held, Topic, TopicPublisher
from aggregator.core.wire import Problem, PublisherStatus, Update
from aggregator.journal.pages import Kept
from aggregator.modules.section import MAX_KEYS_NAMED

# A record's named parts: each topic's state under the topic's name, and these.
Parts = dict[str, bytes]
CONDITIONS, FIRSTS = "#conditions", "#firsts"


class _Data(Struct, array_like=True):
    as_of: datetime
    extra_age_s: float  # beyond what the wall clock gives, as after a step backwards
    stale_after_s: float
    publisher: PublisherStatus
    silent_s: float
    rank: int  # among its module's topics, by when they were sent
    shared: bool


class _Topic(Struct, array_like=True):
    name: str
    data: _Data | None
    rejection: str | None
    problem: Problem | None
    loading_since: datetime | None = None


class _Conditions(Struct, array_like=True):
    at: datetime
    reported: list[str]
    topics: list[_Topic]


class Record(NamedTuple):
    """Nothing in it changes, so another thread may read it."""

    clock: Clock
    conditions: _Conditions
    states: dict[str, Held]
    fresh: set[str]
    kept: list[Kept]

    def parts(self) -> Parts:
        states = {name: bytes(held.encoded) for name, held in self.states.items()}
        return {CONDITIONS: msgspec.json.encode(self.conditions), **states}


def capture(store: Store, now: Clock) -> Record:
    groups = [store.groups[name] for name in store.modules.sections]
    reported = [group.module.name for group in groups if group.reported]
    record = Record(now, _Conditions(now.at, reported, []), {}, set(), with_pages(store, now))
    for group in groups:
        sent = {it.held()[1].sent_at for it in group.topics.values() if it.update is not None}
        ranks = {at: rank for rank, at in enumerate(sorted(sent))}
        for topic in group.topics.values():
            kept = _Topic(topic.name, None, topic.rejection, topic.problem, topic.loading(now))
            record.conditions.topics.append(kept)
            if topic.update is None:
                continue
            (held, holder), data = topic.held(), topic.data(now)
            extra_s = max(0, round(now.steady - held.steady - (now.wall - held.wall), 3))
            silent_s = round(now.steady - holder.heard, 3) if data.publisher == "silent" else 0
            kept.data = _Data(
                held.as_of, extra_s, held.stale_after_s, data.publisher, silent_s,
                ranks[holder.sent_at], topic.update.shared,
            )  # fmt: skip
            record.states[topic.name] = held
            if condition(data, topic.problem).is_fresh:
                record.fresh.add(topic.name)
    return record


def with_pages(store: Store, now: Clock) -> list[Kept]:
    """The states of the modules that keep pages."""
    kept: list[Kept] = []
    for group in store.groups.values():
        for topic in group.topics.values() if group.module.keeps else ():
            if topic.update is not None and not store.is_left_behind(topic):
                entry = topic.entry(topic.held()[0].state, topic.data(now))
                # The settings mark a practice account, and not its table.
                if (parent := store.parent_of(topic)) and parent.held()[0].state.simulated:
                    entry = replace(entry, basis=entry.basis._replace(simulated=True))
                kept.append((group.module, entry))
    return kept


def restore(parts: Parts, store: Store) -> tuple[Clock, list[str]]:
    """Fills an empty store. Gives the moment's clock, and a line about what had to be left out."""
    conditions = msgspec.json.decode(parts[CONDITIONS], type=_Conditions)
    now, unreadable = Clock(conditions.at, conditions.at.timestamp(), 0.0), []
    for name, group in store.groups.items():
        group.reported = name in conditions.reported
    for kept in conditions.topics:
        module, _, key = kept.name.partition("/")
        try:
            topic = Topic(kept.name, key, store.groups[module])
            if kept.data:
                _fill(topic, kept.data, parts[kept.name], now)
        except (KeyError, msgspec.ValidationError):
            unreadable.append(text.plain(kept.name))
            continue
        topic.rejection, topic.problem = kept.rejection, kept.problem
        topic.loading_since = kept.loading_since
        topic.group.topics[topic.name] = topic
    if not unreadable:
        return now, []
    names = ", ".join(unreadable[:MAX_KEYS_NAMED]) + ", …" * (len(unreadable) > MAX_KEYS_NAMED)
    return now, [f"Held then, but left out since its module is gone or has changed: {names}."]


def _fill(topic: Topic, data: _Data, encoded: bytes, now: Clock) -> None:
    state: Any = msgspec.json.decode(encoded, type=topic.group.module.state_type)
    wall = data.as_of.timestamp()
    steady = min(0.0, wall - now.wall - data.extra_age_s)
    heartbeat_s = {"none": None, "connected": 1.0, "silent": -1.0}[data.publisher]
    sent_at = now.at + timedelta(microseconds=data.rank)
    topic.holder = TopicPublisher(
        None, now, sent_at, -data.silent_s, heartbeat_s, shared=data.shared
    )
    topic.update, topic.received = Update(state=state, shared=data.shared), now
    topic.prepared = Held(state, msgspec.Raw(encoded), data.as_of, wall, steady, data.stale_after_s)
