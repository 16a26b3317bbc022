"""Which accounts copy each other, and which have fallen out of step.

Accounts are copies when their trades match in product (micros count), side and time, at one ratio
of size. The trades do not tell which of them leads.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from aggregator.markets.likeness import full_size, known_point_value
from aggregator.modules.account.exposure import all_in_words, open_positions
from aggregator.modules.account.state import Account, Position, RoundTrip
from aggregator.modules.writer import Entry

WITHIN_S = 5  # a copier's lag
LEAST_MATCHED = 2  # before any is called out of step, since one trade may match by chance
MOST_APART_S = 10  # between two states whose positions are held against each other


class OutOfStep(NamedTuple):
    other: Entry[Account]  # the first of the group that it was copying
    how: str  # such as "it is flat, and the other is long 2 ESH6"
    in_position: bool  # if not, only closed trades differ


class Group(NamedTuple):
    """Accounts in step with each other. All of them may be out of step with a larger group."""

    members: list[Entry[Account]]
    out_of_step: OutOfStep | None = None


class _Trades(NamedTuple):
    """Indexes into a day's trades, by the span of WITHIN_S in which they closed."""

    closed_in: dict[int, list[int]]
    closed_near: dict[int, list[int]]


class _Day(NamedTuple):
    entry: Entry[Account]
    trades: tuple[RoundTrip, ...]
    spans: _Trades
    held: dict[str, float] | None  # sizes by product


def copy_groups(entries: Iterable[Entry[Account]]) -> list[Group]:
    """Members keep the order given. An account that copies none, and never did, is in no group."""
    in_step: list[list[_Day]] = []
    for day in _days(entries):
        for days in in_step:
            if _is_in_step(day, days[0]):
                days.append(day)
                break
        else:
            in_step.append([day])
    # The few are out of step with the many, and one that missed a trade with one that has it.
    in_step.sort(key=lambda days: (-len(days), -len(days[0].trades), not days[0].held))
    groups: list[Group] = []
    leading: list[_Day] = []
    for days in in_step:
        found = next(filter(None, (_out_of_step(days[0], other) for other in leading)), None)
        if not found:
            leading.append(days[0])
        if found or len(days) > 1:
            groups.append(Group([day.entry for day in days], found))
    return groups


def identity(entry: Entry[Account]) -> object:
    """The same for an account that two feeds read."""
    return (entry.state.name or "").strip().casefold() or entry


def is_same_trade(one: RoundTrip, other: RoundTrip) -> bool:
    """In product, side and time, whatever their sizes."""
    if abs((one.closed_at - other.closed_at).total_seconds()) > WITHIN_S:
        return False
    return _began_alike(one, other)


def size_ratio(one: RoundTrip | Position, other: RoundTrip | Position) -> float:
    """By what a point is worth, so 10 MES are half of 2 ES."""
    return round(_size(one) / _size(other), 9)


@lru_cache(maxsize=1024)
def _contract(symbol: str) -> tuple[str, float]:
    value = known_point_value(symbol)
    return (full_size(symbol), value) if value else (symbol, 1.0)


def _size(it: RoundTrip | Position) -> float:
    return it.quantity * _contract(it.symbol)[1]


def _began_alike(one: RoundTrip | Position, other: RoundTrip | Position) -> bool:
    if _contract(one.symbol)[0] != _contract(other.symbol)[0] or one.quantity * other.quantity <= 0:
        return False
    if one.opened_at and other.opened_at:
        return abs((one.opened_at - other.opened_at).total_seconds()) <= WITHIN_S
    return True


def _days(entries: Iterable[Entry[Account]]) -> list[_Day]:
    """An account that two feeds read is no copy of itself."""
    days: dict[object, _Day] = {}
    for entry in entries:
        account = entry.state
        if account.trades is None or not (account.trades or account.positions):
            continue
        held: dict[str, float] = {}
        for position in open_positions(account):
            product = _contract(position.symbol)[0]
            held[product] = held.get(product, 0) + _size(position)
        index, is_known = _indexed(account.trades), account.positions is not None
        day = _Day(entry, account.trades, index, held if is_known else None)
        days.setdefault(identity(entry), day)
    return list(days.values())


