"""Lines that accounts share must never give one of them another's figure or condition."""

import re
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs, to_builtins

from aggregator import render
from tests.core.rig import Rig
from tests.desks import copy_of, desk

STATES, AT = desk("1016")
FIRST = structs.replace(STATES["account/APEX-1111-01"], name="A")
FACTS = {
    "position, stop and target size": "position/ES 03-24/quantity",
    "position size": "position/ES 03-24/quantity",
    "stop size": "order/1/quantity",
    "target size": "order/2/quantity",
    "stop": "order/1/stop_price",
    "target": "order/2/price",
    "room to loss limit": "loss_room",
    "room to floor": "floor_room",
    "at risk from entry": "position/ES 03-24/stopped_pnl",
    "day P&L": "day_pnl",
    "balance": "balance",
    "unrealised P&L": "position/ES 03-24/unrealized_pnl",
    "average price": "position/ES 03-24/avg_price",
    "room to loss limit at the stops": "loss_room_at_stops",
    "room to floor at the stops": "floor_room_at_stops",
    "at risk from here": "position/ES 03-24/risk",
    "daily loss limit": "daily_loss_limit",
    "drawdown floor": "drawdown_floor",
    "day P&L plus open P&L": "day_and_open_pnl",
    "P&L at the target": "position/ES 03-24/target_pnl",
    "point value": "position/ES 03-24/point_value",
}


def snapshot(*accounts, detail="full"):
    return render({f"account/{it.name}": it for it in accounts}, AT, detail=detail)


def facts(snapshot, name):
    its = (it for it in snapshot.facts() if it.topic == f"account/{name}")
    return {it.id: it.value for it in its if not it.id.startswith("sum/")}


def told(markdown, name):
    """The figures that the shared lines give a copy, as a reader would take them."""
    found = {}
    for line in re.findall(r"(?m)^- The same as above: (.*)", markdown):
        first = facts(snapshot(FIRST), "A")
        first[FACTS["at risk from entry"]] *= -1
        found |= {it: first[FACTS[it]] for it in line.split(", ") if it != "symbol"}
    for line in re.findall(r"(?m)^- (?:Its|Their) own: (.*)", markdown):
        found |= dict(it.rsplit(" ", 1) for it in line.split("; "))
    rows = [line.strip("|").split("|") for line in markdown.splitlines() if line.startswith("|")]
    for row in rows:
        if row[0] == name:
            found |= dict(zip(rows[0][1:], row[1:], strict=True))
    return {title: float(str(cell).replace(",", "")) for title, cell in found.items()}


@settings(max_examples=40)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "balance": st.sampled_from([0, 250.5]),
                "ratio": st.sampled_from([1, 0.5, 3]),
                "ticks": st.integers(0, 1),
                "lag_s": st.integers(0, 2),
                "moves_orders": st.booleans(),
                "daily_loss_limit": st.sampled_from([1500.0, 2000.0]),
            }
        ),
        min_size=1,
        max_size=9,
    ),
    st.sampled_from(["full", "brief"]),
)
def test_each_copy_is_told_only_its_own_figures(ways, detail):
    copies = [copy_of(FIRST, f"B{n}", **way) for n, way in enumerate(ways)]
    whole = snapshot(FIRST, *copies, detail=detail)
    assert whole.markdown.count("Open positions") == 1
    for copy in copies:
        own, said = facts(snapshot(copy), copy.name), told(whole.markdown, copy.name)
        assert copy.name in whole.markdown and facts(whole, copy.name) == own
        assert {"stop", "target", "room to loss limit", "room to floor"} <= said.keys()
        assert "position size" in said or "position, stop and target size" in said
        assert ("at risk from entry" in said) == (detail == "full")
        for title, value in said.items():
            assert own[FACTS[title]] == (-value if title == "at risk from entry" else value)


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"orders": []}, "No stop order."),
        ({"orders": None}, "Its orders are unknown"),
        ({"daily_loss_limit": 50}, "(REACHED)"),
        ({"drawdown_floor": None}, "Drawdown floor: not known"),
        ({"balance_has_open_pnl": True}, "(open P&L included)"),
        ({"currency": "EUR"}, "Money is in EUR"),
        ({"trading_day": date(2024, 1, 5)}, "not the current trading day"),
        ({"note": "P&L is gross."}, "Note: P&L is gross."),
    ],
)
@pytest.mark.parametrize("detail", ["full", "brief"])
def test_a_copy_with_other_words_has_lines_of_its_own(odd, words, detail):
    accounts = FIRST, copy_of(FIRST, "B"), copy_of(FIRST, "C", **odd)
    others, _, its = snapshot(*accounts, detail=detail).markdown.partition("\nAccount C.")
    assert "Account B and A copy each other" in others and words not in others
    assert "It and A copy each other" in its and words in its


