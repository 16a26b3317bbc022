"""Any server that speaks OpenAI's Chat Completions API."""

import contextlib
import secrets
from collections.abc import Sequence
from typing import Any

from openai import APIStatusError, AsyncOpenAI, DefaultAsyncHttpxClient

from aggregator.chat.engines.base import SDK_OPTIONS, Ending, Engine, ToolCall, ToolOutput
from aggregator.chat.failures import ChatError
from aggregator.chat.threads import Usage
from aggregator.prompt import Prompt
from aggregator.prompt.messages import Json

# The `owned_by` that gives away a server which would cut a long prompt without a word.
_TRUNCATING = {"library": "ollama", "organization_owner": "lmstudio"}
_REASONS = {"stop": "done", "tool_calls": "done", "content_filter": "filtered"}
_THOUGHTS = ("reasoning_content", "reasoning")  # as llama.cpp and LM Studio name them


class OpenAI(Engine):
    limit_name = "max_completion_tokens"
    forbids_calls = True

    def open(self) -> AsyncOpenAI:
        return AsyncOpenAI(
            api_key=self.key,
            base_url=self.options.base_url or None,
            http_client=DefaultAsyncHttpxClient(event_hooks=self.hooks()),
            **SDK_OPTIONS,
        )

    async def inspect(self) -> None:
        if self.client.base_url.scheme == "https":
            return  # a hosted service: spare it the round trip
        with contextlib.suppress(APIStatusError):  # not every server lists its models
            # On a connection of its own: llama.cpp drops some that are used again.
            listed = await self.client.models.list(extra_headers={"Connection": "close"})
            for model in listed.data or ():
                if engine := _TRUNCATING.get(model.owned_by):
                    raise ChatError("truncating", use=engine)

    async def stream(
        self, prompt: Prompt, limit: int, rounds: Sequence[Json] = (), *, may_call: bool = True
    ) -> Ending | None:
        request = prompt.for_openai()
        request["messages"] += rounds
        if self.forbids_calls and not may_call:
            request["tool_choice"] = "none"
        message: Json = {"role": "assistant", "content": "", "tool_calls": []}
        by_index: dict[int | None, Json] = {}
        usage = finish = None
        declined = False
        async with await self.client.chat.completions.create(
            model=self.model,
            stream=True,
            stream_options={"include_usage": True},
            **request,
            **{self.limit_name: limit},
        ) as stream:
            async for chunk in stream:
                self.watch.answered_by(chunk.model)
                if used := chunk.usage:
                    cached = getattr(used.prompt_tokens_details, "cached_tokens", None)
                    usage = Usage(used.prompt_tokens, cached, used.completion_tokens)
                for choice in chunk.choices or ():
                    if delta := choice.delta:
                        declined = declined or bool(delta.refusal)
                        self._add(delta, message, by_index)
                    finish = choice.finish_reason or finish
        if not finish:
            return None
        reason = "declined" if declined else _REASONS.get(finish, finish)
        return Ending(usage, reason, [*map(_call, message["tool_calls"])], [message])

    def output_messages(self, outputs: Sequence[ToolOutput]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": it.call.id, "content": it.text} for it in outputs]

    def _add(self, delta: Any, message: Json, by_index: dict[int | None, Json]) -> None:
        for name in _THOUGHTS:
            if isinstance(thought := getattr(delta, name, None), str) and thought:
                message[name] = message.get(name, "") + thought
                self.watch.waiting("thinking")
        if text := delta.content or delta.refusal:
            message["content"] += text
            self.watch.write(text)
        for fragment in delta.tool_calls or ():
            self.watch.waiting("thinking")
            call = by_index.get(fragment.index)
            # Some servers give every call the same index, or none. Others give no id.
            if call is None or (fragment.id and fragment.id != call["id"] and _name(fragment)):
                function = {"name": "", "arguments": ""}
                call = {"id": fragment.id or secrets.token_hex(5)[:9], "function": function}
                by_index[fragment.index] = call
                message["tool_calls"].append(call)
            call.update(fragment.model_extra or {}, type="function")  # such as a signature
            call["function"]["name"] = _name(fragment) or call["function"]["name"]
            call["function"]["arguments"] += getattr(fragment.function, "arguments", None) or ""


def _name(fragment: Any) -> str | None:
    return getattr(fragment.function, "name", None)


def _call(written: Json) -> ToolCall:
    """Also mends what goes back, since llama.cpp fails on a call whose JSON is invalid."""
    function = written["function"]
    call = ToolCall(written["id"], function["name"], function["arguments"])
    if not call.parsed():
        function["arguments"] = "{}"
    return call
