"""Scheduled economic events, merged over all feeds."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from itertools import groupby
from typing import Literal, NamedTuple

from aggregator.modules.basis import Basis
from aggregator.modules.chart import Chart
from aggregator.modules.fields import Name, Record, State, Time, freeze
from aggregator.modules.figure import Figure, Listed, Rank, Trait
from aggregator.modules.module import FeedRules, Module
from aggregator.modules.reaction import Reaction, reactions
from aggregator.modules.section import cut, feed_name, joined, merged_freshness, notes_alone
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import plain

# These choose the events, for the facts too: a calendar may hold a year of them.
MAX_UPCOMING = 6
MAX_RELEASED = 3
TITLE_LENGTH = 100
MAX_PRICED = 8  # times of release
NO_ACTUAL = " (not in feed)"


class Event(Record, frozen=True, kw_only=True):
    """One event. An all-day event falls on the date of `at`, in the offset that `at` carries."""

    title: Name
    at: Time
    all_day: bool | None = None
    currency: str | None = None
    impact: Literal["low", "medium", "high", "holiday"] | None = None
    forecast: str | None = None
    previous: str | None = None
    actual: str | None = None


class Calendar(State, frozen=True, kw_only=True):
    """One feed's events, past and future, in any order."""

    events: tuple[Event, ...]

    def __post_init__(self) -> None:
        freeze(self, "events")


TIME = Figure("event/*/at", "Time", "", Trait.DUE)
ACTUAL = Figure("event/*/actual", "Actual", names="actual", loosely="event, event selling")
FORECAST = Figure("event/*/forecast", "Forecast", names="forecast")
PREVIOUS = Figure("event/*/previous", "Previous", names="previous, last week, previous month")


class _Listed(NamedTuple):
    start: float
    event: Event
    entry: Entry[Calendar]


def _merge(entries: Sequence[Entry[Calendar]], out: Writer) -> list[_Listed]:
    distinct: dict[tuple[str, float, str], _Listed] = {}
    for entry in entries:
        for event in entry.state.events:
            at = datetime.combine(event.at.date(), time(), out.zone) if event.all_day else event.at
            start = at.timestamp()
            identity = _identity(event, start)
            earlier = distinct.get(identity)
            if earlier is None or (event.actual and not earlier.event.actual):
                distinct[identity] = _Listed(start, event, entry)
    return sorted(distinct.values(), key=lambda listed: listed.start)


def _identity(event: Event, start: float) -> tuple[str, float, str]:
    return event.title.strip().casefold(), start, (event.currency or "").upper()


class Release(NamedTuple):
    event: Event
    basis: Basis


def releases_after(entries: Sequence[Entry[Calendar]], wall: float) -> list[Release]:
    """The high-impact ones with a time of day, the soonest first. A fresh feed's entry wins."""
    distinct: dict[object, Release] = {}
    for entry in sorted(entries, key=lambda it: it.basis.condition != "fresh"):
        for event in entry.state.events:
            if event.impact == "high" and not event.all_day and event.at.timestamp() > wall:
                identity = _identity(event, event.at.timestamp()), entry.basis.simulated
                distinct.setdefault(identity, Release(event, entry.basis))
    return sorted(distinct.values(), key=lambda it: it.event.at)


def _upcoming_and_released(events: list[_Listed], out: Writer) -> tuple[list[_Listed], ...]:
    midnight = out.midnight(out.today)
    upcoming, released = [], []
    for listed in events:
        if listed.start > out.clock.wall or (listed.event.all_day and listed.start >= midnight):
            upcoming.append(listed)
        elif listed.start >= midnight and listed.event.impact == "high":
            released.append(listed)
    if later := [it.start for it in upcoming if it.start > out.clock.wall]:
        out.expire_at(later[0])
    return upcoming, released


def _hidden_major(upcoming: list[_Listed]) -> list[_Listed]:
    """Minor events must not hide the next one that matters."""
    major = [listed for listed in upcoming if listed.event.impact == "high"][:1]
    return [listed for listed in major if listed not in upcoming[:MAX_UPCOMING]]


def next_events(
    entries: Sequence[Entry[Calendar]], out: Writer
) -> list[tuple[Event, Entry[Calendar]]]:
    """Those that the section lists as still to come."""
    upcoming, _ = _upcoming_and_released(_merge(entries, out), out)
    return [(it.event, it.entry) for it in upcoming[:MAX_UPCOMING] + _hidden_major(upcoming)]


