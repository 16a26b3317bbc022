"""Named ranges on evenings, weekends and holidays, when the trading day is not the calendar's."""

from datetime import date, timedelta

import pytest
from msgspec.json import decode

from aggregator.core.figure_lookup import Series
from aggregator.markets.hours import trading_day
from aggregator.modules import Position
from tests.lookups.trading import FRIDAY, MONDAY, Trading, account, at, found_in, totals, trip

THURSDAY, SATURDAY, SUNDAY = date(2026, 3, 5), date(2026, 3, 7), date(2026, 3, 8)
NEW_YEARS_EVE = date(2026, 12, 31)  # a Thursday
JUNETEENTH = date(2026, 6, 19)  # a Friday with a short session
LABOR_DAY = date(2026, 9, 7)


@pytest.fixture
def trading(tmp_path):
    with Trading(tmp_path / "journal", "08:00", THURSDAY) as trading:
        yield trading


def trade(trading, hour, day, pnl, booked_to=None):
    """The only one of its trading day. It is half past the hour afterwards."""
    closed = trip(f"{hour}:00", pnl, day)
    trading.skip_to(f"{hour}:30", day)
    trading.show(account(closed, trading_day=booked_to or trading_day(closed.closed_at)))


def pnl(result):
    return sum(amount for amount, _ in totals(result).values())


@pytest.mark.parametrize("hour", [17, 19])
def test_this_week_has_a_trade_that_is_booked_to_next_monday(trading, hour):
    trade(trading, 10, NEW_YEARS_EVE, 100)
    trade(trading, hour, NEW_YEARS_EVE, -30, booked_to=date(2027, 1, 4))
    result = trading.trades(start="this week")
    assert result.markdown.startswith(
        "## Trades of trading days Mon 2026-12-28 to Mon 2027-01-04\n"
    )
    assert pnl(result) == 70 and len(found_in(result).trades) == 2
    assert "In no total" not in result.markdown


def test_a_week_has_its_fridays_short_session_and_no_more_of_monday(trading):
    monday = date(2026, 6, 22)
    trade(trading, 10, date(2026, 6, 18), 100)
    trade(trading, 10, JUNETEENTH, -30)
    assert pnl(trading.trades(start="this week")) == 70
    trading.skip_to("12:00", monday)
    both = trip("10:00", -30, JUNETEENTH), trip("10:00", 5, monday)
    trading.show(account(*both, trading_day=monday))
    result = trading.trades(start="last week")
    assert "to Mon 2026-06-22, before 2026-06-19 18:00:00 EDT\n" in result.markdown
    assert pnl(result) == 70
    assert pnl(trading.trades(start="today")) == -25
    assert "1 of trading day Mon 2026-06-22" in trading.trades(start="Friday").markdown


def test_a_week_points_to_a_holidays_pnl_that_has_no_listed_trade(trading):
    trade(trading, 10, date(2026, 6, 18), 100)
    trading.skip_to("11:00", JUNETEENTH)
    trading.show(account(trades=None, day_pnl=-30, trading_day=date(2026, 6, 22)))
    assert "Its trades belong to 2026-06-22" in trading.trades(start="this week").markdown


def test_a_week_with_no_later_trade_ends_on_friday(trading):
    trade(trading, 10, FRIDAY, 100)
    trading.skip_to("12:00", SUNDAY)
    trading.show(account(trading_day=MONDAY))
    text = trading.trades(start="this week").markdown
    assert "days Mon 2026-03-02 to Fri 2026-03-06\n" in text and "In no total" not in text


def test_this_week_points_to_a_trade_of_the_weekend(trading):
    trade(trading, 10, FRIDAY, 100)
    trade(trading, 12, SUNDAY, -30)
    assert "1 of trading day Mon 2026-03-09" in trading.trades(start="this week").markdown


def test_the_week_begins_with_sundays_open_also_before_a_holiday(trading):
    trade(trading, 10, date(2026, 9, 4), 100)
    trade(trading, 19, date(2026, 9, 6), -30)
    assert pnl(trading.trades(start="this week")) == -30
    assert pnl(trading.trades(start="last week")) == 100


@pytest.mark.parametrize("start", ["today", "2026-09-08"])
def test_today_is_not_in_the_future_on_a_holiday(trading, start):
    trade(trading, 10, LABOR_DAY, 100)
    assert totals(trading.trades(start=start)) == {(date(2026, 9, 8), "APEX-1"): (100, 1)}
    assert (
        "+100.00" in trading.lookup("figure", topic="account", id="day_pnl", start=start).markdown
    )


