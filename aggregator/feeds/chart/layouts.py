"""Tables of bars or trades: TradingView's, NinjaTrader's, Sierra Chart's, and plain ones."""

import copy
import re
from dataclasses import replace
from datetime import UTC
from pathlib import PureWindowsPath

import numpy as np

from aggregator.core.limits import MIB
from aggregator.feeds.chart.batches import Batch, bar_batch, micros, trade_batch
from aggregator.feeds.chart.checks import Deltas, Notation, RowKinds, TradeIds, Volumes
from aggregator.feeds.chart.series import Instruments, Series
from aggregator.feeds.chart.summary import rounded
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Document, Options, quoted, sentences
from aggregator.feeds.tables.layouts import Layout
from aggregator.feeds.tables.table import Table, groups, known, unread_note
from aggregator.markets.prices import product_of

MAX_BARS_BYTES = 64 * MIB  # three years of one-minute bars
MAX_TRADES_BYTES = 128 * MIB  # a busy day of ES is about 100

MOST_TICKS, HIGHEST_PRICE = 1e8, 1e10  # each is far beyond any market's price
AGGRESSORS = {"buy": 1, "b": 1, "sell": -1, "s": -1, "a": -1, "n": 0, "": 0}
# These may mean the resting order's side too, which only a file's own quotes can settle.
_AT_A_QUOTE = {"ask": 1, "at ask": 1, "above ask": 1, "bid": -1, "at bid": -1, "below bid": -1}
_TIME = {"time": "time|timestamp|datetime|at|ts event|date"}
_PRICED = _TIME | {"price": "price"}
_EXTRAS = {"date": "date", "symbol": "symbol|ticker|instrument|contract"}
_OF_TRADES = _EXTRAS | {
    "side": "side|aggressor|aggressor side",
    "bid": "bid|bid price|bid px|bid px 00|best bid",
    "ask": "ask|ask price|ask px|ask px 00|best ask|offer",
    "id": "trade id|trade no|trade number|exec id|execution id|tid|id",
    "kind": "action|is trade|event|event type|record type|msg type|message type|update type"
    "|tick type|data type|market data type|row type|kind|type|record",
}
# Titles that no market data has, then those that only an order book's recording has too.
_OF_FILLS = (
    r"account|acct|commission|^comm\b|fees?(\b|_)|pnl|p ?[&/] ?l\b|profit"
    r"|^fill.?id$|^e/x$|^entry/exit|^open/close|^pos(ition)?.?effect"
)
_OF_ORDERS = r"^(_|ib|client.?)?order.?(id|no|number|#)|^(net.?)?position"
# As the platforms name their exports: "CME_MINI_NQ1!, 5.csv" and "MES 12-25.Last.txt".
_FILE_NAMES = re.compile(r"((?:[A-Z]+_)+)([A-Z\d.!]+), \d*[SDWM]?(?![a-z]).*|(.+)\.Last\b.*")


def _ninjatrader(columns: str, stamp: str) -> Layout:
    needs = {name: name for name in columns.split()}
    return Layout("NinjaTrader's historical data", needs, zone=UTC, headerless=stamp)


NINJATRADER_BARS = _ninjatrader("time open high low close volume", r"\d{8}( \d{6})? *")
_BARS = Layout(
    "A table of bars",  # TradingView's is one
    _TIME | {"open": "open|o", "high": "high|h", "low": "low|l", "close": "close|last|c"},
    _EXTRAS
    | {"volume": "volume|vol|v", "delta": "delta"}
    | {"sold": "bid volume|bid vol|sell volume", "bought": "ask volume|ask vol|buy volume"},
    footer="Downloaded from",  # Barchart's
)
LAYOUTS = (
    NINJATRADER_BARS,
    # Only the fraction of a second tells these from bars that have no volume.
    _ninjatrader("time price bid ask size", r"\d{8} \d{6} \d{7} *"),
    _ninjatrader("time price size", r"\d{8} \d{6}( \d{7})? *"),
    Layout("A table of trades", _PRICED | {"size": "size|quantity|qty"}, _OF_TRADES),
    replace(_BARS),  # these may have a price and a volume too
    Layout(
        "A table of trades", _TIME | {"price": "last|last price", "size": "last size"}, _OF_TRADES
    ),
    Layout("A table of trades", _PRICED | {"volume": "volume|vol"}, _OF_TRADES),
    _BARS,  # the last is the one that a message suggests
)


