"""What each figure of one sentence is called: the words on either side of it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from aggregator.figures.words import HINTS, NOTHING, SIGNS, Facet, Token, Words, settings, things

REACH = 48  # tokens searched around a figure; the bound keeps the check linear
MAX_GAP = 5  # unknown words between a figure and its name
PRICE = frozenset({"last", "spot", "price"})
EXTREMES = frozenset({"high", "low"})
SPANS = frozenset({"range", "value_area", "opening_range", "initial_balance", "implied_move"})
COMPARISONS = {"above": 1, "below": -1}
# An unknown word beside one of these may change what it means, as in "the lunchtime low".
_COMMON = EXTREMES | {"open", "close", "volume", "delta", "range", "trades"}
_LIMITS = frozenset({"loss_limit", "floor", "limit"})
_MOVES = SIGNS | {"move", "rise", "fall"}


class Phrase(Struct):
    words: Words = NOTHING
    subjects: list[Token] = []
    nearest: Words = NOTHING  # without its further things, in case those name something else
    gap: float = 0  # how many unknown words part it from the figure
    is_firm: bool = True
    is_hedged: bool = False
    stop: str = "start"  # the kind of token that ended it
    edge: int = 0  # and that token's place


class Name(NamedTuple):
    words: Words
    is_firm: bool = False  # so plainly the figure's name that another value contradicts it
    direction: int = 0  # of a distance: 1 where the price is said to be above the level


def content(words: Words) -> Words:
    """Those that are enough for a name."""
    return (words - HINTS - settings(words)) | (words & {"position", "order", "trade", "prior"})


Named = tuple[int, Phrase, Phrase, list[Name]]  # a figure's place, its two sides, and its names


def named(tokens: Sequence[Token], header: Phrase | None, topic: Words) -> Iterator[Named]:
    """`header` is the figures' row and column, and `topic` the thing that was last spoken of."""
    lefts = {at: before(tokens, at) for at, token in enumerate(tokens) if token.number}
    row, earlier = header.words if header else NOTHING, NOTHING
    _pair(tokens, lefts, row)
    for at, left in lefts.items():
        right = after(tokens, at)
        if right.stop == "number":  # its words may be the next figure's
            right.is_firm = False
            if things(left.words) or tokens[right.edge - 1].kind == "term":
                right = Phrase(subjects=right.subjects[: right.edge - at - 2])
        if left.stop == "number":  # or the previous one's, as in "35 trades in 12 names"
            beside, is_bare = tokens[at - 1], getattr(tokens[at].number, "is_bare", False)
            is_parted = beside.kind != "term"
            is_free = things(lefts[left.edge].words) or "position" in left.words or not is_parted
            right.is_firm &= beside.text != "-"
            left.is_firm &= bool(is_free) and not is_bare and beside.kind != "open"
            left.words = NOTHING if is_parted and things(right.words) else left.words
        if left.stop == "toward" and left.words & _LIMITS and tokens[at - 1].text == ":":
            left.words |= {"room"}  # "to the floor: $9"
        own, last = left.words | right.words, thing_before(tokens, at)
        if not earlier or (last.words and not any(it.number for it in tokens[last.edge + 1 : at])):
            earlier = last.words
        names = list(_names(left, right, header, earlier, topic))
        distance = list(_distance(tokens, at, left, right, row, earlier or (topic - _LIMITS)))
        is_measured = right.stop in COMPARISONS or (right.stop == "toward" and not things(own))
        names = distance + names if is_measured or "room" in own else names + distance
        if not things(own | row):
            names.append(Name(frozenset({"place"})))  # the other figures of its trade may name it
        yield at, left, right, names
        if things(own) - PRICE or "role" in own or (content(own) and not things(earlier)):
            earlier = content(own) and own


