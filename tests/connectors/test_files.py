"""Following real files."""

import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest

from tests.connectors.following import followed
from tests.feeds.files import BARS, CBOE, FILLS
from tests.support import COMMAND, Process, eventually, posix_only

LONG_AGO = 1_780_000_000
SECOND_ACCOUNT = "2026-03-02T14:32:00Z,B,ESH6,Buy,1,5000,2\n"


def write(path, text, at=LONG_AGO):
    draft = path.with_name("draft.tmp")
    draft.write_text(text, newline="")
    os.utime(draft, (at, at))
    draft.replace(path)


@posix_only
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_changed_symbol_replaces_the_chart(served, tmp_path, number):
    write(tmp_path / "CME_MINI_ES1!, 5.csv", BARS)
    command = [*COMMAND, "publish", "chart", tmp_path / "CME*.csv", "--follow"]

    def charts():
        return {name: topic.state.symbol for name, topic in served.snapshot().topics.items()}

    with Process(command, served.env) as process:
        eventually(lambda: charts() == {"chart": "ES1!"})
        write(tmp_path / "CME_MINI_NQ1!, 5.csv", BARS, LONG_AGO + 1)
        eventually(lambda: charts() == {"chart": "NQ1!"})
        assert process.stop(number) == 0
    assert [line["event"] for line in process.log] == ["feed.started"]


def test_a_key_that_leaves_is_cleared(served, tmp_path):
    file = tmp_path / "fills.csv"
    write(file, FILLS + SECOND_ACCOUNT)
    with Process([*COMMAND, "publish", "account", file, "--follow"], served.env):
        eventually(lambda: set(served.snapshot().topics) == {"account/A", "account/B"})
        write(file, FILLS.replace("20010", "20011"))
        eventually(lambda: set(served.snapshot().topics) == {"account/A"})


def test_a_dry_run_prints_each_change(tmp_path):
    file = tmp_path / "state.json"
    write(file, '{"symbol": "ES"}')
    command = [*COMMAND, "publish", "chart", file, "--follow", "--dry-run"]
    with Process(command, stdout=subprocess.PIPE) as process, process.popen.stdout as lines:
        assert json.loads(next(lines))["state"] == {"symbol": "ES"}
        write(file, "null")
        assert json.loads(next(lines))["state"] is None


def test_an_instrument_that_is_left_alone_keeps_its_key(tmp_path, log):
    file, header = tmp_path / "bars.csv", "symbol,time,open,high,low,close\n"
    es, nq = (f"{symbol},1772461800,1,1,1,1\n" for symbol in ("ES", "NQ"))
    write(file, header + es + nq)
    with followed("chart", file) as held:
        eventually(lambda: set(held) == {"chart/ES", "chart/NQ"})
        write(file, header + nq)
        eventually(lambda: set(held) == {"chart/NQ"})


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (FILLS[:-2], "half written"),  # a fee of 0.6, in a row that reads well
        (FILLS[:-9] + "\n", "6 cells"),
        (FILLS.replace("20010.75", "20010.75x"), "line 3, price: … is not a number"),
        ("", "half written"),
        (None, "No such file" if os.name == "posix" else "fills.csv: "),
    ],
    ids=["cut in a cell", "short row", "bad cell", "empty", "deleted"],
)
def test_the_last_good_state_stays_with_its_age(tmp_path, log, broken, reason):
    file = tmp_path / "fills.csv"
    write(file, FILLS)
    with followed("account", file) as held:
        good = eventually(lambda: dict(held))
        assert good["account/A"].as_of.timestamp() == LONG_AGO
        file.unlink() if broken is None else write(file, broken, LONG_AGO + 60)
        assert reason in eventually(lambda: log("feed.failed"))[0]
        assert held == good
        write(file, FILLS + SECOND_ACCOUNT, LONG_AGO + 120)
        eventually(lambda: log("feed.recovered"))
        assert held["account/B"].as_of.timestamp() == LONG_AGO + 120
    assert len(log("feed.failed")) == 1


def test_a_locked_file_is_read_once_it_is_free(tmp_path, log, monkeypatch):
    file, real_open, is_locked = tmp_path / "fills.csv", Path.open, True

    def open_unless_locked(path, *args, **options):
        if path == file and is_locked:  # as on Windows, while another program has it open
            raise PermissionError(13, "Permission denied")
        return real_open(path, *args, **options)

    write(file, FILLS)
    monkeypatch.setattr(Path, "open", open_unless_locked)
    with followed("account", file) as held:
        assert "close it there" in eventually(lambda: log("feed.failed"))[0]
        is_locked = False
        eventually(lambda: held)