@pytest.mark.parametrize("detail", ["full", "brief"])
def test_one_that_is_out_of_step_is_named_though_it_is_flat(detail):
    accounts = [copy_of(FIRST, name) for name in "BCDEF"]
    flat = copy_of(FIRST, "A", positions=[], orders=[])
    assert (
        "Account A.\n- OUT OF STEP with B, which it copied: it is flat, and the other is long 2 ES"
    ) in snapshot(flat, *accounts, detail=detail).markdown


def test_a_practice_copy_is_marked_and_in_no_sum():
    markdown = snapshot(FIRST, copy_of(FIRST, "B"), copy_of(FIRST, "S", simulated=True)).markdown
    assert "|S (practice)|" in markdown and "- Age of S: 0 s. SIMULATED\n" in markdown
    assert "Sum of the 2 in USD" in markdown


def held(rig, name, **envelope):
    rig.send(f"account/{name}", to_builtins(copy_of(FIRST, name)), **envelope)
    assert not rig.store.rejected


def test_a_copy_keeps_its_own_age_and_condition():
    rig = Rig()
    for name in "ABC":
        held(rig, name, as_of=rig.time(-3 if name == "B" else 0))
    held(rig, "D", as_of=rig.time(-300))
    for name in "EF":
        held(rig, name, problem="down")
    markdown = rig.markdown()
    assert "As of 09:29:59 EST (3 s ago) or later, unless an account gives its own\n" in markdown
    assert "- Age of D: 5 min\n- Age of E, F: 0 s. Source failing since" in markdown
    assert markdown.count("Source failing") == 1
    rig.wait(2)
    assert "(5 s ago) or later" in rig.markdown()
    held(rig, "A", problem="down")  # which must not pass for the others' condition
    assert "- Age of B: 5 s\n- Age of C: 2 s\n" in rig.markdown()


def test_a_note_that_only_some_have_is_said_once_and_only_of_them():
    note = "Fees of {} are assumed, since the file has none, so the day's P&L may be off."
    notes = {
        "A": note.format("4.00"),
        "B": note.format("4.00"),
        "C": note.format("2.50"),
        "D": None,
    }
    accounts = [structs.replace(FIRST, name=it, note=notes[it], trades=None) for it in notes]
    markdown = snapshot(*accounts).markdown
    assert re.findall(r"Account (.)\.\nNote: (.*)", markdown) == [
        ("A", notes["A"]),
        ("B", "as for A."),
        ("C", "as for A, with other amounts."),
    ]
    assert "each account:" not in markdown


@pytest.mark.parametrize("amounts", [("4.00", "1,202.50"), ("-4.00", "+2.50"), ("$4.00", "$2.50")])
def test_a_note_that_all_have_gives_none_of_them_anothers_amount(amounts):
    accounts = [
        structs.replace(FIRST, name=name, note=f"P&L is after {amount} of costs.")
        for name, amount in zip("AB", amounts, strict=True)
    ]
    line = "Note on each account: P&L is after each account's own amount of costs.\n"
    assert line in snapshot(*accounts).markdown


@pytest.mark.parametrize(
    "change", [{"quantity": 3}, {"type": "stop_limit", "price": 4727}, {"is_waiting": True}]
)
def test_orders_are_listed_unless_the_position_says_all_of_them(change):
    assert "Working orders (2): only those above" in snapshot(FIRST).markdown
    orders = [structs.replace(FIRST.orders[0], **change), FIRST.orders[1]]
    assert (
        "Working orders (2):\n  - Sell" in snapshot(structs.replace(FIRST, orders=orders)).markdown
    )
