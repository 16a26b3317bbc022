"""A range's figures from its bars, with what they really cover."""

import math
from bisect import bisect_left, bisect_right
from datetime import datetime

from msgspec import structs

from aggregator.modules.bars.held import END, START, Held, Part, RangeFigures, coarse
from aggregator.modules.bars.ranges import ChartHours
from aggregator.modules.bars.table import Row, as_times, moment, periods, total, without
from aggregator.modules.chart import Bar
from aggregator.modules.shape import Shape

LAG_S = 60  # by which live data may end before now
VWAP_TOLERANCE = 2e-7  # of its value: under the last digit that is shown


def filled(part: Part, rows: list[Row], held: Held, hours: ChartHours) -> Part:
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


def overlapping(rows: list[Row], part: Part) -> list[Row]:
    first = bisect_right(rows, part.start.timestamp(), key=END)
    return rows[first : bisect_left(rows, part.end.timestamp(), key=START)]


def inside(rows: list[Row], part: Part, hours: ChartHours) -> list[Row]:
    """A bar that is forming counts for a range that reaches the present."""
    rows = _opening_in(rows, part.start, part.end)
    reaches_on = part.end >= min(hours.desk.now, hours.chart.basis.as_of)
    return rows[:-1] if rows and not reaches_on and rows[-1].end > part.end.timestamp() else rows


def as_bar(row: Row) -> Bar:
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


def _opening_in(rows: list[Row], start: datetime, end: datetime) -> list[Row]:
    first, last = (bisect_left(rows, at.timestamp(), key=START) for at in (start, end))
    return rows[first:last]


def _figures(part: Part, rows: list[Row], held: Held, hours: ChartHours) -> RangeFigures:
    whole = total(coarse(rows, held))
    # Before its first row and after its last, covered time had no trade.
    around = overlapping(held.rows, part)
    start = whole.start if around[0] is not rows[0] else min(whole.start, part.start.timestamp())
    end = whole.end if around[-1] is not rows[-1] else max(whole.end, part.end.timestamp())
    spans = [(a, b) for a, b in held.covered if a < end and start <= b]
    if spans and spans[0][0] < rows[0].end and spans[-1][1] >= rows[-1].start:
        start, end = max(start, spans[0][0]), min(end, spans[-1][1])
    else:
        start, end = whole.start, whole.end
    end = min(end, max(hours.chart.basis.as_of.timestamp(), rows[-1].start))
    high_at, low_at = whole.high_at, whole.low_at
    if high_at is None or low_at is None:
        high_at = next(row.start for row in rows if row.high == whole.high)
        low_at = next(row.start for row in rows if row.low == whole.low)
    bar, vwap = as_bar(whole), None
    is_exact = bool(hours.table or rows[-1].high_at)  # or else it is one of the state's bars
    is_exact &= all(it.made_of == "trades" for it in held.sessions)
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
        is_timed_by_bar=whole.high_at is None or whole.low_at is None,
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
