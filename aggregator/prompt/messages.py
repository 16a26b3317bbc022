"""A prompt, and the forms in which the SDKs take it."""

from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from aggregator.prompt.system import System
from aggregator.prompt.tools import Tool
from aggregator.prompt.turns import (
    Block,
    Content,
    ImageBlock,
    TextBlock,
    Turn,
    blocks,
    images_of,
    text_of,
)

Layout = Literal["system", "turn"]
Json = dict[str, Any]


class Prompt(Struct, frozen=True):
    """What is sent. `estimated_tokens` is all of it, without the reply."""

    system: System
    messages: tuple[Turn, ...]
    snapshot_id: str | None
    estimated_tokens: int
    dropped_turns: int
    fits: bool
    layout: Layout = "system"
    tools: tuple[Tool, ...] = ()

    def history(self) -> tuple[Turn, ...]:
        """The messages before the last question."""
        return self.messages[: -1 if self.messages[-1].role == "user" else -2]

    def for_anthropic(self) -> Json:
        """Arguments for `messages.create`, with cache marks on what will recur."""
        system = [_anthropic(TextBlock(self.system.static))]
        if self.system.live:
            system.append(_anthropic(TextBlock(self.system.live)))
        contents = [[*map(_anthropic, blocks(turn.content))] for turn in self.messages]
        system[0]["cache_control"] = {"type": "ephemeral"}
        if self.layout == "turn" and (history := self.history()):
            contents[len(history) - 1][-1]["cache_control"] = {"type": "ephemeral"}
        turns = zip(self.messages, contents, strict=True)
        messages = [{"role": turn.role, "content": content} for turn, content in turns]
        return {"system": system, "messages": messages, **self._tools(Tool.for_anthropic)}

    def for_openai(self) -> Json:
        """Arguments for `chat.completions.create`."""
        system = {"role": "system", "content": self.system.static + self.system.live}
        turns = ({"role": turn.role, "content": _openai(turn.content)} for turn in self.messages)
        return {"messages": [system, *turns], **self._tools(Tool.for_openai)}

    def for_responses(self) -> Json:
        """Arguments for `responses.create`. Unless told not to, OpenAI keeps them for 30 days."""
        turns = [
            {"type": "message", "role": turn.role, "content": _responses(turn.content)}
            for turn in self.messages
        ]
        return {
            "instructions": self.system.static + self.system.live,
            "input": turns,
            "store": False,
            **self._tools(Tool.for_responses),
        }

    def _tools(self, form: Callable[[Tool], Json]) -> Json:
        return {"tools": [*map(form, self.tools)]} if self.tools else {}


def _anthropic(block: Block) -> Json:
    if isinstance(block, TextBlock):
        return {"type": "text", "text": block.text}
    source = {"type": "base64", "media_type": block.media_type, "data": block.data}
    return {"type": "image", "source": source}


def _openai(content: Content) -> str | list[Json]:
    if not images_of(content):
        return text_of(content)
    return [
        {"type": "text", "text": it.text}
        if isinstance(it, TextBlock)
        else {"type": "image_url", "image_url": {"url": _data_url(it)}}
        for it in blocks(content)
    ]


def _responses(content: Content) -> str | list[Json]:
    if not images_of(content):
        return text_of(content)
    return [
        {"type": "input_text", "text": it.text}
        if isinstance(it, TextBlock)
        else {"type": "input_image", "image_url": _data_url(it), "detail": "auto"}
        for it in blocks(content)
    ]


def _data_url(image: ImageBlock) -> str:
    return f"data:{image.media_type};base64,{image.data}"
