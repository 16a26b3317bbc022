"""How much of the market a chain shows, and whether what it lacks could turn the sign of GEX."""

import math
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aggregator.feeds.gex.chain import YEAR_S, Contracts
from aggregator.feeds.gex.greeks import Curves, curves
from aggregator.feeds.run.inputs import sentences
from aggregator.feeds.tables.numbers import Floats, Mask, median
from aggregator.markets.hours import NEW_YORK

NEAR = 0.1  # of spot; every whole chain has strikes beyond it
# In standard deviations. A whole expiry may end soon on one side, as VIX's do below.
LEAST_REACH, LEAST_FAR_REACH = 0.5, 2.5
MOST_CUT = 0.2  # of gross GEX
MARGIN = 2  # on estimates; an index's puts are often held twice as much as its calls
# Shares of gross GEX. Yahoo lists only contracts that have traded, so its sides never quite match.
WORTH_SAYING, WORTH_SAYING_OF_STRIKES = 0.005, 0.03
WIDE_SPACE = 0.5  # standard deviations
HOLE_STEPS, HOLE_SHARE = 3, 0.1  # times the steps beside it, and of the expiry's bell curve
# A new expiry has no open interest. It is listed over a week ahead, and gains strikes with age.
NEW_YEARS, NEW_STRIKES = 7 / 365, 1.5


def empty_share(contracts: Contracts, spot: float) -> float:
    """Of the contracts near spot, the share with no open interest."""
    away = np.abs(contracts.strike / spot - 1)
    near = contracts.interest[away <= NEAR + away.min()]
    return float(np.mean(~(near > 0)))


def is_cut(contracts: Contracts, spot: float, exposure: Floats, iv: Floats) -> bool:
    """Whether much of the gamma is in expiries whose strikes end while it is still large."""
    away = np.log(contracts.strike / spot)
    if np.abs(away).max() < NEAR:
        return True
    width, cut = iv * np.sqrt(contracts.years), 0.0
    for rows in contracts.expiries():
        reach = -away[rows[0]], away[rows[-1]]
        deviation = median(width[rows[np.argsort(np.abs(away[rows]))[:4]]])
        if min(reach) < LEAST_REACH * deviation or max(reach) < LEAST_FAR_REACH * deviation:
            cut += np.nansum(exposure[rows])
    return bool(cut > MOST_CUT * np.nansum(exposure))


def common_range(contracts: Contracts, exposure: Floats) -> tuple[float, float]:
    """The strikes reached by the expiries that hold half the gamma; far ones reach wider."""
    ladders = contracts.ladders()
    if not ladders:
        return contracts.strike_range()
    weights = np.array([np.nansum(exposure[rows]) for rows in ladders])

    def weighted_median(ends: Floats) -> float:
        order = np.argsort(ends)
        return float(ends[order][np.argmax(weights[order].cumsum() >= weights.sum() / 2)])

    lows, highs = np.array([contracts.strike[rows[[0, -1]]] for rows in ladders]).T
    return weighted_median(lows), weighted_median(highs)


def covered(contracts: Contracts, at: datetime) -> str:
    expiries = _expiries(np.unique(contracts.years), at, one="one expiry ({})")
    low, high = contracts.strike_range()
    strikes = f"strikes {low:,.10g} to {high:,.10g}" if low < high else f"the strike {low:,.10g}"
    return f"Covers {expiries} and {strikes}."


def expiry_day(years: float, at: datetime) -> str:
    return f"{(at + timedelta(seconds=round(years * YEAR_S))).astimezone(NEW_YORK):%Y-%m-%d}"


def time_left(years: float) -> str:
    minutes = round(years * YEAR_S / 60)
    if minutes < 120:
        return f"{minutes} minutes"
    return f"{minutes / 60:.0f} hours" if minutes < 48 * 60 else f"{minutes / 1440:.0f} days"


class _Gap(NamedTuple):
    years: float
    what: str
    calls: float  # the GEX that may be missing
    puts: float
    least: float = WORTH_SAYING


class Gaps(NamedTuple):
    note: str | None = None
    hides_sign: bool = False
    hides_interest: bool = False  # so DEX and the put/call ratio are unknown too


