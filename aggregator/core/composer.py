"""Writes a snapshot from the store and one clock reading."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, tzinfo
from itertools import groupby
from typing import Any

from msgspec import Raw

from aggregator import text
from aggregator.clock import Clock
from aggregator.core import attention, notices
from aggregator.core.attention import Raised
from aggregator.core.condition import condition
from aggregator.core.store import Report, Store
from aggregator.core.topic import ModuleTopics, Topic
from aggregator.core.updates import split_topic
from aggregator.core.wire import AttentionItem, Detail, SnapshotData, TopicData
from aggregator.modules.lookup import Trouble
from aggregator.modules.writer import Entry, Line, Reading, UncutWriter, Writer

Topics = dict[str, TopicData[Raw]]


@dataclass(slots=True)
class _Section:
    """Lines that hold between two wall-clock times, while what they were made from stays."""

    version: int
    others: dict[ModuleTopics, int]  # the modules that it read, and their versions
    readings: list[Reading]
    written: float
    expires: float
    lines: list[Line] = field(default_factory=list)
    concerns: list[Raised] = field(default_factory=list)  # instead, for a module's attention


class Composer:
    def __init__(self, store: Store, zone: tzinfo, report: Report, run_id: str) -> None:
        self.count = 0
        self.tz: str | None = getattr(zone, "key", None)
        # A journal sets these: a last section, and the title of a store that it has filled.
        self.appendix: Callable[[Topics, Clock], str] | None = None
        self.past_title = ""
        self.notice = ""  # from whoever runs the aggregator, for every snapshot
        self._store = store
        self._zone = zone
        self._report = report
        self._run_id = run_id
        self._sections: dict[tuple[ModuleTopics, bool], _Section] = {}  # in full, and brief
        self._everything = [(store.groups[name], None) for name in store.modules.sections]
        self._attending = [group for group, _ in self._everything if group.module.attention]
        self._attended: dict[ModuleTopics, _Section] = {}
        self._attention: tuple[tuple[AttentionItem, ...], str] | None = None  # of all topics
        self._by_type = {group.module.state_type: group for group in store.groups.values()}
        self._entries: dict[ModuleTopics, tuple[tuple[int, date], list[Entry[Any]]]] = {}
        # Of the snapshot being taken: its topics, and the failing ones that no section has shown.
        self._data: dict[ModuleTopics, Topics] = {}
        self._unshown: dict[Topic, None] = {}
        self._worked_out: dict[object, Any] = {}
        self._is_brief = self._is_uncut = False

    def take(
        self,
        now: Clock,
        only: Sequence[str] | None = None,
        detail: Detail | None = None,
        *,
        is_uncut: bool = False,
    ) -> tuple[SnapshotData[Topics], list[str]]:
        """The snapshot, and the modules that have a section in it.

        An uncut one has the topics of `only` alone, with all that their sections can write.
        """
        self._is_uncut, self._worked_out = is_uncut, {}
        head = [self.past_title or notices.title(now.wall // 1, self._zone)]
        if self.notice:
            head.append(self.notice)
        sections, problems = {}, {}
        topics: Topics = {}
        self._data, self._unshown, self._is_brief = {}, {}, detail == "brief"
        if self._is_brief:
            head.append(notices.BRIEF)
        for group, wanted in self._everything if only is None else self._narrowed(only):
            if not (group.topics or wanted or group.module.when_blank):
                continue
            chosen: Collection[Topic] = group.topics.values()
            held = self._data_of(group, now)
            if wanted:
                chosen = [topic for topic in chosen if topic.name in wanted]
                held = {name: data for name, data in held.items() if name in wanted}
                head += notices.unknown_keys(group, wanted)
            topics |= held
            if is_uncut and not wanted and group.module.name not in (only or ()):
                continue  # its states stay, since other sections' facts rest on them
            for topic in chosen:
                if topic.problem is not None:
                    problems[topic.name], self._unshown[topic] = topic.problem, None
            if len(held) < len(group.topics) and (lines := notices.loading(group, self._zone, now)):
                head += lines
                if group.module.when_blank and not any(t.update or t.rejection for t in chosen):
                    sections[group.module.name] = f"## {group.module.heading}\nStill loading."
                    continue
            if section := self._section(group, chosen, now, is_whole=not (wanted or is_uncut)):
                if len(held) < len(group.topics):
                    section = notices.partial(section, group, chosen, now)
                sections[group.module.name] = section
        if self._unshown:
            head += notices.failures(list(self._unshown), self._zone, now)
        self.count += 1
        blocks = ["\n".join(head), *sections.values()]
        items, section = self._attention_of(only, now)
        if section:
            blocks.append(section)
        if self.appendix and (appendix := self.appendix(topics, now)):
            blocks.append(appendix)
        markdown = "\n\n".join(blocks) + "\n"
        name = f"{self._run_id}-{self.count}"
        data = SnapshotData(name, now.at, markdown, topics, problems, self.tz, detail or "full")
        data.past, data.attention = bool(self.past_title), items
        if only is not None:
            data.only = tuple(only)
        return data, list(sections)

    def prepare(self, now: Clock) -> list[Raised]:
        """Writes the sections that have changed, in the detail last asked for, ahead of time.

        It gives all that needs attention now.
        """
        self._data, self._worked_out, self._is_uncut = {}, {}, False
        for group, _ in self._everything:
            self._data_of(group, now)
            with contextlib.suppress(Exception):  # a snapshot reports it
                self._cached(group, now)
        self._attend(now)
        return self._concerns()

    def frozen(self, now: Clock) -> dict[type, list[Entry[Any]]]:
        """Every topic with data, tables too, for another thread to read."""
        self._data = {}
        return {
            group.module.state_type: [
                entry.at(now)
                for entry in self._entries_of(group, now)
                if not self._store.is_left_behind(group.topics[entry.topic])
            ]
            for group in self._store.groups.values()
            if group.topics
        }

    def troubles(self, now: Clock) -> list[Trouble]:
        found = [Trouble("", "refused", self.notice)] if self.notice else []
        for it in self._store.topics():
            effect = "" if it.update else " It has no data."
            if it.problem:
                words = notices.failing(it.problem, self._zone, now)
                found.append(Trouble(it.name, "failing", words + effect))
            elif it.rejection:
                words = f"Its latest update was refused ({it.rejection})."
                found.append(Trouble(it.name, "refused", words + effect))
            elif it.loading(now):
                found.append(Trouble(it.name, "stale", f"Still loading.{effect}"))
        return found

    def _narrowed(self, only: Sequence[str]) -> Iterator[tuple[ModuleTopics, list[str] | None]]:
        """Each module to show, with the names of its chosen topics, or None for all of them."""
        named: dict[str, list[str]] = {}
        for name in dict.fromkeys(only):
            named.setdefault(split_topic(name, self._store.modules)[0].name, []).append(name)
        for group, _ in self._everything:
            if (name := group.module.name) in named or group.module.when_blank:
                yield group, None if name in only else named.get(name)

    def _section(
        self, group: ModuleTopics, topics: Collection[Topic], now: Clock, *, is_whole: bool
    ) -> str:
        try:
            section = self._cached(group, now) if is_whole else self._write(group, topics, now)
            return "\n".join([ln if isinstance(ln, str) else ln(now) for ln in section.lines])
        except Exception as error:  # one module's fault must not cost the others
            # Only the type, since the message may quote an account's figures.
            self._report(
                "error", "section.failed", module=group.module.name, error=type(error).__name__
            )
            return f"## {group.module.heading}\nUnavailable: this section could not be written."

    def _cached(self, group: ModuleTopics, now: Clock) -> _Section:
        section = self._sections.get(key := (group, self._is_brief))
        if section is None or section.version != group.version or not self._holds(section, now):
            section = self._sections[key] = self._write(group, group.topics.values(), now)
        return section

    def _holds(self, section: _Section, now: Clock) -> bool:
        if not section.written <= now.wall < section.expires:
            return False
        for other, version in section.others.items():
            if other not in self._data:
                self._data_of(other, now)  # which may find that a topic has gone stale
            if other.version != version:
                entries = self._entries_of(other, now)
                for state_type, work, args, result in section.readings:
                    if state_type is other.module.state_type and work(entries, *args) != result:
                        return False
                section.others[other] = other.version
        return True

    def _attention_of(
        self, only: Sequence[str] | None, now: Clock
    ) -> tuple[tuple[AttentionItem, ...], str]:
        """Always worked out from every topic, since accounts are held against each other."""
        self._attend(now, only)
        if only is None and self._attention:
            return self._attention
        concerns = self._concerns()
        if only is not None:
            concerns = attention.asked_for(concerns, only)
        items = attention.items_of(concerns)
        found = items, attention.section_of(items)
        if only is None:
            self._attention = found
        return found

    def _concerns(self) -> list[Raised]:
        return [it for section in self._attended.values() for it in section.concerns]

    def _attend(self, now: Clock, only: Sequence[str] | None = None) -> None:
        for group in self._attending:
            if only is not None and not any(it.split("/")[0] == group.module.name for it in only):
                continue
            self._data_of(group, now)
            known = self._attended.get(group)
            try:
                if known and known.version == group.version and self._holds(known, now):
                    continue
            except Exception:
                pass  # working it out again reports the fault
            self._attended[group], self._attention = self._raise(group, now), None

    def _raise(self, group: ModuleTopics, now: Clock) -> _Section:
        module, concerns = group.module, []
        out, others = self._writer(Writer, now)
        out.is_brief = False  # both forms share it
        assert module.attention is not None
        try:
            entries = self._entries_of(group, now)
            for concern in module.attention(entries, out) if entries else ():
                concerns.append(attention.raised(concern, module, out))
        except Exception as error:  # the desk must not look quiet for it
            self._report(
                "error", "attention.failed", module=module.name, error=type(error).__name__
            )
            concerns.append(attention.unavailable(module))
        expires = min(out.expiries)
        section = _Section(group.version, others, out.readings, now.wall, expires, [], concerns)
        self._keep(group, out)
        return section

    def _keep(self, group: ModuleTopics, out: Writer) -> None:
        for (name, keeper), amend in out.kept.items():
            self._store.keep(group.topics[name], keeper, amend)

    def _writer(self, kind: type[Writer], now: Clock) -> tuple[Writer, dict[ModuleTopics, int]]:
        """With the versions of the modules that it comes to read."""
        others: dict[ModuleTopics, int] = {}

        def held(state_type: type) -> list[Entry[Any]]:
            other = self._by_type[state_type]
            entries = self._entries_of(other, now)
            others[other] = other.version
            return entries

        out = kind(self._zone, now, held, self._is_brief)
        out.worked_out = self._worked_out
        return out, others

    def _write(self, group: ModuleTopics, topics: Collection[Topic], now: Clock) -> _Section:
        module = group.module
        out, others = self._writer(UncutWriter if self._is_uncut else Writer, now)
        names = {topic.name for topic in topics}
        entries = [entry for entry in self._entries_of(group, now) if entry.topic in names]
        lines = list(module.section(entries, out))
        if not lines and module.when_blank:
            lines = list(notices.blank(group, module.when_blank))
        if group.typed_in and entries:
            lines += group.typed_in.remarks(self._entries_of(group, now))
        if refused := [topic for topic in topics if topic.rejection]:
            lines += [""] if lines else []
            lines += notices.refusals(refused)
        if lines:
            lines = _join_strings([f"## {module.heading}", *lines])
        section = _Section(group.version, others, out.readings, now.wall, min(out.expiries), lines)
        self._keep(group, out)
        return section

    def _data_of(self, group: ModuleTopics, now: Clock) -> Topics:
        """Read once a snapshot, so that the Markdown and `topics` cannot disagree."""
        if group not in self._data:
            self._data[group] = group.data(now)
        return self._data[group]

    def _entries_of(self, group: ModuleTopics, now: Clock) -> list[Entry[Any]]:
        """The latest updated first."""
        data, today = self._data_of(group, now), now.at.astimezone(self._zone).date()
        if group not in self._entries or self._entries[group][0] != (group.version, today):
            topics = [group.topics[name] for name in data]
            topics.sort(key=lambda topic: topic.held()[1].sent_at, reverse=True)
            entries = [self._entry(topic, data[topic.name], today) for topic in topics]
            self._entries[group] = (group.version, today), entries
        return self._entries[group][1]

    def _entry(self, topic: Topic, data: TopicData[Raw], today: date) -> Entry[Any]:
        (held, holder), trust = topic.held(), condition(data, topic.problem)
        as_of = text.moment(held.as_of, self._zone, today, seconds=True)
        lasting = ". SIMULATED" if held.state.simulated else ""
        if data.shared:
            lasting += ". From another desk"
        if trust.stale:
            lasting += f". STALE: older than {text.duration(held.stale_after_s)}"

        group, name, has_trouble = topic.group, topic.name, trust.silent or trust.problem

        def warnings(now: Clock) -> str:
            words = lasting
            # Here we know only when a shared topic was last passed on. Its problem says more.
            if trust.silent and not (data.shared and trust.problem):
                words += f". Publisher silent for {text.duration(now.steady - holder.heard)}"
            if trust.problem:
                self._unshown.pop(topic, None)
                words += f". {notices.failing(trust.problem, self._zone, now)}"
                before = "are from before that, and " if held.as_of <= trust.problem.since else ""
                words += f" These figures {before}may no longer be true."
            return words

        def freshness(now: Clock) -> str:
            age = text.duration(self._data[group][name].age_s)
            return f"As of {as_of} ({age} ago){warnings(now) if has_trouble else lasting}"

        def age(now: Clock) -> str:
            return text.duration(self._data[group][name].age_s) + warnings(now)

        return topic.entry(held.state, data, freshness, age)


def _join_strings(lines: list[Line]) -> list[Line]:
    joined: list[Line] = []
    for is_live, group in groupby(lines, callable):
        run: list[Any] = list(group)
        joined += run if is_live else ["\n".join(run)]
    return joined
