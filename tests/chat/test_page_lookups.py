"""The model's lookups on the page, and their switch. In real Chromium."""

import subprocess
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from aggregator.chat.settings import load_settings
from aggregator.chat.threads import Call, Threads
from aggregator.demo import chart as demo
from aggregator.modules import Headline, News
from tests.chat.browsing import ask, choose, finished, open_latest_thread
from tests.chat.fake_engine import HOLD
from tests.chat.fake_protocols import Calls
from tests.support import COMMAND, Process

FED = ("headlines", '{"words": "Fed Powell"}')
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def news(engine, publish):
    engine.tools = True
    publish(News(headlines=[Headline(title=f"Fed holds {MARKUP}", published_at=datetime.now(UTC))]))


def test_calls_are_shown_as_they_happen_and_their_results_are_in_the_record(page, engine):
    page.set_viewport_size({"width": 360, "height": 740})
    engine.replies = [[Calls(FED, (MARKUP + "x" * 99, "{}"))], [HOLD, "It held."]]
    ask(page)
    calls = page.locator("article[aria-busy=true] .calls li")
    expect(calls).to_contain_text(['Looked up headlines "words=Fed Powell"', "Could not look up"])
    engine.release.set()
    finished(page)
    page.reload()
    article = finished(page)
    article.locator("summary").click()
    told = [message["content"] for message in engine.asked[1]["messages"][-2:]]
    assert article.locator(".results pre").all_text_contents() == told
    expect(article.locator("dl")).to_contain_text("Requests, counted together2")
    assert article.locator("img").count() == 0
    assert page.evaluate("({scrollWidth} = document.getElementById('scroll'), scrollWidth)") <= 360


def test_a_call_that_never_ended_says_so(page, tmp_path):
    threads = Threads(tmp_path)
    exchange = threads.add("theirs", "Since the open?", claim=True)
    exchange.reply.lookups = (Call("figure", {"id": "spot"}),)
    threads.save_reply(exchange)
    open_latest_thread(page)
    expect(page.locator(".calls")).to_have_text("Looking up figure id=spot")
    exchange.reply.status = "stopped"
    threads.save_reply(exchange)
    threads.claims.release(exchange.id)
    expect(page.locator(".calls")).to_have_text("Not finished figure id=spot")


def test_the_page_says_what_a_hosted_model_can_read_until_lookups_are_off(page, engine, tmp_path):
    warning = page.locator("#reads-trades")
    expect(warning).to_be_hidden()
    choose(page, "anthropic")
    expect(warning).to_be_visible()
    page.locator("#model").click()
    expect(page.locator("#tools-hint")).to_contain_text("can read your stored trades")
    page.get_by_label("Let the model look up more data").uncheck()
    page.locator("#picker .primary").click()
    expect(warning).to_be_hidden()
    ask(page)
    finished(page)
    assert (load_settings(tmp_path).no_tools, "tools" in engine.asked[0]) == (True, False)


def test_the_servers_flag_cannot_be_undone_on_the_page(tab, served, engine, tmp_path):
    command = [*COMMAND, "chat", "--no-tools", "--port", 0, "--data-dir", tmp_path]
    with Process(command, served.env, stdout=subprocess.PIPE) as server, server.popen.stdout as out:
        tab.goto(out.readline().strip())
        choose(tab, "anthropic")
        expect(tab.locator("[name=tools]")).to_be_disabled()
        expect(tab.locator("[name=tools]")).not_to_be_checked()
        ask(tab)
        finished(tab)
    assert (load_settings(tmp_path).no_tools, "tools" in engine.asked[0]) == (False, False)


def test_the_brief_snapshot_and_the_lack_of_room_are_told(page, engine, publish, tmp_path):
    publish(demo.chart(datetime.now(UTC)))
    engine.tools = False
    ask(page)
    expect(finished(page).locator(".brief")).to_have_count(0)
    threads = Threads(tmp_path)
    full = threads.read(threads.summaries()[0].name)[0].reply.context.estimated_tokens
    engine.tools, engine.window = True, full + 1000
    page.locator("#new").click()
    expect(page.locator("article")).to_have_count(0)
    ask(page)
    expect(finished(page).locator(".brief")).to_contain_text(["brief snapshot", "no lookups"])
