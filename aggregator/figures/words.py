"""Turns text into tokens. Answers and figures' names are read with the same vocabulary."""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache, lru_cache
from importlib.resources import files

from msgspec import Struct, structs

from aggregator.figures.numbers import PLAIN, Number, scan
from aggregator.markets.contracts import FUTURES_OF, underlying
from aggregator.markets.likeness import full_size
from aggregator.markets.point_values import POINT_VALUES
from aggregator.markets.venues import root

Words = frozenset[str]
NOTHING: Words = frozenset()
SHORTEST_STEM, LONGEST_STEM = 3, 16
MAX_JOINED = 12  # subjects of one list; the bound keeps the check linear

VOCABULARY = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text("utf-8"))
HINTS = frozenset(word for key in VOCABULARY["hints"] for word in key.split())
SETTINGS = frozenset(word for key in VOCABULARY["settings"] for word in key.split())
QUALIFIERS = frozenset(key.split()[0] for key in VOCABULARY["qualifiers"]) - {"ratio"}
SIGNS = frozenset("+-")
ALONE = {"in": "entry", "out": "exit"}  # names only as a whole cell, or in ", in 9, out 7"

_CHINESE = "\u3400-\u9fff"
_WORD = re.compile(
    rf"[{_CHINESE}]|[^\W_{_CHINESE}](?:[^\W_{_CHINESE}]|&(?=\w)|[\u064b-\u0652])*\*?"
    r"|(?<![^\W\d])-|-(?![^\W\d])|[:=@—|·•~≈/&;→(),，、.!?。！？؟]"
)
_RIGHT = re.compile(r"[CP]\b")  # of 5400C
_MARKS = {"(": "open", ")": "close"} | dict.fromkeys(",，、", "comma")
_MARKS |= dict.fromkeys(".!?。！？؟", "period")
_ARABIC_PREFIX = re.compile("^[وف]?(?:[بك]?ال|لل|[بل])?")
_LETTERS = str.maketrans("ةى", "هي", "ـ")
_DIGITS = re.compile(r"\d+")
_FIRST = re.compile(r"(?:first|opening|last|past|prem\w+|prim\w+|первые|前) ?$", re.IGNORECASE)
_ZONES = ("ET", "EST", "EDT", "CT", "CST", "CDT", "UTC")
_SINCE = ("since", "depuis", "desde", "dalle", "自", "منذ")
_AFTER_A_NAME = (["s"], ["is"], ["has"], ["account"])


class Facet(Enum):
    """A kind of subject."""

    ACCOUNT = auto()
    SYMBOL = auto()
    EVENT = auto()
    TITLE = auto()
    SIDE = auto()
    LENGTH = auto()  # of an indicator
    TIMEFRAME = auto()
    TIME = auto()
    PLACE = auto()  # a price or strike
    STRANGER = auto()  # a proper name that is not known, and so may be any symbol or account


class Token(Struct, frozen=True):
    """`kind` is "number", "term", "word" (an unknown one), a mark, or a class of grammar."""

    kind: str
    words: Words = NOTHING
    mentions: tuple[tuple[Facet, Words], ...] = ()  # each of a subject that has all these words
    number: Number | None = None
    text: str = ""


class _Node(Struct):
    token: Token | None = None
    next: "dict[str, _Node]" = {}


def term(*words: str, of: tuple[Facet, *tuple[str, ...]] | None = None) -> Token:
    return Token("term", frozenset(words), ((of[0], frozenset(of[1:])),) if of else ())


_STRANGER = term(of=(Facet.STRANGER,)).mentions
_UNKNOWN_ACCOUNT = term(of=(Facet.ACCOUNT, "unknown"))


@lru_cache(maxsize=8192)
def things(words: Words) -> Words:
    """Those that say what a figure is, and do not only narrow it."""
    return words - settings(words) - HINTS - QUALIFIERS


@lru_cache(maxsize=8192)
def settings(words: Words) -> Words:
    """A range, such as "09:30-09:45", and a date, such as "8th", are settings too."""
    return frozenset(it for it in words if it in SETTINGS or it[0].isdigit())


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
    forms = [folded]
    if prefix := _ARABIC_PREFIX.match(folded)[0]:  # type: ignore[index]
        forms += [folded[cut:] for cut in range(len(prefix), 0, -1) if len(folded) - cut > 1]
    stems = (
        f"{form[:length]}*"
        for form in forms
        for length in range(min(len(form), LONGEST_STEM), SHORTEST_STEM - 1, -1)
    )
    return (*[word] * (word.isupper() or word == "è"), *forms, *stems)  # "is", not "and"


def _add(tree: _Node, words: Iterable[str], token: Token) -> None:
    for word in words:
        tree = tree.next.setdefault(word, _Node())
    tree.token = token


def _entry(table: str, key: str) -> Token:
    words = key.split()
    match table:
        case "grammar":
            return Token(key)
        case "accounts" | "events" | "timeframes":
            return term(of=(Facet[table[:-1].upper()], key))
        case "markets":
            return term(of=(Facet.SYMBOL, market_of(key) if key.isupper() else key))
        case _ if words[-1] in ("long", "short"):
            return term(*words[:-1], of=(Facet.SIDE, words[-1]))
        case _ if words[-1] == "latest":
            return term(*words[:-1], of=(Facet.TIME, "latest"))
    return term(*words)