def _names(
    left: Phrase, right: Phrase, header: Phrase | None, earlier: Words, topic: Words
) -> Iterator[Name]:
    own = left.words | right.words
    if left.stop == "not" or (left.stop in COMPARISONS and not content(left.words)):
        yield from [Name(right.words)] if things(right.words) else []  # "above 9" only compares
        return
    sides = [side for side in (left, right) if content(side.words)]
    is_firm = all(side.is_firm for side in sides) if sides else left.gap == 0
    if header and (things(own) or left.gap <= 1):
        yield Name(own | header.words, is_firm and header.is_firm and bool(content(header.words)))
        if not things(own) and (things(header.words) or not sides):
            return
    if sides or (own & {"rise", "fall"} and not left.gap):
        yield Name(own, is_firm)
    if things(own) or ("role" in own and not sides):  # "support at 9" has no name
        parts = (left.words, right.words) if things(left.words) and things(right.words) else ()
        yield from (Name(it | settings(own)) for it in (*parts, left.nearest) if it)
        return
    is_led = "price" in own or any(Facet.SYMBOL in dict(it.mentions) for it in left.subjects)
    is_opening = left.stop == "start" and not (left.gap or is_led)
    borrowed = earlier or (topic if is_opening else NOTHING)
    if is_led and not (sides or right.subjects) and left.gap <= 2:  # "ES is at 9"
        yield Name(own, is_firm and not (borrowed or topic or own & _MOVES))
    if borrowed and "price" not in own and left.gap <= 1 + bool(sides or "position" in borrowed):
        is_parallel = bool(right.subjects) and not (sides or left.gap)  # "9 in ES and 7 in NQ"
        yield Name(own | (things(borrowed) if sides else content(borrowed)), is_parallel)
    if not (sides or is_led) and left.gap <= 2 and (not earlier or "contracts" in own):
        yield Name(own)


def _distance(
    tokens: Sequence[Token], at: int, left: Phrase, right: Phrase, row: Words, earlier: Words
) -> Iterator[Name]:
    """As in "7 below VWAP", "below VWAP by 7", "VWAP is 7 above the price" or "$9 to the floor"."""

    def level(*choices: Words) -> Words:
        found = next((words for words in choices if things(words) - PRICE - {"room"}), NOTHING)
        return found - PRICE - _MOVES | {"distance"} if found else NOTHING

    own, way = left.words | right.words, COMPARISONS.get(right.stop, 0)
    target = after(tokens, right.edge, 1) if way or right.stop in ("toward", "joint") else Phrase()
    if target.stop == "number" and not things(target.words):  # "$4 left before the $9 limit"
        target = after(tokens, target.edge)
    if "room" in own:
        if limit := (target.words & _LIMITS) or (NOTHING if own & _LIMITS else earlier & _LIMITS):
            yield Name(own | limit, left.is_firm or "room" in right.words)
    elif right.stop != "joint" and level(target.words) and not things(right.words):
        if not level(left.words, row):
            way = way or ("rise" in left.words) - ("fall" in left.words)
            is_firm = bool(way or target.words & _LIMITS) and "position" not in left.words
            yield Name(level(target.words), is_firm and target.is_firm, way)
    elif way and level(left.words, row, earlier):
        is_of_price = bool(left.words & PRICE or left.subjects) and not level(left.words)
        is_stated = is_of_price or bool(target.words & PRICE)
        if is_stated or level(left.words, row) or not after(tokens, -1).subjects:
            yield Name(level(left.words, row, earlier), is_stated, way if is_of_price else -way)
    elif name := level(left.words, right.words, row, earlier):
        last = thing_before(tokens, at)
        way = COMPARISONS.get(last.stop, 0) if name == level(last.words) else 0
        is_said = (way and name == level(left.words)) or ("distance" in own | row and level(row))
        yield Name(name, bool(is_said) and left.is_firm, way)


def _pair(tokens: Sequence[Token], lefts: dict[int, Phrase], row: Words) -> None:
    """Names the two ends in "the value area is 7 to 9"."""
    for pair in pairwise(lefts):
        left, kinds = lefts[pair[0]], {it.kind for it in tokens[pair[0] + 1 : pair[1]]}
        words = left.words if things(left.words) else left.words | row
        is_span = words & SPANS or (settings(words) and not things(words) - {"last"})
        if is_span and kinds <= {"link", "toward", "joint"} and not words & EXTREMES:
            is_firm = left.gap <= 3 and bool(words & SPANS)
            ends = sorted(pair, key=lambda at: getattr(tokens[at].number, "size", 0))
            for at, end in zip(ends, ("low", "high"), strict=True):
                lefts[at] = Phrase(words - {"last"} | {end}, left.subjects, is_firm=is_firm)
        elif kinds == {"joint"} and left.stop == "joint" and tokens[left.edge - 1].kind == "term":
            for at in pair:  # "the high and low are 9 and 7": neither has its name beside it
                lefts[at] = Phrase(stop="not")


