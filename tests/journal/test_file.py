import contextlib
import os
import sqlite3
from datetime import timedelta

import pytest

from tests.core.rig import START, gex
from tests.journal.desk import Desk
from tests.support import posix_only


@pytest.fixture
def file(tmp_path):
    return tmp_path / ("journal #1?.sqlite3" if os.name == "posix" else "journal #1%.sqlite3")


def run_sql(file, script):
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.executescript(script)


def kinds(desk):
    desk.wait(1)
    desk.live()
    with contextlib.suppress(Exception):
        desk.past(desk.at)  # by its answer, the thread has tried the record
    desk.settle()
    return [line["kind"] for line in desk.events("journal.failed")]


@pytest.mark.parametrize("content", ["text", "one byte", "database", "wal", "newer"])
def test_a_file_that_is_not_ours_is_left_as_it_is(file, content):
    if content == "newer":
        with Desk(file):
            pass
        run_sql(file, "PRAGMA user_version = 3")
    elif content in ("database", "wal"):
        run_sql(file, "PRAGMA journal_mode = WAL;" * (content == "wal") + "CREATE TABLE mine (a)")
    else:
        file.write_text("my notes\n" * 999 if content == "text" else "\n")
    before = file.read_bytes(), file.stat().st_mode, sorted(file.parent.iterdir())
    with Desk(file) as desk:
        assert kinds(desk) == ["newer" if content == "newer" else "foreign"]
    assert (file.read_bytes(), file.stat().st_mode, sorted(file.parent.iterdir())) == before


def test_a_folder_is_no_journal(tmp_path):
    with Desk(tmp_path) as desk:
        assert kinds(desk) == ["foreign"]


@posix_only
@pytest.mark.parametrize("how", ["in place", "by renaming"])
def test_nor_is_one_overwritten_that_takes_its_place_later(file, how):
    with Desk(file) as desk:
        assert kinds(desk) == []
        draft = file if how == "in place" else file.with_name("draft")
        draft.write_text("my notes\n" * 999)
        draft.replace(file)
        assert kinds(desk) == ["deleted", "foreign"]
    assert file.read_text() == "my notes\n" * 999


@posix_only
def test_a_moved_journal_is_whole_and_a_new_one_is_begun(file):
    with Desk(file) as desk:
        desk.send("gex", gex(1))
        assert kinds(desk) == []
        moved = file.rename(file.with_name("kept"))
        assert kinds(desk) == ["deleted"]
        assert desk.past(desk.at).topics and desk.settle().problem is None
    with Desk(moved, START + timedelta(seconds=9)) as desk:
        assert desk.past(START + timedelta(seconds=1)).topics


@posix_only
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-lock", "*"])
def test_whichever_file_is_deleted_it_is_noticed_and_recording_goes_on(tmp_path, suffix):
    with Desk(tmp_path / "journal") as desk:
        assert kinds(desk) == []
        for each in tmp_path.glob(f"journal{suffix}"):
            each.unlink()
        assert kinds(desk) == ["deleted"]
        assert desk.past(desk.at).taken_at == desk.at


@posix_only
def test_all_its_files_are_for_the_owner_alone(file):
    file.touch()
    file.chmod(0o666)
    umask = os.umask(0)
    try:
        with Desk(file) as desk:
            desk.settle()
            assert [it.stat().st_mode & 0o777 for it in file.parent.iterdir()] == [0o600] * 4
    finally:
        os.umask(umask)


def test_a_second_aggregator_adds_nothing_until_the_first_has_stopped(file):
    with contextlib.ExitStack() as stack:
        with Desk(file) as first:
            first.send("gex", gex(1))
            assert kinds(first) == []
            second = stack.enter_context(Desk(file))
            second.send("gex", gex(2))
            assert kinds(second) == ["in_use"]
        kinds(second)
        moments = (START + timedelta(seconds=it) for it in (0.5, 2))
        assert [bool(second.past(at).topics) for at in moments] == [False, True]
        assert second.settle().lost_s == 2


def test_a_reader_that_never_lets_go_cannot_make_it_pass_the_cap(file):
    with Desk(file, max_mb=1) as desk:
        desk.settle()
        with contextlib.closing(sqlite3.connect(file)) as other:
            other.executescript("BEGIN; SELECT count(*) FROM records")
            desk.wait(100)
            assert kinds(desk) == ["locked"]
            assert sum(it.stat().st_size for it in file.parent.iterdir()) < 1e6
        assert desk.past(desk.at).past
