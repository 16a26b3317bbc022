"""A section is written once for its text, and by the same code for its facts.

Its text is kept until what it read changes or its time is up. A line that must be written anew
for every snapshot, such as an age, is a function instead.
"""

import copy
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from typing import Any, Generic, Literal, Protocol, Self, TypeVar, cast

from aggregator import text
from aggregator.clock import Clock
from aggregator.modules.basis import CONDITIONS, Basis, combined
from aggregator.modules.facts import Fact, Item, Subject, Value, Written
from aggregator.modules.fields import State
from aggregator.modules.figure import Figure, Trait

S = TypeVar("S", bound=State)
T = TypeVar("T")
Live = Callable[[Clock], str]
Line = str | Live
Detail = Literal["full", "brief"]

TEXT_LENGTH = 200


@dataclass(frozen=True, slots=True, eq=False)
class Entry(Generic[S]):
    """A topic that has data."""

    topic: str
    key: str  # empty for the plain topic
    state: S
    basis: Basis
    is_stale: bool = False
    is_shared: bool = False  # it is from another desk
    freshness: Live = str  # when the state was true, and its condition
    age: Live = str  # the same in short

    def at(self, clock: Clock) -> "Entry[S]":
        """With its words fixed at one reading."""
        freshness, age = self.freshness(clock), self.age(clock)
        return replace(self, freshness=lambda _: freshness, age=lambda _: age)


class Based(Protocol):
    """An `Entry`, or what a lookup's answer keeps of one."""

    @property
    def topic(self) -> str: ...

    @property
    def basis(self) -> Basis: ...


Held = Callable[[type], Sequence[Entry[Any]]]
Reading = tuple[type, Callable[..., object], tuple[object, ...], object]

_NO_ITEM = Item()
_moment = lru_cache(maxsize=1024)(text.moment)


@lru_cache(maxsize=16)
def _midnight(day: date, zone: tzinfo) -> float:
    return datetime.combine(day, time(), zone).timestamp()


