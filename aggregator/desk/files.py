"""A file, or the newest that matches a pattern, read when it has changed and is whole."""

import glob
import math
import os
import stat
import time
from datetime import UTC, datetime
from pathlib import Path

from aggregator.errors import AggregatorError
from aggregator.feeds.inputs import MAX_SOURCE_BYTES, Document, check_size

QUIET_S = 0.5  # unchanged for this long, a file is taken to be written
PATIENCE_S = 3.0  # for a file that never rests, or that looks like the start of its former self
UNFINISHED = (".crdownload", ".part", ".partial", ".download", ".tmp")

_Version = tuple[Path, int, int, int]


class File:
    def __init__(self, source: str) -> None:
        self.name = source
        self.label = Path(source).stem.replace("*", "").replace("?", "").strip(" -_.") or "file"
        self._pattern = os.path.expanduser(source)  # noqa: PTH111
        self._seen: _Version | None = None
        self._taken: _Version | None = None
        self._good: Document | None = None
        self._changed_at = self._waiting_since = 0.0

    def read(self) -> Document:
        try:
            return self._read(self._newest())
        except OSError as error:
            raise self._failure(error) from None

    def poll(self) -> Document | None:
        """The content, if it is new. Looking at sizes and times works on network drives too."""
        try:
            return self._poll(time.monotonic())
        except OSError as error:
            self._seen = self._taken = None  # so that its return is noticed, even unchanged
            raise self._failure(error) from None

    def accept(self, document: Document) -> None:
        self._good = document

    def _poll(self, now: float) -> Document | None:
        path = self._newest()
        version = _version(path)
        if version == self._taken:
            return None
        good = self._good
        if (
            good
            and good.name != str(path)
            and version[1] / 1e9 < good.written_at.timestamp() - 1e-5
        ):
            raise AggregatorError(f"{good.name} is gone, and {path.name} is older.")
        if version != self._seen:
            if self._seen == self._taken:
                self._waiting_since = now
            self._seen, self._changed_at = version, now
        is_json = path.suffix.lower() == ".json"  # half of it cannot pass for the whole
        quiet_s = math.inf if is_json else now - self._changed_at
        if quiet_s < QUIET_S and now - self._waiting_since < PATIENCE_S:
            return None
        document = self._read(path)
        data = document.data
        before = self._good.data if self._good and self._good.name == document.name else b""
        is_closed = is_json or data.endswith((b"\n", b"\r", b"}", b"]", b">"))
        is_cut = len(data) < len(before) and before.startswith(data)
        if (
            _version(path) != version
            or (quiet_s < QUIET_S and not is_closed)
            or (quiet_s < PATIENCE_S and is_cut)
        ):
            return None
        self._taken = version
        if (is_cut or before.endswith(b"\n")) and not (is_closed or document.is_dbn()):
            raise document.error("its last line has no line break, so it is half written.")
        return document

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
            raise AggregatorError(f"{self.name}: no file matches this pattern.")
        return max(files, key=lambda path: (path.stat().st_mtime_ns, path.name))

    def _read(self, path: Path) -> Document:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            check_size(str(path), status.st_size)
            is_plain = stat.S_ISREG(status.st_mode)  # a pipe has no size
            data = file.read(status.st_size if is_plain else MAX_SOURCE_BYTES + 1)
        return Document(data, datetime.fromtimestamp(status.st_mtime, UTC), str(path))

    def _failure(self, error: OSError) -> AggregatorError:
        is_locked = isinstance(error, PermissionError)
        hint = " If another program has it open, close it there." if is_locked else ""
        return AggregatorError(f"{self.name}: {error.strerror or error}.{hint}")


def _version(path: Path) -> _Version:
    status = path.stat()
    return path, status.st_mtime_ns, status.st_size, status.st_ino
