"""Turns text into tokens. Answers and figures' names are read with the same vocabulary."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

from msgspec import Struct, structs

from aggregator.figures.numbers import PLAIN, Number, scan
from aggregator.figures.vocabulary import MOODS, NOTHING, VOCABULARY, Words
from aggregator.markets.contracts import FUTURES_OF, underlying
from aggregator.markets.likeness import full_size
from aggregator.markets.point_values import POINT_VALUES
from aggregator.markets.venues import root

_Node = dict[str, Any]  # the words that may follow, and under "" the token that ends here
STEM_LENGTHS = range(16, 2, -1)
# These are names only as a whole cell, or in ", in 9, out 7".
ALONE = {"in": "entry", "out": "exit", "lead": "the lead", "copy": "the copy"}

_CHINESE = "\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_CHINESE}]|[^\W_{_CHINESE}](?:[^\W_{_CHINESE}]|&(?=\w)|[\u064b-\u0652])*\*?"
    r"|(?<![^\W\d])-|-(?![^\W\d])|[:=@—|·•~≈/&;→(),，、.!?。！？؟]"
)
_RIGHT = re.compile(r"[CP]\b")  # of 5400C
_MARKS = {"open": "(", "close": ")", "comma": ",，、", "period": ".!?。！？؟"}
_ARABIC_PREFIX = re.compile("^[وف]?(?:[بك]?ال|لل|[بل])?")
_LETTERS = str.maketrans("ةى", "هي", "ـ")
_FIRST = re.compile(r"(?:first|opening|last|past|prem\w+|prim\w+|первые|前) ?$", re.IGNORECASE)
_ZONES = ("ET", "EST", "EDT", "CT", "CST", "CDT", "UTC")
_SINCE = ("since", "depuis", "desde", "dalle", "自", "منذ")
_STRANGER = {"stranger": NOTHING}  # an unknown proper name, which may be any symbol or account
_AFTER_A_NAME = (["s"], ["is"], ["has"], ["account"])


class Token(Struct, frozen=True):
    """`kind` is "number", "term", "word" (an unknown one), a mark, or a class of grammar."""

    kind: str
    words: Words = NOTHING
    mentions: dict[str, Words] = {}  # by kind of subject, the words that it must have
    number: Number | None = None
    text: str = ""

    @property
    def weight(self) -> float:
        """A Chinese character is about half a word."""
        return 0.5 if self.text >= "\u3400" else 1


def term(*words: str, of: tuple[str, ...] = ()) -> Token:
    return Token("term", frozenset(words), {of[0]: frozenset(of[1:])} if of else {})


def words_of(tokens: Iterable[Token]) -> Words:
    return NOTHING.union(*(token.words for token in tokens))


def minutes_in(timeframe: str) -> Iterator[str]:
    for count, unit in re.findall(r"(\d+)[ -]?([mhd分м])", timeframe.lower()):
        yield str(int(count) * {"h": 60, "d": 1440}.get(unit, 1))


def product_of(symbol: str) -> str:
    name = underlying(root(symbol.rpartition(":")[2]))
    coin = re.sub("USDT?$", "", name)
    return coin if coin in POINT_VALUES else name


def market_of(product: str) -> str:
    """One name for ES, MES, SPX and SPY."""
    return f"market {FUTURES_OF.get(product, [full_size(product)])[0]}"


@lru_cache(maxsize=8192)
def fold(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold().translate(_LETTERS))
    return "".join(it for it in letters if not unicodedata.combining(it))


@lru_cache(maxsize=8192)
def _spellings(word: str) -> tuple[str, ...]:
    """The keys under which a word may be listed, the closest first."""
    folded = fold(word)
    prefix = _ARABIC_PREFIX.match(folded)[0]  # type: ignore[index]
    forms = [folded, *(folded[cut:] for cut in range(len(prefix), 0, -1) if len(folded) - cut > 1)]
    stems = (f"{it[:length]}*" for it in forms for length in STEM_LENGTHS if length <= len(it))
    return (_key(word), *forms, *stems)


def _key(word: str) -> str:
    return word if word.isupper() or word == "è" else fold(word)  # "è" is "is", and "e" is "and"


def _add(tree: _Node, words: Iterable[str], token: Token) -> None:
    for word in words:
        tree = tree.setdefault(word, {})
    tree[""] = token


def _entry(table: str, key: str) -> Token:
    words = key.split()
    match table:
        case "grammar":
            return Token("link" if key == "is" else key, frozenset(words) & MOODS)
        case "accounts" | "events" | "timeframes":
            return term(of=(table[:-1], key))
        case "markets":
            return term(of=("symbol", market_of(key) if key.isupper() else key))
        case _ if facet := {"long": "side", "short": "side", "latest": "time"}.get(words[-1]):
            return term(*words[:-1], of=(facet, words[-1]))
    return term(*words)


@cache
def _common() -> _Node:
    tree: _Node = {}
    for symbol in (*POINT_VALUES, *FUTURES_OF):
        _add(tree, [symbol], term(of=("symbol", product_of(symbol))))
    for kind, marks in _MARKS.items():
        tree |= {mark: {"": Token(kind)} for mark in marks}
    for table, entries in VOCABULARY.items():
        for key, phrases in entries.items():
            for phrase in phrases.split(","):
                _add(tree, map(_key, _WORD.findall(phrase)), _entry(table, key))
    return tree


class Lexicon:
    """The common vocabulary, and the names that one snapshot adds to it."""

    def __init__(self) -> None:
        self._own: _Node = {}
        self._spelled: dict[str, Token] = {}  # names with a number in them, such as "Fib 61.8"

    def learn(self, name: str, token: Token, *, capitals: bool = False) -> None:
        name = name.translate(PLAIN)
        if re.search(r"(?<![^\W\d])(?<!\d)\d", name):
            if not re.fullmatch(r"[1-9][\d.,]*|0[.,]\d+", name):
                self._spelled[name.lower()] = token
        elif words := _WORD.findall(name):
            _add(self._own, words if capitals else map(fold, words), token)

    def is_new(self, word: str) -> bool:
        """Whether it means nothing yet, or only some account."""
        return all(it.kind == "word" or "account" in it.mentions for it in self.read(word))

    def read(self, text: str, *, dot_groups: bool = False) -> list[Token]:
        text, lower = text.translate(PLAIN), text.translate(PLAIN).lower()
        special: dict[int, tuple[int, list[Token]]] = {}
        for name in sorted(self._spelled, key=len):
            if len(lower) == len(text) and name in lower:
                pattern = rf"(?<![a-z\d$:])(?<!\d[.,]){re.escape(name)}(?![.,:-]?\d)"
                for found in re.finditer(pattern, lower):
                    special[found.start()] = found.end(), [self._spelled[name]]
        for it in scan(text, dot_groups=dot_groups):
            if isinstance(it, Number):
                tokens, end = [Token("number", number=it)], it.reach
                if right := _RIGHT.match(text, end):
                    tokens, end = [*tokens, term("call" if right[0] == "C" else "put")], right.end()
                special.setdefault(it.start, (end, tokens))
            elif not (it["code"] and self._longest([it[0]], 0)[1]):
                special.setdefault(it.start(), (it.end(), self._no_figure(it)))
        tokens, at = [], 0
        for start, (end, found_tokens) in sorted(special.items()):
            if start >= at:
                tokens += [*self._words(text, at, start), *found_tokens]
                at = end
        return _joined([*tokens, *self._words(text, at, len(text))])

    def _no_figure(self, found: re.Match[str]) -> list[Token]:
        digits, text, at = re.findall(r"\d+", found[0]), found[0].lower(), found.start()
        if found["time"]:
            hour = int(digits[0]) % 12 + 12 if text.endswith("pm") else int(digits[0])
            clock = f"{hour:02}:{digits[1]}"
            return [structs.replace(term(of=("time", clock)), text=clock)]
        if found["date"]:
            return [term(f"{int(re.findall('[0-9]+', found['date'])[-1])}th")]
        if found["timeframe"]:
            return [term(of=("timeframe", *minutes_in(text)))]
        if found["duration"] and _FIRST.search(found.string[max(at - 9, 0) : at]):
            return [term(f"{digits[0]}min")]
        if found["indicator"]:
            name = re.findall("[a-z]+", text)[-1]
            words = self._longest([name.upper()], 0)[0].words or {name}
            return [term(*words, of=("length", digits[0]))]
        if found["days"] or found["week"]:
            return [term(found.lastgroup or "", of=("length", digits[0]))]
        if found["code"]:
            named = self._longest([root(found[0])], 0)[0]
            stranger = Token("word", mentions=_STRANGER, text=found[0])
            unknown = term(of=("account", "unknown")) if len(text) > 4 else stranger
            return [named if "symbol" in named.mentions else unknown]
        return list(self._words(found["index"], 0, len(found["index"]))) if found["index"] else []

    def _words(self, text: str, start: int, end: int) -> Iterator[Token]:
        found = list(_WORD.finditer(text, start, end))
        # The L of "L'ES" is no low.
        words = [it[0].lower() if text.startswith("'", it.start() + 1) else it[0] for it in found]
        words, index = [word.rstrip("*") for word in words], 0
        while index < len(words):
            word = words[index]
            token, length = self._longest(words, index)
            if token.kind == "word" and word[0].isupper() and len(word) > 2:
                is_first = words[index - 1] in ".:!?" if index else not start
                after = words[index + 1 : index + 2]
                if word.isupper() or not is_first or after in _AFTER_A_NAME:
                    token = Token("word", mentions=_STRANGER)
            if word != "." or _ends_sentence(text, found[index].end()):
                yield token if token.kind == "term" else structs.replace(token, text=word)
            index += length or 1

    def _longest(self, words: list[str], start: int) -> tuple[Token, int]:
        best, nodes = (Token("word", text=words[start]), 0), [self._own, _common()]
        for index in range(start, len(words)):
            keys = _spellings(words[index])
            nodes = [node[key] for key in keys for node in nodes if key and key in node]
            if not nodes:
                break
            if token := next((node[""] for node in nodes if "" in node), None):
                best = token, index - start + 1
        return best


def _ends_sentence(text: str, after: int) -> bool:
    """The point of "approx. 5,300" or "vs. prior" does not."""
    before, rest = text[max(after - 8, 0) : after - 1].lower(), text[after : after + 3]
    if re.search(r"\b(?:ap+rox|vs|avg|prev|env|max|m[aá]x|m[ií]n|exp|est)$", before):
        return False
    return not rest.strip() or (rest[0] == " " and not rest.lstrip()[0].islower())


def _joined(tokens: list[Token]) -> list[Token]:
    """Makes one token of "Core CPI", "Apex 02", "ES and NQ", "09:30 to 09:45" and the like."""
    found = [Token("start")] * 2
    for token in (it for it in tokens if it.text not in _ZONES):
        beside = found[-1]
        is_parted = beside.kind in ("link", "toward", "joint")
        last = found[-2] if is_parted else beside
        facet = next(iter(token.mentions), "")
        if facet == "time" and token.text:
            if facet in last.mentions and is_parted and last.text:
                token = term(span := f"{last.text}-{token.text}", of=("time", span))
                del found[-2:]
            elif beside.text.lower() in _SINCE:
                token = term(f"{token.text}-")
        elif facet in last.mentions and facet in ("account", "event", "symbol"):
            words = last.mentions[facet] | (token.mentions[facet] - {"all"})  # "Apex accounts"
            is_one = facet != "symbol" or words & {"future", "index"}
            # No fact is of both "ES and NQ", so such a figure stays neutral.
            if beside.kind == "joint" or (is_one and beside.text in ("", "-", "de", "di")):
                found[-1 - is_parted :] = []
                token = term(of=(facet, *words))
        elif facet == "symbol" and beside.number and beside.number.is_bare:  # "2 ES at 9"
            of_an_order = words_of(found[-6:]) & {"buy", "sell", "order", "limit", "bid"}
            token = Token("term", of_an_order or frozenset({"position"}), token.mentions)
        elif token.number and beside.text in ("in", "out") and found[-2].kind == "comma":
            found[-1:] = Lexicon().read(ALONE[beside.text])
        found.append(token)
    return found[2:]
