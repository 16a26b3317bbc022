"""The chart in front of the trader."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import Literal

from aggregator.markets.prices import decimals
from aggregator.markets.products import PRODUCTS
from aggregator.markets.venues import futures_market, root
from aggregator.modules.fields import Count, Name, NotNegative, Numbers, Record, State, Time, freeze
from aggregator.modules.figure import Figure, Rank, Trait
from aggregator.modules.module import FeedRules, Module
from aggregator.modules.section import cut, each_key, head, known, named, place
from aggregator.modules.shape import Shape
from aggregator.modules.shape_section import LAST_PRICE, cash_open_line, landmarks, shape_lines
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import plain, price, signed

MAX_BARS, MAX_BARS_OF_SEVERAL = 5, 3
MAX_NAMED_VALUES = 12
LONGEST_SESSION_S = 24 * 60 * 60

Hours = Literal["whole", "regular", "part"]
_HOURS = {
    "whole": "its whole session, not only regular hours",
    "regular": "regular hours only",
    "part": "only the part of its session that the data has",
}
_TIMEFRAME = re.compile(r"(\d{1,5}) ?(s|sec|m|min|h)")
_SECONDS = {"s": 1, "m": 60, "h": 3600}


class Bar(Record, frozen=True, kw_only=True):
    """One bar; `at` is its opening time."""

    at: Time
    open: float
    high: float
    low: float
    close: float
    volume: NotNegative | None = None
    delta: float | None = None


class Chart(State, frozen=True, kw_only=True):
    """One instrument's session, levels, indicators and latest bars.

    `delta` is volume bought less volume sold. The last bar counts as forming until its time is up,
    if `timeframe` is written as in 30s, 5m or 1h. A daily bar's `at` is its session's open.
    `prior_day_hours` says what the prior day's levels cover. `past_prices` maps seconds since the
    epoch to prices, to convert gamma levels and to give the price around a release.
    """

    symbol: Name
    timeframe: str | None = None
    last_price: float | None = None
    session_start: Time | None = None
    session_open: float | None = None
    session_high: float | None = None
    session_low: float | None = None
    session_mid: float | None = None
    vwap: float | None = None
    volume: NotNegative | None = None
    delta: float | None = None
    poc: float | None = None
    vah: float | None = None
    val: float | None = None
    levels: Numbers | None = None
    prior_day_hours: Hours | None = None  # what the levels named "prior day" cover
    indicators: Numbers | None = None
    bars: tuple[Bar, ...] | None = None
    past_prices: Mapping[Count, float] | None = None  # by seconds since the epoch; not shown
    shape: Shape | None = None

    def __post_init__(self) -> None:
        freeze(self, "levels", "indicators", "bars", "past_prices")


_SESSION = Trait.ENDS_WITH_SESSION
_RANGE = _SESSION | Trait.ORIGIN
_TOTAL = _SESSION | Trait.RUNNING
_PROFILE = _TOTAL | Trait.LEVEL
_BAR = Trait.DETAIL | Trait.PER_BAR

SYMBOL = Figure("symbol", "Symbol", "", Trait.SUBJECT)
TIMEFRAME = Figure("timeframe", "Timeframe", "", Trait.TIMEFRAME, rank=Rank.TOPICS)
START = Figure("session_start", "Session start", "", _SESSION | Trait.PERIOD)
OPEN = Figure(
    "session_open",
    "Session open",
    "price",
    _RANGE | Trait.LEVEL,
    names="open, session open",
)
HIGH = Figure(
    "session_high",
    "Session high",
    "price",
    _RANGE | Trait.HIGH,
    rank=Rank.OTHER,
    names="high, session high, range high",
    loosely="rise, peak",
)
LOW = Figure(
    "session_low",
    "Session low",
    "price",
    _RANGE | Trait.LOW,
    rank=Rank.OTHER,
    names="low, session low, range low",
    loosely="fall",
)
MID = Figure("session_mid", "Session mid", "price", _TOTAL, names="mid, session mid, range mid")
VOLUME = Figure(
    "volume",
    "Volume",
    "contracts",
    _TOTAL,
    names="volume, session volume, cumulative volume",
    loosely="contracts, contracts last",
)
DELTA = Figure(
    "delta",
    "Volume delta",
    "contracts",
    _TOTAL,
    rank=Rank.OTHER,
    format=signed,
    names="delta, session delta, cumulative delta, volume delta",
    loosely="delta bought, delta sold",
)
VWAP = Figure("vwap", "VWAP", "price", _PROFILE, rank=Rank.OTHER, names="VWAP")
POC = Figure("poc", "POC", "price", _PROFILE, rank=Rank.OTHER, names="POC, volume POC")
VAH = Figure("vah", "VAH", "price", _PROFILE, names="value area high")
VAL = Figure("val", "VAL", "price", _PROFILE, names="value area low")
LEVEL = Figure("level/*", "{}", "price", _SESSION | Trait.LEVEL)
INDICATOR = Figure("indicator/*", "{}", "", Trait.RUNNING | Trait.PER_BAR | Trait.PURE_NUMBER)
BAR_OPEN = Figure("bar/*/open", "Bar open at {}", "price", _BAR, names="bar open, open at a time")
BAR_HIGH = Figure(
    "bar/*/high",
    "Bar high at {}",
    "price",
    _BAR | Trait.HIGH,
    names="bar high, high at a time",
    loosely="bar rise, bar range",
)
BAR_LOW = Figure(
    "bar/*/low",
    "Bar low at {}",
    "price",
    _BAR | Trait.LOW,
    names="bar low, low at a time",
    loosely="bar fall, bar range",
)
BAR_CLOSE = Figure(
    "bar/*/close",
    "Bar close at {}",
    "price",
    _BAR,
    names="bar close, close at a time",
    loosely="last bar",
)
BAR_VOLUME = Figure(
    "bar/*/volume",
    "Bar volume at {}",
    "contracts",
    _BAR,
    names="bar volume, volume at a time",
    loosely="bar contracts, contracts at a time",
)
BAR_DELTA = Figure(
    "bar/*/delta",
    "Bar delta at {}",
    "contracts",
    _BAR,
    format=signed,
    names="bar delta, delta at a time, bar volume delta",
)


@cache
def _vwap_to(places: int) -> Figure:
    return replace(VWAP, places=places, format=lambda value: price(round(value, places)))


@lru_cache(maxsize=256)
def _places(symbol: str) -> int | None:
    product = PRODUCTS.get(root(symbol))
    return max(2, decimals(product.tick)) if product else None


@lru_cache(maxsize=256)
def _session_ends(symbol: str, start: datetime) -> float:
    """A day after it began, or later where a holiday's short session joins the next trade date."""
    usual = start.timestamp() + LONGEST_SESSION_S
    if root(symbol) not in PRODUCTS:
        return usual
    market = futures_market(symbol)
    return max(usual, market.day_ends(market.trade_date(start)).timestamp())


