"""The short way to a module: a list of facts. Each is declared for it, and goes to the writer."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache

from aggregator.modules.facts import Fact
from aggregator.modules.figure import Figure, Listed, Rank, Trait, format_of
from aggregator.modules.writer import S, View, Writer
from aggregator.text import number, plain


@dataclass(frozen=True, kw_only=True)
class Watch:
    """Facts are named by id, where `*` is any text. By default every fact is told, last.

    - `figures`: the facts to tell as changes, each with its rank.
    - `lists`: things that come and go, such as positions.
    - `subject`, `period`: facts that say what a state is about, and of which day or session.
      Nothing is subtracted when they differ.
    - `sums_over`: for a figure, the facts that it adds up. It is not subtracted when they differ.
    - `signs`: facts whose change of sign is said in words.
    - `price`, `levels`: a price, and the levels that a price of the same symbol may cross.
    - `due`: times that are told when they pass.
    - `through_day`: facts whose first value of the day a journal shows beside the present one.
    """

    figures: Mapping[str, Rank] = field(default_factory=lambda: {"*": Rank.OTHER})
    lists: tuple[Listed, ...] = ()
    subject: tuple[str, ...] = ()
    period: tuple[str, ...] = ()
    sums_over: Mapping[str, str] = field(default_factory=dict)
    signs: tuple[str, ...] = ()
    price: str | None = None
    levels: tuple[str, ...] = ()
    due: tuple[str, ...] = ()
    through_day: tuple[str, ...] = ()

    def figure(self, name: str, label: str, unit: str) -> Figure:
        traits = Trait.NONE
        for trait, patterns in (
            (Trait.SUBJECT, self.subject),
            (Trait.PERIOD, self.period),
            (Trait.SIGN_MATTERS, self.signs),
            (Trait.LAST, [self.price] if self.price else ()),
            (Trait.LEVEL, self.levels),
            (Trait.DUE, self.due),
        ):
            if any(fnmatchcase(name, pattern) for pattern in patterns):
                traits |= trait
        ranks = (rank for pattern, rank in self.figures.items() if fnmatchcase(name, pattern))
        return Figure(
            name,
            label,
            unit,
            traits,
            rank=next(ranks, None),
            format=_format(unit),
            has_seconds=True,
            sums_over=self.sums_over.get(name, ""),
        )


def writes_facts(
    facts: Callable[[S, View], Iterable[Fact]],
    lines: Callable[[S, View], Iterable[str]] | None,
    watch: Watch,
) -> Callable[[S, Writer], Iterator[str]]:
    declared = lru_cache(maxsize=1024)(watch.figure)

    def write(state: S, out: Writer) -> Iterator[str]:
        if lines and not out.records:
            yield from lines(state, out)
            return
        for fact in facts(state, out):
            is_symbol = fact.about.isupper() and " " not in fact.about
            its = out.about(symbol=fact.about) if is_symbol else out.about(title=fact.about)
            figure = declared(fact.id, fact.label, fact.unit)
            shown = its.show(figure, fact.value if fact.is_known() else None)
            about = f" ({plain(fact.about)})" if fact.about else ""
            yield f"- {plain(fact.label, 80)}{about}: {shown}"

    return write


def _format(unit: str) -> Callable[[float], str]:
    if unit in ("price", "money", "fraction", ""):
        return format_of(unit)
    return lambda value: f"{number(value)} {plain(unit)}"
