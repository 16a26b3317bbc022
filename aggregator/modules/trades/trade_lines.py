"""The `trades` lookup's text: each trade, its copies, its stop and how far it went."""

import math
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta

from aggregator.modules.account import figures
from aggregator.modules.account.exposure import side_of
from aggregator.modules.basis import Basis
from aggregator.modules.chart import DELTA
from aggregator.modules.figure import Figure, Trait
from aggregator.modules.section import joined
from aggregator.modules.trades.answer import Delta, Details, Reach, Trade, TradesFound, points
from aggregator.modules.trades.stops import Sighting, Sightings, Watch
from aggregator.modules.writer import Writer
from aggregator.text import number, plain

MAX_LISTED, MAX_OPEN = 6, 3
MAX_DETAILED = 3  # of the closed ones
MAX_COPY_KINDS = 3
UNWATCHED = timedelta(minutes=2)
FILLING = timedelta(seconds=5)  # an order that has filled is gone a moment before its position

_OF_TRADE = Trait.DETAIL | Trait.QUOTED_TOGETHER


def _figure(name: str, label: str, unit: str, loosely: str, names: str = "") -> Figure:
    label = f"Trade {{}}'s {label}"
    figure = Figure(f"trip/*/{name}", label, unit, _OF_TRADE, names=names, loosely=loosely)
    return replace(figure, format=figures.money) if unit == "money" else figure


STOP = _figure("stop", "stop", "price", "trade stop", "stop was, stop at a time")
TARGET = _figure("target", "target", "price", "trade target", "target was, target at a time")
STOP_POINTS = _figure(
    "stop_points",
    "first stop from its entry",
    "points",
    "stop, risk, stop from entry, distance to entry",
)
FOR = _figure("for", "furthest move for it", "points", "move, rise", "in your favour")
AGAINST = _figure("against", "furthest move against it", "points", "move, fall", "against you")
FOR_MONEY = _figure("for_money", "furthest move for it", "money", "in your favour, P&L was, move")
AGAINST_MONEY = _figure(
    "against_money", "furthest move against it", "money", "against you, P&L was, move"
)
ENTRY_GAP = _figure("entry_gap", "entry beside the other account's", "points", "entry")
EXIT_GAP = _figure("exit_gap", "exit beside the other account's", "points", "exit")
ENTRY_DELTA = replace(
    DELTA,
    id="trip/*/delta",
    label="Cumulative delta at trade {}'s entry",
    traits=_OF_TRADE,
    rank=None,
    names="delta at entry, cumulative delta at entry",
    loosely="delta was, cumulative delta was, delta at a time",
)
BAR_END_DELTA = replace(
    ENTRY_DELTA, id="trip/*/bar_delta", label="Cumulative delta at an end of trade {}'s entry bar"
)


def trade_lines(found: TradesFound, out: Writer) -> Iterator[str]:
    def matters(trade: Trade) -> tuple[bool, bool]:
        """Of those that matter alike, the latest come first."""
        began = trade.opened_at or trade.closed_at
        is_earlier = found.start and began and began < found.start
        return not is_earlier, not trade.source.basis.simulated

    closed, held = found.trades[-out.room(MAX_LISTED) :], found.positions[: out.room(MAX_OPEN)]
    detailed, day = [*sorted(closed, key=matters)[-out.room(MAX_DETAILED) :], *held], None
    if closed:
        is_cut = found.has_more or len(found.trades) > len(closed)
        cut = f", only the latest {len(closed)}" if is_cut else ""
        times = (it.closed_at.astimezone(out.zone) for it in closed if it.closed_at)
        yield f"Closed{cut}, in {' and then '.join(dict.fromkeys(f'{it:%Z}' for it in times))}:"
    for index, trade in enumerate((*closed, *held), len(found.trades) - len(closed) + 1):
        if held and trade is held[0]:
            more = len(found.positions) - len(held)
            if closed:
                yield ""
            yield f"Still open{f' (and {more:,} more; ask for one account)' if more else ''}:"
        elif trade.closed_at and found.first < found.last and trade.day != day:
            yield f"Trading day {dated(day := trade.day)}:"
        its = _writer(found, trade, index, out)
        yield f"- {_trade(found, trade, its)}"
        if trade.copies:
            yield f"  - {_copies(found, trade, index, out)}"
        if trade.details and any(trade is it for it in detailed):
            watch = trade.details.watch
            is_past = trade.details.lacks_orders and watch and watch.knows_orders
            orders = _orders(trade, watch, found.has_journal, its)
            yield joined(" ", f"  - {orders}", is_past and "Its present orders are unknown.")
            yield f"  - {_on_chart(trade, trade.details, its)}"
    if closed or held:
        yield ""
    charted = [it.details.chart for it in detailed if it.details and it.details.chart]
    if any(it.gained for it in charted):
        yield (
            "For and against are points from the average entry, and money at the largest size"
            " before fees. A range is as close as the bars can tell."
        )
    if any(it.copies for it in (*closed, *held)):
        yield "A copy's fills are in points against the line above. Which one leads is not known."
    if len(found.trades) > MAX_DETAILED:
        yield "For other trades or their details, narrow start and end, or name an account."


