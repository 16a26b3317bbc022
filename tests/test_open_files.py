"""Windows refuses to replace a file that anyone has open, even to read it."""

import os
from types import SimpleNamespace

import pytest

from aggregator import open_files
from aggregator.chat.settings import ChatSettings, load_settings, save_settings
from aggregator.data_folder import data_folder
from aggregator.desk.file import replace
from aggregator.errors import AggregatorError
from aggregator.feeds.run.checkpoints import Checkpoint, CheckpointFile

windows_only = pytest.mark.skipif(os.name != "nt", reason="elsewhere an open file can be replaced")


@pytest.fixture
def at_each_pause(monkeypatch):
    def do(action):
        monkeypatch.setattr(open_files, "time", SimpleNamespace(sleep=lambda seconds: action()))

    return do


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "desk.toml").write_bytes(b"old")
    return file


def test_the_desks_file_is_saved_once_its_reader_has_done(file, at_each_pause):
    with file.open() as reader:
        at_each_pause(reader.close)
        assert replace(file, b"old", b"new")
    assert file.read_bytes() == b"new"


@windows_only
def test_what_an_editor_saves_during_the_wait_is_kept(file, at_each_pause):
    with file.open("r+b") as editor:
        at_each_pause(lambda: (editor.write(b"by hand"), editor.close()))
        assert not replace(file, b"old", b"new")
    assert file.read_bytes() == b"by hand"


@windows_only
def test_a_file_that_stays_open_is_named_and_left_as_it_is(file, at_each_pause):
    at_each_pause(lambda: None)
    with file.open(), pytest.raises(AggregatorError, match=r"desk\.toml.* close it there"):
        replace(file, b"old", b"new")
    assert [it.read_bytes() for it in file.parent.iterdir()] == [b"old"]


def test_a_checkpoint_is_saved_while_the_page_reads_it(at_each_pause):
    CheckpointFile("a feed").save(Checkpoint())
    (file,) = data_folder().glob("feeds/*")
    with file.open() as reader:
        at_each_pause(reader.close)
        CheckpointFile("a feed").save(Checkpoint(topics=["gex"]))
    assert CheckpointFile("a feed").load().topics == ["gex"]


def test_a_model_is_chosen_while_its_file_is_read(tmp_path, at_each_pause):
    save_settings(tmp_path, ChatSettings(engine="ollama"))
    with (tmp_path / "settings.json").open() as reader:
        at_each_pause(reader.close)
        save_settings(tmp_path, ChatSettings(engine="openai"))
    assert load_settings(tmp_path).engine == "openai"
