"""Trades as a trader counts them: from flat to flat."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from aggregator.feeds.run.inputs import significant
from aggregator.modules.account.state import RoundTrip

MAX_TRIPS = 500  # in one day
FROM_ENTRY = (
    "A trade begun on an earlier day shows its whole result. For what closed this day, day P&L has"
    " the whole move from entry, not from the prior close."
)

Listing = tuple[tuple[RoundTrip, ...] | None, str | None]  # `Account.trades`, and a note


class Trip(Struct, gc=False):
    """A round trip's sums so far. Quantities have the sign of the position."""

    symbol: str
    opened_at: datetime
    quantity: float = 0.0
    entry_value: float = 0.0  # quantity times price; NaN where a price is unknown
    exit_value: float = 0.0
    pnl: float = 0.0
    held: float = 0.0  # this and the next have no sign
    most_held: float = 0.0

    def enter(self, quantity: float, price: float, fee: float) -> None:
        self.quantity += quantity
        self.entry_value += quantity * price
        self.pnl -= fee
        self.held += abs(quantity)
        self.most_held = max(self.most_held, self.held)

    def exit(self, quantity: float, price: float, net: float) -> None:
        self.exit_value += quantity * price
        self.pnl += net
        self.held -= abs(quantity)

    def closed(self, at: datetime) -> RoundTrip:
        quantity, most_held = _rounded(self.quantity, 12), _rounded(self.most_held, 12)
        return RoundTrip(
            symbol=self.symbol,
            quantity=quantity,
            most_held=most_held if most_held < abs(quantity) else None,
            opened_at=self.opened_at,
            closed_at=at,
            entry_price=self._average(self.entry_value),
            exit_price=self._average(self.exit_value),
            pnl=round(self.pnl, 2) + 0.0,
        )

    def _average(self, value: float) -> float | None:
        return None if math.isnan(value) else _rounded(value / self.quantity, 9)


def _rounded(value: float, digits: int) -> float:
    """Most sizes and prices are in quarters, which have no noise to round off."""
    return float(value) if not value % 0.25 and abs(value) < 1e7 else significant(value, digits)


class Ended(Protocol):
    """A trade that is worked out in full only if it is listed."""

    @property
    def pnl(self) -> float: ...

    def closed(self, at: datetime) -> RoundTrip: ...


def listing(closed: Sequence[tuple[Ended, datetime]]) -> Listing:
    if len(closed) > MAX_TRIPS:
        return unlisted(f"there are over {MAX_TRIPS}")
    return tuple(trip.closed(at) for trip, at in sorted(closed, key=lambda each: each[1])), None


def unlisted(why: str) -> Listing:
    return None, f"Flat-to-flat trades are unknown: {why}."
