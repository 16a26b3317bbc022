"""Puts a copy's trades under those of the account that it copies."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta

from msgspec import structs

from aggregator.markets.likeness import Likeness, full_size, likeness
from aggregator.modules.account.copies import WITHIN_S, copy_groups, is_same_trade
from aggregator.modules.account.state import Account
from aggregator.modules.trades.accounts import Traded
from aggregator.modules.trades.answer import Trade, points
from aggregator.modules.writer import Entry

_LAG = timedelta(seconds=WITHIN_S)


def families(accounts: Sequence[Traded], day: date, is_today: bool) -> Iterator[list[Traded]]:
    """Those that copied each other on a day, the first to fill first. Any other is alone."""
    entries = {}
    for its in accounts:
        if day in its.days:
            held = its.positions() if is_today else None
            state = Account(trades=tuple(its.days[day].counted()), positions=held)
            basis = its.basis(day)._replace(condition="fresh")  # only the past is compared
            entries[Entry(its.topic, its.key, state, basis, is_shared=its.is_shared)] = its
    found: dict[Entry[Account], list[Traded]] = {}
    for group in copy_groups(entries):
        first = group.out_of_step.other if group.out_of_step else group.members[0]
        family = found.setdefault(first, [entries[first]] if group.out_of_step else [])
        family += [entries[member] for member in sorted(group.members, key=_lead)]
    grouped = {its for family in found.values() for its in family}
    yield from found.values()
    yield from ([its] for its in accounts if its not in grouped)


def _lead(entry: Entry[Account]) -> tuple[bool, bool, float]:
    trades = entry.state.trades or ()
    return entry.is_shared, entry.basis.simulated, sum(it.closed_at.timestamp() for it in trades)


def with_copies(family: Sequence[list[Trade]], only_first: bool) -> list[Trade]:
    """From each account's trades, in the order that they closed, and its open positions."""
    lines: list[tuple[Trade, list[Trade]]] = []
    for place, trades in enumerate(family):
        closed = sorted((it for it in lines if it[0].closed_at), key=_closed_at)
        held = [it for it in lines if not it[0].closed_at]
        for trade in trades:
            near = held
            if at := trade.closed_at:
                start = bisect_left(closed, at - _LAG, key=_closed_at)
                near = closed[start : bisect_right(closed, at + _LAG, key=_closed_at)]
            for leader, copies in near:
                is_taken = copies and copies[-1].account == trade.account
                if not is_taken and _is_copy(trade, leader):
                    copies.append(_beside(trade, leader))
                    break
            else:
                if not (only_first and place):
                    lines.append((trade, []))
    return [structs.replace(trade, copies=tuple(copies)) for trade, copies in lines]


def _closed_at(line: tuple[Trade, list[Trade]]) -> datetime:
    assert line[0].closed_at is not None
    return line[0].closed_at


def _is_copy(trade: Trade, other: Trade) -> bool:
    if trade.closed_at:
        return is_same_trade(trade.trip(), other.trip())
    if trade.opened_at and other.opened_at and abs(trade.opened_at - other.opened_at) > _LAG:
        return False
    return (
        full_size(trade.symbol) == full_size(other.symbol) and trade.quantity * other.quantity > 0
    )


def _beside(copy: Trade, leader: Trade) -> Trade:
    """Another month's prices say nothing of a fill."""
    is_alike = likeness(copy.symbol, leader.symbol, None) is Likeness.SAME
    if not (is_alike or copy.symbol == leader.symbol):
        return copy

    def above(one: float | None, other: float | None) -> float | None:
        if one is None or other is None:
            return None
        return points(one, other) if copy.quantity > 0 else points(other, one)

    return structs.replace(
        copy,
        entry_better=above(leader.entry_price, copy.entry_price),
        exit_better=above(copy.exit_price, leader.exit_price),
    )
