"""The latest state of each topic, and the rules that decide which message that is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from aggregator.clock import Clock
from aggregator.core import limits
from aggregator.core.topic import Shelf, Source, Topic
from aggregator.core.updates import (
    AHEAD,
    Refusal,
    check_times,
    sender_of,
    split_topic,
    unknown_fields,
)
from aggregator.core.wire import Receipt, Update
from aggregator.errors import AggregatorError, Rejected
from aggregator.modules import MODULES

# Looking for unknown fields costs more than the update itself. So it is done for a source's
# first messages, and after those once a second.
AUDITED_MESSAGES = 8
AUDIT_EVERY_S = 1.0


class Report(Protocol):
    def __call__(self, level: str, event: str, /, **fields: object) -> None: ...


class Store:
    def __init__(self, report: Report, stale_after_s: Mapping[str, float] | None = None) -> None:
        thresholds = stale_after_s or {}
        for name, seconds in thresholds.items():
            if name not in MODULES or not 0 < seconds < 1e12:
                raise AggregatorError(
                    f"stale_after_s: cannot use {name} = {seconds}. Give a positive number of"
                    f" seconds for any of {', '.join(MODULES)}."
                )
        self.shelves = {
            name: Shelf(module, thresholds.get(name, module.stale_after_s))
            for name, module in MODULES.items()
        }
        self.accepted = self.rejected = self.heartbeats = self.ignored = self.evicted = 0
        self.state_bytes = 0
        self._report = report
        self._topics: dict[bytes, Topic] = {}

    def topics(self) -> Iterator[Topic]:
        for shelf in self.shelves.values():
            yield from shelf.topics.values()

    def apply(self, messages: Sequence[Sequence[bytes]], now: Clock) -> None:
        """Takes a batch of messages, each a list of frames. Bad ones are reported, not raised."""
        latest = now.at + AHEAD
        for frames in messages:
            topic = self._topics.get(frames[0])
            is_new = topic is None
            try:
                if topic is None:
                    topic = self._new_topic(frames[0])
                if len(frames) != 2:
                    raise Refusal("message", "expected two frames: the topic, then JSON")
                payload = frames[1]
                update = topic.decode(payload)
                source = topic.sources.get(update.source)
                seq = update.seq if update.source else None
                if source is not None and seq is not None:
                    if seq <= source.seq:
                        self._repeat(topic, source, update, len(payload), now)
                        continue
                    # A time that was too far ahead must not turn valid by being repeated.
                    refusal = source.refusal
                    if refusal and seq == source.refused_seq and "future" in refusal.problem:
                        raise Refusal(refusal.field, refusal.problem)
                check_times(update, latest)
                if len(payload) > topic.size:
                    self._check_room(topic, update, len(payload))
            except Refusal as refusal:
                self._refuse(topic, frames, refusal, now)
                continue
            if is_new and not self._admit(topic, may_evict_data=update.state is not None):
                self.accepted += 1  # a clear of a topic that is not held
                continue
            if source is None:
                source = self._new_source(topic, update.source, now)
            self._accept(topic, source, update, payload, now)

    def settled(self, receipt: Receipt) -> bool:
        """Whether the receipt's update, or a later one, was held. Raises if it never will be."""
        topic = self._topics.get(receipt.topic.encode())
        source = topic.sources.get(receipt.source) if topic else None
        if source is None:
            return False
        if source.held_seq >= receipt.seq:
            return True
        if source.refused_seq >= receipt.seq:
            raise Rejected(f"The update to {receipt.topic} was refused. {source.refusal}")
        if source.seq >= receipt.seq:
            raise Rejected(
                f"{receipt.topic} is held by another publisher's later message. Give each"
                " publisher a key of its own, and check their clocks."
            )
        return False

    def sweep(self, now: Clock) -> None:
        """Reports what time alone has changed. Snapshots work this out for themselves."""
        for topic in self.topics():
            if topic.update is None:
                continue
            data, holder = topic.data(now), topic.held()[1]
            stale, silent = data.stale, data.publisher == "silent"
            if stale != topic.logged_stale:
                event = "topic.stale" if stale else "topic.fresh"
                self._report("info", event, topic=topic.name, age_s=round(data.age_s))
            if silent != topic.logged_silent:
                level, event = ("warning", "silent") if silent else ("info", "back")
                self._report(level, f"publisher.{event}", topic=topic.name, source=holder.name)
            topic.logged_stale, topic.logged_silent = stale, silent

    def _accept(
        self, topic: Topic, source: Source, update: Update[Any], payload: bytes, now: Clock
    ) -> None:
        self.accepted += 1
        if update.seq is not None:
            source.seq = update.seq
        source.received, source.repeated = now, False
        source.sent_at = update.sent_at or now.at
        source.heard = now.steady
        if now.unread_s:  # it waited out a stall, so it shows life only when it was sent
            waited = now.wall - update.sent_at.timestamp() if update.sent_at else now.unread_s
            source.heard -= min(max(waited, 0.0), now.unread_s)
        # A publisher forgets a topic that it cleared, so a clear promises no heartbeats.
        source.heartbeat_s = None if update.state is None else update.heartbeat_s
        if topic.rejection is not None:
            topic.rejection = None
            topic.shelf.version += 1
        if topic.holder is source or self._outranks(topic, source, now, is_live=True):
            self._hold(topic, source, update, len(payload))
        if now.steady >= source.next_audit:
            self._audit(topic, source, payload, now)

    def _repeat(
        self, topic: Topic, source: Source, update: Update[Any], size: int, now: Clock
    ) -> None:
        if update.seq != source.seq:
            self.ignored += 1
            self._report(
                "warning", "update.out_of_order", topic=topic.name, source=source.name,
                seq=update.seq, last_seq=source.seq,
            )  # fmt: skip
            return
        self.heartbeats += 1
        self._hear(source, now)
        source.heartbeat_s = None if update.state is None else update.heartbeat_s
        is_live = source.status(now) == "connected"
        if topic.holder is not source and self._outranks(topic, source, now, is_live=is_live):
            self._check_room(topic, update, size)
            self._hold(topic, source, update, size)

    @staticmethod
    def _hear(source: Source, now: Clock) -> None:
        if now.unread_s and source.heartbeat_s:
            # A heartbeat carries no time. One that waited out a stall proves one more interval,
            # but for the first, which may have followed its message closely.
            proven = source.heard + source.heartbeat_s * source.repeated
            source.heard = min(now.steady, max(now.steady - now.unread_s, proven))
        else:
            source.heard = now.steady
        source.repeated = True

    def _outranks(self, topic: Topic, source: Source, now: Clock, *, is_live: bool) -> bool:
        holder = topic.holder
        if (
            holder is None
            or (source.sent_at, source.name or "") > (holder.sent_at, holder.name or "")
            or (is_live and holder.status(now) == "silent")
            or (source.received is now and holder.sent_at > now.at + AHEAD)  # clock stepped back
        ):
            return True
        if not source.contested:
            source.contested = True
            self._report(
                "warning", "topic.contested", topic=topic.name, source=source.name,
                holder=holder.name,
            )  # fmt: skip
        return False

    def _hold(self, topic: Topic, source: Source, update: Update[Any], size: int) -> None:
        if update.state is None:
            if topic.update is not None:
                self._report("info", "topic.cleared", topic=topic.name, source=source.name)
            topic.update, size = None, 0
            topic.logged_stale = topic.logged_silent = False
        else:
            if topic.update is None:
                self._report("info", "topic.first_data", topic=topic.name, source=source.name)
            topic.update = update
        source.held_seq = source.seq
        source.contested = False
        topic.holder = source
        topic.prepared = None
        topic.updates += 1
        self.state_bytes += size - topic.size
        topic.size = size
        topic.shelf.version += 1
        topic.shelf.reported = True

    def _check_room(self, topic: Topic, update: Update[Any], size: int) -> None:
        if update.state and self.state_bytes + size - topic.size > limits.MAX_STATE_BYTES:
            raise Refusal("message", "no room; the limit is 8 MiB of state over all topics")

    def _audit(self, topic: Topic, source: Source, payload: bytes, now: Clock) -> None:
        source.audits += 1
        if source.audits >= AUDITED_MESSAGES:
            source.next_audit = now.steady + AUDIT_EVERY_S
        for field in unknown_fields(topic.shelf.module, payload)[:10]:
            self._report(
                "warning", "update.unknown_field", topic=topic.name, source=source.name, field=field
            )

    def _refuse(
        self, topic: Topic | None, frames: Sequence[bytes], refusal: Refusal, now: Clock
    ) -> None:
        sender = sender_of(frames[1] if len(frames) == 2 else b"")
        if topic and (frames[0] in self._topics or self._admit(topic, may_evict_data=False)):
            if sender.source and sender.seq is not None:
                source = topic.sources.get(sender.source)
                source = source or self._new_source(topic, sender.source, now)
                self._hear(source, now)
                if sender.seq == source.refused_seq:
                    return  # the heartbeat of an update that was already counted
                # A new exception, since a raised one keeps its whole message alive.
                source.refused_seq, source.refusal = sender.seq, Refusal(*refusal.args)
            topic.rejection = str(refusal)
            topic.shelf.version += 1
            topic.shelf.reported = True
        self.rejected += 1
        self._report(
            "warning", "update.rejected", topic=frames[0][:160].decode(errors="replace"),
            source=sender.source, field=refusal.field, reason=refusal.problem,
        )  # fmt: skip

    def _new_topic(self, frame: bytes) -> Topic:
        try:
            name = frame.decode()
        except UnicodeDecodeError:
            raise Refusal("topic", "expected UTF-8") from None
        module, key = split_topic(name)
        return Topic(name, key, self.shelves[module.name])

    def _admit(self, topic: Topic, *, may_evict_data: bool) -> bool:
        shelf = topic.shelf
        if len(shelf.topics) >= limits.MAX_KEYS:
            empty = [other for other in shelf.topics.values() if other.update is None]
            if not empty and not may_evict_data:
                return False
            victim = min(empty or shelf.topics.values(), key=Topic.last_heard)
            del shelf.topics[victim.name], self._topics[victim.name.encode()]
            self.state_bytes -= victim.size
            self.evicted += 1
            shelf.version += 1
            self._report("warning", "topic.evicted", topic=victim.name, had_data=not empty)
        shelf.topics[topic.name] = self._topics[topic.name.encode()] = topic
        return True

    def _new_source(self, topic: Topic, name: str | None, now: Clock) -> Source:
        if len(topic.sources) >= limits.MAX_SOURCES:
            others = (source for source in topic.sources.values() if source is not topic.holder)
            victim = min(others, key=lambda source: source.heard)
            del topic.sources[victim.name]
            self._report("info", "source.evicted", topic=topic.name, source=victim.name)
        source = topic.sources[name] = Source(name, now, now.at, now.steady - now.unread_s)
        return source
