"""The page for a demo: with the trader's own choice of engine, but threads that go when it ends."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.chat.assistant import Assistant
from aggregator.chat.threads import Threads
from aggregator.chat.web.server import chat_page
from aggregator.data_folder import data_folder
from aggregator.prompt import Texts


@contextlib.asynccontextmanager
async def demo_page(snapshots: str, banner: str) -> AsyncIterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        async with AsyncSnapshotClient(snapshots, key_file="") as client:
            assistant = Assistant(Threads(Path(folder)), client, Texts.load())
            async with chat_page(assistant, data_folder(), 0, banner=banner) as url:
                yield url
