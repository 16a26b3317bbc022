"""Drawings and tables in real Chromium, in a panel of 360 pixels."""

import re
from datetime import UTC, datetime
from itertools import combinations, pairwise

import pytest
from msgspec import structs
from playwright.sync_api import expect

from aggregator.chat.threads import Threads
from tests.chat.browsing import ask, finished
from tests.chat.fake_protocols import Calls
from tests.chat.test_named_lookups import demo_states
from tests.chat.test_page_reading import TEXTS, Chat, fenced, overlap

BOXES = "all => all.map((it) => it.getBoundingClientRect().toJSON())"
FAR = [{"price": 6947.33, "label": "Call wall"}, {"price": 6796, "label": "Put wall"}]
# Shows `count` candles with the modules alone, as another view would.
CANDLES = """async (count) => {
  const { frame } = await import("./frame.js");
  const { drawCandles } = await import("./candles.js");
  const candles = Array.from({ length: count }, (_, n) =>
    ({ label: `#${n}`, open: 100 + n, high: 103 + n, low: 99 + n, close: 101.5 + n }));
  if (!self.chart) {
    self.chart = frame({ dir: "ltr", language: "en", places: 2 });
    document.getElementById("exchanges").append(self.chart);
  }
  self.chart.show((sheet) => drawCandles(sheet, { candles }));
  self.chart.fit(self.chart.clientWidth);
}"""


@pytest.fixture
def panel(page, engine):
    panel = Chat(page, engine)
    panel.resize(360)
    return panel


def boxes(locator):
    return locator.evaluate_all(BOXES)


def words(drawing):
    return [re.sub(r"\s", " ", it) for it in drawing.locator("svg text").all_text_contents()]


def test_neither_a_far_level_nor_uneven_prices_squash_a_drawing(panel):
    even = [{"price": 6870 + n / 4, "volume": 900 + 130 * n} for n in range(13)]
    uneven = [{"price": it, "volume": 5400} for it in (6884.25, 6878.5, 6878.25, 6866, 6438.5)]
    candles = [{"open": 6870, "high": 6874, "low": 6869, "close": 6872}] * 5
    panel.ask(
        fenced(type="profile", rows=even, levels=FAR)
        + fenced(type="profile", rows=uneven, levels=FAR[:1])
        + fenced(type="candles", candles=candles, levels=FAR)
    )
    *profiles, chart = panel.answer.locator(".drawing").all()
    for profile, rows in zip(profiles, (even, uneven), strict=True):
        bars = boxes(profile.locator(".volume"))
        assert len(bars) == len(rows)
        assert min(it["height"] for it in bars) >= 14
        assert max(it["width"] for it in bars) >= 120
        assert all(one["bottom"] <= other["top"] for one, other in pairwise(bars))
    assert boxes(chart.locator(".candle"))[0]["height"] >= 190
    assert [it.locator(".break").count() for it in (*profiles, chart)] == [2, 3, 2]


def test_a_near_level_stays_to_scale(panel):
    candles = [{"open": 101, "high": 110, "low": 100, "close": 108}]
    panel.ask(fenced(type="candles", candles=candles, levels=[{"price": 112}, {"price": 105}]))
    (candle,) = boxes(panel.answer.locator(".candle"))
    lines = panel.answer.locator(".level.other path").evaluate_all(
        "all => all.map((it) => it.getPointAtLength(0).y + it.getScreenCTM().f)"
    )
    shares = [(candle["bottom"] - y) / candle["height"] for y in lines]
    assert shares == pytest.approx([1.2, 0.5], abs=0.01)
    expect(panel.answer.locator(".break")).to_have_count(0)


def test_drawings_with_no_range_are_drawn(panel):
    flat = {"open": 5, "high": 5, "low": 5, "close": 5}
    panel.ask(
        "".join(
            fenced(type="candles", candles=[flat], levels=levels)
            + fenced(type="profile", rows=[{"price": 5, "volume": 0}] * 2, levels=levels)
            for levels in ([], [{"price": 5}], FAR)
        )
    )
    expect(panel.answer.locator("svg")).to_have_count(6)
    assert not re.search("NaN|Infinity|undefined", panel.answer.inner_html())


def test_numbers_have_the_separators_of_the_answers_language(panel):
    expected = {
        "fr": ("25 410,75", "1,84 Md"),
        "es": ("25.410,75", "1843,2 M"),
        "it": ("25.410,75", "1,84 M"),  # Mrd or Mld, by the browser's release
        "ru": ("25 410,75", "1,84 млрд"),
        "zh-Hans": ("25,410.75", "18.43亿"),
        "ar": ("25,410.75", "1.84B"),
        "en": ("25,410.75", "1.84B"),
    }
    price = 25410.75
    answer = (
        fenced(type="levels", levels=[{"price": price}])
        + fenced(type="candles", candles=[dict.fromkeys(("open", "high", "low", "close"), price)])
        + fenced(type="profile", rows=[{"price": price, "volume": 1}])
        + fenced(type="footprint", rows=[{"price": price, "bid": 1, "ask": 2}])
        + fenced(type="bars", bars=[{"label": "", "value": it} for it in (price, 1_843_200_000)])
    )
    for language, (digits, large) in expected.items():
        panel.speak(language)
        panel.ask(answer)
        drawings = [words(it) for it in panel.answer.locator(".drawing").all()]
        assert [digits in it for it in drawings] == [True] * 5, language
        assert drawings[-1][-1].startswith(large)
        expect(panel.answer.locator("small").first).to_contain_text(digits)
    panel.speak("fr")  # the answer's own words stay English
    expect(panel.answer.locator("small").first).to_contain_text("données")
    assert words(panel.answer.locator(".drawing").first) == ["25,410.75"]


