"""What a trading module publishes with."""

import atexit
import contextlib
import itertools
import math
import os
import socket as os_socket
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from typing import Any, Self

import zmq
from msgspec import Raw, json

from aggregator.bus import sockets
from aggregator.bus.keys import Credentials, KeySource
from aggregator.bus.link import DEAD_AFTER_S, PING_EVERY_S, Link
from aggregator.core.updates import AHEAD, check_times, decoder, encode, split_topic
from aggregator.core.wire import Receipt, Update
from aggregator.errors import AggregatorError, InvalidState
from aggregator.modules import MODULES
from aggregator.modules.fields import State
from aggregator.modules.section import Module

FLUSH_S = 1.0
CLEAR_REPEATS = 3


@dataclass(slots=True)
class _Latest:
    seq: int
    payload: bytes
    repeats_left: float  # infinite, but for a clear
    sent: float = math.inf


class Publisher:
    """Sends states, repeats them as heartbeats, and resends them after any reconnection."""

    def __init__(
        self,
        updates: str | None = None,
        *,
        heartbeat_s: float = 1.0,
        clear_on_close: bool = False,
        key_file: KeySource | None = None,
        server_key: KeySource | None = None,
    ) -> None:
        if not 0 < heartbeat_s < math.inf:
            raise AggregatorError("heartbeat_s must be a positive number of seconds.")
        self.source = f"py-{os.urandom(6).hex()}"
        self._heartbeat_s = heartbeat_s
        self._clear_on_close = clear_on_close
        self._link = Link(sockets.updates_address(updates), Credentials(key_file, server_key))
        self._pid = os.getpid()
        self._seq = itertools.count(1)
        self._lock = threading.Lock()  # guards the link and all below; never held while waiting
        self._latest: dict[bytes, _Latest] = {}
        self._unsent: dict[bytes, None] = {}
        self._next_beat = time.monotonic() + heartbeat_s
        self._close_by: float | None = None
        self._waker, self._woken = os_socket.socketpair()
        self._waker.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="aggregator-publisher", daemon=True)
        self._thread.start()
        atexit.register(self._close, on_purpose=False)

    def publish(
        self, state: State, *, key: str | None = None, as_of: datetime | None = None
    ) -> Receipt:
        """Replaces the topic's whole state. `as_of` is when it was true, by default now."""
        return self._put(_module_of(type(state)), key, state, as_of)

    def clear(self, state_type: type[State], *, key: str | None = None) -> Receipt:
        """Makes the topic blank, as when a chart is closed."""
        return self._put(_module_of(state_type), key, None, None)

    def close(self) -> None:
        """Tells the aggregator that this publisher has left, waiting at most a second."""
        self._close(on_purpose=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A module that crashed did not leave on purpose, and should show as silent.
        self._close(on_purpose=not isinstance(error, Exception))

    def _put(
        self, module: Module[Any], key: str | None, state: State | None, as_of: datetime | None
    ) -> Receipt:
        if os.getpid() != self._pid:
            raise AggregatorError("A Publisher does not survive fork. Make one in this process.")
        name = module.name
        if key is not None:
            split_topic(name := f"{name}/{key}")
        seq, now = next(self._seq), datetime.now(UTC)
        update = Update(
            v=1,
            source=self.source,
            seq=seq,
            sent_at=now,
            as_of=now if as_of is None else as_of,
            heartbeat_s=None if state is None else self._heartbeat_s,
            state=state,
        )
        try:
            topic, payload = name.encode(), encode(update)
        except (TypeError, ValueError, OverflowError, RecursionError) as error:
            raise InvalidState(f"Cannot publish on {module.name}: {error}") from None
        checked = decoder(module)(payload)
        if as_of is not None:
            check_times(checked, now + AHEAD)
        with self._lock:
            if self._close_by is not None:
                raise AggregatorError("This Publisher is closed.")
            earlier = self._latest.get(topic)
            if earlier is None or earlier.seq < seq:  # another thread may have overtaken us
                repeats = CLEAR_REPEATS + 1 if state is None else math.inf
                self._latest[topic] = latest = _Latest(seq, payload, repeats)
                if self._unsent:
                    self._unsent[topic] = None
                elif not self._send(topic, latest):
                    self._unsent[topic] = None
                    self._wake()
        return Receipt(name, self.source, seq)

    def _send(self, topic: bytes, latest: _Latest) -> bool:
        if not self._link.send(topic, latest.payload):
            return False
        if latest.repeats_left != math.inf:
            latest.repeats_left -= 1
            latest.sent = time.monotonic()
        return True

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
                    times = (self._next_beat, self._link.reopen_at, close_by)
                    wait_s = min(at for at in times if at is not None) - now
                    watched = [*self._link.descriptors(), self._woken.fileno()]
                wait_ms = math.ceil(min(max(wait_s, 0), 1) * 1000)
                ready = zmq.zmq_poll([(fd, zmq.POLLIN) for fd in watched], wait_ms)
                if watched[-1] in dict(ready):
                    self._woken.recv(4096)
        self._link.close(max(0, close_by - now))

    def _catch_up(self, now: float) -> None:
        if now >= self._next_beat:
            self._next_beat = max(self._next_beat + self._heartbeat_s, now + self._heartbeat_s / 2)
            self._beat(now)
        # Checked after sending too, since a send can swallow the signal of a subscription.
        self._flush()
        while self._link.check(now):
            self._unsent = dict.fromkeys(self._latest)
            self._flush()

    def _beat(self, now: float) -> None:
        for topic, latest in list(self._latest.items()):
            if latest.repeats_left > 0:
                self._unsent[topic] = None
            # A clear is kept until its connection is known to have been alive when it went out.
            elif (
                self._link.subscribed
                and topic not in self._unsent
                and now - latest.sent > DEAD_AFTER_S + 2 * PING_EVERY_S
            ):
                del self._latest[topic]

    def _flush(self) -> None:
        for topic in list(self._unsent):
            if not self._send(topic, self._latest[topic]):
                return
            del self._unsent[topic]

    def _close(self, *, on_purpose: bool) -> None:
        if os.getpid() != self._pid:
            return
        with self._lock:
            if self._close_by is not None:
                return
            self._close_by = time.monotonic() + FLUSH_S
            for topic, latest in self._latest.items():
                if latest.repeats_left == math.inf and (on_purpose or self._clear_on_close):
                    latest.payload = self._last_words(latest.payload)
                    self._unsent[topic] = None
            self._wake()
        self._thread.join()
        self._waker.close()
        atexit.unregister(self._close)

    def _last_words(self, payload: bytes) -> bytes:
        update = json.decode(payload, type=_Sent)
        update.heartbeat_s = None
        if self._clear_on_close:
            update.seq, update.state = next(self._seq), Raw(b"null")
            update.sent_at = update.as_of = datetime.now(UTC)
        return encode(update)


class _Sent(Update[Any], kw_only=True):
    state: Raw


@cache
def _module_of(state_type: type) -> Module[Any]:
    for module in MODULES.values():
        if isinstance(state_type, type) and issubclass(state_type, module.state_type):
            return module
    names = ", ".join(module.state_type.__name__ for module in MODULES.values())
    raise InvalidState(f"Expected one of {names} from aggregator.modules.")
