"""Only whole records are read, and a file that grows is read from where the last read ended."""

import json
import sys
from itertools import count

import databento_dbn as dbn
import psutil
import pytest
from msgspec.structs import replace

from aggregator.feeds import Document, Options, read_account, read_chart
from tests.connectors.following import followed
from tests.connectors.test_files import LONG_AGO, write
from tests.connectors.test_urls import serving
from tests.feeds.files import FILLS, WRITTEN
from tests.support import COMMAND, Process, eventually, run, sample

HEADER = "time,size,price\n"


def trades(number):
    return "".join(f"{1772461800 + second},1,5321.25\n" for second in range(number))


def unfinished(text):
    return Document(text.encode(), WRITTEN, is_finished=False)


@pytest.mark.parametrize("kept", range(1, 21))
def test_no_cut_gives_another_price(kept):
    text = HEADER + trades(3)
    (reading,) = read_chart(unfinished(text[: kept - 21]), options=Options(symbol="ES"))
    assert (reading.state.last_price, reading.state.volume) == (5321.25, 2 + (kept == 20))
    assert ("left out" in reading.state.note) == (kept < 20)


def test_where_it_cannot_tell_the_note_says_so():
    text = "time,price,size\n1772461800,10.25,12\n1772461801,10.50,15"
    (kept,), (cut,) = (
        read_chart(unfinished(t), options=Options(symbol="ES")) for t in (text, text[:-1])
    )
    assert (kept.state.volume, cut.state.volume) == (27, 12)
    assert "last value may be cut short" in kept.state.note
    (account,) = read_account(unfinished(FILLS[:-2]))
    assert (account.state.positions, account.state.day_pnl) == (None, None)


@pytest.mark.parametrize("price", ["1", "1654", "16540.", "16540.7", "16540.75"])
def test_a_cut_price_is_not_excused_by_another_symbols_short_one(price):
    rows = [
        "2026-03-02T14:30:00Z,CLJ6,buy,1,71.5",
        "2026-03-02T14:31:00Z,CLJ6,sell,1,71.6",
        "2026-03-02T14:32:00Z,NQH6,buy,2,16530.25",
        f"2026-03-02T14:33:00Z,NQH6,sell,2,{price}",
    ]
    is_whole = price == "16540.75"
    (account,) = read_account(unfinished("\n".join(["time,symbol,side,quantity,price", *rows])))
    assert account.state.day_pnl == (520 if is_whole else None)
    charts = read_chart(unfinished("\n".join(["time,symbol,aggressor,size,price", *rows])))
    prices = {it.key: it.state.last_price for it in charts}
    assert prices == {"CLJ6": 71.6, "NQH6": 16540.75 if is_whole else 16530.25}


def test_a_recorder_that_writes_blocks_never_shows_a_cut_price(tmp_path):
    data, file = (HEADER + trades(4000)).encode(), tmp_path / "trades.csv"
    file.write_bytes(data[:4096])
    command = [*COMMAND, "publish", "chart", file, "--symbol", "ES", "--follow", "--dry-run"]
    with Process(command, stdout=-1) as process, process.popen.stdout as lines:
        for end in range(4096, len(data), 4096):
            state = json.loads(next(lines))["state"]
            assert state["last_price"] == 5321.25
            assert 0 <= state["volume"] - (data[:end].count(b"\n") - 1) <= 1
            with file.open("ab") as out:
                out.write(data[end : end + 4096])
        assert json.loads(next(lines))["state"]["volume"] == 4000


def test_nor_does_reading_it_once_or_a_body_that_is_cut(tmp_path):
    data = (HEADER + trades(4000)).encode()
    cut = data[: next(end for end in count(512, 512) if data[:end].endswith(b",532"))]
    (tmp_path / "trades.csv").write_bytes(cut)
    with serving(lambda to: to.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + cut[:-1])) as server:
        for source in (tmp_path / "trades.csv", server.url):
            printed = run("publish", "chart", source, "--symbol", "ES", "--dry-run").stdout
            assert json.loads(printed)["state"]["last_price"] == 5321.25


def test_a_finished_file_with_no_final_line_break_is_read(tmp_path, log):
    write(file := tmp_path / "fills.csv", FILLS)
    with followed("account", file) as held:
        good = eventually(lambda: held.get("account/A"))
        write(file, FILLS.rstrip(), LONG_AGO + 1)
        eventually(lambda: held["account/A"].as_of > good.as_of)
        state = held["account/A"].state
        assert (replace(state, note=good.state.note), held.problems) == (good.state, {})
        assert "last value may be cut short" in state.note


