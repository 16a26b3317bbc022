"""Green needs the value and its meaning. Each figure is marked ⟦verdict|text⟧."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from aggregator import AggregatorError, Fact, Module, Snapshot, State, changes, render
from aggregator.cli.check import command
from aggregator.figures import check_figures
from aggregator.modules import (
    Account,
    Calendar,
    Chart,
    Event,
    Gex,
    Headline,
    News,
    Panel,
    Position,
    RoundTrip,
)
from tests.figures.measure import LABEL, TARGETS, measure, outcomes, share

SETS = Path(__file__).parent / "sets"
RELEASED = Snapshot.from_json((SETS / "first" / "snapshot.json").read_bytes())
TODAYS = Snapshot.from_json((SETS / "tuning" / "es-nq-prop.snapshot.json").read_bytes())
AT = datetime(2026, 3, 2, 15, tzinfo=UTC)
HOUR = timedelta(hours=1)


def holds(labelled, snapshot=RELEASED, language="en", **more):
    found = list(outcomes(labelled, lambda it: check_figures(it, snapshot, language, **more)))
    assert [(it.verdict, it.around) for it in found if it.kind != it.verdict] == []
    return [it.figure for it in found]


def changed(snapshot, topic, problem=None, **fields):
    data = json.loads(snapshot.to_json())
    data["topics"][topic] |= fields
    data["problems"] = {topic: {"text": problem, "since": AT.isoformat()}} if problem else {}
    return Snapshot.from_json(json.dumps(data))


@pytest.mark.parametrize("name", [it.name for it in sorted(SETS.iterdir()) if it.is_dir()])
def test_the_targets_hold_on_the_labelled_answers(name):
    found = measure(SETS / name)
    for title, (kinds, verdicts, least, most) in TARGETS.items():
        count, total = share(found, kinds, verdicts)
        if least and name in ("first", "tuning", "second"):  # their desks are simpler
            least = 0.65
        assert least * total <= count <= most * total, title
    assert len(found) >= 24


@pytest.mark.parametrize(
    "labelled",
    [
        # The label, whatever ordinary words stand beside it.
        "The put wall is currently ⟦contradicted|6,150⟧. Your balance is ⟦contradicted|$31.7M⟧.",
        "Support at ⟦unlabelled|6,136⟧, then ⟦absent|6,111.25⟧.",
        "PDH ⟦confirmed|6,171.25⟧, ONL ⟦confirmed|6,134.25⟧, HOD ⟦contradicted|6,163⟧.",
        "The London low is ⟦unlabelled|6,118.50⟧ and VWAP isn't ⟦unlabelled|6,137.42⟧.",
        "The high and low are ⟦unlabelled|6,157.75⟧ and ⟦unlabelled|6,118.50⟧.",
        "The value area runs from ⟦confirmed|6,125.25⟧ to ⟦contradicted|6,140.50⟧.",
        "The 09:55 bar's high was ⟦contradicted|6,157.75⟧, and its low ⟦confirmed|6,118.50⟧.",
        # The symbol or event.
        "The flip is at ⟦old|6,087⟧ in SPX (⟦old|6,133⟧ in ES).",
        "On your ES chart the call wall is ⟦contradicted|6,150⟧.",
        "NQ's RSI is ⟦contradicted|38.6⟧. AAPL is trading at ⟦unlabelled|6,129.75⟧.",
        "ES is at ⟦contradicted|6,151.25⟧. ES was at ⟦old|6,151.25⟧ then.",
        "ISM is forecast at ⟦contradicted|71.8⟧ (prior ⟦confirmed|48.7⟧).",
        # The unit, sign and direction.
        "Your balance is ⟦absent|€48,736.40⟧, and ES is ⟦absent|7.67%⟧ below VWAP.",
        "You made ⟦contradicted|$842.60⟧ today. Your P&L is ⟦unlabelled|$842.60⟧.",
        "You are down ⟦old|$842.60⟧, and short ⟦contradicted|2⟧ ES.",
        "ES is ⟦confirmed|7.67⟧ below VWAP, ⟦contradicted|10.75 points⟧ above the POC.",
        "On ES, VWAP is ⟦confirmed|7.67⟧ above the price.",
        "ES regained VWAP and sits ⟦unlabelled|7.67 points⟧ higher.",
        # What may be true of something else is no contradiction.
        "Your entry is just under VWAP at ⟦unlabelled|6,136⟧.",
        "Bar by bar, delta is ⟦unlabelled|+1,345⟧.",
        "ES holds up worse than NQ: its RSI is ⟦unlabelled|38.6⟧.",
        # Structure.
        "ES: ⟦confirmed|6,171.25⟧ PDH · ⟦confirmed|6,163⟧ ONH · ⟦confirmed|6,137.42⟧ VWAP",
        "| | VWAP | POC |\n|-|-|-|\n| NQ | ⟦confirmed|22,381.16⟧ | ⟦contradicted|6,140.50⟧ |",
        "Level | ES | NQ\n---|---|---\nVAH | ⟦contradicted|22,448.50⟧ | ⟦confirmed|22,448.50⟧",
        "## NQ\n- RSI: ⟦confirmed|42.3⟧\n\n## ES\n- RSI: ⟦contradicted|42.3⟧",
        "- Overnight:\n  - High: ⟦confirmed|6,163⟧\n  - Low: ⟦unlabelled|6,118.50⟧",
        "⟦confirmed|6,125.25⟧ (VAL) and **⟦contradicted|6,121⟧** – today's low",
        "> P&amp;L today: ⟦old|-\\$842.60⟧\r\n\r\n📈 VWAP `⟦confirmed|6,137.42⟧`",
        # Code is not read.
        "```\nVWAP 6,137.42\n```\n\n    POC 1,234.50\n\n~~~python\nx = 1234.5",
        # A headline's number is in the snapshot, but is no fact.
        "Veltrix fell ⟦unlabelled|6.4%⟧, not ⟦absent|6.9%⟧.",
        # Held, but never shown: an old bar, and a minor release.
        "The 09:35 bar's high was ⟦absent|6,156.25⟧. Claims came in at ⟦absent|231K⟧.",
    ],
)
def test_verdicts(labelled):
    holds(labelled)


def test_a_figure_carries_what_a_tooltip_needs():
    wrong, held, total = holds(
        "SPX's put wall is ⟦contradicted|6,150⟧. Support is at ⟦unlabelled|6,136⟧."
        " That leaves you at ⟦unlabelled|-$1,133.10⟧."
    )
    assert (wrong.fact.id, wrong.value, wrong.condition) == ("put_wall", "6,050.00", "stale")
    assert (held.fact.label, held.fact.about) == ("Average price", "SIM204 ES")
    assert (total.operation, [it.id for it in total.terms]) == ("sum", ["day_pnl", "open_pnl"])


def test_each_account_has_its_own_figures():
    holds(
        "Apex has ⟦confirmed|$3,277.40⟧ of room to the daily limit."
        " TOPSTEP-50K's balance is ⟦contradicted|$153,926.80⟧.",
        TODAYS,
    )


@pytest.mark.parametrize(
    ("fields", "condition"),
    [
        ({"stale": True}, "stale"),
        ({"publisher": "silent"}, "silent"),
        ({"rejection": "last_price: not a number"}, "refused"),
        ({"problem": "no answer"}, "failing"),
    ],
)
def test_amber_follows_the_condition_of_the_very_key(fields, condition):
    drawn = '{"type":"levels","levels":[{"price":⟦old|22381.16⟧,"label":"NQ VWAP"}]}'
    figures = holds(
        f"NQ is at ⟦old|22,338.50⟧ and ES at ⟦confirmed|6,129.75⟧.\n```senz-viz\n{drawn}\n```",
        changed(RELEASED, "chart/NQ", **fields),
    )
    assert [it.condition for it in figures] == [condition, "fresh", condition]


def test_one_stale_feed_leaves_the_others_fresh():
    states = {}
    for key, title, size in (("a", "CPI", "0.3%"), ("b", "GDP", "2.1%")):
        states[f"calendar/{key}"] = Calendar(
            events=(Event(title=title, at=AT + HOUR, forecast=size),)
        )
        states[f"news/{key}"] = News(headlines=(Headline(title=f"Up 7{size}", published_at=AT),))
    snapshot = changed(changed(render(states, AT), "calendar/a", stale=True), "news/a", stale=True)
    figures = holds(
        "CPI is forecast at ⟦old|0.3%⟧. GDP is forecast at ⟦confirmed|2.1%⟧."
        " One says ⟦unlabelled|70.3%⟧, one ⟦unlabelled|72.1%⟧.",
        snapshot,
    )
    assert [it.condition for it in figures] == ["stale", "fresh"] * 2


def test_a_sum_is_no_fresher_than_its_accounts():
    holds("The total balance is ⟦confirmed|$205,211.40⟧.", TODAYS)
    for topic in (name for name in TODAYS.topics if name.startswith("account")):
        holds("The total balance is ⟦old|$205,211.40⟧.", changed(TODAYS, topic, stale=True))


def test_what_was_held_but_not_shown_is_true_but_no_detail_of_it_matches():
    charts = {
        f"chart/{it}": Chart(symbol=it, last_price=100.25) for it in ("AA", "BB", "CC", "DD", "EE")
    }
    holds("DD is at ⟦confirmed|100.25⟧. EE is at ⟦confirmed|100.25⟧.", render(charts, AT))

    levels = {f"R{n}": 100.5 + n for n in range(1, 14)}
    chart = Chart(symbol="AA", last_price=100, session_high=113.5, levels=levels)
    holds("R12 is ⟦confirmed|112.50⟧. R13 is ⟦confirmed|113.50⟧.", render([chart], AT))

    headlines = [Headline(title=f"Up {n}.5%", published_at=AT - n * HOUR / 9) for n in range(7)]
    feeds = {"news/a": News(headlines=headlines[:4]), "news/b": News(headlines=headlines[4:])}
    holds("⟦unlabelled|5.5%⟧, ⟦absent|6.5%⟧", render(feeds, AT))

    events = [
        Event(title=it, at=AT + n * HOUR, forecast="0.3%")
        for n, it in enumerate(("A", "B", "C", "D", "E", "CPI", "GDP"), 1)
    ]
    feeds = {"calendar/a": Calendar(events=events[:4]), "calendar/b": Calendar(events=events[4:])}
    holds("CPI forecast: ⟦confirmed|0.3%⟧. GDP forecast: ⟦unlabelled|0.3%⟧.", render(feeds, AT))

    trip = RoundTrip(symbol="ES", quantity=1, closed_at=AT, exit_price=5001.25, pnl=5)
    held = Position(symbol="ES", quantity=1, avg_price=5001.25)
    account = Account(trades=(trip,), positions=(held,))
    holds("Your exit was ⟦confirmed|5,001.25⟧.", render([account], AT))
    holds("Your exit was ⟦unlabelled|5,001.25⟧.", render([account], AT, detail="brief"))


def test_an_earlier_value_is_never_green():
    before = render([Chart(symbol="ES", last_price=5000.25, vwap=4990.5)], AT - HOUR)
    after = render([Chart(symbol="ES", last_price=5012.75, vwap=4990.5)], AT)
    answer = "ES is at ⟦{}|5,000.25⟧. VWAP is ⟦confirmed|4,990.50⟧. That is ⟦{}|+12.50⟧ in an hour."
    holds(answer.format("contradicted", "absent"), after)
    holds(answer.format("contradicted", "unlabelled"), after, previous=before)
    answer = answer.replace("ES is at", "The last price was")
    figures = holds(answer.format("old", "unlabelled"), after, previous=before)
    assert [it.is_past for it in figures] == [True, False, False]
    since = structs.replace(after, markdown=after.markdown + changes(before, after).markdown)
    holds(answer.format("unlabelled", "unlabelled"), since)
    (figure,) = holds("ES is at ⟦old|5,012.75⟧.", structs.replace(after, past=True))
    assert figure.is_past


def test_another_packages_module_is_checked_by_its_labels():
    class Breadth(State, frozen=True, kw_only=True):
        advancing: int
        declining: int

    def facts(state, view):
        yield Fact("up", "Advancing", state.advancing, "stocks", "NYSE")
        yield Fact("down", "Declining", state.declining, "stocks", "NYSE")
        yield Fact("share", "Share advancing", 0.6, "fraction", "NYSE")

    module = Module("breadth", "Breadth", Breadth, 60, facts=facts)
    panel = Panel(title="Plan", values={"Fib 61.8": 95.5, "52-week high": 212.25}, note="Was 3.75.")
    snapshot = render([Breadth(advancing=1800, declining=1200), panel], AT, modules=[module])
    holds(
        "NYSE has ⟦confirmed|1,800⟧ advancing. Declining: ⟦contradicted|1,800⟧."
        " The share advancing is ⟦confirmed|60%⟧. Fib 61.8 is ⟦confirmed|95.50⟧."
        " Your plan's 52-week high is ⟦confirmed|212.25⟧. The high is ⟦unlabelled|212.25⟧."
        " The note says ⟦unlabelled|3.75⟧.",
        snapshot,
    )


@pytest.mark.parametrize(
    "drawing",
    [
        '"levels","title":"ES","levels":[{"price":⟦confirmed|6129.75⟧,"kind":"price"},'
        '{"label":"Put wall","price":⟦contradicted|6050⟧},{"price":⟦unlabelled|6121⟧},'
        '{"price":⟦absent|6001.5⟧,"label":"VWAP \\u0398 band"}]',
        '"candles","candles":[{"label":"09:55","open":⟦confirmed|6127.5⟧,"low":⟦confirmed|6118.5⟧,'
        '"high":⟦contradicted|6133⟧,"close":⟦confirmed|6123.75⟧}]',
        '"bars","title":"Premium","bars":[{"label":"Calls","value":⟦confirmed|3.17e7⟧},'
        '{"label":"Puts","value":⟦contradicted|31700000⟧},'
        '{"label":"ES delta","value":⟦contradicted|6892⟧}]',
        '"profile","rows":[{"price":⟦unlabelled|6140.5⟧,"volume":⟦absent|91234⟧}]',
        '"levels","levels":[{"price":6129.75',
    ],
)
def test_a_drawing_is_read_by_its_own_labels(drawing):
    holds(f'- See:\n  ```senz-viz\n  {{"type":{drawing}}}\n  ```')


def test_a_drawn_figure_has_its_path():
    levels = '{"price":7,"price":1.5,"x":[{"y":2}]},{"price":2.5,"label":"9.25"}'
    drawing = f'{{"type":"levels","levels":[{levels}]}}'
    assert [it.path for it in check_figures(f"```senz-viz\n{drawing}\n```", RELEASED)] == [
        ("levels", 0, "price"),
        ("levels", 1, "price"),
        ("levels", 1, "label"),
    ]


PIECES = [
    *"()|-*:,.\n>#`1 ",
    "|-|\n",
    "6,129.75",
    "VWAP",
    "ES",
    "above",
    "- ",
    "```senz-viz\n",
    "&#0;",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_spans_in_order(answer):
    figures = check_figures(answer, SMALL)
    edges = [0, *(edge for figure in figures for edge in (figure.start, figure.end)), len(answer)]
    assert edges == sorted(edges)


SMALL = render([Chart(symbol="ES", last_price=6129.75, vwap=6137.5)], AT)


def test_an_answer_past_the_limit_is_refused():
    with pytest.raises(AggregatorError, match="500,000 characters"):
        check_figures(" " * 500_001, SMALL)
    with pytest.raises(AggregatorError, match="5,000 numbers"):
        check_figures("1.5. " * 5_001, SMALL)


def test_the_command(tmp_path):
    saved, answer = tmp_path / "snapshot.json", tmp_path / "answer.md"
    saved.write_bytes(SMALL.to_json())
    source = LABEL.sub(r"\2", "\ufeff# 📈\r\nES cote 6 129,75.\r\nVWAP : 6 173,50\r\n")
    answer.write_bytes(source.encode())

    def run(*more):
        return CliRunner().invoke(command, [str(answer), "--snapshot", str(saved), *more])

    listed = json.loads(run("--json", "--language", "fr", "--previous", str(saved)).output)
    assert [
        (source[it["start"] : it["end"]], it["verdict"], it["fact"]["id"]) for it in listed
    ] == [
        ("6 129,75", "confirmed", "last_price"),
        ("6 173,50", "contradicted", "vwap"),
    ]
    assert run().output.splitlines()[1].split(None, 3)[3] == "contradicted  VWAP (ES): 6,137.50"
    saved.write_text("{}")
    assert "snapshot.json: Not a snapshot" in str(run().exception)


def test_a_change_is_not_confirmed_by_a_distance_of_the_same_size():
    at = datetime(2026, 3, 10, 14, 32, tzinfo=UTC)
    before, after = (
        render([Gex(symbol="SPX", spot=5330, zero_gamma=it)], at) for it in (5290, 5310)
    )
    answer = "Zero gamma is up 20.00. Spot is 20.00 above zero gamma."
    found = check_figures(answer, after, previous=before)
    assert [it.verdict for it in found] == ["unlabelled", "confirmed"]
