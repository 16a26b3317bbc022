"""A chart's bars in a range: from its table, its state's newest bars, and the journal's pages."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from datetime import UTC, date, datetime
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from aggregator.errors import BadArgument, Rejected
from aggregator.markets.contracts import contract
from aggregator.markets.hours import DAY
from aggregator.markets.likeness import Likeness, likeness
from aggregator.markets.prices import decimals
from aggregator.markets.venues import root
from aggregator.modules.bars.table import (
    KEEPS,
    Bars,
    Row,
    SessionBars,
    Spans,
    before,
    joined,
    merged,
    page_name,
    total,
    without,
)
from aggregator.modules.chart import Bar, Chart
from aggregator.modules.lookup import Desk, Source
from aggregator.modules.section import MAX_KEYS_NAMED, first_names, named
from aggregator.modules.writer import Entry
from aggregator.text import plain

START, END = attrgetter("start"), attrgetter("end")
_TIMEFRAME = re.compile(r"(\d{1,5}) ?-?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_LONGEST_SESSION = 5 * DAY  # with a weekend and a holiday's short session


class RangeFigures(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What traded from `start` until `end`, which are those of the data and not of the question."""

    start: datetime
    end: datetime
    open: float | None = None
    high: float | None = None
    low: float | None = None
    close: float | None = None
    high_at: datetime | None = None
    low_at: datetime | None = None
    is_timed_by_bar: bool = False  # those two are the opening times of bars
    volume: float | None = None
    delta: float | None = None
    no_side: float = 0  # the share of the volume that delta leaves out
    vwap: float | None = None
    is_vwap_approximate: bool = False
    poc: float | None = None
    vah: float | None = None
    val: float | None = None
    profile_until: datetime | None = None  # where those three end, if that is before `end`


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A range that was asked for, or a named part of a session. `end` is excluded."""

    period: str = ""  # such as "session", "regular hours" or "London"
    day: date | None = None  # the trading day, if it has a name
    start: datetime
    end: datetime
    figures: RangeFigures | None = None  # None if nothing of it is held
    missing: list[tuple[datetime, datetime]] = []  # while the market was open, and up to now


class BarsFound(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The `bars` lookup's answer."""

    symbol: str
    source: Source
    asked: Part
    parts: list[Part] = []  # of a whole session
    timeframe: str  # of `bars`, as in 5m
    bars: list[Bar]  # for drawing: up to a few hundred, the oldest first
    listed_timeframe: str
    listed: list[Bar]  # the few that the text shows
    listed_days: list[date] = []  # the trading day of each, if they are a session long
    unlisted: int = 0  # how many more of those there are, before them
    is_forming: bool = False  # the figures end within the last of `listed`
    has_ended: bool = False  # no range was given, and the latest session is over
    notes: list[str] = []


class Held(NamedTuple):
    """One contract's bars, all real or all simulated."""

    rows: list[Row]  # each that overlaps the range, so the first and the last may reach outside it
    covered: Spans  # where data is held. There, a time with no row had no trade
    sessions: list[SessionBars]  # those that overlap it; none if the chart has no table or page
    turnover_error: float = 0  # the most by which the last row's may be off
    rough_since: float | None = None  # the last row's high and low are only sure with all since
    quarters: Sequence[Row] = ()  # the totals of some whole quarter hours of the rows


def chart_named(desk: Desk, symbol: str) -> Entry[Chart]:
    """By its topic, key, contract or product. A micro finds the full size's, and the reverse."""
    charts = desk.held(Chart)
    if not charts:
        raise Rejected("No chart has data, so no bars are known.")
    found = charts
    if symbol:
        word = symbol.strip().upper()
        tests = (
            lambda it: word == it.topic.upper(),
            lambda it: contract(word) in (contract(it.state.symbol), contract(it.key)),
            lambda it: word.lstrip("/@") == root(it.state.symbol),
            lambda it: likeness(word, it.state.symbol, None) is Likeness.SAME,
            lambda it: likeness(word, it.state.symbol, None),
        )
        found = next(filter(None, (list(filter(test, charts)) for test in tests)), [])
    if len(found) == 1:
        return found[0]
    listed = [
        f"{plain(it.topic, 80)} ({named(it.state.symbol, '')}"
        f"{', simulated' if it.state.simulated else ''})"
        for it in sorted(found or charts, key=attrgetter("topic"))
    ]
    problem = f'No chart is of "{plain(symbol)}"'
    if found:
        problem = "Several charts could be meant"
    raise BadArgument(f"{problem}. As symbol, give one of: {first_names(listed, MAX_KEYS_NAMED)}.")


