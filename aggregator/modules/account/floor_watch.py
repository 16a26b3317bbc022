"""Which of an account's values move its floor, and when one may have been missed.

A floor never falls, so one wrong value would stay for good. A value that is in doubt is therefore
not counted, and the floor is then "at least".
"""

from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from aggregator.clock import Clock
from aggregator.markets.hours import CHICAGO, CME_CLOSE, DAY, cme_hours, is_trade_date, trading_day
from aggregator.modules.account.exposure import exposure, open_positions, stated_basis, total
from aggregator.modules.account.floor import Trail, highest
from aggregator.modules.account.marks import OUTDATES
from aggregator.modules.account.state import Account, FloorDoubt
from aggregator.modules.writer import Entry, Held, Writer

LONGEST_BLINK = timedelta(seconds=30)  # between two values, for us to count as watching
SETTLES = timedelta(seconds=2)  # after a fill: for the position, balance and chart to agree
LONGEST_CLOSURE = 5 * DAY


class Watch:
    """For a floor that never moves. A watch lasts while one run holds the account."""

    def __init__(self, trail: Trail) -> None:
        self.trail = trail

    def look(self, entry: Entry[Account], now: Clock, charts: Held) -> FloorDoubt | None:
        """Moves the trail. Gives any doubt that holds just now, but may yet pass."""
        return None

    def needs_prices(self, now: Clock) -> bool:
        """Whether a chart's tick can change the account's value."""
        return False

    def has_one_price(self) -> bool:
        """Whether the last look valued it from one price, so that none nearer can be a peak."""
        return False


class _Closing(NamedTuple):
    """A flat account's balance that was still fresh at the close. It counts if no later comes."""

    day: date
    balance: float
    early_by: timedelta


class DailyWatch(Watch):
    def __init__(self, trail: Trail) -> None:
        super().__init__(trail)
        self._closing: _Closing | None = None

    def look(self, entry: Entry[Account], now: Clock, charts: Held) -> FloorDoubt | None:
        trail, account, today = self.trail, entry.state, trading_day(now.at)
        balance = _closed_balance(account) if entry.basis.condition == "fresh" else None
        if (closing := self._closing) and closing.day < today:
            self._count(closing.day, closing.balance)
            if closing.early_by > LONGEST_BLINK:
                trail.miss("gap")
        if trail.open_from <= (yesterday := _day_before(today)):
            trail.miss("gap")
            if balance is not None and trading_day(entry.basis.as_of) == today:
                self._catch_up(entry, balance, yesterday)
        close = datetime.combine(today, CME_CLOSE, CHICAGO)
        if now.at < close:
            return None
        if balance is not None:
            if account.positions is None:
                trail.miss("closed_trades")
            if entry.basis.as_of >= close:
                self._count(today, balance)
            elif trail.open_from <= today and not _holdings(account).positions:
                self._closing = _Closing(today, balance, close - entry.basis.as_of)
        return "gap" if trail.open_from <= today else None

    def _count(self, day: date, balance: float) -> None:
        self.trail.reach(balance, day)
        self.trail.open_from, self._closing = day + DAY, None

    def _catch_up(self, entry: Entry[Account], balance: float, yesterday: date) -> None:
        """Today's figures tell the last close, though none before it."""
        day = entry.state.trading_day
        closed = balance if day and day <= yesterday else _opening_balance(entry)
        if closed is not None:
            self._count(yesterday, closed)


class _Holdings(NamedTuple):
    """What only a fill changes."""

    positions: frozenset[tuple[str, float, float | None]]
    balance: float | None


