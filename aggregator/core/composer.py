"""Writes a snapshot from the store and one clock reading."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

from msgspec import Raw

from aggregator import text
from aggregator.clock import Clock
from aggregator.core.store import Report, Store
from aggregator.core.topic import Shelf, Topic
from aggregator.core.updates import split_topic
from aggregator.core.wire import SnapshotData, TopicData
from aggregator.modules.section import MAX_KEYS_SHOWN, Entry, Line, Live, View

Topics = dict[str, TopicData[Raw]]


@dataclass(slots=True)
class _Section:
    """Lines that hold for one version of a shelf, between two wall-clock times."""

    version: int
    written: float
    expires: float
    lines: list[Line]


class Composer:
    def __init__(self, store: Store, zone: tzinfo, report: Report, run_id: str) -> None:
        self.count = 0
        self._store = store
        self._zone = zone
        self._report = report
        self._run_id = run_id
        self._sections: dict[Shelf, _Section] = {}
        self._topics: Topics = {}  # of the snapshot being taken
        self._everything = [(shelf, None) for shelf in store.shelves.values()]
        self._by_type = {shelf.module.state_type: shelf for shelf in store.shelves.values()}

    def take(
        self, now: Clock, only: Sequence[str] | None = None
    ) -> tuple[SnapshotData[Topics], list[str]]:
        """The snapshot, and the modules that have a section in it."""
        parts = [_title(now.wall // 1, self._zone)]
        topics = self._topics = {}
        sections = []
        for shelf, chosen in self._everything if only is None else self._narrowed(only):
            for topic in shelf.topics.values() if chosen is None else chosen:
                if topic.update is not None:
                    topics[topic.name] = topic.data(now)
            if section := self._section(shelf, chosen, now):
                parts.append(section)
                sections.append(shelf.module.name)
        self.count += 1
        markdown = "\n\n".join(parts) + "\n"
        return SnapshotData(f"{self._run_id}-{self.count}", now.at, markdown, topics), sections

    def _narrowed(self, only: Sequence[str]) -> Iterator[tuple[Shelf, list[Topic] | None]]:
        """Each shelf to show, with its chosen topics, or None for all of them."""
        named = {split_topic(name)[0].name for name in only}
        for name, shelf in self._store.shelves.items():
            if name in named and name not in only:
                yield shelf, [topic for topic in shelf.topics.values() if topic.name in only]
            elif name in named or shelf.module.when_blank:
                yield shelf, None

    def _section(self, shelf: Shelf, chosen: list[Topic] | None, now: Clock) -> str:
        try:
            section = self._sections.get(shelf)
            if chosen is not None:
                section = self._write(shelf, chosen, now)
            elif (
                section is None
                or section.version != shelf.version
                or not section.written <= now.wall < section.expires
            ):
                section = self._sections[shelf] = self._write(shelf, shelf.topics.values(), now)
            return "\n".join([ln if isinstance(ln, str) else ln(now) for ln in section.lines])
        except Exception as error:  # one module's fault must not cost the other five
            # Only the type, since the message may quote an account's figures.
            self._report(
                "error", "section.failed", module=shelf.module.name, error=type(error).__name__
            )
            return f"## {shelf.module.heading}\nUnavailable: this section could not be written."

    def _write(self, shelf: Shelf, topics: Iterable[Topic], now: Clock) -> _Section:
        module, view = shelf.module, View(self._zone, now, self._held_states)
        with_data = [topic for topic in topics if topic.update is not None]
        with_data.sort(key=lambda topic: topic.held()[1].sent_at, reverse=True)
        entries = [Entry(t.key, t.held()[0].state, self._freshness(t, view)) for t in with_data]
        lines = list(module.render(entries, view))
        if not lines and module.when_blank:
            lines = list(_blank(shelf, module.when_blank))
        if refused := [topic for topic in topics if topic.rejection]:
            lines += [""] if lines else []
            lines += _refusals(refused)
        if lines:
            lines = _join_strings([f"## {module.heading}", *lines])
        return _Section(shelf.version, now.wall, view.expires, lines)

    def _freshness(self, topic: Topic, view: View) -> Live:
        held, holder = topic.held()
        as_of = view.time(held.as_of, seconds=True)

        def line(now: Clock) -> str:
            data = self._topics[topic.name]  # so the Markdown and `topics` cannot disagree
            line = f"As of {as_of} ({text.duration(data.age_s)} ago)"
            if data.stale:
                line += f". STALE: older than {text.duration(topic.shelf.stale_after_s)}"
            if data.publisher == "silent":
                line += f". Publisher silent for {text.duration(now.steady - holder.heard)}"
            return line

        return line

    def _held_states(self, state_type: type) -> list[Any]:
        topics = self._by_type[state_type].topics.values()
        return [topic.update.state for topic in topics if topic.update is not None]


@lru_cache(maxsize=1)
def _title(second: float, zone: tzinfo) -> str:
    local, utc = datetime.fromtimestamp(second, zone), datetime.fromtimestamp(second, UTC)
    return f"# Live context\nTaken {local:%Y-%m-%d %H:%M:%S %Z} ({utc:%H:%M:%S} UTC)"


def _blank(shelf: Shelf, sentence: str) -> Iterator[str]:
    if any(topic.update is not None for topic in shelf.topics.values()):
        rest = f"Ask for all of {shelf.module.name} to see the open ones."
        yield f"{sentence.removesuffix('.')} under the requested key. {rest}"
        return
    yield sentence
    if not shelf.reported:
        yield f"No {shelf.module.name} module has reported yet."


def _refusals(topics: list[Topic]) -> Iterator[str]:
    for topic in topics[:MAX_KEYS_SHOWN]:
        subject = f" for {text.plain(topic.key)}" if topic.key else ""
        effect = "The data shown is from before it." if topic.update else "It has no data."
        yield f"The latest update{subject} was refused ({topic.rejection}). {effect}"
    if len(topics) > MAX_KEYS_SHOWN:
        yield f"These are {MAX_KEYS_SHOWN} of {len(topics)} keys whose latest update was refused."


def _join_strings(lines: list[Line]) -> list[Line]:
    joined: list[Line] = []
    for line in lines:
        if isinstance(line, str) and joined and isinstance(joined[-1], str):
            joined[-1] += "\n" + line
        else:
            joined.append(line)
    return joined
