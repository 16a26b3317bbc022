"""A made-up market. Every state says that it is simulated."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from msgspec import structs

from aggregator.bus.publisher import Publisher
from aggregator.demo.chart import bars, chart, price, symbol, with_prior_day
from aggregator.demo.strikes import strikes
from aggregator.markets.hours import closes_at, trading_day
from aggregator.markets.venues import CME
from aggregator.modules import (
    Account,
    Calendar,
    Event,
    Flow,
    Gex,
    Headline,
    News,
    Order,
    Position,
    RoundTrip,
    Trade,
)
from aggregator.modules.fields import State
from aggregator.modules.trades.table import AccountHistory, HistoryDay, TripRow

BASIS = 14.0  # the future's lead over the index
POINT_VALUE, COSTS = 50, 4  # of one contract
BRACKET = 16  # further than the price goes in a quarter of an hour
LEGS = ((1, -160, -145), (-2, -130, -122), (2, -105, -80), (1, -60, -52))  # size, and minutes
FLAT_BALANCES = {"SIM102": 50_812.5, "SIM103": 49_140, "SIM104": 50_000, "SIM105": 51_377.25}


def _minute(now: datetime, offset: int) -> datetime:
    """Whole minutes from the start of the current bar."""
    start = now.replace(minute=now.minute - now.minute % 5, second=0, microsecond=0)
    return start + timedelta(minutes=offset)


def gex(now: datetime) -> Gex:
    return Gex(
        symbol="SPX",
        spot=price(now) - BASIS,
        zero_gamma=5290,
        call_wall=5400,
        put_wall=5250,
        total_gex=1.84e9,
        total_dex=212.5e9,
        put_call_oi_ratio=1.62,
        skew_25d=0.031,
        atm_iv=0.116,
        future_symbol=symbol(now),
        future_price=price(now),
        simulated=True,
    )


def flow(now: datetime) -> Flow:
    expiry = trading_day(now) + timedelta(days=14)
    megas = (
        Trade(
            symbol="SPX", premium=2_440_000, right="put", strike=5250, expiry=expiry, size=800,
            side="buy", at=_minute(now, -12),
        ),
        Trade(
            symbol="SPX", premium=910_000, right="call", strike=5400, expiry=expiry, size=500,
            side="sell", at=_minute(now, -31),
        ),
    )  # fmt: skip
    return Flow(
        symbol="SPX",
        trade_count=500,
        window_start=_minute(now, -45),
        call_premium=18_400_000,
        put_premium=23_900_000,
        buy_premium=19_700_000,
        sell_premium=15_200_000,
        mega_count=len(megas),
        mega_trades=megas,
        biggest_trade=megas[0],
        simulated=True,
    )


def account(now: datetime, began: datetime | None = None) -> Account:
    """The one that is being traded, since before the demo `began`. Its open P&L is not stated."""
    held, day = symbol(now), trading_day(now)
    trades = tuple(_trip(began or now, *leg) for leg in LEGS)
    day_pnl = sum(trade.pnl for trade in trades)
    opened = _minute(now, -10)
    entry = price(opened)
    return Account(
        name="SIM101",
        currency="USD",
        balance=52_000 + day_pnl,
        trading_day=day,
        day_pnl=day_pnl,
        day_trades=len(trades),
        win_rate=sum(trade.pnl > 0 for trade in trades) / len(trades),
        positions=(Position(symbol=held, quantity=2, avg_price=entry, opened_at=opened),),
        orders=(
            Order(symbol=held, side="sell", quantity=2, type="stop", stop_price=entry - BRACKET),
            Order(symbol=held, side="sell", quantity=2, type="limit", price=entry + BRACKET),
        ),
        trades=trades,
        daily_loss_limit=5_000,
        drawdown_floor=46_500,
        drawdown_floor_date=day - timedelta(days=1),
        drawdown=5_000,
        drawdown_trails="intraday",
        drawdown_stops_at=50_000,
        simulated=True,
    )


def history(now: datetime, days: int = 10) -> AccountHistory:
    """That account's earlier days."""
    day, found = trading_day(now), []
    for _ in range(days):
        day = CME.day_before(day)
        trades = [_trip(closes_at(day), *leg) for leg in LEGS]
        pnl, rows = sum(trade.pnl for trade in trades), tuple(map(TripRow.of, trades))
        found.append(HistoryDay(trading_day=day, pnl=pnl, trades=rows))
    return AccountHistory(name="SIM101", currency="USD", days=tuple(found[::-1]), simulated=True)


