"""How publishers' text is kept as text, and how numbers and times are written."""

import math
import re
from datetime import date, datetime, tzinfo
from decimal import Context, Decimal
from functools import lru_cache

UNKNOWN = "n/a"

# Outside this range plain notation runs to hundreds of digits.
_SMALLEST, _LARGEST = 1e-12, 1e15
_DECIMALS = Context(prec=34)  # ours, since a host may have changed the thread's

_SWAPS = {"[": "(", "]": ")", "`": "'", "<": "‹"}
_MARKUP = re.compile(
    r"""
      [\[\]`\\*]
    | <(?![\s\d=.$+-][^>]*$)        # a lone "<0.1%" is a comparison, not a tag
    | \#(?=\#|\s|$) | ~(?=~) | (?<=~)~
    | (?<![^\W_])_ | _(?![^\W_])    # within a word it is not emphasis
    | (?<=:/)/ | (?<=www)\.         # bare addresses turn into links
    | ^[-+>=~]\B(?![\d.$]) | ^> | (?<=^\d)[.)](?=\s|$)
    """,
    re.VERBOSE,
)


def plain(value: str, limit: int = 40) -> str:
    """One bounded line that cannot open a heading, list, link, fence or tag."""
    if len(value) <= limit and value.isalnum():
        return value
    line = " ".join(value.split(maxsplit=limit)[:limit])
    if len(line) > limit:
        # Not within a number, whose start would pass for another.
        head = line[: limit - 1]
        if re.match(r"[.,]?\d", line[limit - 1 :]):
            head = re.sub(r"(?<![\w.,-])[-+$]*[\d.,]+$", "", head)
        line = head + "…"
    if not line.isprintable():
        line = "".join(filter(str.isprintable, line))
    return _escaped(line)


@lru_cache(maxsize=1024)  # symbols, titles and notes outlast the figures beside them
def _escaped(line: str) -> str:
    return _MARKUP.sub(lambda match: _SWAPS.get(match[0]) or "\\" + match[0], line.strip())


@lru_cache(maxsize=4096)  # a chart is written again at each tick, with few new figures
def number(value: float | None, decimals: int = 0) -> str:
    """Every digit of the value, with thousands separators and at least `decimals` decimals."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if value and not _SMALLEST <= abs(value) < _LARGEST:
        return repr(float(value))
    value = _without_noise(value)
    if round(value, decimals) == value:
        return f"{value + 0.0:,.{decimals}f}"  # adding zero drops the sign of -0.0
    return f"{Decimal(repr(value)):,f}"


def _without_noise(value: float) -> float:
    """71.80999999999999 was meant as 71.81: it is that to the last digit or two of a float."""
    short = float(f"{value:.9g}")
    return short if math.isclose(short, value, rel_tol=1e-15) else value


@lru_cache(maxsize=4096)
def price(value: float | None) -> str:
    return number(value, 2)


@lru_cache(maxsize=1024)
def signed(value: float | None, decimals: int = 0) -> str:
    text = number(value, decimals)
    return f"+{text}" if value and value > 0 and text != UNKNOWN else text


@lru_cache(maxsize=1024)
def difference(left: float, right: float) -> float:
    """As on paper: 5321.4 - 5290 is 31.4, where binary floats give 31.399999999999636."""
    left, right = _without_noise(left), _without_noise(right)
    return float(_DECIMALS.subtract(Decimal(repr(left)), Decimal(repr(right))))


def dollars(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return UNKNOWN
    sign, size = "-" if value < 0 else "", abs(value)
    if size >= _LARGEST:
        return f"{sign}${size:.3g}"
    for unit, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if size >= unit * (1 if suffix == "M" else 0.999995):  # $1.00B, not $1,000.00M
            return f"{sign}${size / unit:,.2f}{suffix}"
    return f"{sign}${number(round(size, 2), 0 if size == int(size) else 2)}"


def percent(fraction: float | None, decimals: int = 2) -> str:
    text = UNKNOWN if fraction is None else number(round(fraction * 100, decimals), decimals)
    return text if text == UNKNOWN else f"{text}%"


def duration(seconds: float) -> str:
    whole = int(seconds)
    if whole < 60:
        return f"{whole} s"
    if whole < 3600:
        return f"{whole // 60} min"
    if whole < 172800:
        hours, minutes = divmod(whole // 60, 60)
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    days, hours = divmod(whole // 3600, 24)
    return f"{days} d {hours} h" if hours and days < 10 else f"{days:,} d"


def moment(at: datetime, zone: tzinfo, today: date, *, seconds: bool = False) -> str:
    """The time in `zone`, with its date unless that is today's."""
    try:
        local = at.astimezone(zone)
    except OverflowError:  # the first and last day of the calendar
        return at.isoformat()
    clock = local.time().isoformat("seconds" if seconds else "minutes")
    day = local.date()
    return f"{clock} {local.tzname()}" if day == today else f"{day} {clock} {local.tzname()}"
