"""The day so far: the first value of the trading day, beside the present one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo
from fnmatch import fnmatchcase
from itertools import groupby
from typing import Any, NamedTuple

from msgspec import Struct, json, structs

from aggregator import text
from aggregator.clock import Clock
from aggregator.core.change_text import Move, labelled, move_text, value_text
from aggregator.core.composer import Topics
from aggregator.core.condition import condition
from aggregator.core.store import Store
from aggregator.core.topic import Held, Topic
from aggregator.journal.archive import Archive
from aggregator.journal.record import FIRSTS, Parts, Record
from aggregator.markets.hours import trading_day, trading_day_ends
from aggregator.modules.basis import CONDITIONS, Basis, Verdict, badness
from aggregator.modules.facts import Fact, Written
from aggregator.modules.figure import Figure, Trait
from aggregator.modules.module import Module
from aggregator.modules.registry import Registry
from aggregator.modules.writer import Entry, View

MAX_LINES, MAX_FIGURES = 3, 6  # topics shown, and figures of each
MAX_THINGS = 512  # whose first values are kept for one day


class _First(Struct, frozen=True, array_like=True):
    id: str
    label: str
    value: float
    unit: str
    about: str
    as_of: datetime


_Things = dict[str, list[_First]]  # by topic, subject and period


@dataclass(frozen=True, eq=False)
class Firsts:
    """Replaced and never changed, since two threads read it."""

    day: date | None = None
    values: _Things = field(default_factory=dict)
    encoded: bytes = b"[null,{}]"


class _Present(NamedTuple):
    thing: str
    subject: list[str]
    figures: dict[tuple[str, str, str], Written]  # those whose first value is kept, known or not


def read(parts: Parts) -> Firsts:
    return Firsts(*json.decode(parts[FIRSTS], type=tuple[date | None, _Things]), parts[FIRSTS])


def recall(archive: Archive, at: datetime) -> Firsts:
    """What was last recorded of a moment's trading day, whatever the clock has said since."""
    day, ends = trading_day(at), trading_day_ends(at).timestamp()
    for span in reversed(archive.spans()):
        if span.first < ends and trading_day(datetime.fromtimestamp(span.last, UTC)) >= day:
            firsts = read(archive.find(span, max(span.first, min(span.last, ends - 1))).parts)
            if firsts.day == day:
                return firsts
    return Firsts()


class FirstValues:
    """Finds first values in records. Only fresh data of the record's own trading day counts."""

    def __init__(self, modules: Registry, zone: tzinfo) -> None:
        self._watched = {name: it for name, it in modules.items() if it.through_day}
        self._zone = zone
        self._seen: dict[str, Held] = {}

    def after(self, firsts: Firsts, record: Record) -> Firsts:
        day, seen, self._seen = trading_day(record.clock.at), self._seen, {}
        values = firsts.values if firsts.day == day else {}
        for name in record.fresh:
            module, held = self._watched.get(name.partition("/")[0]), record.states[name]
            if not module or trading_day(held.as_of) != day:
                continue
            self._seen[name] = held
            if seen.get(name) is held:
                continue
            present = _present(module, name, held, View(self._zone, record.clock))
            known = values.get(present.thing, [])
            have = set(map(_key, known))
            new = [
                _First(fact.id, fact.label, value, fact.unit, fact.about, held.as_of)
                for key, it in present.figures.items()
                if key not in have
                and it.basis.condition == "fresh"
                and (fact := it.fact).is_known()
                and (value := fact.number()) is not None
            ][: MAX_FIGURES - len(known)]
            if new and (known or len(values) < MAX_THINGS):
                values = values | {present.thing: known + new}
        if values is firsts.values:
            return firsts
        return Firsts(day, values, json.encode((day, values)))


