"""Each account's days: what is held now, over what the journal has kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from itertools import pairwise

from msgspec import structs

from aggregator.errors import BadArgument
from aggregator.markets.hours import trading_day
from aggregator.markets.likeness import is_same_contract
from aggregator.modules.account.exposure import total
from aggregator.modules.account.section import recency
from aggregator.modules.account.state import Account, Position, RoundTrip
from aggregator.modules.basis import Basis, Verdict, badness
from aggregator.modules.lookup import Desk, Page, Trouble
from aggregator.modules.section import first_names, named
from aggregator.modules.trades.days import AccountDay, pages_of_account, pages_of_history, pnl_of
from aggregator.modules.trades.merge import (
    OF_ACCOUNTS,
    OF_HISTORIES,
    is_shifted,
    merged,
    next_page,
    shape,
)
from aggregator.modules.trades.stops import Watch
from aggregator.modules.trades.table import AccountHistory
from aggregator.modules.writer import Entry
from aggregator.text import plain

MAX_NAMED = 40


@dataclass(eq=False)
class Traded:
    """One account, under whichever keys it came."""

    name: str
    key: str
    is_shared: bool
    today: date
    troubles: set[Trouble] = field(default_factory=set)  # of its topics, with data or not
    held: list[Basis] = field(default_factory=list)  # of each source that gives it now
    entry: Entry[Account] | None = None  # the freshest, if it is held now
    days: dict[date, AccountDay] = field(default_factory=dict)
    live: set[date] = field(default_factory=set)  # the days that are held now
    watches: list[Watch] = field(default_factory=list)
    exports: list[tuple[date, date]] = field(default_factory=list)  # each one's first and last day
    twin: "Traded | None" = None  # the account that has some of its days too
    closed: set[Position] = field(default_factory=set)  # the entry's, which a later trade ended

    def positions(self) -> tuple[Position, ...] | None:
        held = self.entry.state.positions if self.entry else None
        return held and tuple(it for it in held if it not in self.closed)

    def is_exported(self, day: date) -> bool:
        return any(first <= day <= last for first, last in self.exports)

    @property
    def topic(self) -> str:
        return f"account/{self.key}" if self.key else "account"

    @property
    def label(self) -> str:
        if self.is_shared:
            return named(self.name, self.key)
        return plain(self.name or self.key) or "without a name"

    def is_current(self) -> bool:
        """Whether what is held still tells its day, which a later report may have outdated."""
        if self.entry is None or self.entry.state.day_pnl is None:
            return False
        return self.positions() is not None and not self.closed

    def basis(self, day: date) -> Basis:
        """An earlier day does not grow stale."""
        record = self.days[day]
        is_open = day >= trading_day(record.as_of)
        if is_open and self.entry and self.entry.basis.as_of == record.as_of:
            return self.entry.basis._replace(simulated=record.simulated)
        if day < self.today:
            return Basis(record.as_of, simulated=record.simulated)
        conditions = [it.condition for it in self.held if it.as_of <= record.as_of]
        best: Verdict = max(conditions, key=badness, default="stale")
        worst = min([best, *(it.condition for it in self.troubles)], key=badness)
        return Basis(record.as_of, worst, record.simulated)


def accounts(desk: Desk, first: date, last: date) -> list[Traded]:
    """Real ones first, and those of other desks last."""
    found: dict[tuple[str, str], Traded] = {}
    today = trading_day(desk.clock.at)

    def account(name: str, key: str, is_shared: bool) -> Traded:
        """Every NinjaTrader has a Sim101, so another desk's name says nothing of ours."""
        identity = (name or key).casefold(), key if is_shared else ""
        return found.setdefault(identity, Traded(name, key, is_shared, today))

    for entry in sorted(desk.held(Account), key=recency, reverse=True):
        its = account((entry.state.name or "").strip(), entry.key, entry.is_shared)
        its.entry = its.entry or entry
        its.held.append(entry.basis)
        its.troubles |= _troubles(entry.key, desk)
        table = desk.table(AccountHistory, entry)
        if table and table.is_export and (days := [it.trading_day for it in table.days]):
            its.exports.append((min(days), entry.state.trading_day or max(days)))
    for alone in _standing_alone(desk):
        if days := [it.trading_day for it in alone.state.days]:
            its = account((alone.state.name or "").strip(), alone.key, alone.is_shared)
            its.held.append(alone.basis)
            if alone.state.is_export:
                its.exports.append((min(days), max(days)))
    records, versions = list(_versions(desk, first, last)), []
    for _, record, _ in records:
        its = account(record.name, record.key, record.is_shared)
        its.troubles |= _troubles(record.key, desk)
        if its.entry:
            its.closed.update(_closed_by(record, its.entry))
    for day, record, is_live in records:
        its = account(record.name, record.key, record.is_shared)
        rules = is_live and day == today and its.entry is not None and its.entry.key == record.key
        versions.append((rules and its.is_current(), record.as_of, is_live, its, day, record))
    for _, _, is_live, its, day, record in sorted(versions, key=lambda it: it[:3]):
        its.days[day] = merged(its.days[day], record) if day in its.days else record
        its.watches += record.watches or ()
        if is_live:
            its.live.add(day)
    for its in found.values():
        _mark_practice(its)
        _count_once(its)
        _drop_repeats(its)
    for its in found.values():
        if not (its.name or its.entry or its.is_shared):
            _drop_twins(its, list(found.values()))
    return sorted(found.values(), key=lambda it: (it.is_shared, _is_practice(it), it.label))


