"""The `bars` lookup: it finds a range, groups its bars, and says what they lack."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import date
from operator import sub

from msgspec import structs

from aggregator import text
from aggregator.errors import BadArgument
from aggregator.markets.contracts import contract
from aggregator.markets.hours import DAY
from aggregator.markets.prices import product_of
from aggregator.markets.venues import root
from aggregator.modules.bars import lines as bars_text
from aggregator.modules.bars.figures import as_bar, filled, inside, overlapping
from aggregator.modules.bars.held import (
    END,
    START,
    BarsFound,
    Held,
    Part,
    chart_named,
    coarse,
    held_bars,
    held_sessions,
    timeframe_s,
)
from aggregator.modules.bars.ranges import LONGEST_RANGE, ChartHours
from aggregator.modules.bars.table import QUARTER_S, Row, moment, total, without
from aggregator.modules.chart import Chart
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.section import NOTE_LENGTH
from aggregator.modules.writer import View

MAX_BARS, USUAL_BARS = 300, 100  # in the data: for a timeframe that was asked for, and otherwise
MAX_LISTED, USUAL_LISTED, LISTED_WITH_PARTS = 15, 8, 4  # in the text, at about 55 tokens each
TIMEFRAMES = (60, 300, 900, 1800, 3600, 7200, 14_400, 21_600, 86_400)
QUIET_S = 300  # a shorter time with no trade is usual at night
NARROWED = "It is narrowed to whole bars, so its own high or low may be in what is left out."
WIDENED = "It is widened to whole bars, so the high or low may lie outside what was asked for."
NEEDS_JOURNAL = "Earlier sessions need the journal, which is off."


def _find(
    desk: Desk, symbol: str = "", start: str = "", end: str = "", timeframe: str = ""
) -> BarsFound:
    chart = chart_named(desk, symbol)
    hours, wanted_s = ChartHours.of(desk, chart), _wanted_s(timeframe)
    asked = hours.asked(start, end)
    is_whole = asked.day is not None and asked.period in ("session", hours.own_period)
    parts = list(hours.parts(asked.day)) if asked.day and is_whole else [asked]
    sessions = held_sessions(desk, chart, asked.day, asked.day) if asked.day else None
    held = held_bars(desk, chart, parts[0].start, parts[0].end, sessions)
    others = [it for it in parts if it.period != asked.period and it.start <= desk.now]
    rows = inside(held.rows, asked, hours)
    cut = ""
    if rows != overlapping(held.rows, asked):
        cut = NARROWED if rows else WIDENED
        rows = rows or overlapping(held.rows, asked)
    asked = filled(asked, rows, held, hours)
    if asked.figures is None:
        raise BadArgument(_nothing_held(asked, hours))
    others = [filled(it, inside(held.rows, it, hours), held, hours) for it in others if hours.table]

    own_s = max((it.bar_s for it in held.sessions), default=timeframe_s(chart.state.timeframe) or 0)
    drawn_s = _timeframe(rows, own_s, wanted_s, MAX_BARS if wanted_s else USUAL_BARS)
    is_of_quarters = own_s == 60 and not drawn_s % QUARTER_S
    drawn = _grouped(coarse(rows, held) if is_of_quarters else rows, drawn_s, own_s, held, asked)
    listed_s, listed = drawn_s, drawn
    if not wanted_s:
        listed_s = _timeframe(rows, drawn_s, None, LISTED_WITH_PARTS if others else USUAL_LISTED)
        listed = _grouped(drawn, listed_s, drawn_s, held, asked)
    room = LISTED_WITH_PARTS + 1 if others else MAX_LISTED
    notes = [
        *_symbol_notes(symbol, chart.state, held, hours),
        *([f"The range cuts through a bar ({_name(own_s)}). {cut}"] if cut else []),
        *_range_notes(asked, rows, held, hours),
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
        bars=list(map(as_bar, drawn[-MAX_BARS:])),
        listed_timeframe=_name(listed_s),
        listed=list(map(as_bar, listed[-room:])),
        listed_days=_days(listed[-room:], held) if listed_s == TIMEFRAMES[-1] else [],
        unlisted=max(0, len(listed) - room),
        is_forming=bool(rows) and asked.figures.end.timestamp() < listed[-1].start + listed_s,
        has_ended=not start and not end and asked.end <= desk.now,
        notes=notes,
    )


def _wanted_s(timeframe: str) -> int | None:
    if not timeframe:
        return None
    words = {"daily": "1d", "day": "1d", "hourly": "1h"}
    typed = f"{timeframe}m" if timeframe.isdigit() else words.get(timeframe.lower(), timeframe)
    seconds = timeframe_s(typed)
    if seconds is None or seconds > TIMEFRAMES[-1]:
        raise BadArgument("timeframe is written as 1m, 5m, 1h or, at the most, 1d.")
    return seconds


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


def _days(rows: list[Row], held: Held) -> list[date]:
    """Of each row, or none if one is in no known session."""
    spans = [(it.opens.timestamp(), it.closes.timestamp(), it.day) for it in held.sessions]
    days = [day for row in rows for opens, closes, day in spans if opens <= row.start < closes]
    return days if len(days) == len(rows) else []


def _name(seconds: int) -> str:
    units = ((86_400, "d"), (3600, "h"), (60, "m"), (1, "s"))
    whole = (f"{seconds // unit}{letter}" for unit, letter in units if not seconds % unit)
    return next(whole) if seconds else "no stated length"


def _symbol_notes(asked: str, chart: Chart, held: Held, hours: ChartHours) -> Iterator[str]:
    symbol, table = text.plain(chart.symbol), hours.table
    names = (hours.chart.topic.upper(), hours.chart.key.upper())
    if asked and asked.upper() not in names and root(asked) != root(chart.symbol):
        yield f"No chart is of {text.plain(asked)}. These are {symbol}'s prices and volume."
    if chart.note:
        yield f"The chart's note, on its latest session: {text.plain(chart.note, NOTE_LENGTH)}"
    own = table.sessions[-1] if table else None
    if own and any(it.day == own.day and it is not own for it in held.sessions):
        yield "The journal has more of that session than the snapshot does, and is used here."
    if table is None:
        kept = ", beside what the journal kept" if held.sessions else ""
        yield (
            "This chart's publisher sends no table of bars. Only its session's own figures and its"
            f" latest {len(chart.bars or ())} bars are known{kept}."
        )
        if chart.session_start is None:
            yield "It does not say when its session began, so that may have been later."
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


def _range_notes(asked: Part, rows: list[Row], held: Held, hours: ChartHours) -> Iterator[str]:
    out = View(hours.desk.zone, hours.desk.clock)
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
    if asked.missing and _needs_journal(asked, hours):
        yield NEEDS_JOURNAL


def _needs_journal(asked: Part, hours: ChartHours) -> bool:
    is_before_table = hours.table is not None and asked.start < hours.table.sessions[0].opens
    return is_before_table and hours.desk.history is None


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
    if _needs_journal(asked, hours):
        return f"{problem} {NEEDS_JOURNAL}"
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
    reads=("chart", "bars"),
)
