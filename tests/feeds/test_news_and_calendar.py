from datetime import UTC, date, datetime

import pytest

from aggregator import AggregatorError
from tests.feeds.files import CALENDAR, ICALENDAR, RSS, read, state


def titles(text, **options):
    return [event.title for event in state("calendar", text, **options).events]


def test_a_headline():
    (headline,) = state("news", RSS).headlines
    assert (headline.title, headline.source) == ("S&P rises", "wire.test")
    assert headline.published_at == datetime(2026, 3, 2, 14, 30, tzinfo=UTC)


def test_an_undated_item_is_skipped_with_a_warning():
    (reading,) = read("news", RSS.replace("</channel>", "<item><title>x</title></item></channel>"))
    assert len(reading.state.headlines) == 1
    assert "Skipped 1" in reading.state.note
    assert "item 2" in reading.warnings[0]


def test_forexfactory_times_are_utc_and_holidays_are_days_at_home():
    _, decision, payrolls, holiday = state("calendar", CALENDAR).events
    assert (payrolls.at, payrolls.forecast) == (datetime(2026, 3, 6, 13, 30, tzinfo=UTC), "150K")
    assert (decision.all_day, decision.at.date()) == (True, date(2026, 3, 5))
    assert (holiday.all_day, holiday.at.date()) == (True, date(2026, 3, 20))


def test_filters():
    assert titles(CALENDAR, currency="usd") == ["Inventories", "Payrolls"]
    assert titles(CALENDAR, currency=("USD", "JPY"), min_impact="high") == ["Payrolls"]
    assert len(titles(ICALENDAR, currency="USD", min_impact="high")) == 2
    assert "below high impact" in state("calendar", CALENDAR, min_impact="high").note


def test_icalendar():
    calendar = state("calendar", ICALENDAR)
    prices, closed = calendar.events
    assert (prices.title, prices.at.astimezone(UTC).hour) == ("Prices, producer", 12)
    assert (closed.all_day, closed.at.date()) == (True, date(2026, 4, 3))
    assert "Repeating events (1)" in calendar.note


@pytest.mark.parametrize(
    ("module", "text"),
    [
        ("news", RSS.replace(" EST", "")),
        ("calendar", ICALENDAR.replace(";TZID=America/New_York", "")),
        ("calendar", ICALENDAR.replace("America/New_York", "Nowhere")),
        ("calendar", "event,time\nPayrolls,2026-03-06 08:30\n"),
    ],
)
def test_a_time_with_no_zone_asks_for_one(module, text):
    with pytest.raises(AggregatorError, match="--source-tz"):
        read(module, text)
    assert read(module, text, source_tz="America/New_York")


@pytest.mark.parametrize(
    ("module", "text", "message"),
    [
        ("news", RSS[:-12], "cut short"),
        ("news", "<html><body>Sign in</body></html>", "not an RSS or Atom feed"),
        ("news", RSS.replace("02 Mar", "soon"), "readable date"),
        ("calendar", ICALENDAR[:-16], "half written"),
        ("calendar", "<weeklyevents><event><title>", "half written"),
        ("calendar", '[{"title": "x"', "half written"),
    ],
)
def test_refusals(module, text, message):
    with pytest.raises(AggregatorError, match=message):
        read(module, text)


def test_a_feed_that_is_a_file_name_is_not_opened(tmp_path):
    (tmp_path / "feed.xml").write_text(RSS)
    with pytest.raises(AggregatorError, match="not an RSS"):
        read("news", str(tmp_path / "feed.xml"))
