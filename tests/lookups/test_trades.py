"""Totals, ranges, copies and bounds."""

import json
from datetime import date, timedelta

import pytest
from msgspec import structs

from aggregator import Rejected
from aggregator.errors import BadArgument
from aggregator.modules import EndedDay, Position
from tests.desks import desk as saved_desk
from tests.journal.desk import Desk
from tests.lookups.trading import FRIDAY, MONDAY, Trading, account, at, found_in, totals, trip

A, B, C = trip("09:30", 100), trip("10:00", -50), trip("11:00", 25)


@pytest.fixture
def trading(tmp_path):
    with Trading(tmp_path / "journal") as trading:
        yield trading


@pytest.fixture
def morning(tmp_path):
    """The desk of 09:52, and then that of 10:16."""
    (earlier, then), (later, now) = saved_desk("0952"), saved_desk("1016")
    with Desk(tmp_path / "journal", then) as desk:
        for states, moment in ((earlier, then), (later, now)):
            desk.sleep((moment - desk.at).total_seconds())
            for topic, state in states.items():
                desk.send(topic, state)
            desk.wait(1)
        yield desk


def test_the_saved_desk_has_the_snapshots_totals(morning):
    result, snapshot = morning.lookup("trades"), morning.live()

    def amounts(facts):
        return {(it.id, it.about): it.value for it in facts if it.id.endswith("day_pnl")}

    assert amounts(result.facts) == amounts(snapshot.facts())
    assert "| Sum of 4 accounts | +35.25 | 10 | 3 | 7 | 30.0% |" in result.markdown
    assert "| Sim101 (practice) | +8,560.00 |" in result.markdown
    assert "MFFU-50K-77 -2.00" in result.markdown  # the open position's costs


def test_the_saved_desks_copy_and_stops(morning):
    text = morning.lookup("trades", start="9:49am", end="9:50am", account="1111-01").markdown
    assert "long 2 ES 03-24, in 4,736.75, out 4,731.50, -533.00 (closed after the range" in text
    assert "Copy: APEX-1111-02 10 MES 03-24, entry 0.25 better, same exit, -260.00" in text
    assert "Stop 4,728.75 (8.00 below entry). Target 4,752.75. Watched only from 09:52:08" in text
    other = morning.lookup("trades", account="1111-02").markdown
    assert "APEX-1111-01 2 ES 03-24, entry 0.25 worse" in other and "MFFU" not in other


def test_an_account_is_found_by_a_part_of_its_name_if_only_one_has_it(morning):
    assert list(totals(morning.lookup("trades", account="mffu"))) == [
        (date(2024, 1, 8), "MFFU-50K-77")
    ]
    with pytest.raises(BadArgument, match=r"Several accounts .*: APEX-1111-01, APEX-1111-02\.$"):
        morning.lookup("trades", account="apex")
    with pytest.raises(BadArgument, match=r'No account matches "x9".*TPT-50K-9, Sim101'):
        morning.lookup("trades", account="x9")


def test_no_account_is_not_no_trade(trading):
    with pytest.raises(Rejected, match="no trade is known either way"):
        trading.trades()


def test_a_part_of_a_day_has_the_trades_that_closed_in_it(trading):
    trading.show(account(A, B, C))
    assert totals(trading.trades(start="10:03")) == {(FRIDAY, "APEX-1"): (-25, 2)}
    assert totals(trading.trades(end="10:03")) == {(FRIDAY, "APEX-1"): (100, 1)}
    written = trading.trades(start="10:00", end="11:00").written()
    pnl = next(it for it in written if it.fact.id == "day_pnl")
    assert (pnl.fact.value, pnl.subject.start, pnl.subject.day) == (-50, at("10:00"), None)


def test_nothing_closed_after_the_askers_snapshot_is_counted(trading):
    trading.show(account(A, B, C))
    result = trading.trades(at("10:30"))
    assert totals(result) == {(FRIDAY, "APEX-1"): (50, 2)}
    assert "closed after the snapshot's moment: 1" in result.markdown


def test_a_position_that_has_closed_since_the_askers_snapshot_is_named(trading):
    trading.show(account(A, B, C))
    markdown = trading.trades(C.opened_at + (C.closed_at - C.opened_at) / 2).markdown
    assert "Of those, still open at that moment: APEX-1 " in markdown


