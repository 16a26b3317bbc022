"""Leaves out data that is stamped in the future, since all that follows it would look older."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from aggregator.core.limits import MAX_AHEAD_S
from aggregator.feeds.chart.batches import Batch
from aggregator.feeds.run.inputs import LATEST_IS_AHEAD, sentences
from aggregator.feeds.tables.numbers import Mask

AHEAD = MAX_AHEAD_S * 10**6
NEIGHBOURS = 1_000  # on each side of a step back in time; more than one order is filled in


@dataclass
class FutureStamps:
    """`now` is in seconds since the epoch. `kind` names the data in the note, as in "Trades"."""

    kind: str
    count: int = 0
    _earlier_count: int = 0
    has_latest: bool = False

    def rewind(self) -> None:
        """Before a replay, which may bring the same rows again."""
        self.count, self._earlier_count = 0, max(self.count, self._earlier_count)

    def admits(self, at: float, now: float) -> bool:
        """For one event, with its time in seconds."""
        self.has_latest = at > now + MAX_AHEAD_S
        self.count += self.has_latest
        return not self.has_latest

    def kept(self, rows: Batch, now: float) -> Batch:
        """For a stream's rows, in the order in which they came."""
        is_out = is_ahead(rows["at"], now)
        is_out[~is_out] = _is_ahead_of_neighbours(rows["at"][~is_out])
        return self.without(rows, is_out)

    def without(self, rows: Batch, is_out: Mask) -> Batch:
        if len(rows):
            self.count += int(is_out.sum())
            self.has_latest = bool(is_out[-1])
        kept: Batch = rows[~is_out] if is_out.any() else rows
        return kept

    def note(self) -> str | None:
        count = max(self.count, self._earlier_count)
        return sentences(
            count and f"{self.kind} stamped in the future are left out: {count:,}.",
            self.has_latest and LATEST_IS_AHEAD,
        )


def is_ahead(times: NDArray[np.int64], now: float) -> Mask:
    return times > round(now * 1e6) + AHEAD


def _is_ahead_of_neighbours(times: NDArray[np.int64]) -> Mask:
    """By the time a stream is replayed, the clock may have passed a wrong stamp.

    Where time steps back, either the rows before are ahead or those after are late: the fewer.
    """
    is_out = np.zeros(len(times), bool)
    for step in np.flatnonzero(times[:-1] > times[1:] + AHEAD) + 1:
        ahead = _run(times[step - 1 :: -1][:NEIGHBOURS] > times[step] + AHEAD)
        late = _run(times[step:][:NEIGHBOURS] + AHEAD < times[step - 1])
        if ahead < late:
            is_out[step - ahead : step] = True
    return is_out


def _run(flags: Mask) -> int:
    """How many are true from the start."""
    return len(flags) if flags.all() else int(flags.argmin())
