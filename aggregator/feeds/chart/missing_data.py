"""Data that may be missing though no source says so: a silence, or a session that ends early."""

from collections import deque
from datetime import datetime, time, timedelta
from itertools import pairwise
from statistics import median_high

import numpy as np

from aggregator.feeds.chart.batches import HOUR, MICROSECOND, MINUTE, Batch, moment
from aggregator.feeds.chart.totals import SessionDay, SessionTotals
from aggregator.markets.hours import CHICAGO, NEW_YORK, Span, cme_hours, is_jobs_friday
from aggregator.markets.venues import Market, regular_hours

# The pace is the time taken by this many seconds that have a trade, so a burst counts only once.
PACE_SECONDS = 60
SLOWEST_PACE_S = 300  # a thinner market is not judged
LEAST_S, LEAST_PACES = 180, 2  # a silence must be long both by the clock and for its market
MAX_SILENCES = 64
# In Chicago, and in no calendar of ours: grains' morning pause, and index futures' until 2021.
PAUSES = ((time(7, 45), time(8, 30)), (time(15, 15), time(15, 30)))

_SECOND = 1_000_000
# In New York. Grains, livestock and other products' own regular hours lie about between these.
DAY_OPENS, DAY_CLOSES = time(7), time(14)
LEAST_ROWS = 20  # fewer do not show how thin a market is
QUIET_STEPS = 4  # times the usual wait for a bar, which is long in a thin market


class Silences:
    def __init__(self) -> None:
        self._found: deque[Span] = deque(maxlen=MAX_SILENCES)
        self._seconds = np.empty(0, np.int64)  # enough to judge each wait exactly once

    def add(self, trades: Batch) -> None:
        """Trades in time order."""
        seconds = np.concatenate([self._seconds, trades["at"] // _SECOND])
        seconds = seconds[np.append(True, seconds[1:] != seconds[:-1])]
        self._seconds = seconds[-2 * PACE_SECONDS - 1 :].copy()
        waits = np.diff(seconds[PACE_SECONDS:-PACE_SECONDS])
        for place in np.flatnonzero(waits >= LEAST_S).tolist():
            around = place + np.array([0, PACE_SECONDS, PACE_SECONDS + 1, 2 * PACE_SECONDS + 1])
            first, start, end, last = seconds[around].tolist()
            pace = max(start - first, last - end)
            if pace <= SLOWEST_PACE_S and end - start >= LEAST_PACES * pace:
                self._found.append((moment(start * _SECOND), moment(end * _SECOND)))

    def while_open(self, market: Market | None) -> list[Span]:
        return [span for span in self._found if market and _is_open(market, *span)]


def _is_open(market: Market, start: datetime, end: datetime) -> bool:
    day = start.astimezone(CHICAGO).date()
    for pause in PAUSES:
        stops, resumes = (datetime.combine(day, at, CHICAGO) for at in pause)
        if abs(start - stops) < MINUTE and abs(end - resumes) < MINUTE:
            return False
    return market.stretch(end).opened <= start


def ends_early(
    market: Market, day: SessionDay, totals: SessionTotals, length: timedelta | None
) -> bool:
    """Many exports hold nothing after regular hours, so none is due."""
    waits = [later.first_at - bar.first_at for bar, later in pairwise(totals.bars)]
    if day.session is None or not waits or totals.rows < LEAST_ROWS:
        return False
    opens, closes = (datetime.combine(day.date, at, NEW_YORK) for at in (DAY_OPENS, DAY_CLOSES))
    has_night = day.early and moment(day.early.first_at) < opens and not market.starts_by
    due = regular_hours(day.date)[1]
    if not (market.is_of_stocks or has_night):
        due = min(due, closes)
    if is_jobs_friday(day.date) and (morning := cme_hours(day.date)):
        due = morning[1]
    silence = due - moment(day.session.last_at) - (length or timedelta())
    return silence > max(HOUR, QUIET_STEPS * median_high(waits) * MICROSECOND)
