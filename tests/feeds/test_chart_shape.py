"""A session's shape and past prices, against plain Python on real data."""

import csv
import functools
import random
from collections import Counter, namedtuple
from datetime import UTC, datetime, timedelta

import databento_dbn as dbn
import msgspec
import numpy as np
import pytest

from aggregator import feeds
from aggregator.feeds.chart.batches import micros, trade_batch
from aggregator.feeds.chart.session import TradeSession
from aggregator.feeds.chart.volume_profile import ranked
from aggregator.modules import Bar, Shape
from tests.support import shared_file

at = datetime.fromisoformat
MINUTE = timedelta(minutes=1)
NQ, ES = "recordings/nq-ticks-2019-10-02-ninjatrader.txt", "recordings/es-mbo-2023-12-25.dbn.zst"
NQ_OPEN = at("2019-10-02T09:30-04:00")
OPEN = at("2026-03-02T09:30-05:00")
Row = namedtuple("Row", "at price size side")


def shared(name):
    return shared_file(name).read_bytes()


@functools.cache
def read(name, **options):
    document = feeds.Document(shared(name), datetime.now(UTC))
    (reading,) = feeds.read_chart(document, options=feeds.Options(**options))
    return reading.state


@functools.cache
def nq_trades():
    rows = []
    for line in shared(NQ).decode().splitlines():
        stamp, *cells = line.split(";")
        last, bid, ask, size = map(float, cells)
        side = 1 if last >= ask else -1 if last <= bid else 0
        rows.append(Row(at(f"{stamp[:8]}T{stamp[9:15]}.{stamp[16:22]}Z"), last, size, side))
    return rows


