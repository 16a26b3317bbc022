"""A round of lookups against real llama.cpp and Ollama servers.

The small model was not trained on tools. It is given templates that have them, and a thread whose
answers are all one call, which it copies. The servers' parsing and counting are real.
"""

import asyncio
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from aggregator import Publisher
from aggregator.chat import engines, rounds
from aggregator.modules import Headline, News
from tests.chat.real_engines import llama_server, ollama_server

QUESTION = "Was there a headline about the Fed? Call the headlines tool."
CALL = '<tool_call>\n{"name": "headlines", "arguments": {"words": "Fed"}}\n</tool_call>'
OLLAMA_TEMPLATE = '''TEMPLATE """<|im_start|>system
{{ .System }}{{ range .Tools }}
{{ .Function }}{{ end }}<|im_end|>
{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
"""
'''


@pytest.fixture(scope="module")
def llama():
    template = Path(__file__).with_name("tools.jinja")
    with llama_server(6000, flags=("--chat-template-file", template)) as url:
        yield url


@pytest.fixture(autouse=True)
async def primed(aggregator, assistant, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_ROUNDS", 1)
    for _ in range(3):
        exchange = assistant.threads.add("t", QUESTION)
        exchange.reply.text, exchange.reply.status = CALL, "complete"
        assistant.threads.save_reply(exchange)
    news = News(headlines=[Headline(title="Fed holds", published_at=datetime.now(UTC))])
    with Publisher(aggregator.updates) as bus:
        await assistant.client.confirm(await asyncio.to_thread(bus.publish, news))
        yield


def assert_a_round_ran(reply):
    assert "Fed holds" in reply.lookups[0].result.markdown, reply
    assert reply.usage.requests == 2, reply
    assert reply.usage.input_tokens > 2 * 1000
    assert not reply.failure or reply.failure.kind in ("lookup_limit", "reply_limit"), reply


@pytest.mark.parametrize("name", ["llama.cpp", "anthropic", "openai", "responses"])
async def test_a_round_with_llama_cpp(ask, llama, monkeypatch, name):
    if name == "responses":
        name = "openai"
        monkeypatch.setattr(engines, "OPENAIS_OWN", re.compile(".*"))
    reply = await ask(name, QUESTION, base_url=f"{llama}/v1", reply_tokens=48, timeout_s=600)
    print(reply.text, reply.failure, reply.usage, reply.context.estimated_tokens)
    assert_a_round_ran(reply)
    assert reply.usage.cached_tokens > 1000  # the second request read only what was new
    assert name != "llama.cpp" or "<tool_call>" not in reply.text


async def test_a_round_with_ollama(ask, tmp_path):
    with ollama_server(tmp_path, OLLAMA_TEMPLATE) as url:
        reply = await ask("ollama", QUESTION, base_url=url, reply_tokens=48)
    print(reply.text, reply.failure, reply.usage, reply.context.estimated_tokens)
    assert_a_round_ran(reply)


async def test_a_server_that_refuses_tools_still_answers(ask):
    with llama_server(6000, flags=("--no-jinja", "--ignore-eos")) as url:
        for name, tools in (("llama.cpp", "unsupported"), ("openai", "refused")):
            reply = await ask(name, base_url=f"{url}/v1", reply_tokens=2, timeout_s=600)
            assert (reply.status, reply.context.tools) == ("cut", tools)
