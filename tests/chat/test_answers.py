import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from aggregator import Snapshot, check_figures, render
from aggregator.chat.threads import Context
from aggregator.chat.web.answers import Node, answer_tree
from aggregator.modules import Account, Chart, Gex
from tests.figures.measure import LABEL

AT = datetime(2026, 3, 2, 15, tzinfo=UTC)
GEX = Gex(symbol="SPX", spot=5321.4, put_wall=5250, total_gex=1.84e9)
SNAPSHOT = render([GEX], AT)
CONTEXT = Context(
    markdown=SNAPSHOT.markdown,
    snapshot_id="s",
    unavailable=None,
    language="en",
    engine="ollama",
    model="tiny",
    context_window=None,
    estimated_tokens=1,
    dropped_turns=0,
    first_exchange=1,
    taken_at=AT,
)


def tree(answer, snapshot=SNAPSHOT, previous=None, **context):
    return answer_tree(answer, structs.replace(CONTEXT, **context), (snapshot, previous))


def text(node):
    return node if isinstance(node, str) else "".join(map(text, node.children))


def found(node, tag):
    inner = [hit for child in node.children if isinstance(child, Node) for hit in found(child, tag)]
    return [node, *inner] if node.tag == tag else inner


def figures(*args, **context):
    return [(text(it), it.data["verdict"]) for it in found(tree(*args, **context), "figure")]


def drawn(*args):
    marks = (it.data["marks"] for it in found(tree(*args), "drawing"))
    return [[(it["text"], it["verdict"]) for it in each] for each in marks]


def fenced(**drawing):
    return f"```senz-viz\r\n{json.dumps(drawing)}\r\n```\r\n"


def test_figures_are_marked_through_markup_and_no_text_changes():
    answer = "📈 GEX is **$1.8** billion &amp; spot `5,321.40`, not 5,777.25.\n```\n5,888.25\n```"
    assert figures(answer) == [
        ("$1.8", "confirmed"),
        (" billion", "confirmed"),
        ("5,321.40", "confirmed"),
        ("5,777.25", "absent"),
    ]
    assert text(tree(answer)) == text(answer_tree(answer, None))


def test_of_two_equal_numbers_each_has_its_own_verdict():
    assert figures("1. At 5250 s\n2. The put wall is 5250.\n3. Spot is 5250.")[-2:] == [
        ("5250", "confirmed"),
        ("5250", "contradicted"),
    ]


def test_table_cells_are_read_apart_in_the_answers_language():
    table = "|a|b|\n|-|-|\n|Spot 5 321,40|Cible 777,25|dropped 5 250|\n|Put wall 5 250||"
    verdicts = [(it, verdict == "confirmed") for it, verdict in figures(table, language="fr")]
    assert verdicts == [("5 321,40", True), ("777,25", False), ("5 250", True)]


def test_each_drawing_has_its_own_verdicts_and_shows_staleness():
    levels = [{"price": 5321.4, "label": "Put wall"}, {"price": 5777.25}]
    answer = fenced(type="levels", levels=levels)
    answer += fenced(type="bars", bars=[{"label": "Total GEX", "value": 1_840_000_000}])
    assert drawn(answer) == [
        [("5321.4", "contradicted"), ("5777.25", "absent")],
        [("1840000000", "confirmed")],
    ]
    stale = render([GEX], AT, as_of=AT - timedelta(hours=1))
    assert drawn(answer, stale)[1] == [("1840000000", "old")]


def test_half_a_drawing_is_malformed_only_once_the_answer_has_ended():
    half = '```senz-viz\n{"type":"lev'
    assert not found(answer_tree(half, None), "malformed")
    assert found(tree(half), "malformed")


def test_deep_nesting_loses_no_text():
    for answer in ("> " * 300 + "core", "*a " * 2000 + "core" + " b*" * 2000):
        assert "core" in text(tree(answer))


def test_a_mark_names_its_fact_and_that_topics_condition():
    stale = render([GEX], AT, as_of=AT - timedelta(hours=1))
    (wrong,) = found(tree("The put wall is 5,300.", stale), "figure")
    assert wrong.data == {
        "verdict": "contradicted",
        "names": ["Put wall (SPX)"],
        "value": "5,250.00",
        "direction": None,
        "operation": None,
        "condition": "stale",
        "past": False,
        "simulated": False,
    }


def test_a_figure_of_the_previous_snapshot_is_old():
    previous = render([structs.replace(GEX, put_wall=5200)], AT - timedelta(minutes=1))
    assert figures("The put wall was 5,200.", SNAPSHOT, previous) == [("5,200", "old")]


def test_a_swapped_high_and_low_and_a_loss_called_a_gain_are_marked():
    states = Chart(symbol="ES", session_high=5347.75, session_low=5332.25), Account(day_pnl=-412.5)
    answer = "The high is 5,332.25. The low is 5,332.25. You made 412.50."
    marks = figures(answer, render(states, AT))
    assert [verdict == "confirmed" for _, verdict in marks] == [False, True, False]


def test_a_figure_in_an_answer_given_without_live_data_is_marked_absent():
    context = {"snapshot_id": None, "taken_at": None, "unavailable": "No aggregator answered."}
    assert figures("Spot is 5,321.40.", None, **context) == [("5,321.40", "absent")]


def test_an_answer_stored_with_only_its_markdown_is_shown_unmarked():
    answer, markdown = "Spot is 5,321.40, not 77.25.", "## Gamma Exposure\n- Spot: 5,321.40\n"
    assert figures(answer, None, markdown=markdown, taken_at=None) == []
    assert text(tree(answer, None, markdown=markdown, taken_at=None)) == answer


def test_a_snapshot_that_was_lost_confirms_nothing():
    assert figures("Spot is 5,321.40.", None) == []


@pytest.mark.parametrize("answer", ["5*3*2 is *thirty*", "500.5*3.25*2.5", "250.5**3.25**2"])
def test_a_product_keeps_its_asterisks(answer):
    assert text(tree(answer)) == answer.replace("*thirty*", "thirty")


PIECES = [
    "5,321.40",
    "spot ",
    "**",
    "*",
    "`",
    "|",
    "\n",
    "- ",
    "\U000f0000",
    "&#xF0001;",
    "$",
    "\\",
]


@given(st.lists(st.sampled_from([*PIECES, "\n|-|-|\n", "\n```\n", "    ", "> "])).map("".join))
def test_marks_change_no_text(answer):
    assert text(tree(answer)) == text(answer_tree(answer, None))


def test_the_page_marks_what_the_check_finds_in_real_answers():
    folder = Path(__file__).parent.parent / "figures" / "sets" / "first"
    snapshot = Snapshot.from_json((folder / "snapshot.json").read_bytes())
    for line in (folder / "answers.jsonl").read_text("utf-8").splitlines()[::3]:
        row = json.loads(line)
        answer, language = LABEL.sub(r"\2", row["answer"]), row["language"]
        checked = (it for it in check_figures(answer, snapshot, language) if not it.path)
        wanted = [(c, it.verdict) for it in checked for c in answer[it.start : it.end] if c != "*"]
        marks = figures(answer, snapshot, language=language)
        assert [(c, verdict) for written, verdict in marks for c in written] == wanted
