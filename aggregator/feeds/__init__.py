"""Bytes to states: a reader for each module, and the analytics behind them. No I/O."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aggregator.feeds.bars import read_chart
    from aggregator.feeds.calendar import read_calendar
    from aggregator.feeds.chains import read_gex
    from aggregator.feeds.fills import read_account
    from aggregator.feeds.flow import read_flow
    from aggregator.feeds.gamma import Chain, gamma_exposure
    from aggregator.feeds.inputs import Document, Options, Reading
    from aggregator.feeds.news import read_news
    from aggregator.feeds.pnl import Fill, account_from_fills
    from aggregator.feeds.session import Tick, chart_from_bars, chart_from_ticks, value_area
    from aggregator.feeds.window import FlowWindow

__all__ = [
    "Chain",
    "Document",
    "Fill",
    "FlowWindow",
    "Options",
    "Reading",
    "Tick",
    "account_from_fills",
    "chart_from_bars",
    "chart_from_ticks",
    "gamma_exposure",
    "read_account",
    "read_calendar",
    "read_chart",
    "read_flow",
    "read_gex",
    "read_news",
    "value_area",
]

# Imported on first use, so that settings and JSON states need no extra.
_HOMES = {
    "bars": ["read_chart"],
    "calendar": ["read_calendar"],
    "chains": ["read_gex"],
    "fills": ["read_account"],
    "flow": ["read_flow"],
    "gamma": ["Chain", "gamma_exposure"],
    "inputs": ["Document", "Options", "Reading"],
    "news": ["read_news"],
    "pnl": ["Fill", "account_from_fills"],
    "session": ["Tick", "chart_from_bars", "chart_from_ticks", "value_area"],
    "window": ["FlowWindow"],
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
