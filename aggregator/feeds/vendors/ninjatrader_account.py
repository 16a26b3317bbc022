"""An account as NinjaTrader's indicator states it, and its days from the executions."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct, structs

from aggregator.feeds.account.fifo import CENT, Fill, is_gross_or_net
from aggregator.feeds.account.history import Tables, one_day
from aggregator.feeds.account.ledger import Ledger
from aggregator.feeds.chart.batches import moment
from aggregator.feeds.run.inputs import Reading, sentences
from aggregator.feeds.vendors.accounts import opened_at
from aggregator.feeds.vendors.connector import OLD_INDICATOR
from aggregator.feeds.vendors.days import Days, EndedDays, days_of, held_before
from aggregator.modules.account.state import Account, EndedDay, Order, Position
from aggregator.modules.fields import Name
from aggregator.text import signed

_CURRENCIES = {"UsDollar": "USD", "Euro": "EUR", "BritishPound": "GBP"}
_ORDER_TYPES: dict[str, Literal["market", "limit", "stop", "stop_limit"]] = {
    "Market": "market", "Limit": "limit", "StopMarket": "stop", "StopLimit": "stop_limit",
}  # fmt: skip
SIMULATED = ("Playback", "Simulator")  # providers, of prices or of an account
_WORKING = ("Accepted", "Working", "PartFilled")
_CHANGING = ("ChangePending", "ChangeSubmitted", "CancelPending", "CancelSubmitted")


class _Order(Struct):
    symbol: Name
    action: Literal["Buy", "BuyToCover", "Sell", "SellShort"]
    type: str
    state: str
    unfilled: int
    limit: float | None
    stop: float | None


class StatedAccount(Struct):
    name: Name
    provider: str  # its own: a practice account borrows a broker's connection
    currency: str
    cash: float | None
    realized: float | None
    gross: float | None
    positions: tuple[Position, ...]
    orders: list[_Order]
    lost_at: int  # when it was last confirmed, or 0 while it is
    connection: str | None = None  # without it, `provider` may be the connection's
    priced_at: int = 0  # the time of the oldest price behind the open P&L


class _Fill(Fill, frozen=True, kw_only=True):
    point_value: float


class Execution(Struct, frozen=True):
    id: str | None
    at: int
    symbol: Name
    quantity: int
    price: float
    commission: float | None
    point_value: float


def account_reading(
    stated: StatedAccount, executions: list[Execution] | None, at: int, kept: EndedDays
) -> Reading:
    at = stated.lost_at or at
    # An order that is only initialised has not left NinjaTrader.
    orders = [it for it in stated.orders if it.state != "Initialized" and it.unfilled > 0]
    unsure = sum(it.state not in _WORKING + _CHANGING for it in orders)
    days = days_of(map(_fill, dict.fromkeys(executions or ())), moment(at))
    day = _day(stated, days, executions is not None, kept)
    note = sentences(
        stated.connection is None and OLD_INDICATOR,
        unsure > 0
        and f"Orders listed that are pending, held on the computer or in doubt: {unsure}.",
        day.note,
        "Balance is NinjaTrader's cash value." if stated.cash else "No balance is stated.",
    )
    account = structs.replace(
        day,
        name=stated.name,
        currency=_CURRENCIES.get(stated.currency, stated.currency),
        balance=stated.cash or None,  # 0 is also what it gives for a value that it never got
        simulated=stated.provider in SIMULATED or stated.connection in SIMULATED,
        pnl_as_of=moment(min(stated.priced_at, at)) if stated.priced_at > 0 else None,
        positions=tuple(_position(it, executions or []) for it in stated.positions),
        orders=tuple(map(_order, orders)),
        note=note,
    )
    return Reading(account, moment(at), stated.name, tables=_ended_trades(account, days))


def _ended_trades(account: Account, days: Days[_Fill]) -> Tables:
    """Those that NinjaTrader still lists, which may not be all."""
    at_close = held_before(days.today, account.positions or ())
    held = tuple(Position(symbol=symbol, quantity=size) for symbol, size in at_close.items())
    whose = Account(name=account.name, currency=account.currency)
    return _table(whose, tuple(days.ended), tuple(days.older), held) if days.ended else ()


@lru_cache(maxsize=64)  # it is asked for with every heartbeat
def _table(
    whose: Account, ended: tuple[_Fill, ...], older: tuple[_Fill, ...], held: tuple[Position, ...]
) -> Tables:
    day = _booked(list(ended), list(older), held)
    if day is None or day.trading_day is None:
        return ()
    return one_day(whose, day.trading_day, None, day.trades, day.note)


def _position(held: Position, executions: list[Execution]) -> Position:
    own = (it for it in dict.fromkeys(executions) if it.symbol == held.symbol)
    fills = [(moment(it.at), it.quantity) for it in own]
    return structs.replace(held, opened_at=opened_at(held.quantity, fills))


def _day(stated: StatedAccount, days: Days[_Fill], has_fills: bool, kept: EndedDays) -> Account:
    """The day's figures, if the executions add up to NinjaTrader's own positions and P&L."""
    day = _booked(days.today, days.older + days.ended, stated.positions)
    ended, on_ended = _ended(stated, days, kept.of(stated.name, days))
    if day and ended and stated.realized and ended.pnl == round(stated.realized, 2):
        stated = structs.replace(stated, realized=0)  # NinjaTrader has not reset it yet
    if has_fills and day and (day := _confirmed(day, days.today, stated)):
        day = days.dated(day)
        kept.keep(stated.name, days, day)
    else:
        day = Account(
            note="The day's P&L and trades are unknown: today's executions do not add up to"
            f" NinjaTrader's positions and its realised P&L of {signed(stated.realized, 2)}, which"
            " may cover another period or a position carried over."
        )
    return structs.replace(day, ended_day=ended, note=sentences(day.note, on_ended))


def _ended(
    stated: StatedAccount, days: Days[_Fill], kept: EndedDay | None
) -> tuple[EndedDay | None, str | None]:
    if kept or days.today or not days.ended:
        return kept, None
    day, note = _booked(days.ended, days.older, stated.positions), None
    if day and stated.realized:  # it is not reset yet, so it must be that day's
        day = _confirmed(day, days.ended, stated)
    elif day:
        note = "The ended day has only the executions and commissions that NinjaTrader still lists."
    return days.ended_day(day) if day else None, note


def _booked(fills: list[_Fill], before: list[_Fill], held: tuple[Position, ...]) -> Account | None:
    """One day's. None if it traded a position whose entry is not among the fills `before` it."""
    traded = {fill.symbol for fill in fills}
    carried_on = traded & held_before(fills, held).keys()
    entries = [fill for fill in before if fill.symbol in carried_on]
    if carried_on & held_before(entries + fills, held).keys():
        return None
    untouched = (structs.replace(it, unrealized_pnl=None) for it in held if it.symbol not in traded)
    carried = (*(_ledger(entries).positions or ()), *untouched)
    return structs.replace(_ledger(entries + fills), carried=carried)


