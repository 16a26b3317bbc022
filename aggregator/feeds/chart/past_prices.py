"""A thin record of a chart's prices, for finding the one at the time of a chain or a release."""

import copy
from datetime import timedelta

import numpy as np

from aggregator.feeds.chart.batches import (
    MICROSECOND,
    MINUTE,
    MINUTE_US,
    TRADE,
    Batch,
    micros,
    moment,
    period_starts,
)
from aggregator.markets.hours import last_stock_close

KEPT_MINUTES = 120  # four times what a chain stays fresh for
MARK_MINUTES, MARKED_MINUTES = 5, 24 * 60
MAX_BYTES = 9_900  # as JSON; only prices with many digits come to it
LONGEST_WHOLE_BAR = 15 * MINUTE  # a longer one may be cut short by the close

_PRUNE_AT = 500  # at most 386 are kept
_KEY_BYTES = len('"1772461800":,')


class PastPrices:
    """Each minute's last price: all for two hours, every fifth for a day, and the stock close's."""

    def __init__(self, length: timedelta | None) -> None:
        is_whole = length and length <= LONGEST_WHOLE_BAR
        self._to_close = length // MICROSECOND - 1 if length and is_whole else None
        self._minutes: dict[int, tuple[int, float]] = {}  # the second, and the price

    def __deepcopy__(self, memo: object) -> "PastPrices":
        other = copy.copy(self)
        other._minutes = {**self._minutes}
        return other

    def add(self, rows: Batch) -> None:
        """Trades, or bars that have closed, in time order."""
        if rows.dtype == TRADE:
            times, prices = rows["at"], rows["price"]
        elif self._to_close is None:  # only its opening time is certain
            times, prices = rows["at"], rows["open"]
        else:
            times, prices = rows["at"] + self._to_close, rows["close"]
        ends = np.append(period_starts(times, MINUTE_US)[1:] - 1, -1)
        lasts = zip((times[ends] // 1_000_000).tolist(), prices[ends].tolist(), strict=True)
        self._minutes.update(zip((times[ends] // MINUTE_US).tolist(), lasts, strict=True))
        if len(self._minutes) > _PRUNE_AT:
            self._prune()

    def by_second(self) -> dict[int, float]:
        self._prune()
        kept, room = [], MAX_BYTES
        for second, price in reversed(self._minutes.values()):
            room -= _KEY_BYTES + len(repr(price))
            if room >= 0:
                kept.append((second, price))
        return dict(reversed(kept))

    def _prune(self) -> None:
        if not self._minutes:
            return
        last = next(reversed(self._minutes))
        close = micros(last_stock_close(moment(last * MINUTE_US))) // MINUTE_US
        self._minutes = {
            minute: price
            for minute, price in self._minutes.items()
            if minute > last - KEPT_MINUTES
            or (minute > last - MARKED_MINUTES and (minute + 1) % MARK_MINUTES == 0)
            or close - 1 <= minute <= close
        }
