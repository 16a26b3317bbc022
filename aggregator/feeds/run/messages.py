"""One feed's readings as checked messages, each on its topic. Nothing is checked twice."""

from collections.abc import Callable, Mapping, Sequence

from aggregator.core.limits import MAX_KEYS
from aggregator.core.outgoing import Outgoing, checked
from aggregator.core.updates import FromTheFuture
from aggregator.errors import InvalidState
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Reading
from aggregator.feeds.run.naming import FeedInfo, Naming
from aggregator.modules.fields import State
from aggregator.modules.registry import Registry

_Tables = dict[str | None, tuple[State, Outgoing]]  # by key


class Messages:
    def __init__(self, feed: FeedInfo, modules: Registry, log: Callable[..., None]) -> None:
        self._feed, self._modules, self._log = feed, modules, log
        self.table_names = [name for name, it in modules.items() if it.table_of in feed.modules]
        self._tables: dict[str, _Tables] = {name: {} for name in self.table_names}
        self._checked: dict[str, dict[str | None, tuple[Reading, Outgoing]]] = {}

    def of_states(
        self, module: str, readings: Sequence[Reading], naming: Naming, *, is_keyed: bool
    ) -> dict[str | None, tuple[Reading, Outgoing]]:
        """By key. Of two readings with one key, the newer counts, or else the first."""
        if len(readings) > MAX_KEYS:
            problem = f"it holds over {MAX_KEYS} instruments. Choose with --symbol."
            raise SourceError(Fault.TOO_LARGE, problem, source=self._feed.name, setting="symbol")
        before = self._checked.get(module, {})
        now: dict[str | None, tuple[Reading, Outgoing]] = {}
        for reading in readings:
            key = self._key(reading, is_keyed, module in naming.shared, naming.label)
            if key in now:
                reason = f"It gives {now[key][1].topic} twice. Only the newer is used."
                self._log("warning", "feed.warning", module, reason=reason)
                held_at = now[key][0].as_of
                if not (reading.as_of and held_at and reading.as_of > held_at):
                    continue
            if key in before and before[key][0] is reading:
                now[key] = before[key]
            else:
                now[key] = reading, self._check(module, key, reading)
        self._checked[module] = now
        return now

    def of_tables(
        self, module: str, readings: Mapping[str | None, Reading]
    ) -> dict[str, dict[str, Outgoing]]:
        """By table, for the module's readings. A table that is refused costs no state."""
        modules, messages = self._modules, {}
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
                    self._log("warning", "feed.warning", name, reason=f"Not published: {error}.")
            messages[name] = {message.topic: message for _, message in now.values()}
        return messages

    def _key(self, reading: Reading, is_keyed: bool, is_shared: bool, label: str) -> str | None:
        if not (is_keyed or is_shared):
            return self._feed.key or reading.key
        names = (reading.key, *(getattr(reading.state, name, None) for name in ("symbol", "name")))
        own = next((name for name in names if name and isinstance(name, str)), None)
        if own is None and is_shared:
            own = label
        return "/".join(filter(None, (self._feed.key, own))) or None

    def _check(self, module: str, key: str | None, reading: Reading) -> Outgoing:
        threshold = self._feed.stale_after_s or reading.stale_after_s
        try:
            return checked(
                self._modules[module], reading.state, key, reading.as_of, None, threshold
            )
        except InvalidState as error:
            problem = f"it cannot be published: {error}."
            fault = Fault.AHEAD if isinstance(error, FromTheFuture) else Fault.INVALID
            raise SourceError(fault, problem, source=self._feed.name) from None
