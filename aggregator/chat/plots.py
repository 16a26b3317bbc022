"""A lookup's result as the numbers of a drawing.

A plot is made when the result arrives, and is stored beside it. A result's `data` may change shape
between releases, but a plot is part of the threads' format.
"""

from datetime import UTC, date, datetime, tzinfo
from typing import Literal

import msgspec
from msgspec import Struct

from aggregator import text
from aggregator.clock import time_zone
from aggregator.core.lookups import LookupResult
from aggregator.core.updates import UNREADABLE
from aggregator.markets.hours import DAY
from aggregator.markets.prices import decimals, product_of
from aggregator.modules.bars.held import BarsFound
from aggregator.modules.basis import Verdict
from aggregator.modules.gex import converted_level
from aggregator.modules.strikes.lookup import Found as StrikesFound

MAX_MISSING = 3

Caveat = Literal["forming", "ended", "expired", "partly_expired", "some_strikes"]


class _Plot(Struct, frozen=True, kw_only=True):
    """Times are text, in the zone that the model read them in."""

    symbol: str
    as_of: str
    condition: Verdict
    simulated: bool
    places: int = 0  # the decimals of a price
    caveats: tuple[Caveat, ...] = ()
    notes: tuple[str, ...] = ()  # the lookup's own words


class CandlePlot(_Plot, frozen=True, kw_only=True, tag="candles"):
    timeframe: str
    range: str
    missing: tuple[str, ...] = ()  # ranges
    candles: tuple[tuple[str, float, float, float, float], ...]  # time, open, high, low, close


class GammaPlot(_Plot, frozen=True, kw_only=True, tag="gamma"):
    expiry: date | None  # None for all
    spot: float
    future: str | None
    strikes: tuple[tuple[float, float, float | None], ...]  # strike, net GEX, about that in future


Plot = CandlePlot | GammaPlot


def plot_of(result: LookupResult) -> Plot | None:
    """None if it has nothing to draw."""
    zone = time_zone(result.tz or UTC)
    try:
        if result.name == "bars":
            return _candles(msgspec.json.decode(result.data, type=BarsFound), zone)
        if result.name == "strikes":
            return _gamma(msgspec.json.decode(result.data, type=StrikesFound), zone)
    except UNREADABLE:  # from an aggregator of another release
        return None
    return None


def _candles(found: BarsFound, zone: tzinfo) -> CandlePlot | None:
    bars, figures, basis = found.bars, found.asked.figures, found.source.basis
    if not (bars and figures):
        return None
    form = "%H:%M:%S" if any(bar.at.second for bar in bars) else "%H:%M"
    if bars[-1].at - bars[0].at >= DAY:
        form = f"%Y-%m-%d {form}"
    missing = [_range(*span, zone) for span in found.asked.missing]
    if len(missing) > MAX_MISSING:
        missing[MAX_MISSING:] = [f"… ({len(missing)})"]
    product = product_of(found.symbol)
    caveats: dict[Caveat, bool] = {"ended": found.has_ended, "forming": found.is_forming}
    return CandlePlot(
        symbol=found.symbol,
        as_of=_time(basis.as_of, zone, seconds=True),
        condition=basis.condition,
        simulated=basis.simulated,
        places=decimals(product.tick) if product else 2,
        caveats=tuple(name for name, holds in caveats.items() if holds),
        notes=tuple(found.notes),
        timeframe=found.timeframe,
        range=_range(bars[0].at, figures.end, zone),
        missing=tuple(missing),
        candles=tuple(
            (bar.at.astimezone(zone).strftime(form), bar.open, bar.high, bar.low, bar.close)
            for bar in bars
        ),
    )


def _gamma(found: StrikesFound, zone: tzinfo) -> GammaPlot | None:
    if not (found.gamma and found.gamma.rows and found.spot):
        return None
    basis, future = found.source.basis, found.future
    caveats: dict[Caveat, bool] = {
        "expired": bool(found.day and found.day not in found.days),
        "partly_expired": bool(not found.day and found.passed),
        "some_strikes": True,
    }
    notes = (
        found.gex.spot_undated and "The time of spot is not known.",
        found.gex.note,
        found.day and found.expiry and found.expiry.note,
    )
    return GammaPlot(
        symbol=found.gex.symbol,
        as_of=_time(basis.as_of, zone, seconds=True),
        condition=basis.condition,
        simulated=basis.simulated,
        caveats=tuple(name for name, holds in caveats.items() if holds),
        notes=tuple(note for note in notes if isinstance(note, str) and note),
        expiry=found.day,
        spot=found.spot,
        future=future.symbol if future else None,
        strikes=tuple(
            (
                row.strike,
                round(row.net_gex),
                converted_level(row.strike, found.gex.spot, future.price) if future else None,
            )
            for row in found.gamma.rows
        ),
    )


def _time(at: datetime, zone: tzinfo, *, seconds: bool = False) -> str:
    """Always with its date, since a thread is read on later days too."""
    return text.moment(at, zone, date.min, seconds=seconds)


def _range(start: datetime, end: datetime, zone: tzinfo) -> str:
    first, last = _time(start, zone), text.moment(end, zone, start.astimezone(zone).date())
    return f"{first.removesuffix(f' {end.astimezone(zone).tzname()}')} – {last}"