def _troubles(key: str, desk: Desk) -> set[Trouble]:
    """A table that stands alone has its account's key, and then its file's."""
    topics = {f"account/{it}".removesuffix("/") for it in (key, key.rpartition("/")[0] or key)}
    return {it for it in desk.troubles if it.topic in topics}


def _closed_by(record: AccountDay, entry: Entry[Account]) -> Iterator[Position]:
    """A trade ends flat, so nothing that was held in its contract before that is still open."""
    for held in entry.state.positions or ():
        for trip in record.trades or ():
            is_later = entry.basis.as_of < trip.closed_at <= record.as_of
            if is_later and is_same_contract(held.symbol, trip.symbol):
                yield held


def _standing_alone(desk: Desk) -> list[Entry[AccountHistory]]:
    return [it for it in desk.held(AccountHistory) if it.state.stands_alone]


def _versions(desk: Desk, first: date, last: date) -> Iterator[tuple[date, AccountDay, bool]]:
    """Each topic's, with whether it is held now."""
    states: list[Page[AccountDay]] = []
    tables: list[Page[AccountDay]] = []
    for entry in desk.held(Account):
        states += pages_of_account(entry)
        if table := desk.table(AccountHistory, entry):
            tables += pages_of_history(replace(entry, state=table))  # type: ignore[arg-type]
    for alone in _standing_alone(desk):
        tables += pages_of_history(alone)
    for keeps, held in ((OF_ACCOUNTS, states), (OF_HISTORIES, tables)):
        kept = desk.history.pages(keeps, first, last) if desk.history else []
        pages = {(name, day): (content, False) for name, day, content in kept}
        for name, day, content in held:
            if (name, day) in pages:
                content = next_page(pages[name, day][0], content)
            if first <= day <= last or keeps is OF_ACCOUNTS:
                pages[name, day] = content, True
        yield from ((day, *page) for (_, day), page in pages.items())


def _is_practice(its: Traded) -> bool:
    if its.entry:
        return its.entry.basis.simulated
    return bool(its.days) and its.days[max(its.days)].simulated


def _mark_practice(its: Traded) -> None:
    """One that has since been marked as practice always was."""
    if _is_practice(its):
        its.days = {day: structs.replace(it, simulated=True) for day, it in its.days.items()}


def _count_once(its: Traded) -> None:
    """A trade stays in the day that was stated last, as after a time zone is put right."""
    seen: dict[object, list[tuple[date, RoundTrip]]] = {}

    def shifts(trip: RoundTrip, day: date) -> set[timedelta]:
        """How far off the same trade lies in other days."""
        alike = (other for on, other in seen.get(shape(trip), ()) if on != day)
        return {it.closed_at - trip.closed_at for it in alike if is_shifted(trip, it)}

    for day in sorted(its.days, key=lambda day: (day in its.live, its.days[day].as_of))[::-1]:
        record = its.days[day]
        apart = {trip: shifts(trip, day) for trip in record.trades or ()}
        moved = {trip for trip in apart if timedelta(0) in apart[trip]}
        moved |= {trip for trip in record.forgotten if shifts(trip, day)}
        if apart and day not in its.live and set.intersection(*apart.values()):  # a zone moves all
            moved |= apart.keys()
        if moved:
            its.days[day] = record = _without(record, moved)
            if not record.counted() and not record.pnl and day not in its.live:
                del its.days[day]
        for trip in record.counted():
            seen.setdefault(shape(trip), []).append((day, trip))
    for day, record in its.days.items():
        if moved := {trip for trip in record.withdrawn if shifts(trip, day)}:
            its.days[day] = _without(record, moved)


def _drop_repeats(its: Traded) -> None:
    """A source that names no day may still state yesterday's P&L."""
    for before, day in pairwise(sorted(its.days)):
        record = its.days[day]
        if record.is_undated and record.pnl and record.pnl == its.days[before].pnl:
            caveat = "A day's P&L that only repeats the day before's is left out: no day is named."
            its.days[day] = structs.replace(
                record, pnl=None, count=None, caveats=(caveat, *record.caveats)
            )


def _without(record: AccountDay, moved: set[RoundTrip]) -> AccountDay:
    def rest(trades: Sequence[RoundTrip]) -> tuple[RoundTrip, ...]:
        return tuple(it for it in trades if it not in moved)

    listed = record.trades or ()
    return structs.replace(
        record,
        pnl=total([record.pnl, -pnl_of(it for it in listed if it in moved)]),
        trades=None if record.trades is None else rest(listed),
        forgotten=rest(record.forgotten),
        withdrawn=rest(record.withdrawn),
    )


def _drop_twins(its: Traded, others: list[Traded]) -> None:
    """An account with no name that came again under another key shows by its very trades."""
    for day, record in list(its.days.items()):
        trades = set(record.counted())
        for other in others:
            theirs = None if other is its or other.is_shared else other.days.get(day)
            if theirs and trades and trades <= set(theirs.counted()):
                del its.days[day]
                its.twin = other
                break


def account_named(word: str, among: list[Traded]) -> Traded:
    wanted = word.casefold()
    tests = (
        lambda it: not it.is_shared and wanted in (it.name.casefold(), it.label.casefold()),
        lambda it: wanted in (it.key.casefold(), it.topic.casefold(), it.label.casefold()),
        lambda it: wanted in it.name.casefold() or wanted in it.key.casefold(),
    )
    found = next(filter(None, (list(filter(test, among)) for test in tests)), [])
    if len(found) == 1:
        return found[0]
    problem = "Several accounts match" if found else "No account matches"
    names = first_names([it.label for it in found or among], MAX_NAMED)
    raise BadArgument(f'{problem} "{plain(word)}". Give one of these, or none for all: {names}.')
