"""Figures that only a tense, a role, a bound or a lookup tells from their neighbours."""

import pytest

from aggregator import check_figures, render
from aggregator.modules import Account
from tests.figures.test_desk import COPIES
from tests.figures.test_meaning import AT, holds
from tests.lookups.test_trades_real import minutes
from tests.lookups.trading import Trading, account, trip


@pytest.mark.parametrize(
    "labelled",
    [
        # An amount with no name.
        "TPT is worst at ⟦confirmed|-$358⟧. MFFU is at ⟦contradicted|-$358⟧.",
        "- TPT-50K-9: ⟦confirmed|$48,792⟧\n- MFFU-50K-77: ⟦contradicted|$48,792⟧",
        "| | To floor |\n|-|-|\n| TPT | ⟦confirmed|$792⟧ |\n| MFFU | ⟦contradicted|$792⟧ |",
        # Accounts that copy each other. Which one leads is not known, so a swap stays neutral.
        "The second Apex has a balance of ⟦confirmed|$50,378.75⟧.",
        "The lead account's balance is ⟦confirmed|$51,180.50⟧.",
        "The copy's balance is ⟦confirmed|$50,378.75⟧.",
        "The copy's balance is ⟦unlabelled|$51,180.50⟧.",
        "APEX-1111-01 and APEX-1111-02 have a balance of ⟦unlabelled|$50,378.75⟧.",
        # A closed trade is not the open position, and a holding is no quote.
        "Apex 01: long at ⟦confirmed|4,736.75⟧, out ⟦confirmed|4,731.50⟧ for ⟦confirmed|-$533⟧.",
        "Apex 01: long at ⟦contradicted|4,735.75⟧, out ⟦confirmed|4,731.50⟧ for ⟦confirmed|-$533⟧.",
        "TPT has 2 ES at ⟦unlabelled|4,735.00⟧.",
        # A wrong sign is no sum of other figures.
        "TPT's realised P&L is ⟦contradicted|+$358⟧.",
        # A rule is no figure of the account.
        "On Apex 01 the risk cap is ⟦unlabelled|$400⟧.",
    ],
)
def test_verdicts(labelled):
    holds(labelled, COPIES)


def verdict(answer, snapshot, **more):
    return check_figures(answer, snapshot, **more)[-1].verdict


def test_the_allowance_is_not_the_floor():
    typed = Account(balance=51_000, drawdown_floor=47_500)
    assert verdict("Your drawdown allowance is $5,000.", render([typed], AT)) != "contradicted"
    ruled = render([Account(balance=51_000, drawdown_floor=47_500, drawdown=5_000)], AT)
    assert verdict("Your drawdown allowance is $5,000.", ruled) != "contradicted"
    assert verdict("Your drawdown is $5,000.", ruled) != "contradicted"
    assert verdict("Your drawdown floor is $47,000.", ruled) == "contradicted"


def test_a_bound_contradicts_only_what_is_beyond_it():
    account = Account(balance=51_000, positions=[], drawdown_floor=47_500, floor_at_least="gap")
    holds(
        "The floor is ⟦confirmed|$47,500⟧. The floor is ⟦absent|$47,830⟧."
        " The floor is ⟦contradicted|$47,170⟧.\n\n"
        "You have ⟦absent|$3,140⟧ of room to the floor."
        " You have ⟦contradicted|$3,860⟧ of room to the floor.",
        render([account], AT),
    )


@pytest.mark.parametrize(
    ("opened", "pnl", "points", "is_contradicted"),
    [
        ("10:00:30", 150, "3.50", False),  # the bars prove 3 to 4
        ("09:59", 50, "2.75", False),  # and here at least 2
        ("09:59", 50, "1.25", True),
    ],
)
def test_an_excursion_that_is_a_bound(tmp_path, opened, pnl, points, is_contradicted):
    with Trading(tmp_path / "journal", "10:04:30") as trading:
        trading.send("chart", minutes())
        trading.show(account(trip(opened, pnl)))
        snapshot, lookups = trading.live(), [trading.lookup("trades")]
    found = verdict(f"The trade went {points} points in your favour.", snapshot, lookups=lookups)
    assert (found == "contradicted") == is_contradicted


@pytest.mark.parametrize(
    "claim",
    [
        "APEX-1 has a day P&L of +200.80 and room to the floor of {}.",
        "APEX-1 has a day P&L of +200.80 with room to the floor of {}.",
        "Room to the drawdown floor: {}",
        "Your floor room is {}.",
        "Your drawdown buffer is {}.",
        "To the floor you have {} of room.",
        "You have {} of room to the floor.",
        "| Account | Room to floor |\n|-|-|\n| APEX-1 | {} |",
    ],
)
@pytest.mark.parametrize("other", ["2,000.00", "$48,996.60", "$700.80"])
def test_no_other_figure_confirms_a_room_that_is_unknown(claim, other):
    """They are the allowance, the floor, and the room to the loss limit."""
    limits = {"daily_loss_limit": 500, "drawdown_floor": 48_996.6, "drawdown": 2_000}
    snapshot = render([Account(name="APEX-1", day_pnl=200.8, positions=[], **limits)], AT)
    assert verdict(claim.format(other), snapshot) == "unlabelled"


def test_a_limit_is_still_named_beside_its_room():
    holds(
        "You have ⟦confirmed|$3,500⟧ of room to the floor of ⟦confirmed|$47,500⟧.\n\n"
        "Your room to the floor of ⟦confirmed|$47,500⟧ is ⟦unlabelled|$3,500⟧.\n\n"
        "You have room to the floor of ⟦confirmed|$3,500⟧.",
        render([Account(balance=51_000, positions=[], drawdown_floor=47_500)], AT),
    )
