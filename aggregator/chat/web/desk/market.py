"""The chart with what belongs on it, gamma by strike, and the next events."""

from collections.abc import Iterator
from datetime import timedelta

from aggregator.chat.web.desk.accounts import name_of
from aggregator.chat.web.desk.lookups import Answer, Lookups
from aggregator.chat.web.desk.reading import Reading, View, basis_view, figure_view
from aggregator.chat.web.desk.trades import candles_view, chart_of, markers, trades_mark
from aggregator.markets.likeness import Likeness, likeness
from aggregator.modules import calendar, chart, gex
from aggregator.modules.account.exposure import side_of
from aggregator.modules.bars.held import BarsFound
from aggregator.modules.basis import combined
from aggregator.modules.facts import Written
from aggregator.modules.shape_section import LAST_PRICE
from aggregator.modules.strikes.lookup import Found as StrikesFound
from aggregator.modules.trades.answer import TradesFound
from aggregator.modules.writer import Entry

FORMING_S = 5.0  # between two looks at the candle that is forming
STRIKES_S = 15.0
RECENT = timedelta(hours=1)
_OWN_LEVELS = (LAST_PRICE, chart.VWAP, chart.VAH, chart.POC, chart.VAL)


async def chart_view(
    reading: Reading, entry: Entry[chart.Chart], is_recent: bool, lookups: Lookups, today: Answer
) -> View:
    state, arguments = entry.state, {"symbol": entry.topic}
    if is_recent:
        start = entry.basis.as_of - RECENT
        start = start.replace(minute=start.minute // 10 * 10, second=0, microsecond=0)
        arguments["start"] = start.isoformat()
    bars = await lookups.get(
        "bars",
        BarsFound,
        arguments,
        of=(state.symbol, state.simulated, state.session_start),
        mark=(entry.basis.condition, trades_mark(reading)),
        drift=(state.last_price, state.volume, state.bars),
        every_s=FORMING_S,
    )
    if bars.data and bars.data.symbol != state.symbol:  # it has changed since the snapshot
        bars = Answer()
    levels = [
        {"name": figure.id, **view}
        for figure in _OWN_LEVELS
        if (view := reading.figure(entry, figure))
    ]
    levels += [
        {"name": name, **view}
        for source in reading.held("gex")
        for name, it in _gamma_levels(reading, source, entry)
        if (view := figure_view(it))
    ]
    return {
        **reading.source(entry),
        **candles_view(bars),
        "symbol": state.symbol,
        "levels": levels,
        "orders": list(_orders(reading, entry, today.data)),
        "trades": markers(today.data, entry.topic, bars.data),
    }


def _gamma_levels(
    reading: Reading, source: Entry[gex.Gex], on: Entry[chart.Chart]
) -> Iterator[tuple[str, Written]]:
    """Those that are in this chart's prices. A replay's prices are not today's, nor the reverse."""
    for level, in_future in gex.IN_FUTURE.items():
        for it in filter(None, (reading.fact(source, level), reading.fact(source, in_future))):
            symbol = it.subject.symbol
            is_same = symbol == on.state.symbol
            is_same |= likeness(symbol, on.state.symbol, None) is Likeness.SAME
            if is_same and it.basis.simulated == on.basis.simulated:
                yield level.id, it


def _orders(reading: Reading, on: Entry[chart.Chart], today: TradesFound | None) -> Iterator[View]:
    """Open positions' entries, stops and targets."""
    # Where a name has no month, the lookup has held the entry's price against the chart's bars.
    proven = {
        (it.source.topic, it.symbol)
        for trade in (today.positions if today else ())
        if chart_of(trade) == on.topic
        for it in (trade, *trade.copies)
    }
    for entry, now in reading.standings.items():
        for each in now.exposures or ():
            position = each.position
            like = likeness(position.symbol, on.state.symbol, position.point_value)
            is_its = like is Likeness.SAME or (like and (entry.topic, position.symbol) in proven)
            if not (is_its and on.basis.can_inform(entry.basis)):
                continue
            prices = [(side_of(position.quantity), position.avg_price)]
            prices += [("stop", it.price) for it in each.stops or ()]
            prices += [("target", it.price) for it in each.targets or ()]
            for name, price in prices:
                if price is not None:
                    yield {
                        "name": name,
                        "value": price,
                        "account": name_of(entry),
                        "condition": entry.basis.condition,
                        "simulated": entry.basis.simulated,
                    }


async def gamma_view(
    reading: Reading, on: Entry[chart.Chart] | None, lookups: Lookups
) -> View | None:
    """Of the chart's underlying, if that is held."""
    if not (held := reading.held("gex")):
        return None
    entry = next((it for it in held if on and any(_gamma_levels(reading, it, on))), held[0])
    found = await lookups.get(
        "strikes",
        StrikesFound,
        {"symbol": entry.topic},
        of=(entry.state.symbol, entry.state.simulated),
        mark=entry.basis.condition,
        drift=entry.state,
        every_s=STRIKES_S,
    )
    if found.data and found.data.source.topic != entry.topic:
        found = Answer(error="")
    spot = reading.fact(entry, gex.SPOT)
    basis = combined(entry.basis, spot.basis if spot else None)
    if found.plot:
        basis = combined(basis, found.data.source.basis)
    return {
        **reading.source(entry),
        "basis": basis_view(basis or entry.basis),
        "symbol": entry.state.symbol,
        "plot": found.plot,
        "is_loading": found == Answer(),
        "levels": [
            {"name": level.id, **view}
            for level in gex.LEVELS
            if (view := reading.figure(entry, level))
        ],
    }


def events_view(reading: Reading) -> View:
    """Those that the snapshot lists as next."""
    held = reading.held("calendar")
    return {
        "sources": [reading.source(it) for it in held],
        "listed": [
            {
                "title": event.title,
                "currency": event.currency,
                "impact": event.impact,
                "at": None if event.all_day else event.at,
                "day": event.at.date() if event.all_day else None,
                "forecast": event.forecast,
                "previous": event.previous,
                "condition": entry.basis.condition,
            }
            for event, entry in calendar.next_events(held, reading.out)
        ],
        "failing": reading.failing_blanks("calendar"),
    }
