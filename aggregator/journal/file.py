"""The journal's file: whose it is, who may write it, and whether it is still there."""

import contextlib
import os
import sqlite3
from pathlib import Path
from typing import Literal

from aggregator.errors import AggregatorError

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"SAjl")
PAGE_BYTES = 4096
BUSY_S = 0.05  # a locked file is tried again with the next record

_SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE spans (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run_started REAL NOT NULL, cause TEXT NOT NULL,
    first REAL NOT NULL, last REAL NOT NULL, is_closed INTEGER NOT NULL DEFAULT 0,
    thinned_until INTEGER NOT NULL);
CREATE TABLE records (
    id INTEGER PRIMARY KEY, span INTEGER NOT NULL, second INTEGER NOT NULL, base INTEGER,
    data BLOB NOT NULL);
CREATE UNIQUE INDEX by_time ON records (span, second);
COMMIT;
"""
_TO_FORMAT_2 = """
BEGIN;
CREATE TABLE pages (
    module TEXT NOT NULL, day TEXT NOT NULL, name TEXT NOT NULL, is_trades INTEGER NOT NULL,
    data BLOB NOT NULL, PRIMARY KEY (module, day, name));
PRAGMA user_version = 2;
COMMIT;
"""

Kind = Literal[
    "foreign", "newer", "in_use", "locked", "full", "too_large", "deleted", "damaged", "slow", "io"
]

_WORDS: dict[Kind, str] = {
    "foreign": "the file is not a journal, and is left as it is. Name another file",
    "newer": "the file was written by a newer release. Upgrade, or name another file",
    "in_use": "another aggregator records in this file. Give each a file of its own",
    "locked": "another program has locked the file",
    "full": "there is no room to write",
    "too_large": "the states do not fit in the size cap. Raise journal_max_mb",
    "deleted": "the file was deleted, moved or replaced",
    "damaged": "the file is damaged. Move it away, and a new one is begun",
    "slow": "the disk is too slow, or does not answer",
    "io": "the file cannot be read or written",
}
_KINDS: dict[int, Kind] = {
    sqlite3.SQLITE_BUSY: "locked",
    sqlite3.SQLITE_LOCKED: "locked",
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_CORRUPT: "damaged",
    sqlite3.SQLITE_NOTADB: "damaged",
}


class Fault(AggregatorError):
    def __init__(self, kind: Kind, detail: str = "") -> None:
        super().__init__(_WORDS[kind] + f" ({detail})" * bool(detail))
        self.kind = kind

    @classmethod
    def of(cls, error: Exception) -> "Fault":
        if isinstance(error, Fault):
            return error
        if isinstance(error, OSError):
            return cls("io", error.strerror or "")
        if isinstance(error, sqlite3.Error):
            kind = _KINDS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            return cls(kind) if kind else cls("io", str(error))
        return cls("damaged", type(error).__name__)  # its message may quote an account


class JournalFile:
    """Open for one writer. Only SQLite reads it: closing a descriptor of ours would unlock it."""

    def __init__(self, path: Path, wal_bytes: int) -> None:
        self._path = path = path.resolve()
        self._wal, self._shm, self._lock = (Path(f"{path}-{it}") for it in ("wal", "shm", "lock"))
        self._checked: object = None
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        _create(path)
        self._check_contents()
        with contextlib.ExitStack() as stack:
            # SQLite's locks work on every system, and end with the process.
            _create(self._lock)
            lock = stack.enter_context(_connect(self._lock, "mode=rw"))
            try:
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                is_held = Fault.of(error).kind == "locked"
                raise Fault("in_use") if is_held else Fault("io", f"-lock: {error}") from None
            for each in (path, self._wal, self._shm):  # SQLite gives new ones the file's mode
                with contextlib.suppress(FileNotFoundError):
                    each.chmod(0o600)
            self.database = database = stack.enter_context(_connect(path, "mode=rw"))
            if not (version := database.execute("PRAGMA user_version").fetchone()[0]):
                database.executescript(_SCHEMA)
            elif version > FORMAT:
                raise Fault("newer")
            if version < 2:
                database.executescript(_TO_FORMAT_2)
            database.executescript(
                f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                PRAGMA secure_delete = ON; PRAGMA journal_size_limit = {wal_bytes};
                PRAGMA wal_autocheckpoint = {wal_bytes // PAGE_BYTES};
                SELECT count(*) FROM spans"""
            )
            self._inodes = {it: _inode(it) for it in (path, self._wal, self._shm, self._lock)}
            self._open = stack.pop_all()

    def check(self) -> None:
        """Raises, and closes, if the path no longer leads to what was opened."""
        if not self._is_at_path(self._path):
            with contextlib.suppress(sqlite3.Error):  # so that a moved file is whole
                self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        elif self._is_overwritten():
            if self._is_at_path(self._wal):
                os.truncate(self._wal, 0)  # or closing would write our pages into it
        elif all(map(self._is_at_path, self._inodes)):
            return
        self.database.close()
        if not self._is_at_path(self._path):  # these must not pass for the next file's
            for each in filter(self._is_at_path, (self._wal, self._shm)):
                each.unlink()
        self.close()
        raise Fault("deleted")

    def sizes(self) -> tuple[int, int]:
        """In bytes: of the file, and of its write-ahead log."""
        return self._path.stat().st_size, self._wal.stat().st_size

    def close(self) -> None:
        self._open.close()

    def _is_at_path(self, path: Path) -> bool:
        return _inode(path) == self._inodes[path]

    def _is_overwritten(self) -> bool:
        try:
            return not self._check_contents()
        except Fault:
            return True

    def _check_contents(self) -> bool:
        """Whether it holds a journal; if not, it is empty. This writes nothing."""
        stat = self._path.stat()
        if not self._path.is_file():
            raise Fault("foreign")
        if not stat.st_size or self._checked == (stat.st_size, stat.st_mtime_ns):
            return bool(stat.st_size)
        if not _is_journal(self._path):
            raise Fault("foreign")
        self._checked = stat.st_size, stat.st_mtime_ns
        return True


def stored_format(path: Path) -> int | None:
    """None for an empty file. Raises `Fault`. It writes nothing, also no -wal or -shm file."""
    wal = Path(f"{path.resolve()}-wal")
    try:
        if path.is_file() and not path.stat().st_size:
            return None
        if not (path.is_file() and _is_journal(path.resolve())):
            raise Fault("foreign")
        with _connect(path.resolve(), "immutable=1") as database:
            if wal.exists():  # it is in use, or was killed, and is whole only with that log
                database.execute("PRAGMA writable_schema = ON")
            elif database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise Fault("damaged")
            version: int = database.execute("PRAGMA user_version").fetchone()[0]
    except (OSError, sqlite3.Error) as error:
        raise Fault.of(error) from None
    if version > FORMAT:
        raise Fault("newer")
    return version


def _is_journal(path: Path) -> bool:
    try:
        with _connect(path, "immutable=1") as database:
            # After a kill, the header may count pages that are still in the log.
            database.execute("PRAGMA writable_schema = ON")
            owner: int = database.execute("PRAGMA application_id").fetchone()[0]
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
            raise
        return False
    return owner == APPLICATION_ID


def _connect(path: Path, options: str) -> contextlib.closing[sqlite3.Connection]:
    uri = f"{path.as_uri()}?{options}"
    return contextlib.closing(sqlite3.connect(uri, BUSY_S, isolation_level=None, uri=True))


def _create(path: Path) -> None:
    with contextlib.suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def _inode(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return stat.st_dev, stat.st_ino
