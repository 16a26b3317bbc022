"""From a sharing desk's `publish` to a member's snapshot: python -m tests.benchmarks.room [--brief]

Three NATS servers run deploy/nats on 127.0.0.1, with TLS. One watcher is `aggregator serve` with a
`nats` feed, and is timed. The others are the same connector with no aggregator behind it, all in
one process, each with its own connection. The command fails if a target is missed. `--brief` only
shows that it runs, on a tenth of the work, and judges nothing.

The desk shares 300 gamma updates, four a second. Its CPU is that of its `serve` and `share`.
"""

import asyncio
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from aggregator.feeds.run.outlets import Outlets
from aggregator.feeds.run.runner import _supervise
from aggregator.modules import Gex
from tests.sharing.cluster import MODULES, Cluster, connector
from tests.support import PATIENCE_S, ROOT, Process, Served, eventually

IS_BRIEF = "--brief" in sys.argv
WATCHERS = (1, 20, 200)
UPDATES = 30 if IS_BRIEF else 300
EVERY_S, ASK_EVERY_S = 0.25, 0.002
MOST_P99_MS, MOST_COST_RATIO = 300, 1.5


async def crowd(count, urls):
    """Says on stderr when every watcher has a live state, and again when each has the last."""
    import structlog

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    latest = {}
    async with asyncio.TaskGroup() as tasks:
        for number in range(count):

            def send(message, number=number):
                if message.topic == "gex":
                    latest[number] = None if message.problem else bytes(message.encoded)

            each = connector(urls)
            tasks.create_task(_supervise(each, Outlets([each.info], MODULES, send).each[0]))
            await asyncio.sleep(0.01)
        for event, mark in (("crowd.ready", b"SPX"), ("crowd.done", b"LAST")):
            while sum(mark in (state or b"") for state in latest.values()) < count:
                await asyncio.sleep(0.1)
            print(f'{{"event": "{event}"}}', file=sys.stderr, flush=True)
        await asyncio.Future()


def delay_ms(bus, reader, spot):
    began = time.perf_counter()
    bus.publish(Gex(symbol="SPX", spot=spot))
    while True:
        snapshot = reader.snapshot(only="gex")
        took_s = time.perf_counter() - began
        held = snapshot.topics.get("gex")
        if held and held.state.spot == spot and not snapshot.problems:
            return took_s * 1000
        assert took_s < PATIENCE_S, "the update never arrived"
        time.sleep(ASK_EVERY_S)


def measure(watchers, nats, bus, reader, desk):
    command = [sys.executable, "-m", __spec__.name, "--crowd", watchers - 1, *nats.urls]
    delay_ms(bus, reader, -watchers)
    with Process(command, cwd=ROOT) as others:
        eventually(lambda: others.events("crowd.ready"), 120)
        pauses, delays = random.Random(watchers), []
        began, cpu_s = time.monotonic(), sum(sum(each.cpu_times()[:2]) for each in desk)
        for number in range(UPDATES):
            due = began + (number + pauses.random() / 2) * EVERY_S  # out of step with the polling
            time.sleep(max(0, due - time.monotonic()))
            delays.append(delay_ms(bus, reader, watchers * 1000 + number))
        cpu_s = sum(sum(each.cpu_times()[:2]) for each in desk) - cpu_s
        cost = cpu_s / (time.monotonic() - began)
        bus.publish(Gex(symbol="LAST"))
        others.wait_for("crowd.done")
    return statistics.median(delays), sorted(delays)[UPDATES * 99 // 100], cost


def main():
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder), 3) as nats:
        os.environ.update(nats.login("member"), AGGREGATOR_DATA_DIR=folder)
        settings = Path(folder, "member.toml")
        settings.write_text(f'[[feed]]\ntype = "nats"\nbucket = "room"\naddress = {nats.urls}')
        with (
            Served() as source,
            nats.share(source) as share,
            Served("--config", settings) as member,
            source.publisher() as bus,
            member.client() as reader,
        ):
            desk = [psutil.Process(each.popen.pid) for each in (source.process, share)]
            results = {count: measure(count, nats, bus, reader, desk) for count in WATCHERS}
    print("watchers  median ms  p99 ms  sharing desk's CPU  against one watcher")
    missed = False
    for count, (median, p99, cost) in results.items():
        ratio = cost / results[1][2]
        print(f"{count:8}  {median:9.0f}  {p99:6.0f}  {cost:18.1%}  {ratio:19.2f}")
        missed |= p99 > MOST_P99_MS or ratio > MOST_COST_RATIO
    if missed and not IS_BRIEF:
        sys.exit(f"Missed: p99 at most {MOST_P99_MS} ms, and CPU at most {MOST_COST_RATIO} times.")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--crowd"]:
        asyncio.run(crowd(int(sys.argv[2]), sys.argv[3:]))
    else:
        main()
