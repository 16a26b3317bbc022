"""Threads, stored whole in SQLite."""

import contextlib
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from aggregator.errors import AggregatorError
from aggregator.prompt.turns import Content, Turn, text_of

FORMAT = 1
MAX_NAME_LENGTH = 100
TITLE_LENGTH = 80

# Replies have a table of their own, so that screenshots are not written again as a reply grows.
_TABLES = (
    """CREATE TABLE exchanges (
        id INTEGER PRIMARY KEY AUTOINCREMENT, thread TEXT NOT NULL, asked_at TEXT NOT NULL,
        title TEXT NOT NULL, question TEXT NOT NULL)""",
    "CREATE INDEX by_thread ON exchanges (thread)",
    """CREATE TABLE replies (
        exchange INTEGER PRIMARY KEY REFERENCES exchanges ON DELETE CASCADE,
        reply TEXT NOT NULL)""",
    f"PRAGMA user_version = {FORMAT}",
)


class Context(Struct, frozen=True, kw_only=True):
    """What the model was told for one answer."""

    markdown: str
    snapshot_id: str | None
    unavailable: str | None  # why there was no snapshot
    language: str
    engine: str
    model: str
    context_window: int | None
    estimated_tokens: int
    dropped_turns: int
    first_exchange: int  # where the window began


class Usage(Struct, frozen=True):
    """As the engine reported it. `input_tokens` includes the cached ones."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None


class Reply(Struct, kw_only=True):
    """It is `unfinished` while it streams, and stays so if its process is killed."""

    text: str = ""
    status: Literal["unfinished", "complete", "cut", "stopped", "failed"] = "unfinished"
    error: str | None = None
    context: Context | None = None
    usage: Usage | None = None


class Exchange(Struct):
    """A question and its reply. Storing them as a pair keeps a thread's turns alternating."""

    id: int
    thread: str
    asked_at: str
    question: Content
    reply: Reply

    def turns(self) -> list[Turn]:
        # Or the model would take "The call wall is 5,4" for what it had meant to say.
        ending = "" if self.reply.status == "complete" else " [This reply was cut off here.]"
        answer = [Turn("assistant", self.reply.text + ending)] if self.reply.text.strip() else []
        return [Turn("user", self.question), *answer]


class Summary(Struct):
    name: str
    title: str
    questions: int
    updated_at: str


def new_name() -> str:
    return f"{datetime.now().astimezone():%Y-%m-%d}-{secrets.token_hex(3)}"


def exported(exchanges: Sequence[Exchange]) -> list[dict[str, Any]]:
    """A thread as `aggregator prompt` reads one, with each reply's record beside its text."""
    turns = []
    for exchange in exchanges:
        record = msgspec.structs.asdict(exchange.reply)
        turns += [
            {"role": "user", "content": exchange.question, "asked_at": exchange.asked_at},
            {"role": "assistant", "content": record.pop("text"), **record},
        ]
    return turns


class Threads:
    """Each call is one transaction, so several processes can share the file."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "threads.sqlite3"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            self._file.touch(0o600, exist_ok=False)  # SQLite gives its journal the same mode
        with self._transaction() as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                for statement in _TABLES:
                    database.execute(statement)

    def summaries(self) -> list[Summary]:
        """The latest used first."""
        with self._transaction() as database:
            rows = database.execute(
                """SELECT thread, title, questions, updated_at FROM exchanges JOIN (
                    SELECT min(id) AS first, max(id) AS last, count(*) AS questions,
                        max(asked_at) AS updated_at FROM exchanges GROUP BY thread
                ) ON id = first ORDER BY last DESC"""
            )
            return [Summary(*row) for row in rows]

    def read(self, name: str) -> list[Exchange]:
        """Empty if there is no such thread."""
        with self._transaction() as database:
            rows = database.execute(
                "SELECT id, asked_at, question, reply FROM exchanges"
                " JOIN replies ON exchange = id WHERE thread = ? ORDER BY id",
                (_checked(name),),
            )
            decode = msgspec.json.decode
            return [
                Exchange(number, name, at, decode(asked, type=Content), decode(reply, type=Reply))
                for number, at, asked, reply in rows
            ]

    def add(self, name: str, question: Content, *, replacing: int | None = None) -> Exchange:
        at, reply = datetime.now(UTC).isoformat(timespec="seconds"), Reply()
        title = " ".join(text_of(question).split())[:TITLE_LENGTH]
        with self._transaction() as database:
            database.execute("DELETE FROM exchanges WHERE id = ?", (replacing,))
            (number,) = database.execute(
                "INSERT INTO exchanges VALUES (NULL, ?, ?, ?, ?) RETURNING id",
                (_checked(name), at, title, _json(question)),
            ).fetchone()
            database.execute("INSERT INTO replies VALUES (?, ?)", (number, _json(reply)))
        return Exchange(number, name, at, question, reply)

    def save_reply(self, exchange: Exchange) -> None:
        with self._transaction() as database:
            database.execute(
                "UPDATE replies SET reply = ? WHERE exchange = ?",
                (_json(exchange.reply), exchange.id),
            )

    def delete(self, name: str) -> bool:
        with self._transaction() as database:
            deleted = database.execute("DELETE FROM exchanges WHERE thread = ?", (_checked(name),))
            return deleted.rowcount > 0

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self._file)) as database, database:
                database.execute("PRAGMA foreign_keys = ON")
                database.execute("PRAGMA secure_delete = ON")
                database.execute("BEGIN IMMEDIATE")
                if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT:
                    raise AggregatorError(
                        f"{self._file} was written by a newer release. Upgrade to open it."
                    )
                yield database
        except (sqlite3.Error, msgspec.DecodeError) as error:
            raise AggregatorError(
                f"Cannot use {self._file}: {error}. Check the disk, or move the file away."
            ) from None


def _checked(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise AggregatorError(f"A thread's name is 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
