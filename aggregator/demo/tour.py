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


@contextlib.asynccontextmanager
async def tour(show: Callable[[str], None]) -> AsyncIterator[Aggregator]:
    """Gives the tour, then keeps the simulated desk running for the length of the block."""
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        aggregator, client = await stack.enter_async_context(own_desk(Path(folder, "journal")))

        def start(module: str) -> subprocess.Popen[bytes]:
            return stack.enter_context(child_process(simulate, module, aggregator.updates))

        async def until(condition: Callable[[Snapshot], bool]) -> None:
            for _ in range(PATIENCE_S * 10):
                if condition(await client.snapshot()):
                    return
                await asyncio.sleep(0.1)
            raise AggregatorError("The demo's publishers were not heard. Is loopback blocked?")

        show("=== 1. Nothing has published yet. All data in this demo is simulated. ===\n")
        show((await client.snapshot()).markdown)

        publishers = {module: start(module) for module in SIMULATED}
        topics = len(SIMULATED) + len(other_accounts(datetime.now(UTC)))
        await until(lambda snapshot: len(snapshot.topics) == topics)
        show("=== 2. Six modules publish, each from a process of its own. ===\n")
        show((await client.snapshot()).markdown)

        show("=== 3. The chart's process is killed. Three missed heartbeats later: ===\n")
        publishers["chart"].kill()
        await until(lambda snapshot: snapshot.topics["chart"].publisher == "silent")
        show((await client.snapshot(only=["chart"])).markdown)

        start("chart")
        await until(lambda snapshot: snapshot.topics["chart"].publisher == "connected")
        yield aggregator
