from datetime import UTC, datetime

import pytest

from aggregator.errors import BadArgument
from aggregator.markets.hours import NEW_YORK
from aggregator.markets.moments import moment, other_meaning, time_range

MONDAY = datetime(2026, 3, 2, 15, 16, tzinfo=UTC)  # 10:16 in New York


def local(at):
    return at and f"{at.astimezone(NEW_YORK):%m-%d %H:%M}"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("9:49am", "03-02 09:49"),
        ("9 AM", "03-02 09:00"),
        ("12:05 a.m.", "03-02 00:05"),
        ("12:05pm", "03-02 12:05"),
        ("Friday 15:58", "02-27 15:58"),
        ("fri at 3:58 pm", "02-27 15:58"),
        ("Monday 09:00", "03-02 09:00"),
        ("Monday 15:00", "02-23 15:00"),
        ("last Monday 09:00", "02-23 09:00"),
        ("08:30 CT", "03-02 09:30"),
        ("2026-07-01 09:30 EST", "07-01 09:30"),
        ("08:00 Europe/London", "03-02 03:00"),
        ("08:00 London", "03-02 03:00"),
        ("9am new york time", "03-02 09:00"),
        ("08:30 Chicago", "03-02 09:30"),
        ("Mar 2 09:00 Tokyo", "03-01 19:00"),
        ("Monday last week 15:00", "02-23 15:00"),
    ],
)
def test_a_moment_as_people_say_it(typed, meant):
    assert local(moment(typed, NEW_YORK, MONDAY)) == meant


@pytest.mark.parametrize("typed", ["9", "0:30am", "Friday", "09:30 Mars", "0001-01-01 00:00"])
def test_anything_else_is_refused(typed):
    with pytest.raises(BadArgument):
        moment(typed, NEW_YORK, MONDAY)


@pytest.mark.parametrize(
    ("start", "end", "meant"),
    [
        ("", "", (None, None)),
        ("09:30", "09:45", ("03-02 09:30", "03-02 09:45")),
        ("open", "now", ("03-02 09:30", "03-02 10:16")),
        ("18:00", "09:30", ("03-01 18:00", "03-02 09:30")),
        ("Friday 09:30", "10:00", ("02-27 09:30", "02-27 10:00")),
        ("Friday", "", ("02-26 18:00", "02-27 18:00")),
        ("yesterday", "", ("02-26 18:00", "02-27 18:00")),
        ("today", "", ("03-01 18:00", "03-02 18:00")),
        ("last week", "", ("02-22 18:00", "02-27 18:00")),
        ("2026-02-24", "2026-02-25", ("02-23 18:00", "02-25 18:00")),
        ("Friday", "10:00", ("02-26 18:00", "02-27 10:00")),
        ("Tuesday last week", "", ("02-23 18:00", "02-24 18:00")),
        ("last week Tuesday", "close", ("02-23 18:00", "02-24 16:00")),
        ("Feb 24", "25th February, 2026", ("02-23 18:00", "02-25 18:00")),
        ("Friday", "open", ("02-26 18:00", "02-27 09:30")),
        ("last week", "the close", ("02-22 18:00", "02-27 16:00")),
        ("Friday's close", "open", ("02-27 16:00", "03-02 09:30")),
        ("Dec 24 open", "close", ("12-24 09:30", "12-24 13:00")),
    ],
)
def test_a_range(start, end, meant):
    assert tuple(map(local, time_range(start, end, NEW_YORK, MONDAY))) == meant


def test_on_sunday_evening_the_new_week_has_begun():
    sunday = datetime(2026, 3, 1, 20, tzinfo=NEW_YORK)
    assert local(time_range("last week", "", NEW_YORK, sunday).start) == "02-22 18:00"
    assert local(time_range("Monday", "", NEW_YORK, sunday).start) == "03-01 18:00"


@pytest.mark.parametrize(
    ("start", "end", "why"),
    [
        ("14:00", "", "in the future"),
        ("09:45", "09:30", "later than"),
        ("2026-02-30", "", "date"),
        ("Feb 30", "", "date"),
        ("Friday this week", "", "in the future"),
        ("lately", "", 'Europe/London.*close.*"Mar 2".*"last week"'),
    ],
)
def test_a_range_that_cannot_be_meant_is_refused(start, end, why):
    with pytest.raises(BadArgument, match=why):
        time_range(start, end, NEW_YORK, MONDAY)


def test_a_month_and_day_is_the_latest_such_day():
    years = [moment(f"{it} 09:00", NEW_YORK, MONDAY).year for it in ("Mar 2", "Mar 3", "Dec 22")]
    assert years == [2026, 2025, 2025]


def test_only_a_last_weekday_of_this_week_has_another_meaning():
    evening = datetime(2026, 3, 5, 20, tzinfo=NEW_YORK)  # of a Thursday
    assert "this week's, 2026-03-03. For 2026-02-24" in other_meaning("last tue", NEW_YORK, evening)
    for typed in ("last Friday", "last Thursday 10:00", "Tuesday", "last week Tuesday"):
        assert other_meaning(typed, NEW_YORK, evening) is None