class IntradayWatch(Watch):
    def __init__(self, trail: Trail) -> None:
        super().__init__(trail)
        self._last: Entry[Account] | None = None  # the latest that was fresh
        self._looked_at = self._changed_at = trail.began_at
        self._away_since: datetime | None = None  # the account has not been fresh
        self._unvalued_since: datetime | None = None  # its open P&L has been unknown
        # Since when a fill may have gone unseen, and the highest value since. That value counts
        # once a later state shows that there was none.
        self._unsure_since: datetime | None = None
        self._unsure: float | None = None
        self._prices_from: datetime | None = None
        if trail.was_seen:
            trail.miss("gap")

    def look(self, entry: Entry[Account], now: Clock, charts: Held) -> FloorDoubt | None:
        trail, account = self.trail, entry.state
        is_fresh = entry.basis.condition == "fresh" and account.balance is not None
        if self._last and (not is_fresh or abs(now.at - self._looked_at) > LONGEST_BLINK):
            self._away_since = self._away_since or self._looked_at
        self._looked_at = now.at
        if self._away_since and not trail.doubt and _market_was_open(self._away_since, now.at):
            trail.miss("gap")
        self._prices_from = _charts_count_from(entry) if is_fresh else None
        if not is_fresh:
            return None if self._last else "gap"
        if self._last is None:
            self._begin(entry)
        elif self._away_since or account is not self._last.state:
            self._compare(self._last, entry, now.at)
        self._last, self._away_since = entry, None
        if self._unvalued_since and now.at - self._unvalued_since > SETTLES:
            trail.miss("closed_trades")
        if (found := self._value(entry, now, charts)) is None:
            self._unvalued_since = self._unvalued_since or now.at
            return "closed_trades"
        self._unvalued_since, (value, at) = None, found
        if self._unsure_since is None:
            trail.reach(value, trading_day(at))
            return None
        self._unsure = highest(self._unsure, value)
        return "gap" if trail.would_rise(account, self._unsure) else None

    def needs_prices(self, now: Clock) -> bool:
        return self._prices_from is not None and now.at >= self._prices_from

    def has_one_price(self) -> bool:
        is_valued = self._unvalued_since is None or self.trail.doubt is not None
        return is_valued and self._last is not None and len(self._last.state.positions or ()) == 1

    def _begin(self, entry: Entry[Account]) -> None:
        """The typed floor still holds only if it is today's, and nothing has been traded today."""
        trail, account = self.trail, entry.state
        today = [account.day_pnl, account.day_trades, account.trades]
        is_idle = any(it is not None for it in today) and not any(today)
        is_idle &= not _holdings(account).positions
        if trail.start_date != trail.day or not is_idle:
            trail.miss("closed_trades" if account.positions is None else "gap")
        if trail.would_rise(account, account.balance):
            trail.miss("gap")
        trail.was_seen, self._changed_at = True, entry.basis.as_of
        self._catch_up(entry)

    def _compare(self, last: Entry[Account], entry: Entry[Account], now: datetime) -> None:
        """Finds what happened between two states."""
        trail, account, as_of = self.trail, entry.state, entry.basis.as_of
        before, after = _holdings(last.state), _holdings(account)
        if before != after:
            if trail.would_rise(account, self._unsure):
                trail.miss("gap")
            self._unsure_since, self._unsure, self._changed_at = None, None, as_of
            has_risen = (after.balance or 0) > (before.balance or 0)
            if has_risen and before.positions and before.positions == after.positions:
                self._unsure_since = now  # a profit may be both in the balance and still open
        elif self._unsure_since and as_of >= max(self._unsure_since + SETTLES, now - LONGEST_BLINK):
            trail.reach(self._unsure, trading_day(as_of))
            self._unsure_since = self._unsure = None
        has_traded = _trade_count(account) > _trade_count(last.state)
        if has_traded and not (before.positions or after.positions):
            trail.miss("closed_trades")
        was_away = self._away_since or now - last.basis.as_of > LONGEST_BLINK
        is_entry = not before.positions and _has_just_opened(account, now)
        if was_away and (has_traded or (before != after and not is_entry)):
            trail.miss("gap")
        if was_away or account.positions is None:
            self._catch_up(entry)

    def _catch_up(self, entry: Entry[Account]) -> None:
        """The balances that the day's closed trades show, at moments when nothing was open."""
        trail, account = self.trail, entry.state
        day = min(account.trading_day or date.max, trading_day(entry.basis.as_of))
        trail.reach(_opening_balance(entry), _day_before(day))
        if _holdings(account).positions or self._unsure_since:
            return
        balance, next_opened = account.balance, entry.basis.as_of
        for trip in sorted(account.trades or (), key=lambda it: it.closed_at, reverse=True):
            # On its first day, an earlier trade may be from before a reset.
            is_since_start = day != trail.start_date or trip.closed_at >= trail.began_at
            if is_since_start and trip.closed_at <= next_opened:
                trail.reach(balance, day)
            balance = total([balance, -trip.pnl])
            next_opened = min(next_opened, trip.opened_at or trip.closed_at)

    def _value(
        self, entry: Entry[Account], now: Clock, charts: Held
    ) -> tuple[float | None, datetime] | None:
        """The balance with open P&L, and when it was that."""
        account, as_of = entry.state, entry.basis.as_of
        held = open_positions(account)
        if account.positions is None and not account.balance_has_open_pnl:
            self.trail.miss("closed_trades")
        if account.positions is not None and not held:
            return account.balance, as_of
        value, times = account.balance, [as_of]
        if held and not account.balance_has_open_pnl:
            out = Writer(UTC, now, charts)
            left = {index: order.quantity for index, order in enumerate(account.orders or ())}
            exposures = [exposure(entry, it, left, out) for it in held]
            bases = [each.basis or entry.basis for each in exposures]
            value = total([account.balance, *(each.pnl for each in exposures)])
            times = [it.as_of for it in bases]
            if (
                value is None
                or any(it.is_approximate or it.condition != "fresh" for it in bases)
                or min(times) < self._changed_at - SETTLES  # a price from before the last fill
                or max(times) - min(times) > LONGEST_BLINK
            ):
                return None
            if max(times) - as_of > LONGEST_BLINK or any(each.passed for each in exposures):
                self._unsure_since = self._unsure_since or now.at
        if now.at - min(times) > LONGEST_BLINK and _market_was_open(now.at - LONGEST_BLINK, now.at):
            self.trail.miss("gap")
        return value, max(times)


