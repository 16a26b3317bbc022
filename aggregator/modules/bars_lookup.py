"""The `bars` lookup: a range's figures, what they really cover, and its bars."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import sub

from msgspec import structs

from aggregator import text
from aggregator.errors import BadArgument
from aggregator.markets.contracts import contract
from aggregator.markets.hours import DAY
from aggregator.markets.prices import product_of
from aggregator.markets.venues import root
from aggregator.modules import bars_text
from aggregator.modules.bars import (
    END,
    START,
    BarsFound,
    Held,
    Part,
    RangeFigures,
    chart_named,
    held_bars,
    held_sessions,
    timeframe_s,
    total,
)
from aggregator.modules.bars_range import LONGEST_RANGE, ChartHours
from aggregator.modules.bars_table import KEEPS, Bars, Row, as_times, moment, periods, without
from aggregator.modules.chart import MODULE as CHART
from aggregator.modules.chart import Bar, Chart
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.module import Module
from aggregator.modules.section import NOTE_LENGTH
from aggregator.modules.shape import Shape
from aggregator.modules.writer import View

MAX_BARS, USUAL_BARS = 300, 100  # in the data: for a timeframe that was asked for, and otherwise
MAX_LISTED, USUAL_LISTED, LISTED_WITH_PARTS = 15, 8, 4  # in the text, at about 55 tokens each
TIMEFRAMES = (60, 300, 900, 1800, 3600, 7200, 14_400, 21_600, 86_400)
QUIET_S = 300  # a shorter time with no trade is usual at night
LAG_S = 60  # by which live data may end before now
VWAP_TOLERANCE = 2e-7  # of its value: under the last digit that is shown


def _find(
    desk: Desk,
    symbol: str | None = None,
    start: str | None = None,
    end: str | None = None,
    timeframe: str | None = None,
) -> BarsFound:
    chart = chart_named(desk, symbol)
    hours, wanted_s = ChartHours.of(desk, chart), _wanted_s(timeframe)
    asked = hours.asked(start, end)
    is_whole = asked.day is not None and asked.period in ("session", hours.own_period)
    parts = list(hours.parts(asked.day)) if asked.day and is_whole else [asked]
    sessions = held_sessions(desk, chart, asked.day, asked.day) if asked.day else None
    held = held_bars(desk, chart, parts[0].start, parts[0].end, sessions)
    others = [it for it in parts if it.period != asked.period and it.start <= desk.now]
    rows = _inside(held.rows, asked, hours)
    is_cut = bool(rows) and rows != _overlapping(held.rows, asked)
    if not rows:
        rows = _overlapping(held.rows, asked)
        is_cut = bool(rows)
    asked = _filled(asked, rows, held, hours)
    if asked.figures is None:
        raise BadArgument(_nothing_held(asked, hours))
    others = [
        _filled(it, _inside(held.rows, it, hours), held, hours) for it in others if hours.table
    ]

    own_s = max((it.bar_s for it in held.sessions), default=timeframe_s(chart.state.timeframe) or 0)
    drawn_s = _timeframe(rows, own_s, wanted_s, MAX_BARS if wanted_s else USUAL_BARS)
    drawn = _grouped(rows, drawn_s, own_s, held, asked)
    listed_s, listed = drawn_s, drawn
    if not wanted_s:
        listed_s = _timeframe(rows, drawn_s, None, LISTED_WITH_PARTS if others else USUAL_LISTED)
        listed = _grouped(drawn, listed_s, drawn_s, held, asked)
    room = LISTED_WITH_PARTS + 1 if others else MAX_LISTED
    notes = [
        *_symbol_notes(symbol, chart.state, held, hours),
        *_range_notes(asked, rows, held, hours, own_s if is_cut else None),
    ]
    if wanted_s and wanted_s != drawn_s:
        why = f"The data is in bars of {_name(own_s)}"
        if own_s and not wanted_s % own_s:
            why = f"Over {MAX_BARS} bars are too many"
        notes.append(f"{why}, so these are of {_name(drawn_s)}, not {_name(wanted_s)}.")
    # A range that had ended by the asker's moment rests on nothing later.
    as_of = min(chart.basis.as_of, max(desk.now, asked.figures.end))
    source = Source.of(chart, desk)
    return BarsFound(
        symbol=chart.state.symbol,
        source=structs.replace(source, basis=source.basis._replace(as_of=as_of)),
        asked=asked,
        parts=others,
        timeframe=_name(drawn_s),
        bars=list(map(_bar, drawn[-MAX_BARS:])),
        listed_timeframe=_name(listed_s),
        listed=list(map(_bar, listed[-room:])),
        unlisted=max(0, len(listed) - room),
        is_forming=bool(rows) and asked.figures.end.timestamp() < listed[-1].start + listed_s,
        has_ended=not start and not end and asked.end <= desk.now,
        notes=notes,
    )


def _wanted_s(timeframe: str | None) -> int | None:
    if timeframe is None:
        return None
    words = {"daily": "1d", "day": "1d", "hourly": "1h"}
    typed = f"{timeframe}m" if timeframe.isdigit() else words.get(timeframe.lower(), timeframe)
    seconds = timeframe_s(typed)
    if seconds is None or seconds > TIMEFRAMES[-1]:
        raise BadArgument("timeframe is written as 1m, 5m, 1h or, at the most, 1d.")
    return seconds


def _overlapping(rows: list[Row], part: Part) -> list[Row]:
    first = bisect_right(rows, part.start.timestamp(), key=END)
    return rows[first : bisect_left(rows, part.end.timestamp(), key=START)]


def _inside(rows: list[Row], part: Part, hours: ChartHours) -> list[Row]:
    """A bar that is forming counts for a range that reaches the present."""
    rows = _opening_in(rows, part.start, part.end)
    reaches_on = part.end >= min(hours.desk.now, hours.chart.basis.as_of)
    return rows[:-1] if rows and not reaches_on and rows[-1].end > part.end.timestamp() else rows


def _opening_in(rows: list[Row], start: datetime, end: datetime) -> list[Row]:
    first, last = (bisect_left(rows, at.timestamp(), key=START) for at in (start, end))
    return rows[first:last]


def _filled(part: Part, rows: list[Row], held: Held, hours: ChartHours) -> Part:
    figures = _figures(part, rows, held, hours) if rows else None
    if part.period == hours.own_period and part.day == hours.current_day():
        figures = _as_the_snapshot(figures, part, hours)
    covered = held.covered
    if figures and not hours.table and not (rows and rows[0].start <= figures.start.timestamp()):
        covered = [(figures.start.timestamp() // 60 * 60, figures.end.timestamp())]
    missing = without(hours.open_spans(part), covered)
    # Where the data ends a moment ago, `figures` says so.
    missing = [it for it in missing if not (covered and covered[-1][1] == it[0] > it[1] - LAG_S)]
    return structs.replace(part, figures=figures, missing=list(as_times(missing)))


def _figures(part: Part, rows: list[Row], held: Held, hours: ChartHours) -> RangeFigures:
    whole = total(rows)
    # Before its first row and after its last, covered time had no trade.
    around = _overlapping(held.rows, part)
    start = whole.start if around[0] is not rows[0] else min(whole.start, part.start.timestamp())
    end = whole.end if around[-1] is not rows[-1] else max(whole.end, part.end.timestamp())
    spans = [(a, b) for a, b in held.covered if a < end and start <= b]
    if spans and spans[0][0] < rows[0].end and spans[-1][1] >= rows[-1].start:
        start, end = max(start, spans[0][0]), min(end, spans[-1][1])
    else:
        start, end = whole.start, whole.end
    end = min(end, max(hours.chart.basis.as_of.timestamp(), rows[-1].start))
    high_at, low_at = whole.high_at, whole.low_at
    if is_timed_by_bar := high_at is None or low_at is None:
        high_at = next(row.start for row in rows if row.high == whole.high)
        low_at = next(row.start for row in rows if row.low == whole.low)
    assert high_at is not None
    assert low_at is not None
    bar, vwap = _bar(whole), None
    is_exact = bool(hours.table) and all(it.made_of == "trades" for it in held.sessions)
    if whole.volume and whole.turnover is not None:
        vwap = whole.turnover / whole.volume
        if rows[-1] is held.rows[-1]:
            is_exact &= held.turnover_error / whole.volume <= VWAP_TOLERANCE * abs(vwap)
    figures = RangeFigures(
        start=moment(start),
        end=moment(end),
        open=bar.open,
        high=bar.high,
        low=bar.low,
        close=bar.close,
        high_at=moment(high_at),
        low_at=moment(low_at),
        is_timed_by_bar=is_timed_by_bar,
        volume=bar.volume,
        delta=bar.delta,
        no_side=whole.no_side / whole.volume if whole.volume else 0,
        vwap=vwap and (round(vwap, 4) if abs(vwap) >= 10 else float(f"{vwap:.6g}")),
        is_vwap_approximate=not is_exact,
    )
    return _with_value_area(figures, rows, whole, held)


def _with_value_area(
    figures: RangeFigures, rows: list[Row], whole: Row, held: Held
) -> RangeFigures:
    """One that was worked out from these very trades, or from all but the forming minute's."""
    for session in held.sessions[-1:]:
        spans = periods(session.day, session.opens, session.closes)
        for area in session.value_areas:
            span = spans.get(area.period)
            if not span or whole.volume is None or whole.volume < area.volume * (1 - 1e-9):
                continue
            own = _opening_in(session.rows, *span)
            if not own or (own[0].start, own[-1].start) != (rows[0].start, rows[-1].start):
                continue
            added = (rows[-1].volume or 0) - (own[-1].volume or 0)
            if math.isclose(whole.volume - added, area.volume):
                until = area.until if added else None
                return structs.replace(
                    figures, poc=area.poc, vah=area.vah, val=area.val, profile_until=until
                )
    return figures


