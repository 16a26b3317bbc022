"""The aggregator: two sockets around the core, on an asyncio loop."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from datetime import datetime, tzinfo
from os import PathLike
from pathlib import Path
from typing import Any, Self

import zmq

from aggregator.bus import sockets
from aggregator.bus.authenticator import READER, Authenticator
from aggregator.bus.background import Background
from aggregator.bus.client import zoned
from aggregator.bus.floor_files import FloorFiles
from aggregator.bus.keys import KeySource, own_keys
from aggregator.bus.listener import Listener
from aggregator.bus.log import ThrottledLog
from aggregator.bus.lookups import LookupRunner
from aggregator.bus.peer_log import PeerLog
from aggregator.bus.readable import on_readable
from aggregator.bus.recall import recall, wait_for
from aggregator.bus.relay import Relay
from aggregator.bus.reply_queue import FULL, ReplyQueue
from aggregator.bus.sockets import NOBLOCK, Socket
from aggregator.bus.stalls import Stalls
from aggregator.bus.turns import Asked, Turns
from aggregator.clock import DEFAULT_ZONE, Clock, read_clock, time_zone
from aggregator.core.assembly import Core
from aggregator.core.limits import MIB
from aggregator.core.requests import Address, Answer
from aggregator.core.snapshot import Snapshot
from aggregator.core.topic import TypedIn
from aggregator.core.wire import Detail, Request
from aggregator.errors import AggregatorError, Rejected
from aggregator.journal import DEFAULT_DAYS, DEFAULT_MAX_MB
from aggregator.journal.history import JournalHistory
from aggregator.journal.recorder import Journal
from aggregator.modules.lookup import NO_JOURNAL
from aggregator.modules.registry import Modules, Registry

UPDATE_BATCH = 64  # then requests, and the host's own tasks, get a turn
REQUEST_BATCH = 16
# A longer queue is faster, but it counts messages, so 1,000 large ones could hold a gigabyte.
QUEUE_LENGTH = 64  # messages queued for one peer, in either direction
HANDSHAKE_MS = 5000
# libzmq drops the connection at these sizes, and says nothing. They are well above our own
# limits, so that most oversized messages are refused with a reason.
LARGEST_UPDATE_FRAME = 8 * MIB
LARGEST_REQUEST_FRAME = MIB

TICK_S = 0.25
FULL_PAUSE_S = 0.005
PREPARE_EVERY_S = 0.05  # sections are written ahead of requests, but not for each of a flood
PREPARE_SHARE = 0.2  # of our time, at most, however many topics there are
LOGGED_STALL_S = 2.0


class Aggregator:
    """Holds the latest state of every topic while it runs: on the host's loop, or in a thread."""

    def __init__(
        self,
        updates: str | None = None,
        snapshots: str | None = None,
        *,
        tz: str | tzinfo = DEFAULT_ZONE,
        stale_after_s: Mapping[str, float] | None = None,
        insecure: bool = False,
        key_file: KeySource | None = None,
        publishers: Iterable[KeySource] = (),
        readers: Iterable[KeySource] = (),
        modules: Modules = (),
        journal: str | PathLike[str] | None = None,
        journal_days: float = DEFAULT_DAYS,
        journal_max_mb: float = DEFAULT_MAX_MB,
        trade_days: float | None = None,
        typed_in: Mapping[str, TypedIn] | None = None,  # by module
        floors: str | PathLike[str] | None = None,  # the folder that keeps trailing floors
    ) -> None:
        self.updates = sockets.updates_address(updates)
        self.snapshots = sockets.snapshots_address(snapshots)
        started = read_clock()
        self._log = log = ThrottledLog(started.steady)
        own = own_keys(key_file)
        self._authenticator = Authenticator(own, publishers, readers, log) if own else None
        if not own and (publishers or readers):
            raise AggregatorError("Lists of keys need the aggregator's own key: give --key-file.")
        for address in (self.updates, self.snapshots):
            if not (own or insecure or sockets.is_private(address)):
                raise AggregatorError(
                    f"{address} is beyond loopback, where anyone could read the account or put"
                    " words in the prompt. Use keys (`aggregator keygen`), or --insecure."
                )
        self._zone = zone = time_zone(tz)
        self._core = core = Core(Registry(modules), zone, log, started, stale_after_s)
        for name, settings in (typed_in or {}).items():
            core.store.groups[name].typed_in = settings
        self._floor_files = FloorFiles(Path(floors), log) if floors else None
        self._journal = None
        if journal:
            self._journal = Journal(
                journal, journal_days, journal_max_mb, core, zone, log, trade_days
            )
        self._recalls: set[Future[None]] = set()
        self._store, self._responder = core.store, core.responder
        self._background: Background | None = None
        self._lock = threading.RLock()  # lets a host call `snapshot` from any thread
        self._exit: contextlib.ExitStack | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._queued: set[Callable[[], bool]] = set()
        self._next_prepare = 0.0

    def start(self) -> Self:
        """Runs it in a thread of its own, and returns once both sockets are bound."""
        self._background = Background(self)
        return self

    def stop(self) -> None:
        background, self._background = self._background, None
        if background:
            background.stop()

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        if self._exit is not None:
            raise AggregatorError("This Aggregator is already running.")
        self._loop = asyncio.get_running_loop()
        with contextlib.ExitStack() as stack:
            if files := self._floor_files:
                self._core.floors.trails, self._core.floors.save = files.load(), files.save
                files.start()
                stack.callback(files.stop)
            self._relay = relay = Relay()
            stack.callback(relay.close)
            self._peer_log = PeerLog(relay, self._log, has_keys=self._authenticator is not None)
            context: sockets.Context = zmq.Context()
            stack.callback(context.destroy, linger=0)
            if self._authenticator:
                self._zap = self._authenticator.open(context)
                stack.callback(self._watch(self._zap, self._authenticate))
            self._sub = self._open(context, zmq.SUB, "updates")
            self._sub.maxmsgsize = LARGEST_UPDATE_FRAME
            self._sub.subscribe(b"")
            self._router = self._open(context, zmq.ROUTER, "snapshots")
            self._router.maxmsgsize = LARGEST_REQUEST_FRAME
            self._turns = Turns()
            self._replies = ReplyQueue(self._router, relay)
            stack.callback(self._sub.disable_monitor)
            stack.callback(self._router.disable_monitor)
            self.updates = relay.add(Listener(self._sub, self.updates))
            self.snapshots = relay.add(Listener(self._router, self.snapshots))
            relay.start()
            stack.callback(self._watch(self._sub, self._read_updates))
            stack.callback(self._watch(self._router, self._read_requests))
            self._lookups = LookupRunner(self._core, self._zone, self._for_lookup)
            stack.callback(self._lookups.stop)
            if journal := self._journal:
                journal.start(read_clock())
                stack.callback(lambda: journal.stop(read_clock()))
            self._stalls = Stalls(time.monotonic())
            self._exit = stack.pop_all()
        self._timer = self._loop.call_later(TICK_S, self._tick)
        self._log(
            "info", "aggregator.ready", updates=self.updates, snapshots=self.snapshots,
            keys=self._authenticator is not None,
        )  # fmt: skip
        return self

    async def __aexit__(self, *error: object) -> None:
        with self._lock:
            stack, self._exit = self._exit, None
            if stack is not None:
                self._timer.cancel()
                for task in list(self._recalls):
                    task.cancel()
                self._log.flush()
                store = self._store
                self._log(
                    "info", "aggregator.stopping", accepted=store.accepted, rejected=store.rejected
                )
                stack.close()

    def snapshot(
        self,
        *,
        only: Iterable[str] | None = None,
        detail: Detail = "full",
        at: datetime | None = None,
        since: datetime | None = None,
    ) -> Snapshot:
        """What is known now, including updates that have arrived and were not yet read.

        With `at` or `since`, it waits for the journal.
        """
        names = None if only is None else [only] if isinstance(only, str) else list(only)
        with self._lock:
            if self._exit is None:
                raise AggregatorError(
                    "This Aggregator is not running. Call `start`, or use `with`."
                )
            for _ in range(64):
                if not self._read_updates():
                    break
            else:
                self._loop.call_soon_threadsafe(self._run, self._read_updates)
            if at is None and since is None:
                began = time.perf_counter()
                snapshot, sections = self._core.snapshot(self._clock(), names, detail)
                self._responder.served(snapshot.id, sections, time.perf_counter() - began)
                return snapshot
            request = Request(op="snapshot", only=names, detail=detail)
            request.at, request.since = zoned(at), zoned(since)
            answer: Future[Snapshot] = self._defer(request)
        return wait_for(answer, request)

    def set_typed_in(self, module: str, typed_in: TypedIn) -> None:
        with self._lock:
            self._store.set_typed_in(module, typed_in, self._clock())

    def set_notice(self, sentence: str) -> None:
        """It stands under the title of every live snapshot. Empty for none."""
        self._core.composer.notice = sentence

    def _defer(self, request: Request) -> Future[Any]:
        with self._lock:
            journal, now = self._journal, self._clock()
            if request.op == "lookup":
                history = JournalHistory(journal, self._store.modules, now) if journal else None
                return self._lookups.ask(request, now, history)
            if journal is None:
                raise Rejected(NO_JOURNAL)
            return journal.ask(request, now)

    def _for_lookup(self, only: list[str] | None) -> bytes:
        with self._lock:
            return self._core.for_lookup(self._clock(), only)

    async def _recall(self, address: Address, request: Request) -> None:
        reply = await recall(self._defer, self._responder, address, request)
        with self._lock:
            if self._exit is None:
                return
            if self._replies.has_room():
                self._send(reply(), 0.0)
            else:  # to keep it until there is room would take as much memory as to send it
                self._send(self._responder.fail(address, request.id, "rejected", FULL), 0.0)
            self._soon(self._read_requests)  # sending may have taken the socket's signal

    def _open(self, context: sockets.Context, kind: int, name: str) -> Socket:
        socket = context.socket(kind)
        socket.linger = 0
        socket.handshake_ivl = HANDSHAKE_MS
        socket.rcvhwm = socket.sndhwm = QUEUE_LENGTH
        if self._authenticator:
            self._authenticator.guard(socket, name)
        self._peer_log.watch(socket, name)
        return socket

    def _watch(self, socket: Socket, read: Callable[[], bool]) -> Callable[[], object]:
        self._soon(read)  # a bound SUB sends its subscription only once it is read
        return on_readable(socket, lambda: None if read in self._queued else self._run(read))

    def _soon(self, read: Callable[[], bool]) -> None:
        if read not in self._queued:
            self._queued.add(read)
            self._loop.call_soon_threadsafe(self._run, read)

    def _run(self, read: Callable[[], bool]) -> None:
        """Reads one batch, and comes back on a later turn of the loop if there is more."""
        with self._lock:
            self._queued.discard(read)
            if self._exit is None:
                return
            more = True  # if it raises, the rest of the queue must still be read
            try:
                more = read()
            finally:
                if more:
                    self._soon(read)

    def _clock(self) -> Clock:
        now = read_clock()
        if (stalled_s := self._stalls.note(now)) > LOGGED_STALL_S:
            self._log("warning", "aggregator.stalled", seconds=round(stalled_s, 1))
            self._core.floors.sweep(now)  # before any snapshot calls a floor exact
        now = self._stalls.marked(now)
        if self._journal:
            self._journal.record(now)
        return now

    def _read_updates(self) -> bool:
        messages, more = sockets.receive(self._sub, UPDATE_BATCH)
        if messages:
            self._store.apply(messages, now := self._clock())
            self._release()
            if not more:
                self._prepare(now)
        return more

    def _prepare(self, now: Clock) -> None:
        """This is also when a section sees what it must keep, such as a limit that is passed."""
        if now.steady >= self._next_prepare:
            began = time.perf_counter()
            self._core.prepare(now)
            took_s = time.perf_counter() - began
            self._next_prepare = now.steady + max(PREPARE_EVERY_S, took_s / PREPARE_SHARE)

    def _read_requests(self) -> bool:
        for _ in range(REQUEST_BATCH):
            if not (asked := self._next_request()):
                break
            if not self._turns and self._replies.has_room():
                self._answer(asked)
            elif not self._turns.add(asked):
                self._send(self._responder.refuse(asked.address, asked.frames, FULL), 0.0)
        if self._turns and self._replies.has_room():
            self._answer(self._turns.take())
            return True
        if self._turns:
            if self._retry:
                self._retry.cancel()
            self._retry = self._loop.call_later(FULL_PAUSE_S, self._soon, self._read_requests)
        return asked is not None

    def _next_request(self) -> Asked | None:
        recv = self._router.recv
        try:
            frames = [recv(NOBLOCK)]
        except zmq.Again:
            return None
        frame = recv(NOBLOCK, False)
        frames.append(frame.bytes)
        while frame.more:
            frame = recv(NOBLOCK, False)
            frames.append(frame.bytes)
        # REQ puts an empty frame between its address and the request; DEALER need not.
        body = frames.index(b"") + 1 if b"" in frames[:-1] else 1
        may_read = self._authenticator is None or frame.get("User-Id") == READER
        return Asked(frames[:body], frames[body:], may_read)

    def _answer(self, asked: Asked) -> None:
        began, (address, frames, may_read) = time.perf_counter(), asked
        if answer := self._responder.handle(address, frames, self._clock(), may_read=may_read):
            self._send(answer, began)
        elif self._responder.waiting[-1].deadline < self._next_tick():
            self._schedule_tick()

    def _release(self) -> None:
        if self._responder.waiting and self._replies.has_room():
            began, sent = time.perf_counter(), False
            for answer in self._responder.release(self._clock()):
                self._send(answer, began)
                began, sent = time.perf_counter(), True
                if not self._replies.has_room():
                    break
            if sent:
                self._soon(self._read_requests)  # sending may have taken the socket's signal

    def _send(self, answer: Answer, began: float) -> None:
        if answer.deferred:  # a host's thread may be the caller
            work = self._recall(answer.address, answer.deferred)
            self._recalls.add(task := asyncio.run_coroutine_threadsafe(work, self._loop))
            task.add_done_callback(self._recalls.discard)
            return
        self._replies.send(answer.address, answer.reply)
        if answer.snapshot_id:
            self._responder.served(answer.snapshot_id, answer.sections, time.perf_counter() - began)

    def _authenticate(self) -> bool:
        assert self._authenticator is not None
        requests, _ = sockets.receive(self._zap, REQUEST_BATCH)
        for request in requests:
            peer = self._relay.hosts_in_handshake()
            self._zap.send_multipart(self._authenticator.answer(request, peer))
        return bool(requests)  # sending may have taken the socket's signal

    def _next_tick(self) -> float:
        return self._stalls.awake + self._timer.when() - self._loop.time()

    def _schedule_tick(self) -> None:
        self._timer.cancel()
        deadlines = [waiter.deadline - time.monotonic() for waiter in self._responder.waiting]
        self._timer = self._loop.call_later(max(0.01, min([TICK_S, *deadlines])), self._tick)

    def _tick(self) -> None:
        with self._lock:
            try:
                now = self._clock()
                self._release()
                if not now.unread_s:
                    self._store.sweep(now)
                    self._core.floors.sweep(now)
                    self._prepare(now)
                if self._journal:
                    self._journal.tick(now)
                if self._floor_files:
                    self._floor_files.tick()
                self._peer_log.tick()
                self._log.tick(now.steady)
            finally:
                self._schedule_tick()
