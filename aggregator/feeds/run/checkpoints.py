"""What a followed feed keeps on disk so that a restart changes no figure. It holds no figures."""

import hashlib
import os
import zlib
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Literal

import click
import msgspec
from msgspec import Struct

from aggregator.bus.log import logger
from aggregator.core.outgoing import Outgoing
from aggregator.core.wire import Status
from aggregator.data_folder import APP_NAME, VARIABLE, data_folder
from aggregator.errors import AggregatorError
from aggregator.feeds.run.inputs import Document
from aggregator.open_files import when_free

MAX_RUNS = 16  # one that was stopped at once may have cleared nothing


class Fingerprint(Struct, frozen=True):
    name: str
    size: int
    checksum: int
    written_at: datetime

    @classmethod
    def of(cls, document: Document) -> "Fingerprint":
        return cls(
            document.name, len(document.data), zlib.crc32(document.data), document.written_at
        )

    def begins(self, document: Document) -> bool:
        start = memoryview(document.data)[: self.size]
        return len(start) == self.size and zlib.crc32(start) == self.checksum


class Checkpoint(Struct):
    format: Literal[1] = 1
    topics: list[str] = []
    yielded: list[str] = []  # topics that it gives too, and another feed holds
    keyed: list[str] = []  # modules in which it has had several instruments
    documents: list[Fingerprint] = []  # the last good one of each source
    typed_for: dict[str, tuple[int, int]] = {}  # by setting: checksums of it, and of its data
    # For JSON lines, by source and key: where the last line starts, and its date.
    lines: dict[int, dict[str, tuple[int, datetime]]] = {}
    runs: list[str] = []  # of a whole settings file: the `source` of each that followed it
    # Of a settings file's typed-in figures: checksums of each one's place and value, and its date.
    first_seen: list[tuple[int, int, datetime]] = []


class CheckpointFile:
    """Without a usable file, a feed starts as if it were new, and the log says so."""

    def __init__(self, identity: str) -> None:
        name = hashlib.sha256(identity.encode(errors="replace")).hexdigest()[:32]
        self._path = data_folder() / "feeds" / f"{name}.json"
        # Up to version 0.2.0 the default folder was another. A file leaves it once saved here.
        former = os.environ.get(VARIABLE) or click.get_app_dir(APP_NAME)
        self._former = Path(former, "feeds", self._path.name)
        self._saved = b""
        self.has_failed = False

    def load(self) -> Checkpoint:
        try:
            if self._former.exists() and not self._path.exists():
                return msgspec.json.decode(self._former.read_bytes(), type=Checkpoint)
            self._saved = when_free(self._path.read_bytes)
            return msgspec.json.decode(self._saved, type=Checkpoint)
        except FileNotFoundError:
            pass
        except (OSError, msgspec.DecodeError) as error:
            self._warn(error)
        return Checkpoint()

    def save(self, checkpoint: Checkpoint) -> None:
        if (data := msgspec.json.encode(checkpoint)) == self._saved:
            return
        draft = self._path.with_suffix(f".{os.getpid()}.tmp")
        try:
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            draft.write_bytes(data)
            if self.has_failed:  # a lasting refusal must not delay every update
                draft.replace(self._path)
            else:
                when_free(lambda: draft.replace(self._path))
            self._saved = data
            if self._former.exists() and not self._former.samefile(self._path):
                self._former.unlink()
        except OSError as error:
            self._warn(error)

    def _warn(self, error: Exception) -> None:
        if not self.has_failed:
            self.has_failed = True
            logger().warning("feed.memory_failed", file=str(self._path), reason=str(error))


def checksum(value: object) -> int:
    return zlib.crc32(repr(value).encode())


def leftovers(identity: str, source: str, status: Callable[[], Status]) -> list[Outgoing]:
    """A clear for each topic that such a run still holds. `source` is this run's publisher.

    The aggregator is asked, since a topic may have passed to another publisher meanwhile.
    """
    file = CheckpointFile(identity)
    runs = file.load().runs
    file.save(Checkpoint(runs=[*runs, source][-MAX_RUNS:]))
    if not runs:
        return []
    try:
        now = status()
    except AggregatorError:  # it is away, or lets us only publish: they stay marked as silent
        return []
    holders = {name: topic.source or "" for name, topic in now.topics.items()}
    return [
        Outgoing(name, None, via=holder.removeprefix(run))
        for name, holder in (holders | now.problem_sources).items()
        for run in runs
        if holder.startswith(run)
    ]
