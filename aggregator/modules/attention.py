"""What needs the trader's attention: facts that a module picks out of its own figures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from aggregator.modules.writer import Entry, S, Writer


@dataclass(frozen=True)
class Kind:
    """One kind of item, declared once."""

    name: str
    summary: str  # for notifications and logs, so it has no amount and no name
    rank: int = 50  # the lower, the worse


@dataclass(frozen=True, slots=True)
class Concern:
    """One thing about one topic. Its line gets the topic's name and any doubt of its state."""

    kind: Kind
    entry: Entry[Any]
    text: str  # a sentence, with its figures from `out.show`
    _: KW_ONLY
    about: str = ""  # tells it from the topic's others of this kind, so it holds no amount
    name: str = ""  # what its section calls the topic; by default its key
    line: str = ""  # concerns of one kind that give the same share a line
    order: float = 0.0  # among its kind: the lower, the worse


Attention = Callable[[Sequence[Entry[S]], Writer], Iterable[Concern]]
