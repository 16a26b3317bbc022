"""The journal's size and speed: python -m tests.benchmarks.journal [--brief]

A day of the demo market goes through the real journal on a simulated clock, with all six states
different every second. Of four updates a second only the last is ever recorded, so only that one
is sent. The week is that day's rows, copied to the six days before. Times are then taken from real
`aggregator serve` processes, as ratios within the run. The command fails if a target is missed.
`--brief` only shows that it runs, on a day of 90 minutes, and judges nothing.
"""

import contextlib
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from msgspec.structs import replace

from aggregator.demo.market import SIMULATED
from tests.journal.desk import Desk
from tests.support import Served, eventually

IS_BRIEF = "--brief" in sys.argv
DAY_S = 5400 if IS_BRIEF else 86_400
ROUNDS, ROUND_S = (3, 2.0) if IS_BRIEF else (9, 4.0)
UPDATE_EVERY_S, TURN_S = 0.25, 0.01


class Market:
    """The demo's states of each minute, with the figures that trades move drawn anew each time."""

    def __init__(self):
        self.chance, self.minute = random.Random(0), None

    def states(self, now):
        if (minute := now.replace(second=0, microsecond=0)) != self.minute:
            self.minute, self.demo = minute, [make(minute) for make in SIMULATED.values()]
        chart, gex, flow, account, news, calendar = self.demo
        last, more = chart.last_price + self.chance.randint(-8, 8) / 4, self.more
        bar, shape = chart.bars[-1], chart.shape
        chart = replace(
            chart,
            last_price=last,
            vwap=more(chart.vwap, 1),
            volume=more(chart.volume),
            delta=more(chart.delta),
            bars=(
                *chart.bars[:-1],
                replace(bar, close=last, volume=more(bar.volume), delta=more(bar.delta)),
            ),
            past_prices={**chart.past_prices, int(now.timestamp()): last},
            shape=replace(
                shape,
                path=(*shape.path[:-1], replace(shape.path[-1], close=last, delta=more(0))),
                footprint=self.traded(shape.footprint),
                recent_footprint=self.traded(shape.recent_footprint),
            ),
        )
        exposures = {it: more(getattr(gex, it), 1e8) for it in ("total_gex", "total_dex")}
        gex = replace(
            gex, spot=more(gex.spot, 2), zero_gamma=more(5290, 5), future_price=last, **exposures
        )
        sides = ("call_premium", "put_premium", "buy_premium", "sell_premium")
        flow = replace(flow, **{it: more(getattr(flow, it), 1e5) for it in sides})
        position = replace(account.positions[0], unrealized_pnl=more(0))
        account = replace(account, balance=more(account.balance), positions=(position,))
        checked = f"Checked at {now:%T.%f}."
        rest = (replace(it, note=checked) for it in (news, calendar))
        return dict(zip(SIMULATED, (chart, gex, flow, account, *rest), strict=True))

    def more(self, value, most=900):
        return round(value + self.chance.random() * most, 2 if most < 10 else 0)

    def traded(self, footprint):
        rows = (
            replace(it, at_bid=self.more(it.at_bid), at_ask=self.more(it.at_ask)) if n < 4 else it
            for n, it in enumerate(footprint.prices)
        )
        return replace(footprint, prices=tuple(rows))


def a_day(file, start):
    market, chance = Market(), random.Random(0)
    with Desk(file, start) as desk:
        for second in range(DAY_S):
            desk.wait(early := chance.uniform(0.75, 0.99))
            for topic, state in market.states(desk.at).items():
                desk.beating(topic, state, topic, second)
            desk.wait(round(1 - early, 6))
            desk.log.clear()
        status, held = desk.settle(), desk.store.state_bytes
        assert (status.lost_s, status.last_problem, desk.store.rejected) == (0, None, 0)
        moments = [desk.at - timedelta(seconds=it) for it in range(1, 3600, 7)]
        lag_s = max((at - desk.past(at).taken_at).total_seconds() for at in moments)
    with contextlib.closing(sqlite3.connect(file)) as database:
        (records,) = database.execute("SELECT count(*) FROM records").fetchone()
    yield "the six states, KB", held / 1e3, None
    yield f"{DAY_S / 3600:g} hours with the write-ahead log, MB", status.bytes / 1e6, 100
    yield "share of those seconds that have a record", records / (DAY_S + 1), None
    yield "in the last hour, a record's greatest distance from the moment asked, s", lag_s, 1


