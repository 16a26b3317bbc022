"""How answers read in real Chromium. Every check is of positions, so any fonts will do."""

import json
import re
import shutil
import subprocess
from itertools import combinations, pairwise
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from aggregator.chat import web
from aggregator.chat.settings import ChatSettings, save_settings
from aggregator.modules import Gex
from aggregator.modules.registry import Registry
from tests.chat.fake_engine import HOLD, FakeEngine
from tests.support import COMMAND, PATIENCE_S, Process, Served, require

# The box of each character of the first `words` in an element.
BOXES = """(element, words) => {
  const [places, walker] = [[], document.createTreeWalker(element, NodeFilter.SHOW_TEXT)];
  for (let node; (node = walker.nextNode()); ) {
    for (let at = 0; at < node.length; at++) places.push([node, at]);
  }
  const start = element.textContent.indexOf(words);
  if (start < 0) throw new Error(`No ${words} in ${element.textContent}`);
  return places.slice(start, start + words.length).map(([node, at]) => {
    const range = new Range();
    range.setStart(node, at);
    range.setEnd(node, at + 1);
    return range.getBoundingClientRect().toJSON();
  }).filter((box) => box.width);
}"""
TEXTS = """svg => [...svg.querySelectorAll("text")].map((text) => ({
  ...text.getBoundingClientRect().toJSON(), words: text.textContent,
  size: parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().a,
}))"""
NAMES = {
    "en": ["Prior day high", "Prior day low", "Overnight value area high (−$412.50)", "Last"],
    "zh-Hans": [
        "前一交易日最高价与看涨期权墙重合区域",
        "前一交易日最低价",
        "隔夜成交1,840万美元",
        "最新价",
    ],
    "ar": ["أعلى سعر في اليوم السابق", "Prior day low", "جدار Call wall بخسارة -412.50", "آخر سعر"],
}
OPENINGS = {"en": "The levels:", "zh-Hans": "关键价位：", "ar": "هذه هي المستويات:"}


def fenced(**drawing):
    return f"\n\n```senz-viz\n{json.dumps(drawing)}\n```\n\n"


def every_drawing(language):
    names, prices = NAMES[language], [5347.75, 5318.25, 5336, 5335.5]
    kinds = ["resistance", "support", "pivot", "price"]
    levels = [
        {"label": n, "price": p, "kind": k} for n, p, k in zip(names, prices, kinds, strict=True)
    ]
    opens = [5322 + day * 7 % 19 for day in range(13)]
    candles = [
        {
            "label": f"2026-03-{day + 10}",
            "open": a,
            "high": max(a, b) + 3,
            "low": min(a, b) - 2,
            "close": b,
        }
        for day, (a, b) in enumerate(pairwise(opens))
    ]
    bars = [{"label": n, "value": v} for n, v in zip(names, [1840, -412.5, 960, -75], strict=True)]
    rows = [{"price": 5324 + 2 * n, "volume": 9100 - 1300 * abs(n - 5)} for n in range(11)]
    prints = [{"price": 5335 + n / 4, "bid": 120 * n, "ask": 1400 - 310 * n} for n in range(5)]
    return (
        OPENINGS[language]
        + fenced(type="levels", title=names[0], levels=levels)
        + fenced(type="candles", candles=candles, levels=levels)
        + fenced(type="bars", bars=bars)
        + fenced(type="profile", rows=rows, levels=levels)
        + fenced(type="footprint", rows=prints)
    )


class Chat:
    """One tab on one server, for all the tests."""

    def __init__(self, page, engine):
        self.page, self.engine = page, engine
        self.answer = page.locator(".answer")

    def resize(self, width, height=700):
        self.page.set_viewport_size({"width": width, "height": height})
        self.settle()

    def settle(self):
        self.page.evaluate(
            "async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame) }"
        )

    def speak(self, language):
        if self.page.locator("html").get_attribute("lang") != language:
            with self.page.expect_response("**/api/threads"):
                self.page.locator("#language").select_option(language, force=True)

    def ask(self, text, *, streaming=False):
        self.finish()
        self.page.locator("#new").dispatch_event("click")
        expect(self.answer).to_have_count(0)
        self.engine.release.clear()
        self.engine.steps = [text, HOLD] if streaming else [text]
        self.page.locator("#question").fill("Levels?")
        self.page.keyboard.press("Enter")
        busy = json.dumps(streaming)
        self.page.locator(f"article[aria-busy={busy}] .answer > div > *").first.wait_for()

    def finish(self):
        self.engine.release.set()
        expect(self.page.locator("article[aria-busy=true]")).to_have_count(0)


