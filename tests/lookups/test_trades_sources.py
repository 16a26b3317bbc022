"""An account whose source is failing or gone, or which two sources give."""

from datetime import timedelta

import pytest

from aggregator.modules import Position
from aggregator.modules.trades.table import standing_alone
from tests.lookups.trading import FRIDAY, MONDAY, Trading, account, found_in, totals, trip

A = trip("09:30", 100)
CLOSED = "the platform is closed"


@pytest.fixture
def trading(tmp_path):
    with Trading(tmp_path / "journal") as trading:
        yield trading


def long(quantity):
    return (Position(symbol="ESH6", quantity=quantity, avg_price=5000),)


def condition(result):
    (row,) = found_in(result).days
    return row.source.basis.condition


def export(trading, state):
    """As a file does that has yielded its account."""
    trading.show(standing_alone(state, "APEX-1", ()), "account_history/APEX-1/fills")


@pytest.mark.parametrize("has_export", [False, True])
def test_today_is_not_fresh_after_a_restart_with_its_source_failing(tmp_path, has_export):
    with Trading(tmp_path / "journal") as trading:
        trading.show(account(A), "account/APEX-1")
    with Trading(tmp_path / "journal", "12:05") as trading:
        assert condition(trading.trades()) == "stale"
        trading.raw("account/APEX-1", problem=CLOSED)
        if has_export:
            export(trading, account(A))
        result = trading.trades()
        assert condition(result) == "failing"
        assert "Open positions are unknown for APEX-1." in result.markdown
        assert ("source failing; as of 12:05" in result.markdown) == has_export
        trading.skip_to("12:00", MONDAY)
        assert condition(trading.trades(start=str(FRIDAY), end=str(FRIDAY))) == "fresh"


def test_an_export_that_stands_alone_grows_stale(trading):
    export(trading, account(A))
    assert condition(trading.trades()) == "fresh"
    trading.skip_to("13:00")
    assert "APEX-1: STALE; as of 12:00" in trading.trades().markdown


def test_a_newer_exports_partial_exit_is_in_the_day(trading):
    last = {"as_of": trading.time(-60), "problem": CLOSED}
    trading.show(account(A, positions=None), "account/APEX-1", **last)
    export(trading, account(A, day_pnl=350, day_trades=2, positions=long(1)))
    result = trading.trades()
    assert totals(result) == {(FRIDAY, "APEX-1"): (350, 1)}
    assert (condition(result), found_in(result).positions) == ("failing", [])


def test_a_fresh_file_under_another_key_yields_to_a_later_size(trading):
    earlier = trading.at - timedelta(minutes=5)
    trading.show(account(positions=long(2), read_from="f"), "account/file", as_of=earlier)
    trading.show(account(positions=long(1)), "account/live", problem=CLOSED)
    assert [it.quantity for it in found_in(trading.trades()).positions] == [1]
    assert "Only APEX-1 (key live), the freshest" in trading.live().markdown


@pytest.mark.parametrize("positions", [(), None])
def test_a_trade_that_only_a_newer_export_has_is_dated_by_the_export(trading, positions):
    last = {"as_of": trading.time(), "problem": CLOSED}
    trading.show(account(A), "account/APEX-1", **last)
    trading.show(account(name="B"), "account/B", **last)
    trading.skip_to("12:10")
    outdated = account(day_pnl=None, day_trades=None, trades=None, positions=positions)
    trading.show(outdated, "account/APEX-1", **last)
    export(trading, account(A, trip("12:05", -1500)))
    result = trading.trades()
    assert totals(result)[FRIDAY, "APEX-1"] == (-1400, 2)
    assert "from 12:00:00 EST (B) to 12:10:01 EST." in result.markdown
    assert found_in(result).days[0].forgotten == 0
    assert "As of 12:10:01 EST." in trading.trades(account="APEX-1").markdown