def es_trades():
    records = dbn.DBNDecoder(compression=dbn.Compression.ZSTD).write_and_decode(shared(ES))
    epoch, signs = datetime.fromtimestamp(0, UTC), {"B": 1, "A": -1, "N": 0}
    return [
        Row(
            epoch + timedelta(microseconds=it.ts_event // 1000),
            it.price / 1e9,
            it.size,
            signs[str(it.side)],
        )
        for it in records
        if isinstance(it, dbn.MBOMsg) and str(it.action) == "T"
    ]


def batch(rows):
    times, *columns = zip(*rows, strict=True)
    return trade_batch(list(map(micros, times)), *columns)


def chart_of(rows, gap=None, symbol="NQ", **options):
    session = TradeSession(symbol, **options)
    session.add(batch(rows))
    if gap:
        session.mark_gap(*gap)
    return session.chart()


def steady(start, minutes, side=1):
    """A trade every 20 seconds."""
    return [Row(start + n * MINUTE / 3, 5000 + n % 7, 1, side) for n in range(3 * minutes)]


@pytest.mark.parametrize(
    ("name", "options", "trades"), [(NQ, {"symbol": "NQ"}, nq_trades), (ES, {}, es_trades)]
)
def test_the_shape_of_real_trades(name, options, trades):
    chart, rows = read(name, **options), trades()
    shape, last = chart.shape, rows[-1]
    assert shape.high_at == max(rows, key=lambda row: row.price).at
    assert shape.low_at == min(rows, key=lambda row: row.price).at
    assert not shape.is_timed_by_bar

    half = last.at.replace(minute=30, second=0, microsecond=0)
    steps = [row for row in rows if row.at < half], [row for row in rows if row.at >= half]
    volumes, delta = Counter(), 0
    for step, within in zip(shape.path, steps, strict=True):
        for row in within:
            volumes[row.price] += row.size
            delta += row.size * row.side
        prices = [row.price for row in within]
        expected = within[0].at, max(prices), min(prices), prices[-1]
        assert msgspec.structs.astuple(step) == (*expected, max(volumes, key=volumes.get), delta)

    recent = last.at.replace(second=0, microsecond=0) - 5 * MINUTE
    for footprint, since in ((shape.footprint, rows[0].at), (shape.recent_footprint, recent)):
        sides = Counter()
        for row in rows:
            sides[row.price, row.side] += row.size * (row.at >= since)
        assert footprint.since == since
        assert [(it.price, it.at_bid, it.at_ask, it.no_side or 0) for it in footprint.prices] == [
            (price, sides[price, -1], sides[price, 1], sides[price, 0])
            for price in (last.price + ticks / 4 for ticks in range(4, -5, -1))
        ]

    signs = {"buy": 1, "sell": -1, None: 0}
    largest = [(it.at, it.price, it.size, signs[it.side]) for it in shape.largest_prints]
    assert largest == sorted(rows, key=lambda row: -row.size)[:3]

    ends = {row.at.timestamp() // 60: row for row in rows}
    assert chart.past_prices == {int(row.at.timestamp()): row.price for row in ends.values()}


def test_the_opening_range_of_real_trades_forms_until_a_later_trade():
    prices = [row.price for row in nq_trades() if row.at >= NQ_OPEN]
    shape = read(NQ, symbol="NQ").shape
    span = shape.opening_range
    assert (shape.cash_open, span.high, span.low) == (prices[0], max(prices), min(prices))
    assert (span.start, span.end, span.is_forming) == (NQ_OPEN, NQ_OPEN + 30 * MINUTE, True)
    later = chart_of([*nq_trades()[::20], Row(span.end, 9999, 1, 1)]).shape.opening_range
    assert (later.is_forming, later.high < 9999) == (None, True)


def test_no_figure_depends_on_where_batches_are_cut_or_when_the_chart_is_read():
    chance = random.Random(13)
    start = OPEN - timedelta(days=4)  # over a weekend
    rows = [
        Row(start + n * MINUTE * 0.4, chance.randint(1, 40) / 10, chance.random(), n % 3 - 1)
        for n in range(15_000)
    ]
    trades, session = batch(rows), TradeSession("NQ")
    cuts = sorted(chance.sample(range(1, len(rows)), 150))
    for first, end in zip([0, *cuts], [*cuts, len(rows)], strict=True):
        session.add(trades[first:end])
        if chance.random() < 0.1:
            session.chart()
    assert session.chart() == chart_of(rows)
    assert len(session.chart().shape.path) == 6


def tradingview_bars(name):
    rows = list(csv.reader(shared(name).decode().splitlines()))[1:]
    return [
        (datetime.fromtimestamp(int(row[0]), UTC) if row[0].isdigit() else at(row[0]),
         *map(float, row[1:5]))
        for row in rows
    ]  # fmt: skip


def ninjatrader_bars(name):
    rows = [line.split(";") for line in shared(name).decode().splitlines()]
    return [(at(row[0].replace(" ", "T") + "Z") - MINUTE, *map(float, row[1:5])) for row in rows]


@pytest.mark.parametrize(
    ("name", "parse", "minutes", "cash_open"),
    [
        ("tradingview-nq-5m.csv", tradingview_bars, 5, "2022-02-04T09:30-05:00"),
        ("ninjatrader-mes-1m.txt", ninjatrader_bars, 1, "2025-11-24T09:30-05:00"),
    ],
)
def test_the_shape_of_real_bars(name, parse, minutes, cash_open):
    name, cash_open = f"samples/bars/{name}", at(cash_open)
    chart, every = read(name, symbol="NQ"), parse(name)
    shape, bars = chart.shape, [bar for bar in every if bar[0] >= cash_open - 930 * MINUTE]
    assert shape.high_at == max(bars, key=lambda bar: bar[2])[0]
    assert shape.low_at == min(bars, key=lambda bar: bar[3])[0]
    assert shape.is_timed_by_bar

    def between(start, end):
        _, opens, highs, lows, closes = zip(*(b for b in bars if start <= b[0] < end), strict=True)
        return opens[0], max(highs), min(lows), closes[-1]

    span = shape.opening_range
    assert (shape.cash_open, span.high, span.low) == between(cash_open, span.end)[:3]
    assert (span.end, span.is_forming) == (cash_open + 30 * MINUTE, None)
    starts = [step.at for step in shape.path]
    assert (starts[0], cash_open in starts, len(starts)) == (bars[0][0], True, 6)
    for step, end in zip(shape.path, [*starts[1:], bars[-1][0] + MINUTE], strict=True):
        assert (step.high, step.low, step.close) == between(step.at, end)[1:]
        assert step.poc is step.delta is None
    assert shape.footprint is shape.largest_prints is None

    closes = {int(bar[0].timestamp()) + 60 * minutes - 1: bar[4] for bar in every[:-1]}
    assert chart.past_prices.items() <= closes.items()  # the last bar may not have closed
    marks = range(int(bars[0][0].timestamp()) + 299, max(closes), 300)
    assert {second for second in marks if second in closes} <= chart.past_prices.keys()


def test_real_hourly_bars_straddle_the_open():
    shape = read("samples/bars/tradingview-es-1h-july-4.csv", symbol="ES").shape
    assert shape.cash_open is shape.opening_range is None


@pytest.mark.parametrize(
    ("offset", "length", "missing", "has_open", "has_range"),
    [
        (0, 5, None, True, True),
        (0, 30, None, True, True),
        (0, 20, None, True, False),
        (0, 60, None, True, False),
        (-30, 60, None, False, False),
        (-2, 5, None, False, False),
        (0, 5, 0, False, False),
        (0, 5, 3, True, False),
        (0, 5, 5, True, False),
    ],
)
def test_bars_must_tile_the_opening_range(offset, length, missing, has_open, has_range):
    bars = [
        Bar(at=OPEN + (offset + n * length) * MINUTE, open=2, high=3, low=1, close=2, delta=n)
        for n in range(-2, 7)
        if n != missing
    ]
    shape = feeds.chart_from_bars(bars, symbol="ES").shape
    assert (shape.cash_open == 2, shape.opening_range is not None) == (has_open, has_range)
    assert shape.path[-1].delta == sum(bar.delta for bar in bars)


@pytest.mark.parametrize(
    ("rows", "has_open", "has_range"),
    [
        (steady(OPEN + MINUTE / 600, 40), True, True),
        (steady(OPEN + MINUTE / 2, 40), False, False),
        (steady(OPEN - 9 * MINUTE, 5) + steady(OPEN + 5 * MINUTE, 40), False, False),
        (steady(OPEN, 10) + steady(OPEN + 15 * MINUTE, 40), True, False),
        (steady(OPEN, 10) + steady(OPEN + 60 * MINUTE, 40), True, False),
    ],
    ids=["from the open", "begins late", "misses the open", "a hole", "misses the end"],
)
def test_trades_must_cover_the_opening_range(rows, has_open, has_range):
    shape = chart_of(rows).shape
    assert (shape.cash_open == 5000, shape.opening_range is not None) == (has_open, has_range)


@pytest.mark.parametrize(
    ("minute", "kept"),
    [
        (-20, {"cash_open", "opening_range", "recent_footprint"}),
        (0, {"recent_footprint"}),
        (10, {"cash_open", "recent_footprint"}),
        (57, {"cash_open", "opening_range"}),
    ],
)
def test_a_gap_takes_away_each_figure_whose_period_it_touches(minute, kept):
    start = OPEN + minute * MINUTE
    shape = chart_of(steady(OPEN - 30 * MINUTE, 90), gap=(start, start + MINUTE / 10)).shape
    assert {name for name in Shape.__struct_fields__ if getattr(shape, name)} == kept


def test_there_is_no_footprint_without_sides_or_once_the_session_is_over():
    shape = chart_of(steady(OPEN, 60, side=0)).shape
    assert shape.footprint is shape.recent_footprint is shape.path[-1].delta is None
    shape = chart_of(steady(OPEN, 400), session="rth").shape
    assert shape.footprint is shape.recent_footprint is None


@pytest.mark.parametrize(("scale", "is_whole"), [(4, True), (7_000_003, False)])
def test_past_prices_cover_a_day_of_any_symbol_in_under_10_kb(scale, is_whole):
    rows = [Row(OPEN + n * MINUTE, (80_001 + n) / scale, 1, 1) for n in range(3000)]
    prices = chart_of(rows, symbol="BTCUSDT").past_prices
    assert len(msgspec.json.encode(prices)) < 10_000
    seconds = [int(row.at.timestamp()) for row in rows]
    assert set(seconds[-120:]) <= prices.keys()
    assert (set(seconds[-1436::5]) <= prices.keys()) == is_whole


@pytest.mark.parametrize("tick", [0.25, 0.01, 1 / 64, 5e-7, 1 / 3, 1e6])
def test_prices_are_ranked_as_sorting_would(tick):
    prices = np.round((np.random.default_rng(0).integers(-200, 3000, 2000)) * tick, 12)
    for odd in (prices[1], 0.123456789):
        prices[1] = odd
        distinct, places = ranked(prices)
        assert distinct.tolist() == sorted(set(prices.tolist()))
        assert (distinct[places] == prices).all()