def _section(entries: Sequence[Entry[Chart]], out: Writer) -> Iterator[Line]:
    """A chart's detail is over half of its lines, so there is room for it only when it is alone."""
    is_alone = len(entries) <= out.room(1)
    yield from each_key(partial(_write, is_alone=is_alone))(entries, out)
    shapes = [] if is_alone or out.is_brief else [it.state.shape for it in entries]
    if any(it and (it.path or it.footprint or it.largest_prints) for it in shapes):
        yield "\nWith several charts, their paths, footprints and largest prints are left out."


def _write(entry: Entry[Chart], out: Writer, is_alone: bool) -> Iterator[Line]:
    chart, last = entry.state, entry.state.last_price
    start = chart.session_start
    has_ended = start is not None and out.has_passed(_session_ends(chart.symbol, start))
    out = out.of(entry, has_ended=has_ended).about(symbol=chart.symbol)

    def level(figure: Figure, value: float | None, out: Writer = out) -> str:
        if out.is_brief:
            return out.show(figure, value)
        return out.show(figure, value) + place(out, "last", LAST_PRICE, last, figure, value)

    out.record(SYMBOL, chart.symbol)
    out.record(TIMEFRAME, chart.timeframe)
    timeframe = f", timeframe {plain(chart.timeframe)}" if chart.timeframe else ""
    yield from head(f"Chart of {named(chart.symbol, entry.key)}{timeframe}.", entry)
    yield f"- Last price: {out.show(LAST_PRICE, last)}"
    since = f" since {out.show(START, start)}" if start else ""
    if has_ended:
        yield "- The session below has ended. Its figures and levels are not today's."
    if session := known(
        ("open", out.show(OPEN, chart.session_open)),
        ("high", out.show(HIGH, chart.session_high)),
        ("low", out.show(LOW, chart.session_low)),
        ("mid", out.show(MID, chart.session_mid)),
        ("volume", out.show(VOLUME, chart.volume)),
        ("volume delta", out.show(DELTA, chart.delta)),
    ):
        yield f"- Session{since}: {session}"
    if chart.vwap is not None:
        figure, vwap = VWAP, chart.vwap
        if places := _places(chart.symbol):  # the distance is from the number that is shown
            figure, vwap = _vwap_to(places), round(vwap, places)
        distance = place(out, "last", LAST_PRICE, last, figure, vwap)
        yield f"- VWAP: {out.show(figure, chart.vwap)}{distance}"
    if profile := known(
        ("POC", level(POC, chart.poc)),
        ("VAH", level(VAH, chart.vah)),
        ("VAL", level(VAL, chart.val)),
    ):
        yield f"- Volume profile: {profile}"
    room = out.room(MAX_NAMED_VALUES)
    if chart.levels:
        levels = list(chart.levels.items())
        if last is not None and len(levels) > room:
            levels.sort(key=lambda pair: math.inf if pair[1] is None else abs(pair[1] - last))
        shown = [(name, level(LEVEL, it, out.item(name, name))) for name, it in levels[:room]]
        yield _named_values("Levels", shown, len(levels))
        if chart.prior_day_hours:
            yield f"  - Prior day: {_HOURS[chart.prior_day_hours]}."
    if chart.indicators:
        values = list(chart.indicators.items())[:room]
        shown = [(name, out.item(name, name).show(INDICATOR, it)) for name, it in values]
        yield _named_values("Indicators", shown, len(chart.indicators))
    if chart.bars and not out.is_brief:
        most = out.room(MAX_BARS if is_alone else MAX_BARS_OF_SEVERAL)
        yield from _bars(chart.bars, most, chart.timeframe, out)
    elif chart.bars and last is None:
        yield from _bars(chart.bars, 1, chart.timeframe, out)
    if chart.shape and out.is_brief:
        yield cash_open_line(chart.shape, last, out)
    elif chart.shape:
        yield from (shape_lines if is_alone else landmarks)(chart.shape, last, out)


