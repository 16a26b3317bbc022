"""An export whose rows are closed trades. It cannot show what is still open."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import pairwise

import numpy as np
from msgspec import Struct, structs

from aggregator.feeds.account.costs import Costs
from aggregator.feeds.account.fifo import CENT, is_gross_or_net
from aggregator.feeds.account.history import Past
from aggregator.feeds.account.instruments import symbols
from aggregator.feeds.account.layouts import Export
from aggregator.feeds.account.ledger import Day
from aggregator.feeds.account.prices import read_prices
from aggregator.feeds.account.repeats import is_rounded
from aggregator.feeds.account.round_trips import FROM_ENTRY, Listing, Trip, listing, unlisted
from aggregator.feeds.account.rows import AccountRows
from aggregator.feeds.run.inputs import sentences
from aggregator.feeds.tables.table import Table, in_time_order
from aggregator.markets.contracts import contract
from aggregator.markets.point_values import currency_of, point_value
from aggregator.modules import Account, RoundTrip

_IN_DOUBT = "some of their pairs are missing or in doubt"


class ClosedTrades(AccountRows):
    def __init__(
        self, table: Table, export: Export, costs: Costs, point_values: Mapping[str, float]
    ) -> None:
        self._pairs = Pairs(table, export)
        super().__init__(table, self._pairs.closed, self._pairs.entries, point_values)
        self._is_pnl_gross = export.is_pnl_gross
        self._stated, self._paid = table.numbers("pnl").tolist(), costs.paid.tolist()
        self._begins_within, self._last_gap = self._follow_running_pnl()

    def account(self, rows: list[int], costs: str) -> tuple[Account, Past]:
        day = Day(max(self._days[row] for row in rows))
        today = [row for row in rows if self._days[row] == day.date]
        today.sort(key=self.times.__getitem__)
        day.markets = {self._markets[self._symbols[row]] for row in today}
        if not self._is_pnl_gross:
            self._require_point_values(today)
        traded = {self._symbols[row] for row in rows}
        values = {symbol: point_value(symbol, self._point_values) or math.nan for symbol in traded}
        gains = {row: self._gain(row, values[self._symbols[row]]) for row in rows}
        currency = currency_of({self._symbols[row] for row in today})
        account = day.dated(Account(currency=currency))
        for row in today:
            if math.isnan(gains[row]):
                return _unknown(
                    account,
                    f"the profit on {self._table.where(row)} is not what its prices and costs"
                    " give. It may be in points, ticks or another currency",
                )
            day.add([gains[row]], self._paid[row], self.times[row])
        if self._last_gap is not None and self._days[self._last_gap] >= day.date:
            return _unknown(
                account,
                f"the cumulative profit on {self._table.where(self._last_gap)} does not follow"
                " from the trades, so some are missing or listed twice",
            )
        gap = None if self._last_gap is None else self._days[self._last_gap]
        daily = {it: math.nan for it in (self._begins_within, gap) if it}  # which lack trades
        nets = {
            row: math.nan if self._days[row] == gap else gains[row] - self._paid[row]
            for row in rows
        }
        for row, net in nets.items():
            daily[self._days[row]] = daily.get(self._days[row], 0) + net
        trips = self._pairs.trips(nets, self._days)
        last = trips.get(day.date, [])
        trades, on_trades = _listing(last)
        if trades and any(
            self._days[row] == self._begins_within for it, _ in last for row in it.rows
        ):
            trades, on_trades = unlisted(_IN_DOUBT)
        account = day.figures(
            structs.replace(account, trades=trades),
            "The file leaves out its report's first trades, which may be of this day."
            if self._begins_within == day.date
            else None,
            costs,
            FROM_ENTRY if any(map(self._is_carried, today)) else None,
            "Unless called flat to flat, trades are the file's own fill pairs.",
            "It does not show open positions.",
            on_trades,
        )
        daily = {it: pnl for it, pnl in daily.items() if it <= day.date}
        return account, Past(daily, trips, currency_of(traded), self._begins_within)

    def _is_carried(self, row: int) -> bool:
        market = self._markets[self._symbols[row]]
        return market.trade_date(self._pairs.opened[row]) < market.trade_date(self.times[row])

    def _gain(self, row: int, value: float) -> float:
        """Before costs. NaN if the row's prices do not bear out its profit."""
        gross, stated = self._pairs.points[row] * value, self._stated[row]
        if abs(gross - stated) > CENT and abs(gross - self._paid[row] - stated) > CENT:
            gains = {stated, stated + self._paid[row]}
            fitting = [it for it in gains if self._pairs.may_have_made(row, it, value)]
            return fitting[0] if len(fitting) == 1 else math.nan
        return stated if math.isnan(gross) and self._is_pnl_gross else gross

    def _follow_running_pnl(self) -> tuple[date | None, int | None]:
        """The first day, if the total starts above it; the last row where the total jumps."""
        if "running_pnl" not in self._table or "pnl" not in self._table:
            return None, None
        rows, totals = list(range(len(self._table))), self._table.numbers("running_pnl").tolist()
        in_time_order(rows, self.times)
        if "rank" in self._table:
            rows.sort(key=self._table.numbers("rank").tolist().__getitem__)

        def follows(row: int, total: float) -> bool:
            step = totals[row] - total
            return is_gross_or_net(step, self._stated[row], self._paid[row], 2 * CENT)

        gaps = [row for before, row in pairwise(rows) if not follows(row, totals[before])]
        first_day = None if follows(rows[0], 0) else self._days[rows[0]]
        return first_day, max(gaps, key=self._days.__getitem__, default=None)


