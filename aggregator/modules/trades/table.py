"""The table behind an account: the days that its source knows and its state does not list."""

from collections.abc import Sequence
from datetime import date

from msgspec import Struct, structs

from aggregator.modules.account.state import Account, RoundTrip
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
        return cls(**structs.asdict(trip))

    def trip(self) -> RoundTrip:
        return RoundTrip(**structs.asdict(self))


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
    One that `stands_alone` is read with no account of its key, and joins the account of its name.
    """

    name: str | None = None
    currency: str | None = None
    days: tuple[HistoryDay, ...] = ()
    is_export: bool = False
    stands_alone: bool = False

    def __post_init__(self) -> None:
        freeze(self, "days")


def standing_alone(account: Account, key: str | None, tables: Sequence[State]) -> AccountHistory:
    """All the days that a source knows, that of its state too, for when its state is not shown."""
    blank = AccountHistory(currency=account.currency, note=account.note)
    table = next((it for it in tables if isinstance(it, AccountHistory)), blank)
    days, day = table.days, account.trading_day
    is_known = account.trades or account.day_pnl is not None
    if day and is_known and all(it.trading_day != day for it in days):
        rows = None if account.trades is None else tuple(map(TripRow.of, account.trades))
        days += (HistoryDay(trading_day=day, pnl=account.day_pnl, trades=rows),)
    return structs.replace(
        table, name=account.name or key, simulated=account.simulated, days=days, stands_alone=True
    )
