"""What a chart's bars say of a trade: how far it went, and the delta at its entry."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

from msgspec import structs

from aggregator.errors import Rejected
from aggregator.markets.contracts import contract
from aggregator.markets.likeness import Likeness, likeness
from aggregator.markets.venues import regular_hours
from aggregator.modules.bars.held import Held, days_around, held_bars, held_sessions, table_of
from aggregator.modules.bars.table import Row, SessionBars, moment, total, without
from aggregator.modules.basis import Basis
from aggregator.modules.chart import Chart
from aggregator.modules.lookup import Desk, Source
from aggregator.modules.trades.answer import Delta, OnChart, Reach, Trade, points
from aggregator.modules.writer import Entry

FILL_S = 1.0  # a fill's time may be cut to the second
# A micro's fill may lie a few ticks outside the mini's bars. Another month's lies much further.
MOST_OFF = 0.0003
AT_ENTRY = timedelta(seconds=5)  # an older delta is not that of the entry
NO_BARS = "its chart has no bars of that time"
_INSTANT = timedelta(microseconds=1)


class Charts:
    def __init__(self, desk: Desk, listed: Sequence[Trade]) -> None:
        """A past desk takes milliseconds, so only the entries of `listed` are looked for."""
        self._desk = desk
        self._past = {at: _desk_at(desk, at) for at in {it.opened_at for it in listed} if at}
        self._sessions: dict[tuple[str, date, date], list[SessionBars]] = {}

    def of(self, trade: Trade, point_value: float | None) -> OnChart | str:
        """Or why there is nothing."""
        if trade.opened_at is None:
            return "its source does not say when it was opened"
        charts, why_not = [], "no chart is of its contract"
        for chart in self._desk.held(Chart):
            if like := likeness(trade.symbol, chart.state.symbol, point_value):
                if chart.basis.can_inform(trade.source.basis):
                    charts.append((like is Likeness.MAYBE, chart))
                else:
                    why_not = "its chart is simulated"
        found = []
        for may_differ, chart in charts:
            on_chart = self._on(chart, trade, trade.opened_at, may_differ)
            delta = self._recorded(chart, trade.opened_at)
            if delta and isinstance(on_chart, OnChart):
                on_chart = structs.replace(on_chart, delta=delta)
            elif delta and on_chart == NO_BARS and not may_differ:
                source = Source(chart.topic, Basis(delta.start, "fresh", chart.basis.simulated))
                on_chart = OnChart(symbol=chart.state.symbol, source=source, delta=delta)
            if isinstance(on_chart, str):
                why_not = on_chart
            else:
                is_other = contract(chart.state.symbol) != contract(trade.symbol)
                found.append(((may_differ, _doubt(on_chart), is_other, chart.topic), on_chart))
        return min(found, key=lambda it: it[0])[1] if found else why_not

    def _recorded(self, chart: Entry[Chart], at: datetime) -> Delta | None:
        """The chart's own delta, as the journal has it at an entry."""
        past = self._past.get(at)
        for then in past.held(Chart) if past else ():
            state, basis = then.state, then.basis
            if (state.symbol, basis.simulated) != (chart.state.symbol, chart.basis.simulated):
                continue
            is_timely = abs(at - basis.as_of) <= AT_ENTRY and basis.as_of <= self._desk.now
            if (
                then.key == chart.key
                and is_timely
                and state.delta is not None
                and state.session_start
            ):
                return Delta(since=state.session_start, start=basis.as_of, before=state.delta)
        return None

    def _on(
        self, chart: Entry[Chart], trade: Trade, opened_at: datetime, may_differ: bool
    ) -> OnChart | str:
        desk, latest = self._desk, chart.basis.as_of
        end = trade.closed_at or min(desk.now, latest)
        if not trade.closed_at and trade.source.basis.condition != "fresh":
            end = min(end, trade.source.basis.as_of)  # it may have been closed since
        if not opened_at <= end <= desk.now:
            return NO_BARS
        days = days_around(opened_at, end)
        if (key := (chart.topic, *days)) not in self._sessions:
            self._sessions[key] = held_sessions(desk, chart, *days)
        sessions = self._sessions[key]
        held = held_bars(desk, chart, opened_at, end + timedelta(seconds=FILL_S), sessions)
        if not held.rows:
            return NO_BARS
        if any(it.made_of == "uneven bars" for it in held.sessions):
            return "its chart's bars are not by time"
        first, last = opened_at.timestamp(), end.timestamp()
        if not trade.closed_at:
            last = max(first, min(last, max((it for _, it in held.covered), default=first)))
        is_whole = not without([(first, max(last, first + 1e-3))], held.covered)
        fills = [it for it in (trade.entry_price, trade.exit_price) if it is not None]
        if is_whole and not all(_is_near(price, total(held.rows)) for price in fills):
            return "its prices are not in its chart's bars, so the time zone or month may differ"
        if may_differ and not (is_whole and fills):
            return "its chart may be of another month"
        gained, lost = _reaches(trade, held, first, last, latest.timestamp(), is_whole)
        basis = chart.basis._replace(is_approximate=may_differ)
        if trade.closed_at:  # what has happened does not grow stale
            basis = Basis(min(latest, end), "fresh", basis.simulated, may_differ)
        return OnChart(
            symbol=chart.state.symbol,
            source=Source(chart.topic, basis, chart.freshness(desk.clock)),
            gained=gained,
            lost=lost,
            until=None if trade.closed_at else moment(last),
            delta=_delta(desk, chart, opened_at, sessions),
        )


