"""Step two: the facts that a claim may be about, from its words alone.

Of the number itself only its unit and rough size count, which tell a price from a distance.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aggregator.figures.claims import Claim, Scope
from aggregator.figures.known import ALL, Known
from aggregator.figures.naming import Name
from aggregator.figures.words import HINTS, NOTHING, Facet, Words, market_of, settings, things
from aggregator.markets.point_values import POINT_VALUES
from aggregator.modules.figure import Trait

# For each kind of subject: how far from a figure it may be named, and up to where it must fit.
# Further off it narrows the meanings only if it leaves one.
SUBJECTS = {
    Facet.ACCOUNT: (Scope.EARLIER, Scope.EARLIER),
    Facet.SYMBOL: (Scope.EARLIER, Scope.HEADING),
    Facet.EVENT: (Scope.EARLIER, Scope.EARLIER),
    Facet.SIDE: (Scope.SENTENCE, Scope.ROW),
    Facet.LENGTH: (Scope.ROW, Scope.ROW),
    Facet.TIMEFRAME: (Scope.HEADING, Scope.HEADING),
    Facet.TIME: (Scope.HEADING, Scope.HEADING),
    Facet.TITLE: (Scope.HEADING, 0),
    Facet.PLACE: (Scope.SENTENCE, 0),
}
_FILLERS = frozenset({"symbol", "event", "total", "yours", "price", "contracts", "order", "option"})
_THEIRS = frozenset({"yours", "account", "position", "trade", "realised", "unrealised"})


class Meaning(NamedTuple):
    name: Name
    facts: list[Known]
    is_firm: bool = False
    called: Words = NOTHING  # those of the name's words that tell these facts from others


class Facts:
    def __init__(self, known: Sequence[Known]) -> None:
        self._prices = {it.size for it in known if it.kind == "price"}
        self._symbols = NOTHING.union(*(it.subjects.get(Facet.SYMBOL, ()) for it in known))
        self._by_word: dict[str, list[Known]] = {}
        for it in known:
            for word in NOTHING.union(*it.names, *it.loosely):
                self._by_word.setdefault(word, []).append(it)

    def meaning(self, claim: Claim) -> Meaning:
        """By the first of the claim's names that any fact has, plainly or else loosely."""
        for name in claim.names:
            own = _own(claim, name)
            said = own | claim.context | _stand_ins(claim, Scope.HEADING)
            possible = [it for it in self._possible(claim, own) if _is_in_setting(claim, own, it)]
            prices = [
                it for it in possible if it.kind == "price" and it.is_of_the_size(claim.number)
            ]
            if prices and not claim.number.sign:
                possible = [it for it in possible if it.kind in ("price", "")]  # so no amount
            is_known = False  # the name, if not of this subject
            for is_plain in (True, False):
                names = ((it, it.names if is_plain else it.loosely) for it in possible)
                fits = {it: by for it, its in names if (by := _called(claim, it, its, own, said))}
                is_known |= bool(fits)
                if fullest := _fullest(claim, fits, own):
                    facts = self._of_subject(claim, fullest)
                    called = NOTHING.union(*(fits[it] for it in facts)) & own
                    return Meaning(name, facts, is_plain and name.is_firm, called - _FILLERS)
            if is_known:
                break
        return Meaning(Name(NOTHING), [])

    def other_meanings(self, claim: Claim, meaning: Meaning) -> Iterator[Known]:
        """What else a fair reader might take it for. These only stand against a contradiction."""
        own = _own(claim, meaning.name)
        said = own | claim.around | _stand_ins(claim, Scope.EARLIER)
        is_looked_up = all(it.ranges and not it.is_past for it in meaning.facts)
        is_range_sure = is_looked_up and (claim.setting or not said & {"now", "session"})
        for it in self._possible(claim, own):
            called = _called(claim, it, (*it.names, *it.loosely), own, said)
            is_less = (called & own) - _FILLERS < meaning.called or meaning.called - HINTS - called
            is_then = settings(own) <= it.words | it.present
            if it.ranges or is_range_sure:
                is_then = bool(it.ranges) and _is_in_setting(claim, own, it)
            if called and is_then and not is_less and may_be_of(claim, it, Scope.EARLIER):
                yield it

    def _possible(self, claim: Claim, own: Words) -> Iterator[Known]:
        """Those whose names hold every word of the claim's, and that its number could be."""
        needed, number = own - HINTS - settings(own), claim.number
        is_a_price = not number.is_bare and number.size in self._prices  # if of another market
        for it in dict.fromkeys(it for word in sorted(own) for it in self._by_word.get(word, ())):
            is_of_a_size = it.is_of_the_size(number) or (is_a_price and it.kind == "price")
            is_closed = "held" in claim.words and it.has(Trait.QUOTED_TOGETHER)  # "you are long"
            if needed <= it.words and it.has_unit(number) and is_of_a_size and not is_closed:
                yield it

    def _of_subject(self, claim: Claim, facts: list[Known]) -> list[Known]:
        """Each subject narrows them, the nearest first."""
        sums = [it for it in facts if it.subjects.get(Facet.ACCOUNT) == ALL]
        within = Scope.HEADING if "total" in claim.words else Scope.EARLIER
        if sums and not claim.mentions(Facet.ACCOUNT, within):
            return sums
        mentioned = [it for it in SUBJECTS if claim.mentions(it, SUBJECTS[it][0])]
        is_picked = is_overruled = False
        for facet in sorted(mentioned, key=lambda it: claim.subjects[it].scope):
            scope, nearest, _ = claim.subjects[facet]
            having = [it for it in facts if facet in it.subjects]
            kept = [it for words in nearest for it in _about(having, facet, words, scope)]
            must_fit = scope <= SUBJECTS[facet][1]
            if facet == Facet.SYMBOL:
                must_fit |= bool(
                    nearest[0] - self._symbols - {"future", "index"}
                )  # one that we do not hold
                if scope == Scope.EARLIER and having != facts and Facet.ACCOUNT in claim.subjects:
                    kept = []  # the account's own figure, and not a position's
                is_picked = bool(kept)
                is_overruled = is_picked and {"yours", "position"} <= claim.words
            elif is_overruled and scope == Scope.EARLIER:  # "your ES long", after another account
                must_fit = "unknown" in nearest[0]
            if kept or must_fit:
                facts = list(dict.fromkeys(kept)) or [it for it in facts if it not in having]
        if not is_picked:  # the account's before a position's, an index's level as it is
            facts = [it for it in facts if Facet.SYMBOL not in it.subjects] or facts
            facts = [it for it in facts if not it.has(Trait.CONVERTED)] or facts
            facts = [it for it in facts if it.is_of_the_size(claim.number)] or facts
        return facts


