"""Follows the settings file while the desk runs.

Only the aggregator's process does. It hands the feeds' process what it has accepted, so the two
cannot disagree, and a new one starts from the last good settings even while the file is bad.
"""

import asyncio
import time
from pathlib import Path
from typing import NamedTuple

from aggregator.bus.log import logger
from aggregator.bus.server import Aggregator
from aggregator.desk.settings import Settings, parse
from aggregator.errors import AggregatorError
from aggregator.feeds.run.limits import AccountTables
from aggregator.modules.registry import Registry

POLL_S = 0.1
REST_S = 0.25  # the file is read once it has been unchanged for this long
LONG_REST_S = 2.0  # if it is missing, bad or cut short, as it is while an editor saves it
LIVE = ("feed", "accounts", "point_values")  # any other setting needs a restart

NOT_APPLIED = (
    "The last change to the desk's settings was not applied, because their file has a mistake or"
    " cannot be read. The sources and account limits here may not be what the trader has set."
)


def needing_restart(first: Settings, now: Settings) -> list[str]:
    others = (name for name in Settings.__struct_fields__ if name not in LIVE)
    return [name for name in others if getattr(now, name) != getattr(first, name)]


class _Version(NamedTuple):
    inode: int
    size: int
    saved_ns: int


class SettingsWatch:
    def __init__(self, file: Path, settings: Settings) -> None:
        self.good = settings  # a new object after every good save, even of the same bytes
        self.mistake = ""
        self._file = file
        self._first: Settings | None = None  # as the file had them, without any flags
        self._seen: _Version | None = None
        self._seen_at = time.monotonic()
        self._accepted: _Version | None = None
        self._refused: _Version | None = None

    async def apply_to(self, aggregator: Aggregator) -> None:
        accounts = self.good.accounts
        while True:
            await asyncio.to_thread(self.look, time.monotonic())  # it may import a vendor's library
            if self.good.accounts != accounts:
                accounts = self.good.accounts
                aggregator.set_typed_in("account", AccountTables(accounts))
            aggregator.set_notice(NOT_APPLIED if self.mistake else "")
            await asyncio.sleep(POLL_S)

    def look(self, now: float) -> None:
        if (version := self._version()) != self._seen:
            self._seen, self._seen_at, self._refused = version, now, None
        rested_s = now - self._seen_at
        is_judged = version and version == (self._refused if self.mistake else self._accepted)
        if is_judged or rested_s < (LONG_REST_S if self._is_cut_short(version) else REST_S):
            return
        try:
            data = self._file.read_bytes()
            # Dates are kept only after the whole check, so that a mistake makes no figure new.
            parse(data, self._file, remember=False).connectors(Registry())
            if self._version() == version:
                self._accept(parse(data, self._file, remember=True))
                self._accepted = version
        except Exception as error:  # whatever was typed, the desk runs on
            if rested_s >= LONG_REST_S:
                self._refuse(error)

    def _version(self) -> _Version | None:
        try:
            status = self._file.stat()
        except OSError:
            return None
        return _Version(status.st_ino, status.st_size, status.st_mtime_ns)

    def _is_cut_short(self, version: _Version | None) -> bool:
        """One that was put in place by renaming, as the page does, is whole."""
        if not (version and version.size):
            return True
        before = self._accepted
        return before is not None and version.inode == before.inode and version.size < before.size

    def _accept(self, settings: Settings) -> None:
        self._first = self._first or settings
        changed = [name for name in LIVE if getattr(settings, name) != getattr(self.good, name)]
        if changed or self.mistake:
            logger().info("settings.applied", changed=changed)
        if waiting := needing_restart(self._first, settings):
            logger().warning("settings.need_restart", settings=waiting)
        self.good, self.mistake = settings, ""

    def _refuse(self, error: Exception) -> None:
        if not isinstance(error, OSError):  # a lock can end with no change to the file
            self._refused = self._seen
        is_explained = isinstance(error, AggregatorError | OSError)
        reason = str(error) if is_explained else f"{self._file}: {type(error).__name__}"
        if reason != self.mistake:
            logger().error("settings.not_applied", reason=reason)
        self.mistake = reason
