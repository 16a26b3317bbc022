"""Ollama, through its own routes, since its /v1 ones take no window and hide what is remote."""

import asyncio
import contextlib
import json
from collections.abc import Sequence
from typing import Any

import httpx2
from openai import APIStatusError, NotFoundError

from aggregator.chat.engines.base import Ending, Model, ToolCall, ToolOutput
from aggregator.chat.engines.faults import StreamError
from aggregator.chat.engines.local import Local, text_messages, tools_of
from aggregator.chat.failures import ChatError
from aggregator.chat.threads import Usage
from aggregator.prompt import Prompt
from aggregator.prompt.messages import Json
from aggregator.prompt.turns import images_of


class Ollama(Local):
    async def models(self) -> list[Model]:
        return list(await asyncio.gather(*map(self._model, await self._tags())))

    async def _tags(self) -> list[Any]:
        try:
            return list((await self._get("/api/tags"))["models"] or ())
        except NotFoundError:  # a gateway may pass only some routes
            return [{"name": model.name} for model in await super().models()]

    async def _model(self, listed: Any) -> Model:
        if remote := _remote(listed["name"], listed):
            return Model(listed["name"], remote)  # to ask about it could reach that host
        try:
            shown = await self._post("/api/show", model=listed["name"])
        except APIStatusError:  # one damaged model must not hide the others
            return Model(listed["name"], chats=False)
        return Model(listed["name"], _remote(listed["name"], shown), _chats(shown))

    async def _default(self) -> str:
        for listed in await self._tags():
            if (model := await self._model(listed)).chats and not model.remote:
                return model.name
        return ""

    async def _inspect(self) -> int:
        shown = await self._post("/api/show", model=self.model)
        if not _chats(shown):
            raise ChatError("cannot_chat", model=self.model)
        self.remote = _remote(self.model, shown, *self._own(await self._tags()))
        self.sees_images = "vision" in shown.get("capabilities", ["vision"])
        self.reasons = "thinking" in shown.get("capabilities", ())
        self.takes_tools = "tools" in shown.get("capabilities", ["tools"])
        facts: Any = shown.get("model_info") or {}
        # It shrinks a larger window to the model's own, silently.
        limit = facts.get(f"{facts.get('general.architecture')}.context_length", self._wanted())
        return int(limit)

    async def load(self) -> None:
        """Another window loads it anew."""
        if self.remote:
            return
        with contextlib.suppress(NotFoundError):
            running = self._own((await self._get("/api/ps"))["models"] or [])
            if not any(model.get("context_length") == self.window for model in running):
                self.watch.waiting("loading")
                options = {"num_ctx": self.window}
                await self._post("/api/generate", model=self.model, options=options, stream=False)

    def _own(self, listed: list[Any]) -> list[Any]:
        name = self.model.lower()  # as Ollama compares them
        return [model for model in listed if model["name"].lower() in (name, f"{name}:latest")]

    async def stream(
        self, prompt: Prompt, limit: int, rounds: Sequence[Json] = (), *, may_call: bool = True
    ) -> Ending | None:
        """It has no way to forbid a call but to drop the tools, which changes the prefix."""
        turns = text_messages(prompt)
        for message, turn in zip(turns[1:], prompt.messages, strict=True):
            message["images"] = [image.data for image in images_of(turn.content)]
        body = {
            "model": self.model,
            "messages": [*turns, *rounds],
            **tools_of(prompt),
            "options": {"num_ctx": self.window, "num_predict": limit},
            "truncate": False,
            "shift": False,
        }
        said: Json = {"role": "assistant", "content": "", "thinking": "", "tool_calls": []}
        response = await self.client.post(
            f"{self.root}/api/chat", cast_to=httpx2.Response, body=body, stream=True
        )
        try:
            # Not `aiter_lines`, which also splits at Unicode's line separators within a string.
            pending = b""
            async for chunk in response.aiter_bytes():
                *lines, pending = (pending + chunk).split(b"\n")
                for part in map(json.loads, filter(None, lines)):
                    if "error" in part:
                        raise StreamError(part["error"])
                    self._gather(part.get("message", {}), said)
                    if part.get("done"):
                        usage = Usage(part.get("prompt_eval_count"), None, part.get("eval_count"))
                        reason = "length" if part.get("done_reason") == "length" else "done"
                        return Ending(usage, reason, [*map(_call, said["tool_calls"])], [said])
            return None
        finally:
            await response.aclose()

    def output_messages(self, outputs: Sequence[ToolOutput]) -> list[Json]:
        return [
            {"role": "tool", "tool_name": call.name, "tool_call_id": call.id, "content": text}
            for call, text, _ in outputs
        ]

    def _gather(self, piece: Json, said: Json) -> None:
        for field in ("thinking", "tool_calls", "content"):
            if more := piece.get(field):
                said[field] += more
                if field == "content":
                    self.watch.write(more)
                else:
                    self.watch.waiting("thinking")


def _call(written: Json) -> ToolCall:
    function = written["function"]
    arguments = json.dumps(function.get("arguments") or {}, ensure_ascii=False)
    return ToolCall(written.get("id", ""), function.get("name", ""), arguments)


def _remote(name: str, *records: Any) -> str | None:
    by_name = "https://ollama.com" if name.endswith((":cloud", "-cloud")) and ":" in name else None
    return next(filter(None, (record.get("remote_host") for record in records)), by_name)


def _chats(shown: Any) -> bool:
    return "completion" in (can := shown.get("capabilities") or ()) or set(can) <= {"vision"}