WATCHES: dict[str, type[Watch]] = {"intraday": IntradayWatch, "daily": DailyWatch, "never": Watch}


def _holdings(account: Account) -> _Holdings:
    held = open_positions(account)
    positions = frozenset((it.symbol, it.quantity, it.avg_price) for it in held)
    return _Holdings(positions, None if held and account.balance_has_open_pnl else account.balance)


def _charts_count_from(entry: Entry[Account]) -> datetime | None:
    """A chart gives the open P&L that the source does not, or last gave long before."""
    account = entry.state
    if not account.positions or account.balance_has_open_pnl:
        return None
    if any(it.unrealized_pnl is None for it in account.positions):
        return datetime.min.replace(tzinfo=UTC)
    return min(account.pnl_as_of or entry.basis.as_of, entry.basis.as_of) + OUTDATES


def _trade_count(account: Account) -> int:
    return account.day_trades or len(account.trades or ())


def _has_just_opened(account: Account, now: datetime) -> bool:
    times = [it.opened_at for it in open_positions(account)]
    return bool(times) and all(at and now - at <= LONGEST_BLINK for at in times)


def _closed_balance(account: Account) -> float | None:
    """Without open P&L."""
    if not account.balance_has_open_pnl:
        return account.balance
    if account.positions is None:
        return None
    inside = total([it.unrealized_pnl for it in open_positions(account)])
    return None if inside is None else total([account.balance, -inside])


def _opening_balance(entry: Entry[Account]) -> float | None:
    """Of the account's trading day, if it began flat."""
    account, stated = entry.state, stated_basis(entry)
    day = account.trading_day or trading_day(entry.basis.as_of)
    opened = [it.opened_at for it in account.positions or ()]
    opened += [it.opened_at for it in account.trades or ()]
    if account.carried or any(at and trading_day(at) < day for at in opened):
        return None
    if account.day_pnl is None or (stated and stated.condition != "fresh"):
        return None
    if account.balance_has_open_pnl and _holdings(account).positions:
        return None  # the P&L inside it may be of another moment
    return total([_closed_balance(account), -account.day_pnl])


def _day_before(day: date) -> date:
    """The trade date before it."""
    while day > date.min and not is_trade_date(day := day - DAY):
        pass
    return day


def _market_was_open(start: datetime, end: datetime) -> bool:
    """At any time between them. A clock that was set back leaves it unknown, and so possible."""
    if not timedelta(0) <= end - start < LONGEST_CLOSURE:
        return True
    days = (start.date() + DAY * ahead for ahead in range(-1, (end - start).days + 3))
    return any(span and span[0] < end and start < span[1] for span in map(cme_hours, days))