def _own(claim: Claim, name: Name) -> Words:
    """The name's words, with those that the figure's place implies."""
    own = name.words | (NOTHING if "place" in name.words else _stand_ins(claim, Scope.ROW))
    is_theirs = (own | claim.context) & _THEIRS or claim.mentions(Facet.ACCOUNT, Scope.HEADING)
    if is_theirs and claim.is_change and own & {"rise", "fall"} and not things(own):
        own |= {"pnl"}  # "you are up $290"
    return own


def _stand_ins(claim: Claim, within: Scope) -> Words:
    facets = (it for it in (Facet.SYMBOL, Facet.EVENT) if claim.mentions(it, within))
    return frozenset(it.name.lower() for it in facets)


def _called(claim: Claim, known: Known, names: Sequence[Words], own: Words, said: Words) -> Words:
    """The words of those of its names that were said, with the range that a lookup's fact needs."""
    said -= {"time", "place"}
    for facet in (Facet.TIME, Facet.PLACE):  # these stand in only for the fact's own
        mentioned = claim.subjects[facet].any_of if facet in claim.subjects else []
        if any(it <= known.subjects.get(facet, NOTHING) for it in mentioned):
            said |= {facet.name.lower()}
    called = NOTHING.union(*(name for name in names if name <= said and name & own))
    ranges = [it for it in known.ranges if it <= said | claim.asked]
    if not called or (known.ranges and not ranges):
        return NOTHING
    return called.union(*ranges, said & {"symbol"} if Facet.SYMBOL in known.subjects else ())


