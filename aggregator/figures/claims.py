"""Step one: an answer's figures as claims. Nothing here knows what the snapshot holds."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from itertools import groupby, takewhile
from typing import NamedTuple

from msgspec import Struct, structs

from aggregator.figures import naming
from aggregator.figures.drawings import Path, drawn
from aggregator.figures.layout import Passage, passages
from aggregator.figures.naming import EXTREMES, REACH, Name, Phrase, Sentence
from aggregator.figures.numbers import Number, scale_in
from aggregator.figures.vocabulary import NOTHING, SIGNS, Words, content, settings, things
from aggregator.figures.words import ALONE, Lexicon, Token, term, words_of

MAX_REMEMBERED = 12  # subjects of earlier sentences
MAX_TITLE = 16  # tokens of a line that governs what is under it

_DOT_GROUPS = re.compile(r"\b(?:el|los|del|en|está|il|di|è|della)\b|\d\.\d{3},\d", re.IGNORECASE)

_BY = ("by", "de", "di", "на", "了")
# These say what the rest of their sentence is about; other words, only the rest of their clause.
_LASTING = frozenset({"position", "held", "trades", "bar", "option", "yours", "total", "now"})
_TENSES = frozenset({"is", "then"})
_CASES = frozenset({"stop", "target"})

Scope = IntEnum("Scope", "CLAUSE ROW SENTENCE HEADING EARLIER")  # how near a subject was mentioned


class Mentioned(NamedTuple):
    scope: Scope
    nearest: Words
    any_of: list[Words]  # all that this scope has


class Claim(Struct):
    number: Number
    names: list[Name]  # the likeliest first
    subjects: dict[str, Mentioned]
    setting: Words  # such as "yesterday" or "the plan", where that governs the figure
    context: Words  # from its clause, condition and headings. These complete a name, but make none
    asked: Words  # the nearest setting before it, which holds only for what was looked up
    around: Words  # all that its paragraph, its headings and the question say
    sign: int | None  # None where brackets may or may not be a minus
    is_supposed: bool  # it follows an "if" or a "would"
    is_hedged: bool
    is_object: bool  # its name follows "above" or "below"
    is_change: bool  # it follows "up" or "fell"
    group: int  # the sentence or row that it shares with other figures
    path: Path = ()

    @property
    def words(self) -> Words:
        return self.context | (self.names[0].words if self.names else NOTHING)

    def mentions(self, facet: str, within: int) -> bool:
        return facet in self.subjects and self.subjects[facet].scope <= within


class _Frame(Struct):
    """What a passage stands under."""

    header: Phrase | None = None
    subjects: list[tuple[Scope, Token]] = []
    titles: list[Words] = []  # the nearest first
    around: Words = NOTHING
    topic: Words = NOTHING
    power: int = 0


class Reader:
    def __init__(self, answer: str, question: str, lexicon: Lexicon, language: str) -> None:
        self._answer, self._lexicon = answer, lexicon
        self._dot_groups = language not in ("en", "zh-Hans") or bool(_DOT_GROUPS.search(answer))
        self._read: dict[Passage, list[Sentence]] = {}
        asked = lexicon.read(question)
        self._case = _case(asked)
        self._asked = words_of(asked) - things(words_of(asked)) - {"would"} | self._case
        self._earlier = _lasting(asked)

    def claims(self) -> Iterator[Claim]:
        for part in passages(self._answer):
            if isinstance(part, Passage):
                yield from self._written(part)
                continue
            for path, cell, tokens in drawn(self._answer, part):
                self._read[cell] = [tokens] if tokens else self._sentences(cell)
                yield from (structs.replace(it, path=path) for it in self._written(cell))

    def _sentences(self, part: Passage) -> list[Sentence]:
        if part not in self._read:
            text = ALONE.get(part.text.strip().lower(), part.text)
            tokens = self._lexicon.read(text, dot_groups=self._dot_groups)
            runs = groupby(tokens, lambda it: it.kind == "period")
            self._read[part] = [list(run) for is_period, run in runs if not is_period] or [[]]
        return self._read[part]

    def _written(self, part: Passage) -> Iterator[Claim]:
        frame = self._frame(part) if any(map(str.isdigit, part.text)) else _Frame()
        for sentence in self._sentences(part):
            for found in naming.named(sentence, frame.header, frame.topic):
                yield self._claim(sentence, part, frame, found)
            frame.topic = naming.thing_before(sentence, len(sentence)).words
            frame.around |= words_of(sentence)
            self._case = _case(sentence) or self._case
            self._earlier = [*_lasting(sentence), *self._earlier][:MAX_REMEMBERED]

    def _claim(self, tokens: Sentence, part: Passage, frame: _Frame, named: naming.Named) -> Claim:
        at, left, right, names = named
        number, own = tokens[at].number, left.words | right.words
        assert number is not None
        start, end = part.places[number.start], part.places[number.end - 1] + 1
        number = structs.replace(number, start=start, end=end)
        number.may_be_scaled(frame.power)
        leading, following = tokens[max(at - REACH, 0) : at], tokens[at + 1 : at + REACH]
        near, titles = [*leading, *following], NOTHING.union(*frame.titles)
        subjects = [(Scope.CLAUSE, it) for it in (*right.subjects, *left.subjects)]
        subjects += [(Scope.SENTENCE, it) for it in (*reversed(leading), *_places(near))]
        subjects += [*frame.subjects, *((Scope.EARLIER, it) for it in self._earlier)]
        header = frame.header.words if frame.header else NOTHING
        setting = _setting(own | header, leading, frame.titles)
        is_supposed = any(it.kind in ("if", "would") for it in (*leading, *following[:1]))
        case = _case([*leading, *takewhile(lambda it: not it.number, following)])
        tense = next(filter(None, (it.words & _TENSES for it in reversed(leading))), NOTHING)
        if is_supposed or (self._case & self._asked and tense != {"is"} and not part.column):
            case |= self._case  # of an earlier "if the stop fills"
        context = (_clause(leading) | case | titles) - {"is"} | tense | (words_of(near) & {"done"})
        is_live = not setting and ("session" in own | header or "now" in own | context)
        beside = [it for it in leading if it.kind != "hedge" and it.text not in _BY][-1:]
        is_change = "move" in words_of(beside)
        # What "fell to 500" is not -500.
        signs = NOTHING if "move" in own and left.gap and not is_change else own & SIGNS or header
        return Claim(
            number,
            names,
            _nearest(subjects),
            setting,
            context - settings(context) | setting,
            NOTHING if is_live else _asked(setting, words_of(leading), frame.around, self._asked),
            words_of(near) | header | titles | frame.around | self._asked | self._case,
            number.sign or ("+" in signs) - ("-" in signs) or _in_brackets(leading, following),
            is_supposed,
            left.is_hedged or right.is_hedged,
            left.stop in naming.COMPARISONS,
            is_change,
            id(part.row[0] if part.row else tokens),
        )

    def _frame(self, part: Passage) -> _Frame:
        frame = _Frame()
        for above in part.above:
            sentence = self._sentences(above)[-1][-REACH:]
            words = words_of(sentence)
            words -= {"earlier"} if "now" in words else NOTHING  # "as of 2 min ago"
            frame.around |= things(words)
            if not above.text.rstrip().endswith((".", "。")):  # or it introduces nothing
                named = (it for it in reversed(sentence) if it.kind == "term")
                frame.subjects += [(Scope.HEADING, it) for it in named]
                frame.titles.append(words if len(sentence) <= MAX_TITLE else settings(words))
            if len(sentence) <= MAX_TITLE and not frame.topic:
                frame.topic = naming.thing_before(sentence, len(sentence)).words
        if part.column:
            self._add_table(frame, part.column, [it for it in part.row if it is not part])
        labels = (it for it in (part.column, *part.row[:1], *part.above[:1]) if it and it != part)
        frame.power = next(filter(None, (scale_in(it.text[:200]) for it in labels)), 0)
        return frame

    def _add_table(self, frame: _Frame, column: Passage, row: list[Passage]) -> None:
        """A cell is named by its column, and by the first cell of its row that has a name."""
        top, labels = self._label(column), [self._label(it) for it in row] or [Phrase()]
        side = next((it for it in labels if content(it.words)), labels[0])
        words = side.words | top.words
        if not content(words) - {"position"}:  # an unknown label is the name, or else the title is
            is_unknown = side.gap or top.gap
            words = words - {"price"} | {"role"} if is_unknown else words | content(frame.topic)
        frame.header = Phrase(words, is_firm=top.gap <= bool(top.words) and side.is_firm)
        columns = NOTHING.union(*(self._label(it.column).words for it in row if it.column))
        frame.titles.insert(0, words - things(words) | (columns & {"done"}))
        cells = [self._sentences(it)[0] for it in (column, *row)]
        short = [token for it in cells if len(it) <= MAX_TITLE for token in it]
        if labels[0].gap and not labels[0].words:
            short.append(term(of=("stranger",)))  # it may be a symbol or an account
        frame.subjects += [(Scope.ROW, it) for it in (*short, *_places(short))]

    def _label(self, cell: Passage) -> Phrase:
        tokens = self._sentences(cell)[0][:MAX_TITLE]
        kept = [it for it in tokens if it.kind not in ("number", "joint", "toward", "close")]
        label = naming.after(kept, -1, naming.MAX_GAP)
        label.gap = sum(it.weight for it in kept if it.kind == "word")
        label.words |= words_of(kept) & {"other"}
        if label.words & naming.LIMITS and tokens[0].kind in ("toward", "above"):
            label.words |= {"room"}  # "To the floor"
        label.is_firm = label.gap <= 1
        return label


def _nearest(subjects: Iterable[tuple[Scope, Token]]) -> dict[str, Mentioned]:
    found: dict[str, Mentioned] = {}
    for scope, token in sorted(subjects, key=lambda it: it[0]):
        for facet, words in token.mentions.items():
            first = found.setdefault(facet, Mentioned(scope, words, []))
            if first.scope == scope:
                first.any_of.append(words)
    return found


def _lasting(sentence: Sentence) -> list[Token]:
    """Its subjects that later sentences may take for granted, the last first. Not "9 in ES"."""
    facets, kinds = {"account", "symbol", "event"}, [it.kind for it in sentence]
    facets |= {"time"} if "trade" in words_of(sentence) else set()  # "the 14:00 trade"
    found = (at for at, it in enumerate(sentence) if facets & it.mentions.keys())
    return [sentence[at] for at in found if kinds[at - 2 : at] != ["number", "link"]][::-1]


def _places(tokens: Sentence) -> list[Token]:
    """The other figures nearby, one of which may tell a strike or a trade from the rest."""
    sizes = (it.number.size for it in tokens if it.number and not it.number.is_bare)
    return [term(of=("place", str(it))) for it in sizes]


def _setting(own: Words, leading: Sentence, titles: list[Words]) -> Words:
    """The nearest one. In "above yesterday's high and VWAP", "yesterday" is only the high's."""
    first = next((at for at, it in enumerate(leading) if it.number), len(leading))
    is_an_extreme = NOTHING < things(own) <= EXTREMES | {"open", "close"}
    free = NOTHING
    for at, token in enumerate(leading):
        found, its = settings(token.words), things(naming.after(leading, at - 1).words)
        is_free = (at < first and not its) or (is_an_extreme and not things(token.words))
        if found and (is_free or min(found)[0].isdigit()):
            free = found | free if leading[at - 1].kind in ("term", "link") else found
        elif token.words & {"now", "held"}:
            free = NOTHING
    nearest = next(filter(None, (free, *map(settings, titles))), NOTHING)
    if settings(own) or own & naming.SPANS - {"range"}:
        return settings(own) | (nearest & {"plan"})
    is_todays = "session" in own and not nearest & {"plan", "london", "asia", "cash"}
    return NOTHING if is_todays or "now" in own else nearest


def _asked(setting: Words, *further: Words) -> Words:
    """After "Friday?", "in London" is Friday's. After "London, and yesterday?", it is today's."""
    found = next(filter(None, map(settings, further[bool(setting) :])), NOTHING)
    is_a_day = all(it.endswith(("day", "prior", "week")) for it in found)
    return found if is_a_day or not setting else NOTHING


def _clause(leading: Sentence) -> Words:
    clause = list(takewhile(lambda it: it.kind not in ("comma", "end"), reversed(leading)))
    own = words_of(takewhile(lambda it: it.kind != "joint", clause))
    return own - things(own) | (words_of(clause) & _CASES) | (words_of(leading) & _LASTING)


def _case(tokens: Sentence) -> Words:
    """As in "if the stop fills"."""
    words = (words_of(tokens[at : at + 6]) for at, it in enumerate(tokens) if it.kind == "if")
    return NOTHING.union(*words) & _CASES


def _in_brackets(leading: Sentence, following: Sentence) -> int | None:
    """Accountants write a loss as ($780.00), and everyone else an aside."""
    if [it.kind for it in (*leading[-1:], *following[:1])] != ["open", "close"]:
        return 0
    return -1 if len(leading) == 1 or leading[-2].kind == "link" else None
