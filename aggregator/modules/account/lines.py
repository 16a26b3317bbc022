"""One account in detail: its day, its limits, its positions with their orders, and its trades."""

import math
from collections.abc import Iterator
from typing import Literal

from aggregator.markets.venues import is_the_stock
from aggregator.modules.account import figures
from aggregator.modules.account.exposure import Cover, Exposure, side_of, total
from aggregator.modules.account.limit_lines import limit_lines
from aggregator.modules.account.marks import Mark
from aggregator.modules.account.risk import Run, Standing, run_of
from aggregator.modules.account.said_once import Said
from aggregator.modules.account.state import Account, EndedDay, Order, RoundTrip
from aggregator.modules.basis import Basis, combined
from aggregator.modules.section import cut, first_names, joined, known
from aggregator.modules.writer import Writer
from aggregator.text import number, plain, price

MAX_POSITIONS = 8
MAX_ORDERS = 16
MAX_COVERS = 4
MAX_TRIPS = 8
MAX_SYMBOLS_NAMED = 24
SYMBOL_LENGTH = 40

Trades = Literal["listed", "summed", "none"]

_KINDS = {"stop_limit": "(a stop limit, which may not fill)", "other": "(of no stated type)"}
_CHANGING = "a change is pending, so it may not stand as it is"


def account_lines(
    account: Account, now: Standing, said: Said, out: Writer, trades: Trades
) -> Iterator[str]:
    included = " (open P&L included)" if account.balance_has_open_pnl else ""
    yield f"- Balance: {out.show(figures.BALANCE, account.balance)}{included}"
    if account.trading_day and not said.trading_day:
        line = f"- Trading day: {out.show(figures.TRADING_DAY, account.trading_day)}"
        if not now.is_current:
            line += " (not the current trading day: the day's figures are for that date)"
        yield line
    day_pnl = out.show(figures.DAY_PNL, account.day_pnl, now.day_basis)
    if now.loss_from_close:
        day_pnl += " (a position carried into this day counts its whole move from entry)"
    yield f"- Day P&L{'' if said.terms else ' (realised, net of fees unless noted)'}: {day_pnl}"
    if ended := ended_day(account):
        its, basis = out.item("", str(ended.trading_day)), of_an_ended_day(out)
        results = known(
            ("P&L", its.show(figures.ENDED_PNL, ended.pnl, basis)),
            ("trades", its.show(figures.ENDED_TRADES, ended.trades, basis)),
            ("win rate", its.show(figures.ENDED_WIN_RATE, ended.win_rate, basis)),
        )
        yield f"- The day that ended, {ended.trading_day} (in no figure of today): {results}"
    if now.is_current and (both := total([account.day_pnl, now.open_pnl])) is not None:
        shown = out.show(figures.DAY_AND_OPEN, both, combined(now.day_basis, now.open_basis))
        if now.exposures and not out.is_brief:
            yield f"- Day P&L plus open P&L: {shown}"
    yield from limit_lines(account, now, said, out)
    if trades != "none":
        yield from _trades(account, said, out, trades == "listed")
    if account.positions is not None:
        out.record(figures.POSITIONS, len(account.positions))
    yield from _positions(now, out)
    if account.orders and not out.room(0) and _are_all_given(account.orders, now):
        yield f"- Working orders ({len(account.orders):,}): only those above"
    elif account.orders is not None:
        yield from _orders(account.orders, out)
    if now.exposures and now.other_orders:
        yield (
            f"- {now.other_orders:,} of those orders could open, enlarge or reverse a position."
            " No risk figure counts that."
        )


def ended_day(account: Account) -> EndedDay | None:
    has_traded = account.day_trades or account.trades or account.day_pnl
    return None if has_traded else account.ended_day


def of_an_ended_day(out: Writer) -> Basis:
    return Basis(out.clock.at, has_ended=True)


def _trades(account: Account, said: Said, out: Writer, is_listed: bool) -> Iterator[str]:
    counted = (
        f"{out.show(figures.COUNTED_TRADES, account.day_trades)};"
        f" win rate: {out.show(figures.COUNTED_WIN_RATE, account.win_rate)}"
    )
    if not account.trades:
        if account.trades is not None:
            out.record(figures.TRIPS, 0)
            if account.day_trades:
                counted += " (partial exits; none is flat to flat yet)"
        yield f"- Trades: {counted}"
        return
    run = run_of(account.trades)
    count = len(run.trips)
    start = (
        f"- Trades, flat to flat: {out.show(figures.TRIPS, count)}"
        f" ({out.show(figures.WINS, run.wins)} won, {out.show(figures.LOSSES, run.losses)} lost"
    )
    if out.is_brief:
        yield f"{start}); {_streak(run.streak, out)}"
        return
    yield (
        f"{start}; win rate {out.show(figures.WIN_RATE, run.wins / count)}),"
        f" together {out.show(figures.TRIPS_PNL, run.pnl)}; {_peak(run, out)};"
        f" {_streak(run.streak, out)}"
    )
    if account.positions and run.pnl != account.day_pnl and not said.terms:
        yield "  - Day P&L can also hold costs and partial exits of open positions."
    if is_listed:
        room = out.room(MAX_TRIPS)
        if count > room:
            yield f"  - The latest {cut(room, count)}:"
        for index, trip in list(enumerate(run.trips, 1))[-room:]:
            yield f"  - {_trip(index, trip, out)}"
    if account.day_trades not in (None, count):
        yield f"- The source counts each partial exit as a trade: {counted}"


