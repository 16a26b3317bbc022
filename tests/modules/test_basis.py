"""A figure that is worked out from several is no better than they are."""

import json
from datetime import timedelta

import pytest
from msgspec import structs

from aggregator import AggregatorError, changes, check_figures, render
from aggregator.core.snapshot import fact_lines
from aggregator.modules import (
    Account,
    Calendar,
    Chart,
    Event,
    Figure,
    Gex,
    Module,
    Position,
    Rank,
    Shape,
    State,
    Trait,
)
from tests.core.rig import START, Rig
from tests.desks import desk

MINUTE = timedelta(minutes=1)
LONG = Position(symbol="ESH6", quantity=2, avg_price=5000)
ACCOUNT = Account(name="A", currency="USD", day_pnl=0, daily_loss_limit=1000, positions=[LONG])
CHART = Chart(symbol="ESH6", last_price=5050)


def values(snapshot):
    return {fact.id: fact.value for fact in snapshot.facts()}


def verdicts(answer, snapshot):
    return [figure.verdict for figure in check_figures(answer, snapshot)]


def lines(rig, start):
    return [line for line in rig.markdown().splitlines() if line.strip().startswith(start)]


def test_a_simulated_chart_values_only_a_practice_position():
    chart = structs.replace(CHART, simulated=True)
    real = render([chart, ACCOUNT], START)
    assert "P&L n/a (none from its source, and its chart is simulated)" in real.markdown
    assert "open_pnl" not in values(real)
    assert "(0 s ago). SIMULATED" in real.markdown
    practice = render([chart, structs.replace(ACCOUNT, simulated=True)], START)
    assert values(practice)["open_pnl"] == 5000


def test_a_simulated_chart_converts_no_real_level_and_reacts_to_no_real_release():
    wall = int(START.timestamp())
    chart = structs.replace(CHART, past_prices={wall - 601: 5000, wall - 301: 5040})
    release = Event(title="CPI", at=START - 10 * MINUTE, impact="high")
    others = [Gex(symbol="SPX", spot=5030, call_wall=5100), Calendar(events=[release])]

    def derived(chart):
        found = values(render([chart, *others], START))
        return {name.partition("/")[0] for name in found} & {"future", "release"}

    assert derived(chart) == {"future", "release"}
    assert derived(structs.replace(chart, simulated=True)) == set()


def test_a_simulated_price_crosses_no_real_level_and_is_not_compared_with_a_real_one():
    gex = Gex(symbol="SPX", spot=5000, call_wall=5020, future_symbol="ESH6", future_price=5000)

    def told(was_simulated, is_simulated):
        before = Chart(symbol="ESH6", last_price=5000, simulated=was_simulated)
        after = structs.replace(CHART, simulated=is_simulated)
        return str(changes(render([before, gex], START), render([after, gex], START + MINUTE)))

    assert "crossed above Call wall" in told(False, False)
    assert "crossed" not in told(True, True)
    assert "was ESH6, now ESH6 SIMULATED; figures not compared" in told(False, True)


@pytest.mark.parametrize(("age_s", "is_used"), [(120, True), (121, False), (3000, False)])
def test_an_old_price_values_no_position_however_fresh_its_chart(age_s, is_used):
    rig = Rig()
    chart = structs.replace(CHART, last_price=4980)
    rig.send("chart", chart, as_of=rig.time(-age_s), stale_after_s=7200)
    rig.send("account", ACCOUNT)
    assert ("(REACHED)" in rig.markdown()) == is_used
    assert ("over 2 min older than this account's figures" in rig.markdown()) != is_used


def test_a_price_from_before_the_entry_values_nothing():
    rig = Rig()
    rig.send("chart", CHART, as_of=rig.time(-30))
    held = structs.replace(LONG, opened_at=START - timedelta(seconds=10))
    rig.send("account", structs.replace(ACCOUNT, positions=[held]))
    assert "its chart's price is from before it was opened" in rig.markdown()
    rig.send("chart", CHART)
    assert "P&L +5,000.00" in rig.markdown()


