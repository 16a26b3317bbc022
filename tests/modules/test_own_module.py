"""The manual's example module: given in Python, and installed as a package of its own."""

import json
import os
import pickle
import runpy
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from aggregator import (
    Aggregator,
    AggregatorError,
    Fact,
    InvalidState,
    Module,
    Publisher,
    Snapshot,
    SnapshotClient,
    render,
)
from aggregator.demo.market import SIMULATED
from aggregator.modules import Chart, Gex
from tests.chat.test_mcp import call, connect
from tests.support import PATIENCE_S, ROOT, Served, run
from tests.test_docs import blocks

EXAMPLE = ROOT / "docs" / "examples" / "breadth.py"
MODULE = runpy.run_path(EXAMPLE)["MODULE"]
NYSE = MODULE.state_type(exchange="NYSE", advancing=1800, declining=1200)
AT = datetime(2026, 3, 2, 15, tzinfo=UTC)
LINES = (
    "- Advancing (NYSE): 1,800 stocks\n- Declining (NYSE): 1,200 stocks\n"
    "- Share advancing (NYSE): 60.00%\n- TICK (NYSE): n/a\n"
)


async def test_an_installed_package_shows_up_everywhere(tmp_path, monkeypatch):
    package, site = tmp_path / "package", tmp_path / "site"
    package.mkdir()
    shutil.copy(EXAMPLE, package)
    (package / "pyproject.toml").write_text(blocks("docs/reference/modules.md", "toml")[0])
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation"]
    subprocess.run([*install, "--no-deps", "--target", site, package], check=True)
    without = {"PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(filter(None, [str(site), *without.values()])))

    with Served() as served:
        line = '{"exchange": "NYSE", "advancing": 1800, "declining": 1200}'
        assert served.run("publish", "breadth", "-", input=line).returncode == 0
        assert served.run("snapshot", "--only", "breadth").stdout.endswith(LINES)
        facts = list(map(json.loads, served.run("snapshot", "--facts").stdout.splitlines()))
        assert [(fact["topic"], fact["id"], fact["value"]) for fact in facts] == [
            ("breadth", "advancing", 1800),
            ("breadth", "declining", 1200),
            ("breadth", "share", 0.6),
        ]
        async with connect(env=served.env) as client:
            assert "breadth" in (await client.list_tools()).tools[0].description
            failed, text = await call(client, only=["breadth"], facts=True)
        assert not failed and "## Market Breadth" in text and '"id":"share"' in text

        # Neither this process nor that one has the package.
        assert served.snapshot().topics["breadth"].state == json.loads(line)
        status = served.run("status", "--require", "breadth", env=without)
        assert status.returncode == 0 and "\nbreadth " in status.stdout


def test_a_package_that_cannot_be_loaded_is_named(tmp_path):
    (info := tmp_path / "broken-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[aggregator.modules]\nbroken = nowhere:MODULE\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    result = run("serve", env={"PYTHONPATH": path})
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "nowhere:MODULE" in result.stderr


def test_a_host_with_no_event_loop_gives_its_modules():
    aggregator = Aggregator("tcp://127.0.0.1:*", "tcp://127.0.0.1:*", modules=[MODULE])
    for _ in range(2):
        aggregator.start()
        with pytest.raises(AggregatorError, match="already running"):
            aggregator.start()
        with pytest.raises(AggregatorError, match="already in use"):
            Aggregator(aggregator.updates, "tcp://127.0.0.1:*").start()
        with (
            Publisher(aggregator.updates, modules=[MODULE]) as bus,
            SnapshotClient(aggregator.snapshots, timeout_s=PATIENCE_S, modules=[MODULE]) as client,
        ):
            snapshot = client.snapshot(after=[bus.publish(NYSE), bus.publish(Gex(symbol="SPX"))])
        assert snapshot.topics["breadth"].state == aggregator.snapshot().topics["breadth"].state
        assert snapshot.markdown.endswith(LINES)
        assert Snapshot.from_json(snapshot.to_json(), modules=[MODULE]).facts() == snapshot.facts()
        aggregator.stop()
    with pytest.raises(AggregatorError, match="not running"):
        aggregator.snapshot()


def test_render_needs_no_sockets():
    then = AT - timedelta(minutes=2)
    snapshot = render({"breadth/us": NYSE}, AT, as_of=then, tz="UTC", modules=[MODULE])
    head = "## Market Breadth\nKey us.\nAs of 14:58:00 UTC (2 min ago). STALE: older than 1 min\n"
    assert snapshot.markdown.endswith(head + LINES)
    assert snapshot.facts()[0] == Fact(
        "advancing", "Advancing", 1800, "stocks", "NYSE", "breadth/us"
    )
    with pytest.raises(InvalidState, match="`modules`"):
        render([NYSE], AT)
    with pytest.raises(AggregatorError, match="cannot go on gex"):
        render({"gex": NYSE}, AT, modules=[MODULE])


def test_a_modules_fault_is_raised_by_render_and_costs_no_other_its_facts():
    broken = Module("breadth", "Broken", type(NYSE), 1, facts=lambda state, view: 1 / 0)
    saved = render([NYSE, Gex(symbol="SPX", spot=1)], AT, modules=[MODULE]).to_json()
    facts = Snapshot.from_json(saved, modules=[broken]).facts()
    assert [fact.id for fact in facts] == ["symbol", "spot", "unavailable"]
    with pytest.raises(ZeroDivisionError):
        render([NYSE], AT, modules=[broken])


def test_a_section_that_reads_the_time_is_never_served_from_the_cache():
    clock = Module("clock", "Clock", type(NYSE), 9, facts=list, lines=lambda _, v: [str(v.now)])
    with (
        Aggregator(modules=[clock]) as aggregator,
        Publisher(modules=[clock]) as bus,
        SnapshotClient(timeout_s=PATIENCE_S) as client,
    ):
        for snapshot in (client.snapshot(after=bus.publish(NYSE)), aggregator.snapshot()):
            assert snapshot.markdown.endswith(f"{snapshot.taken_at}\n")


@pytest.mark.parametrize(
    ("name", "heading", "kind", "words"),
    [
        ("chart", "Mine", type(NYSE), "name 'chart'"),
        ("mine", "Account", type(NYSE), "heading 'Account'"),
        ("mine", "Mine", Chart, "state_type"),
        ("a/b", "Mine", type(NYSE), "a to z"),
        ("mine", "A\n## B", type(NYSE), "one line"),
        ("mine", "Mine", dict, "subclass of State"),
    ],
)
def test_a_module_that_would_be_taken_for_another_is_refused(name, heading, kind, words):
    with pytest.raises(AggregatorError, match=words):
        render([], AT, modules=[Module(name, heading, kind, 1, facts=list)])


def test_the_built_in_modules_list_their_figures():
    snapshot = render([simulate(AT) for simulate in SIMULATED.values()], AT)
    facts = {(fact.topic, fact.id): fact for fact in snapshot.facts()}
    assert len(facts) == len(snapshot.facts())
    for name, topic in snapshot.topics.items():
        for field in topic.state.__struct_fields__:
            if type(value := getattr(topic.state, field)) in (int, float):
                assert facts[name, field].value == value
    converted = facts["gex", "future/call_wall"]
    assert f"approx. {converted.value:,.2f} in {converted.about}" in snapshot.markdown
    assert facts["account", "position/ESH6/quantity"].value == 2
    assert pickle.loads(pickle.dumps(snapshot)) == snapshot