@pytest.fixture(scope="module")
def shared_chat(tmp_path_factory):
    require(shutil.which("chromium"), "chromium on PATH")
    expect.set_options(timeout=PATIENCE_S * 1000)
    folder = tmp_path_factory.mktemp("chat")
    command = [*COMMAND, "chat", "--port", 0, "--data-dir", folder]
    with (
        pytest.MonkeyPatch.context() as patch,
        Served() as served,
        served.publisher() as bus,
        FakeEngine() as engine,
        sync_playwright() as playwright,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        served.snapshot(after=bus.publish(Gex(symbol="SPX", spot=5321.4)))
        save_settings(folder, ChatSettings(engine="ollama", base_url=engine.url))
        with (
            Process(command, served.env, stdout=subprocess.PIPE) as server,
            server.popen.stdout as out,
        ):
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(locale="en-US")
            page.goto(out.readline().strip())
            expect(page.locator("#strip")).to_contain_text("connected")
            yield Chat(page, engine)


@pytest.fixture
def chat(shared_chat):
    shared_chat.speak("en")
    shared_chat.resize(1400)
    yield shared_chat
    shared_chat.finish()
    assert not shared_chat.page.page_errors()


def middle(box, axis="x"):
    return box[axis] + box["width" if axis == "x" else "height"] / 2


def places(element, *words):
    return [middle(element.evaluate(BOXES, each)[0]) for each in words]


def runs_leftwards(element, *words):
    return all(one > other for one, other in pairwise(places(element, *words)))


def is_whole(element, figure):
    """On one line, and from left to right."""
    return all(
        middle(one) < middle(other) and abs(middle(one, "y") - middle(other, "y")) < 8
        for one, other in pairwise(element.evaluate(BOXES, figure))
    )


def directions(blocks):
    return blocks.evaluate_all("all => all.map((block) => getComputedStyle(block).direction)")


@pytest.mark.parametrize("language", ["en", "ar"])
def test_english_names_in_an_arabic_answer_keep_their_figures(chat, language):
    chat.speak(language)
    names = ["Prior day high", "Overnight value area low", "Volume weighted average price"]
    chat.ask(
        "SPX بين Call wall 5,400، Put wall 5,300 اليوم\n\n"
        "This paragraph is quoted from the news in English.\n\n- Zero gamma: 5,310\n\n"
        "| Level | Price |\n|-|-|\n"
        + "".join(f"| {name} | 5,347.75 |\n" for name in names)
        + fenced(type="bars", bars=[{"label": name, "value": -412.5} for name in names])
    )
    assert directions(chat.answer.locator("p, table, figure")) == [
        "rtl",
        "ltr",
        "rtl",
        "rtl",
        "rtl",
    ]
    assert runs_leftwards(chat.answer, "SPX", "Call wall", "5,400", "Put wall", "5,300")
    assert runs_leftwards(chat.answer, "Zero gamma", "5,310")
    assert runs_leftwards(chat.answer.locator("table"), names[0], "5,347.75")
    assert runs_leftwards(chat.answer.locator("svg"), names[0], "-412.5")


def test_an_english_answer_turns_only_its_arabic_blocks(chat):
    chat.ask(
        "The word دعم means support here.\n\n> السعر عند الدعم\n\n|Level|Price|\n|-|-|\n|Wall|5|"
    )
    assert directions(chat.answer.locator("p, table")) == ["ltr", "rtl", "ltr"]


def test_figures_keep_their_order_in_arabic_from_the_first_word_and_in_drawings(chat):
    figures = [
        "−$412.50",
        "-0.35%",
        "+12",
        "5 400",
        "5,300–5,450",
        "5,318 → 5,340",
        "2026-03-10",
        "S&P 500",
        "-٤١٢٫٥",
    ]
    prose = " ثم ".join(["الخسارة", *figures, "−**$77.25**", "-1.84 مليار"])
    bars = [{"label": f"خسارة {figure} اليوم", "value": 1} for figure in figures]
    chat.ask(prose + fenced(type="bars", title="خسارة -3.5%", bars=bars), streaming=True)
    for _ in ("streaming", "checked"):
        for block in (chat.answer.locator("p"), chat.answer.locator("svg")):
            assert [figure for figure in figures if not is_whole(block, figure)] == []
        assert all(is_whole(chat.answer, figure) for figure in ("−$77.25", "-1.84", "-3.5%"))
        assert runs_leftwards(chat.answer, "-1.84", "مليار")
        chat.finish()


def test_no_figure_breaks_across_lines_while_streaming_or_after(chat):
    figures = [
        "−$412.50",
        "5 400",
        "1,840万",
        "18亿4000万美元",
        "-5 321,40 $",
        "0,35 %",
        "$1.84 billion",
    ]
    written = [*figures, "−**$77.25**", "**2.5** млрд"]
    chat.ask("\n\n".join(f"亏损 at {figure} 了" for figure in written), streaming=True)
    for _ in ("streaming", "checked"):
        chat.answer.evaluate("answer => answer.style.width = '1px'")  # all that can break does
        broken = [f for f in written if not is_whole(chat.answer, f.replace("*", ""))]
        assert broken == []
        chat.finish()
    expect(chat.answer.locator("strong")).to_have_text(["$77.25", "2.5"])
    assert all(chat.answer.locator(".mark").all_text_contents())


def test_a_run_of_figures_too_long_for_a_line_breaks_between_them(chat):
    chat.resize(360)
    figures = [f"5,{number}.25" for number in range(300, 320)]
    chat.ask("/".join(figures) + "\n\n" + "9" * 200)
    assert all(is_whole(chat.answer, figure) for figure in figures)
    assert chat.answer.evaluate("answer => answer.scrollWidth <= answer.clientWidth")


def overlap(one, other, slack=0):
    return (
        min(one["right"], other["right"]) - max(one["left"], other["left"]) > -slack
        and abs(middle(one, "y") - middle(other, "y")) < 12
    )


@pytest.mark.parametrize("language", NAMES)
def test_drawings_show_whole_names_at_full_size_with_nothing_overlapping(chat, language):
    chat.speak(language)
    chat.ask(every_drawing(language))
    expect(chat.answer.locator("svg")).to_have_count(5)  # though one kind is unknown
    for width in (1400, 360):
        chat.resize(width)
        for index, drawing in enumerate(chat.answer.locator("svg").all()):
            texts, frame = drawing.evaluate(TEXTS), drawing.bounding_box()
            assert 0 <= frame["x"] < frame["x"] + frame["width"] <= width
            for text in texts:
                assert text["size"] >= 12
                assert (
                    frame["x"] - 2
                    <= text["left"]
                    < text["right"]
                    <= frame["x"] + frame["width"] + 2
                )
            assert [
                (a["words"], b["words"]) for a, b in combinations(texts, 2) if overlap(a, b, 3)
            ] == []
            if index < 4:
                assert all(name in drawing.text_content() for name in NAMES[language])
                for figure in re.findall(r"[-−]?\$?\d[\d.,]*万?", NAMES[language][2]):
                    assert is_whole(drawing, figure)
        dates = [
            t for t in chat.answer.locator("svg").nth(1).evaluate(TEXTS) if "2026" in t["words"]
        ]
        assert dates
        assert all(one["right"] < other["left"] for one, other in pairwise(dates))


def test_each_of_a_few_candles_is_named_in_a_narrow_panel(chat):
    chat.resize(360)
    names = ["Prior day high", "Prior day low", "Overnight", "2026-03-10", "Today so far"]
    candles = [{"label": name, "open": 2, "high": 4, "low": 1, "close": 3} for name in names]
    chat.ask(fenced(type="candles", candles=candles))
    texts = chat.answer.locator("svg").evaluate(TEXTS)
    assert "".join(text["words"] for text in texts).endswith("".join(names))
    assert not any(overlap(one, other, 3) for one, other in combinations(texts, 2))


@pytest.mark.parametrize("language", ["en", "ar"])
def test_no_levels_line_comes_near_a_volume(chat, language):
    rows = [{"price": 5330, "volume": 120}, {"price": 5331, "volume": 900}]
    chat.ask(OPENINGS[language] + fenced(type="profile", rows=rows, levels=[{"price": 5330}]))
    line = chat.answer.locator(".level path").bounding_box()
    for box in chat.answer.locator("svg").evaluate(BOXES, "120"):
        assert not line["x"] - 20 < middle(box) < line["x"] + line["width"] + 20


def test_markup_needs_no_spaces_around_it(chat):
    chat.ask(
        "**看涨墙：**5,400，亏损**-$412.50**了，**Put wall:**5,300，是*“弱”*的，~~旧：~~新\n\n"
        "و**-3%**، 2**3**2 and a ** b ** c"
    )
    expect(chat.answer.locator("strong")).to_have_text(["看涨墙：", "-$412.50", "Put wall:", "-3%"])
    expect(chat.answer.locator("em, s")).to_have_text(["“弱”", "旧："])
    expect(chat.answer).to_contain_text("2**3**2 and a ** b ** c")


@pytest.mark.parametrize("language", ["en", "ar"])
def test_columns_are_aligned_as_written(chat, language):
    chat.ask(f"{OPENINGS[language]}\n\n|a|b|\n|--:|:-:|\n|7|8|\n|1,111,111|2,222,222|")
    table = chat.answer.locator("table")
    short, long = (table.evaluate(BOXES, words)[-1] for words in ("7", "1,111,111"))
    assert short["right"] == pytest.approx(long["right"], abs=8)  # a mark may add its "?"
    assert places(table, "8") == pytest.approx(
        [middle(table.locator("td").last.bounding_box())], abs=1
    )


def test_the_strip_names_the_modules_in_the_pages_language(chat):
    chat.speak("zh-Hans")
    expect(chat.page.locator("#strip")).to_contain_text("伽马敞口")
    expect(chat.page.locator("#strip")).not_to_contain_text(re.compile("[A-Za-z]"))
    file = Path(web.__file__).with_name("page") / "translations.json"
    for texts in json.loads(file.read_bytes()).values():
        assert all(f"module {module.heading}" in texts for module in Registry().sections.values())


def test_escape_closes_what_is_open_before_it_stops_the_reply(chat):
    page = chat.page
    chat.ask("Spot is", streaming=True)
    page.locator("summary").click()
    page.locator("#toggle").click()
    page.locator("#stop").evaluate("stop => stop.addEventListener('click', () => self.stopped = 1)")
    page.keyboard.down("Escape")
    page.keyboard.down("Escape")  # held
    page.keyboard.up("Escape")
    expect(page.locator("#live")).to_be_hidden()
    expect(page.locator("details pre")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("details pre")).to_be_hidden()
    page.dispatch_event("#question", "keydown", {"key": "Escape", "isComposing": True})
    assert not page.evaluate("self.stopped")
    page.keyboard.press("Escape")
    expect(page.locator("article")).to_contain_text("Stopped.")


def test_a_tooltip_follows_its_figure_and_leaves_with_it(chat):
    chat.ask("Line.\n\n" * 40 + "Spot is 5,321.40." + "\n\nLine." * 40)
    figure, tip = chat.answer.locator(".mark"), chat.page.get_by_role("tooltip")
    figure.focus()  # which scrolls to it
    for distance in (0, 90, -140):
        chat.page.locator("#scroll").evaluate("(view, by) => view.scrollBy(0, by)", distance)
        chat.settle()
        box = figure.bounding_box()
        assert tip.bounding_box()["y"] == pytest.approx(box["y"] + box["height"] + 6, abs=1)
    chat.page.locator("#scroll").evaluate("view => view.scrollTo(0, 0)")
    expect(tip).to_be_hidden()


@pytest.mark.parametrize("width", [360, 1400])
def test_the_record_opens_in_view(chat, width):
    chat.resize(width, 800)
    chat.ask("Line.\n\n" * 40)
    chat.page.locator("summary").click()
    expect(chat.page.locator("details")).to_be_in_viewport(ratio=0.99)
