"""The page shows where a question goes, and sends it nowhere else. In real Chromium."""

import pytest
from playwright.sync_api import expect

from aggregator.chat.settings import ChatSettings, save_settings
from tests.chat.browsing import another_tab, ask, choose, finished
from tests.chat.fake_engine import FakeEngine


def insist(page):
    """Enter doubled, Enter held, and Send double-clicked."""
    for press in [page.keyboard.press] * 2 + [page.keyboard.down] * 2:
        press("Enter")
    page.keyboard.up("Enter")
    page.locator("#send").dblclick()
    expect(page.locator("#problem")).to_contain_text("nothing was sent")


def accept_and_send(page):
    page.get_by_role("button", name="Use this model").click()
    expect(page.locator("#changed")).to_be_hidden()
    page.keyboard.press("Enter")
    expect(page.locator(".answer").last).to_have_text("Spot is 5,321.40.")


@pytest.mark.parametrize("changed", ["engine", "model", "address"])
def test_another_tabs_choice_gets_nothing_until_it_is_accepted(page, engine, changed):
    with FakeEngine() as second:
        name, fields, label = {
            "engine": ("anthropic", {}, "Anthropic"),
            "model": ("ollama", {"model": "other"}, "other"),
            "address": ("ollama", {"base_url": second.url}, second.url),
        }[changed]
        choose(another_tab(page), name, **fields)
        ask(page)
        expect(page.locator("#problem")).to_contain_text("changed elsewhere, so nothing was sent")
        insist(page)
        expect(page.locator("#model")).to_contain_text(label)
        page.reload()
        expect(page.locator("#changed")).to_contain_text(label)
        insist(page)
        expect(page.locator("#question")).to_have_value("Where is spot?")
        assert engine.asked + second.asked == []
        accept_and_send(page)
        assert len(engine.asked + second.asked) == 1


def test_a_held_enter_does_not_accept_through_the_picker(page):
    choose(another_tab(page), "anthropic")
    page.locator("#model").focus()
    page.keyboard.down("Enter")
    page.get_by_label("Longest wait").focus()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    expect(page.locator("#changed")).to_be_visible()
    expect(page.locator("#picker")).to_be_visible()


@pytest.mark.parametrize("name", ["ollama", "llama.cpp"])
def test_a_model_that_the_engine_has_changed_must_be_accepted(page, engine, name):
    engine.running = "tiny"
    choose(page, name, base_url=engine.url, model="typed" if name == "llama.cpp" else "")
    expect(page.locator("#model")).to_contain_text("· tiny")
    engine.tags, engine.running = [{"name": "newer"}, {"name": "tiny"}], "newer"
    ask(page)
    expect(finished(page)).to_contain_text("Not sent")
    expect(page.locator("#changed")).to_contain_text("newer")
    insist(page)
    assert (engine.asked, "spot" in str(engine.templated)) == ([], False)
    accept_and_send(page)
    expect(page.locator("summary").last).to_contain_text("newer")
    expect(page.locator("dl").last).to_contain_text(engine.url)


def test_a_model_that_turns_out_to_be_remote_gets_nothing_unmarked(page, engine, tmp_path):
    engine.tags = [{"name": "big", "remote_host": "https://far.test"}]
    page.route("**/api/{destination,model-list}", lambda route: route.abort())
    choose(page, "ollama", model="Big")
    ask(page)
    expect(finished(page)).to_contain_text("Not sent")
    assert engine.asked == []
    page.unroute_all()
    page.reload()
    expect(page.locator("#model b")).to_have_text("remote")
    expect(page.locator("#changed")).to_contain_text("runs at https://far.test")
    page.locator("#question").fill("Where is spot?")
    accept_and_send(page)
    expect(page.locator("summary").last).to_contain_text("remote")


def test_a_tab_that_is_returned_to_shows_a_change_before_anything_is_typed(page, tmp_path):
    save_settings(tmp_path, ChatSettings(engine="openai"))
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#changed")).to_contain_text("OpenAI · gpt")


def test_a_narrow_panel_shows_the_whole_destination(page):
    page.set_viewport_size({"width": 340, "height": 640})
    choose(page, "ollama", model="a-model-with-a-long-name-and-no-spaces:120b-cloud")
    expect(page.locator("#model b")).to_be_in_viewport(ratio=1)
    is_whole = "all => all.every((part) => part.scrollWidth <= part.clientWidth)"
    assert page.locator("#model span > *").evaluate_all(is_whole)
