"""Engines on the trader's own machine. Each is asked for the window that it really has."""

import json
from abc import abstractmethod
from typing import Any

import httpx2
from openai import AsyncOpenAI, DefaultAsyncHttpxClient, omit

from aggregator.chat.engines.base import Ending, Write
from aggregator.chat.engines.openai import OpenAI, messages
from aggregator.chat.threads import Usage
from aggregator.errors import AggregatorError
from aggregator.prompt import Prompt
from aggregator.prompt.tokens import IMAGE_TOKENS
from aggregator.prompt.turns import images_of


class _Local(OpenAI):
    reply_limit = "max_tokens"
    widen_engine: str  # what to do when the engine's own window is too small

    def open(self) -> AsyncOpenAI:
        self.root = self.options.base_url.rstrip("/").removesuffix("/v1")
        headers: Any = {"OpenAI-Organization": omit, "OpenAI-Project": omit}
        self.client = client = AsyncOpenAI(
            api_key=self.key or "none",  # or the SDK would send OpenAI's key here
            base_url=f"{self.root}/v1",
            default_headers=headers,
            # No proxy for a local server, and no reused connection: llama.cpp drops some.
            http_client=DefaultAsyncHttpxClient(
                trust_env=False, limits=httpx2.Limits(max_keepalive_connections=0)
            ),
        )
        return client

    async def prepare(self) -> None:
        self.model = self.model or next(iter(await self.models()), "")
        if not self.model:
            raise AggregatorError(f"{self.kind.title} has no model. Download one in it.")
        self._limit, self.sees_images = await self._inspect()
        self.window = min(self.window or self._limit, self._limit)

    @abstractmethod
    async def _inspect(self) -> tuple[int, bool]:
        """The most tokens that the model takes here, and whether it reads images."""

    def how_to_widen(self, needed: int) -> str:
        steps = [self.widen_engine.format(needed)] if needed > self._limit else []
        if needed > (self.options.context_window or 0):
            steps.append(super().how_to_widen(needed))
        return " ".join(steps)

    async def _get(self, path: str, **query: str) -> Any:
        return await self.client.get(self.root + path, cast_to=object, options={"params": query})

    async def _post(self, path: str, **body: object) -> Any:
        return await self.client.post(self.root + path, cast_to=object, body=body)


class LlamaCpp(_Local):
    widen_engine = "Start llama-server with -c {} -np 1, or more."

    async def _inspect(self) -> tuple[int, bool]:
        server = await self._get("/props", model=self.model)
        sees_images = server.get("modalities", {}).get("vision", True)
        return server["default_generation_settings"]["n_ctx"], sees_images

    async def count(self, prompt: Prompt) -> int:
        """Exact for text."""
        turns = messages(prompt, images=False)
        text = (await self._post("/apply-template", model=self.model, messages=turns))["prompt"]
        counted = await self._post("/tokenize", model=self.model, content=text, add_special=True)
        images = sum(len(images_of(turn.content)) for turn in prompt.messages)
        return len(counted["tokens"]) + images * IMAGE_TOKENS["cautious"]


class LmStudio(_Local):
    widen_engine = "Load the model in LM Studio with a context length of {} or more."

    async def models(self) -> list[str]:
        """Loaded ones first."""
        listed = sorted(await self._listed(), key=lambda model: not model["loaded_instances"])
        return [model["key"] for model in listed]

    async def _inspect(self) -> tuple[int, bool]:
        model = await self._entry()
        if not model["loaded_instances"]:  # left to itself, it would load with a smaller window
            length = min(self.window or 0, model["max_context_length"])
            await self._post("/api/v1/models/load", model=self.model, context_length=length)
            model = await self._entry()
        window = min(loaded["config"]["context_length"] for loaded in model["loaded_instances"])
        return window, model.get("capabilities", {}).get("vision", True)

    async def _listed(self) -> list[Any]:
        listed = await self._get("/api/v1/models")
        if "models" not in listed:
            raise AggregatorError("This needs LM Studio 0.4 or newer, which reports its window.")
        return [model for model in listed["models"] if model["type"] == "llm"]

    async def _entry(self) -> Any:
        for model in await self._listed():
            if model["key"] == self.model:
                return model
        raise AggregatorError(f"LM Studio has no model {self.model!r}. `lms ls` lists them.")


class Ollama(_Local):
    """Through its own /api/chat, since its /v1 routes take no window."""

    widen_engine = "Choose a model that takes {} tokens or more."

    async def _inspect(self) -> tuple[int, bool]:
        model = await self._post("/api/show", model=self.model)
        facts: Any = model.get("model_info") or {}
        # It shrinks a larger window to the model's own, silently.
        limit = facts.get(f"{facts.get('general.architecture')}.context_length", self.window)
        return limit, "vision" in model.get("capabilities", ["vision"])

    async def _stream(self, prompt: Prompt, write: Write) -> Ending | None:
        turns = messages(prompt, images=False)
        for message, turn in zip(turns[1:], prompt.messages, strict=True):
            message["images"] = [image.data for image in images_of(turn.content)]
        body = {
            "model": self.model,
            "messages": turns,
            "options": {"num_ctx": self.window, "num_predict": self.reply_tokens},
            "truncate": False,
            "shift": False,
        }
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
                        raise RuntimeError(part["error"])
                    if text := part.get("message", {}).get("content"):
                        write(text)
                    if part.get("done"):
                        usage = Usage(part.get("prompt_eval_count"), None, part.get("eval_count"))
                        return usage, part.get("done_reason") == "length"
            return None
        finally:
            await response.aclose()
