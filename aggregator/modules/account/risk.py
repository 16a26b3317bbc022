"""What follows from an account's state: its open P&L, the room it has, and its day so far."""

from datetime import datetime
from itertools import accumulate, takewhile
from typing import NamedTuple

from aggregator.markets.hours import DAY, trading_day, trading_day_ends
from aggregator.modules.account import figures
from aggregator.modules.account.exposure import (
    Exposure,
    Role,
    exposure,
    open_positions,
    point_value_of,
    stated_basis,
    total,
)
from aggregator.modules.account.marks import prior_close
from aggregator.modules.account.state import Account, RoundTrip
from aggregator.modules.basis import Basis, combined
from aggregator.modules.chart import Chart
from aggregator.modules.figure import Figure
from aggregator.modules.writer import Entry, Writer


class Room(NamedTuple):
    """What can be lost before a limit, in the order that `out.show` takes."""

    figure: Figure
    amount: float | None
    basis: Basis | None

    def is_used_up(self) -> bool:
        return self.amount is not None and self.amount <= 0


class Passed(NamedTuple):
    at: datetime
    positions_at: datetime | None = None  # where they were so old that they may have changed


class Rooms(NamedTuple):
    """To one limit."""

    now: Room
    known: Room  # with the open P&L of only those positions that have one
    at_stops: Room
    passed: Passed | None  # earlier today

    def left(self) -> Room:
        """So that a warning goes on where some open P&L is unknown."""
        return self.known if self.now.amount is None else self.now


class Standing(NamedTuple):
    exposures: list[Exposure] | None
    is_current: bool  # the day's figures are not known to be another day's
    open_pnl: float | None
    loss: Rooms
    loss_from_close: Rooms | None  # with a carried position, counted from the prior day's close
    floor: Rooms
    closed_loss_room: float | None  # without any open P&L
    other_orders: int  # with size beyond what covers a position
    # Each is None where its figures rest on nothing but the account's own state.
    day_basis: Basis | None
    open_basis: Basis | None

    def has_reached_a_limit(self) -> bool:
        counts = self.loss, self.loss_from_close, self.floor
        return any(it.passed or it.left().is_used_up() for it in counts if it)

    def maybe_filled(self) -> Role | None:
        """The kind of order that the price has gone through, a stop before a target."""
        return min((it.passed for it in self.exposures or () if it.passed), default=None)


def standing(entry: Entry[Account], out: Writer) -> Standing:
    account, stated = entry.state, stated_basis(entry)
    exposures = open_pnl = stopped = None
    left = {index: order.quantity for index, order in enumerate(account.orders or ())}
    if account.positions is not None:
        exposures = [exposure(entry, it, left, out) for it in open_positions(account)]
        open_pnl = total([each.pnl for each in exposures])
        stopped = total([each.stopped_pnl() for each in exposures]) if exposures else None
    known_pnls = [each.pnl for each in exposures or () if each.pnl is not None]
    open_basis = combined(*(each.basis for each in exposures or ()))
    is_current, lows = _is_current(account, out), _day_lows(account)

    def passed(seen: datetime | None, old: datetime | None, allowed: float | None) -> Passed | None:
        """When the day had first lost what it was `allowed` to, or was `seen` at that limit."""
        times = [at for at, pnl in lows if allowed is not None and round(allowed + pnl, 2) <= 0]
        found = [*map(Passed, times), *([Passed(seen, old)] if seen else [])]
        today = [it for it in found if is_current and _is_of_today(account, it.at, out)]
        return min(today, key=lambda it: (bool(it.positions_at), it.at), default=None)

    to_limit = total([account.daily_loss_limit, account.day_pnl]) if is_current else None
    loss_basis = combined(stated, open_basis)
    loss = Rooms(
        Room(figures.LOSS_ROOM, total([to_limit, open_pnl]), loss_basis),
        Room(figures.KNOWN_LOSS_ROOM, total([to_limit, *known_pnls]), loss_basis),
        Room(figures.LOSS_ROOM_AT_STOPS, total([to_limit, stopped]), stated),
        passed(
            account.loss_limit_passed_at, account.loss_limit_passed_from, account.daily_loss_limit
        ),
    )
    carried = _carried(entry, out) if is_current else None

    floor = account.drawdown_floor
    to_floor = None if floor is None else total([account.balance, -floor])
    floor_room, floor_basis, stops_basis = total([to_floor, open_pnl]), open_basis, None
    if account.balance_has_open_pnl:
        inside = total([it.position.unrealized_pnl for it in exposures or ()])
        as_stated, to_floor = to_floor, None if inside is None else total([to_floor, -inside])
        floor_room, stops_basis = total([to_floor, open_pnl]), stated
        # An old P&L is not the one that is inside the balance.
        if floor_room is None or (stated and stated.condition != "fresh"):
            floor_room, floor_basis = as_stated, None
    # A floor that its source states may have trailed, so an earlier low says nothing of it.
    at_open = floor if account.drawdown_floor_date else account.floor_at_open
    floor_allowed = None
    if floor is not None and at_open is not None and account.day_pnl is not None:
        floor_allowed = total([to_floor, floor - at_open, -account.day_pnl])
    return Standing(
        exposures=exposures,
        is_current=is_current,
        open_pnl=open_pnl,
        loss=loss,
        loss_from_close=_from_close(loss, *carried) if carried else None,
        floor=Rooms(
            Room(figures.FLOOR_ROOM, floor_room, floor_basis),
            Room(figures.KNOWN_FLOOR_ROOM, total([to_floor, *known_pnls]), open_basis),
            Room(figures.FLOOR_ROOM_AT_STOPS, total([to_floor, stopped]), stops_basis),
            passed(account.floor_passed_at, account.floor_passed_from, floor_allowed),
        ),
        closed_loss_room=to_limit,
        other_orders=sum(round(size, 9) > 0 for size in left.values()),
        day_basis=stated,
        open_basis=open_basis,
    )


