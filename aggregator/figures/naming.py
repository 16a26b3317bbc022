"""What each figure of one sentence is called: the words on either side of it."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from msgspec import Struct

from aggregator.figures.numbers import Number
from aggregator.figures.vocabulary import NOTHING, SIGNS, Words, content, settings, things
from aggregator.figures.words import Token

REACH = 48  # tokens searched around a figure; the bound keeps the check linear
MAX_GAP = 5  # unknown words between a figure and its name
BALANCES = range(20_000, 1_000_000)
PRICE = frozenset({"last", "spot", "price"})
EXTREMES = frozenset({"high", "low"})
SPANS = frozenset({"range", "value_area", "opening_range", "initial_balance", "implied_move"})
LIMITS = frozenset({"loss_limit", "floor", "limit"})
COMPARISONS = {"above": 1, "below": -1}
# An unknown word beside one of these may change what it means, as in "the lunchtime low".
_COMMON = EXTREMES | {"open", "close", "volume", "delta", "range", "trades"}
_MOVES = SIGNS | {"move", "rise", "fall"}
_OPENING_A_SPAN = {"value": "value_area", "between": "range"}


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
    is_borrowed: bool = False  # from the figure before


Sentence = Sequence[Token]
Named = tuple[int, Phrase, Phrase, list[Name]]  # a figure's place, its two sides, and its names


def named(tokens: Sentence, header: Phrase | None, topic: Words) -> Iterator[Named]:
    """`header` is the figures' row and column, and `topic` the thing that was last spoken of."""
    numbers = {at: it.number for at, it in enumerate(tokens) if it.number}
    lefts = {at: before(tokens, at) for at in numbers}
    row, earlier = header.words if header else NOTHING, NOTHING
    for first, second in pairwise(numbers):
        _pair(tokens, lefts, first, second, row)
    for at, left in lefts.items():
        number, right, beside = numbers[at], after(tokens, at), tokens[at - 1]
        if right.stop == "number":  # its words may be the next figure's
            right.is_firm = False
            if things(left.words) or tokens[right.edge - 1].kind == "term":
                right = Phrase(subjects=right.subjects[: right.edge - at - 2])
        left.is_firm &= not (number.is_bare and (left.gap or left.stop == "number"))
        if left.stop == "number":  # or the previous one's, as in "35 trades in 12 names"
            right.is_firm &= beside.text != "-"
            left.is_firm &= bool(things(lefts[left.edge].words) or "position" in left.words)
            left.is_firm &= beside.kind != "open"
            left.words = NOTHING if things(right.words) and beside.kind != "term" else left.words
        own, last = left.words | right.words, thing_before(tokens, at)
        if not earlier or (last.words and not any(it.number for it in tokens[last.edge + 1 : at])):
            earlier = last.words
        names = list(_names(left, right, header, earlier, topic))
        distance = list(_distance(tokens, at, left, right, row, earlier or (topic - LIMITS)))
        is_measured = right.stop in COMPARISONS or (right.stop == "toward" and not things(own))
        names = distance + names if is_measured or "room" in own else names + distance
        if room := _room(tokens, lefts, at):
            # Where that room is unknown, neither its limit nor another room stands in for it.
            names = [it for it in names if "room" in it.words and it.words & LIMITS]
            names += [Name(own | room | row)]
        if things(own | row) <= {"close"}:
            is_firm = bool("exit" in earlier or (number.sign and (left.subjects or settings(own))))
            names = _implied(number, beside.text, (own | row) - {"close"}, is_firm, names)
        yield at, left, right, names
        if things(own) - PRICE or (content(own) and not things(earlier)):
            earlier = own


def _room(tokens: Sentence, lefts: dict[int, Phrase], at: int) -> Words:
    """Its name, if the figure is the room to a limit, as in "room to the floor of 9"."""
    left = outer = lefts[at]
    right = after(tokens, at)
    if "room" in right.words and tokens[at + 1].text == "of":
        target = after(tokens, right.edge, 1) if right.stop == "toward" else left
        return _room_to(target)
    if left.stop == "toward":
        outer = before(tokens, left.edge)
    # In "7 of room to the floor of 9", or "room to the floor of 9 is 7", it is the limit.
    is_taken = outer.stop == "number" and not things(lefts[outer.edge].words) - {"room"}
    is_taken |= right.stop == "number" and not things(right.words)
    return _room_to(left) if "room" in outer.words and not is_taken else NOTHING


