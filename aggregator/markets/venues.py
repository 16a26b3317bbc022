"""Whose hours a symbol keeps, and how those hours divide time into sessions."""

import functools
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from typing import Literal, NamedTuple

from aggregator.markets import hours
from aggregator.markets.contracts import CME_EXCHANGES, product, split_exchange
from aggregator.markets.hours import CHICAGO, DAY, NEW_YORK, Span
from aggregator.markets.products import PRODUCTS


class Stretch(NamedTuple):
    """Time in which a market trades for one trade date, on one side of regular hours."""

    start: datetime
    end: datetime
    day: date
    part: Literal["early", "regular", "late"]
    opened: datetime  # when the market last opened


class Market(NamedTuple):
    description: str
    hours: Callable[[date], Span | None]  # the trading that ends on a calendar day
    is_trade_date: Callable[[date], bool]
    is_of_stocks: bool = False
    starts_by: time | None = None  # New York's clock, where data that is whole may begin late

    def stretch(self, at: datetime) -> Stretch:
        """The one that holds a moment or, while the market is shut, the next."""
        day = at.astimezone(NEW_YORK).date() - DAY
        while not ((span := self.hours(day)) and at < span[1]):
            day += DAY
        opens, closes = span
        while not self.is_trade_date(day):
            day += DAY
        first, last = regular_hours(day)
        if max(at, opens) < first:
            return Stretch(opens, min(first, closes), day, "early", opens)
        if at < last:
            return Stretch(first, last, day, "regular", opens)
        return Stretch(last, closes, day, "late", opens)

    def trade_date(self, at: datetime) -> date:
        if self.is_of_stocks:
            return at.astimezone(NEW_YORK).date()
        return hours.trading_day(at, self.is_trade_date)

    def day_ends(self, day: date) -> datetime:
        """When `trade_date` leaves that day."""
        if self.is_of_stocks:
            return datetime.combine(day + DAY, time(), NEW_YORK)
        return datetime.combine(day, hours.CME_OPEN, CHICAGO)

    def day_before(self, day: date) -> date:
        day -= DAY
        while not self.is_trade_date(day):
            day -= DAY
        return day

    def session(self, day: date) -> Span:
        """A trade date's first open and last close, with any holiday's short session."""
        before = self.day_before(day)
        days = (before + DAY * (n + 1) for n in range((day - before).days))
        spans = [span for each in days if (span := self.hours(each))]
        return spans[0][0], spans[-1][1]

    def due(self, day: date) -> datetime:
        """By when a whole session's data has begun."""
        if self.starts_by is None:
            return self.session(day)[0]
        on = day - DAY * (self.starts_by > hours.STOCKS_CLOSE)
        return datetime.combine(on, self.starts_by, NEW_YORK)


def regular_hours(day: date) -> Span:
    return datetime.combine(day, hours.STOCKS_OPEN, NEW_YORK), hours.closes_at(day)


def _cme_hours(day: date, close: time = hours.CME_CLOSE) -> Span | None:
    """To the usual close on a short day too, since each product stops at its own hour then."""
    span = hours.cme_hours(day)
    return (span[0], datetime.combine(day, close, CHICAGO)) if span else None


def _extended_hours(day: date) -> Span | None:
    close = hours.stock_market_close(day)
    return (datetime.combine(day, time(4), NEW_YORK), close + timedelta(hours=4)) if close else None


CME = Market("CME's hours (from 17:00 Chicago)", _cme_hours, hours.is_trade_date)
RATES_AND_CURRENCIES = CME._replace(
    is_trade_date=lambda day: hours.is_trade_date(day) or hours.is_jobs_friday(day)
)
COMMODITIES = CME._replace(hours=lambda day: None if hours.is_jobs_friday(day) else _cme_hours(day))
_OF_GROUP = {
    "rates": RATES_AND_CURRENCIES,
    "currencies": RATES_AND_CURRENCIES,
    "energy": COMMODITIES,
    "metals": COMMODITIES,
    "grains": COMMODITIES._replace(starts_by=time(20)),
    "livestock": COMMODITIES._replace(starts_by=hours.STOCKS_OPEN),
}
UNKNOWN_FUTURES = CME._replace(hours=functools.partial(_cme_hours, close=hours.CME_OPEN))
STOCKS = Market(
    "US stock hours (04:00-20:00 New York)",
    _extended_hours,
    lambda day: hours.stock_market_close(day) is not None,
    is_of_stocks=True,
    starts_by=hours.STOCKS_OPEN,  # most exports hold regular hours only
)

