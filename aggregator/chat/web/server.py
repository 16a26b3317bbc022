"""Serves the chat page on loopback."""

import asyncio
import contextlib
import mimetypes
import secrets
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import ClassVar

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from uvicorn.protocols.http.h11_impl import H11Protocol

from aggregator.chat.assistant import Assistant
from aggregator.chat.web.desk.routes import DeskApi
from aggregator.chat.web.guard import Guard
from aggregator.chat.web.launch_codes import LaunchCodes
from aggregator.chat.web.port import listen
from aggregator.chat.web.routes import Api
from aggregator.chat.web.setup import Setup

# On Windows the loop fails beyond 512 sockets, and a shell elsewhere may allow 256 files.
MAX_CONNECTIONS = 100
ACCEPTED_AT_ONCE = 32


class _Connection(H11Protocol):
    """Past the limit, the oldest connection that awaits no answer makes way: this one, at worst."""

    _open: ClassVar[list["_Connection"]] = []

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._open[:] = [it for it in (*self._open, self) if not it.transport.is_closing()]
        if len(self._open) > MAX_CONNECTIONS:
            idle = (it for it in self._open if it.cycle is None or it.cycle.response_complete)
            next(idle).transport.abort()


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the command's


def _code_route(token: str) -> Route:
    codes = LaunchCodes(token)

    async def redeem(request: Request) -> JSONResponse:
        return JSONResponse(codes.redeem(request.headers.get("launch-code", "")))

    return Route("/token", redeem, methods=["POST"])


@contextlib.asynccontextmanager
async def chat_page(
    assistant: Assistant,
    settings_folder: Path,
    port: int,
    *,
    banner: str | None = None,
    no_tools: bool = False,
    set_up_routes: Sequence[Route] = (),
) -> AsyncIterator[str]:
    """Serves for the length of the block, and gives the address to open. Port 0 is any free one."""
    listener = listen(port, "--port")
    port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may call it plain text
    api = Api(assistant, Setup(settings_folder, banner, no_tools, bool(set_up_routes)))
    desk = DeskApi(assistant.client.quietly(), api.replies.closing)
    files = StaticFiles(directory=Path(__file__).with_name("page"), html=True)
    routes = [*api.routes(), *desk.routes(), *set_up_routes, _code_route(token), Mount("/", files)]
    config = uvicorn.Config(
        Guard(Starlette(routes=routes), port, token),
        http=_Connection,
        backlog=ACCEPTED_AT_ONCE,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://127.0.0.1:{port}/#token={token}"  # a fragment is in no request or log
    finally:
        server.should_exit = True
        await api.replies.close()
        await serving
        await desk.close()
