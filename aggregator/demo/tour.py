"""What `aggregator demo` shows: blank, full, and with a publisher killed."""

import asyncio
import contextlib
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime
from pathlib import Path

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.bus.server import Aggregator
from aggregator.children import child_process
from aggregator.core.snapshot import Snapshot
from aggregator.demo.market import SIMULATED, other_accounts, simulate
from aggregator.errors import AggregatorError

FREE_PORT = "tcp://127.0.0.1:*"
PATIENCE_S = 60


@contextlib.asynccontextmanager
async def own_desk(
    journal: Path | None = None,
) -> AsyncIterator[tuple[Aggregator, AsyncSnapshotClient]]:
    """Its own ports and no keys, whatever the environment says: it must never feed a real desk."""
    async with (
        Aggregator(FREE_PORT, FREE_PORT, key_file="", journal=journal) as aggregator,
        AsyncSnapshotClient(aggregator.snapshots, timeout_s=PATIENCE_S, key_file="") as client,
    ):
        yield aggregator, client


class SimulatedDesk:
    """An aggregator with a journal, and a process for each simulated module."""

    def __init__(
        self, aggregator: Aggregator, client: AsyncSnapshotClient, stack: contextlib.AsyncExitStack
    ) -> None:
        self.aggregator, self.client, self._stack = aggregator, client, stack

    def start(self, module: str) -> subprocess.Popen[bytes]:
        return self._stack.enter_context(child_process(simulate, module, self.aggregator.updates))

    async def start_all(self) -> dict[str, subprocess.Popen[bytes]]:
        publishers = {module: self.start(module) for module in SIMULATED}
        topics = len(SIMULATED) + len(other_accounts(datetime.now(UTC)))
        await self.until(lambda snapshot: len(snapshot.topics) == topics)
        return publishers

    async def until(self, condition: Callable[[Snapshot], bool]) -> None:
        for _ in range(PATIENCE_S * 10):
            if condition(await self.client.snapshot()):
                return
            await asyncio.sleep(0.1)
        raise AggregatorError("The demo's publishers were not heard. Is loopback blocked?")


@contextlib.asynccontextmanager
async def simulated_desk() -> AsyncIterator[SimulatedDesk]:
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        aggregator, client = await stack.enter_async_context(own_desk(Path(folder, "journal")))
        yield SimulatedDesk(aggregator, client, stack)


@contextlib.asynccontextmanager
async def tour(show: Callable[[str], None]) -> AsyncIterator[Aggregator]:
    """Gives the tour, then keeps the simulated desk running for the length of the block."""
    async with simulated_desk() as desk:
        show("=== 1. Nothing has published yet. All data in this demo is simulated. ===\n")
        show((await desk.client.snapshot()).markdown)

        publishers = await desk.start_all()
        show("=== 2. Six modules publish, each from a process of its own. ===\n")
        show((await desk.client.snapshot()).markdown)

        show("=== 3. The chart's process is killed. Three missed heartbeats later: ===\n")
        publishers["chart"].kill()
        await desk.until(lambda snapshot: snapshot.topics["chart"].publisher == "silent")
        show((await desk.client.snapshot(only=["chart"])).markdown)

        desk.start("chart")
        await desk.until(lambda snapshot: snapshot.topics["chart"].publisher == "connected")
        yield desk.aggregator
