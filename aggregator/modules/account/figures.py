"""An account's figures."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from aggregator.modules.account.exposure import total
from aggregator.modules.figure import Figure, Life, Listed, Rank, Trait
from aggregator.text import number, percent, signed


def money(amount: float | None) -> str:
    return number(total([amount]), 2)


def gain(amount: float | None) -> str:
    return signed(total([amount]), 2)


def _rate(fraction: float) -> str:
    return percent(fraction, 1)


def _amount(
    name: str,
    label: str,
    format: Callable[[float], str] = money,
    traits: Trait = Trait.NONE,
    rank: Rank | None = None,
    **more: Any,
) -> Figure:
    return Figure(name, label, "money", traits, format=format, rank=rank, **more)


def _sum(part: Figure) -> Figure:
    name, label = f"sum/{part.id}", f"Sum: {part.label}"
    return replace(part, id=name, label=label, traits=part.traits & _DAY, rank=None, sums_over="")


_DAY = Trait.ENDS_WITH_SESSION
_PNL = Trait.RUNNING | Trait.ORIGIN
_TRIP = _DAY | Trait.DETAIL | Trait.QUOTED_TOGETHER

NAME = Figure("name", "Account", "", Trait.SUBJECT)
TRADING_DAY = Figure("trading_day", "Trading day", "", Trait.PERIOD)
BALANCE = _amount(
    "balance",
    "Balance",
    money,
    Trait.RUNNING,
    Rank.OTHER,
    names="balance, total balance",
    loosely="account",
)
DAY_PNL = _amount(
    "day_pnl",
    "Day P&L",
    gain,
    _PNL | _DAY,
    Rank.MONEY,
    names="P&L, day P&L, realised, realised P&L, total realised, total realised P&L, closed P&L",
    loosely="today, closed, total P&L",
)
OPEN_PNL = _amount(
    "open_pnl",
    "Unrealised P&L",
    gain,
    _PNL,
    Rank.MONEY,
    sums_over="position/*/quantity",
    names="unrealised, unrealised P&L, total unrealised P&L, P&L of positions, P&L open",
    loosely="P&L, positions, open",
)
DAY_AND_OPEN = _amount(
    "day_and_open_pnl",
    "Day P&L plus open P&L",
    gain,
    names="realised and unrealised P&L, day P&L with open P&L, P&L including open",
    loosely="P&L, day P&L, total P&L, today, total, up today",
)
STOPPED = _amount(
    "stopped_pnl",
    "P&L if every stop fills",
    gain,
    names="risk, total risk, risk from entry, risk at the stops, P&L at the stops, "
    "total P&L at the stops, P&L from entry",
    loosely="stop, risk of positions",
)
SUM_BALANCE = _sum(BALANCE)
SUM_DAY_PNL = _sum(DAY_PNL)
SUM_OPEN_PNL = _sum(OPEN_PNL)

LOSS_LIMIT = _amount(
    "daily_loss_limit", "Daily loss limit", rank=Rank.OTHER, names="loss limit", loosely="limit"
)
FLOOR = _amount(
    "drawdown_floor", "Drawdown floor{}", rank=Rank.OTHER, names="drawdown floor, floor limit"
)
ALLOWANCE = _amount(
    "drawdown", "Drawdown allowance", names="drawdown allowance", loosely="drawdown, drawdown size"
)
FLOOR_STOPS_AT = _amount(
    "drawdown_stops_at",
    "Floor stops trailing at",
    names="floor stops, floor high",
)
FLOOR_AT_OPEN = _amount(
    "floor_at_open",
    "Floor when the day began{}",
    names="floor at the open, floor open",
    loosely="floor was",
)
LOSS_ROOM = _amount(
    "loss_room",
    "Room to the daily loss limit",
    names="room, room to the loss limit, room to the limit, room today, distance to the loss limit",
    loosely="room with open P&L, loss limit, risk",
)
LOSS_ROOM_FROM_CLOSE = _amount(
    "loss_room_from_close",
    "Room to the daily loss limit, with a carried position counted from the prior close",
    loosely="room, room to the loss limit, room to the limit, "
    "room from the prior close at the stop",
)
LOSS_ROOM_FROM_CLOSE_AT_STOPS = replace(
    LOSS_ROOM_FROM_CLOSE,
    id="loss_room_from_close_at_stops",
    label=f"{LOSS_ROOM_FROM_CLOSE.label}, at the stops",
)
KNOWN_LOSS_ROOM = _amount(
    "known_loss_room",
    "Room to the daily loss limit, without the open P&L that is unknown",
    loosely="room, room to the loss limit, room to the limit",
)
KNOWN_LOSS_ROOM_FROM_CLOSE = replace(
    KNOWN_LOSS_ROOM,
    id="known_loss_room_from_close",
    label=f"{KNOWN_LOSS_ROOM.label}, with a carried position counted from the prior close",
)
KNOWN_FLOOR_ROOM = _amount(
    "known_floor_room",
    "Room to the drawdown floor{}, without the open P&L that is unknown",
    loosely="room, room to the floor",
)
LOSS_LIMIT_PASSED = Figure("loss_limit_passed_at", "Daily loss limit passed at", rank=Rank.MONEY)
FLOOR_PASSED = Figure("floor_passed_at", "Drawdown floor passed at", rank=Rank.MONEY)
FLOOR_ROOM = _amount(
    "floor_room",
    "Room to the drawdown floor{}",
    names="room, room to the floor, distance to the floor, room to the floor limit",
    loosely="room with open P&L, floor, distance from balance",
)
LOSS_ROOM_AT_STOPS = _amount(
    "loss_room_at_stops",
    "Room at the stops to the daily loss limit",
    names="room at the stops, room today at the stops, "
    "room to the loss limit at the stops, room to the limit at the stops, "
    "distance to the loss limit at the stops",
    loosely="loss limit at the stops",
)
FLOOR_ROOM_AT_STOPS = _amount(
    "floor_room_at_stops",
    "Room at the stops to the drawdown floor{}",
    names="room at the stops, room to the floor at the stops, distance to the floor at the stops",
    loosely="floor at the stops",
)

POSITIONS = Figure("positions", "Open positions", "positions", names="positions, positions open")
SIDE = Figure("position/*/side", "Side")
SIZE = Figure(
    "position/*/quantity",
    "Position",
    "contracts",
    Trait.SIGNED_SIZE | Trait.FACTOR,
    names="position, position size, contracts of a symbol",
    loosely="size, open",
)
OPENED = Figure("position/*/opened_at", "Opened at")
PROTECTION = Figure("position/*/protection", "Protection")
AVERAGE = Figure(
    "position/*/avg_price",
    "Average price",
    "price",
    Trait.ORIGIN,
    names="entry, position, position in a symbol, position entry",
    loosely="bought, sold, position open",
)
POSITION_PNL = _amount(
    "position/*/unrealized_pnl",
    "Unrealised P&L",
    gain,
    names="position P&L, position P&L today, symbol P&L, trade P&L, position unrealised, "
    "symbol unrealised, position unrealised P&L, symbol unrealised P&L",
    loosely="P&L, position, position open",
)
AT_STOP = _amount(
    "position/*/stopped_pnl",
    "P&L at the stop, from entry",
    gain,
    names="risk, position risk, risk from entry, risk at the stop, P&L at the stop, "
    "position P&L at the stop, P&L from entry, position from entry",
    loosely="stop, from entry",
)
PART_AT_STOP = _amount(
    "position/*/covered_pnl",
    "P&L of the part that has a stop, at it",
    gain,
    loosely="risk, P&L at the stop, from entry",
)
RISK = _amount(
    "position/*/risk",
    "At risk from here, of what has a stop",
    names="risk from here, position risk from here, P&L from here, position P&L from here,"
    " P&L at the stop from here, from here",
    loosely="position risk, risk, given back, P&L at the stop",
)
AT_TARGET = _amount(
    "position/*/target_pnl",
    "P&L at the target, from entry",
    gain,
    names="P&L at the target, position P&L at the target, symbol P&L at the target, "
    "P&L at the target from entry",
    loosely="target",
)
POINT_VALUE = _amount(
    "position/*/point_value",
    "One point, for one contract",
    money,
    Trait.FACTOR,
    names="point value, point value per contract",
)
UNCOVERED = Figure(
    "position/*/uncovered", "Size with no stop", "contracts", loosely="contracts with a stop"
)

CONTRACTS_HELD = Figure(
    "contracts_held", "Contracts held, with ten micros as one", "contracts", loosely="contracts"
)
MAX_CONTRACTS = Figure(
    "max_contracts",
    "Most contracts allowed",
    "contracts",
    names="limit of contracts",
    loosely="contracts",
)
FLAT_BY = Figure("flat_by", "To be flat by")

ORDERS = Figure("orders", "Working orders", "orders", names="orders, orders open")
ORDER_KIND = Figure("order/*/kind", "Order")
ORDER_SIZE = Figure(
    "order/*/quantity",
    "{} order's size",
    "contracts",
    names="order size",
    loosely="order, buy, sell, stop, target, limit, size",
)
ORDER_LIMIT = Figure(
    "order/*/price",
    "{} order's limit",
    "price",
    Trait.ORIGIN,
    names="your target, position target, limit order, buy limit, sell limit",
    loosely="target, limit, order, buy, sell, entry order",
)
ORDER_STOP = Figure(
    "order/*/stop_price",
    "{} order's stop",
    "price",
    Trait.ORIGIN,
    names="stop, stop order, buy stop, sell stop",
    loosely="order, stop limit",
)

# These repeat a fact in other words, so they are written with `out.text`, which records nothing.
CONTRACT = Figure("contract", "Symbol")
ORDER_CONTRACT = Figure("order_contract", "Order's symbol")
STOP_PRICE = Figure("stop_price", "Stop", "price")
STOP_SIZE = Figure("stop_size", "Stop's size", "contracts")
TARGET_PRICE = Figure("target_price", "Target", "price")
TARGET_SIZE = Figure("target_size", "Target's size", "contracts")
AT_RISK = Figure("at_risk", "At risk from entry", "money", format=money)
FLOOR_DATE = Figure("floor_date", "Floor typed in for")

COUNTED_TRADES = Figure(
    "day_trades", "Trades, as the source counts", "trades", _DAY, names="trades, closed trades"
)
COUNTED_WIN_RATE = Figure(
    "win_rate",
    "Win rate, as the source counts",
    "fraction",
    _DAY,
    format=_rate,
    names="win rate, win rate of trades",
    loosely="wins",
)
TRIPS = replace(COUNTED_TRADES, id="trips", label="Trades, flat to flat")
WIN_RATE = replace(COUNTED_WIN_RATE, id="trip_win_rate", label="Win rate")
WINS = Figure("wins", "Trades won", "trades", _DAY, names="wins, winning trades")
LOSSES = Figure(
    "losses", "Trades lost", "trades", _DAY, names="losses, losing trades", loosely="trades lost"
)
STREAK = Figure(
    "streak",
    "Current streak",
    "trades",
    _DAY,
    names="streak, streak of wins, streak of losses",
    loosely="loss streak, streak of trades",
)
TRIPS_PNL = _amount(
    "pnl",
    "P&L of closed trades",
    gain,
    _DAY,
    loosely="P&L of trades, realised, trades total, closed trades",
)
PEAK = _amount(
    "peak",
    "Peak of closed trades",
    gain,
    _DAY,
    names="peak, peak P&L, realised peak",
    loosely="P&L high",
)
GIVEN_BACK = _amount(
    "given_back",
    "Given back on closed trades",
    money,
    _DAY,
    names="given back, given back from the peak",
    loosely="given back P&L",
)
ENDED_PNL = _amount(
    "ended_day/pnl",
    "P&L of {}",
    gain,
    _DAY,
    names="prior P&L, prior realised",
    loosely="P&L",
)
ENDED_TRADES = replace(
    COUNTED_TRADES,
    id="ended_day/trades",
    label="Trades of {}",
    names="prior trades",
    loosely="trades",
)
ENDED_WIN_RATE = replace(
    COUNTED_WIN_RATE,
    id="ended_day/win_rate",
    label="Win rate of {}",
    names="prior win rate",
    loosely="win rate",
)
TRIP_SIZE = Figure(
    "trip/*/quantity",
    "Trade {}'s size",
    "contracts",
    _TRIP | Trait.SIGNED_SIZE,
    names="position at a time, size at a time, past position",
    loosely="position trade, position of trades, size of trades, bought at a time, sold at a time",
)
TRIP_MOST_HELD = replace(TRIP_SIZE, id="trip/*/most_held", label="Trade {}'s most held at once")
TRIP_START = Figure("trip/*/opened_at", "Trade {}'s start", "", _DAY)
TRIP_END = Figure("trip/*/closed_at", "Trade {}'s end", "", _DAY)
TRIP_ENTRY = Figure(
    "trip/*/entry_price",
    "Trade {}'s entry",
    "price",
    _TRIP,
    names="entry at a time, position entry at a time, position in a symbol at a time, "
    "entry of trades, position entry of trades, entry of a past position, "
    "past position, past position in a symbol, position in a symbol was at a place, "
    "position was at a place, entry was at a place",
    loosely="position at a place, entry at a place, "
    "trade entry, position trade, position of trades, position was, entry was, "
    "position closed, bought, sold",
)
TRIP_EXIT = Figure(
    "trip/*/exit_price",
    "Trade {}'s exit",
    "price",
    _TRIP,
    names="exit, position exit, position closed, you closed, position ending",
    loosely="trade closed, stop was, stopped trade, position at a time, position of trades, "
    "bought, sold",
)
TRIP_PNL = _amount(
    "trip/*/pnl",
    "Trade {}'s P&L",
    gain,
    _TRIP,
    names="P&L at a time, position P&L at a time, position P&L of trades, "
    "P&L of a past position, past position P&L at exit, position realised P&L, "
    "P&L was at a place, position P&L was at a place",
    loosely="place, P&L at a place, position at a place, "
    "trade, position P&L, symbol P&L, position at a time, position closed, "
    "position of trades, biggest winner, biggest loser, winner, loser, last P&L, "
    "bought, sold",
)

LISTS = (
    Listed(
        "position",
        Rank.POSITIONS,
        "opened",
        "closed",
        "changed",
        {"quantity": "", "avg_price": "average", "protection": ""},
        POSITIONS.id,
        Life(
            records=Listed(
                "trip",
                Rank.POSITIONS,
                "finished trade",
                fields={"quantity": "", "most_held": "at most", "closed_at": "at", "pnl": "P&L"},
                count=TRIPS.id,
            ),
            began="opened_at",
            ended="closed_at",
            result="pnl",
            found="holds",
            lost="no longer reports",
        ),
    ),
    Listed(
        "order",
        Rank.ORDERS,
        "new order",
        "order filled or cancelled",
        "order changed",
        {"kind": "", "quantity": "size", "price": "limit", "stop_price": "stop"},
        ORDERS.id,
    ),
)
