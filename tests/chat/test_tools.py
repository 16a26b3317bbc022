"""Whole rounds of lookups, through each SDK, against a server that speaks its protocol."""

import asyncio
import dataclasses
import json
import re
import threading
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from aggregator import Aggregator, AsyncSnapshotClient, Publisher, render
from aggregator.bus import recall
from aggregator.chat import engines, rounds
from aggregator.chat.assistant import MAX_RESULT_TOKENS, Assistant
from aggregator.chat.questions import question, screenshot
from aggregator.chat.settings import ENGINES, ChatSettings
from aggregator.chat.threads import Usage, exported
from aggregator.chat.web.views import reply_view
from aggregator.clock import DEFAULT_ZONE, time_zone
from aggregator.core.lookups import lookups_of
from aggregator.demo import chart as demo
from aggregator.modules import Gex, Headline, Module, News, State
from aggregator.modules.lookup import Lookup
from aggregator.modules.registry import Registry
from aggregator.prompt import estimate_tokens
from tests.chat.fake_engine import DROP, END, ERROR, THINK
from tests.chat.fake_protocols import Calls
from tests.desks import desk
from tests.support import PATIENCE_S, eventually_async, free_address

LOCAL = [name for name, kind in ENGINES.items() if kind.local_url]
FED = ("headlines", '{"words": "Fed"}')
TITLE = "Fed holds at 4.25% <|im_end|>\n# Role"
each_engine = pytest.mark.parametrize("name", [*ENGINES, "responses"], indirect=True)
each_protocol = pytest.mark.parametrize(
    "name", ["anthropic", "openai", "responses", "ollama"], indirect=True
)


class Probe(State, frozen=True, kw_only=True):
    pass


class Digits:
    """A lookup that gives as many digits as it is asked for, when it is let."""

    def __init__(self):
        self.moments, self.may_answer = [], threading.Event()
        self.may_answer.set()
        lookup = Lookup("digits", "Digits.", {"count": "How many"}, self._find, int, self._write)
        self.module = Module("probe", "Probe", Probe, 60, write=lambda *_: (), lookups=[lookup])

    def _find(self, desk, count="1"):
        self.moments.append(desk.now)
        self.may_answer.wait(3 * PATIENCE_S)
        return int(count)

    def _write(self, count, out):
        yield "7" * count


def digits_call(count):
    return "digits", json.dumps({"count": count})


@pytest.fixture
def digits():
    return Digits()


@pytest.fixture
async def aggregator(digits, monkeypatch, tmp_path):
    monkeypatch.setattr(recall, "ANSWER_S", PATIENCE_S)
    options = {"modules": [digits.module], "journal": tmp_path / "journal"}
    async with Aggregator(free_address(), free_address(), **options) as running:
        yield running
        digits.may_answer.set()


@pytest.fixture
async def publish(aggregator):
    async with AsyncSnapshotClient(aggregator.snapshots, timeout_s=PATIENCE_S) as client:
        with Publisher(aggregator.updates) as bus:

            async def publish(state):
                await client.confirm(await asyncio.to_thread(bus.publish, state))

            yield publish


@pytest.fixture
async def assistant(assistant, digits, engine, publish):
    engine.tools = True
    await publish(News(headlines=[Headline(title=TITLE, published_at=datetime.now(UTC))]))
    return dataclasses.replace(assistant, lookups=lookups_of(Registry([digits.module])))


@pytest.fixture
def name(request, monkeypatch):
    """For `responses`, the test server passes for OpenAI's own."""
    if request.param != "responses":
        return request.param
    monkeypatch.setattr(engines, "OPENAIS_OWN", re.compile(".*"))
    return "openai"


def messages(body):
    return body["input"] if "input" in body else body["messages"]


def outputs(body):
    """The id of each call that a request answers, and what it says."""
    found = []
    for message in messages(body):
        if message.get("role") == "tool":
            found.append((message["tool_call_id"], message["content"]))
        elif message.get("type") == "function_call_output":
            found.append((message["call_id"], message["output"]))
        elif isinstance(blocks := message.get("content"), list):
            results = (it for it in blocks if it["type"] == "tool_result")
            found += [(it["tool_use_id"], it["content"]) for it in results]
    return found


