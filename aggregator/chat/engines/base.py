"""What every engine does."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

import httpx2
import msgspec
from msgspec import Struct, structs

from aggregator.chat.destination import Destination, chosen
from aggregator.chat.failures import ChatError
from aggregator.chat.settings import ENGINES, ChatSettings, key_address
from aggregator.chat.threads import Usage
from aggregator.chat.waits import Watch
from aggregator.key_store import from_variable, origin
from aggregator.prompt import Prompt
from aggregator.prompt.build import REPLY_TOKENS
from aggregator.prompt.messages import Json

LONGEST_REPLY = 16_384  # by default. Reasoning counts as reply
REASONING_ROOM = 8192  # the most that old turns give way to, for a model that reasons
LONGEST_ARGUMENTS = 1200  # characters of one call's JSON

# Our own loop tries again, with a new snapshot, and keeps the time.
SDK_OPTIONS: dict[str, Any] = {"max_retries": 0, "timeout": None}


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: str  # as the model wrote them

    def parsed(self) -> Json | None:
        """None unless they are a short JSON object."""
        if len(self.arguments) > LONGEST_ARGUMENTS:
            return None
        try:
            return msgspec.json.decode(self.arguments.strip() or "{}", type=Json)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return None


class ToolOutput(NamedTuple):
    call: ToolCall
    text: str
    is_error: bool


class Ending(NamedTuple):
    usage: Usage | None
    reason: str  # done, length, window_full, declined, filtered, or the engine's own word
    calls: Sequence[ToolCall] = ()
    messages: Sequence[Json] = ()  # the reply with its reasoning, as it goes back with the outputs


class Model(Struct, frozen=True):
    name: str
    remote: str | None = None  # the host to which a local engine would pass its questions
    chats: bool = True


class Engine(ABC):
    """Lives for one attempt. `options` has its defaults filled in."""

    client: Any
    sees_images = True
    reasons = True
    takes_tools = True  # where that is unknown, they are sent
    counts_exactly = False
    remote: str | None = None
    loaded = ""  # what the server runs, if it does not go by the name that it is asked for

    def __init__(self, options: ChatSettings, watch: Watch, key: str) -> None:
        self.options = options
        self.watch = watch
        self.kind = ENGINES[options.engine]
        self.model = options.model
        self.window = options.context_window
        self.key = key
        self.is_key_stored = bool(key) and not from_variable(self.kind.key_variable)
        if not (self.key or self.kind.local_url):
            raise ChatError("no_key", engine=self.kind.title, variable=self.kind.key_variable)
        if not re.fullmatch(r"[!-~]*", self.key):  # the HTTP library's complaint would quote it
            raise ChatError("mangled_key", variable=self.kind.key_variable)

    @abstractmethod
    def open(self) -> AbstractAsyncContextManager[object]:
        """Makes what becomes `client`."""

    @abstractmethod
    async def stream(
        self, prompt: Prompt, limit: int, rounds: Sequence[Json] = (), *, may_call: bool = True
    ) -> Ending | None:
        """None if the stream ended without the engine saying that the reply had.

        `rounds` follow the question: the messages of each ending so far, and of its outputs.
        """

    @abstractmethod
    def output_messages(self, outputs: Sequence[ToolOutput]) -> list[Json]:
        """What answers the calls of one reply."""

    def hooks(self) -> dict[str, list[Any]]:
        """For the HTTP client. On a redirect it drops only `Authorization`, and not always."""

        async def keep_key_home(request: httpx2.Request) -> None:
            if origin(str(request.url)) != origin(str(httpx2.URL(key_address(self.options)))):
                for header in ("Authorization", "X-Api-Key"):
                    request.headers.pop(header, None)

        return {"request": [keep_key_home] if self.is_key_stored else []}

    async def models(self) -> list[Model]:
        return [Model(model.id) async for model in self.client.models.list()]

    async def inspect(self) -> None:  # noqa: B027
        """Settles the model, its window and what it can do."""

    async def load(self) -> None:  # noqa: B027
        """Ahead of the question, so that the snapshot does not age meanwhile."""

    def destination(self) -> Destination:
        known = chosen(self.options)
        model, remote = self.loaded or self.model, self.remote or known.remote
        return structs.replace(known, model=model, remote=remote)

    async def count(self, prompt: Prompt, rounds: Sequence[Json] = ()) -> int:
        """For an engine that `counts_exactly`, which is sent the prompt to do so."""
        raise NotImplementedError

    def is_free(self) -> bool:
        """Whether a request certainly spends no key."""
        return False

    def least_reply(self) -> int:
        """A question that leaves less room than this is refused."""
        return self.options.reply_tokens or REPLY_TOKENS

    def reply_room(self) -> int:
        """What old turns give way to."""
        if self.options.reply_tokens or not (self.reasons and self.window):
            return self.least_reply()
        return max(REPLY_TOKENS, min(REASONING_ROOM, self.window // 3))

    def reply_room_after_lookups(self) -> int:
        """A model that reasons has done part of that by then."""
        return max(self.least_reply(), self.reply_room() // 2)

    def reply_limit(self, prompt_tokens: int) -> int:
        """Unless one is set, all that the window has left."""
        limit = self.options.reply_tokens or LONGEST_REPLY
        return min(limit, self.window - prompt_tokens) if self.window else limit

    def how_to_widen(self, needed: int) -> dict[str, Any]:
        """The fields of `does_not_fit` that give its remedy."""
        return {"raise_setting": True}

    def address(self) -> str:
        return str(self.client.base_url.netloc.decode())