def _ledger(fills: list[_Fill]) -> Account:
    if not fills:
        return Account(day_pnl=0, day_trades=0, trades=(), day_lows=())
    ledger = Ledger({fill.symbol: fill.point_value for fill in fills})
    ledger.add(fills)
    return ledger.account()


def _confirmed(day: Account, fills: list[_Fill], stated: StatedAccount) -> Account | None:
    """With NinjaTrader's realised P&L, if these fills give it."""
    if (realized := stated.realized) is None:
        return None
    net, fees = day.day_pnl or 0.0, sum(fill.fee or 0 for fill in fills)
    gross = net + fees
    # A broker may take off fees that the executions do not list.
    has_gross = stated.gross is not None and abs(stated.gross - gross) <= CENT
    has_more_costs = fills and has_gross and 0 != realized < gross
    if not (is_gross_or_net(realized, gross, fees) or has_more_costs):
        return None
    costs = f"after {gross - realized:,.2f} of costs" if gross - realized > CENT else "gross"
    note = sentences(
        f"Day P&L is NinjaTrader's, {costs}.",
        abs(net - realized) > CENT and f"Each trade's is after its share of {fees:,.2f}.",
        "Unless called flat to flat, trades are fill pairs, first in, first out.",
    )
    return structs.replace(day, day_pnl=realized, note=note if fills else None)


def _fill(it: Execution) -> _Fill:
    return _Fill(
        at=moment(it.at),
        symbol=it.symbol,
        quantity=it.quantity,
        price=it.price,
        fee=it.commission,
        point_value=it.point_value,
    )


def _order(order: _Order) -> Order:
    return Order(
        symbol=order.symbol,
        side="buy" if order.action.startswith("Buy") else "sell",
        quantity=order.unfilled,
        type=_ORDER_TYPES.get(order.type, "other"),
        price=order.limit if order.type in ("Limit", "StopLimit") else None,
        stop_price=order.stop if order.type in ("StopMarket", "StopLimit", "MIT") else None,
        is_changing=order.state in _CHANGING or None,
    )