def test_an_evening_points_to_the_rest_of_its_date(trading):
    trade(trading, 10, THURSDAY, 100)
    trade(trading, 19, THURSDAY, -30)
    for start, amount, other in (
        ("", -30, "Thu 2026-03-05"),
        ("today", -30, "Thu 2026-03-05"),
        ("Thursday", 100, "Fri 2026-03-06"),
        ("yesterday", 100, "Fri 2026-03-06"),
    ):
        result = trading.trades(start=start)
        assert pnl(result) == amount
        assert f"though closed on 2026-03-05: 1 of trading day {other}." in result.markdown
    for start in ("this week", "09:00", "18:30"):
        assert "In no total" not in trading.trades(start=start).markdown


@pytest.mark.parametrize(
    ("traded", "clock", "asked", "booked"),
    [
        (date(2026, 3, 11), "19:00", date(2026, 3, 12), "Wed 2026-03-11"),
        (LABOR_DAY, "10:00", date(2026, 9, 8), "Tue 2026-09-08"),
    ],
)
def test_yesterday_points_to_the_date_before(trading, traded, clock, asked, booked):
    trade(trading, 10, traded, 100)
    trading.skip_to(clock, asked)
    text = trading.trades(start="yesterday").markdown
    assert f"though closed on {traded}: 1 of trading day {booked}." in text


@pytest.mark.parametrize(
    ("clock", "asked", "today", "yesterday"),
    [
        ("17:30", FRIDAY, FRIDAY, THURSDAY),
        ("19:00", FRIDAY, FRIDAY, THURSDAY),
        ("12:00", SATURDAY, FRIDAY, FRIDAY),
        ("17:59", SUNDAY, FRIDAY, FRIDAY),
        ("18:01", SUNDAY, MONDAY, FRIDAY),
        ("12:00", date(2027, 1, 1), NEW_YEARS_EVE, NEW_YEARS_EVE),
    ],
)
def test_today_is_the_last_trading_day_that_has_begun(tmp_path, clock, asked, today, yesterday):
    with Trading(tmp_path / "journal", "08:00", yesterday) as trading:
        trade(trading, 10, yesterday, 100)
        trading.skip_to(clock, asked)
        trading.wait(2)
        for start in ("", "today"):
            found = found_in(trading.trades(start=start))
            assert (found.first, found.last) == (today, today)
            series = trading.lookup("figure", topic="account", id="day_pnl", start=start)
            begins = at("18:00", today - timedelta(days=1))
            assert decode(series.data, type=Series).start == begins
        assert totals(trading.trades(start="yesterday")) == {(yesterday, "APEX-1"): (100, 1)}


def test_saturday_has_fridays_open_and_what_is_still_held(trading):
    trade(trading, 10, FRIDAY, 100)
    trading.skip_to("12:00", SATURDAY)
    held = (Position(symbol="ESH6", quantity=2, avg_price=5000),)
    trading.show(account(trading_day=MONDAY, positions=held))
    result = trading.trades()
    assert totals(result) == {(FRIDAY, "APEX-1"): (100, 1)}
    assert [it.quantity for it in found_in(result).positions] == [2]
    assert found_in(trading.trades(start="open")).start == at("09:30", FRIDAY)
    trading.show(account(trading_day=MONDAY, positions=None))
    assert "Open positions are unknown for APEX-1." in trading.trades().markdown


@pytest.mark.parametrize("start", ["", "today"])
def test_today_takes_in_a_trade_of_the_weekend(trading, start):
    trade(trading, 10, FRIDAY, 100)
    trade(trading, 12, SATURDAY, -30)
    found = totals(trading.trades(start=start))
    assert found == {(FRIDAY, "APEX-1"): (100, 1), (MONDAY, "APEX-1"): (-30, 1)}


def test_a_morning_points_to_no_other_day(trading):
    trade(trading, 10, THURSDAY, 100)
    trade(trading, 10, FRIDAY, -30)
    for start in ("today", "yesterday", "this week"):
        text = trading.trades(start=start).markdown
        assert "In no total" not in text


def test_an_ended_days_pnl_does_not_pass_for_the_evenings(trading):
    trade(trading, 10, THURSDAY, 250)
    asked = {"topic": "account", "id": "day_pnl", "start": "today"}
    assert "had ended" not in trading.lookup("figure", **asked).markdown
    trading.skip_to("20:00", THURSDAY)
    trading.wait(5)
    lines = trading.lookup("figure", **asked).markdown.splitlines()
    told = [it for it in lines if "+250.00" in it]
    assert told and all("+250.00 (of a session or trading day that had ended)" in it for it in told)
