"""A table of bars or trades, held against what it says itself.

Each check gathers its evidence piece by piece and judges all of it, so that it does not matter
where a growing file was cut. None changes a field in place, so a shallow copy stands alone.
"""

import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from aggregator.feeds.chart.batches import DAY, MICROSECOND, MINUTE_US, Batch
from aggregator.feeds.run.errors import SourceError
from aggregator.feeds.run.inputs import sentences
from aggregator.feeds.tables.numbers import Floats, Mask
from aggregator.feeds.tables.table import Table
from aggregator.markets.prices import if_dot_is_mark
from aggregator.markets.products import Product

Hashes = NDArray[np.int64]

_KINDS = {
    "trade": re.compile(r"t|trades?|trd|last|print|true|yes"),
    "cancel": re.compile(r"c|cancel\w*|bust\w*|correct\w*"),
    "book": re.compile(  # not B, which may be a buy
        r"[afmnqr]|add|new|modify|update|delete|fill|clear|quotes?|bbo|book|depth"
        r"|(best ?)?(bid|ask|offer)|false|no"
    ),
}
# Shares of the volume at a quote. Some sides always go against quotes that moved with the trade.
AGAINST_WORTH_SAYING, AGAINST_IN_DOUBT, AGAINST_REVERSED = 0.05, 0.25, 0.9
LEAST_RISES = 6  # in a row, which true volumes seldom make
# A placeholder, or a long id that a spreadsheet has rounded.
NO_ID = re.compile(r"|0|-1?|(?i:n/?a|nan|null|none|[\d.,]+e\+\d+)")


@dataclass
class RowKinds:
    """A column that says which rows are trades, as an order book's recording has."""

    first: dict[str, SourceError] = field(default_factory=dict)  # of each kind, "" for no known one

    def trades(self, table: Table) -> Table:
        if "kind" not in table:
            return table
        kinds = table.each("kind", _kind, "text")
        problem = "is not known to mark a trade. Export only the trades that stand"
        found = {kind: table.error(kinds.index(kind), "kind", problem) for kind in set(kinds)}
        self.first = found | self.first
        return table.only(kind in ("trade", "") for kind in kinds)

    def are_marked(self) -> bool:
        return "trade" in self.first or "book" in self.first

    def fault(self) -> SourceError | None:
        if "" in self.first:  # alone, such words as "regular" and "block" tell trades apart
            return self.first[""] if len(self.first) > 1 else None
        if "book" not in self.first:  # then it is no order that was cancelled
            return self.first.get("cancel")
        return None if "trade" in self.first else self.first["book"]

    def note(self) -> str | None:
        if "" in self.first:
            return f"Every row is taken for a trade: column {self.first[''].column} is not read."
        return "Rows that are not marked as trades are left out." if "book" in self.first else None


def _kind(cell: str) -> str:
    return next((kind for kind, it in _KINDS.items() if it.fullmatch(cell.strip().lower())), "")


