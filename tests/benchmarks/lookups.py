"""What lookups cost: python -m tests.benchmarks.lookups [--brief]

A real `aggregator serve` holds the demo's states, and a chart that was read from a file with 23
hours of trades. Times are ratios within the run, and the command fails if a target is missed.
`figure` needs a day's journal, so it is in the journal's benchmark. `--brief` judges nothing.
"""

import contextlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from aggregator.demo.market import SIMULATED
from aggregator.markets.hours import last_stock_close
from aggregator.markets.moments import day_begins
from tests.support import Served

IS_BRIEF = "--brief" in sys.argv
ROUNDS, ROUND_S = (2, 0.2) if IS_BRIEF else (9, 1.0)
NONSTOP = """
import sys
from aggregator import SnapshotClient
client = SnapshotClient(sys.argv[1], timeout_s=30)
client.lookup("bars")
print(flush=True)
while True:
    client.lookup("bars")
"""


def a_session(file):
    chance, price = random.Random(0), 5300.0
    start = day_begins(last_stock_close(datetime.now(UTC) - timedelta(hours=2)).date())
    lines = ["timestamp,symbol,price,size,side"]
    for second in range(0, 23 * 3600, 2):
        price += chance.randint(-1, 1) / 4
        at, side = start + timedelta(seconds=second), chance.choice(["buy", "sell"])
        lines.append(f"{at.isoformat()},ES,{price},{chance.randint(1, 20)},{side}")
    file.write_text("\n".join(lines) + "\n")


def median_time(ask):
    times, ends = [], time.perf_counter() + ROUND_S
    while (start := time.perf_counter()) < ends:
        assert ask().markdown
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@contextlib.contextmanager
def nonstop_lookups(served):
    command = [sys.executable, "-c", NONSTOP, served.snapshots]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
            assert process.poll() is None
        finally:
            process.kill()


def main():
    with tempfile.TemporaryDirectory() as folder, Served() as served:
        a_session(file := Path(folder, "trades.csv"))
        done = served.run("publish", "chart", file)
        assert done.returncode == 0, done.stderr
        with served.publisher() as bus, served.client() as client:
            states = [
                make(datetime.now(UTC)) for name, make in SIMULATED.items() if name != "chart"
            ]
            client.confirm([bus.publish(state) for state in states])
            bars, beside = [], []
            for _ in range(ROUNDS):
                alone = median_time(client.snapshot)
                with nonstop_lookups(served):
                    beside.append(median_time(client.snapshot) / alone)
                bars.append(median_time(lambda: client.lookup("bars")) / alone)
    results = [
        ("`bars` over a whole session, in a live snapshot's median time", bars, 20),
        ("a live snapshot's median time beside nonstop lookups, in that alone", beside, 1.3),
    ]
    print("| measure | result | range | at most |", "|---|---|---|---|", sep="\n")
    for name, ratios, target in results:
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"| {name} | {statistics.median(ratios):.2f} | {spread} | {target} |")
    is_missed = any(statistics.median(ratios) > target for _, ratios, target in results)
    sys.exit("A target is missed." if is_missed and not IS_BRIEF else 0)


if __name__ == "__main__":
    main()
