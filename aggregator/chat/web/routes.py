"""What the chat page asks of its server. These routes are not a public interface."""

import asyncio
import copy
from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from msgspec import Meta, Struct, structs
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from aggregator.chat import questions
from aggregator.chat.assistant import Assistant
from aggregator.chat.destination import Destination, chosen
from aggregator.chat.failures import ChatError
from aggregator.chat.preview import preview
from aggregator.chat.settings import ChatSettings, load_settings
from aggregator.chat.threads import Exchange, new_name
from aggregator.chat.threads.store import END
from aggregator.chat.web.replies import Replies
from aggregator.chat.web.requests import Handlers, as_json, failure_view, number, thread_name, until
from aggregator.chat.web.setup import Setup
from aggregator.chat.web.views import View, question_view, reply_view

REDRAW_S = 0.08
LOOK_AGAIN_S = 0.4  # at a reply that another process is writing, or that is not yet stored
PAGE_SIZE = 20

Name = Annotated[str, Meta(max_length=300)]
_State = tuple[Exchange, bool, bool]  # and whether it is streaming, and whether elsewhere


class _View(Struct, kw_only=True):
    """What a page has on show."""

    shown: Destination
    thread: str | None = None
    language: str = ""


class _Draft(_View, kw_only=True):
    text: str = ""
    screenshots: Annotated[int, Meta(ge=0, le=questions.MAX_IMAGES)] = 0


class _Question(_View, kw_only=True):
    id: Annotated[str, Meta(min_length=1, max_length=300)]  # the same when a Send is repeated
    text: str = ""
    images: list[bytes] = []
    image_names: list[Name] = []
    retry: bool = False
    last: int | None = None  # the last exchange that the page has seen