class View:
    """The reader's zone and day, and how long the text written for them stays true."""

    def __init__(self, zone: tzinfo, clock: Clock) -> None:
        self.zone = zone
        self.clock = clock  # whoever reads this calls `expire_at`
        self.today = clock.at.astimezone(zone).date()
        self.expiries = [self.midnight(self.today + timedelta(days=1))]

    @property
    def now(self) -> datetime:
        """The snapshot's moment. A section that reads it is written anew each time."""
        self.expire_at(self.clock.wall)
        return self.clock.at

    def expire_at(self, wall: float) -> None:
        self.expiries.append(wall)

    def has_passed(self, wall: float) -> bool:
        if wall > self.clock.wall:
            self.expire_at(wall)
        return wall <= self.clock.wall

    def midnight(self, day: date) -> float:
        return _midnight(day, self.zone)

    def time(self, at: datetime, *, seconds: bool = False) -> str:
        write = text.moment if at.fold else _moment  # the hour that comes twice equals the first
        return write(at, self.zone, self.today, seconds=seconds)

    def time_and_distance(self, at: datetime) -> str:
        """The time, and how long ago or how soon it is. The section expires when that changes."""
        wall = at.timestamp()
        gap = abs(wall - self.clock.wall)
        step = 1 if gap < 60 else 60
        if wall > self.clock.wall:
            self.expire_at(wall - gap // step * step)
            return f"{self.time(at)} (in {text.duration(gap)})"
        self.expire_at(wall + (gap // step + 1) * step)
        return f"{self.time(at)} ({text.duration(gap)} ago)"

    def text(self, figure: Figure, value: Value, length: int = TEXT_LENGTH) -> str:
        """A figure's one format, wherever it is written."""
        match value:
            case None:
                return text.UNKNOWN
            case bool() | str():
                return text.plain(str(value), length)
            case float() | int():
                return figure.format(value)
            case datetime():
                return self.time(value, seconds=figure.has_seconds)
        return str(value)


class Writer(View):
    """Writes text, and records nothing."""

    records = False

    def __init__(self, zone: tzinfo, clock: Clock, held: Held, is_brief: bool = False) -> None:
        super().__init__(zone, clock)
        self.is_brief = is_brief  # leave out the extras, but no position, order or warning
        self.readings: list[Reading] = []
        self.kept: dict[tuple[str, str], Callable[[Any], Any]] = {}  # by topic and name
        self._held = held
        # The writers of one snapshot share this. See `once`.
        self.worked_out: dict[object, tuple[Any, list[Reading], list[float]]] = {}

    def show(self, figure: Figure, value: Value, basis: Basis | None = None) -> str:
        """The figure's text. `basis` is that of any input from beyond its own state."""
        shown = figure.format(value) if type(value) is float else self.text(figure, value)
        if basis is None or value is None:
            return shown
        if basis.is_approximate:
            shown = f"approx. {shown}"
        return shown + self.doubt(basis)

    def record(self, figure: Figure, value: Value, basis: Basis | None = None) -> None:
        """For a figure that the text gives in words, or only implies."""

    def doubt(self, basis: Basis | None) -> str:
        if basis is None or basis.condition == "fresh":
            return ""
        return f" ({CONDITIONS[basis.condition]}; as of {self.time(basis.as_of)})"

    def room(self, most: int) -> int:
        """How many of a list to write."""
        return most

    def of(self, entry: Based, *, has_ended: bool = False) -> Self:
        """A writer for one topic's figures. `has_ended` is said of its session or trading day."""
        return self

    def about(self, **subject: Any) -> Self:
        """A writer for figures with these fields of a `Subject`, and its own for the rest."""
        return self

    def item(self, which: object, name: str = "", **marks: Any) -> Self:
        """A writer for one of a list. See `Item`."""
        return self

    def keep(self, entry: Entry[S], name: str, amend: Callable[[S], S]) -> None:
        """For what must stay said: the topic's state, and each later one, goes through `amend`.

        It replaces what was kept under that name.
        """
        self.kept[entry.topic, name] = amend

    def read(self, state_type: type[S], work: Callable[..., T], *args: object) -> T:
        """`work(entries, *args)` for another module's topics.

        The section is written again only when that gives another result.
        """
        result = work(self._held(state_type), *args)
        self.readings.append((state_type, work, args, result))
        return result

    def once(self, work: Callable[[Entry[S], "Writer"], T], entry: Entry[S]) -> T:
        """`work(entry, self)`, which writes nothing, for both a section and its attention."""
        if (work, entry) in self.worked_out:
            result, readings, expiries = self.worked_out[work, entry]
            for state_type in {it[0] for it in readings}:
                self._held(state_type)  # so that this one follows that module too
            self.readings += readings
            self.expiries += expiries
        else:
            read, expired = len(self.readings), len(self.expiries)
            result = work(entry, self)
            self.worked_out[work, entry] = result, self.readings[read:], self.expiries[expired:]
        return cast(T, result)


class UncutWriter(Writer):
    def room(self, most: int) -> int:
        return sys.maxsize


class FactWriter(Writer):
    """Makes a fact of each figure. It has unlimited room, unless it is to write `as_shown`."""

    records = True

    def __init__(self, zone: tzinfo, clock: Clock, held: Held, as_shown: Detail | None) -> None:
        super().__init__(zone, clock, held, as_shown == "brief")
        self._as_shown = as_shown
        self.written: list[Written] = []
        self._topic, self._basis = "", Basis(clock.at)
        self._subject, self._item = Subject(), _NO_ITEM

    def show(self, figure: Figure, value: Value, basis: Basis | None = None) -> str:
        self.record(figure, value, basis)
        return super().show(figure, value, basis)

    def record(self, figure: Figure, value: Value, basis: Basis | None = None) -> None:
        whole, subject, item = combined(self._basis, basis), self._subject, self._item
        assert whole is not None
        if whole.has_ended and not figure.has(Trait.ENDS_WITH_SESSION):
            whole = whole._replace(has_ended=False)
        name, label = figure.id, figure.label
        if item is not _NO_ITEM:
            name, label = name.replace("*", item.which), label.replace("{}", item.name)
        if whole.is_approximate:
            label += " (approx.)"
        unit = subject.currency if figure.unit == "money" and subject.currency else figure.unit
        fact = Fact(name, label, value, unit, subject.text(), self._topic)
        self.written.append(Written(fact, figure, whole, subject, item))

    def room(self, most: int) -> int:
        return most if self._as_shown else sys.maxsize

    def of(self, entry: Based, *, has_ended: bool = False) -> Self:
        other = copy.copy(self)
        other._topic, other._basis = entry.topic, entry.basis._replace(has_ended=has_ended)
        return other

    def about(self, **subject: Any) -> Self:
        other = copy.copy(self)
        other._subject = self._subject._replace(**subject)
        return other

    def item(self, which: object, name: str = "", **marks: Any) -> Self:
        other = copy.copy(self)
        part = which.isoformat() if isinstance(which, datetime) else str(which)
        other._item = Item(part, name, **marks)
        return other