def _room_to(phrase: Phrase) -> Words:
    limit = phrase.words & LIMITS
    return limit | {"room"} if limit else NOTHING


def _implied(number: Number, word: str, own: Words, firm: bool, names: list[Name]) -> list[Name]:
    """Adds what a figure with no name of its own may be, by its unit and the word before it."""
    is_money, is_free = number.unit == "money", not content(own) - {"position", "trade", "prior"}
    likely = {
        "pnl": is_money and not number.power and (number.sign or word == "for"),  # "TPT at -$9"
        "volume": word == "on" and not number.unit,  # "delta +163 on 18.2k"
        "prior": word == "after",  # "0.1% expected after 0.2%"
    }
    first = [Name(own | {it}, firm) for it in likely if likely[it] and is_free]
    last = [Name(own | {"balance"})] if is_money and int(number.size) in BALANCES else []
    return [*first, *names, Name(frozenset({"place"})), *last]  # its trade's figures may name it


def _names(
    left: Phrase, right: Phrase, header: Phrase | None, earlier: Words, topic: Words
) -> Iterator[Name]:
    own = left.words | right.words
    if left.stop == "not" or (left.stop in COMPARISONS and not content(left.words)):
        yield from [Name(right.words)] if things(right.words) else []  # "above 9" only compares
        return
    sides = [side for side in (left, right) if content(side.words)]
    is_firm = all(side.is_firm for side in sides) if sides else left.gap == 0
    if header:
        yield Name(own | header.words, is_firm and header.is_firm)
        if things(header.words) and not things(own):
            return
    if sides or (own & {"rise", "fall"} and left.gap <= 1):
        yield Name(own, is_firm)
    if things(own) or "role" in own:  # "support at 9" has no name
        parts = (left.words, right.words) if things(left.words) and things(right.words) else ()
        yield from (Name(it | settings(own)) for it in (*parts, left.nearest) if it)
        return
    is_led = "price" in own or any("symbol" in it.mentions for it in left.subjects)
    borrowed = earlier or (NOTHING if left.stop != "start" or left.gap or is_led else topic)
    if is_led and not (sides or right.subjects) and left.gap <= 2:  # "ES is at 9"
        yield Name(own, is_firm and not (borrowed or topic))
    if borrowed and left.gap <= 1 + bool(sides):
        words = own | (things(borrowed) if sides else content(borrowed))
        is_parallel = bool(right.subjects) and not sides  # "9 in ES and 7 in NQ"
        yield Name(words, is_parallel, is_borrowed=bool(earlier) and "position" not in earlier)
    if not (sides or is_led) and left.gap <= 2 and (not earlier or "contracts" in own):
        yield Name(own)


