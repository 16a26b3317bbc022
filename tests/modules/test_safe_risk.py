"""Risk errs to the safe side, against sums done by hand."""

import json

import pytest

from aggregator import Snapshot, check_figures
from aggregator.core.wire import LOADING
from aggregator.feeds.run.limits import AccountTable, AccountTables
from aggregator.modules import Account, Position
from tests.core.rig import Rig
from tests.support import Served, eventually

LONG = {"symbol": "ESH6", "quantity": 1, "avg_price": 5000}
DAY = {"name": "A", "currency": "USD", "trading_day": "2026-03-02", "balance": 50_000}
DAY |= {"day_pnl": 0, "daily_loss_limit": 1000, "positions": []}
PASSED = "It was PASSED earlier today, at 09:30 EST"


@pytest.fixture
def rig():
    return Rig()


def shown(rig, last=None, **account):
    if last:
        rig.send("chart", {"symbol": "ESH6", "last_price": last})
    rig.send("account", DAY | account)
    assert not rig.store.rejected
    return rig.markdown()


def snapshot(rig):
    return Snapshot.from_json(json.dumps(rig.ask(op="snapshot")["snapshot"]))


def sell(kind, **fields):
    return {"symbol": "ESH6", "side": "sell", "quantity": 1, "type": kind, **fields}


@pytest.mark.parametrize("last", [None, 5005])
def test_a_triggered_order_above_a_long_is_its_target_and_no_stop(rig, last):
    markdown = shown(rig, last, positions=[LONG], orders=[sell("other", stop_price=5060)])
    assert "No stop order. Target 5,060.00 for 1 (of no stated type): +3,000.00" in markdown
    assert "unknown at the stops" in markdown and "if every stop fills" not in markdown


def test_a_triggered_order_below_a_long_is_its_stop(rig):
    markdown = shown(rig, 5005, positions=[LONG], orders=[sell("other", stop_price=4990)])
    assert "; 500.00 if every stop fills" in markdown


@pytest.mark.parametrize(("last", "trigger"), [(5020, 5010), (4985, 4990)])
def test_a_trigger_between_the_entry_and_the_price_is_neither(rig, last, trigger):
    markdown = shown(rig, last, positions=[LONG], orders=[sell("other", stop_price=trigger)])
    assert f"An order at {trigger:,}.00 may be a stop or a target" in markdown
    assert "unknown at the stops" in markdown


def test_a_price_through_the_target_is_said_as_for_a_stop(rig):
    markdown = shown(rig, 5050, positions=[LONG], orders=[sell("limit", price=5020)])
    assert "The price is past a target, so it may have filled" in markdown
    assert "unless a target has filled already" in markdown


def test_a_stop_with_a_change_pending_is_shown_as_such(rig):
    orders = [sell("stop", stop_price=4990, is_changing=True)]
    markdown = shown(rig, positions=[LONG], orders=orders)
    assert "Stop 4,990.00 for 1 (a change is pending" in markdown
    assert "if every stop fills (but a stop has a change pending)" in markdown


def test_an_order_with_no_type_and_no_price_is_no_stop(rig):
    markdown = shown(rig, positions=[LONG], orders=[sell("other")])
    assert "No stop order. No target order. An order at no stated price may be" in markdown


def test_a_carried_position_has_its_room_both_ways(rig):
    rig.send("chart", {"symbol": "ESH6", "last_price": 5035, "levels": {"prior day close": 5060}})
    markdown = shown(rig, positions=[LONG], carried=[LONG], orders=[sell("stop", stop_price=5030)])
    assert "room left 2,750.00" in markdown
    assert "prior close: room left approx. -250.00 (REACHED); approx. -500.00 at the" in markdown
    closed = shown(rig, day_pnl=1750, carried=[LONG])
    assert "counts its whole move from entry" in closed and "approx. -250.00 (REACHED)" in closed


@pytest.mark.parametrize(
    "account",
    [
        {"carried": [LONG]},
        {
            "trades": [
                LONG
                | {
                    "opened_at": "2026-02-27T15:00:00Z",
                    "closed_at": "2026-03-02T14:00:00Z",
                    "pnl": 1,
                }
            ]
        },
        {"positions": [LONG | {"opened_at": "2026-02-27T15:00:00Z"}]},
    ],
)
def test_a_carried_positions_room_never_stands_alone(rig, account):
    markdown = shown(rig, 5035, **{"positions": [LONG]} | account)
    assert "from the prior close, the room is unknown, and may be far less" in markdown


