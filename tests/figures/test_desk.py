"""A desk with two charts, three accounts and a plan, where some fact has nearly any number."""

import json
from datetime import timedelta

import pytest

from aggregator import AggregatorError, Snapshot, check_figures, render
from aggregator.chat.web.marks import mark
from aggregator.figures import check
from aggregator.modules import Account, Chart, Panel, Position
from tests.figures.test_meaning import AT, SETS, holds

DESK = Snapshot.from_json((SETS / "accounts" / "snapshot.json").read_bytes())
COPIES = Snapshot.from_json((SETS / "copies" / "a.snapshot.json").read_bytes())


@pytest.mark.parametrize(
    "labelled",
    [
        # A position, its account and all accounts.
        "Harbor's open P&L is ⟦confirmed|+$290⟧, and its ES long is up ⟦confirmed|$725⟧.",
        "Harbor's total open P&L is ⟦contradicted|+$725⟧.",
        "Across all accounts, open P&L is ⟦contradicted|+$725⟧.",
        "Across all accounts, open P&L is ⟦confirmed|+$462.50⟧.",
        "The ES long in Harbor is up ⟦contradicted|$290⟧.",
        # What we do not hold confirms nothing.
        "Your CL position is up ⟦unlabelled|$725⟧. Your gold trade made ⟦unlabelled|$358⟧.",
        "Your MNQ short is down ⟦unlabelled|$435⟧.",
        "Your Topstep account is down ⟦unlabelled|$684⟧. Its balance is ⟦unlabelled|$49,137.60⟧.",
        "Kestrel aside, the Falcon account has a balance of ⟦unlabelled|$49,137.60⟧.",
        "| Account | Balance |\n|-|-|\n| Kestrel | ⟦confirmed|$49,137.60⟧ |\n"
        "| Falcon | ⟦unlabelled|$49,137.60⟧ |",
        # The sentence's symbol, and the account that was named last.
        "Maple is quiet. Your NQ short is down ⟦confirmed|$435⟧.",
        "Maple is quiet. Your NQ short is up ⟦contradicted|$172.50⟧.",
        "Maple is quiet. Your ES long is up ⟦unlabelled|$172.50⟧.",
        # The two limits.
        "Kestrel has ⟦confirmed|$416⟧ left to the daily limit, ⟦confirmed|$887.60⟧ to the floor.",
        "Kestrel has ⟦contradicted|$887.60⟧ left to the daily limit.",
        "Kestrel has ⟦contradicted|$416⟧ of room to the drawdown floor.",
        "Kestrel has ⟦unlabelled|$416⟧ of room.",
        "If the stops fill, Harbor's daily room is ⟦contradicted|$3,043.40⟧.",
        # The plan, and the live figure.
        "The call wall is ⟦contradicted|6,875⟧. Your plan has the call wall at ⟦confirmed|6,875⟧.",
        "Your plan has the call wall at ⟦contradicted|6,900⟧.",
        # Brackets.
        "Harbor's day P&L is (⟦contradicted|$418.50⟧). Kestrel's day P&L is (⟦confirmed|$684⟧).",
        "| Account | Day P&L |\n|-|-|\n| Harbor | (⟦contradicted|$418.50⟧) |",
        "Harbor's day P&L (⟦unlabelled|$418.50⟧) and floor (⟦confirmed|$147,650⟧).",
        # A holding is no quote.
        "You have ⟦confirmed|2⟧ ESH7 at ⟦confirmed|6,871.25⟧.",
        "You have ⟦confirmed|2⟧ ESH7 at ⟦contradicted|6,863.25⟧.",
        # A closed trade, told as open.
        "You are still long ES from ⟦contradicted|6,865.75⟧ in Harbor.",
        # A title's scale.
        "| Premium ($M) | |\n|-|-|\n| Calls | ⟦confirmed|12.7⟧ |\n| Puts | ⟦contradicted|12.7⟧ |",
    ],
)
def test_verdicts(labelled):
    holds(labelled, DESK)


@pytest.mark.parametrize(
    "labelled",
    [
        "APEX-1111-02's balance is ⟦confirmed|$50,378.75⟧.",
        "Apex 02's balance is ⟦contradicted|$51,180.50⟧. On -01 it is ⟦confirmed|$51,180.50⟧.",
        "APEX-1111-03's balance is ⟦unlabelled|$50,378.75⟧.",
        "Both Apex accounts have a stop at ⟦confirmed|4,727.75⟧.",
        "Both Apex accounts have a daily limit of ⟦unlabelled|$1,500⟧.",
    ],
)
def test_accounts_that_are_named_alike(labelled):
    holds(labelled, COPIES)