def test_a_pattern_waits_for_a_finished_download(tmp_path, log):
    write(tmp_path / "fills.csv.crdownload", FILLS)
    with followed("account", tmp_path / "fills*") as held:
        assert "no file matches" in eventually(lambda: log("feed.failed"))[0]
        (tmp_path / "fills.csv.crdownload").rename(tmp_path / "fills [1].csv")
        eventually(lambda: held)


def test_a_file_that_never_rests_is_still_read(tmp_path, log):
    file, done = tmp_path / "trades.csv", threading.Event()
    file.write_text("time,price,size\n")

    def append():
        while not done.wait(0.05):
            with file.open("a") as out:
                out.write("1772461800,10,1\n")

    with followed("chart", file, symbol="ES") as held:
        threading.Thread(target=append).start()
        try:
            first = eventually(lambda: held.get("chart")).state.volume
            eventually(lambda: held["chart"].state.volume > first)
        finally:
            done.set()


@pytest.mark.parametrize(
    ("module", "text", "change", "option", "field"),
    [
        ("gex", CBOE, ("5010.5", "5030.5"), {"future": "ES=5020"}, "future_price"),
        ("account", FILLS, ("03-02", "03-03"), {"balance": 1000}, "balance"),
    ],
    ids=["future", "balance"],
)
def test_a_typed_figure_is_dropped_once_outdated(
    tmp_path, log, module, text, change, option, field
):
    write(tmp_path / "export.csv", text)
    with followed(module, tmp_path / "export.csv", **option) as held:
        (topic,) = eventually(lambda: [it for it in list(held) if it.startswith(module)])
        assert getattr(held[topic].state, field)
        write(tmp_path / "export.csv", text.replace(*change))
        eventually(lambda: getattr(held[topic].state, field) is None)
        assert "left out" in eventually(lambda: log("feed.warning"))[0]
    with followed(module, tmp_path / "export.csv", **option) as held:
        assert getattr(eventually(lambda: held.get(topic)).state, field) is None


def test_several_accounts_and_then_one_with_no_name(served, tmp_path):
    file = tmp_path / "fills.csv"
    write(file, FILLS + SECOND_ACCOUNT)
    with Process([*COMMAND, "publish", "account", file, "--follow"], served.env):
        eventually(lambda: len(served.snapshot().topics) == 2)
        write(file, "time,symbol,side,quantity,price\n2026-03-02T15:00:00Z,ESH6,buy,1,5000\n")
        eventually(lambda: set(served.snapshot().topics) == {"account"})


def test_deleting_the_newest_export_does_not_bring_back_an_older_one(tmp_path, log):
    write(tmp_path / "fills1.csv", FILLS + SECOND_ACCOUNT)
    write(tmp_path / "fills2.csv", FILLS, LONG_AGO + 1)
    with followed("account", tmp_path / "fills*.csv") as held:
        eventually(lambda: held)
        (tmp_path / "fills2.csv").unlink()
        assert "fills1.csv is older" in eventually(lambda: log("feed.failed"))[0]
        assert set(held) == {"account/A"}


def test_saving_the_same_forming_bar_again_does_not_make_it_younger(tmp_path, log):
    file = tmp_path / "bars.csv"
    rows = "".join(f"{LONG_AGO - back},1,1,1,1\n" for back in (3660, 60))
    write(file, f"time,open,high,low,close\n{rows}")
    with followed("chart", file, symbol="ES") as held:
        eventually(lambda: held)
        file.unlink()
        eventually(lambda: log("feed.failed"))
        write(file, f"time,open,high,low,close\n{rows}", LONG_AGO + 600)
        eventually(lambda: log("feed.recovered"))
        assert held["chart"].as_of.timestamp() == LONG_AGO


def test_an_export_from_a_clock_that_was_ahead_does_not_outdate_later_ones(tmp_path, log):
    write(tmp_path / "fills1.csv", FILLS, time.time() + 8 * 86_400)
    with followed("account", tmp_path / "fills*.csv") as held:
        eventually(lambda: held or held.problems)
        write(tmp_path / "fills2.csv", FILLS + SECOND_ACCOUNT)
        (tmp_path / "fills1.csv").unlink()
        eventually(lambda: "account/B" in held)
