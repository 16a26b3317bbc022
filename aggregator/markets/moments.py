"""A moment, a day or a range, as a person or a model types it."""

import re
from contextlib import suppress
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from aggregator.clock import time_zone
from aggregator.errors import AggregatorError, BadArgument
from aggregator.markets import hours
from aggregator.markets.hours import CHICAGO, CME_OPEN, DAY, NEW_YORK
from aggregator.text import plain

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMES = "|".join(f"{name}|{name[:3]}" for name in _WEEKDAYS)
_MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september",
    "october", "november", "december",
)  # fmt: skip
_MONTH = "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + "|sept"
_NTH, _WEEK = r"\d\d?(?:st|nd|rd|th)?", "(?:last|this) week"
_DAY = (
    rf"today|yesterday|\d{{4}}-\d\d-\d\d|(?:last |{_WEEK},? )?(?:{_NAMES})"
    rf"|(?:{_NAMES})(?:,| of)? {_WEEK}|(?:(?:{_MONTH}) {_NTH}|{_NTH} (?:{_MONTH}))(?:,? \d{{4}})?"
)
# Left for `re` to compile on first use: that is slow, and most programs never read a moment.
_OPEN_OR_CLOSE = rf"(?:(?P<day>{_DAY})(?:'s)? )?(?:the )?(?P<which>open|close)"
_MOMENT = (
    rf"(?i)(?:(?P<day>{_DAY})(?:t|,? (?:at )?))?"
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)?(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?: ?(?P<offset>z|[+-]\d\d(?::?\d\d)?)| (?P<zone>[a-z]+(?:[/ ][a-z_]+){0,2}))?"
)
# People write EST all the year round, and mean New York's clock.
_ZONES = {"UTC": "UTC", "GMT": "UTC"}
_ZONES |= dict.fromkeys(("ET", "EST", "EDT", "NY"), NEW_YORK.key)
_ZONES |= dict.fromkeys(("CT", "CST", "CDT"), CHICAGO.key)
_ZONES |= {"FRANKFURT": "Europe/Berlin"}
_REGIONS = ("", "America/", "Europe/", "Asia/", "Australia/")

EXAMPLES = '10:32, 9:49am, "yesterday 10:32", "Friday 15:58", "2026-03-02 10:32:15"'
_OF_A_RANGE = (
    ' A range also takes open, close, now, and days or weeks: yesterday, Friday, "Friday last'
    ' week", "Mar 2", 2026-03-02, "this week", "last week".'
)


class Range(NamedTuple):
    """`end` is excluded. None is an end that nobody gave."""

    start: datetime | None
    end: datetime | None


def moment(text: str, zone: tzinfo | None, now: datetime, day: date | None = None) -> datetime:
    """A time without a date is of `day`, or else today's. One without a zone is in `zone`."""
    typed = re.fullmatch(_MOMENT, " ".join(text.split()))
    try:
        if not typed or not (typed["rest"] or typed["half"]):
            raise ValueError
        if typed["zone"]:
            zone = _zone(typed["zone"])
        named = (typed["day"] or "").lower()
        if zone is None and not (typed["offset"] and named[:1].isdigit()):
            raise BadArgument(
                "The aggregator does not name its time zone, or is of an older release. Give a"
                " date, time and offset, as in 2026-03-02T10:32-05:00."
            )
        clock, today = _time_of_day(typed), now.astimezone(zone).date()
        at = datetime.combine(
            _day(named, today, _monday(zone, now)) if named else day or today, clock
        )
    except BadArgument:
        raise
    except ValueError:
        raise BadArgument(
            f'"{plain(text)}" is not a moment. Write it as {EXAMPLES}, "08:00 Europe/London" or'
            " 2026-03-02T15:32:00Z."
        ) from None
    at = at.replace(tzinfo=at.tzinfo or zone)
    if not 1970 < at.year < 9999:
        raise BadArgument(f"Nothing is known of the year {at.year}.")
    if re.fullmatch(_NAMES, named) and at > now:
        at -= 7 * DAY
    if at.utcoffset() != at.replace(fold=1).utcoffset():
        raise BadArgument(
            f"The clocks changed around {at:%Y-%m-%d %H:%M} in {zone}, so that time came twice or"
            f" never. Add its offset, as in {at.isoformat()}."
        )
    return at


def trading_days(text: str, zone: tzinfo, now: datetime) -> tuple[date, date] | None:
    """The first and last day of a day or week, such as "Friday". None if the text is neither."""
    words, today = _words(text), hours.latest_trading_day(now)
    if words == "today":  # whatever trades while the exchange is shut is booked to the next one
        return today, hours.trading_day(now)
    if words == "yesterday":  # on Saturday, that is Friday too
        before = max(today, now.astimezone(NEW_YORK).date()) - DAY
        while not hours.is_trade_date(before):
            before -= DAY
        return before, before
    monday = _monday(zone, now)
    if words in ("this week", "last week"):
        if words == "last week":
            monday -= 7 * DAY
        return monday, monday + 4 * DAY
    if not re.fullmatch(_DAY, words):
        return None
    try:
        day = _day(words, _latest_day(zone, now), monday)
    except ValueError:
        raise BadArgument(f'"{plain(text)}" is not a date. Write it as 2026-03-02.') from None
    if not 1970 < day.year < 9999:
        raise BadArgument(f"Nothing is known of the year {day.year}.")
    return day, day


