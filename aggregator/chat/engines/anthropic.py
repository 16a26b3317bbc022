"""Anthropic's Messages API."""

from anthropic import AsyncAnthropic

from aggregator.chat.engines.base import Ending, Engine, Write
from aggregator.chat.threads import Usage
from aggregator.prompt import Prompt, TextBlock
from aggregator.prompt.turns import Block, blocks


class Anthropic(Engine):
    def open(self) -> AsyncAnthropic:
        address = self.options.base_url.rstrip("/").removesuffix("/v1")  # the SDK adds it
        self.client = client = AsyncAnthropic(api_key=self.key, base_url=address or None)
        return client

    async def _stream(self, prompt: Prompt, write: Write) -> Ending | None:
        # Plain events, not the SDK's `stream` helper: that needs a `message_start`, which
        # llama.cpp leaves out when a reply's first token is part of a character.
        counts: dict[str, int] = {}
        stop = None
        async with await self.client.messages.create(
            stream=True,
            model=self.model,
            max_tokens=self.reply_tokens,
            system=[
                {
                    "type": "text",
                    "text": prompt.system.static,
                    "cache_control": {"type": "ephemeral"},
                },
                {"type": "text", "text": prompt.system.live},
            ],
            messages=[
                {"role": turn.role, "content": [_block(block) for block in blocks(turn.content)]}
                for turn in prompt.messages
            ],
        ) as stream:
            async for event in stream:
                if event.type == "content_block_delta" and event.delta.type == "text_delta":
                    write(event.delta.text)
                elif event.type == "message_start":
                    counts = event.message.usage.to_dict(exclude_none=True)
                elif event.type == "message_delta":
                    counts |= event.usage.to_dict(exclude_none=True)
                    stop = event.delta.stop_reason
        total = sum(count for name, count in counts.items() if name.endswith("input_tokens"))
        usage = Usage(
            total or None, counts.get("cache_read_input_tokens"), counts.get("output_tokens")
        )
        return (usage, stop not in ("end_turn", "stop_sequence")) if stop else None


def _block(block: Block) -> dict[str, object]:
    if isinstance(block, TextBlock):
        return {"type": "text", "text": block.text}
    source = {"type": "base64", "media_type": block.media_type, "data": block.data}
    return {"type": "image", "source": source}
