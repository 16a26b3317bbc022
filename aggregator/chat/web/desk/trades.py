"""Closed trades on their chart, and the review of one account's day."""

from bisect import bisect_right
from datetime import date, datetime, timedelta
from itertools import accumulate

from msgspec import structs

from aggregator.chat.web.desk.lookups import Answer, Lookups
from aggregator.chat.web.desk.reading import Reading, View, basis_view
from aggregator.markets.hours import DAY, trading_day
from aggregator.markets.venues import CME
from aggregator.modules.account.exposure import total
from aggregator.modules.bars.held import BarsFound
from aggregator.modules.trades.answer import DayTotals, Trade, TradesFound

MINUTE = timedelta(minutes=1)
TIMEFRAMES, MAX_CANDLES = (1, 2, 5, 15), 120  # in minutes: the shortest that gives so many
AROUND = 20 * MINUTE  # of candles, before the first trade and after the last


def trades_mark(reading: Reading) -> object:
    """It changes when a trade opens or closes, and not with the price."""
    return [
        (
            it.topic,
            it.basis.condition,
            it.state.day_pnl,
            it.state.trades,
            [(held.symbol, held.quantity) for held in it.state.positions or ()],
        )
        for it in reading.held("account")
    ]


async def trades_of(reading: Reading, lookups: Lookups, day: date, account: str = "") -> Answer:
    arguments = {"start": str(day), "end": str(day), "account": account}
    mark = trades_mark(reading) if day >= trading_day(reading.now) else None
    return await lookups.get("trades", TradesFound, arguments, mark=mark)


def chart_of(trade: Trade) -> str | None:
    """The topic of the chart that the lookup has found it on."""
    return trade.details.chart.source.topic if trade.details and trade.details.chart else None


def candles_view(bars: Answer) -> View:
    return {"plot": bars.plot, "error": bars.error, "is_loading": bars == Answer()}


def markers(found: TradesFound | None, topic: str, bars: BarsFound | None) -> list[View]:
    """The trades of this chart, each with the places of the candles that it began and ended in."""
    if not (found and bars and bars.asked.figures):
        return []
    starts, end = [bar.at for bar in bars.bars], bars.asked.figures.end

    def place(at: datetime | None) -> int | None:
        return bisect_right(starts, at) - 1 if at and starts and starts[0] <= at <= end else None

    return [
        _trade(it, found) | {"from": place(it.opened_at), "to": place(it.closed_at)}
        for it in found.trades
        if chart_of(it) == topic and it.details.chart.symbol == bars.symbol  # type: ignore[union-attr]
    ]


def _trade(trade: Trade, found: TradesFound) -> View:
    return {
        "account": found.accounts[trade.account].name,
        "simulated": trade.source.basis.simulated,
        "symbol": trade.symbol,
        "quantity": trade.quantity,
        "most_held": trade.most_held,
        "opened_at": trade.opened_at,
        "closed_at": trade.closed_at,
        "entry": trade.entry_price,
        "exit": trade.exit_price,
        "pnl": trade.pnl,
    }


async def review_view(reading: Reading, lookups: Lookups, day: date | None, account: str) -> View:
    """One account at a time, so that no two kinds of money are added."""
    today = trading_day(reading.now)
    day = min(day or today, today)
    later = (day + n * DAY for n in range(1, 9))
    view: View = {
        "day": day,
        "today": today,
        "before": CME.day_before(day),
        "after": min(next(filter(CME.is_trade_date, later)), today) if day < today else None,
    }
    everyone = await trades_of(reading, lookups, day)
    if not everyone.data:
        return view | {"error": everyone.error, "is_loading": everyone == Answer()}
    found: TradesFound = everyone.data
    rows = {found.accounts[it.account].label: it for it in found.days if it.day == day}
    view["accounts"] = [
        {"label": label, "simulated": it.source.basis.simulated} for label, it in rows.items()
    ]
    if not rows:
        return view | {"has_journal": found.has_journal, "notes": found.notes}
    if account not in rows:
        account = min(rows, key=lambda it: (rows[it].source.basis.simulated, _is_idle(rows[it])))
    own = await trades_of(reading, lookups, day, account)
    view["account"] = account
    if not (own.data and own.data.days):
        return view | {"error": own.error, "is_loading": own == Answer()}
    return view | _day(own.data) | {"charts": await _charts(own.data, lookups)}


def _is_idle(row: DayTotals) -> bool:
    return not (row.totals.trades or row.totals.pnl)


def _day(found: TradesFound) -> View:
    row, trades = found.days[0], found.trades
    is_partial = row.is_cut_short or row.is_fragment or row.totals.lacks_trades
    sums = accumulate((it.pnl for it in trades), lambda so_far, pnl: total([so_far, pnl]))
    return {
        "basis": basis_view(row.source.basis),
        "currency": row.currency,
        "totals": structs.asdict(row.totals),  # as a record, it would lack what is unknown or 0
        "rest": row.rest,
        "unstated": {"count": row.forgotten, "pnl": row.stated} if row.forgotten else None,
        "withdrawn": {"count": row.withdrawn, "pnl": row.withdrawn_pnl} if row.withdrawn else None,
        "is_partial": is_partial or found.has_more,
        "notes": found.notes,
        "trades": [
            _trade(it, found) | _excursions(it) | {"running": None if found.has_more else so_far}
            for it, so_far in zip(trades, sums, strict=True)
        ],
    }


def _excursions(trade: Trade) -> View:
    if not (trade.details and (chart := trade.details.chart)):
        return {"why_not": trade.details and trade.details.why_not}
    return {
        "gained": chart.gained,
        "lost": chart.lost,
        "is_approximate": chart.source.basis.is_approximate,
    }


async def _charts(found: TradesFound, lookups: Lookups) -> list[View]:
    charts = []
    for topic in sorted(set(filter(None, map(chart_of, found.trades)))):
        own = [it for it in found.trades if chart_of(it) == topic]
        times = [at for it in own for at in (it.opened_at, it.closed_at) if at]
        start, end = (
            at.replace(second=0, microsecond=0) for at in (min(times) - AROUND, max(times) + AROUND)
        )
        minutes = next((it for it in TIMEFRAMES if end - start <= it * MAX_CANDLES * MINUTE), 60)
        charted = own[0].details and own[0].details.chart
        arguments = {
            "symbol": topic,
            "start": start.isoformat(),
            "end": end.isoformat(),
            "timeframe": f"{minutes}m",
        }
        bars = await lookups.get(
            "bars", BarsFound, arguments, of=charted and charted.symbol, mark=len(own)
        )
        trades = markers(found, topic, bars.data)
        charts.append({"topic": topic, **candles_view(bars), "trades": trades})
    return charts
