"""Checks the figures in an answer against the snapshot that it was given.

One scanner reads both texts, so what is no price in an answer is no source for one either.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

CONTEXT = 80  # characters searched for a label; the bound keeps the check linear
SMALLEST_BARE_PRICE = 100  # a smaller whole number is taken for a count
YEARS = range(1900, 2040)
ROUNDING = Decimal("0.05")  # the most that rounding may change; twice that after "about"


class Figure(Struct, frozen=True):
    """A span of the answer, and the snapshot line that it matches, if one does."""

    start: int
    end: int
    source: str | None
    origin: str = ""  # the source's section, subject and age, which the line alone does not show


def _words(pattern: str) -> str:
    """Whole words, where Chinese has no spaces and Arabic joins its prefixes."""
    return rf"(?<![a-zà-ÿа-я])(?:{pattern})(?![a-zà-ÿа-я])"


def _search(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


# One character for another, so that offsets hold.
_PLAIN = str.maketrans(
    "٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹０１２３４５６７８９" "٫．٬،٪％＄＋−–‑－’\xa0\u202f\u2009\u200f\u061c",
    "0123456789" * 3 + "..,,%%$+----'   \u200e\u200e",
)  # fmt: skip
_SCALES = {
    12: r"t|tn|trn|trillions?|bill[oó]n|billones|bilion[ei]|трлн|триллион\w*|万亿|تريليون\w*",
    9: r"b|bn|billions?|mds?|mrd|mld|milliards?|miliard[oi]|mil(?:es de)? millones|mil M|millardos?"
    r"|млрд|миллиард\w*|十亿|مليار\w*|بليون",
    8: "亿",
    7: "千万",
    6: r"mm?|mn|mln|mio|millions?|mill[oó]n|millones|milion[ei]"
    r"|млн|миллион\w*|百万|مليون\w*|ملايين",
    4: "万",
    3: r"k|thousand|mille|mila?|тыс|тысяч\w*|千|[أا]لف\w*|آلاف",
}
_CURRENCY = r"[$€£¥]|usd|eur|d[oó]l+ar\w*|euros?|долл\w*|美元|دولار"
_POINTS = r"points?|pts?|punt[oi]s?|пункт\w*|п\.|个?点|نقط\w*|نقاط"
_PERCENT = r"%|per ?cent|pour cent|por ciento|per cento|процент\w*|(?:في |ب)الم[ئا]\w+"
_INDICATOR = r"[sehwd]?ma|mm[es]?|rsi|atr|adx|cci|macd"
_PERIOD = (
    r"s|h|d|sec(?:ond|onde|ondi)?s?|min(?:ut[eoi])?s?|hours?|days?|weeks?|periods?|bars?|ticks?"
    r"|heures?|jours?|périodes?|segundos|horas?|días?|per[ií]odos?|ore|giorni|periodi"
    r"|сек\w*|мин\w*|час\w*|дн\w+|период\w*|秒|分钟|小时|[日天年]|周期"
    r"|دقيق\w+|دقائق|ساع\w+|يوم\w*|فتر\w+"
)
_NO_FIGURES = (
    r"https?://\S+",
    r"\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\d{1,4}(?:/\d\d?/|\.\d\d?\.)\d{1,4}(?![.,]?\d)",
    r"\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?|h\d\d)(?![.,]?\d)",
    r"(?:alle|ore|las) [0-2]?\d\.[0-5]\d(?![\d%])|\d\d?\.[0-5]\d ?(?:[ap]m|[ec][sd]?t|utc)\b",
    r"(?:s&p|標普|标普|nasdaq|纳斯达克|纳指|ناسداك|russell|罗素|ftse|nikkei|بورز|بي)"
    r"[ -]?(?:[15]00|2000|225)(?![.,]?\d)",
    rf"(?:{_INDICATOR})[ (-]?\d{{1,3}}(?![.,]?\d| \d{{3}})|\d{{1,3}}[ -]?(?:{_INDICATOR})\b",
    rf"\d{{1,3}}(?:[.,]\d\d?(?= ?h))?[ -]?(?:{_PERIOD})(?![a-zà-ÿа-я'])",
    r"(?-i:6[A-Z])\b|1 ?%",  # a currency future, and the unit of gamma exposure
    r"(?m:^#+ \d\.\d\b)",
    r"(?!usd|eur)[a-z]{1,12}\d(?:[a-z\d]|[.,]\d)*|\d{19,}",  # ESZ6, SIM101
)
_TOKEN = _search(
    rf"(?<![a-z\d])(?:{'|'.join(_NO_FIGURES)})"
    r"|(?P<sign>(?<![a-z\d-])[+-]\u200e?)?(?P<before>(?:(?:us)?[$€£¥]|usd|eur) ?)?"
    r"(?P<late_sign>(?<=[$€£¥])[+-])?(?<!\d)(?:(?P<digits>"
    r"[1-9]\d{0,2}(?P<group>[,.' ])\d{3}(?:(?P=group)\d{3}){0,4}(?:(?!(?P=group))[.,]\d{1,18})?"
    r"|\d{4,18}(?=,\d{4})|\d{1,18}(?:[.,]\d{1,18})?|(?<![\w.])\.\d{1,18})(?!\d)"
    rf"(?: ?(?:{'|'.join(f'(?P<e{power}>{names})' for power, names in _SCALES.items())})"
    r"(?![a-zà-ÿа-я&']|[/-][a-z]\b)(?P<rest>(?<=[亿万])\d{4}(?:\.\d\d?)?万?)?)?"
    rf"(?: ?(?P<percent>{_PERCENT}))?)"
    rf"(?=(?:\.?[ *-]{{0,3}}(?:d[ei] )?(?:(?P<after>{_CURRENCY})(?! ?\d)|(?P<points>{_POINTS})))?)"
)

# Names that belong to one figure, which nothing else in the snapshot can vouch for.
_NAMES = {
    "zero_gamma": r"zero[ -]gamma|gamma[ -](?:flip|z[eé]ro|cero|nul)|нулев\w+ гамм\w+"
    r"|零\s?(?:gamma|伽[马玛])|[غج]اما (?:ال)?صفر\w*|صفر [غج]اما",
    "call_wall": r"call[ -]wall|muro? (?:de[sil]? |delle )?calls?|стен\w+ колл\w*|колл-стен\w+"
    r"|看涨(?:期权)?墙|جدار (?:خيارات )?(?:الشراء|الكول)",
    "put_wall": r"put[ -]wall|muro? (?:de[sil]? |delle )?puts?|стен\w+ пут\w*|пут-стен\w+"
    r"|看跌(?:期权)?墙|جدار (?:خيارات )?(?:البيع|البوت)",
    "last": r"last (?:price|is)|dernier (?:prix|cours)|[uú]ltimo pre(?:ci|zz)o|последняя цена"
    r"|最新价格?|آخر سعر",
    "balance": r"balance|solde|saldo|баланс\w*|余额|رصيد\w*",
    **{name: name for name in ("vwap", "poc", "vah", "val", "gex", "dex")},
}
_LABELS = _NAMES | {
    "spot": r"spot|спот\w*|现货|فوري",
    "high": r"highs?|(?-i:H)(?!')|haut|sommet|m[aá]ximo|massimo|максимум\w*"
    r"|最高[价点]?|高点|أعلى|قمة",
    "low": r"lows?|(?-i:L)(?!')|bas|creux|m[ií]nimo|минимум\w*|最低[价点]?|低点|أدنى|قاع",
    "open": r"open(?:ed)?|(?-i:O)(?!')|ouvert\w*|apert\w+|abrió|откры\w+|开盘价?|افتتاح",
    "close": r"closed?|(?-i:C)(?!')|clôtur\w+|cierre|cerró|chius\w+|закры\w+|收[盘于]价?|[إأ]غل\w+",
    "volume": r"vol|volum[ei]n?|объ[её]м\w*|成交量|حجم",
    "delta": r"delta|дельт\w+|دلتا",
    "strike": r"strikes?|exercice|ejercicio|страйк\w*|行权价|تنفيذ",
    "pnl": r"p&l|pnl|盈亏",
    "rate": r"iv|vi|volatili\w+|волатильн\w+|波动率|تقلب|win rate|胜率",
}
_LABEL = _search(_words("|".join(f"(?P<{key}>{names})" for key, names in _LABELS.items())))
_ABOUT = (
    r"about|around|roughly|approx\w*|near(?:ly)?|almost|environ|autour d[eu]|près de|vers"
    r"|un[oa]s|cerca de|casi|alrededor de|en torno a|aprox\w*|circa|quasi|intorno a\w*"
    r"|около|примерно|почти|порядка|大?约|接?近|حوالي|نحو|قرابة|قرب|تقريب\w*"
)
_HEDGE = _search(f"[~≈]|{_words(_ABOUT)}")
_LATE_HEDGE = _search(r"\W*(?:\w{,2}(?:左右|附近)|(?:\w+ )?تقريب|or so|(?:environ|circa)\W*$)")
# All that may stand beside a label in a clause which says only "this label is this figure".
_FILLER = _search(
    _words(
        rf"{_ABOUT}|the|your|is|was|sits|stands|now|at|of|total|session|account"
        r"|l[ea]|votre|est|se|situe|trouve|à|de|el|tu|su|está|es|en|sitúa|il|tuo|è|si"
        r"|trova|a|di|ваш|на|у|уровне|находится|составляет|равен|位于|[为在是]|目前|عند|هو|يقع|يبلغ"
    )
    + r"|^\s*(?:and|while|et|[yeиа])\s|(?<!\w)(?:و?ال|و)(?!\w)|[\s*_:：=|~≈—-]"
)
_LOSS = _search(
    _words(
        r"loss|lost|losing|down|minus|n[eé]gati\w+|perte|perd\w*|pérdida|pierde\w*|убыт\w+|минус\w*"
        r"|отрицательн\w+|亏损|浮亏|负|خسار\w+|سالب\w*"
    )
)
_GAIN = _search(
    _words(
        r"profit\w*|gain\w*|made|earned|up|positi[fv]\w*|bénéfice|ganancia|guadagno|прибыл\w+|положительн\w+"
        r"|盈利|浮盈|ربح\w*|موجب\w*"
    )
)
_SENTENCE_END = re.compile(r"[.!?]\s|[\n。؟]")
_CLAUSE_END = re.compile(r"[,;，；؛、(（]")
_DOT_GROUPS = _search(_words("el|los|del|en|está|il|di|è|della"))  # Spanish or Italian
_SHARED_WORD = re.compile(r"[a-z]{3,}")
_COUNT = re.compile(r"(?:vol|volume|delta|size|[Tt]rades:|more\):|Long|Short|\d of) $")
_AGE = re.compile(r"(?:Feed .*: )?As of ")
_OPPOSITES = {"high": "low", "low": "high"}
_DISTANCE = (" above", " below")


class _Reading(NamedTuple):
    """One way to read a number: its size, and the place value of its last digit."""

    size: Decimal
    step: Decimal
    is_doubtful: bool = False  # three digits after a lone separator, taken for decimals


class _Number(Struct):
    start: int
    end: int
    readings: list[_Reading]
    power: int
    sign: int
    unit: str  # "%", "$", "points" or none
    is_whole: bool


class _Source(Struct, frozen=True):
    size: Decimal
    step: Decimal
    sign: int  # 0 for a distance, which may be quoted with either
    unit: str  # a number's, or "count"
    is_signed: bool
    is_bar: bool
    labels: frozenset[str]
    words: frozenset[str]
    position: int
    line: str
    origin: str


class _Context(Struct, frozen=True):
    """What the words around a figure say of it."""

    subject: str | None
    labels: set[str]  # in its clause
    sentence_labels: set[str]
    words: set[str]
    is_hedged: bool
    direction: int


def check_figures(answer: str, snapshot_markdown: str, language: str) -> list[Figure]:
    """The answer's price-like figures, in order, each with its line of the snapshot or None."""
    sources, in_names = _read_snapshot(snapshot_markdown)
    text = answer.translate(_PLAIN)
    dot_groups = language not in ("en", "zh-Hans") or bool(_DOT_GROUPS.search(text))
    numbers = list(_scan(text, dot_groups))
    for first, second in pairwise(numbers):  # "18.4 to 23.9 million"
        if second.power and not first.power and second.start - first.end <= len(" contre "):
            scale = 10**second.power
            first.readings += [_Reading(r.size * scale, r.step * scale) for r in first.readings]
    figures = []
    for index, number in enumerate(numbers):
        since = numbers[index - 1].end if index else 0
        until = numbers[index + 1].start if index + 1 < len(numbers) else len(text)
        context = _context(text, number, since, until)
        if not _is_price_like(number, context):
            continue
        best = max(_matches(number, context, sources), key=lambda pair: pair[0], default=None)
        if best or number.unit == "$" or number.readings[0].size not in in_names:
            found = (best[1].line, best[1].origin) if best else (None, "")
            figures.append(Figure(number.start, number.end, *found))
    return figures


