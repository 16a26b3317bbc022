"""One reading of the clocks. The core is handed readings and never takes one."""

import time
from datetime import UTC, datetime

import msgspec


class Clock(msgspec.Struct, frozen=True, gc=False):
    at: datetime
    wall: float  # `at` in seconds since the epoch
    steady: float  # monotonic seconds, which a step of the wall clock does not move
    unread_s: float = 0.0  # after a stall: how long a message read now may have been waiting


def read_clock() -> Clock:
    at = datetime.now(UTC)
    return Clock(at, at.timestamp(), time.monotonic())
