"""How a session came about: its times, opening range, path, footprint and largest prints."""

from typing import Literal

from aggregator.modules.fields import NotNegative, Record, Time, freeze

MAX_STEPS = 6
MAX_FOOTPRINT_PRICES = 9
MAX_PRINTS = 3


class OpeningRange(Record, frozen=True, kw_only=True):
    """`is_forming` means that the data has not yet passed `end`."""

    start: Time
    end: Time
    high: float
    low: float
    is_forming: bool | None = None


class Step(Record, frozen=True, kw_only=True):
    """From `at` until the next step. `poc` and `delta` are the whole session's, at its end."""

    at: Time
    high: float
    low: float
    close: float
    poc: float | None = None
    delta: float | None = None


class PriceVolume(Record, frozen=True, kw_only=True):
    """Volume that was sold at the bid, bought at the ask, or has no known aggressor."""

    price: float
    at_bid: NotNegative
    at_ask: NotNegative
    no_side: NotNegative | None = None


class Footprint(Record, frozen=True, kw_only=True):
    """All that traded at some prices, from `since` until the last trade."""

    since: Time
    prices: tuple[PriceVolume, ...]

    def __post_init__(self) -> None:
        freeze(self, "prices")


class Print(Record, frozen=True, kw_only=True):
    """One trade. `side` is the aggressor's."""

    at: Time
    price: float
    size: NotNegative
    side: Literal["buy", "sell"] | None = None


class Shape(Record, frozen=True, kw_only=True):
    """With `is_timed_by_bar`, `high_at` and `low_at` are the opening times of bars.

    They are when the session's high and low were first reached. `cash_open` is the first price from
    09:30 New York. Both footprints have the same prices. Leave out any part whose period your data
    does not cover.
    """

    high_at: Time | None = None
    low_at: Time | None = None
    is_timed_by_bar: bool | None = None
    cash_open: float | None = None
    opening_range: OpeningRange | None = None
    path: tuple[Step, ...] | None = None
    footprint: Footprint | None = None
    recent_footprint: Footprint | None = None
    largest_prints: tuple[Print, ...] | None = None

    def __post_init__(self) -> None:
        freeze(self, "path", "largest_prints")
