"""What every row of an account export has: a contract and a trading day."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, date, datetime

import numpy as np

from aggregator.feeds.account.instruments import market_of, symbols, with_stocks
from aggregator.feeds.account.ledger import no_point_value
from aggregator.feeds.run.inputs import first_few, sentences
from aggregator.feeds.tables.table import Table, groups
from aggregator.markets.point_values import point_value
from aggregator.markets.venues import CME, CME_CRYPTO, STOCKS, Market, root

MAX_DAYS_APART = 7  # a holiday weekend moves a trade date by four
LATE_S = 60  # a fill at the close may be stamped just after it


def stated_days(table: Table) -> list[date | None]:
    read = table.date_reader(table.cells("day") + table.cells("time"))
    return table.each("day", lambda cell: read(cell) if cell.strip() else None, "a date")


class AccountRows:
    """What an export of fills shares with one of closed trades.

    Trading days are as the file states them, or else by the calendar of each symbol's market.
    """

    def __init__(
        self,
        table: Table,
        times: list[datetime],
        prices: list[float],
        point_values: Mapping[str, float],
    ) -> None:
        self._table, self.times = table, times
        self._point_values, self._on_names = with_stocks(table, prices, point_values)
        self._symbols, self._stated_days = symbols(table), stated_days(table)
        markets = {name: market_of(name, self._point_values) for name in set(self._symbols)}
        self._markets = {name: market or CME for name, market in markets.items()}
        self._stocks = {name for name, market in markets.items() if market is STOCKS}
        self._others = {name for name, market in markets.items() if market is None}
        self._days = [
            day or _trade_date(self._markets[name], at.timestamp() // 3600)
            for day, at, name in zip(self._stated_days, times, self._symbols, strict=True)
        ]
        apart = [abs((day - at.date()).days) for day, at in zip(self._days, times, strict=True)]
        problem = "is far from the row's time. Check --date-order"
        table.refuse(np.array(apart) > MAX_DAYS_APART, "day", problem, "date_order")
        futures = markets.keys() - self._stocks - self._others
        pausing = {name for name in futures if root(name) not in CME_CRYPTO}
        rows = ((row, name) for row, name in enumerate(self._symbols) if name in pausing)
        self._shut = {row for row, name in rows if _is_shut(self._markets[name], times[row])}
        self._latest = max(times)

    def _zone_note(self, rows: list[int]) -> str | None:
        """A file has one zone, so the doubt is every account's, but its cause is not."""
        document, shut = self._table.document, min(self._shut.intersection(rows), default=None)
        own = sentences(
            document.precedes(max(self.times[row] for row in rows)),
            shut is not None
            and f"A fill on {self._table.where(shut)} is stamped while CME is shut, so the file's"
            " time zone may be wrong.",
        )
        if not own and (self._shut or document.precedes(self._latest)):
            return "Another account's times suggest that the file's time zone may be wrong."
        return own

    def days_note(self, rows: list[int]) -> str | None:
        shared = sorted(self._on_names.keys() & {self._symbols[row] for row in rows})
        undated = {self._symbols[row] for row in rows if self._stated_days[row] is None}
        stocks, others = (first_few(sorted(undated & it)) for it in (self._stocks, self._others))
        return sentences(
            *dict.fromkeys(self._on_names[name] for name in shared),
            self._zone_note(rows),
            stocks and f"The day of {stocks} is taken to be New York's date, as for US stocks.",
            others and f"The day of {others} is not known, so CME's trade date is assumed.",
        )

    def _require_point_values(self, rows: list[int]) -> None:
        for symbol, places in groups(self._symbols[row] for row in rows).items():
            if point_value(symbol, self._point_values) is None:
                place = self._table.error(rows[places[0]], "symbol", "")
                error = no_point_value(symbol)
                raise replace(error, source=place.source, line=place.line, column=place.column)


@functools.lru_cache(4096)
def _trade_date(market: Market, hour: float) -> date:
    """Trade dates turn on the hour."""
    return market.trade_date(datetime.fromtimestamp(hour * 3600, UTC))


def _is_shut(market: Market, at: datetime) -> bool:
    seconds = at.timestamp()
    return all(_is_hour_shut(market, it // 3600) for it in (seconds, seconds - LATE_S))


@functools.lru_cache(4096)
def _is_hour_shut(market: Market, hour: float) -> bool:
    """CME opens and closes on the hour."""
    at = datetime.fromtimestamp(hour * 3600, UTC)
    return at < market.stretch(at).opened
