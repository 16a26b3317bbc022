"""Numbers in every style."""

import re
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aggregator import Snapshot, check_figures, render, text
from aggregator.modules import Chart, Gex, Headline, News, Panel

DATA = Path(__file__).parent / "sets"
SNAPSHOT = Snapshot.from_json((DATA / "snapshot.json").read_bytes())
AT = SNAPSHOT.taken_at
SCALES = (1, 100, 1e-6, 1e-9)
LANGUAGES = ("en", "fr", "es", "it", "zh-Hans", "ru", "ar")
# {figure|?} is a number of the snapshot under a name that it does not have, which is unlabelled.
LABEL = re.compile(r"\{([^|}]+)(?:\|([^}]+))?\}")


def is_on_line(fact, words):
    """Whether a line with these words has the fact's number."""
    written = (
        [f"{abs(fact.value) * scale:,.2f}".rstrip("0").rstrip(".") for scale in SCALES]
        if not isinstance(fact.value, str)
        else [fact.value]
    )
    lines = [line for line in SNAPSHOT.markdown.splitlines() if words and words in line]
    return any(number in line for line in lines for number in written)


def outcomes(labelled, language, snapshot=SNAPSHOT):
    """What became of each labelled figure, and of any other number that was returned."""
    answer = LABEL.sub(r"\1", labelled)
    figures = check_figures(answer, snapshot, language)
    for label in LABEL.finditer(labelled):
        start = len(LABEL.sub(r"\1", labelled[: label.start()]))
        found = [f for f in figures if f.start < start + len(label[1]) and start < f.end]
        figures = [figure for figure in figures if figure not in found]
        if not found:
            outcome = "passed over"
        elif found[0].verdict in ("contradicted", "absent"):
            outcome = "marked"
        elif found[0].verdict == "unlabelled":
            outcome = "neutral" if label[2] in (None, "?") else "matched"
        else:
            outcome = (
                "matched"
                if label[2] and (snapshot is not SNAPSHOT or is_on_line(found[0].fact, label[2]))
                else "on another line"
            )
        kind = {None: "altered", "?": "unnamed"}.get(label[2], "correct")
        yield f"{kind}, {outcome}", label[1]
    for figure in figures:
        if figure.verdict == "confirmed" and figure.fact.unit in ("contracts", "trades"):
            continue  # a small count
        yield "no price, returned", answer[figure.start : figure.end]


def mistakes(*args):
    right = ("correct, matched", "altered, marked", "unnamed, neutral")
    return [pair for pair in outcomes(*args) if pair[0] not in right]


def chart(**fields):
    return Chart(symbol="X", **fields)


def sentences(name):
    lines = (DATA / name).read_text("utf-8").splitlines()
    return [tuple(line.split(" ", 1)) for line in lines if not line.startswith("#")]


@pytest.mark.parametrize("interface", [None, "en", "fr"], ids=["own language", "en", "fr"])
@pytest.mark.parametrize(("name", "least_marked"), [("tuning.txt", 1), ("held-out.txt", 0.9)])
def test_labelled_set(name, least_marked, interface):
    labelled = sentences(name)
    assert {language for language, _ in labelled} == set(LANGUAGES)
    results = [pair for code, line in labelled for pair in outcomes(line, interface or code)]
    counts = Counter(outcome for outcome, _ in results)
    print(name, dict(counts))
    allowed = ("correct, matched", "altered")
    assert [pair for pair in results if not pair[0].startswith(allowed)] == []
    altered = len(results) - counts["correct, matched"]
    assert counts["altered, marked"] >= least_marked * altered


@pytest.mark.parametrize(
    "answer",
    [
        "At 07:10:35, 7h40 or 7.40 am on 2026-12-25, 12/25/2026, 25.12.2026 or December 25, 2026.",
        "1. First\n2. Second\n## 1.2 Third",
        "ESZ6, 6B, 6EH7, 0DTE, SIM101, SPXW270108P05250000 and the S&P 500 or Nasdaq-100.",
        "The 200-day average, EMA 200, SMA(100), the 200 EMA and RSI(14), on 15m or 144 tick bars.",
        "In 120 minutes, or 1.5 hours.",
        "200日均线, 2026年, за 200 дней, sur 200 périodes.",
        "See https://example.com/5326.50/a",
        "9" * 5000,
    ],
)
def test_other_numbers_are_not_returned(answer):
    assert check_figures(answer, SNAPSHOT, "en") == []


