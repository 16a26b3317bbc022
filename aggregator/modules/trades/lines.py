"""The `trades` lookup's text: its totals, and what they lack."""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from itertools import groupby
from typing import TypeVar

from aggregator.markets.hours import DAY, is_trade_date
from aggregator.markets.moments import day_begins
from aggregator.modules.account import figures
from aggregator.modules.account.figures import gain
from aggregator.modules.basis import CONDITIONS, badness, combined
from aggregator.modules.lookup import Source
from aggregator.modules.section import first_names, joined, table_row
from aggregator.modules.trades.answer import DayTotals, Totals, TradesFound, summed
from aggregator.modules.trades.trade_lines import dated, trade_lines
from aggregator.modules.writer import Writer
from aggregator.text import plain

K = TypeVar("K")

MAX_ROWS = 12  # of each account on each day; more are summed by day, and by account
MAX_PERIODS, MAX_ACCOUNTS = 12, 24
MAX_REMARKS = 6

_REST = replace(figures.TRIPS_PNL, id="rest", label="P&L in no closed trade", loosely="in costs")


def write(found: TradesFound, out: Writer) -> Iterator[str]:
    days = f"day {dated(found.first)}"
    if found.first < found.last:
        days = f"days {dated(found.first)} to {dated(found.last)}"
    start = found.start and f"from {out.time(found.start, seconds=True)}"
    end = found.end and f"before {out.time(found.end, seconds=True)}"
    yield f"## Trades of trading {joined(', ', days, start, end)}"
    if found.lacking:
        yield "INCOMPLETE: a source above may have trades and positions that are not counted here."
    if found.days:
        yield _what_it_rests_on(found, out)
        yield "\n| Day | Account | P&L | Trades | Won | Lost | Win rate |\n|-|-|-|-|-|-|-|"
        yield from _rows(found, out)
    yield from _unknown_days(found, out)
    yield from _remarks(found, out)
    yield from _rests(found, out)
    yield from found.notes
    if not found.has_journal:
        yield "There is no journal. Earlier days and past stops need `serve --journal FILE`."
    yield from trade_lines(found, out)


def _as_of(found: TradesFound, out: Writer) -> str:
    held = {
        it.source.basis.as_of: it.account
        for it in found.days
        if it.source.freshness or it.source.basis.condition != "fresh"
    }
    if not held:
        return ""
    oldest, latest = (out.time(it, seconds=True) for it in (min(held), max(held)))
    if oldest == latest:
        return f"As of {latest}."
    label = found.accounts[held[min(held)]].label
    return f"Each account is as of its own time, from {oldest} ({label}) to {latest}."


def _what_it_rests_on(found: TradesFound, out: Writer) -> str:
    currencies = {it.currency for it in found.days}
    only = plain(min(currencies)) if len(currencies) == 1 else None
    return joined(
        " ",
        _as_of(found, out),
        "P&L is realised, and net of fees unless noted. A trade is from flat to flat.",
        only and f"Money is in {only}.",
        only == "" and "No currency is stated.",
        any(it.is_summed for it in found.days)
        and (found.start or found.end)
        and "A part of a day has the P&L of the trades that closed in it.",
    )


