"""The session accumulators: batches of trades or bars in, a chart out.

    session = TradeSession("ESH7", timeframe="5m")
    session.add(trade_batch(times, prices, sizes, sides))
    chart = session.chart()

Time a row is constant, memory is bounded, and no figure depends on where batches are cut.
"""

import copy
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Literal

import numpy as np
from msgspec import Struct, structs

from aggregator.errors import AggregatorError
from aggregator.feeds.chart.batches import (
    DAY,
    MICROSECOND,
    MINUTE,
    MINUTE_US,
    TRADE,
    Batch,
    bar_batch,
    bar_length,
    micros,
    moment,
    trade_batch,
)
from aggregator.feeds.chart.minutes import MinuteBars
from aggregator.feeds.chart.missing_data import Silences
from aggregator.feeds.chart.past_prices import PastPrices
from aggregator.feeds.chart.summary import ChartBuilder
from aggregator.feeds.chart.table import TableBuilder
from aggregator.feeds.chart.totals import SessionTotals
from aggregator.feeds.run.inputs import BadOption, Options, Session, sentences
from aggregator.markets.hours import Span
from aggregator.markets.venues import markets_of
from aggregator.modules import Bar, Chart
from aggregator.modules.bars.table import Bars

SIGNS = {"buy": 1, "sell": -1, None: 0}
MOST_SHUT = 0.1  # with more of its rows outside a market's hours, a symbol is not in that market
LATEST_TRADE = MINUTE_US  # one that is further out of order cannot be placed
MAX_GAPS = 64


class Tick(Struct, frozen=True, kw_only=True, gc=False):
    """One trade. `side` is the aggressor's."""

    at: datetime
    price: float
    size: float
    side: Literal["buy", "sell"] | None = None


class _Accumulator:
    """Where a symbol's market is in doubt, it keeps totals for each, and the data chooses."""

    def __init__(
        self, symbol: str, session: Session, length: timedelta | None, exchange: str
    ) -> None:
        Options(session=session)  # refuses one that is misspelt
        self.symbol, self.length, self._is_regular = symbol, length, session == "rth"
        self._is_intraday = not (length and length >= DAY)
        self._markets = markets_of(symbol, exchange) if self._is_intraday else (None,)
        self._totals: list[SessionTotals] = []
        self._contract = self._began = 0
        self._has_rolled = False
        self._past, self._silences = PastPrices(length), Silences()
        self._gaps: list[Span] = []
        self._minutes, self._table = MinuteBars(length), TableBuilder()

    def mark_gap(self, start: datetime, end: datetime) -> None:
        """Data between these moments is missing. The chart then says which figures lack it."""
        self._gaps = sorted([*self._gaps, (start, end)])
        if len(self._gaps) > MAX_GAPS:
            (first, one), (_, other) = self._gaps[:2]
            self._gaps[:2] = [(first, max(one, other))]

    def _count(self, rows: Batch, *, is_forming: bool = False) -> None:
        """Rows in time order. Another contract starts everything afresh."""
        if not len(rows):
            return
        contracts = rows["contract"]
        others = np.flatnonzero(contracts != contracts[-1])
        if len(others) or not self._totals or contracts[-1] != self._contract:
            self._has_rolled = bool(len(others) or self._totals)
            rows = rows[others[-1] + 1 :] if len(others) else rows
            length = (self.length or timedelta()) // MICROSECOND
            self._totals = [
                SessionTotals(market, self._is_regular, length) for market in self._markets
            ]
            self._contract, self._began = int(contracts[-1]), int(rows["at"][0])
            self._past, self._silences = PastPrices(self.length), Silences()
            self._minutes = MinuteBars(self.length)
        if rows.dtype == TRADE:
            self._silences.add(rows)
        if self._is_intraday and not is_forming:
            self._past.add(rows)
        for totals in self._totals:
            totals.add(rows)
        if self._is_intraday:
            self._minutes.add(rows, min(totals.kept_since() for totals in self._totals))

    def _fitting(self) -> SessionTotals:
        fitting = (it for it in self._totals if it.shut_rows <= MOST_SHUT * it.rows)
        return next(fitting, self._totals[-1])

    def _tables(self, until: datetime, simulated: bool) -> tuple[Bars, ...]:
        if not (self._totals and self._is_intraday):
            return ()
        blank = Bars(
            symbol=self.symbol, sessions=(), is_regular=self._is_regular, simulated=simulated
        )
        return self._table.build(
            blank, self._minutes, self._fitting(), self._contract, self._gaps, until
        )

    def _chart(self, *, is_of_trades: bool) -> Chart | None:
        if not self._totals:
            return None
        totals = self._fitting()
        chart = ChartBuilder(
            totals,
            self.symbol,
            self.length,
            is_regular=self._is_regular,
            is_of_trades=is_of_trades,
            is_assumed=len(self._totals) > 1,
            began=moment(self._began),
            gaps=self._gaps,
            silences=self._silences.while_open(totals.market),
        ).chart()
        chart = structs.replace(chart, past_prices=self._past.by_second() or None)
        if not self._has_rolled or "prior day high" in (chart.levels or {}):
            return chart
        roll = (
            f"The symbol rolled to another contract at {moment(self._began):%Y-%m-%d %H:%M} UTC,"
            " and the earlier one's data is left out."
        )
        return structs.replace(chart, note=sentences(roll, chart.note))


