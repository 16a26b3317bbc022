"""What one source has said of one account's trading day. The journal keeps these as pages."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta

from msgspec import json, structs

from aggregator.markets.hours import cme_hours, trading_day
from aggregator.markets.venues import CME
from aggregator.modules.account.exposure import total
from aggregator.modules.account.marks import MOST_BEHIND
from aggregator.modules.account.state import Account, RoundTrip
from aggregator.modules.fields import Record
from aggregator.modules.lookup import Page
from aggregator.modules.trades.stops import Watch, watches
from aggregator.modules.trades.table import AccountHistory, Score
from aggregator.modules.writer import Entry

CENT = 0.0101
MOST_AHEAD = timedelta(days=7)  # a holiday weekend moves a trade date by four
MAX_CAVEATS, CAVEAT_LENGTH = 6, 200
# The sentences of a note that qualify a day's result. The rest is about the account's present.
_CAVEAT = re.compile(
    r"(?i)\bgross\b|(before|without|exclud\w+|not net of) (fees|commission)|no commission"
    r"|not counted|time zone|missing|may lack|leaves out|still lists|P&L.* unknown|taken to be flat"
    r"|cut short"
)


class AccountDay(Record, frozen=True, kw_only=True):
    name: str = ""
    key: str = ""
    is_shared: bool = False
    simulated: bool = False
    currency: str = ""
    as_of: datetime
    ends_at: datetime | None = None  # if not when CME closes
    is_undated: bool = False  # its source names no trading day
    caveats: tuple[str, ...] = ()
    # The source's own totals. Its count may take each partial exit for a trade.
    pnl: float | None = None
    pnl_as_of: datetime | None = None  # where it stopped coming before the rest, and the day, did
    count: int | None = None
    win_rate: float | None = None
    score: Score | None = None
    trades: tuple[RoundTrip, ...] | None = None
    is_fragment: bool = False  # some of its trades, from a state that is about another day
    lacks_trades: bool = False  # the totals have moved on since `trades` was listed
    # Seen once, and no longer in the source's list or totals.
    forgotten: tuple[RoundTrip, ...] = ()  # it began again, or is behind: these count
    withdrawn: tuple[RoundTrip, ...] = ()  # it was corrected: these do not
    watches: tuple[Watch, ...] | None = None

    def counted(self) -> list[RoundTrip]:
        return sorted((*self.forgotten, *(self.trades or ())), key=lambda it: it.closed_at)


def pnl_of(trades: Iterable[RoundTrip]) -> float:
    return total([it.pnl for it in trades]) or 0.0


def adds_up(trades: Sequence[RoundTrip], pnl: float | None) -> bool:
    """Each trade's result may have been rounded."""
    return pnl is not None and abs(pnl_of(trades) - pnl) <= CENT * max(1, len(trades) / 2)


def closes(day: date) -> datetime:
    hours = cme_hours(day)
    return hours[1] if hours else CME.day_ends(day)


def pages_of_account(entry: Entry[Account]) -> Iterator[Page[AccountDay]]:
    account, blank = entry.state, _blank(entry)
    day, by_day = _dated(account, entry.basis.as_of)
    trades = tuple(by_day.pop(day, ()))
    lasts_until = min(entry.basis.as_of, account.day_ends_at or closes(day))
    has_stopped = account.pnl_as_of and lasts_until - account.pnl_as_of > MOST_BEHIND
    days = {
        day: structs.replace(
            blank,
            ends_at=account.day_ends_at,
            is_undated=account.trading_day is None,
            pnl=account.day_pnl,
            pnl_as_of=account.pnl_as_of if has_stopped else None,
            count=account.day_trades,
            win_rate=account.win_rate,
            trades=None if account.trades is None else trades,
            watches=watches(entry),
        )
    }
    for other, its in by_day.items():
        days[other] = _fragment(blank, its)
    ended = account.ended_day
    if ended and date(1971, 1, 1) < ended.trading_day < min(
        day, entry.basis.as_of.date() + MOST_AHEAD
    ):
        if ended.trading_day in days:
            yield from _pages({ended.trading_day: days.pop(ended.trading_day)}, entry)
        days[ended.trading_day] = structs.replace(
            blank,
            as_of=min(closes(ended.trading_day), entry.basis.as_of),
            pnl=ended.pnl,
            count=ended.trades,
            win_rate=ended.win_rate,
        )
    yield from _pages(days, entry)


def pages_of_history(entry: Entry[AccountHistory]) -> Iterator[Page[AccountDay]]:
    blank, days = _blank(entry), {}
    for day in entry.state.days:
        trades = None if day.trades is None else tuple(row.trip() for row in day.trades)
        if trades and day.pnl is None:
            days[day.trading_day] = _fragment(blank, trades)
        else:
            days[day.trading_day] = structs.replace(
                blank, pnl=day.pnl, trades=trades, score=day.score
            )
    return _pages(days, entry)


def _blank(entry: Entry[Account] | Entry[AccountHistory]) -> AccountDay:
    state = entry.state
    sentences = re.split(r"(?<=\.) (?=[A-Z])", state.note or "")
    return AccountDay(
        name=(state.name or "").strip(),
        key=entry.key,
        is_shared=entry.is_shared,
        simulated=entry.basis.simulated,
        currency=(state.currency or "").upper(),
        as_of=entry.basis.as_of,
        caveats=tuple(it[:CAVEAT_LENGTH] for it in sentences if _CAVEAT.search(it))[:MAX_CAVEATS],
    )


def _fragment(blank: AccountDay, trades: Sequence[RoundTrip]) -> AccountDay:
    last = min(max(it.closed_at for it in trades), blank.as_of)
    return structs.replace(blank, as_of=last, trades=tuple(trades), is_fragment=True)


def _dated(account: Account, as_of: datetime) -> tuple[date, dict[date, list[RoundTrip]]]:
    """The day that its totals are of, and its trades by day: some list those of earlier days."""
    trades = account.trades or ()
    by_day: dict[date, list[RoundTrip]] = {}
    for trip in trades:
        by_day.setdefault(trading_day(trip.closed_at), []).append(trip)
    day = account.trading_day
    if day is None:
        is_unreset = len(by_day) == 1 and account.day_pnl and adds_up(trades, account.day_pnl)
        return next(iter(by_day)) if is_unreset else trading_day(as_of), by_day
    if by_day.keys() <= {day} or adds_up(by_day.get(day, ()), account.day_pnl):
        return day, by_day
    if adds_up(trades, account.day_pnl):  # its source has a calendar of its own
        return day, {day: list(trades)}
    for later in [it for it in by_day if it > day]:  # as for stocks, which trade into the evening
        by_day.setdefault(day, []).extend(by_day.pop(later))
    return day, by_day


def _pages(
    days: dict[date, AccountDay], entry: Entry[Account] | Entry[AccountHistory]
) -> Iterator[Page[AccountDay]]:
    """Each topic has its own, so that two feeds of one account never undo each other."""
    for day, content in days.items():
        if day <= entry.basis.as_of.date() + MOST_AHEAD:
            name = json.encode([content.name.casefold(), content.key, content.is_shared])
            yield Page(name.decode(), day, content)
