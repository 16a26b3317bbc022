"""The ways to say the range, day or expiry that a lookup was asked for."""

from datetime import MAXYEAR, MINYEAR, date, datetime, timedelta
from itertools import product

from aggregator.figures.words import NOTHING, Lexicon, Words, settings, words_of
from aggregator.markets.hours import DAY, is_trade_date, trading_day
from aggregator.modules.facts import Subject
from aggregator.modules.writer import View

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WHOLE_DAY = timedelta(hours=22)  # a session is shorter than its day
_LATELY = timedelta(minutes=2)


def ways(subject: Subject, view: View) -> tuple[Words, ...]:
    """One of these must be said for its figures to be meant. None, for the live session's."""
    start, end = subject.start, subject.end
    if subject.expiry:
        is_today = subject.expiry == view.today
        return _each(*dates(subject.expiry), *(["0dte"] if is_today else []))
    if end and not start:
        return _each("time", "earlier", "then")
    if not start:
        return _days(subject.day, subject.day, view) if subject.day else ()
    end = end or view.clock.at
    days = _days(subject.day or trading_day(start), trading_day(end - _LATELY), view)
    named = settings(words_of(Lexicon().read(subject.period)))
    if (subject.period and not named) or end - start >= _WHOLE_DAY:
        return days
    hours = [*_each(*spans(start, end, view), f"{(end - start).seconds // 60} minutes")]
    if named:
        hours.append(named)
    if view.clock.at - end < _LATELY:
        hours += _each(*(f"{it}-" for it in clocks(start, view)))
    return tuple(day | its for day, its in product(days or [NOTHING], hours))


def _days(first: date, last: date, view: View) -> tuple[Words, ...]:
    today = trading_day(view.clock.at)
    if last > first:
        is_this_week = last.isocalendar()[:2] == today.isocalendar()[:2]
        return (frozenset({"week"} if is_this_week else {"week", "prior"}),)
    if first >= today:
        return ()
    between = (first + DAY * days for days in range(1, min((today - first).days, 7)))
    return _each(*dates(first), *([] if any(map(is_trade_date, between)) else ["prior"]))


def _each(*words: str) -> tuple[Words, ...]:
    return tuple(frozenset([it]) for it in words)


def dates(day: date) -> Words:
    return frozenset({_WEEKDAYS[day.weekday()], f"{day.day}th"})


def clocks(at: datetime, view: View) -> Words:
    if not MINYEAR < at.year < MAXYEAR:  # or another zone may overflow
        return NOTHING
    local = at.astimezone(view.zone)
    return frozenset({f"{local:%H:%M}", f"{local:%I:%M}"})


def spans(start: datetime, end: datetime, view: View) -> Words:
    return frozenset(map("-".join, product(clocks(start, view), clocks(end, view))))