def time_range(start: str | None, end: str | None, zone: tzinfo, now: datetime) -> Range:
    """Each is a moment, "open", "close", "now", or a day or week, which is then taken whole."""
    first = last = None
    is_current = False  # on a weekend or holiday, the trading day is current before it begins
    if start and (days := trading_days(start, zone, now)):
        first, last = day_begins(days[0]), day_begins(days[1] + DAY)
        is_current = days[0] == hours.trading_day(now)
    elif start:
        first = _point(start, zone, now)
        is_overnight = first - DAY >= day_begins(hours.trading_day(now))
        if first > now and is_overnight and not _has_day(start):
            first -= DAY
    if end and (days := trading_days(end, zone, now)):
        last = day_begins(days[1] + DAY)
    elif end:
        day = first.astimezone(zone).date() if first else None
        if first and re.fullmatch(_OPEN_OR_CLOSE, _words(end)):  # that of start's last trading day
            since = last - DAY if last else first
            day = since.astimezone(CHICAGO).date()
            if since >= hours.closes_at(day):
                day = hours.trading_day(day_begins(day + DAY))
        last = _point(end, zone, now, day)
        if first and last <= first and not _has_day(end) and _is_evening(first):
            last += DAY
    if first and first > now and not is_current:
        raise BadArgument(
            f"start is {first.astimezone(zone):%Y-%m-%d %H:%M %Z}, which is in the future. It is"
            f' {now.astimezone(zone):%Y-%m-%d %H:%M %Z}. Name the day: "yesterday 14:00".'
        )
    if first and last and last <= first:
        raise BadArgument("end must be later than start, since it is excluded.")
    return Range(first, last)


def day_begins(day: date) -> datetime:
    """A trading day begins on the evening before."""
    return datetime.combine(day - DAY, CME_OPEN, CHICAGO)


def is_time(text: str) -> bool:
    typed = re.fullmatch(_MOMENT, _words(text))
    return bool(typed and (typed["rest"] or typed["half"]))


def other_meaning(text: str, zone: tzinfo, now: datetime) -> str | None:
    """On a Thursday, some say "last Tuesday" of this week's, and some of the one before."""
    typed = re.search(rf"\blast ({_NAMES})\b", _words(text))
    if typed is None:
        return None
    monday = _monday(zone, now)
    today = now.astimezone(zone).date() if is_time(text) else _latest_day(zone, now)
    day, name = _day(typed[0], today, monday), typed[1].title()
    if day < monday:
        return None
    return (
        f'"last {name}" is taken as this week\'s, {day}. For {day - 7 * DAY}, give'
        f' "{name} last week".'
    )


def _words(text: str) -> str:
    return " ".join(text.lower().split())


def _latest_day(zone: tzinfo | None, now: datetime) -> date:
    """In the evening, tomorrow has begun, if it has a session. A holiday's short one counts."""
    local, begun = now.astimezone(zone).date(), hours.next_cme_open(now).date()
    return max(local, begun) if hours.cme_hours(begun) else local


def _monday(zone: tzinfo | None, now: datetime) -> date:
    latest = _latest_day(zone, now)
    return latest - latest.weekday() * DAY


def _zone(typed: str) -> tzinfo:
    """By its name, its letters or its city."""
    name = re.sub(r"(?i) time$", "", typed)
    city = name.title().replace(" ", "_")
    for key in (_ZONES.get(name.upper(), name), *(region + city for region in _REGIONS)):
        with suppress(AggregatorError):
            return time_zone(key)
    raise ValueError


def _point(text: str, zone: tzinfo, now: datetime, day: date | None = None) -> datetime:
    if _words(text) == "now":
        return now
    if typed := re.fullmatch(_OPEN_OR_CLOSE, _words(text)):
        named = trading_days(typed["day"] or "", zone, now)
        latest = min(now.astimezone(NEW_YORK).date(), hours.latest_trading_day(now))
        day = named[0] if named else day or latest
        if typed["which"] == "close":
            return hours.closes_at(day)
        return datetime.combine(day, hours.STOCKS_OPEN, NEW_YORK)
    try:
        return moment(text, zone, now, day)
    except BadArgument as error:
        if is_time(text):
            raise
        raise BadArgument(f"{error}{_OF_A_RANGE}") from None


def _has_day(text: str) -> bool:
    """Or is a word, which is not moved to another day either."""
    typed = re.fullmatch(_MOMENT, _words(text))
    return typed is None or typed["day"] is not None


def _is_evening(at: datetime) -> bool:
    return at.astimezone(CHICAGO).time() >= hours.CME_CLOSE


def _time_of_day(typed: re.Match[str]) -> time:
    hour = int(typed["hour"])
    if typed["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour %= 12
        if typed["half"].lower() == "p":
            hour += 12
    return time.fromisoformat(f"{hour:02}{typed['rest'] or ':00'}{(typed['offset'] or '').upper()}")


def _day(word: str, today: date, monday: date) -> date:
    """A weekday or "Mar 2" is the latest one, and "last Friday" the latest before today."""
    if "-" in word:
        return date.fromisoformat(word)
    if word == "today":
        return today
    if word == "yesterday":
        return today - DAY
    if numbers := [int(it) for it in re.findall(r"\d+", word)]:
        month = next(n for n, name in enumerate(_MONTHS, 1) if name[:3] in word)
        if len(numbers) > 1:
            return date(numbers[1], month, numbers[0])
        is_to_come = (month, numbers[0]) > (today.month, today.day)
        return date(today.year - 1 if is_to_come else today.year, month, numbers[0])
    weekday = next(n for n, name in enumerate(_WEEKDAYS) if name[:3] in word)
    if "week" in word:
        return monday + (weekday - 7 if "last" in word else weekday) * DAY
    latest = today - DAY if word.startswith("last ") else today
    return latest - timedelta(days=(latest.weekday() - weekday) % 7)
