"""The facts as the check knows them: each with its value, its names and its subjects."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, partial

from msgspec import Struct

from aggregator.figures import ranges
from aggregator.figures.numbers import Number, numbers_in
from aggregator.figures.vocabulary import HINTS, NOTHING, SIGNS, VOCABULARY, Words, things
from aggregator.figures.words import Lexicon, market_of, minutes_in, product_of, term, words_of
from aggregator.markets.point_values import POINT_VALUES
from aggregator.modules.facts import Subject, Written
from aggregator.modules.figure import Trait
from aggregator.modules.writer import View

MAX_DISTANCE = 0.2  # of its level's price; a greater figure is a price itself
MAX_FACTOR = 20  # between an amount, and a number with no unit that is taken for it
ONE_MARKET = 0.35  # prices further apart than this share are of different markets
# The kinds of fact that a figure with each unit can be.
KINDS = {
    "%": ("%", ""),
    "money": ("money", "price", "points", ""),
    "points": ("points", "price", ""),
    "": ("price", "points", "%", "money", "count", ""),
}
ALL = frozenset({"all"})  # the account of a sum
_KIND_OF = {"price": "price", "points": "points", "fraction": "%", "money": "money", "": ""}
_OPPOSITES = {"call": "put", "put": "call", "buy": "sell", "sell": "buy"}
_OF_A_FIRM = {"first {}": "01", "second {}": "02", "main {}": "lead", "{} copy": "copy"}
_COMMON_THINGS = frozenset(word for key in VOCABULARY["things"] for word in key.split())


class Known(Struct, eq=False):
    written: Written
    text: str  # in its format
    size: float
    rounded: float  # as the model was shown it
    sign: int
    kind: str  # "price", "points", "%", "money", "count", "text" (part of one), or none
    names: tuple[Words, ...] = ()
    loosely: tuple[Words, ...] = ()
    words: Words = NOTHING  # all that its name may hold
    subjects: dict[str, Words] = {}
    ranges: tuple[Words, ...] = ()  # a lookup's: it counts only where one of these is said
    present: Words = NOTHING  # settings that are no other time than its own, such as today's date
    level: float = 0  # of a distance
    is_past: bool = False

    def has(self, trait: Trait) -> bool:
        return self.written.figure.has(trait)

    @property
    def is_live(self) -> bool:
        return self.written.basis.condition == "fresh" and not self.is_past

    @property
    def is_signed(self) -> bool:
        """Unlike a limit, a risk or a distance, which may be written either way."""
        is_shown = self.text[0] in "+-" or self.has(Trait.SIGN_MATTERS)
        return is_shown and not self.level and self.kind != "text"

    def has_unit(self, number: Number) -> bool:
        unit = self.written.fact.unit
        is_foreign = unit.isupper() and not re.match(number.currency, unit)
        if is_foreign or (number.unit == "%" and self.has(Trait.PURE_NUMBER)):
            return False
        is_in_points = number.unit == "points" and self.kind == "%" and self.text[-1] != "%"
        return self.kind in KINDS[number.unit] or self.kind == "text" or is_in_points

    def is_of_the_size(self, number: Number) -> bool:
        if self.level:
            return number.size < self.level * MAX_DISTANCE
        if self.kind == "price":
            return any(abs(it.size - self.size) <= self.size * ONE_MARKET for it in number.readings)
        small, large = sorted(max(it, 5) for it in (number.size, self.size))
        factor = MAX_FACTOR**3 if number.unit or number.sign else MAX_FACTOR
        return large < small * factor or bool(number.power) or len(number.readings) > 1


class Namer:
    """Teaches the lexicon the snapshot's own names as it goes."""

    def __init__(self, lexicon: Lexicon, view: View) -> None:
        self._lexicon, self._view = lexicon, view
        self._subjects = cache(self._of_subject)
        self._roles: dict[str | None, str] = {}
        self._label = cache(self._learnt)
        self._ranges = cache(partial(ranges.ways, view=view))

    def known(self, written: Sequence[Written], *, is_past: bool) -> list[Known]:
        self._roles |= {it.subject.account: it.subject.role for it in written if it.subject.role}
        records, topics, found = defaultdict(list), defaultdict(list), []
        for it in (it for it in written if it.fact.is_known()):
            records[it.fact.topic, it.subject._replace(bound=0), it.item.which].append(it)
            if it.figure.has(Trait.TIMEFRAME) or it.figure.has(Trait.PERIOD):
                topics[it.fact.topic].append(it)
        for (topic, subject, _), record in records.items():
            moments = [subject.end] if subject.end and not subject.start else []
            for known in (known for it in record for known in self._numbers(it)):
                known.is_past = is_past or known.written.basis.has_ended or bool(moments)
                if known.kind != "text":
                    self._name(known, record)
                    self._place(known, record, moments)
                    self._add_what_its_topic_says(known, topics[topic])
                if known.ranges and subject.period == written[0].subject.period and not moments:
                    known.ranges += (ranges.ASKED,)
                found.append(known)
        return found

    def _numbers(self, it: Written) -> Iterator[Known]:
        fact, text = it.fact, self._view.text(it.figure, it.fact.value)
        if isinstance(fact.value, str):
            numbers = list(numbers_in(text))
            for number in numbers:
                is_whole = len(numbers) == 1 and number.reach - number.start >= len(text) - 1
                sign, kind = number.sign or int(is_whole), number.unit if is_whole else "text"
                yield Known(it, text, number.size, number.size, sign, kind)
        elif (value := fact.number()) is not None:
            kind = _KIND_OF.get(fact.unit, "money" if fact.unit.isupper() else "count")
            size = abs(value) * (100 if kind == "%" else 1)
            rounded = next((number.size for number in numbers_in(text)), size)
            yield Known(it, text, size, rounded, (value > 0) - (value < 0), kind)

    def _name(self, known: Known, record: list[Written]) -> None:
        it = known.written
        figure = it.figure.measured_from or it.figure
        level = next((other for other in record if other.figure is figure), it)
        known.subjects = dict(self._subjects(it.subject, it.fact.topic.partition("/")[2]))
        known.names, known.loosely = self._declared(figure.names), self._declared(figure.loosely)
        if not (figure.names or figure.loosely):
            self._name_by_label(known, it.item.called or level.fact.label)
        if figure is not it.figure:
            known.level = abs(level.fact.number() or 0)
            known.names = tuple(name | {"distance"} for name in known.names)
            known.loosely = ()
        known.ranges = self._ranges(it.subject)
        if known.ranges and it.item.times:  # a bar or trade is known by its time, on any day
            known.ranges += (frozenset({"time"}),)
        known.words = known.words.union(*known.names, *known.loosely, *known.ranges)
        known.words |= {"range"} if known.words & {"high", "low"} else NOTHING

    def _name_by_label(self, known: Known, label: str) -> None:
        """Every word of the label is needed, but for those in brackets."""
        words, subjects = self._label(re.sub(r"(?<=\w) ?\([^\d()][^()]*\)$", "", label))
        known.subjects |= subjects
        name = words - HINTS or words or frozenset({"symbol"})
        # Someone typed it in. Unless they are said to have, its name means the live figure.
        if known.written.subject.title and things(name) and things(name) <= _COMMON_THINGS:
            name |= {"plan"}
        known.words |= {"plan"} if known.written.subject.title else NOTHING
        known.names, known.loosely = ((name,), ()) if words - HINTS else ((), (name,))

    def _declared(self, names: str) -> tuple[Words, ...]:
        if (common := _in_vocabulary(names)) is not None:
            return common
        return tuple(self._label(name.strip())[0] for name in names.split(",") if name.strip())

    def _learnt(self, label: str) -> tuple[Words, dict[str, Words]]:
        tokens = self._lexicon.read(label)
        if re.search(r"(?<!\w)\d", label) and not any(it.mentions for it in tokens if it.words):
            self._lexicon.learn(label, term(f"'{label.lower()}'"))
        else:
            for word in (it.text for it in tokens if it.kind == "word"):
                stem = word.lower().removesuffix("s") or word
                for form in (word, stem, f"{stem}s"):
                    if self._lexicon.is_new(form):
                        self._lexicon.learn(form, term(f"'{stem}'"))
        tokens = self._lexicon.read(label)
        subjects = {facet: words for it in tokens for facet, words in it.mentions.items()}
        ways = {f"'{it.kind}'" for it in tokens if it.kind in ("above", "below")}
        return words_of(tokens) - SIGNS | ways, subjects

    def _of_subject(self, subject: Subject, key: str) -> dict[str, Words]:
        found = {}
        if subject.account is not None:
            found["account"] = self._account(subject.account or key, key)
        if subject.symbol:
            name = product_of(subject.symbol)
            for spelling in (name, subject.symbol):
                self._lexicon.learn(spelling, term(of=("symbol", name)), capitals=True)
            kind = "future" if name in POINT_VALUES else "index"
            found["symbol"] = frozenset({name, market_of(name), kind})
        for facet, title in (("event", subject.event), ("title", subject.title)):
            for it in self._lexicon.read(title):
                if it.kind == "word" and (len(it.text) > 3 or it.text.isupper()):
                    self._lexicon.learn(it.text, term(of=(facet, it.text.lower())))
            if tokens := self._lexicon.read(title):
                found[facet] = NOTHING.union(*(it.mentions.get(facet, ()) for it in tokens))
        return found

    def _account(self, name: str, key: str) -> Words:
        """APEX-1111-02 is also "Apex", "Apex 02", "the second Apex" and "-02"."""
        if any(it.mentions.get("account") == ALL for it in self._lexicon.read(name)):
            return ALL  # "3 accounts"
        parts = re.findall(r"[^\W_]+", name.lower())
        parts += re.findall(r"^[a-z]{3,}(?=\d)", name.lower())  # Sim101 is "the sim"
        single = (it for it in parts if it[0].isdigit() or self._lexicon.is_new(it))
        aliases = {it: [it] for it in single if len(it) > 1}
        aliases |= {f"-{it}": [it] for it in parts if it[0] == "0"}
        aliases |= {f"{parts[0]}{gap}{it}": [parts[0], it] for it in parts[1:] for gap in "- "}
        words = [*parts, self._roles.get(name, "")]
        aliases |= {it.format(*words): [word] for it, word in _OF_A_FIRM.items() if word in words}
        aliases |= dict.fromkeys([name, *filter(self._lexicon.is_new, [key])], parts)
        for alias, its in aliases.items():
            self._lexicon.learn(alias, term(of=("account", *its)))
        return frozenset(words)

    def _place(self, known: Known, record: list[Written], moments: list[datetime]) -> None:
        """A bar, a trade or an order is told from the others by its time, side or prices."""
        it, subjects = known.written, known.subjects
        known.present = ranges.dates(self._view.today)
        if times := [at for at in it.item.times or moments if at]:
            clocks = NOTHING.union(*(ranges.clocks(at, self._view) for at in times))
            spans = ranges.spans(times[0], it.subject.end or times[-1], self._view)
            subjects["time"] = clocks | spans | ({"latest"} if it.item.is_latest else NOTHING)
            known.present |= spans
        prices = [it.item.place]
        if known.has(Trait.QUOTED_TOGETHER):
            prices += [its.fact.number() for its in record if its.figure.unit != "contracts"]
        if sizes := [abs(at) for at in prices if at and at != it.fact.value]:
            sizes += [float(f"{at:.{n}g}") for at in sizes if at >= 1e6 for n in (2, 3, 4, 5)]
            subjects["place"] = frozenset(str(float(at)) for at in sizes)
        for side in filter(None, it.item.sides):
            if side in _OPPOSITES:
                known.words = known.words - {_OPPOSITES[side]} | {side}
            elif not known.has(Trait.SIGNED_SIZE):
                subjects["side"] = frozenset([side])

    def _add_what_its_topic_says(self, known: Known, facts: list[Written]) -> None:
        for it in facts:
            value = it.fact.value
            if it.figure.has(Trait.TIMEFRAME) and known.has(Trait.PER_BAR):
                if minutes := frozenset(minutes_in(str(value))):
                    known.subjects.setdefault("timeframe", minutes)
            elif isinstance(value, datetime):  # "since 18:00" is the session itself
                known.present |= {f"{at}-" for at in ranges.clocks(value, self._view)}


@cache
def _in_vocabulary(names: str) -> tuple[Words, ...] | None:
    """None if any word must first be learnt, as another package's may."""
    read = [Lexicon().read(name) for name in names.split(",") if name.strip()]
    if any(it.kind in ("word", "number") for tokens in read for it in tokens):
        return None
    return tuple(words_of(tokens) - SIGNS for tokens in read)
