"""Copied accounts share their lines.

Each one's lines are written with blanks for its figures. Those whose words are then the same share
the first one's lines, so no caveat is lost, and only the figures that differ are given for each.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aggregator.clock import Clock
from aggregator.modules.account import figures
from aggregator.modules.account.lines import account_lines
from aggregator.modules.account.said_once import Listed, Said, without_amounts
from aggregator.modules.basis import Basis
from aggregator.modules.facts import Value
from aggregator.modules.figure import Figure
from aggregator.modules.writer import TEXT_LENGTH, Line, Writer
from aggregator.text import UNKNOWN

# The figures that may differ between copies. The first are always given. The others are given in
# this order, while they fit.
_ALWAYS = {
    figures.CONTRACT: "symbol",
    figures.SIZE: "position size",
    figures.STOP_PRICE: "stop",
    figures.STOP_SIZE: "stop size",
    figures.TARGET_PRICE: "target",
    figures.TARGET_SIZE: "target size",
    figures.UNCOVERED: "uncovered size",
    figures.ORDER_CONTRACT: "order symbol",
    figures.ORDER_SIZE: "order size",
    figures.ORDER_STOP: "order stop",
    figures.ORDER_LIMIT: "order limit",
    figures.LOSS_ROOM: "room to loss limit",
    figures.LOSS_ROOM_FROM_CLOSE: "room to loss limit from the prior close",
    figures.FLOOR_ROOM: "room to floor",
    figures.AT_RISK: "at risk from entry",
    figures.AT_STOP: "P&L at the stop",
    figures.PART_AT_STOP: "P&L of the covered part at the stop",
}
_TITLES = _ALWAYS | {
    figures.DAY_PNL: "day P&L",
    figures.BALANCE: "balance",
    figures.POSITION_PNL: "unrealised P&L",
    figures.AVERAGE: "average price",
    figures.LOSS_ROOM_AT_STOPS: "room to loss limit at the stops",
    figures.FLOOR_ROOM_AT_STOPS: "room to floor at the stops",
    figures.RISK: "at risk from here",
    figures.LOSS_LIMIT: "daily loss limit",
    figures.FLOOR: "drawdown floor",
    figures.FLOOR_DATE: "floor typed in for",
    figures.OPEN_PNL: "total unrealised P&L",
    figures.STOPPED: "P&L if every stop fills",
    figures.LOSS_ROOM_FROM_CLOSE_AT_STOPS: "room from the prior close at the stops",
    figures.DAY_AND_OPEN: "day P&L plus open P&L",
    figures.AT_TARGET: "P&L at the target",
    figures.POINT_VALUE: "point value",
    figures.ENDED_PNL: "P&L of the day that ended",
}
_BOUNDS = {
    figures.FLOOR: " at least",
    figures.FLOOR_ROOM: " at most",
    figures.FLOOR_ROOM_AT_STOPS: " at most",
}
_ORDER = {figure: place for place, figure in enumerate(_TITLES)}
# For the names, titles and figures of one set of copies. About tokens: each digit is one.
ROOM, ROOM_FOR_EACH = 115, 44
_BLANK = re.compile("\0(\\d+)\0")  # no publisher's text has this character


class Copy(NamedTuple):
    listed: Listed
    cells: list[tuple[Figure, str]]  # in the order of its lines


class _Column(NamedTuple):
    title: str
    cells: tuple[str, ...]  # of each copy but the first
    is_needed: bool

    def is_one_value(self) -> bool:
        return len(set(self.cells)) == 1

    def size(self) -> int:
        cells = self.cells[:1] if self.is_one_value() else self.cells
        return len(self.title) // 3 + sum(len(cell) + 1 for cell in cells)


class _Blanks(Writer):
    """Takes out each figure that may differ, and leaves a numbered blank."""

    def __init__(self, like: Writer) -> None:
        super().__init__(like.zone, like.clock, lambda _: (), like.is_brief)
        self._plain = Writer(like.zone, like.clock, lambda _: ())
        self.cells: list[tuple[Figure, str]] = []

    def show(self, figure: Figure, value: Value, basis: Basis | None = None) -> str:
        return self._blank(figure, self._plain.show(figure, value, basis))

    def text(self, figure: Figure, value: Value, length: int = TEXT_LENGTH) -> str:
        return self._blank(figure, self._plain.text(figure, value, length))

    def _blank(self, figure: Figure, shown: str) -> str:
        if figure not in _TITLES or shown == UNKNOWN:
            return shown
        self.cells.append((figure, shown))
        return f"\0{len(self.cells) - 1}\0"


def sharing(members: Sequence[Listed], said: Said, out: Writer) -> list[list[Copy]]:
    """The members of a group of copies, in sets of several whose lines differ only in figures."""
    alike: dict[object, list[Copy]] = {}
    for each in members:
        blanks = _Blanks(out)
        lines = account_lines(each.account, each.now, said, blanks, trades="none")
        parts = _BLANK.split("\n".join(lines))
        cells = [blanks.cells[int(place)] for place in parts[1::2]]
        note = without_amounts(said.rest_of_note(each.account))
        words = (*parts[::2], *(figure for figure, _ in cells), each.account.currency, note)
        alike.setdefault(words, []).append(Copy(each, cells))
    return [copies for copies in alike.values() if len(copies) > 1]


def copy_lines(copies: Sequence[Copy], said: Said) -> Iterator[Line]:
    """For all but the first, whose own lines come before these."""
    first, others = copies[0].listed, [it.listed for it in copies[1:]]
    names = [it.label() for it in others]
    same, columns = _columns(copies)
    columns = _fitting(columns, ROOM + sum(ROOM_FOR_EACH - len(name) for name in names))
    who, whose = f"These {len(others):,} accounts", "Their"
    if len(others) == 1:
        who, whose = f"Account {names[0]}", "Its"
    yield (
        f"\n{who} and {first.name} copy each other, so the lines above hold for"
        f" {'both' if len(others) == 1 else 'all'}, but not the figures. {whose} own are below, or"
        " left out."
    )
    if apart := [it for it in others if not {it.entry, first.entry} <= said.age_of]:
        yield lambda now: _ages(apart, len(others), now)
    if same:
        yield f"- The same as above: {', '.join(same)}"
    if alike := [f"{it.title} {it.cells[0]}" for it in columns if it.is_one_value()]:
        yield f"- {whose} own: {'; '.join(alike)}"
    if len(others) > 1:
        varying = [it for it in columns if not it.is_one_value()]
        titles = ["Account", *(it.title for it in varying)]
        yield f"\n|{'|'.join(titles)}|\n|{'-|' * len(titles)}"
        for row in zip(names, *(it.cells for it in varying), strict=True):
            yield f"|{'|'.join(cell.replace('|', '¦') for cell in row)}|"


def _columns(copies: Sequence[Copy]) -> tuple[list[str], list[_Column]]:
    """The titles of the figures that all share, and the others, the most wanted first."""
    kinds = [figure for figure, _ in copies[0].cells]
    counts, seen = Counter(kinds), Counter[Figure]()
    same: list[str] = []
    columns: dict[object, _Column] = {}
    for place, figure in sorted(enumerate(kinds), key=lambda pair: _ORDER[pair[1]]):
        seen[figure] += 1
        title = _TITLES[figure]
        if copies[0].listed.account.floor_at_least:
            title += _BOUNDS.get(figure, "")
        if counts[figure] > 1:
            title = f"{_ordinal(seen[figure])} {title}"
        cells = tuple(it.cells[place][1] for it in copies)
        key = cells if figure.unit == "contracts" else place  # a stop's size is its position's
        if len(set(cells)) == 1:
            same.append(title)
        elif key in columns:
            earlier = columns[key].title.removesuffix(" size").replace(" and ", ", ")
            both = f"{earlier} and {title}"
            columns[key] = columns[key]._replace(title=both)
        else:
            columns[key] = _Column(title, cells[1:], figure in _ALWAYS)
    return same, list(columns.values())


def _fitting(columns: list[_Column], room: int) -> list[_Column]:
    kept = []
    for column in columns:
        if column.is_needed or column.size() <= room:
            kept.append(column)
            room -= column.size()
    return kept


def _ordinal(count: int) -> str:
    ending = {1: "st", 2: "nd", 3: "rd"}.get(count if count < 20 else count % 10, "th")
    return f"{count}{ending}"


def _ages(apart: list[Listed], total: int, now: Clock) -> str:
    """Copies mostly come from one feed, and so fail together."""
    by_age: dict[str, list[str]] = {}
    for each in apart:
        by_age.setdefault(each.entry.age(now), []).append(each.name)
    return "\n".join(
        f"- Age{'' if len(names) == total else ' of ' + ', '.join(names)}: {age}"
        for age, names in by_age.items()
    )
