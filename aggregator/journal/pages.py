"""What modules keep by trading day, such as closed trades. It outlasts the records."""

import sqlite3
import zlib
from collections.abc import Iterable
from datetime import UTC, date, datetime
from typing import Any

from msgspec import DecodeError, json

from aggregator.errors import Rejected
from aggregator.markets.hours import trading_day
from aggregator.modules.lookup import Keeps, P, Page
from aggregator.modules.module import Module
from aggregator.modules.writer import Entry

Kept = tuple[Module[Any], Entry[Any]]


class Pages:
    def __init__(
        self, database: sqlite3.Connection, keep_s: float, trades_s: float, room: int
    ) -> None:
        self._run = database.execute
        self._keep_s = {False: keep_s, True: trades_s}
        self._room = room
        self._seen: dict[str, Entry[Any]] = {}  # by topic
        self._failed: dict[str, str] = {}  # by module
        self._expired: tuple[date, date] | None = None

    def add(self, states: Iterable[Kept], wall: float) -> None:
        seen, self._seen = self._seen, {}
        for module, entry in states:
            before = seen.get(entry.topic)
            if before is None or (before.state, before.basis) != (entry.state, entry.basis):
                try:
                    self._add(module, entry, wall)
                except sqlite3.Error:
                    raise
                except Exception as error:  # the module's fault, which must not cost the others
                    self._failed[module.name] = type(error).__name__
            self._seen[entry.topic] = entry

    def read(self, module: Module[Any], first: date, last: date, wall: float) -> list[Page[Any]]:
        assert module.keeps is not None
        if error := self._failed.get(module.name):
            raise Rejected(f"The journal could not keep all of {module.name} ({error}).")
        rows = self._run(
            "SELECT name, day, data FROM pages WHERE module = ? AND day BETWEEN ? AND ?"
            " ORDER BY day, name",
            (module.name, str(max(first, self._oldest(module.keeps.is_trades, wall))), str(last)),
        )
        pages = []
        for name, day, data in rows.fetchall():
            if (content := _content(module.keeps, data)) is None:
                raise Rejected(f"What the journal kept of {day} is damaged. Ask for other days.")
            pages.append(Page(name, date.fromisoformat(day), content))
        return pages

    def first_days(self, module: Module[Any], wall: float) -> tuple[date, date | None]:
        assert module.keeps is not None
        oldest = self._oldest(module.keeps.is_trades, wall)
        query = "SELECT min(day) FROM pages WHERE module = ? AND day >= ?"
        (day,) = self._run(query, (module.name, str(oldest))).fetchone()
        return oldest, date.fromisoformat(day) if day else None

    def expire(self, wall: float) -> None:
        oldest = self._oldest(False, wall), self._oldest(True, wall)
        if oldest != self._expired:
            for is_trades, day in enumerate(oldest):
                self._run(
                    "DELETE FROM pages WHERE is_trades = ? AND day < ?", (is_trades, str(day))
                )
            self._expired = oldest

    def _add(self, module: Module[Any], entry: Entry[Any], wall: float) -> None:
        keeps = module.keeps
        assert keeps is not None
        for name, day, content in keeps.pages(entry):
            if day < self._oldest(keeps.is_trades, wall):
                continue
            which = (module.name, str(day), name)
            query = "SELECT data FROM pages WHERE module = ? AND day = ? AND name = ?"
            row = self._run(query, which).fetchone()
            kept = _content(keeps, row[0]) if row else None
            merged = content if kept is None else keeps.merge(kept, content)
            if merged != kept:
                data = zlib.compress(json.encode(merged))
                self._run(
                    "REPLACE INTO pages VALUES (?, ?, ?, ?, ?)", (*which, keeps.is_trades, data)
                )
                self._fit()

    def _fit(self) -> None:
        """The oldest go, and trades last."""
        while self._run("SELECT total(length(data)) FROM pages").fetchone()[0] > self._room:
            self._run(
                "DELETE FROM pages WHERE rowid ="
                " (SELECT rowid FROM pages ORDER BY is_trades, day LIMIT 1)"
            )

    def _oldest(self, is_trades: bool, wall: float) -> date:
        return trading_day(datetime.fromtimestamp(max(0, wall - self._keep_s[is_trades]), UTC))


def _content(keeps: Keeps[Any, P], data: bytes) -> P | None:
    try:
        return json.decode(zlib.decompress(data), type=keeps.content_type)
    except (zlib.error, DecodeError):
        return None
