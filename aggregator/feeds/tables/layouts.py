"""Finds the table in a file, however it was saved, and which export it is."""

import csv
import functools
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from enum import Enum
from itertools import islice, repeat
from typing import Any

from aggregator.core.limits import KIB
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import DateOrder, Document, first_few

DELIMITERS = ",;\t|"
MAX_TITLE_LINES = 30
HEAD_SIZE = 64 * KIB  # the header is within this much of the start

Lengths = Mapping[str, int]


class LastLine(Enum):
    """Each value is what the section's note must say."""

    WHOLE = None
    CUT = "The source's last line may be cut short, and is left out until a line break ends it."
    DOUBTFUL = "The source's last line has no line break, so its last value may be cut short."


@dataclass(frozen=True)
class Layout:
    """One export: for each field, the names that its column may have, best first."""

    name: str
    needs: Mapping[str, str]
    takes: Mapping[str, str] = field(default_factory=dict)
    zone: tzinfo | None = None  # of times that state none
    own_time: str | None = None  # finds a time as the vendor writes it, so still in `zone`
    date_order: DateOrder | None = None
    note: str | None = None
    footer: str | None = None  # how a line that is not data begins
    headerless: str | None = None  # what a first cell looks like, where there is no header
    side_by_side: bool = False  # a row holds two records, so names repeat
    may_be_empty: bool = False  # a header alone says something
    like: Mapping[str, str] = field(default_factory=dict)  # a pattern of keys, where no name fits

    def locate(self, header: Sequence[str]) -> dict[str, list[int]]:
        keys, found = [column_key(name) for name in header], {}
        for name, aliases in {**self.needs, **self.takes}.items():
            wanted = [column_key(alias) for alias in aliases.split("|")]
            if name in self.like:
                wanted += [key for key in keys if re.fullmatch(self.like[name], key)]
            if present := [key for key in wanted if key in keys]:
                chosen = present if self.side_by_side else present[:1]
                found[name] = [index for index, key in enumerate(keys) if key in chosen]
        return found

    def missing(self, header: Sequence[str]) -> list[str]:
        found = self.locate(header)
        return [names.split("|")[0] for name, names in self.needs.items() if name not in found]


@dataclass(frozen=True)
class Grid:
    """A table's cells, row after row."""

    layout: Layout
    header: Sequence[str]
    cells: list[str]
    lines: Sequence[int]  # where each row is, for messages
    line_word: str = "line"
    titles: Sequence[str] = ()  # the cells above the header
    delimiter: str = ","
    dropped: Sequence[str] = ()  # the fields of records that hold something, but are in no cell
    last_line: LastLine = LastLine.WHOLE


@functools.lru_cache(4096)
def column_key(name: str) -> str:
    # A leading underscore counts: Tradovate has both `_timestamp` and `Timestamp`.
    key = re.sub(r"[\W_]", "", name.casefold())
    return f"_{key}" if name.lstrip().startswith("_") else key


def csv_grid(document: Document, layouts: Sequence[Layout], extras: Sequence[str] = ()) -> Grid:
    """The first layout that fits wins, so the plainest goes last. `extras` will be read too."""
    text = document.text()
    head, start = csv_head(document, text, layouts)
    width = len(head.header)
    end = _line_start(text, len(text))
    if text.count('"', end) % 2 and text.count('"', 0, end) % 2:  # a cell holds that line break
        end = _line_start(text, text.rfind('"', 0, end))
    whole = islice(io.StringIO(text[:end], newline=""), start, None)
    rows = csv_rows(document, whole, head.delimiter, start)
    cells, lines = csv_cells(document, rows, width, head.layout.footer)
    before = len(io.StringIO(text[:end], newline="").readlines()) if text[end:] else 0
    rest = text[end:] if before >= start else ""
    above = shortest_values(replace(head, cells=cells), {}) if rest else {}
    last = last_row(head, document, rest, before, above, extras)
    if not (lines or last.lines or head.layout.may_be_empty):
        raise document.error("it has a header but no rows.", Fault.EMPTY)
    return replace(last, cells=cells + last.cells, lines=[*lines, *last.lines])


def csv_head(document: Document, text: str, layouts: Sequence[Layout]) -> tuple[Grid, int]:
    """The grid with no rows yet, and how many lines come before them."""
    top = list(islice(io.StringIO(text[:HEAD_SIZE], newline=""), MAX_TITLE_LINES))
    seen = []
    for index, line in enumerate(top):
        for delimiter in DELIMITERS:
            seen.append(row := _split(line, delimiter))
            for layout in layouts:
                if layout.headerless:
                    header, start = list(layout.needs), index
                    fits = (
                        _width(row) == len(header)
                        and re.fullmatch(layout.headerless, row[0]) is not None
                        and all(_width(_split(title, delimiter)) < 3 for title in top[:index])
                    )
                else:
                    header, start, fits = row[: _width(row)], index + 1, not layout.missing(row)
                if fits:
                    titles = [cell for title in top[:index] for cell in _split(title, delimiter)]
                    return Grid(layout, header, [], [], "line", titles, delimiter), start
    raise _unknown(document, seen, layouts)