class Coverage:
    """`exposure` is each contract's unsigned GEX, and NaN where it is unusable."""

    def __init__(
        self, contracts: Contracts, spot: float, exposure: Floats, iv: Floats, at: datetime
    ) -> None:
        bell = curves(contracts, iv, spot, 0)
        sign, known = np.where(contracts.is_call, 1, -1), np.nan_to_num(exposure)
        likely = np.nan_to_num(bell.gamma(spot) * contracts.shares) * spot**2 / 100
        self._years, self._at, self._signed = contracts.years, at, known * sign
        self._unusable = np.where(np.isnan(exposure), likely, 0) * sign
        self._found = list(
            _gaps(contracts, spot, np.where(np.isnan(exposure), likely, known), bell)
        )

    def gaps(self, rows: NDArray[np.intp] | slice = slice(None)) -> Gaps:
        """Of the whole chain, or of the rows of neighbouring expiries."""
        signed, years = self._signed[rows], self._years[rows]
        first, last = float(years[0]), float(years[-1])
        total, gross, unusable = signed.sum(), np.abs(signed).sum(), self._unusable[rows].sum()
        kinds: dict[str, list[_Gap]] = {}
        for gap in self._found:
            if first <= gap.years <= last:
                kinds.setdefault(gap.what, []).append(gap)
        said = [
            found
            for found in kinds.values()
            if sum(gap.calls + gap.puts for gap in found) >= found[0].least * gross
        ]
        against = sum(gap.puts if total > 0 else gap.calls for found in said for gap in found)
        if abs(unusable) > WORTH_SAYING * gross and unusable * total < 0:
            against += abs(unusable)
        note = sentences(
            *(f"{it[0].what} in {_expiries((gap.years for gap in it), self._at)}." for it in said)
        )
        if MARGIN * against <= abs(total):
            return Gaps(note and f"{note} GEX and its levels may be far off.")
        verdict = (
            "GEX and its levels are unknown, since what is missing or unusable could turn its sign."
        )
        return Gaps(sentences(verdict, note), True, bool(said))


def _gaps(contracts: Contracts, spot: float, exposure: Floats, bell: Curves) -> Iterator[_Gap]:
    """A side's missing GEX is taken to be like the other's, and an expiry's like the largest."""
    strike, interest = contracts.strike, np.nan_to_num(contracts.interest)
    ladders = contracts.ladders()
    signed = np.where(contracts.is_call, exposure, -exposure)
    largest = max((abs(signed[rows].sum()) for rows in ladders), default=0)
    usual_size = np.median([len(rows) for rows in ladders] or [0])
    for rows in ladders:
        years = float(contracts.years[rows[0]])
        if not interest[rows].any():
            if years < NEW_YEARS or len(rows) > NEW_STRIKES * usual_size:
                yield _Gap(years, "There is no open interest", largest, largest, 0)
            continue
        calls, puts = rows[contracts.is_call[rows]], rows[~contracts.is_call[rows]]
        for name, own, other in (("Calls", calls, puts), ("Puts", puts, calls)):
            listed = own[~np.isnan(contracts.interest[own])]
            lacking, least = other, WORTH_SAYING
            if not len(own):
                what = "are missing"
            elif _is_zeroed(interest[own], interest[other]):
                what = "have next to no open interest"
            else:
                what, least = "are missing at many strikes", WORTH_SAYING_OF_STRIKES
                lacking = other[_is_unmatched(strike[other], strike[listed], bell.width[other])]
            if size := float(exposure[lacking].sum()):
                sides = (size, 0.0) if own is calls else (0.0, size)
                yield _Gap(years, f"{name} {what}", *sides, least)
        if size := _in_holes(contracts, rows, spot, bell):
            yield _Gap(years, "Strikes near spot are missing", size, size, WORTH_SAYING_OF_STRIKES)


def _is_unmatched(strikes: Floats, own: Floats, width: Floats) -> Mask:
    """Whether each strike is beyond a side's own, or in a wide space between two of them."""
    ends = np.concatenate([[-math.inf], np.log(own), [math.inf]])
    places = np.searchsorted(own, strikes)
    is_absent = np.append(own, math.nan)[places] != strikes
    unmatched: Mask = is_absent & (np.diff(ends)[places] > WIDE_SPACE * width)
    return unmatched


def _is_zeroed(own: Floats, other: Floats) -> bool:
    """A source that zeroes a side may forget a few strikes."""
    return bool(np.mean(own == 0) >= 0.9 and own.sum() < 0.01 * other.sum())


def _in_holes(contracts: Contracts, rows: NDArray[np.intp], spot: float, bell: Curves) -> float:
    """One side's GEX at strikes that an expiry skips, were they held like those beside them."""
    listed = contracts.strike[rows]
    strikes, first = np.unique(listed, return_index=True)
    steps, size = np.diff(strikes), 0.0
    beside = np.maximum(np.r_[0, steps[:-1]], np.r_[steps[1:], 0])
    for place in np.flatnonzero(steps > HOLE_STEPS * beside):
        edges = rows[first[place : place + 2]]
        low, high = (math.erf(d / 2**0.5) / 2 for d in bell.centre[edges] / bell.width[edges])
        if high - low > HOLE_SHARE:
            shares = contracts.shares[rows[np.isin(listed, contracts.strike[edges])]]
            size += np.nan_to_num(shares).mean() * (high - low) / beside[place] * spot**2 / 100
    return float(size)


def _expiries(years: Iterable[float], at: datetime, one: str = "the {} expiry") -> str:
    days = list(dict.fromkeys(expiry_day(each, at) for each in years))
    return f"{len(days)} expiries ({days[0]} to {days[-1]})" if days[1:] else one.format(days[0])
