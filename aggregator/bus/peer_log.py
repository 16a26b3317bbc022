"""Logs the peers that were turned away, failed their handshake or left."""

import zmq

from aggregator.bus import sockets
from aggregator.bus.keys import HANDSHAKE_FAILED
from aggregator.bus.relay import Relay
from aggregator.bus.sockets import Socket
from aggregator.core.store import Report


class PeerLog:
    def __init__(self, relay: Relay, log: Report, *, has_keys: bool) -> None:
        self._relay, self._log, self._has_keys = relay, log, has_keys
        self._monitors: dict[str, Socket] = {}

    def watch(self, socket: Socket, name: str) -> None:
        seen = HANDSHAKE_FAILED | (zmq.EVENT_DISCONNECTED if socket.type == zmq.SUB else 0)
        # Unbounded, since a full monitor would block libzmq's thread. Each tick empties it.
        socket.context.setsockopt(zmq.RCVHWM, 0)
        self._monitors[name] = socket.get_monitor_socket(seen)

    def tick(self) -> None:
        for _ in range(len(self._relay.turned_away)):
            peer, reason = self._relay.turned_away.popleft()
            self._log("warning", "connection.closed", peer=peer, reason=reason)
        for name, monitor in self._monitors.items():
            seen = sockets.events(monitor)
            if closed := seen.count(zmq.EVENT_DISCONNECTED):
                reason = "normal when one exits; also a network fault, or a frame too large (8 MiB)"
                self._log("info", "publisher.disconnected", connections=closed, reason=reason)
            # A peer without keys may see the mismatch first, and then it only hangs up.
            hung_up = self._has_keys and zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL in seen
            if hung_up or zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL in seen:
                reason = (
                    "the peer has no key or a wrong server key, or it hung up"
                    if self._has_keys
                    else "the peer uses keys and this aggregator does not"
                )
                self._log("warning", "handshake.failed", socket=name, reason=reason)
