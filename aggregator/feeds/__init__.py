"""Bytes to states: a reader for each module, and the analytics behind them. No I/O."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aggregator.feeds.chains import read_gex
    from aggregator.feeds.gamma import Chain, gamma_exposure
    from aggregator.feeds.inputs import Document, Options, Reading

__all__ = [
    "Chain",
    "Document",
    "Options",
    "Reading",
    "gamma_exposure",
    "read_gex",
]

# Imported on first use, so that settings and JSON states need no extra.
_HOMES = {
    "chains": ("read_gex",),
    "gamma": ("Chain", "gamma_exposure"),
    "inputs": ("Document", "Options", "Reading"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
