"""Step three: the verdict. A figure is green only if all that its words may mean agree."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from aggregator.figures.arithmetic import MAX_NEAR, Arithmetic, Operation, Term
from aggregator.figures.claims import Claim, Scope
from aggregator.figures.known import Known
from aggregator.figures.meanings import Facts, Meaning, may_be_of
from aggregator.figures.naming import Name
from aggregator.figures.words import Facet, things
from aggregator.modules.basis import Verdict as Condition
from aggregator.modules.facts import Fact
from aggregator.modules.figure import Trait

Sizes = set[float]
NEAR = 0.0015  # how far "about 6,900" may be from a price
_size = attrgetter("size")

Verdict = Literal["confirmed", "old", "contradicted", "unlabelled", "absent"]
Direction = Literal["above", "below", "long", "short"]


class Figure(Struct, frozen=True):
    """A figure of the answer, from the code point `start` to just before `end`."""

    start: int
    end: int
    verdict: Verdict
    # What it agrees with; or has the right value; or, if it is unlabelled, has this number.
    fact: Fact | None = None
    value: str = ""  # the fact's, as text
    condition: Condition | None = None  # the worst of what the fact rests on
    is_past: bool = False  # the fact is from the previous snapshot, or from a past one
    operation: Operation | None = None  # where it is unlabelled, but follows from two facts
    terms: tuple[Fact, ...] = ()  # those two
    path: tuple[str | int, ...] = ()  # in a drawing's JSON, as in ("levels", 0, "price")
    direction: Direction | None = None  # what the fact's sign means, for a distance or a position


class Judge:
    """`moved` are the differences since the earlier facts; `in_text`, numbers that are no facts."""

    def __init__(self, known: list[Known], earlier: list[Known], moved: Sizes, in_text: Sizes):
        self._known, self._now, self._then = known, Facts(known), Facts(earlier)
        self._moved, self._in_text = moved, moved | in_text
        self._by_size = sorted([*known, *earlier], key=_size)

    def figures(self, claims: Sequence[Claim]) -> Iterator[Figure]:
        meant = zip(claims, map(self._now.meaning, claims), strict=True)
        rows = [(*it, self._confirming(*it), self._holder(it[0])) for it in meant]
        arithmetic = Arithmetic([it for row in rows if (it := row[2] or row[3])], self._known)
        near: list[Term] = []
        for group in (list(it) for _, it in groupby(rows, lambda row: row[0].group)):
            near = [Term.of(it) for row in group if (it := row[2] or row[3])] + near[:MAX_NEAR]
            for claim, meaning, agreed, holder in group:
                number, result = claim.number, None
                figure = partial(Figure, number.start, number.end, path=claim.path)
                is_in_text = not holder and any(it.size in self._in_text for it in number.readings)
                if not (agreed or holder or number.is_bare or number.size in self._moved):
                    result = arithmetic.of(claim, near)
                # Its own sum of money, or an earlier value that is told as such, is no mistake.
                is_a_sum = result and result.kind == "money"
                is_excused = is_a_sum or (is_in_text and _looks_back(claim))
                if agreed:
                    yield _about(claim, "confirmed" if agreed.is_live else "old", agreed)
                elif not is_excused and (right := self._contradicting(claim, meaning, holder)):
                    yield _about(claim, "contradicted", right)
                elif holder:
                    yield _about(claim, "unlabelled", holder)
                elif result:
                    figure = partial(figure, condition=result.condition, operation=result.operation)
                    yield figure("unlabelled", terms=tuple(it.fact for it in result.parts))
                    arithmetic.add(result)
                    near.insert(0, result)
                elif not number.is_bare and (is_in_text or not _is_a_proposal(claim)):
                    yield figure("unlabelled" if is_in_text else "absent")

    def _confirming(self, claim: Claim, meaning: Meaning) -> Known | None:
        """The fact that makes it green or amber. Of several, the least fresh."""
        if not _all_agree(claim, meaning):
            if meaning.facts and not _looks_back(claim):
                return None  # a value that has been replaced is no excuse for the present one
            meaning = self._then.meaning(claim)
            if not _all_agree(claim, meaning) or self._count_of(claim, meaning.facts[0]):
                return None
        known, number = min(meaning.facts, key=lambda it: it.is_live), claim.number
        is_an_index = known.has(Trait.LEVEL) and "index" in known.subjects.get(Facet.SYMBOL, ())
        if is_an_index and claim.path and Facet.SYMBOL not in claim.subjects:
            return None  # in a drawing that names no symbol, it will be read as the chart's
        if known.level and claim.is_change and number.size in self._moved:
            return None  # "up 20.00" may be the change, and not the distance
        if known.kind == "money" and not any(map(number.is_, known.sizes)):
            holder = self._holder(claim)  # a balance of "about" the floor is not rounded
            return None if holder and number.is_exactly(holder.size) else known
        return known

    def _contradicting(self, claim: Claim, meaning: Meaning, holder: Known | None) -> Known | None:
        """The fact with the right value, if the claim has no innocent reading."""
        name, facts = meaning.name, meaning.facts
        if not facts:
            if _all_agree(claim, then := self._then.meaning(claim)):
                return self._count_of(claim, then.facts[0])
            is_closed = holder and holder.has(Trait.QUOTED_TOGETHER) and "held" in claim.words
            if holder and is_closed and may_be_of(claim, holder, Scope.HEADING):
                return self._count_of(claim, holder)
            return None
        right = min(facts, key=lambda it: abs(it.size - claim.number.size))
        has_size = _has_size(claim, right, is_named=True)  # so only its sign is wrong
        is_sure = meaning.is_firm or (has_size and things(meaning.called) and not name.direction)
        is_of_one = len({it.written.subject.account for it in facts}) == 1  # or it may be their sum
        is_a_case = right.kind == "money" and right.words & claim.words & {"stop", "target"}
        if (claim.is_supposed and not is_a_case) or not (is_sure and (is_of_one or holder)):
            return None
        if any(_is_in_doubt(claim, it) for it in facts):
            return None
        if Facet.EVENT in right.subjects and not claim.mentions(Facet.EVENT, Scope.HEADING):
            return None  # the answer may have gone on to one that we know by no name
        is_compared = holder and (holder.has(Trait.LAST) or Facet.ACCOUNT in holder.subjects)
        if claim.is_object and is_compared:
            return None  # in "the stop is under VAL at 6,813", the figure may be either's
        if holder and right.kind == "money" != holder.kind != "" and not claim.number.unit:
            return None  # a price is no amount, whatever name stands near it
        others = (*facts, *self._now.other_meanings(claim, meaning))
        return right if all(_agrees(claim, name, it) is False for it in others) else None

    def _count_of(self, claim: Claim, gone: Known) -> Known | None:
        """For a position or order that is gone, but told as still there: how many there are."""
        count = {"orders" if "order" in gone.words else "positions"}
        if _looks_back(claim) or not gone.words & {"order", "position"}:
            return None
        held = (it for it in self._known if it.written.fact.topic == gone.written.fact.topic)
        return next((it for it in held if count in it.names), None)

    def _holder(self, claim: Claim) -> Known | None:
        """A fact that has this number, whatever its name: the present, exact and plain first."""
        number, found = claim.number, []
        for size, *_ in () if number.is_bare else number.readings:
            first = bisect_left(self._by_size, size * 0.89, key=_size)
            for it in self._by_size[first : bisect_right(self._by_size, size * 1.12, key=_size)]:
                has_size = _has_size(claim, it, is_named=False)
                if it.kind == "price" and it.has(Trait.DETAIL):  # some bar rounds to any price
                    has_size = number.is_exactly(it.size)
                is_opposite = number.sign * it.sign < 0 and (it.is_signed or it.kind == "price")
                if has_size and it.has_unit(number) and not is_opposite:
                    found.append((it.is_past, abs(it.size - size), it.has(Trait.DETAIL), it))
        return min(found, key=lambda it: it[:3])[3] if found else None


def _all_agree(claim: Claim, meaning: Meaning) -> bool:
    name, facts, *_ = meaning
    each = [_agrees(claim, name, it) and not _is_in_doubt(claim, it) for it in facts]
    return bool(each) and all(each)


def _has_size(claim: Claim, known: Known, *, is_named: bool) -> bool:
    """Levels are round numbers, so without a name a round one is not taken for a rounding."""
    number, is_round = claim.number, claim.is_hedged and is_named
    if known.kind == "price":
        if is_round and number.size == round(known.size * 4) / 4:  # to the tick
            return True
        is_round &= any(abs(it.size - known.size) < known.size * NEAR for it in number.readings)
    elif known.kind in ("money", "count"):
        is_round = claim.is_hedged or (is_named and known.size >= 1e5)
    return any(number.is_(it, is_hedged=claim.is_hedged, is_round=is_round) for it in known.sizes)


def _agrees(claim: Claim, name: Name, known: Known) -> bool | None:
    """None where the size is right, but the sign is left open."""
    if not _has_size(claim, known, is_named=True):
        return False
    written, sides = claim.number.sign, claim.subjects.get(Facet.SIDE)
    side = 0 if not sides or sides.scope > Scope.ROW else 1 if "long" in sides.nearest[0] else -1
    if known.level and known.sign:
        return (name.direction or written) in (0, known.sign) or (False if name.direction else None)
    if known.has(Trait.SIGNED_SIZE):
        return (written or side) in (0, known.sign)
    if known.has(Trait.SIGN_MATTERS) and side * known.sign < 0:  # "short $1.8B of gamma"
        return None
    if known.sign and (known.is_signed or Facet.EVENT in known.subjects):
        if claim.sign:
            return claim.sign == known.sign
        return (claim.sign == 0 and known.sign > 0) or "streak" in known.words or None
    return written >= 0 or (None if known.kind == "money" else False)


def _is_in_doubt(claim: Claim, known: Known) -> bool:
    """Whether the words around a name may make it a claim about something else."""
    owners = known.subjects.keys() & {Facet.ACCOUNT, Facet.SYMBOL}
    beside = {facet for facet in claim.subjects if claim.mentions(facet, Scope.ROW)}
    # "AAPL is at 9", where we hold no AAPL.
    if owners and Facet.STRANGER in beside and not beside & {Facet.ACCOUNT, Facet.SYMBOL}:
        return True
    # "The NQ short is down $9" is not the account's P&L.
    if owners == {Facet.ACCOUNT} and known.is_signed and beside & {Facet.SYMBOL, Facet.SIDE}:
        return True
    # "If you are stopped out, you have $9 left", where that is not known.
    if known.words & {"room", "stop"} == {"room"} and (claim.is_supposed or "stop" in claim.words):
        return True
    # "At 09:00 the price was 9."
    if known.has(Trait.RUNNING) and known.is_live and not known.ranges and "then" in claim.words:
        return claim.mentions(Facet.TIME, Scope.SENTENCE) or Facet.EVENT in beside
    # That IV rose 11.6% does not say that it is 11.6%.
    is_quoted = known.subjects.keys() & {Facet.EVENT, Facet.TITLE}
    return claim.is_change and not (known.words & {"pnl", "move", "distance"} or is_quoted)


def _is_a_proposal(claim: Claim) -> bool:
    return claim.is_supposed and bool(claim.around & {"stop", "target", "entry", "risk", "pnl"})


def _looks_back(claim: Claim) -> bool:
    """Whether it may be of an earlier moment, or of a change since one."""
    is_timed = claim.mentions(Facet.TIME, Scope.SENTENCE)
    return is_timed or bool(claim.words & {"then", "earlier", "move", "close", "exit"})


def _about(claim: Claim, verdict: Verdict, known: Known) -> Figure:
    direction: Direction | None = None
    if known.level and known.sign:
        direction = "above" if known.sign > 0 else "below"
    elif known.has(Trait.SIGNED_SIZE) and known.sign:
        direction = "long" if known.sign > 0 else "short"
    number, it = claim.number, known.written
    figure = partial(Figure, number.start, number.end, path=claim.path, direction=direction)
    return figure(verdict, it.fact, known.text, it.basis.condition, known.is_past)
