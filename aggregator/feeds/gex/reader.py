"""Option chains: Cboe, Schwab, yfinance and plain CSV."""

import contextlib
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
from msgspec import structs

from aggregator.core.limits import MIB
from aggregator.feeds.gex.browser_date import CLOCK, in_english
from aggregator.feeds.gex.chain import Chain, likeliest_spot, without_repeats
from aggregator.feeds.gex.exposure import gamma_with_table
from aggregator.feeds.gex.layouts import CBOE_CSV, CBOE_JSON, LAYOUTS, MAX_ROWS, SCHWAB, contracts
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import (
    DEFAULTS,
    LARGEST,
    DateOrder,
    Document,
    Options,
    Reading,
    named_price,
    quoted,
    sentences,
)
from aggregator.feeds.tables.layouts import Layout
from aggregator.feeds.tables.numbers import decimal_mark, number
from aggregator.feeds.tables.table import Table, choose, groups, unread_note
from aggregator.feeds.tables.times import Ambiguous, read_time
from aggregator.markets.contracts import (
    INDEXES,
    MORNING_ROOTS,
    expires_at,
    options_close,
    underlying,
)
from aggregator.markets.hours import NEW_YORK, closes_at, is_stock_market_open, last_stock_close
from aggregator.markets.multipliers import multiplier

# A whole SPX chain is about 4 MB as CSV, 13 MB as Cboe's JSON and 45 MB as Schwab's.
MAX_CSV_BYTES = 16 * MIB
MAX_JSON_BYTES = 32 * MIB
MAX_SCHWAB_BYTES = 56 * MIB
MAX_JSON_MARKS = 5_500_000  # of , : [ and {, since memory goes by values and not by bytes
MAX_FIELDS = 500  # Schwab has about 55

SAME_DOWNLOAD = timedelta(minutes=30)  # files further apart make a chain as old as the oldest
CBOE_DELAY = timedelta(minutes=15)  # of its free quotes, which are valued at that earlier time

# A comma that is not quoted splits a value, which then goes on in the next cell.
_TITLE = re.compile(r"^(\w+) *:(.*(?:\n(?:\d|[^:\n]*\d:\d\d).*)*)", re.MULTILINE)
_MAY_MATTER = r"gamma|implied|\biv\b|multipl|settlement"


@dataclass(frozen=True)
class _Part:
    """One underlying's contracts in one file."""

    symbol: str
    chain: Chain
    spots: list[float]  # the best first
    as_of: datetime
    note: str | None
    warning: str | None = None
    taken_at: datetime | None = None  # where `as_of` is only the earliest that it can be
    is_partial: bool = False
    delay: timedelta | None = timedelta()  # of spot, behind `as_of`; None if not known

    def spot_at(self) -> datetime | None:
        """Outside regular hours an index stands at its close, and a fund's price is in doubt."""
        if self.delay is None:
            return None
        if is_stock_market_open(at := self.as_of - self.delay):
            return at
        return last_stock_close(at) if self.symbol in INDEXES else None

    def quoted_at(self) -> datetime:
        """Quotes stand still once the day's trading is over."""
        day_ends = options_close(self.symbol, self.as_of.date())
        return max(self.as_of, min(self.taken_at, day_ends)) if self.taken_at else self.as_of


def read_gex(document: Document, *more: Document, options: Options = DEFAULTS) -> list[Reading]:
    """Several documents are parts of one chain, such as its calls and its puts."""
    parts: dict[str, list[_Part]] = {}
    for each in (document, *more):
        for part in _read(each, options):
            parts.setdefault(part.symbol, []).append(part)
    chosen = choose(document, parts, options.symbol and underlying(options.symbol))
    if "" in chosen:
        raise document.needs(
            "symbol", "it does not name its underlying. Give it, as in --symbol SPX."
        )
    if len(chosen) > 1 and (options.spot or options.future):
        raise document.needs(
            "symbol", "--spot and --future are for one underlying. Choose with --symbol."
        )
    try:
        return [_reading(name, it, len(chosen) > 1, options) for name, it in chosen.items()]
    except SourceError as error:
        raise replace(error, source=document.name) from None


