"""The days that were asked for, and what one account made on one of them."""

from collections.abc import Iterable
from datetime import date, datetime, timedelta
from typing import NamedTuple

from msgspec import structs

from aggregator.errors import BadArgument
from aggregator.markets.hours import CHICAGO, DAY, is_trade_date, latest_trading_day, trading_day
from aggregator.markets.moments import day_begins
from aggregator.modules.account.exposure import total
from aggregator.modules.account.state import RoundTrip
from aggregator.modules.lookup import Desk, Source
from aggregator.modules.trades.answer import DayTotals, Totals
from aggregator.modules.trades.days import AccountDay, adds_up, closes, pnl_of

MAX_DAYS = 1100


class Asked(NamedTuple):
    first: date
    last: date
    start: datetime | None  # each only where it cuts a day
    end: datetime | None
    now: datetime
    until: datetime  # where it ends by the clock, which may be after `now`

    def days(self) -> list[date]:
        return [self.first + n * DAY for n in range((self.last - self.first).days + 1)]

    def next_day(self) -> date:
        """The first trading day after it."""
        return trading_day(day_begins(self.last + DAY))

    def holds_positions(self, day: date) -> bool:
        """Those that are open now are listed under its last day, if it reaches today."""
        return day == self.last >= latest_trading_day(self.now)

    def cuts(self, day: date) -> bool:
        return bool((self.start and day == self.first) or (self.end and day == self.last))

    def has(self, at: datetime) -> bool:
        if (self.start and at < self.start) or (self.end and at >= self.end):
            return False
        return at <= self.now

    def extended(self, closes: Iterable[tuple[date, datetime]]) -> "Asked":
        """With the trades that closed in it and are booked to a later day, as on a holiday Friday.

        `closes` has each trade's trading day and closing time.
        """
        latest = trading_day(self.until - timedelta(microseconds=1))
        later = [
            day
            for day, at in closes
            if self.last < day <= latest and at < self.until and self.has(at)
        ]
        if not later or not any(map(is_trade_date, self.days())):
            return self
        return self._replace(last=max(later), end=self.until if self.until < self.now else None)


def asked(desk: Desk, start: str, end: str) -> Asked:
    begins, ends = desk.range(start, end)
    today = last = latest_trading_day(desk.now)
    until = ends or desk.now
    if ends and (after := _day_beginning(ends)):
        last, ends = min(after - DAY, today), None
    elif ends and ends < desk.now:
        last = trading_day(ends)
    else:
        ends = None
    first = last
    if begins and (day := _day_beginning(begins)):
        first, begins = day, None
    elif begins:
        first = trading_day(begins)
    if (last - first).days > MAX_DAYS:
        raise BadArgument("The range is over the limit of three years. Give a later start.")
    return Asked(first, max(first, last), begins, ends, desk.now, until)


def _day_beginning(at: datetime) -> date | None:
    day = at.astimezone(CHICAGO).date() + DAY
    return day if day_begins(day) == at else None


def day_totals(
    record: AccountDay, day: date, within: Asked, account: int, source: Source, is_held: bool
) -> DayTotals:
    """A whole day has its source's own P&L, as the snapshot does. A part has its trades'."""
    every = record.counted()
    trades = [it for it in every if within.has(it.closed_at)]
    is_whole = not within.cuts(day) and len(trades) == len(every)
    is_stated = is_whole and record.pnl is not None
    totals = _as_stated(record, trades) if is_stated else _as_listed(record, trades)
    # A whole day with a score, or with no list, does not claim that its trades are all listed.
    shows_rest = not is_whole or (record.trades is not None and record.score is None)
    forgotten = len(record.forgotten) if is_stated else 0
    end = min(record.ends_at or closes(day), within.end or within.now, within.now)
    is_current = is_held and end == within.now  # then its condition says how old it is
    return DayTotals(
        day=day,
        account=account,
        source=source,
        currency=record.currency,
        totals=totals,
        is_cut_short=record.as_of < end and not is_current and not record.is_fragment,
        is_fragment=record.is_fragment,
        is_summed=not is_stated and totals.pnl is not None,
        is_unstated=record.pnl is None,
        rest=_rest(record) if shows_rest else None,
        stated=record.pnl if forgotten else None,
        forgotten=forgotten,
        withdrawn=len(record.withdrawn),
        withdrawn_pnl=pnl_of(record.withdrawn),
    )


def _rest(record: AccountDay) -> float | None:
    listed = record.trades or ()
    if record.pnl is None or adds_up(listed, record.pnl):
        return None
    return total([record.pnl, -pnl_of(listed)])


def _as_stated(record: AccountDay, trades: list[RoundTrip]) -> Totals:
    pnl = total([record.pnl, pnl_of(record.forgotten)])
    if score := record.score:
        return Totals(
            pnl=pnl,
            trades=score.trades + len(record.forgotten),
            wins=score.wins + sum(it.pnl > 0 for it in record.forgotten),
            losses=score.losses + sum(it.pnl < 0 for it in record.forgotten),
        )
    if record.trades is not None or record.count is None:
        return structs.replace(_as_listed(record, trades), pnl=pnl)
    if record.count == 0:
        return Totals(pnl=pnl, trades=0)
    wins = None if record.win_rate is None else round(record.win_rate * record.count)
    return Totals(pnl=pnl, counted=record.count, counted_wins=wins)


def _as_listed(record: AccountDay, trades: list[RoundTrip]) -> Totals:
    if record.trades is None:
        return Totals()
    lacks_some = record.score is not None or record.lacks_trades or record.is_fragment
    if lacks_some and not trades:
        return Totals(lacks_trades=True)
    return Totals(
        pnl=total([it.pnl for it in trades]),
        trades=len(trades),
        wins=sum(it.pnl > 0 for it in trades),
        losses=sum(it.pnl < 0 for it in trades),
        lacks_trades=lacks_some,
    )
