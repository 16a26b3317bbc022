"""An account's limits, and the room that is left to them."""

from collections.abc import Iterator

from aggregator.modules.account import figures
from aggregator.modules.account.risk import Passed, Room, Standing
from aggregator.modules.account.said_once import FLOOR_DOUBTS, FLOOR_RULES, MAY_BE_HIGHER, Said
from aggregator.modules.account.state import Account
from aggregator.modules.figure import Figure
from aggregator.modules.writer import Writer


def room_left(room: Room, out: Writer) -> str:
    shown = out.show(*room)
    return f"{shown} (REACHED)" if room.is_used_up() else shown


def floor_room(account: Account, now: Standing, out: Writer) -> str:
    out, at_most = to_floor(account, out)
    shown = room_left(now.floor.now, out)
    return shown if now.floor.now.amount is None else at_most + shown


def unless_filled(now: Standing) -> str:
    return f", unless a {kind} has filled already" if (kind := now.maybe_filled()) else ""


def to_floor(account: Account, out: Writer) -> tuple[Writer, str]:
    """The writer of a room to the floor, and the words that go before the amount."""
    if account.floor_at_least:
        return out.about(bound=-1).item("", " (at most)"), "at most "
    typed = account.drawdown_floor_date
    return out.item("", f" as typed in for {typed}" if typed else ""), ""


def _floor(account: Account, said: Said, out: Writer) -> str:
    doubt, typed = account.floor_at_least, account.drawdown_floor_date
    its = out.about(bound=1).item("", " (at least)") if doubt else out.item("")
    shown = its.show(figures.FLOOR, account.drawdown_floor)
    remarks = (
        [FLOOR_RULES[rule]] if (rule := account.drawdown_trails) and not said.floor_rule else []
    )
    if typed and not said.floor_date:
        remarks.append(f"typed in for {out.text(figures.FLOOR_DATE, typed)}")
        if not said.terms:
            remarks.append(MAY_BE_HIGHER)
    if doubt:
        shown = f"at least {shown}"
        remarks.append(FLOOR_DOUBTS[doubt])
    return f"{shown} ({'; '.join(remarks)})" if remarks else shown


def _rule_lines(account: Account, out: Writer) -> Iterator[str]:
    bound = "" if account.drawdown_trails == "never" else " (at least)"
    for figure, amount in (
        (figures.ALLOWANCE, account.drawdown),
        (figures.FLOOR_STOPS_AT, account.drawdown_stops_at),
        (figures.FLOOR_AT_OPEN, account.floor_at_open),
    ):
        if amount is not None:
            its = out.about(bound=int(bool(bound) and figure is figures.FLOOR_AT_OPEN))
            yield f"- {figure.label.format(bound)}: {its.item('', bound).show(figure, amount)}"


def limit_lines(account: Account, now: Standing, said: Said, out: Writer) -> Iterator[str]:
    lacking = []
    if account.daily_loss_limit is None:
        lacking.append("daily loss limit")
    else:
        left = room_left(now.loss.now, out)
        is_known = now.is_current and account.day_pnl is not None
        words = _room(now, now.loss.now, left, "open P&L" if is_known else "today's P&L", said)
        words += _at_stops(now, now.loss.at_stops, out)
        words += from_close(now, out)
        words += passed(figures.LOSS_LIMIT_PASSED, now.loss.passed, out)
        limit = out.show(figures.LOSS_LIMIT, account.daily_loss_limit)
        yield f"- Daily loss limit: {limit}; {words}"
    if account.drawdown_floor is not None:
        floor = _floor(account, said, out)
        needed = "the balance" if account.balance is None else "open P&L"
        words = _room(now, now.floor.now, floor_room(account, now, out), needed, said)
        words += _at_stops(now, now.floor.at_stops, *to_floor(account, out))
        words += passed(figures.FLOOR_PASSED, now.floor.passed, out)
        yield f"- Drawdown floor: {floor}; {words}"
    elif account.drawdown_trails:
        yield "- Drawdown floor: unknown, as the settings give no drawdown_floor to start from"
    else:
        lacking.append("drawdown floor")
    if out.room(0):  # the rule's own figures are facts, but no snapshot has room for them
        yield from _rule_lines(account, out)
    if now.exposures and lacking:
        yield f"- {' and '.join(lacking).capitalize()}: not known for this account"


def _room(now: Standing, room: Room, shown: str, needed: str, said: Said) -> str:
    if room.amount is None:
        return f"room left unknown without {needed}"
    included = "" if said.terms else ", open P&L included"
    return f"room left {shown}{included}{unless_filled(now)}"


def _at_stops(now: Standing, room: Room, out: Writer, at_most: str = "") -> str:
    if room.amount is not None:
        others = " and no other order does" if now.other_orders else ""
        if any(it.order.is_changing for each in now.exposures or () for it in each.stops or ()):
            others += " (but a stop has a change pending)"
        return f"; {at_most}{out.show(*room)} if every stop fills{others}"
    if any(each.uncovered(each.stops or []) for each in now.exposures or ()):
        return "; unknown at the stops, as some size has no known stop"
    return ""


def passed(figure: Figure, it: Passed | None, out: Writer) -> str:
    shown = out.show(figure, it.at if it else None)
    return f". It was PASSED earlier today, at {shown}{if_unchanged(it, out)}" if it else ""


def if_unchanged(it: Passed, out: Writer) -> str:
    if it.positions_at is None:
        return ""
    return f", if the positions of {out.time(it.positions_at)} were unchanged, which is not known"


def from_close(now: Standing, out: Writer) -> str:
    """Firms differ on where a carried position's day begins, so its room never stands alone."""
    rooms = now.loss_from_close
    if not rooms or (now.loss.now.amount is None and now.loss.at_stops.amount is None):
        return ""
    words = ". That counts a carried position from entry. If the firm counts from the prior close"
    if rooms.known.amount is None:
        return f"{words}, the room is unknown, and may be far less"
    words += f": room left {room_left(rooms.now, out)}"
    if rooms.at_stops.amount is not None:
        words += f"; {out.show(*rooms.at_stops)} at the stops"
    return words
