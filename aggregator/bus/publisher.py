"""What a trading module publishes with."""

import atexit
import contextlib
import math
import os
import socket as os_socket
import threading
import time
from datetime import UTC, datetime
from functools import cache
from typing import ClassVar, Self

import zmq
from msgspec import Struct, structs

from aggregator.bus import sockets
from aggregator.bus.connection import DEAD_AFTER_S, PING_EVERY_S, PublisherConnection
from aggregator.bus.keys import Credentials, KeySource
from aggregator.bus.log import logger
from aggregator.core.limits import MAX_PROBLEM_LENGTH
from aggregator.core.outgoing import Outgoing, checked, topic_name
from aggregator.core.updates import encode
from aggregator.core.wire import VERSION, Receipt, Update
from aggregator.errors import AggregatorError, InvalidState
from aggregator.modules.fields import State
from aggregator.modules.registry import Modules, Registry

FLUSH_S = 1.0
CLEAR_REPEATS = 3
# A lone update is sent by its caller, at once. Updates closer together than this are gathered,
# the latest of each topic, and sent by the publisher's thread, which spares a busy caller.
GATHER_S = 0.005

# A topic and its `via`. Each of those is a source of its own, so that the store chooses.
_Slot = tuple[str, str]


class _Latest(Struct, gc=False):
    seq: int
    published: float
    message: Outgoing
    sends: int = 0
    last_sent: float = math.inf

    def as_of(self) -> datetime:
        return self.message.as_of or datetime.fromtimestamp(self.published, UTC)