@dataclass
class TradeIds:
    """Holds two numbers a trade, so the limit on a file's trades bounds it."""

    ids: Hashes = field(default_factory=lambda: np.empty(0, np.int64))
    contents: Hashes = field(default_factory=lambda: np.empty(0, np.int64))
    repeats: int = 0
    clash: SourceError | None = None

    def new(self, table: Table, symbols: list[str], trades: Batch) -> Mask:
        """False for a trade that has come before."""
        is_new = np.ones(len(table), bool)
        if "id" not in table:
            return is_new
        ids = list(map(str.strip, table.cells("id")))
        rows = np.flatnonzero([not NO_ID.fullmatch(it) for it in ids])
        days = (trades["at"] // (DAY // MICROSECOND)).tolist()  # ids may start again each day
        keys = list(map(hash, zip(symbols, ids, days, strict=True)))
        contents = list(map(hash, zip(keys, trades.tolist(), strict=True)))
        self.ids, has_new_id = _with(self.ids, np.array(keys)[rows])
        self.contents, is_new[rows] = _with(self.contents, np.array(contents)[rows])
        self.repeats += int((~is_new).sum())
        if len(clashes := rows[is_new[rows] & ~has_new_id]) and not self.clash:
            problem = "is on rows that differ, so repeats cannot be told. Mend or drop the column"
            self.clash = table.error(int(clashes[0]), "id", problem)
        return is_new

    def fault(self) -> SourceError | None:
        return self.clash if self.repeats else None

    def note(self) -> str | None:
        return sentences(
            self.repeats and f"Rows that repeat a trade and its id ({self.repeats:,}) count once.",
            self.clash
            and "Rows that differ share a trade id. All count, so if one repeats or corrects"
            " another, volume, delta, VWAP and profile are wrong.",
        )


def _with(seen: Hashes, keys: Hashes) -> tuple[Hashes, Mask]:
    """The sorted keys with these added, and which of these come for the first time."""
    distinct, firsts = np.unique(keys, return_index=True)
    places = seen.searchsorted(distinct)
    is_new = places == seen.searchsorted(distinct, "right")
    is_first = np.zeros(len(keys), bool)
    is_first[firsts[is_new]] = True
    return np.insert(seen, places[is_new], distinct[is_new]), is_first


@dataclass
class Deltas:
    """Trades' sides against their quotes, and bars' deltas against their volumes."""

    quoted: float = 0
    against: float = 0
    is_impossible: bool = False

    def add_trades(self, size: Floats, side: np.ndarray, by_quotes: np.ndarray) -> None:
        self.quoted += float(size[side * by_quotes != 0].sum())
        self.against += float(size[side * by_quotes < 0].sum())

    def add_bars(self, volume: Floats, delta: Floats, bought: Floats, sold: Floats) -> None:
        slack = 1e-4 * volume  # fractions of a coin are rounded
        exceeds = np.fmax(np.abs(delta), bought + sold) > volume + slack
        differs = (bought + sold > 0) & (np.abs(bought - sold - delta) > slack)
        self.is_impossible |= bool((exceeds | differs).any())

    def verdict(self) -> tuple[int, str | None]:
        """What to multiply sides and deltas by, with 0 for unknown, and why."""
        if self.is_impossible:
            return (
                0,
                "Delta is unknown: the file's does not fit its volumes, as if cumulative.",
            )
        share = self.against / (self.quoted or 1)
        if share >= AGAINST_REVERSED:
            return -1, "The file's sides are read reversed: its bid and ask show the resting side."
        why = f"The side of {share:.0%} of the volume goes against the file's bid and ask"
        if share >= AGAINST_IN_DOUBT:
            return 0, f"{why}, so delta is unknown."
        return 1, f"{why}, so delta may be off." if share >= AGAINST_WORTH_SAYING else None


@dataclass
class Volumes:
    """A "volume" may be the day's total so far. Beside a lone price it may also be a bar's."""

    last: dict[str, float] = field(default_factory=dict)
    rises: int = 0
    falls: int = 0
    least: float = np.inf
    is_by_minute: bool = True
    error: SourceError | None = None  # only for trades

    def add(self, table: Table, symbol: str, rows: Batch) -> None:
        sizes = rows["size" if "price" in table else "volume"]
        steps = np.diff(sizes, prepend=self.last.get(symbol, sizes[0]))
        self.last = self.last | {symbol: float(sizes[-1])}
        self.rises += int((steps > 0).sum())
        self.falls += int((steps < 0).sum())
        self.least = min(self.least, float(sizes.min()))
        self.is_by_minute &= "side" not in table and not (rows["at"] % MINUTE_US).any()
        if "price" in table and not self.error:
            problem = "may be a running total or a bar's. If it is a trade's, name the column size"
            self.error = table.error(0, "volume", problem)

    def fault(self) -> SourceError | None:
        is_of_bars = self.is_by_minute and max(self.rises, self.falls) >= 2
        # A few small sizes can rise by chance, and large ones hardly.
        is_running = self._is_running(2 if self.least >= 100 else LEAST_RISES)
        return self.error if is_of_bars or is_running else None

    def note(self) -> str | None:
        if self._is_running(LEAST_RISES):
            return "Volume grows bar by bar. If it is cumulative, volume and VWAP are wrong."
        return None

    def _is_running(self, least: int) -> bool:
        fewer, more = sorted((self.rises, self.falls))  # the newest may come first
        return more >= max(least, 10 * fewer)  # a total falls only as a day begins


@dataclass
class Notation:
    """Some exports write 112 8.5/32 as 112.085, which only the tick tells from a decimal."""

    error: SourceError | None = None
    is_decimal: bool = False

    def add(self, table: Table, name: str, prices: Floats, rows: np.ndarray, it: Product) -> None:
        if self.is_decimal or not it.parts:
            return
        for row, price in zip(rows.tolist(), prices.tolist(), strict=True):
            if if_dot_is_mark(price, it) is None:
                self.is_decimal = True
                return
            if not self.error and abs(price - round(price / it.tick) * it.tick) > 0.001:
                problem = "is off the tick, and may be in 32nds or eighths. Export true decimals"
                self.error = table.error(row, name, problem)

    def fault(self) -> SourceError | None:
        return None if self.is_decimal else self.error
