"""A ZeroMQ address that we listen on ourselves, with libzmq's own socket behind it."""

import contextlib
import errno
import os
import socket as os_socket
import sys
from pathlib import Path

import zmq

from aggregator.bus import sockets
from aggregator.bus.sockets import Socket
from aggregator.core.limits import KIB
from aggregator.errors import AggregatorError

BACKLOG = 512
BUFFER = 64 * KIB  # what is queued grows old
# Behind a TCP address. Like a loopback port, Linux's nameless socket is this machine's alone.
INNER = "ipc://@aggregator-{}" if sys.platform == "linux" else "tcp://127.0.0.1:*"


class Listener:
    """The inner address is as private as the outer one. Behind a file, it is a file beside it."""

    def __init__(self, behind: Socket, address: str) -> None:
        self._is_tcp = address.startswith("tcp://")
        self._files: list[Path] = []
        behind.backlog, behind.rcvbuf, behind.sndbuf = BACKLOG, BUFFER, BUFFER
        try:
            self.socket = (self._on_tcp if self._is_tcp else self._on_ipc)(behind, address)
        except (OSError, zmq.ZMQError) as error:
            if error.errno != errno.EADDRINUSE:
                raise AggregatorError(f"Cannot listen on {address}: {reason(error)}.") from None
            raise AggregatorError(
                f"{address} is already in use, by `aggregator serve`, `aggregator start` or another"
                " program. Stop that, or choose other addresses with --updates and --snapshots."
            ) from None
        self.socket.setblocking(False)

    def accept(self) -> tuple[os_socket.socket, str]:
        """A peer's connection, and its host."""
        outer, peer = self.socket.accept()
        return outer, peer[0] if self._is_tcp else "localhost"

    def connect(self, outer: os_socket.socket) -> os_socket.socket:
        """A new connection to libzmq, with it and the peer's made ready to be relayed."""
        with contextlib.ExitStack() as on_error:
            family, target = _target(self._inner)
            inner = on_error.enter_context(os_socket.socket(family))
            inner.settimeout(1)
            inner.connect(target)
            for each in (outer, inner):
                each.setblocking(False)
                each.setsockopt(os_socket.SOL_SOCKET, os_socket.SO_RCVBUF, BUFFER)
                each.setsockopt(os_socket.SOL_SOCKET, os_socket.SO_SNDBUF, BUFFER)
                if each.family in (os_socket.AF_INET, os_socket.AF_INET6):
                    each.setsockopt(os_socket.IPPROTO_TCP, os_socket.TCP_NODELAY, 1)
            if self._is_tcp:
                _keep_alive(outer)
            on_error.pop_all()
        return inner

    def close(self) -> None:
        self.socket.close()
        for file in self._files:
            file.unlink(missing_ok=True)

    def _on_tcp(self, behind: Socket, address: str) -> os_socket.socket:
        head, _, port = address.rpartition(":")
        with sockets.new_socket(behind.context, zmq.PULL, address) as resolver:
            head = _bound(resolver, f"{head}:*").rpartition(":")[0]  # it knows `*` and `eth0`
        self._inner = _bound(behind, INNER.format(os.urandom(8).hex()))
        is_v6 = "[" in head
        server = os_socket.create_server(
            (head.removeprefix("tcp://").strip("[]"), 0 if port == "*" else int(port)),
            family=os_socket.AF_INET6 if is_v6 else os_socket.AF_INET,
            backlog=BACKLOG,
            dualstack_ipv6=is_v6,
        )
        self.address = f"{head}:{server.getsockname()[1]}"
        return server

    def _on_ipc(self, behind: Socket, address: str) -> os_socket.socket:
        is_file = sockets.is_private(address)
        if is_file and any(_is_taken(_path(address + end)) for end in ("", "~")):
            raise OSError(errno.EADDRINUSE, "in use")
        self._inner = _bound(behind, f"{address}~")
        self.address = f"{self._inner}-peers" if address == "ipc://*" else address
        if is_file:
            self._files = [Path(_path(each)) for each in (self._inner, self.address)]
            self._files[1].unlink(missing_ok=True)  # left by one that was killed
        server = os_socket.create_server(
            _path(self.address), family=os_socket.AF_UNIX, backlog=BACKLOG
        )
        for file in self._files:
            file.chmod(0o600)
        return server


def reason(error: OSError | zmq.ZMQError) -> str:
    """The system's own words, without the address that Python adds. Winsock's end in a stop."""
    if error.errno == errno.EADDRINUSE:
        return "it is already in use"
    return (error.strerror or str(error)).partition(" (")[0].rstrip(".")


def _bound(socket: Socket, address: str) -> str:
    socket.bind(address)
    return socket.getsockopt_string(zmq.LAST_ENDPOINT)


def _target(inner: str) -> tuple[int, tuple[str, int] | str]:
    if inner.startswith("tcp://"):
        return os_socket.AF_INET, ("127.0.0.1", int(inner.rpartition(":")[2]))
    return os_socket.AF_UNIX, _path(inner)


def _path(address: str) -> str:
    path = address.removeprefix("ipc://")
    return f"\0{path[1:]}" if path.startswith("@") else path


def _is_taken(path: str) -> bool:
    # Binding deletes whatever is there: a running aggregator's socket, or a user's file.
    if not Path(path).is_socket():
        return Path(path).exists()
    with os_socket.socket(os_socket.AF_UNIX) as probe:
        probe.settimeout(1)
        return probe.connect_ex(path) != errno.ECONNREFUSED


def _keep_alive(connection: os_socket.socket) -> None:
    connection.setsockopt(os_socket.SOL_SOCKET, os_socket.SO_KEEPALIVE, 1)
    names = "TCP_KEEPIDLE", "TCP_KEEPINTVL", "TCP_KEEPCNT"
    for name, value in zip(names, sockets.KEEPALIVE, strict=True):
        if option := getattr(os_socket, name, None):  # macOS lacks the first
            connection.setsockopt(os_socket.IPPROTO_TCP, option, value)
