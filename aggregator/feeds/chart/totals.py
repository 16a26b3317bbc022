"""Running totals of one instrument under one market's hours: today, the day before, last bars."""

from collections import deque
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

import numpy as np

from aggregator.feeds.chart.batches import DAY_US, TRADE, Batch, micros, moment, ohlc, period_starts
from aggregator.feeds.chart.shape import HalfHourBars
from aggregator.feeds.tables.numbers import Floats
from aggregator.markets.venues import Market, Stretch, regular_hours
from aggregator.modules.chart import MAX_BARS

MANY_ROWS = 5_000  # with fewer, looking for a short cut costs more than it saves


@dataclass(eq=False)
class Ohlcv:
    """Of a bar or a session. A sum is NaN if any of its terms is unknown."""

    first_at: int
    last_at: int = 0
    open: float = np.nan
    high: float = -np.inf
    low: float = np.inf
    close: float = np.nan
    sums: Floats = field(default_factory=lambda: np.zeros(4))  # as `terms` lists them
    is_ragged: bool = False  # a bar runs across its start or its end

    def add(self, rows: Batch) -> None:
        first, high, low, close = ohlc(rows)
        if np.isnan(self.open):
            self.open = float(first[0])
        self.high, self.low = max(self.high, float(high.max())), min(self.low, float(low.min()))
        self.last_at, self.close = int(rows["at"][-1]), float(close[-1])
        # Added strictly in order, so that no figure depends on where batches were cut.
        added = terms(rows)
        added[:, 0] += self.sums
        if rows.dtype == TRADE and _are_whole(added[0], self.sums):
            self.sums = added.sum(axis=1)  # whole numbers add up alike in any order
            self.sums[2] = added[2].cumsum()[-1]
        else:
            self.sums = added.cumsum(axis=1, out=added)[:, -1].copy()


def _are_whole(sizes: Floats, sums: Floats) -> bool:
    volume, delta, _, no_side = sums.tolist()
    return not (volume % 1 or delta % 1 or no_side % 1 or np.count_nonzero(np.rint(sizes) != sizes))


def terms(rows: Batch) -> Floats:
    """Volume, delta, price times volume, and the volume that has no side."""
    if rows.dtype == TRADE:
        found, side = np.empty((4, len(rows))), np.ascontiguousarray(rows["side"])
        found[0] = rows["size"]
        for place, factor in enumerate((side, rows["price"], side == 0), 1):
            np.multiply(found[0], factor, out=found[place])
        return found
    volume, typical = rows["volume"], (rows["high"] + rows["low"] + rows["close"]) / 3
    return np.array([volume, rows["delta"], volume * typical, np.zeros(len(rows))])


@dataclass
class SessionDay:
    date: date
    first_at: int
    session: Ohlcv | None = None
    early: Ohlcv | None = None  # before regular hours
    half_hours: HalfHourBars | None = None  # only the latest day has them
    pause: int = 0  # how long the data was silent before this day's


class SessionTotals:
    """Takes rows in time order. With no market, it keeps only the last bars."""

    def __init__(self, market: Market | None, is_regular: bool, length: int) -> None:
        self.market = market
        self.today: SessionDay | None = None
        self.prior: SessionDay | None = None
        self.bars: deque[Ohlcv] = deque(maxlen=MAX_BARS)
        self.rows = self.shut_rows = self.first_at = 0
        self.ends_shut = False
        self._is_regular, self._length = is_regular, length
        self._stretch: Stretch | None = None
        self._start = self._end = self._opened = 0
        self._filling: list[Ohlcv] = []
        self._unbinned: list[Batch] = []  # waits for a batch's end, since a new day drops it

    def add(self, rows: Batch) -> None:
        if not self.rows:
            self.first_at = int(rows["at"][0])
        self.rows += len(rows)
        if self.market is None:
            self._add_bars(rows, 0)
            return
        times, done = np.ascontiguousarray(rows["at"]), 0
        while done < len(rows):
            at = int(times[done])
            if self._stretch is None or at >= self._end:
                self._stretch = it = self.market.stretch(moment(at))
                self._start, self._end, self._opened = map(micros, (it.start, it.end, it.opened))
            self.ends_shut = at < self._start
            part = rows[done : times.searchsorted(self._start if self.ends_shut else self._end)]
            if self.ends_shut:
                self.shut_rows += len(part)
            else:
                self._add_open(part, self._stretch)
            self._add_bars(part, 0 if self.ends_shut else self._opened)
            done += len(part)
        if (day := self.today) and self._unbinned:
            day.half_hours = day.half_hours or HalfHourBars(micros(regular_hours(day.date)[0]))
            for part in self._unbinned:
                day.half_hours.add(part)
            self._unbinned = []

    def kept_since(self) -> int:
        """When the prior session's data began. With no market, a session is a day of UTC."""
        if day := self.prior or self.today:
            return day.first_at
        return (self.bars[-1].last_at // DAY_US - 1) * DAY_US

    def _add_open(self, rows: Batch, stretch: Stretch) -> None:
        at = int(rows["at"][0])
        before = self.bars[-1].last_at if self.bars else None
        if self.today is None or self.today.date != stretch.day:
            pause = 0 if before is None else at - before
            self.prior, self.today = self.today, SessionDay(stretch.day, at, pause=pause)
            self._unbinned = []
            if self.prior:
                self.prior.half_hours = None
        day, filling = self.today, []
        if stretch.part == "regular" or not self._is_regular:
            day.session = day.session or Ohlcv(at)
            filling.append(day.session)
            self._unbinned.append(rows)
        if stretch.part == "early":
            day.early = day.early or Ohlcv(at)
            filling.append(day.early)
        if rows.dtype != TRADE and before is not None and 0 < self._start - before < self._length:
            for figures in set(filling) ^ set(self._filling):  # those that start or end here
                figures.is_ragged = True
        for figures in filling:
            figures.add(rows)
        self._filling = filling

    def _add_bars(self, rows: Batch, origin: int) -> None:
        if rows.dtype == TRADE and len(rows) > MANY_ROWS:
            rows = rows[period_starts(rows["at"], self._length, origin)[-MAX_BARS - 1 :][0] :]
        openings = rows["at"]
        if rows.dtype == TRADE:
            openings = (openings - origin) // self._length * self._length + origin
            if self.bars:
                openings = np.maximum(openings, self.bars[-1].first_at)
        starts = np.flatnonzero(openings[1:] != openings[:-1])[-MAX_BARS:] + 1
        for start, end in pairwise([0, *starts.tolist(), len(rows)][-MAX_BARS - 1 :]):
            if not self.bars or self.bars[-1].first_at != openings[start]:
                self.bars.append(Ohlcv(int(openings[start])))
            self.bars[-1].add(rows[start:end])