def _as_the_snapshot(
    figures: RangeFigures | None, part: Part, hours: ChartHours
) -> RangeFigures | None:
    """The chart's own session, unless the journal has more of it or it is later than the asker."""
    chart, as_of = hours.chart.state, hours.chart.basis.as_of
    start, shape = chart.session_start, chart.shape or Shape()
    if chart.session_high is None or (start is None and hours.table):
        return figures
    if hours.table:
        if figures is None or not _is_the_charts(figures, hours):
            return figures
        if figures.volume != chart.volume:  # the chart's bars could not bring the table up to date
            if as_of > part.end:
                return figures
            figures = structs.replace(figures, end=as_of, close=chart.last_price)
    else:
        close = chart.last_price if as_of <= part.end else None
        figures = RangeFigures(start=start or part.start, end=min(as_of, part.end), close=close)
    if shape.high_at and shape.low_at:
        figures = structs.replace(
            figures,
            high_at=shape.high_at,
            low_at=shape.low_at,
            is_timed_by_bar=bool(shape.is_timed_by_bar),
        )
    is_of_bars = bool(hours.table and hours.table.sessions[-1].made_of != "trades")
    return structs.replace(
        figures,
        open=chart.session_open,
        high=chart.session_high,
        low=chart.session_low,
        volume=chart.volume,
        delta=chart.delta,
        vwap=chart.vwap,
        is_vwap_approximate=is_of_bars or bool(shape.is_timed_by_bar),
        poc=chart.poc,
        vah=chart.vah,
        val=chart.val,
        profile_until=None,
    )