def table_of(desk: Desk, chart: Entry[Chart]) -> Bars | None:
    """None also in the instant between a new symbol's table and its chart."""
    table, state = desk.table(Bars, chart), chart.state
    is_its_own = table and (table.symbol, table.simulated) == (state.symbol, state.simulated)
    return table if table and is_its_own and table.sessions else None


def held_sessions(desk: Desk, chart: Entry[Chart], first: date, last: date) -> list[SessionBars]:
    """By trading day, with both of these."""
    table, state = table_of(desk, chart), chart.state
    live = table.sessions if table else ()
    found = {it.day: it for it in live if first <= it.day <= last}
    if desk.history is None:
        return list(found.values())
    # The table has all that the journal could, so that is not read.
    whole = {day for day, it in found.items() if len(it.covered) == 1 and _begins_in_time(it)}
    whole -= {it.day for it in live[:-1] if it.day in whole and it.covered[0][1] < it.closes}
    if live:
        last = min(last, live[-1].day)
    while last in whole:
        last -= DAY
    try:
        pages = desk.history.pages(KEEPS, first, last) if first <= last else []
    except Rejected:  # the table still answers, and what it lacks is said to be missing
        if not found:
            raise
        pages = []
    pages.sort(key=lambda page: sum(start - end for start, end in page.content.spans))
    for name, day, kept in pages:
        if day not in found:
            is_same_contract = not live or kept.contract == live[-1].contract
            if is_same_contract and name.startswith(page_name(state.symbol, state.simulated)):
                found[day] = kept
        elif live and name == page_name(state.symbol, state.simulated, found[day]):
            found[day] = _with_kept(found[day], kept, is_current=day == live[-1].day)
    return [found[day] for day in sorted(found)]


def days_around(start: datetime, end: datetime) -> tuple[date, date]:
    """The first and last trading day whose session may overlap a range."""
    return start.astimezone(UTC).date() - DAY, (end + _LONGEST_SESSION).date()


def _with_kept(session: SessionBars, kept: SessionBars, is_current: bool) -> SessionBars:
    """A replay that starts again must not show what it has yet to reach."""
    end = session.rows[-1].start if is_current else math.inf
    if kept.spans and not without(kept.spans, [*session.spans, (end, math.inf)]):
        return session
    earlier = before(kept, end)
    return merged(earlier, session) if earlier else session


def _begins_in_time(session: SessionBars) -> bool:
    return session.covered[0][0] <= session.opens


def held_bars(
    desk: Desk,
    chart: Entry[Chart],
    start: datetime,
    end: datetime,
    sessions: Sequence[SessionBars] | None = None,
) -> Held:
    """`end` is excluded, and no row begins after `desk.now`. Give `sessions` if you have them."""
    if sessions is None:
        sessions = held_sessions(desk, chart, *days_around(start, end))
    sessions = [it for it in sessions if it.opens < end and start < it.closes]
    rows: list[Row] = []
    for session in sessions:  # a publisher's may overlap
        rows[bisect_right(rows, session.rows[0].start, key=END) :] = session.rows
    spans = [span for session in sessions for span in session.spans]
    table, latest = table_of(desk, chart), chart.basis.as_of.timestamp()
    error, rough_since = 0.0, None
    if table is None:
        own = _chart_rows(chart.state, latest)
        rows = [row for row in rows if not own or row.end <= own[0].start] + own
        spans += [(row.start, max(row.start, min(row.end, latest))) for row in own]
    elif sessions and sessions[-1].day == table.sessions[-1].day:
        newest, error, rough_since = _newest(chart, table.sessions[-1], rows[-1])
        if newest and (rough_since is None or start.timestamp() <= rough_since):
            if spans and spans[-1][1] >= rows[-1].start:  # or the data ends in a gap
                spans.append((spans[-1][1], max(spans[-1][1], min(newest[-1].end, latest))))
            rows[-1:] = newest
        else:
            error, rough_since = 0.0, None
    first = bisect_right(rows, start.timestamp(), key=END)
    last = bisect_left(rows, min(end.timestamp(), desk.now.timestamp() + 1e-6), key=START)
    if last < len(rows):
        error, rough_since = 0.0, None
        if rows[last].start > desk.now.timestamp():
            spans = without(spans, [(rows[last].start, math.inf)])
    # Not the last, which the chart may have brought up to date.
    quarters = sessions[0].quarters[:-1] if table and len(sessions) == 1 else ()
    return Held(rows[first:last], joined(spans), sessions, error, rough_since, quarters)


