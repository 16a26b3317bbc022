"""The chat page in real Chromium."""

import re
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import zmq
from playwright.sync_api import expect

from aggregator.chat.threads import Threads
from aggregator.core.notices import BRIEF
from aggregator.demo import chart as demo
from aggregator.modules import Chart, Gex, Headline, News
from aggregator.prompt import Texts
from tests.chat.browsing import ask, choose, finished, open_latest_thread, store_thread
from tests.chat.fake_engine import HOLD, KEYS
from tests.support import COMMAND, Process

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PASTE_IMAGE = """async () => {
  const canvas = new OffscreenCanvas(40, 30);
  canvas.getContext("2d").fillRect(0, 0, 20, 20);
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([await canvas.convertToBlob()], "a.png", {type: "image/png"}));
  document.activeElement.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
}"""


def snapshot_sent(engine):
    system = engine.system()
    return system[system.index("# Live context") : system.rindex("\n# Language")]


def test_the_record_is_what_the_engine_got_whatever_is_published_in_mid_reply(
    page, engine, publish
):
    engine.steps = ["Spot is 5,321.40", HOLD, ", not 5,400.25."]
    page.get_by_role("button", name="View live context").click()
    ask(page)
    expect(page.locator(".answer")).to_have_text("Spot is 5,321.40")
    publish(Gex(symbol="SPX", spot=5400.25))
    expect(page.locator("#markdown")).to_contain_text("Spot: 5,400.25")
    engine.release.set()

    article = finished(page)
    article.locator("summary").click()
    assert article.locator("details pre").text_content() == snapshot_sent(engine)
    assert "Spot: 5,321.40" in snapshot_sent(engine)
    expect(article.locator(".unmatched")).to_have_text("5,400.25")
    article.locator(".matched").focus()
    expect(page.get_by_role("tooltip")).to_contain_text("Spot (SPX): 5,321.40")

    def without_clock(markdown):
        return re.sub(r"Taken .*|Since the .*|\(.* ago\)", "", markdown)

    expect(page.locator("#markdown")).to_contain_text("5,321.40 → 5,400.25")
    shown = page.locator("#markdown").text_content()
    ask(page)
    finished(page, 2)
    assert without_clock(shown) == without_clock(snapshot_sent(engine))
    page.get_by_role("button", name="Hide context").click()
    expect(page.locator("#markdown")).to_be_hidden()


def test_a_reload_in_mid_reply_loses_nothing(page, engine):
    engine.steps = ["Before, ", HOLD, "and after."]
    ask(page)
    expect(page.locator(".answer")).to_have_text("Before,")
    page.keyboard.type("A draft")
    page.reload()
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    engine.release.set()
    expect(finished(page).locator(".answer")).to_have_text("Before, and after.")
    expect(page.locator(".question")).to_have_text("Where is spot?")
    expect(page.get_by_role("textbox")).to_have_value("A draft")
    assert len(engine.asked) == 1


def test_markup_stays_text(page, engine, publish):
    publish(News(headlines=(Headline(title=MARKUP, published_at=datetime.now(UTC)),)))
    links = f"![a]({engine.url}/a.png) [b](javascript:alert(1)) <{engine.url}>"
    drawing = '{"type":"bars","title":"<img src=x>","bars":[{"label":"<img src=x>","value":1}]}'
    engine.steps = [f"{MARKUP}\n\n{links}\n```senz-viz\n{drawing}\n```"]
    page.get_by_role("button", name="View live context").click()
    ask(page, MARKUP)
    answer = finished(page).locator(".answer")
    for text in (MARKUP, links):
        expect(answer).to_contain_text(text)
    expect(answer.locator("svg")).to_contain_text("<img src=x>")
    expect(page.locator("#markdown")).to_contain_text("img src=x onerror")
    expect(page.locator("#threads")).to_contain_text(MARKUP)
    assert page.locator("body :is(img, script, a)").count() == 0
    assert page.title() == "Snapshot chat"


