"""Which of a source's greeks can be believed, and Black-Scholes in place of the others."""

import math
from typing import NamedTuple

import numpy as np

from aggregator.feeds.gex.chain import Contracts
from aggregator.feeds.run.inputs import sentences
from aggregator.feeds.tables.numbers import Floats, Mask, median

# Both are shares of gross GEX. Cboe's four decimals cost SPX 4%, and three 29%.
MOST_ROUNDING = 0.1
MOST_PLACEHOLDERS = 0.005
FAR_OFF = 10  # times; vendors' models differ from ours by up to four
OFF_AREA = 3  # times; in real chains the area under gamma is within a quarter of what it should be
ENOUGH_VALUES = 10  # fewer may be round, or off, by chance
USUAL_IV = 0.2  # only to tell what is near the money, where there is no IV at all


class Curves(NamedTuple):
    """Black-Scholes gamma is a bell curve in the log of price over spot."""

    centre: Floats
    width: Floats

    def gamma(self, spot: float) -> Floats:
        gamma: Floats = np.exp(-((self.centre / self.width) ** 2) / 2) * self.peak(spot)
        return gamma

    def peak(self, spot: float) -> Floats:
        return 1 / (self.width * spot * math.sqrt(math.tau))


def curves(contracts: Contracts, iv: Floats, spot: float, carry: float) -> Curves:
    centre = np.log(contracts.strike / spot) - (carry + iv**2 / 2) * contracts.years
    return Curves(centre, iv * np.sqrt(contracts.years))


def likely_iv(contracts: Contracts, spot: float) -> Floats:
    """For judging only: each contract's IV, or that nearest the money in its expiry."""
    iv, away = contracts.iv.copy(), np.abs(contracts.strike - spot)
    for rows in contracts.expiries():
        known = rows[~np.isnan(iv[rows])]
        if len(known) == len(rows):
            continue
        usual = median(iv[known[np.argsort(away[known])[:4]]]) if len(known) else USUAL_IV
        iv[rows] = np.where(np.isnan(iv[rows]), usual, iv[rows])
    return iv


class Greeks(NamedTuple):
    gamma: Floats
    delta: Floats
    computed: Mask  # whose gamma is Black-Scholes
    warning: str | None
    is_useless: bool  # the source's gamma, and there is no IV to do better


def greeks(contracts: Contracts, spot: float, carry: float, iv: Floats) -> Greeks:
    """`iv` is the `likely_iv`."""
    own = curves(contracts, contracts.iv, spot, carry)
    likely = curves(contracts, iv, spot, carry)
    model, stated = own.gamma(spot), contracts.gamma
    shares, has_iv = np.nan_to_num(contracts.shares), ~np.isnan(model)

    def gross(gamma: Floats) -> float:
        return float(np.nansum(gamma * shares))

    decimals = _decimals(stated)
    step, expected = 10.0**-decimals, likely.gamma(spot)
    whole = gross(np.where(stated > 0, stated, expected))
    has_enough = np.isfinite(stated).sum() >= ENOUGH_VALUES
    near = has_iv & (np.abs(own.centre) < own.width) & (stated > step)
    ratio = float(np.median(stated[near] / model[near])) if near.sum() >= ENOUGH_VALUES else 1
    lost = np.where(has_iv | (stated == 0), np.round(expected, decimals) - expected, step / 4)
    lost[np.isnan(stated)] = 0
    is_coarse = gross(np.abs(lost)) > MOST_ROUNDING * whole
    rounded = f"The source rounds gamma to {decimals} decimals"

    wrong = (stated == 0) & (expected > 2 * step)
    wrong |= has_iv & (stated > FAR_OFF * own.peak(spot) + step)
    if gross(np.where(wrong, np.abs(stated - expected), 0)) <= MOST_PLACEHOLDERS * whole:
        wrong[:] = False
    gamma = np.where(wrong, np.nan, stated)
    warning = wrong.any() and f"An implausible gamma, such as 0, was set aside for {wrong.sum():,}."
    is_useless = False
    if not (stated > 0).any():
        gamma[:], warning = np.nan, (stated == 0).any() and "The source's gamma is 0 throughout."
    elif not 1 / FAR_OFF < ratio < FAR_OFF:
        gamma[:], warning = np.nan, "The source's gamma does not fit its IV, and was set aside."
    elif near.sum() < ENOUGH_VALUES and not is_coarse and _is_in_another_unit(contracts):
        warning = "The source's gamma is in an unknown unit"
        if has_iv.any():
            gamma[:], warning = np.nan, f"{warning}, and was set aside."
        else:
            warning, is_useless = f"GEX is unknown. {warning}, and there is no IV.", True
    elif is_coarse and not has_enough:
        warning = sentences(warning, f"{rounded}, so GEX is rough.")
    elif is_coarse and gross(np.abs(lost) * ~has_iv) > MOST_ROUNDING * whole:
        warning, is_useless = f"GEX is unknown. {rounded} and lacks IV.", True
    elif is_coarse:
        gamma[has_iv], warning = np.nan, f"{rounded}, too coarse to use."
    else:
        sign = np.where(contracts.is_call, 1, -1)
        total = gross(np.where(np.isnan(gamma), model, gamma) * sign)
        if has_enough and abs(total) < 2 * abs(gross(lost * sign)):
            warning = sentences(warning, f"{rounded}, which leaves the sign of GEX in doubt.")
    computed = np.isnan(gamma) & has_iv
    delta = _delta(contracts, own, is_placeholder=(stated == 0) & np.isnan(gamma))
    return Greeks(np.where(computed, model, gamma), delta, computed, warning or None, is_useless)


def _is_in_another_unit(contracts: Contracts) -> bool:
    """Over strikes, the area under gamma is the change in delta, which is 1 from end to end."""
    verdicts = []
    for expiry in contracts.expiries():
        for side in (True, False):
            rows = expiry[(contracts.is_call[expiry] == side) & (contracts.gamma[expiry] > 0)]
            if len(rows) < 2:
                continue
            gamma, steps = contracts.gamma[rows], np.diff(contracts.strike[rows])
            change = abs(contracts.delta[rows[0]] - contracts.delta[rows[-1]])
            if change > 0.05:
                least = most = change
            else:
                least, most = float(max(gamma[0], gamma[-1]) < gamma.max() / 100), 1
            # Bounds, since near expiry the whole bell may lie between two strikes.
            under, over = (pick(gamma[1:], gamma[:-1]) @ steps for pick in (np.minimum, np.maximum))
            is_small = len(rows) >= ENOUGH_VALUES and over < least / OFF_AREA
            verdicts.append(is_small or under > most * OFF_AREA)
    return 2 * sum(verdicts) > len(verdicts)


def _decimals(values: Floats) -> int:
    """How many nearly all values have. The tolerance is for those that were 32-bit floats."""
    values = values[values > 0]
    for decimals in range(9):
        fits = np.isclose(np.round(values, decimals), values, rtol=2e-7, atol=0)
        if len(values) and fits.mean() > 0.95:
            return decimals
    return 9


def _delta(contracts: Contracts, own: Curves, is_placeholder: Mask) -> Floats:
    delta, d1 = contracts.delta.copy(), -own.centre / own.width
    d1[~contracts.is_call] *= -1
    lacks = np.isnan(delta) | ((delta == 0) & (is_placeholder | (d1 > -1)))
    delta[lacks] = [math.erfc(-d / 2**0.5) / 2 for d in d1[lacks].tolist()]
    return np.where(contracts.is_call, delta, -delta)
