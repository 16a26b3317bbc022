"""One topic's figures, in one of the two snapshots that are compared."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from aggregator import text
from aggregator.core.condition import condition
from aggregator.core.snapshot import Snapshot, modules_of, written
from aggregator.modules.basis import Verdict
from aggregator.modules.facts import Written
from aggregator.modules.figure import Trait


@dataclass
class Side:
    snapshot: Snapshot
    topic: str
    known: list[Written] = field(default_factory=list)

    @cached_property
    def by_id(self) -> dict[str, Written]:
        return {it.fact.id: it for it in self.known}

    @cached_property
    def as_of(self) -> datetime:
        held = self.snapshot.topics.get(self.topic)
        return held.as_of if held else self.snapshot.taken_at

    @cached_property
    def verdict(self) -> Verdict:
        held, problem = self.snapshot.topics.get(self.topic), self.snapshot.problems.get(self.topic)
        return condition(held, problem).verdict

    @cached_property
    def is_simulated(self) -> bool:
        held = self.snapshot.topics.get(self.topic)
        return getattr(held and held.state, "simulated", False)

    @cached_property
    def read_from(self) -> str | None:
        held = self.snapshot.topics.get(self.topic)
        module = modules_of(self.snapshot).get(self.topic.partition("/")[0])
        if held and module and module.read_from:
            return module.read_from(held.state)
        return None

    @cached_property
    def price(self) -> Written | None:
        return next(iter(self.having(Trait.LAST)), None)

    def having(self, trait: Trait) -> list[Written]:
        return [it for it in self.known if it.figure.has(trait)]

    def values(self, trait: Trait) -> list[Any]:
        return [it.fact.value for it in self.having(trait)]

    def matching(self, pattern: str) -> list[Written]:
        return [it for it in self.known if fnmatchcase(it.fact.id, pattern)]

    def subject(self) -> str:
        words = [text.plain(str(value)) for value in self.values(Trait.SUBJECT)]
        return " ".join([*words, "SIMULATED"] if self.is_simulated else words)


def sides_of(snapshot: Snapshot, topics: Iterable[str]) -> dict[str, Side]:
    sides = {name: Side(snapshot, name) for name in topics}
    for it in written(snapshot):
        if it.fact.is_known():
            sides[it.fact.topic].known.append(it)
    return sides
