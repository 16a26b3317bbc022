import asyncio
import json
from socket import create_connection

import pytest
import zmq
from structlog.testing import capture_logs

from aggregator import (
    AggregatorError,
    AsyncSnapshotClient,
    Publisher,
    Rejected,
    SnapshotClient,
    Unavailable,
)
from aggregator.bus import keys
from aggregator.modules import Gex
from tests.support import Served, eventually, posix_only, run

GEX = Gex(symbol="SPX")


@pytest.fixture
def folder(tmp_path):
    for name in ("desk", "platform", "chat", "stranger"):
        keys.create(tmp_path / name)
    return tmp_path


@pytest.fixture
def served(folder):
    (folder / "desk.toml").write_text(
        'key_file = "desk.key_secret"\npublishers = ["platform.key"]\nreaders = ["chat.key"]'
    )
    with Served("--config", folder / "desk.toml") as aggregator:
        yield aggregator


@pytest.fixture
def as_(folder):
    def options(name, server="desk"):
        return {"key_file": folder / f"{name}.key_secret", "server_key": folder / f"{server}.key"}

    return options


def test_listed_keys_publish_and_read_and_so_does_the_aggregators_own(served, as_, folder):
    with served.publisher(**as_("platform")) as bus, served.client(**as_("chat")) as client:
        assert client.snapshot(after=bus.publish(GEX)).topics["gex"].state == GEX
    assert "SPX" in served.run("snapshot", "--config", folder / "desk.toml").stdout


def test_a_publishers_key_confirms_its_updates_and_reads_nothing(served, as_):
    with served.publisher(**as_("platform")) as bus, served.client(**as_("platform")) as client:
        client.confirm(bus.publish(GEX))
        for ask in (client.snapshot, client.status, lambda: client.lookup("snapshot")):
            with pytest.raises(Rejected, match="may publish but not read"):
                ask()


def test_a_readers_key_cannot_publish_until_it_is_listed(served, as_, folder):
    with capture_logs() as log, served.publisher(**as_("chat")) as bus:
        receipt = bus.publish(GEX)
        refusal = served.process.wait_for("key.refused", socket="updates")
        assert refusal["peer"] == "127.0.0.1"
        assert refusal["public_key"] in eventually(lambda: log)[0]["reason"]
        with served.client(**as_("chat")) as client:
            assert client.snapshot().topics == {}
        config = folder / "desk.toml"
        config.write_text(config.read_text().replace("platform", "chat"))
        served.restart()
        with served.client(**as_("chat")) as client:
            assert client.snapshot(after=receipt).topics


@pytest.mark.parametrize(
    ("names", "words", "event"),
    [
        (["stranger"], "refused this key", "key.refused"),
        (["chat", "stranger"], "--server-key", "handshake.failed"),
        ([], "If the aggregator uses keys", "handshake.failed"),
    ],
    ids=["unlisted key", "wrong server key", "no key"],
)
def test_a_wrong_key_is_named_on_both_sides(served, as_, names, words, event):
    options = as_(*names) if names else {}

    async def ask():
        async with AsyncSnapshotClient(served.snapshots, timeout_s=20, **options) as client:
            await client.snapshot()

    for _ in range(10):  # either side may hang up first
        with served.client(**options) as client, pytest.raises(Unavailable, match=words):
            client.snapshot()
    with pytest.raises(Unavailable, match=words):
        asyncio.run(ask())
    served.process.wait_for(event, socket="snapshots")


def test_a_plain_socket_cannot_publish_to_a_keyed_aggregator(served, raw, as_):
    socket = raw(zmq.PUB, served.updates)
    socket.send_multipart([b"gex", json.dumps({"state": {"symbol": "X"}}).encode()])
    served.process.wait_for("handshake.failed", socket="updates")
    with served.client(**as_("chat")) as client:
        assert client.status().accepted == 0


def test_a_peer_that_hangs_up_in_the_handshake_is_logged(served):
    create_connection(("127.0.0.1", int(served.updates.rpartition(":")[2]))).close()
    assert "no key" in served.process.wait_for("handshake.failed", socket="updates")["reason"]


def test_a_keyed_client_is_told_when_the_aggregator_has_no_keys(as_):
    with (
        Served() as plain,
        plain.client(**as_("chat")) as client,
        pytest.raises(Unavailable, match="that it runs with keys"),
    ):
        client.snapshot()


def test_keygen_never_overwrites_or_prints_the_secret(tmp_path):
    made = run("keygen", tmp_path / "a")
    pair = keys.own_keys(tmp_path / "a.key_secret")
    assert keys.public_key(pair.public.decode()) == keys.public_key(tmp_path / "a.key")
    assert pair.secret.decode() not in made.stdout + (tmp_path / "a.key").read_text()
    assert run("keygen", tmp_path / "a").returncode == 1
    assert keys.own_keys(tmp_path / "a.key_secret") == pair


def test_a_stored_key_file_opens_also_as_windows_saves_it(tmp_path):
    public, secret = zmq.curve_keypair()
    file = tmp_path / "a.key_secret"
    file.touch(0o600)
    file.write_bytes(
        b'\xef\xbb\xbfcurve\r\n    public-key = "%s"\r\n    secret-key = "%s"\r\n'
        % (public, secret)
    )
    assert keys.own_keys(file) == (public, secret)


@posix_only
def test_secret_keys_are_for_the_owner_only(folder):
    secret = folder / "chat.key_secret"
    assert secret.stat().st_mode & 0o777 == 0o600
    secret.chmod(0o640)
    with pytest.raises(AggregatorError, match="chmod 600"):
        Publisher(key_file=secret)


def test_mistakes_with_key_files_are_explained(folder):
    for options, words in (
        ({"key_file": folder / "chat.key"}, "no secret key"),
        ({"key_file": folder / "missing"}, "Cannot read a key"),
        ({"server_key": folder / "desk.key"}, "--key-file"),
    ):
        with pytest.raises(AggregatorError, match=words):
            SnapshotClient(**options)
