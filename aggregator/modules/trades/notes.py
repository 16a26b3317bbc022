"""What the `trades` lookup says of its range: what it leaves out, and why."""

from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from itertools import takewhile

from aggregator.markets.hours import DAY, cme_hours, is_trade_date
from aggregator.modules.account.exposure import side_of
from aggregator.modules.account.state import Account
from aggregator.modules.lookup import Desk
from aggregator.modules.section import first_names
from aggregator.modules.trades.accounts import Traded
from aggregator.modules.trades.days import CAVEAT_LENGTH, AccountDay
from aggregator.modules.trades.merge import OF_ACCOUNTS, OF_HISTORIES
from aggregator.modules.trades.table import AccountHistory
from aggregator.modules.trades.totals import Asked
from aggregator.modules.trades.trade_lines import dated
from aggregator.text import plain

MAX_CAVEATS = 4


def by_the_calendar(
    desk: Desk, start: str, within: Asked, closes: list[tuple[date, datetime]]
) -> Iterator[str]:
    """What a trader who goes by the date, and not by the trading day, would miss."""
    today = desk.now.astimezone(desk.zone).date()
    first, last = min(within.first, today), within.last
    if last < today < within.next_day():  # on a weekend, "this week" runs up to now
        last = today
    if start.lower() == "yesterday":  # the trading day before may be today's date, or Friday
        first, last = min(first, today - DAY), max(last, today - DAY)
    missed = Counter(
        (on, day)
        for day, at in closes
        if first <= (on := at.astimezone(desk.zone).date()) <= last
        and not within.first <= day <= within.last
        and within.has(at)
    )
    for (on, day), count in sorted(missed.items()):
        yield f"In no total here, though closed on {on}: {count:,} of trading day {dated(day)}."


def _why_no_record(desk: Desk, shown: list[Traded], within: Asked) -> Iterator[str]:
    after, asked = within.next_day(), within.days()
    if not any(map(cme_hours, asked)):
        yield f"The market was shut. The next trading day is {after}, from the evening before."
    elif any(map(is_trade_date, asked)) and not all(it.is_exported(within.first) for it in shown):
        days = [it.trading_day for table in desk.held(AccountHistory) for it in table.state.days]
        days += [it.state.trading_day for it in desk.held(Account) if it.state.trading_day]
        if desk.history:
            kept = [desk.history.first_days(keeps) for keeps in (OF_ACCOUNTS, OF_HISTORIES)]
            days += [first for _, first in kept if first]
            if within.first < (oldest := kept[0][0]):
                yield f"The journal's setting `trade_days` keeps no trade from before {oldest}."
        if days and within.last < min(days):
            yield f"The earliest day with a record: {min(days)}."
    if earlier := [day for its in shown for day in its.days if day < within.first]:
        yield f"An earlier day with a record: {max(earlier)}."


def on_the_accounts(
    desk: Desk, shown: list[Traded], everyone: list[Traded], within: Asked, recorded: set[date]
) -> Iterator[str]:
    holidays = takewhile(lambda day: not is_trade_date(day), reversed(within.days()))
    if any(cme_hours(day) and day not in recorded for day in holidays):
        after = within.next_day()
        yield f"A holiday's short session is no trading day. Its trades belong to {after}."
    if not recorded:
        yield from _why_no_record(desk, shown or everyone, within)
    records = [(its, its.days[day]) for its in shown for day in recorded if day in its.days]
    if within.holds_positions(within.last):
        yield from _closed_since(records, within.now)
        followed = [it for it in shown if it.entry or it.troubles]
        if unknown := [it.label for it in followed if it.positions() is None]:
            yield f"Open positions are unknown for {first_names(unknown, 3)}."
        if behind := [it.label for it in shown if it.closed]:
            yield (
                f"A later trade closed a position last reported for {first_names(behind, 3)}."
                " Whether another was opened since is unknown."
            )
    for its in everyone:
        if its.twin in shown:
            yield f"Account {its.label} had the very trades of {its.twin.label}; they count once."
    caveats: dict[str, dict[str, None]] = {}
    for its, record in records:
        for caveat in record.caveats:
            caveats.setdefault(caveat, {})[its.label] = None
    for caveat in sorted(caveats, key=lambda it: "gross" not in it.lower())[:MAX_CAVEATS]:
        names = list(caveats[caveat])
        whose = "" if len(names) == len(shown) else f" on {first_names(names, 3)}"
        yield f"Source's note{whose}: {plain(caveat, CAVEAT_LENGTH)}"
    if len(caveats) > MAX_CAVEATS:
        yield "More notes may qualify these figures. Ask for one account and day."


def _closed_since(records: list[tuple[Traded, AccountDay]], now: datetime) -> Iterator[str]:
    later = [(its, it) for its, day in records for it in day.counted() if it.closed_at > now]
    if later:
        yield f"Left out, as closed after the snapshot's moment: {len(later):,}."
    then_open = [
        f"{its.label} {side_of(it.quantity)} {plain(it.symbol)}"
        for its, it in later
        if it.opened_at and it.opened_at <= now
    ]
    if then_open:
        yield (
            f"Of those, still open at that moment: {first_names(then_open, 3)}. The snapshot has"
            " their size, entry and stop."
        )
