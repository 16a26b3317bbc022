"""A live account's day and the one before it, from whatever fills its platform lists."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, timedelta
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from msgspec import structs

from aggregator.feeds.account.fifo import DUST, Fill
from aggregator.feeds.account.ledger import Day
from aggregator.feeds.run.inputs import significant
from aggregator.markets.hours import trading_day_ends
from aggregator.markets.venues import CME, Market, futures_market
from aggregator.modules.account.state import Account, DayLow, EndedDay, Position

LAST_HOUR = timedelta(hours=1)  # of a trading day, in which its market is shut
F = TypeVar("F", bound=Fill)


class Days(NamedTuple, Generic[F]):
    now: datetime
    day: date
    ends_at: datetime
    day_before: date
    today: list[F]
    ended: list[F]  # of the day that ended
    older: list[F]

    def dated(self, account: Account) -> Account:
        ends_at = None if self.ends_at == trading_day_ends(self.now) else self.ends_at
        return structs.replace(account, trading_day=self.day, day_ends_at=ends_at)

    def ended_day(self, figures: Account) -> EndedDay | None:
        """`figures` are those of the `ended` fills."""
        if self.today or not self.ended:
            return None
        return _result(structs.replace(figures, trading_day=self.ended[-1].trading_day))


def days_of(
    fills: Iterable[F],
    now: datetime,
    usual: Market = CME,
    market_of: Callable[[str], Market] = futures_market,
) -> Days[F]:
    """Each fill gets its own market's trade date. One of a later day is left out."""
    today, earlier, days = [], [], {}
    for fill in sorted(fills, key=attrgetter("at")):
        market = market_of(fill.symbol)
        on, current = market.trade_date(fill.at), market.trade_date(now)
        if on == current:
            today.append(fill)
            days[on] = market
        elif on < current:
            earlier.append(structs.replace(fill, trading_day=on))
    # Where products' days differ, as on some Good Fridays, the account's is the first to end.
    day = min(days, default=usual.trade_date(now))
    today = [structs.replace(fill, trading_day=day) for fill in today]
    day_before = usual.day_before(usual.trade_date(now))
    last = max([day_before, *(fill.trading_day or day_before for fill in earlier)])
    ended = [fill for fill in earlier if fill.trading_day == last]
    older = [fill for fill in earlier if fill.trading_day != last]
    return Days(now, day, days.get(day, usual).day_ends(day), day_before, today, ended, older)


class EndedDays:
    """Keeps each account's result from its day's last hour, since a platform may then forget it."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[EndedDay, set[datetime]]] = {}  # with its fills' times

    def keep(self, name: str, days: Days[F], figures: Account) -> None:
        """`figures` are today's, and known to be whole."""
        if days.today and days.ends_at - days.now <= LAST_HOUR and (result := _result(figures)):
            self._kept[name] = result, {fill.at for fill in days.today}

    def of(self, name: str, days: Days[F]) -> EndedDay | None:
        if name not in self._kept:
            return None
        result, times = self._kept[name]
        if any(fill.at not in times for fill in days.today or days.ended):  # it has traded since
            del self._kept[name]
            return None
        return result if days.day_before <= result.trading_day < days.day else None


def _result(day: Account) -> EndedDay | None:
    if day.trading_day is None or day.day_pnl is None:
        return None
    return EndedDay(
        trading_day=day.trading_day, pnl=day.day_pnl, trades=day.day_trades, win_rate=day.win_rate
    )


def held_before(fills: Iterable[Fill], held: Iterable[Position]) -> dict[str, float]:
    """By symbol, what was open before these fills. `held` is what is open after them."""
    before: defaultdict[str, float] = defaultdict(float)
    for position in held:
        before[position.symbol] += position.quantity
    for fill in fills:
        before[fill.symbol] -= fill.quantity
    return {symbol: significant(size, 12) for symbol, size in before.items() if abs(size) > DUST}


def carried(
    today: Sequence[Fill], held: Sequence[Position], value_of: Callable[[str], float | None]
) -> tuple[Position, ...]:
    """What was held as the day began. A fill's `pnl` is gross here, and `value_of` a point's."""
    now, found = {position.symbol: position for position in held}, []
    for symbol, quantity in held_before(today, held).items():
        position = now.get(symbol) or Position(symbol=symbol, quantity=0, avg_price=0)
        own, value = [fill for fill in today if fill.symbol == symbol], value_of(symbol)
        entry = _entry(quantity, own, position, value) if own else position.avg_price
        found.append(Position(symbol=symbol, quantity=quantity, avg_price=entry, point_value=value))
    return tuple(found)


def _entry(quantity: float, fills: list[Fill], now: Position, value: float | None) -> float | None:
    """However fills are paired, what is held cost what was paid for it, plus what was realised."""
    if not value or now.avg_price is None or any(fill.pnl is None for fill in fills):
        return None
    paid = sum(fill.quantity * fill.price + (fill.pnl or 0) / value for fill in fills)
    return significant((now.quantity * now.avg_price - paid) / quantity, 9)


def day_lows(today: Iterable[Fill]) -> tuple[DayLow, ...]:
    """Of fills that state their gross `pnl`."""
    day = Day(date.min)
    for fill in today:
        day.add([fill.pnl or 0], fill.fee, fill.at)
    return day.lows()
