"""Recent option trades, summed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from typing import Annotated, Literal, NamedTuple

from msgspec import Meta

from aggregator.markets.contracts import underlying
from aggregator.modules.chart import SYMBOL, Chart
from aggregator.modules.fields import Count, Name, NotNegative, Record, State, Time, freeze
from aggregator.modules.figure import Figure, Rank, Trait
from aggregator.modules.future_price import charted_underlyings, is_charted
from aggregator.modules.module import FeedRules, Module
from aggregator.modules.section import cut, each_key, head, joined, known, named
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import dollars, plain

MEGA_PREMIUM = 500_000
MAX_MEGA_TRADES = 3
MAX_UNDERLYINGS = 100
_MINOR = ("XSP",)  # not worth a word unless it has trades


class Trade(Record, frozen=True, kw_only=True):
    """One option trade; `premium` is its whole value in dollars."""

    symbol: Name
    premium: NotNegative
    right: Literal["call", "put"] | None = None
    strike: float | None = None
    expiry: date | None = None
    size: NotNegative | None = None
    side: Literal["buy", "sell"] | None = None
    at: Time | None = None


class UnderlyingFlow(Record, frozen=True, kw_only=True):
    """One underlying's part of a flow that covers several."""

    symbol: Name
    trade_count: Count
    call_premium: NotNegative | None = None
    put_premium: NotNegative | None = None
    buy_premium: NotNegative | None = None
    sell_premium: NotNegative | None = None


class Flow(State, frozen=True, kw_only=True):
    """Premium in dollars over a window of trades. Mega trades are those of $500,000 or more.

    Without a `symbol`, `underlying_count` says how many underlyings the sums cover. One that is not
    in `by_underlying` is unknown, unless those hold every trade; list it with a `trade_count` of 0
    to say that it has none.
    """

    symbol: str | None = None
    trade_count: Count
    window_start: Time | None = None
    call_premium: NotNegative | None = None
    put_premium: NotNegative | None = None
    buy_premium: NotNegative | None = None
    sell_premium: NotNegative | None = None
    mega_count: Count | None = None
    mega_trades: tuple[Trade, ...] | None = None
    biggest_trade: Trade | None = None
    underlying_count: Count | None = None
    # One that is left out is unknown, unless these hold every trade.
    by_underlying: (
        Annotated[tuple[UnderlyingFlow, ...], Meta(max_length=MAX_UNDERLYINGS)] | None
    ) = None

    def __post_init__(self) -> None:
        freeze(self, "mega_trades", "by_underlying")


def _premium(
    name: str, label: str, names: str, rank: Rank | None = None, loosely: str = ""
) -> Figure:
    return Figure(name, label, "USD", rank=rank, format=dollars, names=names, loosely=loosely)


SINCE = Figure("window_start", "Trades since", "", Trait.PERIOD)
COUNT = Figure(
    "trade_count", "Option trades", "trades", names="option trades", loosely="trades, trade"
)
MEGA_COUNT = Figure(
    "mega_count", "Mega trades", "trades", rank=Rank.OTHER, names="mega trades", loosely="mega"
)
CALLS = _premium("call_premium", "Call premium", "call premium, calls", Rank.OTHER)
PUTS = _premium("put_premium", "Put premium", "put premium, puts", Rank.OTHER)
BOUGHT = _premium("buy_premium", "Premium bought", "premium bought", loosely="bought")
SOLD = _premium("sell_premium", "Premium sold", "premium sold", loosely="sold")
NEITHER = _premium("unsided_premium", "Premium of neither side", "neither, premium of neither")
UNDERLYINGS = Figure("underlying_count", "{}", "underlyings")
# A sum over several underlyings confirms no claim about one of them, nor the other way round:
# it has a subject of its own, and each name of one underlying's sum needs that symbol.
_ALL = "all underlyings"
OF_ONE = {
    it: replace(
        it,
        id=f"underlying/*/{it.id}",
        rank=None,
        names=re.sub(",|$", r" of a symbol\g<0>", it.names),
        loosely="",
    )
    for it in (COUNT, CALLS, PUTS, BOUGHT, SOLD)
}
THRESHOLD = _premium(
    "mega_threshold", "Least premium of a mega trade", "", loosely="mega, premium of mega trades"
)
RIGHT, SIDE = Figure("*/right", "{}'s right"), Figure("*/side", "{}'s side")
TIME = Figure("*/at", "{}'s time")


class _Kind(NamedTuple):
    label: str
    premium: Figure
    strike: Figure
    size: Figure


def _kind(label: str, word: str) -> _Kind:
    trait = Trait.QUOTED_TOGETHER
    return _Kind(
        label,
        Figure(
            "*/premium",
            "{}'s premium",
            "USD",
            trait,
            format=dollars,
            names=f"{word}, {word} premium, premium at a place, calls at a place, puts at a place",
            loosely="place, mega, trade, bought, sold, calls, puts, premium at a time",
        ),
        Figure(
            "*/strike",
            "{}'s strike",
            "price",
            trait,
            names=f"{word} strike, strike at a place, calls at a place, puts at a place",
            loosely=f"{word}, place, mega, strike, calls, puts",
        ),
        Figure(
            "*/size",
            "{}'s size",
            "contracts",
            trait,
            names=f"{word} size, {word} contracts, size at a place, contracts at a place",
            loosely=f"{word}, place, mega, size, contracts, calls, puts",
        ),
    )


BIGGEST, MEGA = _kind("Biggest trade", "biggest"), _kind("Mega trade", "mega trade")


