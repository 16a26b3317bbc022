"""What writing a figure leaves behind, so that nothing has to parse a section."""

import math
from collections.abc import Sequence
from datetime import date, datetime
from typing import NamedTuple

from msgspec import Struct

from aggregator.modules.basis import Basis
from aggregator.modules.figure import Figure

Value = float | str | datetime | date | None


class Fact(Struct, frozen=True):
    """`id` stays the same from one state to the next. A `value` of None is unknown.

    The figure check knows a fact by the words of its `label`, and by `about`.
    """

    id: str
    label: str
    value: Value
    unit: str = ""  # "price", "points", "fraction", "money" or a currency, or what is counted
    about: str = ""  # the symbol, account or event
    topic: str = ""  # filled in by the snapshot

    def is_known(self) -> bool:
        return (
            math.isfinite(self.value) if isinstance(self.value, float) else self.value is not None
        )

    def number(self) -> float | None:
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        return float(self.value) if is_number else None  # type: ignore[arg-type]


class Subject(NamedTuple):
    """What some figures are about."""

    symbol: str = ""
    account: str | None = None  # its name, which may be empty
    event: str = ""
    title: str = ""  # of anything else
    currency: str = ""  # of its money
    # What a lookup was asked for. Its figures say nothing of any other range, day or expiry.
    start: datetime | None = None
    end: datetime | None = None  # alone, it is a past moment
    period: str = ""  # the range's name, such as "regular hours" or "London"
    day: date | None = None
    expiry: date | None = None
    role: str = ""  # of accounts that copy each other: "lead" for the first listed, or "copy"
    bound: int = 0  # 1 where its figures are only "at least" so much, and -1 where "at most"

    def text(self) -> str:
        return " ".join(filter(None, (self.account, self.symbol, self.event, self.title)))


class Item(NamedTuple):
    """One of a list, and what tells it from the others when someone speaks of it."""

    which: str = ""  # for `*` in ids
    name: str = ""  # for `{}` in labels
    times: Sequence[datetime | None] = ()
    place: float | None = None  # its price or strike
    sides: Sequence[str | None] = ()  # of "long", "short", "buy", "sell", "call" and "put"
    is_latest: bool = False
    called: str = ""  # a vague name, where the label is none


class Written(Struct, frozen=True):
    """A fact, with all that is known of it."""

    fact: Fact
    figure: Figure
    basis: Basis
    subject: Subject
    item: Item
