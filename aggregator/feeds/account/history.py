"""The table of an account's earlier days, from a source that knows them."""

import math
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import NamedTuple

from aggregator.feeds.account.round_trips import MAX_TRIPS, Ended
from aggregator.modules.account.state import Account, RoundTrip
from aggregator.modules.trades.table import AccountHistory, HistoryDay, Score, TripRow

# A table is resent with each heartbeat. A trade takes about 90 bytes, and a day's totals 80.
MAX_ROWS, MAX_ROWS_OF_ALL = 1000, 10_000
MAX_DAYS, MAX_DAYS_OF_ALL = 400, 10_000

Tables = tuple[AccountHistory, ...]  # one or none, for `Reading.tables`
DailyPnl = Mapping[date, float]  # net, for each day with a fill; NaN where it is in doubt


class Past(NamedTuple):
    daily: DailyPnl
    trips: Mapping[date, Sequence[tuple[Ended, datetime]]] = {}
    currency: str | None = None
    begins_within: date | None = None  # its first trades are missing, and the rest are sound


def history(account: Account, past: Past, note: str | None, accounts: int = 1) -> Tables:
    """The latest trades are listed, and the others counted. `accounts` share the room."""
    if account.day_pnl is None:
        return ()
    room, days = min(MAX_ROWS, MAX_ROWS_OF_ALL // accounts), []
    for day in sorted(past.daily, reverse=True)[: min(MAX_DAYS, MAX_DAYS_OF_ALL // accounts)]:
        trips = past.trips.get(day, ())
        if day == account.trading_day and len(trips) <= MAX_TRIPS:
            continue  # the state has all that is known of it
        is_sound = day == past.begins_within or not math.isnan(past.daily[day])
        days.append(
            _day(day, past.daily[day], trips, room) if is_sound else HistoryDay(trading_day=day)
        )
        room -= len(days[-1].trades or ())
    table = AccountHistory(
        name=account.name,
        currency=past.currency,
        days=tuple(reversed(days)),
        is_export=True,
        note=note,
    )
    return (table,) if days else ()


def _day(day: date, net: float, trips: Sequence[tuple[Ended, datetime]], room: int) -> HistoryDay:
    pnl = None if math.isnan(net) else round(net, 2) + 0.0
    results = [round(trip.pnl, 2) for trip, _ in trips]
    if math.isnan(sum(results)):
        return HistoryDay(trading_day=day, pnl=pnl)
    score = None
    if len(trips) > room:
        wins, losses = sum(it > 0 for it in results), sum(it < 0 for it in results)
        score = Score(trades=len(trips), wins=wins, losses=losses)
        if not room:
            return HistoryDay(trading_day=day, pnl=pnl, score=score)
    latest = sorted(trips, key=lambda each: each[1])[-room:]
    rows = tuple(TripRow.of(trip.closed(at)) for trip, at in latest)
    return HistoryDay(trading_day=day, pnl=pnl, trades=rows, score=score)


def one_day(
    account: Account,
    day: date,
    pnl: float | None,
    trades: Sequence[RoundTrip] | None,
    note: str | None = None,
) -> Tables:
    """For a platform that lists the day that ended. Without `pnl`, it may lack some trades."""
    rows = None if trades is None else tuple(map(TripRow.of, trades))
    days = (HistoryDay(trading_day=day, pnl=pnl, trades=rows),)
    table = AccountHistory(name=account.name, currency=account.currency, days=days, note=note)
    return (table,) if rows or pnl is not None else ()
