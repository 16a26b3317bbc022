"""The floor's file, with real aggregators that are killed."""

import json
import signal
import sys
import time
from datetime import UTC, datetime

import pytest

from aggregator import Aggregator, Publisher
from aggregator.data_folder import data_folder
from aggregator.markets.hours import closures
from aggregator.modules import Account, Chart, Position
from tests.support import Served, eventually, free_address

RULE = '[accounts.A]\ndrawdown = 2000\ndrawdown_trails = "intraday"\ndrawdown_floor = {}\n'
FLAT = Account(name="A", balance=50_000, day_pnl=0, positions=())


@pytest.fixture
def config(tmp_path):
    (file := tmp_path / "desk.toml").write_text(RULE.format(48_000))
    return file


def files():
    return list((data_folder() / "floors").glob("*.json"))


def is_saved(peak):
    try:
        return [json.loads(it.read_bytes())["peak"] for it in files()] == [peak]
    except PermissionError:  # on Windows, while it is being replaced
        return False


def floor_line(served):
    with served.publisher() as bus:
        markdown = served.snapshot(after=bus.publish(FLAT, key="A")).markdown
    return next(it for it in markdown.splitlines() if it.startswith("- Drawdown floor"))


def rally(served):
    """Up 25 points and back, with no snapshot asked for."""
    held = Position(symbol="ES", quantity=1, avg_price=6000, point_value=40)
    with served.publisher() as bus:
        bus.publish(Account(name="A", balance=50_000, positions=(held,)), key="A")
        for price, peak in ((6000, 50_000), (6025, 51_000), (6001, 51_000)):
            bus.publish(Chart(symbol="ES", last_price=price))
            eventually(lambda peak=peak: is_saved(peak))


@pytest.mark.parametrize("has_journal", [False, True])
def test_it_outlasts_a_kill_and_starts_afresh_when_retyped(config, tmp_path, has_journal):
    journal = ["--journal", tmp_path / "journal"] if has_journal else []
    with Served("--config", config, *journal) as served:
        rally(served)
        served.restart()
        assert "at least 49,000.00" in floor_line(served)
        assert "room left at most 1,000.00" in floor_line(served)
        if has_journal:
            since = datetime.now(UTC).timestamp() // 1 + 1
            eventually(lambda: datetime.now(UTC).timestamp() > since + 1)
            past = served.snapshot(at=datetime.fromtimestamp(since, UTC))
            assert "at least 49,000.00" in past.markdown
        config.write_text(RULE.format(48_100))
        served.restart()
        assert "floor: 48,100.00 (trails intraday); room left 1,900.00" in floor_line(served)


@pytest.mark.parametrize("damage", [b"", b"{}", b'{"format": 2}', b'{"account": "\xff"}'])
def test_a_damaged_file_is_said_and_kept(config, damage):
    with Served("--config", config) as served:
        rally(served)
        served.process.kill()
        [file] = files()
        file.write_bytes(damage)
        served.start()
        assert served.process.wait_for("floor.damaged")["file"] == str(file)
        assert "at least 48,000.00 (trails intraday; its saved record was damaged" in floor_line(
            served
        )
        assert file.with_suffix(".damaged").read_bytes() == damage


def test_a_folder_that_cannot_be_written_is_logged_and_tried_again(config):
    (obstacle := data_folder() / "floors").write_text("")
    with Served("--config", config) as served:
        assert "48,000.00" in floor_line(served)
        served.process.wait_for("floor.save_failed")
        obstacle.unlink()
        served.process.wait_for("floor.save_recovered")
        eventually(lambda: is_saved(50_000))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGSTOP")
def test_the_first_snapshot_after_a_suspension_has_the_doubt(config):
    with Served("--config", config) as served, served.publisher(heartbeat_s=0.5) as bus:
        assert "at least" not in served.snapshot(after=bus.publish(FLAT, key="A")).markdown
        served.process.popen.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        served.process.popen.send_signal(signal.SIGCONT)
        if not any(it.is_closed and "CME" in it.market for it in closures(datetime.now(UTC))[0]):
            assert "at least 48,000.00" in served.snapshot().markdown


def test_a_stop_saves_the_last_peak():
    folder = data_folder() / "floors"
    with (
        Aggregator(free_address(), free_address(), floors=folder) as aggregator,
        Publisher(aggregator.updates) as bus,
    ):
        for balance in range(50_000, 50_051):
            bus.publish(Account(balance=balance, drawdown=2000, drawdown_trails="intraday"))
        eventually(lambda: "48,050.00" in aggregator.snapshot().markdown)
    assert is_saved(50_050)


def test_a_file_of_format_1_opens(config):
    config.write_text(RULE.format(48_000) + "drawdown_floor_date = 2026-03-02")
    (folder := data_folder() / "floors").mkdir()
    (folder / "f3eb7b375e932ea09529fe7643b8dec2.json").write_text(
        '{"format":1,"account":"A","rule":"intraday","start_floor":48000.0,'
        '"start_date":"2026-03-02","began_at":"2026-03-02T14:30:00Z","day":"2026-03-03",'
        '"peak":51250.0,"earlier_peak":51000.0,"doubt":null,"was_seen":true,'
        '"open_from":"2026-03-02"}'
    )
    with Served("--config", config) as served:
        assert "at least 49,250.00" in floor_line(served)