def _from_close(loss: Rooms, earlier: float | None, basis: Basis | None) -> Rooms:
    def moved(figure: Figure, room: Room) -> Room:
        amount = None if earlier is None else total([room.amount, -earlier])
        return Room(figure, amount, combined(basis, room.basis))

    return Rooms(
        moved(figures.LOSS_ROOM_FROM_CLOSE, loss.now),
        moved(figures.KNOWN_LOSS_ROOM_FROM_CLOSE, loss.known),
        moved(figures.LOSS_ROOM_FROM_CLOSE_AT_STOPS, loss.at_stops),
        loss.passed,
    )


def _is_current(account: Account, out: Writer) -> bool:
    if account.trading_day and account.day_ends_at:
        return not out.has_passed(account.day_ends_at.timestamp())
    out.expire_at(trading_day_ends(out.clock.at).timestamp())
    return account.trading_day in (None, trading_day(out.clock.at))


def _is_of_today(account: Account, at: datetime, out: Writer) -> bool:
    if account.trading_day and account.day_ends_at:
        return account.day_ends_at - at <= DAY
    return trading_day(at) >= trading_day(out.clock.at)


def _day_lows(account: Account) -> list[tuple[datetime, float]]:
    """Where its source gives none, the day's P&L after each trade."""
    if account.day_lows is not None:
        return [(low.at, low.pnl) for low in account.day_lows]
    trips = sorted(account.trades or (), key=lambda trip: trip.closed_at)
    sums = accumulate(trip.pnl for trip in trips)
    return [(trip.closed_at, pnl) for trip, pnl in zip(trips, sums, strict=True)]


def _carried(entry: Entry[Account], out: Writer) -> tuple[float | None, Basis | None] | None:
    """What any positions carried into the day had made by the prior close, and its basis."""
    account = entry.state
    if account.carried is None:  # its time shows that a position is carried, but not how much of it
        opened = [it.opened_at for it in open_positions(account)]
        opened += [it.opened_at for it in account.trades or ()]
        is_carried = any(at and not _is_of_today(account, at, out) for at in opened)
        return (None, None) if is_carried else None
    amounts: list[float | None] = []
    bases = []
    for position in account.carried:
        close = out.read(Chart, prior_close, position, entry.basis)
        value = point_value_of(position, account)
        if close is None or value is None or position.avg_price is None:
            return None, None
        amounts.append((close.price - position.avg_price) * position.quantity * value)
        bases.append(close.basis)
    return (total(amounts), combined(*bases)) if amounts else None


class Run(NamedTuple):
    """The day's round trips, taken together."""

    trips: list[RoundTrip]  # in the order that they closed
    wins: int
    losses: int
    pnl: float | None
    peak: float | None  # the most that they ever added up to, or 0
    peak_trip: RoundTrip | None
    streak: int  # of the latest; negative for losses


def run_of(trades: tuple[RoundTrip, ...]) -> Run:
    trips = sorted(trades, key=lambda trip: trip.closed_at)
    sums = [0.0, *accumulate(trip.pnl for trip in trips)]
    best = max(range(len(sums)), key=lambda index: round(sums[index], 8))
    signs = [(trip.pnl > 0) - (trip.pnl < 0) for trip in reversed(trips)]
    streak = sum(takewhile(lambda sign: sign == signs[0], signs))
    peak_trip = trips[best - 1] if best else None
    return Run(
        trips,
        signs.count(1),
        signs.count(-1),
        total(sums[-1:]),
        total([sums[best]]),
        peak_trip,
        streak,
    )
