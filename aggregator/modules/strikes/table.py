"""The table behind a gamma topic: net gamma by strike and expiry, and each expiry's move."""

from datetime import date
from typing import Annotated, Literal

from msgspec import Meta

from aggregator.modules import gex
from aggregator.modules.fields import Name, Record, State, Time, freeze
from aggregator.modules.module import Module

# A lookup shows every row, so these bound its size too.
NEAREST_STRIKES, LARGEST_STRIKES = 11, 4
MAX_STRIKES = NEAREST_STRIKES + LARGEST_STRIKES
MAX_EXPIRIES = 80  # SPX has about 60

Positive = Annotated[float, Meta(gt=0)]


class StrikeGamma(Record, frozen=True, kw_only=True):
    """Calls' GEX less puts' at one strike, in dollars per 1% move."""

    strike: Positive
    net_gex: float


class GammaProfile(Record, frozen=True, kw_only=True):
    """`rows` are the strikes nearest spot and the largest others. The rest is of all strikes."""

    total_gex: float
    call_wall: float | None = None
    put_wall: float | None = None
    rows: Annotated[tuple[StrikeGamma, ...], Meta(max_length=MAX_STRIKES)] = ()

    def __post_init__(self) -> None:
        freeze(self, "rows")


class ImpliedMove(Record, frozen=True, kw_only=True):
    """The price of the straddle at `strike`: as quoted, or else worked out from `iv`."""

    points: Positive
    method: Literal["quotes", "iv"]
    strike: Positive
    iv: Positive | None = None


class Expiry(Record, frozen=True, kw_only=True):
    """The contracts that expire on one day in New York, the last of them at `ends_at`."""

    day: date
    ends_at: Time
    gamma: GammaProfile | None = None
    move: ImpliedMove | None = None
    note: str | None = None


class Strikes(State, frozen=True, kw_only=True):
    """`as_of` and `spot` are those of the gamma state that it was worked out with."""

    symbol: Name
    as_of: Time
    spot: Positive
    gamma: GammaProfile | None = None  # over all expiries
    expiries: Annotated[tuple[Expiry, ...], Meta(max_length=MAX_EXPIRIES)] = ()

    def __post_init__(self) -> None:
        freeze(self, "expiries")


MODULE = Module("strikes", "Strikes", Strikes, gex.MODULE.stale_after_s, table_of="gex")
