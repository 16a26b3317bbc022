"""Trades and bars in bulk, as numpy arrays with named columns. Times are microseconds of UTC."""

from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import ArrayLike, NDArray

Batch = NDArray[np.void]

MICROSECOND = timedelta(microseconds=1)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
MINUTE_US, DAY_US = MINUTE // MICROSECOND, DAY // MICROSECOND

TRADE = np.dtype(
    [("at", "i8"), ("price", "f8"), ("size", "f8"), ("side", "i1"), ("contract", "u4")], align=True
)
BAR = np.dtype(
    [
        ("at", "i8"),
        *((name, "f8") for name in ("open", "high", "low", "close", "volume", "delta")),
        ("contract", "u4"),
        ("line", "u4"),  # in a file, for messages
    ]
)
_EPOCH = datetime.fromtimestamp(0, UTC)


def trade_batch(
    at: ArrayLike, price: ArrayLike, size: ArrayLike, side: ArrayLike = 0, contract: ArrayLike = 0
) -> Batch:
    """Each argument is a column or one value.

    `side` is the aggressor's: 1 buys, -1 sells, 0 is unknown. `contract` is any number that
    changes when the symbol comes to mean another contract.
    """
    return _batch(TRADE, at, price, size, side, contract)


def bar_batch(
    at: ArrayLike,
    prices: tuple[ArrayLike, ...],
    volume: ArrayLike = np.nan,
    delta: ArrayLike = np.nan,
    contract: ArrayLike = 0,
    line: ArrayLike = 0,
) -> Batch:
    """`at` is the opening time, `prices` are open, high, low and close, and NaN is unknown."""
    return _batch(BAR, at, *prices, volume, delta, contract, line)


def ohlc(rows: Batch) -> list[NDArray[np.float64]]:
    """Open, high, low and close, which for a trade are all its price."""
    if rows.dtype == TRADE:
        return [rows["price"]] * 4
    return [rows[name] for name in ("open", "high", "low", "close")]


def micros(at: datetime) -> int:
    return round(at.timestamp() * 1e6)


def moment(at: int) -> datetime:
    return _EPOCH + at * MICROSECOND


def period_starts(times: NDArray[np.int64], length: int, origin: int = 0) -> NDArray[np.intp]:
    """Of times in order, the place of the first in each period that has any."""
    first, last = ((int(at) - origin) // length for at in (times[0], times[-1]))
    if last - first > len(times) // 16:
        numbers = (times - origin) // length
        return np.flatnonzero(np.append(True, numbers[1:] != numbers[:-1]))
    # Searching for a few periods is quicker than dividing each time.
    return np.unique(times.searchsorted(np.arange(first, last + 1) * length + origin))


def bar_length(times: NDArray[np.int64]) -> timedelta | None:
    """From times in order. None for bars that do not go by the clock, such as range bars."""
    steps = np.diff(times)
    gaps, counts = np.unique(steps[steps > 0], return_counts=True)
    if not len(gaps):
        return None
    shortest = int(gaps[0]) * MICROSECOND
    if shortest >= DAY - HOUR:  # clock changes and holidays make such gaps uneven
        days = round(shortest / DAY)
        return DAY * (30 if days >= 25 else 7 if days >= 5 else 1)
    # A session's last bar can be cut short, as 4-hour bars are.
    common = gaps[4 * counts >= counts.sum()]
    if not len(common):  # a thin market has many minutes missing
        return None if (gaps % gaps[0]).any() or shortest % MINUTE else shortest
    usual = int(common[0]) * MICROSECOND
    if (gaps % MINUTE_US).any():  # among a few uneven gaps, each is common
        is_aligned = usual.seconds >= 5 and not (times % common[0]).any()
        if not is_aligned and 2 * counts[gaps == common[0]][0] <= max(counts.sum(), 2):
            return None
    return usual if usual < DAY and not usual.microseconds else None


def _batch(kind: np.dtype[np.void], *columns: ArrayLike) -> Batch:
    batch = np.empty(np.size(columns[0]), kind)
    for name, column in zip(kind.names or (), columns, strict=True):
        batch[name] = column
    return batch
