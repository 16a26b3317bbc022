"""Plays a file of trades or bars at its own pace, or faster, as if it were arriving."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import numpy as np
from msgspec import structs

from aggregator.feeds.chart.batches import MICROSECOND, MINUTE, TRADE, moment
from aggregator.feeds.chart.reader import ChartReader, Recording
from aggregator.feeds.chart.series import STEP
from aggregator.feeds.chart.session import BarSession, TradeSession
from aggregator.feeds.run.inputs import Document, Options, Reading, sentences
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.outlet import Outlet
from aggregator.markets.hours import NEW_YORK

PAUSE_S = 0.1
LONGEST_LULL = 5 * MINUTE  # a longer one, such as a weekend, is skipped


class Track:
    """One instrument, as far as it has been played. A bar is known only once it has closed."""

    def __init__(self, recording: Recording, options: Options) -> None:
        self.recording, self._played = recording, 0
        symbol, exchange, length = recording.symbol, recording.exchange, recording.length
        self._session: TradeSession | BarSession
        if recording.rows.dtype == TRADE:
            self.delay = 0
            self._session = TradeSession(
                symbol, session=options.session, timeframe=options.timeframe, exchange=exchange
            )
        else:
            self.delay = (length or timedelta()) // MICROSECOND
            self._session = BarSession(symbol, length, session=options.session, exchange=exchange)
        self.due = recording.rows["at"] + self.delay

    def next_due(self) -> int | None:
        return int(self.due[self._played]) if self._played < len(self.due) else None

    def play_until(self, clock: int) -> None:
        end = int(self.due.searchsorted(clock, "right"))
        for start in range(self._played, end, STEP):
            self._session.add(self.recording.rows[start : min(start + STEP, end)])
        self._played = end

    def reading(self, mark: str, is_keyed: bool) -> Reading | None:
        """At the data's true age, so that whatever ignores `simulated` still finds it stale."""
        chart = self._session.chart()
        if chart is None:
            return None
        note = sentences(mark, chart.note, self.recording.note)
        chart = structs.replace(chart, note=note, simulated=True)
        as_of = min(moment(int(self.due[self._played - 1])), datetime.now(UTC))
        tables = self._session.tables(as_of, simulated=True, is_final=self.next_due() is None)
        return Reading(chart, as_of, chart.symbol if is_keyed else None, tables=tables)


class Replay:
    retry_s = (1.0, 60.0)

    def __init__(self, document: Document, options: Options, speed: float = 1.0) -> None:
        self.info = FeedInfo(modules=("chart",), name=document.name, label="replay", identity="")
        self.has_ended = False
        self._recordings = ChartReader(options).recordings(document)
        self._options, self._speed = options, speed

    def has_new_key(self) -> bool:
        return False

    async def run(self, outlet: Outlet) -> None:
        tracks = self._tracks()
        clock, ticked = min(int(track.due[0]) for track in tracks), time.monotonic()
        lull = max(LONGEST_LULL // MICROSECOND, *(track.delay for track in tracks))
        while waiting := [due for track in tracks if (due := track.next_due()) is not None]:
            before, ticked = ticked, time.monotonic()
            clock += round((ticked - before) * self._speed * 1e6)
            if min(waiting) - clock > lull:
                clock = min(waiting)
            if min(waiting) <= clock:
                self._play(tracks, clock, outlet)
            await asyncio.sleep(PAUSE_S)
        self.has_ended = True

    async def read_once(self, outlet: Outlet) -> None:
        """Publishes how it ends."""
        self._play(self._tracks(), np.iinfo(np.int64).max, outlet)

    def _tracks(self) -> list[Track]:
        return [Track(recording, self._options) for recording in self._recordings]

    def _play(self, tracks: list[Track], clock: int, outlet: Outlet) -> None:
        end = max(int(track.due[-1]) for track in tracks)
        at = moment(min(clock, end)).astimezone(NEW_YORK)
        mark = (
            "Replay of a recording. It has"
            f" {'reached' if clock < end else 'ended at'} {at:%Y-%m-%d %H:%M:%S} New York time."
        )
        for track in tracks:
            track.play_until(clock)
        readings = (track.reading(mark, len(tracks) > 1) for track in tracks)
        outlet.publish("chart", [reading for reading in readings if reading])