def test_a_growing_dbn_file_is_published_as_it_grows(tmp_path, log):
    packed = sample("bars/databento-es-trades.dbn.zst").read_bytes()
    records = dbn.DBNDecoder(compression=dbn.Compression.ZSTD).write_and_decode(packed)
    data, file = b"".join(map(bytes, records)), tmp_path / "trades.dbn"
    file.write_bytes(data[:-100])
    with followed("chart", file) as held:
        assert eventually(lambda: held.get("chart")).state.volume < 253
        with file.open("ab") as out:
            out.write(data[-100:])
        eventually(lambda: held["chart"].state.volume == 253)


def test_a_line_of_json_waits_for_its_end_and_re_dates_no_other(tmp_path, log):
    write(file := tmp_path / "charts", '{"key": "A", "state": {"symbol": "A"}}\n')
    line = '{"key": "B", "state": {"symbol": "B", "last_price": 5321.25}}'
    with followed("chart", file) as held, file.open("ab", buffering=0) as out:
        eventually(lambda: held)
        out.write(line[:-6].encode())
        eventually(lambda: "left out" in (held["chart/A"].state.note or ""))
        out.write(line[-6:].encode())
        assert eventually(lambda: held.get("chart/B")).state.last_price == 5321.25
        eventually(lambda: held["chart/A"].state.note is None)
        assert held["chart/A"].as_of.timestamp() == LONG_AGO < held["chart/B"].as_of.timestamp()


@pytest.mark.skipif(sys.platform != "linux", reason="counts the bytes that a process reads")
def test_only_what_was_added_is_read(tmp_path, log):
    write(file := tmp_path / "charts", ('{"symbol": "A"}' + " " * 9999 + "\n") * 500)
    with followed("chart", file) as held, file.open("ab", buffering=0) as out:
        eventually(lambda: held)
        before = psutil.Process().io_counters().read_chars
        out.write(b'{"symbol": "B"}\n')
        eventually(lambda: held["chart"].state.symbol == "B")
        assert psutil.Process().io_counters().read_chars - before < file.stat().st_size / 10


def test_a_cut_line_waits_for_its_end_also_after_a_restart(tmp_path, log):
    write(file := tmp_path / "trades.csv", f"{HEADER}1772461800,1,5321.5\n")
    with file.open("ab", buffering=0) as out:
        with followed("chart", file, symbol="YM") as held:
            eventually(lambda: held)
            out.write(b"1772461801,1,5322")
            before = eventually(lambda: "left out" in held["chart"].state.note and held["chart"])
        with followed("chart", file, symbol="YM") as held:
            assert eventually(lambda: held.get("chart")) == before
            out.write(b".25\n")
            eventually(lambda: held["chart"].state.last_price == 5322.25)
    assert before.state.last_price == 5321.5


@pytest.mark.parametrize(
    ("last", "price", "said"), [("532", 5321.25, "left out"), ("5322.75", 5322.75, "may be cut")]
)
@pytest.mark.parametrize("size", [511, 512, 513])
def test_neither_a_files_size_nor_following_it_matters(tmp_path, log, size, last, price, said):
    text = f"{HEADER}{trades(3)}1772461809,1,{last}"
    write(file := tmp_path / "trades.csv", text.rjust(size))
    assert file.stat().st_size == size
    once = json.loads(run("publish", "chart", file, "--symbol", "ES", "--dry-run").stdout)["state"]
    with followed("chart", file, symbol="ES") as held:
        chart = eventually(lambda: held.get("chart")).state
    assert (once["last_price"], once["note"]) == (chart.last_price, chart.note)
    assert chart.last_price == price
    assert said in chart.note


@pytest.mark.parametrize("ending", ['"x"', "x", '"two\nlines"'])
def test_a_last_value_that_is_not_read_needs_no_note(ending):
    lines = FILLS.splitlines()
    text = "\n".join([f"{lines[0]},remark", *(f"{line},{ending}" for line in lines[1:])])
    assert read_account(unfinished(text)) == read_account(unfinished(text + "\n"))


def test_a_bad_line_of_json_fails_its_source_until_a_good_one_follows(tmp_path, log):
    write(file := tmp_path / "charts", '{"symbol": "A"}\n{"symbol": "B", "last_pr\n')
    with followed("chart", file) as held, file.open("ab", buffering=0) as out:
        assert "(line 2)" in eventually(lambda: "".join(held.problems.values()))
        out.write(b'{"symbol": "C"}\n')
        eventually(lambda: held and not held.problems)
        assert held["chart"].state.symbol == "C"


def test_a_panel_that_ends_in_a_number_says_that_it_may_be_cut(tmp_path, log):
    write(file := tmp_path / "plan.md", "{daily} plan\nMax size 1")
    with followed("panel", file) as held:
        assert "may be cut short" in eventually(lambda: held.get("panel")).state.note
