"""The records in the file: adding them, finding one, and letting old ones go.

A span is a stretch of one run that was recorded without a break. A record is whole, and then a
base for those after it, or else holds only what differs from its base.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from aggregator.journal.file import PAGE_BYTES, Fault, JournalFile
from aggregator.journal.packing import pack, unpack
from aggregator.journal.pages import Pages
from aggregator.journal.record import Parts

MIN_RECORDS_A_BASE = 10
BASE_LIFE_S = 600  # at most, since a base and its records expire together
EXACT_S = 3600  # this much is always kept to the second
# Older records are thinned, a window at a time, if at their rate a day would pass about 80 MB.
WINDOW_S, WINDOW_BYTES = 600, 450_000
STEPS_S = (5, 15, 60)
MAX_WAL_BYTES = 1_000_000
# A clock that is wrong looks just like a long stop, until it is put right. So the time that a
# break skips makes no record expire until this much has been recorded after it.
DOUBT_S = 86_400

Cause = Literal["start", "stall", "clock", "lost"]  # of the break before a span


class Span(NamedTuple):
    id: int
    run_started: float
    cause: Cause
    first: float
    last: float
    is_closed: bool  # by a clean stop


class Found(NamedTuple):
    parts: Parts
    step_s: int  # between this record and the next


@dataclass
class _Base:
    second: int
    parts: Parts
    records: int = 1
    size: int = 0  # of all those records


class Archive:
    def __init__(self, path: Path, keep_s: float, trades_s: float, max_bytes: int) -> None:
        self._wal_bytes = min(MAX_WAL_BYTES, max_bytes // 16)
        self._room = max_bytes - 4 * self._wal_bytes
        self._keep_s = keep_s
        self.file = JournalFile(path, self._wal_bytes)
        self._run = self.file.database.execute
        self.pages = Pages(self.file.database, keep_s, trades_s, self._room // 4)
        self._span: int | None = None
        self._base: _Base | None = None

    def add(self, wall: float, parts: Parts, run_started: float, cause: Cause | None) -> None:
        """With a cause, the record begins a span."""
        second, span, base = int(wall), self._span, None if cause else self._base
        data = pack(parts, base.parts) if base else b""
        # A new base pays once a difference costs more than the records have on average.
        if base is None or (
            second - base.second >= BASE_LIFE_S
            or base.size > self._room // 8
            or (base.records >= MIN_RECORDS_A_BASE and len(data) * base.records > base.size)
        ):
            base, data = None, pack(parts, {})
        if len(data) > self._room // 4:
            self._span = self._base = None  # the next record follows a break
            raise Fault("too_large")
        self._make_room(self._certain(wall, DOUBT_S), len(data))
        if base and not self._base:  # it had to go too
            base, data = None, pack(parts, {})
        with self._transaction():
            update = "UPDATE spans SET last = ? WHERE id = ?"
            if cause or not self._run(update, (wall, span)).rowcount:
                span = self._run(
                    "INSERT INTO spans VALUES (NULL, ?, ?, ?, ?, 0, ?)",
                    (run_started, cause or "lost", wall, wall, second // WINDOW_S * WINDOW_S),
                ).lastrowid
            self._run(
                "INSERT INTO records VALUES (NULL, ?, ?, ?, ?)",
                (span, second, base and base.second, data),
            )
            self._thin(self._certain(wall, EXACT_S))
        self._span, self._base = span, base or _Base(second, parts, 0)
        self._base.records += 1
        self._base.size += len(data)

    def end(self, wall: float) -> None:
        self._run(
            "UPDATE spans SET last = max(last, ?), is_closed = 1 WHERE id = ?", (wall, self._span)
        )

    def spans(self) -> list[Span]:
        """In the order of recording."""
        rows = self._run("SELECT id, run_started, cause, first, last, is_closed FROM spans")
        return sorted(Span(*row) for row in rows)

    def extent(self) -> tuple[float | None, float | None]:
        query = "SELECT min(first), (SELECT last FROM spans ORDER BY id DESC LIMIT 1) FROM spans"
        oldest, newest = self._run(query).fetchone()
        return oldest, newest

    def find(self, span: Span, wall: float) -> Found:
        """The span's last record that is not after a moment."""
        second, base, data, later = self._run(
            """SELECT second, base, data,
                (SELECT min(second) FROM records WHERE span = :span AND second > :second)
            FROM records WHERE span = :span AND second <= :second ORDER BY second DESC LIMIT 1""",
            {"span": span.id, "second": int(wall)},
        ).fetchone()
        parts: Parts = {}
        if base is not None:
            query = "SELECT data FROM records WHERE span = ? AND second = ?"
            parts = unpack(self._run(query, (span.id, base)).fetchone()[0], {})
        return Found(unpack(data, parts), (later or int(span.last) + 1) - second)

    def _certain(self, wall: float, doubt_s: float) -> float:
        """The time, without what any break in the last `doubt_s` of recording has skipped."""
        recorded_s = 0.0
        for first, last in self._run("SELECT first, last FROM spans ORDER BY id DESC").fetchall():
            wall = min(wall, last + recorded_s)
            recorded_s += last - first
            if recorded_s >= doubt_s:
                break
        return wall

    def _make_room(self, wall: float, needed: int) -> None:
        if self.file.sizes()[1] > 2 * self._wal_bytes:  # a reader keeps the log from being reused
            self._empty_log()
        self.pages.expire(wall)
        while self._drop_oldest(wall - self._keep_s, self._used() + needed > self._room):
            pass
        # Freed pages are used again, so the file needs to shrink only after a large drop.
        spare = self._pragma("freelist_count") * PAGE_BYTES
        if spare and (spare > self._used() or spare + self._used() > self._room):
            self.file.database.executescript("PRAGMA incremental_vacuum")
            self._empty_log()

    def _empty_log(self) -> None:
        if self._run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise Fault("locked")

    def _drop_oldest(self, expired: float, is_over_cap: bool) -> bool:
        """Drops one base with its records, if they are all too old or there is no room."""
        order = "id" if is_over_cap else "first"
        oldest = self._run(f"SELECT id, first, last FROM spans ORDER BY {order} LIMIT 1").fetchone()
        if not oldest or not (is_over_cap or oldest[1] < expired):
            return False
        span, first, last = oldest
        (next_base,) = self._run(
            "SELECT min(second) FROM records WHERE span = ? AND second > ? AND base IS NULL",
            (span, first),
        ).fetchone()
        if not is_over_cap and (next_base or last) > expired:
            return False
        with self._transaction():
            until = next_base or last + 1
            self._run("DELETE FROM records WHERE span = ? AND second < ?", (span, until))
            if next_base:
                self._run("UPDATE spans SET first = ? WHERE id = ?", (next_base, span))
            else:
                self._run("DELETE FROM spans WHERE id = ?", (span,))
        if span == self._span and not next_base:
            self._base = None
        return True

    def _thin(self, wall: float) -> None:
        due = self._run(
            "SELECT id, thinned_until FROM spans WHERE thinned_until <= min(last, ?) LIMIT 1",
            (wall - EXACT_S - WINDOW_S,),
        ).fetchone()
        if not due:
            return
        span, start = due
        window, limits = "span = ? AND second >= ? AND second < ?", (span, start, start + WINDOW_S)
        query = f"SELECT total(length(data)) FROM records WHERE {window}"
        if (size := self._run(query, limits).fetchone()[0]) > WINDOW_BYTES:
            # To half the allowance, since thinning leaves pages partly empty.
            step = next((it for it in STEPS_S if size / it <= WINDOW_BYTES / 2), STEPS_S[-1])
            self._run(
                f"""DELETE FROM records WHERE {window} AND second % ? AND (base NOT NULL
                OR second NOT IN (
                    SELECT min(second) FROM records WHERE span = ?1 UNION
                    SELECT base FROM records WHERE span = ?1 AND second >= ?2 AND base NOT NULL
                    AND second < ?3 + {BASE_LIFE_S} AND (second % ?4 = 0 OR second >= ?3)
                ))""",
                (*limits, step),
            )
        self._run("UPDATE spans SET thinned_until = ? WHERE id = ?", (start + WINDOW_S, span))

    def _used(self) -> int:
        return (self._pragma("page_count") - self._pragma("freelist_count")) * PAGE_BYTES

    def _pragma(self, name: str) -> int:
        return int(self._run(f"PRAGMA {name}").fetchone()[0])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self.file.database as database:
            database.execute("BEGIN IMMEDIATE")
            yield database
