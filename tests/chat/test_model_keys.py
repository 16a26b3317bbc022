"""A model's key in the system's store: from the picker to the engine, and nowhere else."""

import contextlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from aggregator import key_store
from aggregator.chat.engines import inspected
from aggregator.chat.settings import ENGINES, ChatSettings, key_address
from tests import key_stores
from tests.chat import browsing
from tests.chat.fake_engine import KEY, KEYS, FakeEngine
from tests.chat.test_web import client_of
from tests.support import COMMAND, Process, eventually, free_address

STORED = "sk-stored-sesame"


@pytest.fixture(autouse=True)
def no_variables(engine, monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(name)


def store(name, address):
    key_store.store_key(ENGINES[name].key_variable, address, STORED)


@pytest.mark.parametrize("name", ENGINES)
async def test_a_stored_key_goes_to_its_own_address_alone(ask, engine, monkeypatch, name):
    store(name, engine.url)
    assert (await ask(name)).status == "complete"
    assert STORED in str(engine.headers[-1])

    with FakeEngine() as other:
        await ask(name, base_url=other.url)
        if variable := ENGINES[name].address_variable:
            monkeypatch.setenv(variable, other.url)
            assert (await ask(name)).failure.kind == "no_key"
        assert STORED not in "".join(map(str, other.headers))

    monkeypatch.setenv(ENGINES[name].key_variable, KEY)
    await ask(name, base_url=engine.url + ("/v1" if name == "openai" else ""))
    assert KEY in str(engine.headers[-1]) and STORED not in str(engine.headers[-1])


@pytest.mark.parametrize(
    ("name", "path"), [("anthropic", "/v1/messages"), ("openai", "/v1/chat/completions")]
)
async def test_a_stored_key_does_not_follow_a_redirect(ask, engine, name, path):
    store(name, engine.url)
    with FakeEngine() as other:
        engine.refusal, engine.retry_after = (307, "Moved"), {"Location": other.url + path}
        await ask(name)
        [headers] = other.headers
    assert STORED in str(engine.headers[0]) and STORED not in str(headers)


async def test_the_client_itself_keeps_a_stored_key_from_other_addresses(engine):
    store("anthropic", engine.url)
    async with inspected(ChatSettings(engine="anthropic")) as opened:
        with FakeEngine() as other:
            await opened.client.get(f"{other.url}/v1/models", cast_to=httpx2.Response)
    assert other.logins == {None}


@pytest.mark.parametrize("name", ["anthropic", "openai"])
def test_a_hosted_engines_address_is_its_sdks(monkeypatch, name):
    monkeypatch.delenv(ENGINES[name].address_variable)
    sdk = __import__(name)
    with getattr(sdk, ENGINES[name].title)(api_key=KEY) as client:  # which connects to nothing
        assert key_address(ChatSettings(engine=name)) == key_store.origin(str(client.base_url))


async def test_no_failure_quotes_a_stored_key(ask, engine):
    store("anthropic", engine.url)
    for status, kind in ((401, "stored_key_refused"), (400, "refused")):
        engine.refusal = (status, f"{STORED} is wrong")
        reply = await ask("anthropic")
        assert reply.failure.kind == kind and STORED not in repr(reply)


@pytest.mark.parametrize("trouble", [key_stores.LOCKED, key_stores.HANGING])
async def test_a_store_in_trouble_stops_only_who_needs_it(ask, key_store_is, monkeypatch, trouble):
    key_store_is(trouble)
    monkeypatch.setattr(key_store, "WAIT_S", 0.1)
    assert (await ask("anthropic")).failure.kind == "key_store_failed"
    assert (await ask("ollama")).status == "complete"
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    assert (await ask("anthropic")).status == "complete"


@contextlib.contextmanager
def started():
    """Gives the page's address. Afterwards, the key is in no log line and no file."""
    command = [*COMMAND, "start", "--port", 0, "--no-browser"]
    with Process(command, {}, stdout=subprocess.PIPE) as server, server.popen.stdout as out:
        yield next(found[0] for line in out if (found := re.search(r"http\S+#token=\S+", line)))
        server.stop()
        assert STORED not in repr((server.stderr, server.log))
    files = [it for it in Path(os.environ["AGGREGATOR_DATA_DIR"]).rglob("*") if it.is_file()]
    assert files and not [file for file in files if STORED.encode() in file.read_bytes()]


def test_a_trader_pastes_a_key_asks_and_forgets_it(tab, engine, served, monkeypatch):
    for name in ("AGGREGATOR_UPDATES", "AGGREGATOR_SNAPSHOTS"):
        monkeypatch.setenv(name, free_address())
    with started() as address:
        tab.goto(address)
        tab.locator("#add-engine").click()
        tab.locator("[name=engine]").select_option("openai")
        tab.get_by_label("API key").fill("meant for another")
        tab.locator("[name=engine]").select_option("anthropic")
        expect(tab.locator("#key-state")).to_contain_text(f"sent only to {engine.url}.")
        expect(tab.get_by_label("API key")).to_have_value("")
        tab.get_by_label("API key").fill("ключ")
        tab.locator("#picker .primary").click()
        expect(tab.locator("#picker-problem")).to_contain_text("Copy the key again")
        expect(tab.locator("#picker-problem")).to_be_in_viewport()
        tab.get_by_label("API key").fill(STORED)
        tab.locator("#picker .primary").click()
        expect(tab.locator("#no-engine")).to_be_hidden()
        tab.locator("#question").fill("Where is spot?")
        tab.locator("#question").press("Enter")
        expect(browsing.finished(tab)).to_contain_text("Spot is")
        assert served.run("ask", "And now?").returncode == 0
        assert [STORED in str(headers) for headers in engine.headers] == [True, True]

        tab.locator("#model").click()
        expect(tab.locator("#key-state")).to_contain_text("A key is stored")
        expect(tab.get_by_label("API key")).to_have_value("")
        expect(tab.locator("#picker .primary")).to_be_in_viewport()
        tab.get_by_role("button", name="Forget the key").click()
        expect(tab.locator("#no-engine")).to_be_visible()
        assert key_stores.stored_keys() == []


def test_the_picker_names_the_variable_where_it_takes_no_key(tab, key_store_is, monkeypatch):
    key_store_is(key_stores.NONE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with started() as address:
        tab.goto(address)
        tab.locator("#model").click()
        expect(tab.locator("#key-state")).to_contain_text("from the variable OPENAI_API_KEY")
        expect(tab.get_by_label("API key")).to_be_hidden()
        tab.locator("[name=engine]").select_option("anthropic")
        expect(tab.locator("#key-state")).to_contain_text(re.compile("no store.*ANTHROPIC_API_KEY"))
        expect(tab.get_by_label("API key")).to_be_hidden()


def test_no_answer_holds_the_key_and_no_typed_address_gets_it(engine):
    with started() as address, client_of(address) as api, FakeEngine() as other:
        here, there = ({"engine": "llama.cpp", "base_url": it.url} for it in (engine, other))
        answers = [
            api.put("api/model-key", json={**here, "key": STORED}),
            api.post("api/model-key-state", json=there),
            api.put("api/model-key", json={**there, "engine": "openai", "key": STORED}),
            api.put("api/model-key", json={**here, "key": f"{STORED}\n{STORED}"}),
            api.put("api/setup", json=here),
            api.post("api/model-list", json=here),
            api.post("api/model-list", json=there),
        ]
    assert [it.json()["place"] for it in answers[:2]] == ["store", None]
    assert [it.json()["kind"] for it in answers[2:4]] == ["hosted_address", "bad_key"]
    assert not [it for it in answers if STORED in it.text]
    assert (engine.logins, other.logins) == ({f"Bearer {STORED}"}, {"Bearer none"})


def test_the_page_goes_on_while_the_store_hangs(key_store_is):
    key_store_is(key_stores.HANGING)
    with started() as address, client_of(address) as api, ThreadPoolExecutor() as pool:
        saving = pool.submit(api.put, "api/model-key", json={"engine": "openai", "key": STORED})
        eventually((key_stores.folder() / "asked").exists)
        assert api.get("api/setup").is_success
        (key_stores.folder() / "unlocked").touch()
        assert saving.result().json()["place"] == "store"


def test_chat_has_no_routes_for_keys(chat):
    with client_of(chat) as api:
        answer = api.put("api/model-key", json={"engine": "openai", "key": STORED})
    assert answer.status_code in (404, 405) and key_stores.stored_keys() == []