def coarse(rows: list[Row], held: Held) -> list[Row]:
    """A run of the held rows with the same total, but with whole quarter hours as one row each."""
    if not rows:
        return rows
    quarters = held.quarters
    first = bisect_left(quarters, rows[0].start, key=START)
    whole = quarters[first : bisect_right(quarters, rows[-1].end, key=END)]
    if not whole:
        return rows
    head = rows[: bisect_left(rows, whole[0].start, key=START)]
    return [*head, *whole, *rows[bisect_left(rows, whole[-1].end, key=START) :]]


def timeframe_s(timeframe: str | None) -> int | None:
    match = _TIMEFRAME.fullmatch((timeframe or "").strip().lower())
    return (int(match[1]) * _SECONDS[match[2][0]] or None) if match else None


def _chart_rows(chart: Chart, latest: float) -> list[Row]:
    """A bar of no stated length lasts until the next."""
    bars = {bar.at.timestamp(): bar for bar in chart.bars or ()}
    starts, length = sorted(bars), timeframe_s(chart.timeframe)
    rows = []
    for start, until in zip(starts, [*starts[1:], math.inf], strict=False):
        bar, end = bars[start], min(until, start + length) if length else until
        end = max(latest, start + 1) if end == math.inf else end
        turnover = None if bar.volume is None else bar.volume * (bar.high + bar.low + bar.close) / 3
        prices = bar.open, bar.high, bar.low, bar.close
        rows.append(Row(start, end, *prices, bar.volume, bar.delta, turnover))
    return rows


def _newest(
    entry: Entry[Chart], session: SessionBars, last: Row
) -> tuple[list[Row], float, float | None]:
    """What replaces the table's last row, which was forming when the table was made.

    Then `turnover_error` and `rough_since`. No rows if the chart's bars add nothing, or cannot.
    """
    chart, latest = entry.state, entry.basis.as_of.timestamp()
    own = _chart_rows(chart, latest) if timeframe_s(chart.timeframe) else []
    own = [row for row in own if last.start < row.end and row.start < session.closes.timestamp()]
    if not own or own[0].start > last.start or last != session.rows[-1]:
        return [], 0, None
    if session.made_of != "trades" and timeframe_s(chart.timeframe) == session.bar_s:
        return own, 0, None
    now = total(own)
    place = bisect_right(session.rows, now.start, key=END)
    then = total(session.rows[place:])
    is_aligned = then.start >= now.start and min(latest, now.end) <= last.end
    if not is_aligned or now.volume is None or then.volume is None or now.volume <= then.volume:
        return [], 0, None
    more = now.volume - then.volume
    high = now.high if now.high > then.high else max(last.high, now.close)
    low = now.low if now.low < then.low else min(last.low, now.close)
    # The session's VWAP tells what the added volume paid, but only as finely as it is rounded.
    paid, error = more * (high + low + now.close) / 3, more * (now.high - now.low)
    if chart.vwap and chart.volume and chart.session_start:
        since = bisect_right(session.rows, chart.session_start.timestamp(), key=END)
        counted = total(session.rows[since:] or [last])
        rounding = chart.volume * 10.0 ** -decimals(chart.vwap) / 2
        is_same = math.isclose((counted.volume or 0) + more, chart.volume)
        if is_same and counted.turnover is not None and rounding < error:
            paid, error = chart.vwap * chart.volume - counted.turnover, rounding
    row = last._replace(
        high=high,
        low=low,
        close=now.close,
        volume=(last.volume or 0) + more,
        delta=None if None in (now.delta, then.delta) else last.delta + now.delta - then.delta,  # type: ignore[operator]
        turnover=None if last.turnover is None else last.turnover + paid,
        high_at=last.high_at if high == last.high else None,
        low_at=last.low_at if low == last.low else None,
    )
    return [row], error, now.start if then.start < last.start else None
