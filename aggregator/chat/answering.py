"""One answer, from its stored question to its stored reply."""

import asyncio
import re
import time
import traceback
from datetime import UTC, datetime
from pathlib import Path

from aggregator.chat.assistant import Assistant
from aggregator.chat.destination import Destination
from aggregator.chat.engines import connect
from aggregator.chat.engines.base import Ending, Engine
from aggregator.chat.failures import ChatError
from aggregator.chat.rounds import Rounds
from aggregator.chat.saving import Saver
from aggregator.chat.settings import ChatSettings
from aggregator.chat.threads import Exchange, Waiting
from aggregator.chat.waits import Watch
from aggregator.core.snapshot import Snapshot

ATTEMPTS = 3
PAUSE_S = 1.0  # before the second attempt, and twice as long before the third
LONGEST_PAUSE_S = 60  # an engine that asks for more is not waited for

# Failures that may pass, and what is waited for meanwhile. A hang is not one: it has had its time.
_PASSING = {
    "rate_limit": "rate_limit",
    "overloaded": "overloaded",
    "loading": "loading",
    "broke_off": "connecting",
    "store_locked": "store",
}
# The question itself may be the cause, so to send it again could fail every later one too.
_REFUSALS = {
    *("refused", "declined", "filtered", "engine_changed"),
    *("too_long", "too_large", "does_not_fit", "no_vision", "no_past"),
}
# How engines fail on an image that they cannot decode. Their words seldom say so.
_IMAGE_FAULTS = {"refused", "too_large", "engine_failed", "broke_off"}


