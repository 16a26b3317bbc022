"""Engines on the trader's own machine. Each is asked for the window that it really has."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import PureWindowsPath
from typing import Any

import httpx2
from openai import APIStatusError, AsyncOpenAI, DefaultAsyncHttpxClient, omit

from aggregator.chat.engines.base import SDK_OPTIONS, Model
from aggregator.chat.engines.faults import reading_replies
from aggregator.chat.engines.openai import OpenAI
from aggregator.chat.failures import ChatError
from aggregator.chat.settings import LOCAL_WINDOW
from aggregator.prompt import Prompt
from aggregator.prompt.messages import Json
from aggregator.prompt.tokens import IMAGE_TOKENS
from aggregator.prompt.tools import Tool
from aggregator.prompt.turns import images_of, text_of


class Local(OpenAI):
    limit_name = "max_tokens"

    def open(self) -> AsyncOpenAI:
        self.root = self.options.base_url.rstrip("/").removesuffix("/v1")
        headers: Any = {"OpenAI-Organization": omit, "OpenAI-Project": omit}
        return AsyncOpenAI(
            api_key=self.key or "none",  # or the SDK would send OpenAI's key here
            base_url=f"{self.root}/v1",
            default_headers=headers,
            # No proxy for a local server, and no reused connection: llama.cpp drops some.
            http_client=DefaultAsyncHttpxClient(
                trust_env=False,
                event_hooks=self.hooks(),
                limits=httpx2.Limits(max_keepalive_connections=0),
            ),
            **SDK_OPTIONS,
        )

    async def inspect(self) -> None:
        self.model = self.model or await self._default()
        if not self.model:
            raise ChatError("no_model", engine=self.kind.title)
        self._limit = await self._inspect()
        self.window = min(self._wanted(), self._limit)

    async def _default(self) -> str:
        return next((model.name for model in await self.models()), "")

    @abstractmethod
    async def _inspect(self) -> int:
        """The most tokens that the model takes here. Sets what it can do."""

    def is_free(self) -> bool:
        is_here = self.client.base_url.host in ("127.0.0.1", "localhost", "::1")
        return not self.remote and (is_here or not self.key)

    def how_to_widen(self, needed: int) -> dict[str, Any]:
        widen = self.options.engine if needed > self._limit else None
        return {"widen": widen, "raise_setting": needed > self._wanted()}

    def _wanted(self) -> int:
        needs_more = self.reasons or (self.takes_tools and not self.options.no_tools)
        return self.options.context_window or LOCAL_WINDOW * (2 if needs_more else 1)

    async def _get(self, path: str, **query: str) -> Any:
        return await self.client.get(self.root + path, cast_to=object, options={"params": query})

    async def _post(self, path: str, **body: object) -> Any:
        return await self.client.post(self.root + path, cast_to=object, body=body)


def text_messages(prompt: Prompt) -> list[dict[str, Any]]:
    turns = ({"role": turn.role, "content": text_of(turn.content)} for turn in prompt.messages)
    return [{"role": "system", "content": prompt.system.static + prompt.system.live}, *turns]


def tools_of(prompt: Prompt) -> Json:
    return {"tools": [tool.for_openai() for tool in prompt.tools]} if prompt.tools else {}


class LlamaCpp(Local):
    counts_exactly = True  # but for screenshots
    forbids_calls = False  # told to, it only stops parsing them, and a call passes for an answer

    async def _inspect(self) -> int:
        server = await self._get("/props", model=self.model)
        self.loaded = (
            server.get("model_alias") or PureWindowsPath(server.get("model_path", "")).name
        )
        self.sees_images = server.get("modalities", {}).get("vision", True)
        self.reasons = bool(re.search("think|reasoning", server.get("chat_template") or ""))
        can_call = server.get("chat_template_caps", {}).get("supports_tool_calls", True)
        self.takes_tools = can_call and await self._shows_tools()
        return int(server["default_generation_settings"]["n_ctx"])

    async def _shows_tools(self) -> bool:
        """A template without tools drops them silently, and `--no-jinja` refuses them."""
        tool = Tool("is_this_shown", "", {"type": "object", "properties": {}})
        turns = [{"role": "user", "content": "?"}]
        try:
            return tool.name in await self._template(messages=turns, tools=[tool.for_openai()])
        except APIStatusError:
            return False

    async def _template(self, **request: object) -> str:
        return str((await self._post("/apply-template", model=self.model, **request))["prompt"])

    async def count(self, prompt: Prompt, rounds: Sequence[Json] = ()) -> int:
        turns = [*text_messages(prompt), *rounds]
        images = sum(len(images_of(turn.content)) for turn in prompt.messages)
        with reading_replies(self):
            text = await self._template(messages=turns, **tools_of(prompt))
            found = await self._post("/tokenize", model=self.model, content=text, add_special=True)
            return len(found["tokens"]) + images * IMAGE_TOKENS["cautious"]


class LmStudio(Local):
    async def models(self) -> list[Model]:
        """Loaded ones first."""
        listed = sorted(await self._listed(), key=lambda model: not model["loaded_instances"])
        return [Model(model["key"]) for model in listed]

    async def _inspect(self) -> int:
        model = await self._entry()
        self.sees_images = model.get("capabilities", {}).get("vision", True)
        self.reasons = bool(model.get("capabilities", {}).get("reasoning"))
        self.takes_tools = model.get("capabilities", {}).get("trained_for_tool_use", True)
        windows = [loaded["config"]["context_length"] for loaded in model["loaded_instances"]]
        self._is_loaded = bool(windows)
        return int(min(windows or [model["max_context_length"]]))

    async def load(self) -> None:
        if not self._is_loaded:  # left to itself, it would load with a smaller window
            self.watch.waiting("loading")
            await self._post("/api/v1/models/load", model=self.model, context_length=self.window)
            await self.inspect()
            if not self._is_loaded:
                raise ChatError("loading", engine=self.kind.title)

    async def _listed(self) -> list[Any]:
        listed = await self._get("/api/v1/models")
        if "models" not in listed:
            raise ChatError("old_engine", engine=self.kind.title, version="0.4")
        return [model for model in listed["models"] if model["type"] == "llm"]

    async def _entry(self) -> Any:
        for model in await self._listed():
            if model["key"] == self.model:
                return model
        said = f"`lms ls` does not list {self.model!r}"
        raise ChatError("unknown_model", engine=self.kind.title, said=said)
