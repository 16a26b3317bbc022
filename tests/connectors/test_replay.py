import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner
from msgspec import structs

from aggregator import SnapshotClient
from aggregator.cli.demo import command
from aggregator.demo.replay import load
from aggregator.feeds import Document, Options, read_chart
from aggregator.feeds.run.errors import SourceError
from aggregator.feeds.sources import replay
from tests.connectors.following import running
from tests.support import COMMAND, PATIENCE_S, Process, eventually, posix_only, run, sample

BARS = "".join(f"20240305 15{n:02}00;{n};{n + 1};{n};{n + 1};10\n" for n in range(1, 6))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(replay, "PAUSE_S", 0.002)


def played(file, speed, **options):
    source = load(str(file), Options(**options), speed)
    with running(source) as held:
        eventually(lambda: source.has_ended)
    assert not held.problems
    return held


def saved(folder, text, name="data.csv"):
    (folder / name).write_text(text)
    return folder / name


@pytest.mark.parametrize(
    ("name", "symbol", "speed"),
    [
        ("../recordings/nq-ticks-2019-10-02-ninjatrader.txt", "NQ", 2e5),
        ("bars/databento-es-ohlcv-1m.dbn.zst", "ES", 1e6),
        ("bars/ninjatrader-mes-1m.txt", "MES", 1e7),
        ("bars/tradingview-nq-5m.csv", "NQ", 1e7),
    ],
)
def test_a_replay_ends_with_the_files_own_chart(name, symbol, speed):
    held = played(sample(name), speed, symbol=symbol)
    document = Document(sample(name).read_bytes(), datetime.now(UTC))
    (whole,) = read_chart(document, options=Options(symbol=symbol))
    chart = held["chart"].state
    assert structs.replace(chart, note=None, simulated=False) == structs.replace(
        whole.state, note=None
    )
    assert held["chart"].as_of == whole.as_of
    assert chart.note.endswith(whole.state.note or "")
    assert held.tables["bars"] == structs.replace(whole.tables[0], simulated=True)
    assert len(held.sent) > 1
    assert all(it.simulated and it.note.startswith("Replay of a recording") for it in held.sent)


def test_it_keeps_to_the_files_pace_and_shows_no_bar_before_its_close(tmp_path):
    with running(load(str(saved(tmp_path, BARS)), Options(symbol="ES"), 1)) as held:
        first = eventually(lambda: held.get("chart"))
    assert first.as_of == datetime(2024, 3, 5, 15, 1, tzinfo=UTC)
    assert [bar.at for bar in first.state.bars] == [first.as_of - timedelta(minutes=1)]
    assert "reached 2024-03-05 10:01:00 New York time" in first.state.note


def test_it_sorts_rows_skips_a_weekend_and_keeps_instruments_apart(tmp_path):
    rows = (
        "2024-03-04 09:00,NQH4,18000,1\n2024-03-04 09:00,ESH4,5001,2\n2024-03-01 09:00,ESH4,5000,1"
    )
    file = saved(tmp_path, f"time,symbol,price,size\n{rows}\n")
    held = played(file, 1, source_tz="America/Chicago")
    assert held.sent[0].last_price == 5000
    prices = {topic: it.state.last_price for topic, it in held.items()}
    assert prices == {"chart/ESH4": 5001, "chart/NQH4": 18000}
    assert "ended at 2024-03-04 10:00:00 New York time" in held["chart/NQH4"].state.note


@pytest.mark.parametrize(
    ("text", "flag"),
    [(BARS, "--symbol"), ("time,symbol,price,size\n2024-03-04 09:00,ES,1,1\n", "--source-tz")],
)
def test_it_asks_for_what_the_file_does_not_say(tmp_path, text, flag):
    with pytest.raises(SourceError, match=flag):
        load(str(saved(tmp_path, text)), Options(), 1)


@pytest.mark.parametrize("flags", ["--speed 2", "--replay x --speed 0", "--replay x --speed nan"])
def test_bad_flags(monkeypatch, flags):
    monkeypatch.setattr("aggregator.cli.logs.set_up_logs", lambda level: None)
    assert CliRunner().invoke(command, flags.split()).exit_code == 2


def test_the_demo_plays_the_reference_figures_into_no_real_desk():
    file = sample("../recordings/es-mbo-2023-12-25.dbn.zst")
    demo = run("demo", "--replay", file, "--speed", 20_000, env={"AGGREGATOR_KEY_FILE": "missing"})
    assert (demo.returncode, demo.stderr) == (0, "")
    for text in ("volume 9,892; volume delta +796", "VWAP: 4,808.72", "Note: Replay", "STALE"):
        assert text in demo.stdout


@posix_only
def test_it_can_be_read_and_has_a_page_while_it_plays(tmp_path):
    args = [*COMMAND, "demo", "--keep", "--replay", saved(tmp_path, BARS, "ES 03-24.Last.txt")]
    with Process(args, stdout=subprocess.PIPE) as demo, demo.popen.stdout as out:
        with SnapshotClient(out.readline().split()[-1], timeout_s=PATIENCE_S) as client:
            assert out.readline().startswith("Chat page: http://127.0.0.1")
            assert list(eventually(lambda: client.snapshot().topics)) == ["chart"]
        assert (demo.stop(), demo.stderr) == (0, [])
