"""One position: what it is worth now, and which orders would close it."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from aggregator.markets.expiries import expiry
from aggregator.markets.likeness import is_same_contract, known_point_value
from aggregator.markets.venues import is_the_stock
from aggregator.modules.account.marks import MOST_BEHIND, Mark, mark
from aggregator.modules.account.state import Account, Order, Position
from aggregator.modules.basis import Basis
from aggregator.modules.chart import Chart
from aggregator.modules.section import first_names
from aggregator.modules.writer import Entry, Writer
from aggregator.text import number, plain

Role = Literal["stop", "target", "either"]


class Cover(NamedTuple):
    """The part of a position that one order would close, and its P&L from entry if it did."""

    order: Order
    price: float | None
    quantity: float
    pnl: float | None


class Exposure(NamedTuple):
    position: Position
    point_value: float | None
    pnl: float | None
    basis: Basis | None  # of `pnl`, where that is not the account's own
    mark: Mark | str  # the price that gave `pnl`, or why none did
    stops: list[Cover] | None  # None where the orders are unknown
    targets: list[Cover] | None
    unsure: list[Cover] | None  # each may be a stop or a target
    expired_at: datetime | None
    passed: Role | None  # the kind of order that the price has gone through: it has probably filled

    def uncovered(self, covers: list[Cover]) -> float:
        return round(abs(self.position.quantity) - sum([cover.quantity for cover in covers]), 9)

    def protection(self) -> str | None:
        """Whether stops cover it, in words. None where its orders do not tell."""
        if self.stops is None:
            return None
        if not self.uncovered(self.stops):
            return "with a stop"
        if self.unsure:
            return None
        return "a stop for only part" if self.stops else "no stop"

    def stopped_pnl(self) -> float | None:
        """From entry, if stops cover all of it."""
        return None if self.uncovered(self.stops or []) else self.covered_pnl()

    def covered_pnl(self) -> float | None:
        """From entry, of the part that has a stop."""
        return total([cover.pnl for cover in self.stops]) if self.stops else None

    def risk_from_here(self) -> float | None:
        """Of the part that has a stop."""
        if (stopped := self.covered_pnl()) is None or self.pnl is None or self.passed:
            return None
        share = 1 - self.uncovered(self.stops or []) / abs(self.position.quantity)
        return total([self.pnl * share, -stopped])


def exposure(
    entry: Entry[Account], position: Position, left: dict[int, float], out: Writer
) -> Exposure:
    """`left` is what each order has not yet been counted for."""
    account, value = entry.state, point_value_of(position, entry.state)
    ends = expiry(position.symbol, position.opened_at or entry.basis.as_of)
    expired_at = ends if ends and out.has_passed(ends.timestamp()) else None

    def pnl_at(price: float | None, quantity: float) -> float | None:
        if price is None or value is None or position.avg_price is None:
            return None
        size = math.copysign(quantity, position.quantity)
        return total([(price - position.avg_price) * size * value])

    pnl = position.unrealized_pnl
    basis = None if pnl is None else stated_basis(entry)
    found: Mark | str = "its entry price or point value is unknown"
    if value and position.avg_price is not None:
        found = out.read(Chart, mark, position, entry.basis, account.pnl_as_of or entry.basis.as_of)
    if expired_at and isinstance(found, Mark) and found.basis.is_approximate:
        found = "its product's chart is of a later contract"
    if isinstance(found, Mark):
        pnl, basis = pnl_at(found.price, abs(position.quantity)), found.basis
    last = None
    if pnl is not None and value and position.avg_price is not None:
        last = position.avg_price + pnl / position.quantity / value

    roles = [_role(order, position, last) for order in account.orders or ()]

    def covers(role: Role) -> list[Cover] | None:
        if account.orders is None:
            return None
        if role not in roles:
            return []
        closing = [
            (index, order, order.price if order.type == "limit" else _trigger(order))
            for index, order in enumerate(account.orders)
            if roles[index] == role
        ]
        # The first to fill comes first.
        way = math.copysign(1, position.quantity) * (-1 if role == "stop" else 1)
        closing.sort(key=lambda it: math.inf if it[2] is None else it[2] * way)
        found, wanted = [], abs(position.quantity)
        for index, order, price in closing:
            if (quantity := min(wanted, left[index])) > 0:
                found.append(Cover(order, price, quantity, pnl_at(price, quantity)))
                wanted, left[index] = round(wanted - quantity, 9), left[index] - quantity
        return found

    stops, targets, unsure = covers("stop"), covers("target"), covers("either")
    passed = None if pnl is None else _passed(pnl / abs(position.quantity), stops, targets)
    return Exposure(position, value, pnl, basis, found, stops, targets, unsure, expired_at, passed)


def _passed(pnl_each: float, stops: list[Cover] | None, targets: list[Cover] | None) -> Role | None:
    """By how much more each order's part is worth now than at that order's price."""
    for it in stops or ():
        if it.pnl is not None and pnl_each * it.quantity - it.pnl < -0.01:
            return "stop"
    for it in targets or ():
        if it.pnl is not None and pnl_each * it.quantity - it.pnl > 0.01:
            return "target"
    return None


def open_positions(account: Account) -> list[Position]:
    return [it for it in account.positions or () if it.quantity]


def side_of(quantity: float) -> str:
    return "long" if quantity > 0 else "short"


def in_words(position: Position) -> str:
    return f"{side_of(position.quantity)} {number(abs(position.quantity))} {plain(position.symbol)}"


def all_in_words(account: Account) -> str:
    return first_names([in_words(it) for it in open_positions(account)], 3)


def point_value_of(position: Position, account: Account) -> float | None:
    if position.point_value or (account.currency or "USD").upper() != "USD":
        return position.point_value
    if is_the_stock(position.symbol, position.avg_price) is not False:
        return None
    return known_point_value(position.symbol)


def stated_basis(entry: Entry[Account]) -> Basis | None:
    """Of the source's own P&L, which polling the rest of the account does not renew."""
    if (at := entry.state.pnl_as_of) is None:
        return None
    return Basis(entry.basis.as_of).dated(at, MOST_BEHIND)


def _trigger(order: Order) -> float | None:
    if order.type == "other" and order.stop_price is None:
        return order.price
    return order.stop_price


def _role(order: Order, position: Position, last: float | None) -> Role | None:
    """None for an order that would not close the position."""
    is_opposite = (order.side == "sell") == (position.quantity > 0)
    if order.is_waiting or not (is_opposite and is_same_contract(order.symbol, position.symbol)):
        return None
    if order.type in ("stop", "stop_limit"):
        return "stop"
    if order.type != "other":
        return "target" if order.type == "limit" else None
    if order.stop_price is None:
        return "either" if order.price is None else "target"
    # A market-if-touched target has a trigger too. Only its side of the price tells them apart.
    prices = [it for it in (position.avg_price, last) if it is not None]
    ahead = [(order.stop_price - price) * position.quantity > 0 for price in prices]
    if not ahead or any(ahead) != all(ahead):
        return "either"
    return "target" if ahead[0] else "stop"


def total(amounts: Sequence[float | None]) -> float | None:
    """Unknown if any part is. Amounts under one unit keep their digits: it may be a coin."""
    if None in amounts or not math.isfinite(amount := sum(filter(None, amounts))):
        return None
    return round(amount, 2 if abs(amount) >= 1 else 8) + 0.0