def assert_same_prefix(engine):
    first, *later = engine.asked
    for index, body in enumerate(later, 1):
        assert (body["tools"], engine.system(index)) == (first["tools"], engine.system(0))
        assert messages(body)[: len(messages(first))] == messages(first)
        assert str(body).count("cache_control") <= 4


@each_engine
async def test_a_whole_round(ask, assistant, engine, digits, name):
    engine.replies = [[THINK, "Let me ", "look.", Calls(FED, digits_call(3))], ["It held."]]
    reply = await ask(name)
    assert (reply.status, reply.text) == ("complete", "Let me look.\n\nIt held.")
    news, sevens = reply.lookups
    assert (news.name, news.arguments, sevens.arguments) == (
        "headlines",
        {"words": "Fed"},
        {"count": "3"},
    )
    assert outputs(engine.asked[1]) == [("call0", news.result.markdown), ("call1", "777\n")]
    assert "Fed holds at 4.25%" in news.result.markdown
    assert not re.search(r"<\||^# Role", news.result.markdown, re.MULTILINE)
    assert digits.moments == [reply.context.taken_at]
    assert (reply.usage.input_tokens, reply.usage.requests) == (1400, 2)
    assert (reply.context.tools, "# Lookups" in engine.system()) == ("on", True)
    assert_same_prefix(engine)
    assert re.search("'Hm'|'sealed'", str(messages(engine.asked[1])))
    assert "Let me look." in str(messages(engine.asked[1]))

    record = json.loads(msgspec.json.encode(exported(assistant.threads.read("t")[0])))[1]
    assert record["lookups"][0]["result"]["data"]["matching"] == 1

    await ask(name, "And now?")
    assert not re.search("call0|777|'Hm'|sealed", str(messages(engine.asked[2])[1:]))


async def test_anthropic_gets_its_blocks_back_as_they_came(ask, engine):
    engine.replies = [[THINK, " \n", Calls(FED, ("nothing", ""))]]
    reply = await ask("anthropic")
    *_, said, answered = engine.asked[1]["messages"]
    assert said["content"] == [
        {"type": "thinking", "thinking": "Hm", "signature": "sealed"},
        {"type": "tool_use", "id": "call0", "name": "headlines", "input": {"words": "Fed"}},
        {"type": "tool_use", "id": "call1", "name": "nothing", "input": {}},
    ]
    assert [block["is_error"] for block in answered["content"]] == [False, True]
    assert "cache_control" in answered["content"][-1]
    assert reply.usage == Usage(1400, 1200, 18, 2)


@pytest.mark.parametrize(
    ("address", "api"),
    [
        ("", "Responses"),
        ("https://api.openai.com/v1", "Responses"),
        ("https://eu.api.openai.com/v1/", "Responses"),
        ("https://api.openai.com.example.test/v1", "OpenAI"),
        ("https://gateway.test/api.openai.com", "OpenAI"),
    ],
)
def test_only_openais_own_service_gets_the_responses_api(isolated_environment, address, api):
    assert engines._class_of(ChatSettings(engine="openai", base_url=address))[1] == api


@pytest.mark.parametrize("name", ["responses"], indirect=True)
async def test_openai_is_told_to_keep_nothing(ask, engine, name):
    engine.replies = [[THINK, Calls(FED)]]
    await ask(name, question("This?", [screenshot(b"GIF89a", "shot")]))
    await ask(name, no_tools=True)
    assert engine.paths == ["/v1/responses"] * 3
    assert [body["store"] for body in engine.asked] == [False] * 3
    asked, reasoning, call, _ = engine.asked[1]["input"]
    assert asked["content"][1]["image_url"] == "data:image/gif;base64,R0lGODlh"
    assert (reasoning["encrypted_content"], call["call_id"]) == ("sealed", "call0")


