"""A session by the half hour, and its shape: opening range, path, footprints and largest prints."""

import copy
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import count, groupby

import numpy as np
from msgspec import structs

from aggregator.feeds.chart.batches import MINUTE_US, TRADE, Batch, moment, ohlc
from aggregator.feeds.chart.volume_profile import (
    NO_VOLUME,
    OrderFlow,
    VolumeProfile,
    point_of_control,
)
from aggregator.feeds.run.inputs import significant
from aggregator.modules.shape import (
    MAX_FOOTPRINT_PRICES,
    MAX_STEPS,
    Footprint,
    OpeningRange,
    PriceVolume,
    Shape,
    Step,
)

HALF_HOUR = 30 * MINUTE_US
_PROMPTLY = 1_000_000  # data that begins within a second of the open has the open


@dataclass
class HalfHour:
    """Of the rows that begin in it."""

    first_at: int
    last_at: int
    open: float
    close: float = math.nan
    high: float = -math.inf
    low: float = math.inf
    high_at: int = 0
    low_at: int = 0
    longest_step: int = 0  # between two rows; kept only for the opening range
    poc: float | None = None  # these two are the session's, as of `last_at`
    delta: float = math.nan


class HalfHourBars:
    """Takes a session's rows in time order."""

    def __init__(self, cash_open: int) -> None:
        self.cash_open = cash_open
        self.order_flow = OrderFlow()
        self._halves: list[HalfHour] = []
        self._bars_delta = 0.0

    def __deepcopy__(self, memo: object) -> "HalfHourBars":
        """Only the last half hour still changes."""
        other = copy.copy(self)
        other.order_flow = copy.deepcopy(self.order_flow)
        other._halves = [*self._halves[:-1], *map(copy.copy, self._halves[-1:])]
        return other

    def add(self, rows: Batch) -> None:
        times = rows["at"]
        while len(rows):
            number = int(times[0]) // HALF_HOUR
            end = (number + 1) * HALF_HOUR
            count = len(rows) if times[-1] < end else times.searchsorted(end)
            self._add_within(number, rows[:count])
            rows, times = rows[count:], times[count:]

    def halves(self) -> list[HalfHour]:
        self._settle()
        return self._halves

    def _add_within(self, number: int, rows: Batch) -> None:
        times, (first, high, low, close) = rows["at"], ohlc(rows)
        if not self._halves or self._halves[-1].first_at // HALF_HOUR != number:
            self._settle()
            self._halves.append(HalfHour(int(times[0]), int(times[0]), float(first[0])))
        half, top, bottom = self._halves[-1], high.argmax(), low.argmin()
        if high[top] > half.high:
            half.high, half.high_at = float(high[top]), int(times[top])
        if low[bottom] < half.low:
            half.low, half.low_at = float(low[bottom]), int(times[bottom])
        if number * HALF_HOUR == self.cash_open:
            longest = int(np.diff(times, prepend=half.last_at).max())
            half.longest_step = max(half.longest_step, longest)
        half.last_at, half.close = int(times[-1]), float(close[-1])
        if rows.dtype == TRADE:
            self.order_flow.add(rows)
        else:
            deltas = np.append(self._bars_delta, rows["delta"])
            half.delta = self._bars_delta = float(deltas.cumsum()[-1])

    def _settle(self) -> None:
        """Gives the latest half hour the POC and the delta of the trades so far."""
        profile = self.order_flow.session
        sides, volumes = profile.sides(), profile.volumes()
        if sides is None:
            self._halves[-1].poc, self._halves[-1].delta = None, math.nan
        elif volumes and any(volumes.values()):
            half, (sold, _, bought) = self._halves[-1], zip(*sides.values(), strict=True)
            half.poc = point_of_control(volumes)
            if any(sold) or any(bought):
                half.delta = math.fsum(bought) - math.fsum(sold)


