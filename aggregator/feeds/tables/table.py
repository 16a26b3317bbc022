"""A table's columns as numbers, times and words. A cell that is none of them is an error."""

import contextlib
import copy
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, tzinfo
from itertools import compress, islice, pairwise
from typing import Any, Self, TypeVar

import msgspec
import numpy as np

from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import (
    LARGEST,
    DateOrder,
    Document,
    Options,
    first_few,
    flag,
    quoted,
    sentences,
    tidy,
)
from aggregator.feeds.tables.layouts import Grid, Layout, column_key, csv_grid, record_grid
from aggregator.feeds.tables.numbers import (
    Floats,
    Mask,
    decimal_mark,
    number,
    on_tick,
    without_noise,
)
from aggregator.feeds.tables.times import Ambiguous, date_order, read_date, read_time
from aggregator.markets.prices import in_parts, product_of
from aggregator.markets.products import Product

T = TypeVar("T")

_FRACTION = re.compile(r"\s*\d+'(?:\d+\+?|\d\d[.,]\d+)\s*")
_SPACED_32NDS = re.compile(r"\s*(9\d|1\d\d) ([0-2]\d|3[01])[0-35-8]\s*")  # or thousands
_LINE = re.compile(rb"\S[^\r\n]*")
_ORDERS = {"mdy": "month", "dmy": "day"}


