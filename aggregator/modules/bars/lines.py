"""The text and the facts of a `bars` result."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache

from aggregator import text
from aggregator.markets.moments import day_begins
from aggregator.markets.prices import decimals, product_of
from aggregator.modules import chart
from aggregator.modules.bars.held import BarsFound, Part, RangeFigures
from aggregator.modules.basis import Basis
from aggregator.modules.figure import Figure, Trait
from aggregator.modules.section import joined, known, table_row
from aggregator.modules.writer import View, Writer

MAX_MISSING = 3
WORTH_SAYING = 0.01  # of the volume, as for the snapshot's delta

_ENDS = Trait.ENDS_WITH_SESSION
_FIGURES = {
    "open": replace(chart.OPEN, names=f"{chart.OPEN.names}, beginning"),
    "high": chart.HIGH,
    "low": chart.LOW,
    "close": Figure("close", "", "price", _ENDS, names="close, ending", loosely="last, price"),
    "high time": Figure("high_at", "", "", _ENDS, has_seconds=True),
    "low time": Figure("low_at", "", "", _ENDS, has_seconds=True),
    "width": Figure("width", "", "points", _ENDS, names="width, range width", loosely="range"),
    "change": Figure(
        "change",
        "",
        "points",
        _ENDS,
        loosely="change, rise, fall",
        format=lambda it: text.signed(it, 2),
    ),
    "volume": chart.VOLUME,
    "delta": chart.DELTA,
    "VWAP": chart.VWAP,
    "POC": chart.POC,
    "VAH": chart.VAH,
    "VAL": chart.VAL,
}
_COLUMNS = {
    "open": chart.BAR_OPEN,
    "high": chart.BAR_HIGH,
    "low": chart.BAR_LOW,
    "close": chart.BAR_CLOSE,
    "volume": chart.BAR_VOLUME,
    "delta": chart.BAR_DELTA,
}


@cache
def _figures_of(period: str, places: int | None) -> dict[str, Figure]:
    """The snapshot's, with ids and labels that tell one period's from another's."""
    prefix = period.lower().replace(" ", "_")
    found = {
        name: replace(
            it, id=f"{prefix}/{name.lower().replace(' ', '_')}", label=f"{_capital(period)} {name}"
        )
        for name, it in _FIGURES.items()
    }
    if places:
        found["VWAP"] = replace(
            found["VWAP"], places=places, format=lambda it: text.price(round(it, places))
        )
    return found


def write(found: BarsFound, out: Writer) -> Iterator[str]:
    asked, source = found.asked, found.source
    out = out.of(source, has_ended=found.has_ended).about(symbol=found.symbol)
    product = product_of(found.symbol)
    places = max(2, decimals(product.tick)) if product else None
    title = f", {asked.period} of {asked.day:%a} {asked.day}" if asked.day else ""
    yield f"## Bars of {text.plain(found.symbol)}{title}"
    yield f"{text.plain(source.topic, 140)}: {source.freshness}"
    if found.has_ended:
        yield "This is the latest session that is held, and it has ended."
    yield from found.notes
    yield from _part(asked, places, source.basis, out, is_main=True)
    if asked.figures and (reason := _why_unknown(asked.figures)):
        yield f"- Unknown: {reason}."
    for part in found.parts:
        yield from _part(part, places, source.basis, out, is_main=False)
    if found.listed:
        yield from _bars(found, out)


def span(start: datetime, end: datetime, out: View) -> str:
    """With its date and its zone once, where both ends have the same."""
    first, last = (out.time(at, seconds=bool(at.second)).split() for at in (start, end))
    if len(first) == len(last) == 3 and first[0] == last[0]:
        del last[0]
    elif len(first) > len(last):
        last.insert(0, "today")
    if first[-1] == last[-1]:
        del first[-1]
    return f"from {' '.join(first)} to {' '.join(last)}"