def dated(day: date) -> str:
    return f"{day:%a} {day}"


def _writer(found: TradesFound, trade: Trade, index: int, out: Writer) -> Writer:
    name = found.accounts[trade.account].name
    out = out.of(trade.source).about(account=name, symbol=trade.symbol, currency=trade.currency)
    if trade.closed_at:
        out = out.about(day=trade.day)
    return out.item(
        index, str(index), times=[trade.opened_at, trade.closed_at], sides=[side_of(trade.quantity)]
    )


def _clock(at: datetime, trade: Trade, out: Writer) -> str:
    """With its date only where that is not the trade's own day."""
    local = at.astimezone(out.zone)
    return f"{local:%H:%M:%S}" if local.date() == trade.day else f"{local:%m-%d %H:%M:%S}"


def _name(found: TradesFound, trade: Trade) -> str:
    label = found.accounts[trade.account].label
    return f"{label} (practice)" if trade.source.basis.simulated else label


def _trade(found: TradesFound, trade: Trade, out: Writer) -> str:
    out.record(figures.TRIP_SIZE, trade.quantity)
    out.record(figures.TRIP_START, trade.opened_at)
    size = f"{side_of(trade.quantity)} {number(abs(trade.quantity))} {plain(trade.symbol)}"
    if trade.most_held and trade.most_held < abs(trade.quantity):
        out.record(figures.TRIP_MOST_HELD, math.copysign(trade.most_held, trade.quantity))
        size += f" (at most {number(trade.most_held)} at once)"
    opened = trade.opened_at and _clock(trade.opened_at, trade, out)
    line = f"{_name(found, trade)} {size}, in {out.show(figures.TRIP_ENTRY, trade.entry_price)}"
    if not trade.closed_at:
        return joined(", ", line, opened and f"since {opened}") + out.doubt(trade.source.basis)
    out.record(figures.TRIP_END, trade.closed_at)
    return (
        f"{f'{opened} to' if opened else 'Closed'} {_clock(trade.closed_at, trade, out)} {line},"
        f" out {out.show(figures.TRIP_EXIT, trade.exit_price)},"
        f" {out.show(figures.TRIP_PNL, trade.pnl)}"
        f"{' (closed after the range, so in no total)' if trade.is_outside else ''}"
    )


def _copies(found: TradesFound, trade: Trade, index: int, out: Writer) -> str:
    def better(copy: Trade) -> float:
        return (copy.entry_better or 0) + (copy.exit_better or 0)

    kinds: dict[str, list[Trade]] = {}
    for copy in sorted(trade.copies, key=better):
        its = _writer(found, copy, index, out)
        its.record(figures.TRIP_SIZE, copy.quantity)
        its.record(figures.TRIP_ENTRY, copy.entry_price)
        its.record(figures.TRIP_EXIT, copy.exit_price)
        gaps = [_gap("entry", ENTRY_GAP, copy.entry_better, its)]
        if copy.closed_at:
            gaps.append(_gap("exit", EXIT_GAP, copy.exit_better, its))
            if copy.entry_better == copy.exit_better == 0:
                gaps = ["same prices"]
            gaps.append(its.show(figures.TRIP_PNL, copy.pnl))
        is_alike = (copy.quantity, copy.symbol) == (trade.quantity, trade.symbol)
        size = not is_alike and f"{number(abs(copy.quantity))} {plain(copy.symbol)}"
        is_practice = copy.source.basis.simulated and "practice"
        kinds.setdefault(joined(", ", is_practice, size, *gaps), []).append(copy)
    parts = []
    for words, same in kinds.items():
        others = len(same) > 1 and f"and {len(same) - 1:,} more, each"
        parts.append(joined(" ", found.accounts[same[0].account].label, others, words))
    if len(parts) > MAX_COPY_KINDS:
        between = sum(map(len, list(kinds.values())[1:-1]))
        parts = [f"worst {parts[0]}", f"best {parts[-1]}", f"{between:,} between them"]
    return f"{'Copies' if len(trade.copies) > 1 else 'Copy'}: {'; '.join(parts)}"


def _gap(word: str, figure: Figure, better: float | None, out: Writer) -> str:
    if not better:
        return f"{word} not comparable" if better is None else f"same {word}"
    return f"{word} {out.show(figure, abs(better))} {'better' if better > 0 else 'worse'}"


