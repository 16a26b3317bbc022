"""Which day a fill belongs to, and what earlier days mean for the last."""

from datetime import UTC, date, datetime

import pytest

from aggregator.feeds import read_account
from tests.feeds.files import document, state


def account(symbol, *times, **options):
    """A gain of one point on one contract at each time, which is New York's in March 2026."""
    text = "time,symbol,side,quantity,price\n" + "".join(
        f"2026-03-{at},{symbol},buy,1,90\n2026-03-{at},{symbol},sell,1,91\n" for at in times
    )
    return state("account", text, source_tz="America/New_York", **options)


@pytest.mark.parametrize(
    ("symbol", "value", "day", "pnl", "note"),
    [
        ("AAPL", 1, 17, 2, 'The day of "AAPL" is taken to be New York\'s date'),
        ("NYSE:CL", 1, 17, 2, 'The day of "NYSE:CL" is taken to be New York\'s date'),
        ("CL", 1, 17, 2, 'The day of "CL" is taken to be New York\'s date'),
        ("CL", None, 18, 1000, "CL is taken as the future, at 1,000 a point; for a stock, give"
         " --point-value CL=1."),
        ("CL", 1000, 18, 1000, "P&L is gross"),
        ("CLK6", None, 18, 1000, "P&L is gross"),
        ("BTCUSD", 1, 18, 1, 'The day of "BTCUSD" is not known, so CME\'s trade date is assumed'),
        ("FDAX", 25, 18, 25, 'The day of "FDAX" is not known'),
    ],
)  # fmt: skip
def test_an_evening_fill_has_its_own_markets_day(symbol, value, day, pnl, note):
    result = account(symbol, "17 10:00", "17 19:00", point_values={symbol: value} if value else {})
    assert (result.trading_day, result.day_pnl) == (date(2026, 3, day), pnl)
    assert result.note.startswith(note)


@pytest.mark.parametrize(
    ("symbol", "at", "is_shut"),
    [
        ("ESM6", "14 12:00", True),
        ("ESM6", "16 17:30", True),
        ("ESM6", "16 17:00", False),
        ("ESM6", "15 18:00", False),
        ("MBTJ6", "14 12:00", False),
    ],
)
def test_a_fill_while_cme_is_shut_puts_the_zone_in_doubt(symbol, at, is_shut):
    assert ("time zone may be wrong" in account(symbol, at, "17 10:00").note) == is_shut


OLD_CLOSE = """time,symbol,side,quantity,price,position
2026-03-10T14:00Z,ESM6,sell,1,5000,0
2026-03-17T14:00Z,ESM6,buy,1,6000,1
2026-03-17T15:00Z,ESM6,sell,1,6001,0
"""


def test_an_old_close_leaves_a_later_day_that_starts_flat_known():
    result = state("account", OLD_CLOSE, balance=100)
    assert (result.day_pnl, result.positions, result.balance) == (50, (), 150)
    assert state("account", OLD_CLOSE, balance=100, balance_date=date(2026, 3, 10)).balance is None


@pytest.mark.parametrize(
    ("old", "new"), [("10T14", "17T13"), ("5000,0", "5000,1"), ("6000,1", "6000,")]
)
def test_an_old_close_without_a_fresh_start_leaves_the_day_unknown(old, new):
    result = state("account", OLD_CLOSE.replace(old, new))
    assert (result.day_pnl, result.positions) == (None, None)


@pytest.mark.parametrize(
    ("at", "cause"),
    [("2026-03-14T16:00:00Z", "while CME is shut"), ("2026-03-18T16:00:00Z", "after its file")],
)
def test_one_accounts_odd_time_is_not_told_as_anothers(at, cause):
    rows = f"{at},A,ESM6,Buy,1,5000\n2026-03-17T14:00:00Z,B,ESM6,Buy,1,5000\n"
    written = datetime(2026, 3, 17, 15, tzinfo=UTC)
    file = document(f"time,account,symbol,side,quantity,price\n{rows}", "f", written)
    a, b = (it.state.note for it in read_account(file))
    assert cause in a and cause not in b
    assert b.startswith("Another account's times suggest that the file's time zone may be wrong.")
