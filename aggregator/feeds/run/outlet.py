"""Where one feed's readings and failures go. It sends them, and knows what its topics hold."""

import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from msgspec import UNSET, structs

from aggregator.bus.log import ThrottledLog
from aggregator.core.limits import MAX_NAME_LENGTH
from aggregator.core.outgoing import Outgoing
from aggregator.core.wire import LOADING
from aggregator.feeds.run.checkpoints import Checkpoint, CheckpointFile, checksum
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Reading
from aggregator.feeds.run.messages import Messages
from aggregator.feeds.run.naming import FeedInfo, Naming, checkpoint_file
from aggregator.modules import Account
from aggregator.modules.trades.table import standing_alone

if TYPE_CHECKING:
    from aggregator.feeds.run.outlets import Outlets


class _Published(NamedTuple):
    readings: Sequence[Reading]  # as the source gave them
    problems: Sequence[str | None]  # one for each


class Outlet:
    def __init__(self, feed: FeedInfo, outlets: "Outlets", naming: Naming) -> None:
        self.feed, self.naming = feed, naming
        self.checkpoint = Checkpoint()
        self.last_error: SourceError | None = None
        self.successes = self.place = 0
        self.lock = threading.RLock()  # the settings change in another thread than the feed's
        self._outlets, number = outlets, next(outlets.numbers)
        self._via = f"-shared{number}" if feed.is_from_desks else ""
        self._claims = outlets.claims
        self._file: CheckpointFile | None = None
        self._messages = Messages(feed, outlets.modules, self.log)
        names = (*feed.modules, *self._messages.table_names)
        self._sent: dict[str, dict[str, Outgoing]] = {name: {} for name in names}
        self._throttle = ThrottledLog(time.monotonic())
        self._is_removed = False
        self._failure_count = 0
        # The rest is by module.
        self._published: dict[str, _Published | None] = {}  # None: the feed named the topics
        self._marks: dict[str, str] = {}  # the problem that has come up since
        self._loading: dict[str, str] = {}  # the topic that says so
        self._next_event: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        self._warnings: dict[str, set[str]] = {}

    def follow(self, *, remember: bool) -> None:
        """Takes up the topics that this feed had before a restart, and says that it is loading."""
        if remember:
            self._file = checkpoint_file(self.feed, self.naming)
            self.checkpoint = self._file.load()
            for module in self.feed.modules:
                self._begin_loading(module)
        self._next_event = dict.fromkeys(self.feed.modules, "feed.started")
        for topic in self.checkpoint.topics:
            if topic not in self._loading.values() and topic.partition("/")[0] in self._sent:
                self._send(topic.partition("/")[0], Outgoing(topic))
        self._remember()

    def publish(
        self,
        module: str,
        readings: Sequence[Reading],
        error: SourceError | None = None,
        errors_by_key: Mapping[str, SourceError] | None = None,
    ) -> None:
        """All that the feed now knows in a module, whole or not at all. Other keys are cleared.

        `error` marks them all as failing, and `errors_by_key` some.
        """
        errors_by_key = errors_by_key or {}
        causes = [error or errors_by_key.get(reading.key or "") for reading in readings]
        published = _Published(tuple(readings), [it.reason() if it else None for it in causes])
        error = error or next(iter(errors_by_key.values()), None)
        with self.lock:
            if self._is_removed:
                return
            readings = self._send_readings(module, published)
            self._note_answer(module, published, error)
            if error:
                return
            warnings = {warning for reading in readings for warning in reading.warnings}
            for warning in sorted(warnings - self._warnings.get(module, set())):
                self.log("warning", "feed.warning", module, reason=warning)
            self._warnings[module] = warnings

    def pass_on(
        self,
        module: str,
        messages: Sequence[Outgoing],
        error: SourceError | None,
        readings: Mapping[str | None, Reading] | None = None,
    ) -> None:
        """As `publish`, for checked messages that have their topics and problems already.

        `readings` are what they were made from, by key, and give the tables.
        """
        with self.lock:
            if self._is_removed:
                return
            if error and not messages:
                messages = [Outgoing(self._placeholder(module), problem=error.reason())]
            tables = {} if readings is None else self._messages.of_tables(module, readings)
            self._replace(module, messages, tables)
            self._note_answer(module, None, error)

    def fail(self, error: SourceError, module: str | None = None) -> None:
        """The last good states stay, at their true age, until the next `publish` of the module."""
        with self.lock:
            if self._is_removed:
                return
            for name in [module] if module else self.feed.modules:
                self._mark(name, error.reason())
                self._end_loading(name)
                self._log_failure(name, error)
            self._remember()

    def mark_waiting(self) -> None:
        """Each module that has neither published nor failed. It is no failure for the log."""
        with self.lock:
            for module in self.feed.modules:
                if not (self._is_removed or module in self._published or module in self._failures):
                    self._mark(module, Fault.WAITING.value)
            self._remember()

    def shares(self, module: str) -> bool:
        """Whether another feed brings that module under the same key, so neither may have it."""
        return module in self.naming.shared

    def has_published_all(self) -> bool:
        return self._published.keys() >= set(self.feed.modules)

    def give_up_name(self) -> None:
        """Its data stays until `send_again`, so a topic that keeps its name has no gap."""
        with self._outlets.lock:
            for name, sent in self._sent.items():
                for topic, message in list(sent.items()):
                    if message.encoded is UNSET:
                        self._withdraw(name, topic)
        for topic in self._loading.values():
            self._outlets.send(Outgoing(topic, None))
        if self._file:
            self._file.save(structs.replace(self.checkpoint, topics=[], yielded=[]))

    def take_name(self, naming: Naming) -> None:
        self.naming = naming
        self._file = self._file and checkpoint_file(self.feed, naming)
        for module in list(self._loading):
            self._begin_loading(module)

    def send_again(self) -> None:
        """Whatever comes out differently by now, with the time and the problem that it had."""
        for module in self.feed.modules:
            if published := self._published.get(module):
                try:
                    self._send_readings(module, published, self._marks.get(module))
                except SourceError as error:
                    self._clear(module)
                    self.fail(error, module)

    def mark_again(self) -> None:
        for module, problem in list(self._marks.items()):
            self._mark(module, problem)
        self._remember()

    def remove(self) -> None:
        """Clears all that it holds. Whatever its feed still says is dropped."""
        with self.lock:
            for module in self.feed.modules:
                self._clear(module)
                self._end_loading(module)
            self._remember()
            self._is_removed, self._file = True, None
            self._throttle.flush()

    def close(self) -> None:
        """A feed that never loaded takes its line out of the snapshot."""
        for module, sent in self._sent.items():
            self._end_loading(module)
            if (message := sent.get(self._placeholder(module))) and message.encoded is UNSET:
                self._withdraw(module, message.topic)
            if self._via and not all(message.is_clear() for message in sent.values()):
                self._mark(module, Fault.LEFT.value)  # nobody is left to say if that desk dies
        self._throttle.flush()

    def log(self, level: str, event: str, module: str, **fields: object) -> None:
        self._throttle(level, event, module=module, source=self.feed.name, **fields)

    def _send_readings(
        self, module: str, published: _Published, mark: str | None = None
    ) -> Sequence[Reading]:
        """Gives them as sent, with their limits."""
        readings, feed, keyed = published.readings, self.feed, self.checkpoint.keyed
        if module == "account":
            is_followed_file = self._file and not feed.is_platform
            read_from = f"{checksum(feed.identity):08x}" if is_followed_file else None
            with self._outlets.lock:
                readings = self._outlets.limits.apply(
                    self, feed.key, feed.limits, readings, read_from
                )
        is_keyed = len(readings) > 1 or module in keyed
        by_key = self._messages.of_states(module, readings, self.naming, is_keyed=is_keyed)
        if is_keyed and module not in keyed:
            keyed.append(module)  # an instrument that is left alone keeps its key
        messages, problems = [], dict(zip(map(id, readings), published.problems, strict=True))
        for reading, message in by_key.values():
            problem = mark if mark and not message.is_clear() else problems[id(reading)]
            messages.append(structs.replace(message, problem=problem) if problem else message)
        if mark and all(message.is_clear() for message in messages):
            messages.append(Outgoing(self._placeholder(module), problem=mark))
        with_tables = {key: it for key, (it, _) in by_key.items()} | self._histories(by_key)
        self._replace(module, messages, self._messages.of_tables(module, with_tables))
        return readings

    def _histories(
        self, by_key: Mapping[str | None, tuple[Reading, Outgoing]]
    ) -> dict[str | None, Reading]:
        """The trades of each account that another feed holds, under a key of their own."""
        found: dict[str | None, Reading] = {}
        for key, (reading, message) in by_key.items():
            with self._outlets.lock:
                has_yielded = self._claims.is_outranked(self, message)
            if has_yielded and isinstance(reading.state, Account):
                table = standing_alone(reading.state, key, reading.tables)
                own_key = f"{key}/{self.naming.label}"[:MAX_NAME_LENGTH]
                found[own_key] = structs.replace(reading, tables=(table,))
        return found

    def _replace(
        self,
        module: str,
        messages: Sequence[Outgoing],
        tables: Mapping[str, Mapping[str, Outgoing]],
    ) -> None:
        by_topic = {message.topic: message for message in messages}
        with self._outlets.lock:
            # Tables first, so that whoever sees a state can look into it.
            for name, its in {**tables, module: by_topic}.items():
                for topic in self._sent[name].keys() - its.keys():
                    self._withdraw(name, topic)
                for message in its.values():
                    self._send(name, message)

    def _clear(self, module: str) -> None:
        self._replace(module, [], self._messages.of_tables(module, {}))

    def _note_answer(
        self, module: str, published: _Published | None, error: SourceError | None
    ) -> None:
        self._published[module] = published
        self._marks.pop(module, None)
        self._end_loading(module)
        self._remember()
        if error:
            return self._log_failure(module, error)
        self.successes += 1
        self._failures.pop(module, None)
        if event := self._next_event.pop(module, None):
            self.log("info", event, module, topics=list(self._sent[module]))

    def _begin_loading(self, module: str) -> None:
        """On a topic of its own, so that ending it clears nobody's data."""
        name = "/".join(filter(None, (LOADING, self.feed.key, self.naming.label)))
        self._loading[module] = topic = f"{module}/{name[:MAX_NAME_LENGTH]}"
        self._outlets.send(Outgoing(topic, problem=LOADING))

    def _end_loading(self, module: str) -> None:
        with self._outlets.lock:
            if topic := self._loading.pop(module, None):
                self._outlets.send(Outgoing(topic, None))

    def _mark(self, module: str, problem: str) -> None:
        with self._outlets.lock:
            self._marks[module] = problem
            messages = [it for it in self._sent[module].values() if not it.is_clear()]
            if not any(self._may_use(it.topic) for it in messages):
                messages.append(Outgoing(self._placeholder(module)))
            for message in messages:
                is_silent = bool(self._via and message.encoded)
                self._send(module, structs.replace(message, problem=problem, is_silent=is_silent))

    def _log_failure(self, module: str, error: SourceError) -> None:
        self.last_error = error
        self._failure_count += 1
        reason = error.message(is_private=self._outlets.modules[module].feed.is_private)
        if reason != self._failures.get(module):
            self._failures[module] = reason
            self._next_event.setdefault(module, "feed.recovered")
            self.log("warning", "feed.failed", module, reason=reason, failures=self._failure_count)

    def _placeholder(self, module: str) -> str:
        """Not the plain topic, which may hold another publisher's good data."""
        topic = f"{module}/{self.feed.key or self.naming.label}"
        is_own = self._may_use(topic) and not (self.feed.key and self.shares(module))
        return topic if is_own else f"{topic[:60]}/{self.naming.label}"

    def _may_use(self, topic: str) -> bool:
        with self._outlets.lock:
            return bool(self._via) or self._claims.holder(topic) in (None, self)

    def _send(self, module: str, message: Outgoing) -> None:
        if self._sent[module].get(message.topic) == message:
            return
        self._sent[module][message.topic] = message
        with self._outlets.lock:
            if not self._via:
                self._claims.offer(self, message)
            elif message != Outgoing(message.topic):
                self._outlets.send(structs.replace(message, via=self._via))

    def _withdraw(self, module: str, topic: str) -> None:
        if self._via:
            self._send(module, Outgoing(topic, None))
        else:
            self._claims.withdraw(self, topic)
        del self._sent[module][topic]

    def _remember(self) -> None:
        self._throttle.tick(time.monotonic())
        if self._file:
            given = [it for sent in self._sent.values() for it in sent.values()]
            held = [it.topic for it in given if not it.is_clear() and self._may_use(it.topic)]
            self.checkpoint.topics = [*held, *self._loading.values()]
            self.checkpoint.yielded = [
                it.topic for it in given if it.encoded and not self._may_use(it.topic)
            ]
            self._file.save(self.checkpoint)
