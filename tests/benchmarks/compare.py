"""The aggregator against Redis and against the bare transport: python -m tests.benchmarks.compare

Contenders take turns within each round, and each figure is the median of the rounds' ratios.

It needs the `dev` extra and redis-server, and takes about three minutes; --only shortens it. The
states are the demo's, with 8 positions and a chart that has a footprint and three hours of past
prices. Our reply holds both the Markdown and the states. Redis holds one key a module, decoded with
msgspec and rendered by our code with no cache, and it validates nothing.

The rows with a target favour us in three ways: unchanged sections come from our cache, `markdown`
decodes no states, and at 1 kHz `publish()` leaves the sending to its thread. Three rows without a
target each take one of these away. The load beside the p99 replaces all six states between any two
requests. Start-up times include Python's own.
"""

import argparse
import contextlib
import csv
import gc
import os
import shutil
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

import msgspec
import psutil
import redis
import zmq

from aggregator import SnapshotClient, feeds
from aggregator.clock import read_clock
from aggregator.core.updates import encode, update_type
from aggregator.core.wire import Update
from aggregator.modules.basis import Basis
from aggregator.modules.registry import Registry
from aggregator.modules.writer import Entry, Writer
from aggregator.text import duration
from tests.benchmarks.peers import SINK_COUNT, message, states
from tests.support import COMMAND, ROOT, SAMPLES, Process, Served, eventually, free_address
from tests.support import free_port as any_port

STATES = states()
MODULES = {name: Registry()[name] for name in STATES}
ZONE = ZoneInfo("America/New_York")
DECODERS = [msgspec.json.Decoder(update_type(module)).decode for module in MODULES.values()]


