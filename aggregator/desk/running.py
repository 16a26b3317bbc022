"""Lets one `start` run in a data folder, and tells a later one where its page is."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from aggregator.errors import AggregatorError
from aggregator.open_files import when_free

# The system frees a lock when its process ends, however it ends. The address may outlive it.
LOCK, TURN_LOCK, ADDRESS = "start.lock", "start-turn.lock", "start.json"
PATIENCE_S = 60.0  # a first start waits while a virus scanner reads every library
POLL_S = 0.1


class Running(msgspec.Struct, frozen=True):
    url: str  # with the page's token
    file: str  # its settings


@contextlib.contextmanager
def only_one(folder: Path) -> Iterator[Running | None]:
    """The one that runs, once its page is up. None if this process is the one, for the block."""
    lock = FileLock(folder / LOCK)
    try:
        yield _claim(folder, lock)
    finally:
        lock.release()


def _claim(folder: Path, lock: FileLock) -> Running | None:
    deadline = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline:
        # In turns, so that nobody reads a dead one's address before its successor removes it.
        with contextlib.suppress(Timeout), FileLock(folder / TURN_LOCK, timeout=POLL_S):
            with contextlib.suppress(Timeout):
                lock.acquire(blocking=False)
                when_free(lambda: (folder / ADDRESS).unlink(missing_ok=True))
                return None
            if running := last_advertised(folder):
                return running
        time.sleep(POLL_S)
    raise AggregatorError(
        "Another `aggregator start` is running, but has no page. Close its window and try again."
    )


@contextlib.contextmanager
def advertised(folder: Path, running: Running) -> Iterator[None]:
    file = folder / ADDRESS
    file.touch(0o600)
    file.write_bytes(msgspec.json.encode(running))
    try:
        yield
    finally:
        # A page whose parent was killed may have a successor.
        if last_advertised(folder) == running:
            with contextlib.suppress(OSError):  # Windows refuses while it is being read
                file.unlink()


def last_advertised(folder: Path) -> Running | None:
    try:
        return msgspec.json.decode((folder / ADDRESS).read_bytes(), type=Running)
    except (OSError, ValueError):  # it is not there yet, or half written
        return None