def test_only_like_money_is_added(trading):
    kinds = {
        "A": {}, "B": {}, "Euro": {"currency": "EUR"}, "Play": {"simulated": True},
        "Plain1": {"currency": None}, "Plain2": {"currency": None},
    }  # fmt: skip
    for name, more in kinds.items():
        trading.send(f"account/{name}", account(A, name=name, **more))
    trading.show(account(A, name="A"), "account/friend/A", shared=True)
    result = trading.trades()
    assert [it.value for it in result.facts if it.id == "sum/day_pnl"] == [200]
    assert "A (key friend/A) (another desk's, in no sum), in USD | +100.00" in result.markdown
    assert "Euro, in EUR" in result.markdown


def test_gross_is_said_also_on_a_later_day(trading):
    trading.show(account(A, note="P&L is gross: the fills state no costs. No balance is stated."))
    trading.skip_to("10:00", MONDAY)
    trading.show(account(trading_day=MONDAY))
    text = trading.trades(start="Friday").markdown
    assert "Source's note: P&L is gross: the fills state no costs.\n" in text


def test_last_week_with_days_that_are_unknown_or_cut_short(tmp_path):
    days = [FRIDAY - timedelta(days=n) for n in (4, 3, 0)]
    for day, clock in zip(days, ("17:05", "12:00", "17:05"), strict=True):
        with Trading(tmp_path / "journal", clock, day) as trading:
            trades = trip("09:30", 100, day), trip("10:00", -day.day, day), trip("11:00", 0, day)
            trading.show(account(*trades, trading_day=day))
    with Trading(tmp_path / "journal", "10:00", MONDAY) as trading:
        text = trading.trades(start="last week").markdown
        assert "| Fri 03-06 | APEX-1 | +94.00 | 3 | 1 | 1 | 33.3% |" in text
        assert "(3 days) | APEX-1 | +289.00 (may be partial) | 9 | 3 | 3 | 33.3% |" in text
        assert "2026-03-03, APEX-1: seen only until 2026-03-03 12:00 EST" in text
        assert text.count("seen only") == 1
        assert "Not known (no record, which is not zero): 2026-03-04 to 2026-03-05" in text
        assert "An earlier day with a record: 2026-03-06" in trading.trades().markdown
        assert "next trading day is 2026-03-09" in trading.trades(start="Saturday").markdown
        with pytest.raises(BadArgument, match="three years"):
            trading.trades(start="2001-01-01", end="today")


def test_a_source_that_lists_no_trades_has_its_own_count(trading):
    trading.show(account(trades=None, day_pnl=70, day_trades=4, win_rate=0.75))
    assert "| +70.00 | 4, as its source counts | 3 | n/a | 75.0% |" in trading.trades().markdown
    assert totals(trading.trades(start="10:00")) == {(FRIDAY, "APEX-1"): (None, None)}


def test_without_a_journal_it_gives_what_is_held(desk):
    desk.publish(account(trading_day=None, ended_day=EndedDay(trading_day=FRIDAY, pnl=-12)))
    result = desk.lookup("trades", start=str(FRIDAY))
    assert totals(result) == {(FRIDAY, "APEX-1"): (-12, None)}
    assert "There is no journal. Earlier days and past stops need" in result.markdown


def copied(trades, number):
    """In micros, a little later, and with an entry that is worse by a tick for each number."""
    lag = timedelta(seconds=number / 10)
    return [
        structs.replace(
            it, symbol="MESH6", quantity=it.quantity * 5, opened_at=it.opened_at + lag,
            closed_at=it.closed_at + lag, pnl=it.pnl / 2 - number,
            entry_price=it.entry_price + number / 4 * it.quantity,
        )
        for it in trades
    ]  # fmt: skip