def _peak(run: Run, out: Writer) -> str:
    if run.peak_trip is None:
        return "never above 0"
    words = f"peak {out.show(figures.PEAK, run.peak)} at {out.time(run.peak_trip.closed_at)}"
    if run.pnl is not None and (given_back := total([run.peak, -run.pnl])):
        words += f", {out.show(figures.GIVEN_BACK, given_back)} given back since, on closed trades"
    return words


def _streak(streak: int, out: Writer) -> str:
    out.record(figures.STREAK, streak)
    if not streak:
        return "the last broke even"
    words = ("win", "wins") if streak > 0 else ("loss", "losses")
    return f"current streak: {abs(streak):,} {words[abs(streak) > 1]}"


def _trip(index: int, trip: RoundTrip, out: Writer) -> str:
    side = side_of(trip.quantity)
    times = [trip.opened_at, trip.closed_at]
    out = out.about(symbol=trip.symbol).item(index, str(index), times=times, sides=[side])
    out.record(figures.TRIP_SIZE, trip.quantity)
    size = f"{number(abs(trip.quantity))} {plain(trip.symbol)}"
    if trip.most_held and trip.most_held < abs(trip.quantity):
        out.record(figures.TRIP_MOST_HELD, math.copysign(trip.most_held, trip.quantity))
        size = (
            f"{plain(trip.symbol)}, at most {number(trip.most_held)} held at once"
            f" ({number(abs(trip.quantity))} entered in all)"
        )
    opened = f"{out.show(figures.TRIP_START, trip.opened_at)} to" if trip.opened_at else "Closed"
    return (
        f"{opened} {out.show(figures.TRIP_END, trip.closed_at)}:"
        f" {side} {size},"
        f" in {out.show(figures.TRIP_ENTRY, trip.entry_price)},"
        f" out {out.show(figures.TRIP_EXIT, trip.exit_price)},"
        f" {out.show(figures.TRIP_PNL, trip.pnl)}"
    )


def _positions(now: Standing, out: Writer) -> Iterator[str]:
    open_pnl = out.show(figures.OPEN_PNL, now.open_pnl, now.open_basis)
    if not now.exposures:
        yield f"- Open positions: {'unknown' if now.exposures is None else 'none (flat)'}"
        return
    held = sorted(now.exposures, key=lambda each: (each.pnl is None, -abs(each.pnl or 0)))
    room, summed = out.room(MAX_POSITIONS), ""
    if len(held) > 1 and now.open_pnl is not None:
        summed = f" (total of all {len(held):,}: {open_pnl})"
    yield f"- Open positions ({cut(len(held[:room]), len(held))}), with unrealised P&L{summed}:"
    yield from (f"  - {_position(each, out)}" for each in held[:room])
    if rest := [plain(each.position.symbol) for each in held[room:]]:
        yield f"  - Not shown: {first_names(rest, MAX_SYMBOLS_NAMED)}"
    stopped = total([each.stopped_pnl() for each in held])
    shown = out.show(figures.STOPPED, stopped)
    if len(held) > 1 and stopped is not None:
        yield f"- If every stop fills at its price: {shown} from entry"


def _position(each: Exposure, out: Writer) -> str:
    position = each.position
    side = side_of(position.quantity)
    out = out.about(symbol=position.symbol).item(position.symbol, sides=[side])
    out.record(figures.SIDE, side)
    out.record(figures.SIZE, position.quantity)
    out.record(figures.OPENED, position.opened_at)
    out.record(figures.PROTECTION, each.protection())
    line = f"{side.title()} {out.text(figures.SIZE, abs(position.quantity))}"
    line += f" {out.text(figures.CONTRACT, position.symbol, SYMBOL_LENGTH)}"
    if position.avg_price is not None:
        line += f" avg {out.show(figures.AVERAGE, position.avg_price)}"
    line += f", P&L {out.show(figures.POSITION_PNL, each.pnl, each.basis)}"
    if isinstance(mark := each.mark, Mark):
        doubt = ", which may be another expiry" if mark.basis.is_approximate else ""
        line += (
            f" (at {price(mark.price)}, of {out.time(mark.basis.as_of, seconds=True)}, from the"
            f" {'simulated ' if mark.basis.simulated else ''}{plain(mark.symbol)} chart{doubt})"
        )
    elif each.pnl is None:
        line += f" (none from its source, and {mark})"
    if each.expired_at:
        line += (
            f". EXPIRED at {out.time(each.expired_at)}: it no longer trades, and its settlement is"
            " in no figure here"
        )
    if not position.point_value and is_the_stock(position.symbol, position.avg_price) is not False:
        line += ". A stock and a future share this name, and its source does not say which it is"
    line += f". {_cover(each, out)}"
    if each.point_value and not out.is_brief:
        line += f" One point is {out.show(figures.POINT_VALUE, each.point_value)} a contract."
    return line


