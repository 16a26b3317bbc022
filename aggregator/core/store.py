"""The latest state of each topic, and the rules that decide which message that is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from msgspec import UNSET

from aggregator.clock import Clock
from aggregator.core import limits
from aggregator.core.topic import ModuleTopics, Topic, TopicPublisher, TypedIn
from aggregator.core.updates import (
    AHEAD,
    FromTheFuture,
    Refusal,
    check_times,
    sender_of,
    split_topic,
    unknown_fields,
)
from aggregator.core.wire import LOADING, Problem, Receipt, Update
from aggregator.errors import AggregatorError, Rejected
from aggregator.modules.registry import Registry

# Looking for unknown fields costs more than the update itself. So it is done for a publisher's
# first messages, and after those once a second.
AUDITED_MESSAGES = 8
AUDIT_EVERY_S = 1.0


class Report(Protocol):
    def __call__(self, level: str, event: str, /, **fields: object) -> None: ...


class Store:
    def __init__(
        self, modules: Registry, report: Report, stale_after_s: Mapping[str, float] | None = None
    ) -> None:
        thresholds = stale_after_s or {}
        for name, seconds in thresholds.items():
            if name not in modules or not 0 < seconds < 1e12:
                raise AggregatorError(
                    f"stale_after_s: cannot use {name} = {seconds}. Give a positive number of"
                    f" seconds for any of {', '.join(modules)}."
                )
        self.modules = modules
        self.groups = {name: ModuleTopics(modules[name], thresholds.get(name)) for name in modules}
        self.accepted = self.rejected = self.heartbeats = self.ignored = self.evicted = 0
        self.state_bytes = self.changes = 0
        self._report = report
        self._topics: dict[bytes, Topic] = {}

    def topics(self) -> Iterator[Topic]:
        for group in self.groups.values():
            yield from group.topics.values()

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
                publisher = topic.publishers.get(update.source)
                seq = update.seq if update.source else None
                if publisher is not None and seq is not None:
                    if seq <= publisher.seq:
                        self._repeat(topic, publisher, update, len(payload), now)
                        continue
                    # A time that was too far ahead must not turn valid by being repeated.
                    refusal = publisher.refusal
                    if seq == publisher.refused_seq and isinstance(refusal, FromTheFuture):
                        raise FromTheFuture(*refusal.args)
                check_times(update, latest)
                if len(payload) > topic.size:
                    self._check_room(topic, update, len(payload))
            except Refusal as refusal:
                self._refuse(topic, frames, refusal, now)
                continue
            if is_new and not self._admit(topic, update.shared, may_evict_data=bool(update.state)):
                self.accepted += 1  # a clear of a topic that is not held
                continue
            if publisher is None:
                publisher = self._new_publisher(topic, update.source, now)
            self._accept(topic, publisher, update, payload, now)

    def settled(self, receipt: Receipt) -> bool:
        """Whether the receipt's update, or a later one, was held. Raises if it never will be."""
        topic = self._topics.get(receipt.topic.encode())
        publisher = topic.publishers.get(receipt.source) if topic else None
        if publisher is None:
            return False
        if publisher.held_seq >= receipt.seq:
            return True
        if publisher.refused_seq >= receipt.seq:
            raise Rejected(f"The update to {receipt.topic} was refused. {publisher.refusal}")
        if publisher.seq >= receipt.seq:
            raise Rejected(
                f"{receipt.topic} is held by another publisher's later message. Give each"
                " publisher a key of its own, and check their clocks."
            )
        return False

    def parent_of(self, topic: Topic) -> Topic | None:
        """The topic that a table belongs to. None for any other topic."""
        if not (module := topic.group.module.table_of):
            return None
        return self._topics.get((f"{module}/{topic.key}" if topic.key else module).encode())

    def is_left_behind(self, topic: Topic) -> bool:
        """A table whose publisher does not hold its topic may be of anything, and is not read."""
        module = topic.group.module
        if not module.table_of:
            return False
        if module.stands_alone and module.stands_alone(topic.held()[0].state):
            return False
        parent = self.parent_of(topic)
        if parent is None or parent.update is None:
            return True
        return parent.held()[1].name != topic.held()[1].name

    def keep(self, topic: Topic, keeper: str, amend: Callable[[Any], Any]) -> None:
        """The topic's state, and each later one, is held as each keeper's `amend` gives it."""
        state, topic.kept[keeper] = topic.held()[0].state, amend
        if amend(state) != state:
            self.renew(topic)

    def set_typed_in(self, module: str, typed_in: TypedIn, now: Clock) -> None:
        """What is held is amended anew, and stays as old as it was."""
        group = self.groups[module]
        group.typed_in = typed_in
        for topic in group.topics.values():
            self.renew(topic)
            if group.on_hold:
                group.on_hold(topic, now)

    def renew(self, topic: Topic) -> None:
        """After a change to what is added to its state."""
        topic.prepared = None
        topic.changed = self.changes = self.changes + 1
        topic.group.version += 1

    def sweep(self, now: Clock) -> None:
        """Reports what time alone has changed. Snapshots work this out for themselves."""
        for topic in self.topics():
            if topic.update is None or topic.group.module.table_of:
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
        self,
        topic: Topic,
        publisher: TopicPublisher,
        update: Update[Any],
        payload: bytes,
        now: Clock,
    ) -> None:
        self.accepted += 1
        if update.seq is not None:
            publisher.seq = update.seq
        publisher.received, publisher.repeated = now, False
        publisher.has_only_a_problem = update.state is UNSET
        publisher.shared = update.shared
        publisher.sent_at = update.sent_at or now.at
        publisher.heard = now.steady
        if now.unread_s:  # it waited out a stall, so it shows life only when it was sent
            waited = now.wall - update.sent_at.timestamp() if update.sent_at else now.unread_s
            publisher.heard -= min(max(waited, 0.0), now.unread_s)
        # A publisher forgets a topic that it cleared, so a clear promises no heartbeats.
        publisher.heartbeat_s = None if update.is_clear() else update.heartbeat_s
        if topic.rejection is not None and (topic.is_rejection_shared or not update.shared):
            topic.rejection = None
            topic.group.version += 1
        if topic.holder is publisher or self._outranks(topic, publisher, update, now, True):
            self._hold(topic, publisher, update, len(payload), now)
        if now.steady >= publisher.next_audit:
            self._audit(topic, publisher, payload, now)

    def _repeat(
        self, topic: Topic, publisher: TopicPublisher, update: Update[Any], size: int, now: Clock
    ) -> None:
        if update.seq != publisher.seq:
            self.ignored += 1
            self._report(
                "warning", "update.out_of_order", topic=topic.name, source=publisher.name,
                seq=update.seq, last_seq=publisher.seq,
            )  # fmt: skip
            return
        self.heartbeats += 1
        self._hear(publisher, now)
        publisher.heartbeat_s = None if update.is_clear() else update.heartbeat_s
        is_live = publisher.status(now) == "connected"
        if topic.holder is not publisher and self._outranks(topic, publisher, update, now, is_live):
            self._check_room(topic, update, size)
            self._hold(topic, publisher, update, size, now)

    @staticmethod
    def _hear(publisher: TopicPublisher, now: Clock) -> None:
        if now.unread_s and publisher.heartbeat_s:
            # A heartbeat carries no time. One that waited out a stall proves one more interval,
            # but for the first, which may have followed its message closely.
            proven = publisher.heard + publisher.heartbeat_s * publisher.repeated
            publisher.heard = min(now.steady, max(now.steady - now.unread_s, proven))
        else:
            publisher.heard = now.steady
        publisher.repeated = True

    def _outranks(
        self,
        topic: Topic,
        publisher: TopicPublisher,
        update: Update[Any],
        now: Clock,
        is_live: bool,
    ) -> bool:
        holder = topic.holder
        if update.shared and (topic.is_blank() or topic.is_local()):
            publisher.held_seq = publisher.seq  # giving way is no failure of its receipt
            return topic.is_blank() and not update.is_clear()
        if topic.is_shared() and not update.shared:
            publisher.held_seq = publisher.seq
            return not update.is_clear()
        if (
            holder
            and publisher.repeated
            and holder.has_only_a_problem != publisher.has_only_a_problem
        ):
            # Between two that live, the one with data wins, or they would take turns.
            return is_live and (holder.has_only_a_problem or holder.status(now) == "silent")
        if (
            holder is None
            or (publisher.sent_at, publisher.name or "") > (holder.sent_at, holder.name or "")
            or (is_live and holder.status(now) == "silent")
            or (publisher.received is now and holder.sent_at > now.at + AHEAD)  # clock stepped back
        ):
            return True
        if not publisher.contested:
            publisher.contested = True
            self._report(
                "warning", "topic.contested", topic=topic.name, source=publisher.name,
                holder=holder.name,
            )  # fmt: skip
        return False

    def _hold(
        self, topic: Topic, publisher: TopicPublisher, update: Update[Any], size: int, now: Clock
    ) -> None:
        if topic.is_shared() and not update.shared:  # nothing of another desk's passes for ours
            self.state_bytes -= topic.size
            topic.update, topic.problem, topic.size = None, None, 0
        topic.loading_since = None
        if update.problem == LOADING and update.state is UNSET and topic.is_blank():
            topic.loading_since = publisher.sent_at
        elif update.problem or topic.problem:
            self._set_problem(topic, publisher, update.problem)
        is_undated_repeat = (
            update.problem
            and not update.as_of
            and topic.update
            and topic.update.state == update.state
        )
        if update.state is UNSET or is_undated_repeat:  # trouble makes no data younger
            size = topic.size
        elif update.state is None:
            if topic.update is not None:
                self._report("info", "topic.cleared", topic=topic.name, source=publisher.name)
            topic.update, size = None, 0
            topic.logged_stale = topic.logged_silent = False
        else:
            if topic.update is None:
                self._report("info", "topic.first_data", topic=topic.name, source=publisher.name)
            topic.update, topic.received = update, publisher.received
        publisher.held_seq = publisher.seq
        publisher.contested = False
        topic.holder = publisher
        topic.prepared = None
        topic.updates += 1
        topic.changed = self.changes = self.changes + 1
        self.state_bytes += size - topic.size
        topic.size = size
        topic.group.version += 1
        topic.group.reported |= update.state is not UNSET
        if topic.group.on_hold:
            topic.group.on_hold(topic, now)

    def _set_problem(self, topic: Topic, publisher: TopicPublisher, text: str | None) -> None:
        if text and not topic.problem:
            self._report("warning", "topic.failing", topic=topic.name, source=publisher.name)
        elif not text:
            self._report("info", "topic.recovered", topic=topic.name, source=publisher.name)
        since = topic.problem.since if topic.problem else publisher.sent_at
        topic.problem = Problem(text[: limits.MAX_PROBLEM_LENGTH], since) if text else None

    def _check_room(self, topic: Topic, update: Update[Any], size: int) -> None:
        total = self.state_bytes + size - topic.size if update.state else 0
        if update.shared and total > limits.MAX_STATE_BYTES // 2:  # the rest is for our own
            raise Refusal("message", "no room; shared topics stop at 4 MiB of state over all")
        if topic.group.module.table_of and total > limits.MAX_STATE_BYTES // 2:
            raise Refusal("message", "no room; tables stop at 4 MiB of state over all")
        if total > limits.MAX_STATE_BYTES:
            raise Refusal("message", "no room; the limit is 8 MiB of state over all topics")

    def _audit(self, topic: Topic, publisher: TopicPublisher, payload: bytes, now: Clock) -> None:
        publisher.audits += 1
        if publisher.audits >= AUDITED_MESSAGES:
            publisher.next_audit = now.steady + AUDIT_EVERY_S
        for field in unknown_fields(topic.group.module, payload)[:10]:
            self._report(
                "warning",
                "update.unknown_field",
                topic=topic.name,
                source=publisher.name,
                field=field,
            )

    def _refuse(
        self, topic: Topic | None, frames: Sequence[bytes], refusal: Refusal, now: Clock
    ) -> None:
        sender = sender_of(frames[1] if len(frames) == 2 else b"")
        shared = sender.shared is True
        if topic and (
            frames[0] in self._topics or self._admit(topic, shared, may_evict_data=False)
        ):
            if sender.source and sender.seq is not None:
                publisher = topic.publishers.get(sender.source)
                publisher = publisher or self._new_publisher(topic, sender.source, now)
                self._hear(publisher, now)
                if sender.seq == publisher.refused_seq:
                    return  # the heartbeat of an update that was already counted
                # A new exception, since a raised one keeps its whole message alive.
                publisher.refused_seq, publisher.refusal = sender.seq, type(refusal)(*refusal.args)
            if not (shared and topic.is_local()):
                topic.rejection, topic.is_rejection_shared = str(refusal), shared
            topic.group.version += 1
            topic.group.reported = True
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
        module, key = split_topic(name, self.modules)
        return Topic(name, key, self.groups[module.name])

    def _admit(self, topic: Topic, shared: bool, *, may_evict_data: bool) -> bool:
        group = topic.group
        if len(group.topics) >= limits.MAX_KEYS:
            others = [other for other in group.topics.values() if not other.is_local()]
            may_evict_data |= bool(others) and not shared
            others = others if others or shared else list(group.topics.values())
            empty = [other for other in others if other.update is None]
            if not (empty or (others and may_evict_data)):
                return False
            quiet = [other for other in empty if other.problem is None]
            victim = min(quiet or empty or others, key=Topic.last_heard)
            del group.topics[victim.name], self._topics[victim.name.encode()]
            self.state_bytes -= victim.size
            self.evicted += 1
            group.version += 1
            self._report("warning", "topic.evicted", topic=victim.name, had_data=not empty)
        group.topics[topic.name] = self._topics[topic.name.encode()] = topic
        return True

    def _new_publisher(self, topic: Topic, name: str | None, now: Clock) -> TopicPublisher:
        if len(topic.publishers) >= limits.MAX_PUBLISHERS:
            others = (
                publisher
                for publisher in topic.publishers.values()
                if publisher is not topic.holder
            )
            victim = min(others, key=lambda publisher: publisher.heard)
            del topic.publishers[victim.name]
            self._report("info", "source.evicted", topic=topic.name, source=victim.name)
        publisher = topic.publishers[name] = TopicPublisher(
            name, now, now.at, now.steady - now.unread_s
        )
        return publisher
