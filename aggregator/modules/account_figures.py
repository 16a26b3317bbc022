"""An account's figures."""

from collections.abc import Callable
from dataclasses import replace

from aggregator.modules.exposure import total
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
    names: str,
    format: Callable[[float], str] = money,
    traits: Trait = Trait.NONE,
    rank: Rank | None = None,
) -> Figure:
    return Figure(name, label, "money", traits, names=names, format=format, rank=rank)


def _sum(part: Figure, names: str) -> Figure:
    traits = part.traits & _DAY
    return Figure(
        f"sum/{part.id}",
        f"Sum: {part.label}",
        "money",
        traits,
        names=names,
        format=part.format,
        sum_of=part,
    )


_DAY = Trait.ENDS_WITH_SESSION
_PNL = Trait.RUNNING | Trait.ORIGIN
_TRIP = _DAY | Trait.DETAIL | Trait.QUOTED_TOGETHER

NAME = Figure("name", "Account", "", Trait.SUBJECT)
TRADING_DAY = Figure("trading_day", "Trading day", "", Trait.PERIOD)
BALANCE = _amount("balance", "Balance", "balance | ~account", money, Trait.RUNNING, Rank.OTHER)
DAY_PNL = _amount(
    "day_pnl",
    "Day P&L",
    "pnl | realised | moved session | ~moved | ~session ; pnl realised",
    gain,
    _PNL | _DAY,
    Rank.MONEY,
)
OPEN_PNL = Figure(
    "open_pnl",
    "Unrealised P&L",
    "money",
    _PNL,
    rank=Rank.MONEY,
    format=gain,
    sums_over="position/*/quantity",
    names="pnl unrealised | unrealised | pnl open | ~pnl position | ~moved position | ~pnl total"
    " | ~open ; pnl open",
)
DAY_AND_OPEN = _amount(
    "day_and_open_pnl",
    "Day P&L plus open P&L",
    "pnl realised unrealised | ~pnl total | ~pnl unrealised session | ~pnl session"
    " | ~moved session | ~total ; pnl open",
    gain,
)
STOPPED = _amount(
    "stopped_pnl",
    "P&L if every stop fills",
    "~pnl stop | ~risk | ~stop ; pnl risk stop from_entry",
    gain,
)
SUM_BALANCE = _sum(BALANCE, "balance total | ~balance")
SUM_DAY_PNL = _sum(DAY_PNL, "pnl total | ~realised total | ~moved total ; pnl realised")
SUM_OPEN_PNL = _sum(
    OPEN_PNL, "pnl unrealised total | ~unrealised total | ~open total | ~unrealised ; pnl"
)

LOSS_LIMIT = _amount(
    "daily_loss_limit", "Daily loss limit", "loss_limit | ~limit ; limit", rank=Rank.OTHER
)
FLOOR = _amount("drawdown_floor", "Drawdown floor{}", "floor ; limit", rank=Rank.OTHER)
ALLOWANCE = _amount("drawdown", "Drawdown allowance", "floor size | floor total")
FLOOR_STOPS_AT = _amount("drawdown_stops_at", "Floor stops trailing at", "floor high")
FLOOR_AT_OPEN = _amount("floor_at_open", "Floor when the day began{}", "floor open session")
LOSS_ROOM = _amount(
    "loss_room",
    "Room to the daily loss limit",
    "room loss_limit | room limit | ~room | ~loss_limit distance ; pnl unrealised distance",
)
LOSS_ROOM_FROM_CLOSE = _amount(
    "loss_room_from_close",
    "Room to the daily loss limit, with a carried position counted from the prior close",
    "~room loss_limit | ~room limit | ~room ; pnl unrealised distance prior close stop",
)
LOSS_ROOM_FROM_CLOSE_AT_STOPS = replace(
    LOSS_ROOM_FROM_CLOSE,
    id="loss_room_from_close_at_stops",
    label=f"{LOSS_ROOM_FROM_CLOSE.label}, at the stops",
)
LOSS_LIMIT_PASSED = Figure("loss_limit_passed_at", "Daily loss limit passed at", rank=Rank.MONEY)
FLOOR_PASSED = Figure("floor_passed_at", "Drawdown floor passed at", rank=Rank.MONEY)
FLOOR_ROOM = _amount(
    "floor_room",
    "Room to the drawdown floor{}",
    "room floor | ~room | ~floor distance ; pnl unrealised distance balance",
)
LOSS_ROOM_AT_STOPS = _amount(
    "loss_room_at_stops",
    "Room at the stops to the daily loss limit",
    "room loss_limit stop | ~room stop | ~loss_limit stop ; limit",
)
FLOOR_ROOM_AT_STOPS = _amount(
    "floor_room_at_stops",
    "Room at the stops to the drawdown floor{}",
    "room floor stop | ~room stop | ~floor stop",
)

