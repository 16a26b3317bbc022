"""NATS' credentials and TLS, and the settings that are refused."""

import asyncio
import base64
import json
import os

import nkeys
import pytest

from aggregator import AggregatorError, key_store
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.modules import Gex
from aggregator.sharing import servers
from tests import key_stores
from tests.sharing.cluster import Cluster, connector, member, problem, spot
from tests.support import eventually, run

PLAIN = "listen: $ROOM_LISTEN\njetstream { store_dir: $ROOM_STORE }\n"


def refusal(urls, use=None):
    async def attempt():
        async with servers.Servers(urls).connected() as jetstream:
            await use(jetstream)

    with pytest.raises(SourceError) as raised:
        asyncio.run(attempt())
    assert "sesame" not in raised.value.message()
    return raised.value.fault


def test_a_member_may_only_read(nats, source, bus, monkeypatch):
    async def write(jetstream):
        await (await jetstream.key_value("room")).put("mine.roll", b"{}")

    bus.publish(Gex(symbol="SPX", spot=1))
    with nats.share(source) as share:
        share.wait_for("share.started")
        with monkeypatch.context() as patch:
            patch.setattr(servers, "ANSWER_S", 0.5)
            assert refusal(nats.urls, write) is Fault.FORBIDDEN
            assert refusal(nats.urls, lambda js: js.delete_key_value("room")) is Fault.FORBIDDEN
        with member(nats) as here:
            eventually(lambda: spot(here) == 1)


def test_a_wrong_login_or_authority_is_named(nats, monkeypatch):
    monkeypatch.setenv("NATS_PASSWORD", "sesame4nobody")
    with member(nats) as here:
        eventually(lambda: problem(here, "gex/nats") == "the login was refused")
    ended = run("share", "--nats", nats.urls[0], "--bucket", "room")
    assert ended.returncode == 1 and "login was refused" in ended.stderr
    assert "sesame" not in ended.stderr
    monkeypatch.delenv("NATS_CA")
    assert refusal(nats.urls) is Fault.INSECURE


def key_pair(prefix):
    seed = nkeys.encode_seed(os.urandom(32), prefix)
    return seed.decode(), nkeys.from_seed(bytearray(seed))


def jwt(issuer, subject, **claims):
    def text(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    body = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1}
    parts = [{"typ": "JWT", "alg": "ed25519-nkey"}, body | {"nats": claims | {"version": 2}}]
    signed = b".".join(text(json.dumps(part).encode()) for part in parts)
    return (signed + b"." + text(issuer.sign(signed))).decode()


def by_token(file):
    return "authorization { token: sesame }", {"NATS_TOKEN": "sesame"}


def by_nkey(file):
    seed, user = key_pair(nkeys.PREFIX_BYTE_USER)
    file.write_text(f"\ufeff{seed}\r\n", "utf-8")
    config = f"authorization {{ users: [{{nkey: {user.public_key.decode()}}}] }}"
    return config, {"NATS_NKEY": str(file)}


def by_creds(file):
    operator = key_pair(nkeys.PREFIX_BYTE_OPERATOR)[1]
    system, account = (key_pair(nkeys.PREFIX_BYTE_ACCOUNT)[1] for _ in range(2))
    seed, user = key_pair(nkeys.PREFIX_BYTE_USER)
    unlimited = dict.fromkeys(["subs", "data", "payload"], -1)
    limits = unlimited | {"conn": -1, "imports": -1, "exports": -1, "wildcards": True}
    storage = dict.fromkeys(["mem_storage", "disk_storage", "streams", "consumer"], -1)
    accounts = {
        each.public_key.decode(): jwt(operator, each, type="account", limits=limits | more)
        for each, more in ((system, {}), (account, storage))
    }
    file.write_text(
        f"\ufeff-----BEGIN NATS USER JWT-----\r\n{jwt(account, user, type='user', **unlimited)}\r\n"
        "------END NATS USER JWT------\r\n\r\n"
        f"-----BEGIN USER NKEY SEED-----\r\n{seed}\r\n------END USER NKEY SEED------\r\n",
        "utf-8",
    )
    config = (
        f"operator: {jwt(operator, operator, type='operator')}\nresolver: MEMORY\n"
        f"system_account: {system.public_key.decode()}\nresolver_preload: {json.dumps(accounts)}"
    )
    return config, {"NATS_CREDS": str(file)}


