"""What holds for every account is said once, above them all."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from aggregator.modules.account.risk import Standing, standing
from aggregator.modules.account.state import Account
from aggregator.modules.section import NOTE_LENGTH, joined, named
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import plain

MOST_APART_S = 60  # between accounts that share one line for their age
MAY_BE_HIGHER = "it may be higher by now, and the room less"
FLOOR_RULES = {"intraday": "trails intraday", "daily": "trails daily", "never": "does not trail"}
FLOOR_DOUBTS = {
    "no_start": "no drawdown_floor was given, so it trails only the highest balance seen",
    "gap": "it was not watched all the time",
    "closed_trades": "open P&L was not always seen",
    "lost": "its saved record was damaged, so earlier peaks are lost",
}

SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")
_AMOUNT = re.compile(r"(?<![\w.,])[-+]?\$?\d[\d,]*\.\d\d(?!\d|\.\d)")


class Listed(NamedTuple):
    """An account in its section."""

    name: str
    entry: Entry[Account]
    account: Account
    now: Standing
    out: Writer  # for its own figures

    def label(self) -> str:
        return f"{self.name} (practice)" if self.account.simulated else self.name


def listing(entries: Sequence[Entry[Account]], out: Writer) -> Iterator[Listed]:
    """Real accounts first."""
    for entry in sorted(entries, key=lambda entry: (entry.state.simulated, entry.key)):
        account, now = entry.state, out.once(standing, entry)
        its = out.of(entry, has_ended=not now.is_current)
        its = its.about(account=account.name or "", currency=account.currency or "")
        yield Listed(named(account.name, entry.key) or "without a name", entry, account, now, its)


class Said(NamedTuple):
    """What no account's own lines need to repeat. By default, nothing."""

    terms: bool = False  # what day P&L, room and a typed-in floor mean
    currency: bool = False
    trading_day: bool = False
    floor_date: bool = False
    floor_rule: bool = False
    age_of: frozenset[Entry[Account]] = frozenset()
    note: frozenset[str] = frozenset()  # its sentences, without their amounts

    def rest_of_note(self, account: Account) -> str:
        return " ".join(it for form, it in sentences(account.note) if form not in self.note)


def without_amounts(words: str) -> str:
    return _AMOUNT.sub("each account's own amount", words)


@lru_cache(maxsize=256)
def sentences(note: str | None) -> list[tuple[str, str]]:
    """Each without its amounts, and with them."""
    parts = SENTENCE_END.split(plain(note, NOTE_LENGTH)) if note else []
    return [(without_amounts(it), it) for it in parts]


def in_common(listed: Sequence[Listed]) -> Said:
    accounts = [each.account for each in listed]
    first = accounts[0]
    floor_dates = {it.drawdown_floor_date for it in accounts if it.drawdown_floor is not None}
    forms = [frozenset(form for form, _ in sentences(it.note)) for it in accounts]
    return Said(
        terms=True,
        currency=all(it.currency and it.currency == first.currency for it in accounts),
        trading_day=all(
            it.account.trading_day == first.trading_day and it.now.is_current for it in listed
        ),
        floor_date=len(floor_dates) == 1,
        floor_rule=len({it.drawdown_trails for it in accounts if it.drawdown_floor is not None})
        == 1,
        age_of=_of_one_age([each.entry for each in listed]),
        note=frozenset.intersection(*forms),
    )


def _of_one_age(entries: Sequence[Entry[Account]]) -> frozenset[Entry[Account]]:
    """Only those whose age comes with no warning."""
    usual = [
        it
        for it in entries
        if it.basis.condition == "fresh" and not (it.basis.simulated or it.is_shared)
    ]
    if not usual:
        return frozenset()
    newest = max(it.basis.as_of for it in usual)
    recent = [it for it in usual if (newest - it.basis.as_of).total_seconds() <= MOST_APART_S]
    return frozenset(recent if len(recent) > 1 else ())


def common_lines(listed: Sequence[Listed], said: Said, is_brief: bool) -> Iterator[Line]:
    accounts = [each.account for each in listed]
    first = accounts[0]
    if said.age_of:
        yield _age_line([each.entry for each in listed if each.entry in said.age_of], len(listed))
    floors = [it for it in accounts if it.drawdown_floor is not None]
    typed = next((it.drawdown_floor_date for it in floors if it.drawdown_floor_date), None)
    doubts = [
        why for it, why in FLOOR_DOUBTS.items() if any(a.floor_at_least == it for a in floors)
    ]
    rule = floors[0].drawdown_trails if said.floor_rule else None
    has_limits = floors or any(it.daily_loss_limit is not None for it in accounts)
    lists_trades = not is_brief and any(it.trades for it in accounts)
    day = first.trading_day if said.trading_day and not is_brief else None  # it is the current one
    which = f"Each floor was typed in for {typed}:"
    if not said.floor_date:
        which = "Where a floor was typed in,"
    yield joined(
        " ",
        said.currency and f"Money is in {plain(first.currency or '')}.",
        day and f"Trading day: {day}.",
        "Day P&L is realised, and net of fees unless noted.",
        lists_trades
        and any(it.positions for it in accounts)
        and "It can also hold open positions' costs and partial exits.",
        has_limits and "Room left includes open P&L.",
        typed and f"{which} {MAY_BE_HIGHER}.",
        rule and f"Each floor {FLOOR_RULES[rule]}.",
        bool(doubts)
        and f'Where a floor is "at least", or its room "at most", {", or ".join(doubts)}.',
        lists_trades and "Only the first account's trades are listed.",
    )
    if said.note:
        everywhere = set.intersection(*({it for _, it in sentences(a.note)} for a in accounts))
        own = [pair for pair in sentences(first.note) if pair[0] in said.note]
        note = dict.fromkeys(it if it in everywhere else form for form, it in own)
        yield f"Note on each account: {' '.join(note)}"


def _age_line(entries: list[Entry[Account]], total: int) -> Line:
    oldest = min(entries, key=lambda it: it.basis.as_of)
    is_one_second = len({it.basis.as_of.timestamp() // 1 for it in entries}) == 1
    rest = "" if is_one_second else " or later"
    rest += ", for each account" if len(entries) == total else ", unless an account gives its own"
    return lambda now: oldest.freshness(now) + rest
