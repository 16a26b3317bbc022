"""Changes, waits, causes and losses, against a server that hangs, stalls, refuses and limits."""

import asyncio
import contextlib
import sqlite3
from datetime import UTC, datetime

import pytest

from aggregator import Publisher, changes
from aggregator.chat import history, saving, waits
from aggregator.chat.assistant import Assistant
from aggregator.chat.engines import list_models
from aggregator.chat.engines.base import Model
from aggregator.chat.questions import MAX_IMAGE_BYTES, question, screenshot
from aggregator.chat.settings import ChatSettings
from aggregator.chat.threads import database
from aggregator.modules import Gex
from tests.chat.fake_engine import DROP, ERROR, HOLD, KEY, THINK
from tests.chat.full_disk import no_room_past
from tests.support import eventually_async, posix_only

each_protocol = pytest.mark.parametrize("name", ["anthropic", "openai", "ollama"])
CLOUD = {"name": "big:120b", "remote_host": "https://ollama.com:443"}


@pytest.fixture
def publish(aggregator, assistant):
    async def publish(spot):
        receipt = await asyncio.to_thread(bus.publish, Gex(symbol="SPX", spot=spot))
        await assistant.client.confirm(receipt)

    with Publisher(aggregator.updates) as bus:
        yield publish


def fill(threads, count, content=None):
    for number in range(count):
        exchange = threads.add("t", content or f"Question {number}")
        exchange.reply.text, exchange.reply.status = "Yes.", "complete"
        threads.save_reply(exchange)


async def waits_for(answer, what):
    async def is_so():
        assert await answer.follow(0), answer.exchange.reply.error
        return (waiting := answer.exchange.reply.waiting) and waiting.what == what and waiting

    return await eventually_async(is_so)


@pytest.mark.parametrize("layout", ["system", "turn"])
async def test_changes_are_against_the_last_answer(ask, assistant, engine, publish, layout):
    await publish(5321.4)
    assert "## Changes" not in (await ask("ollama", layout=layout)).context.markdown
    await publish(5325)
    engine.refusals = [(400, "No")]
    await ask("ollama", layout=layout)  # a snapshot that no answer came from
    await publish(5330)
    reply = await ask("ollama", layout=layout)

    first, _, last = assistant.threads.read("t")
    now, before = assistant.threads.snapshots(last)
    assert (before.id, before.topics["gex"].state.spot) == (first.reply.context.snapshot_id, 5321.4)
    assert reply.context.markdown == f"{now.markdown}\n{changes(before, now).markdown}"
    assert reply.context.markdown in (
        engine.system() if layout == "system" else engine.sent()[-1][1]
    )
    assert engine.sent()[0][1].startswith(f"[Asked {first.asked_at[:19].replace('T', ' ')} UTC]")


@pytest.mark.parametrize(
    ("name", "hangs", "steps", "what"),
    [
        ("anthropic", "/v1/messages", [], "reading"),
        ("anthropic", None, [THINK, HOLD], "thinking"),
        ("openai", None, ["Half", HOLD], "writing"),
        ("llama.cpp", "/props", [], "connecting"),
        ("llama.cpp", "/tokenize", [], "connecting"),
        ("llama.cpp", None, [THINK, HOLD], "thinking"),
        ("lmstudio", "/api/v1/models/load", [], "loading"),
        ("ollama", "/api/generate", [], "loading"),
        ("ollama", None, [THINK, HOLD], "thinking"),
    ],
)
async def test_a_hang_is_shown_and_then_given_up(
    begin, engine, monkeypatch, name, hangs, steps, what
):
    monkeypatch.setattr(waits, "STALLED_S", 0)
    engine.hangs, engine.steps, engine.loaded = {hangs}, steps, False
    answer = begin(name)
    await eventually_async(lambda: hangs in engine.paths if hangs else engine.asked)
    await waits_for(answer, what)
    answer._watch._timeout.reschedule(0)  # the time is up
    await answer.ended()
    reply = answer.exchange.reply
    assert (reply.failure.kind, reply.failure.fields["waiting"]) == ("timeout", what)
    assert (reply.status, reply.not_sent, reply.waiting) == ("failed", False, None)
    assert len(engine.asked) <= 1


async def test_the_timeout_can_be_set(ask, engine):
    engine.hangs = {"/api/tags"}
    reply = await ask("ollama", timeout_s=0.05)
    assert "Gave up after 0.05 s of waiting for Ollama to respond" in reply.error


