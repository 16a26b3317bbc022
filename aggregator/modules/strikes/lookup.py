"""The `strikes` lookup: net gamma by strike, for one expiry or all, and the implied move."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime

from msgspec import Struct, structs

from aggregator.errors import BadArgument, Rejected
from aggregator.markets.contracts import FUTURES_OF, underlying
from aggregator.markets.hours import latest_trading_day, trading_day
from aggregator.markets.venues import root
from aggregator.modules import gex as section
from aggregator.modules.basis import Basis, badness
from aggregator.modules.chart import Chart
from aggregator.modules.figure import Figure, Trait
from aggregator.modules.future_price import FuturePrice, charted_underlyings
from aggregator.modules.gex import IN_FUTURE, SPOT, Gex, converted_level, future_of
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.section import MAX_KEYS_NAMED, NOTE_LENGTH, first_names, named
from aggregator.modules.strikes.table import Expiry, GammaProfile, Strikes
from aggregator.modules.writer import Entry, Writer
from aggregator.text import dollars, number, plain

MAX_EXPIRIES_NAMED = 12
_TODAY = ("today", "0dte", "0 dte", "0")


def _until_expiry(figure: Figure) -> Figure:
    return replace(figure, traits=figure.traits | Trait.ENDS_WITH_SESSION)


def _whole_dollars(value: float) -> str:
    return dollars(round(value, 0))


_ROW = Trait.DETAIL | Trait.QUOTED_TOGETHER | Trait.ENDS_WITH_SESSION
TOTAL_GEX = _until_expiry(section.TOTAL_GEX)
LEVELS = {_until_expiry(own): _until_expiry(theirs) for own, theirs in IN_FUTURE.items()}
STRIKE = Figure("strike/*/price", "Strike", "price", _ROW, format=number, loosely="strike")
STRIKE_IN_FUTURE = Figure(
    "strike/*/future", "Strike {}", "price", _ROW | Trait.CONVERTED, loosely="strike"
)
NET_GEX = Figure(
    "strike/*/net_gex",
    "Net GEX at {}",
    "USD",
    _ROW,
    format=_whole_dollars,
    names="GEX at a place, gamma at a place, strike at a place",
    loosely="place",
)
OTHER_GEX = _until_expiry(
    Figure("other_gex", "Net GEX of other strikes", "USD", format=dollars, loosely="GEX")
)
MOVE = Figure("implied_move", "Implied move", "points", names="implied move")
MOVE_SHARE = Figure("implied_move/share", "Implied move", "fraction", names="implied move")
MOVE_LOW = Figure("implied_move/low", "Implied low", "price", names="implied move low")
MOVE_HIGH = Figure("implied_move/high", "Implied high", "price", names="implied move high")
FUTURE_MOVE = replace(MOVE, id="future/implied_move", traits=Trait.CONVERTED)
FUTURE_LOW = replace(MOVE_LOW, id="future/implied_move/low", traits=Trait.CONVERTED)
FUTURE_HIGH = replace(MOVE_HIGH, id="future/implied_move/high", traits=Trait.CONVERTED)


class Found(Struct, frozen=True):
    source: Source  # its basis is that of spot
    gex: Gex
    asked_future: str | None  # where the symbol that was given is a future
    others: list[str]  # the other gamma topics that the symbol fits
    future: FuturePrice | None
    day: date | None  # None for all expiries
    today: date  # the trading day, which on a weekend is the next
    has_table: bool = False
    table_as_of: datetime | None = None  # where that is before the topic's
    spot: float | None = None
    gamma: GammaProfile | None = None
    expiry: Expiry | None = None  # that of `day`, or else today's
    days: list[date] = []  # of the unexpired expiries
    passed: int = 0  # expiries of the table that have ended since


def _find(desk: Desk, symbol: str = "", expiry: str = "") -> Found:
    entry, *others = _chosen(desk, symbol)
    gex, today, table = entry.state, trading_day(desk.now), desk.table(Strikes, entry)
    if table and table.symbol != gex.symbol:
        table = None
    day = _day(expiry, latest_trading_day(desk.now), table)
    lags = table.as_of if table and table.as_of < entry.basis.as_of else None
    oldest = min(filter(None, (gex.spot_at, lags)), default=None)
    basis = entry.basis.dated(oldest, section.STALE_AFTER)
    found = Found(
        structs.replace(Source.of(entry, desk), basis=basis),
        gex,
        None if not symbol or _is_named(entry, symbol) else root(symbol.upper()),
        [it.key or it.state.symbol for it in others],
        _future(entry, desk),
        day,
        today,
        spot=gex.spot,
    )
    if table is None:
        return found
    its = next((it for it in table.expiries if it.day == (day or today)), None)
    days = [it.day for it in table.expiries if it.ends_at > desk.now]
    if day and its is None:
        raise BadArgument(
            f"The {plain(gex.symbol)} chain that is held has no expiry on {day}. {_held(table)}"
        )
    return structs.replace(
        found,
        has_table=True,
        table_as_of=lags,
        spot=table.spot,
        gamma=its.gamma if day and its else table.gamma,
        expiry=its,
        days=sorted(days),
        passed=len(table.expiries) - len(days),
    )


def _future(entry: Entry[Gex], desk: Desk) -> FuturePrice | None:
    return future_of(entry, Writer(desk.zone, desk.clock, desk.held))


def _chosen(desk: Desk, symbol: str) -> list[Entry[Gex]]:
    """The topics that fit, the best first."""
    held = desk.held(Gex)
    if not held:
        raise Rejected("No option chain or gamma feed has data, so gamma by strike is not known.")
    futures = {it: _future(it, desk) for it in held}

    def is_for(entry: Entry[Gex], product: str) -> bool:
        future = futures[entry]
        products = FUTURES_OF.get(underlying(entry.state.symbol), ())
        return product in products or bool(future and root(future.symbol) == product)

    if symbol:
        fitting = [it for it in held if _is_named(it, symbol)]
        fitting = fitting or [it for it in held if is_for(it, root(symbol.upper()))]
    else:
        charted = charted_underlyings(desk.held(Chart))
        fitting = [it for it in held if underlying(it.state.symbol) in charted] or list(held)
        if len({FUTURES_OF.get(it.state.symbol, it.state.symbol) for it in fitting}) > 1:
            fitting = []
    if not fitting:
        names = first_names([named(it.state.symbol, it.key) for it in held], MAX_KEYS_NAMED)
        problem = f'No gamma is held for "{plain(symbol)}".' if symbol else "Several are held."
        raise BadArgument(f"{problem} Give one of these as symbol: {names}.")
    indexes_first = {name: place for place, name in enumerate(FUTURES_OF)}
    return sorted(
        fitting,
        key=lambda it: (
            it.basis.simulated,
            futures[it] is None,
            desk.table(Strikes, it) is None,
            -badness(it.basis.condition),
            indexes_first.get(it.state.symbol, 0),
        ),
    )


def _is_named(entry: Entry[Gex], symbol: str) -> bool:
    is_key = symbol.casefold() in (entry.key.casefold(), entry.topic.casefold())
    return is_key or underlying(symbol) == underlying(entry.state.symbol)


def _day(typed: str, today: date, table: Strikes | None) -> date | None:
    if typed.lower() in ("", "all"):
        return None
    if typed.lower() in _TODAY:
        return today
    with contextlib.suppress(ValueError):
        return date.fromisoformat(typed)
    held = _held(table) if table else f"Write it as {today}, today or all."
    raise BadArgument(f'"{plain(typed)}" is not an expiry. {held}')


def _held(table: Strikes) -> str:
    days = [f"{it.day} ({it.day:%a})" for it in table.expiries]
    last = f", up to {days[-1]}" if len(days) > MAX_EXPIRIES_NAMED else ""
    return f"As expiry, give all, or one of: {first_names(days, MAX_EXPIRIES_NAMED)}{last}."


def _write(found: Found, out: Writer) -> Iterator[str]:
    gex, day = found.gex, found.day if found.has_table else None
    has_ended = bool(day and day not in found.days)
    out = out.of(found.source, has_ended=has_ended).about(symbol=gex.symbol)
    scope = f"the {day} expiry alone" if day else "all expiries"
    yield f"## Gamma by strike: {plain(gex.symbol)} options, {scope}"
    yield found.source.freshness
    yield from _caveats(found, out)
    yield _spot(found, out)
    its = out.about(expiry=day)
    if not found.has_table:
        asked = f" Nothing is known of the {found.day} expiry alone." if found.day else ""
        yield (
            "Gamma by strike, by expiry and the implied move are unknown: no chain is held for this"
            f" topic, only its totals.{asked} Over all the expiries that its source covers:"
        )
        yield from _totals(gex, found, its)
        return
    if found.gamma:
        yield from _totals(found.gamma, found, its)
    else:
        yield "- Total GEX, walls and strikes: unknown; the note says why."
    yield from _move(found, out.about(expiry=found.day or found.today))
    if found.gamma:
        yield from _rows(found.gamma, found, its)
    if not day and found.days:
        nearest = first_names([str(it) for it in found.days], 2)
        yield f"For one expiry alone, give it as expiry. The nearest: {nearest}"


def _caveats(found: Found, out: Writer) -> Iterator[str]:
    if found.asked_future:
        yield f"These are not options on {plain(found.asked_future)} itself."
    if found.others:
        others = first_names(list(map(plain, found.others)), MAX_KEYS_NAMED)
        yield f"Also held, and not counted here: {others}. Give one as symbol to see it."
    if found.table_as_of:
        yield (
            f"But these figures are from {out.time(found.table_as_of, seconds=True)}, so they are"
            " older than the snapshot's."
        )
    if found.day and found.expiry and found.day not in found.days:
        yield f"EXPIRED at {out.time(found.expiry.ends_at)}: this gamma is no longer in the market."
    elif not found.day and found.passed:
        yield f"The figures include expiries that have since passed ({found.passed:,})."
    if found.gex.note:
        yield f"The chain's note: {plain(found.gex.note, NOTE_LENGTH)}"
    if found.day and found.expiry and found.expiry.note:
        yield f"This expiry's note: {plain(found.expiry.note, 300)}"


def _spot(found: Found, out: Writer) -> str:
    when = f"of {out.time(found.source.basis.as_of)}"
    if found.gex.spot_undated:
        when = "its time is not known"
    if found.source.basis.condition == "stale":
        when += "; STALE, like all that rests on it"
    line = f"- Spot: {out.show(SPOT, found.spot)} ({when})"
    if found.future and found.gex.spot:
        doubt = out.doubt(found.future.basis)
        return (
            f"{line}. {plain(found.future.symbol)} prices are approx., by its ratio to spot{doubt}."
        )
    if found.gex.future_symbol == found.gex.symbol:
        return line
    return f"{line}. Prices are in {plain(found.gex.symbol)} points; they are not futures prices."


def _in_future(figure: Figure, value: float | None, found: Found, out: Writer) -> str | None:
    """By the snapshot's own ratio. The line of spot says once how far that can be trusted."""
    future = found.future
    if not future or (converted := converted_level(value, found.gex.spot, future.price)) is None:
        return None
    rough = (future.basis or Basis(found.source.basis.as_of))._replace(is_approximate=True)
    out.about(symbol=future.symbol).record(figure, converted, rough)
    return out.text(figure, converted)


