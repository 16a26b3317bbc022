"""The `trades` lookup's answer."""

from collections.abc import Sequence
from datetime import date, datetime

from aggregator.modules.account.exposure import total
from aggregator.modules.account.state import RoundTrip
from aggregator.modules.basis import Verdict
from aggregator.modules.fields import Record
from aggregator.modules.lookup import Source
from aggregator.modules.trades.stops import Watch
from aggregator.text import difference


class Totals(Record, frozen=True, kw_only=True):
    """`trades` are from flat to flat, and None if they are unknown."""

    pnl: float | None = None
    trades: int | None = None
    wins: int = 0
    losses: int = 0
    # Where those are unknown, the source's own count, which may take a partial exit for a trade.
    counted: int | None = None
    counted_wins: int | None = None
    lacks_pnl: bool = False  # of some of what is summed
    lacks_trades: bool = False


def summed(parts: Sequence[Totals]) -> Totals:
    amounts = [it.pnl for it in parts if it.pnl is not None]
    listed = [it.trades for it in parts if it.trades is not None]
    counts = [it for it in parts if it.counted is not None]
    wins = [it.counted_wins for it in counts]
    return Totals(
        pnl=total(amounts) if amounts else None,
        trades=sum(listed) if listed else None,
        wins=sum(it.wins for it in parts),
        losses=sum(it.losses for it in parts),
        counted=sum(it.counted or 0 for it in counts) if counts else None,
        counted_wins=None if None in wins or not wins else sum(filter(None, wins)),
        lacks_pnl=len(amounts) < len(parts),
        lacks_trades=any(it.trades is None or it.lacks_trades for it in parts),
    )


class AccountSeen(Record, frozen=True, kw_only=True):
    name: str
    label: str  # safe to write
    is_shared: bool = False
    unknown_days: list[date]  # trading days of the range that have no record
    idle_days: tuple[date, ...] = ()  # and those within its export, which has no row of them


class DayTotals(Record, frozen=True, kw_only=True):
    day: date
    account: int  # its place in `accounts`
    source: Source
    currency: str = ""
    totals: Totals
    is_cut_short: bool = False  # it was not seen to its end, or up to now
    is_fragment: bool = False
    is_summed: bool = False  # `pnl` is that of its closed trades, and not the source's own
    is_unstated: bool = False  # the source has no P&L of the day
    rest: float | None = None  # of `pnl`, what is in none of its closed trades
    stated: float | None = None  # the source's own P&L, which lacks `forgotten` trades
    forgotten: int = 0
    withdrawn: int = 0
    withdrawn_pnl: float = 0


def points(higher: float, lower: float) -> float:
    return round(difference(higher, lower), 8)


class Reach(Record, frozen=True):
    """How far the price went from the entry, in points. `most` is None if bars are missing."""

    least: float
    most: float | None


class Delta(Record, frozen=True, kw_only=True):
    """The cumulative delta at a trade's entry, or with `end`, at both ends of the entry's bar."""

    since: datetime
    start: datetime
    before: float
    end: datetime | None = None
    after: float | None = None


class OnChart(Record, frozen=True, kw_only=True):
    symbol: str
    source: Source
    gained: Reach | None = None
    lost: Reach | None = None
    until: datetime | None = None  # for a position that is open
    delta: Delta | None = None


class Details(Record, frozen=True, kw_only=True):
    watch: Watch | None = None  # None if the position was never seen open
    lacks_orders: bool = False  # it is open, and its source does not state them now
    chart: OnChart | None = None
    why_not: str = ""  # the chart gives nothing
    point_value: float | None = None


class Trade(Record, frozen=True, kw_only=True):
    """From flat to flat. Without `closed_at` it is an open position."""

    account: int
    day: date
    source: Source
    currency: str = ""
    symbol: str
    quantity: float
    most_held: float | None = None
    opened_at: datetime | None = None
    closed_at: datetime | None = None
    entry_price: float | None = None
    exit_price: float | None = None
    pnl: float | None = None
    is_outside: bool = False  # it closed after the range, so it is in no total
    details: Details | None = None
    copies: tuple["Trade", ...] = ()
    # Of a copy: by how many points its prices were better than those of the trade that it is under.
    entry_better: float | None = None
    exit_better: float | None = None

    def trip(self) -> RoundTrip:
        """Only of a closed one."""
        return RoundTrip(**{name: getattr(self, name) for name in RoundTrip.__struct_fields__})


class TradesFound(Record, frozen=True, kw_only=True):
    first: date
    last: date
    start: datetime | None = None  # each only where the range cuts a day
    end: datetime | None = None
    has_journal: bool
    lacking: Verdict | None = None  # the worst source whose trades may be in none of `days`
    accounts: list[AccountSeen]
    days: list[DayTotals]
    trades: list[Trade]  # the latest few hundred, the oldest first
    has_more: bool = False  # before those
    positions: list[Trade]
    notes: list[str]  # safe to write
