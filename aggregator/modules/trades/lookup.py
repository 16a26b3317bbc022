"""The `trades` lookup: closed trades with their totals by day, and the positions still open."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime

from msgspec import structs

from aggregator.errors import Rejected
from aggregator.markets.hours import DAY, cme_hours, is_trade_date, trading_day
from aggregator.modules.account.exposure import point_value_of
from aggregator.modules.account.state import Account, Position
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.section import first_names
from aggregator.modules.trades import lines as trades_lines
from aggregator.modules.trades.accounts import Traded, account_named, accounts
from aggregator.modules.trades.answer import AccountSeen, Details, Trade, TradesFound
from aggregator.modules.trades.charts import Charts
from aggregator.modules.trades.copies import families, with_copies
from aggregator.modules.trades.days import CAVEAT_LENGTH, AccountDay
from aggregator.modules.trades.merge import OF_ACCOUNTS, OF_HISTORIES
from aggregator.modules.trades.stops import last_close, of_position, of_trade
from aggregator.modules.trades.table import AccountHistory
from aggregator.modules.trades.totals import Asked, asked, day_totals
from aggregator.modules.trades.trade_lines import MAX_LISTED, MAX_OPEN, dated, side_of
from aggregator.text import plain

MAX_TRADES = 500  # in the answer's data, with their copies
MAX_DETAILED = 40
MAX_CAVEATS = 4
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
    shown = [it for it in chosen if account or it.entry or not it.days.keys().isdisjoint(days)]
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
    return TradesFound(
        first=within.first,
        last=within.last,
        start=within.start,
        end=within.end,
        has_journal=desk.history is not None,
        accounts=[_seen(its, expected if its in shown else []) for its in everyone],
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
            *_by_the_calendar(desk, start, within, closes),
            *_notes(desk, shown, everyone, within, recorded),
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
    today, trades = trading_day(desk.now), list[Trade]()
    for day in reversed(within.days()):
        if day != today and not any(day in its.days for its in ([only] if only else places)):
            continue
        if len(trades) > MAX_DETAILED and sum(1 + len(it.copies) for it in trades) > MAX_TRADES:
            return trades, True
        for family in families(list(places), day, today):
            if only:
                family.sort(key=lambda its: its is not only)
            if not only or family[0] is only:
                listed = [_listed(desk, its, places[its], day, within) for its in family]
                trades += with_copies(listed, only_first=bool(only))
    return trades, False


def _source(desk: Desk, its: Traded, day: date) -> Source:
    basis = its.basis(day)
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
    if its.entry and day == trading_day(within.now):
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


def _by_the_calendar(
    desk: Desk, start: str, within: Asked, closes: list[tuple[date, datetime]]
) -> Iterator[str]:
    """What a trader who goes by the date, and not by the trading day, would miss."""
    today = desk.now.astimezone(desk.zone).date()
    if start.lower() == "yesterday" and within.first == today:
        yield (
            f'"yesterday" is taken as {today}, since that trading day has ended. For an earlier'
            " one, give its date."
        )
    first, last = min(within.first, today), within.last
    if last < today < within.next_day():  # on a weekend, "this week" runs up to now
        last = today
    missed = Counter(
        (on, day)
        for day, at in closes
        if first <= (on := at.astimezone(desk.zone).date()) <= last
        and not within.first <= day <= within.last
        and within.has(at)
    )
    for (on, day), count in sorted(missed.items()):
        yield f"In no total here, though closed on {on}: {count:,} of trading day {dated(day)}."


def _why_no_record(desk: Desk, shown: list[Traded], within: Asked) -> Iterator[str]:
    after = within.next_day()
    if not any(map(cme_hours, within.days())):
        yield f"The market was shut. The next trading day is {after}, from the evening before."
    elif not any(map(is_trade_date, within.days())):
        yield f"A holiday's short session is no trading day. Its trades belong to {after}."
    elif not all(its.is_exported(within.first) for its in shown):
        days = [it.trading_day for table in desk.held(AccountHistory) for it in table.state.days]
        days += [it.state.trading_day for it in desk.held(Account) if it.state.trading_day]
        if desk.history:
            kept = [desk.history.first_days(keeps) for keeps in (OF_ACCOUNTS, OF_HISTORIES)]
            days += [first for _, first in kept if first]
            if within.first < (oldest := kept[0][0]):
                yield f"The journal's setting `trade_days` keeps no trade from before {oldest}."
        if days and within.last < min(days):
            yield f"The earliest day with a record: {min(days)}."
    if earlier := [day for its in shown for day in its.days if day < within.first]:
        yield f"An earlier day with a record: {max(earlier)}."


def _notes(
    desk: Desk, shown: list[Traded], everyone: list[Traded], within: Asked, recorded: set[date]
) -> Iterator[str]:
    today = trading_day(desk.now)
    if not recorded:
        yield from _why_no_record(desk, shown or everyone, within)
    records = [(its, its.days[day]) for its in shown for day in recorded if day in its.days]
    if within.last >= today:
        yield from _closed_since(records, within.now)
        if unknown := [it.label for it in shown if it.entry and it.positions() is None]:
            yield f"Open positions are unknown for {first_names(unknown, 3)}."
        if behind := [it.label for it in shown if it.closed]:
            yield (
                f"A later trade closed a position last reported for {first_names(behind, 3)}."
                " Whether another was opened since is unknown."
            )
    for its in everyone:
        if its.twin in shown:
            yield f"Account {its.label} had the very trades of {its.twin.label}; they count once."
    caveats: dict[str, dict[str, None]] = {}
    for its, record in records:
        for caveat in record.caveats:
            caveats.setdefault(caveat, {})[its.label] = None
    for caveat in sorted(caveats, key=lambda it: "gross" not in it.lower())[:MAX_CAVEATS]:
        names = list(caveats[caveat])
        whose = "" if len(names) == len(shown) else f" on {first_names(names, 3)}"
        yield f"Source's note{whose}: {plain(caveat, CAVEAT_LENGTH)}"
    if len(caveats) > MAX_CAVEATS:
        yield "More notes may qualify these figures. Ask for one account and day."


def _closed_since(records: list[tuple[Traded, AccountDay]], now: datetime) -> Iterator[str]:
    later = [(its, it) for its, day in records for it in day.counted() if it.closed_at > now]
    if later:
        yield f"Left out, as closed after the snapshot's moment: {len(later):,}."
    then_open = [
        f"{its.label} {side_of(it.quantity)} {plain(it.symbol)}"
        for its, it in later
        if it.opened_at and it.opened_at <= now
    ]
    if then_open:
        yield (
            f"Of those, still open at that moment: {first_names(then_open, 3)}. The snapshot has"
            " their size, entry and stop."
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
    trades_lines.write,
)
