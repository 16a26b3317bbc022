"""Real ticks and bars, through `aggregator publish` and the wire."""

import json
import random
from datetime import timedelta

import pytest

from tests.lookups.tapes import (
    MINUTE,
    Trade,
    agrees,
    answer,
    at,
    between,
    covered,
    expected,
    read,
    value_area,
)
from tests.support import COMMAND, Process, eventually, run, shared_file

NQ = "recordings/nq-ticks-2019-10-02-ninjatrader.txt"
FILES = {
    NQ: ("NQZ9", 1),
    "recordings/es-mbo-2023-12-25.dbn.zst": ("ESH4", 1),
    "recordings/es-mbp1-2024-07-01.dbn.zst": ("ES", 1),
    "samples/bars/databento-es-trades.dbn.zst": ("ES", 1),
    "samples/bars/databento-es-ohlcv-1m.dbn.zst": ("ES", 1),
    "samples/bars/ninjatrader-mes-1m.txt": ("MESZ5", 1),
    "samples/bars/tradingview-nq-5m.csv": ("NQ1!", 5),
    "samples/bars/tradingview-es-1h-july-4.csv": ("ES1!", 60),
}
# Where the prior session begins, in files that hold more than two.
HELD_FROM = {
    "samples/bars/ninjatrader-mes-1m.txt": at("2025-11-20T18:00-05:00"),
    "samples/bars/tradingview-es-1h-july-4.csv": at("2025-07-02T18:00-04:00"),
}
WEEKEND = (
    at("2025-11-21T17:00-05:00"),
    at("2025-11-23T18:00-05:00"),
)  # its stray rows are in no session


def publishing(desk, name):
    command = [*COMMAND, "publish", "chart", shared_file(name), "--symbol", FILES[name][0]]
    return Process(command, desk.env)


def chart_of(desk):
    return eventually(lambda: desk.client.snapshot().topics.get("chart")).state


@pytest.mark.parametrize("name", FILES)
def test_any_range_and_its_bars_agree_with_the_file(desk, name):
    rows, length, chance = read(name), FILES[name][1] * MINUTE, random.Random(name)
    rows = [row for row in rows if row.at >= HELD_FROM.get(name, rows[0].at)]
    rows = [row for row in rows if not WEEKEND[0] <= row.at < WEEKEND[1]]
    if name.endswith("ohlcv-1m.dbn.zst"):
        rows = [row for row in rows if row.close < 10_000]  # it holds NQ too
    starts = sorted({row.at.replace(second=0, microsecond=0) for row in rows})
    with publishing(desk, name):
        chart = chart_of(desk)
        for _ in range(25):
            start, last = sorted(chance.choices(starts, k=2))
            found = answer(desk.lookup("bars", start=start, end=last + length))
            inside = between(rows, start, last + length)
            agrees(found["asked"], expected(inside))
            is_approximate = found["asked"]["figures"].get("is_vwap_approximate", False)
            assert is_approximate != isinstance(rows[0], Trade)
            assert 0 < len(found["bars"]) <= 300
            ends = [at(bar["at"]) for bar in found["bars"][1:]]
            for bar, end in zip(found["bars"], [*ends, last + length], strict=True):
                wanted = expected(between(inside, at(bar["at"]), end))
                assert all(bar.get(it) == wanted[it] for it in bar.keys() - {"at"})

        whole = answer(desk.lookup("bars"))
    figures = whole["asked"]["figures"]
    for own, its in {"session_open": "open", "session_high": "high", "session_low": "low"}.items():
        assert figures[its] == getattr(chart, own)
    for its in ("volume", "delta", "vwap", "poc", "vah", "val"):
        assert figures.get(its) == getattr(chart, its)
    for part in (whole["asked"], *whole["parts"]):
        inside = between(rows, at(part["start"]), at(part["end"]))
        if length <= 30 * MINUTE or part is whole["asked"]:
            assert bool(inside) == ("figures" in part)
            if inside:
                agrees(part, expected(inside))
            if inside and isinstance(rows[0], Trade):
                agrees(part, value_area(inside))


def test_a_range_that_cuts_bars_says_what_it_covers(start):
    desk, rows, chance = start(tz="America/New_York"), read(NQ), random.Random(1)
    with publishing(desk, NQ):
        chart_of(desk)
        for _ in range(20):
            first = rows[0].at.replace(microsecond=0) + timedelta(seconds=chance.randrange(3000))
            last = first + timedelta(seconds=chance.randrange(1, 500))
            result = desk.lookup("bars", start=first, end=last)
            part = answer(result)["asked"]
            agrees(part, expected(between(rows, *covered(part))))
            assert ("Covered: from" in result.markdown) == (covered(part) != (first, last))
        result = desk.lookup("bars", start="2019-10-02 9:30am", end="09:45")
    assert (
        "Asked for: from 2019-10-02 09:30 to 09:45 EDT:\n- open 7,652.25; high 7,652.50 at"
        " 2019-10-02 09:30:00 EDT; low 7,604.50 at 2019-10-02 09:42:31 EDT; close 7,614.50; high"
        " minus low 48.00; close minus open -37.75; volume 42,003; delta -2,109; VWAP 7,623.38\n"
    ) in result.markdown
    (high,) = (it for it in result.written() if it.fact.id == "range/high")
    assert (high.fact.value, high.fact.about, high.basis.condition) == (7652.5, "NQZ9", "stale")
    assert high.subject.start == at("2019-10-02T09:30-04:00") == high.subject.end - 15 * MINUTE


def test_a_dry_run_prints_the_table_only_when_asked():
    def printed(*more):
        done = run("publish", "chart", shared_file(NQ), "--symbol", "NQ", "--dry-run", *more)
        assert done.returncode == 0, done.stderr
        return {it["topic"]: it["state"] for it in map(json.loads, done.stdout.splitlines())}

    plain, both = printed(), printed("--tables")
    assert plain == {"chart": both["chart"]}
    assert sum(both["bars"]["sessions"][0]["volume"]) == 79_417
