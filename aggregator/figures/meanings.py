"""Step two: the facts that a claim may be about, from its words alone.

Of the number itself only its unit and rough size count, which tell a price from a distance.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import structs

from aggregator.figures.claims import Claim, Scope
from aggregator.figures.known import ALL, Known
from aggregator.figures.naming import PRICE, Name
from aggregator.figures.ranges import ASKED
from aggregator.figures.vocabulary import HINTS, NOTHING, Words, settings, things
from aggregator.figures.words import market_of
from aggregator.markets.point_values import POINT_VALUES
from aggregator.modules.figure import Trait

# For each kind of subject: how far from a figure it may be named, and up to where it must fit.
# Further off it narrows the meanings only if it leaves one.
SUBJECTS = {
    "account": (Scope.EARLIER, Scope.EARLIER),
    "symbol": (Scope.EARLIER, Scope.HEADING),
    "event": (Scope.EARLIER, Scope.EARLIER),
    "side": (Scope.SENTENCE, Scope.ROW),
    "length": (Scope.ROW, Scope.ROW),  # of an indicator
    "timeframe": (Scope.HEADING, Scope.HEADING),
    "time": (Scope.EARLIER, Scope.HEADING),
    "title": (Scope.HEADING, 0),
    "place": (Scope.SENTENCE, 0),  # a price or strike
}
_FILLERS = frozenset({"symbol", "event", "total", "yours", "price", "contracts", "order", "option"})
_PARTS = frozenset({"cash", "overnight", "london", "asia"})
_ROLES = frozenset({"lead", "copy"})  # which of two leads is not known, so either may be meant
_THEIRS = frozenset({"yours", "account", "position", "trade", "realised", "unrealised"})


class Meaning(NamedTuple):
    name: Name
    facts: list[Known]
    is_firm: bool = False
    called: Words = NOTHING  # those of the name's words that tell these facts from others


class Facts:
    def __init__(self, known: Sequence[Known]) -> None:
        self._prices = {it.size for it in known if it.kind == "price"}
        self._symbols = NOTHING.union(*(it.subjects.get("symbol", ()) for it in known))
        self._has_ranges = any(it.ranges for it in known)
        self._by_word: dict[str, list[Known]] = {}
        for it in known:
            for word in NOTHING.union(*it.names, *it.loosely):
                self._by_word.setdefault(word, []).append(it)

    def meaning(self, claim: Claim) -> Meaning:
        """Where the words leave it open, it may also be of the range that was looked up."""
        plain, is_present = self._meaning(claim), claim.words & {"is", "now"}
        if not self._has_ranges or any(it.ranges or is_present for it in plain.facts):
            return plain
        asked = (claim.around & _PARTS) | (NOTHING if "session" in claim.words else ASKED)
        other = self._meaning(structs.replace(claim, asked=asked))
        rivals = [it for it in other.facts if it.ranges]
        rivals = [it for it in rivals if it.written.subject.expiry or not is_present]  # not over
        return other._replace(facts=plain.facts + rivals) if rivals else plain

    def _meaning(self, claim: Claim) -> Meaning:
        """By the first of the claim's names that any fact has, plainly or else loosely."""
        for name in claim.names:
            own = _own(claim, name)
            said = own | claim.context | _stand_ins(claim, Scope.HEADING)
            possible = [it for it in self._possible(claim, own) if _is_in_setting(claim, own, it)]
            if any(it.kind == "price" and it.is_of_the_size(claim.number) for it in possible):
                possible = [it for it in possible if it.kind in ("price", "")]  # so no amount
            for is_plain in (True, False):
                names = ((it, it.names if is_plain else it.loosely) for it in possible)
                fits = {it: by for it, its in names if (by := _called(claim, it, its, own, said))}
                if fullest := _fullest(claim, fits, own):
                    facts = self._of_subject(claim, fullest)
                    called = NOTHING.union(*(fits[it] for it in facts)) & _telling(claim, own)
                    return Meaning(name, facts, is_plain and name.is_firm, called - _FILLERS)
        return Meaning(Name(NOTHING), [])

    def other_meanings(self, claim: Claim, meaning: Meaning) -> Iterator[Known]:
        """What else a fair reader might take it for. These only stand against a contradiction."""
        own = _own(claim, meaning.name)
        said = own | claim.around | _stand_ins(claim, Scope.EARLIER)
        is_open = not claim.setting and said & {"now", "session"}
        is_range_sure = all(it.ranges for it in meaning.facts) and not is_open
        is_placed = all(is_at_its_place(claim, it) for it in meaning.facts)
        for it in self._possible(claim, own):
            if is_placed and not is_at_its_place(claim, it):
                continue
            called = _called(claim, it, (*it.names, *it.loosely), own, said)
            telling = (called & _telling(claim, own)) - _FILLERS
            is_less = telling < meaning.called or meaning.called - HINTS - called
            is_then = settings(own) <= it.words | it.present
            if it.ranges or is_range_sure:
                is_then = bool(it.ranges) and _is_in_setting(claim, own, it)
            if called and is_then and not is_less and may_be_of(claim, it, Scope.EARLIER):
                yield it

    def _possible(self, claim: Claim, own: Words) -> Iterator[Known]:
        """Those whose names hold every word of the claim's, and that its number could be."""
        needed, number = own - HINTS - settings(own), claim.number
        is_a_price = not number.is_bare and number.size in self._prices  # if of another market
        beside = {it for it in claim.subjects if claim.mentions(it, Scope.ROW)}
        named = (it for word in sorted(own) for it in self._by_word.get(word, ()))
        for it in dict.fromkeys(it for it in named if needed <= it.words and it.has_unit(number)):
            is_whole = "account" in it.subjects and "symbol" not in it.subjects and it.is_signed
            unfit = (
                not it.is_of_the_size(number) and not (is_a_price and it.kind == "price"),
                "held" in claim.words and it.has(Trait.QUOTED_TOGETHER),  # an open one is no trade
                "position" in own and not own & PRICE and it.has(Trait.LAST),  # "2 ES at 9"
                # "The short made $9", or "you got out for $9", is not the account's.
                is_whole and (beside & {"symbol", "side"} or "done" in claim.context),
            )
            if not any(unfit):
                yield it

    def _of_subject(self, claim: Claim, facts: list[Known]) -> list[Known]:
        """Each subject narrows them, the nearest first."""
        sums = [it for it in facts if it.subjects.get("account") == ALL]
        within = Scope.HEADING if "total" in claim.words else Scope.EARLIER
        if sums and not claim.mentions("account", within):
            return sums
        mentioned = [it for it in SUBJECTS if claim.mentions(it, SUBJECTS[it][0])]
        is_picked = False
        for facet in sorted(mentioned, key=lambda it: (it == "place", claim.subjects[it].scope)):
            scope, nearest, any_of = claim.subjects[facet]
            having = [it for it in facts if facet in it.subjects]
            said = any_of if facet == "place" else [nearest]
            kept = [it for words in said for it in _about(having, facet, words, scope)]
            must_fit = scope <= SUBJECTS[facet][1]
            if facet == "symbol":
                must_fit |= not nearest - {"future", "index"} <= self._symbols  # not one of ours
                is_picked = bool(kept)
            elif is_picked and scope == Scope.EARLIER and {"yours", "position"} <= claim.words:
                must_fit = "unknown" in nearest  # "your ES long", after another account
            if kept or must_fit:
                facts = kept or [it for it in facts if it not in having]
        facts = [it for it in facts if (it.kind == "%") == (claim.number.unit == "%")] or facts
        if not is_picked:  # the account's before a position's, an index's level as it is
            facts = [it for it in facts if "symbol" not in it.subjects] or facts
            facts = [it for it in facts if not it.has(Trait.CONVERTED)] or facts
            facts = [it for it in facts if it.is_of_the_size(claim.number)] or facts
        return facts


