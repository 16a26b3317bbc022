"""Notices that the process was stopped or its loop blocked, so that no backlog passes for new."""

from msgspec import structs

from aggregator.clock import Clock

STALL_S = 0.4  # longer than any gap between the aggregator's ticks
BACKLOG_S = 0.25  # so long after a stall, what is read may have waited through it


class Stalls:
    def __init__(self, now: float) -> None:
        self.awake = now  # the latest reading
        self._stalled_at = self._backlog_until = 0.0

    def note(self, now: Clock) -> float:
        """The length of the stall that this reading ends, or 0."""
        gap, awake, self.awake = now.steady - self.awake, self.awake, now.steady
        if gap <= STALL_S:
            return 0.0
        if awake >= self._backlog_until:
            self._stalled_at = awake
        self._backlog_until = now.steady + BACKLOG_S
        return gap

    def marked(self, now: Clock) -> Clock:
        if now.steady < self._backlog_until:
            return structs.replace(now, unread_s=now.steady - self._stalled_at)
        return now
