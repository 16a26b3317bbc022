import os
import subprocess
import sys
import traceback
import uuid

import keyring
import pytest
from keyring.backends.chainer import ChainerBackend

from aggregator import key_store
from aggregator.key_store import (
    BadKey,
    StoreError,
    forget_key,
    has_store,
    key_for,
    origin,
    place_of,
    store_key,
)
from tests import key_stores

NAME, HOME, KEY = "OPENAI_API_KEY", "https://home.invalid:443", "sk-sesame"


def test_a_key_is_found_by_its_name_and_address_and_the_variable_wins(monkeypatch):
    store_key(NAME, HOME, f" {KEY}\r\n")
    assert (key_for(NAME, HOME), place_of(NAME, HOME)) == (KEY, "store")
    assert key_for(NAME, "https://home.invalid:444") == key_for("OLLAMA_API_KEY", HOME) == ""
    monkeypatch.setenv(NAME, "other")
    assert (key_for(NAME, HOME), place_of(NAME, HOME)) == ("other", "variable")
    for _ in range(2):
        forget_key(NAME, HOME)
        assert key_stores.stored_keys() == []


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("HTTPS://Home.Invalid/v1/", HOME),
        ("https://jo:pw@home.invalid:443?a#b", HOME),
        ("http://home.invalid", "http://home.invalid:80"),
        ("http://home.invalid:0", "http://home.invalid:0"),
        ("https://home.invalid@far.invalid", "https://far.invalid:443"),
        ("http://[::1]:81", "http://[::1]:81"),
        ("https://home.invalid:x", ""),
        ("home.invalid", ""),
    ],
)
def test_an_address_has_one_spelling(url, expected):
    assert origin(url) == expected


@pytest.mark.parametrize("bad", [" ", "sesame\nsesame", "sesame\u200b", "sesame" * 214])
def test_what_is_no_key_is_refused_and_the_old_one_kept(bad):
    store_key(NAME, HOME, KEY)
    with pytest.raises(BadKey) as raised:
        store_key(NAME, HOME, bad)
    assert "sesame" not in str(raised.value) and key_for(NAME, HOME) == KEY


def assert_no_store():
    assert (has_store(), key_for(NAME, HOME)) == (False, "")
    with pytest.raises(StoreError, match=f"no store for keys. Set the variable {NAME}"):
        store_key(NAME, HOME, KEY)
    assert key_stores.stored_keys() == []


@pytest.mark.parametrize("name", [key_stores.NONE, "keyring.backends.null.Keyring", "no.Such"])
def test_a_back_end_that_keeps_nothing_is_no_store(key_store_is, name):
    key_store_is(name)
    assert_no_store()


def back_end(module, priority):
    return type("Store", (key_stores.FolderStore,), {"__module__": module, "priority": priority})()


@pytest.mark.parametrize("priority", [0.5, 2])
def test_one_that_keeps_files_is_no_store_alone_or_chained(monkeypatch, priority):
    files = back_end("keyrings.alt.file", priority)
    keyring.set_keyring(files)
    assert_no_store()

    chain = [back_end("a_plug_in", 9), files]
    monkeypatch.setattr(keyring.backend, "get_all_keyring", lambda: chain)
    keyring.set_keyring(ChainerBackend())
    assert_no_store()
    chain.append(back_end("keyring.backends.system", 1))
    assert has_store()


@pytest.mark.parametrize("name", [key_stores.LOCKED, key_stores.HANGING])
def test_a_store_in_trouble_is_named_and_variables_still_work(key_store_is, monkeypatch, name):
    store_key(NAME, HOME, KEY)
    key_store_is(name)
    monkeypatch.setattr(key_store, "WAIT_S", 0.2)
    for use in (key_for, forget_key, lambda *slot: store_key(*slot, KEY)):
        with pytest.raises(StoreError, match=f"locked or does not answer.*{NAME}") as raised:
            use(NAME, HOME)
        assert KEY not in "".join(traceback.format_exception(raised.value))
    assert has_store() and place_of(NAME, HOME) == "locked"
    assert len(key_store._overdue) == 1
    monkeypatch.setenv(NAME, "other")
    assert key_for(NAME, HOME) == "other"


def test_a_store_that_hangs_does_not_keep_a_process_alive(key_store_is):
    key_store_is(key_stores.HANGING)
    code = "from aggregator import key_store as it; it.WAIT_S = 0.1; print(it.place_of('A', 'b'))"
    assert subprocess.check_output([sys.executable, "-c", code], timeout=60).strip() == b"locked"


def test_keyring_is_not_imported_until_a_key_is_needed():
    code = (
        "import sys, aggregator.feeds.vendors.connector, aggregator.chat.settings as it;"
        "it.ChatSettings().chosen_engine(); print('keyring' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"False"


@pytest.mark.skipif(os.name != "nt", reason="needs Windows' Credential Manager")
def test_windows_holds_the_longest_key_and_keeps_no_old_one(key_store_is):
    key_store_is("keyring.backends.Windows.WinVaultKeyring")
    address, longest = f"https://{uuid.uuid4()}.invalid:443", "k" * key_store.MAX_LENGTH
    try:
        store_key(NAME, address, KEY)
        store_key(NAME, address, longest)
        assert key_for(NAME, address) == longest and key_for(NAME, HOME) == ""
        second_name = f"{NAME}@{key_store._service(NAME, address)}"
        assert keyring.get_password(second_name, NAME) is None
    finally:
        forget_key(NAME, address)
    assert key_for(NAME, address) == ""
