"""An export whose rows are fills."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from msgspec import structs

from aggregator.feeds.account.costs import Costs
from aggregator.feeds.account.fifo import Fill
from aggregator.feeds.account.history import Past
from aggregator.feeds.account.instruments import is_option
from aggregator.feeds.account.layouts import CLOSES, CLOSING_SIDES, Export
from aggregator.feeds.account.ledger import Ledger
from aggregator.feeds.account.prices import read_prices
from aggregator.feeds.account.rows import AccountRows
from aggregator.feeds.tables.numbers import BLANKS
from aggregator.feeds.tables.table import Table, groups, in_time_order, known
from aggregator.markets.contracts import contract
from aggregator.modules import Account

_POSITION = re.compile(r"(long|short|[-+]?) ?(\d{1,9}(?:[.,]\d+)?) ?(l|s|long|short|)")


class Executions(AccountRows):
    def __init__(
        self, table: Table, export: Export, costs: Costs, point_values: Mapping[str, float]
    ) -> None:
        for field, void in (("active", "false"), ("codes", "ca")):
            is_void = np.array([void in codes for codes in table.each(field, _codes, "text")])
            table.refuse(is_void, field, "marks a fill that may not stand. If not, delete the row")
        prices = read_prices(table, "price")
        super().__init__(table, table.times("time"), prices.tolist(), point_values)
        self._dashes = [text == "-" for text in table.texts("position")]
        self._running = _stated(table, "running_pnl")
        sides, sizes = np.array(table.words("side", export.sides)), table.numbers("quantity")
        is_wrong = (sizes == 0) | ((sizes < 0) & (sides > 0))
        table.refuse(is_wrong, "quantity", "is not what was traded")
        marks = _marks(table)
        for row in np.flatnonzero(prices == 0).tolist():
            if marks[row] is False or not is_option(self._symbols[row]):
                raise table.error(row, "price", "is not a price that was traded")
            marks[row] = True  # it expired, or was exercised
        pnls = _stated(table, "pnl")
        columns: dict[str, Sequence[Any]] = {
            "at": self.times,
            "symbol": self._symbols,
            "quantity": (sides * np.abs(sizes)).tolist(),
            "price": prices.tolist(),
            "fee": costs.paid.tolist(),
            "closes": marks,
            "position": table.each("position", _position, "a position, such as 2, -2 or 2 S"),
            "pnl": [pnl or 0.0 for pnl in pnls] if pnls else [None] * len(table),
            "trading_day": self._days,
        }
        rows = zip(*columns.values(), strict=True)
        self._fills = [Fill(**dict(zip(columns, row, strict=True))) for row in rows]

    def account(self, rows: list[int], costs: str) -> tuple[Account, Past]:
        self._require_point_values(rows)
        in_time_order(rows, self.times)
        self._read_dashes(rows)
        if self._running:
            self._read_running_pnl(rows)
        account, past = self._through_ledger(rows, costs)
        if account.day_pnl is None and (settled := self._settled(rows)):
            unsettled = [row for row in rows if row not in settled]
            account, past = self._through_ledger(unsettled, costs)
            in_doubt = {self._days[row]: math.nan for row in settled}
            past = past._replace(daily={**past.daily, **in_doubt})
        return account, past

    def _through_ledger(self, rows: list[int], costs: str) -> tuple[Account, Past]:
        ledger = Ledger(self._point_values)
        ledger.add(self._fills[row] for row in rows)
        return ledger.account(costs=costs), ledger.past()

    def _settled(self, rows: list[int]) -> set[int]:
        """Earlier days' rows that cannot bear on the last: the file shows a fresh start after."""
        fills, days, settled = self._fills, self._days, set[int]()
        last_day = max(days[row] for row in rows)
        for places in groups(contract(fills[row].symbol) for row in rows).values():
            own, count = [rows[place] for place in places], 0
            for index, (row, following) in enumerate(pairwise(own), 1):
                if days[row] == last_day:
                    break
                fill, then = fills[row], fills[following]
                if fill.position == 0 and then.position == then.quantity and fill.at < then.at:
                    count = index
            settled.update(own[:count])
        return settled

    def _read_dashes(self, rows: list[int]) -> None:
        """NinjaTrader writes "-" for flat, but also throughout where it has no positions."""
        fills, dashed = self._fills, [row for row in rows if self._dashes[row]]
        stated = {fills[row].symbol for row in rows if fills[row].position}
        stated -= {fills[row].symbol for row in dashed if fills[row].closes is False}
        for row in dashed:
            if fills[row].symbol in stated:
                fills[row] = structs.replace(fills[row], position=0.0)

    def _read_running_pnl(self, rows: list[int]) -> None:
        """Each fill realised the total's step. The total may start anew with a trading day."""
        fills, total = self._fills, 0.0
        for before, row in pairwise([rows[0], *rows]):
            running = self._running[row]
            step, total = (0.0, total) if running is None else (running - total, running)
            if fills[before].trading_day == fills[row].trading_day:
                fills[row] = structs.replace(fills[row], pnl=step)


def _stated(table: Table, field: str) -> list[float | None]:
    """Nothing for a column of blanks and zeros, which its platform does not fill in."""
    column = table.numbers(field, required=False)
    return known(column) if np.nan_to_num(column).any() else []


def _marks(table: Table) -> list[bool | None]:
    by_side = table.each("side", lambda cell: CLOSING_SIDES.get(cell.strip().lower()), "a side")
    marks = zip(
        table.words("closes", CLOSES), by_side, table.each("codes", _coded, "text"), strict=True
    )
    return [next((it for it in each if it is not None), None) for each in marks]


def _codes(cell: str) -> set[str]:
    """Interactive Brokers writes C;P for a partial fill that closes, and Ca for a cancelled one."""
    return {code.strip() for code in cell.lower().split(";")}


def _coded(cell: str) -> bool | None:
    marks = {CLOSES.get(code) for code in _codes(cell)} - {None}
    return marks.pop() if len(marks) == 1 else None


def _position(cell: str) -> float | None:
    text = " ".join(cell.lower().split())
    if text in BLANKS or text in ("long", "short"):  # a side with no size gives nothing to add up
        return None
    if text == "flat":
        return 0.0
    match = _POSITION.fullmatch(text)
    if match is None:
        raise ValueError(cell)
    size = float(match[2].replace(",", "."))
    return -size if {match[1], match[3]} & {"-", "s", "short"} else size
