"""Follows the settings file while the desk runs.

Only the aggregator's process does. It hands the feeds' process what it has accepted, so the two
cannot disagree, and a new one starts from the last good settings even while the file is bad.

At the start there are none, so a wrong table of a feed or an account is left out instead.
"""

import asyncio
import time
from pathlib import Path
from typing import NamedTuple

from aggregator.bus.log import logger
from aggregator.bus.server import Aggregator
from aggregator.desk.doctor.wording import mistake
from aggregator.desk.settings import Mistakes, Settings, SettingsError, without_mistakes
from aggregator.errors import AggregatorError
from aggregator.feeds.run.limits import AccountTables
from aggregator.feeds.vendors.connector import VENDORS
from aggregator.modules.registry import Registry
from aggregator.text import plain

POLL_S = 0.1
REST_S = 0.25  # the file is read once it has been unchanged for this long
LONG_REST_S = 2.0  # if it is missing, bad or cut short, as it is while an editor saves it
LIVE = ("feed", "accounts", "point_values")  # any other setting needs a restart
MOST_SAID = 10  # wrong tables, in a snapshot

NOT_APPLIED = (
    "The last change to the desk's settings was not applied, because their file has a mistake or"
    " cannot be read. The sources and account limits here may not be what the trader has set."
)


def needing_restart(first: Settings, now: Settings) -> list[str]:
    others = (name for name in Settings.__struct_fields__ if name not in LIVE)
    return [name for name in others if getattr(now, name) != getattr(first, name)]


def new_mistake(first: Mistakes, now: Mistakes) -> SettingsError | None:
    """To leave its table out would stop a running source, perhaps with a position open."""
    known = [it.table for it in first.values()]
    return next((it.error for it in now.values() if it.table not in known), None)


def _told_of(mistakes: Mistakes) -> list[str]:
    """For the model, so with none of a table's own text, where a secret may be."""
    lines = []
    for which, (table, error) in list(mistakes.items())[:MOST_SAID]:
        why = f"because the desk's settings have {mistake(error)}"
        if isinstance(which, str):
            lines.append(
                f'The limits set for account "{plain(which)}" are not applied, {why}. It may have'
                " limits that are not shown here, and those shown may be wrong."
            )
        else:
            lines.append(
                f"Source {which} ({_kind(table)}) is not running, {why}. Its accounts, positions"
                " or market data may be missing here."
            )
    if len(mistakes) > MOST_SAID:
        lines.append(f"So it is with {len(mistakes) - MOST_SAID} more sources or accounts.")
    return lines


def _kind(table: object) -> str:
    name = str(table.get("type", table.get("module"))) if isinstance(table, dict) else ""
    if name in VENDORS:
        return VENDORS[name].title
    return name if name in Registry() else "of an unknown kind"


class _Version(NamedTuple):
    inode: int
    size: int
    saved_ns: int


class SettingsWatch:
    def __init__(self, file: Path) -> None:
        """Raises if the file as a whole cannot be used, since there are no earlier settings."""
        self.file = file
        # `good` is a new object after every good save, even of the same bytes.
        self.good, self.left_out = without_mistakes(file.read_bytes(), file, remember=True)
        self.mistake = ""  # for which the last save was refused
        self._first, self._first_left_out = self.good, self.left_out
        self._told = _told_of(self.left_out)
        self._seen: _Version | None = None
        self._seen_at = time.monotonic()
        self._accepted: _Version | None = None
        self._refused: _Version | None = None

    @property
    def notice(self) -> str:
        return "\n".join([NOT_APPLIED, *self._told] if self.mistake else self._told)

    async def apply_to(self, aggregator: Aggregator) -> None:
        accounts = self.good.accounts
        while True:
            if self.good.accounts != accounts:
                accounts = self.good.accounts
                aggregator.set_typed_in("account", AccountTables(accounts))
            aggregator.set_notice(self.notice)
            await asyncio.sleep(POLL_S)
            await asyncio.to_thread(self.look, time.monotonic())  # it may import a vendor's library

    def look(self, now: float) -> None:
        if (version := self._version()) != self._seen:
            self._seen, self._seen_at, self._refused = version, now, None
        rested_s = now - self._seen_at
        is_judged = version and version == (self._refused if self.mistake else self._accepted)
        if is_judged or rested_s < (LONG_REST_S if self._is_cut_short(version) else REST_S):
            return
        try:
            data = self.file.read_bytes()
            # Dates are kept only after the whole check, so that a mistake makes no figure new.
            _, mistakes = without_mistakes(data, self.file, remember=False)
            if found := new_mistake(self._first_left_out, mistakes):
                raise found
            if self._version() == version:
                self._accept(*without_mistakes(data, self.file, remember=True))
                self._accepted = version
        except Exception as error:  # whatever was typed, the desk runs on
            if rested_s >= LONG_REST_S:
                self._refuse(error)

    def _version(self) -> _Version | None:
        try:
            status = self.file.stat()
        except OSError:
            return None
        return _Version(status.st_ino, status.st_size, status.st_mtime_ns)

    def _is_cut_short(self, version: _Version | None) -> bool:
        """One that was put in place by renaming, as the page does, is whole."""
        if not (version and version.size):
            return True
        before = self._accepted
        return before is not None and version.inode == before.inode and version.size < before.size

    def _accept(self, settings: Settings, left_out: Mistakes) -> None:
        for _, error in left_out.values():
            logger().error("settings.not_applied", reason=str(error))
        changed = [name for name in LIVE if getattr(settings, name) != getattr(self.good, name)]
        if changed or self.mistake:
            logger().info("settings.applied", changed=changed)
        if waiting := needing_restart(self._first, settings):
            logger().warning("settings.need_restart", settings=waiting)
        self.good, self.left_out, self.mistake = settings, left_out, ""
        self._told = _told_of(left_out)

    def _refuse(self, error: Exception) -> None:
        if not isinstance(error, OSError):  # a lock can end with no change to the file
            self._refused = self._seen
        is_explained = isinstance(error, AggregatorError | OSError)
        reason = str(error) if is_explained else f"{self.file}: {type(error).__name__}"
        if reason != self.mistake:
            logger().error("settings.not_applied", reason=reason)
        self.mistake = reason
