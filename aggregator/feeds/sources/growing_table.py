"""A table that may be large or still growing, read a piece at a time from where it was left."""

import codecs
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Generic, Protocol, Self, TypeVar

from msgspec import structs

from aggregator.core.limits import KIB
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Document, Options
from aggregator.feeds.tables import layouts
from aggregator.feeds.tables.layouts import HEAD_SIZE, Grid, LastLine, Layout, Lengths
from aggregator.feeds.tables.numbers import decimal_mark
from aggregator.feeds.tables.table import Table
from aggregator.feeds.tables.times import date_order

LONGEST_LINE = 256 * KIB
PIECE_CELLS = 100_000


class Rows(Protocol):
    def add(self, table: Table) -> None: ...

    def copy(self) -> Self: ...

    def max_bytes(self, layout: Layout) -> int: ...


R = TypeVar("R", bound=Rows)


class GrowingTable(Generic[R]):
    """Each document must extend the one before.

    How it writes dates and decimals may show only in a later row, and then all is read again.
    """

    def __init__(self, known: Sequence[Layout], options: Options, blank: Callable[[], R]) -> None:
        self._known, self._options, self._blank = known, options, blank
        self._above: Lengths = {}  # of the last column's shortest values, once there is a row
        self._question: SourceError | None = None  # which a later row may settle

    def read(self, document: Document) -> R:
        """The rows that have their line break."""
        if not self._above:  # until then, the header may be cut short
            self._start(document)
        document.check_size(self._rows.max_bytes(self._head.layout))
        for grid in self._pieces(document):
            before, self._options = self._options, self._settled(document, grid)
            if self._above and before != self._options:
                self._above = {}
                return self.read(document)
            self._above = layouts.shortest_values(grid, self._above)
            try:
                if not self._question:
                    self._rows.add(Table(document, grid, self._options))
            except SourceError as error:
                if error.setting not in ("date_order", "decimal"):
                    raise
                self._question = error
        return self._rows

    def with_last_line(self, document: Document) -> tuple[R, LastLine]:
        """After `read`. A line with no line break may yet grow, so it goes into a copy."""
        grid, rows = self._head, self._rows
        # With no header, a first line that is cut can look like another layout's.
        if self._lines >= self._top_lines and (self._above or not grid.layout.headerless):
            text, extras = _text(document, self._bytes, None), self._options.indicators
            grid = layouts.last_row(grid, document, text, self._lines, self._above, extras)
        if grid.cells and (options := self._settled(document, grid)) != self._options:
            trial = GrowingTable(self._known, options, self._blank)
            trial.read(document)
            return trial.with_last_line(document)
        if self._question:
            raise self._question
        if grid.cells:
            rows = rows.copy()
            rows.add(Table(document, grid, self._options))
        elif not self._above:
            raise document.error("it has a header but no rows.", Fault.EMPTY)
        return rows, grid.last_line

    def _start(self, document: Document) -> None:
        top = structs.replace(document, data=document.data[:HEAD_SIZE], is_finished=False)
        self._head, self._top_lines = layouts.csv_head(document, top.text(), self._known)
        self._rows = self._blank()
        self._bytes = self._lines = 0  # read so far
        self._question = None

    def _settled(self, document: Document, grid: Grid) -> Options:
        """The options, with what these rows are the first to show."""
        options = self._options
        if not options.date_order:
            table = Table(document, grid, options)
            order = date_order(dict.fromkeys(table.cells("date" if "date" in table else "time")))
            options = structs.replace(options, date_order=order)
        if not options.decimal:
            cells = grid.cells.copy()
            del cells[grid.layout.locate(grid.header)["time"][0] :: len(grid.header)]
            if mark := decimal_mark(dict.fromkeys(cells)):
                options = structs.replace(options, decimal="point" if mark == "." else "comma")
        return options

    def _pieces(self, document: Document) -> Iterator[Grid]:
        head, skipped = self._head, max(self._top_lines - self._lines, 0)
        lines, width = islice(self._new_lines(document), skipped, None), len(head.header)
        rows = layouts.csv_rows(document, lines, head.delimiter, self._lines + skipped)
        while piece := list(islice(rows, PIECE_CELLS // width + 1)):
            cells, numbers = layouts.csv_cells(document, iter(piece), width, head.layout.footer)
            if cells:
                yield replace(head, cells=cells, lines=numbers)

    def _new_lines(self, document: Document) -> Iterator[str]:
        data = document.data
        while True:
            self._bytes += self._bytes > 0 and data.startswith(b"\r\n", self._bytes - 1)
            start = self._bytes
            end = max(data.rfind(mark, start, start + LONGEST_LINE) for mark in b"\r\n") + 1
            if not end and len(data) - start > LONGEST_LINE:
                problem = f"is longer than {LONGEST_LINE // KIB} KiB."
                raise document.error(problem, Fault.BAD_ROW, line=self._lines + 1)
            if not end:
                return
            lines = io.StringIO(_text(document, start, end), newline="").readlines()
            self._bytes, self._lines = end, self._lines + len(lines)
            yield from lines


def _text(document: Document, start: int, end: int | None) -> str:
    mark = codecs.BOM_UTF8 if start else b""  # so that only the file's first is dropped
    return structs.replace(document, data=mark + document.data[start:end]).text()
