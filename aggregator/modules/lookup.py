"""A lookup is a named, read-only question about what the aggregator holds.

`find` works out a typed answer, and `write` gives its text and its facts, as a section's does.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

from msgspec import Struct

from aggregator.clock import Clock
from aggregator.errors import Rejected
from aggregator.markets import moments
from aggregator.modules.basis import Basis, Verdict
from aggregator.modules.writer import Entry, S, Writer

A = TypeVar("A")
P = TypeVar("P", bound=Struct)

NO_JOURNAL = (
    "This aggregator keeps no journal, so it knows no past moment. Start it with"
    " `aggregator serve --journal FILE`."
)


@dataclass(frozen=True, eq=False)
class Lookup(Generic[A]):
    name: str
    description: str  # for a model, which pays for each word with every question
    arguments: Mapping[str, str]  # each with its description. All are optional, and are text
    find: Callable[..., A]  # of a `Desk` and the arguments given. It may raise `BadArgument`
    answer_type: type[A]
    write: Callable[[A, Writer], Iterable[str]]  # from the answer alone, since readers call it too
    reads: Sequence[str] = ()  # modules, whose troubles are told with its result or its error

    def schema(self) -> dict[str, Any]:
        """Of its arguments, as a tool."""
        properties = {
            name: {"type": "string", "description": description}
            for name, description in self.arguments.items()
        }
        return {"type": "object", "properties": properties}


class Source(Struct, frozen=True):
    """What an answer keeps of a topic that it rests on. Give it to `Writer.of`."""

    topic: str
    basis: Basis
    freshness: str = ""  # as a section has it: when the state was true, and its condition

    @classmethod
    def of(cls, entry: Entry[Any], desk: "Desk") -> Self:
        return cls(entry.topic, entry.basis, entry.freshness(desk.clock))


class Trouble(NamedTuple):
    """Why a source's latest data is not held."""

    topic: str  # empty for the settings, which may have left out any source
    condition: Verdict
    words: str


class Page(NamedTuple, Generic[P]):
    """What the journal keeps of one thing, such as an account, for one trading day."""

    name: str
    day: date
    content: P


@dataclass(frozen=True, eq=False)
class Keeps(Generic[S, P]):
    """How the journal keeps a module's pages. It is shown each new state, at most one a second."""

    content_type: type[P]
    pages: Callable[[Entry[S]], Iterable[Page[P]]]
    merge: Callable[[P, P], P]  # what is kept, and what is new
    is_trades: bool = False  # so they are kept for `trade_days`, and not `journal_days`


class History(Protocol):
    """The journal, for a lookup. Each call may raise `Rejected`."""

    def desk_at(self, at: datetime) -> "Desk":
        """Without tables."""

    def recorded(self, start: datetime, end: datetime) -> list[tuple[datetime, datetime]]:
        """The parts of a range for which `desk_at` has an answer, each with both of its ends."""

    def pages(self, keeps: Keeps[Any, P], first: date, last: date) -> list[Page[P]]:
        """By day, with both of these days."""

    def first_days(self, keeps: Keeps[Any, Any]) -> tuple[date, date | None]:
        """The earliest day that its settings would keep, and the earliest that has a page."""


@dataclass(frozen=True, eq=False)
class Desk:
    """All that was held at one moment. It never changes, so any thread may read it."""

    zone: tzinfo
    clock: Clock
    now: datetime  # the asker's, which may be that of a snapshot that was taken earlier
    entries: Mapping[type, Sequence[Entry[Any]]]  # by state type, the latest updated first
    # As JSON: the brief snapshot, or else the named topics with nothing cut.
    snapshot: Callable[[list[str] | None], bytes]
    history: History | None = None
    troubles: Sequence[Trouble] = ()

    def troubles_of(self, lookup: Lookup[Any]) -> list[Trouble]:
        modules = ("", *lookup.reads) if lookup.reads else ()
        return [it for it in self.troubles if it.topic.partition("/")[0] in modules]

    def held(self, state_type: type[S]) -> Sequence[Entry[S]]:
        return self.entries.get(state_type, ())

    def table(self, table_type: type[S], of: Entry[Any]) -> S | None:
        """A topic's table. Its condition is that topic's."""
        return next((it.state for it in self.held(table_type) if it.key == of.key), None)

    def journal(self) -> History:
        if self.history is None:
            raise Rejected(NO_JOURNAL)
        return self.history

    def range(self, start: str | None, end: str | None) -> moments.Range:
        return moments.time_range(start, end, self.zone, self.now)