def _write(entry: Entry[Flow], out: Writer) -> Iterator[Line]:
    flow, out = entry.state, out.about(symbol=entry.state.symbol or "")
    out.record(SYMBOL, flow.symbol)
    total = out.about(symbol=flow.symbol or _ALL).show
    title = f"Option trades: {total(COUNT, flow.trade_count)}"
    if flow.symbol:
        title += f" in {named(flow.symbol, entry.key)}"
    elif entry.key:
        title += f" (key {plain(entry.key)})"
    if flow.window_start:
        title += f" since {out.show(SINCE, flow.window_start)}"
    yield from head(f"{title}.{_coverage(flow, out)}", entry)
    scope = "" if flow.symbol else f", {_ALL}"
    yield (
        f"- Premium{scope}: calls {total(CALLS, flow.call_premium)};"
        f" puts {total(PUTS, flow.put_premium)}"
    )
    if not out.is_brief:
        yield (
            f"- Premium by side: bought {total(BOUGHT, flow.buy_premium)};"
            f" sold {total(SOLD, flow.sell_premium)};"
            f" neither {total(NEITHER, _unsided_premium(flow))}"
        )
        yield from _mega_trades(flow, out)
    yield from _of_the_charts(flow, out)


def _coverage(flow: Flow, out: Writer) -> str:
    if flow.symbol or not flow.trade_count:
        return ""
    if flow.underlying_count is None:
        return " The sums may mix several underlyings."
    count = out.item("", "Underlyings").show(UNDERLYINGS, flow.underlying_count)
    if flow.underlying_count == 1:
        return f" The sums cover {count} underlying."
    return f" The sums mix {count} underlyings, and are not an index's."


def _of_the_charts(flow: Flow, out: Writer) -> Iterator[str]:
    """The flow in each open chart's index and its fund."""
    names = out.read(Chart, charted_underlyings)
    if not flow.trade_count or underlying(flow.symbol or "") in names:
        return
    if flow.symbol and out.read(Chart, is_charted, flow.symbol):
        return
    parts = {underlying(part.symbol): part for part in flow.by_underlying or ()}
    is_whole = flow.symbol or sum(it.trade_count for it in parts.values()) == flow.trade_count
    lacking: dict[str, list[str]] = {}
    for name in names:
        part, its = parts.get(name), out.about(symbol=name).item(name)
        if part and part.trade_count:
            sums = known(
                ("trades", its.show(OF_ONE[COUNT], part.trade_count)),
                ("call premium", its.show(OF_ONE[CALLS], part.call_premium)),
                ("put premium", its.show(OF_ONE[PUTS], part.put_premium)),
                ("bought", its.show(OF_ONE[BOUGHT], part.buy_premium)),
                ("sold", its.show(OF_ONE[SOLD], part.sell_premium)),
            )
            yield f"- {name} alone: {sums}"
        elif name in _MINOR:
            continue
        elif part or is_whole:
            its.record(OF_ONE[COUNT], 0)
            lacking.setdefault("none of these trades", []).append(name)
        else:
            lacking.setdefault("not known apart", []).append(name)
    for words, those in lacking.items():
        yield f"- {', '.join(those)} (the chart's index or ETF): {words}"


def _mega_trades(flow: Flow, out: Writer) -> Iterator[str]:
    megas = [trade for trade in flow.mega_trades or () if trade.premium >= MEGA_PREMIUM]
    shown = sorted(megas, key=lambda trade: -trade.premium)[: out.room(MAX_MEGA_TRADES)]
    total = max(len(megas), flow.mega_count or 0)
    if flow.mega_count is not None:
        count = out.show(MEGA_COUNT, total)
    else:
        count = f"at least {total:,}" if megas else "n/a"
    listed = f"; listed {cut(len(shown), total)}" if 0 < len(shown) < total else ""
    yield f"- Mega trades ({out.show(THRESHOLD, MEGA_PREMIUM)} or more): {count}{listed}"
    biggest = flow.biggest_trade and _trade(flow.biggest_trade, "biggest", BIGGEST, out)
    for rank, trade in enumerate(shown, 1):
        words = _trade(trade, f"mega/{rank}", MEGA, out)
        yield f"  - Biggest trade: {words}" if trade == flow.biggest_trade else f"  - {words}"
    if biggest and flow.biggest_trade not in shown:
        yield f"- Biggest trade: {biggest}"


def _unsided_premium(flow: Flow) -> float | None:
    calls, puts, bought, sold = (
        flow.call_premium,
        flow.put_premium,
        flow.buy_premium,
        flow.sell_premium,
    )
    if calls is None or puts is None or bought is None or sold is None:
        return None
    rest = round(calls + puts - bought - sold, 2)
    return rest if rest >= 0 else None


def _trade(trade: Trade, which: str, kind: _Kind, out: Writer) -> str:
    out = out.about(symbol=trade.symbol).item(
        which, kind.label, times=[trade.at], place=trade.strike, sides=[trade.right, trade.side]
    )
    premium = out.show(kind.premium, trade.premium)
    strike = trade.strike is not None and out.show(kind.strike, trade.strike)
    if strike and not trade.right:
        strike = f"strike {strike}"
    out.record(RIGHT, trade.right)
    out.record(SIDE, trade.side)
    expiry = trade.expiry and f"exp {trade.expiry}"
    return joined(
        ", ",
        joined(" ", premium, plain(trade.symbol), strike, trade.right, expiry),
        trade.size is not None and f"size {out.show(kind.size, trade.size)}",
        trade.side and ("bought" if trade.side == "buy" else "sold"),
        trade.at and out.show(TIME, trade.at),
    )


MODULE = Module(
    "flow",
    "Option Flow",
    Flow,
    30 * 60,
    section=each_key(_write),
    feed=FeedRules(
        reader="aggregator.feeds.flow.reader:read_flow",
        export_keys=("data",),
        settings=("last",),
        hints=("symbol",),
        is_private=False,
    ),
)
