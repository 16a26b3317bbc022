"""What moves a floor, what must not, and when it is only "at least"."""

from datetime import date, time, timedelta

import msgspec
import pytest

from aggregator import render
from aggregator.desk.settings import load
from aggregator.errors import AggregatorError
from aggregator.feeds.run.inputs import Reading
from aggregator.feeds.run.limits import DeskLimits, Limits
from aggregator.modules import Account, Order, Position
from tests.floors.floor_desk import CLOSE, MONDAY, MORNING, Desk, long

DAY = timedelta(days=1)
STOP = {"symbol": "ESH6", "side": "sell", "quantity": 1, "type": "stop", "stop_price": 5990}
TARGET = {"symbol": "ESH6", "side": "sell", "quantity": 1, "type": "limit", "price": 6010}


def watched(rule="intraday", **settings):
    desk = Desk(rule, **settings)
    desk.account()
    desk.wait(1)
    return desk


def trip(pnl, opened, closed):
    times = [MORNING - timedelta(minutes=it) for it in (opened, closed)]
    return {"symbol": "ES", "quantity": 1, "pnl": pnl, "opened_at": times[0], "closed_at": times[1]}


def test_a_peak_counts_that_was_replaced_within_one_batch():
    desk = watched()
    desk.account(positions=long())
    ticks = [{"state": {"symbol": "ESH6", "last_price": it}} for it in (6001, 6012, 6002)]
    desk.rig.store.apply([[b"chart", msgspec.json.encode(it)] for it in ticks], desk.rig.now)
    assert desk.line() == (
        "- Drawdown floor: 48,600.00 (trails intraday); room left 1,500.00, open P&L included;"
        " unknown at the stops, as some size has no known stop"
    )


def test_a_price_seen_before_can_be_a_peak_with_two_positions():
    desk = watched()
    desk.account(positions=[*long(), {"symbol": "NQH6", "quantity": 1, "avg_price": 20_000}])
    for symbol, price in [("ES", 6010), ("NQ", 20_000), ("ES", 6000), ("NQ", 20_010), ("ES", 6010)]:
        desk.rig.send(f"chart/{symbol}", {"symbol": f"{symbol}H6", "last_price": price})
    assert desk.floor() == (48_700, None)


def test_a_floor_that_has_stopped_is_sure_whatever_was_missed():
    desk = watched(drawdown_stops_at=50_100)
    desk.restart()
    desk.account(51_000)
    assert desk.floor() == (49_000, "gap")
    desk.account(51_000, long(3000))
    assert desk.floor() == (50_100, None)


def test_a_floor_that_never_trails_stays_and_needs_no_caveat():
    desk = watched("never", drawdown=None, drawdown_floor_date=MONDAY - 30 * DAY)
    desk.account(55_000)
    assert desk.line().startswith("- Drawdown floor: 48,000.00 (does not trail); room left 7,000")


@pytest.mark.parametrize("rule", ["intraday", "daily", "never"])
def test_the_sources_floor_wins(rule):
    desk = watched(rule, at=CLOSE, drawdown_stops_at=48_000)
    desk.account(53_000, drawdown_floor=49_123)
    assert desk.floor() == (49_123, None)


@pytest.mark.parametrize(
    "chart",
    [{"simulated": True}, {"age_s": 121}, {"symbol": "ES1!"}, {"symbol": "ESM6"}, {"age_s": 20}],
)
def test_a_price_that_may_not_be_the_positions_moves_nothing(chart):
    desk = watched()
    desk.account(positions=long())
    desk.chart(6100, **chart)
    desk.wait(3)
    desk.chart(6000)
    assert desk.floor() == (48_000, "closed_trades")


def test_a_simulated_price_moves_a_practice_accounts_floor():
    desk = watched(simulated=True)
    desk.account(positions=long())
    desk.chart(6010, simulated=True)
    assert desk.floor() == (48_500, None)


def test_a_simulated_state_does_not_move_the_real_account_of_its_name():
    desk = watched()
    desk.account(60_000, simulated=True)
    desk.account()
    assert desk.floor() == (48_000, "gap")


def test_a_stale_or_failing_state_moves_nothing_and_leaves_a_doubt():
    stale, failing = watched(), watched()
    stale.account(51_000, age_s=901)
    failing.rig.send("account/A", {"name": "A", "balance": 51_000}, problem="No answer.")
    for desk in (stale, failing):
        assert desk.floor() == (48_000, "gap")
        desk.account()
        assert desk.floor() == (48_000, "gap")


