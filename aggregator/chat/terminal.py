"""An answer in a terminal: its text on stdout, and all else on stderr."""

import asyncio
import re
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TypeVar

import click

from aggregator.chat.answering import Answer
from aggregator.chat.assistant import Assistant
from aggregator.chat.failures import WAITS, ChatError
from aggregator.chat.named_lookups import all_drawn
from aggregator.chat.saving import LAST_SAVE_S
from aggregator.chat.settings import ENGINES, ChatSettings
from aggregator.chat.threads import Call, Context, Exchange, Waiting
from aggregator.errors import AggregatorError
from aggregator.prompt.framing import absolute
from aggregator.text import duration

T = TypeVar("T")

REDRAW_S = 0.03
QUIET_S = 3  # a shorter wait is not worth a line
REMIND_S = 15
RECENT_S = 30  # an answer from an older snapshot gives its time
STORE_PATIENCE_S = 30

_NO_TOOLS = {
    "off": "the chat page's settings or --no-tools turned them off",
    "refused": "the engine refused them",
    "no_room": "the window had no room for them",
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a model must not drive the terminal


def patiently(use_store: Callable[[], T]) -> T:
    deadline = time.monotonic() + STORE_PATIENCE_S
    while True:
        try:
            return use_store()
        except ChatError as error:
            if error.kind != "store_locked" or time.monotonic() > deadline:
                raise
            click.echo(f"[{error} Waiting for it.]", err=True)


async def answer_aloud(assistant: Assistant, exchange: Exchange, options: ChatSettings) -> None:
    answer = Answer(assistant, exchange, options)
    printer = _Printer(exchange, options)
    try:
        while await answer.follow(REDRAW_S):
            printer.update()
    finally:
        answer.task.cancel()
        await asyncio.wait([answer.task])
        printer.update()
        printer.end_line()
        await asyncio.wait([answer.saver.task], timeout=LAST_SAVE_S)
    if not exchange.is_set_aside:
        await asyncio.wait([answer.saver.task], timeout=STORE_PATIENCE_S)
    printer.update()


def conclude(exchange: Exchange, flags: str) -> None:
    reply, context = exchange.reply, exchange.reply.context
    notes = _caveats(context, reply.ended_at) if context and reply.text else []
    problems = []
    for drawn in all_drawn(reply):
        click.echo(_one_line(f"[{drawn.worded()}]"), err=True)
    if reply.status not in ("complete", "cut"):
        marked = ", but later ones will not carry it" if reply.not_sent else ""
        problems.append(
            f"{reply.error or 'Stopped.'} The question is saved{marked}: ask again with {flags}"
            " --retry"
        )
    if exchange.unsaved and exchange.is_set_aside:
        notes.append("the reply is kept, and joins its thread once that can be written")
    elif exchange.unsaved:
        problems.append(f"The reply is not saved. {exchange.unsaved.worded()}")
    if context and not problems:
        if reply.usage and reply.usage.input_tokens:
            cached = f" ({reply.usage.cached_tokens:,} cached)" if reply.usage.cached_tokens else ""
            requests = f" in {reply.usage.requests} requests" if reply.usage.requests > 1 else ""
            notes.insert(0, f"{reply.usage.input_tokens:,} prompt tokens{cached}{requests}")
        if reply.failure:
            notes.append(f"the reply was cut short: {reply.failure.worded().rstrip('.')}")
        model = context.model + (f", remote at {context.remote}" if context.remote else "")
        notes = [model, *notes, f"continue with {flags}"]
    if notes:
        click.echo(_CONTROLS.sub("", f"[{'; '.join(notes)}]"), err=True)
    if problems:
        raise AggregatorError("\n".join(problems))


def _caveats(context: Context, ended_at: datetime | None) -> list[str]:
    notes = []
    if context.taken_at and ended_at:
        age_s = (ended_at - context.taken_at).total_seconds()
        if context.past or age_s > RECENT_S:
            notes.append(
                f"from the snapshot of {absolute(context.taken_at)}, {duration(age_s)} ago"
            )
    if context.brief:
        notes.append("the brief snapshot was used, since the full one did not fit")
    if context.tools in _NO_TOOLS and not context.unavailable:
        notes.append(f"no lookups, since {_NO_TOOLS[context.tools]}")
    if context.dropped_turns:
        notes.append(f"earlier turns left out: {context.dropped_turns}")
    if context.screenshots_left_out:
        notes.append(f"earlier screenshots left out: {context.screenshots_left_out}")
    return notes


def _one_line(text: str) -> str:
    return _CONTROLS.sub("", " ".join(text.split()))


def _as_typed(call: Call) -> str:
    """As `aggregator lookup` takes it."""
    pairs = (f"{name}={value}" for name, value in call.arguments.items())
    return " ".join(f'"{word}"' if " " in word else word for word in (call.name, *pairs))


class _Printer:
    """Prints what is new in an exchange."""

    def __init__(self, exchange: Exchange, options: ChatSettings) -> None:
        self._exchange = exchange
        self._engine = ENGINES[name].title if (name := options.chosen_engine()) else ""
        self._printed, self._is_in_line = 0, False
        self._calls_begun = self._calls_ended = 0
        self._warned = self._is_unsaved = False
        self._told: tuple[str, datetime, int] | None = None

    def update(self) -> None:
        reply, unsaved = self._exchange.reply, self._exchange.unsaved
        if reply.context and reply.context.unavailable and not self._warned:
            self._warned = True
            reason = reply.context.unavailable
            self._note(f"Warning: the model is told that there is no live data. {reason}")
        if reply.text.strip() and (new := reply.text[self._printed :]):
            click.echo(_CONTROLS.sub("", new), nl=False)
            self._printed, self._is_in_line = len(reply.text), not new.endswith("\n")
        self._tell_calls(reply.lookups)
        if reply.waiting:
            self._tell(reply.waiting)
        if self._is_unsaved != bool(unsaved):
            self._is_unsaved = bool(unsaved)
            self._note(f"[Not saved yet. {unsaved.worded()}]" if unsaved else "[Saved now.]")

    def end_line(self) -> None:
        if self._printed:
            click.echo()
        self._is_in_line = False

    def _tell_calls(self, calls: Sequence[Call]) -> None:
        for index, call in enumerate(calls):
            if index >= self._calls_begun:
                self._calls_begun += 1
                self._note(_one_line(f"[Lookup: {_as_typed(call)}]"))
            if index >= self._calls_ended and (call.result or call.error):
                self._calls_ended += 1
                if call.error:
                    self._note(_one_line(f"[The model is told: {call.error}]"))

    def _tell(self, waiting: Waiting) -> None:
        now = datetime.now(UTC)
        seconds = (now - waiting.since).total_seconds()
        state = (waiting.what, waiting.since, int(seconds // REMIND_S))
        if state != self._told and (seconds >= QUIET_S or waiting.until):
            self._told = state
            subject = WAITS[waiting.what].format(engine=self._engine)
            words = f"Waiting for {subject}: {duration(seconds)} so far."
            if waiting.until and waiting.until > now:
                words += f" Trying again in {(waiting.until - now).total_seconds():.0f} s."
            self._note(f"[{words}]")

    def _note(self, text: str) -> None:
        click.echo("\n" * self._is_in_line + text, err=True)
        self._is_in_line = False
