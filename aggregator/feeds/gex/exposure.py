"""Gamma exposure, its levels and the volatility figures of one option chain."""

import math
from collections.abc import Callable
from datetime import datetime, time, timedelta
from functools import partial

import numpy as np
from msgspec import structs

from aggregator.errors import AggregatorError
from aggregator.feeds.gex.by_strike import MOST_IV_RATIO, gamma_profile, strikes_table
from aggregator.feeds.gex.chain import (
    Chain,
    Contracts,
    Forward,
    forwards,
    implied_carry,
    is_percent,
    unexpired,
)
from aggregator.feeds.gex.coverage import (
    Coverage,
    Gaps,
    common_range,
    covered,
    empty_share,
    expiry_day,
    is_cut,
    time_left,
)
from aggregator.feeds.gex.greeks import greeks, likely_iv
from aggregator.feeds.gex.zero_gamma import find_zero_gamma
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import sentences, significant
from aggregator.feeds.tables.numbers import Floats, Mask
from aggregator.markets.contracts import PRICED_ON_FUTURES
from aggregator.markets.hours import NEW_YORK
from aggregator.modules import Gex
from aggregator.modules.strikes.table import Strikes

IV_EXPIRY_DAYS = 30
# Shares of contracts near spot. Overnight, Yahoo zeroes all but a few forgotten strikes.
MANY_EMPTY, NEARLY_ALL_EMPTY = 0.6, 0.9


def gamma_exposure(
    chain: Chain,
    *,
    symbol: str,
    spot: float,
    at: datetime,
    carry: float | None = None,
    max_days: int | None = None,
    is_partial: bool = False,
) -> Gex:
    """The chain as it stood at `at`. `max_days=0` keeps only what expires on that day.

    Without `carry`, it is taken from the chain's quotes. `is_partial` says that contracts are
    known to be missing; that is also judged from the strikes.
    """
    return gamma_with_table(chain, symbol, spot, at, carry, max_days, is_partial)[0]


def gamma_with_table(
    chain: Chain,
    symbol: str,
    spot: float,
    at: datetime,
    carry: float | None,
    max_days: int | None = None,
    is_partial: bool = False,
) -> tuple[Gex, Callable[[datetime], Strikes]]:
    """As `gamma_exposure`, and what makes the state's table for its `as_of`, when one is due."""
    if not 0 < spot < math.inf or at.tzinfo is None:
        raise AggregatorError("Gamma exposure needs a positive spot, and a time with a zone.")
    contracts = _wanted(chain, symbol, at, max_days)
    prices = forwards(contracts if max_days is None else unexpired(chain, at))
    implied = implied_carry(prices, spot) if carry is None else None
    rate = carry or implied or 0
    iv = likely_iv(contracts, spot)
    found = greeks(contracts, spot, rate, iv)
    is_call, strike, interest = contracts.is_call, contracts.strike, contracts.interest
    exposure = found.gamma * contracts.shares * spot**2 / 100
    usable = ~np.isnan(exposure)
    held = usable & (contracts.shares > 0)
    if not held.any():
        problem = "no {} contract has open interest and either gamma or IV."
        raise SourceError(Fault.INVALID, problem, found=symbol)

    signed = np.where(is_call, exposure, -exposure)
    table = partial(strikes_table, symbol, contracts, signed, spot, at)
    atm_iv, skew, volatility_note = _volatility(contracts, found.delta, spot, at)
    state = Gex(symbol=symbol, spot=spot, skew_25d=skew, atm_iv=atm_iv)
    spot_warning, empty = _spot_warning(prices, symbol, spot), empty_share(contracts, spot)
    scope = sentences(
        max_days is not None and f"Only expiries within {max_days} days.",
        covered(contracts, at),
        volatility_note,
    )
    no_interest = f"Open interest is 0 for {empty:.0%} of contracts near spot, or not loaded yet"
    if empty >= NEARLY_ALL_EMPTY:
        note = sentences(f"{no_interest}, so GEX and its levels are unknown.", spot_warning, scope)
        return structs.replace(state, note=note), partial(table, None)

    is_partial = is_partial or is_cut(contracts, spot, exposure, iv)
    coverage = None if found.is_useless else Coverage(contracts, spot, exposure, iv, at)
    lacks = coverage.gaps() if coverage else Gaps()
    level_note = None
    if lacks.hides_sign:
        coverage = None
    if coverage:
        # Beside the source's own gamma, zero gamma has no carry, as published levels have none.
        is_ours = exposure[held & found.computed].sum() > exposure[held].sum() / 2
        strikes = common_range(contracts, exposure) if is_partial else contracts.strike_range()
        level_carry = rate if is_ours else carry or 0
        zero_gamma, level_note = find_zero_gamma(contracts, held, spot, level_carry, strikes)
        if zero_gamma is not None and not level_carry:
            level_note = sentences("Zero gamma assumes a carry of 0.", level_note)
        profile = gamma_profile(strike, signed, spot)
        state = structs.replace(
            state,
            zero_gamma=zero_gamma,
            call_wall=profile.call_wall,
            put_wall=profile.put_wall,
            total_gex=profile.total_gex,
        )
    one_sided = is_call.all() or not is_call.any()
    calls, puts = np.nansum(interest[is_call]), np.nansum(interest[~is_call])
    dex, computed = found.delta * contracts.shares * spot, (found.computed & usable).sum()
    no_delta = np.isnan(dex[held])
    origin = "given" if carry is not None else "assumed" if implied is None else "from the chain"
    if not lacks.hides_interest:
        state = structs.replace(
            state,
            total_dex=None if no_delta.all() else round(float(np.nansum(dex)), 2),
            put_call_oi_ratio=round(float(puts / calls), 4) if calls and not one_sided else None,
        )
    state = structs.replace(
        state,
        note=sentences(
            lacks.note,
            spot_warning,
            empty >= MANY_EMPTY and f"{no_interest}.",
            one_sided and f"{'Calls' if is_call[0] else 'Puts'} only: this is half a chain.",
            is_partial and "This is only part of a chain, so its figures are not the market's.",
            found.warning,
            is_percent(chain.delta) and "The source's delta is read as a percentage.",
            computed and f"Gamma is Black-Scholes for {computed:,} (carry {rate:.1%}, {origin}).",
            not usable.all()
            and f"{(~usable).sum():,} of {len(usable):,} unexpired contracts were unusable"
            f" ({np.nansum(interest[~usable]) / (calls + puts):.1%} of open interest).",
            scope,
            level_note,
            0 < no_delta.mean() < 1 and f"DEX leaves out {no_delta.sum():,} with no delta.",
        ),
    )
    return state, partial(table, coverage)


