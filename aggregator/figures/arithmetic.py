"""The model's own arithmetic, which need not alarm if it follows from figures that it had."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import permutations, product
from operator import attrgetter
from typing import Literal, NamedTuple

from aggregator.figures.claims import Claim
from aggregator.figures.known import KINDS, ONE_MARKET, Known
from aggregator.modules.basis import Basis
from aggregator.modules.facts import Fact
from aggregator.modules.figure import Trait

MAX_TERMS = 100
MAX_NEAR = 8  # terms of a ratio; with more, any percentage would be found

Operation = Literal["sum", "difference", "ratio", "product"]
_SYMBOLS = {"sum": "+", "difference": "−", "ratio": "÷", "product": "×"}
_size = attrgetter("size")


class Term(NamedTuple):
    """A fact, or what follows from two terms."""

    size: float
    sign: int
    kind: str
    fact: Fact
    bases: frozenset[Basis]  # of every fact in it
    operation: Operation | None = None
    parts: tuple["Term", ...] = ()

    @classmethod
    def of(cls, it: Known) -> "Term":
        kind = it.kind or "price"  # a plan's level, or an average
        return cls(it.rounded, it.sign, kind, it.written.fact, frozenset([it.written.basis]))


class Arithmetic:
    """Its terms are what the answer quotes, what people measure from, and its earlier results."""

    def __init__(self, quoted: Sequence[Known], known: Sequence[Known]) -> None:
        self._terms: list[Term] = []
        self._sums: list[Term] = []
        self._lasts = [Term.of(it) for it in known if it.has(Trait.LAST) and it.size]
        self._factors = [Term.of(it) for it in known if it.has(Trait.FACTOR) and it.size][:16]
        self._factors += [  # what a point is worth to a whole position
            _result(one.size * other.size, "money", "product", one, other)
            for one, other in permutations(self._factors, 2)
            if (one.kind, other.kind, one.fact.about) == ("money", "count", other.fact.about)
        ]
        for it in (*quoted, *(it for it in known if it.has(Trait.ORIGIN))):
            self.add(Term.of(it))

    def add(self, term: Term) -> None:
        if len(self._terms) < MAX_TERMS and term not in self._terms and term.kind != "text":
            for it in (it for other in self._terms for it in _sums(other, term)):
                insort(self._sums, it, key=_size)
            self._terms.append(term)

    def of(self, claim: Claim, near: Sequence[Term]) -> Term | None:
        """`near` are the terms of its own sentence or row, and then those just before it."""
        number, near = claim.number, [it for it in dict.fromkeys(near) if it.size][:MAX_NEAR]
        first = bisect_left(self._sums, number.size * 0.9, key=_size)
        sums = self._sums[first : bisect_right(self._sums, number.size * 1.1, key=_size)]
        own = (it for pair in permutations(near, 2) for it in _sums(*pair))
        kinds, about = set(KINDS[number.unit]) - {"" if number.unit else "%"}, claim.is_hedged
        for results in (own, sums, self._others(near)):
            for it in sorted(results, key=lambda it: abs(it.size - number.size)):
                if it.kind in kinds and number.is_(it.size, is_hedged=about, is_round=about):
                    return it
        return None

    def _others(self, near: Sequence[Term]) -> Iterator[Term]:
        for one, other in permutations(near, 2):  # a multiple, a share, a share of both
            if one.kind == other.kind != "price":
                whole = _result(one.size + other.size, one.kind, "sum", one, other)
                yield _result(one.size / other.size, "count", "ratio", one, other)
                for it in (other, whole):
                    yield _result(one.size / it.size * 100, "%", "ratio", one, it)
        for last, it in product(self._lasts, near):  # a price's change
            for change in [it] if it.kind == "points" else _sums(last, it):
                base = it if it.kind == "price" else last
                yield _result(change.size / base.size * 100, "%", "ratio", change, base)
        for it, factor in product(near, self._factors):  # points into money and back
            if (it.kind, factor.kind) == ("points", "money"):
                yield _result(it.size * factor.size, "money", "product", it, factor)
            elif it.kind == "money":
                kind = "points" if factor.kind == "money" else "money"
                yield _result(it.size / factor.size, kind, "ratio", it, factor)


def _sums(one: Term, other: Term) -> Iterator[Term]:
    left, right = one.size * one.sign, other.size * other.sign
    if one.kind == other.kind != "price":
        yield _result(left - right, one.kind, "difference", one, other)
        yield _result(left + right, one.kind, "sum", one, other)
    elif one.kind == other.kind and abs(left - right) < one.size * ONE_MARKET:
        yield _result(left - right, "points", "difference", one, other)


def _result(value: float, kind: str, operation: Operation, *parts: Term) -> Term:
    names = (f"({it.fact.label})" if it.parts else it.fact.label for it in parts)
    fact = Fact("", f" {_SYMBOLS[operation]} ".join(names)[:200], value := round(value, 8))
    bases = frozenset().union(*(it.bases for it in parts))
    return Term(abs(value), -1 if value < 0 else 1, kind, fact, bases, operation, parts)
