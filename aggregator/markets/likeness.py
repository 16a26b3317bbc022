"""Whether one symbol's price can stand for another's."""

import functools
import re
from enum import Enum

from aggregator.markets.contracts import contract
from aggregator.markets.point_values import POINT_VALUES
from aggregator.markets.venues import ALSO_STOCKS, root

# Each micro contract, and the one whose price it shares.
_FULL_SIZE = {
    "MES": "ES", "MNQ": "NQ", "M2K": "RTY", "MYM": "YM", "MCL": "CL", "MNG": "NG", "MGC": "GC",
    "SIL": "SI", "MHG": "HG", "M6A": "6A", "M6B": "6B", "M6E": "6E", "MBT": "BTC", "MET": "ETH",
}  # fmt: skip
_OTHER_MICROS = ("MCD", "MJY", "MSF", "MZC", "MZW", "MZS", "MZM", "MZL", "1OZ")
_BACK_MONTH = re.compile(r"(?i)[2-9]!$|\.[cnv]\.[1-9]\d*$")


class Likeness(Enum):
    SAME = "the same contract, or its micro"
    MAYBE = "the same product, but one of the two names no month"


@functools.lru_cache(4096)
def likeness(held: str, charted: str, point_value: float | None) -> Likeness | None:
    """`point_value` is the held one's, which tells a stock from a future of the same name."""
    usual = known_point_value(held)
    if usual is None or point_value not in (None, usual):
        return Likeness.SAME if contract(held) == contract(charted) else None
    is_other = full_size(held) != full_size(charted)
    if is_other or known_point_value(charted) is None or _BACK_MONTH.search(charted):
        return None
    months = _month(held), _month(charted)
    return Likeness.MAYBE if None in months else Likeness.SAME if len(set(months)) == 1 else None


@functools.lru_cache(4096)
def is_same_contract(one: str, other: str) -> bool:
    """Within one account, where a symbol with no month can only mean the one that is held."""
    if root(one) == root(other) and None in (_month(one), _month(other)):
        return True
    return contract(one) == contract(other)


def full_size(symbol: str) -> str:
    """The product, with a micro as the one whose price it shares."""
    return _FULL_SIZE.get(root(symbol), root(symbol))


def is_micro(symbol: str) -> bool:
    return root(symbol) in _FULL_SIZE or root(symbol) in _OTHER_MICROS


def known_point_value(symbol: str) -> float | None:
    """None also for a bare name that a stock has too."""
    return None if symbol.strip().upper() in ALSO_STOCKS else POINT_VALUES.get(root(symbol))


def _month(symbol: str) -> str | None:
    match = re.fullmatch(rf"{re.escape(root(symbol))}([A-Z]\d)", contract(symbol))
    return match[1] if match else None
