"""A figure is declared once. Its text, fact, change and check all follow from that."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Flag, IntEnum, auto
from functools import cache
from typing import Any

from aggregator import text
from aggregator.errors import AggregatorError


class Rank(IntEnum):
    """What a trader wants to hear of first."""

    POSITIONS = 1
    ORDERS = 2
    MONEY = 3
    TOPICS = 4  # another symbol, or another condition
    PRICE = 5
    CROSSINGS = 6
    GAMMA = 7
    RELEASES = 8
    HEADLINES = 9
    TRADES = 10
    OTHER = 11


class Trait(Flag):
    NONE = 0
    SUBJECT = auto()  # if it differs, two states are of different things
    PERIOD = auto()  # or of different days or sessions
    TIMEFRAME = auto()  # the length of its topic's bars
    PER_BAR = auto()  # it depends on that length
    LAST = auto()  # the price that crosses levels
    HIGH = auto()  # that price's highest, from its item's time to the next's, or of the session
    LOW = auto()
    LEVEL = auto()
    CONVERTED = auto()  # it is in another symbol's prices than its topic is
    RUNNING = auto()  # it keeps changing, so its value says nothing of an earlier one
    ENDS_WITH_SESSION = auto()
    SIGN_MATTERS = auto()  # a change of sign is said in words
    DUE = auto()  # a time that is told when it passes
    ORIGIN = auto()  # people measure other figures from it
    DETAIL = auto()  # one of many that are alike, as a bar's high is
    QUOTED_TOGETHER = auto()  # the figures of one item, such as a trade, name each other
    SIGNED_SIZE = auto()  # negative when short
    FACTOR = auto()  # people multiply by it, as by a point's value or a position's size
    PURE_NUMBER = auto()  # never a percentage


@dataclass(frozen=True, eq=False)
class Figure:
    """For one of a list, `*` in the id and `{}` in the label stand for the item."""

    id: str
    label: str
    unit: str = ""  # "price", "points", "fraction", "money" or a currency, or what is counted
    traits: Trait = Trait.NONE
    _: KW_ONLY
    # What traders call it, in English and with commas between: "high, session high". By default,
    # its label. figures/vocabulary.toml has the synonyms and the other languages. The words
    # "symbol", "event", "time" and "place" (a price or strike) stand for any that is named.
    # "beginning" and "ending" are the two figures of "from 7 to 9".
    names: str = ""
    loosely: str = ""  # what they may also call it, though that more often means something else
    rank: Rank | None = None  # of its change, if that is told
    format: Callable[[Any], str] = None  # type: ignore[assignment]  # by default, its unit's
    places: int | None = None  # its format rounds to these, so a difference of two must too
    has_seconds: bool = False  # for a time
    measured_from: "Figure | None" = None  # the level, for a distance
    sums_over: str = ""  # the id of what it adds up: it is not subtracted when those differ

    def __post_init__(self) -> None:
        if not (isinstance(self.names, str) and isinstance(self.loosely, str)):
            raise AggregatorError(f'Give the names of {self.id} as one text, as in "high, HOD".')
        if self.format is None:
            object.__setattr__(self, "format", format_of(self.unit))

    def has(self, trait: Trait) -> bool:
        return trait in self.traits


@dataclass(frozen=True)
class Listed:
    """Things that come and go, each with the facts `name/WHICH/field`, or just `name/WHICH`."""

    name: str
    rank: Rank
    came: str
    went: str | None = None  # None where a thing only drops off the end of the list
    changed: str = ""
    # Each with the word put before it. A thing is told only once it has the first.
    fields: Mapping[str, str] = field(default_factory=dict)
    count: str | None = None  # the fact that tells an empty list from an unknown one
    life: "Life | None" = None


@dataclass(frozen=True, kw_only=True)
class Life:
    """For things that leave a record when they end, as a position leaves a closed trade.

    It tells one that was changed from one that ended and began again.
    """

    records: Listed
    began: str  # the field with that time, in a thing and in its record
    ended: str  # a record's field
    result: str  # a record's field, which is added up where they are many
    found: str  # the word for a thing whose list was not known before
    lost: str  # or is not known now


def format_of(unit: str) -> Callable[[Any], str]:
    formats: dict[str, Callable[[Any], str]] = {
        "price": text.price,
        "points": text.price,
        "fraction": text.percent,
        "money": lambda amount: text.price(round(amount, 2)),
    }
    return formats.get(unit, text.number)


@cache
def distance(price: Figure, level: Figure) -> Figure:
    """How far the price is above the level."""
    # Not under a list of levels, where it would pass for one.
    name = f"distance/{level.id}" if level.id.endswith("*") else f"{level.id}/distance"
    traits = level.traits & (Trait.ENDS_WITH_SESSION | Trait.CONVERTED)
    return Figure(name, f"{price.label} from {level.label}", "points", traits, measured_from=level)