def test_another_origin_is_refused_even_with_the_token(tab, chat, engine, tmp_path):
    url, token = chat.split("#token=")
    tab.goto(f"{engine.url}/v1/models")
    attempt = """([url, token]) => fetch(url, {
        method: "POST", body: '{"text": "Hi"}', headers: {Authorization: `Bearer ${token}`}
    }).then(() => "answered", () => "refused")"""
    assert tab.evaluate(attempt, [f"{url}api/ask", token]) == "refused"
    with tab.expect_response(f"{url}api/ask") as posted:  # a form needs no preflight
        form = "Object.assign(document.createElement('form'), {action, method: 'POST'})"
        tab.evaluate(f"action => document.body.appendChild({form}).submit()", f"{url}api/ask")
    assert posted.value.status == 403
    expect(tab.locator("body")).to_contain_text("answers only its own page")
    assert Threads(tmp_path).summaries() == []
    tab.goto(url)
    expect(tab.locator("#problem")).to_contain_text("Open the whole address")


def test_drawings_are_svg_and_a_malformed_one_is_text(page, engine):
    engine.steps = [Texts.load().drawing, '```senz-viz\n{"type": "pie"}\n```']
    ask(page)
    article = finished(page)
    expect(article.locator("svg")).to_have_count(5)
    assert not re.search("NaN|Infinity|undefined", article.locator(".answer").inner_html())
    expect(article.locator("figure").last).to_contain_text("Invalid value 'pie'")
    expect(article.locator("figure pre")).to_have_text('{"type": "pie"}')


def test_stop_retry_paste_reopen_and_delete(page, engine):
    engine.steps = [HOLD]
    page.evaluate(PASTE_IMAGE)
    expect(page.locator("#attached img")).to_have_count(1)
    ask(page)
    expect(page.locator("summary")).to_be_visible()
    page.get_by_role("button", name="Stop").click()
    expect(finished(page)).to_contain_text("Stopped.")
    engine.steps = ["A black square."]
    page.get_by_role("button", name="Ask again").click()
    expect(page.locator(".answer")).to_have_text("A black square.")
    assert engine.asked[-1]["messages"][-1]["images"][0].startswith("iVBOR")

    page.get_by_role("button", name="New thread").click()
    expect(page.locator("article")).to_have_count(0)
    page.locator("#threads button").first.click()
    expect(page.locator(".question img")).to_have_js_property("naturalWidth", 40)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#threads li, article")).to_have_count(0)


def test_the_thread_stays_whole_with_a_mark_where_the_window_begins(page, tmp_path):
    store_thread(tmp_path, 13)
    open_latest_thread(page)
    finished(page, 13)
    ask(page)
    expect(finished(page, 14).locator("dl")).to_contain_text("Turns left out4")
    expect(page.locator("#window + article .question")).to_have_text("Question 2")


def test_the_strip_follows_the_modules_and_the_aggregator(page, served, publish):
    strip = page.locator("#strip")
    expect(strip).to_contain_text("Chart blankGamma Exposure fresh")
    publish(Gex(symbol="NDX"), key="NDX", as_of=datetime.now(UTC) - timedelta(hours=2))
    expect(strip).to_contain_text("Gamma Exposure stale")
    command = [*COMMAND, "publish", "chart", "-", "--follow"]
    with Process(command, served.env, stdin=subprocess.PIPE) as chart, chart.popen.stdin as lines:
        print('{"symbol": "ES"}', file=lines, flush=True)
        expect(strip).to_contain_text("Chart fresh")
        chart.kill()
    expect(strip).to_contain_text("Chart silent")

    page.get_by_role("button", name="View live context").click()
    served.process.kill()
    expect(strip).to_contain_text("Aggregator unreachable")
    expect(strip).not_to_contain_text("stale")
    expect(page.locator("#markdown")).to_contain_text("There is no live data")
    ask(page)
    expect(finished(page)).to_contain_text("The model had no live data")


