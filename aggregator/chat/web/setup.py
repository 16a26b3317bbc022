"""The routes of the model picker."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import structs
from starlette.requests import Request

from aggregator.chat import questions, settings
from aggregator.chat.destination import chosen
from aggregator.chat.engines import list_models, locate
from aggregator.chat.failures import ChatError
from aggregator.chat.settings import (
    ENGINES,
    ChatSettings,
    key_address,
    load_settings,
    save_settings,
)
from aggregator.chat.web.model_keys import key_handlers
from aggregator.chat.web.requests import Handlers, until
from aggregator.key_store import from_variable, place_of
from aggregator.prompt.languages import LANGUAGES

_TOKENS = f"a whole number from 1 to {settings.MAX_TOKENS:,}"
_TEXT = f"text of at most {settings.MAX_TEXT} characters"
_CONTROLS = {
    "engine": ("engine", f"one of {', '.join(ENGINES)}"),
    "model": ("model", _TEXT),
    "base_url": ("address", _TEXT),
    "context_window": ("context window", _TOKENS),
    "reply_tokens": ("longest reply", _TOKENS),
    "timeout_s": ("longest wait", f"above 0 and at most {settings.MAX_TIMEOUT_S:,} seconds"),
    "language": ("language", f"one of {', '.join(LANGUAGES)}"),
    "layout": ("layout", "system or turn"),
    "no_tools": ("switch for lookups", "true or false"),
}
_MOST = {
    "context_window": settings.MAX_TOKENS,
    "reply_tokens": settings.MAX_TOKENS,
    "timeout_s": settings.MAX_TIMEOUT_S,
}


@dataclass
class Setup:
    folder: Path
    banner: str | None  # says that the data is simulated, or a replay
    no_tools: bool = False  # by the server's flag, which no page can undo
    can_set_up: bool = False  # under `start`, where the page edits the settings file

    def handlers(self, closing: asyncio.Event) -> Handlers:
        return {
            ("GET", "setup"): self._show,
            ("PUT", "setup"): self._save,
            ("GET", "destination"): until(closing, self._destination),
            ("POST", "model-list"): until(closing, self._model_list),
            **(key_handlers() if self.can_set_up else {}),
        }

    async def _show(self, request: Request) -> object:
        options = load_settings(self.folder)
        engines, in_use = {}, options.chosen_engine()
        for name, kind in ENGINES.items():
            saved = load_settings(self.folder, name)
            is_ready = bool(kind.local_url or from_variable(kind.key_variable))
            if not is_ready and name == in_use:  # the page does not wait on the store for others
                place = await asyncio.to_thread(place_of, kind.key_variable, key_address(saved))
                is_ready = place == "store"
            engines[name] = {**kind._asdict(), "ready": is_ready, "saved": saved.engine_settings()}
        return {
            "options": structs.replace(options, engine=in_use),
            "destination": chosen(options),
            "engines": engines,
            "max_images": questions.MAX_IMAGES,
            "max_image_bytes": questions.MAX_IMAGE_BYTES,
            "banner": self.banner,
            "no_tools": self.no_tools,
            "can_set_up": self.can_set_up,
        }

    async def _save(self, request: Request) -> object:
        # Only what was changed, or an engine that is merely the default would be saved as a choice.
        changes = await _changes(request)
        stored = load_settings(self.folder, changes.get("engine", ""))
        save_settings(self.folder, structs.replace(stored, **changes))
        return await self._show(request)

    async def _destination(self, request: Request) -> object:
        return await locate(load_settings(self.folder))

    async def _model_list(self, request: Request) -> object:
        return await list_models(ChatSettings(**await _changes(request)))


async def _changes(request: Request) -> dict[str, Any]:
    given, changes = msgspec.json.decode(await request.body(), type=dict[str, Any]), {}
    for name, (label, expected) in _CONTROLS.items():
        if name in given:  # one at a time, so that a fault has a control
            try:
                changes[name] = getattr(msgspec.convert({name: given[name]}, ChatSettings), name)
            except msgspec.ValidationError:
                raise ChatError(
                    "bad_setting", field=name, label=label, expected=expected, most=_MOST.get(name)
                ) from None
    engine = ENGINES.get(changes.get("engine", ""))
    if changes.get("base_url") and not (engine and engine.local_url):
        raise ChatError("hosted_address")
    return changes