def _is_the_charts(figures: RangeFigures, hours: ChartHours) -> bool:
    """Not if the journal has added to them, or the asker's moment has cut them short."""
    assert hours.table is not None
    own = hours.table.sessions[-1]
    if own.rows[-1].start > hours.desk.now.timestamp():
        return False
    if figures.start < min([moment(own.rows[0].start), *(start for start, _ in own.covered)]):
        return False
    return (figures.volume or 0) <= (hours.chart.state.volume or 0) * (1 + 1e-9)


def _timeframe(rows: Sequence[Row], own_s: int, wanted_s: int | None, most: int) -> int:
    """The shortest that these bars make, and that gives at most so many. 0 is bars as they are."""
    if not own_s or not rows:
        return own_s
    least = math.ceil((wanted_s or 1) / own_s) * own_s
    traded = min(rows[-1].end - rows[0].start, _traded_s(rows))
    usual = [it for it in TIMEFRAMES if it > least and not it % own_s]
    return next((it for it in (least, *usual) if traded / it <= most), max([least, *usual]))


def _traded_s(rows: Sequence[Row]) -> float:
    """Without nights and weekends."""
    length = rows[-1].end - rows[0].start
    if length <= DAY.total_seconds():
        return length
    return length - sum(wait for wait in _waits(rows) if wait >= 6 * 3600)