@pytest.fixture
def no_keys(engine, monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(name)


def test_setting_up_from_nothing_in_a_narrow_arabic_panel(no_keys, page, engine, tmp_path):
    (tmp_path / "settings.json").unlink()
    page.set_viewport_size({"width": 340, "height": 640})
    page.reload()
    expect(page.locator("#no-engine")).to_contain_text("Anthropic")
    page.locator("#no-engine").get_by_role("button").press("Enter")
    page.get_by_label("Engine").select_option("ollama")
    expect(page.get_by_label("Context window")).to_have_attribute("placeholder", "Automatic")
    page.get_by_label("Address").fill(engine.url)
    page.keyboard.press("Tab")
    expect(page.locator("#models option")).to_have_attribute("value", "tiny")
    page.get_by_label("Context window").fill("6000")
    page.keyboard.press("Enter")
    expect(page.locator("#no-engine")).to_be_hidden()
    page.get_by_role("button", name="Threads").press("Enter")
    page.get_by_label("Language").select_option("ar")
    expect(page.locator("html")).to_have_attribute("dir", "rtl")

    page.reload()
    expect(page.locator("#send")).to_have_text("إرسال")
    engine.steps = ["SPX عند 5,321.40"]
    ask(page, "أين السعر؟")
    expect(finished(page).locator(".answer")).to_have_attribute("dir", "rtl")
    assert "Reply in Arabic" in engine.system()
    assert engine.asked[0]["options"]["num_ctx"] == 6000
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_figure_from_stale_data_does_not_look_live(page, engine, publish):
    publish(Gex(symbol="SPX", spot=5321.4), as_of=datetime.now(UTC) - timedelta(hours=20))
    engine.steps = ["SPX is at 5,321.40 right now."]
    ask(page)
    finished(page).locator(".matched.old").focus()
    expect(page.get_by_role("tooltip")).to_contain_text("stale")


def test_a_server_that_hangs_leaves_no_old_data_on_show(page):
    page.get_by_role("button", name="View live context").click()
    expect(page.locator("#markdown")).to_contain_text("5,321.40")
    page.route("**/api/**", lambda route: None)
    expect(page.locator("#markdown")).not_to_contain_text("5,321.40")
    expect(page.locator("#strip")).not_to_contain_text("fresh")


def test_the_strip_is_not_green_for_a_failing_source_or_a_refused_update(page, served):
    strip = page.locator("#strip")
    with served.publisher() as bus, zmq.Context() as context, context.socket(zmq.XPUB) as raw:
        bus.report_problem(Chart, "the file is missing")
        expect(strip).to_contain_text("Chart source failing")
        expect(strip.locator(".failing")).to_have_attribute("title", "the file is missing")
        raw.connect(served.updates)
        raw.recv()
        raw.send_multipart([b"gex", b'{"state": {}}'])
        expect(strip).to_contain_text("Gamma Exposure update refused")


@pytest.mark.parametrize("name", ["ollama", "llama.cpp"])
def test_the_live_context_is_brief_when_the_model_would_get_that(page, engine, publish, name):
    publish(demo.chart(datetime.now(UTC)))
    choose(page, name, base_url=engine.url, context_window="30000")
    ask(page)
    tokens = finished(page).evaluate("article => article.reply.context.estimated_tokens")
    engine.window = tokens + 1024 + 200  # room for the reply, and for a short question
    page.get_by_role("button", name="New thread").click()
    page.get_by_role("button", name="View live context").click()
    expect(page.locator("#markdown")).to_contain_text("Footprint")

    page.locator("#question").fill("word " * 250)
    expect(page.locator("#markdown")).to_contain_text(BRIEF)
    expect(page.locator("#live p")).to_contain_text("Exactly what")
    assert len(engine.asked) == 1
    page.keyboard.press("Enter")
    finished(page)
    assert BRIEF in engine.system()


def test_a_live_context_that_the_engine_cannot_confirm_says_so(page, engine):
    engine.hangs = {"/api/show"}
    page.get_by_role("button", name="View live context").click()
    expect(page.locator("#live p")).to_contain_text("Not confirmed")
    expect(page.locator("#markdown")).to_contain_text("5,321.40")
