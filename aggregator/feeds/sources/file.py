"""A file, or the newest that matches a pattern."""

import asyncio
import glob
import os
import stat
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from msgspec import structs

from aggregator.core.limits import KIB
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import MAX_SOURCE_BYTES, Document, check_size

POLL_S = 0.2
REST_S = 0.5  # an export is read once it has been unchanged for this long
PATIENCE_S = 3.0  # for one that never rests
COMPARED_BYTES = 64 * KIB  # at each end of what was read, to tell growth from rewriting
UNFINISHED = (".crdownload", ".part", ".partial", ".download", ".tmp")

_Version = tuple[Path, int, int, int]


class File:
    def __init__(self, source: str) -> None:
        self.name = source
        self.label = Path(source).stem.replace("*", "").replace("?", "").strip(" -_.") or "file"
        self.interval_s = POLL_S
        self._pattern = os.path.expanduser(source)  # noqa: PTH111
        self.place = str(Path(self._pattern).absolute())
        self._held: tuple[_Version, Document] | None = None

    async def read_once(self) -> Document:
        try:
            return structs.replace(_read(self._newest(), b""), is_finished=True)
        except OSError as error:
            raise self._failure(error) from None

    async def poll(self) -> Document:
        """Looking at sizes and times works on network drives too."""
        try:
            version = _version(self._newest())
            if self._held is None or version != self._held[0]:
                self._held = await self._changed(version)
        except OSError as error:
            raise self._failure(error) from None
        return self._held[1]

    async def _changed(self, version: _Version) -> tuple[_Version, Document]:
        path, _, size, inode = version
        is_same_file = self._held and self._held[0][0] == path
        before = self._held[1].data if self._held and is_same_file else b""
        if self._held and self._held[0][3] == inode and 0 < len(before) < size:
            with path.open("rb") as file:
                if _begins_with(file, before):
                    return version, _read(path, before)
        deadline = time.monotonic() + PATIENCE_S
        is_ready = path.suffix.lower() == ".json" and size > 0  # half of it cannot pass for whole
        while not is_ready:
            await asyncio.sleep(REST_S)
            earlier, version = version, _version(self._newest())
            is_ready = version == earlier or time.monotonic() > deadline
        document = _read(version[0], b"")
        if before and not document.data:
            raise document.error("it is empty, or half written.", Fault.EMPTY)
        if _is_cut_from(before, document.data):
            problem = "it ends in the middle of a line that it had before, so it is half written."
            raise document.error(problem, Fault.HALF_WRITTEN)
        return version, document

    def _newest(self) -> Path:
        if not {"*", "?"} & set(self._pattern) or os.path.lexists(self._pattern):
            return Path(self._pattern)
        matches = map(Path, glob.glob(self._pattern.replace("[", "[[]")))  # noqa: PTH207
        files = [
            path
            for path in matches
            # ~$ marks the lock that Excel keeps beside an open file.
            if path.is_file() and path.suffix not in UNFINISHED and not path.name.startswith("~$")
        ]
        if not files:
            raise SourceError(Fault.MISSING, "no file matches this pattern.", source=self.name)
        return max(files, key=lambda path: (path.stat().st_mtime_ns, path.name))

    def _failure(self, error: OSError) -> SourceError:
        if os.path.isdir(self._pattern):  # noqa: PTH112, which never raises
            problem = "it is a folder. Name a file in it, or a pattern such as *.csv."
            return SourceError(Fault.MISSING, problem, source=self.name)
        is_locked = isinstance(error, PermissionError)
        hint = " If another program has it open, close it there." if is_locked else ""
        fault = Fault.MISSING if isinstance(error, FileNotFoundError) else Fault.LOCKED
        return SourceError(fault, f"{error.strerror or error}.{hint}", source=self.name)


def _read(path: Path, start: bytes) -> Document:
    """The whole file, of which `start` is known already."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        check_size(str(path), status.st_size)
        size = status.st_size if stat.S_ISREG(status.st_mode) else MAX_SOURCE_BYTES + 1  # a pipe
        if start:
            file.seek(len(start))
        data = start + file.read(max(size - len(start), 0))
    return Document(data, datetime.fromtimestamp(status.st_mtime, UTC), str(path), False)


def _begins_with(file: BinaryIO, data: bytes) -> bool:
    for offset in (0, max(len(data) - COMPARED_BYTES, 0)):
        part = data[offset : offset + COMPARED_BYTES]
        file.seek(offset)
        if file.read(len(part)) != part:
            return False
    return True


def _is_cut_from(before: bytes, data: bytes) -> bool:
    around_end = before[len(data) - 1 : len(data) + 1]
    is_between_lines = b"\n" in around_end or b"\r" in around_end
    return len(data) < len(before) and before.startswith(data) and not is_between_lines


def _version(path: Path) -> _Version:
    status = path.stat()
    return path, status.st_mtime_ns, status.st_size, status.st_ino