def named_by(document: Document) -> tuple[str, str]:
    """The exchange and the symbol in a file's name. Each may be empty."""
    match = _FILE_NAMES.fullmatch(PureWindowsPath(document.name).name)
    if match is None:
        return "", ""
    if match[2]:
        return match[1], match[2]
    # Uploads and shells lose the space before the month.
    return "", re.sub(r"[-_ ]?(\d\d-\d\d)$|_([A-Z]{3}\d\d)$", r" \1\2", match[3])


class ChartRows:
    """The instruments in a table, and what can be judged only once all of it is read."""

    def __init__(self, options: Options) -> None:
        self.instruments = Instruments(options.symbol)
        self.warning: str | None = None
        self.stray_close: SourceError | None = None  # no fault in daily bars
        self._no_volume: SourceError | None = None  # no fault if no bar has one
        self._has_volume = self._has_quoted_sides = self._has_bare_letters = False
        self._unread: frozenset[str] = frozenset()
        self._indicators = options.indicators
        self._kinds, self._ids, self._volumes = RowKinds(), TradeIds(), Volumes()
        self._notation, self.deltas = Notation(), Deltas()

    def copy(self) -> "ChartRows":
        other = copy.copy(self)
        other.instruments = self.instruments.copy()
        for name in ("_kinds", "_ids", "_volumes", "_notation", "deltas"):
            setattr(other, name, copy.copy(getattr(self, name)))
        return other

    def check(self) -> None:
        for each in (self._kinds, self._ids, self._volumes, self._notation):
            if fault := each.fault():
                raise fault

    def max_bytes(self, layout: Layout) -> int:
        return MAX_TRADES_BYTES if "price" in layout.needs else MAX_BARS_BYTES

    def note(self) -> str | None:
        return sentences(
            self.deltas.verdict()[1],
            self._ids.note(),
            self._kinds.note(),
            self._volumes.note(),
            self._has_bare_letters
            and "Side B is read as a buy and A as a sell. If they mean at the bid and at the ask,"
            " delta has the wrong sign.",
            unread_note(sorted(self._unread), "volume or sides"),
            self._has_quoted_sides and "A trade at the ask counts as a buy, at the bid as a sell.",
        )

    def add(self, table: Table) -> None:
        trades = self._kinds.trades(table)
        own = _OF_FILLS if self._kinds.are_marked() else f"{_OF_FILLS}|{_OF_ORDERS}"
        if "price" in table and (titles := table.titled(own)):
            problem = (
                "its column {} shows that it holds an account's own fills, not the market's trades."
                ' Read it as an account ("Fills or trades" on the set-up page).'
            )
            raise table.document.error(problem, Fault.UNKNOWN_FORMAT, found=quoted(titles[0]))
        self.warning, table = table.overrides(), trades
        if not len(table):
            return
        if table.layout.headerless:  # a space parts the seconds from their fraction
            cells = [cell.strip() for cell in table.cells("time")]
            stamps = [f"{c[:15]}.{c[16:]}" if c[15:16] == " " else c for c in cells]
        else:
            stamps = table.stamps("time")
        times = np.fromiter(map(micros, table.times("time", stamps)), np.int64, len(table))
        names = table.texts("symbol", required="symbol" in table)
        unnamed = named_by(table.document)[1] or self.instruments.wanted or ""
        symbols = names if "symbol" in table else [unnamed]
        batch = (self._trades if "price" in table else self._bars)(table, times, symbols)
        is_new = self._ids.new(table, names, batch)
        indicators = {
            name: known(table.numbers(table.take(name), required=False))
            for name in self._indicators
        }
        self._unread |= frozenset(_unread(table))
        for name, group in groups(names).items():
            rows = np.array(group)
            rows = rows[is_new[rows]]
            if len(rows) and self.instruments.wants(name):
                its = batch[rows]
                self._weigh(table, name or unnamed, its, rows)
                blank = Series(
                    table.document.name, is_stamped_at_close=table.layout is NINJATRADER_BARS
                )
                series = self.instruments.add(table.document, name, its, blank)
                last = rows[-1 - int(times[rows][::-1].argmax())]
                if times[last] >= series.indicators_at:
                    latest = {title: column[last] for title, column in indicators.items()}
                    series.indicators = {title: it and rounded(it) for title, it in latest.items()}
                    series.indicators_at = int(times[last])

    def _weigh(self, table: Table, symbol: str, batch: Batch, rows: np.ndarray) -> None:
        """Gathers the evidence in one instrument's rows."""
        if "volume" in table:
            self._volumes.add(table, symbol, batch)
        name, product = "price" if "price" in table else "low", product_of(symbol)
        most = MOST_TICKS * product.tick if product else HIGHEST_PRICE
        if len(scaled := rows[batch[name] > most]):
            problem = "is too high for a price, and may be scaled, as Databento's raw ones are"
            raise table.error(int(scaled[0]), name, f"{problem}. Export true decimals")
        if product:
            if len(zeros := rows[batch[name] == 0]):
                raise table.error(int(zeros[0]), name, "is no price of this contract")
            self._notation.add(table, name, batch[name], rows, product)

    def _trades(self, table: Table, times: np.ndarray, symbols: list[str]) -> Batch:
        has_quotes = "bid" in table and "ask" in table
        side = np.array(table.words("side", AGGRESSORS | _AT_A_QUOTE if has_quotes else AGGRESSORS))
        price = table.prices("price", symbols)
        size = table.amounts("size" if "size" in table else "volume")
        if has_quotes:
            bid, ask = (table.prices(name, symbols, required=False) for name in ("bid", "ask"))
            is_quoted = (bid < ask) & (bid != 0) & (ask != 0)  # zeros stand for no quote
            by_quotes = is_quoted * ((price >= ask).astype(int) - (price <= bid))
            self.deltas.add_trades(size, side, by_quotes)
            if "side" not in table:
                side, self._has_quoted_sides = by_quotes, True
        elif "side" in table:
            self._has_bare_letters |= not {"A", "a"}.isdisjoint(table.cells("side"))
        return trade_batch(times, price, size, side)

    def _bars(self, table: Table, times: np.ndarray, symbols: list[str]) -> Batch:
        names = ("open", "high", "low", "close")
        first, high, low, close = (table.prices(name, symbols) for name in names)
        table.refuse(high < low, "high", "is below the bar's low")
        table.refuse((first > high) | (first < low), "open", "is outside the bar's range")
        # A daily bar's close is the settlement price, which may not have traded.
        strays = (close > high) | (close < low)
        if strays.any() and not self.stray_close:
            problem = "is outside the bar's range"
            self.stray_close = table.error(int(strays.argmax()), "close", problem)
        bought, sold = (table.amounts(name, required=False) for name in ("bought", "sold"))
        volume = table.amounts("volume", required=False) if "volume" in table else bought + sold
        blanks = np.isnan(volume)  # TradingView writes NaN throughout for an index
        self._has_volume |= "volume" in table and not blanks.all()
        if blanks.any() and not self._no_volume:
            self._no_volume = table.error(int(blanks.argmax()), "volume", "is not a number")
        if self._has_volume and self._no_volume:
            raise self._no_volume
        # Where a feed has no sides, Sierra Chart writes zeros for both.
        sided = np.where((bought + sold == 0) & (volume > 0), np.nan, bought - sold)
        delta = table.numbers("delta", required=False) if "delta" in table else sided
        self.deltas.add_bars(volume, delta, bought, sold)
        return bar_batch(times, (first, high, low, close), volume, delta, line=table.lines)


def _unread(table: Table) -> list[str]:
    """Columns that look like the source of a figure which the chart lacks."""
    pairs = (("side",), ("bid", "ask"), ("delta",), ("bought", "sold"))
    patterns = []
    if not any(all(field in table for field in fields) for fields in pairs):
        patterns.append(
            r"side\b|aggress|direction|^b/s$|delta|cvd|maker|(bid|ask|buy|sell|up|down)\W?vol"
        )
    if "volume" not in table and "size" not in table:
        patterns.append(r"vol(ume)?\b")
    return table.unread("|".join(patterns)) if patterns else []
