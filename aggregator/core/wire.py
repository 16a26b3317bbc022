"""The messages of wire version 1."""

from typing import Annotated, Any, Final, Generic, Literal, TypeVar

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from aggregator.core.limits import MAX_NAME_LENGTH, MAX_WAIT_S
from aggregator.modules.basis import Verdict
from aggregator.modules.fields import Time
from aggregator.modules.writer import Detail as Detail

VERSION: Final = 1
LOADING: Final = "loading"  # as the `problem` of a blank topic it is no failure: data is on its way

T = TypeVar("T")
SourceName = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
Threshold = Annotated[float, Meta(gt=0, lt=1e12)]
Seq = Annotated[int, Meta(ge=0)]
PublisherStatus = Literal["connected", "silent", "none"]
ErrorCode = Literal["bad_request", "timeout", "rejected"]


class Update(Struct, Generic[T], kw_only=True, omit_defaults=True):
    """An update's second frame: a topic's whole state, null to clear it, or only a problem.

    `seq` counts only with `source`. A `problem` without a state is no clear: what the topic holds
    stays, marked as failing, though a live publisher that has a state takes the topic back. A
    `shared` topic loses to any local publisher.
    """

    v: Literal[1] | None = None
    source: SourceName | None = None
    seq: Seq | None = None
    sent_at: Time | None = None
    as_of: Time | None = None
    heartbeat_s: Annotated[float, Meta(gt=0)] | None = None
    stale_after_s: Threshold | None = None
    problem: Annotated[str, Meta(min_length=1)] | None = None
    shared: bool = False  # it came from another desk, and loses to any local publisher
    state: T | UnsetType | None = UNSET

    def is_clear(self) -> bool:
        return self.state is None and self.problem is None


class Receipt(Struct, frozen=True):
    """Names one published update, so that a snapshot can wait for it."""

    topic: str
    source: SourceName
    seq: Seq


class Request(Struct, kw_only=True, omit_defaults=True):
    """`confirm` waits for receipts as `snapshot` does, and returns no data.

    `only` that names no chart still shows the Chart section. `at` gives the journal's snapshot,
    whose `past` is true and whose `taken_at` is the record's time. `since` ends the Markdown with
    the changes since then.
    """

    op: Literal["snapshot", "status", "confirm", "topics", "lookup"]
    id: Any = UNSET
    only: list[str] | None = None
    detail: Detail | None = None
    after: Receipt | list[Receipt] | None = None
    timeout_s: Annotated[float, Meta(ge=0, le=MAX_WAIT_S)] | None = None
    at: Time | None = None
    since: Time | None = None
    mark: str | None = None  # of the last `topics` reply, whose states need not be sent again
    name: str | None = None  # of a lookup
    arguments: dict[str, Any] | None = None
    until: Time | None = None  # what the lookup takes for now: the moment of the asker's snapshot
    quiet: bool = False  # of a display that polls: its snapshots and lookups are not logged


class TopicData(Struct, Generic[T], frozen=True, gc=False, omit_defaults=True):
    """One topic in a snapshot."""

    as_of: Time
    age_s: float
    stale: bool
    publisher: PublisherStatus
    rejection: str | None
    state: T
    shared: bool = False


class Problem(Struct, frozen=True):
    """Why a topic's publisher cannot get new data."""

    text: str
    since: Time


class AttentionItem(Struct, frozen=True, gc=False):
    """One line of `## Attention`. `topic` is the first of `topics`."""

    kind: str
    topic: str
    text: str  # the line, without its dash
    id: str = ""  # the same while only amounts change
    topics: tuple[str, ...] = ()  # several where copied accounts share the line
    summary: str = ""  # what it is, with no amount and no name


class BegunItem(Struct, frozen=True):
    """An item that has held for five seconds, until it has been clear for thirty.

    `id` is of this occurrence, as in the log. `holds` is false while the item is clear and has not
    yet ended. A restart forgets them all, and logs no end.
    """

    id: str  # of this occurrence: the same until it ends, whichever copies join or leave it
    began_at: Time
    holds: bool  # false while it is clear, and has not yet ended
    item: AttentionItem  # as it was last seen


