"""Dealers' gamma exposure in one option chain."""

import math
from collections.abc import Iterator

from aggregator.modules.chart import Chart
from aggregator.modules.fields import Name, NotNegative, State
from aggregator.modules.section import Entry, Live, Module, View, each_key, named
from aggregator.text import UNKNOWN, distance, dollars, number, percent, plain, price, signed


class Gex(State, frozen=True, kw_only=True):
    """Levels are in the underlying's points, exposures in dollars, volatilities fractions."""

    symbol: Name
    spot: float | None = None
    zero_gamma: float | None = None
    call_wall: float | None = None
    put_wall: float | None = None
    total_gex: float | None = None
    total_dex: float | None = None
    put_call_oi_ratio: NotNegative | None = None
    skew_25d: float | None = None
    atm_iv: NotNegative | None = None
    future_symbol: str | None = None
    future_price: float | None = None


def _title(entry: Entry[Gex], view: View) -> Live:
    symbol = entry.state.symbol
    subject = f"Options data for {named(symbol, entry.key)}."

    def line(now: object) -> str:
        for chart in view.held(Chart):
            if chart.symbol == symbol:
                return f"{subject} A chart of this symbol is open too."
        return f"{subject} This is not the chart's symbol."

    return line


def _body(gex: Gex, view: View) -> Iterator[str]:
    future = plain(gex.future_symbol or "the futures contract")
    ratio = gex.future_price / gex.spot if gex.future_price and gex.spot else None

    def level(value: float | None) -> str:
        if value is None or gex.spot is None:
            return price(value)
        line = f"{price(value)} ({distance('spot', gex.spot, value)})"
        if ratio and math.isfinite(value * ratio):
            line += f"; approx. {price(round(value * ratio, 2))} in {future}"
        return line

    beside = f"; {future} was {price(gex.future_price)} then" if gex.future_price else ""
    yield f"- Spot: {price(gex.spot)}{beside}"
    yield f"- Zero gamma: {level(gex.zero_gamma)}"
    yield f"- Call wall: {level(gex.call_wall)}"
    yield f"- Put wall: {level(gex.put_wall)}"
    if not ratio and gex.future_symbol != gex.symbol:
        yield f"- These levels are in {plain(gex.symbol)} points; they are not futures prices."
    yield f"- Total GEX: {_with_unit(dollars(gex.total_gex), 'per 1% move')}"
    yield f"- Total DEX: {dollars(gex.total_dex)}"
    ratio_text = number(gex.put_call_oi_ratio and round(gex.put_call_oi_ratio, 2), 2)
    yield f"- Put/call open interest ratio: {ratio_text}"
    yield f"- ATM IV: {percent(gex.atm_iv)}"
    skew = signed(gex.skew_25d and round(gex.skew_25d * 100, 2), 2)
    yield f"- 25-delta skew: {_with_unit(skew, 'vol points (put IV minus call IV)')}"


def _with_unit(figure: str, unit: str) -> str:
    return figure if figure == UNKNOWN else f"{figure} {unit}"


MODULE = Module("gex", "Gamma Exposure", Gex, 30 * 60, each_key(_title, _body))