class Publisher:
    """Sends states, repeats them as heartbeats, and resends them after any reconnection.

    States may hold numpy scalars, `Decimal` and pandas timestamps. NaN and infinity mean unknown,
    and are an error in a required field. After `fork`, make a new publisher. One that ends with an
    exception, or is never closed, shows as silent. `key_file=""` means no keys, whatever the
    environment says.

    `clear_on_close` sends a later message, so it also blanks another publisher's state on the same
    topic until that one's next update.
    """

    def __init__(
        self,
        updates: str | None = None,
        *,
        heartbeat_s: float = 1.0,
        clear_on_close: bool = False,
        key_file: KeySource | None = None,
        server_key: KeySource | None = None,
        modules: Modules = (),
    ) -> None:
        if not 0 < heartbeat_s < math.inf:
            raise AggregatorError("heartbeat_s must be a positive number of seconds.")
        self.source = f"py-{os.urandom(6).hex()}"
        self._module_of = cache(Registry(modules).of_type)
        self._heartbeat_s = float(heartbeat_s)
        self._clear_on_close = clear_on_close
        self._connection = PublisherConnection(
            sockets.updates_address(updates), Credentials(key_file, server_key)
        )
        self._forks = _Process.forks
        self._lock = threading.RLock()  # guards the connection and all below; never held in a wait
        self._seq = 0
        self._latest: dict[_Slot, _Latest] = {}
        self._unsent: dict[_Slot, None] = {}
        self._published = 0.0
        self._gathering = self._has_left = False
        self._next_beat = time.monotonic() + heartbeat_s
        self._close_by: float | None = None
        self._waker, self._woken = os_socket.socketpair()
        self._waker.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="aggregator-publisher", daemon=True)
        self._thread.start()
        _Process.publishers[self.source] = self
        atexit.register(self._close, on_purpose=False)

    def publish(
        self,
        state: State,
        *,
        key: str | None = None,
        as_of: datetime | None = None,
        stale_after_s: float | None = None,
    ) -> Receipt:
        """Replaces the topic's whole state. `as_of` is when it was true, by default now.

        `stale_after_s` gives the topic a threshold of its own, as a chart of hourly bars needs.
        """
        module = self._module_of(type(state))
        return self._put(checked(module, state, key, as_of, stale_after_s=stale_after_s))

    def clear(self, state_type: type[State], *, key: str | None = None) -> Receipt:
        """Makes the topic blank, as when a chart is closed."""
        return self._put(checked(self._module_of(state_type), None, key))

    def report_problem(
        self, state_type: type[State], text: str, *, key: str | None = None
    ) -> Receipt:
        """Says why there is no new data, until the next state or clear. The last state stays."""
        topic = topic_name(self._module_of(state_type), key)
        if not (isinstance(text, str) and text.strip()):
            raise InvalidState("A problem needs a text that says what is wrong.")
        text = text[:MAX_PROBLEM_LENGTH].encode(errors="replace").decode()
        with self._lock:
            latest = self._latest.get((topic, ""))
            if latest and latest.message.problem == text:  # so that it keeps its time
                return Receipt(topic, self.source, latest.seq)
            message = Outgoing(topic)
            if latest:
                message = structs.replace(latest.message, as_of=latest.as_of())
            return self._put(structs.replace(message, problem=text))

    def close(self) -> None:
        """Tells the aggregator that this publisher has left, waiting at most a second."""
        self._close(on_purpose=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A module that crashed did not leave on purpose, and should show as silent.
        self._close(on_purpose=not isinstance(error, Exception), warn=error is None)

    def _put(self, message: Outgoing) -> Receipt:
        slot = message.topic, message.via
        if self._forks != _Process.forks:
            raise AggregatorError("A Publisher does not survive fork. Make one in this process.")
        with self._lock:
            if self._close_by is not None:
                raise AggregatorError("This Publisher is closed.")
            self._seq = seq = self._seq + 1
            now = time.time()
            self._latest[slot] = _Latest(seq, now, message)
            self._unsent[slot] = None
            if not self._gathering:
                self._flush()
                if self._unsent or now - self._published < GATHER_S:
                    self._gathering = True
                    self._wake()
            self._published = now
        return Receipt(message.topic, self.source + message.via, seq)

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            self._waker.send(b"!")

    def _run(self) -> None:
        with self._woken:
            while True:
                with self._lock:
                    now = time.monotonic()
                    self._catch_up(now)
                    close_by = self._close_by
                    if close_by is not None and (not self._unsent or now >= close_by):
                        break
                    self._gathering = abs(time.time() - self._published) < GATHER_S
                    # Reading the socket can swallow the signal that a full queue has room again.
                    is_held_up = self._unsent and self._connection.subscribed
                    soon = now + GATHER_S if self._gathering or is_held_up else None
                    times = (self._next_beat, self._connection.reopen_at, soon, close_by)
                    wait_s = min(at for at in times if at is not None) - now
                    watched = [*self._connection.descriptors(), self._woken.fileno()]
                wait_ms = math.ceil(min(max(wait_s, 0), 1) * 1000)
                ready = zmq.zmq_poll([(fd, zmq.POLLIN) for fd in watched], wait_ms)
                if watched[-1] in dict(ready):
                    self._woken.recv(4096)
        self._connection.close(max(0, close_by - now))

    def _catch_up(self, now: float) -> None:
        if now >= self._next_beat:
            self._next_beat = max(self._next_beat + self._heartbeat_s, now + self._heartbeat_s / 2)
            self._beat(now)
        self._flush()
        # After sending, since a send can swallow the signal of a subscription.
        while self._connection.check(now):
            self._unsent = dict.fromkeys(self._latest)
            self._flush()

    def _beat(self, now: float) -> None:
        for slot, latest in list(self._latest.items()):
            if latest.message.is_silent:
                continue
            if not latest.message.is_clear() or latest.sends <= CLEAR_REPEATS:
                self._unsent[slot] = None
            # A clear is kept until its connection is known to have been alive when it went out.
            elif (
                self._connection.subscribed
                and slot not in self._unsent
                and now - latest.last_sent > DEAD_AFTER_S + 2 * PING_EVERY_S
            ):
                del self._latest[slot]

    def _flush(self) -> None:
        while self._unsent and self._connection.subscribed:
            slot = next(iter(self._unsent))
            latest = self._latest[slot]
            message, sent_at = latest.message, datetime.fromtimestamp(latest.published, UTC)
            update = Update(
                v=VERSION,
                source=self.source + message.via,
                seq=latest.seq,
                sent_at=sent_at,
                as_of=message.as_of or sent_at,
                heartbeat_s=None if self._has_left or message.is_clear() else self._heartbeat_s,
                stale_after_s=message.stale_after_s,
                problem=message.problem,
                shared=bool(message.via),
                state=message.encoded,
            )
            if not self._connection.send(message.topic.encode(), encode(update)):
                return
            latest.sends += 1
            latest.last_sent = time.monotonic()
            del self._unsent[slot]

    def _close(self, *, on_purpose: bool, warn: bool = True) -> None:
        if self._forks != _Process.forks:
            return
        with self._lock:
            if self._close_by is not None:
                return
            self._close_by = time.monotonic() + FLUSH_S
            self._has_left = on_purpose
            for slot, latest in self._latest.items():
                if not latest.message.is_clear() and (on_purpose or self._clear_on_close):
                    self._unsent[slot] = None
                    if self._clear_on_close:
                        self._seq += 1
                        clear = Outgoing(slot[0], None, via=slot[1])
                        self._latest[slot] = _Latest(self._seq, time.time(), clear)
            self._wake()
        self._thread.join()
        self._waker.close()
        atexit.unregister(self._close)
        del _Process.publishers[self.source]
        lost = [slot[0] for slot in self._unsent if not self._latest[slot].sends]
        if lost and warn:
            reason = "the aggregator was away, or did not read, until this publisher closed"
            logger().warning("publisher.unsent", topics=lost[:10], reason=reason)


class _Process:
    publishers: ClassVar[dict[str, Publisher]] = {}  # the open ones, by source
    forks = 0

    @classmethod
    def forked(cls) -> None:
        cls.publishers, cls.forks = {}, cls.forks + 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_Process.forked)


def hurry(receipt: Receipt) -> None:
    """Someone is about to wait for this update, so send it now if it is being gathered here."""
    if publisher := _Process.publishers.get(receipt.source):
        with publisher._lock:
            if publisher._close_by is None:
                publisher._flush()


def send_checked(publisher: Publisher, outgoing: Outgoing) -> Receipt:
    """For feeds, which check all of a source's states before they send any."""
    return publisher._put(outgoing)