def shortest_values(grid: Grid, earlier: Lengths) -> Lengths:
    """The length of the last column's shortest value. Prices have one for each symbol."""
    found, width = dict(earlier), len(grid.header)
    for symbol, value in set(zip(_priced(grid), grid.cells[width - 1 :: width], strict=False)):
        length = len(value.strip())
        found[symbol.strip()] = min(length, found.get(symbol.strip(), length))
    return found


def _priced(grid: Grid) -> Iterable[str]:
    """Each row's symbol, if its last cell is a price."""
    columns, width = grid.layout.locate(grid.header), len(grid.header)
    if "symbol" in columns and [width - 1] in (columns.get("price"), columns.get("close")):
        return grid.cells[columns["symbol"][0] :: width]
    return repeat("")


def last_row(
    head: Grid, document: Document, text: str, before: int, above: Lengths, extras: Sequence[str]
) -> Grid:
    """The grid of a last line with no line break.

    It is left out if it is shorter than the lines above, by a cell or in its last value.
    """
    layout, width = head.layout, len(head.header)
    if not text.strip() or (layout.footer and layout.footer in text):
        return head
    row = _split(text, head.delimiter)
    is_read = column_key(head.header[-1]) in map(column_key, extras) or any(
        width - 1 in places for places in layout.locate(head.header).values()
    )
    is_open = is_read and len(row) == width and not text.endswith('"')
    symbol = next(iter(_priced(replace(head, cells=row))), "").strip()
    shortest = above.get(symbol, min(above.values(), default=1))
    if len(row) < width or text.count('"') % 2 or (is_open and len(row[-1].strip()) < shortest):
        return replace(head, last_line=LastLine.CUT)
    rows = csv_rows(document, [text], head.delimiter, before)
    cells, lines = csv_cells(document, rows, width, None)
    verdict = LastLine.DOUBTFUL if is_open else LastLine.WHOLE
    return replace(head, cells=cells, lines=lines, last_line=verdict)


def _line_start(text: str, before: int) -> int:
    return max(text.rfind(mark, 0, before) for mark in "\r\n") + 1


def record_grid(document: Document, records: Any, layouts: Sequence[Layout]) -> Grid:
    """The same for a list of JSON objects."""
    if not (records and isinstance(records, list) and all(isinstance(r, dict) for r in records)):
        raise document.error(
            "it holds no list of records, and is not a JSON state either.", Fault.UNKNOWN_FORMAT
        )
    header = list(dict.fromkeys(name for record in records for name in record))
    for layout in layouts:
        if not layout.missing(header):
            used = [header[index] for found in layout.locate(header).values() for index in found]
            values = (record.get(name) for record in records for name in used)
            cells = ["" if value is None else str(value) for value in values]
            dropped = [n for n in header if n not in used and any(r.get(n) for r in records)]
            return Grid(layout, used, cells, range(1, len(records) + 1), "record", dropped=dropped)
    raise _unknown(document, [header], layouts)


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:  # a cell too long to be data
        return []


def _width(row: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell.strip()), default=0)


def csv_rows(
    document: Document, lines: Iterable[str], delimiter: str, start: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row with its line's number. `start` lines came before these."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            yield start + reader.line_num, row
    except csv.Error as error:
        problem = f"is not valid CSV, or is half written ({error})."
        raise document.error(problem, Fault.BAD_ROW, line=start + reader.line_num) from None


def csv_cells(
    document: Document, rows: Iterator[tuple[int, list[str]]], width: int, footer: str | None
) -> tuple[list[str], list[int]]:
    cells: list[str] = []
    lines = []
    for line, row in rows:
        if len(row) != width or not (row[0] and row[-1]):
            if not "".join(row).strip() or (footer and any(c.startswith(footer) for c in row)):
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise document.error(
                    f"has {len(row)} cells where {width} are expected. The file is"
                    " half written, or that line is not data: export it again, or delete the line.",
                    Fault.BAD_ROW,
                    line=line,
                )
            del row[width:]
        cells += row
        lines.append(line)
    return cells, lines


def _unknown(
    document: Document, headers: list[list[str]], layouts: Sequence[Layout]
) -> SourceError:
    if not any(map(_width, headers)):
        return document.error("it is empty.", Fault.EMPTY)
    named = [layout for layout in layouts if not layout.headerless]

    def likeness(pair: tuple[list[str], Layout]) -> tuple[float, int]:
        return -len(pair[1].missing(pair[0])) / len(pair[1].needs), _width(pair[0])

    header, nearest = max(((h, layout) for h in headers for layout in named[::-1]), key=likeness)
    found = first_few(filter(None, map(str.strip, header)), 40)
    needed = " ".join(
        f"{layout.name} needs {', '.join(layout.missing([]))}"
        f" (missing: {', '.join(layout.missing(header))})."
        for layout in named
        if layout is nearest or layout is named[-1]
    )
    return document.error(
        f"its format is not known. Columns found: {{}}. {needed}", Fault.UNKNOWN_FORMAT, found=found
    )