class DaySoFar:
    def __init__(self, store: Store, zone: tzinfo, firsts: Firsts) -> None:
        self.firsts = firsts
        self._groups = [it for it in store.groups.values() if it.module.through_day]
        self._zone = zone
        self._inputs: list[object] = []
        self._written = self._expires = 0.0
        self._text = ""

    def section(self, topics: Topics, now: Clock) -> str:
        """For the topics in one snapshot. It is written again only when it would differ."""
        firsts = self.firsts
        inputs: list[object] = [firsts]
        for group in self._groups:
            inputs += (group.version, group.topics.keys() & topics.keys())
        if inputs != self._inputs or not self._written <= now.wall < self._expires:
            self._text = self._write(firsts, topics, now)
            self._inputs, self._written = inputs, now.wall
        return self._text

    def _write(self, firsts: Firsts, topics: Topics, now: Clock) -> str:
        view, day = View(self._zone, now), trading_day(now.at)
        view.expire_at(trading_day_ends(now.at).timestamp())
        lines: list[str] = []
        for group in self._groups if firsts.day == day else ():
            for name in sorted(group.topics.keys() & topics.keys()):
                if len(lines) > MAX_LINES:
                    break
                verdict = condition(topics[name], group.topics[name].problem).verdict
                lines += _line(firsts, group.topics[name], verdict, view)
        self._expires = min(view.expiries)
        if not lines:
            return ""
        if len(lines) > MAX_LINES:
            lines[MAX_LINES:] = ["More topics are left out."]
        head = (
            f"## Day so far\nThe journal's first value of trading day {day} → the present"
            " one. The first is from the time given, and need not be the open's."
        )
        return "\n".join([head, *lines])


def _line(firsts: Firsts, topic: Topic, verdict: Verdict, view: View) -> Iterator[str]:
    module, held = topic.group.module, topic.held()[0]
    present = _present(module, topic.name, held, view)
    # A first value that is still the latest adds nothing to its section.
    known = [it for it in firsts.values.get(present.thing, ()) if it.as_of < held.as_of]
    if not known:
        return
    verdict = min([verdict, *(it.basis.condition for it in present.figures.values())], key=badness)
    names = dict.fromkeys(map(text.plain, [*present.subject, topic.key]))
    name, runs = " ".join(filter(None, [module.heading, *names])), []
    for as_of, run in groupby(known, lambda it: it.as_of):
        figures = []
        for first in run:
            was, now = Fact(*structs.astuple(first)[:5]), present.figures.get(_key(first))
            figure = now.figure if now else Figure(was.id, was.label, was.unit)
            fact = now.fact if now and now.fact.is_known() else None
            then = value_text(view, figure, was)
            if verdict != "fresh":
                words = f"was {then}"
            elif value_text(view, figure, fact) == then:
                words = f"{then}, the same now"
            else:
                words = move_text(view, figure, Move.of(was, fact))
            figures.append(f"{labelled(was, name)} {words}")
        runs.append(f"from {view.time(as_of, seconds=True)}: {'; '.join(figures)}")
    doubt = "" if verdict == "fresh" else f". No present values: {CONDITIONS[verdict]}."
    yield f"- {name}, {'; '.join(runs)}{doubt}"


def _present(module: Module[Any], topic: str, held: Held, view: View) -> _Present:
    """From the one state alone, so that no figure leans on another topic's, which may be old."""
    written = module.written([Entry(topic, "", held.state, Basis(held.as_of))], view, {})
    figures = {
        _key(it.fact): it
        for it in written
        if any(fnmatchcase(it.fact.id, figure.id) for figure in module.through_day)
    }
    subject, period = (
        [str(it.fact.value) if it.fact.is_known() else "" for it in written if it.figure.has(trait)]
        for trait in (Trait.SUBJECT, Trait.PERIOD)
    )
    if held.state.simulated:
        subject.append("SIMULATED")
    return _Present(json.encode([topic, subject, period]).decode(), subject, figures)


def _key(figure: Fact | _First) -> tuple[str, str, str]:
    return figure.id, figure.about, figure.unit
