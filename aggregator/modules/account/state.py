"""A trading account: its balance, its day, its positions and orders, and its limits."""

from datetime import date, time
from typing import Annotated, Literal

from msgspec import Meta

from aggregator.modules.fields import Count, Name, NotNegative, Record, State, Time, freeze

Trails = Literal["intraday", "daily", "never"]
# Why a floor may be higher than we know: where it began is unknown, we were not watching for a
# time, open P&L was unknown, or what we had stored of it was damaged.
FloorDoubt = Literal["no_start", "gap", "closed_trades", "lost"]


class Position(Record, frozen=True, kw_only=True):
    """An open position. `quantity` is negative if short, and `opened_at` is when it left flat.

    `point_value` is what one contract makes on a move of 1.00, in the account's currency.
    """

    symbol: Name
    quantity: float
    avg_price: float | None = None
    unrealized_pnl: float | None = None
    point_value: Annotated[float, Meta(gt=0)] | None = None
    opened_at: Time | None = None


class Order(Record, frozen=True, kw_only=True):
    """A working order. `quantity` is what is still unfilled, and `price` its limit.

    One that `is_waiting` starts only when another fills, and one that `is_changing` has a change or
    a cancel pending. The aggregator sets `is_left_over` for a closed position's stop or target.
    """

    symbol: Name
    side: Literal["buy", "sell"]
    quantity: Annotated[float, Meta(gt=0)]
    type: Literal["market", "limit", "stop", "stop_limit", "other"] = "other"
    price: float | None = None
    stop_price: float | None = None
    is_waiting: bool | None = None  # for another order to fill, so it covers nothing yet
    is_changing: bool | None = None  # a change or a cancel is pending, so it may not stand as is
    # Whether it was the stop or target of a position that has closed. The aggregator keeps this.
    is_left_over: bool | None = None


class RoundTrip(Record, frozen=True, kw_only=True):
    """A trade from flat to flat. `quantity` is all that was entered, and negative if short.

    `most_held` is the most that was held at once, and `pnl` is net of fees.
    """

    symbol: Name
    quantity: float
    most_held: NotNegative | None = None  # at once
    opened_at: Time | None = None
    closed_at: Time
    entry_price: float | None = None
    exit_price: float | None = None
    pnl: float


class DayLow(Record, frozen=True, kw_only=True):
    """A moment at which the day's realised P&L was lower than it had yet been."""

    at: Time
    pnl: float


class EndedDay(Record, frozen=True, kw_only=True):
    """The result of an earlier trading day. `pnl` is realised and net of fees."""

    trading_day: date
    pnl: float
    trades: Count | None = None
    win_rate: Annotated[float, Meta(ge=0, le=1)] | None = None


class Account(State, frozen=True, kw_only=True):
    """`day_pnl` is realised and net of fees. An empty list means none; absent means unknown.

    - `balance` leaves out open P&L, unless `balance_has_open_pnl`. Give `pnl_as_of` if the P&L is
      of another moment than the rest, and `day_ends_at` if the day does not end at CME's next open.
    - `carried` is what was held when `trading_day` began, and `ended_day` is the day before.
    - `daily_loss_limit` is a positive amount. `drawdown_floor` is the balance at which the account
      fails; give `drawdown_floor_date` only for one that may have risen since. `drawdown`,
      `drawdown_trails`, `drawdown_stops_at`, `max_contracts` and `flat_by` (16:10:00) are the
      settings of those names.
    - With `drawdown_trails`, a dated floor is where trailing starts. The aggregator then replaces
      `drawdown_floor`, and fills in `floor_at_open` and, if the floor may be higher,
      `floor_at_least`. It also fills in `last_positions`, `loss_limit_passed_at` and
      `floor_passed_at`, with a `…_passed_from` where that rests on positions of an earlier time.
    - `read_from` is an id of the file or address that a feed follows. Two states that differ in it
      are not compared.
    """

    name: str | None = None
    currency: str | None = None
    balance: float | None = None
    balance_has_open_pnl: bool | None = None
    trading_day: date | None = None
    day_ends_at: Time | None = None  # if not at CME's next open, as for stocks
    day_pnl: float | None = None
    # When the day's and the positions' P&L were true, if their source sends them apart.
    pnl_as_of: Time | None = None
    day_trades: Count | None = None
    win_rate: Annotated[float, Meta(ge=0, le=1)] | None = None
    positions: tuple[Position, ...] | None = None
    orders: tuple[Order, ...] | None = None
    trades: tuple[RoundTrip, ...] | None = None
    carried: tuple[Position, ...] | None = None  # what was held when the trading day began
    day_lows: tuple[DayLow, ...] | None = None
    ended_day: EndedDay | None = None  # until this day has a trade
    daily_loss_limit: NotNegative | None = None
    drawdown_floor: float | None = None
    drawdown_floor_date: date | None = None  # for one that was typed in, and may have trailed since
    drawdown: Annotated[float, Meta(gt=0)] | None = None  # the allowance: from a peak to its floor
    drawdown_trails: Trails | None = None
    drawdown_stops_at: float | None = None  # the highest that the floor goes
    drawdown_reset_at: Time | None = None  # another value starts the floor afresh, as after a reset
    floor_at_least: FloorDoubt | None = None  # if set, every room to the floor is "at most"
    floor_at_open: float | None = None  # of one that we follow: as this trading day began
    max_contracts: Annotated[float, Meta(gt=0)] | None = None  # at once, with ten micros as one
    flat_by: Annotated[time, Meta(tz=False)] | None = None  # in the desk's zone
    # When each was first seen passed on this trading day. The aggregator keeps these.
    loss_limit_passed_at: Time | None = None
    floor_passed_at: Time | None = None
    # The time of the positions that each was worked out from, if that was long before.
    loss_limit_passed_from: Time | None = None
    floor_passed_from: Time | None = None
    last_positions: tuple[Position, ...] | None = None  # kept likewise, while they are unknown
    read_from: str | None = None

    def __post_init__(self) -> None:
        freeze(self, "positions", "orders", "trades", "carried", "day_lows", "last_positions")