def _grouped(rows: Sequence[DayTotals], key: Callable[[DayTotals], K]) -> dict[K, list[DayTotals]]:
    groups: dict[K, list[DayTotals]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def _rows(found: TradesFound, out: Writer) -> Iterator[str]:
    def money(row: DayTotals) -> tuple[bool, str, int | None]:
        """Only what has the same of this is added up."""
        is_alone = not row.currency or found.accounts[row.account].is_shared
        return row.source.basis.simulated, row.currency, row.account if is_alone else None

    def period(row: DayTotals) -> object:
        return _period(row.day, (found.last - found.first).days)

    kinds, is_one_day = _grouped(found.days, money), len({it.day for it in found.days}) == 1
    left_out, is_summed = max(0, len(kinds) - MAX_ACCOUNTS), False
    for rows in list(kinds.values())[:MAX_ACCOUNTS]:
        by_day, by_account = _grouped(rows, period), _grouped(rows, lambda it: it.account)
        if is_one_day:  # one that did nothing needs no line of its own
            by_account = {place: it for place, it in by_account.items() if not _is_idle(it[0])}
        shown: list[list[DayTotals]] = []
        if len(found.days) <= MAX_ROWS:
            shown += [[row] for row in rows if row.account in by_account]
        if len(by_day) > 1 and len(by_day) * len(kinds) <= 3 * MAX_PERIODS:
            shown += by_day.values()
        shown += list(by_account.values())[:MAX_ACCOUNTS]
        # A sum of one row is that row.
        for same in {tuple(map(id, it)): it for it in (*shown, rows)}.values():
            yield _row(found, same, out)
        left_out += max(0, len(by_account) - MAX_ACCOUNTS)
        is_summed |= any([row] not in shown for row in rows[: MAX_ROWS + 1] if not _is_idle(row))
    yield ""
    if len({it.account for it in found.days}) > 1 and any(it.copies for it in found.trades):
        yield "A sum of accounts counts each copy as a trade, in its win rate too."
    idle = [found.accounts[it.account].label for it in found.days if _is_idle(it)]
    if idle and is_one_day and len(found.days) > 1:
        yield f"No trade: {first_names(idle, MAX_ROWS)}."
    if left_out:
        yield f"{left_out:,} more accounts have no line of their own. Ask for one by name."
    elif is_summed:
        yield "Those are sums. Ask for one account or fewer days to see each."


def _is_idle(row: DayTotals) -> bool:
    return row.totals.trades == 0 and row.totals.pnl == 0


def _period(day: date, length_days: int) -> object:
    """What a day is summed under, in a range of that length."""
    if length_days < 16:
        return day
    if length_days < 7 * MAX_PERIODS:
        return day.isocalendar()[:2]
    if length_days < 31 * MAX_PERIODS:
        return day.year, day.month
    return day.year


def _row(found: TradesFound, rows: list[DayTotals], out: Writer) -> str:
    first, last, totals = rows[0], rows[-1], summed([it.totals for it in rows])
    basis = combined(*(it.source.basis for it in rows))
    assert basis is not None
    account, count = found.accounts[first.account], len({it.account for it in rows})
    lacking = found.lacking if count > 1 or (len(rows) > 1 and account.unknown_days) else None
    basis = basis._replace(condition=min(basis.condition, lacking or "fresh", key=badness))
    name, label = account.name, account.label
    if count > 1:
        name = f"{count:,} {'practice ' if basis.simulated else ''}accounts"
        label = f"Sum of {name}"
    elif basis.simulated or account.is_shared:
        kinds = basis.simulated and "practice", account.is_shared and "another desk's, in no sum"
        label += f" ({joined(', ', *kinds)})"
    if len({it.currency for it in found.days}) > 1:
        label += f", in {plain(first.currency) or 'no stated currency'}"
    out = out.of(Source(first.source.topic, basis)).about(account=name, currency=first.currency)
    when, days = str(first.day)[5:], len({it.day for it in rows})
    start = found.start if first.day == found.first else None
    end = found.end if last.day == found.last else None
    if days > 1:
        when += f" to {str(last.day)[5:]} ({days:,} days)"
    elif found.first < found.last:
        when = f"{first.day:%a} {when}"
    if days > 1 or start or end:
        out = out.about(start=start or day_begins(first.day), end=end or day_begins(last.day + DAY))
    else:
        out = out.about(day=first.day)
    pnl = out.show(figures.SUM_DAY_PNL if count > 1 else figures.DAY_PNL, totals.pnl)
    is_partial = any(it.is_cut_short or it.is_fragment for it in rows)
    if totals.pnl is not None and (totals.lacks_pnl or is_partial or lacking):
        pnl += " (may be partial)"
    if totals.pnl is not None and len(rows) > 1:  # a single row has its remark
        doubtful = (it.source.basis for it in rows if it.source.basis.condition != "fresh")
        pnl += out.doubt(combined(*doubtful))
    return table_row([when, label, pnl, *_counts(totals, out)])


def _counts(totals: Totals, out: Writer) -> list[str]:
    if not totals.trades and totals.counted:
        rate = None if totals.counted_wins is None else totals.counted_wins / totals.counted
        count = f"{out.show(figures.COUNTED_TRADES, totals.counted)}, as its source counts"
        wins = out.show(figures.WINS, totals.counted_wins)
        return [count, wins, "n/a", out.show(figures.COUNTED_WIN_RATE, rate)]
    if totals.trades is None:
        return ["n/a"] * 4
    count = out.show(figures.TRIPS, totals.trades)
    return [
        f"{count} known" if totals.lacks_trades else count,
        out.show(figures.WINS, totals.wins),
        out.show(figures.LOSSES, totals.losses),
        out.show(figures.WIN_RATE, totals.wins / totals.trades if totals.trades else None),
    ]


def _unknown_days(found: TradesFound, out: Writer) -> Iterator[str]:
    names: dict[tuple[str, tuple[date, ...]], list[str]] = {}
    for account in found.accounts:
        for words, lacking in (
            ("Not known (no record, which is not zero)", account.unknown_days),
            ("No trade in its export", account.idle_days),
        ):
            if lacking:
                names.setdefault((words, tuple(lacking)), []).append(account.label)
    asked = (found.first + n * DAY for n in range((found.last - found.first).days + 1))
    if not (names or found.days) and any(map(is_trade_date, asked)):
        yield "No account has a record of that time, so its trades are not known."
    every = {it.day for it in found.days}.union(*(days for _, days in names))
    for (words, days), its in list(names.items())[:MAX_REMARKS]:
        runs = [list(run) for _, run in groupby(days, partial(bisect, sorted(every - set(days))))]
        spans = [joined(" to ", str(run[0]), len(run) > 1 and str(run[-1])) for run in runs]
        yield f"{words}: {first_names(spans, 5)}, for {_some(its)}."
    if names and found.first == found.last:
        evening = out.time(day_begins(found.last + DAY))
        yield f"A trade after {evening} belongs to the next trading day."
    if len(names) > MAX_REMARKS:
        yield "Other accounts lack days too. Ask for one account."


def _some(names: Sequence[str]) -> str:
    return ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1:,} others"


