"""The journal's side of the event loop, and the one thread that touches the file."""

import contextlib
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from datetime import UTC, datetime, tzinfo
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from aggregator.clock import Clock
from aggregator.core.assembly import Core
from aggregator.core.changes import changes
from aggregator.core.limits import MIB
from aggregator.core.snapshot import Snapshot
from aggregator.core.store import Report
from aggregator.core.wire import JournalStatus, Problem, Request
from aggregator.errors import AggregatorError, Rejected
from aggregator.journal import day
from aggregator.journal.archive import Archive, Cause
from aggregator.journal.file import Fault
from aggregator.journal.past import Past
from aggregator.journal.record import FIRSTS, Record, capture, with_pages
from aggregator.markets.hours import trading_day

T = TypeVar("T")

BREAK_S = 3  # without a record for longer, the aggregator counts as not having run
SLOW_S = 2.0
STOP_S = 2.0
# Records wait in memory while the file cannot take them. Beyond either limit they are lost.
MAX_WAITING, MAX_WAITING_BYTES = 120, 16 * MIB
MAX_QUESTIONS, MAX_QUESTION_BYTES = 64, 32 * MIB


class _Waiting(NamedTuple):
    record: Record
    cause: Cause | None
    size: int


class _Question(NamedTuple):
    ask: Callable[[Archive, str], Any]  # the text is why the latest records are missing, if so
    answer: Future[Any]