def test_a_publisher_that_falls_silent_leaves_a_doubt():
    desk = watched()
    desk.rig.beating("account/A", {"name": "A", "balance": 50_000, "positions": []}, "feed")
    desk.wait(4)
    assert desk.floor() == (48_000, "gap")


def test_a_fault_in_valuing_an_account_leaves_a_doubt_and_stops_nothing(monkeypatch):
    desk = watched()
    monkeypatch.setattr("aggregator.modules.account.floor_watch.exposure", lambda *_: 1 / 0)
    desk.account(positions=long(500))
    assert desk.floor() == (48_000, "gap")
    assert desk.rig.events("floor.failed")[0]["error"] == "ZeroDivisionError"


def test_another_desks_account_is_not_followed():
    desk = Desk()
    state = {"balance": 55_000, "drawdown": 2000, "drawdown_trails": "intraday", "positions": []}
    desk.rig.send("account/A", state, shared=True)
    assert desk.floor() == (None, None) and not desk.disk


def test_a_profit_that_is_both_in_the_balance_and_still_open_counts_once():
    desk = watched()
    desk.account(positions=long(500))
    desk.account(50_500, long(500))
    desk.wait(1)
    desk.account(50_500, long(500))
    desk.account(50_500)
    assert desk.floor()[0] == 48_500


def test_a_rally_after_the_target_has_filled_is_not_the_accounts():
    desk = watched()
    desk.account(positions=long(), orders=[TARGET])
    for price in (6009, 6030):
        desk.chart(price)
    assert desk.floor() == (48_450, "gap")
    desk.account(50_500)
    assert desk.floor()[0] == 48_500


def test_nor_is_one_after_the_stop_has():
    desk = watched()
    desk.account(positions=long(), orders=[STOP])
    for price in (5989, 6030):
        desk.chart(price)
    desk.account(49_500)
    assert desk.floor()[0] == 48_000


@pytest.mark.parametrize(
    ("still_held", "floor"), [(True, (49_000, None)), (False, (48_000, "gap"))]
)
def test_a_peak_of_a_position_not_lately_seen_waits_for_the_next_state(still_held, floor):
    desk = watched()
    desk.account(positions=long())
    for price in (6000, 6000, 6000, 6020, 6000):
        desk.chart(price)
        desk.wait(15)
    assert desk.floor() == (48_000, "gap")
    desk.account(positions=long() if still_held else ())
    assert desk.floor() == floor


def test_open_pnl_inside_the_balance_counts_once():
    desk = watched()
    desk.account(50_700, long(700), balance_has_open_pnl=True)
    assert desk.floor() == (48_700, None)


def test_a_position_that_is_valued_seldom_leaves_a_doubt():
    desk = watched()
    desk.account(positions=long(100))
    desk.wait(31)
    desk.account(positions=long(100))
    assert desk.floor() == (48_100, "gap")


def test_a_trade_between_two_states_leaves_a_doubt():
    desk = watched()
    desk.account(50_100, day_pnl=100, day_trades=1)
    assert desk.floor() == (48_100, "closed_trades")


def test_closed_trades_give_their_own_peak():
    desk = Desk(drawdown_floor_date=MONDAY - 3 * DAY)
    desk.account(50_200, None, day_pnl=200, trades=[trip(1000, 50, 40), trip(-800, 30, 20)])
    assert desk.floor() == (49_000, "closed_trades")


def test_but_not_while_a_loser_was_open_or_from_before_a_reset():
    overlapping, reset = Desk(drawdown_floor_date=MONDAY - 3 * DAY), Desk()
    overlapping.account(50_200, None, day_pnl=200, trades=[trip(1000, 50, 40), trip(-800, 45, 20)])
    reset.account(50_000, day_pnl=-2000, trades=[trip(100, 50, 40), trip(-2100, 30, 20)])
    assert (overlapping.floor()[0], reset.floor()[0]) == (48_200, 48_000)


@pytest.mark.parametrize("rule", ["intraday", "daily"])
def test_a_start_before_we_began_leaves_a_doubt(rule):
    assert watched(rule, drawdown_floor_date=MONDAY - 3 * DAY).floor() == (48_000, "gap")