def is_at_its_place(claim: Claim, known: Known) -> bool:
    """Whether its sentence has its strike, or another price of its trade."""
    places = claim.subjects["place"].any_of if "place" in claim.subjects else []
    return any(it <= known.subjects.get("place", NOTHING) for it in places)


def _own(claim: Claim, name: Name) -> Words:
    """The name's words, with those that the figure's place implies."""
    own = name.words | (NOTHING if "place" in name.words else _stand_ins(claim, Scope.ROW))
    is_theirs = (own | claim.context) & _THEIRS or claim.mentions("account", Scope.HEADING)
    if is_theirs and claim.is_change and not things(own):
        own |= {"pnl"}  # "you are up $290"
    return own


def _telling(claim: Claim, own: Words) -> Words:
    """The words that leave no doubt of which figure is meant."""
    return own | (claim.context & ({"done", "stop"} if claim.is_supposed else {"done"}))


def _stand_ins(claim: Claim, within: Scope) -> Words:
    return frozenset(it for it in ("symbol", "event") if claim.mentions(it, within))


def _called(claim: Claim, known: Known, names: Sequence[Words], own: Words, said: Words) -> Words:
    """The words of those of its names that were said, with the range that a lookup's fact needs."""
    said -= {"time", "place"}
    for facet in ("time", "place"):  # these stand in only for the fact's own
        mentioned = claim.subjects[facet].any_of if facet in claim.subjects else []
        if any(it <= known.subjects.get(facet, NOTHING) for it in mentioned):
            said |= {facet}
    called = NOTHING.union(*(name for name in names if name <= said and name & own))
    ranges = [it for it in known.ranges if it <= said | claim.asked]
    if not called or (known.ranges and not ranges):
        return NOTHING
    return called.union(*ranges, said & {"symbol"} if "symbol" in known.subjects else ())