def before(tokens: Sequence[Token], at: int) -> Phrase:
    phrase = _walk(tokens, _leftwards(tokens, at), MAX_GAP, is_after=False)
    if phrase.stop == "comma" and not (phrase.words or phrase.gap or phrase.subjects):
        apposed = _walk(tokens, _leftwards(tokens, phrase.edge), 0, is_after=False)
        is_aside = all(it.kind in ("comma", "close") for it in tokens[at + 1 : at + 2])
        if is_aside and content(apposed.words) and apposed.stop != "number":
            return apposed  # "the RSI, at 39, is low"
    return phrase


def after(tokens: Sequence[Token], at: int, max_gap: int = 0) -> Phrase:
    return _walk(tokens, range(at + 1, min(at + REACH, len(tokens))), max_gap, is_after=True)


def thing_before(tokens: Sequence[Token], at: int) -> Phrase:
    """The nearest name of a thing to the left, whatever stands between."""
    for index in _leftwards(tokens, at):
        if things(tokens[index].words) - PRICE or "role" in tokens[index].words:
            end = index + 1
            while end < min(at, index + 4) and tokens[end].kind in ("term", "link"):
                end += 1
            return before(tokens, end) if things(tokens[index].words) else Phrase()
    return Phrase()


def _leftwards(tokens: Sequence[Token], at: int) -> Iterator[int]:
    """Past any brackets."""
    depth = 0
    for index in range(at - 1, max(at - REACH, 0) - 1, -1):
        depth += tokens[index].kind == "close"
        if not depth:
            yield index
        depth -= bool(depth) and tokens[index].kind == "open"


def _walk(tokens: Sequence[Token], indexes: Iterable[int], max_gap: int, is_after: bool) -> Phrase:
    """Takes terms outwards from the figure, until its clause or the name ends."""
    phrase, beyond, was = Phrase(), 0.0, ""  # `beyond` counts unknown words past the name
    for index in indexes:
        token, kind, is_named = tokens[index], tokens[index].kind, bool(content(phrase.words))
        if kind in COMPARISONS and was == "link" and not (is_after or is_named):
            kind = "link"  # "the POC is just below at 9"
        if kind == "open" and not (_holds_a_figure(tokens, index) if is_after else is_named):
            kind = "link"
        if not beyond:
            phrase.stop, phrase.edge = kind, index
        phrase.is_hedged |= kind == "hedge" and not is_named
        if token.text == "than":  # "weaker than NQ: its RSI"
            phrase.subjects.clear()
        if kind == "term":
            is_lacking = not things(phrase.words) if things(token.words) else settings(token.words)
            if beyond and not is_lacking:
                phrase.words |= token.words & SIGNS if not things(token.words) else NOTHING
                beyond += 3 if content(token.words) else 0
            else:
                if things(token.words) and things(phrase.words):
                    phrase.nearest = phrase.nearest or phrase.words
                phrase.words |= token.words
                phrase.is_firm &= not (beyond or (is_after and phrase.is_hedged))
                phrase.subjects += [token] if token.mentions else []
        elif kind == "word" or (kind == "toward" and not is_after):
            phrase.subjects += [token] if token.mentions and not beyond else []
            weight = 0.5 if token.text >= "\u3400" else 1
            is_adjective = (kind, was) == ("word", "term") and not (is_after or beyond)
            if is_adjective and phrase.words & _COMMON and not phrase.words & {"session", "prior"}:
                phrase.is_firm = False
                if token.text.isascii() and things(phrase.words) <= EXTREMES:
                    phrase.words |= {"other"}
            beyond += weight * (2 if kind == "toward" else 1) if is_named else 0
            phrase.gap += 0 if is_named else weight
            phrase.is_firm &= is_named or token.text not in ("before", "until", "than")
        elif kind not in ("link", "hedge", "if", "would"):
            break
        if beyond > 2 or phrase.gap > max_gap:
            break
        was = kind
    else:
        phrase.stop = phrase.stop if beyond else "start"
    phrase.is_firm &= phrase.gap <= (1 if phrase.words & _COMMON else 2)
    return phrase


def _holds_a_figure(tokens: Sequence[Token], bracket: int) -> bool:
    kinds = (it.kind for it in tokens[bracket : bracket + REACH] if it.kind in ("number", "close"))
    return next(kinds, "") == "number"
