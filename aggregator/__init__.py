"""Tells an AI chat exactly what a trader's tools know at this moment."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aggregator.bus.async_client import AsyncSnapshotClient
    from aggregator.bus.client import SnapshotClient
    from aggregator.bus.publisher import Publisher
    from aggregator.bus.server import Aggregator
    from aggregator.core.assembly import render
    from aggregator.core.changes import changes
    from aggregator.core.lookups import LookupResult, lookups_of
    from aggregator.core.snapshot import Snapshot, TopicSnapshot
    from aggregator.core.wire import Receipt
    from aggregator.errors import AggregatorError, InvalidState, Rejected, Unavailable
    from aggregator.figures import check_figures
    from aggregator.modules import Fact, Module, State
    from aggregator.modules.registry import Registry

__all__ = [
    "Aggregator",
    "AggregatorError",
    "AsyncSnapshotClient",
    "Fact",
    "InvalidState",
    "LookupResult",
    "Module",
    "Publisher",
    "Receipt",
    "Registry",
    "Rejected",
    "Snapshot",
    "SnapshotClient",
    "State",
    "TopicSnapshot",
    "Unavailable",
    "changes",
    "check_figures",
    "lookups_of",
    "render",
]

# Imported on first use, so that a publisher does not pay for asyncio and structlog.
_HOMES = {
    "Aggregator": "bus.server",
    "AggregatorError": "errors",
    "AsyncSnapshotClient": "bus.async_client",
    "Fact": "modules",
    "InvalidState": "errors",
    "LookupResult": "core.lookups",
    "Module": "modules",
    "Publisher": "bus.publisher",
    "Receipt": "core.wire",
    "Registry": "modules.registry",
    "Rejected": "errors",
    "Snapshot": "core.snapshot",
    "SnapshotClient": "bus.client",
    "State": "modules",
    "TopicSnapshot": "core.snapshot",
    "Unavailable": "errors",
    "changes": "core.changes",
    "check_figures": "figures",
    "lookups_of": "core.lookups",
    "render": "core.assembly",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
