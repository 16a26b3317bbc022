"""Trades and bars read by hand, and their figures worked out with none of the project's code."""

import csv
import functools
import json
import random
from collections import Counter, namedtuple
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import databento_dbn as dbn
import pytest

from tests.support import shared_file

Trade = namedtuple("Trade", "at price size side")
Candle = namedtuple("Candle", "at open high low close volume")
at = datetime.fromisoformat
MINUTE = timedelta(minutes=1)
EPOCH = datetime.fromtimestamp(0, UTC)


@functools.cache
def read(name):
    if name.endswith(".zst"):
        decoder = dbn.DBNDecoder(compression=dbn.Compression.ZSTD)
        records = decoder.write_and_decode(shared_file(name).read_bytes())
        return list(filter(None, map(_from_dbn, records)))
    lines = shared_file(name).read_text().splitlines()
    if name.endswith(".txt"):
        return list(map(_from_ninjatrader, lines))
    return [
        Candle(
            EPOCH + timedelta(seconds=int(it["time"])) if it["time"].isdigit() else at(it["time"]),
            *(float(it[column]) for column in ("open", "high", "low", "close", "Volume")),
        )
        for it in csv.DictReader(lines)
    ]


def _from_dbn(it):
    if isinstance(it, dbn.Metadata):
        return None
    when = EPOCH + timedelta(microseconds=it.ts_event // 1000)
    if isinstance(it, dbn.OHLCVMsg):
        return Candle(when, *(p / 1e9 for p in (it.open, it.high, it.low, it.close)), it.volume)
    side = {"B": 1, "A": -1, "N": 0}[str(it.side)]
    return Trade(when, it.price / 1e9, it.size, side) if str(it.action) == "T" else None


def _from_ninjatrader(line):
    stamp, *cells = line.split(";")
    when, numbers = at(f"{stamp[:8]}T{stamp[9:15]}.{stamp[16:22] or 0}Z"), list(map(float, cells))
    if len(cells) == 5:
        return Candle(when - MINUTE, *numbers)  # stamped at its close
    last, bid, ask, size = numbers
    return Trade(when, last, size, 1 if last >= ask else -1 if last <= bid else 0)


def made_up(start, end, every_s=20, seed=0, price=5000.0):
    chance, trades = random.Random(seed), []
    while start < end:
        price += chance.choice((-0.5, -0.25, 0, 0.25, 0.5))
        trades.append(Trade(start, price, chance.randint(1, 40), chance.choice((1, -1))))
        start += timedelta(seconds=chance.uniform(0.01, 2 * every_s))
    return trades


def between(rows, start, end):
    return [row for row in rows if start <= row.at < end]


def expected(rows):
    if isinstance(rows[0], Candle):
        volume = sum(it.volume for it in rows)
        top, bottom = max(rows, key=lambda it: it.high), min(rows, key=lambda it: it.low)
        paid = sum(it.volume * (it.high + it.low + it.close) / 3 for it in rows)
        prices = rows[0].open, top.high, bottom.low, rows[-1].close
        delta = None
    else:
        volume = sum(it.size for it in rows)
        top, bottom = max(rows, key=lambda it: it.price), min(rows, key=lambda it: it.price)
        paid = sum(it.price * it.size for it in rows)
        prices = rows[0].price, top.price, bottom.price, rows[-1].price
        delta = sum(it.size * it.side for it in rows) if any(it.side for it in rows) else None
    return {
        **dict(zip(("open", "high", "low", "close"), prices, strict=True)),
        "high_at": top.at.replace(microsecond=0),
        "low_at": bottom.at.replace(microsecond=0),
        "volume": volume,
        "delta": delta,
        "vwap": pytest.approx(paid / volume, abs=0.0011),
    }


def value_area(trades):
    """As docs/reference/formulas.md defines it."""
    volumes = Counter()
    for trade in trades:
        volumes[trade.price] += int(trade.size)
    middle = (min(volumes) + max(volumes)) / 2
    poc = min(volumes, key=lambda price: (-volumes[price], abs(price - middle), price))
    below = sorted(price for price in volumes if price < poc)
    above = sorted((price for price in volumes if price > poc), reverse=True)
    taken = [poc]
    while sum(volumes[price] for price in taken) < Fraction(7, 10) * volumes.total():
        goes_up = above and (not below or volumes[above[-1]] >= volumes[below[-1]])
        taken.append((above if goes_up else below).pop())
    return {"poc": poc, "vah": max(taken), "val": min(taken)}


def answer(result):
    return json.loads(bytes(result.data))


def agrees(part, wanted):
    """Asserts it of one part of an answer."""
    found = {name: part["figures"].get(name) for name in wanted}
    for name in {"high_at", "low_at"} & found.keys():
        found[name] = at(found[name]).replace(microsecond=0)
    assert found == wanted, (part["start"], part["end"], found, wanted)


def covered(part):
    return at(part["figures"]["start"]), at(part["figures"]["end"])
