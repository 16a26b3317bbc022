"""A drawdown floor that trails: what is remembered of it, and what an account's state shows."""

from datetime import date, datetime
from typing import Any, Literal

from msgspec import Struct

from aggregator.modules.account.exposure import total
from aggregator.modules.account.state import Account, FloorDoubt, Trails
from aggregator.modules.fields import Time


class Trail(Struct, kw_only=True):
    """One account's highest value since its floor was typed in. This is a stored format."""

    format: Literal[1]
    account: str
    rule: Trails
    start_floor: float | None
    start_date: date | None
    reset_at: Time | None = None
    began_at: Time  # when we took it up
    day: date  # the latest trading day on which we looked
    peak: float | None = None
    earlier_peak: float | None = None  # of the days before `day`
    doubt: FloorDoubt | None = None  # it stays, since nothing later shows what was missed
    was_seen: bool = False  # whether the account has been fresh
    open_from: date  # for `daily`: no close from this day on has been counted

    def is_for(self, account: Account) -> bool:
        return (self.start_floor, self.start_date, self.reset_at) == (
            account.drawdown_floor,
            account.drawdown_floor_date,
            account.drawdown_reset_at,
        )

    def turn_to(self, day: date) -> None:
        if day > self.day:
            self.day, self.earlier_peak = day, self.peak

    def reach(self, value: float | None, day: date) -> None:
        """The account was worth that on that trading day."""
        if value is None or (self.start_date and day < self.start_date):
            return
        self.peak = highest(self.peak, value)
        if day < self.day:
            self.earlier_peak = highest(self.earlier_peak, value)

    def miss(self, why: FloorDoubt) -> None:
        self.doubt = self.doubt or why

    def floor(self, account: Account, peak: float | None) -> float | None:
        trailed = None if account.drawdown is None else total([peak, -account.drawdown])
        floor, stops_at = highest(self.start_floor, trailed), account.drawdown_stops_at
        return floor if floor is None or stops_at is None else min(floor, stops_at)

    def would_rise(self, account: Account, value: float | None) -> bool:
        return self.floor(account, highest(self.peak, value)) != self.floor(account, self.peak)

    def fields(self, account: Account, doubt_now: FloorDoubt | None) -> dict[str, Any]:
        """For the account's state. A floor that has stopped can be no higher."""
        floor = self.floor(account, self.peak)
        is_sure = floor in (None, account.drawdown_stops_at) or self.rule == "never"
        return {
            "drawdown_floor": floor,
            "drawdown_floor_date": None,
            "floor_at_open": self.floor(account, self.earlier_peak),
            "floor_at_least": None if is_sure else self.doubt or doubt_now,
        }


def is_followed(account: Account, today: date) -> bool:
    """A floor with no date is the source's own, and wins. One with a date is where ours starts."""
    if account.drawdown_trails is None:
        return False
    if account.drawdown is None and account.drawdown_trails != "never":
        return False
    start = account.drawdown_floor_date
    return account.drawdown_floor is None or (start is not None and start <= today)


def resumed(old: Trail | None, name: str, account: Account, at: datetime, today: date) -> Trail:
    """The old one, unless the settings have changed where it starts or how it trails."""
    assert account.drawdown_trails is not None
    if old and old.is_for(account) and old.rule == account.drawdown_trails:
        return old
    trail = Trail(
        format=1,
        account=name,
        rule=account.drawdown_trails,
        start_floor=account.drawdown_floor,
        start_date=account.drawdown_floor_date,
        reset_at=account.drawdown_reset_at,
        began_at=at,
        day=today,
        doubt="no_start" if account.drawdown_floor is None else None,
        open_from=account.drawdown_floor_date or date.min,
    )
    if old and old.is_for(account) and old.rule == "daily":  # a close is a peak by any rule
        trail.peak = None if trail.rule == "never" else old.peak
    return trail


def highest(*amounts: float | None) -> float | None:
    return max((it for it in amounts if it is not None), default=None)
