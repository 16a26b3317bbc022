"""The trading modules, and what a module of one's own is made of."""

from aggregator.modules.account.state import Account, DayLow, EndedDay, Order, Position, RoundTrip
from aggregator.modules.attention import Concern, Kind
from aggregator.modules.calendar import Calendar, Event
from aggregator.modules.chart import Bar, Chart
from aggregator.modules.facts import Fact
from aggregator.modules.fields import State
from aggregator.modules.figure import Figure, Listed, Rank, Trait
from aggregator.modules.flow import Flow, Trade, UnderlyingFlow
from aggregator.modules.gex import Gex
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.module import Module
from aggregator.modules.news import Headline, News
from aggregator.modules.panel import Panel, PanelTable
from aggregator.modules.shape import Footprint, OpeningRange, PriceVolume, Print, Shape, Step
from aggregator.modules.strikes.table import Expiry, GammaProfile, ImpliedMove, StrikeGamma, Strikes
from aggregator.modules.watch import Watch
from aggregator.modules.writer import View, Writer
from aggregator.text import number, plain, price

__all__ = [
    "Account",
    "Bar",
    "Calendar",
    "Chart",
    "Concern",
    "DayLow",
    "Desk",
    "EndedDay",
    "Event",
    "Expiry",
    "Fact",
    "Figure",
    "Flow",
    "Footprint",
    "GammaProfile",
    "Gex",
    "Headline",
    "ImpliedMove",
    "Kind",
    "Listed",
    "Lookup",
    "Module",
    "News",
    "OpeningRange",
    "Order",
    "Panel",
    "PanelTable",
    "Position",
    "PriceVolume",
    "Print",
    "Rank",
    "RoundTrip",
    "Shape",
    "Source",
    "State",
    "Step",
    "StrikeGamma",
    "Strikes",
    "Trade",
    "Trait",
    "UnderlyingFlow",
    "View",
    "Watch",
    "Writer",
    "number",
    "plain",
    "price",
]