class Journal:
    """Its public methods are for the aggregator's loop, and none waits for the disk but `stop`."""

    def __init__(
        self,
        file: str | PathLike[str],
        days: float,
        max_mb: float,
        core: Core,
        zone: tzinfo,
        report: Report,
        trade_days: float | None = None,
    ) -> None:
        trade_days = days if trade_days is None else trade_days
        if not (0 < days <= 36_500 and 0 < trade_days <= 36_500 and 1 <= max_mb <= 1e9):
            raise AggregatorError(
                "journal_days and trade_days must be above 0 and at most 36,500, and journal_max_mb"
                " from 1 to 1e9."
            )
        self._trades_s = trade_days * 86_400
        self._path = Path(file).expanduser().absolute()
        self._keep_s, self._max_bytes = days * 86_400, int(max_mb * 1e6)
        self._core, self._store, self._report = core, core.store, report
        self.past = Past(core.store.modules, zone, self._keep_s)
        self._day = day.DaySoFar(core.store, zone, day.Firsts())
        self._first_values = day.FirstValues(core.store.modules, zone)
        core.composer.appendix, core.responder.journal = self._day.section, self.status
        self._waiting: deque[_Waiting] = deque()
        self._questions: deque[_Question] = deque()
        self._faults: deque[Fault | None] = deque(maxlen=16)  # each change; None is a recovery
        self._wake = threading.Event()
        # The loop's own.
        self._seen: Clock | None = None
        self._cause: Cause | None = None
        self._lost = 0
        self._problem: Problem | None = None
        self._last_problem: Problem | None = None
        self._is_slow = False
        # The thread's own, which the loop only reads.
        self._archive: Archive | None = None
        self._fault: Fault | None = None
        self._unfit = 0
        self._busy_since: float | None = None
        self._extent: tuple[int, float | None, float | None] = (0, None, None)

    def start(self, now: Clock) -> None:
        self._started, self._seen = now.wall, now
        self._stopped: Clock | None = None
        self._add(now, "start")
        self._thread = threading.Thread(target=self._work, name="aggregator-journal", daemon=True)
        self._thread.start()

    def stop(self, now: Clock) -> None:
        self.record(now)
        self._last_pages = with_pages(self._store, now)  # a trade of the last second counts too
        self._seen, self._stopped = None, now
        self._wake.set()
        self._thread.join(STOP_S)

    def record(self, now: Clock) -> None:
        """Call it with each reading, before the store changes.

        On the first reading of a second, the store is then just as it was when that second began.
        """
        seen = self._seen
        if seen is None:
            return
        self._seen, second = now, now.wall // 1
        if second == seen.wall // 1:
            return
        if not 0 < now.wall - seen.wall <= BREAK_S:
            self._add(now, "stall" if now.wall > seen.wall else "clock")
            return
        steady = max(seen.steady, now.steady - (now.wall - second))
        self._add(Clock(datetime.fromtimestamp(second, UTC), second, steady), None)

    def tick(self, now: Clock) -> None:
        """Logs what the thread has met, since the log belongs to the loop."""
        busy_since = self._busy_since
        is_slow = busy_since is not None and time.monotonic() - busy_since > SLOW_S
        if is_slow != self._is_slow and not now.unread_s:
            self._is_slow = is_slow
            self._note(Fault("slow") if is_slow else self._fault, now)
        while self._faults:
            self._note(self._faults.popleft(), now)

    def status(self) -> JournalStatus:
        size, *walls = self._extent
        oldest, newest = (None if it is None else datetime.fromtimestamp(it, UTC) for it in walls)
        lost_s, problems = self._lost + self._unfit, (self._problem, self._last_problem)
        return JournalStatus(str(self._path), size, oldest, newest, lost_s, *problems)

    def ask(self, request: Request, now: Clock) -> Future[Snapshot]:
        """The snapshot at `request.at`, or else the live one, with any changes `since`."""
        for at in (request.at, request.since):
            if at:
                self.past.check_not_future(at, now)
        if request.at and request.since and request.since > request.at:
            raise Rejected("`since` is later than `at`. Give the earlier moment as `since`.")
        # Each may hold a copy of every state.
        most = min(MAX_QUESTIONS, MAX_QUESTION_BYTES // (self._core.store.state_bytes or 1))
        if len(self._questions) >= most:
            raise Rejected(f"Too many requests wait for the journal; the limit is {most}.")
        live = None
        if not request.at:
            live = self._core.snapshot(now, request.only, request.detail or "full")[0]

        def question(archive: Archive, fault: str) -> Snapshot:
            snapshot = live
            if request.at:
                snapshot = self.past.snapshot(archive, request.at, request, now, fault)
            assert snapshot is not None
            if not request.since:
                return snapshot
            before = self.past.snapshot(archive, request.since, request, now, fault)
            markdown = f"{snapshot.markdown}\n{changes(before, snapshot).markdown}"
            return structs.replace(snapshot, markdown=markdown)

        return self.call(question)

    def call(self, question: Callable[[Archive, str], T]) -> Future[T]:
        """Has the journal's thread answer it. Any thread may ask."""
        answer: Future[T] = Future()
        self._questions.append(_Question(question, answer))
        self._wake.set()
        return answer

    def _add(self, at: Clock, cause: Cause | None) -> None:
        size, waiting = self._store.state_bytes, self._waiting.copy()
        if len(waiting) >= MAX_WAITING or size + sum(it.size for it in waiting) > MAX_WAITING_BYTES:
            self._lost, self._cause = self._lost + 1, "lost"
        else:
            self._waiting.append(_Waiting(capture(self._store, at), self._cause or cause, size))
            self._cause = None
        self._wake.set()

    def _note(self, fault: Fault | None, now: Clock) -> None:
        file = str(self._path)
        if fault:
            self._report("error", "journal.failed", file=file, kind=fault.kind, reason=str(fault))
            self._problem = self._last_problem = Problem(str(fault), now.at)
        elif self._problem:
            self._report("info", "journal.recovered", file=file, lost_s=self.status().lost_s)
            self._problem = None

    def _work(self) -> None:
        stopped = None
        while not stopped:
            self._wake.wait()
            self._wake.clear()
            stopped = self._stopped
            self._write()
            while self._questions:
                began = time.monotonic()
                self._answer(self._questions.popleft())
                if self._questions:  # the loop needs the interpreter too
                    time.sleep(min(time.monotonic() - began, 0.05))
        if self._archive and not self._waiting and not self._cause:
            with contextlib.suppress(Exception):  # then it counts as killed
                self._archive.end(stopped.wall)
                self._archive.pages.add(self._last_pages, stopped.wall)
        self._waiting.clear()
        self._close()

    def _write(self) -> None:
        if not self._waiting:
            return
        self._busy_since = time.monotonic()
        try:
            archive = self._open()
            while self._waiting:
                record, cause, _ = self._waiting[0]
                self._recall_firsts(archive, record.clock.at)
                parts = record.parts() | {FIRSTS: self._day.firsts.encoded}
                archive.add(record.clock.wall, parts, self._started, cause)
                self._waiting.popleft()
                self._day.firsts = self._first_values.after(self._day.firsts, record)
                archive.pages.add(record.kept, record.clock.wall)
            self._extent = (sum(archive.file.sizes()), *archive.extent())
            self._meet(None)
        except Exception as error:
            self._meet(fault := Fault.of(error))
            # No later try would fit, or these would come to lie among another's records.
            while self._waiting and fault.kind in ("too_large", "in_use", "foreign", "newer"):
                self._waiting.popleft()
                self._unfit += 1
        finally:
            self._busy_since = None

    def _open(self) -> Archive:
        try:
            if self._archive:
                self._archive.file.check()
        except Fault as fault:
            self._archive, self._extent = None, (0, None, None)
            self._meet(fault)
        if self._archive is None:
            self._archive = Archive(self._path, self._keep_s, self._trades_s, self._max_bytes)
        return self._archive

    def _recall_firsts(self, archive: Archive, at: datetime) -> None:
        if self._day.firsts.day != trading_day(at):
            with contextlib.suppress(Exception):  # damage there must not stop the recording
                self._day.firsts = day.recall(archive, at)

    def _close(self) -> None:
        archive, self._archive = self._archive, None
        if archive:
            with contextlib.suppress(Exception):
                archive.file.check()
                archive.file.close()

    def _meet(self, fault: Fault | None) -> None:
        if (fault and fault.kind) != (self._fault and self._fault.kind):
            self._faults.append(fault)
        self._fault = fault

    def _answer(self, question: _Question) -> None:
        ask, answer = question
        if not answer.set_running_or_notify_cancel():
            return
        self._write()  # the moment may be in the latest record
        self._busy_since = time.monotonic()
        try:
            answer.set_result(ask(self._open(), str(self._fault or "")))
        except Fault as error:
            answer.set_exception(Rejected(f"The journal cannot be read: {error}."))
        except AggregatorError as error:
            answer.set_exception(error)
        except Exception as error:
            answer.set_exception(Rejected(f"The journal cannot be read: {Fault.of(error)}."))
        finally:
            self._busy_since = None