class Answer:
    """Streams into the exchange's reply. Cancel `task` to stop; `saver` outlives it if need be."""

    def __init__(
        self,
        assistant: Assistant,
        exchange: Exchange,
        options: ChatSettings,
        shown: Destination | None = None,
    ) -> None:
        self.exchange, self.options, self._shown = exchange, options, shown
        self._pictured: list[Exchange] = []  # whose earlier screenshots the last request held
        self._withheld: set[int] = set()
        self._sent_tools = self._tools_refused = False
        self._rounds: Rounds | None = None
        self.previous: Snapshot | None = None  # what its changes are against
        self._assistant = assistant
        self._watch: Watch | None = None
        exchange.reply.waiting = Waiting("starting", datetime.now(UTC))
        self.saver = Saver(assistant.threads, exchange)
        self.task = asyncio.create_task(self._run())
        self.task.add_done_callback(self._end)  # which runs even if the task never began

    async def follow(self, seconds: float) -> bool:
        """Waits that long at most, and says whether the reply goes on."""
        await asyncio.wait([self.task], timeout=seconds)
        if self._watch:
            self._watch.notice_stall()
        return not self.task.done()

    async def ended(self) -> None:
        """Waits for the reply's end, and for one try at storing it."""
        await self.saver.tried_last.wait()

    def _end(self, task: asyncio.Task[None]) -> None:
        reply = self.exchange.reply
        if reply.status == "unfinished":
            reply.status = "stopped"
        reply.waiting, reply.ended_at = None, datetime.now(UTC)
        self.saver.end()

    async def _run(self) -> None:
        reply = self.exchange.reply
        try:
            error = await self._answer()
            reply.status = "cut" if error else "complete"
        except ChatError as failed:
            error, reply.status = failed, "failed"
        except Exception as ours:
            place = traceback.extract_tb(ours.__traceback__)[-1]  # its text could hold a key
            said = f"{type(ours).__name__} at {Path(place.filename).name}:{place.lineno}"
            error, reply.status = ChatError("internal", said=said), "failed"
        if error:
            reply.failure = error.failure
            reply.error = str(error) if reply.status == "failed" else None
            is_unwanted = error.kind in ("declined", "filtered")
            has_begun = bool(reply.text.strip() or reply.lookups) and not is_unwanted
            # llama.cpp refuses an image that it cannot read with a server error.
            is_for_an_image = error.kind == "engine_failed" and bool(self.exchange.screenshots)
            reply.not_sent = (error.kind in _REFUSALS or is_for_an_image) and not has_begun

    async def _answer(self) -> ChatError | None:
        """Why the reply was cut, if it was. No tool or earlier screenshot fails a question."""
        reply = self.exchange.reply
        while True:
            try:
                return await self._attempts()
            except ChatError as error:
                if reply.text.strip() or reply.lookups:
                    raise
                if self._sent_tools and _may_be_for_tools(error):
                    self._tools_refused = True
                elif error.kind in _IMAGE_FAULTS and self._pictured:
                    engine = self.options.chosen_engine()
                    untried = [it for it in self._pictured if not _has_read(engine, it)]
                    self._withheld.update(it.id for it in untried or self._pictured)
                    self._tools_refused = False  # to go without them did not help
                else:
                    raise
                reply.text = ""

    async def _attempts(self) -> ChatError | None:
        options, reply = self.options.with_defaults(), self.exchange.reply
        self._watch = watch = Watch(options, reply)
        loaded_by = time.monotonic() + watch.patience_s("loading")
        pauses = iter(PAUSE_S * 2**number for number in range(ATTEMPTS - 1))
        while True:
            try:
                return await self._attempt(options, watch)
            except ChatError as error:
                if error.kind not in _PASSING or self._latest_text():
                    raise
                is_loading = error.kind == "loading" and time.monotonic() < loaded_by
                pause = PAUSE_S if is_loading else next(pauses, None)
                asked = error.failure.fields.get("retry_after_s")
                if pause is None or (pause := float(asked or pause)) > LONGEST_PAUSE_S:
                    raise
                if not reply.lookups:
                    reply.text = ""
                await watch.pause(_PASSING[error.kind], pause)

    async def _attempt(self, options: ChatSettings, watch: Watch) -> ChatError | None:
        self._pictured, self._sent_tools = [], False
        async with connect(options, self._shown, watch) as engine:
            # Only now, since a local engine may have spent a while loading its model.
            if not (self._rounds and self._rounds.done):
                self._rounds = await self._begin(engine)
            rounds = self._rounds
            ending = await rounds.finish(engine)
        is_window = rounds.limit != options.reply_tokens and (
            rounds.tokens + rounds.limit == engine.window
        )
        cause = _cause(ending, engine.kind.title, rounds.limit, is_window=is_window)
        if not self._latest_text() or ending.reason in ("declined", "filtered"):
            raise cause or ChatError("no_answer")
        return cause

    async def _begin(self, engine: Engine) -> Rounds:
        reply = self.exchange.reply
        prepared = await self._assistant.prepare(
            self.exchange, engine, withheld=self._withheld, tools_refused=self._tools_refused
        )
        reply.context, self.saver.snapshot = prepared.context, prepared.snapshot
        self.previous, self._pictured = prepared.previous, prepared.pictured
        self._sent_tools = bool(prepared.prompt.tools)
        return Rounds(self._assistant, prepared, reply)

    def _latest_text(self) -> str:
        """What the model has written since its last lookup."""
        return self.exchange.reply.text[self._rounds.text_start if self._rounds else 0 :].strip()


def _may_be_for_tools(error: ChatError) -> bool:
    """Servers share no way to say that they take none. Some fail, or find no such route."""
    if error.kind in ("refused", "too_long"):
        return True
    names_them = re.search(r"tool|function", str(error.failure.fields.get("said")), re.IGNORECASE)
    return error.kind in ("engine_failed", "unknown_model") and bool(names_them)


def _has_read(engine: str, exchange: Exchange) -> bool:
    reply = exchange.reply
    return bool(reply.text.strip() and reply.context and reply.context.engine == engine)


def _cause(ending: Ending, engine: str, limit: int, *, is_window: bool) -> ChatError | None:
    match ending.reason:
        case "done":
            return ChatError("lookup_limit") if ending.calls else None
        case "length":
            return ChatError("window_full" if is_window else "reply_limit", limit=limit)
        case "window_full" | "declined" | "filtered":
            return ChatError(ending.reason, engine=engine)
    return ChatError("ended_early", engine=engine, said=ending.reason)
