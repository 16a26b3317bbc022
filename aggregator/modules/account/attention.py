"""What needs attention in the accounts. These are facts, and never advice."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

from msgspec import structs

from aggregator.markets.contracts import contract
from aggregator.markets.hours import DAY, next_cme_open
from aggregator.markets.likeness import full_size, is_micro
from aggregator.markets.venues import held_in
from aggregator.modules.account import figures, kinds
from aggregator.modules.account.copies import copy_groups
from aggregator.modules.account.exposure import Exposure, in_words, open_positions, side_of
from aggregator.modules.account.leftover_orders import leftovers
from aggregator.modules.account.limit_attention import Found, limits
from aggregator.modules.account.marks import Mark, lost_mark
from aggregator.modules.account.risk import Standing
from aggregator.modules.account.said_once import listing
from aggregator.modules.account.state import Account, Position
from aggregator.modules.attention import Concern
from aggregator.modules.basis import CONDITIONS
from aggregator.modules.calendar import Calendar, Release, releases_after
from aggregator.modules.chart import Chart
from aggregator.modules.section import first_names, joined, named
from aggregator.modules.writer import Entry, Writer
from aggregator.text import number, plain

SOON = timedelta(minutes=10)
MICROS = 10  # count as one contract
MAX_RELEASES_NAMED = 3
TITLE_LENGTH = 60


def attention(entries: Sequence[Entry[Account]], out: Writer) -> Iterator[Concern]:
    listed = list(listing(entries, out))
    has_real = any(not entry.state.simulated for entry in entries)
    groups = copy_groups(it.entry for it in listed) if len(entries) > 1 else []
    group_of = {entry: group for group in groups for entry in group.members}
    is_in_market = any(it.state.positions or it.state.orders for it in entries)
    releases = _releases_soon(out) if is_in_market else []
    for _, entry, account, now, its in listed:
        name = _name(entry)
        group = group_of.get(entry)
        first = (group.members[0] if group else entry).topic
        money_counts = not (account.simulated and has_real)
        if money_counts:
            for it, alike in _about_money(entry, now, its):
                yield Concern(
                    it.kind, entry, it.text, about=it.about, name=name, line=f"{first}/{alike}",
                    order=it.order,
                )  # fmt: skip
            yield from _before_releases(entry, now, releases, its)
            yield from _lost_positions(entry, its)
        odd = group.out_of_step if group else None
        if odd and (now.is_current or now.exposures or odd.in_position):
            text = f"OUT OF STEP with {_name(odd.other)}, which it copied: {odd.how}."
            yield Concern(kinds.OUT_OF_STEP, entry, text, name=name, line=first)
        yield from _sources(entry, now, money_counts, its)


def _name(entry: Entry[Account]) -> str:
    return named(entry.state.name, entry.key) or "The account"


def _about_money(entry: Entry[Account], now: Standing, out: Writer) -> Iterator[tuple[Found, str]]:
    """Each with what it has in common with its copies', which may hold micros."""
    account = entry.state
    for found in (*limits(account, now, out), *_rules(account, now, out)):
        yield found, found.about
    for each in now.exposures or ():
        for found in _protection(each, out):
            yield found, full_size(each.position.symbol)
    left: dict[str, list[str]] = {}
    fits: dict[str, datetime] = {}
    for order, trip in leftovers(entry, now, out):
        words = joined(
            " ",
            f"{order.side.title()} {number(order.quantity)} {plain(order.symbol)}",
            order.stop_price is not None
            and f"stop {out.text(figures.ORDER_STOP, order.stop_price)}",
            order.price is not None and f"limit {out.text(figures.ORDER_LIMIT, order.price)}",
        )
        left.setdefault(order.symbol, []).append(words)
        if trip:
            fits[order.symbol] = trip.closed_at
    for symbol, orders in left.items():
        text = f"Still working after its position closed: {first_names(orders, 4)}."
        if symbol in fits:
            text = (
                f"Still working, with no position: {first_names(orders, 4)}. That fits the stop or"
                f" target of the trade closed at {out.time(fits[symbol])}, but may be a new entry."
            )
        yield Found(kinds.LEFTOVER_ORDER, contract(symbol), text), full_size(symbol)


def _held(position: Position) -> str:
    words = in_words(position)
    return words[0].upper() + words[1:]


