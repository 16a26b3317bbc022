"""A limit that was seen passed stays said for that day, although the account recovers."""

from datetime import date, datetime
from typing import NamedTuple

from msgspec import structs

from aggregator.modules.account.risk import Standing
from aggregator.modules.account.state import Account
from aggregator.modules.basis import Basis, combined
from aggregator.modules.writer import Entry, Writer


class _Passed(NamedTuple):
    name: str | None
    day: date | None
    reset_at: datetime | None
    loss_limit: float | None
    loss_limit_at: datetime | None
    floor: float | None
    floor_at: datetime | None

    def onto(self, account: Account) -> Account:
        """Not onto another account or day, past a reset, or a limit that has been set wider."""
        if _whose(account) != (self.name, self.day, self.reset_at):
            return account
        if self.loss_limit_at and account.daily_loss_limit == self.loss_limit:
            account = structs.replace(account, loss_limit_passed_at=self.loss_limit_at)
        if self.floor_at and (account.drawdown_floor or 0) >= (self.floor or 0):
            account = structs.replace(account, floor_passed_at=self.floor_at)
        return account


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
        passed = _Passed(*_whose(account), limit, loss_at, floor, floor_at)
        out.keep(entry, "limits", passed.onto)
