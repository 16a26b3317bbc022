"""An option chain that arrives a contract at a time: how much of it is here, and how old."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from msgspec import structs

from aggregator.core.limits import MAX_AHEAD_S
from aggregator.feeds.gex.chain import LAST_MINUTE_S, Chain
from aggregator.feeds.gex.exposure import gamma_with_table
from aggregator.feeds.run.inputs import LARGEST, sentences
from aggregator.feeds.tables.numbers import Floats, Mask
from aggregator.markets.hours import NEW_YORK
from aggregator.modules import Gex
from aggregator.modules.strikes.table import Strikes
from aggregator.text import duration

ENOUGH = 0.95  # not all, since a contract that never traded may have nothing to send
NEAR_SPOT = 40  # contracts of each expiry; a hole here moves the levels most
APART_S = 120  # between spot and the greeks, before the note says so


class Listed(NamedTuple):
    symbol: str  # as the stream names it
    expires_at: float
    strike: float
    is_call: bool
    multiplier: float


class LiveChain:
    """Times are seconds since the epoch. `now` is the stream's present, so less any delay."""

    def __init__(self, symbol: str, contracts: Sequence[Listed]) -> None:
        self.symbol = symbol
        self.changes = 0
        self.awaited = 2 * len(contracts) + 1  # first values: greeks and interest of each, and spot
        self._rows = {contract.symbol: row for row, contract in enumerate(contracts)}
        self._terms = np.array([contract[1:] for contract in contracts], float).reshape(-1, 4).T
        self._interest = np.full(len(contracts), np.nan)
        self._greeks = np.full((len(contracts), 4), np.nan)  # time, IV, gamma, delta
        self._spot = self._spot_at = math.nan
        self._traded_at: datetime | None = None  # only the source's own time can match a future's
        self._last: dict[tuple[str, str], tuple[float | None, ...]] = {}

    def set_interest(self, symbol: str, interest: float) -> None:
        if symbol in self._rows and self._is_news("interest", symbol, interest):
            self._interest[self._rows[symbol]] = interest if 0 <= interest < LARGEST else np.nan

    def set_greeks(
        self, symbol: str, at: float, now: float, *, iv: float, gamma: float, delta: float
    ) -> None:
        if symbol in self._rows and (
            at := self._dated("greeks", symbol, at, now, iv, gamma, delta)
        ):
            row = self._rows[symbol]
            if not at < self._greeks[row, 0]:
                self._greeks[row] = at, iv, gamma, delta

    def set_spot(self, at: float, now: float, price: float) -> None:
        dated = self._dated("spot", self.symbol, at, now, price)
        if dated and 0 < price < LARGEST and not dated < self._spot_at:
            self._spot, self._spot_at = price, dated
            is_stated = 0 < at <= now + MAX_AHEAD_S
            self._traded_at = datetime.fromtimestamp(at, UTC) if is_stated else None

    def unexpired(self, now: float) -> Mask:
        rows: Mask = self._terms[0] > now + LAST_MINUTE_S
        return rows

    def progress(self, now: float) -> str:
        arrived = self._arrived()[self.unexpired(now)]
        count, share = arrived.sum(), 100 * arrived.sum() // max(len(arrived), 1)
        return (
            f"{count:,} of {len(arrived):,} contracts ({share}%) have arrived, counting only the"
            " strikes that the broker lists for the chosen expiries."
        )

    def lack(self, now: float) -> str | None:
        """Why levels from what is here could mislead, if they could."""
        live, arrived = self.unexpired(now), self._arrived()
        if arrived[live].sum() < ENOUGH * live.sum():
            return "too little of the chain is here"
        if np.nansum(self._interest[live & arrived]) < ENOUGH * np.nansum(self._interest[live]):
            return "greeks are missing for much of the open interest"
        if math.isnan(self._spot):
            return f"no price of {self.symbol} has arrived"
        expires, away = self._terms[0], np.abs(self._terms[1] - self._spot)
        for expiry in np.unique(expires[live]):
            rows = np.flatnonzero(expires == expiry)
            if arrived[rows[np.argsort(away[rows])[:NEAR_SPOT]]].mean() < ENOUGH:
                day = datetime.fromtimestamp(expiry, NEW_YORK)
                return f"contracts near spot are missing in the {day:%Y-%m-%d} expiry"
        return None

    def exposure(
        self, now: float, carry: float | None
    ) -> tuple[Gex, datetime, Callable[[datetime], Strikes]]:
        """Where nothing `lack`s. It is as old as the older of spot and the greeks."""
        live = self.unexpired(now)
        expires, strike, is_call, multiplier = self._terms[:, live]
        times, iv, gamma, delta = self._usable_greeks()[live].T
        interest = self._interest[live]
        greeks_at = _oldest_that_counts(times, gamma, interest * multiplier) or self._spot_at
        older, newer = sorted((self._spot_at, greeks_at))
        chain = Chain(
            expires_at=expires,
            strike=strike,
            is_call=is_call,
            open_interest=interest,
            iv=iv,
            gamma=gamma,
            delta=delta,
            multiplier=multiplier,
        )
        at = datetime.fromtimestamp(newer, UTC)
        state, table = gamma_with_table(chain, self.symbol, self._spot, at, carry)
        gap = duration(newer - older)
        apart = newer - older > APART_S and (
            f"The greeks are {gap} older than spot."
            if greeks_at == older
            else f"Spot is {gap} older than the greeks."
        )
        state = structs.replace(
            state,
            note=sentences(apart, self.progress(now), state.note),
            spot_at=self._traded_at,
            spot_undated=not self._traded_at or None,
        )
        return state, datetime.fromtimestamp(older, UTC), table

    def _usable_greeks(self) -> Floats:
        return np.where(np.abs(self._greeks) < LARGEST, self._greeks, np.nan)

    def _arrived(self) -> Mask:
        """A contract that nobody holds needs no greeks."""
        has_greeks = ~np.isnan(self._usable_greeks()[:, 1:3]).all(axis=1)
        rows: Mask = (self._interest == 0) | (has_greeks & (self._interest > 0))
        return rows

    def _dated(self, kind: str, symbol: str, at: float, now: float, *values: float) -> float:
        """0 for a repeat. And for a first value with no time, which may be days old."""
        is_first = (kind, symbol) not in self._last
        if not self._is_news(kind, symbol, at, *values):
            return 0
        return min(at, now) if at > 0 else 0 if is_first else now

    def _is_news(self, kind: str, symbol: str, *values: float) -> bool:
        comparable = tuple(None if math.isnan(value) else value for value in values)
        last = self._last.get((kind, symbol))
        self._last[kind, symbol] = comparable
        self.awaited -= last is None
        self.changes += comparable != last
        return comparable != last


def _oldest_that_counts(times: Floats, gamma: Floats, shares: Floats) -> float | None:
    """Greeks with `ENOUGH` of the exposure are no older. A far strike's may rest for hours."""
    rows = np.flatnonzero((shares > 0) & ~np.isnan(times))
    if not len(rows):
        return None
    rows = rows[np.argsort(-times[rows])]
    size = np.abs(gamma[rows])
    usual = size[size > 0].mean() if (size > 0).any() else 1
    weights = (np.where(size > 0, size, usual) * shares[rows]).cumsum()
    return float(times[rows[np.searchsorted(weights, ENOUGH * weights[-1])]])