def _waits(rows: Sequence[Row]) -> list[float]:
    """From each row's end to the next one's start."""
    return list(map(sub, map(START, rows[1:]), map(END, rows)))


def _grouped(rows: list[Row], length: int, own_s: int, held: Held, asked: Part) -> list[Row]:
    """Counted from each session's open, as a chart's bars are, or from a named part's start."""
    if length == own_s:
        return rows
    origins = [asked.start] if asked.day else [it.opens for it in held.sessions]
    opens = [it.timestamp() for it in origins] or [0]
    groups: list[Row] = []
    done = 0
    while done < len(rows):
        at = rows[done].start
        place = bisect_right(opens, at)
        start = at - (at - opens[max(place - 1, 0)]) % length
        end = math.inf if length == TIMEFRAMES[-1] and held.sessions else start + length
        until = bisect_left(rows, min([end, *opens[place:]]), done, key=START)
        group = total(rows[done:until])
        is_late = groups and own_s <= 60 and group.start != start
        groups.append(group._replace(start=start) if is_late else group)
        done = until
    return groups


def _bar(row: Row) -> Bar:
    has_sides = row.delta is not None and not 0 < row.no_side == row.volume
    return Bar(
        at=moment(row.start),
        open=row.open,
        high=row.high,
        low=row.low,
        close=row.close,
        volume=row.volume and round(row.volume, 8),
        delta=row.delta and round(row.delta, 8) if has_sides else None,
    )


