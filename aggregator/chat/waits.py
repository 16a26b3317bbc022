"""What an engine is being waited for, since when, and for how long at most."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from msgspec import structs

from aggregator.chat.failures import ChatError
from aggregator.chat.questions import storable
from aggregator.chat.settings import ENGINES, MAX_TEXT, ChatSettings
from aggregator.chat.threads import Reply, Waiting

# Seconds without a sign of life. A processor can take minutes over a prompt, and a hosted model
# may send nothing while it thinks.
LOCAL_PATIENCE_S = {
    "connecting": 30,
    "loading": 600,
    "reading": 600,
    "thinking": 120,
    "writing": 120,
}
HOSTED_PATIENCE_S = {
    "connecting": 30,
    "loading": 180,
    "reading": 180,
    "thinking": 300,
    "writing": 60,
}
STALLED_S = 5  # a pause in the writing that is worth telling


class Watch:
    """Listens to an engine, and keeps `reply` up to date. Each report is a sign of life."""

    def __init__(self, options: ChatSettings, reply: Reply | None = None) -> None:
        self.reply = reply or Reply()
        self._kind = ENGINES[options.engine]
        self._timeout_s = options.timeout_s
        self._what, self._heard = "connecting", time.monotonic()
        self._timeout: asyncio.Timeout | None = None

    def patience_s(self, what: str) -> float:
        defaults = LOCAL_PATIENCE_S if self._kind.local_url else HOSTED_PATIENCE_S
        return self._timeout_s or defaults[what]

    @contextlib.asynccontextmanager
    async def timing(self) -> AsyncIterator[None]:
        """Ends the block when the engine has been silent for too long."""
        try:
            async with asyncio.timeout(None) as timeout:
                self._timeout = timeout
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            seconds = self.patience_s(self._what)
            raise ChatError(
                "timeout", engine=self._kind.title, waiting=self._what, seconds=seconds
            ) from None
        finally:
            self._timeout = None

    def waiting(self, what: str) -> None:
        self._alive(what)
        shown = self.reply.waiting
        # Asking a loading engine whether it is ready is part of that wait.
        if not (shown and (shown.what == what or (shown.what, what) == ("loading", "connecting"))):
            self.reply.waiting = Waiting(what, datetime.now(UTC))

    def write(self, text: str) -> None:
        self.reply.text += storable(text)
        if self.reply.text.strip():
            self._alive("writing")
            self.reply.waiting = None

    def new_paragraph(self) -> None:
        """Between what the model writes before a call and after it."""
        if self.reply.text.strip() and not self.reply.text.endswith("\n\n"):
            self.reply.text += "\n\n"

    def answered_by(self, model: object) -> None:
        """A server may answer with another model than the one that it was asked for."""
        if isinstance(model, str) and model and (context := self.reply.context):
            self.reply.context = structs.replace(context, model=storable(model)[:MAX_TEXT])

    def notice_stall(self) -> None:
        silent_s = time.monotonic() - self._heard
        if self._timeout and not self.reply.waiting and silent_s > STALLED_S:
            since = datetime.now(UTC) - timedelta(seconds=silent_s)
            self.reply.waiting = Waiting(self._what, since)

    async def pause(self, what: str, seconds: float) -> None:
        now, shown = datetime.now(UTC), self.reply.waiting
        since = shown.since if shown and shown.what == what else now
        self.reply.waiting = Waiting(what, since, now + timedelta(seconds=seconds))
        await asyncio.sleep(seconds)

    def _alive(self, what: str) -> None:
        self._what, self._heard = what, time.monotonic()
        if self._timeout and not self._timeout.expired():
            now = asyncio.get_running_loop().time()
            # These are not the engine's to give, and their client has a limit of its own.
            is_ours = what in ("snapshot", "lookup")
            self._timeout.reschedule(None if is_ours else now + self.patience_s(what))