def test_practice_money_is_in_no_real_total():
    states, at = desk("1016")
    snapshot = render(states, at)
    assert values(snapshot)["sum/day_pnl"] == 35.25
    assert "realised day P&L +35.25;" in snapshot.markdown
    assert "| Sim101 (practice) | 108,560.00 | +8,560.00 |" in snapshot.markdown


def test_with_no_real_account_the_practice_ones_have_a_total():
    practice = structs.replace(ACCOUNT, day_pnl=10, simulated=True)
    states = {f"account/{name}": structs.replace(practice, name=name) for name in "AB"}
    snapshot = render(states, START)
    assert "2 practice accounts" in snapshot.markdown
    assert "Practice account A." in snapshot.markdown
    assert values(snapshot)["sum/day_pnl"] == 20
    assert all(json.loads(line)["simulated"] for line in fact_lines(snapshot).splitlines())
    with_a_real_one = render(states | {"account/C": structs.replace(ACCOUNT, name="C")}, START)
    assert "sum/day_pnl" not in values(with_a_real_one)


def test_an_account_that_is_published_twice_is_summed_once():
    states = {
        "account": ACCOUNT,
        "account/A": ACCOUNT,
        "account/B": structs.replace(ACCOUNT, name="B"),
    }
    states = {name: structs.replace(it, balance=50_000) for name, it in states.items()}
    assert values(render(states, START))["sum/balance"] == 100_000


def test_a_sum_says_that_one_of_its_accounts_is_silent():
    rig = Rig()
    rig.send("account/A", {"currency": "USD", "balance": 1})
    beat = rig.beating("account/B", {"currency": "USD", "balance": 2}, "b")
    assert "balance 3.00; " in lines(rig, "Sum")[0]
    rig.wait(4)
    assert "balance 3.00 (publisher silent; as of 09:30 EST); " in lines(rig, "Sum")[0]
    rig.frames(*beat)
    assert "balance 3.00; " in lines(rig, "Sum")[0]


def test_a_level_that_was_converted_with_a_stale_chart_says_so():
    rig = Rig()
    rig.send("chart", CHART)
    rig.send("gex", Gex(symbol="SPX", spot=5000, call_wall=5100))
    assert lines(rig, "- Call wall")[0].endswith("approx. 5,151.00 in ESH6")
    rig.wait(121)
    assert lines(rig, "- Call wall")[0].endswith("5,151.00 (STALE; as of 09:30 EST) in ESH6")


def test_pnl_that_stopped_coming_is_not_renewed_by_the_rest_of_its_account():
    held = structs.replace(LONG, unrealized_pnl=-400)
    account = structs.replace(
        ACCOUNT, balance=50_000, balance_has_open_pnl=True, drawdown_floor=48_000, day_pnl=-250,
        positions=[held], pnl_as_of=START - 10 * MINUTE,
    )  # fmt: skip
    snapshot = render([account], START)
    for figure in ("-250.00", "P&L -400.00", "room left 350.00"):
        assert f"{figure} (STALE; as of 09:20 EST)" in snapshot.markdown
    assert "room left 2,000.00, open P&L included" in snapshot.markdown
    assert verdicts("Day P&L is -$250. The balance is $50,000.", snapshot) == ["old", "confirmed"]
    ages = {it["id"]: it["age_s"] for it in map(json.loads, fact_lines(snapshot).splitlines())}
    assert (ages["day_pnl"], ages["balance"]) == (600, 0)
    priced = render([account, CHART], START)
    assert (values(priced)["open_pnl"], values(priced)["floor_room"]) == (5000, 2000)


@pytest.mark.parametrize(("minutes", "verdict"), [(15, "confirmed"), (31, "old"), (3840, "old")])
def test_a_new_download_does_not_renew_its_old_spot(minutes, verdict):
    gex = Gex(symbol="SPX", spot=5030, call_wall=5100, spot_at=START - minutes * MINUTE)
    snapshot = render([gex], START)
    assert verdicts("SPX is at 5,030. The call wall is 5,100.", snapshot) == [verdict] * 2
    assert ("rest on it. They are STALE." in snapshot.markdown) == (verdict == "old")


