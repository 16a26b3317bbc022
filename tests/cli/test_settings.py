import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from aggregator import AggregatorError
from aggregator.data_folder import data_folder
from aggregator.desk.settings import Settings, load
from aggregator.feeds.run.settings import Feed
from tests.feeds.files import FILLS
from tests.support import ROOT, free_address, run

FEED = '[[feed]]\nmodule = "chart"\nsource = "bars.csv"\n'


def test_a_flag_wins_over_the_environment_and_that_over_the_file(served, tmp_path, monkeypatch):
    monkeypatch.delenv("AGGREGATOR_SNAPSHOTS")
    right, wrong, file = served.snapshots, free_address(), tmp_path / "desk.toml"
    for in_file, env, flags in (
        (right, {}, []),
        (wrong, {"AGGREGATOR_SNAPSHOTS": right}, []),
        (wrong, {"AGGREGATOR_SNAPSHOTS": wrong}, ["--snapshots", right]),
    ):
        file.write_text(f'snapshots = "{in_file}"')
        assert run("status", "--config", file, *flags, env=env).returncode == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezone = "UTC"', "unknown setting `timezone`"),
        (FEED + FEED + 'sesion = "rth"', "unknown setting `sesion` - at `feed 2`"),
        (FEED + 'session = "day"', "`feed 1.session`"),
        (FEED + 'source_tz = "Chicago"', "Unknown time zone 'Chicago'.*feed 1"),
        (FEED + "spot = 5000", "spot .* does not apply to chart"),
        (FEED + "interval_s = 0", "interval_s"),
        (FEED.replace("chart", "charts"), "Unknown module 'charts'"),
        (FEED.replace("bars.csv", "-"), "cannot read -"),
        ('[[feed]]\nmodule = "chart"', "source"),
        ("[stale_after_s]\ncharts = 5", "unknown module `charts`"),
        ('key_file = "C:\\Users\\me"', "single quotes"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    (tmp_path / "desk.toml").write_text(text)
    with pytest.raises(AggregatorError, match=message):
        load(tmp_path / "desk.toml")


def test_point_values_serve_feeds_and_publish(tmp_path):
    file, fills = tmp_path / "desk.toml", tmp_path / "fills.csv"
    fills.write_text(FILLS.replace("MNQ", "FDAX"))
    file.write_text('[point_values]\nFDAX = 25\n[[feed]]\nmodule = "account"\nsource = "fills.csv"')
    for args, pnl in (
        ([], 260.64),
        (["account", fills], 260.64),
        (["account", fills, "--point-value", "FDAX=1"], 8.64),
    ):
        printed = run("publish", *args, "--config", file, "--dry-run").stdout
        assert json.loads(printed)["state"]["day_pnl"] == pnl


def test_the_example_feeds_every_module():
    assert len({feed.module for feed in load(ROOT / "deploy" / "desk.toml").feeds}) == 6


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "reference" / "settings.md").read_text("utf-8")
    names = {*Settings.__struct_fields__, *Feed.__struct_fields__} - {"feed"}
    assert [name for name in names if f"`{name}`" not in page] == []


def test_help_imports_no_extra():
    code = (
        "import sys, aggregator.cli.publish, aggregator.cli.serve, aggregator.feeds.run.process;"
        "print(sorted({'numpy', 'httpx2', 'feedparser', 'icalendar'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


FILLS_FEED = '[[feed]]\nmodule = "account"\nsource = "{}.csv"\nbalance = {}\n'.format
CHAIN_FEED = '[[feed]]\nmodule = "gex"\nsource = "chain.csv"\nfuture = "ES={}"\n'.format
FLOOR = "[accounts.{}]\ndrawdown_floor = {}\n".format


def save(folder, day, text):
    (file := folder / "desk.toml").write_text(text)
    at = datetime(2026, 3, day, 15, tzinfo=UTC).timestamp()
    os.utime(file, (at, at))
    return file


def days(folder, day, text):
    """Saves the file on a day of March. Gives each figure's day, the accounts' first."""
    settings = load(save(folder, day, text))
    names = "balance_date", "drawdown_floor_date", "future_until"
    tables = *settings.accounts.values(), *settings.feeds
    return [at.day for table in tables for name in names if (at := getattr(table, name, None))]


def test_a_typed_figure_keeps_its_date_until_it_changes(tmp_path):
    fills, floor = FILLS_FEED("a", 50000) + "drawdown_floor = 47000\n", FLOOR("A", 48000)
    assert days(tmp_path, 2, floor + fills + CHAIN_FEED(5020.5)) == [2, 2, 2, 2]
    edited = floor + "daily_loss_limit = 9\n" + CHAIN_FEED("5020.50") + FEED + fills
    assert days(tmp_path, 3, f'tz = "UTC"\n{edited}'.replace("50000", "50000.0")) == [2, 2, 2, 2]
    assert days(tmp_path, 4, FLOOR("A", 48500) + fills + CHAIN_FEED(5030)) == [4, 2, 2, 4]
    assert days(tmp_path, 5, floor + fills + CHAIN_FEED(5020.5)) == [5, 2, 2, 5]
    assert days(tmp_path, 6, fills + "balance_date = 2026-03-04") == [4, 2]
    [kept] = data_folder().glob("feeds/*.json")
    assert "50000" not in kept.read_text() and "47000" not in kept.read_text()


def test_equal_figures_have_dates_of_their_own_and_a_moved_one_keeps_its_date(tmp_path):
    assert days(tmp_path, 2, FLOOR("A", 1) + FILLS_FEED("a", 5)) == [2, 2]
    second = FLOOR("B", 1) + FILLS_FEED("b", 5)
    assert days(tmp_path, 3, second + FLOOR("A", 1) + FILLS_FEED("a", 5)) == [3, 2, 3, 2]
    assert days(tmp_path, 4, second + FLOOR("C", 1) + FILLS_FEED("c", 5)) == [3, 2, 3, 2]


def test_only_commands_that_show_figures_remember_them(served, tmp_path):
    (tmp_path / "a.csv").write_text(FILLS)
    file = save(tmp_path, 2, FLOOR("A", 1) + FILLS_FEED("a", 5))
    for command in ("status", "snapshot"):
        assert run(command, "--config", file, env=served.env).returncode == 0
    assert not list(data_folder().rglob("*.json"))
    first = run("publish", "--config", file, "--dry-run").stdout
    save(tmp_path, 9, file.read_text())
    assert run("publish", "--config", file, "--dry-run").stdout == first
    assert json.loads(first)["state"]["drawdown_floor_date"] == "2026-03-02"


def test_a_date_that_cannot_be_kept_is_told_of(tmp_path, capsys):
    assert days(tmp_path, 2, FEED) == []
    (data_folder() / "feeds").write_text("not a folder")
    assert days(tmp_path, 3, FLOOR("A", 1)) == [3]
    assert "an old one may pass for new" in capsys.readouterr().err


def test_the_dates_of_format_1_are_read(tmp_path):
    days(tmp_path, 9, FLOOR("A", 1))
    [kept] = data_folder().glob("feeds/*.json")
    kept.write_text('{"format":1,"first_seen":[[1,2987296936,"2026-03-02T15:00:00Z"]]}')
    assert days(tmp_path, 9, FLOOR("A", 1)) == [2]
