"""A chart's table: its sessions by the minute. The journal keeps each session as a page."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time
from functools import cached_property, lru_cache
from itertools import accumulate, groupby, repeat
from operator import sub
from typing import Annotated, Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Meta, structs

from aggregator.markets.contracts import contract
from aggregator.markets.hours import Span
from aggregator.markets.moments import day_begins
from aggregator.markets.venues import regular_hours
from aggregator.modules import chart
from aggregator.modules.fields import Count, Name, NotNegative, Record, State, Time, freeze
from aggregator.modules.lookup import Keeps, Page
from aggregator.modules.module import Module
from aggregator.modules.writer import Entry

Period = Literal["session", "regular hours", "overnight", "London", "Asia"]
Seconds = Annotated[int, Meta(ge=0, le=10 * 86_400)]
Spans = list[tuple[float, float]]  # in order, in seconds since the epoch

QUARTER_S = 900
LONDON_OPEN = time(8, tzinfo=ZoneInfo("Europe/London"))

_PRICES = ("open", "high", "low", "close")
_COLUMNS = ("steps", *_PRICES, "volume", "delta", "turnover", "no_side", "high_s", "low_s")
# Of decimal ticks, and of the bonds' fractions.
SCALES = (1, 4, 10, 32, 100, 256, 1_000, 10**4, 10**5, 10**6, 10**7, 10**8)


class Row(NamedTuple):
    """One bar, or the total of several. Times are seconds since the epoch. None is unknown."""

    start: float
    end: float
    open: float
    high: float
    low: float
    close: float
    volume: float | None = None
    delta: float | None = None  # of the volume that has a side
    turnover: float | None = None  # price times volume
    no_side: float = 0
    high_at: float | None = None  # the second of the first trade at that price
    low_at: float | None = None


def total(rows: Sequence[Row]) -> Row:
    """A sum is unknown if any of its terms is."""
    if len(rows) == 1:
        return rows[0]
    _, _, _, highs, lows, _, *sums, no_side, _, _ = zip(*rows, strict=True)
    top, bottom = rows[highs.index(max(highs))], rows[lows.index(min(lows))]
    volume, delta, turnover = (None if None in terms else sum(terms) for terms in sums)
    first, last = rows[0], rows[-1]
    prices = first.open, top.high, bottom.low, last.close
    times = top.high_at, bottom.low_at
    return Row(first.start, last.end, *prices, volume, delta, turnover, sum(no_side), *times)


class ValueArea(Record, frozen=True, kw_only=True):
    """Of the `volume` that traded in a period before `until`."""

    period: Period
    until: Time
    volume: NotNegative
    val: float
    poc: float
    vah: float


class SessionBars(Record, frozen=True, kw_only=True, dict=True):
    """One trading day's bars, by column. A price is (`base` + its number) / `scale`."""

    day: date
    opens: Time
    closes: Time
    covered: tuple[tuple[Time, Time], ...]  # the spans that have data, in order
    bar_s: Annotated[int, Meta(ge=1, le=86_400)] = 60
    # Bars give no price of each trade. Uneven ones are counted in the minute in which they opened.
    made_of: Literal["trades", "bars", "uneven bars"] = "trades"
    contract: Count = 0  # any number that changes when the symbol comes to mean another
    base: float = 0
    scale: Annotated[int, Meta(ge=1, le=10**9)] = 1
    steps: tuple[Seconds, ...]  # to each bar's opening, from the one before or from `opens`
    open: tuple[float, ...]
    high: tuple[float, ...]
    low: tuple[float, ...]
    close: tuple[float, ...]
    volume: tuple[NotNegative | None, ...] | None = None
    delta: tuple[float | None, ...] | None = None
    turnover: tuple[float | None, ...] | None = None  # the sum of volume times a price's number
    no_side: tuple[NotNegative, ...] | None = None  # the volume that delta leaves out
    high_s: tuple[Seconds | None, ...] | None = None  # from the bar's opening
    low_s: tuple[Seconds | None, ...] | None = None
    value_areas: tuple[ValueArea, ...] = ()

    def __post_init__(self) -> None:
        freeze(self, "covered", "value_areas", *_COLUMNS)
        columns = (getattr(self, name) for name in _COLUMNS)
        if {len(it) for it in columns if it is not None} != {len(self.steps) or None}:
            raise ValueError("a session's columns must be of one length, and not empty")
        if 0 in self.steps[1:] or sum(self.steps) >= (self.closes - self.opens).total_seconds():
            raise ValueError("a session's bars must open in order, before it closes")

    @cached_property
    def rows(self) -> list[Row]:
        base, scale, nothing = self.base, self.scale, [None] * len(self.steps)
        starts = list(accumulate(self.steps, initial=self.opens.timestamp()))[1:]
        nexts = [*starts[1:], self.closes.timestamp()]
        ends = map(min, nexts, [start + self.bar_s for start in starts])
        prices = ([(base + it) / scale for it in getattr(self, name)] for name in _PRICES)
        turnover = [
            None if total is None or volume is None else (base * volume + total) / scale
            for total, volume in zip(self.turnover or nothing, self.volume or nothing, strict=True)
        ]
        times = (
            [None if s is None else at + s for at, s in zip(starts, it or nothing, strict=True)]
            for it in (self.high_s, self.low_s)
        )
        sums = self.volume or nothing, self.delta or nothing, turnover, self.no_side or repeat(0)
        return list(map(Row, starts, ends, *prices, *sums, *times))

    @cached_property
    def quarters(self) -> list[Row]:
        """Its totals by the quarter hour, so that a lookup need not add up each minute again."""
        groups = groupby(self.rows, lambda row: row.start // QUARTER_S)
        return [total(list(rows)) for _, rows in groups]

    @cached_property
    def spans(self) -> Spans:
        return [(start.timestamp(), end.timestamp()) for start, end in self.covered]


class Bars(State, frozen=True, kw_only=True):
    """The bars behind a chart: its prior session, and its current one."""

    symbol: Name
    sessions: tuple[SessionBars, ...]
    is_regular: bool = False  # the chart's own session is regular hours alone
    hours: Literal["futures", "stocks", "unknown"] = "futures"  # if unknown, a session is a UTC day

    def __post_init__(self) -> None:
        freeze(self, "sessions")


@lru_cache(maxsize=64)
def periods(day: date, opens: datetime, closes: datetime) -> Mapping[Period, Span]:
    """A session's named parts. Each begins on a half hour. Stocks have no London or Asia."""
    regular, london = regular_hours(day), datetime.combine(day, LONDON_OPEN)
    found: dict[Period, Span] = {
        "session": (opens, closes),
        "regular hours": regular,
        "overnight": (opens, regular[0]),
    }
    if opens <= day_begins(day):
        found |= {"Asia": (day_begins(day), london), "London": (london, regular[0])}
    return {
        name: (start, min(end, closes)) for name, (start, end) in found.items() if start < closes
    }


def columns(
    rows: Sequence[Row], opens: datetime, earlier: SessionBars | None = None
) -> dict[str, Any]:
    """Rows as fields of `SessionBars`. Small whole numbers make it half as long on the wire.

    `earlier` saves work. It was made from the first of these rows, and only its last may differ.
    """
    done = len(earlier.steps) - 1 if earlier else 0
    starts, _, *prices, volume, delta, turnover, no_side, high_at, low_at = zip(
        *rows[done:], strict=True
    )
    distinct = set().union(*prices)
    scales = [earlier.scale] if earlier else SCALES
    scale = next((it for it in scales if all(round(p * it) / it == p for p in distinct)), None)
    if earlier and not (scale and earlier.base):
        return columns(rows, opens)
    base = round(rows[0].open * scale) if scale else 0
    numbers = {it: round(it * scale) - base if scale else it for it in distinct}
    scale = scale or 1
    previous = rows[done - 1].start if done else opens.timestamp()
    new = {
        "steps": list(map(round, map(sub, starts, (previous, *starts)))),
        **{name: list(map(numbers.get, it)) for name, it in zip(_PRICES, prices, strict=True)},
        "volume": _short(volume),
        "delta": _short(delta),
        "turnover": _short(
            None
            if paid is None or size is None
            else round((paid * scale - base * size) * 1e6) / 1e6
            for paid, size in zip(turnover, volume, strict=True)
        ),
        "no_side": _short(no_side),
        "high_s": _short(it and it - at for it, at in zip(high_at, starts, strict=True)),
        "low_s": _short(it and it - at for it, at in zip(low_at, starts, strict=True)),
    }
    fields: dict[str, Any] = {"base": base, "scale": scale}
    for name, values in new.items():
        blank, kept = 0 if name == "no_side" else None, getattr(earlier, name, None)
        is_blank = not kept and values.count(blank) == len(values)
        fields[name] = None if is_blank else (*(kept[:done] if kept else [blank] * done), *values)
    return fields


def _short(values: Iterable[float | None]) -> list[float | None]:
    return [it if it is None or it % 1 else int(it) for it in values]


def page_name(symbol: str, is_simulated: bool, session: SessionBars | None = None) -> str:
    """Only what has one name is merged. Without a session: how all of that symbol's begin."""
    kind = f"{session.contract} {session.bar_s} {session.made_of}" if session else ""
    return f"{contract(symbol)}\t{'simulated' if is_simulated else 'real'}\t{kind}"


def merged(kept: SessionBars, new: SessionBars) -> SessionBars:
    """All that either has. Of a bar that both have, the one that covers more of it."""
    if (kept.opens, kept.closes) != (new.opens, new.closes):
        return new
    rows, lost_by_kept, lost_by_new = {row.start: row for row in kept.rows}, [], []
    if not without(kept.spans, new.spans) and rows.keys() <= {row.start for row in new.rows}:
        return new
    shared = [(rows[row.start], row) for row in new.rows if row.start in rows]
    if 2 * sum(old.low > row.high or old.high < row.low for old, row in shared) > len(shared):
        return new  # other prices under the same name, as after a continuous symbol's roll
    for row in new.rows:
        span = (row.start, row.end)
        if row.start in rows and without([span], new.spans):
            if (rows[row.start].volume or 0) > (row.volume or 0) or not without([span], kept.spans):
                lost_by_new.append(span)
                continue
            lost_by_kept.append(span)
        rows[row.start] = row
    spans = joined([*without(kept.spans, lost_by_kept), *without(new.spans, lost_by_new)])
    areas = sorted((*kept.value_areas, *new.value_areas), key=lambda area: area.volume)
    return _remade(new, sorted(rows.values()), spans, {it.period: it for it in areas}.values())


def before(session: SessionBars, end: float) -> SessionBars | None:
    """Its bars that had closed by then."""
    rows = [row for row in session.rows if row.end <= end]
    if len(rows) == len(session.rows):
        return session
    areas = (area for area in session.value_areas if area.until.timestamp() <= end)
    return (
        _remade(session, rows, without(session.spans, [(end, math.inf)]), areas) if rows else None
    )


def _remade(
    session: SessionBars, rows: Sequence[Row], spans: Spans, areas: Iterable[ValueArea]
) -> SessionBars:
    return structs.replace(
        session, covered=as_times(spans), value_areas=tuple(areas), **columns(rows, session.opens)
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def as_times(spans: Spans) -> tuple[Span, ...]:
    return tuple((moment(start), moment(end)) for start, end in spans)


def joined(spans: Spans) -> Spans:
    found: Spans = []
    for start, end in sorted(spans):
        if found and start <= found[-1][1]:
            found[-1] = found[-1][0], max(end, found[-1][1])
        else:
            found.append((start, end))
    return found


def without(spans: Spans, holes: Spans) -> Spans:
    for first, last in holes:
        parts = (((start, min(end, first)), (max(start, last), end)) for start, end in spans)
        spans = [(start, end) for pair in parts for start, end in pair if start < end]
    return spans


def _pages(entry: Entry[Bars]) -> Iterator[Page[SessionBars]]:
    table = entry.state
    for session in table.sessions:
        yield Page(page_name(table.symbol, table.simulated, session), session.day, session)


KEEPS = Keeps(SessionBars, _pages, merged)
MODULE = Module("bars", "Bars", Bars, chart.MODULE.stale_after_s, table_of="chart", keeps=KEEPS)