def _totals(totals: Gex | GammaProfile, found: Found, out: Writer) -> Iterator[str]:
    unit = "" if totals.total_gex is None else " per 1% move"
    yield f"- Total GEX: {out.show(TOTAL_GEX, totals.total_gex)}{unit}"
    for level, in_future in LEVELS.items():
        if not hasattr(totals, level.id):  # one expiry has no zero gamma
            continue
        value = getattr(totals, level.id)
        line = f"- {level.label}: {out.show(level, value)}"
        if found.future and (converted := _in_future(in_future, value, found, out)):
            line += f"; {converted} in {plain(found.future.symbol)}"
        yield line


def _move(found: Found, out: Writer) -> Iterator[str]:
    expiry, spot = found.expiry, found.spot
    title = f"- Implied move to the {found.day or found.today} expiry"
    if expiry is None or spot is None:
        yield f"{title}: unknown, as this chain has no expiry on that day, the current trading day."
        return
    if expiry.day not in found.days:
        yield f"{title}: none, as it has passed."
        return
    if (move := expiry.move) is None:
        yield f"{title}: unknown, as the chain has no usable call and put at the money."
        return
    low, high = round(spot - move.points, 2), round(spot + move.points, 2)
    line = (
        f"{title}, from spot until {out.time(expiry.ends_at)}: ±{out.show(MOVE, move.points)}"
        f" ({out.show(MOVE_SHARE, round(move.points / spot, 4))}), so {out.show(MOVE_LOW, low)} to"
        f" {out.show(MOVE_HIGH, high)}"
    )
    pairs = ((FUTURE_MOVE, move.points), (FUTURE_LOW, low), (FUTURE_HIGH, high))
    converted = [_in_future(figure, value, found, out) for figure, value in pairs]
    if found.future and all(converted):
        line += "; in {} ±{}, so {} to {}".format(plain(found.future.symbol), *converted)
    yield line
    straddle = f"the at-the-money ({number(move.strike)}) straddle"
    if move.method == "quotes":
        method = f"the mid price of {straddle}"
    else:
        method = f"what {straddle} would cost at its implied volatility, for want of usable quotes"
    yield f"  - Method: {method}. It is an average move either way, not a limit."