@each_protocol
async def test_each_attempt_has_a_new_snapshot(ask, assistant, engine, monkeypatch, publish, name):
    paused, pause = [], waits.Watch.pause

    async def meanwhile(watch, what, seconds):
        await pause(watch, what, 0)
        paused.append((watch.reply.waiting.what, seconds))
        await publish(5000 + len(paused))

    monkeypatch.setattr(waits.Watch, "pause", meanwhile)
    engine.refusals, engine.retry_after = [(429, "Slow"), (529, "Busy")], {"Retry-After": "20"}
    reply = await ask(name)
    assert paused == [("rate_limit", 20), ("overloaded", 20)]
    assert "5,001.00" in engine.system(1)
    assert "5,002.00" in reply.context.markdown in engine.system(2)
    stored, _ = assistant.threads.snapshots(assistant.threads.page("t", 1)[0])
    assert (reply.status, stored.taken_at) == ("complete", reply.context.taken_at)


async def test_a_loading_llama_cpp_is_waited_for(ask, engine):
    engine.loading = 4
    assert (await ask("llama.cpp")).status == "complete"


@pytest.mark.parametrize(
    ("name", "fault", "kind", "requests"),
    [
        ("anthropic", {"ending": "refusal"}, "declined", 1),
        ("anthropic", {"ending": "refusal", "steps": []}, "declined", 1),
        ("openai", {"ending": "refusal"}, "filtered", 1),
        ("anthropic", {"ending": "window"}, "window_full", 1),
        ("anthropic", {"steps": [ERROR]}, "overloaded", 3),
        ("openai", {"steps": [ERROR]}, "overloaded", 3),
        ("openai", {"steps": []}, "no_answer", 1),
        ("openai", {"steps": [THINK], "ending": "length"}, "reply_limit", 1),
        ("ollama", {"steps": [THINK], "ending": "length"}, "window_full", 1),
        ("openai", {"refusal": (429, "insufficient_quota")}, "quota", 1),
        (
            "openai",
            {"refusal": (429, "Slow"), "retry_after": {"Retry-After": "900"}},
            "rate_limit",
            1,
        ),
        ("anthropic", {"refusal": (413, "Request exceeds the maximum size")}, "too_large", 1),
        ("ollama", {"tags": [7]}, "not_an_engine", 0),
    ],
)
async def test_the_true_cause_is_named(ask, engine, name, fault, kind, requests):
    vars(engine).update(fault)
    reply = await ask(name)
    assert (reply.failure.kind, len(engine.asked)) == (kind, requests)
    assert reply.not_sent == (kind in ("declined", "filtered", "too_large"))


async def test_our_own_fault_is_not_the_engines(ask, monkeypatch):
    monkeypatch.setattr(Assistant, "_build", lambda *args, **options: {}[KEY])
    reply = await ask("ollama")
    assert (reply.failure.kind, "KeyError" in reply.error) == ("internal", True)
    assert KEY not in reply.error


async def test_a_reasoning_model_gets_room(ask, assistant, engine):
    await ask("anthropic", context_window=200_000)
    assert engine.asked[-1]["max_tokens"] == 16_384
    fill(assistant.threads, 8, "word " * 1500)
    engine.reasons = True
    await ask("ollama")
    assert engine.asked[-1]["options"]["num_predict"] > 5000


@pytest.mark.parametrize(("size", "count", "left_out"), [(10, 6, 4), (2_500_000, 3, 4)])
async def test_the_oldest_screenshots_are_left_out(ask, assistant, engine, size, count, left_out):
    four = question("These?", [screenshot(b"GIF8" + bytes(size), "shot")] * 4)
    fill(assistant.threads, count, four)
    reply = await ask("anthropic")
    assert (reply.status, reply.context.screenshots_left_out) == ("complete", left_out)
    assert str(engine.asked[0]["messages"][0]).count(history._LEFT_OUT) == 4


async def test_ollama_never_chooses_a_remote_model_or_one_that_cannot_chat(ask, engine):
    engine.tags = [CLOUD, {"name": "embedder"}, {"name": "tiny"}]
    listed = await list_models(ChatSettings(engine="ollama", base_url=engine.url))
    assert listed == [Model(*CLOUD.values()), Model("embedder", chats=False), Model("tiny")]
    assert (await ask("ollama")).context.model == "tiny"
    assert (await ask("ollama", model=CLOUD["name"])).context.remote == CLOUD["remote_host"]
    assert (await ask("ollama", model="embedder")).failure.kind == "cannot_chat"
    engine.tags.pop()
    assert (await ask("ollama")).failure.kind == "no_model"


async def test_what_is_read_ahead_is_the_next_prompts_start(ask, assistant, engine):
    fill(assistant.threads, 41)
    engine.refusals = [(400, "No")]
    await ask("ollama")  # a refused question does not move the steps
    options = ChatSettings(engine="ollama", base_url=engine.url, layout="turn")
    for first in (30, 36, 36):
        assert await assistant.read_ahead("t", options)
        await ask("ollama", layout="turn")
        ahead, real = engine.asked[-2:]
        assert ahead["messages"][:-1] == real["messages"][:-1]
        assert (ahead["options"]["num_predict"], "Live context" in str(ahead)) == (1, False)
        assert engine.turns()[0] == ("user", f"Question {first}")


