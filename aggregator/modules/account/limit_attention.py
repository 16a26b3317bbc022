"""A limit or floor that is reached, is near, or lies before the stops."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from aggregator.modules.account import figures, kinds
from aggregator.modules.account.limit_lines import to_floor
from aggregator.modules.account.risk import Standing
from aggregator.modules.account.state import Account
from aggregator.modules.attention import Kind
from aggregator.modules.basis import Basis, combined
from aggregator.modules.figure import Figure
from aggregator.modules.section import first_names
from aggregator.modules.writer import Writer
from aggregator.text import plain

NEAR = 0.25  # of the allowance


class Found(NamedTuple):
    kind: Kind
    about: str
    text: str
    order: float = 0.0


class _Room(NamedTuple):
    figure: Figure
    amount: float | None
    basis: Basis | None


class _Limit(NamedTuple):
    name: str
    allowance: float | None
    now: _Room
    known: _Room  # stands in where some open P&L is unknown, so that a warning goes on
    at_stops: _Room
    out: Writer
    passed_at: datetime | None = None
    at_most: str = ""
    doubt: str = ""


def limits(account: Account, now: Standing, out: Writer) -> Iterator[Found]:
    """One for each limit: the worst that can be said of it."""
    if account.daily_loss_limit is not None:
        counts = [_found(it, now) for it in _loss_limits(account, now, out)]
        yield from sorted(filter(None, counts), key=lambda it: it.kind.rank)[:1]
    if account.drawdown_floor is not None and (found := _found(_floor(account, now, out), now)):
        yield found


def _loss_limits(account: Account, now: Standing, out: Writer) -> Iterator[_Limit]:
    """Firms differ on where a carried position's day begins, so there may be two ways to count."""
    basis = combined(now.day_basis, now.open_basis)
    known = now.with_known_pnl(now.closed_loss_room)
    limit = _Limit(
        "daily loss limit",
        account.daily_loss_limit,
        _Room(figures.LOSS_ROOM, now.loss_room, basis),
        _Room(figures.KNOWN_LOSS_ROOM, known, basis),
        _Room(figures.LOSS_ROOM_AT_STOPS, now.loss_room_at_stops, now.day_basis),
        out,
        now.loss_limit_passed_at,
    )
    if not now.carried:
        yield limit
        return
    yield limit._replace(doubt="That counts a carried position from entry.")
    room, stopped = now.from_close(now.loss_room), now.from_close(now.loss_room_at_stops)
    close = combined(now.carried.basis, now.day_basis)
    basis = combined(close, now.open_basis)
    yield limit._replace(
        now=_Room(figures.LOSS_ROOM_FROM_CLOSE, room, basis),
        known=_Room(figures.KNOWN_LOSS_ROOM_FROM_CLOSE, now.from_close(known), basis),
        at_stops=_Room(figures.LOSS_ROOM_FROM_CLOSE_AT_STOPS, stopped, close),
        doubt="That is if the firm counts a carried position from the prior close.",
    )


def _floor(account: Account, now: Standing, out: Writer) -> _Limit:
    its, at_most = to_floor(account, out)
    typed = account.drawdown_floor_date
    return _Limit(
        "drawdown floor",
        account.drawdown,
        _Room(figures.FLOOR_ROOM, now.floor_room, now.floor_basis),
        _Room(figures.KNOWN_FLOOR_ROOM, now.with_known_pnl(now.closed_floor_room), now.open_basis),
        _Room(figures.FLOOR_ROOM_AT_STOPS, now.floor_room_at_stops, now.floor_at_stops_basis),
        its,
        now.floor_passed_at,
        at_most,
        f"It was typed in for {typed}, so the room may be less." if typed and not at_most else "",
    )


def _found(limit: _Limit, now: Standing) -> Found | None:
    left = limit.known if limit.now.amount is None else limit.now
    room, stopped = left.amount, limit.at_stops.amount
    if room is not None and room <= 0:
        kind, words = kinds.LIMIT_REACHED, "is REACHED"
        if left is limit.known:
            words += " by what is known"
    elif limit.passed_at:
        kind = kinds.LIMIT_REACHED
        words = f"was PASSED earlier today, at {limit.out.time(limit.passed_at)}"
    elif stopped is not None and stopped <= 0:
        kind = kinds.LIMIT_AT_STOPS
        words = f"would be reached if every stop fills: room then {_shown(limit, limit.at_stops)}"
    elif room is not None and limit.allowance and room < limit.allowance * NEAR:
        kind, words = kinds.LIMIT_NEAR, "has under a quarter of its allowance left"
    else:
        return None
    if room is not None:
        words += f"; room left {_shown(limit, left)}"
        if left is limit.known:
            words += _left_out(now)
        if through := sorted({it for each in now.exposures or () if (it := each.passed)}):
            words += f", unless a {through[0]} has filled already"
    text = f"The {limit.name} {words}. {limit.doubt}".rstrip()
    worst = stopped if kind is kinds.LIMIT_AT_STOPS else room
    return Found(kind, limit.name.replace(" ", "_"), text, worst or 0.0)


def _left_out(now: Standing) -> str:
    unvalued = [plain(it.position.symbol) for it in now.exposures or () if it.pnl is None]
    if len(unvalued) == len(now.exposures or ()):
        return " on closed trades alone, as open P&L is unknown"
    return f" without the open P&L of {first_names(unvalued, 3)}, which is unknown"


def _shown(limit: _Limit, room: _Room) -> str:
    return limit.at_most + limit.out.show(room.figure, room.amount, room.basis)
