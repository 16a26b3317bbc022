"""What a module is: a state type, the function that writes it, and how feeds treat it."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, Literal

from aggregator.errors import AggregatorError
from aggregator.modules.attention import Attention
from aggregator.modules.facts import Fact, Written
from aggregator.modules.fields import State
from aggregator.modules.figure import Figure, Listed
from aggregator.modules.lookup import Keeps, Lookup
from aggregator.modules.section import Section, each_key, head
from aggregator.modules.watch import Watch, writes_facts
from aggregator.modules.writer import Detail, Entry, FactWriter, Line, S, View, Writer
from aggregator.text import plain

_UNAVAILABLE = Figure("unavailable", "Facts")


@dataclass(frozen=True, kw_only=True)
class FeedRules:
    """JSON states need none of these. Readers are named, so that their extras load on first use."""

    reader: str | None = None  # "package.file:function", from documents to readings
    growing_reader: str | None = None  # or a class that goes on from where its last read ended
    export_keys: tuple[str, ...] = ()  # a JSON object with one of these is an export, not a state
    settings: tuple[str, ...] = ()  # those that shape an export's figures
    hints: tuple[str, ...] = ()  # those that a JSON state does not contradict
    typed_in: Mapping[str, str] = field(default_factory=dict)  # setting: field that outdates it
    joins_sources: bool = False  # a feed's sources are parts of one state
    # When an export that has not changed counts as true again. Market data only grows older.
    renewed: Literal["never", "when saved", "when fetched"] = "never"
    is_private: bool = True  # the log never quotes its sources


@dataclass(frozen=True, eq=False)
class Module(Generic[S]):
    """`name` is its topic. No two modules may share a name, a heading or a state type.

    With `facts`, the section has one line a fact, unless `lines` gives others. Both are handed a
    `View`, whose `now` is the snapshot's moment and whose `time` writes in the reader's zone.
    """

    name: str
    heading: str
    state_type: type[S]
    stale_after_s: float
    _: KW_ONLY
    # The lines of one state. Its key, age and note are written above them.
    write: Callable[[S, Writer], Iterable[str]] | None = None
    # Or the whole section, from the keys with data, latest updated first. No lines: no section.
    section: Section[S] = None  # type: ignore[assignment]
    # Or a list of facts, from which `write` and the three fields after these are made.
    facts: Callable[[S, View], Iterable[Fact]] | None = None
    lines: Callable[[S, View], Iterable[str]] | None = None
    watch: Watch = field(default_factory=Watch)
    lists: Sequence[Listed] = ()
    through_day: Sequence[Figure] = ()  # a journal sets the day's first value beside the present
    tells_any_update: bool = False  # as a change, even if no figure differs
    # What a state was read from. Between two that differ in it, nothing is told as a change.
    read_from: Callable[[S], str | None] | None = None
    when_blank: str | None = None  # only for a section that is always shown
    when_partial: str | None = None  # opens its section while a source has given no data
    feed: FeedRules = FeedRules()
    attention: Attention[S] | None = None  # what stands out, from all of its keys with data
    lookups: Sequence[Lookup[Any]] = ()
    keeps: Keeps[S, Any] | None = None
    # A table is the bulk behind another module's topic, under the same key and from the same
    # publisher. Only lookups read it: it has no section, and is in no snapshot.
    table_of: str | None = None
    stands_alone: Callable[[S], bool] | None = None  # such a table is read without that topic

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]{0,31}", self.name):
            raise AggregatorError(
                f"A module's name is up to 32 of a to z, digits and _, not {self.name!r}."
            )
        if not (self.heading.strip() and self.heading.isprintable()):
            raise AggregatorError(f"The module {self.name} needs a heading of one line.")
        if not (isinstance(self.state_type, type) and issubclass(self.state_type, State)):
            raise AggregatorError(f"The state type of {self.name} must be a subclass of State.")
        if not self.stale_after_s > 0:
            raise AggregatorError(f"stale_after_s of {self.name} must be a positive number.")
        if not any([self.write, self.section, self.facts, self.table_of]):
            raise AggregatorError(f"The module {self.name} needs `write` or `facts`.")
        if self.facts:
            vars(self).update(
                write=writes_facts(self.facts, self.lines, self.watch),
                lists=self.watch.lists,
                through_day=[Figure(name, "") for name in self.watch.through_day],
                tells_any_update="*" in self.watch.figures,
            )
        if self.write:
            vars(self).update(section=each_key(self._block))

    def written(
        self,
        entries: Sequence[Entry[S]],
        view: View,
        others: Mapping[type, Sequence[Entry[Any]]],
        as_shown: Detail | None = None,
    ) -> list[Written]:
        """Its section's figures. `others` are the topics that it may read, by state type."""
        out = FactWriter(
            view.zone, view.clock, lambda state_type: others.get(state_type, ()), as_shown
        )
        try:
            list(self.section(entries, out))
        except Exception as error:  # one module's fault must not cost the others
            out.written.clear()
            for entry in entries:
                out.of(entry).record(_UNAVAILABLE, f"could not be listed ({type(error).__name__})")
        if self.attention:
            count = len(out.written)
            with contextlib.suppress(Exception):  # the snapshot's `attention` says that it failed
                list(self.attention(entries, out))
            known = {(it.fact.topic, it.fact.id) for it in out.written[:count]}
            added = {(it.fact.topic, it.fact.id): it for it in out.written[count:]}
            out.written[count:] = [it for key, it in added.items() if key not in known]
        view.expire_at(min(out.expiries))
        return out.written

    def _block(self, entry: Entry[S], out: Writer) -> Iterator[Line]:
        assert self.write is not None
        yield from head(f"Key {plain(entry.key)}." if entry.key else "", entry)
        yield from self.write(entry.state, out)