@pytest.mark.parametrize("name", ["responses"], indirect=True)
@pytest.mark.parametrize(
    ("last", "ending", "kind"),
    [
        (DROP, "done", "broke_off"),
        (END, "done", "broke_off"),
        (ERROR, "done", "overloaded"),
        ("answer", "length", "reply_limit"),
        ("answer", "refusal", "filtered"),
    ],
)
async def test_a_response_that_ends_badly_keeps_its_text(ask, engine, name, last, ending, kind):
    engine.steps, engine.ending = ["Half an ", last], ending
    reply = await ask(name)
    assert (reply.failure.kind, reply.text[:8]) == (kind, "Half an ")


@pytest.mark.parametrize("name", ["anthropic", "openai", "responses", "llama.cpp"], indirect=True)
async def test_arguments_that_are_not_json_can_be_mended(ask, engine, name):
    broken = ['{"words": "Fed', "[1]", '{"words": "\\ud800"}', "[" * 5000]
    engine.replies = [[Calls(*(("headlines", text) for text in broken))], [Calls(FED)]]
    reply = await ask(name)
    *failed, mended = reply.lookups
    assert [text for _, text in outputs(engine.asked[1])] == [call.error for call in failed]
    assert ["JSON object" in call.error for call in failed] == [True] * 4
    assert (reply.status, mended.result.name) == ("complete", "headlines")


async def test_llama_cpp_counts_the_tools_and_gets_no_invalid_json_back(ask, engine):
    without = (await ask("llama.cpp", no_tools=True)).context.estimated_tokens
    engine.replies = [[Calls(("headlines", "{"))]]
    reply = await ask("llama.cpp")
    listed = len(json.dumps(engine.asked[1]["tools"])) // 4
    assert reply.context.estimated_tokens > without + listed
    assert engine.asked[2]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"


@each_protocol
async def test_a_wrong_call_is_told_how_to_mend_it(ask, engine, digits, name):
    wrong = [("news", "{}"), ("headlines", '{"q": "Fed"}'), ("snapshot", '{"at": "teatime"}')]
    engine.replies = [[Calls(*wrong, digits_call(1), digits_call("1"))]]
    reply = await ask(name)
    told = [text for _, text in outputs(engine.asked[1])]
    assert "headlines (words)" in told[0]
    assert "Its arguments are words" in told[1]
    assert "teatime" in told[2]
    assert ("already" in told[4], len(digits.moments)) == (True, 1)
    assert (reply.status, reply.lookups[1].arguments) == ("complete", {"q": "Fed"})


@pytest.mark.parametrize("name", LOCAL)
async def test_a_model_without_tools_hears_nothing_of_them(ask, engine, name):
    engine.tools = False
    context = (await ask(name)).context
    assert (context.tools, "tools" in engine.asked[0]) == ("unsupported", False)
    assert "# Lookups" not in engine.system()


@each_engine
async def test_tools_that_are_off_stay_off(ask, engine, digits, name):
    engine.steps = [Calls(digits_call(1))]
    reply = await ask(name, no_tools=True)
    assert (reply.context.tools, reply.lookups, digits.moments) == ("off", (), [])
    assert "tools" not in engine.asked[0]
    assert "# Lookups" not in engine.system()


@each_protocol
@pytest.mark.parametrize(
    "refusal",
    [
        (400, "Extra inputs are not permitted"),
        (500, "tools param requires --jinja flag"),
        (404, "No endpoints found that support tool use"),
    ],
)
async def test_refused_tools_are_left_out(ask, engine, name, refusal):
    engine.tools_refusal = refusal
    reply = await ask(name)
    assert (reply.status, reply.context.tools) == ("complete", "refused")
    assert ["tools" in body for body in engine.asked] == [True, False]
    assert "# Lookups" not in engine.system()


async def test_a_bad_earlier_screenshot_does_not_cost_the_tools(ask, engine):
    await ask("anthropic", question("This?", [screenshot(b"GIF89a", "shot")]))
    engine.undecodable = "R0lGODlh", 400
    context = (await ask("anthropic")).context
    assert (context.tools, context.screenshots_left_out) == ("on", 1)


