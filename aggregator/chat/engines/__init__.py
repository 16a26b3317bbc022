"""The engines that answer, through their official SDKs."""

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from importlib import import_module

from aggregator.chat.destination import Destination, chosen
from aggregator.chat.engines.base import Engine, Model
from aggregator.chat.engines.faults import explain, reading_replies
from aggregator.chat.failures import ChatError
from aggregator.chat.settings import ENGINES, ChatSettings, key_of
from aggregator.chat.waits import Watch

_CLASSES = {
    "anthropic": ("anthropic", "Anthropic"),
    "openai": ("openai", "OpenAI"),
    "llama.cpp": ("local", "LlamaCpp"),
    "lmstudio": ("local", "LmStudio"),
    "ollama": ("ollama", "Ollama"),
}
OPENAIS_OWN = re.compile(r"https://([\w-]+\.)?api\.openai\.com(:443)?(/.*)?", re.IGNORECASE)


def _class_of(options: ChatSettings) -> tuple[str, str]:
    address = chosen(options).address
    if options.engine == "openai" and (not address or OPENAIS_OWN.fullmatch(address)):
        return "responses", "Responses"
    return _CLASSES[options.engine]


async def load_class(options: ChatSettings) -> type[Engine]:
    file, name = _class_of(options)
    # An SDK takes a second to import, which the page's other requests should not wait for.
    module = await asyncio.to_thread(import_module, f"{__name__}.{file}")
    kind: type[Engine] = getattr(module, name)
    return kind


@contextlib.asynccontextmanager
async def _opened(options: ChatSettings, watch: Watch | None = None) -> AsyncIterator[Engine]:
    options = options.with_defaults()
    kind = await load_class(options)
    key = await asyncio.to_thread(key_of, options)
    engine = kind(options, watch or Watch(options), key)
    async with engine.watch.timing(), engine.open() as client:
        engine.client = client
        engine.watch.waiting("connecting")
        try:
            yield engine
        except Exception as error:
            if explained := explain(error, engine):
                raise explained from None
            raise


@contextlib.asynccontextmanager
async def inspected(
    options: ChatSettings, shown: Destination | None = None, watch: Watch | None = None
) -> AsyncIterator[Engine]:
    """The engine that was `shown`, or none. Its own failures in the block become `ChatError`."""
    async with _opened(options, watch) as engine:
        with reading_replies(engine):
            await engine.inspect()
        if shown and not shown.admits(engine.destination()):
            raise ChatError("engine_changed")
        yield engine


@contextlib.asynccontextmanager
async def connect(
    options: ChatSettings, shown: Destination | None, watch: Watch | None = None
) -> AsyncIterator[Engine]:
    """The same, ready to answer."""
    async with inspected(options, shown, watch) as engine:
        with reading_replies(engine):
            await engine.load()
        yield engine


async def locate(options: ChatSettings) -> Destination:
    """A local engine is asked, since it decides which model answers, and where."""
    known = chosen(options)
    if not (known.engine and ENGINES[known.engine].local_url):
        return known
    async with inspected(options) as engine:
        return engine.destination()


async def list_models(options: ChatSettings) -> list[Model]:
    async with _opened(options) as engine:
        with reading_replies(engine):
            return await engine.models()
