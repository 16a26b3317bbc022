"""Where one feed's readings and failures go: it names their topics, checks them and sends them."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from msgspec import UNSET, structs

from aggregator.bus.log import ThrottledLog
from aggregator.core.limits import MAX_KEYS, MAX_NAME_LENGTH
from aggregator.core.outgoing import Outgoing, checked
from aggregator.core.updates import FromTheFuture
from aggregator.core.wire import LOADING
from aggregator.errors import InvalidState
from aggregator.feeds.run.checkpoints import Checkpoint, CheckpointFile
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Reading
from aggregator.feeds.run.limits import DeskLimits, Limits
from aggregator.feeds.run.naming import FeedInfo
from aggregator.modules.fields import State
from aggregator.modules.registry import Registry

Send = Callable[[Outgoing], object]
_Tables = dict[str | None, tuple[State, Outgoing]]  # by key


class Outlets:
    """One for each feed of a process. No feed overwrites or clears another's topic."""

    def __init__(
        self,
        feeds: Sequence[FeedInfo],
        modules: Registry,
        send: Send,
        accounts: Mapping[str, Limits] | None = None,
    ) -> None:
        self.modules = modules
        self.send = send
        local = [feed for feed in feeds if not feed.is_from_desks]
        self.limits = DeskLimits(accounts or {}, sum("account" in feed.modules for feed in local))
        self.owners: dict[str, Outlet] = {}
        self.lock = threading.RLock()
        feeding = Counter((module, feed.key) for feed in local for module in feed.modules)
        labels: Counter[object] = Counter()
        self.each: list[Outlet] = []
        for feed in feeds:
            label = feed.label[:60].encode(errors="replace").decode()
            labels[same := (feed.modules, feed.key, label)] += 1
            if labels[same] > 1:
                label += f"-{labels[same]}"
            shared = {module for module in feed.modules if feeding[module, feed.key] > 1}
            self.each.append(Outlet(feed, self, label, shared))

    def close(self) -> None:
        with self.lock:
            for outlet in self.each:
                outlet.close()
            self.send = lambda message: None


