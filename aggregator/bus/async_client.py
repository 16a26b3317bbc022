"""The snapshot client for asyncio."""

import asyncio
import contextlib
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from msgspec import Raw

from aggregator.bus.client import BaseClient, Receipts, RequestConnection
from aggregator.bus.readable import on_readable
from aggregator.core.lookups import LookupResult
from aggregator.core.snapshot import Snapshot
from aggregator.core.wire import Detail, Reply, Status


class AsyncSnapshotClient(BaseClient):
    """`SnapshotClient` with coroutines. Requests may overlap, and may be cancelled."""

    async def snapshot(
        self,
        *,
        after: Receipts | None = None,
        only: Iterable[str] | None = None,
        detail: Detail = "full",
        at: datetime | None = None,
        since: datetime | None = None,
    ) -> Snapshot:
        request = self._request("snapshot", after, only, detail, at, since)
        return self._snapshot(await self._ask(request), at, since)

    async def lookup(
        self, name: str, until: datetime | None = None, /, **arguments: Any
    ) -> LookupResult:
        return self._lookup(await self._ask(self._lookup_request(name, until, arguments)))

    async def status(self) -> Status:
        return self._status(await self._ask(self._request("status", None, None)))

    async def confirm(self, after: Receipts) -> None:
        await self._ask(self._request("confirm", after, None))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        self.close()

    async def _ask(self, request: bytes) -> Reply[Raw]:
        connection = self._take()
        try:
            self._send(connection, request)
            async with asyncio.timeout(self._timeout_s):
                frame = await self._reply(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise self._no_answer() from None
            raise
        return self._finish(connection, frame)

    async def _reply(self, connection: RequestConnection) -> bytes:
        signalled = asyncio.Event()
        with contextlib.ExitStack() as stack:
            for socket in connection.watched():
                stack.callback(on_readable(socket, signalled.set))
            while (frame := self._poll(connection)) is None:
                await signalled.wait()
                signalled.clear()
        return frame
