"""Stops and targets that outlive their position.

An order does not say what it is for, and a stop that was left behind looks like a new entry. So we
remember which orders were a position's. Where we saw too little, the last trade is all that tells.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from msgspec import structs

from aggregator.markets.likeness import is_same_contract
from aggregator.modules.account.exposure import open_positions
from aggregator.modules.account.risk import Standing
from aggregator.modules.account.state import Account, Order, RoundTrip
from aggregator.modules.writer import Entry, Writer

_Key = tuple[str, str, str, float | None, float | None]


class Leftover(NamedTuple):
    order: Order
    fits: RoundTrip | None  # the trade that it would have closed, if that is all that we know


class _Seen(NamedTuple):
    """Of the last state that we looked at."""

    name: str | None
    was_exit: dict[_Key, bool | None]  # of each order
    held: tuple[str, ...]
    last_closed: datetime | None

    def onto(self, account: Account) -> Account:
        """Marks an order only where the trades alone would not tell."""
        if account.name != self.name or account.positions is None:
            return account
        orders = tuple(self._marked(order, account) for order in account.orders or ())
        return structs.replace(account, orders=orders) if orders else account

    def verdict(self, order: Order, account: Account) -> bool | None:
        if (key := _key(order)) in self.was_exit:
            return self.was_exit[key]
        was_held = any(is_same_contract(order.symbol, symbol) for symbol in self.held)
        return None if was_held or _last_closed(account) != self.last_closed else False

    def _marked(self, order: Order, account: Account) -> Order:
        if order.is_left_over is not None or not _closes_nothing(order, account):
            return order
        verdict = self.verdict(order, account)
        if verdict or (verdict is False and _fits(order, account)):
            return structs.replace(order, is_left_over=verdict)
        return order


def leftovers(entry: Entry[Account], now: Standing, out: Writer) -> Iterator[Leftover]:
    account = entry.state
    if account.orders is None or now.exposures is None:
        return
    exits = {
        cover.order
        for each in now.exposures
        for covers in (each.stops, each.targets, each.unsure)
        for cover in covers or ()
    }
    was_exit: dict[_Key, bool | None] = {}
    for order in account.orders:
        was_exit[_key(order)] = True if order in exits else order.is_left_over
        if not _closes_nothing(order, account):
            continue
        if order.is_left_over:
            yield Leftover(order, None)
        elif order.is_left_over is None and (trip := _fits(order, account)):
            yield Leftover(order, trip)
        else:
            was_exit[_key(order)] = False
    held = tuple(each.position.symbol for each in now.exposures)
    out.keep(entry, "orders", _Seen(account.name, was_exit, held, _last_closed(account)).onto)


def _key(order: Order) -> _Key:
    return order.symbol, order.side, order.type, order.price, order.stop_price


def _last_closed(account: Account) -> datetime | None:
    return max((trip.closed_at for trip in account.trades or ()), default=None)


def _closes_nothing(order: Order, account: Account) -> bool:
    if order.is_waiting or order.type == "market":
        return False
    return not any(
        (order.side == "sell") == (it.quantity > 0)
        for it in open_positions(account)
        if is_same_contract(order.symbol, it.symbol)
    )


def _fits(order: Order, account: Account) -> RoundTrip | None:
    """The last trade in its contract, if it could have been that one's stop or target."""

    def is_its(symbol: str) -> bool:
        return is_same_contract(order.symbol, symbol)

    trips = [it for it in account.trades or () if is_its(it.symbol)]
    if not trips or any(is_its(it.symbol) for it in open_positions(account)):
        return None
    if any(
        it.is_waiting and it.side != order.side and is_its(it.symbol) for it in account.orders or ()
    ):
        return None  # it has a bracket of its own, so it is an entry
    trip = max(trips, key=lambda it: it.closed_at)
    is_opposite = (order.side == "sell") == (trip.quantity > 0)
    if not is_opposite or order.quantity > (trip.most_held or abs(trip.quantity)):
        return None
    if order.type == "limit" and order.price is not None and trip.entry_price is not None:
        return trip if (order.price - trip.entry_price) * trip.quantity > 0 else None
    return trip
