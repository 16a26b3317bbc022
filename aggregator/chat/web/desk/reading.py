"""One snapshot, with its figures at hand. Each goes to the page with its basis."""

from datetime import datetime
from typing import Any

from aggregator.core.snapshot import Snapshot, entries_of, modules_of, view_of, written
from aggregator.core.wire import LOADING
from aggregator.modules.account.risk import standing
from aggregator.modules.basis import Basis
from aggregator.modules.facts import Written
from aggregator.modules.figure import Figure
from aggregator.modules.writer import Entry, Writer

View = dict[str, Any]


def basis_view(basis: Basis) -> View:
    return basis._asdict()


def figure_view(it: Written | None) -> View | None:
    """None where it is unknown."""
    if it is None or not it.fact.is_known():
        return None
    value = it.fact.value
    if it.figure.places is not None and isinstance(value, float):
        value = round(value, it.figure.places)  # as the model reads it
    return {"value": value, **basis_view(it.basis)}


class Reading:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.now: datetime = snapshot.taken_at
        self.written = written(snapshot)
        self._facts = {(it.fact.topic, it.fact.id): it for it in self.written}
        self._entries = entries_of(snapshot)
        modules, view = modules_of(snapshot), view_of(snapshot)
        by_type = {modules[name].state_type: its for name, its in self._entries.items()}
        self.out = Writer(view.zone, view.clock, lambda kind: by_type.get(kind, ()))
        # Which order is a stop and which a target is in the section's words, but in no fact.
        self.standings = {it: standing(it, self.out) for it in self.held("account")}

    def held(self, module: str) -> list[Entry[Any]]:
        """In an order that no update changes."""
        return sorted(self._entries.get(module, ()), key=lambda it: it.topic)

    def fact(self, entry: Entry[Any], figure: Figure, which: str = "") -> Written | None:
        return self._facts.get((entry.topic, figure.id.replace("*", which)))

    def figure(self, entry: Entry[Any], figure: Figure, which: str = "") -> View | None:
        return figure_view(self.fact(entry, figure, which))

    def source(self, entry: Entry[Any]) -> View:
        """What a part says of its topic."""
        problem = self.snapshot.problems.get(entry.topic)
        return {
            "topic": entry.topic,
            "basis": basis_view(entry.basis),
            "reason": problem.text if problem else self.snapshot.topics[entry.topic].rejection,
            "is_shared": entry.is_shared,
            "note": entry.state.note,
        }

    def failing_blanks(self, module: str) -> list[View]:
        """Its topics that have a problem and no data. They must not look as if there were none."""
        return [
            {"name": topic.partition("/")[2].removeprefix(f"{LOADING}/"), "reason": problem.text}
            for topic, problem in sorted(self.snapshot.problems.items())
            if topic.partition("/")[0] == module and topic not in self.snapshot.topics
        ]
