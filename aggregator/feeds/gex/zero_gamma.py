"""The search for zero gamma."""

import math

import numpy as np

from aggregator.feeds.gex.chain import Contracts
from aggregator.feeds.gex.greeks import curves
from aggregator.feeds.run.inputs import sentences, significant
from aggregator.feeds.tables.numbers import Floats, Mask

SEARCH_RANGE = 0.2
# Where calls and puts differ by less than this share, the sum may dip through zero within a step.
NEARLY_BALANCED = 0.02


def find_zero_gamma(
    contracts: Contracts, held: Mask, spot: float, carry: float, strikes: tuple[float, float]
) -> tuple[float | None, str | None]:
    """Beyond the last strike, the contracts that would decide it may be missing."""
    low, high = strikes[0] / spot, strikes[1] / spot
    priced = held & ~np.isnan(contracts.iv)
    if not priced.any():
        return None, "Zero gamma needs IV."
    if not low <= 1 <= high:
        return None, "Spot is outside these strikes, so zero gamma is unknown."
    centre, width = curves(contracts, contracts.iv, spot, carry)
    height = np.where(contracts.is_call, contracts.shares, -contracts.shares) / width
    ends = {-1: math.log(max(low, 1 - SEARCH_RANGE)), 1: math.log(min(high, 1 + SEARCH_RANGE))}
    flip = _sign_change(centre[priced], width[priced], height[priced], ends)
    unpriced = (held & ~priced).sum()
    left_out = unpriced and f"Zero gamma leaves out {unpriced:,} with no IV."
    if flip is not None:
        return significant(spot * math.exp(flip), 5), sentences(left_out)
    if low <= 1 - SEARCH_RANGE and high >= 1 + SEARCH_RANGE:
        return None, sentences(left_out, "GEX keeps its sign within 20% of spot.")
    lowest, highest = (significant(spot * math.exp(ends[side]), 5) for side in (-1, 1))
    return None, sentences(left_out, f"No zero gamma is seen from {lowest:,g} to {highest:,g}.")


def _sign_change(
    centre: Floats, width: Floats, height: Floats, ends: dict[int, float]
) -> float | None:
    """Where a sum of bell curves changes sign nearest spot, as a log ratio to spot.

    It walks outward on both sides, in steps of a third of the narrowest curve within reach. That
    is fine beside contracts about to expire, and coarse where nothing narrow can hide. `ends` says
    where each side, -1 and 1, stops.
    """
    if not ((height > 0).any() and (height < 0).any()):
        return None
    rate, size, least_step, reach = -0.5 / width**2, np.abs(height), width / 3, 4 * width

    def balance(x: float) -> float:
        """The sum, as a share of its terms' sizes."""
        power = (x - centre) ** 2 * rate
        power -= power.max()  # far from every strike, the sum would underflow to zero
        curves = np.exp(np.maximum(power, -100, out=power))
        share = float(np.einsum("i,i", curves, height) / np.einsum("i,i", curves, size))
        # Where calls and puts cancel exactly, rounding noise is no crossing.
        return share if abs(share) > 1e-12 else 0.0

    def sign(x: float) -> int:
        return int(np.sign(balance(x)))

    def away(x: float) -> float:
        return abs(math.expm1(x))

    balances = dict.fromkeys((1, -1), balance(0.0))  # where each walk stands
    start = int(np.sign(balances[1]))
    walks = {1: (0.0, start), -1: (0.0, start)}
    nearest = None
    while walks:
        side = min(walks, key=lambda side: away(walks[side][0]))
        near, before = walks.pop(side)
        end = ends[side]
        if near == end or (nearest is not None and away(near) >= away(nearest)):
            continue
        step = max(float(np.maximum(least_step, np.abs(near - centre) - reach).min()), 5e-5)
        if 0 < abs(balances[side]) < NEARLY_BALANCED:
            step = max(step / 8, 5e-5)
        far = side * min(abs(near) + step, abs(end))
        balances[side] = balance(far)
        after = int(np.sign(balances[side]))
        if before * after >= 0:
            walks[side] = (far, after or before)
            if not before and after and walks.get(-side, (0, 0))[1] == -after:
                return 0.0  # it changes sign at spot itself
            continue
        while abs(far - near) > 5e-7:
            middle = (near + far) / 2
            near, far = (middle, far) if sign(middle) == before else (near, middle)
        if nearest is None or away(far) < away(nearest):
            nearest = (near + far) / 2
    return nearest