def _write(entries: Sequence[Entry[Calendar]], out: Writer) -> Iterator[Line]:
    events = _merge(entries, out)
    if not events:
        yield from notes_alone(entries)
        return
    upcoming, released = _upcoming_and_released(events, out)
    soon, (past, moves) = upcoming[:MAX_UPCOMING], _past(released, out)
    hidden = _hidden_major(upcoming)
    several = len(entries) > 1
    yield from merged_freshness(entries, (listed.entry for listed in soon + hidden + past))
    if soon:
        yield f"Next events ({cut(len(soon), len(upcoming))}):"
        yield from _lines(soon, out, several)
    else:
        last = out.time(events[-1].event.at)
        yield f"No upcoming events are listed: this calendar ends {last}."
    if hidden:
        yield "\nNext high-impact event, after those:"
        yield from _lines(hidden, out, several)
    if past:
        yield f"\nHigh-impact events already released today ({cut(len(past), len(released))}):"
        for start, run in groupby(past, lambda listed: listed.start):
            together = list(run)
            yield from _lines(together, out, several)
            first = out.of(together[0].entry)
            yield from (move.line(first) for move in moves if move.release == start)


def _past(released: list[_Listed], out: Writer) -> tuple[list[_Listed], list[Reaction]]:
    """The latest, and the first of each earlier time at which a chart has a price."""
    latest, firsts = released[-MAX_RELEASED:], {it.start: it for it in reversed(released)}
    moves = []
    if released and not out.is_brief:
        priced = {start: it.entry.basis for start, it in list(firsts.items())[:MAX_PRICED]}
        moves = out.read(Chart, reactions, priced)
    earlier = {move.release for move in moves} - {listed.start for listed in latest}
    return [firsts[start] for start in sorted(earlier)] + latest, moves


def _lines(events: list[_Listed], out: Writer, name_feed: bool) -> Iterator[str]:
    """How far off a time is, is said once."""
    said = None
    for listed in events:
        event = listed.event
        if event.all_day:
            days = (event.at.date() - out.today).days
            when = f"{event.at.date()}, all day ({f'in {days:,} d' if days else 'today'})"
        else:
            when = out.time(event.at) if event.at == said else out.time_and_distance(event.at)
            said = event.at
        yield f"- {when}{_event(listed, out, name_feed)}"


def _event(listed: _Listed, out: Writer, name_feed: bool) -> str:
    event = listed.event
    about = joined(" ", event.currency, event.title)
    times = [] if event.all_day else [event.at]
    out = (
        out.of(listed.entry).about(event=about).item(f"{about}/{event.at.isoformat()}", times=times)
    )
    out.record(TIME, event.at.date() if event.all_day else event.at)
    for figure, value in (
        (ACTUAL, event.actual),
        (FORECAST, event.forecast),
        (PREVIOUS, event.previous),
    ):
        out.record(figure, value)
    is_past = listed.start <= out.clock.wall and not event.all_day
    unknown = "n/a" if out.is_brief else f"n/a{NO_ACTUAL}"
    # The brief form keeps a forecast for today's coming events, and beside an actual.
    is_due = not is_past and listed.start < out.midnight(out.today + timedelta(days=1))
    forecast = event.forecast if not out.is_brief or event.actual or is_due else None
    details = (
        event.impact and (event.impact if event.impact == "holiday" else f"{event.impact} impact"),
        (event.actual or is_past) and f"actual {plain(event.actual) if event.actual else unknown}",
        forecast and f"forecast {plain(forecast)}",
        event.previous and not out.is_brief and f"previous {plain(event.previous)}",
        name_feed and f"feed {feed_name(listed.entry)}",
    )
    currency = f" {plain(event.currency)}" if event.currency else ""
    return joined("; ", f"{currency}: {plain(event.title, TITLE_LENGTH)}", *details)


MODULE = Module(
    "calendar",
    "Economic Calendar",
    Calendar,
    24 * 60 * 60,
    section=_write,
    lists=[
        Listed(
            "event", Rank.RELEASES, "released", fields={"actual": "actual", "forecast": "forecast"}
        )
    ],
    feed=FeedRules(
        reader="aggregator.feeds.calendar.reader:read_calendar",
        settings=("currency", "min_impact"),
        renewed="when fetched",
        is_private=False,
    ),
)