def _desk_at(desk: Desk, at: datetime) -> Desk | None:
    try:
        return desk.journal().desk_at(at)
    except Rejected:
        return None


def _doubt(found: OnChart) -> tuple[float, bool]:
    widths = [
        float("inf") if it is None or it.most is None else it.most - it.least
        for it in (found.gained, found.lost)
    ]
    return sum(widths), found.delta is None


def _is_near(price: float, whole: Row) -> bool:
    slack = abs(price) * MOST_OFF
    return whole.low - slack <= price <= whole.high + slack


def _reaches(
    trade: Trade, held: Held, first: float, last: float, latest: float, is_whole: bool
) -> tuple[Reach | None, Reach | None]:
    """For it, and against it."""
    if (entry := trade.entry_price) is None:
        return None, None
    sure = [entry, *_traded_within(held.rows, first + FILL_S, last, latest)]
    if trade.exit_price is not None:
        sure.append(trade.exit_price)
    whole = total(held.rows)
    top, bottom = max(*sure, whole.high), min(*sure, whole.low)
    up = Reach(points(max(sure), entry), points(top, entry) if is_whole else None)
    down = Reach(points(entry, min(sure)), points(entry, bottom) if is_whole else None)
    return (up, down) if trade.quantity > 0 else (down, up)


def _traded_within(
    rows: Sequence[Row], first: float, last: float, latest: float
) -> Iterator[float]:
    """Prices that are proven to have traded between two moments."""
    for row in rows:
        end = min(row.end, latest)
        timed = [(at, it) for at, it in ((row.high_at, row.high), (row.low_at, row.low)) if at]
        if first <= row.start and end <= last:
            yield from (row.high, row.low)
            continue
        yield from (price for at, price in timed if first <= at and min(at + 1, end) <= last)
        if first <= row.start and any(at + 1 <= last for at, _ in timed):
            yield row.open
        if end <= last and any(first <= at for at, _ in timed):
            yield row.close


def _delta(
    desk: Desk, chart: Entry[Chart], at: datetime, sessions: list[SessionBars]
) -> Delta | None:
    """As the chart counts it, from its session's start, or else from where its data begins."""
    session = next((it for it in sessions if it.opens <= at < it.closes), None)
    began, table = chart.state.session_start, table_of(desk, chart)
    if session is None:
        return _counted_back(desk, chart, at) if began and began <= at else None
    start = session.opens
    if table and table.is_regular and regular_hours(session.day)[0] <= at:
        start = regular_hours(session.day)[0]
    elif began and start <= began <= at:
        start = began
    held = held_bars(desk, chart, start, at + _INSTANT, sessions)
    since = next((it for it, end in held.covered if it <= at.timestamp() <= end), None)
    rows = [row for row in held.rows if since is not None and row.end > since]
    if since is None or not rows or (after := total(rows).delta) is None:
        return None
    return _around(desk, chart, at, max(start, moment(since)), rows[-1], after)


def _counted_back(desk: Desk, chart: Entry[Chart], at: datetime) -> Delta | None:
    """For a chart with only its latest bars."""
    state, latest = chart.state, chart.basis.as_of
    held = held_bars(desk, chart, at, latest + _INSTANT, [])
    if state.delta is None or not state.session_start or not held.rows or latest > desk.now:
        return None
    whole = total(held.rows)
    if whole.delta is None or without([(at.timestamp(), latest.timestamp())], held.covered):
        return None
    after = state.delta - whole.delta + (held.rows[0].delta or 0)
    return _around(desk, chart, at, state.session_start, held.rows[0], after)


def _around(
    desk: Desk, chart: Entry[Chart], at: datetime, since: datetime, bar: Row, after: float
) -> Delta:
    if bar.end <= at.timestamp():  # nothing had traded since
        return Delta(since=since, start=at, before=after)
    end = min(moment(bar.end), chart.basis.as_of)
    return Delta(
        since=since,
        start=moment(bar.start),
        before=round(after - (bar.delta or 0), 8),
        end=end,
        after=after if end <= desk.now else None,
    )
