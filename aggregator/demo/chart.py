"""A made-up chart. All its figures are counted from one made-up tape, so they agree."""

import functools
import math
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

from msgspec import structs

from aggregator.markets.hours import DAY, NEW_YORK, STOCKS_OPEN, closes_at
from aggregator.markets.venues import CME
from aggregator.modules import Bar, Chart, Footprint, OpeningRange, PriceVolume, Print, Shape, Step
from aggregator.modules.bars.table import Bars, Row, SessionBars, columns
from aggregator.modules.chart import MAX_BARS
from aggregator.modules.shape import MAX_FOOTPRINT_PRICES, MAX_PRINTS, MAX_STEPS

TRADE_S = 5  # between two trades
BAR_S = 300
HALF_HOUR_S = 1800
EARLY_S = 3 * 3600  # of trading before the cash open, and of past prices


class _Trade(NamedTuple):
    second: int
    price: float
    size: int
    side: Literal["buy", "sell"]


def price(at: datetime) -> float:
    """A function of the time alone, so that separate processes agree on it."""
    return _price(int(at.timestamp()) // TRADE_S * TRADE_S)


def symbol(now: datetime) -> str:
    """The front month, which changes eight days before the quarter's third Friday."""
    today = now.astimezone(NEW_YORK).date()
    for month, code in zip((3, 6, 9, 12), "HMUZ", strict=True):
        fifteenth = date(today.year, month, 15)
        if today < fifteenth + timedelta(days=(4 - fifteenth.weekday()) % 7 - 8):
            return f"ES{code}{today.year % 10}"
    return f"ESH{(today.year + 1) % 10}"


def chart(now: datetime) -> Chart:
    """This market never shuts: a session runs on until the next day's cash open."""
    second, cash_open = int(now.timestamp()), _last_cash_open(now)
    starts = range(cash_open - EARLY_S, second + 1, BAR_S)
    tape = _tape(cash_open, second)
    session, shape = _bar(tape), _shape(tape, cash_open)
    turnover = sum(trade.price * trade.size for trade in tape)
    minutes = (
        _between(tape, at, at + 60) for at in range(second // 60 * 60 - EARLY_S, second + 1, 60)
    )
    val, vah = _value_area(tape)
    return Chart(
        symbol=symbol(now),
        timeframe="5m",
        last_price=session.close,
        session_start=session.at,
        session_open=session.open,
        session_high=session.high,
        session_low=session.low,
        vwap=round(turnover / (session.volume or 1), 2),
        volume=session.volume,
        delta=session.delta,
        poc=shape.path[-1].poc if shape.path else None,
        vah=vah,
        val=val,
        levels={"Prior day high": 5352.5, "Prior day low": 5301.25},
        prior_day_hours="whole",
        bars=tuple(_bar(_between(tape, start, start + BAR_S)) for start in starts[-MAX_BARS:]),
        past_prices={minute[-1].second: minute[-1].price for minute in minutes},
        shape=shape,
        simulated=True,
    )


def bars(now: datetime) -> Bars:
    """The chart's table, as it was when this minute began."""
    second, cash_open = int(now.timestamp()) // 60 * 60, _last_cash_open(now)
    tape, opens = _tape(cash_open, second), _time(cash_open - EARLY_S)
    starts = range(cash_open - EARLY_S, second + 1, 60)
    session = SessionBars(
        day=_time(cash_open).astimezone(NEW_YORK).date(),
        opens=opens,
        closes=(_time(cash_open).astimezone(NEW_YORK) + DAY).astimezone(UTC),
        covered=((opens, _time(second)),),
        **columns([_row(_between(tape, start, start + 60)) for start in starts], opens),
    )
    return Bars(symbol=symbol(now), sessions=(session,), simulated=True)


def with_prior_day(table: Bars) -> Bars:
    """So that there is an earlier day to review."""
    prior = _ended_session(CME.day_before(table.sessions[0].day))
    return structs.replace(table, sessions=(prior, *table.sessions))


@functools.lru_cache(1)
def _ended_session(day: date) -> SessionBars:
    cash_open = int(datetime.combine(day, STOCKS_OPEN, NEW_YORK).timestamp())
    opens, closes = _time(cash_open - EARLY_S), closes_at(day)
    starts = range(cash_open - EARLY_S, int(closes.timestamp()), 60)
    tape = _tape(cash_open, starts.stop - 1)
    rows = [_row(_between(tape, start, start + 60)) for start in starts]
    return SessionBars(
        day=day, opens=opens, closes=closes, covered=((opens, closes),), **columns(rows, opens)
    )


def _tape(cash_open: int, second: int) -> list[_Trade]:
    starts = range(cash_open - EARLY_S, second + 1, BAR_S)
    return [trade for start in starts for trade in _trades(start) if trade.second <= second]


def _value_area(tape: list[_Trade]) -> tuple[float, float]:
    """From the busiest price outwards, to 70% of the volume. The feeds' own needs an extra."""
    volumes: Counter[float] = Counter()
    for trade in tape:
        volumes[trade.price] += trade.size
    low = high = volumes.most_common(1)[0][0]
    left = 0.7 * volumes.total() - volumes[low]
    while left > 0:
        below = max((it for it in volumes if it < low), default=None)
        above = min((it for it in volumes if it > high), default=None)
        added = max(filter(None, (above, below)), key=volumes.__getitem__)
        low, high, left = min(low, added), max(high, added), left - volumes[added]
    return low, high


def _row(trades: list[_Trade]) -> Row:
    bar, start = _bar(trades), trades[0].second
    return Row(
        *(start, start + 60, bar.open, bar.high, bar.low, bar.close, bar.volume, bar.delta),
        turnover=sum(trade.price * trade.size for trade in trades),
        high_at=next(trade.second for trade in trades if trade.price == bar.high),
        low_at=next(trade.second for trade in trades if trade.price == bar.low),
    )


def _price(second: int) -> float:
    minutes = second / 60
    swing = 9 * math.sin(minutes / 17) + 3 * math.sin(minutes / 2.3) + math.sin(minutes * 5)
    return round((5335 + swing) * 4) / 4


@functools.lru_cache(512)  # more bars than a session has
def _trades(start: int) -> tuple[_Trade, ...]:
    """One bar's. A trade that lifts the price is more often a buy."""
    chance, trades = random.Random(start), []
    for second in range(start, start + BAR_S, TRADE_S):
        paid, size = _price(second), 10 + round(chance.expovariate(1 / 50))
        is_buy = chance.random() < 0.5 + (paid - _price(second - TRADE_S)) / 3
        trades.append(_Trade(second, paid, size, "buy" if is_buy else "sell"))
    return tuple(trades)


def _last_cash_open(now: datetime) -> int:
    local = now.astimezone(NEW_YORK)
    day = local.date() - DAY if local.time() < STOCKS_OPEN else local.date()
    return int(datetime.combine(day, STOCKS_OPEN, NEW_YORK).timestamp())


def _between(tape: list[_Trade], start: int, end: int) -> list[_Trade]:
    return tape[(start - tape[0].second) // TRADE_S : (end - tape[0].second) // TRADE_S]


def _time(second: int) -> datetime:
    return datetime.fromtimestamp(second, UTC)


def _bar(trades: Sequence[_Trade]) -> Bar:
    prices = [trade.price for trade in trades]
    return Bar(
        at=_time(trades[0].second),
        open=prices[0],
        high=max(prices),
        low=min(prices),
        close=prices[-1],
        volume=sum(trade.size for trade in trades),
        delta=sum(trade.size if trade.side == "buy" else -trade.size for trade in trades),
    )


def _shape(tape: list[_Trade], cash_open: int) -> Shape:
    last, range_ends = tape[-1], cash_open + HALF_HOUR_S
    opening = _bar(_between(tape, cash_open, range_ends))
    near = sorted({trade.price for trade in tape}, key=lambda it: (abs(it - last.price), -it))
    prices = sorted(near[:MAX_FOOTPRINT_PRICES], reverse=True)
    recent = _between(tape, last.second // 60 * 60 - BAR_S, last.second + TRADE_S)
    return Shape(
        high_at=_time(max(tape, key=lambda trade: trade.price).second),
        low_at=_time(min(tape, key=lambda trade: trade.price).second),
        cash_open=opening.open,
        opening_range=OpeningRange(
            start=opening.at,
            end=_time(range_ends),
            high=opening.high,
            low=opening.low,
            is_forming=last.second < range_ends or None,
        ),
        path=tuple(_path(tape, cash_open)),
        footprint=_footprint(tape, prices),
        recent_footprint=_footprint(recent, prices),
        largest_prints=tuple(
            Print(at=_time(trade.second), price=trade.price, size=trade.size, side=trade.side)
            for trade in sorted(tape, key=lambda trade: -trade.size)[:MAX_PRINTS]
        ),
    )


def _path(tape: list[_Trade], cash_open: int) -> Iterator[Step]:
    end = tape[-1].second + TRADE_S
    width = HALF_HOUR_S * math.ceil((end - cash_open) / HALF_HOUR_S / (MAX_STEPS - 1))
    starts = [tape[0].second, *range(cash_open, end, width)]
    volumes: Counter[float] = Counter()
    delta = 0.0
    for start, until in zip(starts, [*starts[1:], end], strict=True):
        trades = _between(tape, start, until)
        for trade in trades:
            volumes[trade.price] += trade.size
        bar, poc = _bar(trades), volumes.most_common(1)[0][0]
        delta += bar.delta or 0
        yield Step(at=bar.at, high=bar.high, low=bar.low, close=bar.close, poc=poc, delta=delta)


def _footprint(trades: list[_Trade], prices: list[float]) -> Footprint:
    volumes: Counter[tuple[float, str]] = Counter()
    for trade in trades:
        if prices[-1] <= trade.price <= prices[0]:
            volumes[trade.price, trade.side] += trade.size
    rows = (
        PriceVolume(price=each, at_bid=volumes[each, "sell"], at_ask=volumes[each, "buy"])
        for each in prices
    )
    return Footprint(since=_time(trades[0].second), prices=tuple(rows))
