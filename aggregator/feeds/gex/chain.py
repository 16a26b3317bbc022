"""An option chain as columns, and what its own prices say about its underlying."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import datetime
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aggregator.feeds.run.inputs import sentences
from aggregator.feeds.tables.numbers import Floats, Mask, median

DAY_S = 86_400
YEAR_S = 365 * DAY_S
LAST_MINUTE_S = 60  # a chain saved after the close is often stamped 15:59:59
LEAST_IV = 0.001  # vendors write 0, 0.00001 or -999 where they have none
MOST_CARRY = 0.25  # more is likelier a stale quote than a rate
CARRY_YEARS = 20 / 365  # over less, the quotes' spread hides the carry
SPOT_TOLERANCE = 0.02  # between two prices of the underlying, before the note doubts spot
LADDER = 4  # strikes


@dataclass(frozen=True, kw_only=True)
class Chain:
    """Contracts as columns: lists or arrays of one length. NaN or None is unknown."""

    expires_at: ArrayLike  # seconds since the epoch
    strike: ArrayLike
    is_call: ArrayLike
    open_interest: ArrayLike
    iv: ArrayLike = math.nan
    gamma: ArrayLike = math.nan
    delta: ArrayLike = math.nan
    multiplier: ArrayLike = 100
    bid: ArrayLike = math.nan
    ask: ArrayLike = math.nan

    def columns(self) -> list[Floats]:
        values = [np.atleast_1d(np.asarray(getattr(self, f.name), float)) for f in fields(self)]
        return list(np.broadcast_arrays(*values))

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        columns = zip(fields(cls), *(part.columns() for part in parts), strict=True)
        return cls(**{field.name: np.concatenate(pieces) for field, *pieces in columns})

    def only(self, rows: Any) -> Self:
        columns = zip(fields(self), self.columns(), strict=True)
        return type(self)(**{field.name: column[rows] for field, column in columns})


class Contracts(NamedTuple):
    """A chain's unexpired contracts, by expiry and strike, with NaN for evident placeholders."""

    years: Floats
    strike: Floats
    is_call: Mask
    interest: Floats
    shares: Floats
    iv: Floats
    gamma: Floats
    delta: Floats
    price: Floats

    def strike_range(self) -> tuple[float, float]:
        return float(self.strike.min()), float(self.strike.max())

    def expiries(self) -> Iterator[NDArray[np.intp]]:
        """The rows of each expiry, the nearest first."""
        starts = np.flatnonzero(np.diff(self.years)) + 1
        return filter(len, np.split(np.arange(len(self.years)), starts))

    def ladders(self) -> list[NDArray[np.intp]]:
        """The expiries with enough strikes to show where a source cut them."""
        steps = np.append(0, np.cumsum(np.diff(self.strike) > 0))
        return [rows for rows in self.expiries() if steps[rows[-1]] - steps[rows[0]] >= LADDER - 1]


def unexpired(chain: Chain, at: datetime, before: float = math.inf) -> Contracts:
    expires, strike = chain.columns()[:2]
    is_live = (expires > at.timestamp() + LAST_MINUTE_S) & (expires < before)
    rows = np.flatnonzero(is_live & (strike > 0))
    kept = chain.only(rows[np.lexsort((strike[rows], expires[rows]))])
    expires, strike, side, interest, iv, gamma, delta, multiplier, bid, ask = kept.columns()
    delta = delta / 100 if is_percent(chain.delta) else delta
    return Contracts(
        years=(expires - at.timestamp()) / YEAR_S,
        strike=strike,
        is_call=side > 0,
        interest=interest,
        shares=interest * multiplier,
        iv=np.where(_is_iv(iv), iv, np.nan),
        gamma=np.where(np.abs(gamma) < 999, np.abs(gamma), np.nan),  # some files sign it by side
        delta=np.where(np.abs(delta) <= 1.01, np.abs(delta), np.nan),
        price=np.where((bid > 0) & (ask >= bid), (bid + ask) / 2, np.nan),
    )