def _reading(symbol: str, parts: list[_Part], keyed: bool, options: Options) -> Reading:
    parts = sorted(parts, key=lambda part: part.as_of, reverse=True)
    if len(parts) > 1:
        held = [set(zip(*part.chain.columns()[:3], strict=True)) for part in parts]
        if len(set().union(*held)) < sum(map(len, held)):
            problem = "the files repeat {} contracts. Give only the newest."
            raise SourceError(Fault.INVALID, problem, found=symbol)
    newest, oldest = parts[0].as_of, parts[-1].as_of
    as_of = newest if newest - oldest < SAME_DOWNLOAD else oldest
    chain, on_repeats = without_repeats(Chain.joined([part.chain for part in parts]))
    at = parts[0].quoted_at()
    spots = next((part.spots for part in parts if part.spots), None)
    stated, disagreement = likeliest_spot(spots, chain, at) if spots else (None, None)
    spot = options.spot or stated
    if spot is None:
        problem = "it has no spot price. Give {}'s with --spot."
        raise SourceError(Fault.NEEDS_SETTING, problem, found=symbol, setting="spot")
    state, table = gamma_with_table(
        chain,
        symbol=symbol,
        spot=spot,
        at=at,
        carry=options.carry,
        max_days=options.max_days,
        is_partial=any(part.is_partial for part in parts),
    )
    note = sentences(
        not options.spot and disagreement,
        on_repeats,
        options.spot and "Spot was typed in, and does not follow the market.",
        stated
        and abs(spot / stated - 1) > 0.01
        and f"The file's own spot, which its greeks are for, is {stated:,}.",
        *dict.fromkeys(part.note for part in parts),
        *dict.fromkeys(part.warning for part in parts),
        state.note,
    )
    future, price = named_price(options.future) if options.future else (None, None)
    spot_at = None if options.spot else next(part for part in parts if part.spots).spot_at()
    state = structs.replace(
        state,
        note=note,
        future_symbol=future,
        future_price=price,
        spot_at=spot_at,
        spot_undated=not spot_at or None,
    )
    return Reading(state, as_of, symbol if keyed else None, tables=(table(as_of),))


def _read(document: Document, options: Options) -> Iterator[_Part]:
    data = document.data
    if not document.opens_with(b"{", b"["):
        document.check_size(MAX_CSV_BYTES)
        table = Table.read(document, LAYOUTS, options)
        warning = sentences(table.caveats(), unread_note(table.unread(_MAY_MATTER), "a figure"))
        is_cboe = table.layout is CBOE_CSV
        for part in [_cboe_csv(table, options)] if is_cboe else _rows(table, options):
            yield replace(part, warning=sentences(warning, part.warning))
        return
    is_schwab = b'"callExpDateMap"' in data
    document.check_size(MAX_SCHWAB_BYTES if is_schwab else MAX_JSON_BYTES)
    document.check_count(sum(map(data.count, b",:[{")), MAX_JSON_MARKS, "keys and values")
    content = document.json()
    if isinstance(content, list):
        yield from _rows(_records(document, content, LAYOUTS[1:], options), options)
        return
    try:
        yield (_schwab if is_schwab else _cboe_json)(document, content, options)
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        lack = f"it has no {error}" if isinstance(error, KeyError) else "a value has the wrong type"
        problem = f"it is not Cboe's or Schwab's option chain: {lack}."
        raise document.error(problem, Fault.UNKNOWN_FORMAT) from None


def _records(
    document: Document, records: Any, layouts: Sequence[Layout], options: Options
) -> Table:
    document.check_count(len(records), MAX_ROWS, "rows")
    fields = set().union(*(each for each in records if isinstance(each, dict)))
    document.check_count(len(fields), MAX_FIELDS, "fields")
    return Table.read(document, layouts, options, records)


def _rows(table: Table, options: Options) -> Iterator[_Part]:
    """A table in which each row says for itself what it is an option on, and when."""
    names = table.texts("symbol", required=True) if "symbol" in table else None
    chain, roots = contracts(table, names=names or [options.symbol or ""] * len(table))
    names = names or roots
    spots = table.amounts("spot", required=False)
    stamps = table.texts("time")
    dated = table.only(map(bool, stamps))
    times = dict(zip(filter(None, stamps), dated.times("time"), strict=True))
    written_at = table.document.written_at
    quoted_at: dict[object, str] = {}
    listed = zip(names, roots, *(c.tolist() for c in chain.columns()[:3]), strict=True)
    for row, contract in enumerate(listed):
        if quoted_at.setdefault(contract, stamps[row]) != stamps[row]:
            problem = "is a second time for one contract. Keep only the newest chain in the file"
            raise table.error(row, "time", problem)
    for symbol, rows in groups(map(underlying, names)).items():
        rows.sort(key=lambda row: times.get(stamps[row], datetime.min.replace(tzinfo=UTC)))
        spot = next((spots[row] for row in reversed(rows) if spots[row] > 0), None)
        stamp = stamps[rows[-1]]
        note = table.layout.note if stamp else "The time given is when the file was written."
        part = _Part(symbol, chain.only(rows), _spots(spot), times.get(stamp, written_at), note)
        if not _has_clock(stamp):
            part = replace(part, delay=None)
        if stamp and not _has_clock(stamp):
            note = "The file has a date but no hour, and is taken to be from that day's end."
            part = replace(part, note=note, taken_at=written_at)
        if not any(roots) and len({names[row] for row in rows}) == 1:
            part = replace(part, warning=_settlement_doubt(part, options))
        if "multiplier" not in table and "contract" not in table:  # OCC's are never on futures
            size, said = multiplier(symbol or options.symbol or "", np.min(part.chain.strike))
            sized = replace(part.chain, multiplier=size)
            part = replace(part, chain=sized, warning=sentences(said, part.warning))
        yield part


