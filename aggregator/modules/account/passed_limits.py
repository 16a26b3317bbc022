"""A limit that was seen passed stays said for that day, although the account recovers."""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import structs

from aggregator.modules.account.exposure import Exposure, open_positions
from aggregator.modules.account.marks import OUTDATES, Mark
from aggregator.modules.account.risk import Passed, Standing
from aggregator.modules.account.state import Account, RoundTrip
from aggregator.modules.basis import Basis, combined
from aggregator.modules.writer import Entry, Writer

SAME_MOMENT = timedelta(seconds=2)  # for an account and a price, which come by different feeds


class _Kept(NamedTuple):
    limit: Literal["loss limit", "floor"]
    passed: Passed
    then: Account

    def onto(self, account: Account) -> Account:
        """Not onto another account or day, past a reset, or a limit that has been set wider."""
        then, (at, positions_at) = self.then, self.passed
        if _whose(account) != _whose(then) or _is_disproved(at, then, account):
            return account
        if self.limit == "floor" and (account.drawdown_floor or 0) >= (then.drawdown_floor or 0):
            return structs.replace(account, floor_passed_at=at, floor_passed_from=positions_at)
        if self.limit == "loss limit" and account.daily_loss_limit == then.daily_loss_limit:
            return structs.replace(
                account, loss_limit_passed_at=at, loss_limit_passed_from=positions_at
            )
        return account


def keep_passed_limits(entry: Entry[Account], now: Standing, out: Writer) -> None:
    account = entry.state
    # Closed trades alone can pass a loss limit. A floor may have trailed above the balance.
    loss_room = now.closed_loss_room if now.loss.now.amount is None else now.loss.now.amount
    loss = _surer(now.loss.passed, _reached(entry, now, loss_room, now.loss.now.basis))
    if loss and loss != (account.loss_limit_passed_at, account.loss_limit_passed_from):
        out.keep(entry, "loss limit", _Kept("loss limit", loss, account).onto)
    # What the day's trades show is kept too, since a later balance may no longer show it.
    floor = now.floor.passed
    if now.day_basis and now.day_basis.condition != "fresh" and not account.floor_passed_at:
        floor = None  # it rests on a balance and a P&L of different times
    floor = _surer(floor, _reached(entry, now, now.floor.now.amount, now.floor.now.basis))
    if floor and floor != (account.floor_passed_at, account.floor_passed_from):
        out.keep(entry, "floor", _Kept("floor", floor, account).onto)


def _surer(earlier: Passed | None, present: Passed | None) -> Passed | None:
    if earlier and earlier.positions_at and present and not present.positions_at:
        return present
    return earlier or present


def _reached(
    entry: Entry[Account], now: Standing, room: float | None, basis: Basis | None
) -> Passed | None:
    """Not where an order has probably filled, or the price may be from before the entry."""
    whole = combined(entry.basis, basis)
    if room is None or room > 0 or not whole or whole.condition != "fresh":
        return None
    if whole.is_approximate or now.maybe_filled():
        return None
    if any(_may_predate_entry(each, entry.basis) for each in now.exposures or ()):
        return None
    as_of = entry.basis.as_of
    at = max(it.as_of for it in (entry.basis, basis, now.open_basis) if it)
    return Passed(at, as_of if at - as_of > OUTDATES else None)


def _may_predate_entry(each: Exposure, account: Basis) -> bool:
    if each.position.opened_at or not isinstance(each.mark, Mark):
        return False
    return account.as_of - each.mark.basis.as_of > SAME_MOMENT


def _whose(account: Account) -> tuple[str | None, date | None, datetime | None]:
    return account.name, account.trading_day, account.drawdown_reset_at


def _is_disproved(at: datetime, then: Account, later: Account) -> bool:
    """Trades that were unknown or misread show that nothing was open. So they alone tell."""
    if then.trades is None or later.trades is None or later.positions is None:
        return False
    closed = [it for it in later.trades if _had_closed(it, at)]
    opened = [it.opened_at for it in later.trades if not _had_closed(it, at)]
    opened += [it.opened_at for it in open_positions(later)]
    was_flat = all(began and began > at for began in opened)
    return was_flat and bool(_exits(closed) - _exits(then.trades))


def _had_closed(trip: RoundTrip, at: datetime) -> bool:
    """For certain: its source may give only whole seconds, or whole minutes."""
    cut_off = timedelta(seconds=1 if trip.closed_at.second else 60)
    return trip.closed_at == at or trip.closed_at + cut_off <= at


def _exits(trips: Iterable[RoundTrip]) -> Counter[float | None]:
    """Unlike symbols, times and costs, these are the same in every source's list."""
    return Counter(None if it.exit_price is None else round(it.exit_price, 4) for it in trips)
