"""OpenAI's own service, whose reasoning models take tools only through the Responses API."""

from collections.abc import Sequence

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from aggregator.chat.engines.base import SDK_OPTIONS, Ending, Engine, ToolCall, ToolOutput
from aggregator.chat.engines.faults import StreamError
from aggregator.chat.threads import Usage
from aggregator.prompt import Prompt
from aggregator.prompt.messages import Json

_REASONS = {"max_output_tokens": "length", "content_filter": "filtered"}


class Responses(Engine):
    def open(self) -> AsyncOpenAI:
        return AsyncOpenAI(
            api_key=self.key,
            base_url=self.options.base_url or None,
            http_client=DefaultAsyncHttpxClient(event_hooks=self.hooks()),
            **SDK_OPTIONS,
        )

    async def stream(
        self, prompt: Prompt, limit: int, rounds: Sequence[Json] = (), *, may_call: bool = True
    ) -> Ending | None:
        request = prompt.for_responses()
        request["input"] += rounds
        if not may_call:
            request["tool_choice"] = "none"
        items: list[Json] = []
        declined, ended = False, None
        async with await self.client.responses.create(
            model=self.model, stream=True, max_output_tokens=limit, **request
        ) as stream:
            async for event in stream:
                match event.type:
                    case "response.created":
                        self.watch.answered_by(event.response.model)
                    case "response.output_text.delta" | "response.refusal.delta":
                        declined = declined or event.type == "response.refusal.delta"
                        self.watch.write(event.delta)
                    case "response.output_item.added" if event.item.type == "message":
                        self.watch.new_paragraph()
                    case "response.output_item.added" | "response.function_call_arguments.delta":
                        self.watch.waiting("thinking")
                    case "response.output_item.done":  # only now is reasoning whole
                        items.append(event.item.to_dict(exclude_none=True))
                    case "response.completed" | "response.incomplete":
                        ended = event.response
                    case "response.failed":
                        raise StreamError(event.response.to_dict().get("error"))
                    case "error":
                        raise StreamError(event.to_dict())
        if not ended:
            return None
        usage = None
        if used := ended.usage:
            cached = getattr(used.input_tokens_details, "cached_tokens", None)
            usage = Usage(used.input_tokens, cached, used.output_tokens)
        reason = "done"
        if ended.status == "incomplete":
            reason = getattr(ended.incomplete_details, "reason", None) or "incomplete"
        calls = [
            ToolCall(item["call_id"], item["name"], item["arguments"])
            for item in items
            if item["type"] == "function_call"
        ]
        return Ending(usage, "declined" if declined else _REASONS.get(reason, reason), calls, items)

    def output_messages(self, outputs: Sequence[ToolOutput]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": output.call.id, "output": output.text}
            for output in outputs
        ]