def test_a_position_from_last_evening_is_not_carried(rig):
    markdown = shown(rig, 5035, positions=[LONG | {"opened_at": "2026-03-02T00:00:00Z"}])
    assert "carried" not in markdown


def test_a_limit_that_open_pnl_passed_stays_said_for_that_day(rig):
    assert "(REACHED)" in shown(rig, 4975, positions=[LONG], drawdown_floor=49_000)
    rig.wait(600)
    markdown = shown(rig, 5001, positions=[LONG], drawdown_floor=49_000)
    assert "room left 1,050.00" in markdown and markdown.count(PASSED) == 2
    assert rig.states()["account"]["loss_limit_passed_at"] == "2026-03-02T14:30:02Z"
    assert PASSED not in shown(rig, name="B")
    assert PASSED not in shown(rig, daily_loss_limit=2000)
    rig.wait(86_400)
    assert "PASSED" not in shown(rig, trading_day="2026-03-03")


def test_a_limit_with_no_day_is_forgotten_when_the_day_turns(rig):
    shown(rig, trading_day=None, day_pnl=-1000)
    assert PASSED in shown(rig, trading_day=None)
    rig.wait(86_400)
    assert "PASSED" not in shown(rig, trading_day=None)


def closed(at, exit_price, **more):
    fields = {"symbol": "ESH6", "quantity": 1, "closed_at": at, "exit_price": exit_price}
    return fields | {"pnl": (exit_price - 5000) * 50} | more


@pytest.mark.parametrize(
    ("closed_at", "stands"),
    [("14:31:10", False), ("14:39:00", False), ("14:40:00", True), ("14:40:05", True)],
)
def test_a_pass_is_taken_back_if_the_position_had_closed_by_then(rig, closed_at, stands):
    floor = {"drawdown_floor": 49_000}
    shown(rig, positions=[LONG], trades=[], **floor)
    rig.wait(600)
    rig.send("chart", {"symbol": "ESH6", "last_price": 4975})
    assert rig.markdown().count("(REACHED)") == 2
    rig.wait(60)
    trades = [closed(f"2026-03-02T{closed_at}Z", 5002)]
    markdown = shown(rig, day_pnl=100, trades=trades, **floor)
    assert markdown.count("It was PASSED") == 2 * stands


@pytest.mark.parametrize("symbol", ["ESH6", "MNQH6"])
@pytest.mark.parametrize("is_held", [True, False])
def test_a_pass_outlasts_a_late_trade_while_its_position_was_open(rig, symbol, is_held):
    long = LONG | {"opened_at": rig.time(-100)}
    assert "(REACHED)" in shown(rig, 4975, positions=[long], trades=[])
    trades = [closed(rig.time(-200), 4998, symbol=symbol)]
    if not is_held:
        trades.append(closed(rig.time(30), 5001, opened_at=long["opened_at"]))
    rig.wait(60)
    markdown = shown(rig, 5001, positions=[long] if is_held else [], trades=trades)
    assert f"{PASSED}\n" in markdown


def test_a_pass_stays_if_something_was_open_at_a_later_dip(rig):
    shown(rig, positions=[LONG], trades=[])
    for last in (4975, 4999, 4950):
        rig.wait(120)
        rig.send("chart", {"symbol": "ESH6", "last_price": last})
        rig.markdown()
    again = LONG | {"opened_at": rig.time(-120)}
    markdown = shown(rig, 5000, positions=[again], trades=[closed(rig.time(-300), 4996)])
    assert "It was PASSED earlier today, at 09:32 EST, if the positions" in markdown


def test_a_pass_from_old_positions_says_so_until_one_is_sure(rig):
    doubt = "at 09:40 EST, if the positions of 09:30 EST were unchanged, which is not known"
    shown(rig, positions=[LONG | {"quantity": 2}])
    rig.wait(600)
    rig.send("chart", {"symbol": "ESH6", "last_price": 4988})
    assert "(REACHED)" in rig.markdown()
    rig.wait(60)
    assert shown(rig, 5000, positions=[LONG], day_pnl=200).count(doubt) == 2  # and in Attention
    shown(rig, 4970, positions=[LONG], day_pnl=200)
    markdown = shown(rig, 5000, positions=[LONG], day_pnl=200)
    assert "PASSED earlier today, at 09:41 EST\n" in markdown and "unchanged" not in markdown


