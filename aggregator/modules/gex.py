"""Dealers' gamma exposure in one option chain."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from aggregator.markets.contracts import INDEXES, underlying
from aggregator.markets.hours import is_stock_market_open
from aggregator.modules.basis import Basis, combined
from aggregator.modules.chart import SYMBOL, Chart
from aggregator.modules.fields import Name, NotNegative, State, Time
from aggregator.modules.figure import Figure, Rank, Trait, distance
from aggregator.modules.future_price import MOST_APART_S, FuturePrice, future_at, is_charted, latest
from aggregator.modules.module import FeedRules, Module
from aggregator.modules.section import each_key, head, named, place
from aggregator.modules.shape_section import LAST_PRICE
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import UNKNOWN, dollars, number, plain, price, signed


class Gex(State, frozen=True, kw_only=True):
    """Levels are in the underlying's points, exposures in dollars, volatilities fractions.

    `total_gex` is per 1% move, and `skew_25d` is put IV less call IV. `future_price` is from the
    same moment as `spot`. For options on a future, `future_symbol` is the same as `symbol`. Give
    `spot_at` if spot is not from the update's `as_of`, or `spot_undated` if its moment is unknown.
    """

    symbol: Name
    spot: float | None = None
    zero_gamma: float | None = None
    call_wall: float | None = None
    put_wall: float | None = None
    total_gex: float | None = None
    total_dex: float | None = None
    put_call_oi_ratio: NotNegative | None = None
    skew_25d: float | None = None
    atm_iv: NotNegative | None = None
    future_symbol: str | None = None
    future_price: float | None = None
    spot_at: Time | None = None  # where that is not the update's `as_of`, as with delayed quotes
    spot_undated: bool | None = None  # its moment is not known


STALE_AFTER = timedelta(minutes=30)

_LEVEL = Trait.LEVEL | Trait.RUNNING

SPOT = Figure(
    "spot",
    "Spot",
    "price",
    Trait.LAST | Trait.RUNNING,
    rank=Rank.OTHER,
    names="spot, spot price, symbol",
    loosely="price, last, cash",
)
LEVELS = (
    Figure("zero_gamma", "Zero gamma", "price", _LEVEL, rank=Rank.GAMMA, names="zero gamma"),
    Figure(
        "call_wall",
        "Call wall",
        "price",
        _LEVEL,
        rank=Rank.GAMMA,
        names="call wall, call wall strike",
    ),
    Figure(
        "put_wall", "Put wall", "price", _LEVEL, rank=Rank.GAMMA, names="put wall, put wall strike"
    ),
)
IN_FUTURE = {
    it: replace(it, id=f"future/{it.id}", traits=_LEVEL | Trait.CONVERTED, rank=None)
    for it in LEVELS
}
FUTURE_PRICE = Figure(
    "future_price",
    "Price at spot's time",
    "price",
    Trait.CONVERTED,
    names="symbol was, last was, price was",
    loosely="spot",
)
TOTAL_GEX = Figure(
    "total_gex",
    "Total GEX",
    "USD",
    Trait.RUNNING | Trait.SIGN_MATTERS,
    rank=Rank.GAMMA,
    format=dollars,
    names="GEX",
    loosely="gamma",
)
TOTAL_DEX = Figure("total_dex", "Total DEX", "USD", Trait.RUNNING, format=dollars, names="DEX")
PUT_CALL = Figure(
    "put_call_oi_ratio",
    "Put/call open interest ratio",
    "",
    Trait.PURE_NUMBER,
    format=lambda ratio: number(round(ratio, 2), 2),
    names="put/call ratio",
    loosely="ratio",
)
ATM_IV = Figure("atm_iv", "ATM IV", "fraction", Trait.RUNNING, rank=Rank.OTHER, names="IV")
SKEW = Figure(
    "skew_25d",
    "25-delta skew",
    "fraction",
    format=lambda skew: signed(round(skew * 100, 2), 2),
    names="skew, put skew, call skew, IV skew",
    loosely="puts, calls",
)


def _write(entry: Entry[Gex], out: Writer) -> Iterator[Line]:
    gex, out = entry.state, out.about(symbol=entry.state.symbol)
    out.record(SYMBOL, gex.symbol)
    title = f"Options data for {named(gex.symbol, entry.key)}."
    if out.read(Chart, is_charted, gex.symbol):
        yield from head(f"{title} A chart of this symbol is open too.", entry)
    else:
        yield from head(f"{title} This is not the chart's symbol.", entry)
    basis = _spot_basis(entry)
    out = out.of(replace(entry, basis=basis))
    if (entry.basis.as_of - basis.as_of).total_seconds() > MOST_APART_S:
        line = f"But spot is from {out.time_and_distance(basis.as_of)}"
        line += ", and the figures below rest on it."
        yield line if basis.condition == entry.basis.condition else f"{line} They are STALE."
    yield from _levels(entry, out)
    yield f"- Total GEX: {_with_unit(out.show(TOTAL_GEX, gex.total_gex), 'per 1% move')}"
    if out.is_brief:
        return
    yield f"- Total DEX: {out.show(TOTAL_DEX, gex.total_dex)}"
    yield f"- Put/call open interest ratio: {out.show(PUT_CALL, gex.put_call_oi_ratio)}"
    yield f"- ATM IV: {out.show(ATM_IV, gex.atm_iv)}"
    skew = _with_unit(out.show(SKEW, gex.skew_25d), "vol points (put IV minus call IV)")
    yield f"- 25-delta skew: {skew}"


def _levels(entry: Entry[Gex], out: Writer) -> Iterator[str]:
    gex, future = entry.state, future_of(entry, out)
    line = f"- Spot: {out.show(SPOT, gex.spot)}"
    if gex.spot is not None and gex.spot_undated:
        line += " (its time is not known)"
    if future:
        name, theirs = plain(future.symbol), out.about(symbol=future.symbol)
        rough = (future.basis or Basis(entry.basis.as_of))._replace(is_approximate=True)
        line += f"; {name} was {theirs.show(FUTURE_PRICE, future.price, future.basis)} then"
        if future.basis and not out.is_brief:
            line += f" (its chart at {out.time(future.basis.as_of, seconds=True)})"
    yield line
    converted = {}
    for level in LEVELS:
        value = getattr(gex, level.id)
        line = f"- {level.label}: {out.show(level, value)}"
        if not (future and out.is_brief):
            line += place(out, "spot", SPOT, gex.spot, level, value)
        if future and (in_future := converted_level(value, gex.spot, future.price)) is not None:
            converted[level] = in_future
            line += f"; {theirs.show(IN_FUTURE[level], in_future, rough)} in {name}"
        yield line
    # The future may have moved a long way since spot's moment.
    if (
        future
        and future.basis
        and converted
        and (last := out.read(Chart, latest, future.symbol, entry.basis))
    ):
        places = []
        for level, value in converted.items():
            gap = round(last.price - value, 2)
            theirs.record(distance(LAST_PRICE, IN_FUTURE[level]), gap, combined(rough, last.basis))
            side = "above" if gap < 0 else "below"
            places.append(f"{level.label.lower()} {price(abs(gap))} {side} it")
        yield f"- From the last price of {name}, approx.{out.doubt(rough)}: {'; '.join(places)}"
    if future and converted and _may_be_last_close(entry):
        yield (
            "- This index is not calculated while stocks are closed, so spot may be its last close."
            f" Those prices in {name} are then off by all that it has moved since."
        )
    if not (future and gex.spot) and gex.future_symbol != gex.symbol:
        yield f"- These levels are in {plain(gex.symbol)} points; they are not futures prices."


def _spot_basis(entry: Entry[Gex]) -> Basis:
    """A download before the open is new, but its spot is the last close."""
    gex = entry.state
    return entry.basis.dated(None if gex.spot is None else gex.spot_at, STALE_AFTER)


def _may_be_last_close(entry: Entry[Gex]) -> bool:
    """Or its publisher has worked it out from the future, and nothing tells which."""
    gex = entry.state
    if gex.spot_at or gex.future_price or gex.simulated:
        return False
    return underlying(gex.symbol) in INDEXES and not is_stock_market_open(entry.basis.as_of)


def future_of(entry: Entry[Gex], out: Writer) -> FuturePrice | None:
    gex = entry.state
    if gex.future_price:
        return FuturePrice(gex.future_symbol or "the futures contract", gex.future_price)
    if gex.spot_undated or not gex.spot:
        return None
    spot = entry.basis._replace(as_of=gex.spot_at or entry.basis.as_of)
    return out.read(Chart, future_at, gex.symbol, spot)


def converted_level(level: float | None, spot: float | None, future: float) -> float | None:
    if level is None or not spot or not math.isfinite(converted := level * (future / spot)):
        return None
    return round(converted, 2)


def _with_unit(figure: str, unit: str) -> str:
    return figure if figure == UNKNOWN else f"{figure} {unit}"


MODULE = Module(
    "gex",
    "Gamma Exposure",
    Gex,
    STALE_AFTER.total_seconds(),
    section=each_key(_write),
    through_day=(*LEVELS, TOTAL_GEX),
    feed=FeedRules(
        reader="aggregator.feeds.gex.reader:read_gex",
        export_keys=("data", "callExpDateMap"),
        settings=("spot", "future", "future_until", "carry", "max_days"),
        hints=("symbol",),
        typed_in={"future": "spot"},
        joins_sources=True,
        is_private=False,
    ),
)
