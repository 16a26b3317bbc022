"""A snapshot as its reader holds it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, date, datetime, tzinfo
from functools import cached_property, lru_cache
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

import msgspec
from msgspec import Raw, Struct, structs

from aggregator.clock import DEFAULT_ZONE, Clock, time_zone
from aggregator.core.condition import condition
from aggregator.core.updates import UNREADABLE, encode
from aggregator.core.wire import (
    AttentionItem,
    Detail,
    FactData,
    Problem,
    PublisherStatus,
    SnapshotData,
    TopicData,
)
from aggregator.errors import AggregatorError
from aggregator.modules.basis import Basis
from aggregator.modules.facts import Fact, Written
from aggregator.modules.fields import FrozenDict
from aggregator.modules.registry import Modules, Registry
from aggregator.modules.writer import Entry, View

_TAKEN = re.compile(r"(?m)^Taken (\S+ \S+) (\S+) \((\d\d:\d\d):\d\d UTC\)$")


class TopicSnapshot(Struct, frozen=True):
    """One topic's state at the snapshot's instant, and how far it can be trusted."""

    as_of: datetime
    age_s: float
    stale: bool
    publisher: PublisherStatus
    rejection: str | None
    state: Any
    shared: bool = False


class Snapshot(Struct, frozen=True):
    """What was known at one instant. It never changes."""

    id: str
    taken_at: datetime
    markdown: str
    topics: Mapping[str, TopicSnapshot]
    problems: Mapping[str, Problem] = FrozenDict()
    tz: str | None = None
    detail: Detail = "full"
    past: bool = False
    only: tuple[str, ...] | None = None
    attention: tuple[AttentionItem, ...] = ()

    def zone(self) -> tzinfo:
        """That of the Markdown's times. UTC where it is not known."""
        taken = None if self.tz else _TAKEN.search(self.markdown)
        try:
            return _zone_at(*taken.groups()) if taken else time_zone(self.tz or UTC)
        except (AggregatorError, ValueError, OverflowError):
            return UTC

    def facts(self) -> list[Fact]:
        """The known figures of every topic whose module this program has."""
        return [it.fact for it in written(self) if it.fact.is_known()]

    def to_json(self) -> bytes:
        """The `snapshot` object of the wire protocol."""
        topics = self.topics.raw if isinstance(self.topics, _Topics) else self.topics
        fields = structs.asdict(self)
        fields.update(topics=topics, problems=dict(self.problems))
        return encode(SnapshotData(**fields))

    @classmethod
    def from_json(cls, data: bytes | str, *, modules: Modules = ()) -> Self:
        """Reads what `to_json` or `aggregator snapshot --json` wrote."""
        try:
            read = from_wire(msgspec.json.decode(data, type=SnapshotData[Raw]), Registry(modules))
            dict(read.topics)  # unlike a reply, a file may have been edited
        except UNREADABLE as error:
            raise AggregatorError(
                f"Not a snapshot ({error}). Save one with `aggregator snapshot --json`."
            ) from None
        return cls(*structs.astuple(read))


def modules_of(snapshot: Snapshot) -> Registry:
    return snapshot.topics.modules if isinstance(snapshot.topics, _Topics) else Registry()


def leaves_out(snapshot: Snapshot, topic: str) -> bool:
    """Whether its `only` would have kept the topic out, had that been held."""
    name, only = topic.partition("/")[0], snapshot.only
    if only is None or name in only or topic in only:
        return False
    module = modules_of(snapshot).get(name)
    is_narrowed = any(it.partition("/")[0] == name for it in only)
    return is_narrowed or not (module and module.when_blank)


def view_of(snapshot: Snapshot) -> View:
    return View(snapshot.zone(), Clock(snapshot.taken_at, snapshot.taken_at.timestamp(), 0.0))


def entries_of(snapshot: Snapshot) -> dict[str, list[Entry[Any]]]:
    """By module, as its section gets them."""
    modules = modules_of(snapshot)
    entries: dict[str, list[Entry[Any]]] = {}
    for name, it in sorted(snapshot.topics.items(), key=lambda pair: pair[1].age_s):
        module, _, key = name.partition("/")
        if module in modules:
            verdict = condition(it, snapshot.problems.get(name)).verdict
            basis = Basis(it.as_of, verdict, it.state.simulated)
            entries.setdefault(module, []).append(
                Entry(name, key, it.state, basis, it.stale, it.shared)
            )
    return entries