def _named_values(label: str, shown: list[tuple[str, str]], total: int) -> str:
    count = f" ({cut(len(shown), total)})" if len(shown) < total else ""
    return f"- {label}{count}: " + "; ".join(f"{plain(name)} = {value}" for name, value in shown)


def _bars(bars: tuple[Bar, ...], most: int, timeframe: str | None, out: Writer) -> Iterator[str]:
    latest = sorted(bars, key=lambda bar: bar.at)[-most:]
    yield f"- Latest bars ({cut(len(latest), len(bars))}), by opening time:"
    for bar in latest:
        time = out.time(bar.at, seconds=bar.at.second != 0)
        # "The last bar" may be the one that is forming, or the one before.
        show = out.item(bar.at, time, times=[bar.at], is_latest=bar in latest[-2:]).show
        line = (
            f"  - {time} O {show(BAR_OPEN, bar.open)} H {show(BAR_HIGH, bar.high)}"
            f" L {show(BAR_LOW, bar.low)} C {show(BAR_CLOSE, bar.close)}"
        )
        if bar.volume is not None:
            line += f" vol {show(BAR_VOLUME, bar.volume)}"
        if bar.delta is not None:
            line += f" delta {show(BAR_DELTA, bar.delta)}"
        if bar is latest[-1] and _is_forming(bar, timeframe, out):
            line += " (still forming)"
        yield line


def _is_forming(bar: Bar, timeframe: str | None, out: Writer) -> bool:
    """By the clock, so that it holds for any publisher, and ends though no update comes."""
    match = _TIMEFRAME.fullmatch(timeframe or "")
    if match is None:
        return False
    return not out.has_passed(bar.at.timestamp() + int(match[1]) * _SECONDS[match[2][0]])


MODULE = Module(
    "chart",
    "Chart",
    Chart,
    120,
    section=_section,
    when_blank="No chart is open.",  # without it, a model takes the options' symbol for the chart's
    feed=FeedRules(
        growing_reader="aggregator.feeds.chart.reader:ChartReader",
        settings=("session", "indicators", "timeframe"),
        hints=("symbol",),
        is_private=False,
    ),
)
