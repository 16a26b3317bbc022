"""Bounds the bytes of replies that wait inside libzmq, which itself counts only messages."""

import time

import zmq

from aggregator.bus.relay import CHUNK, Relay
from aggregator.bus.sockets import NOBLOCK, NOBLOCK_MORE, Socket
from aggregator.core.limits import MIB
from aggregator.core.requests import Address

MAX_UNREAD_BYTES = 32 * MIB  # with keys, libzmq can hold several copies of each
LARGE = MIB // 4
CHECK_EVERY_S = 0.05
STALLED_S = 0.2  # while the queue is full, a client that takes nothing for this long is cut off
PATIENCE_S = 1.0  # and once it has been full for this long, so is any that lags
FULL = "Too many replies wait for their clients to read them. Ask again."


class ReplyQueue:
    """What was given to libzmq, less what has come out of it through the relay."""

    def __init__(self, router: Socket, relay: Relay) -> None:
        self._router, self._relay = router, relay
        self._large: list[tuple[zmq.MessageTracker, int]] = []  # libzmq says when it lets these go
        self._unread = self._largest = self._copied = self._copied_at_check = 0
        self._full_since: float | None = None
        self._checked, self._held_at_check = 0.0, 0

    def send(self, address: Address, reply: bytes) -> None:
        """ROUTER drops a reply whose client is gone or does not read, so this never blocks."""
        self._unread += len(reply)
        for frame in address:
            self._router.send(frame, NOBLOCK_MORE)
        if len(reply) < LARGE:
            self._router.send(reply, NOBLOCK)
            return
        self._largest = max(self._largest, len(reply))
        tracker = self._router.send(reply, NOBLOCK, copy=False, track=True)
        self._large = [it for it in (*self._large, (tracker, len(reply))) if not it[0].done]

    def has_room(self) -> bool:
        """While it has none, ask again soon: asking is what makes room."""
        copied = self._relay.copied
        self._unread -= copied - self._copied
        self._copied = copied
        if self._unread <= 0:
            self._unread, self._largest, self._full_since = 0, 0, None
            return True
        # However little of a reply is left to send, all of it is held.
        partly_sent = self._largest and self._largest * self._relay.lagging_peers()
        if max(self._unread, partly_sent) < MAX_UNREAD_BYTES:
            self._full_since = None
            return True
        now = time.monotonic()
        if self._full_since is None:
            self._full_since = now
        elif now - self._checked < CHECK_EVERY_S:
            return False
        else:
            self._make_room(has_patience=now - self._full_since < PATIENCE_S)
        self._checked, self._copied_at_check, self._held_at_check = now, copied, self._held()
        return False

    def _make_room(self, *, has_patience: bool) -> None:
        if self._relay.lagging_peers():
            self._relay.cut_off(STALLED_S if has_patience else 0)
            return
        # While libzmq encrypts one reply, those that it has finished wait, and nothing flows.
        if has_patience and self._held_at_check:
            return
        if self._copied - self._copied_at_check < CHUNK:  # so libzmq dropped the rest
            self._unread = self._held()

    def _held(self) -> int:
        return sum(size for tracker, size in self._large if not tracker.done)
