"""A chain's gamma by strike and by expiry, and the move that each expiry's options imply."""

import math
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from aggregator.feeds.gex.chain import YEAR_S, Contracts
from aggregator.feeds.gex.coverage import Coverage
from aggregator.feeds.tables.numbers import Floats
from aggregator.markets.hours import NEW_YORK
from aggregator.modules.strikes.table import (
    LARGEST_STRIKES,
    MAX_EXPIRIES,
    NEAREST_STRIKES,
    Expiry,
    GammaProfile,
    ImpliedMove,
    StrikeGamma,
    Strikes,
)

MOST_IV_RATIO = 2  # by parity, a call and a put of one strike have one IV
# Of the straddle, how far its strike may be from the money. There it costs 8% more.
MOST_OFF_CENTRE = 0.5
STRADDLE_PER_DEVIATION = math.sqrt(2 / math.pi)

Rows = NDArray[np.intp]


def gamma_profile(strike: Floats, signed: Floats, spot: float) -> GammaProfile:
    """`signed` is each contract's GEX, negative for a put, and NaN where it is unusable."""
    counts = np.abs(signed) > 0
    strike, signed = strike[counts], signed[counts]
    strikes = np.unique(strike)
    index = strikes.searchsorted(strike)
    calls, puts = (np.bincount(index, np.maximum(side, 0)) for side in (signed, -signed))
    net, by_distance = calls - puts, np.argsort(np.abs(strikes - spot), kind="stable")
    near, far = by_distance[:NEAREST_STRIKES], by_distance[NEAREST_STRIKES:]
    largest = far[np.argsort(-np.abs(net[far]), kind="stable")[:LARGEST_STRIKES]]
    shown = np.sort(np.concatenate([near, largest]))
    rows = zip(strikes[shown].tolist(), net[shown].round(2).tolist(), strict=True)
    return GammaProfile(
        total_gex=round(float(signed.sum()), 2),
        call_wall=float(strikes[calls.argmax()]) if calls.any() else None,
        put_wall=float(strikes[puts.argmax()]) if puts.any() else None,
        rows=tuple(StrikeGamma(strike=at, net_gex=gex) for at, gex in rows),
    )


def strikes_table(
    symbol: str,
    contracts: Contracts,
    signed: Floats,
    spot: float,
    at: datetime,
    coverage: Coverage | None,
    as_of: datetime,
) -> Strikes:
    """Without `coverage`, the chain's gamma is unknown, and so is each expiry's."""
    return Strikes(
        symbol=symbol,
        as_of=as_of,
        spot=spot,
        gamma=gamma_profile(contracts.strike, signed, spot) if coverage else None,
        expiries=tuple(_expiries(contracts, signed, spot, at, coverage)),
    )


def _expiries(
    contracts: Contracts, signed: Floats, spot: float, at: datetime, coverage: Coverage | None
) -> Iterator[Expiry]:
    def ends_at(rows: Rows) -> datetime:
        end = at.timestamp() + contracts.years[rows[0]] * YEAR_S
        return datetime.fromtimestamp(round(end), NEW_YORK)

    days = groupby(contracts.expiries(), lambda rows: ends_at(rows).date())
    for day, group in islice(days, MAX_EXPIRIES):
        series = list(group)  # on a third Friday, SPX has a morning's and an afternoon's
        rows, gamma, note = np.concatenate(series), None, None
        if coverage:
            gaps = coverage.gaps(rows)
            note = gaps.note
            if not gaps.hides_sign and (np.abs(signed[rows]) > 0).any():
                gamma = gamma_profile(contracts.strike[rows], signed[rows], spot)
            if not (gamma or note):
                note = "None of its contracts has both open interest and gamma."
        move = _implied_move(contracts, series[-1], spot)
        yield Expiry(day=day, ends_at=ends_at(series[-1]), gamma=gamma, move=move, note=note)


def _implied_move(contracts: Contracts, rows: Rows, spot: float) -> ImpliedMove | None:
    strikes, is_call = contracts.strike[rows], contracts.is_call[rows]
    has_both = (strikes[1:] == strikes[:-1]) & (is_call[1:] != is_call[:-1])  # they are in order
    if not len(paired := strikes[1:][has_both]):
        return None
    strike = float(paired[np.abs(paired - spot).argmin()])
    calls, puts = rows[(strikes == strike) & is_call], rows[(strikes == strike) & ~is_call]
    pair = [side[np.fmax(contracts.interest[side], 0).argmax()] for side in (calls, puts)]
    call, put = contracts.price[pair].tolist()
    if abs(call - put) <= MOST_OFF_CENTRE * (call + put) and (points := round(call + put, 2)):
        return ImpliedMove(points=points, method="quotes", strike=strike)
    call, put = contracts.iv[pair].tolist()
    iv, years = (call + put) / 2, float(contracts.years[rows[0]])
    points = spot * iv * math.sqrt(years) * STRADDLE_PER_DEVIATION
    # A strike that is further from spot than the move is on the skew, and not at the money.
    is_usable = call <= MOST_IV_RATIO * put and put <= MOST_IV_RATIO * call
    if is_usable and max(abs(strike - spot), 0.01) <= points < spot:
        return ImpliedMove(points=round(points, 2), method="iv", strike=strike, iv=round(iv, 4))
    return None
