"""The table behind an account: the days that its source knows and its state does not list."""

from datetime import date

from msgspec import Struct

from aggregator.modules.account.state import RoundTrip
from aggregator.modules.fields import Count, Name, NotNegative, Record, State, Time, freeze


class TripRow(Struct, frozen=True, array_like=True):
    """A `RoundTrip` without the names of its fields, since a table is resent whole."""

    symbol: Name
    quantity: float
    most_held: NotNegative | None
    opened_at: Time | None
    closed_at: Time
    entry_price: float | None
    exit_price: float | None
    pnl: float

    @classmethod
    def of(cls, trip: RoundTrip) -> "TripRow":
        return cls(
            trip.symbol, trip.quantity, trip.most_held, trip.opened_at, trip.closed_at,
            trip.entry_price, trip.exit_price, trip.pnl,
        )  # fmt: skip

    def trip(self) -> RoundTrip:
        return RoundTrip(**{name: getattr(self, name) for name in self.__struct_fields__})


class Score(Record, frozen=True, kw_only=True):
    """Of trades from flat to flat."""

    trades: Count
    wins: Count
    losses: Count


class HistoryDay(Record, frozen=True, kw_only=True):
    """`pnl` is the whole day's. `score` counts all its trades where `trades` has only some."""

    trading_day: date
    pnl: float | None = None
    trades: tuple[TripRow, ...] | None = None
    score: Score | None = None

    def __post_init__(self) -> None:
        freeze(self, "trades")


class AccountHistory(State, frozen=True, kw_only=True):
    """An account's trading days, for the `trades` lookup. `name` is the account's own.

    An export has each day with a trade, from the first of `days` to the account's `trading_day`.
    """

    name: str | None = None
    currency: str | None = None
    days: tuple[HistoryDay, ...] = ()
    is_export: bool = False

    def __post_init__(self) -> None:
        freeze(self, "days")
