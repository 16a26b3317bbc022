"""What every reader takes and gives."""

import codecs
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from itertools import islice
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct, structs

from aggregator.clock import time_zone
from aggregator.core.limits import MIB
from aggregator.core.updates import AHEAD
from aggregator.errors import AggregatorError
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.modules.fields import State
from aggregator.modules.section import joined

MAX_SOURCE_BYTES = 128 * MIB  # whatever the format; each has a lower limit of its own
LARGEST = 1e15  # no real figure is as large, and products of smaller ones stay finite
LATEST_IS_AHEAD = (
    "The latest is one of them, so the last price may be old. If that lasts, check this computer's"
    " clock."
)
AFTER_ITS_FILE = "The data is dated after its file was written, so its time zone may be wrong."

Positive = Annotated[float, Meta(gt=0, lt=LARGEST)]
DateOrder = Literal["mdy", "dmy"]
Session = Literal["eth", "rth"]
DecimalMark = Literal["point", "comma"]
Impact = Literal["low", "medium", "high"]
_CHOICES = {
    "date_order": (None, *get_args(DateOrder)),
    "decimal": (None, *get_args(DecimalMark)),
    "session": get_args(Session),
    "min_impact": get_args(Impact),
}


class Document(Struct, frozen=True):
    """A file's content. `written_at` dates whatever data states no time of its own."""

    data: bytes
    written_at: datetime
    name: str = "the file"
    is_finished: bool = True  # or its writer may be in the middle of the last record
    charset: str | None = None  # as a server stated it

    def __post_init__(self) -> None:
        check_size(self.name, len(self.data))
        if self.written_at.tzinfo is None:
            raise self.error("written_at needs a time zone.")

    def error(self, problem: str, fault: Fault = Fault.INVALID, **fields: Any) -> SourceError:
        return SourceError(fault, problem, source=self.name, **fields)

    def check_size(self, limit: int) -> None:
        check_size(self.name, len(self.data), limit)

    def check_count(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            problem = f"it is over the limit of {limit:,} {what}. Export less."
            raise self.error(problem, Fault.TOO_LARGE)

    def needs(self, setting: str, problem: str, found: str = "") -> SourceError:
        return self.error(problem, Fault.NEEDS_SETTING, setting=setting, found=found)

    def opens_with(self, *starts: bytes) -> bool:
        return self.data[:4096].removeprefix(codecs.BOM_UTF8).lstrip().upper().startswith(starts)

    def is_dbn(self) -> bool:
        return self.data.startswith((b"DBN", b"\x28\xb5\x2f\xfd"))  # or zstd, which holds it

    def precedes(self, at: datetime) -> str | None:
        """A warning, if the data's own time is after the file's."""
        if at - self.written_at <= AHEAD:
            return None
        return AFTER_ITS_FILE

    def text(self) -> str:
        try:
            # A byte order mark outranks the server.
            charset = (not self.data.startswith(codecs.BOM_UTF8) and self.charset) or "utf-8"
            "".encode(charset)  # refuses a codec that is not of text
            text = codecs.getincrementaldecoder(charset)().decode(self.data, self.is_finished)
            return text.removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            raise self.error(
                "it is not UTF-8 text. Save it as UTF-8 (in Excel, as CSV UTF-8).", Fault.NOT_UTF8
            ) from None

    def json(self) -> Any:
        try:
            return json.loads(self.text())  # unlike msgspec, it takes the NaN that scripts write
        except (ValueError, RecursionError) as error:
            raise self.error(
                f"it is not valid JSON, or is half written ({error}).", Fault.HALF_WRITTEN
            ) from None


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """How to read a source. Each is also a flag of `publish`, and a setting of a feed."""

    symbol: str | None = None
    source_tz: str | None = None
    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    spot: Positive | None = None
    future: str | None = None
    carry: Annotated[float, Meta(gt=-1, lt=1)] | None = None
    max_days: Annotated[int, Meta(ge=0, le=36500)] | None = None
    last: Annotated[int, Meta(ge=1, le=10**9)] = 500
    session: Session = "eth"
    indicators: tuple[str, ...] = ()
    timeframe: Annotated[str, Meta(pattern=r"^[1-9]\d{0,3}[smh]$")] | None = None
    account: str | None = None
    balance: Annotated[float, Meta(gt=-LARGEST, lt=LARGEST)] | None = None
    balance_date: date | None = None
    point_values: dict[str, Positive] = {}
    currency: tuple[str, ...] | str = ()
    min_impact: Impact = "low"

    def __post_init__(self) -> None:
        try:
            self.zone()
        except AggregatorError as error:
            raise BadOption(str(error)) from None
        if self.future is not None:
            named_price(self.future)
        for name, choices in _CHOICES.items():  # a constructor does not check them
            if getattr(self, name) not in choices:
                raise BadOption(f"{name} is one of {', '.join(filter(None, choices))}")
        if any(len(code) != 3 for code in self.currencies()):
            raise BadOption("A currency is three letters, as in USD")

    def currencies(self) -> list[str]:
        listed = self.currency if isinstance(self.currency, str) else ",".join(self.currency)
        return listed.upper().replace(",", " ").split()

    def zone(self) -> tzinfo | None:
        return None if self.source_tz is None else time_zone(self.source_tz)


class Reading(Struct, frozen=True):
    """One topic's state, or None to clear it. `key` tells a source's instruments apart."""

    state: State | None
    as_of: datetime
    key: str | None = None
    warnings: tuple[str, ...] = ()
    stale_after_s: float | None = None
    tables: tuple[State, ...] = ()  # for lookups. One is sent only when it has changed


class BadOption(AggregatorError, ValueError):
    """A ValueError too, so that msgspec adds where in the settings it is."""


DEFAULTS = Options()


def named_price(text: str) -> tuple[str, float]:
    name, _, figure = text.rpartition("=")
    try:
        price = float(figure)
    except ValueError:
        price = math.nan
    if not (name.strip() and 0 < price < LARGEST):
        raise BadOption(f"Expected a symbol and a positive number, as in ES=50.25, not {text!r}")
    return name.strip(), price


def check_size(name: str, size: int, limit: int | None = None) -> None:
    limit = limit or MAX_SOURCE_BYTES
    if size > limit:
        problem = f"it is over the limit of {limit // MIB} MiB. Export less."
        raise SourceError(Fault.TOO_LARGE, problem, source=name)


def flag(option: str) -> str:
    """The flag of `publish` for a setting. Those that repeat are singular."""
    name = re.sub(r"_s$|(?<=indicator)s|(?<=value)s|(?<=header)s", "", option)
    return f"--{name.replace('_', '-')}"


def quoted(value: str) -> str:
    """A source's own text, for an error's `found`."""
    shown = "".join(c if c.isprintable() and c != '"' else " " for c in value[:40])
    return f'"{shown}…"' if len(value) > 40 else f'"{shown}"'


def first_few(names: Iterable[str], most: int = 3) -> str:
    """A source's own names, each quoted."""
    shown = [quoted(name) for name in islice(names, most + 1)]
    return ", ".join([*shown[:most], "…"] if len(shown) > most else shown)


def tidy(text: str) -> str:
    """One spelling for text that looks the same."""
    return unicodedata.normalize("NFC", " ".join(text.split()))


def sentences(*parts: object) -> str | None:
    """A note, from those parts that are text."""
    return joined(" ", *parts) or None


def with_note(note: str, reading: Reading) -> Reading:
    """The note goes before the state's own."""
    if reading.state is None:
        return reading
    state = structs.replace(reading.state, note=sentences(note, reading.state.note))
    return structs.replace(reading, state=state)


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
