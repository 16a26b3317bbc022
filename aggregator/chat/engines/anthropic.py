"""Anthropic's Messages API."""

import json
from collections.abc import Sequence
from typing import Any

from anthropic import AsyncAnthropic, DefaultAsyncHttpxClient

from aggregator.chat.engines.base import SDK_OPTIONS, Ending, Engine, ToolCall, ToolOutput
from aggregator.chat.threads import Usage
from aggregator.prompt import Prompt
from aggregator.prompt.messages import Json

_REASONS = {
    "end_turn": "done",
    "stop_sequence": "done",
    "tool_use": "done",
    "max_tokens": "length",
    "model_context_window_exceeded": "window_full",
    "refusal": "declined",
}
# The type of block that each kind of delta continues, and the field that it adds to.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("thinking", "signature"),
    "input_json_delta": ("tool_use", "partial_json"),
}


class Anthropic(Engine):
    def open(self) -> AsyncAnthropic:
        address = self.options.base_url.rstrip("/").removesuffix("/v1")  # the SDK adds it
        return AsyncAnthropic(
            api_key=self.key,
            base_url=address or None,
            http_client=DefaultAsyncHttpxClient(event_hooks=self.hooks()),
            **SDK_OPTIONS,
        )

    async def stream(
        self, prompt: Prompt, limit: int, rounds: Sequence[Json] = (), *, may_call: bool = True
    ) -> Ending | None:
        request = prompt.for_anthropic()
        if rounds:
            request["messages"] += [*rounds[:-1], _with_cache_mark(rounds[-1])]
        if not may_call:
            request["tool_choice"] = {"type": "none"}
        # Plain events, not the SDK's `stream` helper: that needs a `message_start`, which
        # llama.cpp leaves out when a reply's first token is part of a character.
        counts: dict[str, int] = {}
        blocks: dict[int, Json] = {}
        stop = None
        async with await self.client.messages.create(
            stream=True, model=self.model, max_tokens=limit, **request
        ) as stream:
            async for event in stream:
                if event.type == "content_block_start":
                    blocks[event.index] = event.content_block.to_dict(exclude_none=True)
                    if event.content_block.type != "text":
                        self.watch.waiting("thinking")
                elif event.type == "content_block_delta":
                    _continue(blocks, event.index, event.delta)
                    if event.delta.type == "text_delta":
                        self.watch.write(event.delta.text)
                    else:
                        self.watch.waiting("thinking")
                elif event.type == "message_start":
                    self.watch.answered_by(event.message.model)
                    counts = event.message.usage.to_dict(exclude_none=True)
                elif event.type == "message_delta":
                    counts |= event.usage.to_dict(exclude_none=True)
                    stop = event.delta.stop_reason
        total = sum(count for name, count in counts.items() if name.endswith("input_tokens"))
        usage = Usage(
            total or None, counts.get("cache_read_input_tokens"), counts.get("output_tokens")
        )
        if not stop:
            return None
        calls = [_call(block) for block in blocks.values() if block["type"] == "tool_use"]
        # Thinking goes back as it came. A blank text block would be refused.
        content = [it for it in blocks.values() if it["type"] != "text" or it["text"].strip()]
        message = {"role": "assistant", "content": content}
        return Ending(usage, _REASONS.get(stop, stop), calls, [message])

    def output_messages(self, outputs: Sequence[ToolOutput]) -> list[Json]:
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": text, "is_error": is_error}
            for call, text, is_error in outputs
        ]
        return [{"role": "user", "content": results}]


def _continue(blocks: dict[int, Json], index: int, delta: Any) -> None:
    if delta.type in _DELTAS:
        kind, field = _DELTAS[delta.type]
        block = blocks.setdefault(index, {"type": kind})
        block[field] = block.get(field, "") + getattr(delta, field)


def _call(block: Json) -> ToolCall:
    """Also gives the block its `input`, which must be an object whatever the model wrote."""
    arguments = block.pop("partial_json", "") or json.dumps(block.get("input", {}))
    call = ToolCall(block.get("id", ""), block.get("name", ""), arguments)
    block["input"] = call.parsed() or {}
    return call


def _with_cache_mark(message: Json) -> Json:
    *others, last = message["content"]
    return message | {"content": [*others, last | {"cache_control": {"type": "ephemeral"}}]}
