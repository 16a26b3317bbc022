"""Why a feed has no new data: in full for its user, and without the source's text for others."""

import traceback
from dataclasses import KW_ONLY, dataclass
from enum import Enum

from aggregator.errors import AggregatorError, missing_extra


class Fault(Enum):
    """Each value is what the snapshot says."""

    MISSING = "the file is missing"
    SUPERSEDED = "the newest file is gone, and the others are older"
    LOCKED = "the file cannot be opened"
    EMPTY = "it holds no data"
    HALF_WRITTEN = "it ends too soon, as if half written"
    INCOMPLETE = "too little of its data has arrived"
    TOO_LARGE = "it is too large"
    TOO_COSTLY = "reading it takes too much time or memory"
    NOT_UTF8 = "it is not UTF-8 text"
    UNKNOWN_FORMAT = "its format is not known"
    INVALID = "its content cannot be used"
    AHEAD = "its data is dated in the future"
    BAD_ROW = "a row cannot be read"
    BAD_VALUE = "a value cannot be used"
    NEEDS_SETTING = "a setting is missing or does not fit"
    CONFLICT = "another feed has the same topic"
    UNREACHABLE = "the server cannot be reached"
    DISCONNECTED = "the connection was lost"
    STOPPED = "the platform has stopped reporting, and may have crashed"
    CLOSED = "the last chart that exported it was closed"
    WRONG_INDICATOR = "the indicator must be replaced with this version's SnapshotExport.cs"
    WAITING = "it has not answered yet"
    TIMEOUT = "the server did not answer in time"
    STATUS = "the server answered with an error"
    BROKEN_REPLY = "the server's answer is broken"
    LOGIN_REFUSED = "the login was refused"
    FORBIDDEN = "the login lacks a permission"
    INSECURE = "no secure connection could be made"
    NOT_SHARED = "no desk shares into the bucket yet"
    UNHEARD = "the sharing desk is silent"
    LEFT = "this desk has stopped taking shared topics"
    MISSING_EXTRA = "a package that it needs is not installed"
    INTERNAL = "a fault in the aggregator's own code"


@dataclass(eq=False)
class SourceError(AggregatorError):
    """`problem` is our own words. The source's text goes in `found`, shown at its `{}`.

    With a line and nothing found, `problem` goes on from it: "line 4", "has 3 cells".
    """

    fault: Fault
    problem: str
    _: KW_ONLY
    source: str = ""  # a file's path, or a URL's host
    found: str = ""
    line: int | None = None
    line_word: str = "line"  # or record, item, event
    column: str = ""  # a name that one of our layouts knows
    setting: str = ""  # the one that would mend it
    status: int | None = None  # HTTP's, or a vendor's error code
    retry_after_s: float = 0.0

    def __str__(self) -> str:
        return self.message()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.fault, self.problem), vars(self)

    def message(self, *, is_private: bool = False) -> str:
        problem = self.problem.replace("{}", "…" if is_private else self.found, 1)
        joint = ": " if self.column or self.found else " "
        return ": ".join(
            filter(None, (self.source, joint.join(filter(None, (self._place(), problem)))))
        )

    def reason(self) -> str:
        """For the snapshot, so made only of fields that cannot hold a cell, secret or folder."""
        details = (self._place(), self.setting, f"status {self.status}" if self.status else "")
        listed = ", ".join(filter(None, details))
        return f"{self.fault.value} ({listed})" if listed else self.fault.value

    def _place(self) -> str:
        line = "" if self.line is None else f"{self.line_word} {self.line}"
        return ", ".join(filter(None, (line, self.column)))


def explained(error: BaseException) -> SourceError:
    """Any exception as a failure of its feed. An unexpected one's text may quote an account."""
    match error:
        case SourceError():
            return error
        case BaseExceptionGroup():
            return explained(error.exceptions[0])
        case ModuleNotFoundError():
            return SourceError(Fault.MISSING_EXTRA, missing_extra("feeds", error))
        case MemoryError():
            return SourceError(Fault.TOO_COSTLY, "reading it takes too much memory.")
        case AggregatorError():
            return SourceError(Fault.INVALID, "{}", found=str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    problem = f"Unexpected {type(error).__name__} at {place.filename}:{place.lineno}."
    return SourceError(Fault.INTERNAL, problem)
