"""Charts, from a table of bars or trades or from Databento's encoding."""

import contextlib
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import structs

from aggregator.feeds.chart.batches import DAY, Batch, moment
from aggregator.feeds.chart.layouts import LAYOUTS, ChartRows, named_by
from aggregator.feeds.chart.series import Instruments, Series
from aggregator.feeds.chart.session import BarSession, TradeSession, stale_after_s, timeframe_length
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import DEFAULTS, Document, Options, Reading, sentences
from aggregator.feeds.sources.growing_table import GrowingTable
from aggregator.feeds.tables.table import choose
from aggregator.markets.contracts import contract
from aggregator.markets.venues import root

if TYPE_CHECKING:
    from aggregator.feeds.chart.dbn import DbnFile

_QUOTES_NAME = re.compile(r".+\.(Bid|Ask)\b.*")  # NinjaTrader's, whose rows look like trades


_Charts = list[tuple[TradeSession | BarSession, Series]]
# Each instrument's accumulator and rows, then a warning and a note for all of them.
_Found = tuple[_Charts, str | None, str | None]


class Recording(NamedTuple):
    """One instrument's trades, or its bars by opening time, in order."""

    symbol: str
    exchange: str
    length: timedelta | None
    rows: Batch
    note: str | None


def read_chart(document: Document, *, options: Options = DEFAULTS) -> list[Reading]:
    """One reading an instrument."""
    return ChartReader(options).read(document)


class ChartReader:
    """Each document must extend the one before. After an error, make a new reader."""

    def __init__(self, options: Options = DEFAULTS) -> None:
        self._options = options
        self._table = GrowingTable(LAYOUTS, options, lambda: ChartRows(options))
        self._dbn: DbnFile | None = None
        self._exchange = ""
        self._has_read = False
        self._without_last_line: dict[str, TradeSession | BarSession] = {}

    def read(self, document: Document) -> list[Reading]:
        charts, warning, note = self._read(document)
        readings = []
        for accumulator, series in charts:
            chart, began = accumulator.chart(), accumulator.last_at
            assert chart is not None
            assert began is not None
            is_of_bars = isinstance(accumulator, BarSession)
            length = (is_of_bars and accumulator.length) or timedelta()
            early, asked = document.precedes(began), self._options.timeframe
            whole_note = sentences(
                early,
                series.note(),
                warning,
                chart.note,
                note,
                began < document.written_at < began + length and "The last bar was still forming.",
                asked
                and timeframe_length(asked) != accumulator.length
                and "The bars are the file's own: the timeframe setting applies only to trades.",
            )
            as_of = min(began + length, document.written_at)
            # A last line with no line break is counted in a copy, which is new with each read.
            lasting = self._without_last_line.get(chart.symbol) if self._has_read else None
            readings.append(
                Reading(
                    structs.replace(chart, note=whole_note, indicators=series.indicators or None),
                    as_of,
                    chart.symbol if len(charts) > 1 else None,
                    tuple(filter(None, (early, warning))),
                    stale_after_s(length) if is_of_bars else None,
                    (lasting or accumulator).tables(as_of),
                )
            )
        self._has_read = True
        return readings

    def recordings(self, document: Document) -> list[Recording]:
        """The rows from which `read` makes its charts."""
        charts, warning, note = self._read(document)
        recordings = []
        for accumulator, series in charts:
            length = accumulator.length
            rows = series.as_counted(np.concatenate(series.in_order()), length)
            early = document.precedes(moment(int(rows["at"][-1])))
            notes = sentences(early, series.note(), warning, note)
            recordings.append(Recording(accumulator.symbol, self._exchange, length, rows, notes))
        return recordings

    def _read_dbn(self, document: Document) -> _Found:
        from aggregator.feeds.chart.dbn import DbnFile

        if self._options.indicators:
            raise document.needs("indicators", "a DBN file has no indicator columns.")
        self._dbn = self._dbn or DbnFile(document.name, self._options.symbol)
        self._dbn.read(document)
        return self._accumulated(document, self._dbn.instruments), self._dbn.warning(), None

    def _read(self, document: Document) -> _Found:
        if document.is_dbn():
            return self._read_dbn(document)
        if _QUOTES_NAME.fullmatch(PureWindowsPath(document.name).name):
            problem = "its name says that it holds quotes, not trades. Export the data type Last."
            raise document.error(problem, Fault.INVALID)
        rows = self._table.read(document)
        # Counted before they are copied, so that the copy has only the last line left to count.
        # What is wrong with them is raised below, unless that line mends it.
        self._without_last_line = {}
        with contextlib.suppress(SourceError):
            charts = self._accumulated(document, rows.instruments, rows.deltas.verdict()[0])
            self._without_last_line = {it.symbol: it for it, _ in charts}
        rows, last_line = self._table.with_last_line(document)
        rows.check()
        charts = self._accumulated(document, rows.instruments, rows.deltas.verdict()[0])
        if rows.stray_close and any((it.length or DAY) < DAY for it, _ in charts):
            raise rows.stray_close
        return charts, rows.warning, sentences(last_line.value, rows.note())

    def _accumulated(self, document: Document, instruments: Instruments, sign: int = 1) -> _Charts:
        exchange, symbol = named_by(document)
        self._exchange = exchange = instruments.exchange or exchange
        return [
            (series.accumulated(name, exchange, self._options, document.written_at, sign), series)
            for name, series in sorted(_named(document, instruments, symbol).items())
            if series
        ]


def _named(
    document: Document, instruments: Instruments, file_symbol: str
) -> Mapping[str, Series | None]:
    found, wanted = instruments.series, instruments.wanted
    if "" in found and file_symbol:
        is_same = wanted and _may_be_one(wanted, file_symbol)
        found = {wanted if wanted and is_same else file_symbol: found[""]}
    if wanted and (chosen := {n: it for n, it in found.items() if n and instruments.is_wanted(n)}):
        return chosen
    if "" in found and not wanted:
        problem = "it does not name its instrument. Give it, as in --symbol NQ."
        raise document.needs("symbol", problem)
    return choose(document, found, wanted)


def _may_be_one(symbol: str, other: str) -> bool:
    """NQ1! may be NQH6, but NQM6 is not."""
    name = root(symbol)
    months = {contract(it) for it in (symbol, other)}
    dated = [it for it in months if re.fullmatch(rf"{re.escape(name)}[A-Z]\d", it)]
    return name == root(other) and len(dated) < 2