def _cover(each: Exposure, out: Writer) -> str:
    if each.stops is None or each.targets is None:
        return "Its orders are unknown, so whether it has a stop or a target is too."
    stops, uncovered = _covers(each, each.stops, "stop", out), each.uncovered(each.stops)
    if each.stops and uncovered:
        out.record(figures.UNCOVERED, uncovered)
    if (stopped := each.covered_pnl()) is not None and not out.is_brief:
        shown = out.show(figures.PART_AT_STOP if uncovered else figures.AT_STOP, stopped)
        if stopped < 0:
            stops += f": {out.text(figures.AT_RISK, -stopped)} at risk from entry"
        else:
            stops += f": locks in {shown} from entry"
        if (here := each.risk_from_here()) is not None:
            stops += f", {out.show(figures.RISK, here, each.basis)} from here"
        if uncovered:
            stops += ", on the covered part alone"
    targets = _covers(each, each.targets, "target", out)
    aim = total([cover.pnl for cover in each.targets])
    if each.targets and aim is not None and not out.is_brief:
        targets += f": {out.show(figures.AT_TARGET, aim)} from entry"
    if kind := each.passed:
        targets += (
            f". The price is past a {kind}, so it may have filled and this position be out of date"
        )
    if each.unsure:
        prices = first_names(
            ["no stated price" if it.price is None else price(it.price) for it in each.unsure],
            MAX_COVERS,
        )
        targets += f". An order at {prices} may be a stop or a target, and is counted as neither"
    return f"{stops}. {targets}."


def _covers(each: Exposure, covers: list[Cover], word: str, out: Writer) -> str:
    if not covers:
        return f"No {word} order"
    at, size = figures.STOP_PRICE, figures.STOP_SIZE
    if word == "target":
        at, size = figures.TARGET_PRICE, figures.TARGET_SIZE
    words = ", ".join(
        joined(
            " ",
            f"{out.text(at, cover.price)} for {out.text(size, cover.quantity)}",
            _KINDS.get(cover.order.type),
            cover.order.is_changing and f"({_CHANGING})",
        )
        for cover in covers[:MAX_COVERS]
    )
    if len(covers) > MAX_COVERS:
        words += f" and {len(covers) - MAX_COVERS:,} more"
    if uncovered := each.uncovered(covers):
        words += f" (no {word} for {out.text(figures.UNCOVERED, uncovered)})"
    return f"{word.title()} {words}"


def _are_all_given(orders: tuple[Order, ...], now: Standing) -> bool:
    """Whether the positions' lines say all that there is to say of every order."""
    if not now.exposures or len(now.exposures) > MAX_POSITIONS:
        return False
    whole = [
        cover
        for each in now.exposures
        for covers in (each.stops, each.targets)
        for cover in (covers or [])[:MAX_COVERS]
        if cover.quantity == cover.order.quantity
        and cover.order.type in ("stop", "limit")
        and None in (cover.order.price, cover.order.stop_price)
    ]
    return len(whole) == len(orders)


def _orders(orders: tuple[Order, ...], out: Writer) -> Iterator[str]:
    out.record(figures.ORDERS, len(orders))
    shown = orders[: out.room(MAX_ORDERS)]
    yield (
        f"- Working orders ({cut(len(shown), len(orders))}):"
        if orders
        else "- Working orders: none"
    )
    for index, order in enumerate(shown, 1):
        side, kind = order.side.title(), order.type.replace("_", " ")
        its = out.about(symbol=order.symbol).item(index, side, sides=[order.side])
        its.record(
            figures.ORDER_KIND, joined(", ", f"{order.side} {kind}", order.is_waiting and "waiting")
        )
        trigger = "trigger" if order.type == "other" else "stop"
        symbol = out.text(figures.ORDER_CONTRACT, order.symbol, SYMBOL_LENGTH)
        has_no_price = order.price is None and order.stop_price is None
        yield joined(
            ", ",
            f"  - {side} {its.show(figures.ORDER_SIZE, order.quantity)} {symbol}",
            (order.type in ("market", "other") or has_no_price) and f"{kind} order",
            order.stop_price is not None
            and f"{trigger} {its.show(figures.ORDER_STOP, order.stop_price)}",
            order.price is not None and f"limit {its.show(figures.ORDER_LIMIT, order.price)}",
            order.is_waiting and "inactive until another order fills",
            order.is_changing and _CHANGING,
        )
