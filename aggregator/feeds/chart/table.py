"""A chart's minutes as its table: which sessions they are in, what they cover, and value areas."""

import copy
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time
from functools import lru_cache
from itertools import chain

from msgspec import structs

from aggregator.feeds.chart.batches import DAY, moment
from aggregator.feeds.chart.minutes import MinuteBars
from aggregator.feeds.chart.totals import SessionTotals
from aggregator.feeds.chart.volume_profile import value_area
from aggregator.markets.hours import Span
from aggregator.markets.venues import Market
from aggregator.modules.bars.held import START
from aggregator.modules.bars.table import (
    Bars,
    Row,
    SessionBars,
    Spans,
    ValueArea,
    as_times,
    columns,
    joined,
    periods,
    without,
)

PROMPTLY_S = 1  # data that begins this soon after a minute has begun has that whole minute


class TableBuilder:
    """Keeps the table that was last made, and makes the next from it."""

    def __init__(self) -> None:
        self.tables: tuple[Bars, ...] = ()
        self._made_for: object = None
        self._source: object = None  # while it is the same, rows are only added
        self._prior: tuple[object, SessionBars | None] = None, None

    def __deepcopy__(self, memo: object) -> "TableBuilder":
        return copy.copy(self)

    def is_due(self, data: object) -> bool:
        """Whether `data` differs from the last call's."""
        before, self._made_for = self._made_for, data
        return data != before

    def build(
        self,
        blank: Bars,
        minutes: MinuteBars,
        totals: SessionTotals,
        contract: int,
        gaps: Sequence[Span],
        until: datetime,
    ) -> tuple[Bars, ...]:
        minutes.settle()
        market, last = totals.market, moment(totals.bars[-1].last_at)
        if market:
            days = {it.date: it.first_at / 1e6 for it in (totals.prior, totals.today) if it}
        else:
            days = dict.fromkeys([last.date() - DAY, last.date()], totals.first_at / 1e6)
        holes = [(start.timestamp(), end.timestamp()) for start, end in gaps]
        before, self._source = self._source, (market, contract, totals.first_at)
        is_same = self.tables and before == self._source
        earlier = {it.day: it for it in self.tables[0].sessions} if is_same else {}
        sessions = []
        for day, began in days.items():
            key = day, self._source, holes
            if key == self._prior[0]:
                session = self._prior[1]
            else:
                session = _session(
                    day, market, minutes, began, until, holes, contract, earlier.get(day)
                )
            if day != max(days):
                self._prior = key, session
            sessions.append(session)
        hours = "unknown" if market is None else "stocks" if market.is_of_stocks else "futures"
        found = tuple(filter(None, sessions))
        return (structs.replace(blank, sessions=found, hours=hours),) if found else ()


def _session(
    day: date,
    market: Market | None,
    minutes: MinuteBars,
    began: float,
    until: datetime,
    gaps: Spans,
    contract: int,
    earlier: SessionBars | None,
) -> SessionBars | None:
    midnight = datetime.combine(day, time(), UTC)
    opens, closes = market.session(day) if market else (midnight, midnight + DAY)
    opens, closes = opens.astimezone(UTC), closes.astimezone(UTC)
    trading = _trading(market, opens, closes)
    rows = list(chain.from_iterable(_between(minutes.rows, *span) for span in trading))
    if not rows:
        return None
    start = began if began - rows[0].start > PROMPTLY_S else rows[0].start
    due = market.due(day).timestamp() if market else opens.timestamp()
    if start - due < 60:  # as the chart judges it
        start = min(start, due)
    end = min(rows[-1].end, closes.timestamp())
    if rows[-1] is minutes.rows[-1]:
        end = min(end, max(until.timestamp(), rows[-1].start))
    areas = _value_areas(day, market, (opens, closes), trading, minutes, end)
    return SessionBars(
        day=day,
        opens=opens,
        closes=closes,
        covered=as_times(without([(start, end)], gaps)),
        bar_s=minutes.bar_s,
        made_of=minutes.made_of,
        contract=contract,
        value_areas=tuple(areas) if minutes.made_of == "trades" else (),
        **columns(rows, opens, earlier),
    )


@lru_cache(maxsize=16)
def _trading(market: Market | None, opens: datetime, closes: datetime) -> Spans:
    """A session that a holiday's has joined has a break, and what is stamped there is in none."""
    if market is None:
        return [(opens.timestamp(), closes.timestamp())]
    spans, at = [], opens
    while at < closes:
        stretch = market.stretch(at)
        spans.append((stretch.start.timestamp(), stretch.end.timestamp()))
        at = stretch.end
    return joined(spans)


def _between(rows: list[Row], start: float, end: float) -> list[Row]:
    return rows[bisect_left(rows, start, key=START) : bisect_left(rows, end, key=START)]


def _value_areas(
    day: date, market: Market | None, hours: Span, trading: Spans, minutes: MinuteBars, until: float
) -> Iterator[ValueArea]:
    for period, (start, end) in periods(day, *hours).items():
        spans = [(max(a, start.timestamp()), min(b, end.timestamp())) for a, b in trading]
        volumes = minutes.volumes(spans) if market or period == "session" else None
        if volumes and (volume := sum(volumes.values())):
            val, poc, vah = value_area(volumes)
            reach = datetime.fromtimestamp(min(until, end.timestamp()), UTC)
            yield ValueArea(period=period, until=reach, volume=volume, val=val, poc=poc, vah=vah)