def _scan(text: str, dot_groups: bool) -> Iterator[_Number]:
    last_end = -1
    for token in _TOKEN.finditer(text):
        if not (digits := token["digits"]):
            continue
        start, sign = token.start(), token["sign"] or token["late_sign"] or ""
        if token["sign"] and start == last_end:  # a range
            start, sign = token.end("sign"), ""
        last_end = token.end()
        power = next((power for power in _SCALES if token[f"e{power}"]), 0)
        unit = "$" if token["before"] or token["after"] else "points" if token["points"] else ""
        if token["e6"] == "m" and not unit and digits.isdigit():
            continue  # a timeframe
        readings = [
            _Reading(value.scaleb(power), Decimal(1).scaleb(power - places), is_doubtful)
            for value, places, is_doubtful in _values(digits, token["group"], dot_groups)
        ]
        if rest := token["rest"]:  # 5万2340, 18亿4000万
            step = Decimal(10_000 if rest.endswith("万") else 1)
            readings = [_Reading(readings[0].size + Decimal(rest.rstrip("万")) * step, step)]
        direction = {"+": 1, "-": -1}.get(sign[:1], 0)
        unit = "%" if token["percent"] else unit
        yield _Number(start, last_end, readings, power, direction, unit, digits.isdigit())


def _values(
    digits: str, group: str | None, dot_groups: bool
) -> Iterator[tuple[Decimal, int, bool]]:
    """Each value that the digits may stand for, its decimal places, and whether it is doubtful."""
    is_ambiguous = group in (",", ".") and sum(not digit.isdigit() for digit in digits) == 1
    if not (is_ambiguous and group == "." and not dot_groups):
        plain = (digits.replace(group, "") if group else digits).replace(",", ".")
        yield Decimal(plain), len(plain.partition(".")[2]), False
    if is_ambiguous and (group == "." or dot_groups):
        yield Decimal(digits.replace(",", ".")), 3, dot_groups