def _rows(gamma: GammaProfile, found: Found, out: Writer) -> Iterator[str]:
    if not gamma.rows:
        return
    future = f"|{plain(found.future.symbol)}" if found.future and found.gex.spot else ""
    yield "Net GEX (calls less puts) at the strikes nearest spot, and at the largest others:"
    yield f"|Strike{future}|Net GEX|\n|-|-|{'-|' if future else ''}"
    for row in sorted(gamma.rows, key=lambda it: -it.strike):
        its = out.item(row.strike, number(row.strike), place=row.strike)
        cells = [its.show(STRIKE, row.strike)]
        if future:
            cells.append(_in_future(STRIKE_IN_FUTURE, row.strike, found, its) or "unknown")
        yield f"|{'|'.join(cells)}|{its.show(NET_GEX, row.net_gex)}|"
    rest = gamma.total_gex - sum(row.net_gex for row in gamma.rows)
    if math.isfinite(rest) and abs(rest) >= 1:
        yield f"\nAll other strikes are cut. Together they are {out.show(OTHER_GEX, round(rest))}."


LOOKUP = Lookup(
    "strikes",
    "Net gamma by strike, walls and the options' implied move, for one expiry or all.",
    {
        "symbol": "As in SPX, or a future such as ES",
        "expiry": "YYYY-MM-DD, today, or all (default)",
    },
    _find,
    Found,
    _write,
    reads=("gex", "strikes"),
)
