"""Seeded rounds of kill -9, SIGSTOP and restart, watched by a client all the while."""

import contextlib
import math
import random
import signal
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from aggregator import Unavailable
from tests.faults.desk import HEARTBEAT_S, LONG, Module, seconds_until
from tests.support import posix_only

PROMISED_S = 3 * HEARTBEAT_S
UNNOTICED_STALL_S = 0.4  # the aggregator cannot tell a shorter stall from an idle moment


def observe(served, done):
    seen = []
    with served.client(timeout_s=0.5) as client:
        while not done.wait(0.01):
            with contextlib.suppress(Unavailable):
                snapshot = client.snapshot()
                seen += [
                    (snapshot.taken_at.timestamp(), t.state.symbol, t.state.spot, t.publisher)
                    for t in snapshot.topics.values()
                ]
    return seen


def break_and_mend(served, modules, dice, outages):
    """One round. The pause is the fault's length; the longest outlasts the publishers' pings."""
    to_aggregator, to_module = dice.choice(
        [(a, m) for a in ("", "kill", "stop") for m in ("", "kill", "stop") if a or m]
    )
    index = dice.randrange(len(modules))
    victim, outage = modules[index], [math.inf, math.inf]
    for module in modules:
        module.publish(dice.choice([1, 200]))
    if to_aggregator == "kill":
        served.process.kill()
    elif to_aggregator:
        served.process.popen.send_signal(signal.SIGSTOP)
    for module in modules:
        module.publish(dice.choice([1, 200]))
    if to_module:
        victim.popen.send_signal(signal.SIGKILL if to_module == "kill" else signal.SIGSTOP)
        outage[0] = time.time()
        outages[victim.source].append(outage)

    time.sleep(dice.choice([0, 0.1, 0.7, 2, 4.5]))
    if to_aggregator == "kill":
        served.start()
    elif to_aggregator:
        served.process.popen.send_signal(signal.SIGCONT)
    if to_module:
        time.sleep(dice.choice([0, 0.5]))
    if to_module == "kill":
        victim.kill()
        modules[index] = Module(str(index), served.updates)
    elif to_module:
        outage[1] = time.time()
        victim.popen.send_signal(signal.SIGCONT)


@posix_only
def test_every_round_heals_and_no_snapshot_lies(served):
    dice, outages, healing = random.Random(7851), defaultdict(list), []
    modules = [Module(str(key), served.updates) for key in range(3)]
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(observe, served, done)
        try:
            for _ in range(200 if LONG else 12):
                break_and_mend(served, modules, dice, outages)
                healing.append(
                    seconds_until(lambda: all(m.is_held(served.snapshot()) for m in modules))
                )
        finally:
            done.set()
            for module in modules:
                module.kill()

    highest, believed = defaultdict(float), [0.0]
    for at, source, value, publisher in watching.result():
        assert value >= highest[source]
        highest[source] = value
        if publisher == "connected":
            believed += [at - began for began, ended in outages[source] if began < at < ended]
    print(
        f"\n{len(healing)} rounds; slowest healing {max(healing):.2f} s; a dead publisher shown as"
        f" connected for at most {max(believed):.2f} s; {len(watching.result()):,} topics observed"
    )
    assert max(healing) < PROMISED_S
    assert 1 < max(believed) < PROMISED_S + UNNOTICED_STALL_S