@pytest.mark.parametrize(
    "labelled",
    [
        # Times, dates, codes and counts vouch for no price.
        "Levels: {$2,026}, {$101}, {7.10}, {$29}, {$500}, {$800}, {12|?} points, {600.25}.",
        # Rounding, but neither cutting off nor added digits.
        "Zero gamma is {5,303.9|Zero gamma}, {5,304|Zero gamma}, {5,303} or {5,303.90} in ES.",
        "GEX is {$1.843B}, {$1,840,000,000|GEX}, {1840M|GEX}, {$2B} or about {$2B|GEX}.",
        "The balance is about {$52,000|Balance}. The balance is {$52,000}.",
        "The call wall is near {5,300}.",
        # Units and signs.
        "It moved {11.6} points, {1.62%} or {$60}.",
        "P&L {-$475|Long}, {$-475|Long}, {−475|Long}, {$475|Long}, {+475.00|?}, a {$475} profit.",
        "GEX is negative at {$1.84B}.",
        "Spot is {-87.50|Call wall} from it, in the {5,250|Put wall}-{5,400|Call wall} range.",
        "Premium: {$18.4M|Premium}–{$23.9M|Premium}.",
        "The ratio is {1,620}.",
        # The label picks the line, and a name takes no other figure's value.
        "The put wall is {5,250|Put wall}. The biggest trade's strike is {5,250|Biggest}.",
        "Spot is {0.4%|?} above zero gamma.",
        "Core CPI was {0.3%|Core CPI}.",
        "VWAP is {5,329|VWAP}. VWAP: {5,331.00}. **POC** is at {5,329.50|?}.",
        "ES is above the put wall at {5,326.50|Last price}.",
        "The {5,400|Call wall} call wall and {5,250|Put wall} put wall.",
        "The last price is {2.76|VWAP} below VWAP.",
        "Between the {5,250|Put} put wall and {5,322|low}.",
        "Strikes [{5250|5,250},{5400|5,400}], or the {5400|5,400}C.",
    ],
)
def test_rules(labelled):
    assert mistakes(labelled, "en") == []


@pytest.mark.parametrize(
    ("state", "language", "labelled"),
    [
        (chart(indicators={"EMA 200": 5310.2}), "en", "EMA 200 is {5,310.20|EMA}, not {$200}."),
        (
            chart(levels={"Fib 61.8": 95.5}),
            "en",
            "The {61.8%|?} level is {95.5|Fib}, not {$61.80|?}.",
        ),
        (
            chart(last_price=1.085),
            "fr",
            "Le cours est {1,085|Last}, soit {1.085|Last}, pas {1,086}.",
        ),
        (chart(last_price=1.08525), "es", "Cotiza a {1,085|Last} o {1,0853|Last}, no {1,0858}."),
        (chart(last_price=2026.25), "en", "In 2026 it rose. Last price: {2026|Last}."),
        (
            Gex(symbol="X", put_wall=95),
            "en",
            "The put wall is {95|Put wall}. The put wall is {90}.",
        ),
        (chart(last_price=-37.63), "en", "It fell to {-37.63|Last}, not {+37.63}."),
        (Gex(symbol="X", total_gex=-1.84e9), "en", "GEX is {-$1.8B|GEX}, not {+$1.8B}."),
        (
            News(headlines=[Headline(title="Dow falls 500 points", published_at=AT)]),
            "en",
            "It fell {500|Dow} points.",
        ),
        (chart(), "en", "ES is at {5,326.50}."),
    ],
)
def test_other_snapshots(state, language, labelled):
    assert mistakes(labelled, language, render([state], AT)) == []


def test_a_figure_is_its_span_and_its_fact():
    answer = "📈 بلغ -$1,225 ثم ١٫٨ مليار."
    figures = check_figures(answer, SNAPSHOT, "ar")
    assert [(answer[figure.start : figure.end], figure.value) for figure in figures] == [
        ("-$1,225", ""),
        ("١٫٨ مليار", "$1.84B"),
    ]


@given(st.integers(1, 10**9), st.sampled_from([",.", ".,", " ,", "\u202f,", "'."]))
def test_any_price_matches_in_any_format_and_one_cent_more_does_not(cents, separators):
    snapshot = render([chart(last_price=cents / 100)], AT)
    for offset, verdicts in ((0, {"confirmed"}), (1, {"contradicted", "absent"})):
        written = text.price((cents + offset) / 100).translate(str.maketrans(",.", separators))
        (figure,) = check_figures(f"Prix : {written}.", snapshot, "fr")
        assert figure.verdict in verdicts


PIECES = st.sampled_from([*"0159٥.,' -+$%:BmM万亿\n", "000", "VWAP", " mil millones"])


@given(st.lists(PIECES, max_size=40).map("".join), st.sampled_from(LANGUAGES))
def test_spans_are_in_order_and_apart_whatever_the_text(answer, language):
    figures = check_figures(answer, render([Panel(title="A", values={"a": answer})], AT), language)
    edges = [0, *(edge for figure in figures for edge in (figure.start, figure.end)), len(answer)]
    assert edges == sorted(edges)