class TradeSession(_Accumulator):
    """One symbol's trades. `exchange`, such as CME or NASDAQ, settles whose hours it keeps."""

    def __init__(
        self,
        symbol: str,
        *,
        session: Session = "eth",
        timeframe: str | None = None,
        exchange: str = "",
    ) -> None:
        super().__init__(symbol, session, timeframe_length(timeframe or "1m"), exchange)
        self._last = np.iinfo(np.int64).min

    @property
    def last_at(self) -> datetime | None:
        return moment(self._last) if self._totals else None

    def add(self, trades: Batch) -> None:
        """Takes a `trade_batch`. A trade that comes a little late counts as of the one before."""
        if not len(trades):
            return
        if not (np.isfinite(trades["price"] * trades["size"]).all() and trades["size"].min() >= 0):
            raise AggregatorError("A trade needs a price, and a size that is not negative.")
        times = np.maximum(np.maximum.accumulate(trades["at"]), self._last)
        delays, self._last = times - trades["at"], int(times[-1])
        if delays.any():
            is_lost = delays > LATEST_TRADE
            if len(lost := trades["at"][is_lost]):
                self.mark_gap(moment(int(lost.min())), moment(int(lost.max()) + 1))
            trades = trades[~is_lost]
            trades["at"] = times[~is_lost]
        self._count(trades)

    def chart(self) -> Chart | None:
        """None until there is a trade."""
        return self._chart(is_of_trades=True)

    def tables(
        self, as_of: datetime, *, simulated: bool = False, is_final: bool = False
    ) -> tuple[Bars, ...]:
        """For a `Reading`. The same until a new minute has a trade, unless the data `is_final`."""
        if self._table.is_due((self._last // MINUTE_US, simulated, *self._gaps)) or is_final:
            self._table.tables = self._tables(moment(self._last), simulated) if self._totals else ()
        return self._table.tables


class BarSession(_Accumulator):
    """One symbol's bars, each `length` long. The latest may come again while it forms."""

    def __init__(
        self, symbol: str, length: timedelta | None, *, session: Session = "eth", exchange: str = ""
    ) -> None:
        super().__init__(symbol, session, length, exchange)
        self._forming = bar_batch([], ([],) * 4)

    @property
    def last_at(self) -> datetime | None:
        """When the latest bar opened."""
        return moment(int(self._forming["at"][0])) if len(self._forming) else None

    def add(self, bars: Batch) -> None:
        """Takes a `bar_batch`. A bar replaces the latest if it has its time; older ones are out."""
        bars = np.concatenate([self._forming, bars])
        if len(bars):
            bars = bars[bars["at"] == np.maximum.accumulate(bars["at"])]
            self._count(bars[:-1][bars["at"][:-1] != bars["at"][1:]])
            self._forming = bars[-1:].copy()

    def chart(self) -> Chart | None:
        """None until there is a bar."""
        return self._with_forming()._chart(is_of_trades=False)

    def tables(
        self, as_of: datetime, *, simulated: bool = False, is_final: bool = False
    ) -> tuple[Bars, ...]:
        """The same until a bar opens in a new minute. The latest bar is known up to `as_of`."""
        minutes = (self._forming["at"] // MINUTE_US).tolist()
        if self._table.is_due((minutes, simulated, *self._gaps)) or is_final:
            self._minutes.settle()  # here, so that no copy does that work again
            whole = self._with_forming()
            whole._table = self._table
            self._table.tables = whole._tables(as_of, simulated)
        return self._table.tables

    def _with_forming(self) -> "BarSession":
        whole = copy.deepcopy(self)
        whole._count(self._forming, is_forming=True)
        return whole


def chart_from_bars(
    bars: Iterable[Bar], *, symbol: str, session: Session = "eth", length: timedelta | None = None
) -> Chart:
    """The last session in the bars. Their `length` is worked out from their times if not given."""
    ordered = sorted(bars, key=lambda bar: bar.at)
    rows = [(bar.open, bar.high, bar.low, bar.close, bar.volume, bar.delta) for bar in ordered]
    *prices, volume, delta = np.array(rows, float).reshape(-1, 6).T
    batch = bar_batch([micros(bar.at) for bar in ordered], tuple(prices), volume, delta)
    accumulator = BarSession(symbol, length or bar_length(batch["at"]), session=session)
    return _only_chart(accumulator, batch)


def chart_from_ticks(
    ticks: Iterable[Tick], *, symbol: str, session: Session = "eth", timeframe: str = "1m"
) -> Chart:
    """The same in bars of a `timeframe`, with an exact VWAP, delta and the volume profile."""
    ordered = sorted(ticks, key=lambda tick: tick.at)
    rows = [(tick.price, tick.size, SIGNS.get(tick.side, 0)) for tick in ordered]
    price, size, side = np.array(rows, float).reshape(-1, 3).T
    batch = trade_batch([micros(tick.at) for tick in ordered], price, size, side)
    return _only_chart(TradeSession(symbol, session=session, timeframe=timeframe), batch)


def _only_chart(accumulator: TradeSession | BarSession, batch: Batch) -> Chart:
    accumulator.add(batch)
    chart = accumulator.chart()
    if chart is None:
        raise AggregatorError("A chart needs at least one bar or trade.")
    return chart


def stale_after_s(bar: timedelta) -> float:
    """For a chart made from bars, which gets a new one only so often."""
    return (min(max(bar, MINUTE), DAY) + MINUTE).total_seconds()


def timeframe_length(timeframe: str) -> timedelta:
    match = re.fullmatch(r"([1-9]\d{0,3})([smh])", timeframe)
    length = match and timedelta(seconds=int(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]])
    if not length or length >= DAY:
        raise BadOption("A timeframe is shorter than a day, and written as in 30s, 5m or 1h")
    return length