def _is_in_setting(claim: Claim, own: Words, known: Known) -> bool:
    """Under "Yesterday" or "09:30 to 09:45", no figure of the live session is meant."""
    other = (claim.setting | settings(own)) - known.words - known.present
    if not (known.has(Trait.RUNNING) and known.is_live):
        other -= {"earlier"}
    if known.ranges or known.has(Trait.RUNNING) or known.has(Trait.ENDS_WITH_SESSION):
        return not other
    return not other & (own & {"prior", "week", "month"} | {"plan"})


def _fullest(claim: Claim, fits: dict[Known, Words], own: Words) -> list[Known]:
    """The "prior high" is not the "high". What the figure's own words say counts first."""
    facts = [it for it in fits if may_be_of(claim, it, Scope.HEADING)]
    for part in (own, NOTHING.union(*fits.values()) - {"trade"}):
        names = {fits[it] & part for it in facts}
        facts = [it for it in facts if not any(fits[it] & part < name for name in names)]
    # Of two that are called alike, one of many bars or trades is not the one meant.
    plain = {fits[it] for it in facts if "time" not in it.subjects}
    return [it for it in facts if "time" not in it.subjects or fits[it] not in plain]


def _about(facts: list[Known], facet: str, words: Words, scope: Scope) -> list[Known]:
    kept = [it for it in facts if words <= it.subjects[facet]]
    if facet == "symbol" and not kept:
        return [it for it in facts if _is_akin(words, it, is_loose=scope == Scope.EARLIER)]
    return [it for it in kept if "core" not in it.subjects[facet] - words] or kept  # CPI, not core


def _is_akin(symbol: Words, known: Known, *, is_loose: bool) -> bool:
    """MES has the prices of ES, and "ES gamma" is that of SPX. But an MES position is no ES one."""
    its = known.subjects["symbol"]
    kind = "future" if known.kind in ("price", "points") else "index"
    is_shared = kind in its and symbol <= POINT_VALUES.keys()
    return (is_loose or is_shared) and any(market_of(it) in its for it in symbol)


def may_be_of(claim: Claim, known: Known, within: int) -> bool:
    """Whether it is about any one of the subjects that were mentioned nearest."""
    for facet, its in known.subjects.items():
        reach = Scope.EARLIER if facet == "symbol" else SUBJECTS[facet][1]
        if not claim.mentions(facet, min(reach, within)):
            continue
        scope, _, said = claim.subjects[facet]
        if facet == "symbol":  # a passing "ES" may cover MES and SPX; "on your ES chart" not
            is_passing = scope == Scope.SENTENCE and "chart" not in claim.around
            is_loose = is_passing or scope == Scope.EARLIER or "account" in known.subjects
            if any(_is_akin(it, known, is_loose=is_loose) for it in said):
                continue
        is_of_all = its == ALL and scope == Scope.EARLIER
        if not (is_of_all or any(words - _ROLES <= its for words in said)):
            return False
    return True
