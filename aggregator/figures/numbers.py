"""Numbers as the seven languages write them, and the digits that are no figure."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from msgspec import Struct

ROUNDING = 0.05  # the most that rounding may change; twice that after "about"
SMALLEST_BARE_PRICE = 100  # a smaller whole number is taken for a count
YEARS = range(1900, 2040)

# One character for another, so that offsets hold.
PLAIN = str.maketrans(
    "٠١٢٣٤٥٦٧٨٩۰۱۲۳۴۵۶۷۸۹０１２３４５６７８９"
    "٫．٬،٪％＄＋−–‑－’\xa0\u202f\u2009\t：（）；؛／｜～",
    "0123456789" * 3 + "..,,%%$+----'    :();;/|~",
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
_CURRENCY = r"[$€£¥]|usd|eur|gbp|d[oó]l+ar\w*|euros?|долл\w*|евро|美元|欧元|دولار\w*|يورو"
_CURRENCY += r"|元?人民币|руб\w*|ريال"
_CURRENCIES = {"EUR": "€|eur|евро|欧|يورو", "GBP": "£|gbp", "JPY|CN[YH]": "¥"}
_CURRENCIES |= {"CN[YH]": "人民币", "RUB": "руб", "[SQ]AR": "ريال", "..D|USD.": "."}
_CENTS = r"cents?|centimes?|centavos?|centesimi|цент(?:а|ов)?|美分|سنت\w*|¢"
_POINTS = r"(?:vol )?points?|vols|pts?|handles?|punt[oi]s?|пункт\w*|пт|п\.|个?点|نقط\w*|نقاط"
_PERCENT = r"%|per ?cent|pour cent|por ciento|per cento|процент\w*|(?:في |ب)الم[ئا]\w+"
_INDICATOR = r"[sehwd]?ma|mm[es]?|rsi|atr|adx|cci|macd"
_PERIOD = (
    r"(?-i:s|h|d)|H(?! ?\d)|sec(?:ond|onde|ondi)?s?|min(?:ut[eoi])?s?"
    r"|hours?|days?|weeks?|years?|periods?|bars?"
    r"|ticks?|heures?|jours?|ans|périodes?|segundos|horas?|días?|años|per[ií]odos?|ore|giorni|anni"
    r"|periodi|сек\w*|мин(?:ут\w*)?|час\w*|дн\w+|лет\w*|период\w*|秒|分钟|小时|[日天年月]|周期"
    r"|دقيق\w+|دقائق|ساع\w+|يوم\w*|فتر\w+|سنوات"
)
_MONTH = (
    r"(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)|(?:jan|febr)uary|march|april|june|july"
    r"|august|(?:sept|nov|d[eéi]c|sett|dici|novi|septi)emb(?:er|re)|o[ct]tob(?:er|re)|janvier"
    r"|février|mars|avril|mai|juin|juillet|août|enero|febrero|marzo|abril|mayo|ju[nl]io|agosto"
    r"|octubre|gennaio|febbraio|aprile|maggio|giugno|luglio|(?:янва|февра|апре|ию|сентяб|октяб"
    r"|нояб|декаб)[рлн]я|марта|мая|августа|يناير|فبراير|مارس|أبريل|مايو|يونيو|يوليو|أغسطس|سبتمبر"
    r"|أكتوبر|نوفمبر|ديسمبر"
)
_END = r"(?![a-zà-ÿа-я])"
_NO_FIGURES = (
    r"https?://\S+",
    rf"(?P<date>\d{{4}}-\d\d-\d\d|(?:{_MONTH})\.? \d\d?(?:st|nd|rd|th)?(?![.,:]?\d)"
    rf"|\d\d? (?:de )?(?:{_MONTH}){_END}|\d\d?月\d\d?日)(?:T[\d:.]+)?",
    r"\d{1,4}(?:/\d\d?/|\.\d\d?\.)\d{1,4}(?![.,]?\d)",
    r"(?-i:(?<=[A-Z] ))(?:0\d|1[0-2])-[2-3]\d(?![.,]?\d)",  # of ES 03-27
    r"(?P<time>\d\d?(?::\d\d(?::\d\d(?:\.\d+)?)?| ?h ?\d\d)(?![.,]?\d)(?: ?[ap]m\b)?)",
    r"(?:alle|ore|las) [0-2]?\d\.[0-5]\d(?![\d%])|\d\d?\.[0-5]\d ?(?:[ap]m|[ec][sd]?t|utc)\b",
    r"(?P<index>s&p|標普|标普|nasdaq|纳斯达克|纳指|ناسداك|russell|罗素|ftse|nikkei|بورز|بي)"
    r"[ -]?(?:[15]00|2000|225)(?![.,]?\d)",
    rf"(?P<indicator>(?:{_INDICATOR})(?: ?\(\d{{1,3}}\)|[ -]?\d{{1,3}}(?![.,]?\d| \d{{3}}))"
    rf"|\d{{1,3}}(?:[ -](?:day|period|bar)|日)?[ -]?(?:{_INDICATOR})\b)",
    r"(?P<days>\d{2,3}(?:[ -]day|日| jours| d[ií]as| giorni|-дневн\w+| يوم\w*)(?: average)?)",
    r"(?P<weeks>\d\d(?:[ -]week|周| semaines| semanas| settimane|-недельн\w+| أسبوع\w*))",
    r"(?P<timeframe>\d{1,3}(?-i:m\b|h\b)|\d{1,3}(?:-min\w*|-hour|-?минутн\w+|分钟(?=[图线K])))",
    rf"(?P<duration>\d{{1,3}}(?:[.,]\d\d?(?= ?h))?[ -]?(?:{_PERIOD}))(?![a-zà-ÿа-я'&])",
    r"\d\d(?:-delta|d\b| ?[Δδ]| delta(?= skew))|(?:(?<=skew )|(?<=skew [aà] ))25[ -]delta",
    r"1 ?%",  # the unit of gamma exposure
    r"(?P<code>(?-i:6[A-Z](?:[FGHJKMNQUVXZ]\d\d?)?)\b|0dte"
    r"|(?-i:[A-Z]{3,12}(?:-\d[\dA-Z]*)+)(?![.,]\d)"  # APEX-1111-02
    r"|(?!usd|eur)[a-z]{1,12}\d(?:[a-z\d]|[.,]\d)*)",  # ESZ6, SIM101
    r"\d{19,}|\d\d?(?:st|nd|rd|th)\b",
)
_SCALE = "|".join(f"(?P<e{power}>{names})" for power, names in _SCALES.items())
_TITLE_SCALE = re.compile(
    rf"(?:[$€£(,] ?|\b(?:in|en|usd|в) )(?:{_SCALE})s?(?![a-zà-ÿа-я&'\d])", re.IGNORECASE
)
_TOKEN = re.compile(
    rf"(?<![a-z\d])(?:{'|'.join(_NO_FIGURES)})"
    r"|(?P<sign>(?<![a-z\d-])[+-])?(?P<before>(?:(?:us)?[$€£¥]|usd|eur) ?)?"
    r"(?P<late_sign>(?<=[$€£¥])[+-])?(?<!\d)(?:(?P<digits>"
    r"[1-9]\d{0,2}(?P<group>[,.' ])\d{3}(?:(?P=group)\d{3}){0,4}(?:(?!(?P=group))[.,]\d{1,18})?"
    r"|\d{4,18}(?=,\d{4})|\d{1,18}(?:[.,]\d{1,18})?|(?<![\w.])\.\d{1,18})(?!\d)"
    rf"(?: ?(?:{_SCALE})"
    r"(?![a-zà-ÿа-я&']|[/-][a-z]\b)(?P<rest>(?<=[亿万])\d{4}(?:\.\d\d?)?万?)?)?"
    rf"(?: ?(?P<percent>{_PERCENT})| ?(?P<cents>{_CENTS}){_END})?)"
    rf"(?=(?P<unit>\.?[ -]?(?:d[ei] )?(?:(?P<after>{_CURRENCY})(?! ?\d)|(?P<points>{_POINTS})))?)",
    re.IGNORECASE,
)


class Reading(NamedTuple):
    """One way to read a number: its size, and the place value of its last digit."""

    size: float
    step: float
    is_doubtful: bool = False  # three digits after a lone separator, taken for decimals


class Number(Struct):
    start: int
    end: int
    readings: list[Reading]
    sign: int = 0
    unit: str = ""  # "%", "money", "points" or none
    is_bare: bool = False  # only digits, and so few that it may be a count or a year
    power: int = 0
    reach: int = 0  # where its unit's word ends
    currency: str = ""  # a pattern for the codes that it may have

    def is_(self, size: float, *, is_hedged: bool = False, is_round: bool = False) -> bool:
        """Whether it is `size`, as it stands or fairly rounded. `is_round` admits final zeros."""
        for reading in self.readings:
            error, slack = abs(reading.size - size), size * 1e-12
            if reading.is_doubtful and round(size, 2) == size and size % 1:
                continue  # 1.620 is no way to write 1.62
            if error > size * ROUNDING * (1 + is_hedged):
                continue
            step = reading.step
            while is_round and step >= 1 and reading.size and not reading.size % (step * 10):
                step *= 10
            if error <= step / 2 + slack:
                return True
        return False

    @property
    def size(self) -> float:
        return self.readings[0].size

    def may_be_scaled(self, power: int) -> None:
        self.readings += [_scaled(it, power) for it in self.readings]
        self.is_bare = False

    def is_exactly(self, size: float) -> bool:
        return any(abs(it.size - size) <= size * 1e-12 for it in self.readings)


def scan(text: str, *, dot_groups: bool) -> Iterator[Number | re.Match[str]]:
    """Each number, and each match of what has digits but is none: a time, a date, a code."""
    last: Number | None = None
    for token in _TOKEN.finditer(text):
        number = _number(token, dot_groups) if token["digits"] else None
        if number and last and token["sign"] == "-" and number.start == last.end:  # a range
            number.start, number.sign = token.end("sign"), 0
        if number and last and _shares_scale(last, number):
            last.may_be_scaled(number.power)
        last = number
        yield number or token


def _shares_scale(first: Number, second: Number) -> bool:
    """As in "18.4 to 23.9 million"."""
    is_near = second.start - first.end <= len(" contre ")
    return (
        bool(second.power) and is_near and not (first.power or first.is_bare or first.unit == "%")
    )


def scale_in(title: str) -> int:
    """The power of ten that a title gives its numbers, as "Premium ($M)" does."""
    found = _TITLE_SCALE.search(title.translate(PLAIN))
    return next(power for power in _SCALES if found[f"e{power}"]) if found else 0


def numbers_in(text: str) -> list[Number]:
    """In text that was written for the model, or by a publisher."""
    return [it for it in scan(text.translate(PLAIN), dot_groups=False) if isinstance(it, Number)]


def _number(token: re.Match[str], dot_groups: bool) -> Number:
    digits = token["digits"]
    power = next((power for power in _SCALES if token[f"e{power}"]), 0)
    unit = "money" if token["before"] or token["after"] else "points" if token["points"] else ""
    readings = [_scaled(it, power) for it in _readings(digits, token["group"], dot_groups)]
    if rest := token["rest"]:  # 5万2340, 18亿4000万
        step = 10_000 if rest.endswith("万") else 1
        readings = [Reading(readings[0].size + float(rest.rstrip("万")) * step, step)]
    sign = {"+": 1, "-": -1}.get(token["sign"] or token["late_sign"], 0)
    unit = "%" if token["percent"] else "money" if token["cents"] else unit
    readings = [_scaled(it, -2) for it in readings] if token["cents"] else readings
    is_bare = digits.isdigit() and not (unit or power or sign)
    is_bare = is_bare and (int(digits) < SMALLEST_BARE_PRICE or int(digits) in YEARS)
    reach = max(token.end(), token.end("unit"))
    money = (token["before"] or token["after"] or "").lower()
    currency = next((code for code, it in _CURRENCIES.items() if re.search(it, money)), "")
    return Number(*token.span(), readings, sign, unit, is_bare, power, reach, currency)


def _readings(digits: str, group: str | None, dot_groups: bool) -> Iterator[Reading]:
    is_ambiguous = group in (",", ".") and sum(not digit.isdigit() for digit in digits) == 1
    if not (is_ambiguous and group == "." and not dot_groups):
        plain = (digits.replace(group, "") if group else digits).replace(",", ".")
        yield Reading(float(plain), 10.0 ** -len(plain.partition(".")[2]))
    if is_ambiguous and (group == "." or dot_groups):
        yield Reading(float(digits.replace(",", ".")), 0.001, dot_groups)


def _scaled(reading: Reading, power: int) -> Reading:
    size, step = (float(Decimal(repr(it)).scaleb(power)) for it in reading[:2])
    return Reading(size, step, reading.is_doubtful and not power)