class Table:
    """Columns go by their layout's field names. One that the file lacks reads as blank."""

    def __init__(self, document: Document, grid: Grid, options: Options) -> None:
        self.document, self.layout, self.titles = document, grid.layout, grid.titles
        self.last_line, self.line_word = grid.last_line, grid.line_word
        self._grid, self._options = grid, options
        self._places = grid.layout.locate(grid.header)
        self._kept: list[bool] | None = None
        self.lines = grid.lines

    @classmethod
    def read(
        cls, document: Document, layouts: Sequence[Layout], options: Options, records: Any = None
    ) -> Self:
        """From the document's `records`, or with none from its text as CSV."""
        if records is None:
            return cls(document, csv_grid(document, layouts, options.indicators), options)
        return cls(document, record_grid(document, records, layouts), options)

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, field: str) -> bool:
        return field in self._places

    def overrides(self) -> str | None:
        """For the note, where a setting goes against what the format is known to use."""
        usual, given, order = self.layout.zone, self._options.zone(), self._options.date_order
        on_zone = on_order = None
        if usual and given and str(usual) != str(given).removeprefix("Etc/"):
            if self._zone() is usual:
                on_zone = (
                    f"{self.layout.name} is in {usual} or states its zone, so {flag('source_tz')}"
                    " is not used."
                )
            elif not self._states_zone():
                on_zone = (
                    f"This format's times are in {usual}, but {flag('source_tz')} had them read as"
                    f" {given}: unless the file was converted, its times and what rests on them"
                    " are wrong."
                )
        if order and self.layout.date_order not in (None, order):
            on_order = (
                f"{self.layout.name} puts the {_ORDERS[self.layout.date_order or order]} first, but"
                f" such dates are read {_ORDERS[order]} first, as {flag('date_order')} says."
            )
        return sentences(on_zone, on_order)

    def caveats(self) -> str | None:
        """What every note must say about how the table was read."""
        return sentences(self.last_line.value, self.overrides())

    def take(self, name: str) -> str:
        """Adds a column that the user asked for by name, and returns its field."""
        header, field = self._grid.header, f"+{name}"
        places = [i for i, title in enumerate(header) if title.strip() == name]
        places = places or [i for i, t in enumerate(header) if column_key(t) == column_key(name)]
        if not places:
            problem = f"it has no column {name}. Columns found: {{}}."
            raise self.document.needs("indicators", problem, first_few(header, 40))
        self._places[field] = places
        return field

    def titled(self, pattern: str) -> list[str]:
        """Titles that match, even of blank columns."""
        titles = map(tidy, [*self._grid.header, *self._grid.dropped])
        return [it for it in titles if re.search(pattern, it, re.IGNORECASE)]

    def unread(self, pattern: str) -> list[str]:
        """Titles that match, of columns that hold something and that no field reads."""
        header, read = self._grid.header, {i for places in self._places.values() for i in places}
        titles = [
            tidy(title)
            for place, title in enumerate(header)
            if place not in read
            and re.search(pattern, title, re.IGNORECASE)
            and any(map(str.strip, self._grid.cells[place :: len(header)]))
        ]
        return titles + [it for it in self._grid.dropped if re.search(pattern, it, re.IGNORECASE)]

    def halves(self) -> list[Self]:
        """The two records of each row, as two tables."""
        halves = [copy.copy(self), copy.copy(self)]
        for side, half in zip((slice(1), slice(-1, None)), halves, strict=True):
            half._places = {field: places[side] for field, places in self._places.items()}
        return halves

    def count(self, field: str) -> int:
        return len(self._places.get(field, ()))

    def only(self, rows: Iterable[bool]) -> Self:
        part, chosen = copy.copy(self), iter(rows)
        part._kept = [kept and next(chosen) for kept in self._kept or [True] * len(self)]
        part.lines = list(compress(self._grid.lines, part._kept))
        return part

    def cells(self, field: str) -> list[str]:
        width = len(self._grid.header)
        columns = [self._grid.cells[place::width] for place in self._places.get(field, ())]
        if not columns:
            return [""] * len(self)
        if any(other != columns[0] for other in columns[1:]):
            raise self.document.error(
                "several columns are named {}. Rename all but the one to use.",
                Fault.UNKNOWN_FORMAT,
                found=self.title(field),
            )
        return columns[0] if self._kept is None else list(compress(columns[0], self._kept))

    def texts(self, field: str, *, required: bool = False) -> list[str]:
        texts = self.each(field, tidy, "text")
        if required and "" in texts:
            raise self.error(texts.index(""), field, "is blank")
        return texts

    def words(self, field: str, meanings: Mapping[str, T]) -> list[T]:
        expected = ", ".join(filter(None, meanings))
        return self.each(field, lambda cell: meanings[cell.strip().lower()], f"one of {expected}")

    def numbers(self, field: str, *, required: bool = True, percent: bool = False) -> Floats:
        """Blank cells are NaN, where they are allowed."""
        if field not in self:
            return np.full(len(self), np.nan)
        cells = self.cells(field)
        mark, values = self._decimal_mark(field, cells), None
        if mark == ".":
            with contextlib.suppress(msgspec.ValidationError):  # most columns need no more
                values = msgspec.convert(cells, list[float], strict=False)
        if values is None:
            values = self.each(field, lambda cell: _number(cell, mark, percent), "a number")
        column = np.fromiter(values, float, len(values))
        self.refuse(np.abs(column) >= LARGEST, field, "is too large")
        if required:
            self.refuse(np.isnan(column), field, "is not a number")
        return column

    def prices(self, field: str, symbols: Sequence[str] = (), *, required: bool = True) -> Floats:
        """Each in the notation of its row's symbol, or the only one given, without float noise."""
        column = np.full(len(self), np.nan)
        products = {symbol: product_of(symbol) for symbol in set(symbols)}
        for product in set(products.values()) or {None}:
            if len(products) <= 1:
                return self._prices_of(product, field, required)
            is_its = [products[symbol] == product for symbol in symbols]
            column[is_its] = self.only(is_its)._prices_of(product, field, required)
        return column

    def _prices_of(self, product: Product | None, field: str, required: bool) -> Floats:
        if product and product.parts:
            kind = f"a price in steps of {product.tick:g}"
            read = self.each(field, lambda cell: in_parts(cell, product), kind)
            if any(read):
                column, is_decimal = np.array(read, float), [it is None for it in read]
                column[is_decimal] = self.only(is_decimal).numbers(field, required=required)
                return column
        # Treasuries are quoted as 110'165, which must not pass for Swiss thousands.
        problem = "may be in 32nds or eighths. Export prices as decimals"
        cells = set(self.cells(field))
        if any("'" in cell for cell in cells):
            self.refuse(self.fractional(field), field, problem)
        if not product and cells and all(map(_SPACED_32NDS.fullmatch, cells)):
            raise self.error(0, field, problem)
        column = self.numbers(field, required=required)
        return on_tick(column, product.tick) if product else without_noise(column)

    def fractional(self, field: str) -> Mask:
        return np.array(["'" in c and bool(_FRACTION.fullmatch(c)) for c in self.cells(field)])

    def amounts(self, field: str, *, required: bool = True) -> Floats:
        column = self.numbers(field, required=required)
        self.refuse(column < 0, field, "cannot be negative")
        return column

    def dates(self, field: str) -> list[date]:
        return self.each(field, self.date_reader(self.cells(field)), "a date")

    def date_reader(self, cells: list[str]) -> Callable[[str], date]:
        order = self._date_order(cells)
        return lambda cell: read_date(cell, order)

    def times(self, field: str, cells: list[str] | None = None) -> list[datetime]:
        cells = self.stamps(field) if cells is None else cells
        return self.each(field, self.time_reader(cells), "a date and time", cells)

    def stamps(self, field: str) -> list[str]:
        """A time column's cells, after those of the `date` column if they hold only a clock."""
        pairs = zip(self.texts("date"), self.texts(field), strict=True)
        return [f"{day} {at}" if day and ":" in at[:3] else at for day, at in pairs]

    def time_reader(self, cells: list[str]) -> Callable[[str], datetime]:
        zone, order = self._zone(), self._date_order(cells)
        return lambda cell: read_time(cell, zone, order)

    def each(
        self, field: str, read: Callable[[str], T], kind: str, cells: list[str] | None = None
    ) -> list[T]:
        """Reads each distinct cell once."""
        cells = self.cells(field) if cells is None else cells
        values = {}
        for cell in dict.fromkeys(cells):
            try:
                values[cell] = read(cell)
            except Ambiguous as error:
                raise self.error(
                    cells.index(cell), field, str(error), cell, error.setting
                ) from None
            except (ValueError, KeyError):
                raise self.error(cells.index(cell), field, f"is not {kind}", cell) from None
        return list(map(values.__getitem__, cells))

    def refuse(self, rows: Mask, field: str, problem: str, setting: str = "") -> None:
        if rows.any():
            raise self.error(int(rows.argmax()), field, problem, setting=setting)

    def where(self, row: int) -> str:
        return f"{self.line_word} {self.lines[row]}"

    def error(
        self, row: int, field: str, problem: str, cell: str = "", setting: str = ""
    ) -> SourceError:
        return self.document.error(
            f"{{}} {problem}.",
            Fault.NEEDS_SETTING if setting else Fault.BAD_VALUE,
            found=quoted(cell or self.cells(field)[row]),
            line=self.lines[row],
            line_word=self.line_word,
            column=self.title(field),
            setting=setting,
        )

    def title(self, field: str) -> str:
        return self._grid.header[self._places[field][0]].strip() if field in self else field

    def _zone(self) -> tzinfo | None:
        given, own = self._options.zone(), self.layout.own_time
        if given and not (own and any(re.search(own, cell) for cell in set(self.cells("time")))):
            return given
        return self.layout.zone

    def _states_zone(self) -> bool:
        try:
            read_time(next(filter(None, self.cells("time")), "2000-01-01T00:00Z"), None, "mdy")
        except ValueError:
            return False
        return True

    def _date_order(self, cells: list[str]) -> DateOrder | None:
        dotted = bool(cells) and "." in cells[0][:3]  # a spreadsheet's doing, not the export's
        usual = None if dotted else self.layout.date_order
        return self._options.date_order or date_order(dict.fromkeys(cells)) or usual

    def _decimal_mark(self, field: str, cells: list[str]) -> str:
        if self._options.decimal:
            return "," if self._options.decimal == "comma" else "."
        text = "".join(cells)
        if "." not in text and "," not in text:
            return "."
        if mark := decimal_mark(cells) or decimal_mark(self._grid.cells):
            return mark
        if self._grid.delimiter == "," and "," not in text:
            return "."
        for row, cell in enumerate(cells):
            if ("." in cell or "," in cell) and number(cell, ".", percent=True) is not None:
                problem = "may have decimals or thousands. Give --decimal point or comma"
                raise self.error(row, field, problem, setting="decimal")
        return "."