def test_a_number_has_the_decimals_that_the_model_wrote(panel):
    rows = '[{"price": 5321, "label": "Spot"}, {"price": 5310.50}, {"price": 1.08125}]'
    prints = '[{"price": 7, "bid": 0.1, "ask": 0.3}]'
    panel.ask(
        f'```senz-viz\n{{"type": "levels", "levels": {rows}}}\n```\n'
        f'```senz-viz\n{{"type": "footprint", "rows": {prints}}}\n```'
    )
    levels, footprint = panel.answer.locator(".drawing").all()
    assert words(levels) == ["5,321", "Spot", "5,310.50", "1.08125"]
    assert words(footprint)[-4:] == ["7", "0.1", "0.3", "+0.2"]


@pytest.mark.parametrize("opening", ["Your accounts:", "هذه هي حساباتك:"])
def test_no_table_is_cut_off(panel, opening):
    panel.ask(
        f"{opening}\n\n|Account|Position|Entry|Stop|Open P&L|Room to loss limit|\n|-|-|-|-|-|--:|\n"
        f"|APEX-284113-07|Long 2 ESH7|6,871.25|6,864.00|+$725.00|$1,087.50|\n|{'W' * 60}|||||1|\n\n"
        "|Level|Price|\n|-|-|\n|Call wall|6,947.33|"
    )
    wide, narrow = panel.answer.locator("table").all()
    for width in (360, 1400, 360):
        panel.resize(width)
        for table in (wide, narrow):
            assert table.evaluate("it => it.scrollWidth <= it.clientWidth")
    expect(narrow.locator("th").first).to_be_visible()
    head = wide.locator("td").nth(3).evaluate("it => getComputedStyle(it, '::before').content")
    assert head == '"Stop"'


def test_400_candles_fit_and_are_read_by_keyboard_and_pointer(panel):
    page = panel.page
    page.evaluate(CANDLES, 400)
    chart, readout = page.locator(".drawing"), page.locator(".drawing output")
    candles, texts = boxes(chart.locator(".candle")), chart.locator("svg").evaluate(TEXTS)
    assert len(candles) == 400
    assert 0 < candles[0]["left"] < candles[-1]["right"] - 200 < 160
    assert not any(overlap(one, other, 3) for one, other in combinations(texts, 2))
    assert min(it["size"] for it in texts) >= 12

    chart.focus()
    for key, label in (("End", "#399"), ("ArrowLeft", "#398"), ("PageUp", "#388"), ("Home", "#0")):
        page.keyboard.press(key)
        expect(readout.locator("bdi").first).to_have_text(label)
    page.evaluate(CANDLES, 40)  # new data takes neither the focus nor the place
    page.keyboard.press("ArrowRight")
    expect(readout).to_have_text("#1 O 101.00 H 104.00 L 100.00 C 102.50")
    page.keyboard.press("Tab")
    expect(readout).to_be_empty()
    chart.locator(".candle").nth(20).hover()
    expect(readout.locator("bdi").first).to_have_text("#20")


def test_a_lookup_is_drawn_from_its_stored_result(panel, publish, tmp_path):
    page, states = panel.page, demo_states(datetime.now(UTC))
    for state in states.values():
        publish(state)
    panel.engine.tools = True
    panel.engine.replies = [
        [Calls(("bars", "{}"), ("strikes", "{}"), ("bars", '{"symbol": "<b>CL"}'))],
        [
            fenced(type="lookup", name="bars", levels=[{"price": 5777, "label": "Put wall"}])
            + fenced(type="lookup", name="strikes", title="Gamma")
            + fenced(type="lookup", name="bars", arguments={"symbol": "<b>CL"})
            + fenced(type="lookup", name="strikes", arguments={"symbol": "NDX"})
        ],
    ]
    ask(page)
    candles, gamma, failed, uncalled = finished(page).locator("figure").all()
    threads = Threads(tmp_path)
    plot = threads.read(threads.summaries()[0].name)[0].reply.lookups[0].plot
    expect(candles.locator(".candle")).to_have_count(len(plot.candles))
    expect(candles.locator(".plot-source small")).to_have_text(
        [
            "Simulated data",
            f"{plot.symbol} · {plot.timeframe} · {plot.range}",
            f"Data of {plot.as_of}. When looked up: fresh",
        ]
    )
    expect(candles.locator("svg .mark")).to_have_text(["5,777"])  # only the model's own number

    rows = sorted(states["strikes"].gamma.rows, key=lambda it: -it.strike)
    bars = boxes(gamma.locator("rect"))
    pairs = zip(bars, rows, strict=True)
    widths = [bar["width"] / abs(row.net_gex) for bar, row in pairs if row.net_gex]
    assert widths == pytest.approx([widths[0]] * len(widths), rel=0.02)
    assert bars[-1]["right"] == pytest.approx(bars[0]["left"], abs=0.1)  # puts to the left of zero
    expect(gamma).to_contain_text("SPX · All expiries")
    expect(failed).to_contain_text("this lookup failed.bars symbol=<b>CLNo chart is of")
    expect(uncalled).to_contain_text("did not make this lookup in this answer.strikes symbol=NDX")

    shown = panel.answer.text_content()
    publish(structs.replace(states["strikes"], gamma=states["strikes"].expiries[0].gamma))
    page.reload()
    expect(finished(page).locator(".answer")).to_have_text(shown)
