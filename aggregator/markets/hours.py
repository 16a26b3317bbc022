"""When the exchanges trade, and which trade date a moment belongs to.

Both markets' days come from the `holidays` library's NYSE calendar, which CME follows. Its CME
calendar cannot tell a holiday's short session from a half day, and shuts Thanksgiving altogether.
"""

import functools
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

NEW_YORK = ZoneInfo("America/New_York")
CHICAGO = ZoneInfo("America/Chicago")
DAY = timedelta(days=1)
CME_OPEN, CME_CLOSE = time(17), time(16)
STOCKS_OPEN, STOCKS_CLOSE = time(9, 30), time(16)

# How the library's names begin. On any other closure, such as a day of mourning, CME keeps its
# trade date and announces hours that no calendar holds.
_CME_SHUT = ("New Year", "Good Friday", "Christmas")
_CME_SHORT = (
    "Martin Luther King", "Washington", "Memorial", "Juneteenth", "Independence", "Labor",
    "Thanksgiving",
)  # fmt: skip
# Far enough inside what `datetime` holds to look some days back and ahead.
_EARLIEST, _LATEST = datetime(1, 2, 1, tzinfo=UTC), datetime(9999, 12, 1, tzinfo=UTC)

Span = tuple[datetime, datetime]


class Closure(NamedTuple):
    """A market that is closed until `at`, or else one that closes early today, at `at`."""

    market: str
    is_closed: bool
    reason: str  # a holiday's name, "weekend", "daily break" or "overnight"
    at: datetime


def is_trade_date(day: date) -> bool:
    return day.weekday() < 5 and not _holiday(day).startswith(_CME_SHUT + _CME_SHORT)


def trading_day(at: datetime, counts: Callable[[date], bool] = is_trade_date) -> date:
    """CME's trade date. The weekend and a holiday's short session belong to the next one."""
    local = _bounded(at).astimezone(CHICAGO)
    day = local.date() + DAY * (local.time() >= CME_OPEN)
    while not counts(day):
        day += DAY
    return day


def latest_trading_day(at: datetime) -> date:
    """What a trader calls today: the last one whose trading has begun. On Saturday, Friday."""
    day = next_cme_open(at).date()
    while not (span := cme_hours(day)):
        day -= DAY
    return trading_day(span[0])


def trading_day_ends(at: datetime) -> datetime:
    """When `trading_day` next changes."""
    return datetime.combine(trading_day(at), CME_OPEN, CHICAGO)


def next_cme_open(at: datetime) -> datetime:
    """The next 17:00 in Chicago, on whatever day."""
    local = _bounded(at).astimezone(CHICAGO)
    return datetime.combine(local.date() + DAY * (local.time() >= CME_OPEN), CME_OPEN, CHICAGO)


def is_jobs_friday(day: date) -> bool:
    """A Good Friday on which CME opens for that morning's jobs report."""
    return day.day <= 7 and _holiday(day) == "Good Friday"


def stock_market_close(day: date) -> datetime | None:
    """16:00 in New York, 13:00 on a half day, and None on a day when the market is shut."""
    if day.weekday() >= 5 or _holiday(day):
        return None
    return datetime.combine(day, time(13) if _half_day(day) else STOCKS_CLOSE, NEW_YORK)


def closes_at(day: date) -> datetime:
    """A day on which the market is shut, such as an old chain's Saturday, has the usual hour."""
    return stock_market_close(day) or datetime.combine(day, STOCKS_CLOSE, NEW_YORK)


def last_stock_close(at: datetime) -> datetime:
    """The latest that is not after a moment."""
    today = _bounded(at).astimezone(NEW_YORK).date()
    return next(end for _, end in _spans(_MARKETS[1], today, -DAY) if end <= _bounded(at))


def is_stock_market_open(at: datetime) -> bool:
    span = stock_hours(_bounded(at).astimezone(NEW_YORK).date())
    return span is not None and span[0] <= at <= span[1]


def stock_hours(day: date) -> Span | None:
    """The regular hours of US stocks."""
    close = stock_market_close(day)
    return (datetime.combine(day, STOCKS_OPEN, NEW_YORK), close) if close else None


def cme_hours(day: date) -> Span | None:
    """The hours of equity index futures that end on a calendar day. Other products' differ."""
    holiday = _holiday(day)
    if is_jobs_friday(day):
        close = time(8, 15)
    elif day.weekday() >= 5 or holiday.startswith(_CME_SHUT):
        return None
    elif holiday.startswith(_CME_SHORT):
        close = time(12)
    else:
        close = time(12, 15) if _half_day(day) else CME_CLOSE
    return datetime.combine(day - DAY, CME_OPEN, CHICAGO), datetime.combine(day, close, CHICAGO)


def closures(at: datetime) -> tuple[list[Closure], datetime]:
    """What is closed at a moment or closes early that day, and until when that answer holds."""
    at = _bounded(at)
    answers = [_closures(market, at) for market in _MARKETS]
    return [each for found, _ in answers for each in found], min(until for _, until in answers)


class _Market(NamedTuple):
    name: str
    zone: ZoneInfo
    hours: Callable[[date], Span | None]
    usual_close: time
    usual_pause: str


_MARKETS = (
    _Market("CME equity index futures", CHICAGO, cme_hours, CME_CLOSE, "daily break"),
    _Market(
        "US stocks and options (regular hours)", NEW_YORK, stock_hours, STOCKS_CLOSE, "overnight"
    ),
)


def _closures(market: _Market, at: datetime) -> tuple[list[Closure], datetime]:
    today = at.astimezone(market.zone).date()
    opens, closes = next(span for span in _spans(market, today, DAY) if at < span[1])
    found = []
    if at < opens:
        closed = next(end for _, end in _spans(market, today, -DAY) if end <= at)
        found.append(Closure(market.name, True, _reason(market, today, closed, closes), opens))
    if closes.date() == today and closes.time() != market.usual_close:
        found.append(Closure(market.name, False, _holiday(today) or _half_day(today), closes))
    midnight = datetime.combine(today + DAY, time(), market.zone)
    return found, min(opens if at < opens else closes, midnight).astimezone(UTC)


def _spans(market: _Market, day: date, step: timedelta) -> Iterator[Span]:
    while True:
        if span := market.hours(day):
            yield span
        day += step


def _reason(market: _Market, today: date, closed: datetime, next_close: datetime) -> str:
    """Today's own reason if it has one, else that of the next day without trading."""
    if closed.date() == today and closed.time() != market.usual_close:
        return _holiday(today) or _half_day(today)
    for ahead in range((next_close.date() - today).days):
        day = today + DAY * ahead
        if not market.hours(day):
            return "weekend" if day.weekday() >= 5 else _holiday(day)
    return market.usual_pause


def _bounded(at: datetime) -> datetime:
    return max(_EARLIEST, min(at, _LATEST))


def _holiday(day: date) -> str:
    return _calendar(day.year, "public").get(day, "")


def _half_day(day: date) -> str:
    return _calendar(day.year, "half_day").get(day, "").partition(" (")[0]


@functools.lru_cache(128)
def _calendar(year: int, category: str) -> dict[date, str]:
    import holidays  # a tenth of a second, which most programs that import us never need

    return dict(
        holidays.financial_holidays("XNYS", years=year, categories=category, language="en_US")
    )
