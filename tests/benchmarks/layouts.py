"""What a follow-up costs in each layout, on real llama.cpp: python -m tests.benchmarks.layouts

Needs `source .ci/llama`. Questions take the chat's own path, each with a new snapshot of three
of the demo's modules. The engine writes one token, which is then replaced by a fixed reply of 200.
That changes no count: a reply is read once in any case, since the snapshot before it has changed.
The command fails if a target is missed.

The wait runs from Send to the first token. The manual's figures are of SmolLM2-135M at 8 bits, with
a window of 8,192 tokens, on the llama.cpp of llama-cpp-python 0.3.38 compiled for the processor.
conda-forge's build was slower; to use your own, copy it over
$TEST_ENGINES/llama.cpp/bin/llama-server. A late question takes longer even with no more tokens to
read, since each attends to a longer thread. Reading ahead moves work to before Send, and saves
none.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import httpx2
import psutil

from aggregator import Aggregator, AsyncSnapshotClient, Publisher
from aggregator.chat.answering import Answer
from aggregator.chat.assistant import Assistant
from aggregator.chat.engines import list_models
from aggregator.chat.settings import ChatSettings
from aggregator.chat.threads import Threads
from aggregator.cli.logs import set_up_logs
from aggregator.demo.market import SIMULATED
from aggregator.prompt import Texts
from tests.chat.real_engines import llama_server
from tests.prompt.passages import PASSAGES
from tests.support import free_address

WINDOW = 8192  # the model's own, and the default for a local engine
REPLY_TOKENS = 200
MODULES = ["gex", "flow", "account"]  # all six take over twice the tokens
RUNS = {"system": ("system", False), "turn": ("turn", False), "turn, read ahead": ("turn", True)}
QUESTIONS = ["Where is price against the gamma levels?", "What is my risk?", "What has changed?"]


class Cost(NamedTuple):
    anew: int  # tokens read between Send and the first token
    wait_s: float
    cpu_s: float  # the engine's, in that time
    ahead_cpu_s: float  # and before Send
    turns_left_out: int


def fixed_replies(url, count):
    """Each starts elsewhere in the same passages, so that no reply is a prefix of another."""
    with httpx2.Client(base_url=url, trust_env=False, headers={"Connection": "close"}) as engine:
        tokens = engine.post("/tokenize", json={"content": " ".join(PASSAGES["en"] * 20)}).json()
        spans = (tokens["tokens"][7 * n : 7 * n + REPLY_TOKENS] for n in range(count))
        return [engine.post("/detokenize", json={"tokens": it}).json()["content"] for it in spans]


async def thread(url, assistant, bus, layout, reads_ahead, given):
    (server,) = [it for it in psutil.Process().children() if it.name() == "llama-server"]
    options = ChatSettings(
        engine="llama.cpp", base_url=url, layout=layout, reply_tokens=1, timeout_s=3600
    )
    await list_models(options)  # imports the SDK

    def cpu_s():
        return sum(server.cpu_times()[:2])

    for number, fixed in enumerate(fixed_replies(url, given.questions)):
        states = [SIMULATED[module](datetime.now(UTC)) for module in given.modules]
        await assistant.client.confirm([await asyncio.to_thread(bus.publish, it) for it in states])
        before = cpu_s()
        if reads_ahead:
            assert await assistant.read_ahead("t", options)
        sent, sent_cpu = time.perf_counter(), cpu_s()
        exchange = assistant.threads.add("t", QUESTIONS[number % len(QUESTIONS)])
        answer = Answer(assistant, exchange, options)
        await answer.task  # the first token is the last
        wait_s, used, reply = time.perf_counter() - sent, cpu_s() - sent_cpu, exchange.reply
        await answer.ended()
        assert reply.usage, reply.error
        reply.text, reply.status, reply.not_sent = fixed, "complete", False
        assistant.threads.save_reply(exchange)
        anew = reply.usage.input_tokens - reply.usage.cached_tokens
        yield Cost(anew, wait_s, used, sent_cpu - before, reply.context.dropped_turns)


async def measure(name, given):
    """On a server of its own, so that no run finds another's prompts."""
    costs = []
    with llama_server(WINDOW, given.threads) as url, tempfile.TemporaryDirectory() as folder:
        async with (
            Aggregator(free_address(), free_address(), key_file="") as aggregator,
            AsyncSnapshotClient(aggregator.snapshots, timeout_s=30, key_file="") as client,
        ):
            assistant = Assistant(Threads(Path(folder)), client, Texts.load())
            with Publisher(aggregator.updates, key_file="") as bus:
                async for cost in thread(url, assistant, bus, *RUNS[name], given):
                    costs.append(cost)
                    print(
                        f"{name}, question {len(costs)}: {cost.anew:,} tokens anew, wait"
                        f" {cost.wait_s:.1f} s, CPU {cost.cpu_s:.1f} s (+{cost.ahead_cpu_s:.1f} s"
                        f" ahead), {cost.turns_left_out} turns left out",
                        file=sys.stderr,
                    )
    return costs


def report(results):
    """Prints the table. False if `turn` missed a target; under 12 questions, none is judged."""
    late = min(12, len(next(iter(results.values()))))
    print(
        f"| layout | tokens anew: 2nd | mean | ratio | wait: 2nd | question {late} | ratio | mean"
        " | engine CPU a question | of it ahead |\n" + "|---" * 10 + "|"
    )
    is_met = True
    for name, costs in results.items():
        mean, second = Cost(*map(statistics.mean, zip(*costs, strict=True))), costs[1]
        tokens, wait = mean.anew / second.anew, costs[late - 1].wait_s / second.wait_s
        print(
            f"| {name} | {second.anew:,} | {mean.anew:,.0f} | {tokens:.2f} | {second.wait_s:.1f} s"
            f" | {costs[late - 1].wait_s:.1f} s | {wait:.2f} | {mean.wait_s:.1f} s"
            f" | {mean.cpu_s + mean.ahead_cpu_s:.1f} s | {mean.ahead_cpu_s:.1f} s |"
        )
        if name == "turn" and late == 12:
            is_met = tokens <= 1.3 and wait <= 1.5
    if late == 12 and "turn" in results:
        print(f"\nTargets for turn (1.3 and 1.5): {'met' if is_met else 'MISSED'}")
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=30)
    parser.add_argument("--threads", type=int, default=psutil.cpu_count(), help="the engine's")
    parser.add_argument("--modules", choices=SIMULATED, nargs="+", default=MODULES)
    parser.add_argument("--only", choices=RUNS, action="append", help="default: all three")
    given = parser.parse_args()
    if given.questions < 2:
        parser.error("--questions is at least 2")
    set_up_logs("error")
    names = given.only or RUNS
    results = {name: asyncio.run(measure(name, given)) for name in names}
    sys.exit(not report(results))


if __name__ == "__main__":
    main()
