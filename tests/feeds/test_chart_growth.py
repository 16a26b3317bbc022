"""A chart's file as it grows, and at its limits."""

import random

import databento_dbn as dbn
import pytest
import zstandard
from msgspec import structs

from aggregator.feeds import Document, Options
from aggregator.feeds.chart import dbn as dbn_format
from aggregator.feeds.chart import layouts as chart_tables
from aggregator.feeds.chart import series as instruments
from aggregator.feeds.chart.reader import ChartReader
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.sources import growing_dbn, growing_table
from aggregator.feeds.tables.layouts import LastLine
from tests.feeds.dbn_files import OPEN, bar, metadata, roll, trade
from tests.feeds.files import BARS, WRITTEN, read, state

ES = Options(symbol="ES")
HEADER = "time,open,high,low,close,volume\n"
TRADES = [trade(n * 700, 7000 + n % 7 / 4, n % 5 + 1, "BAN"[n % 3]) for n in range(150)]


def bars(minutes):
    return HEADER + "".join(f"{OPEN + 60 * n},10.25,{12 + n}.5,9,11.5,{100 + n}\n" for n in minutes)


def packed(data, size=900):
    return b"".join(zstandard.compress(data[at : at + size]) for at in range(0, len(data), size))


FILES = {
    "bars": bars(range(0, 3000, 60)),
    "a title, a mark and CRLF": "\ufeffÜber\r\n" + bars(range(20)).replace("\n", "\r\n"),
    "a timeframe that shows late": bars([0, 15, 30, *range(31, 50)]),
    "disorder and repeats": bars([3, 4, 1, 2, 2, 5, 6, 6, 0, 7]),
    "a bad row": bars(range(9)).replace("\n", "\r\n") + "1,2\r\n",
    "newest first": "time,price,size\n"
    + "".join(f"{OPEN + 99 - n // 2},{n}.5,{n}\n" for n in range(20)),
    "a date that shows the order": "time,price,size\n"
    + "".join(f"{day}.03.2026 15:00Z,1,1\n" for day in (2, 3, 4))
    + "04.13.2026 15:00Z,2,1\n",
    "a late decimal mark": f"time;size;price\n{OPEN};1;1,085\n{OPEN};1;1,5\n{OPEN};1;1,086\n",
    "ninjatrader's bars": "".join(f"20260302 14{n}00;5;6;4;5.25;{n}\n" for n in (10, 20, 21, 22)),
    "ninjatrader's ticks": "".join(f"20260302 1410{n} 0150000;5;4;5;{n}\n" for n in range(10, 30)),
    "repeated ids among quotes": "time,type,trade_id,price,size\n"
    + "".join(f"{OPEN + n % 9},{'TTQ'[n % 3]},{n % 9 + 1},5.25,{n % 9}\n" for n in range(25)),
    "sides that turn against the quotes": "time,side,bid,ask,price,size\n"
    + "".join(f"{OPEN + n},{'BA'[n > 1]},5,6,6,{n}\n" for n in range(1, 12)),
    "a delta that turns out cumulative": "time,open,high,low,close,volume,delta\n"
    + "".join(f"{OPEN + 60 * n},5,6,4,5,50,{10 + 9 * n}\n" for n in range(9)),
    "range bars": HEADER
    + "".join(f"{OPEN + 1 + (n // 2) ** 2},{n},{n + 1},{n},{n + 1},50\n" for n in range(1, 15)),
    "dbn": metadata() + bar(0, 1) + b"".join(TRADES),
    "zstd": packed(metadata() + b"".join(TRADES)),
    "a roll": roll(),
}


def outcome(reader, data, is_finished=False):
    try:
        found = reader.read(Document(data, WRITTEN.replace(year=2027), is_finished=is_finished))
    except SourceError as error:
        return error.fault, error.line
    return [structs.replace(it, tables=()) for it in found]  # which change only once a minute


@pytest.mark.parametrize("name", FILES)
def test_a_reader_that_goes_on_gives_what_a_new_one_gives(name):
    data = FILES[name].encode() if isinstance(FILES[name], str) else FILES[name]
    rng, reader = random.Random(name), ChartReader(ES)
    for end in [*sorted(rng.choices(range(4, len(data)), k=60)), len(data)]:
        is_finished = rng.random() < 0.1
        got = outcome(reader, data[:end], is_finished)
        assert got == outcome(ChartReader(ES), data[:end], is_finished), end
        if isinstance(got, tuple):
            reader = ChartReader(ES)
    assert got == (Fault.BAD_ROW, 11) if name == "a bad row" else got[0].state.last_price


@pytest.mark.parametrize("name", [name for name in FILES if isinstance(FILES[name], str)])
def test_the_size_of_a_piece_changes_nothing(name, monkeypatch):
    whole = outcome(ChartReader(ES), FILES[name].encode())
    monkeypatch.setattr(growing_table, "PIECE_CELLS", 1)
    monkeypatch.setattr(growing_table, "LONGEST_LINE", 50)
    assert outcome(ChartReader(ES), FILES[name].encode()) == whole


@pytest.mark.parametrize("name", ["bars", "dbn", "zstd"])
def test_what_was_read_is_not_read_again(name):
    data = FILES[name].encode() if name == "bars" else FILES[name]
    reader, half = ChartReader(ES), len(data) // 2
    outcome(reader, data[:half])
    spoilt = data[:4] + b"?" * (half - 104) + data[half - 100 :]
    assert outcome(reader, spoilt) == outcome(ChartReader(ES), data)