def _protection(each: Exposure, out: Writer) -> Iterator[Found]:
    if each.stops is None:  # unknown orders are not "no stop"
        return
    position = each.position
    about = f"{contract(position.symbol)}/{side_of(position.quantity)}"
    out = out.about(symbol=position.symbol).item(position.symbol)
    if (uncovered := each.uncovered(each.stops + (each.unsure or []))) > 0:
        kind, words = kinds.NO_STOP, "has no stop"
        if each.unsure:
            kind, words = kinds.PART_UNCOVERED, "has no stop for at least part of its size"
        elif each.stops:
            kind = kinds.PART_UNCOVERED
            words = f"has no stop for {out.text(figures.UNCOVERED, uncovered)} of them"
        if each.pnl is not None:
            words += f"; P&L {out.show(figures.POSITION_PNL, each.pnl, each.basis)}"
        yield Found(kind, about, f"{_held(position)} {words}.")
    if role := each.passed:
        covers = each.stops if role == "stop" else each.targets or []
        at = out.text(figures.STOP_PRICE, covers[0].price)  # the first to fill
        doubt = out.doubt(each.basis)
        if each.basis and each.basis.is_approximate:
            doubt += ", by a chart that may be of another expiry,"
        yield Found(
            kinds.THROUGH_STOP if role == "stop" else kinds.THROUGH_TARGET,
            about,
            f"{_held(position)}: the price{doubt} is past its {role} at {at}, which still shows as"
            " working. It may have filled.",
        )


def _rules(account: Account, now: Standing, out: Writer) -> Iterator[Found]:
    positions = [each.position for each in now.exposures or ()]
    if positions and account.max_contracts:
        futures = [it for it in positions if not _is_a_stock(it)]
        sizes = [abs(it.quantity) / (MICROS if is_micro(it.symbol) else 1) for it in futures]
        if (held := round(sum(sizes), 9)) > account.max_contracts:
            micros = (
                ", with ten micros as one" if any(is_micro(it.symbol) for it in futures) else ""
            )
            text = (
                f"It holds {out.show(figures.CONTRACTS_HELD, held)} contracts{micros}. The most"
                f" allowed is {out.show(figures.MAX_CONTRACTS, account.max_contracts)}."
            )
            yield Found(kinds.OVER_MAX_CONTRACTS, "", text, account.max_contracts - held)
    if positions and account.flat_by:
        for days in (-1, 0, 1):
            due = datetime.combine(out.today + DAY * days, account.flat_by, out.zone)
            # It stays said after that time, until the next session opens.
            begins, ends = due.timestamp() - SOON.total_seconds(), next_cme_open(due).timestamp()
            if out.has_passed(begins) and not out.has_passed(ends):
                out.record(figures.FLAT_BY, due)
                held_now = first_names([_held(it) for it in positions], 3)
                text = f"It is to be flat by {out.time_and_distance(due)}, and holds {held_now}."
                yield Found(kinds.FLAT_BY, "", text)
                return


def _is_a_stock(position: Position) -> bool:
    market = held_in(position.symbol, position.avg_price, position.point_value)
    return market is not None and market.is_of_stocks


def _releases_soon(out: Writer) -> list[Release]:
    coming = out.read(Calendar, releases_after, out.clock.wall)
    lead_s = SOON.total_seconds()
    soon = list(takewhile(lambda it: out.has_passed(it.event.at.timestamp() - lead_s), coming))
    if soon:
        out.expire_at(soon[0].event.at.timestamp())
    return soon


def _before_releases(
    entry: Entry[Account], now: Standing, releases: list[Release], out: Writer
) -> Iterator[Concern]:
    """One line for each time of release, with every account that it finds in the market."""
    if not (
        releases and (now.exposures or any(not it.is_waiting for it in entry.state.orders or ()))
    ):
        return
    by_time: dict[float, list[Release]] = {}
    for it in releases:
        if it.basis.can_inform(entry.basis):
            by_time.setdefault(it.event.at.timestamp(), []).append(it)
    for wall, together in by_time.items():
        titles = [
            plain(joined(" ", it.event.currency, it.event.title), TITLE_LENGTH) for it in together
        ]
        doubted = next((it.basis for it in together if it.basis.condition != "fresh"), None)
        text = (
            f"{'A position is open' if now.exposures else 'An order is working'}, with a"
            f" high-impact release at {out.time_and_distance(together[0].event.at)}:"
            f" {first_names(titles, MAX_RELEASES_NAMED)}"
            f"{f', by the calendar{out.doubt(doubted)}' if doubted else ''}."
        )
        at = f"{wall:.0f}"
        yield Concern(
            kinds.RELEASE_SOON, entry, text, about=at, name=_name(entry), line=at,
            order=wall + (0 if now.exposures else 0.5),
        )  # fmt: skip


