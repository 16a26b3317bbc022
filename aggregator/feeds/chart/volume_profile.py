"""What only trades can tell: a session's volume by price and side, and its largest prints."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from aggregator.errors import AggregatorError
from aggregator.feeds.chart.batches import MINUTE_US, Batch, moment
from aggregator.feeds.tables.numbers import Floats
from aggregator.modules.bars.table import SCALES
from aggregator.modules.shape import MAX_PRINTS, Print

VALUE_AREA = 0.7
MAX_PRICES = 50_000  # in a profile; a day of NQ has about 2,000
RECENT_MINUTES = 5  # whole ones, before the one that is running

Sides = tuple[float, float, float]  # the volume sold, with no side, and bought
NO_VOLUME: Sides = (0.0, 0.0, 0.0)

_MOST_WAITING = 8_192
_FEW = 1_000  # prices, which are as quickly sorted
_SIDES: dict[float, Literal["buy", "sell"]] = {1: "buy", -1: "sell"}


def ranked(prices: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """The distinct prices in order, and each price's place among them."""
    if len(prices) > _FEW and -1e9 < (low := prices.min()) <= (high := prices.max()) < 1e9:
        sample = prices[:: len(prices) // 8].tolist()
        scale = next((it for it in SCALES if all(round(p * it) / it == p for p in sample)), 0)
        ticks = np.rint(prices * scale)
        # Prices on a grid need no sorting.
        if scale and (high - low) * scale < MAX_PRICES and (ticks / scale == prices).all():
            steps, lowest = ticks.astype(np.intp), round(low * scale)
            steps -= lowest
            has_traded = np.zeros(round(high * scale) - lowest + 1, bool)
            has_traded[steps] = True
            places = (has_traded.cumsum() - 1).take(steps)
            return (np.flatnonzero(has_traded) + lowest) / scale, places
    distinct = np.unique(prices)
    return distinct, distinct.searchsorted(prices)


class VolumeProfile:
    """Volume by price. Trades wait to be counted in bulk, since most minutes are never read."""

    def __init__(self) -> None:
        self._sides: dict[float, Sides] | None = {}
        self._waiting: list[Floats] = []
        self._count = 0

    def add(self, trades: Floats) -> None:
        """Three rows: prices, sides and sizes."""
        self._waiting.append(trades)
        self._count += trades.shape[1]
        if self._count >= _MOST_WAITING:
            self.sides()

    def sides(self) -> Mapping[float, Sides] | None:
        """None past MAX_PRICES."""
        waiting, self._waiting, self._count = self._waiting, [], 0
        if waiting and self._sides is not None:
            price, side, size = np.concatenate(waiting, axis=1)
            prices, ranks = ranked(price)
            totals = np.array([self._sides.get(each, NO_VOLUME) for each in prices.tolist()])
            places = 3 * ranks + side.astype(np.intp) + 1
            np.add.at(totals.reshape(-1), places, size)  # in order, wherever batches were cut
            self._sides.update(zip(prices.tolist(), map(tuple, totals.tolist()), strict=True))
            if len(self._sides) > MAX_PRICES:
                self._sides = None
        return self._sides

    def volumes(self) -> dict[float, float] | None:
        sides = self.sides()
        return None if sides is None else {price: a + b + c for price, (a, b, c) in sides.items()}


class OrderFlow:
    def __init__(self) -> None:
        self.session = VolumeProfile()
        self.recent: dict[int, VolumeProfile] = {}  # by minute
        self.recent_since = 0
        self.largest: list[Print] = []  # of equals, the earliest

    def add(self, trades: Batch) -> None:
        """Trades in time order."""
        times = trades["at"]
        columns = np.array([trades["price"], trades["side"], trades["size"]])
        self.session.add(columns)
        self._add_prints(trades, columns[2])
        last = int(times[-1]) // MINUTE_US
        oldest = last - RECENT_MINUTES
        self.recent = {minute: it for minute, it in self.recent.items() if minute >= oldest}
        self.recent_since = oldest * MINUTE_US
        minutes = range(max(oldest, int(times[0]) // MINUTE_US), last + 1)
        starts = times.searchsorted([minute * MINUTE_US for minute in minutes]).tolist()
        for minute, start, end in zip(minutes, starts, [*starts[1:], len(times)], strict=True):
            if start < end:
                self.recent.setdefault(minute, VolumeProfile()).add(columns[:, start:end].copy())

    def _add_prints(self, trades: Batch, sizes: Floats) -> None:
        least = self.largest[-1].size if len(self.largest) == MAX_PRINTS else 0
        if sizes.max() <= least:
            return
        larger = np.flatnonzero(sizes > least)
        chosen = trades[larger[np.argsort(-sizes[larger], kind="stable")[:MAX_PRINTS]]]
        self.largest += [
            Print(at=moment(at), price=price, size=size, side=_SIDES.get(side))
            for at, price, size, side, _ in chosen.tolist()
        ]
        self.largest = sorted(self.largest, key=lambda it: -it.size)[:MAX_PRINTS]


def point_of_control(volumes: Mapping[float, float]) -> float:
    """The price with the most volume; of equals, the nearest to the middle, and then the lower."""
    most, middle = max(volumes.values()), (min(volumes) + max(volumes)) / 2
    busiest = (price for price, volume in volumes.items() if volume == most)
    return min(busiest, key=lambda price: (abs(price - middle), price))


def value_area(volumes: Mapping[float, float]) -> tuple[float, float, float]:
    """The low, point of control and high of the prices that hold 70% of the volume."""
    if not volumes:
        raise AggregatorError("A value area needs at least one price.")
    prices = sorted(volumes)
    sizes = [volumes[price] for price in prices]
    poc = low = high = prices.index(point_of_control(volumes))
    held, wanted, last = sizes[poc], VALUE_AREA * sum(sizes) * (1 - 1e-12), len(prices) - 1
    while held < wanted:
        if high < last and (low == 0 or sizes[high + 1] >= sizes[low - 1]):
            held += sizes[high := high + 1]
        else:
            held += sizes[low := low - 1]
    return prices[low], prices[poc], prices[high]