def test_a_pass_is_taken_back_with_the_fill_that_made_it(rig):
    assert "(REACHED)" in shown(rig, day_pnl=-224_950, trades=[closed(rig.time(), 501)])
    assert "PASSED" not in shown(rig, day_pnl=500, trades=[closed(rig.time(), 5010)])


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_pass_outlasts_another_sources_list_of_the_same_trades(rig, is_listed):
    trades = [closed(rig.time(-300), 5002)] if is_listed else None
    assert "(REACHED)" in shown(rig, 4975, positions=[LONG], trades=trades)
    same = closed(rig.time(-300.5), 5002, symbol="ES 03-26", pnl=104)
    assert PASSED in shown(rig, 5001, positions=[LONG], trades=[same])


@pytest.mark.parametrize(("opened_s", "is_kept"), [(None, False), (-200, True)])
def test_a_price_that_may_be_from_before_the_entry_leaves_no_pass(rig, opened_s, is_kept):
    held = [LONG | {"opened_at": opened_s and rig.time(opened_s)}]
    rig.send("chart", {"symbol": "ESH6", "last_price": 4975}, as_of=rig.time(-100))
    assert "(REACHED)" in shown(rig, positions=held)
    assert (PASSED in shown(rig, 5001, positions=held)) == is_kept


def test_a_doubtful_pass_is_not_kept(rig):
    shown(rig, 4975, positions=[LONG], orders=[sell("stop", stop_price=4990)])
    assert "PASSED" not in shown(rig, day_pnl=-500)


@pytest.mark.parametrize("field", ["day_lows", "trades"])
def test_the_days_own_record_shows_a_limit_that_was_passed(rig, field):
    at = rig.time()
    record = {"at": at, "pnl": -1200, "symbol": "ESH6", "quantity": 1, "closed_at": at}
    typed = {"drawdown_floor": 49_100, "drawdown_floor_date": "2026-03-02"}
    assert shown(rig, day_pnl=-200, **{field: [record]}, **typed).count(PASSED) == 2
    # A floor that its source states may have been lower then.
    rig = Rig()
    assert shown(rig, day_pnl=-200, **{field: [record]}, drawdown_floor=49_100).count(PASSED) == 1


@pytest.mark.parametrize("later", [{"balance": 50_000}, {"balance": 50_000, "trades": None}])
def test_a_pass_that_the_trades_showed_outlasts_a_later_balance_or_list(rig, later):
    loser = {"pnl": -2100, "symbol": "ESH6", "quantity": 1, "closed_at": rig.time()}
    day = {"drawdown_floor": 48_000, "drawdown_floor_date": "2026-03-02", "day_pnl": -2100}
    day |= {"balance": 47_900, "trades": [loser]}
    assert shown(rig, **day).count(PASSED) == 2
    assert shown(rig, **day | later).count(PASSED) == 2


def test_without_open_pnl_only_a_loss_limit_is_kept_as_passed(rig):
    shown(rig, positions=[LONG], day_pnl=-1200, drawdown_floor=50_100)
    state = rig.states()["account"]
    assert ("loss_limit_passed_at" in state, "floor_passed_at" in state) == (True, False)


def test_an_expired_position_is_marked_and_takes_no_later_contracts_price(rig):
    rig.wait(18 * 86_400 - 3700)  # 09:28 on the third Friday
    rig.send("chart", {"symbol": "ES1!", "last_price": 5010})
    assert "P&L approx. +500.00" in shown(rig, positions=[LONG])
    rig.wait(100)
    markdown = rig.markdown()
    assert "P&L n/a" in markdown and "EXPIRED at 09:30 EDT" in markdown


@pytest.mark.parametrize(("symbol", "entry"), [("ES", 65), ("SI", 30)])
def test_a_stock_is_not_valued_as_the_future_of_its_name(rig, symbol, entry):
    rig.send("chart", {"symbol": symbol, "last_price": entry + 1})
    held = {"symbol": symbol, "quantity": 100, "avg_price": entry}
    markdown = shown(rig, positions=[held])
    assert "P&L n/a" in markdown and "A stock and a future share this name" in markdown
    assert "P&L +100.00" in shown(rig, positions=[held | {"point_value": 1}])