class Api:
    def __init__(self, assistant: Assistant, setup: Setup) -> None:
        self._assistant, self._threads = assistant, assistant.threads
        self._setup = setup
        self._asking = asyncio.Lock()
        self.replies = Replies(assistant)

    def routes(self) -> list[Route]:
        handlers: Handlers = {
            **self._setup.handlers(self.replies.closing),
            ("POST", "context"): until(self.replies.closing, self._context),
            ("GET", "threads"): self._summaries,
            ("GET", "exchanges"): self._exchanges,
            ("GET", "screenshot"): self._screenshot,
            ("DELETE", "thread"): self._delete,
            ("POST", "ask"): self._ask,
            ("POST", "read-ahead"): self._read_ahead,
            ("GET", "reply"): self._follow,
            ("DELETE", "reply"): self._stop,
        }
        return [
            Route(f"/api/{path}", as_json(handler), methods=[method])
            for (method, path), handler in handlers.items()
        ]

    async def _context(self, request: Request) -> object:
        draft = msgspec.json.decode(await request.body(), type=_Draft)
        name, text = draft.thread or new_name(), draft.text[: questions.MAX_CHARACTERS]
        found = await preview(
            self._assistant, name, text, draft.screenshots, self._options(draft), draft.shown
        )
        return {**structs.asdict(found), "failure": found.failure and failure_view(found.failure)}

    async def _summaries(self, request: Request) -> object:
        return await asyncio.to_thread(self._threads.summaries)

    async def _exchanges(self, request: Request) -> object:
        name, before = thread_name(request), number(request, "before", END)
        found = await asyncio.to_thread(self._threads.page, name, PAGE_SIZE + 1, before)
        if not found and before == END:
            raise ChatError("thread_gone", thread=name)
        states = [await self._state(exchange) for exchange in found[-PAGE_SIZE:]]
        views = await asyncio.to_thread(self._views, states)
        return {"exchanges": views, "more": len(found) > PAGE_SIZE}

    async def _screenshot(self, request: Request) -> object:
        media_type, data = await asyncio.to_thread(self._threads.screenshot, number(request, "id"))
        return Response(data, media_type=media_type)

    async def _delete(self, request: Request) -> object:
        async with self._asking:
            await self._stop(request)
            return await asyncio.to_thread(self._threads.delete, thread_name(request))

    async def _ask(self, request: Request) -> object:
        asked = msgspec.json.decode(await request.body(), type=_Question)
        async with self._asking:  # the two halves of a double click
            if name := await asyncio.to_thread(self._threads.thread_of, asked.id):
                return name
            options, name = self._options(asked), asked.thread or new_name()
            if asked.shown.choice() != chosen(options).choice():
                raise ChatError("engine_changed")
            await self.replies.settle(name)
            if answer := self.replies.latest(name):
                unsaved = answer.task.done() and answer.exchange.unsaved
                raise ChatError(unsaved.kind, **unsaved.fields) if unsaved else ChatError("busy")
            content = None
            if not asked.retry:
                files = zip(asked.images, _file_names(asked), strict=False)
                content = questions.question(asked.text, questions.screenshots(files))
            exchange = await asyncio.to_thread(
                self._threads.add, name, content, last=asked.last, request=asked.id, claim=True
            )
            self.replies.start(exchange, options, asked.shown)
            return name

    async def _read_ahead(self, request: Request) -> object:
        asked = msgspec.json.decode(await request.body(), type=_View)
        options, name = self._options(asked), asked.thread or new_name()
        end = await asyncio.to_thread(self._threads.page, name, 1)
        name, last = (name, end[0].id) if end else ("-", 0)
        return self.replies.read_ahead(name, last, options, asked.shown)

    async def _follow(self, request: Request) -> object:
        """The reply so far, whole, on a new line each time that it changes."""
        name = thread_name(request)
        answer = self.replies.latest(name)
        end = [] if answer else await asyncio.to_thread(self._threads.page, name, 1)

        async def states() -> AsyncIterator[_State]:
            if answer:
                while await answer.follow(REDRAW_S):
                    yield answer.exchange, True, False
                await asyncio.wait([answer.saver.task], timeout=LOOK_AGAIN_S)
                while not (answer.saver.task.done() or self.replies.closing.is_set()):
                    yield answer.exchange, False, False
                    await asyncio.wait([answer.saver.task], timeout=LOOK_AGAIN_S)
                yield answer.exchange, False, False
            elif end:
                exchange, is_open = end[0], True
                while is_open and not self.replies.closing.is_set():
                    is_open = self._threads.is_answering(exchange)
                    found = await asyncio.to_thread(self._threads.page, name, 1, exchange.id + 1)
                    if not found or found[0].id != exchange.id:  # a retry has replaced it
                        return
                    exchange, is_open = found[0], is_open and found[0].reply.status == "unfinished"
                    yield exchange, is_open, is_open
                    await asyncio.sleep(LOOK_AGAIN_S if is_open else 0)

        async def lines() -> AsyncIterator[bytes]:
            shown = None
            async for exchange, streaming, elsewhere in states():
                if shown != (state := (_frozen(exchange), streaming)):
                    shown = state
                    view = await asyncio.to_thread(self._reply_view, *state, elsewhere)
                    yield msgspec.json.encode(view) + b"\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    async def _stop(self, request: Request) -> None:
        await self.replies.stop(thread_name(request))

    def _options(self, asked: _View) -> ChatSettings:
        given = ChatSettings(language=asked.language, no_tools=self._setup.no_tools)
        return load_settings(self._setup.folder).overridden(given)

    async def _state(self, stored: Exchange) -> _State:
        if answer := self.replies.answers.get(stored.id):  # it knows more than the store
            return _frozen(answer.exchange), not answer.task.done(), False
        if self._threads.is_answering(stored):
            return stored, True, True
        if stored.reply.status == "unfinished":  # it may have ended since it was read
            again = await asyncio.to_thread(self._threads.page, stored.thread, 1, stored.id + 1)
            stored = next((it for it in again if it.id == stored.id), stored)
        return stored, False, False

    def _views(self, states: list[_State]) -> list[View]:
        return [question_view(state[0]) | self._reply_view(*state) for state in states]

    def _reply_view(self, exchange: Exchange, streaming: bool, elsewhere: bool) -> View:
        snapshots = (None, None) if streaming else self.replies.snapshots(exchange)
        return reply_view(exchange, snapshots, streaming, elsewhere)


def _file_names(asked: _Question) -> list[str]:
    numbered = [f"Screenshot {index + 1}" for index in range(len(asked.images))]
    return asked.image_names + numbered[len(asked.image_names) :]


def _frozen(exchange: Exchange) -> Exchange:
    return structs.replace(exchange, reply=copy.copy(exchange.reply))
