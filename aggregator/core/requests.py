"""Answers requests, and holds those that wait for a receipt."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import msgspec
from msgspec import UNSET, Raw, UnsetType

from aggregator.clock import Clock
from aggregator.core import limits
from aggregator.core.attention_hold import AttentionHold
from aggregator.core.composer import Composer
from aggregator.core.holdings import holdings
from aggregator.core.snapshot import Snapshot
from aggregator.core.store import Report, Store
from aggregator.core.updates import UNREADABLE, Refusal, explain, split_topic
from aggregator.core.wire import (
    ErrorCode,
    Failure,
    JournalStatus,
    LookupData,
    Receipt,
    Reply,
    Request,
    RequestTimes,
    Status,
    TopicStatus,
)
from aggregator.errors import Rejected
from aggregator.modules.lookup import NO_JOURNAL
from aggregator.modules.registry import Registry

DEFAULT_WAIT_S = 1.0
TIMES_KEPT = 1000

Address = Sequence[bytes]

_decode = msgspec.json.Decoder(Request).decode
_encode = msgspec.json.Encoder().encode


class Answer(msgspec.Struct):
    address: Address
    reply: bytes
    snapshot_id: str | None = None
    sections: Sequence[str] = ()
    deferred: Request | None = None  # to the journal or the lookups: there is no reply yet


class _Identified(msgspec.Struct):
    id: Raw = msgspec.field(default_factory=Raw)


@dataclass(slots=True, eq=False)
class _Waiter:
    address: Address
    request: Request
    receipts: list[Receipt]
    deadline: float
    size: int


class Responder:
    def __init__(
        self, store: Store, composer: Composer, hold: AttentionHold, report: Report, started: Clock
    ) -> None:
        self.waiting: list[_Waiter] = []
        self.journal: Callable[[], JournalStatus] | None = None
        self._store = store
        self._composer = composer
        self._hold = hold
        self._report = report
        self._started = started
        self._waiting_bytes = 0
        self._failed = 0
        self._times_ms: deque[float] = deque(maxlen=TIMES_KEPT)

    def handle(
        self, address: Address, frames: Sequence[bytes], now: Clock, *, may_read: bool = True
    ) -> Answer | None:
        """The answer, or None if it is to come from `release`."""
        try:
            request, receipts = _parse(frames, self._store.modules)
        except Refusal as refusal:
            return self.fail(address, _id_of(frames), "bad_request", str(refusal))
        if not may_read and request.op != "confirm":
            message = "This key may publish but not read. Add it to the aggregator's readers."
            return self.fail(address, request.id, "rejected", message)
        if not receipts:
            return self._answer(address, request, now)
        wait_s = DEFAULT_WAIT_S if request.timeout_s is None else request.timeout_s
        waiter = _Waiter(address, request, receipts, now.steady + wait_s, len(frames[0]))
        if answer := self._try(waiter, now):
            return answer
        if (
            len(self.waiting) >= limits.MAX_WAITING
            or self._waiting_bytes + waiter.size > limits.MAX_WAITING_BYTES
        ):
            message = "Too many requests are waiting; the limit is 1,024, or 4 MiB of them."
            return self.fail(address, request.id, "rejected", message)
        self.waiting.append(waiter)
        self._waiting_bytes += waiter.size
        return None

    def release(self, now: Clock) -> Iterator[Answer]:
        """Answers for the waiting requests that are now settled, refused or out of time.

        If the caller stops early, the rest go on waiting.
        """
        for waiter in self.waiting.copy():
            if answer := self._try(waiter, now):
                self.waiting.remove(waiter)
                self._waiting_bytes -= waiter.size
                yield answer

    def served(self, snapshot_id: str, sections: Sequence[str], seconds: float) -> None:
        self._times_ms.append(duration_ms := seconds * 1e6 // 1 / 1000)
        self._report(
            "info", "snapshot.served", id=snapshot_id, sections=sections, duration_ms=duration_ms
        )

    def recalled(self, address: Address, request: Request, found: Snapshot | LookupData) -> Answer:
        """The answer to a request that was deferred."""
        if isinstance(found, LookupData):
            if not request.quiet:
                self._report("info", "lookup.served", name=found.name)
            return Answer(address, _encode(Reply(True, request.id, lookup=found)))
        reply = Reply[Raw](True, request.id, at=request.at, since=request.since)
        reply.snapshot = Raw(found.to_json())  # type: ignore[assignment]
        return Answer(address, _encode(reply))

    def _try(self, waiter: _Waiter, now: Clock) -> Answer | None:
        try:
            waiter.receipts = [r for r in waiter.receipts if not self._store.settled(r)]
        except Rejected as error:
            return self.fail(waiter.address, waiter.request.id, "rejected", str(error))
        if not waiter.receipts:
            return self._answer(waiter.address, waiter.request, now)
        if now.steady < waiter.deadline:
            return None
        message = (
            f"The update to {waiter.receipts[0].topic} did not arrive in time. Check that its"
            " publisher uses this aggregator's updates address, and a key that may publish."
        )
        return self.fail(waiter.address, waiter.request.id, "timeout", message)

    def _answer(self, address: Address, request: Request, now: Clock) -> Answer:
        if request.op == "snapshot":
            if (request.at or request.since) and not self.journal:
                return self.fail(address, request.id, "rejected", NO_JOURNAL)
            if request.at or request.since:
                return Answer(address, b"", deferred=request)
            snapshot, sections = self._composer.take(now, request.only, request.detail)
            reply = _encode(Reply(True, request.id, snapshot))
            return Answer(address, reply, None if request.quiet else snapshot.id, sections)
        if request.op == "lookup":
            return Answer(address, b"", deferred=request)
        if request.op == "topics":
            held = holdings(self._store, request, self._started, now)
            return Answer(address, _encode(Reply(True, request.id, held=held)))
        status = self._status(now) if request.op == "status" else None
        return Answer(address, _encode(Reply(True, request.id, status=status)))

    def refuse(self, address: Address, frames: Sequence[bytes], message: str) -> Answer:
        return self.fail(address, _id_of(frames), "rejected", message)

    def declined(self, address: Address, request: Request, code: ErrorCode, message: str) -> Answer:
        """For a request that was deferred. To a display, "no bars are held" is an answer."""
        if request.quiet:
            return Answer(address, _encode(Reply(False, request.id, error=Failure(code, message))))
        return self.fail(address, request.id, code, message)

    def fail(self, address: Address, request_id: object, code: ErrorCode, message: str) -> Answer:
        self._failed += 1
        self._report("warning", "request.failed", code=code, reason=message)
        return Answer(address, _encode(Reply(False, request_id, error=Failure(code, message))))

    def _status(self, now: Clock) -> Status:
        store, topics = self._store, {}
        shown = [topic for topic in store.topics() if not topic.group.module.table_of]
        for topic in shown:
            if topic.update is not None:
                data, (held, holder) = topic.data(now), topic.held()
                topics[topic.name] = TopicStatus(
                    as_of=data.as_of,
                    age_s=data.age_s,
                    stale=data.stale,
                    publisher=data.publisher,
                    rejection=data.rejection,
                    source=holder.name,
                    heard_s=round(now.steady - holder.heard, 3),
                    updates=topic.updates,
                    shared=data.shared,
                    simulated=held.state.simulated,
                )
        times = sorted(self._times_ms)
        middle, high = len(times) // 2, len(times) * 99 // 100
        return Status(
            uptime_s=round(now.steady - self._started.steady, 3),
            accepted=store.accepted,
            rejected=store.rejected,
            heartbeats=store.heartbeats,
            ignored=store.ignored,
            evicted=store.evicted,
            snapshots=self._composer.count,
            failed_requests=self._failed,
            waiting=len(self.waiting),
            state_bytes=store.state_bytes,
            request_ms=RequestTimes(times[middle], times[high], times[-1]) if times else None,
            topics=topics,
            refused={topic.name: topic.rejection for topic in store.topics() if topic.rejection},
            problems={topic.name: topic.problem for topic in shown if topic.problem},
            modules={name: module.heading for name, module in store.modules.sections.items()},
            tz=self._composer.tz,
            journal=self.journal() if self.journal else None,
            attention=self._hold.begun(),
            problem_sources={
                topic.name: topic.holder.name
                for topic in shown
                if topic.problem and not topic.update and topic.holder and topic.holder.name
            },
        )


def _parse(frames: Sequence[bytes], modules: Registry) -> tuple[Request, list[Receipt]]:
    if len(frames) != 1:
        raise Refusal("message", "expected one frame of JSON")
    if len(frames[0]) > limits.MAX_REQUEST_BYTES:
        raise Refusal("message", "too large; the limit is 64 KiB")
    try:
        request = _decode(frames[0])
    except UNREADABLE as error:
        raise explain(error, Request) from None
    if request.id is not UNSET:
        request.id = _id_of(frames)  # echoed as it came: encoding it again could fail
    if request.only is None and request.after is None:
        return request, []
    receipts = [request.after] if isinstance(request.after, Receipt) else request.after or []
    for field, names in (("only", request.only or ()), ("after", [r.topic for r in receipts])):
        for name in names:
            try:
                table_of = split_topic(name, modules)[0].table_of
                if table_of and (request.op, field) == ("snapshot", "only"):
                    raise Refusal(field, f"{name} is a table, which only a lookup reads")
            except Refusal as refusal:
                raise Refusal(field, refusal.problem) from None
    return request, receipts


def _id_of(frames: Sequence[bytes]) -> Raw | UnsetType:
    try:
        return msgspec.json.decode(frames[0], type=_Identified).id or UNSET
    except UNREADABLE:
        return UNSET
