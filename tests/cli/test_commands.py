import json
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import zmq

from aggregator import SnapshotClient
from aggregator.modules import Account, Chart, Gex
from tests.support import COMMAND, Process, Served, eventually, free_port, posix_only, run


def one_line(result):
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    return line


@posix_only
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_serve_logs_a_topics_life_and_stops_cleanly(served, number):
    log = served.process
    with served.publisher() as bus:
        bus.publish(Account(balance=31337.25), as_of=datetime.now(UTC) - timedelta(hours=1))
        log.wait_for("topic.stale", topic="account")
        snapshot = served.snapshot(after=bus.clear(Account))
        assert log.stop(number) == 0
    assert [line["event"] for line in log.log if line["event"] != "aggregator.stalled"] == [
        "aggregator.ready",
        "topic.first_data",
        "topic.stale",
        "topic.cleared",
        "snapshot.served",
        "aggregator.stopping",
    ]
    assert log.events("snapshot.served", id=snapshot.id, sections=["chart"])[0]["duration_ms"] > 0
    assert "31337.25" not in str(log.log)
    assert log.stderr == []


def test_what_stops_serve_from_starting_is_one_line(served):
    assert "already in use" in one_line(served.run("serve"))
    assert "--insecure" in one_line(run("serve", "--updates", f"tcp://0.0.0.0:{free_port()}"))
    assert "Unknown time zone" in one_line(run("serve", "--tz", "Mars/Olympus"))


def test_insecure_allows_an_address_that_is_not_known_to_be_loopback():
    port = free_port()
    with Served("--insecure", snapshots=f"tcp://*:{port}") as served:
        assert served.snapshot().topics == {}


@pytest.mark.parametrize("command", ["snapshot", "status"])
def test_no_aggregator_is_one_line_with_the_remedy(command):
    assert "aggregator serve" in one_line(run(command))


def test_snapshot_imports_no_extra(served):
    imported = served.run("snapshot", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "msgspec" in imported
    for heavy in ("numpy", "httpx2", "starlette", "anthropic", "openai", "structlog"):
        assert heavy not in imported


def test_bad_usage_exits_2():
    assert {run(*args).returncode for args in (["dance"], ["snapshot", "gex"])} == {2}


def test_snapshot_prints_utf8_whatever_the_code_page(served):
    with served.publisher() as bus:
        bus.publish(Account())
        served.snapshot(after=[bus.publish(Chart(symbol="沪深300")), bus.publish(Gex(symbol="X"))])
    assert "沪深300" in served.run("snapshot", env={"PYTHONIOENCODING": "cp1252"}).stdout
    printed = json.loads(served.run("snapshot", "--json", "--only", "chart", "gex").stdout)
    assert list(printed["topics"]) == ["chart", "gex"]


@posix_only
def test_watch_outlasts_a_restart(served):
    command = [*COMMAND, "snapshot", "--watch", "--json"]
    with Process(command, served.env, stdout=subprocess.PIPE) as watch:

        def next_run():
            return json.loads(watch.popen.stdout.readline())["id"].split("-")[0]

        first = next_run()
        served.restart()
        eventually(lambda: next_run() != first)
        assert watch.stop(signal.SIGINT) == 0


def test_status_is_a_table_and_a_health_check(served):
    with served.publisher() as bus:
        old = datetime.now(UTC) - timedelta(hours=1)
        bus.publish(Gex(symbol="X"), key="a\x1b[2J")
        served.snapshot(after=bus.publish(Chart(symbol="ES"), key="ES", as_of=old))
        table = served.run("status", "--require", "gex")
        failed = served.run("status", "--json", "--require", "chart", "--require", "news")
    assert table.returncode == 0
    assert table.stdout.splitlines()[1].split()[:5] == ["chart/ES", "STALE", "1", "h", "connected"]
    assert "\x1b" not in table.stdout
    assert (failed.returncode, failed.stderr) == (1, "Error: chart/ES is stale; news is blank\n")
    assert json.loads(failed.stdout)["request_ms"]["max"] > 0


@posix_only
def test_a_log_reader_that_stalls_stalls_nothing(served):
    import fcntl

    served.process.kill()
    addresses = ["--updates", served.updates, "--snapshots", served.snapshots]
    with (
        subprocess.Popen([*COMMAND, "serve", *addresses], stderr=subprocess.PIPE) as process,
        zmq.Context() as context,
        context.socket(zmq.XPUB) as socket,
        SnapshotClient(served.snapshots, timeout_s=20) as client,
    ):
        try:
            if hasattr(fcntl, "F_SETPIPE_SZ"):
                fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            socket.connect(served.updates)
            assert socket.poll(20_000)
            for key in range(40):  # three long lines each, which nobody reads
                topic = f"gex/{key}{'😀' * 120}".encode()
                for payload in (b"{", b'{"x": 1, "state": {"symbol": "X"}}'):
                    socket.send_multipart([topic, payload])
            eventually(lambda: len(client.snapshot().topics) == 40)
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()


def test_the_demo_shows_three_stages_and_never_feeds_a_running_aggregator(served):
    demo = served.run("demo", env={"AGGREGATOR_KEY_FILE": "missing"})
    blank, full, killed = demo.stdout.split("# Live context")[1:]
    assert demo.returncode == 0
    assert "No chart is open" in blank
    assert all("SIMULATED" in section for section in full.split("\n## ")[1:7])
    assert "\n## Attention\n- SIM107 (SIMULATED): The daily loss limit has under" in full
    assert "Publisher silent" in killed
    with served.client() as client:
        assert client.status().accepted == 0


def test_a_killed_demo_leaves_no_process_behind():
    with Process([*COMMAND, "demo"], stdout=subprocess.DEVNULL) as demo:
        parent = psutil.Process(demo.popen.pid)
        children = eventually(lambda: len(found := parent.children(True)) >= 6 and found)

    def has_ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(lambda: all(map(has_ended, children)))
