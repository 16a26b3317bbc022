"""A quarter hour's high never confirms the session's, nor the session's a quarter hour's."""

import pytest

from aggregator import text
from tests.figures.test_meaning import holds
from tests.journal.desk import Desk
from tests.lookups.test_bars import MONDAY, NOW, TODAY, counted, show


@pytest.fixture(scope="module")
def asked(tmp_path_factory):
    with Desk(tmp_path_factory.mktemp("desk") / "journal", NOW) as desk:
        show(desk, counted(MONDAY + TODAY))
        lookups = [
            desk.lookup("bars", start="09:30", end="09:45"),
            desk.lookup("bars", start="london"),
            desk.lookup("bars", start="yesterday"),
        ]
        snapshot = desk.live()
    vwaps = [next(it.value for it in each.facts if it.id.endswith("vwap")) for each in lookups]
    vwaps.append(snapshot.topics["chart"].state.vwap)
    shown = [text.price(round(it, 2)) for it in vwaps]
    assert len(set(shown)) == 4
    return (
        snapshot,
        lookups,
        dict(zip(("quarter", "london", "monday", "session"), shown, strict=True)),
    )


@pytest.mark.parametrize(
    ("question", "labelled"),
    [
        ("", "From 09:30 to 09:45, VWAP was ⟦confirmed|{quarter}⟧."),
        ("", "From 9:30 ET to 9:45 ET, VWAP was ⟦contradicted|{session}⟧."),
        ("", "In the first 15 minutes, VWAP was ⟦confirmed|{quarter}⟧."),
        ("", "Entre 9h30 et 9h45, le VWAP était de ⟦confirmed|{quarter}⟧."),
        ("", "From 09:45 to 10:00, VWAP was ⟦unlabelled|{quarter}⟧."),
        ("", "VWAP is ⟦confirmed|{session}⟧. The session VWAP is ⟦contradicted|{quarter}⟧."),
        (
            "",
            "**09:30–09:45**\n- VWAP: ⟦confirmed|{quarter}⟧\n- Session VWAP: ⟦confirmed|{session}⟧",
        ),
        ("", "In London, VWAP was ⟦confirmed|{london}⟧. Yesterday's VWAP: ⟦confirmed|{monday}⟧."),
        ("", "On Monday, VWAP was ⟦contradicted|{session}⟧."),
        (
            "",
            "| | London | 09:30-09:45 | Session |\n|-|-|-|-|\n"
            "| VWAP | ⟦confirmed|{london}⟧ | ⟦contradicted|{london}⟧ | ⟦confirmed|{session}⟧ |",
        ),
        ("What was VWAP from 9:30 to 9:45?", "VWAP was ⟦confirmed|{quarter}⟧."),
        ("What was VWAP from 9:30 to 9:45?", "VWAP was ⟦contradicted|{session}⟧."),
        ("London, and yesterday?", "In London, VWAP was ⟦confirmed|{london}⟧."),
        ("What was VWAP from 9:30 to 9:45?", "The current VWAP is ⟦unlabelled|{quarter}⟧."),
        ("What was VWAP from 9:30 to 9:45?", "The current VWAP is ⟦confirmed|{session}⟧."),
        ("What was VWAP yesterday?", "Le VWAP actuel est de ⟦unlabelled|{monday}⟧."),
        ("", "In London, VWAP was ⟦confirmed|{london}⟧. Current VWAP: ⟦unlabelled|{london}⟧."),
        ("What was VWAP yesterday?", "At the moment VWAP is ⟦unlabelled|{monday}⟧."),
        ("What was VWAP yesterday?", "VWAP is still ⟦unlabelled|{monday}⟧."),
        ("What was VWAP yesterday?", "The latest VWAP is ⟦unlabelled|{monday}⟧."),
        ("What was VWAP in London?", "VWAP is now ⟦confirmed|{session}⟧."),
    ],
)
def test_verdicts(asked, question, labelled):
    snapshot, lookups, vwaps = asked
    holds(labelled.format(**vwaps), snapshot, lookups=lookups, question=question)


def test_a_range_that_was_looked_up_but_is_not_named_leaves_the_figure_neutral(asked):
    snapshot, lookups, vwaps = asked
    for labelled in (
        "VWAP was ⟦unlabelled|{quarter}⟧. VWAP was ⟦unlabelled|{session}⟧.",
        "VWAP is ⟦confirmed|{session}⟧. VWAP is ⟦contradicted|{quarter}⟧.",
    ):
        holds(labelled.format(**vwaps), snapshot, lookups=lookups[:1], question="And at the start?")