# As TradingView names exchanges, and as Databento's datasets begin.
_STOCK_EXCHANGES = re.compile(
    r"(NASDAQ|NYSE|AMEX|ARCA|BATS|SP|XNAS|XNYS|XASE|ARCX|IEXG|EQUS|DBEQ"
    r"|ISLAND|IEX|OTC|XBOS|XPSX|XCHI|XCIS|BATY|EDGA|EDGX|MEMX|EPRL)(?![A-Z])"
)
# Routers, currency dealers and makers of indexes, whose names say nothing of a symbol's hours.
_NO_EXCHANGES = re.compile(r"SMART|IDEALPRO|FX|FOREX|OANDA|PEPPERSTONE|SAXO|CAPITALCOM|TVC|CBOE|DJ")
_CRYPTO_EXCHANGES = re.compile(r"BINANCE|COINBASE|BITSTAMP|BITFINEX|BYBIT|KRAKEN|OKX|CRYPTO")
_CRYPTO_PAIR = re.compile(r"(\w+[-/]?(USD[TC]|PERP)|(BTC|XBT|ETH|SOL|XRP)[-/]?(USD|EUR))(\.P)?")
_TICKER = re.compile(r"[$^]?[A-Z]{1,5}([-./][A-Z])?")
CME_CRYPTO = ("BTC", "MBT", "ETH", "MET")  # their data shows whether they trade on weekends
ALSO_STOCKS = ("BTC", "CL", "EMD", "ETH", "HE", "HG", "KE", "MCD", "MET", "NG", "PL", "ZM", "ZS")
# Charts take these for futures, but an account or a chain is as likely to hold the stock or fund.
SHARED_NAMES = (*ALSO_STOCKS, "ES", "GF", "LE", "MGC", "SI", "SIL")
# Far above the stock's price, and far below the future's.
_BETWEEN = {
    "ES": 600,
    "MGC": 600,
    "EMD": 200,
    "BTC": 1000,
    "ETH": 300,
    "PL": 300,
    "GF": 50,
    "LE": 60,
}


@functools.lru_cache(4096)
def root(symbol: str) -> str:
    """The product, also of Databento's ES.v.0 and Yahoo's ES=F."""
    return product(re.sub(r"(?i)\.[cnv]\.\d+$|=F$", "", symbol))


def futures_market(symbol: str) -> Market:
    """For a symbol that is known to be a CME future."""
    known = PRODUCTS.get(root(symbol))
    return _OF_GROUP.get(known.group, CME) if known else CME


def is_the_stock(symbol: str, price: float | None) -> bool | None:
    """Of a name that a stock and a future share, None where its price does not tell which."""
    if (name := symbol.strip().upper()) not in SHARED_NAMES:
        return False
    return price < _BETWEEN[name] if price and name in _BETWEEN else None


def is_crypto(symbol: str, exchange: str = "") -> bool:
    named, symbol = split_exchange(symbol.strip().upper())
    return bool(_CRYPTO_EXCHANGES.match(exchange or named) or _CRYPTO_PAIR.fullmatch(symbol))


def markets_of(symbol: str, exchange: str = "") -> tuple[Market | None, ...]:
    """The markets that a symbol may be in, narrowest hours first.

    None is one that never shuts, or whose hours we do not have.
    """
    named, symbol = split_exchange(symbol.strip().upper())
    exchange, name = exchange.upper() or named, root(symbol)
    futures = futures_market(symbol)
    if _STOCK_EXCHANGES.match(exchange):
        return (STOCKS,)
    if is_crypto(symbol, exchange):
        return (None,)
    is_listed = not exchange and name in PRODUCTS
    if is_listed and symbol in ALSO_STOCKS:
        return STOCKS, futures, None
    if is_listed or CME_EXCHANGES.match(exchange):
        return (futures, None) if name in CME_CRYPTO else (futures,)
    if exchange and not _NO_EXCHANGES.match(exchange):
        return (None,)
    if not exchange and _TICKER.fullmatch(symbol):
        return STOCKS, UNKNOWN_FUTURES, None
    return UNKNOWN_FUTURES, None


def held_in(symbol: str, price: float | None, point_value: float | None) -> Market | None:
    """A position's market, with the early closes that we know. None as for `markets_of`."""
    market, known = markets_of(symbol)[0], PRODUCTS.get(root(symbol))
    if known and symbol.strip().upper() in SHARED_NAMES:
        is_stock = point_value != known.point_value if point_value else is_the_stock(symbol, price)
        market = STOCKS if is_stock else futures_market(symbol)
    if market is CME and known and known.group == "equities":
        return CME._replace(hours=hours.cme_hours)
    return market
