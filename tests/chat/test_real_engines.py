"""`aggregator ask`, end to end, against real llama.cpp and Ollama servers."""

import httpx2
import pytest

from aggregator.chat.threads import Threads
from aggregator.modules import Gex
from aggregator.prompt import Turn, build_prompt
from tests.chat.fake_engine import KEYS
from tests.chat.real_engines import llama_server, ollama_server
from tests.prompt.passages import PASSAGES

# The snapshot's length moves with the markets' hours. At any hour, part of the thread fits in this.
WINDOW = 2304  # llama.cpp rounds its window up to a multiple of 256


@pytest.fixture(scope="module")
def llama():
    with llama_server(WINDOW) as url:
        yield url


@pytest.fixture
def ask(served, tmp_path):
    def ask(engine, url, *flags, code=0):
        flags = ("--engine", engine, "--base-url", url, "--reply-tokens", 8, *flags)
        env = {**KEYS, "AGGREGATOR_DATA_DIR": str(tmp_path)}
        done = served.run("ask", "Where is spot?", "--thread", "t", *flags, env=env, timeout=600)
        assert done.returncode == code, done.stderr
        reply = Threads(tmp_path).read("t")[-1].reply
        assert done.stdout.strip() == reply.text.strip()
        return reply

    with served.publisher() as bus:
        served.snapshot(after=bus.publish(Gex(symbol="SPX", spot=5321.4)))
        yield ask


def fill_thread(folder, language):
    threads = Threads(folder)
    for _ in range(11):  # under the limit on turns, so that only the window can trim it
        exchange = threads.add("t", PASSAGES[language][0][:40])
        exchange.reply.text = PASSAGES[language][1][:80]
        threads.save_reply(exchange)


@pytest.mark.parametrize("engine", ["llama.cpp", "anthropic", "openai"])
def test_the_static_part_is_reused_on_the_second_turn(ask, llama, engine):
    static = build_prompt([Turn("user", "?")], None).system.static
    tokens = httpx2.post(f"{llama}/tokenize", json={"content": static}, trust_env=False).json()
    ask(engine, llama)
    reply = ask(engine, llama, "--language", "fr", "--model", "typed")
    assert "5,321.40" in reply.context.markdown
    assert reply.context.model == "model.gguf"
    assert len(tokens["tokens"]) <= reply.usage.cached_tokens < reply.usage.input_tokens


@pytest.mark.parametrize(("engine", "language"), [("llama.cpp", "ru"), ("anthropic", "zh-Hans")])
def test_a_long_thread_is_trimmed_and_not_rejected(ask, llama, tmp_path, engine, language):
    fill_thread(tmp_path, language)
    if engine == "anthropic":  # which knows no window of its own accord
        assert "too long" in ask(engine, llama, code=1).error
        reply = ask(engine, llama, "--context-window", WINDOW)
    else:
        reply = ask(engine, llama)
        assert reply.usage.input_tokens == reply.context.estimated_tokens
    assert (reply.context.context_window, reply.usage.output_tokens) == (WINDOW, 8)
    assert 2 <= reply.context.dropped_turns < 22


def test_the_window_reaches_ollama(ask, tmp_path):
    fill_thread(tmp_path, "ru")
    with ollama_server(tmp_path) as url:
        assert "--engine ollama" in ask("openai", f"{url}/v1", code=1).error
        reply = ask("ollama", url, "--context-window", WINDOW)
        (loaded,) = httpx2.get(f"{url}/api/ps", trust_env=False).json()["models"]
    assert loaded["context_length"] == WINDOW
    assert 512 < reply.usage.input_tokens <= reply.context.estimated_tokens
    assert 2 <= reply.context.dropped_turns < 22