def test_a_last_line_may_still_grow():
    reader, data = ChartReader(ES), bars(range(3)).encode()
    (cut,), (doubtful,), (whole,) = (outcome(reader, it) for it in (data[:-2], data[:-1], data))
    assert [it.state.volume for it in (cut, doubtful, whole)] == [201, 303, 303]
    assert [it.state.note for it in (cut, doubtful, whole)] == [
        LastLine.CUT.value,
        LastLine.DOUBTFUL.value,
        None,
    ]
    assert outcome(ChartReader(ES), b"20260302 143100;5000.25;50") == (Fault.EMPTY, None)


def test_dbn_that_ends_in_a_record():
    data = metadata() + trade(0, 7000) + trade(1, 7001)[:-1]
    assert outcome(ChartReader(ES), data)[0].state.last_price == 7000
    assert outcome(ChartReader(ES), data, is_finished=True) == (Fault.HALF_WRITTEN, None)


def test_a_stream_gives_batches_and_messages_in_order():
    data = metadata() + b"".join([*TRADES[:100], bytes(dbn.SystemMsg(0, "Done")), *TRADES[100:]])
    first, message, second = dbn_format.DbnStream().feed(data)
    assert (first.symbol, len(first.batch), message.msg, len(second.batch)) == (
        "ESH7", 100, "Done", 50
    )  # fmt: skip


def test_a_stocks_new_id_is_no_roll():
    head = metadata("AAPL", [(1, 14, 15), (2, 15, 16)], dataset="XNAS.ITCH")
    chart = state("chart", head + bar(930, 200) + bar(2370, 210, instrument=2))
    assert (chart.levels["prior day high"], chart.session_high) == (201, 211)


def test_damaged_dbn_gives_a_chart_or_a_message():
    rng, mapping = (
        random.Random(1),
        dbn.SymbolMappingMsg(
            1, 1, 0, dbn.SType.PARENT, "ES.FUT", dbn.SType.RAW_SYMBOL, "ESH7", 0, 0
        ),
    )
    whole = metadata() + bytes(mapping) + b"".join(TRADES[:3]) + bytes(dbn.ErrorMsg(0, "Oh"))
    kinds = set()
    for _ in range(600):
        data = bytearray(whole)
        data[rng.randrange(3, len(data))] = rng.choice([0, 1, 4, 22, 23, 33, 160, 255])
        kinds.add(type(outcome(ChartReader(), bytes(data), is_finished=True)))
    assert kinds == {list, tuple}


@pytest.mark.parametrize(
    ("minutes", "seconds"), [(0.5, 120), (5, 360), (1440, 86_460), (7 * 1440, 86_460)]
)
def test_bars_say_when_they_are_stale(minutes, seconds):
    text = HEADER + "".join(f"{OPEN + round(60 * minutes) * n},1,1,1,1,1\n" for n in range(3))
    assert read("chart", text, symbol="ES")[0].stale_after_s == seconds
    assert read("chart", metadata() + TRADES[0])[0].stale_after_s is None


@pytest.mark.parametrize(
    ("module", "limit", "content"),
    [
        (chart_tables, "MAX_BARS_BYTES", BARS),
        (chart_tables, "MAX_TRADES_BYTES", FILES["newest first"]),
        (growing_dbn, "MAX_BYTES", zstandard.compress(metadata() + TRADES[0] * 99)),
        (instruments, "MAX_TRADES", metadata() + TRADES[0] * 200),
    ],
    ids=range(4),
)
def test_limits(module, limit, content, monkeypatch):
    monkeypatch.setattr(module, limit, len(content) + 1 if module is growing_dbn else 150)
    with pytest.raises(SourceError) as caught:
        read("chart", content, symbol="ES")
    assert caught.value.fault is Fault.TOO_LARGE


@pytest.mark.parametrize("cut", [2, 3, 5])
def test_a_row_stamped_after_its_file_does_not_stay_the_last_price(cut):
    now = int(WRITTEN.timestamp())
    rows = [(now - 9, 10), (now + 3600, 99), (now - 8, 11), (now - 7, 12)]
    lines = ["time,price,size\n", *(f"{at},{price},1\n" for at, price in rows)]
    reader = ChartReader(ES)
    for end in (cut, 5):
        [reading] = reader.read(Document("".join(lines[:end]).encode(), WRITTEN))
    assert (reading.state.last_price, reading.as_of.timestamp()) == (12, now - 7)
    assert reading.state.note.startswith("Rows stamped in the future are left out: 1.")


@pytest.mark.parametrize("ahead_s", [3600, 365 * 86_400])
@pytest.mark.parametrize("order", [1, -1], ids=["oldest first", "newest first"])
def test_a_last_row_far_ahead_does_not_make_an_old_file_look_fresh(ahead_s, order):
    now = int(WRITTEN.timestamp())
    rows = [(now - 5400 - 60 * n, 5000) for n in range(30, -1, -1)] + [(now + ahead_s, 9999)]
    lines = [f"{at},{p},{p},{p},{p},1\n" for at, p in rows[::order]]
    text = "".join(["time,open,high,low,close,volume\n", *lines])
    [reading] = ChartReader(ES).read(Document(text.encode(), WRITTEN))
    assert reading.state.last_price == 5000
    assert reading.as_of.timestamp() <= now - 5340
    assert "Rows stamped in the future are left out: 1." in reading.state.note


def test_a_trade_ahead_is_left_out_and_a_later_good_one_ends_the_doubt():
    now, reader = int(WRITTEN.timestamp()), ChartReader(ES)
    text = f"time,price,size\n{now - 10},5000.5,1\n{now + 90},5999.25,1\n"
    [reading] = reader.read(Document(text.encode(), WRITTEN))
    assert reading.state.last_price == 5000.5 and "may be old" in reading.state.note
    [reading] = reader.read(Document(f"{text}{now - 1},5001,1\n".encode(), WRITTEN))
    assert reading.state.last_price == 5001 and "may be old" not in reading.state.note
    assert "left out: 1." in reading.state.note