@pytest.mark.parametrize(
    ("symbol", "minutes", "is_said"), [("SPX", -40, True), ("SPX", 0, False), ("SPY", -40, False)]
)
def test_an_index_with_no_time_before_the_open_may_be_at_its_last_close(symbol, minutes, is_said):
    gex = Gex(symbol=symbol, spot=5030, put_wall=5000)
    snapshot = render([CHART, gex], START + minutes * MINUTE)
    assert ("spot may be its last close" in snapshot.markdown) == is_said


@pytest.mark.parametrize("is_simulated", [False, True])
def test_the_check_says_what_rests_on_simulated_data(is_simulated):
    chart = structs.replace(CHART, simulated=is_simulated)
    snapshot = render([chart, Gex(symbol="SPX", spot=5030, call_wall=5100)], START)
    answer = "ES is at 5,050. SPX's call wall is 5,100. That is 50 points."
    last, wall, gap = check_figures(answer, snapshot)
    assert (last.verdict, wall.verdict, gap.operation) == ("confirmed", "confirmed", "difference")
    assert [it.is_simulated for it in (last, wall, gap)] == [is_simulated, False, is_simulated]


def test_all_of_an_ended_sessions_figures_are_old():
    chart = Chart(
        symbol="ES", last_price=5050, vwap=5020.5, session_start=START - timedelta(days=3),
        levels={"prior day high": 5070.25}, shape=Shape(cash_open=5010.75),
    )  # fmt: skip
    snapshot = render([chart], START)
    answer = "VWAP: 5,020.50. Cash open: 5,010.75. Prior day high: 5,070.25. Last price: 5,050.00."
    assert verdicts(answer, snapshot) == ["old", "old", "old", "confirmed"]
    assert "The session below has ended" in snapshot.markdown


def test_a_change_has_the_figures_own_format():
    def told(before, after):
        return str(changes(render([before], START), render([after], START + MINUTE)))

    days = (Account(currency="USD", day_pnl=amount) for amount in (1_233_100, 1_234_350))
    assert "Day P&L +1,233,100.00 → +1,234,350.00 (+1,250.00)" in told(*days)
    totals = (Gex(symbol="SPX", total_gex=amount) for amount in (1.841e9, 1.842e9))
    assert "nothing but minor figures" in told(*totals)


class Pivots(State, frozen=True, kw_only=True):
    symbol: str
    pivot: float


def test_another_packages_figure_gets_what_a_built_in_one_gets():
    pivot = Figure("pivot", "Pivot", "price", Trait.LEVEL, rank=Rank.OTHER)

    def write(state, out):
        yield f"- Pivot: {out.about(symbol=state.symbol).show(pivot, state.pivot)}"

    modules = [Module("pivots", "Pivots", Pivots, 60, write=write)]
    before, after = (
        render(
            [Chart(symbol="ES", last_price=last), Pivots(symbol="ES", pivot=level)],
            at,
            modules=modules,
        )
        for last, level, at in ((5000, 5010, START), (5020, 5012, START + MINUTE))
    )
    assert "- Pivot: 5,012.00" in after.markdown
    assert "crossed above Pivot 5,012.00" in changes(before, after).markdown
    assert "Pivot (ES) 5,010.00 → 5,012.00 (+2.00)" in changes(before, after).markdown
    assert verdicts("The pivot is 5,012.00. The pivot is 5,013.00.", after) == [
        "confirmed",
        "contradicted",
    ]


@pytest.mark.parametrize("name", ["Fair value", "The anchor", "Pin 2", "The weekly VWAP"])
def test_another_packages_names_need_not_be_in_the_vocabulary(name):
    fair = Figure("fair", "FV", "price", names="fair value, anchor, pin 2, weekly VWAP")

    def write(state, out):
        yield f"- FV: {out.about(symbol=state.symbol).show(fair, state.pivot)}"

    states = [CHART, Pivots(symbol="ESH6", pivot=5012)]
    snapshot = render(states, START, modules=[Module("fv", "FV", Pivots, 60, write=write)])
    assert verdicts(f"{name} is 5,012.00.", snapshot) == ["confirmed"]
    assert verdicts(f"{name} is 5,050.00.", snapshot) == ["contradicted"]


def test_names_in_a_list_are_refused_where_they_are_declared():
    with pytest.raises(AggregatorError, match="names of fair as one text"):
        Figure("fair", "FV", "price", names=("fair value", "anchor"))
