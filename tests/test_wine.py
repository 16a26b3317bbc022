"""Windows' Python, under Wine, beside this system's. `.ci/wine` builds it."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

from aggregator.data_folder import data_folder
from tests.support import Process, Served, eventually, require, sample

DESK = """
[[feed]]
module = "chart"
source = "NQ 12-19.Last.txt"
symbol = "NQ"
timeframe = "5m"

[[feed]]
module = "gex"
source = "spx_quotedata.csv"
"""


@pytest.fixture
def windows_python():
    require(python := os.environ.get("TEST_WINE_PYTHON"), "Wine: see .ci/wine")
    return python


def followed(folder, python):
    """The snapshot of a desk whose tick file grew while it ran."""
    ticks = sample("../recordings/nq-ticks-2019-10-02-ninjatrader.txt").read_bytes()
    half = ticks.index(b"\n", len(ticks) // 2) + 1
    folder.mkdir()
    (folder / "NQ 12-19.Last.txt").write_bytes(ticks[:half])
    shutil.copy(sample("chains/cboe-spx-2024-01-07.csv"), folder / "spx_quotedata.csv")
    (folder / "desk.toml").write_text(DESK)
    with Served("--config", folder / "desk.toml", python=python) as served:
        eventually(lambda: served.snapshot().topics.keys() == {"chart", "gex"}, 120)
        with (folder / "NQ 12-19.Last.txt").open("ab") as file:
            file.write(ticks[half:] + b"\r\n")  # or the last tick might be half written
        eventually(lambda: served.snapshot().topics["chart"].state.volume == 79_417, 120)
        return served.snapshot()


def test_real_ticks_and_a_real_chain_give_the_same_figures(windows_python, tmp_path):
    here = followed(tmp_path / "here", sys.executable)
    there = followed(tmp_path / "windows", windows_python)
    chart = there.topics["chart"].state
    assert (chart.delta, chart.vwap, chart.poc) == (-2645, 7619.3362, 7612.75)
    for name, topic in here.topics.items():
        assert (there.topics[name].state, there.topics[name].as_of) == (topic.state, topic.as_of)
    figures = [
        [line for line in it.markdown.splitlines() if line.startswith(("- ", "| "))]
        for it in (here, there)
    ]
    assert len(figures[0]) > 20
    assert figures[1] == figures[0]


def test_ctrl_c_stops_serve_in_good_order(windows_python):
    with Served(python=windows_python) as served:
        assert served.process.stop(signal.SIGINT) == 0  # which Wine turns into Ctrl-C
        assert served.process.events("aggregator.stopping")


def test_ctrl_c_stops_start_and_its_page_in_good_order(windows_python):
    command = [windows_python, "-m", "aggregator", "start", "--port", 0, "--no-browser"]
    with Process(command, stdout=subprocess.PIPE) as process, process.popen.stdout as output:
        assert output.readline().startswith("http://127.0.0.1:")
        assert (data_folder() / "start.json").exists()
        assert process.stop(signal.SIGINT) == 0
        assert process.events("aggregator.stopping")
        assert not (data_folder() / "start.json").exists()
