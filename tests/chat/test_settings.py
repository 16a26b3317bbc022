import json

import pytest
from msgspec import structs

from aggregator import AggregatorError
from aggregator.chat.destination import chosen
from aggregator.chat.settings import ChatSettings, load_settings, save_settings

FORMAT_1 = """{"format": 1, "engine": "ollama", "model": "tiny", "base_url": "http://box:1",
"context_window": 4096, "reply_tokens": 500, "language": "zh-Hans"}"""
SAVED = ChatSettings(
    engine="ollama",
    model="tiny",
    base_url="http://box:1",
    context_window=4096,
    reply_tokens=500,
    language="zh_CN",
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_format_1_opens_whole(tmp_path, encoding):
    (tmp_path / "settings.json").write_text(FORMAT_1, encoding)
    assert load_settings(tmp_path) == SAVED


@pytest.mark.parametrize(
    ("text", "cause"),
    [('{"format": 3, "engine": 7}', "newer release"), ('{"format": 1, "engine": "x"}', "Unknown")],
)
def test_an_unreadable_file_is_not_overwritten(tmp_path, text, cause):
    (tmp_path / "settings.json").write_text(text)
    with pytest.raises(AggregatorError, match=cause):
        save_settings(tmp_path, SAVED)
    assert (tmp_path / "settings.json").read_text() == text


def test_flags_win_and_another_engine_inherits_no_address():
    assert SAVED.overridden(ChatSettings(model="big")).base_url == "http://box:1"
    assert SAVED.overridden(ChatSettings(engine="openai")) == ChatSettings(
        engine="openai", language="zh"
    )


def test_tools_are_on_in_older_files_and_stay_off_for_every_engine(tmp_path):
    for text in (FORMAT_1, '{"format": 2, "engine": "ollama", "engines": {}}'):
        (tmp_path / "settings.json").write_text(text)
        assert not load_settings(tmp_path).no_tools
    save_settings(tmp_path, structs.replace(SAVED, no_tools=True))
    assert load_settings(tmp_path, "openai").no_tools
    assert load_settings(tmp_path).overridden(ChatSettings(engine="openai")).no_tools


def test_a_key_chooses_the_engine(monkeypatch):
    with pytest.raises(AggregatorError, match="No engine is set up"):
        ChatSettings().with_defaults()
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    assert ChatSettings().with_defaults().engine == "openai"


@pytest.mark.parametrize("address", ["localhost:8080", "http://me:secret@box", "http://a/?key=1"])
def test_an_address_cannot_carry_a_secret_into_the_file(address):
    with pytest.raises(AggregatorError, match="address looks like"):
        ChatSettings(base_url=address)


def test_format_1_becomes_format_2_and_each_engine_keeps_its_own(tmp_path):
    (tmp_path / "settings.json").write_text(FORMAT_1)
    hosted = ChatSettings(engine="openai", context_window=9000, language="zh", layout="turn")
    save_settings(tmp_path, hosted)
    assert json.loads((tmp_path / "settings.json").read_text())["format"] == 2
    assert load_settings(tmp_path) == hosted
    assert load_settings(tmp_path, "ollama") == structs.replace(SAVED, layout="turn")


def test_what_was_saved_without_an_engine_stays_with_the_one_that_a_key_chose(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "k")
    (tmp_path / "settings.json").write_text('{"format": 1, "engine": "", "model": "mini"}')
    assert load_settings(tmp_path) == ChatSettings(model="mini")
    assert load_settings(tmp_path, "ollama").model == ""
    save_settings(tmp_path, SAVED)
    assert load_settings(tmp_path, "openai").model == "mini"


@pytest.mark.parametrize("host", ["127.0.0.1", "LOCALHOST", "[::1]", "192.0.2.7", "gpu.test"])
def test_a_local_engine_on_another_machine_is_remote(host):
    address = f"http://{host}:8080"
    found = chosen(ChatSettings(engine="llama.cpp", base_url=address))
    assert found.remote == (address if host in ("192.0.2.7", "gpu.test") else None)


def test_a_hosted_engines_address_is_shown_without_its_secrets(monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "https://me:secret@gateway.test/v1?key=secret")
    assert chosen(ChatSettings(engine="openai")).address == "https://gateway.test/v1"