def test_a_stock_accounts_day_goes_on_after_cmes_open(rig):
    rig.wait(10 * 3600)
    assert "room left 700.00" in shown(rig, day_pnl=-300, day_ends_at="2026-03-03T05:00:00Z")
    rig.wait(5 * 3600)
    assert "not the current trading day" in rig.markdown()


def test_the_day_that_ended_is_named_and_in_no_figure_of_today(rig):
    ended = {"trading_day": "2026-02-27", "pnl": -640, "trades": 4}
    rig.send("account/B", DAY | {"name": "B", "ended_day": ended})
    markdown = shown(rig, ended_day=ended)
    assert (
        "The day that ended, 2026-02-27 (in no figure of today): P&L -640.00; trades 4" in markdown
    )
    assert "realised day P&L 0.00" in markdown and "room left 1,000.00" in markdown
    for answer in ("Yesterday's P&L on account A was -640.", "Account A's day P&L is -640."):
        assert check_figures(answer, snapshot(rig))[0].verdict != "confirmed"
    assert shown(rig, ended_day=ended, day_trades=1).count("The day that ended") == 1


def test_an_account_that_two_feeds_read_is_summed_once(rig):
    for key, name, pnl in (("file", "A", -1000), ("live", "A", 150), ("other", "B", 7)):
        rig.wait(1)
        rig.send(f"account/{key}", DAY | {"name": name, "day_pnl": pnl})
    markdown = rig.markdown()
    assert "A is published 2 times, and its figures DISAGREE. Only A (key live)," in markdown
    assert "2 accounts, 0 with open positions; 1 at or past a limit." in markdown
    assert "balance 100,000.00; realised day P&L +157.00" in markdown


def test_a_note_with_nothing_of_its_own_says_so_in_a_sentence(rig):
    for index, note in enumerate(["", "", "", "Gross. Late.", "Gross."]):
        rig.send(f"account/{index}", DAY | {"name": str(index), "note": note})
    assert "Note 2: It says only what is in each note, above." in rig.markdown()


def test_a_table_that_matches_no_account_is_told_until_one_comes(rig):
    tables = {"A": AccountTable(daily_loss_limit=300), "b": AccountTable(simulated=True)}
    rig.store.groups["account"].typed_in = AccountTables(tables)
    rig.send("account/B", {"name": "B"})
    assert 'Settings for "A", "b" are not applied' in rig.markdown()
    assert 'Settings for "b" are not applied' in shown(rig, daily_loss_limit=None)
    rig.send("account/room:A", {"name": "A"}, shared=True)
    assert "daily_loss_limit" not in rig.states()["account/room:A"]


@pytest.mark.parametrize("problem", [LOADING, "the platform is closed"])
def test_a_table_may_be_for_a_source_that_has_given_nothing_yet(rig, problem):
    rig.store.groups["account"].typed_in = AccountTables({"A": AccountTable(daily_loss_limit=300)})
    rig.send("account/B", {"name": "B"})
    rig.raw("account/platform", problem=problem, source="feeds", seq=1, heartbeat_s=1)
    assert "INCOMPLETE" in rig.markdown()
    assert 'Settings for "A" are not applied: no account with data has that name.' in rig.markdown()


def test_a_programs_account_gets_its_limits_and_keeps_a_pass(tmp_path):
    (config := tmp_path / "desk.toml").write_text("[accounts.A]\ndaily_loss_limit = 1000\n")
    with Served("--config", config) as served, served.publisher() as bus, served.client() as client:
        held = [Position(symbol="AAPL", quantity=1, unrealized_pnl=-1100)]
        client.confirm(bus.publish(Account(name="A", day_pnl=0, positions=held)))
        eventually(lambda: client.snapshot().topics["account"].state.loss_limit_passed_at)
        recovered = bus.publish(Account(name="A", day_pnl=-200, positions=()))
        markdown = client.snapshot(after=recovered).markdown
    assert "Daily loss limit: 1,000.00; room left 800.00" in markdown and "PASSED" in markdown