def _part(
    part: Part, places: int | None, basis: Basis, out: Writer, is_main: bool
) -> Iterator[str]:
    it, hours = part.figures, span(part.start, part.end, out)
    title = f"{_capital(part.period)}, {hours}" if part.period else f"Asked for: {hours}"
    if it is None:
        yield f"{title}: no bar of it is held."
        return
    is_short = it.start != part.start or it.end != part.end
    yield f"{title}. Covered: {span(it.start, it.end, out)}." if is_short else f"{title}:"
    if missing := [(a, b) for a, b in part.missing if is_main or (it.start < b and a < it.end)]:
        spans = "; ".join(span(*each, out) for each in missing[:MAX_MISSING])
        more = f"; and {len(missing) - MAX_MISSING} more" if len(missing) > MAX_MISSING else ""
        yield f"- Data is missing {spans}{more}. These figures lack what traded then."
    figures = _figures_of(part.period or "range", places)
    out = out.about(start=part.start, end=part.end, period=part.period, day=part.day)

    def shown(name: str, value: float | None, basis: Basis | None = None) -> tuple[str, str]:
        return name, text.UNKNOWN if value is None else out.show(figures[name], value, basis)

    def extreme(name: str, value: float | None, at: datetime | None) -> tuple[str, str]:
        name, words = shown(name, value)
        if at is None or value is None or not is_main:
            return name, words
        out.record(figures[f"{name} time"], at)
        when = (
            f"in the bar of {out.time(at)}"
            if it.is_timed_by_bar
            else f"at {out.time(at, seconds=True)}"
        )
        return name, f"{words} {when}"

    prices = [
        shown("open", it.open),
        extreme("high", it.high, it.high_at),
        extreme("low", it.low, it.low_at),
        shown("close", it.close),
    ]
    if is_main:
        prices.append(("high minus low", shown("width", _minus(it.high, it.low))[1]))
        prices.append(("close minus open", shown("change", _minus(it.close, it.open))[1]))
    rough = Basis(basis.as_of, is_approximate=True) if it.is_vwap_approximate else None
    sums = known(
        shown("volume", it.volume), shown("delta", it.delta), shown("VWAP", it.vwap, rough)
    )
    if is_main and it.vwap is not None and it.is_vwap_approximate:
        sums += " (from bars' typical prices)"
    profile = known(shown("POC", it.poc), shown("VAH", it.vah), shown("VAL", it.val))
    if profile and it.profile_until:
        profile += f" (up to {out.time(it.profile_until, seconds=True)})"
    yield f"- {joined('; ', known(*prices), sums, profile)}"
    if it.delta is not None and it.no_side > WORTH_SAYING:
        yield f"- Delta leaves out {it.no_side:.0%} of the volume, which has no side."


def _why_unknown(it: RangeFigures) -> str:
    needs = "the feed's own count of each trade, for a session or a named part of one"
    return joined(
        "; ",
        it.volume is None and "volume, which the source does not give",
        it.delta is None and "delta, since the source gives no buys and sells",
        it.vwap is None and "VWAP",
        it.vah is None and f"the value area, which needs {needs}",
    )


def _bars(found: BarsFound, out: Writer) -> Iterator[str]:
    bars = found.listed
    columns = {
        name: figure
        for name, figure in _COLUMNS.items()
        if any(getattr(bar, name) is not None for bar in bars)
    }
    cut = ""
    if found.unlisted:
        cut = f" {found.unlisted:,} earlier ones are cut: narrow the range, or lengthen timeframe."
    elif found.listed_timeframe != found.timeframe:
        cut = " For finer ones, narrow the range."
    last = " The last is cut short where the figures end." if found.is_forming else ""
    days = dict(zip(bars, found.listed_days, strict=False))
    order = "trading day" if days else "opening time"
    yield f"Bars of {found.listed_timeframe}, by {order}.{last}{cut}"
    yield table_row(["day" if days else "time", *columns])
    yield "|" + "-|" * (len(columns) + 1)
    before = ""
    for bar, after in zip(bars, [*bars[1:], None], strict=True):
        time = out.time(bar.at, seconds=bool(bar.at.second))
        its = out.about(start=bar.at, end=after.at if after else found.asked.end)
        day, _, clock = time.rpartition(" ")[0].rpartition(" ")
        label = f"{day or 'today'} {clock}" if day != before else clock
        before = day
        if days:
            late = f", from {time}" if bar.at > day_begins(days[bar]) else ""
            time = label = f"{days[bar]:%a} {days[bar]}{late}"
        show = its.item(bar.at, time, times=[bar.at]).show
        yield table_row([label, *(show(it, getattr(bar, name)) for name, it in columns.items())])


def _minus(left: float | None, right: float | None) -> float | None:
    return None if left is None or right is None else text.difference(left, right)


def _capital(words: str) -> str:
    return words[0].upper() + words[1:]