def without_repeats(chain: Chain) -> tuple[Chain, str | None]:
    """Rows that differ all count: two series may share an expiry and a strike, as SPX's do."""
    columns = chain.columns()
    expires, strike, is_call, interest = columns[:4]
    keys = expires + 1j * np.where(is_call > 0, strike, -strike)
    held = np.flatnonzero(interest > 0)
    distinct = len(np.unique(keys[held]))
    if distinct == len(held):
        return chain, None
    rows = np.nan_to_num(np.column_stack(columns)[held], nan=-1)
    firsts = np.unique(rows, axis=0, return_index=True)[1]
    repeats, versions = np.delete(held, firsts), len(firsts) - distinct
    note = sentences(
        len(repeats) and f"Contracts that are listed again ({len(repeats):,}) count once.",
        versions
        and f"Rows with another's expiry, strike and right ({versions:,}) all count. If they are"
        " the same contracts, the figures are too large.",
    )
    return chain.only(np.delete(np.arange(len(keys)), repeats)), note


def is_percent(delta: ArrayLike) -> bool:
    """Far from the money, a delta in percent is under 1 too. Vendors write -999 for none."""
    size = np.abs(np.asarray(delta, float))
    size = size[(size > 0) & (size <= 101)]
    return bool((size > 2).sum() > max(1, len(size) / 4))


def _is_iv(iv: Floats) -> Mask:
    """With no quote to solve for, Yahoo's bisection stops at 0.00001 above 1/2, 1/4, 1/8..."""
    halved = 2 ** np.minimum(np.round(np.log2(np.maximum(iv, LEAST_IV))), -1)
    is_solved: Mask = np.abs(iv - halved - 1e-5 * (1 - halved)) > 2e-6
    return (iv >= LEAST_IV) & is_solved


class Forward(NamedTuple):
    years: float
    price: float

    def admits(self, spot: float) -> bool:
        return abs(math.log(spot / self.price)) <= SPOT_TOLERANCE + MOST_CARRY * self.years


def forwards(contracts: Contracts) -> list[Forward]:
    """The underlying's price for each expiry, as the chain's quotes or else its deltas have it."""
    return list(_by_parity(contracts)) or list(_by_delta(contracts))


def _by_parity(contracts: Contracts) -> Iterator[Forward]:
    """Strike + call - put at the strikes where the two cost most alike."""
    quoted = ~np.isnan(contracts.price)
    for rows in contracts.expiries():
        calls, puts = (rows[quoted[rows] & (contracts.is_call[rows] == side)] for side in (1, 0))
        strikes, call, put = np.intersect1d(
            contracts.strike[calls], contracts.strike[puts], return_indices=True
        )
        gap = contracts.price[calls[call]] - contracts.price[puts[put]]
        nearest = np.argsort(np.abs(gap))[:5]
        if len(nearest) and (price := median((strikes + gap)[nearest])) > 0:
            yield Forward(float(contracts.years[rows[0]]), price)


def _by_delta(contracts: Contracts) -> Iterator[Forward]:
    call_delta = np.where(contracts.is_call, contracts.delta, 1 - contracts.delta)
    widths = contracts.iv * np.sqrt(contracts.years)
    telling = (np.abs(call_delta - 0.5) < 0.25) & (widths < 1)
    for rows in filter(len, (rows[telling[rows]] for rows in contracts.expiries())):
        d1, width = list(map(NormalDist().inv_cdf, call_delta[rows].tolist())), widths[rows]
        prices = contracts.strike[rows] * np.exp(width * (np.array(d1) - width / 2))
        yield Forward(float(contracts.years[rows[0]]), median(np.asarray(prices)))


def implied_carry(found: list[Forward], spot: float) -> float | None:
    """How fast the forwards grow: from the nearest, since spot may be of another moment."""
    for start in (*found[:1], Forward(0, spot)):
        rates = [
            math.log(price / start.price) / (years - start.years)
            for years, price in found
            if years - start.years >= CARRY_YEARS
        ]
        if rates:
            rate = float(np.median(rates))
            return round(rate, 4) if abs(rate) <= MOST_CARRY else None
    return None


def likeliest_spot(prices: list[float], chain: Chain, at: datetime) -> tuple[float, str | None]:
    """The first of a source's prices for the underlying, unless they disagree. And a warning."""
    if max(prices) / min(prices) - 1 <= SPOT_TOLERANCE:
        return prices[0], None
    found = forwards(unexpired(chain, at))
    spot = min(prices, key=lambda price: abs(price - found[0].price)) if found else prices[0]
    return spot, (
        f"The source's prices for the underlying disagree ({min(prices):,} and {max(prices):,})"
        + ("; spot is the one that fits its options." if found else ", so spot may be wrong.")
    )
