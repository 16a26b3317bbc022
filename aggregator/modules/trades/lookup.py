"""The `trades` lookup: closed trades with their totals by day, and the positions still open."""

from datetime import date

from msgspec import structs

from aggregator.errors import Rejected
from aggregator.markets.hours import DAY, is_trade_date
from aggregator.modules.account.exposure import point_value_of
from aggregator.modules.account.marks import MOST_BEHIND
from aggregator.modules.account.state import Account, Position
from aggregator.modules.basis import badness
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.trades import lines, notes
from aggregator.modules.trades.accounts import Traded, account_named, accounts
from aggregator.modules.trades.answer import AccountSeen, Details, Trade, TradesFound
from aggregator.modules.trades.charts import Charts
from aggregator.modules.trades.copies import families, with_copies
from aggregator.modules.trades.stops import last_close, of_position, of_trade
from aggregator.modules.trades.totals import Asked, asked, day_totals
from aggregator.modules.trades.trade_lines import MAX_LISTED, MAX_OPEN

MAX_TRADES = 500  # in the answer's data, with their copies
MAX_DETAILED = 40
MARGIN = 5 * DAY  # for a position that was opened before a long weekend


def _find(desk: Desk, account: str = "", start: str = "", end: str = "") -> TradesFound:
    within = asked(desk, start, end)
    everyone = accounts(desk, within.first - MARGIN, within.last + MARGIN)
    if not everyone:
        kept = (
            "the journal has no list of those days' trades"
            if desk.history
            else "there is no journal"
        )
        raise Rejected(f"No account has data, and {kept}. So no trade is known either way.")
    chosen = [account_named(account, everyone)] if account else everyone
    closes = [
        (day, trip.closed_at)
        for its in chosen
        for day, record in its.days.items()
        if not within.first <= day <= within.last
        for trip in record.counted()
    ]
    within = within.extended(closes)
    days = within.days()
    shown = [it for it in chosen if account or it.entry or it.troubles or it.days.keys() & days]
    places = {its: place for place, its in enumerate(everyone)}
    recorded = {day for its in shown for day in days if day in its.days}
    trades, has_more = _trades(desk, within, places, shown[0] if account else None)
    closed = sorted((it for it in trades if it.closed_at), key=lambda it: it.closed_at or desk.now)
    room = max(MAX_DETAILED, MAX_TRADES // (1 + max((len(it.copies) for it in closed), default=0)))
    closed, has_more = closed[-room:], has_more or len(closed) > room
    positions = sorted((it for it in trades if not it.closed_at), key=lambda it: it.account)
    charts = Charts(desk, listed=[*closed[-MAX_LISTED:], *positions[:MAX_OPEN]])

    def detailed(trade: Trade) -> Trade:
        return structs.replace(
            trade, details=_details(desk, trade, everyone[trade.account], charts)
        )

    closed[-MAX_DETAILED:] = map(detailed, closed[-MAX_DETAILED:])
    positions[:MAX_DETAILED] = map(detailed, positions[:MAX_DETAILED])
    expected = [day for day in days if is_trade_date(day) or day in recorded]
    seen = {its: _seen(its, expected if its in shown else []) for its in everyone}
    # The rows of an account that lacks no day say how far they can be trusted.
    told = {it for its in seen if not seen[its].unknown_days for it in its.troubles}
    lacking = [it.condition for it in desk.troubles_of(LOOKUP) if it not in told]
    return TradesFound(
        first=within.first,
        last=within.last,
        start=within.start,
        end=within.end,
        has_journal=desk.history is not None,
        lacking=min(lacking, key=badness, default=None),
        accounts=list(seen.values()),
        days=[
            day_totals(
                its.days[day], day, within, places[its], _source(desk, its, day), day in its.live
            )
            for day in days
            for its in shown
            if day in its.days
        ],
        trades=closed,
        has_more=has_more,
        positions=positions,
        notes=[
            *notes.by_the_calendar(desk, start, within, closes),
            *notes.on_the_accounts(desk, shown, everyone, within, recorded),
        ],
    )


def _seen(its: Traded, days: list[date]) -> AccountSeen:
    lacking = [day for day in days if day not in its.days]
    return AccountSeen(
        name=its.name or its.key,
        label=its.label,
        is_shared=its.is_shared,
        unknown_days=[day for day in lacking if not its.is_exported(day)],
        idle_days=tuple(day for day in lacking if its.is_exported(day)),
    )


def _trades(
    desk: Desk, within: Asked, places: dict[Traded, int], only: Traded | None
) -> tuple[list[Trade], bool]:
    """Of the latest days, with the open positions, and whether earlier days were left out."""
    trades: list[Trade] = []
    for day in reversed(within.days()):
        is_today = within.holds_positions(day)
        if not is_today and not any(day in its.days for its in ([only] if only else places)):
            continue
        if len(trades) > MAX_DETAILED and sum(1 + len(it.copies) for it in trades) > MAX_TRADES:
            return trades, True
        for family in families(list(places), day, is_today):
            if only:
                family.sort(key=lambda its: its is not only)
            if not only or family[0] is only:
                listed = [_listed(desk, its, places[its], day, within) for its in family]
                trades += with_copies(listed, only_first=bool(only))
    return trades, False


def _source(desk: Desk, its: Traded, day: date) -> Source:
    basis = its.basis(day).dated(its.days[day].pnl_as_of, MOST_BEHIND)
    if its.entry and basis == its.entry.basis:
        return Source(its.topic, basis, its.entry.freshness(desk.clock))
    return Source(its.topic, basis)


def _listed(desk: Desk, its: Traded, place: int, day: date, within: Asked) -> list[Trade]:
    """Those that were open at any time in the range, so that an entry's time finds its trade."""
    found = []
    if record := its.days.get(day):
        source = Source(its.topic, its.basis(day))
        for trip in record.counted():
            began, is_inside = trip.opened_at or trip.closed_at, within.has(trip.closed_at)
            if is_inside or (within.end and began < within.end <= trip.closed_at <= within.now):
                trade = Trade(
                    account=place,
                    day=day,
                    source=source,
                    currency=record.currency,
                    is_outside=not is_inside,
                    **structs.asdict(trip),
                )
                found.append(trade)
    if its.entry and within.holds_positions(day):
        for held in its.positions() or ():
            began = held.opened_at or within.now
            if held.quantity and began <= (within.end or within.now):
                trade = Trade(
                    account=place,
                    day=day,
                    source=Source.of(its.entry, desk),
                    currency=(its.entry.state.currency or "").upper(),
                    symbol=held.symbol,
                    quantity=held.quantity,
                    opened_at=held.opened_at,
                    entry_price=held.avg_price,
                )
                found.append(trade)
    return found


def _details(desk: Desk, trade: Trade, its: Traded, charts: Charts) -> Details:
    position = Position(symbol=trade.symbol, quantity=trade.quantity, avg_price=trade.entry_price)
    if trade.closed_at:
        watch = of_trade(its.watches, trade.trip())
    else:
        assert its.entry is not None
        held = its.entry.state.positions or ()
        position = next(
            it for it in held if (it.symbol, it.quantity) == (trade.symbol, trade.quantity)
        )
        after = last_close((it for day in its.days.values() for it in day.counted()), trade.symbol)
        watch = of_position(its.watches, position, after, desk.clock.at)
    found = charts.of(trade, position.point_value)
    return Details(
        watch=watch,
        lacks_orders=bool(not trade.closed_at and its.entry and its.entry.state.orders is None),
        chart=None if isinstance(found, str) else found,
        why_not=found if isinstance(found, str) else "",
        point_value=point_value_of(position, Account(currency=trade.currency or None)),
    )


LOOKUP = Lookup(
    "trades",
    "Closed trades with P&L and win rate by day and account. For the latest ones and open"
    " positions: stop, delta at entry, furthest move for and against, copies' prices.",
    {
        "account": "Its name or a part. Default: all",
        "start": "As in 09:49, Friday, last week. Default: today",
        "end": "A time or day",
    },
    _find,
    TradesFound,
    lines.write,
    reads=("account", "account_history"),
)
