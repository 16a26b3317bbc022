"""The set-up page's routes. They are not a public interface."""

from pathlib import Path
from typing import Self

from starlette.routing import Route

from aggregator.bus.async_client import AsyncSnapshotClient


class SetUpApi:
    def __init__(self, file: Path, client: AsyncSnapshotClient) -> None:
        self._file, self._client = file, client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass

    def routes(self) -> list[Route]:
        return []