def peer(*args):
    command = [sys.executable, "-m", "tests.benchmarks.peers", *args]
    return Process(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


class RedisStore:
    """One key a module, holding the same message that a publisher sends."""

    def __init__(self, port):
        assert redis.utils.HIREDIS_AVAILABLE
        self.port = port
        self.client = redis.Redis("127.0.0.1", port, single_connection_client=True)

    def set(self, name, state):
        now = datetime.now(UTC)
        self.client.set(name, encode(Update(v=1, sent_at=now, as_of=now, state=state)))

    def fetch(self):
        values = self.client.mget(list(MODULES))
        return [decode(value) for decode, value in zip(DECODERS, values, strict=True)]

    def markdown(self):
        updates, now = self.fetch(), read_clock()
        held, lines = {}, [f"# Live context\nTaken {now.at}"]
        out = Writer(ZONE, now, held.get)
        for name, update in zip(MODULES, updates, strict=True):
            age = duration(now.wall - update.as_of.timestamp())
            freshness = f"As of {out.time(update.as_of, seconds=True)} ({age} ago)"
            basis = Basis(update.as_of, simulated=update.state.simulated)
            held[type(update.state)] = [Entry(name, "", update.state, basis, freshness=freshness)]
        for module in MODULES.values():
            lines += [f"\n## {module.heading}", *module.section(held[module.state_type], out)]
        return "\n".join(line if isinstance(line, str) else line(now) for line in lines)


@contextlib.contextmanager
def redis_server():
    port = any_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
    with Process(command, stdout=subprocess.PIPE) as server:
        eventually(lambda: "Ready to accept" in server.popen.stdout.readline())
        yield RedisStore(port)


def timings(call, count, every_s=0.0, prepare=lambda: None):
    found, due = [], time.perf_counter()
    for _ in range(count):
        if every_s:
            due += every_s
            time.sleep(max(0, due - time.perf_counter()))
        prepare()
        began = time.perf_counter()
        call()
        found.append(time.perf_counter() - began)
    return found


def median(call, count=1000, *args, **options):
    return statistics.median(timings(call, count, *args, **options))


def p99_beside_load(call, *load):
    with peer(*load) as loader:
        loader.popen.stdout.readline()
        found = timings(call, 2000, every_s=0.001)
        loader.popen.stdin.close()
        rate = float(loader.popen.stdout.readline())
    if rate < 4750:
        print(f"  note: {load[0]} reached only {rate:.0f} updates a second", file=sys.stderr)
    return statistics.quantiles(found, n=100)[98]


def cpu_s(pid):
    """Of all the process's threads, libzmq's included."""
    return sum(psutil.Process(pid).cpu_times()[:2])


def cpu_an_update(pid, address, received, count=SINK_COUNT):
    with zmq.Context() as context, context.socket(zmq.XPUB) as socket:
        socket.setsockopt(zmq.XPUB_NODROP, 1)
        socket.connect(address)
        socket.recv()
        source, more = os.urandom(4).hex(), int(zmq.SNDMORE)
        payloads = [message(STATES["gex"], source, seq) for seq in range(count)]
        before, began = received(0), cpu_s(pid)
        for payload in payloads:
            socket.send(b"gex", more)
            socket.send(payload)
        eventually(lambda: received(count) >= before + count)
        return (cpu_s(pid) - began) / count


def report(rounds, measure, ours, *others, invert=False):
    """Prints one table row for each of `others`, which are (name, target, measurement)."""
    contenders = [ours, *(other[2] for other in others)]
    results = [[] for _ in contenders]
    for round_ in range(rounds):
        order = list(enumerate(contenders))
        for index, contender in order[::-1] if round_ % 2 else order:
            gc.collect()
            results[index].append(contender())
    for (against, target, _), theirs in zip(others, results[1:], strict=True):
        ratios = [(a / b) ** (-1 if invert else 1) for a, b in zip(results[0], theirs, strict=True)]
        print(
            f"| {measure} | {against} | {statistics.median(results[0]) * 1e6:,.1f}"
            f" | {statistics.median(theirs) * 1e6:,.1f} | {statistics.median(ratios):.2f}"
            f" ({min(ratios):.2f} to {max(ratios):.2f}) | {target} |",
            flush=True,
        )


def compare(rounds, wanted):
    print("| measure | against | ours, µs | theirs, µs | ratio (range) | target |")
    print("|---|---|---|---|---|---|")

    def row(name, *args, **options):
        if not wanted or name in wanted:
            report(rounds, *args, **options)

    with contextlib.ExitStack() as stack:
        store, served = stack.enter_context(redis_server()), stack.enter_context(Served())
        client = stack.enter_context(served.client())
        context = stack.enter_context(zmq.Context())
        with served.publisher() as bus:
            for name, state in STATES.items():
                store.set(name, state)
                size = len(client.snapshot(after=bus.publish(state)).to_json())
            stack.enter_context(peer("echo", echo_address := free_address(), size))
            echo = stack.enter_context(context.socket(zmq.REQ))
            echo.connect(echo_address)

            def ask():
                return client.snapshot().markdown

            def round_trip():
                echo.send(b'{"op":"snapshot"}')
                return echo.recv()

            row(
                "snapshot",
                "`snapshot().markdown`, median",
                partial(median, ask),
                ("Redis MGET, decode, render", "≤ 0.75", partial(median, store.markdown)),
                ("Redis MGET, decode", "≤ 1.3", partial(median, store.fetch)),
                ("bare REQ/REP echo", "≤ 2.2", partial(median, round_trip)),
            )

            def publish_all():
                client.confirm([bus.publish(state) for state in STATES.values()])

            def set_all():
                for name, state in STATES.items():
                    store.set(name, state)

            row(
                "harder",
                "`snapshot().markdown`, all six states just replaced",
                partial(median, ask, 300, prepare=publish_all),
                (
                    "Redis MGET, decode, render",
                    "",
                    partial(median, store.markdown, 300, prepare=set_all),
                ),
            )
            row(
                "harder",
                "`snapshot().topics`, decoded",
                partial(median, lambda: dict(client.snapshot().topics)),
                ("Redis MGET, decode", "", partial(median, store.fetch)),
            )
            row(
                "harder",
                "caller's time in `publish()` of gex, at 50 Hz",
                partial(median, partial(bus.publish, STATES["gex"]), 50, 0.02),
                (
                    "Redis SET",
                    "",
                    partial(median, partial(store.set, "gex", STATES["gex"]), 50, 0.02),
                ),
            )
            canned = stack.enter_context(peer("canned", canned_address := free_address()))
            reply = f'{{"ok":true,"snapshot":{client.snapshot().to_json().decode()}}}'
            print(reply, file=canned.popen.stdin, flush=True)
            floor = stack.enter_context(SnapshotClient(canned_address, timeout_s=20))
            row(
                "snapshot",
                "the floor: our client, and a server that only repeats one reply",
                partial(median, lambda: floor.snapshot().markdown),
                ("Redis MGET, decode", "", partial(median, store.fetch)),
            )
            for name in ("gex", "chart"):
                state = STATES[name]

                def publish_and_ask(state=state):
                    return client.snapshot(after=bus.publish(state)).markdown

                def set_and_render(name=name, state=state):
                    return store.set(name, state), store.markdown()

                row(
                    "after",
                    f"publish {name}, then a snapshot with it",
                    partial(median, publish_and_ask),
                    ("Redis SET, MGET, decode, render", "≤ 1.0", partial(median, set_and_render)),
                )
            for name in ("gex", "chart"):
                publish, set_ = (
                    partial(bus.publish, STATES[name]),
                    partial(store.set, name, STATES[name]),
                )
                row(
                    "publish",
                    f"caller's time in `publish()` of {name}, at 1 kHz",
                    partial(median, publish, 500, 0.001),
                    ("Redis SET", "≤ 0.15", partial(median, set_, 500, 0.001)),
                )

        redis_load = ("load_redis", store.port)
        row(
            "load",
            "`snapshot().markdown`, p99 beside 5,000 updates/s",
            partial(p99_beside_load, ask, "load", served.updates),
            (
                "Redis MGET, decode, render",
                "≤ 2",
                partial(p99_beside_load, store.markdown, *redis_load),
            ),
            ("Redis MGET, decode", "≤ 2", partial(p99_beside_load, store.fetch, *redis_load)),
        )

        def bare_loop(kind):
            sink = stack.enter_context(peer("sink", address := free_address(), kind))

            def received(count):
                return count and int(sink.popen.stdout.readline())

            return partial(cpu_an_update, sink.popen.pid, address, received)

        def accepted(count):
            return client.status().accepted

        row(
            "ingest",
            "GEX updates a CPU second (µs are for one)",
            partial(cpu_an_update, served.process.popen.pid, served.updates, accepted),
            ("bare `recv_multipart` loop", "≥ 0.75", bare_loop("bare")),
            ("that loop, with our queue and validation", "", bare_loop("validating")),
            invert=True,
        )

    chain = SAMPLES / "chains" / "cboe-spx-2024-01-07.csv"
    if not chain.exists():
        if not wanted or "chain" in wanted:
            print(f"(The chain is not measured: {chain} is missing.)")
        return

    def read_rows():
        with chain.open(newline="") as file:
            return list(csv.reader(file))

    def read_state():
        return feeds.read_gex(feeds.Document(chain.read_bytes(), datetime.now(UTC)))

    row(
        "chain",
        "SPX chain, file to state",
        partial(median, read_state, 9),
        ("`list(csv.reader(file))`", "≤ 3", partial(median, read_rows, 9)),
    )


def footprint():
    def start_up(*command):
        run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, env=env)
        return median(run, 15)

    print("\n| footprint | |\n|---|---|")
    with Served() as served, served.publisher() as bus, served.client() as client:
        pid, env = served.process.popen.pid, os.environ | served.env
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        client.snapshot(after=[bus.publish(state) for state in STATES.values()])
        began = cpu_s(pid)
        time.sleep(20)
        print(
            f"| idle CPU, six topics with heartbeats | {(cpu_s(pid) - began) / 20:.2%} of a core |"
        )
        usual = median(lambda: client.snapshot().markdown)
        print(f"| resident memory | {psutil.Process(pid).memory_info().rss / 1e6:.0f} MB |")
        bare = start_up(sys.executable, "-c", "pass")
        for name, command in (
            ("import `Publisher`", [sys.executable, "-c", "from aggregator import Publisher"]),
            ("run `aggregator snapshot`", [*COMMAND, "snapshot"]),
        ):
            took = start_up(*command)
            print(f"| {name} | {took * 1000:.0f} ms ({took / bare:.1f}× an empty Python) |")
        for times in (10, 100):
            for key in range(1, times):
                client.snapshot(after=[bus.publish(s, key=str(key)) for s in STATES.values()])
            took = median(lambda: client.snapshot().markdown, 300)
            figure = f"{took * 1e6:,.0f} µs ({took / usual:.1f}× six topics)"
            print(f"| snapshot of {6 * times} topics | {figure} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["snapshot", "after", "publish", "harder", "load", "ingest", "chain", "footprint"]
    parser.add_argument("--only", nargs="+", choices=names)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    if not shutil.which("redis-server"):
        sys.exit("This needs redis-server on the PATH.")
    for name in [name for name in os.environ if name.startswith("AGGREGATOR_")]:
        del os.environ[name]
    compare(arguments.rounds, arguments.only)
    if not arguments.only or "footprint" in arguments.only:
        footprint()