def _remarks(found: TradesFound, out: Writer) -> Iterator[str]:
    """Each is said once, for all the accounts that it is true of."""
    names: dict[tuple[date, str], list[str]] = {}
    for row in reversed(found.days):
        for remark in _remarks_on(row, out):
            names.setdefault((row.day, remark), []).insert(0, found.accounts[row.account].label)
    for (day, remark), its in list(names.items())[:MAX_REMARKS]:
        yield f"{joined(', ', found.first < found.last and str(day), _some(its))}: {remark}."
    if len(names) > MAX_REMARKS:
        yield f"{len(names) - MAX_REMARKS:,} more such remarks. Ask for one account or day."


def _rests(found: TradesFound, out: Writer) -> Iterator[str]:
    rests = [it for it in found.days if it.rest]
    if len(rests) > 3 or (rests and (found.start or found.end)):
        yield "Some days' P&L also holds costs, partial exits or trades that are not listed."
    elif rests:
        amounts = []
        for row in rests:
            account = found.accounts[row.account]
            its = out.of(row.source).about(account=account.name, currency=row.currency, day=row.day)
            day = found.first < found.last and f"on {row.day}"
            amounts.append(joined(" ", account.label, day, its.show(_REST, row.rest)))
        yield (
            "P&L that is in no listed trade (costs, partial exits or trades not listed):"
            f" {'; '.join(amounts)}."
        )


def _remarks_on(row: DayTotals, out: Writer) -> Iterator[str]:
    basis = row.source.basis
    if row.is_cut_short:
        yield f"seen only until {out.time(basis.as_of)}, so later trades may be missing"
    elif basis.condition != "fresh":
        yield f"{CONDITIONS[basis.condition]}; as of {out.time(basis.as_of)}"
    if row.is_fragment or row.totals.lacks_trades:
        yield "not all of its trades are held"
    if row.is_summed and not row.is_fragment and row.totals.trades and row.is_unstated:
        yield "its source states no day P&L, so this is that of its listed trades"
    if row.forgotten:
        yield (
            f"this counts {row.forgotten:,} of its trades that are not in the {gain(row.stated)}"
            " that its source last stated"
        )
    if row.withdrawn:
        yield (
            f"not counted are {row.withdrawn:,} seen earlier, worth {gain(row.withdrawn_pnl)}, that"
            " its source has since dropped"
        )
