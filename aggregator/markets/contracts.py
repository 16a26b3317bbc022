"""What the symbols of options and futures say."""

import functools
import re
from datetime import date, datetime, time, timedelta
from typing import Literal, NamedTuple

from aggregator.markets.hours import NEW_YORK, closes_at

RIGHTS: dict[str, Literal["call", "put"]] = {
    "call": "call", "put": "put", "c": "call", "p": "put", "calls": "call", "puts": "put",
}  # fmt: skip
ALWAYS_MORNING = ("VIX", "VIXW", "DJX")  # underlyings with no series that settles at the close
MORNING_ROOTS = ("SPX", "RUT", "NDX", *ALWAYS_MORNING)
INDEXES = ("SPX", "XSP", "NDX", "RUT", "DJX")  # computed only in regular hours
FUTURES_OF = {
    **dict.fromkeys(("SPX", "XSP", "SPY"), ("ES", "MES")),
    **dict.fromkeys(("NDX", "QQQ"), ("NQ", "MNQ")),
    **dict.fromkeys(("RUT", "IWM"), ("RTY", "M2K")),
    **dict.fromkeys(("DJX", "DIA"), ("YM", "MYM")),
}
# Options that trade on after the stocks' close, as brokers list them. The exchanges add to them.
_LATE_INDEXES = {*INDEXES, "VIX", "OEX", "XEO", "MRUT"}
_LATE_FUNDS = {
    "DBA", "DBB", "DBC", "DBO", "DIA", "EEM", "EFA", "FXI", "GLD", "IWM", "IWN", "IWO", "IWV",
    "IYR", "KBE", "KRE", "LQD", "MDY", "MOO", "OEF", "QQQ", "SLX", "SPY", "SVIX", "SVXY", "TLT",
    "UNG", "UUP", "UVIX", "UVXY", "VIXM", "VIXY", "VXX", "VXZ", "XHB", "XLB", "XLC", "XLE", "XLF",
    "XLI", "XLK", "XLP", "XLRE", "XLU", "XLV", "XLY", "XME", "XRT",
}  # fmt: skip
LATE_TRADING = timedelta(minutes=15)
PRICED_ON_FUTURES = ("VIX",)
_UNDERLYINGS = {"SPXW": "SPX", "RUTW": "RUT", "NDXP": "NDX", "VIXW": "VIX"}
_MONTH_NAMES = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_MONTHS = {
    spelling: code
    for number, (code, name) in enumerate(zip("FGHJKMNQUVXZ", _MONTH_NAMES.split(), strict=True), 1)
    for spelling in (code, name, f"{number:02}")
}
_SERIES = re.compile(r"(?:O:)?([A-Z][A-Z\d.]*?) *(\d\d)(\d\d)(\d\d)([CP])")
_FUTURE = re.compile(
    r"(?:\w+:)?[/@]?(\w+?)"
    r"(?: ?([FGHJKMNQUVXZ])(?:\d\d?|\d{4})| ([A-Z]{3}) ?\d\d| (\d\d)-\d\d|\d!)"
)

CME_EXCHANGES = re.compile(r"CME|CBOT|NYMEX|COMEX|GLBX|GLOBEX|XCME|XCBT|XNYM|XCEC")
_EXCHANGE_LAST = re.compile(r"(.+[FGHJKMNQUVXZ]\d\d?)(?:[-.:]|_FUT_)([A-Z]{3,})")


class OptionSeries(NamedTuple):
    """An OCC symbol without its last eight digits, which are the strike."""

    root: str
    expiry: date
    is_call: bool


def series(head: str) -> OptionSeries:
    match = _SERIES.fullmatch(head.upper())
    if match is None:
        raise ValueError(head)
    expiry = date(2000 + int(match[2]), int(match[3]), int(match[4]))
    return OptionSeries(match[1], expiry, match[5] == "C")


def expires_at(root: str, day: date) -> float:
    if root in MORNING_ROOTS:
        return datetime.combine(day, time(9, 30), NEW_YORK).timestamp()
    if underlying(root) in _LATE_INDEXES:  # it settles on the close, so its expiring series stop
        return closes_at(day).timestamp()
    return options_close(root, day).timestamp()


def options_close(root: str, day: date) -> datetime:
    name = underlying(root)
    if name in _LATE_FUNDS or name in _LATE_INDEXES:
        return closes_at(day) + LATE_TRADING
    return closes_at(day)


def bare_root(root: str) -> str:
    return root.strip().upper().lstrip("$^_").removesuffix(".X")


def underlying(root: str) -> str:
    root = bare_root(root)
    return _UNDERLYINGS.get(root, root)


def split_exchange(symbol: str) -> tuple[str, str]:
    """The exchange, if any, and the rest of CME:NQ1!, NQZ26-CME or /NQZ26:XCME."""
    if match := _EXCHANGE_LAST.fullmatch(symbol):
        return match[2], match[1]
    exchange, _, rest = symbol.rpartition(":")
    return exchange, rest


def _tidy(symbol: str) -> str:
    symbol = " ".join(symbol.upper().split())
    match = _EXCHANGE_LAST.fullmatch(symbol)
    return match[1] if match and CME_EXCHANGES.match(match[2]) else symbol


def product(symbol: str) -> str:
    """MES for MESH6, /MESH26, MES MAR26, MES 03-26, MESH26-CME or MES1!."""
    symbol = _tidy(symbol)
    match = _FUTURE.fullmatch(symbol)
    return match[1] if match else symbol.lstrip("/@")


@functools.lru_cache(4096)
def contract(symbol: str) -> str:
    """One spelling for ESH7, ESH27, ES 03-27 and ES MAR27."""
    symbol = _tidy(symbol)
    match = _FUTURE.fullmatch(symbol)
    month = match and _MONTHS.get(match[2] or match[3] or match[4])
    return f"{match[1]}{month}{symbol[-1]}" if match and month else symbol