def _trip(now: datetime, quantity: int, opened: int, closed: int) -> RoundTrip:
    start, end = _minute(now, opened), _minute(now, closed)
    return RoundTrip(
        symbol=symbol(now),
        quantity=quantity,
        opened_at=start,
        closed_at=end,
        entry_price=price(start),
        exit_price=price(end),
        pnl=(price(end) - price(start)) * quantity * POINT_VALUE - abs(quantity) * COSTS,
    )


def flat_accounts(now: datetime) -> dict[str, Account]:
    """By key. They have not traded today."""
    idle = Account(
        currency="USD", trading_day=trading_day(now), day_pnl=0, day_trades=0, positions=(),
        orders=(), trades=(), daily_loss_limit=1_000, drawdown_floor=48_000,
        simulated=True,
    )  # fmt: skip
    return {
        name: structs.replace(idle, name=name, balance=balance)
        for name, balance in FLAT_BALANCES.items()
    }


def troubled_accounts(now: datetime, began: datetime) -> dict[str, Account]:
    """By key. Each has something that needs attention."""
    held, idle, opened = symbol(now), flat_accounts(now)["SIM104"], _minute(now, -5)
    short = Position(symbol=held, quantity=-3, avg_price=price(opened), opened_at=opened)
    entry = price(_minute(began, -20))
    lost = structs.replace(
        _trip(began, 1, -20, -15), exit_price=entry - BRACKET, pnl=-BRACKET * POINT_VALUE - COSTS
    )
    target = Order(symbol=held, side="sell", quantity=1, type="limit", price=entry + BRACKET)
    return {
        "SIM106": structs.replace(
            idle, name="SIM106", positions=(short,), max_contracts=2, daily_loss_limit=5_000,
            drawdown_floor=45_000,
        ),
        "SIM107": structs.replace(
            idle, name="SIM107", balance=50_000 + lost.pnl, day_pnl=lost.pnl, day_trades=1,
            trades=(lost,), orders=(structs.replace(target, is_left_over=True),),
        ),
    }  # fmt: skip


def other_accounts(now: datetime, began: datetime | None = None) -> dict[str, Account]:
    return flat_accounts(now) | troubled_accounts(now, began or now)


def news(now: datetime) -> News:
    titles = (
        "Index futures hold their range ahead of inflation data",
        "Ten-year yield eases after a strong auction",
        "Crude slips as inventories build for a third week",
        "Chipmakers lead early gains",
        "Dollar steady against the euro and the yen",
        "Gold pulls back from a one-month high",
    )
    headlines = tuple(
        Headline(title=title, published_at=_minute(now, -4 - 9 * index), source="Demo Wire")
        for index, title in enumerate(titles)
    )
    return News(headlines=headlines, simulated=True)


def calendar(now: datetime) -> Calendar:
    def event(minutes: int, title: str, **fields: Any) -> Event:
        return Event(title=title, at=_minute(now, minutes), currency="USD", **fields)

    events = (
        event(-45, "Jobless Claims", impact="high", forecast="220K", previous="218K"),
        event(30, "CPI m/m", impact="high", forecast="0.3%", previous="0.4%"),
        event(30, "Core CPI m/m", impact="high", forecast="0.2%", previous="0.3%"),
        event(120, "Consumer Sentiment", impact="medium", forecast="71.5", previous="70.9"),
        event(150, "Crude Oil Inventories", impact="medium", previous="2.1M"),
        event(300, "30-Year Bond Auction", impact="medium"),
        event(360, "FOMC Minutes", impact="high"),
    )
    return Calendar(events=events, simulated=True)


SIMULATED: dict[str, Callable[[datetime], State]] = {
    state.__name__: state for state in (chart, gex, flow, account, news, calendar)
}


def simulate(module: str, updates: str) -> None:
    with Publisher(updates, key_file="") as bus:
        tabled = began = None
        while True:
            now = datetime.now(UTC)
            if (minute := now.replace(second=0, microsecond=0)) != tabled:
                if module == "chart":
                    bus.publish(with_prior_day(bars(now)))
                elif module == "gex":
                    bus.publish(strikes(gex(minute), minute))
                tabled = minute
            if module != "account":
                bus.publish(SIMULATED[module](now))
            else:
                if began is None or trading_day(began) != trading_day(now):
                    bus.publish(history(began := now))
                bus.publish(account(now, began))  # a closed trade must not move with the clock
                for key, state in other_accounts(now, began).items():
                    bus.publish(state, key=key)
            time.sleep(1)
