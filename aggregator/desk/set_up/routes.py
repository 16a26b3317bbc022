"""The set-up page's routes. They are not a public interface."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Self, TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.chat.web.requests import Handler, Handlers, as_json
from aggregator.demo.page import demo_page
from aggregator.demo.tour import simulated_desk
from aggregator.desk import indicator
from aggregator.desk.set_up import accounts, plan, sources
from aggregator.desk.set_up.draft import Draft
from aggregator.desk.set_up.kinds import kinds
from aggregator.desk.set_up.overview import overview, settings_in
from aggregator.desk.set_up.recent_files import recent_files
from aggregator.desk.set_up.refusal import Refusal
from aggregator.desk.trial import try_source
from aggregator.errors import AggregatorError

MAX_BODY_BYTES = 100_000
T = TypeVar("T")


class SetUpApi:
    def __init__(self, file: Path, client: AsyncSnapshotClient) -> None:
        self._file, self._client = file, client
        self._started = settings_in(file.read_bytes(), file)
        self._saving, self._starting_demo = asyncio.Lock(), asyncio.Lock()
        self._demo_url: str | None = None
        self._running = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._running.aclose()

    def routes(self) -> list[Route]:
        handlers: Handlers = {
            ("GET", "overview"): self._overview,
            ("GET", "forms"): self._forms,
            ("GET", "source"): self._source,
            ("PUT", "source"): self._save_source,
            ("DELETE", "source"): self._remove_source,
            ("POST", "trial"): self._try,
            ("GET", "files"): lambda _: asyncio.to_thread(recent_files),
            ("PUT", "account"): self._save_account,
            ("GET", "plan"): lambda _: self._with_draft(plan.read),
            ("PUT", "plan"): self._save_plan,
            ("GET", "indicator"): lambda _: asyncio.to_thread(indicator.indicator),
            ("PUT", "indicator"): lambda _: asyncio.to_thread(indicator.install),
            ("GET", "indicator-file"): self._indicator_file,
            ("POST", "demo"): self._demo,
        }
        return [
            Route(f"/api/set-up/{path}", as_json(_refusing(handler)), methods=[method])
            for (method, path), handler in handlers.items()
        ]

    async def _with_draft(self, work: Callable[[Draft], T]) -> T:
        return await asyncio.to_thread(lambda: work(Draft(self._file)))

    async def _edit(self, work: Callable[[Draft], T]) -> T:
        async with self._saving:
            return await self._with_draft(work)

    async def _overview(self, request: Request) -> object:
        status = held = None
        with contextlib.suppress(AggregatorError):  # the page says elsewhere that it is away
            status = await self._client.status()
            held = await self._client.snapshot(only=["account"])
        found = await self._with_draft(lambda draft: overview(draft, self._started, status, held))
        return {"file": str(self._file), "zone": status and status.tz, **found}

    async def _forms(self, request: Request) -> object:
        found = await asyncio.to_thread(kinds)
        return {
            "kinds": [it.view() for it in found.values()],
            "account": list(accounts.FORM.fields.values()),
        }

    async def _source(self, request: Request) -> object:
        if id := request.query_params.get("id"):
            return await self._with_draft(lambda it: sources.filled_form(it.feeds[it.index_of(id)]))
        return await asyncio.to_thread(sources.blank_form, request.query_params.get("kind", ""))

    async def _save_source(self, request: Request) -> object:
        entered = await _body(request, sources.Entered)
        return await self._edit(lambda draft: sources.Source(draft, entered).save())

    async def _remove_source(self, request: Request) -> None:
        await self._edit(lambda draft: sources.remove(draft, request.query_params.get("id", "")))

    async def _try(self, request: Request) -> object:
        entered = await _body(request, sources.Entered)
        source = await self._with_draft(lambda draft: sources.Source(draft, entered))
        settings = await asyncio.to_thread(source.for_trial)
        return await _while_connected(request, try_source(settings, source.keys))

    async def _save_account(self, request: Request) -> None:
        entered = await _body(request, accounts.Entered)
        held = None
        with contextlib.suppress(AggregatorError):  # then no balance is known
            held = await self._client.snapshot(only=["account"])
        await self._edit(lambda draft: accounts.save(draft, entered, held))

    async def _save_plan(self, request: Request) -> None:
        entered = await _body(request, plan.Plan)
        await self._edit(lambda draft: plan.save(draft, entered))

    async def _indicator_file(self, request: Request) -> object:
        return Response(indicator.source(), media_type="application/octet-stream")

    async def _demo(self, request: Request) -> object:
        """A desk and a page of its own, so that nothing simulated reaches this desk's journal."""
        async with self._starting_demo:
            if self._demo_url is None:
                desk = await self._running.enter_async_context(simulated_desk())
                await desk.start_all()
                page = demo_page(desk.aggregator.snapshots, "simulated")
                self._demo_url = await self._running.enter_async_context(page)
        return self._demo_url


async def _body(request: Request, kind: type[T]) -> T:
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise Refusal("other", f"A form holds at most {MAX_BODY_BYTES:,} bytes.")
    return msgspec.json.decode(await request.body(), type=kind)


async def _while_connected(request: Request, work: Awaitable[object]) -> object:
    """A trial that nobody waits for must not stay logged in."""
    task, gone = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, gone], return_when=asyncio.FIRST_COMPLETED)
        return task.result() if task.done() else Response(status_code=204)
    finally:
        task.cancel()
        gone.cancel()


def _refusing(handler: Handler) -> Handler:
    async def handle(request: Request) -> object:
        try:
            return await handler(request)
        except Refusal as refusal:
            fields = {"field": refusal.field, "figures": refusal.figures}
            return JSONResponse(
                {"error": str(refusal), "kind": refusal.kind, "fields": fields}, 400
            )

    return handle