@lru_cache(maxsize=256)  # P&L changes far more often than trades do
def _indexed(trades: tuple[RoundTrip, ...]) -> _Trades:
    index = _Trades({}, {})
    for place, trade in sorted(enumerate(trades), key=lambda pair: pair[1].closed_at):
        span = int(trade.closed_at.timestamp() // WITHIN_S)
        index.closed_in.setdefault(span, []).append(place)
        for near in (span - 1, span, span + 1):
            index.closed_near.setdefault(near, []).append(place)
    return index


def _matched(day: _Day, other: _Day) -> dict[int, int]:
    """For each trade that the other has too, its index there."""
    pairs: dict[int, int] = {}
    taken = set()
    for span in sorted(day.spans.closed_in.keys() & other.spans.closed_near.keys()):
        for mine in day.spans.closed_in[span]:
            for theirs in other.spans.closed_near[span]:
                if theirs not in taken and is_same_trade(day.trades[mine], other.trades[theirs]):
                    pairs[mine] = theirs
                    taken.add(theirs)
                    break
    return pairs


def _ratios(day: _Day, other: _Day, pairs: dict[int, int]) -> Counter[float]:
    return Counter(size_ratio(day.trades[it], other.trades[pairs[it]]) for it in pairs)


def _is_in_step(day: _Day, other: _Day) -> bool:
    is_near = day.spans.closed_in.keys() <= other.spans.closed_near.keys()
    if len(day.trades) != len(other.trades) or not is_near:
        return False
    pairs = _matched(day, other)
    if len(pairs) < len(day.trades):
        return False
    ratios = set(_ratios(day, other, pairs))
    if not day.trades:  # the day's first trade is still open
        ratios = {
            size_ratio(mine, theirs)
            for mine in day.entry.state.positions or ()
            for theirs in other.entry.state.positions or ()
            if mine.opened_at and theirs.opened_at and _began_alike(mine, theirs)
        }
    return len(ratios) == 1 and _holds_alike(day, other, ratios.pop())


def _holds_alike(day: _Day, other: _Day, ratio: float) -> bool:
    if day.held is None or other.held is None:
        return True
    return day.held.keys() == other.held.keys() and all(
        math.isclose(size, other.held[product] * ratio, rel_tol=1e-6)
        for product, size in day.held.items()
    )


def _out_of_step(day: _Day, other: _Day) -> OutOfStep | None:
    """Only by what both states can show: one that is behind the other is not out of step."""
    mine, theirs = day.entry.basis, other.entry.basis
    pairs = _matched(day, other)
    if not pairs or mine.condition != "fresh" or theirs.condition != "fresh":
        return None
    ratio, count = _ratios(day, other, pairs).most_common(1)[0]
    if count < LEAST_MATCHED:
        return None
    until, taken = min(mine.as_of, theirs.as_of), set(pairs.values())
    missed = sum(it.closed_at <= until for at, it in enumerate(other.trades) if at not in taken)
    extra = sum(it.closed_at <= until for at, it in enumerate(day.trades) if at not in pairs)
    is_comparable = abs((mine.as_of - theirs.as_of).total_seconds()) <= MOST_APART_S
    in_position = is_comparable and not _holds_alike(day, other, ratio)
    ways = []
    if in_position:
        held = [all_in_words(it.entry.state) or "flat" for it in (day, other)]
        ways.append(f"it is {held[0]}, and the other is {held[1]}")
    if missed:
        ways.append(f"it lacks {missed:,} of the other's closed trades")
    if extra:
        ways.append(f"the other lacks {extra:,} of its closed trades")
    if resized := len(pairs) - count:
        ways.append(f"{resized:,} of its closed trades had another ratio of size")
    return OutOfStep(other.entry, "; ".join(ways), in_position) if ways else None