@dataclass
class ShapeBuilder:
    """A figure whose period lacks data is left out. Times and lengths are in microseconds."""

    half_hours: HalfHourBars
    bar_length: int | None  # None for trades, and 0 for bars that do not go by the clock
    began: int
    latest: int  # the chart's last row, which may be after the session
    is_whole: bool  # the session has no gap
    has_gap: Callable[[datetime, datetime | None], bool]

    def build(self) -> Shape:
        halves = self.half_hours.halves()
        shape = self._with_footprints(self._opening(halves), halves)
        if not self.is_whole:
            return shape
        path = _path(halves, self.half_hours.cash_open)
        return structs.replace(
            shape,
            high_at=moment(max(halves, key=lambda half: half.high).high_at),
            low_at=moment(min(halves, key=lambda half: half.low).low_at),
            is_timed_by_bar=self.bar_length is not None or None,
            path=path if len(path) > 1 else None,
            largest_prints=tuple(self.half_hours.order_flow.largest) or None,
        )

    def _opening(self, halves: list[HalfHour]) -> Shape:
        start, length = self.half_hours.cash_open, self.bar_length
        end = start + HALF_HOUR
        half = next((it for it in halves if start <= it.first_at < end), None)
        if half is None or self.has_gap(moment(start), moment(half.first_at + 1)):
            return Shape()
        allowed = 1 if length is not None else MINUTE_US if self.began < start else _PROMPTLY
        if half.first_at - start >= allowed:
            return Shape()
        is_forming = self.latest < end
        longest = max(half.longest_step, 0 if is_forming else end - half.last_at)
        straddles = length is not None and (not length or HALF_HOUR % length)
        has_hole = longest - (length or 0) >= MINUTE_US or self.has_gap(moment(start), moment(end))
        if straddles or has_hole:
            return Shape(cash_open=half.open)
        span = OpeningRange(
            start=moment(start),
            end=moment(end),
            high=half.high,
            low=half.low,
            is_forming=is_forming or None,
        )
        return Shape(cash_open=half.open, opening_range=span)

    def _with_footprints(self, shape: Shape, halves: list[HalfHour]) -> Shape:
        order_flow, last = self.half_hours.order_flow, halves[-1]
        traded = order_flow.session.sides()
        if not traded or math.isnan(last.delta) or last.last_at != self.latest:
            return shape
        near = sorted(traded, key=lambda price: (abs(price - last.close), -price))
        prices = sorted(near[:MAX_FOOTPRINT_PRICES], reverse=True)
        if self.is_whole:
            session = _footprint(halves[0].first_at, prices, [order_flow.session])
            shape = structs.replace(shape, footprint=session)
        since = order_flow.recent_since
        if since <= halves[0].first_at or self.has_gap(moment(since), None):
            return shape
        recent = _footprint(since, prices, order_flow.recent.values())
        return structs.replace(shape, recent_footprint=recent)


def _footprint(since: int, prices: list[float], profiles: Iterable[VolumeProfile]) -> Footprint:
    parts = [profile.sides() or {} for profile in profiles]
    rows = []
    for price in prices:
        sides = zip(*(part.get(price, NO_VOLUME) for part in parts), strict=True)
        sold, no_side, bought = (significant(sum(side), 12) for side in sides)
        rows.append(PriceVolume(price=price, at_bid=sold, at_ask=bought, no_side=no_side or None))
    return Footprint(since=moment(since), prices=tuple(rows))


def _path(halves: list[HalfHour], cash_open: int) -> tuple[Step, ...]:
    """The time since the cash open gets the finer steps, and what came before gets the rest."""
    early = [half for half in halves if half.first_at < cash_open]
    later = _grouped(halves[len(early) :], MAX_STEPS - bool(early))
    return tuple(map(_step, _grouped(early, MAX_STEPS - len(later)) + later))


def _grouped(halves: list[HalfHour], most: int) -> list[list[HalfHour]]:
    """In the shortest equal spans of time that make at most so many groups."""

    def in_spans(width: int) -> list[list[HalfHour]]:
        origin = halves[0].first_at // HALF_HOUR
        spans = groupby(halves, lambda half: (half.first_at // HALF_HOUR - origin) // width)
        return [list(group) for _, group in spans]

    return next(it for it in map(in_spans, count(1)) if len(it) <= most) if halves else []


def _step(halves: list[HalfHour]) -> Step:
    last = halves[-1]
    return Step(
        at=moment(halves[0].first_at),
        high=max(half.high for half in halves),
        low=min(half.low for half in halves),
        close=last.close,
        poc=last.poc,
        delta=None if math.isnan(last.delta) else significant(round(last.delta, 9), 12),
    )