def _orders(trade: Trade, watch: Watch | None, has_journal: bool, out: Writer) -> str:
    if watch is None:
        return "Stop never seen: the position was not watched while open."
    if not (watch.knows_orders or watch.stops or watch.targets):
        return "Stop never seen: its orders were unknown, so it may have had one."
    stop = "No stop order was working while it was watched"
    if watch.stops:
        stop = f"Stop {_moves(STOP, watch.stops, watch.since, trade, out)}"
    elif not watch.knows_orders:
        stop = "Stop never seen: an order may have been one"
    target = watch.targets and f"Target {_moves(TARGET, watch.targets, watch.since, trade, out)}"
    if not has_journal:
        return f"{joined('. ', stop, target)}. That is now; earlier orders are not known."
    is_late = not trade.opened_at or watch.since - trade.opened_at > FILLING
    is_short = trade.closed_at and trade.closed_at - watch.until > UNWATCHED
    watched = joined(
        " ",
        is_late and f"from {_clock(watch.since, trade, out)}",
        is_short and f"until {_clock(watch.until, trade, out)}",
    )
    return joined(". ", stop, target, watched and f"Watched only {watched}") + "."


def _moves(figure: Figure, seen: Sightings, since: datetime, trade: Trade, out: Writer) -> str:
    first, last = seen.first, seen.last
    words = _prices(figure, first, out)
    nearest = first.orders[0][0]
    if figure is STOP and nearest is not None and trade.entry_price is not None:
        gap = points(nearest, trade.entry_price)
        side = "above" if gap > 0 else "below"
        words += f" ({out.show(STOP_POINTS, abs(gap))} {side} entry)" if gap else " (at entry)"
    if first.at - since > FILLING:
        words += f" first seen {_clock(first.at, trade, out)}"
    if (moved := _prices(figure, last, out)) != _prices(figure, first, out):
        words += f", last moved to {moved} at {_clock(last.at, trade, out)}"
    if seen.gone_at and not (trade.closed_at and trade.closed_at - seen.gone_at <= FILLING):
        words += f", none from {_clock(seen.gone_at, trade, out)}"
    return words


def _prices(figure: Figure, seen: Sighting, out: Writer) -> str:
    if len(seen.orders) == 1 and seen.orders[0][1] == seen.held:
        return out.show(figure, seen.orders[0][0])
    parts = (f"{out.show(figure, at)} for {number(size)}" for at, size in seen.orders)
    return f"{' and '.join(parts)} of {number(seen.held)}"


def _on_chart(trade: Trade, details: Details, out: Writer) -> str:
    if (chart := details.chart) is None:
        return f"Its move and delta at entry are unknown: {details.why_not}."
    basis, parts = chart.source.basis, []
    worth = details.point_value and details.point_value * (trade.most_held or abs(trade.quantity))
    for word, reach, in_points, in_money in (
        ("For", chart.gained, FOR, FOR_MONEY),
        ("against", chart.lost, AGAINST, AGAINST_MONEY),
    ):
        if reach:
            amount = worth and f"({_reach(in_money, reach, worth, basis, out)})"
            parts.append(joined(" ", word, _reach(in_points, reach, 1, basis, out), amount))
    until = chart.until and f"up to {_clock(chart.until, trade, out)}"
    lacking = "its entry price" if trade.entry_price is None else "bars of that time"
    move = joined(", ", *parts, until) if parts else f"Its move is unknown without {lacking}"
    delta = _delta(chart.delta, trade, basis, out) if chart.delta else "Delta is not known"
    if chart.symbol == trade.symbol and not basis.simulated and not basis.is_approximate:
        return f"{move}. {delta}{out.doubt(basis)}."
    doubt = ", which may be another expiry" if basis.is_approximate else ""
    return (
        f"{move}. {delta}. From the {'simulated ' if basis.simulated else ''}{plain(chart.symbol)}"
        f" chart{doubt}{out.doubt(basis)}."
    )


def _charted(figure: Figure, value: float, basis: Basis, out: Writer) -> str:
    out.record(figure, value, basis)
    return out.text(figure, value)


def _reach(figure: Figure, reach: Reach, worth: float, basis: Basis, out: Writer) -> str:
    def shown(distance: float, bound: int) -> str:
        value = round(distance * worth, 8 if worth == 1 else 2)
        return _charted(figure, value, basis, out.about(bound=bound))

    if reach.most is None:
        return f"at least {shown(reach.least, 1)}"
    if reach.most == reach.least:
        return shown(reach.least, 0)
    return f"{shown(reach.least, 1)} to {shown(reach.most, -1)}"


def _delta(delta: Delta, trade: Trade, basis: Basis, out: Writer) -> str:
    def told(figure: Figure, value: float, at: datetime) -> str:
        return f"{_charted(figure, value, basis, out)} at {_clock(at, trade, out)}"

    title = f"Cumulative delta (counted from {_clock(delta.since, trade, out)[:-3]}) at entry"
    if delta.end is None:
        return f"{title}: {told(ENTRY_DELTA, delta.before, delta.start)}"
    ends = told(BAR_END_DELTA, delta.before, delta.start)
    if delta.after is not None:
        ends += f" and {told(BAR_END_DELTA, delta.after, delta.end)}"
    return f"{title} is unknown, and may be well above or below the {ends}"
