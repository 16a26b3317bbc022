"""Asks the aggregator for snapshots."""

import copy
import math
import os
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Self

import msgspec
import zmq
from msgspec import Raw

from aggregator.bus import sockets
from aggregator.bus.keys import HANDSHAKE_FAILED, Credentials, KeySource, is_refusal
from aggregator.bus.publisher import hurry
from aggregator.bus.sockets import NOBLOCK, Socket
from aggregator.clock import time_zone
from aggregator.core.limits import MAX_WAIT_S
from aggregator.core.lookups import LookupResult
from aggregator.core.snapshot import Snapshot, from_wire
from aggregator.core.updates import UNREADABLE
from aggregator.core.wire import Detail, Receipt, Reply, Request, Status
from aggregator.errors import AggregatorError, BadArgument, Rejected, Unavailable
from aggregator.markets.moments import moment
from aggregator.modules.registry import Modules, Registry

Receipts = Receipt | Iterable[Receipt]

_decode = msgspec.json.Decoder(Reply[Raw]).decode
_encode = msgspec.json.Encoder().encode


def zoned(at: datetime | None) -> datetime | None:
    """A request's moment, as a plain `datetime` in UTC."""
    if at is None:
        return None
    if not (isinstance(at, datetime) and at.tzinfo):
        raise AggregatorError("`at` and `since` take a datetime with a time zone.")
    if not 1 < at.year < 9999:  # these have no UTC
        raise AggregatorError(f"There is no snapshot of the year {at.year}.")
    utc = at.astimezone(UTC)
    return datetime.combine(utc.date(), utc.timetz())


def moment_at(text: str, status: Status) -> datetime:
    """A typed moment, in the zone of the aggregator that gave this status."""
    return moment(text, time_zone(status.tz) if status.tz else None, datetime.now(UTC))


class RequestConnection:
    """One connection, which carries one request at a time.

    It is closed if that request goes unanswered, so a late reply can never answer the next one.
    """

    def __init__(self, socket: Socket, monitor: Socket) -> None:
        self.socket = socket
        self.monitor: Socket | None = monitor  # until the first reply shows that the keys work
        self.failures: list[int] = []

    def watched(self) -> list[Socket]:
        return [self.socket] if self.monitor is None else [self.socket, self.monitor]

    def trust(self) -> None:
        if self.monitor is not None:
            self.socket.disable_monitor()
            self.monitor.close(0)
            self.monitor = None

    def close(self) -> None:
        self.trust()
        self.socket.close()


