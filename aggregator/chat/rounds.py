"""The requests of one answer: the model calls lookups, reads their results, and is asked again."""

from collections.abc import Sequence

import msgspec
from msgspec import structs

from aggregator.chat.assistant import LEAST_RESULT_ROOM, MAX_RESULT_TOKENS, Assistant, Prepared
from aggregator.chat.engines.base import Ending, Engine, ToolCall, ToolOutput
from aggregator.chat.failures import ChatError
from aggregator.chat.plots import plot_of
from aggregator.chat.questions import storable
from aggregator.chat.threads import Call, Reply
from aggregator.core.lookups import LookupResult, checked_call
from aggregator.errors import AggregatorError, BadArgument, Rejected
from aggregator.prompt import estimate_tokens
from aggregator.prompt.framing import absolute
from aggregator.prompt.messages import Json
from aggregator.text import plain

MAX_CALLS = 12
MAX_ROUNDS = 6  # of calls. Each sends the whole prompt again
CALL_TOKENS = 32  # what a chat template wraps around a call and its result
SMALLEST_RESULT = 150  # with less room than this, another call is of no use
SMALLEST_REPLY = 64
MAX_NAME = 64

NO_MORE = "No more lookups can be made. Answer now, and say what you could not look up."


class Rounds:
    """It outlives a failed request, so that the next one goes on from the same snapshot."""

    def __init__(self, assistant: Assistant, prepared: Prepared, reply: Reply) -> None:
        self._assistant, self._prepared, self._reply = assistant, prepared, reply
        self.done = 0
        self.text_start = 0  # where the text of the latest request begins in the reply
        self.tokens = prepared.context.estimated_tokens  # of the next request
        self.limit = 0  # of the latest request's reply
        self._messages: list[Json] = []  # after the question, in the engine's own form
        self._result_tokens = 0
        self._may_call = True

    async def finish(self, engine: Engine) -> Ending:
        """The ending of the last request. It has calls if the model would not stop making them."""
        prompt, reply = self._prepared.prompt, self._reply
        while True:
            if self.done:
                await self._check_fit(engine)
            self.limit = engine.reply_limit(self.tokens)
            engine.watch.waiting("reading")
            ending = await engine.stream(
                prompt, self.limit, self._messages, may_call=self._may_call
            )
            if ending is None:
                said = "it never said that it had finished"
                raise ChatError("broke_off", engine=engine.kind.title, said=said)
            if ending.usage:
                reply.usage = reply.usage.plus(ending.usage) if reply.usage else ending.usage
            if not (ending.calls and ending.reason == "done" and prompt.tools and self._may_call):
                return ending
            engine.watch.new_paragraph()
            self.text_start = len(reply.text)
            self.tokens += _written_tokens(ending) + CALL_TOKENS * len(ending.calls)
            outputs = await self._run(ending.calls, engine)
            self._messages += [*ending.messages, *engine.output_messages(outputs)]

    async def _check_fit(self, engine: Engine) -> None:
        if engine.counts_exactly:
            engine.watch.waiting("connecting")
            self.tokens = await engine.count(self._prepared.prompt, self._messages)
        if engine.window and self.tokens + SMALLEST_REPLY > engine.window:
            raise ChatError("window_full")  # some engines would cut the prompt silently

    async def _run(self, calls: Sequence[ToolCall], engine: Engine) -> list[ToolOutput]:
        outputs = []
        for call in calls:
            if len(self._reply.lookups) < MAX_CALLS:
                output = await self._call(call, engine)
            else:
                output = ToolOutput(call, f"Not run: the limit is {MAX_CALLS} lookups.", True)
            tokens = estimate_tokens(output.text, "cautious")
            self.tokens += tokens
            self._result_tokens += tokens
            outputs.append(output)
        self.done += 1
        self._may_call = (
            self.done < MAX_ROUNDS
            and len(self._reply.lookups) < MAX_CALLS
            and self._room(engine) >= SMALLEST_RESULT
        )
        if not self._may_call:  # in words too, since not every engine can forbid a call
            outputs[-1] = outputs[-1]._replace(text=f"{outputs[-1].text}\n{NO_MORE}")
            self.tokens += estimate_tokens(NO_MORE, "cautious")
        return outputs

    async def _call(self, asked: ToolCall, engine: Engine) -> ToolOutput:
        earlier = self._reply.lookups
        call = Call(storable(asked.name)[:MAX_NAME], _as_text(asked.parsed() or {}))
        self._reply.lookups = (*earlier, call)
        engine.watch.waiting("lookup")
        try:
            result = await self._look_up(asked)
            self._check_room(result, engine)
        except AggregatorError as error:
            self._reply.lookups = (*earlier, structs.replace(call, error=str(error)))
            return ToolOutput(asked, str(error), True)
        done = Call(result.name, result.arguments, result, plot=plot_of(result))
        self._reply.lookups = (*earlier, done)
        return ToolOutput(asked, result.markdown, False)

    async def _look_up(self, asked: ToolCall) -> LookupResult:
        snapshot, given = self._prepared.snapshot, asked.parsed()
        assert snapshot  # or the model would have no tools
        if given is None:
            raise BadArgument(
                'The arguments must be one short JSON object, as in {"name": "text"}. These are'
                f" not: {plain(storable(asked.arguments), 200)}"
            )
        lookup, arguments = checked_call(self._assistant.lookups, storable(asked.name), given)
        if (
            snapshot.past
            and "at" in lookup.arguments
            and arguments.get("at", "now").lower() == "now"
        ):
            arguments["at"] = snapshot.taken_at.isoformat()  # or it would give the present
        if any((it.name, it.arguments) == (lookup.name, arguments) for it in self._reply.results()):
            raise Rejected("You have made this call already. Use its result.")
        result = await self._assistant.client.lookup(lookup.name, snapshot.taken_at, **arguments)
        if not snapshot.past:
            return result
        # A result tells when its figures are later, but not that its ages and conditions are.
        note = (
            f"Looked up at {absolute(result.at)}, after the moment asked about"
            f" ({absolute(snapshot.taken_at)}). Only what is dated at or before that moment was"
            " known then.\n"
        )
        return structs.replace(result, markdown=result.markdown + note)

    def _check_room(self, result: LookupResult, engine: Engine) -> None:
        tokens, room = estimate_tokens(result.markdown, "cautious"), max(0, self._room(engine))
        if tokens > room:
            raise Rejected(
                f"There is no room for this result: it takes {tokens:,} tokens, and {room:,} are"
                " left. Narrow the arguments, or say that it did not fit."
            )

    def _room(self, engine: Engine) -> int:
        """For further results."""
        room = MAX_RESULT_TOKENS - self._result_tokens
        if not engine.window:
            return room
        spare = engine.window - self._prepared.context.estimated_tokens - LEAST_RESULT_ROOM
        for_reply = min(engine.reply_room_after_lookups(), spare)
        return min(room, engine.window - self.tokens - for_reply)


def _written_tokens(ending: Ending) -> int:
    if ending.usage and ending.usage.output_tokens:
        return ending.usage.output_tokens
    return estimate_tokens(str(ending.messages), "cautious")


def _as_text(arguments: Json) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for name, value in arguments.items()
    }
