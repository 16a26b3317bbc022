"""A session's shape, as the last lines of its chart."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache, lru_cache

from aggregator.modules.figure import Figure, Rank, Trait
from aggregator.modules.section import cut, joined, place
from aggregator.modules.shape import (
    MAX_FOOTPRINT_PRICES,
    MAX_PRINTS,
    MAX_STEPS,
    Footprint,
    Shape,
)
from aggregator.modules.writer import Writer
from aggregator.text import difference, price, signed

MAX_CHARACTERS = 1300  # the model reads it again with every question
# How many prices, steps and prints to show. The first that fits is taken.
_SIZES = (
    (MAX_FOOTPRINT_PRICES, MAX_STEPS, MAX_PRINTS),
    (7, MAX_STEPS, MAX_PRINTS),
    (5, MAX_STEPS, MAX_PRINTS),
    (5, 4, 2),
    (3, 3, 1),
    (1, 1, 1),
)
_CLOCK = re.compile(r"\d\d:\d\d")
_SIDES = {"buy": "bought", "sell": "sold", None: "(no side)"}

_SESSION = Trait.ENDS_WITH_SESSION
_LEVEL = _SESSION | Trait.LEVEL
_DETAIL = _SESSION | Trait.DETAIL
_TRADE = _SESSION | Trait.QUOTED_TOGETHER

LAST_PRICE = Figure(
    "last_price",
    "Last price",
    "price",
    Trait.LAST | Trait.RUNNING | Trait.ORIGIN,
    rank=Rank.PRICE,
    names="last, last price, price, symbol",
    loosely="now, spot",
)
EXTREME_AT = Figure("*_at", "Session {}", "", _SESSION)
CASH_OPEN = Figure("cash_open", "Cash open", "price", _LEVEL, names="cash open", loosely="open")
RANGE_HIGH = Figure("opening_range/high", "{}, high", "price", _LEVEL, names="opening range high")
RANGE_LOW = Figure("opening_range/low", "{}, low", "price", _LEVEL, names="opening range low")
RANGE_WIDTH = Figure(
    "opening_range/width",
    "{}, width",
    "points",
    _SESSION,
    names="opening range width",
    loosely="opening range",
)
RANGE_EDGE = Figure(
    "opening_range",
    "{}",
    "price",
    _SESSION,
    loosely="opening range, opening range high, opening range low",
)
STEP_HIGH = Figure(
    "step/*/high", "Step from {}, high", "price", _DETAIL | Trait.HIGH, names="high at a time"
)
STEP_LOW = Figure(
    "step/*/low", "Step from {}, low", "price", _DETAIL | Trait.LOW, names="low at a time"
)
STEP_CLOSE = Figure(
    "step/*/close", "Step from {}, close", "price", _DETAIL, names="close at a time"
)
STEP_POC = Figure("step/*/poc", "Step from {}, poc", "price", _DETAIL, names="POC at a time")
STEP_DELTA = Figure(
    "step/*/delta",
    "Step from {}, cumulative delta",
    "contracts",
    _DETAIL,
    format=signed,
    names="cumulative delta at a time",
    loosely="delta at a time",
)
STEP_CHANGE = Figure(
    "step/*/change",
    "Step from {}, delta",
    "contracts",
    _DETAIL,
    format=signed,
    loosely="delta at a time, delta change at a time",
)
ROW_PRICE = Figure("footprint/*", "Footprint price", "price", _DETAIL, loosely="footprint")
# For these, `*` is a footprint, and then a price in it.
SINCE = Figure("*/since", "Footprint since", "", _DETAIL)
NO_SIDE = Figure(
    "*/no_side", "Volume with no side since {}", "contracts", _DETAIL, loosely="volume with no side"
)
AT_BID = Figure(
    "*/at_bid",
    "Sold at the bid {}",
    "contracts",
    _DETAIL | _TRADE,
    names="bid, sold at the bid, bid volume",
    loosely="sold at a place",
)
AT_ASK = Figure(
    "*/at_ask",
    "Bought at the ask {}",
    "contracts",
    _DETAIL | _TRADE,
    names="ask, bought at the ask, ask volume",
    loosely="bought at a place",
)
ROW_DELTA = Figure(
    "*/delta",
    "Delta {}",
    "contracts",
    _DETAIL | _TRADE,
    format=signed,
    names="footprint delta",
    loosely="delta at a place",
)
PRINT_SIZE = Figure(
    "print/*/size",
    "Largest print {}",
    "contracts",
    _TRADE,
    names="biggest trade, biggest trade size",
    loosely="biggest, block, trade, contracts at a time, contracts at a place, bought, sold",
)
PRINT_AT = Figure("print/*/at", "Largest print {}, time", "", _TRADE)
PRINT_PRICE = Figure(
    "print/*/price",
    "Largest print {}, price",
    "price",
    _TRADE,
    loosely="place, biggest, block, trade, bought, sold",
)


def cash_open_line(shape: Shape, last: float | None, out: Writer) -> str:
    line = f"- Cash open: {out.show(CASH_OPEN, shape.cash_open)}"
    return line + place(out, "last", LAST_PRICE, last, CASH_OPEN, shape.cash_open)


def landmarks(shape: Shape, last: float | None, out: Writer) -> list[str]:
    """The times of the high and low, the cash open and the opening range."""
    return [*_extremes(shape, out), _opening(shape, last, out)]


def shape_lines(shape: Shape, last: float | None, out: Writer) -> list[str]:
    first = landmarks(shape, last, out)
    footprints = _Footprints(shape, last, out)
    path = cache(lambda most: list(_path(shape, out.room(most), out)))
    largest = cache(lambda most: list(_prints(shape, out.room(most), out)))
    for prices, steps, prints in _SIZES:
        lines = [*first, *path(steps), *footprints.lines(out.room(prices)), *largest(prints)]
        if sum(map(len, lines)) + len(lines) <= out.room(MAX_CHARACTERS):
            break
    return lines


def _extremes(shape: Shape, out: Writer) -> Iterator[str]:
    when = "in the bar of" if shape.is_timed_by_bar else "at"
    made = [
        f"{name} {when} {out.item(name, f'{name} made {when}').show(EXTREME_AT, at)}"
        for name, at in (("high", shape.high_at), ("low", shape.low_at))
        if at
    ]
    if made:
        yield f"- First reached: {'; '.join(made)}"


def _opening(shape: Shape, last: float | None, out: Writer) -> str:
    cash_open, span = shape.cash_open, shape.opening_range
    if cash_open is None and span is None:
        return "- Cash open and opening range: not in this session's data"
    opened = cash_open_line(shape, last, out)
    if span is None:
        return f"{opened}; opening range not in the data"
    hours = f"{out.time(span.start)} to {_clock(span.end, span.start, out)}"
    if span.is_forming and out.has_passed(span.end.timestamp()):
        hours += ", now over, but the data stops before its end"
    elif span.is_forming:
        hours += ", STILL FORMING"
    out = out.item("", "Opening range so far" if span.is_forming else "Opening range")
    figures = (
        f"H {out.show(RANGE_HIGH, span.high)} L {out.show(RANGE_LOW, span.low)},"
        f" {out.show(RANGE_WIDTH, difference(span.high, span.low))} wide"
    )
    if last is not None and span.low <= last <= span.high:
        figures += " (last is inside)"
    elif last is not None:
        edge = span.high if last > span.high else span.low
        figures += place(out, "last", LAST_PRICE, last, RANGE_EDGE, edge)
    return f"{opened}; opening range ({hours}): {figures}"


def _path(shape: Shape, most: int, out: Writer) -> Iterator[str]:
    steps = sorted(shape.path or (), key=lambda step: step.at)
    if not steps:
        return
    running = joined(
        " and ",
        any(step.poc is not None for step in steps) and "POC",
        any(step.delta is not None for step in steps) and "cumulative delta (change)",
    )
    count = f" (last {cut(most, len(steps))})" if most < len(steps) else ""
    yield f"- Path{count}, by step's start" + (f"; {running} at its end:" if running else ":")
    before = None
    for index, step in list(enumerate(steps))[-most:]:
        show = out.item(step.at, out.time(step.at), times=[step.at]).show
        line = (
            f"  - {_clock(step.at, before, out)} H {show(STEP_HIGH, step.high)}"
            f" L {show(STEP_LOW, step.low)} C {show(STEP_CLOSE, step.close)}"
        )
        if step.poc is not None:
            line += f" POC {show(STEP_POC, step.poc)}"
        if step.delta is not None:
            line += f" delta {show(STEP_DELTA, step.delta)}"
            if index and (earlier := steps[index - 1].delta) is not None:
                line += f" ({show(STEP_CHANGE, difference(step.delta, earlier))})"
        before = step.at
        yield line


class _Footprints:
    """The session's and the recent one, side by side. A row is written once, for every size."""

    def __init__(self, shape: Shape, last: float | None, out: Writer) -> None:
        both = {"footprint": shape.footprint, "recent_footprint": shape.recent_footprint}
        self._columns = {name: it for name, it in both.items() if it and it.prices}
        traded = {row.price for it in self._columns.values() for row in it.prices}
        self._nearest_first = sorted(traded, reverse=True)
        if last is not None:
            self._nearest_first.sort(key=lambda each: abs(each - last))
        self._rows: dict[float, str] = {}
        self._out = out

    def lines(self, most: int) -> Iterator[str]:
        if shown := sorted(self._nearest_first[:most], reverse=True):
            periods = " | ".join(self._period(*column, shown) for column in self._columns.items())
            yield f"- Footprint near last, sold at bid x bought at ask (delta), {periods}:"
        for each in shown:
            if each not in self._rows:
                written = self._out.item(each).show(ROW_PRICE, each)
                cells = [self._cell(*column, each) for column in self._columns.items()]
                self._rows[each] = f"  - {written}: {' | '.join(cells)}"
            yield self._rows[each]

    def _period(self, name: str, footprint: Footprint, shown: list[float]) -> str:
        out = self._out.item(name, self._out.time(footprint.since))
        period = f"since {out.show(SINCE, footprint.since)}"
        unsided = [it.no_side for it in footprint.prices if it.no_side and it.price in shown]
        if no_side := round(sum(unsided), 9):
            period += f" (omits {out.show(NO_SIDE, no_side)} with no side)"
        return period

    def _cell(self, name: str, footprint: Footprint, at: float) -> str:
        for row in footprint.prices:
            if row.price == at:
                break
        else:
            return "n/a"
        if (out := self._out).records:
            where = f"at {price(at)} since {out.time(footprint.since)}"
            out = out.item(f"{name}/{at}", where, place=at)
        volumes = f"{out.show(AT_BID, row.at_bid)} x {out.show(AT_ASK, row.at_ask)}"
        delta = out.show(ROW_DELTA, difference(row.at_ask, row.at_bid))
        return f"{volumes} ({delta})" if row.at_bid or row.at_ask else volumes


def _prints(shape: Shape, most: int, out: Writer) -> Iterator[str]:
    largest = sorted(shape.largest_prints or (), key=lambda it: -it.size)[:most]
    written = []
    for rank, it in enumerate(largest, 1):
        side = _SIDES[it.side]
        show = out.item(rank, f"{rank}, {side}", times=[it.at], sides=[it.side]).show
        written.append(
            f"{show(PRINT_SIZE, it.size)} {side} at {show(PRINT_PRICE, it.price)},"
            f" {show(PRINT_AT, it.at)}"
        )
    if written:
        yield f"- Session's largest prints: {'; '.join(written)}"


def _clock(at: datetime, before: datetime | None, out: Writer) -> str:
    return _bare(out.time(at), out.time(before)) if before else out.time(at)


@lru_cache(maxsize=256)
def _bare(time: str, before: str) -> str:
    """The bare time, where its day and zone are those of the time written before it."""
    clock = _CLOCK.search(time)
    return clock[0] if clock and _CLOCK.split(time) == _CLOCK.split(before) else time
