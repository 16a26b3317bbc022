"""Time zones, and one reading of the clocks. The core is handed readings and never takes one."""

import time
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import msgspec

from aggregator.errors import AggregatorError

DEFAULT_ZONE = "America/New_York"


class Clock(msgspec.Struct, frozen=True, gc=False):
    at: datetime
    wall: float  # `at` in seconds since the epoch
    steady: float  # monotonic seconds, which a step of the wall clock does not move
    unread_s: float = 0.0  # after a stall: how long a message read now may have been waiting


def read_clock() -> Clock:
    at = datetime.now(UTC)
    return Clock(at, at.timestamp(), time.monotonic())


def time_zone(name: str | tzinfo) -> tzinfo:
    try:
        return ZoneInfo(name) if isinstance(name, str) else name
    except (ZoneInfoNotFoundError, ValueError, OSError):
        remedy = "Use a name such as America/Chicago"
        if not available_timezones():
            remedy = "This system has no zone database. Run: pip install tzdata"
        raise AggregatorError(f"Unknown time zone {name!r}. {remedy}") from None
