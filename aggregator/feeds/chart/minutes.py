"""Trades or bars by the minute, and volume by price for each half hour.

Rows wait to be counted in bulk, so a trade costs nothing until a table is made.
"""

import copy
import math
from bisect import bisect_right
from datetime import timedelta
from typing import Literal

import numpy as np

from aggregator.feeds.chart.batches import (
    MICROSECOND,
    MINUTE,
    MINUTE_US,
    TRADE,
    Batch,
    ohlc,
    period_starts,
)
from aggregator.feeds.chart.shape import HALF_HOUR
from aggregator.feeds.chart.totals import terms
from aggregator.feeds.chart.volume_profile import MAX_PRICES, ranked
from aggregator.feeds.tables.numbers import Floats
from aggregator.modules.bars.held import END
from aggregator.modules.bars.table import Row, total

MOST_WAITING, SMALL_BATCH = 30_000, 8_000  # rows

Profile = tuple[Floats, Floats]  # prices in order, and the volume at each


class MinuteBars:
    """Takes rows in time order. Bars longer than a minute stay as they are."""

    def __init__(self, length: timedelta | None) -> None:
        self.rows: list[Row] = []
        self.bar_s = 60
        self.made_of: Literal["trades", "bars", "uneven bars"] = "trades"
        self._length = length
        self._profiles: dict[int, Profile | None] = {}  # by half hour; None past MAX_PRICES
        self._waiting: list[Batch] = []
        self._count = self._since = 0

    def __deepcopy__(self, memo: object) -> "MinuteBars":
        """What its lists hold never changes."""
        other = copy.copy(self)
        other.rows, other._waiting = [*self.rows], [*self._waiting]
        other._profiles = {**self._profiles}
        return other

    def add(self, rows: Batch, kept_since: int) -> None:
        self._waiting.append(rows)
        self._count += len(rows)
        if kept_since != self._since:
            self._forget(kept_since)
        if self._count > MOST_WAITING:
            self.settle()

    def settle(self) -> None:
        """Counts the rows that wait."""
        waiting = self._waiting
        if self._count < SMALL_BATCH * len(waiting):  # each batch costs as much as many rows do
            waiting = [np.frombuffer(b"".join(it.tobytes() for it in waiting), waiting[0].dtype)]
        self._waiting, self._count = [], 0
        for rows in waiting:
            self._add(rows)

    def volumes(self, spans: list[tuple[float, float]]) -> dict[float, float] | None:
        """By price, in the half hours that begin in these spans. None if they are not known."""
        found = [
            profile
            for half, profile in self._profiles.items()
            if any(start <= half * HALF_HOUR / 1e6 < end for start, end in spans)
        ]
        parts = [profile for profile in found if profile]
        whole = _summed(*parts) if parts and len(parts) == len(found) else None
        return dict(zip(whole[0].tolist(), whole[1].tolist(), strict=True)) if whole else None

    def _forget(self, since: int) -> None:
        later = (rows[rows["at"].searchsorted(since) :] for rows in self._waiting)
        self._waiting = [rows for rows in later if len(rows)]
        self._count, self._since = sum(map(len, self._waiting)), since
        del self.rows[: bisect_right(self.rows, since / 1e6, key=END)]
        oldest = since // HALF_HOUR
        self._profiles = {half: it for half, it in self._profiles.items() if half >= oldest}

    def _add(self, rows: Batch) -> None:
        times, length = np.ascontiguousarray(rows["at"]), self._length
        first, high, low, close = ohlc(rows)
        step = MINUTE_US
        added = terms(rows)
        if rows.dtype == TRADE:
            high = low = np.ascontiguousarray(high)
            self._add_profiles(times, high, added[0])
        elif length and length > MINUTE:
            step, self.bar_s, self.made_of = 1_000_000, length.seconds, "bars"
        elif not length or MINUTE % length or (times % (length // MICROSECOND)).any():
            self.made_of = "uneven bars"
        elif self.made_of == "trades":
            self.made_of = "bars"
        starts = period_starts(times, step)
        counts = np.diff(starts, append=len(rows))
        highs, lows = np.maximum.reduceat(high, starts), np.minimum.reduceat(low, starts)
        opens = times[starts] // step * step // 1_000_000
        columns = [
            opens,
            opens + self.bar_s,
            first[starts],
            highs,
            lows,
            close[starts + counts - 1],
        ]
        columns += list(np.add.reduceat(added, starts, axis=1))
        if rows.dtype == TRADE:
            for extremes in (highs, lows):
                places = np.flatnonzero(high == np.repeat(extremes, counts))
                columns.append(times[places[places.searchsorted(starts)]] // 1_000_000)
        new = list(map(Row, *map(_known, columns)))
        if self.rows and self.rows[-1].start == new[0].start:
            new[0] = total([self.rows.pop(), new[0]])
        self.rows += new

    def _add_profiles(self, times: np.ndarray, prices: Floats, sizes: Floats) -> None:
        start = 0
        while start < len(times):
            half = int(times[start]) // HALF_HOUR
            end = int(times.searchsorted((half + 1) * HALF_HOUR))
            new = _by_price(prices[start:end], sizes[start:end])
            if half in self._profiles:
                kept = self._profiles[half]
                new = _summed(kept, new) if kept and new else None
            self._profiles[half] = new
            start = end


def _summed(*parts: Profile) -> Profile | None:
    return _by_price(*map(np.concatenate, zip(*parts, strict=True)))


def _by_price(prices: Floats, sizes: Floats) -> Profile | None:
    distinct, ranks = ranked(prices)
    if len(distinct) > MAX_PRICES:
        return None
    return distinct, np.bincount(ranks, sizes).astype(float)


def _known(column: np.ndarray) -> list[float | None]:
    values = column.tolist()
    return [None if math.isnan(it) else it for it in values] if np.isnan(column).any() else values
