"""Builds a question's prompt. `aggregator ask` and the chat page both come through here."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec import structs

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.chat.destination import Destination
from aggregator.chat.engines import connect
from aggregator.chat.engines.base import Engine
from aggregator.chat.failures import ChatError
from aggregator.chat.history import history
from aggregator.chat.settings import ENGINES, ChatSettings
from aggregator.chat.threads import Context, Exchange, Reply, Threads
from aggregator.chat.threads.records import Tools
from aggregator.chat.threads.store import END
from aggregator.core.lookups import lookups_of
from aggregator.core.snapshot import Snapshot
from aggregator.core.wire import Detail
from aggregator.errors import AggregatorError
from aggregator.modules.lookup import Lookup
from aggregator.modules.registry import Registry
from aggregator.prompt import Indicator, Prompt, Texts, Turn, build_prompt
from aggregator.prompt.system import live_context

MAX_RESULT_TOKENS = 16_000  # of all of one answer's lookups
LEAST_RESULT_ROOM = 1300  # a call and its result. With less, the model is given no tools


class _Fitted(NamedTuple):
    snapshot: Snapshot | None
    unavailable: str | None
    prompt: Prompt
    tokens: int


class Prepared(NamedTuple):
    prompt: Prompt
    snapshot: Snapshot | None
    previous: Snapshot | None
    context: Context
    pictured: list[Exchange]  # the earlier ones whose screenshots the prompt holds


@dataclass(frozen=True)
class Assistant:
    threads: Threads
    client: AsyncSnapshotClient
    texts: Texts
    scripting: Sequence[Indicator] | None = None
    lookups: Mapping[str, Lookup[Any]] = field(default_factory=lambda: lookups_of(Registry()))

    async def snapshot(
        self, detail: Detail = "full", at: datetime | None = None
    ) -> tuple[Snapshot | None, str | None]:
        """The snapshot, or why there is none. Nothing can stand in for a past one."""
        try:
            return await self.client.snapshot(detail=detail, at=at), None
        except AggregatorError as error:
            if at:
                raise ChatError("no_past", said=str(error)) from None
            return None, str(error)

    async def prepare(
        self,
        exchange: Exchange,
        engine: Engine,
        *,
        withheld: Collection[int] = (),
        reads_screenshots: bool = True,
        tools_refused: bool = False,
    ) -> Prepared:
        """Takes a snapshot, and fits the thread to the window."""
        destination = engine.destination()
        if exchange.screenshots and not engine.sees_images:
            raise ChatError("no_vision", model=destination.model)
        engine.watch.waiting("snapshot")
        thread = await asyncio.to_thread(
            history,
            self.threads,
            exchange,
            sees_images=engine.sees_images,
            withheld=withheld,
            reads_screenshots=reads_screenshots,
        )
        compared, previous = None, None
        if not (about := exchange.reply.about):
            found = await asyncio.to_thread(self.threads.previous, exchange.thread, exchange.id)
            compared, previous = found
        tools = _tools(engine, is_refused=tools_refused)
        snapshot, unavailable, prompt, tokens = await self._fit(
            thread.turns, exchange.reply, previous, engine, wants_tools=tools == "on"
        )
        if tools == "on" and not prompt.tools:
            tools = "no_room" if snapshot else "off"
        sent = thread.sources[prompt.dropped_turns :]
        context = Context(
            markdown=live_context(self.texts, snapshot, previous),
            snapshot_id=prompt.snapshot_id,
            unavailable=unavailable,
            language=engine.options.language,
            engine=engine.options.engine,
            model=destination.model,
            context_window=engine.window,
            estimated_tokens=tokens,
            dropped_turns=thread.older_turns + prompt.dropped_turns,
            first_exchange=sent[0].exchange.id,
            taken_at=snapshot.taken_at if snapshot else None,
            past=bool(about),
            previous_exchange=compared if snapshot and previous else None,
            layout=prompt.layout,
            address=destination.address,
            remote=destination.remote,
            screenshots_left_out=sum(source.screenshots_left_out for source in sent),
            brief=bool(snapshot and snapshot.detail == "brief"),
            tools=tools,
        )
        pictured = [source.exchange for source in sent[:-1] if source.screenshots_sent]
        return Prepared(prompt, snapshot, previous, context, pictured)

    async def read_ahead(
        self, thread: str, options: ChatSettings, shown: Destination | None = None
    ) -> bool:
        """Has the engine read the history that the next question will follow, if that is free."""
        if not can_read_ahead(options):
            return False
        async with connect(options, shown) as engine:
            if not engine.is_free():
                return False
            # The snapshot only shows where the window will begin. It is not sent.
            coming = Exchange(END, thread, datetime.now(UTC).isoformat(), "?", Reply())
            prompt = (await self.prepare(coming, engine)).prompt
            prompt = structs.replace(prompt, messages=(*prompt.history(), Turn("user", "?")))
            engine.watch.waiting("reading")
            await engine.stream(prompt, 1)
        return True

    async def _fit(
        self,
        turns: Sequence[Turn],
        reply: Reply,
        previous: Snapshot | None,
        engine: Engine,
        *,
        wants_tools: bool,
    ) -> _Fitted:
        """The snapshot's extras go before the tools do, since lookups can fetch those."""
        forms: list[tuple[Detail, bool]] = [("full", False), ("brief", False)]
        if wants_tools:
            forms = [("full", True), ("brief", True), *forms]
        alone = None
        for detail, has_tools in forms:
            engine.watch.waiting("snapshot")
            snapshot, unavailable = await self.snapshot(detail, reply.about)
            if engine.counts_exactly:
                engine.watch.waiting("connecting")
                reply.counted = True
            prompt, tokens = await self._build(
                turns, snapshot, previous, engine, has_tools=has_tools and bool(snapshot)
            )
            needed = tokens + engine.least_reply() + (LEAST_RESULT_ROOM if prompt.tools else 0)
            if not engine.window or needed <= engine.window:
                fitted = _Fitted(snapshot, unavailable, prompt, tokens)
                # The extras are not worth the exchange that the question follows.
                if not prompt.dropped_turns == len(turns) - 1 > 0:
                    return fitted
                alone = alone or fitted
            if not snapshot:
                break
        if alone:  # nothing made room for that exchange
            return alone
        sizes = {"prompt": tokens, "reply": engine.least_reply(), "window": engine.window}
        raise ChatError("does_not_fit", needed=needed, **sizes, **engine.how_to_widen(needed))

    async def _build(
        self,
        turns: Sequence[Turn],
        snapshot: Snapshot | None,
        previous: Snapshot | None,
        engine: Engine,
        *,
        has_tools: bool,
    ) -> tuple[Prompt, int]:
        """`build_prompt` does the fitting. An engine that counts exactly only corrects its size."""
        kept = engine.reply_room()
        if has_tools and engine.window:
            for_results = max(LEAST_RESULT_ROOM, min(MAX_RESULT_TOKENS, engine.window // 6))
            kept = max(kept, for_results + engine.reply_room_after_lookups())
        room = engine.window and max(1, engine.window - kept)
        size = None if engine.counts_exactly else room
        while True:
            prompt = await asyncio.to_thread(
                build_prompt,
                turns,
                snapshot,
                language=engine.options.language,
                context_window=size,
                reply_tokens=0,
                estimate="cautious" if room and not engine.counts_exactly else "flat",
                scripting=self.scripting,
                texts=self.texts,
                previous=previous,
                layout=engine.options.layout or "system",
                lookups=self.lookups.values() if has_tools else (),
            )
            tokens = (
                await engine.count(prompt) if engine.counts_exactly else prompt.estimated_tokens
            )
            if not room or tokens <= room or prompt.dropped_turns == len(turns) - 1:
                return prompt, tokens
            size = prompt.estimated_tokens - 1


def _tools(engine: Engine, *, is_refused: bool) -> Tools:
    if engine.options.no_tools:
        return "off"
    if not engine.takes_tools:
        return "unsupported"
    return "refused" if is_refused else "on"


def can_read_ahead(options: ChatSettings) -> bool:
    """With the `system` layout a new snapshot comes first, and the history is read again anyway."""
    return options.layout == "turn" and bool(options.engine and ENGINES[options.engine].local_url)
