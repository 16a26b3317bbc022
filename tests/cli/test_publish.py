import json
import os
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from tests.support import COMMAND, Process, eventually, run, sample

# Runs the command line as if no extra were installed.
WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["numpy", "httpx2", "feedparser", "icalendar", "databento_dbn"]))
from aggregator.cli import main
main()
"""


def plain_install(*args, env, **options):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *map(str, args)]
    return subprocess.run(command, env=os.environ | env, capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("file", "flags", "lines"),
    [
        (
            "cboe-spx-2024-01-07.csv",
            ["--future", "ES=4734.75"],
            [
                "Options data for SPX. This is not the chart's symbol.",
                "As of 2024-01-07 10:52:00 EST",
                "Spot: 4,697.2402; ES was 4,734.75 then",
                "Zero gamma: 4,734.40 (spot is 37.1598 below); approx. 4,772.21 in ES",
                "Call wall: 4,800.00",
                "Put wall: 4,600.00",
                "Total GEX: -$11.00B",
                "Total DEX: $508.41B",
                "ratio: 1.93",
                "ATM IV: 11.64%",
                "skew: +2.67",
            ],
        ),
        (
            "cboe-rut-2023-09-20.json",
            [],
            [
                "Options data for RUT.",
                "As of 2023-09-20 16:15:04 EDT",
                "Spot: 1,806.1193",
                "Zero gamma: 1,919.80",
                "Call wall: 1,850.00",
                "Put wall: 1,850.00",
                "they are not futures prices",
                "Total GEX: -$1.25B",
                "Total DEX: -$13.59B",
                "ratio: 2.00",
                "ATM IV: 17.37%",
                "skew: +2.88",
            ],
        ),
    ],
)
def test_a_real_chain_reaches_the_snapshot(served, file, flags, lines):
    published = served.run("publish", "gex", sample(f"chains/{file}"), *flags)
    assert published.returncode == 0, published.stderr
    markdown = served.run("snapshot").stdout
    places = [markdown.index(line) for line in ["No chart is open", *lines]]
    assert places == sorted(places)
    assert "STALE" in markdown
    assert "quotes are delayed" in markdown


def test_states_need_no_extra(served, tmp_path):
    file = tmp_path / "state.json"
    file.write_text('\ufeff{\r\n "symbol": "SPX",\r\n "spot": 5000, "zero_gamma": NaN}', "utf-8")
    os.utime(file, (1_700_000_000, 1_700_000_000))
    lines = '{"symbol": "NQ"}\n\n{"symbol": "ES", "last_price": 5001.25}\n'
    assert plain_install("publish", "gex", file, env=served.env).returncode == 0
    assert plain_install("publish", "chart", "-", env=served.env, input=lines).returncode == 0
    topics = served.snapshot().topics
    assert topics["chart"].state.last_price == 5001.25
    assert (topics["gex"].state.spot, topics["gex"].state.zero_gamma) == (5000, None)
    assert topics["gex"].as_of == datetime.fromtimestamp(1_700_000_000, UTC)


def test_a_missing_extra_is_one_line(tmp_path):
    (tmp_path / "chain.csv").write_text("strike\n1\n")
    result = plain_install("publish", "gex", tmp_path / "chain.csv", "--dry-run", env={})
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "`feeds` extra" in result.stderr


def test_each_line_is_published_as_it_arrives(served):
    command = [*COMMAND, "publish", "chart", "-", "--key", "left"]
    with Process(command, served.env, stdin=subprocess.PIPE) as process:
        for line, symbols in (('{"symbol": "ES"}', ["ES"]), ("null", [])):
            print(line, file=process.popen.stdin, flush=True)
            eventually(
                lambda want=symbols: (
                    [topic.state.symbol for topic in served.snapshot().topics.values()] == want
                )
            )
        process.popen.stdin.close()
        assert process.popen.wait(20) == 0


def test_a_bad_line_loses_no_good_one(served):
    lines = [
        '{"symbol": 1}',
        "{",
        "[" * 100_000,
        "x" * 3_000_000,
        '{"symbol": "ES", "last_price": 1, "lst": 1}',
    ]
    result = served.run("publish", "chart", "-", input="\n".join(lines))
    assert result.returncode == 1
    assert "4 of 5 lines were refused" in result.stderr
    assert "line 1: not a valid chart state: state.symbol: expected str" in result.stderr
    assert "state.lst" in result.stderr
    assert served.snapshot().topics["chart"].state.symbol == "ES"


def test_a_dry_run_can_be_published_later(served, tmp_path):
    states = [{"key": k, "as_of": "2024-01-02T03:04:05Z", "state": {"symbol": k}} for k in "AB"]
    printed = run("publish", "gex", "-", "--dry-run", input="\n".join(map(json.dumps, states)))
    assert json.loads(printed.stdout.splitlines()[0]) == {
        "topic": "gex/A",
        "as_of": "2024-01-02T03:04:05Z",
        "state": {"symbol": "A"},
    }
    (tmp_path / "saved").write_text(printed.stdout)
    assert served.run("publish", "gex", tmp_path / "saved").returncode == 0
    topics = served.snapshot().topics
    assert {name: topic.as_of.year for name, topic in topics.items()} == {
        "gex/A": 2024,
        "gex/B": 2024,
    }


def test_without_an_aggregator_it_fails():
    result = run("publish", "chart", "-", input='{"symbol": "ES"}')
    assert (result.returncode, result.stdout) == (1, "")
    assert "aggregator serve" in result.stderr


@pytest.mark.parametrize(
    ("content", "args", "code", "message"),
    [
        (None, [], 1, "No such file"),
        ("", [], 1, "it is empty"),
        ('{"spot": 1}', [], 1, "state.symbol: required"),
        ('{"symbol": "A", "as_of": "2199-01-01T00:00:00Z"}', [], 1, "in the future"),
        ('{"symbol": "A", "as_of": "2020-01-01T00:00:00"}', [], 1, "as_of"),
        ('{"topic": "chart", "state": {"symbol": "A"}}', [], 1, "not gex"),
        ('{"symbol": "A"}', ["--spot", "5"], 1, "--spot does not apply"),
        ('{"symbol": "A"}', ["--future", "ES"], 2, "ES=50.25"),
        ('{"symbol": "A"}', ["--spot", "nan"], 2, "--spot"),
        ('{"symbol": "A"}', ["--carry", "5.5"], 2, "--carry"),
        ('{"symbol": "A"}', ["--balance", "5"], 2, "does not apply to gex"),
        ('{"symbol": "A"}', ["--source-tz", "Chicago"], 2, "Unknown time zone"),
        ('{"symbol": "A"}', ["-"], 2, "cannot be combined"),
    ],
)
def test_bad_input_is_one_message(tmp_path, content, args, code, message):
    file = tmp_path / "input"
    if content is not None:
        file.write_text(content)
    result = run("publish", "gex", file, *args, "--dry-run")
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(129 * 2**20)
    assert "limit of 128 MiB" in run("publish", "gex", file.name, "--dry-run").stderr


@pytest.mark.parametrize("is_piped", [False, True])
def test_stale_after_is_the_topics_threshold(served, tmp_path, is_piped):
    (file := tmp_path / "plan.json").write_text('{"title": "Plan"}\n')
    source = ["-"] if is_piped else [file]
    done = served.run("publish", "panel", *source, "--stale-after", 0.01, input=file.read_text())
    assert done.returncode == 0
    eventually(lambda: served.snapshot().topics["panel"].stale)