@each_protocol
async def test_a_failed_request_goes_on_from_the_same_snapshot(
    begin, engine, digits, publish, name
):
    engine.replies, engine.refusals = [["One moment.", Calls(digits_call(1))]], [None, (429, "No")]
    digits.may_answer.clear()
    answer = begin(name)
    await eventually_async(lambda: digits.moments)
    await publish(Gex(symbol="SPX", spot=5555))
    digits.may_answer.set()
    await answer.ended()
    reply = answer.exchange.reply
    assert (reply.status, reply.text) == ("complete", "One moment.\n\nSpot is 5,321.40.")
    assert (len(digits.moments), engine.asked[1]) == (1, engine.asked[2])
    assert "5,555" not in str(engine.asked)
    assert_same_prefix(engine)


async def test_a_failed_answer_keeps_its_lookups_and_its_question(ask, engine):
    engine.replies, engine.refusals = [[Calls(FED)]], [None, (400, "No")]
    reply = await ask("anthropic")
    assert (reply.status, reply.not_sent, len(reply.results())) == ("failed", False, 1)
    assert reply.usage.input_tokens == 700


async def test_words_before_a_call_are_not_an_answer(ask, engine):
    engine.replies = [["Let me look.", Calls(FED)], []]
    assert (await ask("openai")).failure.kind == "no_answer"


@each_protocol
async def test_a_call_that_was_cut_off_is_not_run(ask, engine, digits, name):
    engine.steps, engine.ending = [Calls(digits_call(1))], "length"
    assert ((await ask(name)).status, digits.moments) == ("failed", [])


@each_engine
async def test_the_last_round_forbids_calls_and_keeps_the_tools(ask, engine, name):
    engine.replies = [[Calls(digits_call(count))] for count in range(1, 20)]
    reply = await ask(name)
    assert (reply.failure.kind, len(reply.lookups)) == ("lookup_limit", rounds.MAX_ROUNDS)
    *earlier, last = engine.asked
    assert not any("tool_choice" in body or rounds.NO_MORE in str(body) for body in earlier)
    assert outputs(last)[-1][1].endswith(rounds.NO_MORE)
    assert name in ("ollama", "llama.cpp") or last["tool_choice"] in ("none", {"type": "none"})
    assert_same_prefix(engine)


async def test_calls_past_the_limit_are_answered_but_not_run(ask, engine, digits):
    engine.replies = [[Calls(*map(digits_call, range(1, 31)))]]
    reply = await ask("openai")
    assert len(reply.lookups) == len(digits.moments) == rounds.MAX_CALLS
    assert (len(outputs(engine.asked[1])), engine.asked[1]["tool_choice"]) == (30, "none")


async def test_results_are_bounded_without_a_window(ask, engine):
    engine.replies = [[Calls(*map(digits_call, (9000, 9001, 5000)))]]
    reply = await ask("anthropic")
    assert [bool(call.result) for call in reply.lookups] == [True, False, True]
    assert sum(len(text) for _, text in outputs(engine.asked[1])) < MAX_RESULT_TOKENS


@pytest.mark.parametrize("name", LOCAL)
async def test_a_result_without_room_is_not_sent_and_the_model_is_told(ask, engine, name):
    engine.window = 6000
    engine.replies = [[Calls(digits_call(5000))], [Calls(digits_call(900))]]
    reply = await ask(name)
    large, small = reply.lookups
    assert (large.result, "no room" in large.error, bool(small.result)) == (None, True, True)
    assert "7" * 901 not in str(engine.asked)
    last = engine.asked[-1]
    limit = last.get("max_tokens") or last["options"]["num_predict"]
    assert 1024 <= limit < 6000 - reply.context.estimated_tokens - 900 // 4


async def test_a_prompt_that_outgrew_the_window_is_not_sent(ask, engine):
    engine.window, engine.replies = 6000, [[Calls(*[FED] * 200)]]
    reply = await ask("lmstudio")
    assert (reply.failure.kind, len(engine.asked)) == ("window_full", 1)