def _distance(
    tokens: Sentence, at: int, left: Phrase, right: Phrase, row: Words, earlier: Words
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
        if limit := (target.words & LIMITS) or (NOTHING if own & LIMITS else earlier & LIMITS):
            yield Name(own | limit, left.is_firm)
    elif right.stop != "joint" and level(target.words):
        if not level(left.words, row):
            yield Name(level(target.words), bool(way or target.words & LIMITS), way)
    elif way:
        is_of_price = bool(left.words & PRICE or left.subjects)
        is_stated = is_of_price or bool(target.words & PRICE)
        if is_stated or not after(tokens, -1).subjects:
            yield Name(level(left.words, row, earlier), is_stated, way if is_of_price else -way)
    elif name := level(left.words, right.words, row, earlier):
        last = thing_before(tokens, at)
        way = COMPARISONS.get(last.stop, 0) if name == level(last.words) else 0
        is_said = (way and name == level(left.words)) or "distance" in own | row
        yield Name(name, bool(is_said) and left.is_firm, way, is_borrowed=not level(own, row))


def _pair(tokens: Sentence, lefts: dict[int, Phrase], one: int, other: int, row: Words) -> None:
    """Names the two ends in "the value area is 7 to 9", or in "from 7 to 9"."""
    left, kinds = lefts[one], {it.kind for it in tokens[one + 1 : other]}
    words = (left.words if things(left.words) else left.words | row) - _MOVES - {"last"}
    leading = [it.text.lower() for it in tokens[max(one - 2, 0) : one]]
    words |= {span for word, span in _OPENING_A_SPAN.items() if word in leading}
    is_span = words & SPANS or (settings(words) and not things(words))
    if is_span and kinds <= {"link", "toward", "joint"} and not words & EXTREMES:
        ends = sorted((one, other), key=lambda at: getattr(tokens[at].number, "size", 0))
        for at, end in zip(ends, ("low", "high"), strict=True):
            lefts[at] = Phrase(words | {end}, left.subjects, is_firm=bool(words & SPANS))
    elif kinds == {"toward"} and "from" in leading[-1:] and not things(words):
        for at, end in ((one, "beginning"), (other, "ending")):
            lefts[at] = Phrase(words | {end}, left.subjects, is_firm=False)
    elif kinds == {"joint"} and left.stop == "joint":  # "the high and low are 9 and 7"
        lefts[one], lefts[other] = Phrase(stop="not"), Phrase(stop="not")


def before(tokens: Sentence, at: int) -> Phrase:
    return _walk(tokens, _leftwards(tokens, at), MAX_GAP, is_after=False)


def after(tokens: Sentence, at: int, max_gap: int = 0) -> Phrase:
    return _walk(tokens, range(at + 1, min(at + REACH, len(tokens))), max_gap, is_after=True)


def thing_before(tokens: Sentence, at: int) -> Phrase:
    """The nearest name of a thing to the left, whatever stands between."""
    for index in _leftwards(tokens, at):
        if things(tokens[index].words) - PRICE:
            rest = takewhile(lambda it: it.kind in ("term", "link"), tokens[index + 1 : at][:3])
            return before(tokens, index + 1 + len(list(rest)))
    return Phrase()


def _leftwards(tokens: Sentence, at: int) -> Iterator[int]:
    """Past any brackets."""
    depth = 0
    for index in range(at - 1, max(at - REACH, 0) - 1, -1):
        depth += tokens[index].kind == "close"
        if not depth:
            yield index
        depth -= bool(depth) and tokens[index].kind == "open"


def _walk(tokens: Sentence, indexes: Iterable[int], max_gap: int, is_after: bool) -> Phrase:
    """Takes terms outwards from the figure, until its clause or the name ends."""
    phrase, beyond, was = Phrase(), 0.0, ""  # `beyond` counts unknown words past the name
    for index in indexes:
        token, kind, is_named = tokens[index], tokens[index].kind, bool(content(phrase.words))
        if kind in COMPARISONS and was == "link" and not (is_after or is_named):
            kind = "link"  # "the POC is just below at 9"
        if kind == "open":  # "9 (VAL)" and "VAL (9)" are names, but "9 (ES 7)" is another's
            inside = takewhile(lambda it: it.kind != "close", tokens[index : index + REACH])
            kind = kind if (any(it.number for it in inside) if is_after else is_named) else "link"
        if not beyond:
            phrase.stop, phrase.edge = kind, index
        phrase.is_hedged |= kind == "hedge" and not is_named
        if token.text == "than":  # "weaker than NQ: its RSI"
            phrase.subjects.clear()
        if kind == "term":
            is_lacking = not things(phrase.words) if things(token.words) else settings(token.words)
            if is_lacking or not beyond:
                if things(token.words) and things(phrase.words):
                    phrase.nearest = phrase.nearest or phrase.words
                phrase.words |= token.words
                phrase.is_firm &= not (beyond or (is_after and phrase.is_hedged))
                phrase.subjects += [token] if token.mentions else []
        elif kind == "word" or (kind == "toward" and not is_after):
            phrase.subjects += [token] if token.mentions and not beyond else []
            if (kind, was, is_after) == ("word", "term", False) and phrase.words & _COMMON:
                phrase.is_firm &= bool(phrase.words & {"session", "prior"})
            beyond += token.weight * (2 if kind == "toward" else 1) if is_named else 0
            phrase.gap += 0 if is_named else token.weight
            phrase.is_firm &= is_named or token.text not in ("before", "until", "than")
        elif kind not in ("link", "hedge", "would"):
            break
        if beyond > 2 or phrase.gap > max_gap:
            break
        was = kind
    else:
        phrase.stop = phrase.stop if beyond else "start"
    phrase.is_firm &= phrase.gap <= (1 if phrase.words & _COMMON else 2)
    return phrase