def _unknown(account: Account, why: str) -> tuple[Account, Past]:
    return structs.replace(account, note=f"P&L is unknown: {why}."), Past({})


class Pairs:
    """Each row's times, signed quantity and prices. What the file does not show is NaN."""

    def __init__(self, table: Table, export: Export) -> None:
        entered, exited = table.times("entered"), table.times("time")
        self.opened, self.closed = list(map(min, entered, exited)), list(map(max, entered, exited))
        self._symbols = symbols(table)
        sizes = table.amounts("quantity")
        table.refuse(sizes == 0, "quantity", "is not what was traded")
        is_needed = not export.is_pnl_gross  # else its own P&L will do
        first = read_prices(table, "entry_price", required=is_needed)
        second = read_prices(table, "price", required=is_needed)
        if "side" in table:
            sides = np.array(table.words("side", export.sides))
            points = sides * sizes * (second - first)
        else:  # the first time and price are the purchase's
            ids = table.texts("buy_id"), table.texts("sell_id")
            sides = np.array(list(map(_side, entered, exited, *ids)))
            points = sizes * (second - first)
            first, second = np.where(sides < 0, second, first), np.where(sides < 0, first, second)
        self.points: list[float] = points.tolist()
        self._quantities: list[float] = (sides * sizes).tolist()
        self.entries, self._exits = first.tolist(), second.tolist()

    def may_have_made(self, row: int, gain: float, value: float) -> bool:
        """Whether fills could gain this, if the row's prices are their averages, rounded."""
        prices = self.entries[row], self._exits[row]
        digits = next((n for n in range(2, 9) if all(round(it, n) == it for it in prices)), 9)
        step = value / 10**digits  # what one contract makes on the last digit
        slack = step * (abs(self._quantities[row]) - 1)
        is_near = abs(gain - self.points[row] * value) <= slack + CENT
        return is_near and abs(math.remainder(gain, step)) < CENT / 2

    def trips(self, nets: Mapping[int, float], days: Sequence[date]) -> dict[date, "_Trips"]:
        """By the day on which they end. `nets` has one account's rows, each with its net result."""
        by_day: dict[date, _Trips] = {}
        for rows in self._overlapping(list(nets)):
            last = rows[0]
            size, pnl = self._quantities[last], nets[last]
            if len(rows) > 1:
                last = max(rows, key=self.closed.__getitem__)
                size = sum(map(self._quantities.__getitem__, rows))
                pnl = sum(map(nets.__getitem__, rows))
            has_size = not math.isnan(size)
            run = _Run(self, rows, nets, has_size, pnl if has_size else math.nan)
            by_day.setdefault(days[last], []).append((run, self.closed[last]))
        return by_day

    def trip(self, rows: list[int], nets: Mapping[int, float]) -> Trip:
        last = max(rows, key=self.closed.__getitem__) if len(rows) > 1 else rows[0]
        trip = Trip(self._symbols[last], self.opened[rows[0]])
        if len(rows) == 1:
            trip.enter(self._quantities[last], self.entries[last], 0)
            trip.exit(self._quantities[last], self._exits[last], nets[last])
            return trip
        # Within one second, older pairs are taken to close before others open.
        steps = [(self.opened[row], 1, row) for row in rows]
        steps += [
            (self.closed[row], 0 if self.opened[row] < self.closed[row] else 2, row) for row in rows
        ]
        for _, rank, row in sorted(steps):
            if rank == 1:
                trip.enter(self._quantities[row], self.entries[row], 0)
            else:
                trip.exit(self._quantities[row], self._exits[row], nets[row])
        return trip

    def _overlapping(self, rows: list[int]) -> Iterator[list[int]]:
        """A pair that begins just as the others end is a new trade."""
        contracts = {name: contract(name) for name in {self._symbols[row] for row in rows}}
        runs: dict[tuple[str, bool], tuple[list[int], datetime]] = {}
        for row in sorted(rows, key=self.opened.__getitem__):
            key = contracts[self._symbols[row]], self._quantities[row] > 0
            run, end = runs.get(key, ([], self.closed[row]))
            if run and self.opened[row] >= end and self.opened[row] != self.opened[run[0]]:
                yield run
                run = []
            run.append(row)
            runs[key] = run, max(end, self.closed[row])
        yield from (run for run, _ in runs.values())


class _Run(Struct, gc=False):
    """Rows that overlap in time."""

    pairs: Pairs
    rows: list[int]
    nets: Mapping[int, float]
    has_size: bool
    pnl: float

    def closed(self, at: datetime) -> RoundTrip:
        return self.pairs.trip(self.rows, self.nets).closed(at)


_Trips = list[tuple[_Run, datetime]]


def _listing(closed: _Trips) -> Listing:
    for run, _ in closed:
        if not run.has_size:
            return unlisted("the file does not show one pair's size or direction")
        if math.isnan(run.pnl):
            return unlisted(_IN_DOUBT)
    trades, note = listing(closed)
    joined = (
        "Pairs that overlap in time are taken as one flat-to-flat trade; the file cannot show"
        " that the position went flat."
    )
    return trades, sentences(trades and joined, note)


def _side(bought: datetime, sold: datetime, buy_id: str, sell_id: str) -> float:
    """Within one second, only the fills' rising ids show which came first."""
    if bought != sold:
        return 1 if bought < sold else -1
    if buy_id == sell_id or not all(
        it.isdecimal() and not is_rounded(it) for it in (buy_id, sell_id)
    ):
        return math.nan
    return 1 if (len(buy_id), buy_id) < (len(sell_id), sell_id) else -1
