"""The trading modules: each is a state type and the section that it becomes."""

from typing import Any

from aggregator.modules import account, calendar, chart, flow, gex, news
from aggregator.modules.account import Account, Position
from aggregator.modules.calendar import Calendar, Event
from aggregator.modules.chart import Bar, Chart
from aggregator.modules.flow import Flow, Trade
from aggregator.modules.gex import Gex
from aggregator.modules.news import Headline, News
from aggregator.modules.section import Module

__all__ = [
    "Account",
    "Bar",
    "Calendar",
    "Chart",
    "Event",
    "Flow",
    "Gex",
    "Headline",
    "News",
    "Position",
    "Trade",
]

# By name, in the order of the snapshot's sections.
MODULES: dict[str, Module[Any]] = {
    file.MODULE.name: file.MODULE for file in (chart, gex, flow, account, news, calendar)
}