def by_certificate(file):
    ca, cert, key = (file.parent / "nats/tls" / n for n in ("ca.pem", "server.pem", "server.key"))
    config = f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{ca}", verify: true }}'
    return config, {"NATS_CA": str(ca), "NATS_CERT": str(cert), "NATS_KEY": str(key)}


@pytest.mark.parametrize("way", [by_token, by_nkey, by_creds, by_certificate])
def test_each_way_to_log_in(way, tmp_path, monkeypatch):
    config, env = way(tmp_path / "secret")
    with Cluster(tmp_path, 1, PLAIN + config) as nats:
        nats.urls = [url.replace("tls:", "nats:") for url in nats.urls]
        assert refusal(nats.urls) in (Fault.LOGIN_REFUSED, Fault.INSECURE)
        for name, value in env.items():
            monkeypatch.setenv(name, value)
        assert nats.call(lambda jetstream: jetstream.account_info()).streams == 0


def test_a_stored_login_is_for_its_own_servers(tmp_path, monkeypatch, key_store_is):
    with Cluster(tmp_path, 1, PLAIN + "authorization { user: jo, password: sesame }") as nats:
        nats.urls = [url.replace("tls:", "nats:") for url in nats.urls]
        address = servers.Servers(nats.urls).secret_address()
        key_store.store_key("NATS_USER", address, "jo")
        key_store.store_key("NATS_PASSWORD", address, "sesame")
        assert nats.call(lambda jetstream: jetstream.account_info()).streams == 0
        assert servers.Servers([*nats.urls, "127.0.0.1:1"]).login()["password"] is None
        key_store_is(key_stores.LOCKED)
        assert refusal(nats.urls) is Fault.NEEDS_SETTING
        monkeypatch.setenv("NATS_TOKEN", "sesame4nobody")
        assert refusal(nats.urls) is Fault.LOGIN_REFUSED


def test_tls_is_never_given_up(tmp_path):
    with Cluster(tmp_path, 1, PLAIN) as nats:
        assert refusal(nats.urls) is Fault.INSECURE


@pytest.mark.parametrize("variable", ["NATS_CREDS", "NATS_NKEY", "NATS_CA", "NATS_CERT"])
@pytest.mark.parametrize("name", ["missing", "sesame"])
def test_an_unusable_file_is_a_bad_setting(tmp_path, monkeypatch, variable, name):
    (tmp_path / "sesame").write_text("sesame")
    monkeypatch.setenv(variable, str(tmp_path / name))
    with pytest.raises(SourceError, match=variable) as raised:
        servers.Servers(["127.0.0.1:1"]).login()
    assert raised.value.fault is Fault.NEEDS_SETTING and "sesame" not in str(raised.value)


def test_a_password_needs_tls_beyond_loopback(monkeypatch):
    monkeypatch.setenv("NATS_PASSWORD", "sesame")
    with pytest.raises(SourceError, match="only over TLS"):
        servers.Servers(["nats://room.invalid"]).login()  # which connects to nothing


@pytest.mark.parametrize("address", ["127.0.0.1", "nats://127.0.0.1", "nats://127.0.0.1:"])
def test_an_address_without_a_port_gets_the_usual_one(address):
    assert servers.Servers([address]).urls == ["nats://127.0.0.1:4222"]  # it connects to nothing


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"address": "nats://me:sesame@127.0.0.1:1"}, "NATS_PASSWORD"),
        ({"address": "http://127.0.0.1:1/sesame"}, "nats://HOST:PORT"),
        ({"address": "127.0.0.1:sesame"}, "nats://HOST:PORT"),
        ({"address": []}, "needs an address"),
        ({"password": "sesame"}, "NATS_PASSWORD"),
        ({"bucket": "a.b"}, "letters, digits"),
        ({"only": ["gamma"]}, "unknown module"),
    ],
)
def test_a_bad_setting_is_refused_unseen(settings, advice):
    with pytest.raises((AggregatorError, ValueError), match=advice) as raised:
        connector(**{"address": "127.0.0.1:1", **settings})
    assert "sesame" not in str(raised.value)
