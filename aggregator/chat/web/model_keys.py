"""The routes of the model picker's field for a key. No answer holds one."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import msgspec
from msgspec import Struct
from starlette.requests import Request

from aggregator import key_store
from aggregator.chat.failures import ChatError
from aggregator.chat.settings import ENGINES, ChatSettings, key_address
from aggregator.chat.web.requests import Handler, Handlers


class _Entry(Struct):
    engine: str
    base_url: str = ""
    key: str = ""


class _Slot(NamedTuple):
    variable: str
    address: str


def key_handlers() -> Handlers:
    return {
        ("POST", "model-key-state"): _handler(lambda slot, key: None),
        ("PUT", "model-key"): _handler(_store),
        ("POST", "forget-model-key"): _handler(lambda slot, key: key_store.forget_key(*slot)),
    }


def _handler(change: Callable[[_Slot, str], None]) -> Handler:
    def work(entry: _Entry) -> object:
        slot = _slot(entry)
        try:
            change(slot, entry.key)
        except key_store.BadKey:
            raise ChatError("bad_key", limit=key_store.MAX_LENGTH) from None
        except key_store.StoreError:
            kind = "key_store_failed" if key_store.has_store() else "no_key_store"
            raise ChatError(kind, variable=slot.variable) from None
        place = key_store.place_of(*slot)
        has_store = place in ("store", "locked") or key_store.has_store()
        return {"place": place, "address": slot.address, "has_store": has_store}

    async def handle(request: Request) -> object:
        return await asyncio.to_thread(work, msgspec.json.decode(await request.body(), type=_Entry))

    return handle


def _slot(entry: _Entry) -> _Slot:
    if entry.engine not in ENGINES:
        raise ChatError("unknown_engine", name=entry.engine, known=", ".join(ENGINES))
    kind = ENGINES[entry.engine]
    if entry.base_url and not kind.local_url:
        raise ChatError("hosted_address")
    options = ChatSettings(engine=entry.engine, base_url=entry.base_url)
    return _Slot(kind.key_variable, key_address(options))


def _store(slot: _Slot, key: str) -> None:
    key_store.store_key(*slot, key)
