"""Snapshots of two desks whose sections read a chart: python -m tests.benchmarks.desks

With --beside FOLDER, another checkout's aggregator takes turns with this one's.

The six small states are an ES chart with ten bars, SPX gamma levels, flow, eight positions, six
headlines and six events. The prop trader's desk is tests/desks/1016.json.
"""

import argparse
import contextlib
import itertools
import os
from datetime import UTC, datetime, timedelta
from functools import partial

import zmq
from msgspec import structs

from aggregator.modules import Bar, Chart
from tests.benchmarks.compare import median, peer, redis_server, report
from tests.benchmarks.peers import states
from tests.desks import desk
from tests.support import Served, free_address


def small():
    """A chart with a last price and ten bars, and gamma levels that are converted with it."""
    now = datetime.now(UTC)
    bars = [
        Bar(at=now - timedelta(minutes=n), open=5330, high=5332.5, low=5329, close=5331.25)
        for n in range(10)
    ]
    found = {name: structs.replace(state, simulated=False) for name, state in states().items()}
    return found | {
        "chart": Chart(symbol="ES", last_price=5331.25, bars=bars),
        "gex": structs.replace(found["gex"], future_symbol=None, future_price=None),
        "account": structs.replace(found["account"], orders=None, trades=None),
    }


@contextlib.contextmanager
def holding(topics, folder=None):
    """Gives a function for a snapshot, one that moves the last prices first, and its size."""
    prefix = ["env", "-C", folder, f"PYTHONPATH={folder}"] if folder else []
    with Served(prefix=prefix) as served, served.publisher() as bus, served.client() as client:

        def publish(topic, state):
            key = topic.partition("/")[2] or None
            return bus.publish(state, key=key, stale_after_s=3600)

        ticks = itertools.count(1)

        def move():
            step = next(ticks) % 400 / 4
            charts = (pair for pair in topics.items() if isinstance(pair[1], Chart))
            moved = [
                (name, structs.replace(it, last_price=it.last_price + step)) for name, it in charts
            ]
            return client.snapshot(after=[publish(*pair) for pair in moved]).markdown

        size = len(client.snapshot(after=[publish(*pair) for pair in topics.items()]).to_json())
        yield (lambda: client.snapshot().markdown), move, size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--beside", type=os.path.abspath)
    arguments = parser.parse_args()
    row = partial(report, arguments.rounds)
    with redis_server() as store, holding(topics := small()) as (ask, _, size):
        for name, state in topics.items():
            store.set(name, state)
        with (
            peer("echo", address := free_address(), size),
            zmq.Context() as context,
            context.socket(zmq.REQ) as echo,
        ):
            echo.connect(address)
            row(
                "six small states, unchanged",
                partial(median, ask),
                ("Redis MGET, decode", "≤ 2.3", partial(median, store.fetch)),
                (
                    "bare REQ/REP echo",
                    "≤ 3",
                    partial(median, lambda: (echo.send(b"{}"), echo.recv())),
                ),
            )
    if folder := arguments.beside:
        topics = desk("1016")[0]
        with holding(topics) as ours, holding(topics, folder) as theirs:
            for index, case in enumerate(("unchanged", "last prices moving")):
                row(
                    f"a prop trader's desk, {case}",
                    partial(median, ours[index], 300),
                    ("the other checkout", "≤ 0.5", partial(median, theirs[index], 300)),
                )


if __name__ == "__main__":
    main()