def test_a_start_that_is_still_to_come_waits():
    desk = watched(drawdown_floor_date=MONDAY + DAY)
    desk.account(53_000)
    assert "48,000.00 (trails intraday; typed in for 2026-03-03" in desk.line()
    assert "The drawdown_floor_date of A is in the future" in desk.rig.markdown()
    desk.sleep_until(MORNING + DAY)
    assert "in the future" not in desk.rig.markdown()


@pytest.mark.parametrize(("seconds", "doubt"), [(1, None), (3, "closed_trades")])
def test_a_lack_of_price_is_said_with_its_reason_and_lasts_if_over_two_seconds(seconds, doubt):
    desk = watched()
    desk.rig.send("account/B", {"name": "B"})
    desk.chart(6000)
    desk.account(positions=long())
    desk.chart(6030, simulated=True)
    assert "at least 48,000.00 (open P&L was not always seen)" in desk.line()
    desk.wait(seconds)
    desk.chart(6000)
    assert desk.floor() == (48_000, doubt)


@pytest.mark.parametrize(("hours", "doubt"), [(48.5, None), (49.5, "gap")])
def test_a_weekend_is_no_gap_until_the_market_opens(hours, doubt):
    friday = CLOSE - 3 * DAY + timedelta(seconds=5)
    desk = watched(at=friday, drawdown_floor_date=MONDAY - 3 * DAY)
    desk.sleep_until(friday + timedelta(hours=hours))
    desk.account()
    assert desk.floor() == (48_000, doubt)


def test_daily_takes_the_close_alone_and_a_restart_before_it_misses_nothing():
    desk = watched("daily")
    desk.account(53_000, long(900))
    desk.restart()
    desk.account(52_000)
    assert desk.floor() == (48_000, None)
    desk.sleep_until(CLOSE)
    desk.account(50_700)
    assert desk.floor() == (48_700, None)


@pytest.mark.parametrize(("early_s", "doubt"), [(10, None), (600, "gap")])
def test_a_source_that_stops_just_before_the_close(early_s, doubt):
    desk = Desk("daily", CLOSE - timedelta(seconds=early_s))
    desk.account(50_700)
    desk.wait(early_s + 3601)
    assert desk.floor() == (48_700, doubt)


def test_a_missed_close_is_worked_out_from_the_next_day():
    desk = watched("daily")
    desk.sleep_until(MORNING + DAY)
    assert desk.floor() == (48_000, "gap")
    desk.account(50_400, day_pnl=-500, trading_day=MONDAY + DAY)
    assert desk.floor() == (48_900, "gap")


@pytest.mark.parametrize("rule", ["intraday", "daily"])
@pytest.mark.parametrize(("low", "is_passed"), [(-700, False), (-2000, True)])
def test_an_earlier_low_is_held_against_the_floor_that_the_day_began_with(rule, low, is_passed):
    desk = watched(rule, at=CLOSE)
    desk.account(51_500, day_pnl=1500, day_lows=[{"at": MORNING, "pnl": low}])
    assert desk.floor()[0] == 49_500
    assert ("PASSED" in desk.line()) == is_passed


@pytest.mark.parametrize(
    ("change", "floor"),
    [
        ({"max_contracts": 3}, (49_500, "gap")),
        ({"drawdown_floor": 48_100}, (48_100, None)),
        ({"drawdown_floor_date": MONDAY + DAY}, (48_000, None)),
        ({"drawdown": 2500}, (49_000, "gap")),
    ],
)
def test_a_new_floor_or_date_starts_afresh(change, floor):
    desk = watched()
    desk.account(positions=long(1500))
    if "drawdown_floor_date" in change:
        desk.sleep_until(MORNING + DAY)
    desk.restart(**change)
    desk.account()
    assert desk.floor() == floor


@pytest.mark.parametrize("rule", ["intraday", "daily"])
def test_without_a_start_it_trails_what_was_seen_and_says_so(rule):
    desk = Desk(rule, drawdown_floor=None, drawdown_floor_date=None)
    desk.account(None)
    assert "unknown, as the settings give no drawdown_floor" in desk.line()
    desk.account(49_700, day_pnl=-300)
    assert f"at least 48,000.00 (trails {rule}; no drawdown_floor was given" in desk.line()
    assert "room left at most 1,700.00" in desk.line()


