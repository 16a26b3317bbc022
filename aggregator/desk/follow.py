"""Keeps jobs published as their sources change."""

import re
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from aggregator.bus.log import logger
from aggregator.desk.jobs import Job, Topics, clash
from aggregator.errors import AggregatorError, missing_extra
from aggregator.feeds.inputs import Document, Reading

POLL_S = 0.2
REPEAT_S = 60.0  # how often a lasting or recurring trouble is logged again

Send = Callable[[str, Reading], object]

_ALWAYS_MOVING = ("chart", "gex", "flow")
# A figure that was typed in, and the field whose change makes it out of date.
_TYPED_IN = {"future": "spot", "balance": "trading_day"}


class Board:
    """Which job holds each topic, so that none overwrites or clears another's."""

    def __init__(self, send: Send) -> None:
        self.closed = threading.Event()
        self._send = send
        self._held: dict[str, tuple[Job, Reading]] = {}
        self._lock = threading.Lock()

    def post(self, job: Job, topics: Topics) -> None:
        with self._lock:
            if self.closed.is_set():
                return
            for topic in topics:
                if topic in self._held and self._held[topic][0] is not job:
                    raise clash(topic)
            for topic, (holder, reading) in list(self._held.items()):
                if holder is job and topic not in topics:
                    del self._held[topic]
                    self._send(topic, Reading(None, datetime.now(UTC), reading.key))
            for topic, reading in topics.items():
                if self._held.get(topic) != (job, reading):
                    self._held[topic] = job, reading
                    self._send(topic, reading)

    def close(self) -> None:
        with self._lock:
            self.closed.set()


class Follower:
    """One job. Whatever goes wrong, its last good state stays, with its true age."""

    def __init__(self, job: Job, board: Board) -> None:
        self._job, self._board = job, board
        self._documents: list[Document | None] = [None] * len(job.sources)
        self._typed_for: dict[str, object] = {}
        self._warnings: set[str] = set()
        self._next_event: str | None = "feed.started"
        self._failures = 0
        self._logged: dict[str, float] = {}

    def run(self) -> None:
        while not self._board.closed.is_set():
            self.step()
            self._board.closed.wait(POLL_S)

    def step(self) -> None:
        is_new = False
        for index, source in enumerate(self._job.sources):
            with self._failures_logged():
                if document := source.poll():
                    self._documents[index], is_new = self._dated(document, index), True
        if is_new and None not in self._documents:
            with self._failures_logged():
                self._publish([document for document in self._documents if document])

    def _dated(self, document: Document, index: int) -> Document:
        """Market data that was saved again unchanged is as old as it was."""
        before = self._documents[index]
        is_market = self._job.feed.module in _ALWAYS_MOVING and not document.opens_with(b"{")
        if is_market and before and before.data == document.data:
            return structs.replace(document, written_at=before.written_at)
        return document

    def _publish(self, documents: list[Document]) -> None:
        topics = self._job.read(documents)
        if self._drop_outdated(topics):
            topics = self._job.read(documents)
        self._board.post(self._job, topics)
        for source, document in zip(self._job.sources, documents, strict=True):
            source.accept(document)
        if self._next_event:
            self._log("info", self._next_event, topics=list(topics))
            self._next_event = None
        warnings = {warning for reading in topics.values() for warning in reading.warnings}
        for warning in sorted(warnings - self._warnings):
            self._log("warning", "feed.warning", reason=warning)
        self._warnings = warnings

    def _drop_outdated(self, topics: Topics) -> bool:
        for option, field in _TYPED_IN.items():
            if getattr(self._job.feed, option) is not None:
                basis = [getattr(reading.state, field, None) for reading in topics.values()]
                if self._typed_for.setdefault(option, basis) != basis:
                    self._job.feed = structs.replace(self._job.feed, **{option: None})
                    reason = f"The {option} that was given is left out, since {field} has changed."
                    self._log("warning", "feed.warning", reason=reason)
                    return True
        return False

    @contextmanager
    def _failures_logged(self) -> Iterator[None]:
        try:
            yield
            return
        except AggregatorError as error:
            reason = str(error)
        except ModuleNotFoundError as error:
            reason = missing_extra("feeds", error)
        except Exception as error:  # a fault of ours; its text may quote an account's figures
            place = traceback.extract_tb(error.__traceback__)[-1]
            reason = f"Unexpected {type(error).__name__} at {place.filename}:{place.lineno}."
        if self._job.feed.module == "account":
            reason = re.sub(r'"[^"]*"', "…", reason)
        self._failures += 1
        now, kind = time.monotonic(), re.sub(r"\b\d{4,}\b|(?<=line )\d+|(?<=char )\d+", "", reason)
        self._logged = {k: at for k, at in self._logged.items() if now - at < REPEAT_S}
        if kind not in self._logged and len(self._logged) < 10:
            self._logged[kind] = now
            self._log("warning", "feed.failed", reason=reason, failures=self._failures)
            self._next_event = self._next_event or "feed.recovered"

    def _log(self, level: str, event: str, **fields: Any) -> None:
        job = self._job
        getattr(logger(), level)(event, module=job.feed.module, source=job.name, **fields)


@contextmanager
def following(jobs: Sequence[Job], send: Send) -> Iterator[None]:
    """A thread a job, so that a slow server or drive delays only its own."""
    board = Board(send)
    try:
        for job in jobs:
            threading.Thread(target=Follower(job, board).run, daemon=True).start()
        yield
    finally:
        board.close()