class SnapshotData(Struct, Generic[T]):
    """What was known at one instant, as Markdown and as data."""

    id: str
    taken_at: Time
    markdown: str
    topics: T
    problems: dict[str, Problem] = {}
    tz: str | None = None  # the zone of the Markdown's times, where it has a name
    detail: Detail = "full"
    past: bool = False  # from the journal
    only: tuple[str, ...] | None = None  # the request's, where it narrowed the snapshot
    attention: tuple[AttentionItem, ...] = ()  # the worst first


class FactData(Struct, frozen=True, gc=False, omit_defaults=True):
    """A known figure with its basis. A value that is a time or a date is in RFC 3339."""

    id: str
    label: str
    value: int | float | str
    unit: str
    about: str
    topic: str
    as_of: Time
    condition: Verdict
    simulated: bool = False
    has_ended: bool = False


class LookupData(Struct, frozen=True):
    """`data` is the typed answer that the Markdown was written from, and may hold more rows."""

    name: str
    arguments: dict[str, str]
    at: Time
    tz: str | None
    markdown: str
    facts: list[FactData]
    data: Raw


class TopicStatus(Struct, frozen=True):
    """One topic with data, without that data.

    `heard_s` is the time since its publisher's last sign of life.
    """

    as_of: Time
    age_s: float
    stale: bool
    publisher: PublisherStatus
    rejection: str | None
    source: str | None
    heard_s: float
    updates: int
    shared: bool = False
    simulated: bool = False


class RequestTimes(Struct, frozen=True):
    """Milliseconds spent on each of the latest 1,000 snapshots, without time spent waiting."""

    median: float
    p99: float
    max: float


class JournalStatus(Struct, frozen=True):
    """`problem` is what keeps it from recording now. `last_problem` stays after a recovery.

    `lost_s` is the seconds of this run that it could not record.
    """

    file: str
    bytes: int
    oldest: Time | None
    newest: Time | None
    lost_s: int  # seconds of this run that it could not keep
    problem: Problem | None
    last_problem: Problem | None


class Status(Struct, frozen=True):
    """Counts are since the aggregator started. `refused` and `problems` also name blank topics."""

    uptime_s: float
    accepted: int
    rejected: int
    heartbeats: int
    ignored: int
    evicted: int
    snapshots: int
    failed_requests: int
    waiting: int
    state_bytes: int
    request_ms: RequestTimes | None
    topics: dict[str, TopicStatus]
    refused: dict[str, str]
    problems: dict[str, Problem] = {}
    modules: dict[str, str] = {}  # each one's heading, in the order of the sections
    tz: str | None = None  # the zone that snapshots show times in, where it has a name
    journal: JournalStatus | None = None
    attention: tuple[BegunItem, ...] = ()  # in the order that they began
    problem_sources: dict[str, str] = {}  # who holds each topic that has a problem and no data


class HeldTopic(Struct, omit_defaults=True):
    """One of the desk's own topics. Without data it has no `as_of`."""

    as_of: Time | None = None
    age_s: float = 0.0
    stale_after_s: float | None = None
    silent_since: Time | None = None
    rejection: str | None = None
    problem: Problem | None = None
    state: Raw | UnsetType = UNSET  # absent if unchanged since the request's `mark`


class Holdings(Struct):
    """States and conditions without Markdown, for a program that polls."""

    mark: str
    topics: dict[str, HeldTopic]


class Failure(Struct):
    code: ErrorCode
    message: str


class Reply(Struct, Generic[T], omit_defaults=True):
    """The answer to one request."""

    ok: bool
    id: Any = UNSET
    snapshot: SnapshotData[T] | None = None
    status: Status | None = None
    error: Failure | None = None
    held: Holdings | None = None
    lookup: LookupData | None = None
    # The request's own, since an aggregator that does not know them answers with the present.
    at: Time | None = None
    since: Time | None = None
