"""OpenAI's Chat Completions API, and any server that speaks it."""

import contextlib
from typing import Any

from openai import APIStatusError, AsyncOpenAI

from aggregator.chat.engines.base import Ending, Engine, Write
from aggregator.chat.threads import Usage
from aggregator.errors import AggregatorError
from aggregator.prompt import Prompt, TextBlock
from aggregator.prompt.turns import Block, Content, blocks, images_of, text_of

# The `owned_by` that gives away a server which would cut a long prompt without a word.
_TRUNCATING = {"library": "ollama", "organization_owner": "lmstudio"}


class OpenAI(Engine):
    reply_limit = "max_completion_tokens"

    def open(self) -> AsyncOpenAI:
        self.client = client = AsyncOpenAI(api_key=self.key, base_url=self.options.base_url or None)
        return client

    async def prepare(self) -> None:
        if self.client.base_url.scheme == "https":
            return  # a hosted service: spare it the round trip
        with contextlib.suppress(APIStatusError):  # not every server lists its models
            # On a connection of its own: llama.cpp drops some that are used again.
            listed = await self.client.models.list(extra_headers={"Connection": "close"})
            for model in listed.data or ():
                if engine := _TRUNCATING.get(model.owned_by):
                    raise AggregatorError(
                        f"This server cuts long prompts silently. Use --engine {engine}, which"
                        " prevents that."
                    )

    async def _stream(self, prompt: Prompt, write: Write) -> Ending | None:
        usage = finish = None
        async with await self.client.chat.completions.create(
            model=self.model,
            messages=messages(prompt),
            stream=True,
            stream_options={"include_usage": True},
            **{self.reply_limit: self.reply_tokens},
        ) as stream:
            async for chunk in stream:
                if used := chunk.usage:
                    cached = getattr(used.prompt_tokens_details, "cached_tokens", None)
                    usage = Usage(used.prompt_tokens, cached, used.completion_tokens)
                for choice in chunk.choices or ():
                    if choice.delta and (text := choice.delta.content or choice.delta.refusal):
                        write(text)
                    finish = choice.finish_reason or finish
        return (usage, finish != "stop") if finish else None


def messages(prompt: Prompt, *, images: bool = True) -> list[dict[str, Any]]:
    def content(given: Content) -> object:
        return [*map(_block, blocks(given))] if images and images_of(given) else text_of(given)

    return [
        {"role": "system", "content": prompt.system.static + prompt.system.live},
        *({"role": turn.role, "content": content(turn.content)} for turn in prompt.messages),
    ]


def _block(block: Block) -> dict[str, object]:
    if isinstance(block, TextBlock):
        return {"type": "text", "text": block.text}
    url = f"data:{block.media_type};base64,{block.data}"
    return {"type": "image_url", "image_url": {"url": url}}