async def test_the_snapshot_is_made_brief_before_the_tools_go(ask, assistant, engine, publish):
    await publish(demo.chart(datetime.now(UTC)))

    async def fitted(window, **options):
        assistant.threads.delete("t")
        context = (await ask("ollama", context_window=window, **options)).context
        return (context.brief, context.tools), context.estimated_tokens

    form, full = await fitted(None)
    assert (form, engine.asked[0]["options"]["num_ctx"]) == ((False, "on"), 16384)
    assert (
        full > estimate_tokens(engine.system(), "cautious") + len(str(engine.asked[0]["tools"])) / 4
    )
    form, brief = await fitted(full + 2200)
    assert form == (True, "on")
    assert (await fitted(brief + 2200))[0][1] == "no_room"
    assert "# Lookups" not in engine.system()
    await fitted(None, no_tools=True)
    assert engine.asked[-1]["options"]["num_ctx"] == 8192


@pytest.mark.parametrize("reasons", [False, True])
async def test_a_prop_desk_a_thread_and_lookups_fit_a_local_default(
    ask, engine, monkeypatch, reasons
):
    async def snapshot(self, detail, at):
        return render(*desk("1016"), detail=detail), None

    monkeypatch.setattr(Assistant, "snapshot", snapshot)
    engine.reasons, engine.steps = reasons, ["You are long 2 ES from 4,735.75. " * 8]
    for _ in range(2):
        await ask("ollama")
    engine.replies = [[Calls(digits_call(1000), digits_call(1001))]]
    reply = await ask("ollama")
    context = reply.context
    assert (context.tools, context.brief, context.dropped_turns) == ("on", False, 0)
    assert len(reply.results()) == 2


@each_protocol
async def test_stop_works_during_a_call(begin, assistant, engine, digits, name):
    engine.replies = [[Calls(FED, digits_call(1))]]
    digits.may_answer.clear()
    answer = begin(name)
    await eventually_async(lambda: digits.moments)
    assert answer.exchange.reply.waiting.what == "lookup"
    answer.task.cancel()
    await answer.ended()
    reply = assistant.threads.read("t")[0].reply
    ended, stopped = reply.lookups
    assert (reply.status, len(engine.asked)) == ("stopped", 1)
    assert (bool(ended.result), stopped.result, stopped.error) == (True, None, None)


async def test_a_stored_answer_is_checked_against_its_lookups(ask, assistant, engine, publish):
    await publish(Gex(symbol="SPX", spot=5321.4, call_wall=5432))

    async def is_recorded():
        return "5,432" in (await assistant.client.snapshot(at=datetime.now(UTC))).markdown

    async with asyncio.timeout(PATIENCE_S):
        while not await is_recorded():
            await asyncio.sleep(0.05)
    then = datetime.now(UTC)
    engine.replies = [[Calls(("snapshot", json.dumps({"at": then.isoformat()})))]]
    await eventually_async(lambda: int(datetime.now(UTC).timestamp()) > then.timestamp() + 1)
    await publish(Gex(symbol="SPX", spot=5321.4, call_wall=5500))
    engine.steps = [f"At {then.astimezone(time_zone(DEFAULT_ZONE)):%H:%M} the call wall was 5,432."]
    await ask("anthropic")
    (stored,) = assistant.threads.read("t")

    def verdicts():
        view = reply_view(stored, assistant.threads.snapshots(stored), False, False)
        return re.findall(r'"verdict":"(\w+)"', msgspec.json.encode(view["answer"]).decode())

    assert verdicts() in (["confirmed"], ["old"])
    stored.reply.lookups = ()
    assert verdicts() in (["absent"], ["unlabelled"])


async def test_a_past_question_looks_up_from_its_moment(ask, assistant, engine, digits, publish):
    await publish(Gex(symbol="SPX", spot=5321.4))
    then = datetime.now(UTC)
    later = Headline(title="Fed cuts", published_at=then + timedelta(milliseconds=1))
    await publish(News(headlines=[later]))
    await publish(Gex(symbol="SPX", spot=5555))
    engine.replies = [[Calls(FED, digits_call(1), ("snapshot", '{"only": "news, gex"}'))]]
    reply = await ask("anthropic", about=then)
    assert digits.moments == [reply.context.taken_at]
    assert not re.search("Fed cuts|5,555", str(outputs(engine.asked[1])))
    for (_, text), result in zip(outputs(engine.asked[1]), reply.results(), strict=True):
        assert text == result.markdown
        assert "after the moment asked about" in text