class Outlet:
    def __init__(self, feed: FeedInfo, outlets: Outlets, label: str, shared: set[str]) -> None:
        self.checkpoint = Checkpoint()
        self.last_error: SourceError | None = None
        self.successes = 0
        self._feed, self._outlets, self._label = feed, outlets, label
        self._shared = shared  # modules that other feeds publish too, so that each needs keys
        self._via = f"-shared{len(outlets.each) + 1}" if feed.is_from_desks else ""
        self._owners = {} if feed.is_from_desks else outlets.owners
        self._file: CheckpointFile | None = None
        tables = [name for name, it in outlets.modules.items() if it.table_of in feed.modules]
        self._sent: dict[str, dict[str, Outgoing]] = {it: {} for it in (*feed.modules, *tables)}
        self._tables: dict[str, _Tables] = {name: {} for name in tables}
        self._checked: dict[str, dict[str | None, tuple[Reading, Outgoing]]] = {}
        self._throttle = ThrottledLog(time.monotonic())
        self._loading: dict[str, str] = {}  # by module, the topic that says so
        self._next_event: dict[str, str] = {}
        self._failures: dict[str, str] = {}
        self._failure_count = 0
        self._warnings: dict[str, set[str]] = {}

    def follow(self, *, remember: bool) -> None:
        """Takes up the topics that this feed had before a restart, and says that it is loading."""
        if remember:
            self._file = CheckpointFile(f"{self._feed.identity} {self._label}")
            self.checkpoint = self._file.load()
            for module in self._feed.modules:
                self._begin_loading(module)
        self._next_event = dict.fromkeys(self._feed.modules, "feed.started")
        for topic in self.checkpoint.topics:
            self._sent.get(topic.partition("/")[0], {})[topic] = Outgoing(topic)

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
        if module == "account":
            with self._outlets.lock:
                readings = self._outlets.limits.apply(
                    self, self._feed.key, self._feed.limits, readings
                )
        messages = self._messages(module, readings)
        errors_by_key = errors_by_key or {}
        for (topic, message), reading in zip(list(messages.items()), readings, strict=True):
            if cause := error or errors_by_key.get(reading.key or ""):
                messages[topic] = structs.replace(message, problem=cause.reason())
        error = error or next(iter(errors_by_key.values()), None)
        by_key = {key: reading for key, (reading, _) in self._checked[module].items()}
        self._replace(module, messages, error, self._table_messages(module, by_key))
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
        self._checked[module] = {}
        if error and not messages:
            messages = [Outgoing(self._placeholder(module), problem=error.reason())]
        tables = None if readings is None else self._table_messages(module, readings)
        self._replace(module, {message.topic: message for message in messages}, error, tables)

    def _replace(
        self,
        module: str,
        messages: Mapping[str, Outgoing],
        error: SourceError | None,
        tables: Mapping[str, Mapping[str, Outgoing]] | None = None,
    ) -> None:
        with self._outlets.lock:
            if taken := [topic for topic in messages if not self._may_use(topic)]:
                raise self._conflict(taken[0])
            # Tables first, so that whoever sees a state can look into it.
            for name, its in {**(tables or {}), module: messages}.items():
                for topic in self._sent[name].keys() - its.keys():
                    self._withdraw(name, topic)
                for topic, message in its.items():
                    self._owners[topic] = self
                    self._send(name, message)
            self._end_loading(module)
        self._remember()
        if error:
            return self._log_failure(module, error)
        self.successes += 1
        self._failures.pop(module, None)
        if event := self._next_event.pop(module, None):
            self.log("info", event, module, topics=list(messages))

    def fail(self, error: SourceError, module: str | None = None) -> None:
        """The last good states stay, at their true age, until the next `publish` of the module."""
        for name in [module] if module else self._feed.modules:
            self._mark(name, error.reason())
            self._end_loading(name)
            self._log_failure(name, error)
        self._remember()

    def mark_waiting(self) -> None:
        """Each module that has neither published nor failed. It is no failure for the log."""
        for module in self._feed.modules:
            if module not in self._checked and module not in self._failures:
                self._mark(module, Fault.WAITING.value)
        self._remember()

    def shares(self, module: str) -> bool:
        """Whether another feed brings that module under the same key, so neither may have it."""
        return module in self._shared

    def has_published_all(self) -> bool:
        return self._checked.keys() >= set(self._feed.modules)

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
        self._throttle(level, event, module=module, source=self._feed.name, **fields)

    def _begin_loading(self, module: str) -> None:
        """On a topic of its own, so that ending it clears nobody's data."""
        name = "/".join(filter(None, (LOADING, self._feed.key, self._label)))
        self._loading[module] = topic = f"{module}/{name[:MAX_NAME_LENGTH]}"
        self._outlets.send(Outgoing(topic, problem=LOADING))

    def _end_loading(self, module: str) -> None:
        with self._outlets.lock:
            if topic := self._loading.pop(module, None):
                self._outlets.send(Outgoing(topic, None))

    def _mark(self, module: str, problem: str) -> None:
        with self._outlets.lock:
            held = self._sent[module].values()
            messages = [m for m in held if not m.is_clear() and self._may_use(m.topic)]
            for message in messages or [Outgoing(self._placeholder(module))]:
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

    def _messages(self, module: str, readings: Sequence[Reading]) -> dict[str, Outgoing]:
        if len(readings) > MAX_KEYS:
            problem = f"it holds over {MAX_KEYS} instruments. Choose with --symbol."
            raise SourceError(Fault.TOO_LARGE, problem, source=self._feed.name, setting="symbol")
        is_keyed = len(readings) > 1 or module in self.checkpoint.keyed
        before, now = self._checked.get(module, {}), {}
        for reading in readings:
            key = self._key(reading, is_keyed, module in self._shared)
            if key in now:
                raise self._conflict(f"{module}/{key}" if key else module)
            if key in before and before[key][0] is reading:
                now[key] = before[key]
            else:
                now[key] = reading, self._check(module, key, reading)
        self._checked[module] = now
        if is_keyed and module not in self.checkpoint.keyed:
            self.checkpoint.keyed.append(module)  # an instrument that is left alone keeps its key
        return {message.topic: message for _, message in now.values()}

    def _table_messages(
        self, module: str, readings: Mapping[str | None, Reading]
    ) -> dict[str, dict[str, Outgoing]]:
        """By table, for the module's readings. A table that is refused costs no state."""
        modules, messages = self._outlets.modules, {}
        for name, before in self._tables.items():
            if modules[name].table_of != module:
                continue
            self._tables[name] = now = {}
            for key, reading in readings.items():
                table = {type(it): it for it in reading.tables}.get(modules[name].state_type)
                if table is None:
                    continue
                try:
                    if key in before and (before[key][0] is table or before[key][0] == table):
                        now[key] = before[key]
                    else:
                        now[key] = table, checked(modules[name], table, key, reading.as_of)
                except InvalidState as error:
                    self.log("warning", "feed.warning", name, reason=f"Not published: {error}.")
            messages[name] = {message.topic: message for _, message in now.values()}
        return messages

    def _key(self, reading: Reading, is_keyed: bool, is_shared: bool) -> str | None:
        if not (is_keyed or is_shared):
            return self._feed.key or reading.key
        names = (reading.key, *(getattr(reading.state, name, None) for name in ("symbol", "name")))
        own = next((name for name in names if name and isinstance(name, str)), None)
        if own is None and is_shared:
            own = self._label
        return "/".join(filter(None, (self._feed.key, own))) or None

    def _check(self, module: str, key: str | None, reading: Reading) -> Outgoing:
        threshold = self._feed.stale_after_s or reading.stale_after_s
        try:
            return checked(
                self._outlets.modules[module], reading.state, key, reading.as_of, None, threshold
            )
        except InvalidState as error:
            problem = f"it cannot be published: {error}."
            fault = Fault.AHEAD if isinstance(error, FromTheFuture) else Fault.INVALID
            raise SourceError(fault, problem, source=self._feed.name) from None

    def _placeholder(self, module: str) -> str:
        """Not the plain topic, which may hold another publisher's good data."""
        topic = f"{module}/{self._feed.key or self._label}"
        is_own = self._may_use(topic) and not (self._feed.key and module in self._shared)
        return topic if is_own else f"{topic[:60]}/{self._label}"

    def _may_use(self, topic: str) -> bool:
        return self._owners.get(topic, self) is self

    def _send(self, module: str, message: Outgoing) -> None:
        if self._sent[module].get(message.topic) != message:
            self._sent[module][message.topic] = message
            self._outlets.send(structs.replace(message, via=self._via))

    def _withdraw(self, module: str, topic: str) -> None:
        if self._may_use(topic):
            self._send(module, Outgoing(topic, None))
            self._owners.pop(topic, None)
        del self._sent[module][topic]

    def _remember(self) -> None:
        self._throttle.tick(time.monotonic())
        if self._file:
            held = (message for sent in self._sent.values() for message in sent.values())
            self.checkpoint.topics = [message.topic for message in held if not message.is_clear()]
            self._file.save(self.checkpoint)

    def _conflict(self, topic: str) -> SourceError:
        problem = (
            f"Two sources hold {topic}. Give each its own key, or put a pattern in quotes to read"
            " only the newest file."
        )
        return SourceError(Fault.CONFLICT, problem)