def _number(cell: str, mark: str, percent: bool) -> float:
    value = number(cell, mark, percent=percent)
    if value is None:
        raise ValueError(cell)
    return value


def groups(names: Iterable[T]) -> dict[T, list[int]]:
    """The rows of each name, in order of appearance."""
    rows: dict[T, list[int]] = {}
    for row, name in enumerate(names):
        rows.setdefault(name, []).append(row)
    return rows


def in_time_order(rows: list[int], times: Sequence[datetime]) -> None:
    """Sorts rows. In a file that lists the newest first, those of one time are reversed too."""
    ends = times[rows[0]], times[rows[-1]]
    if ends[0] > ends[1] and all(times[a] >= times[b] for a, b in pairwise(rows)):
        rows.reverse()
    rows.sort(key=times.__getitem__)


def choose(
    document: Document, found: Mapping[str, T], wanted: str | None, setting: str = "symbol"
) -> Mapping[str, T]:
    """Keeps the instrument or account that was asked for, or names the one that has no name."""
    if wanted is None:
        return found
    if list(found) == [""]:
        return {wanted: found[""]}
    if chosen := {name: it for name, it in found.items() if name.upper() == wanted.upper()}:
        return chosen
    problem = f"it holds nothing for {flag(setting)} {wanted}, only {{}}."
    raise document.needs(setting, problem, first_few(found, 12))


def check_rows(document: Document, records: Any, limit: int) -> None:
    """Counts the records, or else the lines that are not blank, before a table is made of them."""
    rows = records if isinstance(records, list) else _LINE.finditer(document.data)
    document.check_count(sum(1 for _ in islice(rows, limit + 1)), limit, "rows")


def unread_note(titles: Sequence[str], what: str) -> str | None:
    return f"Not read, though it may give {what}: column {first_few(titles)}." if titles else None


def known(column: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in column.tolist()]
