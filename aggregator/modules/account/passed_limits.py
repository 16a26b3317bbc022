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

_Limit = Literal["loss limit", "floor"]


class _Kept(NamedTuple):
    limit: _Limit
    passed: Passed
    until: datetime  # when it was last seen reached
    then: Account

    def onto(self, account: Account) -> Account:
        """Not onto another account or day, past a reset, or a limit that has been set wider."""
        then, (at, positions_at) = self.then, self.passed
        if _whose(account) != _whose(then) or _is_disproved(at, self.until, then, account):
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

    def keep(limit: _Limit, is_kept: bool, earlier: Passed | None, present: Passed | None) -> None:
        if present:
            is_surer = earlier and earlier.positions_at and not present.positions_at
            first = earlier if earlier and not is_surer else present
            out.keep(entry, limit, _Kept(limit, first, present.at, account).onto)
        elif earlier and not is_kept:
            out.keep(entry, limit, _Kept(limit, earlier, earlier.at, account).onto)

    # Closed trades alone can pass a loss limit. A floor may have trailed above the balance.
    loss_room = now.closed_loss_room if now.loss.now.amount is None else now.loss.now.amount
    is_kept = now.loss.passed == (account.loss_limit_passed_at, account.loss_limit_passed_from)
    reached = _reached(entry, now, loss_room, now.loss.now.basis)
    keep("loss limit", is_kept, now.loss.passed, reached)
    # What the day's trades show is kept too, since a later balance may no longer show it.
    floor, room = now.floor.passed, now.floor.now
    if now.day_basis and now.day_basis.condition != "fresh" and not account.floor_passed_at:
        floor = None  # it rests on a balance and a P&L of different times
    is_kept = floor == (account.floor_passed_at, account.floor_passed_from)
    keep("floor", is_kept, floor, _reached(entry, now, room.amount, room.basis))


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


def _is_disproved(at: datetime, until: datetime, then: Account, later: Account) -> bool:
    """Trades that were unknown or misread show that nothing was open. So they alone tell."""
    if then.trades is None or later.trades is None or later.positions is None:
        return False
    closed = [it for it in later.trades if _had_closed(it, at)]
    opened = [it.opened_at for it in later.trades if not _had_closed(it, at)]
    opened += [it.opened_at for it in open_positions(later)]
    was_flat = all(began and began > until for began in opened)
    return was_flat and bool(_exits(closed) - _exits(then.trades))


def _had_closed(trip: RoundTrip, at: datetime) -> bool:
    """For certain: its source may give only whole seconds, or whole minutes."""
    cut_off = timedelta(seconds=1 if trip.closed_at.second else 60)
    return trip.closed_at == at or trip.closed_at + cut_off <= at


def _exits(trips: Iterable[RoundTrip]) -> Counter[float | None]:
    """Unlike symbols, times and costs, these are the same in every source's list."""
    return Counter(None if it.exit_price is None else round(it.exit_price, 4) for it in trips)