def written(snapshot: Snapshot, as_shown: Detail | None = None) -> list[Written]:
    """Every figure that the sections write, known or not. By default they have unlimited room."""
    modules, view, entries = modules_of(snapshot), view_of(snapshot), entries_of(snapshot)
    by_type = {modules[name].state_type: its for name, its in entries.items()}
    found = [
        it
        for name, its in entries.items()
        for it in modules[name].written(its, view, by_type, as_shown)
    ]
    places = {name: place for place, name in enumerate(snapshot.topics)}
    return sorted(found, key=lambda it: places[it.fact.topic])


@lru_cache(maxsize=64)
def _zone_at(local: str, name: str, utc: str) -> tzinfo:
    """For a snapshot that was saved without its zone: one in which its time is as written."""

    def keys() -> Iterator[str]:
        yield from (DEFAULT_ZONE, "UTC", "America/Chicago")
        yield from sorted(available_timezones())

    for zone in map(ZoneInfo, keys()):
        at = datetime.fromisoformat(local).replace(tzinfo=zone)
        if (at.tzname(), f"{at.astimezone(UTC):%H:%M}") == (name, utc):
            return zone
    return UTC


def from_wire(wire: SnapshotData[Raw], modules: Registry) -> Snapshot:
    topics, problems = _Topics(wire.topics, modules), FrozenDict(wire.problems)
    fields = structs.asdict(wire)
    fields.update(topics=topics, problems=problems)
    return Snapshot(**fields)


def fact_lines(snapshot: Snapshot) -> str:
    return "".join(fact_line(it, snapshot) for it in written(snapshot) if it.fact.is_known())


def fact_line(it: Written, snapshot: Snapshot) -> str:
    """A JSON object with the fact's basis, so that it cannot pass for fresh or real."""
    topic, basis = snapshot.topics[it.fact.topic], it.basis
    age_s = round(topic.age_s + (topic.as_of - basis.as_of).total_seconds(), 3)
    line = structs.asdict(it.fact) | {"age_s": age_s, "condition": basis.condition}
    flags = {"simulated": basis.simulated, "has_ended": basis.has_ended}
    line |= {name: True for name, is_set in flags.items() if is_set}
    if snapshot.past:
        line["past_at"] = snapshot.taken_at
    return encode(line).decode() + "\n"


def known_facts(figures: Iterable[Written]) -> list[FactData]:
    facts = []
    for it in figures:
        fact, basis = it.fact, it.basis
        if fact.value is not None and fact.is_known():
            value = fact.value.isoformat() if isinstance(fact.value, date) else fact.value
            facts.append(
                FactData(
                    fact.id, fact.label, value, fact.unit, fact.about, fact.topic,
                    basis.as_of, basis.condition, basis.simulated, basis.has_ended,
                )
            )  # fmt: skip
    return facts


class _Topics(Mapping[str, TopicSnapshot]):
    """Decodes on first use: most readers want only the Markdown."""

    def __init__(self, raw: Raw, modules: Registry) -> None:
        self.raw = raw
        self.modules = modules

    @cached_property
    def _decoded(self) -> dict[str, TopicSnapshot]:
        topics = {}
        for name, data in msgspec.json.decode(self.raw, type=dict[str, TopicData[Raw]]).items():
            module = self.modules.get(name.partition("/")[0])  # the aggregator may know more
            state = msgspec.json.decode(data.state, type=module.state_type if module else Any)
            topics[name] = TopicSnapshot(*structs.astuple(structs.replace(data, state=state)))
        return topics

    def __getitem__(self, name: str) -> TopicSnapshot:
        return self._decoded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._decoded)

    def __len__(self) -> int:
        return len(self._decoded)

    def __repr__(self) -> str:
        return repr(self._decoded)

    def __reduce__(self) -> tuple[type, tuple[dict[str, TopicSnapshot]]]:
        return FrozenDict, (self._decoded,)  # a registry holds functions, which do not pickle