def _wanted(chain: Chain, symbol: str, at: datetime, max_days: int | None) -> Contracts:
    before, limit = math.inf, ""
    if max_days is not None:
        day_after = at.astimezone(NEW_YORK).date() + timedelta(days=max_days + 1)
        before = datetime.combine(day_after, time(), NEW_YORK).timestamp()
        limit = f" and expires within {max_days} days"
    contracts = unexpired(chain, at, before)
    if not len(contracts.years):
        problem = f"no {{}} contract is unexpired at {at:%Y-%m-%d %H:%M}{limit}."
        raise SourceError(Fault.EMPTY, problem, found=symbol, setting="max_days" if limit else "")
    return contracts


def _spot_warning(prices: list[Forward], symbol: str, spot: float) -> str | None:
    if symbol in PRICED_ON_FUTURES:
        return "These options are priced on futures, not on spot, so GEX and zero gamma are rough."
    if not prices or prices[0].admits(spot):
        return None
    price = significant(prices[0].price, 4)
    return f"Spot may be wrong, and every figure with it: the options imply about {price:,g}."


def _volatility(
    contracts: Contracts, delta: Floats, spot: float, at: datetime
) -> tuple[float | None, float | None, str | None]:
    """ATM IV, 25-delta skew, and a note of their expiry."""
    years, iv, is_call = contracts.years, contracts.iv, contracts.is_call
    known = ~np.isnan(iv)
    if not known.any():
        return None, None, None
    days = years[known] * 365 - 1e-6  # of two that are equally near, the later wins
    expiry = years[known][np.abs(days - IV_EXPIRY_DAYS).argmin()]
    calls, puts = (known & (years == expiry) & side for side in (is_call, ~is_call))

    def iv_at(target: float, axis: Floats, rows: Mask) -> float:
        order = np.argsort(axis[rows], kind="stable")
        if not len(order):
            return math.nan
        return float(np.interp(target, axis[rows][order], iv[rows][order], math.nan, math.nan))

    def rounded(value: float) -> float | None:
        return None if math.isnan(value) else round(value, 4)

    call, put = (iv_at(spot, contracts.strike, side) for side in (calls, puts))
    atm, skew = (call + put) / 2, iv_at(-0.25, delta, puts) - iv_at(0.25, delta, calls)
    note = sentences(
        not (math.isnan(atm) and math.isnan(skew))
        and f"IV and skew are for the {expiry_day(expiry, at)} expiry, {time_left(expiry)} away.",
        max(call / put, put / call) > MOST_IV_RATIO
        and f"Both are doubtful: at spot, call IV is {call:.0%} and put IV {put:.0%}.",
    )
    return rounded(atm), rounded(skew), note
