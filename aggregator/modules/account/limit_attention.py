"""A limit or floor that is reached, is near, or lies before the stops."""

from collections.abc import Iterator
from typing import NamedTuple

from aggregator.modules.account import kinds
from aggregator.modules.account.limit_lines import if_unchanged, to_floor, unless_filled
from aggregator.modules.account.risk import Room, Rooms, Standing
from aggregator.modules.account.state import Account
from aggregator.modules.attention import Kind
from aggregator.modules.section import first_names
from aggregator.modules.writer import Writer
from aggregator.text import plain

NEAR = 0.25  # of the allowance


class Found(NamedTuple):
    kind: Kind
    about: str
    text: str
    order: float = 0.0


class _Limit(NamedTuple):
    name: str
    allowance: float | None
    rooms: Rooms
    out: Writer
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
    limit = _Limit("daily loss limit", account.daily_loss_limit, now.loss, out)
    if not now.loss_from_close:
        yield limit
        return
    yield limit._replace(doubt="That counts a carried position from entry.")
    doubt = "That is if the firm counts a carried position from the prior close."
    yield limit._replace(rooms=now.loss_from_close, doubt=doubt)


def _floor(account: Account, now: Standing, out: Writer) -> _Limit:
    its, at_most = to_floor(account, out)
    limit = _Limit("drawdown floor", account.drawdown, now.floor, its, at_most)
    if (typed := account.drawdown_floor_date) and not at_most:
        return limit._replace(doubt=f"It was typed in for {typed}, so the room may be less.")
    return limit


def _found(limit: _Limit, now: Standing) -> Found | None:
    left, stopped = limit.rooms.left(), limit.rooms.at_stops
    room = left.amount
    if left.is_used_up():
        kind, words = kinds.LIMIT_REACHED, "is REACHED"
        if left is limit.rooms.known:
            words += " by what is known"
    elif passed := limit.rooms.passed:
        kind = kinds.LIMIT_REACHED
        words = f"was PASSED earlier today, at {limit.out.time(passed.at)}"
        words += if_unchanged(passed, limit.out)
    elif stopped.is_used_up():
        kind = kinds.LIMIT_AT_STOPS
        words = f"would be reached if every stop fills: room then {_shown(limit, stopped)}"
    elif room is not None and limit.allowance and room < limit.allowance * NEAR:
        kind, words = kinds.LIMIT_NEAR, "has under a quarter of its allowance left"
    else:
        return None
    if room is not None:
        words += f"; room left {_shown(limit, left)}"
        if left is limit.rooms.known:
            words += _left_out(now)
        words += unless_filled(now)
    text = f"The {limit.name} {words}. {limit.doubt}".rstrip()
    worst = stopped.amount if kind is kinds.LIMIT_AT_STOPS else room
    return Found(kind, limit.name.replace(" ", "_"), text, worst or 0.0)


def _left_out(now: Standing) -> str:
    unvalued = [plain(it.position.symbol) for it in now.exposures or () if it.pnl is None]
    if len(unvalued) == len(now.exposures or ()):
        return " on closed trades alone, as open P&L is unknown"
    return f" without the open P&L of {first_names(unvalued, 3)}, which is unknown"


def _shown(limit: _Limit, room: Room) -> str:
    return limit.at_most + limit.out.show(*room)