@lru_cache(maxsize=32)
def _read_snapshot(markdown: str) -> tuple[list[_Source], set[Decimal]]:
    """Its figures by size, and the numbers that are only part of a name, as in "Fib 61.8"."""
    sources: list[_Source] = []
    in_names = set()
    for line, origin in _lines(markdown):
        plain = line.translate(_PLAIN)
        heading = plain.partition(": ")[0] if ": " in plain else ""
        is_bar = " O " in plain and not heading
        for part in plain.split("; "):
            value_start = part.find(" = ") if heading.startswith(("- Levels", "- Indic")) else 0
            for number in _scan(part, dot_groups=False):
                size, step, _ = number.readings[0]
                if number.start < value_start:
                    in_names.add(size)
                    continue
                before = part[max(number.start - CONTEXT, 0) : number.start]
                after = part[number.end : number.end + CONTEXT]
                unit = "count" if _COUNT.search(before) else number.unit
                labels = _labels(before[-len("delta ") :] if is_bar else f"{heading} {before}")
                if after.startswith((" put", " call")):
                    labels.add("strike")
                source = _Source(
                    size,
                    step,
                    sign=0 if after.startswith(_DISTANCE) else number.sign or 1,
                    unit="vol" if after.startswith(" vol points") else unit,
                    is_signed=bool(number.sign or labels & {"gex", "dex"}),
                    is_bar=is_bar,
                    labels=frozenset(labels),
                    words=frozenset(
                        _SHARED_WORD.findall(f"{plain[:CONTEXT]} {before} {after}".lower())
                    ),
                    position=len(sources),
                    line=line,
                    origin=origin,
                )
                sources.append(source)
    return sorted(sources, key=_size), in_names