POSITIONS = Figure("positions", "Open positions", "positions", names="~position several ; open")
SIDE = Figure("position/*/side", "Side")
SIZE = Figure(
    "position/*/quantity",
    "Position",
    "contracts",
    Trait.SIGNED_SIZE,
    names="position | ~size | ~contracts symboled ; size open",
)
OPENED = Figure("position/*/opened_at", "Opened at")
PROTECTION = Figure("position/*/protection", "Protection")
AVERAGE = Figure(
    "position/*/avg_price", "Average price", "price", names="entry | ~position ; buy sell open"
)
POSITION_PNL = _amount(
    "position/*/unrealized_pnl",
    "Unrealised P&L",
    "pnl symboled | pnl unrealised symboled | unrealised symboled | moved symboled | pnl position"
    " | ~unrealised | ~position | ~pnl open ; pnl unrealised open !total",
    gain,
)
AT_STOP = _amount(
    "position/*/stopped_pnl",
    "P&L at the stop, from entry",
    "risk from_entry | pnl stop from_entry | ~risk | ~pnl stop | ~stop | ~from_entry"
    " ; pnl stop entry",
    gain,
)
PART_AT_STOP = _amount(
    "position/*/covered_pnl",
    "P&L of the part that has a stop, at it",
    "risk from_entry | ~risk | ~pnl stop | ~from_entry ; pnl stop entry",
    gain,
)
RISK = _amount(
    "position/*/risk",
    "At risk from here, of what has a stop",
    "risk from_here | pnl from_here | ~from_here | ~risk | ~given_back ; stop pnl",
)
AT_TARGET = _amount(
    "position/*/target_pnl",
    "P&L at the target, from entry",
    "~pnl target | ~target ; pnl from_entry",
    gain,
)
POINT_VALUE = _amount("position/*/point_value", "One point, for one contract", "point_value ; each")
UNCOVERED = Figure(
    "position/*/uncovered", "Size with no stop", "contracts", names="~stop contracts"
)

CONTRACTS_HELD = Figure(
    "contracts_held", "Contracts held, with ten micros as one", "contracts", names="~contracts"
)
MAX_CONTRACTS = Figure(
    "max_contracts", "Most contracts allowed", "contracts", names="~limit contracts | ~contracts"
)
FLAT_BY = Figure("flat_by", "To be flat by")

ORDERS = Figure("orders", "Working orders", "orders", names="~order several ; open")
ORDER_KIND = Figure("order/*/kind", "Order")
ORDER_SIZE = Figure(
    "order/*/quantity",
    "{} order's size",
    "contracts",
    names="~order | ~buy | ~sell | ~stop | ~target | ~size ; stop target limit size",
)
ORDER_LIMIT = Figure(
    "order/*/price",
    "{} order's limit",
    "price",
    names="target yours | target position | limit order | ~target | ~limit | ~order | ~buy | ~sell"
    " ; limit target entry",
)
ORDER_STOP = Figure("order/*/stop_price", "{} order's stop", "price", names="stop | ~order ; limit")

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
    "day_trades", "Trades, as the source counts", "trades", _DAY, names="trades ; close"
)
COUNTED_WIN_RATE = Figure(
    "win_rate",
    "Win rate, as the source counts",
    "fraction",
    _DAY,
    format=_rate,
    names="win_rate | ~wins ; trades",
)
TRIPS = replace(COUNTED_TRADES, id="trips", label="Trades, flat to flat")
WIN_RATE = replace(
    COUNTED_WIN_RATE, id="trip_win_rate", label="Win rate", names="win_rate ; trades"
)
WINS = Figure("wins", "Trades won", "trades", _DAY, names="wins ; trades")
LOSSES = Figure("losses", "Trades lost", "trades", _DAY, names="losses | ~pnl trades ; trades")
STREAK = Figure("streak", "Current streak", "trades", _DAY, names="streak ; wins losses pnl trades")
TRIPS_PNL = _amount(
    "pnl",
    "P&L of closed trades",
    "~pnl trades | ~realised | ~trades total ; pnl realised trades",
    gain,
    _DAY,
)
PEAK = _amount("peak", "Peak of closed trades", "peak | ~high pnl ; pnl realised", gain, _DAY)
GIVEN_BACK = _amount(
    "given_back", "Given back on closed trades", "given_back ; peak pnl", money, _DAY
)
ENDED_PNL = _amount(
    "ended_day/pnl",
    "P&L of {}",
    "pnl prior | realised prior | ~pnl session ; pnl realised",
    gain,
    _DAY,
)
ENDED_TRADES = replace(
    COUNTED_TRADES, id="ended_day/trades", label="Trades of {}", names="trades prior | ~trades"
)
ENDED_WIN_RATE = replace(
    COUNTED_WIN_RATE, id="ended_day/win_rate", label="Win rate of {}", names="~win_rate ; prior"
)
TRIP_SIZE = Figure(
    "trip/*/quantity",
    "Trade {}'s size",
    "contracts",
    _TRIP | Trait.SIGNED_SIZE,
    names="~position timed | ~size timed | ~position trade ; size buy sell",
)
TRIP_MOST_HELD = replace(TRIP_SIZE, id="trip/*/most_held", label="Trade {}'s most held at once")
TRIP_START = Figure("trip/*/opened_at", "Trade {}'s start", "", _DAY)
TRIP_END = Figure("trip/*/closed_at", "Trade {}'s end", "", _DAY)
TRIP_ENTRY = Figure(
    "trip/*/entry_price",
    "Trade {}'s entry",
    "price",
    _TRIP,
    names="entry timed | ~entry trade | ~position timed ; buy sell",
)
TRIP_EXIT = Figure(
    "trip/*/exit_price",
    "Trade {}'s exit",
    "price",
    _TRIP,
    names="exit | ~close trade | ~stop trade ; buy sell",
)
TRIP_PNL = _amount(
    "trip/*/pnl",
    "Trade {}'s P&L",
    "pnl timed | ~pnl trade | ~trade | ~position timed | ~wins | ~losses"
    " ; pnl buy sell biggest last wins losses realised !total",
    gain,
    _TRIP,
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