def test_nine_copies_take_one_line_a_trade(trading):
    trades = A, trip("10:00", -50, quantity=-1), C
    trading.send("account/Z", account(*trades, name="Z"))
    for n in range(1, 9):
        trading.send(f"account/C{n}", account(*copied(trades, n), name=f"C{n}"))
    trading.show(account(*copied(trades[:2], 9), name="C9"), "account/C9")  # it missed one
    result = trading.trades()
    assert [len(it.copies) for it in found_in(result).trades] == [9, 9, 8]
    assert "counts each copy as a trade, in its win rate too" in result.markdown
    assert "counts each copy" not in trading.trades(account="Z").markdown
    assert (
        "Z short 1 ESH6, in 5,000.00, out 5,001.00, -50.00\n  - Copies: worst C9 5 MESH6, entry"
        " 2.25 worse, same exit, -34.00; best C1 5 MESH6, entry 0.25 worse, same exit, -26.00; 7"
    ) in result.markdown


def test_a_copy_in_another_month_has_no_better_price(trading):
    trading.send("account/A", account(A, name="A"))
    trading.show(
        account(structs.replace(A, symbol="ESM6", entry_price=5060), name="B"), "account/B"
    )
    assert "B 1 ESM6, entry not comparable" in trading.trades().markdown


def test_a_large_range_is_cut_but_its_totals_are_whole(trading):
    days = [FRIDAY - timedelta(days=n) for n in range(12) if n not in (5, 6)]
    for day in reversed(days):
        trades = [trip(f"{hour:02}:{n}0", n - 2, day) for hour in range(11) for n in range(6)]
        for n in range(9):
            state = account(*copied(trades, n), name=f"C{n}", trading_day=day)
            trading.send(f"account/C{n}", state)
        trading.wait(1)
    result = trading.trades(start="last week", end="today")
    pnl = sum(n / 2 - 1 - number for n in range(6) for number in range(9)) * 110
    assert f"(10 days) | Sum of 9 accounts | {pnl:,.2f} | 5,940 |" in result.markdown
    assert "only the latest 6" in result.markdown and "narrow start and end" in result.markdown
    assert len(result.markdown) < 4000 and len(json.loads(bytes(result.data))["days"]) == 90


def test_names_stay_text(trading):
    held = (Position(symbol="[x](y)", quantity=1),)
    trading.show(account(A, name="a|b\n# c", note="Gross <b>\n# d", positions=held))
    text = trading.trades().markdown
    assert "\n#" not in text and "<b>" not in text and "[x]" not in text and "| a¦b" in text


def test_last_tuesday_says_which_it_is(trading):
    trading.show(account(A))
    assert trading.trades(start="last Tuesday").markdown.splitlines()[1] == (
        '"last Tuesday" is taken as this week\'s, 2026-03-03. For 2026-02-24, give "Tuesday last'
        ' week".'
    )


def test_a_day_within_an_export_had_no_trade_in_it(trading):
    fills = [
        f"2026-03-0{day}T15:0{n}:00Z,ESH6,{side},1,5000"
        for day in (3, 5)
        for n, side in enumerate(("Buy", "Sell"))
    ]
    trading.export("\n".join(["time,symbol,side,quantity,price", *fills, ""]))
    day = trading.trades(start="Wednesday").markdown
    assert "No trade in its export: 2026-03-04," in day and "Not known" not in day
    week = trading.trades(start="this week").markdown
    assert "No trade in its export: 2026-03-04," in week
    assert "which is not zero): 2026-03-02, 2026-03-06," in week


def test_why_a_day_has_no_record(trading):
    trading.show(account(A))
    shut = trading.trades(start="Dec 25").markdown
    assert shut.splitlines()[1].startswith(
        "The market was shut. The next trading day is 2025-12-26"
    )
    assert "known" not in shut and "trade_days" not in shut
    assert "Its trades belong to 2026-01-20" in trading.trades(start="Jan 19").markdown
    early, expired = (trading.trades(start=it).markdown for it in ("Feb 3", "2024-02-06"))
    assert "The earliest day with a record: 2026-03-06" in early and "trade_days" not in early
    assert "`trade_days` keeps no trade from before 2025-01-30" in expired


def test_one_accounts_time_does_not_pass_for_all(trading):
    trading.show(account(A, name="Old"), "account/Old")
    trading.wait(59)
    trading.show(account(B, name="New"), "account/New")
    assert "its own time, from 12:00:00 EST (Old) to 12:01:00 EST." in trading.trades().markdown
    assert "As of 12:01:00 EST." in trading.trades(account="New").markdown