def _lines(markdown: str) -> Iterator[tuple[str, str]]:
    """Each line, with its heading and its block's lines up to the last that gives an age."""
    for section in re.split(r"\n(?=## )", markdown):
        heading, dated = section.partition("\n")[0], []
        for block in section.split("\n\n"):
            lines = block.splitlines()
            if ages := [index for index, line in enumerate(lines) if _AGE.match(line)]:
                dated = [ln for ln in lines[: ages[-1] + 1] if not ln.startswith(("Note: ", "#"))]
            origin = "\n".join([heading, *dated])
            yield from ((line, origin) for line in lines)


def _size(source: _Source) -> Decimal:
    return source.size


def _labels(text: str) -> set[str]:
    return {label.lastgroup or "" for label in _LABEL.finditer(text)}


def _context(text: str, number: _Number, since: int, until: int) -> _Context:
    before = _SENTENCE_END.split(text[max(number.start - CONTEXT, 0) : number.start])[-1]
    after = _SENTENCE_END.split(text[number.end : min(number.end + CONTEXT // 2, until)])[0]
    lead = _CLAUSE_END.split(before[max(len(before) - (number.start - since), 0) :])[-1]
    tail = _CLAUSE_END.split(after)[0]
    named = _labels(lead)
    # In "5,400 call wall and 5,250 put wall" each label follows its figure.
    is_subject = len(named) == 1 and not _FILLER.sub("", _LABEL.sub("_", lead))
    is_subject = is_subject and not _LABEL.match(tail.lstrip(" *"))
    beside = f"{lead[-20:]} {tail[:8]}"
    return _Context(
        subject=min(named) if is_subject else None,
        labels=named | _labels(tail),
        sentence_labels=_labels(f"{before} {after}"),
        words=set(_SHARED_WORD.findall(f"{before} {tail}".lower())),
        is_hedged=bool(_HEDGE.search(lead[-20:]) or _LATE_HEDGE.match(tail)),
        direction=bool(_GAIN.search(beside)) - bool(_LOSS.search(beside)),
    )


def _is_price_like(number: _Number, context: _Context) -> bool:
    if number.unit or number.power or number.sign or not number.is_whole:
        return True
    size = int(number.readings[0].size)
    if size < SMALLEST_BARE_PRICE or size in YEARS:
        return context.subject is not None and size >= 10
    return True


def _matches(
    number: _Number, context: _Context, sources: list[_Source]
) -> Iterator[tuple[tuple[object, ...], _Source]]:
    """Each line that the figure may be quoting, after its rank."""
    for reading in number.readings:
        reach = reading.size * ROUNDING * 3  # further than anything that rounds to it
        first = bisect_left(sources, reading.size - reach, key=_size)
        for source in sources[first : bisect_right(sources, reading.size + reach, key=_size)]:
            if _is_same_kind(number, context, source) and _rounds(reading, context, source):
                error = abs(reading.size - source.size)
                rank = (
                    not error,
                    len(context.labels & source.labels),
                    len(context.sentence_labels & source.labels),
                    len(context.words & source.words),
                    not source.is_bar,
                    -error,
                    -source.position,
                )
                yield rank, source


def _is_same_kind(number: _Number, context: _Context, source: _Source) -> bool:
    if context.subject in _NAMES and context.subject not in source.labels:
        return False
    if source.labels & _OPPOSITES.keys() == {_OPPOSITES.get(context.subject or "")}:
        return False
    if (number.sign or (context.direction if source.is_signed else 0)) * source.sign < 0:
        return False
    has_decimals = number.readings[0].step < 1
    match source.unit:
        case "%" if not number.unit:
            return has_decimals or bool(context.labels & source.labels)
        case "%":  # "0.4% above VWAP" is the model's own sum, whatever CPI was
            is_shared = context.labels & source.labels or context.words & source.words
            return number.unit == "%" and bool(is_shared or context.labels.isdisjoint(_NAMES))
        case "vol":
            return number.unit != "$"
        case "count":
            return not number.unit and (source.step < 1 or not has_decimals)
        case "$":
            return number.unit in ("$", "")
    return number.unit != "%"


def _rounds(reading: _Reading, context: _Context, source: _Source) -> bool:
    """Whether the figure is the source, as it stands or fairly rounded."""
    if reading.is_doubtful and reading.step < min(source.step, Decimal(1)):
        return False  # 1.620 is no way to write 1.62
    error = abs(reading.size - source.size)
    if not error:
        return True
    if error > source.size * ROUNDING * (1 + context.is_hedged):
        return False
    if context.subject and source.labels and context.subject not in source.labels:
        return False
    is_named = bool(context.sentence_labels & source.labels)
    if error <= reading.step / 2:
        return is_named or not source.is_bar  # bars lie so close that one is near any price
    # Are its final zeros rounding? Levels are round numbers, so an invented one looks the same.
    zeros = Decimal(1).scaleb(int(reading.size.normalize().as_tuple().exponent))
    if error > zeros / 2 or reading.step < 1:
        return False
    if source.unit == "count":
        return is_named or context.is_hedged
    return context.is_hedged and (is_named or source.unit == "$")