def _is_in_setting(claim: Claim, own: Words, known: Known) -> bool:
    """Under "Yesterday" or "09:30 to 09:45", no figure of the live session is meant."""
    other = (claim.setting | settings(own)) - known.words - known.present
    if not (known.has(Trait.RUNNING) and known.is_live):
        other -= {"earlier"}
    if known.level or known.has(Trait.LAST):  # "since 10:00" changes neither
        other = frozenset(it for it in other if not it.endswith("-"))
    if known.ranges:
        return not other and bool(claim.setting or not ("session" in own or "now" in claim.words))
    if known.has(Trait.RUNNING) or known.has(Trait.ENDS_WITH_SESSION):
        return not other
    return not other & (own & {"prior", "week", "month"} | {"plan"})


def _fullest(claim: Claim, fits: dict[Known, Words], own: Words) -> list[Known]:
    """The "prior high" is not the "high". What the figure's own words say counts first."""
    facts = [it for it in fits if may_be_of(claim, it, Scope.HEADING)]
    for part in (own, NOTHING.union(*fits.values()) - {"trade"}):
        names = {fits[it] & part for it in facts}
        facts = [it for it in facts if not any(fits[it] & part < name for name in names)]
    # Of two that are called alike, one of many bars or trades is not the one meant.
    plain = {fits[it] for it in facts if Facet.TIME not in it.subjects}
    return [it for it in facts if Facet.TIME not in it.subjects or fits[it] not in plain]


def _about(facts: list[Known], facet: Facet, words: Words, scope: Scope) -> list[Known]:
    kept = [it for it in facts if words <= it.subjects[facet]]
    if facet == Facet.EVENT:  # "CPI" is not "core CPI"
        return [it for it in kept if "core" not in it.subjects[facet] - words] or kept
    if facet == Facet.SYMBOL and not kept:
        return [it for it in facts if _is_akin(words, it, is_loose=scope == Scope.EARLIER)]
    return kept


def _is_akin(symbol: Words, known: Known, *, is_loose: bool) -> bool:
    """MES has the prices of ES, and "ES gamma" is that of SPX. But an MES position is no ES one."""
    its = known.subjects[Facet.SYMBOL]
    is_shared = "future" in its if known.kind in ("price", "points") else "index" in its
    is_shared &= symbol <= POINT_VALUES.keys()
    return (is_loose or is_shared) and any(market_of(it) in its for it in symbol)


def may_be_of(claim: Claim, known: Known, within: int) -> bool:
    """Whether it is about any one of the subjects that were mentioned nearest."""
    for facet, its in known.subjects.items():
        reach = Scope.EARLIER if facet == Facet.SYMBOL else SUBJECTS[facet][1]
        if not claim.mentions(facet, min(reach, within)):
            continue
        scope, _, said = claim.subjects[facet]
        if facet == Facet.SYMBOL:  # a passing "ES" may cover MES and SPX; "on your ES chart" not
            is_passing = scope == Scope.SENTENCE and "chart" not in claim.around
            is_loose = is_passing or scope == Scope.EARLIER or Facet.ACCOUNT in known.subjects
            if any(_is_akin(it, known, is_loose=is_loose) for it in said):
                continue
        is_of_all = its == ALL and scope == Scope.EARLIER and len(set(said)) > 1
        if not (is_of_all or any(words <= its for words in said)):
            return False
    return True