def _sources(
    entry: Entry[Account], now: Standing, money_counts: bool, out: Writer
) -> Iterator[Concern]:
    """One line for each source, since one feed's accounts fail together."""
    account, texts = entry.state, dict[str, str]()
    for each in now.exposures or ():
        position, found = each.position, {}
        if entry.basis.condition != "fresh":
            found["account"] = f"Its own figures are not fresh. They show {_held(position)}."
        elif each.basis and each.basis.condition != "fresh":
            found["pnl"] = f"Its source's open P&L{out.doubt(each.basis)} values {_held(position)}."
        if each.point_value and position.avg_price is not None and not isinstance(each.mark, Mark):
            pnl_at = account.pnl_as_of or entry.basis.as_of
            if lost := out.read(Chart, lost_mark, position, entry.basis, pnl_at):
                found[f"chart/{contract(lost.symbol)}"] = (
                    f"{_held(position)} depends on the {plain(lost.symbol)} chart for its price,"
                    f" and that is not fresh: {CONDITIONS[lost.basis.condition]}; as of"
                    f" {out.time(lost.basis.as_of)}."
                )
        if money_counts and not found:
            found = _lacking(account, now, each)
        if found and not each.expired_at and _is_trading(position, out):
            texts = found | texts
    for source, text in texts.items():
        yield Concern(
            kinds.SOURCE_NOT_FRESH, entry, text, about=source, name=_name(entry), line=source
        )


def _lost_positions(entry: Entry[Account], out: Writer) -> Iterator[Concern]:
    """Every other item of a position ends when it becomes unknown, as if it had been closed."""
    account = entry.state
    if account.positions is not None:
        out.keep(entry, "positions", partial(_with_last_positions, account))
    elif held := [_held(it) for it in account.last_positions or () if _is_trading(it, out)]:
        text = f"Its positions are now unknown. It last showed {first_names(held, 3)}."
        yield Concern(kinds.SOURCE_NOT_FRESH, entry, text, about="positions", name=_name(entry))


def _with_last_positions(last: Account, account: Account) -> Account:
    is_same = (account.name, account.simulated) == (last.name, last.simulated)
    if account.positions is not None or not is_same:
        return account
    return structs.replace(account, last_positions=tuple(open_positions(last)) or None)


def _lacking(account: Account, now: Standing, each: Exposure) -> dict[str, str]:
    """By source: what is missing, where no limit's warning could follow this position."""
    unknown = {}  # each room that is unknown, with what the account itself lacks for it
    if account.daily_loss_limit is not None and now.loss.now.amount is None:
        unknown["daily loss limit"] = "today's P&L" if now.closed_loss_room is None else ""
    if account.drawdown_floor is None and account.drawdown_trails:
        unknown["drawdown floor"] = "a drawdown_floor to start from"
    elif account.drawdown_floor is not None and now.floor.now.amount is None:
        unknown["drawdown floor"] = "the balance" if account.balance is None else ""
    if not unknown:
        return {}
    found, held = {}, _held(each.position)
    if lacks := {limit: what for limit, what in unknown.items() if what}:
        found["figures"] = (
            f"It holds {held}, and the room to its {' and '.join(lacks)} is unknown without"
            f" {' and '.join(lacks.values())}."
        )
    rest = [it for it in unknown if it not in lacks]
    if rest and each.pnl is None and isinstance(each.mark, str):
        found[f"chart/{contract(each.position.symbol)}"] = (
            f"The room to its {' and '.join(rest)} is unknown: {held} has no open P&L, as"
            f" {each.mark}."
        )
    return found


def _is_trading(position: Position, out: Writer) -> bool:
    market = held_in(position.symbol, position.avg_price, position.point_value)
    if market is None:
        return True
    stretch = market.stretch(out.clock.at)
    out.expire_at(stretch.end.timestamp())
    return out.has_passed(stretch.opened.timestamp())