@pytest.mark.parametrize("copies", [1, 2, 12])
@pytest.mark.parametrize("is_flat", [False, True])
@pytest.mark.parametrize("detail", ["full", "brief"])
def test_every_room_to_such_a_floor_is_at_most(copies, is_flat, detail):
    held = Position(symbol="ESH6", quantity=1, avg_price=6000, unrealized_pnl=0, opened_at=MORNING)
    states = {
        f"account/A{n}": Account(
            name=f"A{n}", balance=50_000 - n, drawdown=2000, drawdown_trails="intraday",
            drawdown_floor=48_000, drawdown_floor_date=date(2026, 2, 2),
            positions=() if is_flat else (held,), orders=() if is_flat else (Order(**STOP),),
        )
        for n in range(copies)
    }  # fmt: skip
    snapshot = render(states, MORNING, detail=detail)
    assert "not watched all the time" in snapshot.markdown
    for line in snapshot.markdown.splitlines():
        if line.startswith("- Drawdown floor"):
            assert "at least 48,000.00" in line and line.count("at most") == (1 if is_flat else 2)
        assert line.count("room to floor") == line.count("room to floor at ")
        assert not line.startswith("| A1") or "at most" in line
    labels = {it.id: it.label for it in snapshot.facts() if "floor" in it.id and it.value}
    assert labels.pop("drawdown_floor") == "Drawdown floor (at least)"
    assert labels.pop("floor_at_open") == "Floor when the day began (at least)"
    assert len(labels) == (1 if is_flat else 2)
    assert all(it.endswith("(at most)") for it in labels.values())


def test_the_rules_own_figures_are_in_the_uncut_account_alone():
    desk = watched(drawdown_stops_at=50_100)
    uncut = desk.rig.core.snapshot(desk.rig.now, ["account"], is_uncut=True)[0].markdown
    assert "- Drawdown allowance: 2,000.00\n- Floor stops trailing at: 50,100.00\n" in uncut
    assert "allowance" not in desk.snapshot().markdown


def settings(tmp_path, text):
    (file := tmp_path / "desk.toml").write_text(f"[accounts.A]\n{text}")
    return load(file).accounts


def test_a_feeds_own_floor_is_a_start_for_the_tables_rule(tmp_path):
    tables = settings(tmp_path, 'drawdown = 2000\ndrawdown_trails = "intraday"')
    own = Limits(drawdown_floor=48_000, drawdown_floor_date=MONDAY)
    read = Reading(Account(name="A", balance=50_300, positions=()), MORNING, "A")
    [sent] = DeskLimits(tables, 1).apply("feed", None, own, [read])
    assert "at least 48,300.00" in render([sent.state], MORNING).markdown


@pytest.mark.parametrize("written", ["16:10:00", '"16:10"', '"4:10 pm"', '"04:10PM"'])
def test_the_size_limit_and_the_flat_time_reach_the_state(tmp_path, written):
    account = settings(tmp_path, f"max_contracts = 5\nflat_by = {written}")["A"].beneath(Account())
    assert (account.max_contracts, account.flat_by) == (5, time(16, 10))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("drawdown = 2000", "add drawdown_trails"),
        ("drawdown_stops_at = 50000", "add drawdown_trails"),
        ('drawdown_trails = "daily"', "as in drawdown = 2000"),
        ('drawdown_trails = "EOD"', '"daily" (the highest closing balance)'),
        ("drawdown_trails = daily", "goes in quotes"),
        ('drawdown = "$2,000"', "no quotes, commas or $"),
        ("drawdown = -2000", "a number above 0"),
        ("drawdown = nan", "a number above 0"),
        ("max_contracts = 0", "a number above 0"),
        ('flat_by = "4:10"', '"4:10 PM"'),
        ('flat_by = "16:10 CT"', "in the desk's zone"),
        ("flat_by = 1610", '"16:10"'),
        (
            'drawdown_trails = "never"\ndrawdown_floor = 48000\ndrawdown_stops_at = 100',
            "Both are balances",
        ),
    ],
)
def test_a_mistake_in_the_settings_says_what_to_write(tmp_path, text, words):
    with pytest.raises(AggregatorError) as error:
        settings(tmp_path, text)
    assert words in str(error.value)
    assert "TOML" in str(error.value) or 'accounts."A"' in str(error.value)
