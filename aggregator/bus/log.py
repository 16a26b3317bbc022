"""Log events with their repeats held back, so that no peer can flood the log."""

import sys
from typing import Any

WINDOW_S = 10.0
SAME_PER_WINDOW = 3  # lines that say the same about one subject
EVENT_PER_WINDOW = 40  # lines of one event, whatever their subjects

_SUBJECT = ("topic", "module", "field", "reason", "socket", "public_key", "id")
_Line = tuple[str, str, dict[str, object]]


def logger() -> Any:
    """The host's structlog, if it has set one up. Its default would write to the host's stdout."""
    import structlog  # slow to import, and a healthy publisher never logs

    if structlog.is_configured():
        return structlog.get_logger()
    return structlog.wrap_logger(structlog.PrintLogger(sys.stderr))


class ThrottledLog:
    """What is held back comes out when the window ends, as its last line with `repeats`."""

    def __init__(self, now: float) -> None:
        self._window_ends = now + WINDOW_S
        self._written: dict[object, int] = {}
        self._held: dict[object, tuple[_Line, int]] = {}

    def __call__(self, level: str, event: str, /, **fields: object) -> None:
        subject: object = (event, *map(fields.get, _SUBJECT))
        same, of_event = self._written.get(subject, 0), self._written.get(event, 0)
        if same < SAME_PER_WINDOW and of_event < EVENT_PER_WINDOW:
            self._written[subject], self._written[event] = same + 1, of_event + 1
            getattr(logger(), level)(event, **fields)
            return
        if not same:
            subject = event
        repeats = self._held.pop(subject, (None, 0))[1]
        self._held[subject] = ((level, event, fields), repeats + 1)

    def tick(self, now: float) -> None:
        if now >= self._window_ends:
            self._window_ends = now + WINDOW_S
            self.flush()

    def flush(self) -> None:
        for (level, event, fields), repeats in self._held.values():
            getattr(logger(), level)(event, **fields, repeats=repeats)
        self._held.clear()
        self._written.clear()
