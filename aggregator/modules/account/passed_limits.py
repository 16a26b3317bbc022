"""A limit that was seen passed stays said for that day, although the account recovers.

It is taken back only if it rested on a position that had closed, or on a fill that was misread.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from aggregator.modules.account.exposure import Exposure
from aggregator.modules.account.marks import Mark
from aggregator.modules.account.risk import Standing
from aggregator.modules.account.state import Account, RoundTrip
from aggregator.modules.basis import Basis, combined
from aggregator.modules.writer import Entry, Writer

SAME_MOMENT = timedelta(seconds=2)  # for an account and a price, which come by different feeds


class _Passed(NamedTuple):
    name: str | None
    day: date | None
    reset_at: datetime | None
    loss_limit: float | None
    loss_limit_at: datetime | None
    floor: float | None
    floor_at: datetime | None
    trades: tuple[RoundTrip, ...] | None  # as they were known then

    def onto(self, account: Account) -> Account:
        """Not onto another account or day, past a reset, or a limit that has been set wider."""
        if _whose(account) != (self.name, self.day, self.reset_at):
            return account
        is_same_limit = account.daily_loss_limit == self.loss_limit
        if self._stands(self.loss_limit_at, account) and is_same_limit:
            account = structs.replace(account, loss_limit_passed_at=self.loss_limit_at)
        is_as_high = (account.drawdown_floor or 0) >= (self.floor or 0)
        if self._stands(self.floor_at, account) and is_as_high:
            account = structs.replace(account, floor_passed_at=self.floor_at)
        return account

    def _stands(self, at: datetime | None, account: Account) -> bool:
        if at is None or self.trades is None:
            return at is not None
        by_then = (it for it in account.trades or () if _had_closed(it, at))
        return _exits(by_then) <= _exits(self.trades)


def _had_closed(trip: RoundTrip, at: datetime) -> bool:
    """For certain: its source may give only whole seconds, or whole minutes."""
    cut_off = timedelta(seconds=1 if trip.closed_at.second else 60)
    return trip.closed_at == at or trip.closed_at + cut_off <= at


def _exits(trips: Iterable[RoundTrip]) -> Counter[float | None]:
    """Unlike symbols, times and costs, these are the same in every source's list."""
    return Counter(None if it.exit_price is None else round(it.exit_price, 4) for it in trips)


def _may_predate_entry(each: Exposure, account: Basis) -> bool:
    if each.position.opened_at or not isinstance(each.mark, Mark):
        return False
    return account.as_of - each.mark.basis.as_of > SAME_MOMENT


def _whose(account: Account) -> tuple[str | None, date | None, datetime | None]:
    return account.name, account.trading_day, account.drawdown_reset_at


def keep_passed_limits(entry: Entry[Account], now: Standing, out: Writer) -> None:
    def reached_at(room: float | None, *inputs: Basis | None) -> datetime | None:
        """Only where it is sure: an order that has filled unseen would have kept it away."""
        bases = [it for it in (entry.basis, *inputs) if it]
        whole = combined(*bases)
        if room is None or room > 0 or not whole or whole.condition != "fresh":
            return None
        if whole.is_approximate or now.maybe_filled():
            return None
        if any(_may_predate_entry(each, entry.basis) for each in now.exposures or ()):
            return None
        return max(it.as_of for it in bases)

    account = entry.state
    # Closed trades alone can pass a loss limit. A floor may have trailed above the balance.
    loss_room = now.closed_loss_room if now.loss.now.amount is None else now.loss.now.amount
    loss_at = now.loss.passed_at or reached_at(loss_room, now.day_basis, now.open_basis)
    # What the day's trades show is kept too, since a later balance may no longer show it.
    floor_at = now.floor.passed_at
    if now.day_basis and now.day_basis.condition != "fresh" and not account.floor_passed_at:
        floor_at = None  # it rests on a balance and a P&L of different times
    floor_at = floor_at or reached_at(now.floor.now.amount, now.floor.now.basis)
    kept = account.loss_limit_passed_at, account.floor_passed_at
    if (loss_at or floor_at) and (loss_at, floor_at) != kept:
        limit, floor = account.daily_loss_limit, account.drawdown_floor
        passed = _Passed(*_whose(account), limit, loss_at, floor, floor_at, account.trades)
        out.keep(entry, "limits", passed.onto)
