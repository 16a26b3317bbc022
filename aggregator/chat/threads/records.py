"""What a thread holds."""

import secrets
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, structs

from aggregator.chat.failures import Failure
from aggregator.chat.plots import Plot
from aggregator.core.lookups import LookupResult
from aggregator.prompt.turns import Content

# Whether the model had lookups, or why not.
Tools = Literal["on", "off", "unsupported", "refused", "no_room"]


class Context(Struct, frozen=True, kw_only=True):
    """What the model was told for one answer. Format 1 lacked the fields that have defaults."""

    markdown: str
    snapshot_id: str | None
    unavailable: str | None  # why there was no snapshot
    language: str
    engine: str
    model: str
    context_window: int | None
    estimated_tokens: int
    dropped_turns: int
    first_exchange: int  # where the window began
    taken_at: datetime | None = None
    past: bool = False
    previous_exchange: int | None = None  # whose snapshot the changes are against
    layout: str = "system"
    address: str = ""  # empty for a hosted engine's own
    remote: str | None = None  # the other machine, if a local engine's model was not on this one
    screenshots_left_out: int = 0
    brief: bool = False  # the full snapshot did not fit
    tools: Tools = "off"


class Usage(Struct, frozen=True):
    """As the engine reported it, over all requests. `input_tokens` includes the cached ones."""

    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    requests: int = 1

    def plus(self, other: "Usage") -> "Usage":
        pairs = zip(structs.astuple(self), structs.astuple(other), strict=True)
        sums: list[Any] = [b if a is None else a + (b or 0) for a, b in pairs]
        return Usage(*sums)


class Call(Struct, frozen=True):
    """A lookup that the model asked for. Until it ends it has neither a result nor an error."""

    name: str
    arguments: dict[str, str]
    result: LookupResult | None = None
    error: str | None = None  # what the model was told in place of a result
    plot: Plot | None = None  # what a drawing that names this call shows


class Waiting(Struct, frozen=True):
    what: str
    since: datetime
    until: datetime | None = None  # the next attempt, after a rate limit or an overload


class Reply(Struct, kw_only=True):
    """It is `unfinished` while it streams, and stays so if its process is killed."""

    text: str = ""
    status: Literal["unfinished", "complete", "cut", "stopped", "failed"] = "unfinished"
    error: str | None = None
    context: Context | None = None
    usage: Usage | None = None
    failure: Failure | None = None  # why it failed, or was cut
    not_sent: bool = False  # later questions do not carry this one, since it was refused
    counted: bool = False  # the engine was sent the question, if only to count its tokens
    waiting: Waiting | None = None
    ended_at: datetime | None = None
    about: datetime | None = None  # the past moment that was asked about
    lookups: tuple[Call, ...] = ()

    def results(self) -> list[LookupResult]:
        return [call.result for call in self.lookups if call.result]


class Screenshot(Struct, frozen=True):
    """Stands for one that is stored."""

    id: int
    media_type: str
    size: int  # in bytes


class Exchange(Struct):
    """A question and its reply. `question` lacks its screenshots unless it was read whole."""

    id: int
    thread: str
    asked_at: str
    question: Content
    reply: Reply
    screenshots: tuple[Screenshot, ...] = ()
    unsaved: Failure | None = None  # why the store lacks the reply's latest state
    is_set_aside: bool = False  # the ended reply is safe in a file, whatever the store does


class Summary(Struct):
    name: str
    title: str
    questions: int
    updated_at: str


def new_name() -> str:
    return f"{datetime.now().astimezone():%Y-%m-%d}-{secrets.token_hex(3)}"


def exported(exchange: Exchange) -> list[dict[str, Any]]:
    """Two turns as `aggregator prompt` reads them, with the reply's record beside its text."""
    record, at = structs.asdict(exchange.reply), exchange.asked_at
    del record["waiting"]
    return [
        {"role": "user", "content": exchange.question, "at": at, "asked_at": at},
        {"role": "assistant", "content": record.pop("text"), **record},
    ]