def _has_clock(stamp: str) -> bool:
    return re.search(r":\d\d|\d{9}|\dT\d", stamp) is not None


def _settlement_doubt(part: _Part, options: Options) -> str | None:
    """On a third Friday, only the root tells SPX's expired series from SPXW's live one."""
    at = part.quoted_at().astimezone(NEW_YORK)
    root, close = part.symbol or underlying(options.symbol or ""), closes_at(at.date()).timestamp()
    if (
        root in MORNING_ROOTS
        and at.weekday() == 4
        and 15 <= at.day <= 21
        and expires_at(root, at.date()) < at.timestamp() < close
        and close in part.chain.columns()[0]
    ):
        return "With no root column, contracts that settled this morning may still be counted."
    return None


def _cboe_csv(table: Table, options: Options) -> _Part:
    found = _TITLE.findall("\n".join(map(str.strip, table.titles)))
    titles = {name.lower(): value.strip().replace("\n", ",") for name, value in found}
    date = re.sub(", *", ", ", titles.get("date", ""))
    if not (_has_clock(date) or CLOCK.search(date)) or not (options.spot or "last" in titles):
        raise table.document.error(
            "the two lines above Cboe's table, with Last: and Date:, are gone or cut short."
            " Download it again."
        )
    if any(table.count(field) == 1 for field in ("contract", "interest", "iv", "gamma", "delta")):
        raise table.document.error("a column of the calls or puts is gone. Download it again.")
    (calls, roots), (puts, _) = map(contracts, table.halves())
    if 1 in (table.count("bid"), table.count("ask")):
        puts = replace(puts, bid=np.nan)
    last = titles.get("last", "")
    return _Part(
        underlying(min(set(roots), key=lambda root: (len(root), root))),
        Chain.joined([calls, puts]),
        _spots(number(last, decimal_mark([last]) or ".")),
        _time(table.document, date, options.zone(), options.date_order),
        CBOE_CSV.note,
        delay=CBOE_DELAY,
    )


def _cboe_json(document: Document, content: Any, options: Options) -> _Part:
    data = content["data"]
    chain, _ = contracts(_records(document, data["options"], [CBOE_JSON], options))
    traded, made = data.get("last_trade_time"), content.get("timestamp")
    as_of = _time(document, traded or content["timestamp"], NEW_YORK if traded else UTC)
    return _Part(
        underlying(data["symbol"]),
        chain,
        _spots(data.get("current_price")),
        as_of,
        CBOE_JSON.note,
        taken_at=_time(document, made, UTC) - CBOE_DELAY if made else None,
        delay=timedelta() if traded else CBOE_DELAY,
    )


def _schwab(document: Document, content: Any, options: Options) -> _Part:
    records = []
    for side in ("callExpDateMap", "putExpDateMap"):
        for day, strikes in content[side].items():
            for contract in itertools.chain.from_iterable(strikes.values()):
                root = re.split("[ _]", contract["symbol"])[0]
                contract.update(expiry=day.partition(":")[0], root=root)
                records.append(contract)
    if not records:
        problem = "the chain holds no contracts. Check the request's symbol."
        raise document.error(problem, Fault.EMPTY)
    table = _records(document, records, [SCHWAB], options)
    chain, _ = contracts(table, iv_unit=0.01)
    quoted_ms = int(np.nan_to_num(table.numbers("time", required=False)).max())
    quote = content.get("underlying") or {}
    return _Part(
        underlying(content["symbol"]),
        chain,
        _spots(content.get("underlyingPrice"), quote.get("last"), quote.get("mark")),
        _time(document, str(quoted_ms), UTC) if quoted_ms else document.written_at,
        "The quotes are delayed." if content.get("isDelayed") else None,
        is_partial=content.get("isChainTruncated") is True,
        delay=timedelta() if quoted_ms else None,
    )


def _spots(*values: Any) -> list[float]:
    return [float(value) for value in values if value is not None and 0 < float(value) < LARGEST]


def _time(
    document: Document, text: str, zone: tzinfo | None, order: DateOrder | None = None
) -> datetime:
    english = text
    with contextlib.suppress(ValueError):  # one that is all in digits needs no language
        english = in_english(text)
    try:
        return read_time(english, zone, order)
    except Ambiguous as error:
        problem, fault, setting = str(error), Fault.NEEDS_SETTING, error.setting
    except ValueError:
        problem = "cannot be read. Write it as in March 3, 2026 at 3:02 PM EST"
        fault, setting = Fault.BAD_VALUE, ""
    found = quoted(text.strip())
    raise document.error(f"its time {{}} {problem}.", fault, found=found, setting=setting)
