"""A moment, a day or a range, as a person or a model types it."""

import re
from datetime import date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from aggregator.clock import time_zone
from aggregator.errors import AggregatorError, BadArgument
from aggregator.markets import hours
from aggregator.markets.hours import CHICAGO, CME_OPEN, DAY, NEW_YORK
from aggregator.text import plain

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NAMES = "|".join(f"{name}|{name[:3]}" for name in _WEEKDAYS)
_DAY = rf"today|yesterday|\d{{4}}-\d\d-\d\d|(?:last )?(?:{_NAMES})"
_MOMENT = re.compile(
    rf"(?:(?P<day>{_DAY})(?:t|,? (?:at )?))?"
    r"(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:\.\d+)?)?)?(?: ?(?P<half>[ap])\.?m\.?)?"
    r"(?: ?(?P<offset>z|[+-]\d\d(?::?\d\d)?)| (?P<zone>[a-z]+(?:/[a-z_]+)?))?",
    re.IGNORECASE,
)
# People write EST all the year round, and mean New York's clock.
_ZONES = {"UTC": "UTC", "GMT": "UTC"}
_ZONES |= dict.fromkeys(("ET", "EST", "EDT"), NEW_YORK.key)
_ZONES |= dict.fromkeys(("CT", "CST", "CDT"), CHICAGO.key)

EXAMPLES = '10:32, 9:49am, "yesterday 10:32", "Friday 15:58", "2026-03-02 10:32:15"'


class Range(NamedTuple):
    """`end` is excluded. None is an end that nobody gave."""

    start: datetime | None
    end: datetime | None


def moment(text: str, zone: tzinfo | None, now: datetime, day: date | None = None) -> datetime:
    """A time without a date is of `day`, or else today's. One without a zone is in `zone`."""
    typed = _MOMENT.fullmatch(" ".join(text.split()))
    try:
        if not typed or not (typed["rest"] or typed["half"]):
            raise ValueError
        if typed["zone"]:
            zone = time_zone(_ZONES.get(typed["zone"].upper(), typed["zone"]))
        named = (typed["day"] or "").lower()
        if zone is None and not (typed["offset"] and named[:1].isdigit()):
            raise BadArgument(
                "The aggregator does not name its time zone, or is of an older release. Give a"
                " date, time and offset, as in 2026-03-02T10:32-05:00."
            )
        clock, today = _time_of_day(typed), now.astimezone(zone).date()
        at = datetime.combine(_day(named, today) if named else day or today, clock)
    except BadArgument:
        raise
    except (ValueError, AggregatorError):
        raise BadArgument(
            f'"{plain(text)}" is not a moment. Write it as {EXAMPLES} or 2026-03-02T15:32:00Z.'
        ) from None
    at = at.replace(tzinfo=at.tzinfo or zone)
    if not 1970 < at.year < 9999:
        raise BadArgument(f"Nothing is known of the year {at.year}.")
    if named.startswith(tuple(name[:3] for name in _WEEKDAYS)) and at > now:
        at -= 7 * DAY
    if at.utcoffset() != at.replace(fold=1).utcoffset():
        raise BadArgument(
            f"The clocks changed around {at:%Y-%m-%d %H:%M} in {zone}, so that time came twice or"
            f" never. Add its offset, as in {at.isoformat()}."
        )
    return at


def trading_days(text: str, zone: tzinfo, now: datetime) -> tuple[date, date] | None:
    """The first and last day of a day or week, such as "Friday". None if the text is neither."""
    words, today = " ".join(text.lower().split()), hours.trading_day(now)
    if words == "today":
        return today, today
    if words == "yesterday":
        before = today - DAY
        while not hours.is_trade_date(before):
            before -= DAY
        return before, before
    latest = now.astimezone(zone).date()
    if now >= day_begins(today):  # in the evening, tomorrow has begun
        latest = max(latest, today)
    if words in ("this week", "last week"):
        monday = latest - latest.weekday() * DAY
        if words == "last week":
            monday -= 7 * DAY
        return monday, monday + 4 * DAY
    if not re.fullmatch(_DAY, words):
        return None
    try:
        day = _day(words, latest)
    except ValueError:
        raise BadArgument(f'"{plain(text)}" is not a date. Write it as 2026-03-02.') from None
    if not 1970 < day.year < 9999:
        raise BadArgument(f"Nothing is known of the year {day.year}.")
    return day, day


def time_range(start: str | None, end: str | None, zone: tzinfo, now: datetime) -> Range:
    """Each is a moment, "open", "now", or a day or week, which is then taken whole."""
    first = last = None
    if start and (days := trading_days(start, zone, now)):
        first, last = day_begins(days[0]), day_begins(days[1] + DAY)
    elif start:
        first = _point(start, zone, now)
        is_overnight = first - DAY >= day_begins(hours.trading_day(now))
        if first > now and is_overnight and not _has_day(start):
            first -= DAY
    if end and (days := trading_days(end, zone, now)):
        last = day_begins(days[1] + DAY)
    elif end:
        last = _point(end, zone, now, first.astimezone(zone).date() if first else None)
        if first and last <= first and not _has_day(end) and _is_evening(first):
            last += DAY
    if first and first > now:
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


def _point(text: str, zone: tzinfo, now: datetime, day: date | None = None) -> datetime:
    word = text.strip().lower().removeprefix("the ")
    if word == "now":
        return now
    if word == "open":
        return datetime.combine(day or now.astimezone(NEW_YORK).date(), hours.STOCKS_OPEN, NEW_YORK)
    return moment(text, zone, now, day)


def _has_day(text: str) -> bool:
    """Or is a word, which is not moved to another day either."""
    typed = _MOMENT.fullmatch(" ".join(text.split()))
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


def _day(word: str, today: date) -> date:
    """A weekday is the latest one, and "last Friday" the latest before today."""
    if word[0].isdigit():
        return date.fromisoformat(word)
    if word == "today":
        return today
    if word == "yesterday":
        return today - DAY
    latest = today - DAY if word.startswith("last ") else today
    weekday = [name[:3] for name in _WEEKDAYS].index(word.removeprefix("last ")[:3])
    return latest - timedelta(days=(latest.weekday() - weekday) % 7)
