"""Over real sockets: the clients, the commands, MCP and keys."""

import json
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
import zmq
from mcp import Client

from aggregator import (
    Aggregator,
    AggregatorError,
    AsyncSnapshotClient,
    Publisher,
    Rejected,
    Snapshot,
    SnapshotClient,
    Unavailable,
)
from aggregator.bus import keys, recall
from aggregator.chat.mcp import build_server
from aggregator.desk.settings import load
from aggregator.journal import recorder
from aggregator.journal.archive import Archive
from aggregator.modules import Gex
from tests.support import PATIENCE_S, ROOT, eventually, run

ANY = "tcp://127.0.0.1:*"
MOVE = "Zero gamma 1.00 → 2.00"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """Zero gamma was 1 at `then`, and is 2 now."""
    file, zone = tmp_path_factory.mktemp("journal") / "journal", ZoneInfo("Asia/Kolkata")
    with (
        Aggregator(ANY, ANY, tz=zone, journal=file, key_file="") as aggregator,
        Publisher(aggregator.updates, key_file="") as bus,
        SnapshotClient(aggregator.snapshots, timeout_s=PATIENCE_S, key_file="") as client,
    ):
        client.confirm(bus.publish(Gex(symbol="SPX", zero_gamma=1)))
        then = datetime.now(zone).replace(microsecond=0) + timedelta(seconds=1)
        eventually(lambda: datetime.now(UTC) > then)
        client.confirm(bus.publish(Gex(symbol="SPX", zero_gamma=2)))
        day = "" if then.strftime("%H:%M") < "23:55" else f"{then:%F} "
        yield SimpleNamespace(
            aggregator=aggregator, client=client, bus=bus, then=then, typed=f"{day}{then:%T}"
        )


async def test_both_clients_and_the_embedded_aggregator_agree(desk):
    async with AsyncSnapshotClient(desk.aggregator.snapshots, timeout_s=PATIENCE_S) as client:
        past, since = await client.snapshot(at=desk.then), await client.snapshot(since=desk.then)
    assert (past.past, past.taken_at, past.topics["gex"].state.zero_gamma) == (True, desk.then, 1)
    assert Snapshot.from_json(past.to_json()).past and not since.past
    assert since.markdown.startswith("# Live context")
    assert MOVE in since.markdown.split("\n\n## Changes\n")[1]
    for source in (desk.client, desk.aggregator):
        assert source.snapshot(at=desk.then).markdown == past.markdown
        assert source.snapshot(at=desk.then, since=desk.then).markdown.endswith(" nothing.\n")
        with pytest.raises(Rejected, match="in the future"):
            source.snapshot(since=desk.then + timedelta(days=1))
        with pytest.raises(AggregatorError, match="time zone"):
            source.snapshot(at=desk.then.replace(tzinfo=None))


def test_since_waits_for_a_receipt(desk):
    receipt = desk.bus.publish(Gex(symbol="NDX"), key="NDX")
    assert (
        "NDX: was no data, now fresh"
        in desk.client.snapshot(after=receipt, since=desk.then).markdown
    )


def test_the_commands_read_a_time_in_the_aggregators_zone(desk, tmp_path_factory):
    def command(*args):
        return run(*args, "--snapshots", desk.aggregator.snapshots)

    expected = desk.client.snapshot(at=desk.then).markdown
    assert command("snapshot", "--at", desk.typed).stdout == expected
    assert MOVE in command("snapshot", "--since", desk.typed).stdout.split("## Changes")[1]
    refused = command("snapshot", "--at", "yesterday 0:00")
    assert (refused.returncode, refused.stdout) == (1, "") and "not running" in refused.stderr
    assert f"\nJournal {tmp_path_factory.getbasetemp()}" in command("status").stdout


async def test_mcp_takes_both(desk):
    async with Client(build_server(desk.client)) as client:

        async def call(**arguments):
            return (await client.call_tool("get_snapshot", arguments)).content[0].text

        assert (await call(at=desk.typed)).startswith("# Past snapshot")
        assert MOVE in (await call(since=desk.then.isoformat())).split("## Changes")[1]
        assert "is not a moment" in await call(at="soon")


def test_without_a_journal_both_are_refused():
    with Aggregator(ANY, ANY) as aggregator, SnapshotClient(aggregator.snapshots) as client:
        assert client.status().journal is None
        for source, name in ((client, "at"), (client, "since"), (aggregator, "at")):
            with pytest.raises(Rejected, match="--journal"):
                source.snapshot(**{name: datetime.now(UTC)})


@pytest.mark.parametrize("name", ["at", "since"])
def test_an_older_aggregators_present_does_not_pass_for_the_past(desk, name):
    live = json.loads(desk.client.snapshot().to_json())
    with zmq.Context() as context, context.socket(zmq.ROUTER) as older:
        older.bind(ANY)
        reply = json.dumps({"ok": True, "snapshot": live}).encode()
        thread = threading.Thread(
            target=lambda: older.send_multipart([older.recv_multipart()[0], reply])
        )
        thread.start()
        client = SnapshotClient(older.last_endpoint.decode(), timeout_s=PATIENCE_S)
        with client, pytest.raises(Rejected, match="older release"):
            client.snapshot(**{name: desk.then})
        thread.join()


def test_only_a_readers_key_may_read_the_past(tmp_path):
    for name in ("desk", "platform", "chat"):
        keys.create(tmp_path / name)
    lists = {"publishers": [tmp_path / "platform.key"], "readers": [tmp_path / "chat.key"]}
    own = tmp_path / "desk.key_secret"
    with Aggregator(ANY, ANY, key_file=own, journal=tmp_path / "journal", **lists) as aggregator:

        def ask(name, field):
            pair = {
                "key_file": tmp_path / f"{name}.key_secret",
                "server_key": tmp_path / "desk.key",
            }
            with SnapshotClient(aggregator.snapshots, timeout_s=PATIENCE_S, **pair) as client:
                return client.snapshot(**{field: datetime.now(UTC)})

        assert ask("chat", "at").past
        for field in ("at", "since"):
            with pytest.raises(Rejected, match="may publish but not read"):
                ask("platform", field)


def test_a_disk_that_hangs_stops_only_the_past(tmp_path, monkeypatch):
    disk, add = threading.Event(), Archive.add
    monkeypatch.setattr(Archive, "add", lambda *args: disk.wait(PATIENCE_S) and add(*args))
    monkeypatch.setattr(recorder, "SLOW_S", 0.1)
    monkeypatch.setattr(recall, "ANSWER_S", 0.1)
    aggregator = Aggregator(ANY, ANY, journal=tmp_path / "journal")
    with aggregator, SnapshotClient(aggregator.snapshots, timeout_s=PATIENCE_S) as client:
        then = client.snapshot().taken_at
        assert "too slow" in eventually(lambda: client.status().journal.problem).text
        for source in (client, aggregator):
            with pytest.raises(Unavailable, match="journal did not answer"):
                source.snapshot(at=then)
            assert not source.snapshot().past
        monkeypatch.setattr(recall, "ANSWER_S", PATIENCE_S)
        disk.set()
        assert client.snapshot(at=then).past
        eventually(lambda: client.status().journal.problem is None)


def test_the_example_keeps_a_journal_and_the_unit_one_that_it_can_write():
    assert load(ROOT / "deploy" / "desk.toml").journal == str(ROOT / "deploy" / "journal.sqlite3")
    unit = (ROOT / "deploy" / "aggregator.service").read_text()
    assert "\nStateDirectory=aggregator\n" in unit
    assert "\nEnvironment=AGGREGATOR_JOURNAL=%S/aggregator/" in unit