class BaseClient:
    """All that the blocking and the asyncio client share: everything but the waiting."""

    def __init__(
        self,
        snapshots: str | None = None,
        *,
        timeout_s: float = 2.0,
        key_file: KeySource | None = None,
        server_key: KeySource | None = None,
        modules: Modules = (),
    ) -> None:
        if not 0 < timeout_s < 1e6:
            raise AggregatorError("timeout_s must be a positive number of seconds.")
        self._address = sockets.snapshots_address(snapshots)
        self._timeout_s = timeout_s
        self._credentials = Credentials(key_file, server_key)
        self._modules = Registry(modules)
        self._idle: list[RequestConnection] = []
        self._pid = os.getpid()
        self._closed = False
        self._is_quiet = False

    def quietly(self) -> Self:
        """Another client like this one, whose requests are not logged. Close it too."""
        other = copy.copy(self)
        other._idle, other._is_quiet = [], True
        return other

    def close(self) -> None:
        self._closed = True
        while self._idle and os.getpid() == self._pid:
            self._idle.pop().close()

    def _request(
        self,
        op: Any,
        after: Receipts | None,
        only: Iterable[str] | None,
        detail: Detail = "full",
        at: datetime | None = None,
        since: datetime | None = None,
    ) -> bytes:
        request = Request(op=op, detail=None if detail == "full" else detail, quiet=self._is_quiet)
        request.at, request.since = zoned(at), zoned(since)
        if only is not None:
            request.only = [only] if isinstance(only, str) else list(only)
        if after is not None:
            request.after = receipts = [after] if isinstance(after, Receipt) else list(after)
            for receipt in receipts:
                hurry(receipt)
            # A little short of our own limit, so that the aggregator's reason arrives in time.
            request.timeout_s = min(self._timeout_s * 0.9, MAX_WAIT_S)
        return _encode(request)

    def _lookup_request(
        self, name: str, until: datetime | None, arguments: dict[str, Any]
    ) -> bytes:
        request = Request(op="lookup", name=name, arguments=arguments, quiet=self._is_quiet)
        try:
            request.until = zoned(until)
            return _encode(request)
        except (TypeError, ValueError) as error:
            raise BadArgument(f"A lookup's arguments are text, numbers or times: {error}") from None

    def _take(self) -> RequestConnection:
        if self._closed:
            raise AggregatorError("This client is closed.")
        if os.getpid() != self._pid:  # sockets do not survive fork
            self._idle, self._pid = [], os.getpid()
        try:
            return self._idle.pop()
        except IndexError:
            socket = sockets.new_socket(zmq.Context.instance(), zmq.DEALER, self._address)
        self._credentials.apply(socket)
        socket.rcvtimeo = math.ceil(self._timeout_s * 1000)
        connection = RequestConnection(socket, socket.get_monitor_socket(HANDSHAKE_FAILED))
        sockets.connect(socket, self._address)
        return connection

    def _send(self, connection: RequestConnection, request: bytes) -> None:
        try:
            connection.socket.send(request, NOBLOCK)
        except zmq.Again:  # libzmq has given this connection up
            self._check_handshake(connection)
            raise self._no_answer() from None

    def _poll(self, connection: RequestConnection) -> bytes | None:
        try:
            return connection.socket.recv(NOBLOCK)
        except zmq.Again:
            self._check_handshake(connection)
            return None

    def _check_handshake(self, connection: RequestConnection) -> None:
        if connection.monitor is not None:
            connection.failures += sockets.events(connection.monitor)
            if is_refusal(connection.failures):
                role = "readers (or, only to publish, its publishers)"
                raise Unavailable(
                    self._credentials.explain(connection.failures[-1], self._address, role)
                )

    def _no_answer(self) -> Unavailable:
        return Unavailable(
            f"No answer from the aggregator at {self._address} within {self._timeout_s:g} s."
            " Start it with `aggregator start` or `aggregator serve`, or check the address."
        )

    def _finish(self, connection: RequestConnection, frame: bytes) -> Reply[Raw]:
        connection.trust()
        self._idle.append(connection)
        if self._closed:
            self.close()
        try:
            reply = _decode(frame)
        except UNREADABLE:
            raise Unavailable(f"What answers at {self._address} is not an aggregator.") from None
        if reply.error:
            raise (Unavailable if reply.error.code == "timeout" else Rejected)(reply.error.message)
        return reply

    def _snapshot(self, reply: Reply[Raw], at: datetime | None, since: datetime | None) -> Snapshot:
        if (reply.at, reply.since) != (zoned(at), zoned(since)):
            raise Rejected(
                f"The aggregator at {self._address} did not answer for the moment asked. It is of"
                " an older release, which knows only the present: upgrade it."
            )
        assert reply.snapshot is not None
        return from_wire(reply.snapshot, self._modules)

    @staticmethod
    def _lookup(reply: Reply[Raw]) -> LookupResult:
        assert reply.lookup is not None
        return LookupResult.from_wire(reply.lookup)

    @staticmethod
    def _status(reply: Reply[Raw]) -> Status:
        assert reply.status is not None
        return reply.status


class SnapshotClient(BaseClient):
    """Blocks for at most `timeout_s` a call. Safe to share between threads."""

    def snapshot(
        self,
        *,
        after: Receipts | None = None,
        only: Iterable[str] | None = None,
        detail: Detail = "full",
        at: datetime | None = None,
        since: datetime | None = None,
    ) -> Snapshot:
        """`after` waits for published updates; `only` narrows it to topics and modules.

        From a journal, `at` gives a past snapshot, and `since` adds the changes since a moment.
        """
        request = self._request("snapshot", after, only, detail, at, since)
        return self._snapshot(self._ask(request), at, since)

    def lookup(self, name: str, until: datetime | None = None, /, **arguments: Any) -> LookupResult:
        """`until` is what the lookup takes for now, such as a snapshot's `taken_at`."""
        return self._lookup(self._ask(self._lookup_request(name, until, arguments)))

    def status(self) -> Status:
        return self._status(self._ask(self._request("status", None, None)))

    def confirm(self, after: Receipts) -> None:
        """Returns once the aggregator holds the updates. A key that may only publish can ask."""
        self._ask(self._request("confirm", after, None))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _ask(self, request: bytes) -> Reply[Raw]:
        connection = self._take()
        try:
            self._send(connection, request)
            frame = (
                connection.socket.recv()
                if connection.monitor is None
                else self._first_reply(connection)
            )
        except BaseException as error:
            connection.close()
            if isinstance(error, zmq.Again):
                raise self._no_answer() from None
            raise
        return self._finish(connection, frame)

    def _first_reply(self, connection: RequestConnection) -> bytes:
        deadline = time.monotonic() + self._timeout_s
        while (frame := self._poll(connection)) is None:
            left_ms = math.ceil((deadline - time.monotonic()) * 1000)
            if left_ms <= 0:
                raise self._no_answer()
            zmq.zmq_poll([(socket, zmq.POLLIN) for socket in connection.watched()], left_ms)
        return frame