@cache
def _common() -> _Node:
    tree = _Node()
    for symbol in (*POINT_VALUES, *FUTURES_OF):
        _add(tree, [symbol], term(of=(Facet.SYMBOL, product_of(symbol))))
    for table, entries in VOCABULARY.items():
        for key, phrases in entries.items():
            for phrase in phrases.split(","):
                words = (
                    it if it.isupper() or it == "è" else fold(it) for it in _WORD.findall(phrase)
                )
                _add(tree, words, _entry(table, key))
    return tree


class Lexicon:
    """The common vocabulary, and the names that one snapshot adds to it."""

    def __init__(self) -> None:
        self._own = _Node()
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
        tokens = self.read(word)
        return all(it.kind == "word" or Facet.ACCOUNT in dict(it.mentions) for it in tokens)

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
        digits, text, at = _DIGITS.findall(found[0]), found[0].lower(), found.start()
        if found["time"]:
            hour = int(digits[0]) % 12 + 12 if text.endswith("pm") else int(digits[0])
            clock = f"{hour:02}:{digits[1]}"
            return [Token("term", NOTHING, term(of=(Facet.TIME, clock)).mentions, text=clock)]
        if found["date"]:
            return [term(f"{int(_DIGITS.findall(found['date'])[-1])}th")]
        if found["timeframe"]:
            return [term(of=(Facet.TIMEFRAME, *minutes_in(text)))]
        if found["duration"] and _FIRST.search(found.string[max(at - 9, 0) : at]):
            return [term(f"{digits[0]} minutes")]
        if found["indicator"]:
            name = re.findall("[a-z]+", text)[-1]
            words = self._longest([name.upper()], 0)[0].words or {name}
            return [term(*words, of=(Facet.LENGTH, digits[0]))]
        if found["days"] or found["weeks"]:
            return [term("days" if found["days"] else "week", of=(Facet.LENGTH, digits[0]))]
        if found["code"]:
            named = self._longest([root(found[0])], 0)[0]
            is_symbol = any(facet == Facet.SYMBOL for facet, _ in named.mentions)
            if is_symbol or len(text) < 5:
                return [named if is_symbol else Token("word", mentions=_STRANGER, text=found[0])]
            return [_UNKNOWN_ACCOUNT]
        return list(self._words(found["index"], 0, len(found["index"]))) if found["index"] else []

    def _words(self, text: str, start: int, end: int) -> Iterator[Token]:
        found = list(_WORD.finditer(text, start, end))
        # The L of "L'ES" is no low.
        words = [it[0].lower() if text.startswith("'", it.start() + 1) else it[0] for it in found]
        words, index = [word.rstrip("*") for word in words], 0
        while index < len(words):
            word = words[index]
            if mark := _MARKS.get(word):
                if word != "." or _ends_sentence(text, found[index].end()):
                    yield Token(mark)
                index += 1
                continue
            token, length = self._longest(words, index)
            if word[0] == "و" and length and not self._is_listed(word):
                yield Token("joint")  # Arabic writes "and" as part of the next word
            if token.kind == "word" and word[0].isupper() and len(word) > 2:
                is_first = words[index - 1] in ".:!?" if index else not start
                after = words[index + 1 : index + 2]
                if word.isupper() or not is_first or after in _AFTER_A_NAME:
                    token = Token("word", mentions=_STRANGER, text=word)
            yield token if token.kind == "term" else structs.replace(token, text=word)
            index += length or 1

    def _is_listed(self, word: str) -> bool:
        return fold(word) in _common().next or fold(word) in self._own.next

    def _longest(self, words: list[str], start: int) -> tuple[Token, int]:
        best, nodes = (Token("word", text=words[start]), 0), [self._own, _common()]
        for index in range(start, len(words)):
            keys = _spellings(words[index])
            nodes = [node.next[key] for key in keys for node in nodes if key in node.next]
            if not nodes:
                break
            if token := next((node.token for node in nodes if node.token), None):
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
        facet = token.mentions[0][0] if token.mentions else None
        is_alike = last.mentions and last.mentions[0][0] == facet
        if facet == Facet.TIME and token.text:
            if is_alike and is_parted and last.text:
                token = Token("term", frozenset([f"{last.text}-{token.text}"]), last.mentions)
                del found[-2:]
            elif beside.text.lower() in _SINCE:
                token = term(f"{token.text}-")
            elif any(it[0].isdigit() for it in beside.words):  # the date is only the time's
                found.pop()
        elif is_alike and facet in (Facet.ACCOUNT, Facet.EVENT, Facet.SYMBOL):
            words = last.mentions[-1][1] | (token.mentions[0][1] - {"all"})  # "Apex accounts"
            is_one = facet != Facet.SYMBOL or words & {"future", "index"}
            if beside.kind == "joint":
                token = Token("term", mentions=last.mentions[-MAX_JOINED:] + token.mentions)
                del found[-2:]
            elif is_one and (not is_parted or beside.text in ("-", "de", "di")):
                found[-1 - is_parted :] = []
                token = Token("term", mentions=(*last.mentions[:-1], (facet, words)))
        elif facet == Facet.SYMBOL and beside.number and beside.number.is_bare:  # "2 ES at 9"
            of_an_order = words_of(found[-6:]) & {"buy", "sell", "order", "limit", "bid"}
            token = Token("term", of_an_order or frozenset({"position"}), token.mentions)
        elif token.number and beside.text in ALONE and found[-2].kind == "comma":
            found[-1] = term(ALONE[beside.text])
        elif "account" in token.words and beside.mentions == _STRANGER:
            found[-1] = _UNKNOWN_ACCOUNT
        found.append(token)
    return found[2:]
