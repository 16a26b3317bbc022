"""No lookup is silent about a source that fails, loads, was refused or was left out."""

import re

import pytest

from aggregator.core.wire import LOADING
from aggregator.demo import market
from aggregator.errors import Rejected
from aggregator.modules import Headline, News
from tests.lookups.test_bars import TODAY, counted, show
from tests.lookups.trading import FRIDAY, MONDAY, Trading, account, at, trip

LEFT_OUT = "Source 3 (account) is not running."
TROUBLES = {
    "failing": ("failing", "Source failing since 12:00:0"),
    "refused": ("refused", "Its latest update was refused"),
    "loading": ("stale", "Still loading"),
    "left out": ("refused", LEFT_OUT),
}


@pytest.fixture
def trading(tmp_path):
    with Trading(tmp_path / "journal") as trading:
        yield trading


def cause(trading, trouble, topic):
    if trouble == "left out":
        trading.core.composer.notice = LEFT_OUT
    else:
        sent = {"failing": {"problem": "no file"}, "refused": {"state": 7}}
        loading = {"problem": LOADING, "heartbeat_s": 5, "source": "feed", "seq": 1}
        trading.raw(topic, **sent.get(trouble, loading | {"as_of": trading.time()}))


def two_accounts(trading, day=FRIDAY):
    for name in "AB":
        state = account(trip("09:30", 100, day), name=name, trading_day=day)
        trading.show(state, f"account/{name}")


def conditions(result):
    """Of each P&L in the table, by account."""
    pnl = (it for it in result.written() if it.fact.id.endswith("day_pnl"))
    return {it.subject.account: it.basis.condition for it in pnl}


@pytest.mark.parametrize("topic", ["account/C", "account_history/C"])
@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_sum_is_no_better_than_the_source_that_it_lacks(trading, trouble, topic):
    two_accounts(trading)
    assert "INCOMPLETE" not in trading.trades().markdown
    cause(trading, trouble, topic)
    (condition, words), result = TROUBLES[trouble], trading.trades()
    assert words in result.markdown.partition("INCOMPLETE: ")[0]
    assert "| Sum of 2 accounts | +200.00 (may be partial) |" in result.markdown
    assert conditions(result) == {"A": "fresh", "B": "fresh", "2 accounts": condition}


def test_a_failing_account_makes_only_the_days_that_it_lacks_incomplete(trading):
    trading.skip_to("19:00")
    trading.show(account(trip("09:30", 50), name="C"), "account/C")
    two_accounts(trading)
    trading.skip_to("12:00", MONDAY)
    two_accounts(trading, MONDAY)
    cause(trading, "failing", "account/C")
    assert conditions(trading.trades())["2 accounts"] == "failing"
    friday = trading.trades(start="Friday")
    assert conditions(friday)["3 accounts"] == "fresh" and "INCOMPLETE" not in friday.markdown


@pytest.mark.parametrize(("heard", "condition"), [("09:26", "stale"), ("11:59", "fresh")])
def test_pnl_that_stopped_coming_is_not_renewed_by_its_account(trading, heard, condition):
    trading.show(account(trip("09:30", 100), name="A"), "account/A")
    trading.show(account(name="B", day_pnl=777, trades=None, pnl_as_of=at(heard)), "account/B")
    result = trading.trades()
    assert conditions(result) == {"A": "fresh", "B": condition, "2 accounts": condition}
    is_said = "| Sum of 2 accounts | +877.00 (STALE; as of 09:26 EST) |" in result.markdown
    assert is_said == ("B: STALE; as of 09:26 EST." in result.markdown) == (condition == "stale")


@pytest.mark.parametrize(("heard", "condition"), [("09:26", "stale"), ("17:00", "fresh")])
def test_an_ended_day_keeps_whether_its_pnl_came_until_the_close(trading, heard, condition):
    trading.skip_to("17:50")
    trading.show(account(day_pnl=777, trades=None, pnl_as_of=at(heard)))
    trading.skip_to("12:00", MONDAY)
    trading.show(account(trading_day=MONDAY))
    assert conditions(trading.trades(start="Friday")) == {"APEX-1": condition}


def test_another_modules_trouble_is_not_told(trading):
    two_accounts(trading)
    before = trading.trades().markdown
    cause(trading, "failing", "news")
    assert trading.trades().markdown == before


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize(
    ("name", "topic"),
    [("trades", "account"), ("bars", "chart"), ("strikes", "gex"), ("headlines", "news")],
)
def test_an_error_says_why_there_is_no_data(trading, name, topic, trouble):
    cause(trading, trouble, topic)
    with pytest.raises(Rejected, match=re.escape(TROUBLES[trouble][1])):
        trading.lookup(name)


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize(
    ("name", "topic"),
    [("bars", "chart"), ("bars", "bars"), ("strikes", "strikes"), ("headlines", "news/other")],
)
def test_a_result_tells_a_trouble_once(trading, name, topic, trouble):
    show(trading, counted(TODAY[-50:]))
    trading.send("gex", market.gex(trading.at))
    trading.send("news", News(headlines=(Headline(title="Fed", published_at=trading.at),)))
    cause(trading, trouble, f"{topic}/new" if trouble == "loading" else topic)
    assert trading.lookup(name).markdown.count(TROUBLES[trouble][1]) == 1


def test_many_troubles_are_bounded(trading):
    two_accounts(trading)
    for n in range(40):
        trading.raw(f"account/{n}", problem=f"fault {n}")
    text = trading.trades().markdown
    assert text.count("Source failing") == 4 and "More sources have trouble" in text


def test_a_last_line_that_may_be_cut_is_told(trading):
    rows = ["2026-03-06T15:00:00Z,ESH6,buy,5000,1", "2026-03-06T15:05:00Z,ESH6,sell,5002,1"]
    trading.export("\n".join(["time,symbol,side,price,quantity", *rows]))
    assert "its last value may be cut short" in trading.trades().markdown