def copy_to_a_week(file):
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        for day in range(1, 7):
            shift = {"span": day + 1, "by": day * DAY_S}
            database.execute(
                """INSERT INTO spans SELECT :span, run_started - :by, cause, first - :by,
                last - :by - 1, is_closed, thinned_until FROM spans WHERE id = 1""",
                shift,
            )
            database.execute(
                """INSERT INTO records SELECT NULL, :span, second - :by, base - :by, data
                FROM records WHERE span = 1""",
                shift,
            )


def one_round(buses, contenders, market):
    """Requests in short turns of random order, beside four updates a second of each module."""
    times, began = [[] for _ in contenders], time.perf_counter()
    for update in range(1, round(ROUND_S / UPDATE_EVERY_S) + 1):
        for state in market.states(datetime.now(UTC)).values():
            for bus in buses:
                bus.publish(state)
        while time.perf_counter() < began + update * UPDATE_EVERY_S:
            turn, ends = market.chance.randrange(len(contenders)), time.perf_counter() + TURN_S
            while (start := time.perf_counter()) < ends:
                assert contenders[turn]().markdown
                times[turn].append(time.perf_counter() - start)
    return [(statistics.median(each), statistics.mean(each)) for each in times]


def a_week(file, end):
    market, chance, rounds = Market(), random.Random(0), []

    def moment():
        ago = chance.randrange(7) * DAY_S + chance.uniform(10, DAY_S - 1800)
        return end - timedelta(seconds=ago)

    def a_figure():
        last = moment()
        first = last - timedelta(seconds=DAY_S)
        return client.lookup("figure", topic="gex", id="zero_gamma", start=first, end=last)

    with (
        Served() as plain,
        Served("--journal", file) as recording,
        plain.publisher() as plain_bus,
        recording.publisher() as bus,
        plain.client() as plain_client,
        recording.client() as client,
    ):
        eventually(lambda: client.status().journal.newest)
        pairs = [
            (client.snapshot, plain_client.snapshot),
            (lambda: client.snapshot(at=moment()), client.snapshot),
            (a_figure, lambda: client.snapshot(at=moment())),
        ]
        for _ in range(ROUNDS + 1):  # the first warms up
            rounds.append([one_round([plain_bus, bus], pair, market) for pair in pairs])
        status = client.status().journal
        assert status.last_problem is None and "## Day so far" in client.snapshot().markdown

    def ratio(pair, measure):
        return statistics.median(it[pair][0][measure] / it[pair][1][measure] for it in rounds[1:])

    yield "the week's file, MB", status.bytes / 1e6, None
    yield "a past snapshot from anywhere in it, in a live one's median time", ratio(1, 0), 50
    yield "`figure` over a day, in a past snapshot's median time", ratio(2, 0), 100
    yield "a live snapshot's median time with the journal, in that without", ratio(0, 0), 1.1
    yield "its mean time, likewise", ratio(0, 1), 1.1


def main():
    end = datetime.now(UTC).replace(microsecond=0) - timedelta(seconds=5)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "journal.sqlite3")
        results = [*a_day(file, end - timedelta(seconds=DAY_S))]
        copy_to_a_week(file)
        results += a_week(file, end)
    print("| measure | result | at most |", "|---|---|---|", sep="\n")
    for name, result, target in results:
        print(f"| {name} | {result:.2f} | {target or ''} |")
    is_missed = any(target and result > target for _, result, target in results)
    sys.exit("A target is missed." if is_missed and not IS_BRIEF else 0)


if __name__ == "__main__":
    main()
