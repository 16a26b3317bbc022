"""The `figure` lookup: one fact over time, sampled from the journal."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise
from typing import Any

from msgspec import Struct

from aggregator import text
from aggregator.errors import BadArgument, Rejected
from aggregator.markets.hours import Span, latest_trading_day, trading_day
from aggregator.markets.moments import day_begins
from aggregator.markets.venues import CME
from aggregator.modules.basis import Basis, combined
from aggregator.modules.facts import Written
from aggregator.modules.figure import Figure, Trait
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.module import Module
from aggregator.modules.registry import Registry
from aggregator.modules.section import first_names
from aggregator.modules.topics import Found, all_topics, described, listed, topics_named
from aggregator.modules.writer import View, Writer

MAX_SAMPLES, MAX_GAPS, MAX_IDS = 30, 4, 40
STEPS_S = (1, 2, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 86_400)


class Sample(Struct, frozen=True):
    at: datetime
    value: float | None = None  # None while the figure was not known
    shown: str = ""
    about: str = ""
    basis: Basis | None = None


class Series(Struct, frozen=True):
    topic: str
    id: str
    label: str
    unit: str
    names: str
    symbol: str
    account: str | None
    start: datetime
    end: datetime
    step_s: int
    gaps: list[Span]  # of which the journal has no record
    samples: list[Sample]
    moved: str  # from the first known value to the last, if they are of the same thing
    in_other_prices: list[str]  # the ids of the same figure, converted


def lookup(modules: Registry) -> Lookup[Series]:
    return Lookup(
        "figure",
        "How one of the snapshot's figures moved over time.",
        {
            "topic": "Module, symbol or account",
            "id": "Its label, as in zero gamma",
            "start": "As in open or 09:30",
            "end": "Default: now",
        },
        partial(_find, modules),
        Series,
        _write,
    )


def _find(
    modules: Registry, desk: Desk, topic: str = "", id: str = "", start: str = "", end: str = ""
) -> Series:
    journal, asked = desk.journal(), desk.range(start, end)
    last = min(asked.end or desk.now, desk.now)
    first = asked.start or day_begins(latest_trading_day(last - timedelta.resolution))
    if first == day_begins(day := trading_day(first)):
        first = CME.session(day)[0]  # with any holiday's short session that is booked to it
    parts = journal.recorded(first, last)
    if not parts:
        journal.desk_at(first)  # which says why
        raise Rejected("The journal has no record of that range.")
    step_s, moments = _moments(parts)
    desks = [(at, journal.desk_at(at)) for at in moments]
    if last == desk.clock.at:  # the journal has the present second only once it is over
        desks.append((last, desk))
    module, chosen = _choose(modules, [it for _, it in desks], topic, id)
    samples = [_sample(at, module, then, chosen) for at, then in desks]
    values, moved = _values(samples), ""
    if _are_alike(samples):
        change = text.difference(values[-1], values[0])
        moved = chosen.figure.format(change)
        if change > 0 and not moved.startswith("+"):
            moved = f"+{moved}"
    edges = [(first, first), *parts, (last, last)]
    gaps = [(a[1], b[0]) for a, b in pairwise(edges) if (b[0] - a[1]).total_seconds() > 2]
    fact, subject = chosen.fact, chosen.subject
    converted = [
        f"id={_plain(it.fact.id)} ({text.plain(it.fact.about)})"
        for it in _figures(module, fact.topic, desks[-1][1])
        if it.figure.has(Trait.CONVERTED) and it.fact.id.endswith(f"/{fact.id}")
    ]
    return Series(
        fact.topic, fact.id, fact.label, fact.unit, chosen.figure.names, subject.symbol,
        subject.account, first, last, step_s, gaps, samples, moved, converted,
    )  # fmt: skip


def _moments(parts: Sequence[Span]) -> tuple[int, list[datetime]]:
    """Both ends, and round times between them."""
    recorded_s = sum((last - first).total_seconds() for first, last in parts)
    step_s = next((it for it in STEPS_S if recorded_s / it <= MAX_SAMPLES), STEPS_S[-1])
    moments = {parts[0][0], parts[-1][1]}
    for first, last in parts:
        rounds = range(int(first.timestamp() // step_s + 1) * step_s, int(last.timestamp()), step_s)
        moments.update(datetime.fromtimestamp(it, UTC) for it in rounds)
    ordered = sorted(moments)
    return step_s, ordered[:1] + ordered[1:][-2 * MAX_SAMPLES :]


def _choose(
    modules: Registry, desks: Sequence[Desk], topic: str, name: str
) -> tuple[Module[Any], Written]:
    """By the latest desk that has it: a position may have been closed since. Errors are of now."""
    errors = []
    for desk in reversed(desks):
        try:
            topics = topics_named(topic, modules, desk) if topic else all_topics(modules, desk)
            return _figure_named(name, topics, desk)
        except _Ambiguous:
            raise
        except BadArgument as error:
            errors.append(error)
            if not topic:  # each try would write every topic
                break
    raise errors[0]


class _Ambiguous(BadArgument):
    pass


def _figure_named(name: str, topics: list[Found], desk: Desk) -> tuple[Module[Any], Written]:
    figures = [
        (module, it)
        for module, entry in topics
        for it in _figures(module, entry.topic, desk)
        if it.fact.number() is not None
    ]
    found = [pair for pair in figures if _words(pair[1].fact.id) == _words(name)]
    found = found or [pair for pair in figures if _words(pair[1].fact.label) == _words(name)]
    found = list({(it.fact.topic, it.fact.id): (module, it) for module, it in found}.values())
    if len(found) == 1:
        return found[0]
    if found:
        choices = [f"topic={_plain(it.fact.topic)} id={_plain(it.fact.id)}" for _, it in found]
        raise _Ambiguous(f"That could be several figures. Give one of: {'; '.join(choices[:12])}.")
    wrong = f'No figure is called "{text.plain(name)}".' if name else "Give id, the figure's name."
    if len({module.name for module, _ in topics}) != 1:
        raise BadArgument(f"{wrong} Give a topic to have its figures listed: {listed(topics)}.")
    ids = dict.fromkeys(_plain(it.fact.id) for _, it in figures if not it.figure.has(Trait.DETAIL))
    held = first_names(list(ids), MAX_IDS) or "none"
    raise BadArgument(f"{wrong} The ids of {described(topics[0][1])} are: {held}.")


def _figures(module: Module[Any], topic: str, desk: Desk) -> list[Written]:
    entries = [it for it in desk.held(module.state_type) if it.topic == topic]
    return module.written(entries, View(desk.zone, desk.clock), desk.entries) if entries else []


def _sample(at: datetime, module: Module[Any], desk: Desk, like: Written) -> Sample:
    for it in _figures(module, like.fact.topic, desk):
        value = it.fact.number()
        if it.fact.id == like.fact.id and it.fact.is_known() and value is not None:
            return Sample(at, value, it.figure.format(value), it.fact.about, it.basis)
    return Sample(at)


def _write(series: Series, out: Writer) -> Iterator[str]:
    figure = Figure(series.id, series.label, series.unit, names=series.names)
    known = [it for it in series.samples if it.value is not None]
    about = f" of {text.plain(known[-1].about)}" if known and known[-1].about else ""
    start, end = (out.time(it, seconds=True) for it in (series.start, series.end))
    yield f"## {text.plain(series.label, 80)}{about} ({_plain(series.topic)}), {start} to {end}"
    yield (
        f"From the journal, sampled every {text.duration(series.step_s)}. Between samples it may"
        " have been higher or lower."
    )
    if series.in_other_prices:
        yield f"For a future's prices, ask with {', '.join(series.in_other_prices)}."
    if series.gaps:
        gaps = [" to ".join(out.time(it, seconds=True) for it in gap) for gap in series.gaps]
        yield f"No record, so not known: {first_names(gaps, MAX_GAPS)}."

    def told(sample: Sample) -> str:
        when = out.time(sample.at, seconds=series.step_s < 60 or bool(sample.at.second))
        if sample.basis is None:
            return f"{when}: not known"
        writer = out.of(Source(series.topic, sample.basis))
        if sample.about == known[-1].about:
            writer = writer.about(symbol=series.symbol, account=series.account)
        else:
            writer = writer.about(title=sample.about)
        writer.about(end=sample.at).record(figure, sample.value)
        words = f"approx. {sample.shown}" if sample.basis.is_approximate else sample.shown
        if not series.moved:
            words += f" ({text.plain(sample.about)})"
        if sample.basis.simulated:
            words += " (SIMULATED)"
        if sample.basis.has_ended:
            words += " (of a session or trading day that had ended)"
        return f"{when}: {words}{out.doubt(sample.basis)}"

    if series.moved:
        values = _values(known)
        highest, lowest = known[values.index(max(values))], known[values.index(min(values))]
        yield f"First known, {told(known[0])}. Last known, {told(known[-1])}."
        if (basis := known[-1].basis) and (known[-1].at - basis.as_of).total_seconds() >= 60:
            yield f"That last value rests on data of {out.time(basis.as_of)}."
        yield f"Change from first to last: {series.moved}."
        yield f"Highest sample, {told(highest)}. Lowest sample, {told(lowest)}."
        _record_range(series, values, combined(*(it.basis for it in known)), out)
    elif known:
        yield "These values are not all of the same thing, so no change is worked out."
    yield "The samples that differ from the one before:"
    before = None
    for sample in series.samples:
        state = sample.value, sample.about, sample.basis and sample.basis[1:]
        if state != before:
            yield f"- {told(sample)}"
        before = state


def _record_range(series: Series, values: list[float], basis: Basis | None, out: Writer) -> None:
    """Samples miss what lies between them, so these are never live, and are named loosely."""
    assert basis is not None
    out = out.of(Source(series.topic, basis), has_ended=True).about(
        symbol=series.symbol, account=series.account, start=series.start, end=series.end
    )
    unit, change = series.unit, text.difference(values[-1], values[0])
    for word, label, its_unit, value in (
        ("high", "highest sample", unit, max(values)),
        ("low", "lowest sample", unit, min(values)),
        ("move", "change", "points" if unit == "price" else unit, change),
    ):
        traits = Trait.ENDS_WITH_SESSION | (Trait.SIGN_MATTERS if word == "move" else Trait.NONE)
        names = ",".join(f"{it} {word}" for it in (series.names or series.label).split(","))
        name, label = f"{series.id}/{word}", f"{series.label}, {label}"
        out.record(Figure(name, label, its_unit, traits, loosely=names), value)


def _values(samples: Sequence[Sample]) -> list[float]:
    return [it.value for it in samples if it.value is not None]


def _are_alike(samples: Sequence[Sample]) -> bool:
    """Whether some are known, and all of those are of one thing."""
    return len({(it.about, it.basis.simulated) for it in samples if it.basis}) == 1


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _plain(name: str) -> str:
    return text.plain(name, 160)