def test_the_question_may_name_the_subject():
    answer = "The balance is ⟦{}|$49,137.60⟧."
    holds(answer.format("unlabelled"), DESK)
    holds(answer.format("confirmed"), DESK, question="How is Kestrel doing?")
    holds(answer.format("contradicted"), DESK, question="How is Maple doing?")


def test_a_plan_confirms_no_live_level_even_where_there_is_none():
    plan = render([Panel(title="Evening", values={"Call wall": 6875})], AT)
    holds("The call wall is ⟦unlabelled|6,875⟧. You noted a call wall at ⟦confirmed|6,875⟧.", plan)


@pytest.mark.parametrize(
    "drawing",
    [
        '"bars","title":"Premium ($M)","bars":[{"label":"Calls","value":⟦confirmed|12.7⟧},'
        '{"label":"Puts","value":⟦contradicted|11.2⟧}]',
        '"levels","title":"ES","levels":[{"label":"VWAP","price":⟦confirmed|6870⟧},'
        '{"label":"VWAP","price":⟦contradicted|6870.00⟧}]',
    ],
)
def test_a_drawings_numbers_count_as_they_are_written(drawing):
    holds(f'```senz-viz\n{{"type":{drawing}}}\n```', DESK)


def test_a_position_that_was_closed_is_contradicted_if_told_as_open():
    long = Position(symbol="ESH6", quantity=2, avg_price=5332.25, unrealized_pnl=825)
    before = render([Account(positions=[long])], AT - timedelta(minutes=5))
    after = render([Account(positions=[])], AT)
    answer = "You are long ⟦contradicted|2⟧ ES from ⟦contradicted|5,332.25⟧."
    assert {(it.fact.label, it.value) for it in holds(answer, after, previous=before)} == {
        ("Open positions", "0")
    }
    holds("You were long ⟦old|2⟧ ES from ⟦old|5,332.25⟧.", after, previous=before)


def test_a_wrong_direction_says_which_is_right():
    answer = "ES is ⟦contradicted|8.66⟧ below VWAP. Harbor is long ⟦contradicted|1⟧ NQ."
    assert [mark(it)["direction"] for it in holds(answer, DESK)] == ["above", "short"]


@pytest.mark.parametrize(
    ("labelled", "operation"),
    [
        ("Harbor's ES target is ⟦unlabelled|10.5 points⟧ away.", "difference"),
        ("In Harbor, the ES risk from here is $1,300 and NQ's $615: ⟦unlabelled|$1,915⟧.", "sum"),
        ("Kestrel lost $684 of its $1,100 limit, or ⟦unlabelled|62%⟧.", "ratio"),
        ("ES is 8.66 points above VWAP, which is worth ⟦unlabelled|$866⟧ to you.", "product"),
        ("Kestrel has $416 left, or ⟦unlabelled|8.32 points⟧ of ES.", "ratio"),
    ],
)
def test_the_models_own_arithmetic_raises_no_alarm(labelled, operation):
    last = check_figures(labelled.replace("⟦unlabelled|", "").replace("⟧", ""), DESK)[-1]
    assert (last.verdict, len(last.terms)) == ("unlabelled", 2)
    assert operation == last.operation


def test_a_suggestion_is_no_claim():
    assert check_figures("I'd move the ES stop to 6,868.75.", DESK) == []
    holds("Your ES stop is at ⟦contradicted|6,868.75⟧.", DESK)


def test_numbers_are_counted_before_anything_else_is_done(monkeypatch):
    snapshot = render([Chart(symbol="ES", last_price=1.5)], AT)
    monkeypatch.setattr(check, "Namer", None)
    rows = [{"price": 1.5, "volume": 2}] * 200
    drawing = f"```senz-viz\n{json.dumps({'type': 'profile', 'rows': rows})}\n```\n"
    for answer in ("VWAP is 1.5, " * 30_000, "| 1.5 | 2.5 |\n|-|-|\n" * 2_501, drawing * 13):
        with pytest.raises(AggregatorError, match="5,000 numbers"):
            check_figures(answer, snapshot)
