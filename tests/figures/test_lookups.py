"""A lookup's facts count only under the range, day or expiry that it was asked for."""

from datetime import UTC

import pytest

from aggregator import AggregatorError, check_figures, text
from aggregator.modules import Account, Chart, Gex
from tests.figures.test_meaning import holds
from tests.journal.desk import Desk
from tests.lookups.test_strikes import AT, chain, hold, values
from tests.lookups.test_trades import morning  # noqa: F401
from tests.lookups.trading import MONDAY, Trading, account, trip


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path / "journal", AT.astimezone(UTC)) as desk:
        yield desk


def test_one_expiry_is_not_the_whole_chain(desk):
    hold(desk, chain())
    snapshot, today = desk.live(), desk.lookup("strikes", expiry="today")
    whole = text.dollars(snapshot.topics["gex"].state.total_gex)
    part, move = text.dollars(values(today)["total_gex"]), values(today)["implied_move"]
    for answer in (
        f"Total GEX is ⟦confirmed|{whole}⟧. For today's expiry, GEX is ⟦confirmed|{part}⟧.",
        f"Total GEX is ⟦contradicted|{part}⟧.",
        f"0DTE GEX is ⟦contradicted|{whole}⟧.",
        f"## March 2 expiry\n- GEX: ⟦confirmed|{part}⟧",
        f"For Friday's expiry, GEX is ⟦unlabelled|{part}⟧.",
        f"The implied move is ±⟦confirmed|{move:.2f} points⟧.",
    ):
        holds(answer, snapshot, lookups=[today])
    asked = {"lookups": [today], "question": "What is gamma for today's expiry alone?"}
    holds(
        f"GEX is ⟦confirmed|{part}⟧. Over all expiries, GEX is ⟦confirmed|{whole}⟧.",
        snapshot,
        **asked,
    )
    holds(f"GEX is ⟦contradicted|{whole}⟧.", snapshot, **asked)
    holds(f"0DTE GEX is ⟦absent|{part}⟧.", snapshot)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("figure", {"topic": "gex", "id": "zero gamma"}), ("snapshot", {"at": "10:00:30"})],
)
def test_an_earlier_value_is_old_and_never_the_present_one(desk, name, arguments):
    for level in (4980, 4995):
        desk.send("gex", Gex(symbol="SPX", spot=5001, zero_gamma=level))
        desk.wait(60)
    desk.settle()
    found = holds(
        "Zero gamma is ⟦confirmed|4,995⟧. Zero gamma is ⟦contradicted|4,980⟧.\n\n"
        "At 10:00, zero gamma was ⟦old|4,980⟧.",
        desk.live(),
        lookups=[desk.lookup(name, **arguments)],
    )
    assert [it.is_past for it in found] == [False, False, True]


def test_the_value_that_a_figure_moved_from_is_not_contradicted(desk):
    for level in (4980, 4995):
        desk.send("gex", Gex(symbol="SPX", spot=5001, zero_gamma=level))
        desk.wait(60)
    lookups = [desk.lookup("figure", id="zero gamma")]
    first, _ = check_figures(
        "SPX zero gamma crept from 4,980 to 4,995.", desk.live(), lookups=lookups
    )
    assert first.verdict == "unlabelled"


def test_a_figures_sampled_extremes_and_change_are_facts_but_never_live(desk):
    for level, price, pnl in (4980, 5010, 100), (5012, 5031, 0), (4971, 5002, 0), (4995, 5020, -75):
        desk.send("gex", Gex(symbol="SPX", spot=5001, zero_gamma=level))
        desk.send(
            "chart", Chart(symbol="ES", last_price=price, session_high=5040, session_low=4990)
        )
        desk.send("account", Account(currency="USD", day_pnl=pnl))
        desk.wait(60)
    desk.settle()
    names = "zero gamma", "last price", "day_pnl"
    lookups = [desk.lookup("figure", id=it, start="10:00") for it in names]
    for labelled in (
        "Since 10:00, zero gamma rose ⟦old|15⟧ points.",
        "Since 10:00, zero gamma fell ⟦contradicted|15⟧ points.",
        "Zero gamma ranged from ⟦old|4,971⟧ to ⟦old|5,012⟧.",
        "Since 10:00, the zero gamma high was ⟦unlabelled|4,971⟧.",
        "Zero gamma's high was ⟦unlabelled|5,012⟧ and its low was ⟦unlabelled|4,971⟧.",
        "The ES high was ⟦confirmed|5,040⟧. The ES session high is ⟦contradicted|5,031⟧.",
        "Since 10:00 the ES high was ⟦old|5,031⟧.",
        "You are down ⟦unlabelled|$175⟧ since 10:00.",
    ):
        holds(labelled, desk.live(), lookups=lookups)


@pytest.mark.parametrize(
    "answer",
    [
        "Adding 1 ES at 4,735.00 would take APEX-1111-01 to its maximum.",
        "APEX-1111-02 had a bad one. You got out at 4,731.50 for -$533.",
        "APEX-1111-01 has 1 win and 3 losses.\n\n1. Short 2 at 4,743.50\n2. Short 1 at 4,731.50",
    ],
)
def test_a_past_or_supposed_trade_is_not_held_against_the_open_position(morning, answer):  # noqa: F811
    found = check_figures(answer, morning.live())
    assert found and not [
        it for it in found if it.fact and it.verdict == "contradicted" and "trip" not in it.fact.id
    ]


def test_a_wrong_sign_is_not_excused_as_a_sum(morning):  # noqa: F811
    answer = "MFFU-50K-77 has realised $434, so it is up $154 in all. That short shows +$280."
    assert check_figures(answer, morning.live())[-1].verdict in ("contradicted", "absent")


def test_a_strike_beside_it_names_a_figure(desk):
    hold(desk, chain())
    result = desk.lookup("strikes")
    one, other = [it for it in result.written() if it.fact.id.endswith("/net_gex")][:2]
    said = f"Net GEX is thin. {one.item.place:,.0f} holds {text.dollars(other.fact.value)}."
    assert check_figures(said, desk.live(), lookups=[result])[-1].verdict == "contradicted"


def test_only_results_will_do(desk):
    with pytest.raises(AggregatorError, match="the results of"):
        check_figures("9.5", desk.live(), lookups=[{"name": "bars"}])


def test_a_closed_trades_details_are_not_the_open_positions(morning):  # noqa: F811
    lookups = [morning.lookup("trades", start="9:49am", end="9:50am", account="1111-01")]
    holds(
        "On APEX-1111-01's 09:49 long, the stop was ⟦confirmed|4,728.75⟧ and the target was"
        " ⟦contradicted|4,751.00⟧.\n\nYour stop is ⟦confirmed|4,727.75⟧."
        " Your stop is ⟦contradicted|4,728.75⟧. The day P&L is ⟦confirmed|-$19.50⟧.",
        morning.live(),
        lookups=lookups,
    )


def test_another_days_result_is_not_todays(tmp_path):
    with Trading(tmp_path / "journal") as trading:
        trading.show(account(trip("09:30", 410)))
        trading.skip_to("12:00", MONDAY)
        trading.show(account(trip("09:30", 125, MONDAY), trading_day=MONDAY))
        lookups = [trading.lookup("trades", start="friday")]
        snapshot = trading.live()
    for answer in (
        "On Friday you made ⟦confirmed|$410⟧. Today you made ⟦confirmed|$125⟧.",
        "On Friday you made ⟦contradicted|$125⟧.",
        "Today you made ⟦contradicted|$410⟧.",
    ):
        holds(answer, snapshot, lookups=lookups)
