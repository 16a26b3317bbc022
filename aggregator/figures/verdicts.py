"""Step three: the verdict. A figure is green only if all that its words may mean agree."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Literal

from msgspec import Struct

from aggregator.figures.arithmetic import MAX_NEAR, Arithmetic, Operation, Term
from aggregator.figures.claims import Claim, Scope
from aggregator.figures.known import Known
from aggregator.figures.meanings import Facts, Meaning, is_at_its_place
from aggregator.figures.naming import Name
from aggregator.modules.basis import Verdict as Condition
from aggregator.modules.basis import combined
from aggregator.modules.facts import Fact
from aggregator.modules.figure import Trait

Sizes = set[float]
NEAR = 0.0015  # how far "about 6,900" may be from a price
_size = attrgetter("size")
_OF_TRADES = frozenset({"trades", "wins", "losses", "done"})

Verdict = Literal["confirmed", "old", "contradicted", "unlabelled", "absent"]
Direction = Literal["above", "below", "long", "short"]
_DIRECTIONS: tuple[tuple[Direction, ...], ...] = (("above", "below"), ("long", "short"))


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
    is_simulated: bool = False  # the fact is made up, replayed or a practice account's


class Judge:
    """`moved` are the differences since the earlier facts; `in_text`, numbers that are no facts."""

    def __init__(self, known: list[Known], earlier: list[Known], moved: Sizes, in_text: Sizes):
        self._known, self._now, self._then = known, Facts(known), Facts(earlier)
        self._moved, self._in_text = moved, moved | in_text
        self._signed = {(it.size, it.sign) for it in known if it.is_signed}
        self._by_size = sorted([*known, *earlier], key=_size)

    def figures(self, claims: Sequence[Claim]) -> Iterator[Figure]:
        meant = zip(claims, map(self._now.meaning, claims), strict=True)
        rows = [(*it, self._confirming(*it), self._holders(it[0])) for it in meant]
        quoted = {id(claim): [agreed] if agreed else held[:1] for claim, _, agreed, held in rows}
        arithmetic = Arithmetic([it for each in quoted.values() for it in each], self._known)
        near: list[Term] = []
        for group in (list(it) for _, it in groupby(rows, lambda row: row[0].group)):
            near = [Term.of(it) for row in group for it in quoted[id(row[0])]] + near[:MAX_NEAR]
            for claim, meaning, agreed, holders in group:
                number, result = claim.number, None
                is_in_text = not holders and any(it.size in self._in_text for it in number.readings)
                is_opposite = (number.size, -number.sign) in self._signed  # so not a sum by chance
                is_plain = agreed or holders or is_opposite or number.size in self._moved
                if not (is_plain or number.is_bare):
                    result = arithmetic.of(claim, near)
                # Its own sum of money, or an earlier value that is told as such, is no mistake.
                is_a_sum = result and result.kind == "money" and not _is_flipped(claim, meaning)
                is_excused = is_a_sum or (is_in_text and _looks_back(claim))
                if agreed:
                    yield _about(claim, "confirmed" if agreed.is_live else "old", agreed)
                elif not is_excused and (right := self._contradicting(claim, meaning, holders)):
                    yield _about(claim, "contradicted", right)
                elif holders:
                    yield _about(claim, "unlabelled", holders[0])
                elif result:
                    yield _worked_out(claim, result)
                    arithmetic.add(result)
                    near.insert(0, result)
                elif not number.is_bare and (is_in_text or not _is_a_proposal(claim)):
                    verdict: Verdict = "unlabelled" if is_in_text else "absent"
                    yield Figure(number.start, number.end, verdict, path=claim.path)

    def _confirming(self, claim: Claim, meaning: Meaning) -> Known | None:
        """The fact that makes it green or amber. Of several, the least fresh."""
        if not _all_agree(claim, meaning):
            if meaning.facts and not _looks_back(claim):
                return None  # a value that has been replaced is no excuse for the present one
            meaning = self._then.meaning(claim)
            if not _all_agree(claim, meaning) or self._count_of(claim, meaning.facts[0]):
                return None
        known, number = min(meaning.facts, key=lambda it: it.is_live), claim.number
        is_an_index = known.has(Trait.LEVEL) and "index" in known.subjects.get("symbol", ())
        is_rounded = known.kind == "money" and not number.is_(known.size)
        doubts = (
            is_an_index and claim.path and "symbol" not in claim.subjects,  # drawn among a future's
            known.level and claim.is_change and number.size in self._moved,  # a change, no distance
            is_rounded and number.size in (it.size for it in self._holders(claim)),  # another's
            "allowance" in known.words - meaning.name.words,  # "drawdown" may be the floor or room
        )
        return None if any(doubts) else known

    def _contradicting(self, claim: Claim, meaning: Meaning, holders: list[Known]) -> Known | None:
        """The fact with the right value, if the claim has no innocent reading."""
        name, facts, number = meaning.name, meaning.facts, claim.number
        if not facts:
            then = self._then.meaning(claim)
            return self._count_of(claim, then.facts[0]) if _all_agree(claim, then) else None
        right = min(facts, key=lambda it: abs(it.size - number.size))
        # If the same figure of another subject has the number, then the name was read rightly.
        swaps = (it for it in holders if it.written.subject != right.written.subject)
        is_swapped = not name.is_borrowed and any(set(it.names) & set(right.names) for it in swaps)
        holder, is_money = next(iter(holders), None), right.kind == "money"
        is_a_case = is_money and right.words & claim.words & {"stop", "target"}
        is_no_amount = number.size < 1 or (holder and holder.kind not in ("money", ""))
        is_present = bool(claim.words & {"is", "now", "held"})
        was_looked_up = holder and holder.is_past and holder.ranges and not right.ranges
        doubts = (
            any(_is_in_doubt(claim, it) for it in facts),
            claim.is_supposed and not is_a_case,
            not holder and len({it.written.subject.account for it in facts}) > 1,  # their sum?
            is_money and is_no_amount and not number.unit,  # whatever name stands near a price
            # The answer may have gone on to an event that we know by no name.
            "event" in right.subjects and not claim.mentions("event", Scope.HEADING),
            # In "the stop is under VAL at 6,813", the figure may be either's.
            claim.is_object and holder and (holder.has(Trait.LAST) or "account" in holder.subjects),
            # "Its low", or "it rose from 9", may be of the figure that was looked up.
            was_looked_up and not is_present,
            # In a list of trades, "short 2" is no open position.
            right.has(Trait.SIGNED_SIZE) and not is_present and claim.around & _OF_TRADES,
        )
        is_of_a_strike = right.written.item.place and is_money and is_at_its_place(claim, right)
        is_sure = (
            meaning.is_firm
            or is_swapped
            or (is_of_a_strike and not claim.words & {"total", "0dte"})
        )
        if any(doubts) or not (is_sure or _is_flipped(claim, meaning)):
            return None
        others = (*facts, *self._now.other_meanings(claim, meaning))
        return right if all(_agrees(claim, name, it) is False for it in others) else None

    def _count_of(self, claim: Claim, gone: Known) -> Known | None:
        """For a position or order that is gone, but told as still there: how many there are."""
        count = {"orders" if "order" in gone.words else "positions"}
        if _looks_back(claim) or not gone.words & {"order", "position"}:
            return None
        held = (it for it in self._known if it.written.fact.topic == gone.written.fact.topic)
        return next((it for it in held if count in it.names), None)

    def _holders(self, claim: Claim) -> list[Known]:
        """The facts that have this number, whatever their names, the likeliest first."""
        number, found = claim.number, []
        for size, *_ in () if number.is_bare else number.readings:
            first = bisect_left(self._by_size, size * 0.89, key=_size)
            for it in self._by_size[first : bisect_right(self._by_size, size * 1.12, key=_size)]:
                has_size = _has_size(claim, it, is_named=False)
                if it.kind == "price" and it.has(Trait.DETAIL) and not it.has(Trait.CONVERTED):
                    has_size = size == it.size  # some bar rounds to any price
                is_opposite = number.sign * it.sign < 0 and (it.is_signed or it.kind == "price")
                if has_size and it.has_unit(number) and not is_opposite:
                    found.append((it.is_past, abs(it.size - size), it.has(Trait.DETAIL), it))
        return [it[3] for it in sorted(found, key=lambda it: it[:3])]


def _is_flipped(claim: Claim, meaning: Meaning) -> bool:
    """Whether only its sign can be wrong."""
    is_named = meaning.called and not (meaning.name.direction or claim.is_hedged)
    return bool(is_named) and any(_has_size(claim, it, is_named=True) for it in meaning.facts)


def _all_agree(claim: Claim, meaning: Meaning) -> bool:
    name, facts, *_ = meaning
    each = [_agrees(claim, name, it) and not _is_in_doubt(claim, it) for it in facts]
    return bool(each) and all(each)


def _has_size(claim: Claim, known: Known, *, is_named: bool) -> bool:
    """Levels are round numbers, so without a name a round one is not taken for a rounding."""
    number, is_round = claim.number, claim.is_hedged and is_named
    sizes = known.size, known.rounded
    if known.kind == "price":
        is_rough = claim.is_hedged or known.written.basis.is_approximate
        if is_rough and number.size == round(known.size * 4) / 4:  # to the tick
            return True
        is_round &= any(abs(it.size - known.size) < known.size * NEAR for it in number.readings)
    elif known.kind in ("money", "count"):
        is_round = claim.is_hedged or (is_named and known.size >= 1e5)
    return any(number.is_(it, is_hedged=claim.is_hedged, is_round=is_round) for it in sizes)


def _agrees(claim: Claim, name: Name, known: Known) -> bool | None:
    """None where the sign is left open, or the fact is only a bound that allows the figure."""
    if not _has_size(claim, known, is_named=True):
        beyond = (claim.number.size - known.size) * (known.sign or 1)
        return None if beyond * known.written.subject.bound > 0 else False
    written, sides = claim.number.sign, claim.subjects.get("side")
    side = 0 if not sides or sides.scope > Scope.ROW else 1 if "long" in sides.nearest else -1
    if known.level and known.sign:
        return (name.direction or written) in (0, known.sign) or (False if name.direction else None)
    if known.has(Trait.SIGNED_SIZE):
        return (written or side) in (0, known.sign)
    if known.has(Trait.SIGN_MATTERS) and side * known.sign < 0:  # "short $1.8B of gamma"
        return None
    if known.sign and (known.is_signed or "event" in known.subjects):
        if claim.sign:
            return claim.sign == known.sign
        return (claim.sign == 0 and known.sign > 0) or "streak" in known.words or None
    return written >= 0 or (None if known.kind == "money" else False)


def _is_in_doubt(claim: Claim, known: Known) -> bool:
    """Whether the words around a name may make it a claim about something else."""
    owners = known.subjects.keys() & {"account", "symbol"}
    beside = {facet for facet in claim.subjects if claim.mentions(facet, Scope.ROW)}
    is_running = known.has(Trait.RUNNING) and not known.ranges
    is_quoted = known.subjects.keys() & {"event", "title"}
    doubts = (
        # "AAPL is at 9", where we hold no AAPL.
        owners and beside & {"stranger", "account", "symbol"} == {"stranger"},
        # "If you are stopped out, you have $9 left", where that is not known.
        known.words & {"room", "stop"} == {"room"} and (claim.is_supposed or "stop" in claim.words),
        # "At 09:00 the price was 9."
        is_running and "then" in claim.words and claim.mentions("time", Scope.SENTENCE),
        # That IV rose 11.6% does not say that it is 11.6%.
        claim.is_change and not (known.words & {"pnl", "move", "distance"} or is_quoted),
    )
    return any(doubts)


def _is_a_proposal(claim: Claim) -> bool:
    is_supposed = claim.is_supposed or "would" in claim.around
    return is_supposed and bool(claim.around & {"stop", "target", "entry", "risk", "pnl"})


def _looks_back(claim: Claim) -> bool:
    """Whether it may be of an earlier moment, or of a change since one."""
    is_timed = claim.mentions("time", Scope.SENTENCE)
    return is_timed or bool(claim.words & {"then", "earlier", "move", "close", "done"})


def _about(claim: Claim, verdict: Verdict, known: Known) -> Figure:
    number, it, direction = claim.number, known.written, None
    if known.sign and (known.level or known.has(Trait.SIGNED_SIZE)):
        direction = _DIRECTIONS[0 if known.level else 1][known.sign < 0]
    return Figure(
        number.start, number.end, verdict, it.fact, known.text, it.basis.condition, known.is_past,
        path=claim.path, direction=direction, is_simulated=it.basis.simulated,
    )  # fmt: skip


def _worked_out(claim: Claim, result: Term) -> Figure:
    basis, terms = combined(*result.bases), tuple(it.fact for it in result.parts)
    assert basis is not None
    return Figure(
        claim.number.start, claim.number.end, "unlabelled", condition=basis.condition,
        operation=result.operation, terms=terms, path=claim.path, is_simulated=basis.simulated,
    )  # fmt: skip