def _name(seconds: int) -> str:
    units = ((86_400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    whole = (f"{seconds // unit}{letter}" for unit, letter in units if not seconds % unit)
    return next(whole) if seconds else "no stated length"


def _symbol_notes(asked: str | None, chart: Chart, held: Held, hours: ChartHours) -> Iterator[str]:
    symbol, table = text.plain(chart.symbol), hours.table
    names = (hours.chart.topic.upper(), hours.chart.key.upper())
    if asked and asked.upper() not in names and root(asked) != root(chart.symbol):
        yield f"No chart is of {text.plain(asked)}. These are {symbol}'s prices and volume."
    own = table.sessions[-1] if table else None
    if own and any(it.day == own.day and it.spans != own.spans for it in held.sessions):
        yield "The journal has more of this session than the chart, so the snapshot's figures differ."
    elif chart.note:
        yield f"The chart's note: {text.plain(chart.note, NOTE_LENGTH)}"
    if table is None:
        yield (
            "This chart's publisher sends no table of bars. Only its session's own figures and its"
            f" latest {len(chart.bars or ())} bars are known."
        )
    elif table.hours == "unknown":
        yield "This market's hours are not known, so a session here is a day of UTC."
    is_from_journal = table and any(it.day < table.sessions[0].day for it in held.sessions)
    names_month = re.search(r"[A-Z]\d$", contract(chart.symbol))
    if is_from_journal and product_of(chart.symbol) and not names_month:
        yield f"{symbol} names no month, so days from the journal may be of an earlier contract."
    if any(it.made_of == "uneven bars" for it in held.sessions):
        yield (
            "The source's bars do not end on the minute. Each counts in the minute in which it"
            " opened, so figures are approximate at the range's two ends."
        )


def _range_notes(
    asked: Part, rows: list[Row], held: Held, hours: ChartHours, cut_s: int | None
) -> Iterator[str]:
    out = View(hours.desk.zone, hours.desk.clock)
    if cut_s is not None:
        yield f"The range cuts through a bar ({_name(cut_s)}). Only whole bars are counted."
    if len(rows) > 1 and len(rows) * (rows[0].end - rows[0].start) < rows[-1].end - rows[0].start:
        quiet = [
            (rows[n].end, rows[n + 1].start) for n, s in enumerate(_waits(rows)) if s >= QUIET_S
        ]
        told = [(start.timestamp(), end.timestamp()) for start, end in asked.missing]
        shut = without([(rows[0].start, rows[-1].end)], hours.open_spans(asked))
        if quiet := [it for it in without(quiet, told + shut) if it[1] - it[0] >= QUIET_S]:
            start, end = max(quiet, key=lambda span: span[1] - span[0])
            others = f" (the longest of {len(quiet)} such times)" if len(quiet) > 1 else ""
            yield (
                f"The data has no trade {bars_text.span(moment(start), moment(end), out)}{others}."
                " Unless the market was quiet or shut, data is missing there."
            )
    if held.rough_since is not None and rows and rows[-1] is held.rows[-1]:
        yield "The last minute's own high and low may be wider than its bar shows."
    if asked.missing and hours.desk.history is None and _is_before_table(asked.start, hours):
        yield "Earlier sessions need the journal, which is off."


def _is_before_table(at: datetime, hours: ChartHours) -> bool:
    return bool(hours.table and at < hours.table.sessions[0].opens)


def _nothing_held(asked: Part, hours: ChartHours) -> str:
    desk, chart = hours.desk, hours.chart
    out = View(desk.zone, desk.clock)
    today = hours.current_day()
    sessions = held_sessions(desk, chart, today - LONGEST_RANGE, today)
    rows = held_bars(desk, chart, moment(0), desk.now + DAY, sessions).rows
    problem = f"No trade of {text.plain(chart.state.symbol)} is held"
    problem += f" {bars_text.span(asked.start, asked.end, out)}."
    if not rows:
        return f"{problem} Its chart has no bars."
    end = min(moment(rows[-1].end), chart.basis.as_of)
    problem += f" Its bars run {bars_text.span(moment(rows[0].start), end, out)}"
    if sessions:
        problem += f", in the trading days {', '.join(str(it.day) for it in sessions[-8:])}"
    problem += ". Give a range within that, or none for the latest session."
    if hours.table is None:
        return f"{problem} Its publisher sends no table of bars, so no others are known."
    if desk.history is None and _is_before_table(asked.start, hours):
        return f"{problem} Earlier sessions need the journal, which is off."
    return problem


LOOKUP = Lookup(
    "bars",
    "A range's open, high, low, close, volume, delta, VWAP, value area and bars. Default: this"
    " session, with its regular hours, overnight, London and Asia.",
    {
        "symbol": "If there are several charts",
        "start": 'As in 09:30, "Friday 15:00", yesterday, london, "yesterday rth"',
        "end": "Excluded",
        "timeframe": "As in 5m",
    },
    _find,
    BarsFound,
    bars_text.write,
)
MODULE = Module(
    "bars", "Bars", Bars, CHART.stale_after_s, table_of="chart", lookups=[LOOKUP], keeps=KEEPS
)