async def test_reading_ahead_spends_no_key(assistant, engine):
    engine.tags = [CLOUD]
    remote = {"engine": "ollama", "base_url": engine.url, "model": CLOUD["name"]}
    for choice in ({"engine": "anthropic"}, {"engine": "openai"}, {}, remote):
        assert not await assistant.read_ahead("t", ChatSettings(layout="turn", **choice))
    assert not engine.asked


async def test_a_reply_outlasts_a_locked_store(begin, assistant, engine, monkeypatch, tmp_path):
    monkeypatch.setattr(database, "LOCK_WAIT_S", 0.05)
    monkeypatch.setattr(saving, "SAVE_EVERY_S", 0.01)
    engine.steps = ["Half, ", HOLD, "and the rest."]
    answer = begin("ollama")
    await eventually_async(lambda: answer.exchange.reply.text)
    with contextlib.closing(sqlite3.connect(tmp_path / "threads.sqlite3")) as other:
        other.execute("BEGIN EXCLUSIVE")
        engine.release.set()
        await answer.ended()
        assert answer.exchange.reply.status == "complete"
        assert answer.exchange.unsaved.kind == "store_locked"
    await answer.saver.task
    assert answer.exchange.unsaved is None
    assert assistant.threads.read("t")[0].reply.text == "Half, and the rest."


async def test_nothing_stands_in_for_a_past_snapshot(ask, engine):
    reply = await ask("ollama", about=datetime.now(UTC))
    assert (reply.failure.kind, "journal" in reply.error, engine.asked) == ("no_past", True, [])


@posix_only
async def test_a_reply_outlasts_a_full_disk(begin, assistant, engine, monkeypatch):
    monkeypatch.setattr(saving, "SAVE_EVERY_S", 0.01)
    engine.steps = ["word " * 400_000]
    with no_room_past(1_000_000):
        answer = begin("ollama")
        await answer.ended()
        assert answer.exchange.unsaved.kind == "store_full"
    await answer.saver.task
    (stored,) = assistant.threads.read("t")
    assert (stored.reply.status, len(stored.reply.text)) == ("complete", 2_000_000)


@each_protocol
async def test_a_server_error_does_not_drop_what_the_trader_said(ask, engine, name):
    engine.refusal = (500, "Internal error")
    assert not (await ask(name, "I am long 3 ES")).not_sent
    assert (await ask(name, question("This one?", [screenshot(b"GIF89a", "a.gif")]))).not_sent
    engine.refusal = None
    await ask(name, "My risk?")
    assert "I am long 3 ES" in str(engine.turns()) and "This one?" not in str(engine.turns())


async def test_a_long_pause_that_an_engine_asks_for_is_told(ask, engine):
    engine.refusal, engine.retry_after = (429, "Slow down"), {"Retry-After": "600"}
    assert (await ask("openai")).error.endswith("It asks for a pause of 600 s.")


@pytest.mark.parametrize(
    ("status", "said", "kind"),
    [
        (504, "The upstream server took too long to respond", "gateway_timeout"),
        (524, "Timed out. A smaller context size may help", "gateway_timeout"),
        (502, "Waited too long for a worker", "engine_failed"),
    ],
)
async def test_a_slow_gateway_is_not_blamed_on_the_question(ask, engine, status, said, kind):
    engine.refusal = status, said
    reply = await ask("openai")
    assert (reply.failure.kind, reply.not_sent, len(engine.asked)) == (kind, False, 1)


@each_protocol
@pytest.mark.parametrize("fault", [400, 500, DROP], ids=["refuses", "fails", "crashes"])
async def test_an_undecodable_screenshot_fails_no_later_question(
    ask, assistant, engine, name, fault
):
    good, bad = screenshot(b"GIF89a good", "a.gif"), screenshot(b"GIF89a bad", "b.gif")
    await ask(name, question("This?", [good]))
    fill(assistant.threads, 1, question("I am long 3 ES", [bad]))  # as another engine answered it
    engine.undecodable = bad.data, fault
    reply = await ask(name)
    assert (reply.status, reply.context.screenshots_left_out) == ("complete", 1)
    assert good.data in str(engine.asked[-1]) and "long 3 ES" in str(engine.turns())

    engine.undecodable = good.data, fault  # as with another model of the same engine
    reply = await ask(name)
    assert (reply.status, reply.context.screenshots_left_out) == ("complete", 2)


async def test_the_largest_screenshot_is_within_anthropics_limit_in_base64(ask):
    largest = screenshot(b"GIF8".ljust(MAX_IMAGE_BYTES), "a.gif")
    assert (await ask("anthropic", question("This?", [largest]))).status == "complete"


@pytest.mark.parametrize("name", ["llama.cpp", "lmstudio", "openai", "anthropic"])
async def test_an_answer_names_the_model_that_wrote_it(ask, engine, name):
    engine.running = "loaded.gguf"
    assert (await ask(name, model="tiny")).context.model == "loaded.gguf"
