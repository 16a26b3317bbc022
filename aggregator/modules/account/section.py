"""The Account section, in which no account is ever hidden."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from aggregator.markets.hours import trading_day, trading_day_ends
from aggregator.modules.account import figures
from aggregator.modules.account.attention import attention
from aggregator.modules.account.copies import copy_groups, identity
from aggregator.modules.account.copy_lines import Copy, copy_lines, sharing
from aggregator.modules.account.exposure import total
from aggregator.modules.account.flat_table import table
from aggregator.modules.account.lines import Trades, account_lines
from aggregator.modules.account.passed_limits import keep_passed_limits
from aggregator.modules.account.said_once import (
    Listed,
    Said,
    common_lines,
    in_common,
    listing,
    without_amounts,
)
from aggregator.modules.account.state import Account
from aggregator.modules.basis import combined
from aggregator.modules.module import FeedRules, Module
from aggregator.modules.section import MAX_KEYS_NAMED, MAX_KEYS_SHOWN, first_names, joined
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import plain


class _Copies:
    """How the accounts stand to each other."""

    def __init__(self, listed: list[Listed], said: Said, out: Writer) -> None:
        self.first_of: dict[Entry[Account], str] = {}  # the name of the first of its group
        self.out_of_step: dict[Entry[Account], str] = {}  # with whom, and how
        self.sharing: dict[Entry[Account], list[Copy]] = {}  # by the one whose lines they share
        by_entry = {each.entry: each for each in listed}
        for group in copy_groups(by_entry) if len(listed) > 1 else ():
            members = [by_entry[entry] for entry in group.members]
            self.first_of |= {each.entry: members[0].name for each in members[1:]}
            if odd := group.out_of_step:
                words = f"{by_entry[odd.other].name}, which it copied"
                self.out_of_step |= dict.fromkeys(group.members, words)
                self.out_of_step[group.members[0]] = f"{words}: {odd.how}"
            if len(members) > 1 and not out.room(0):
                self.sharing |= {it[0].listed.entry: it for it in sharing(members, said, out)}


def _write(entries: Sequence[Entry[Account]], out: Writer) -> Iterator[Line]:
    listed = list(listing(entries, out))
    for each in listed:
        keep_passed_limits(each.entry, each.now, out)
    said = Said()
    if len(listed) > 1:
        yield from _totals(listed)
        if not out.room(0):  # with unlimited room, each account's lines stand alone
            said = in_common(listed)
            yield from common_lines(listed, said, out.is_brief)
    copies = _Copies(listed, said, out)
    shown = {it.listed.entry for same in copies.sharing.values() for it in same[1:]}
    apart = [each for each in listed if each.entry not in shown]
    detailed = _detailed(apart, copies, out.room(MAX_KEYS_SHOWN) - len(shown))
    notes: dict[str, Listed] = {}
    for index, each in enumerate(detailed):
        if len(listed) > 1:
            yield ""
        yield from _head(each, said, {} if out.room(0) else notes)
        trades: Trades = "listed" if index < out.room(1) else "summed"
        if other := copies.out_of_step.get(each.entry):
            yield f"- OUT OF STEP with {other}."
        if other := copies.first_of.get(each.entry):
            yield f"- It and {other} copy each other."
            if trades == "summed" and other in (it.name for it in detailed):
                trades = "none"
                yield "- Trades: the same as that account's; their results are left out"
        role = "copy" if other else "lead" if each.name in copies.first_of.values() else ""
        yield from account_lines(each.account, each.now, said, each.out.about(role=role), trades)
        if each.entry in copies.sharing:
            yield from copy_lines(copies.sharing[each.entry], said)
    shown.update(each.entry for each in detailed)
    if rest := [each for each in listed if each.entry not in shown]:
        yield from table(rest, detailed, said)
    yield from _floors_dated_ahead(listed, out)


def _floors_dated_ahead(listed: list[Listed], out: Writer) -> Iterator[str]:
    """A slip in the date would otherwise hold a trailing floor still, unnoticed."""
    today = trading_day(out.clock.at)
    if names := [it.name for it in listed if (it.account.drawdown_floor_date or today) > today]:
        out.expire_at(trading_day_ends(out.clock.at).timestamp())
        yield (
            f"\nThe drawdown_floor_date of {first_names(names, 3)} is in the future, and may be"
            " mistyped. Until that day the floor is not followed, so the room may be less."
        )


def _head(each: Listed, said: Said, notes: dict[str, Listed]) -> Iterator[Line]:
    """`notes` are those written so far, without their amounts."""
    account = each.account
    each.out.record(figures.NAME, account.name)
    unit = "Its currency is not stated."
    if account.currency:
        unit = f"Money is in {plain(account.currency)}."
    kind = "Practice account" if account.simulated else "Account"
    yield joined(" ", f"{kind} {each.name}.", not said.currency and unit)
    if each.entry not in said.age_of:
        yield each.entry.freshness
    if note := said.rest_of_note(account):
        first = notes.setdefault(without_amounts(note), each)
        amounts = "" if said.rest_of_note(first.account) == note else ", with other amounts"
        again = f"as for {first.name}{amounts}."
        yield f"Note: {note if first is each else min(note, again, key=len)}"


def _detailed(listed: list[Listed], copies: _Copies, room: int) -> list[Listed]:
    """All that have positions, orders or copies, then those in trouble. Of a few accounts, all."""
    stale_is_odd = not all(each.entry.is_stale for each in listed)  # on a weekend, all are
    exposed, troubled, quiet = [], [], []
    for each in listed:
        is_copied = each.entry in copies.sharing or each.entry in copies.out_of_step
        if each.now.exposures or each.account.orders or is_copied:
            exposed.append(each)
        elif (
            each.entry.basis.condition not in ("fresh", "stale")
            or (each.entry.is_stale and stale_is_odd)
            or each.now.has_reached_a_limit()
        ):
            troubled.append(each)
        else:
            quiet.append(each)
    exposed.sort(key=lambda each: not each.now.exposures)
    if len(listed) <= room:
        return exposed + troubled + quiet
    return exposed + troubled[: max(MAX_KEYS_SHOWN - len(exposed), 0)] or quiet[:1]


def _totals(listed: list[Listed]) -> Iterator[str]:
    """Practice money is never added to real money."""
    versions = _versions(listed)
    for same in [it for it in versions if len(it) > 1][:MAX_KEYS_NAMED]:
        line = f"{plain(same[0].account.name or '')} is published {len(same)} times"
        if len({(it.account.balance, it.account.day_pnl, _held(it)) for it in same}) > 1:
            line += ", and its figures DISAGREE"
        yield f"{line}. Only {same[0].name}, the freshest, is summed."
    at_a_limit = {
        same[0].entry for same in versions if any(it.now.has_reached_a_limit() for it in same)
    }
    listed = [same[0] for same in versions]
    real = [each for each in listed if not each.account.simulated]
    counted, kind = (real, "") if real else (listed, "practice ")
    exposed = sum(bool(each.now.exposures) for each in counted)
    line = f"{_accounts(len(counted), kind)}, {exposed:,} with open positions"
    if unknown := sum(each.now.exposures is None for each in counted):
        line += f" and {unknown:,} whose positions are unknown"
    if reached := sum(each.entry in at_a_limit for each in counted):
        line += f"; {reached:,} at or past a limit"
    if practice := len(listed) - len(counted):
        line += f". Not in those counts or in any sum: {_accounts(practice, 'practice ')}"
    yield f"{line}."
    by_currency: dict[str, list[Listed]] = {}
    for each in counted:
        by_currency.setdefault((each.account.currency or "").upper(), []).append(each)
    for currency, same in by_currency.items():
        if currency and len(same) > 1:
            yield f"Sum of the {len(same):,} in {plain(currency)}: {_sums(same, kind)}"


def _versions(listed: list[Listed]) -> list[list[Listed]]:
    """Each account's, the freshest first. It has several where two feeds read it."""
    by_name: dict[object, list[Listed]] = {}
    for each in listed:
        by_name.setdefault(identity(each.entry), []).append(each)
    return [
        sorted(same, key=lambda it: recency(it.entry), reverse=True) for same in by_name.values()
    ]


def recency(entry: Entry[Account]) -> tuple[bool, datetime]:
    """A live source would have told of a change. A file is only as good as its time."""
    return entry.basis.condition == "fresh" and not entry.state.read_from, entry.basis.as_of


def _held(each: Listed) -> tuple[float, ...]:
    return tuple(sorted(it.quantity for it in each.account.positions or ()))


def _accounts(count: int, kind: str) -> str:
    return f"{count:,} {kind}account{'' if count == 1 else 's'}"


def _of_one_day(same: list[Listed]) -> list[Listed]:
    """All of them, or where days differ, as with an old export, those that have the current day."""
    for some in (same, [it for it in same if it.now.is_current and it.account.trading_day]):
        if len({each.account.trading_day for each in some}) == 1:
            return some
    return []


def _sums(same: list[Listed], kind: str) -> str:
    of_day = _of_one_day(same)
    counted = of_day or same
    first = counted[0]  # a fact belongs to one topic
    show = first.out.about(account=_accounts(len(same), kind)).show
    held = combined(*(each.entry.basis for each in same))
    balance = show(figures.SUM_BALANCE, total([each.account.balance for each in same]), held)
    realised = total([each.account.day_pnl for each in of_day]) if of_day else None
    basis = combined(*(it.entry.basis for it in counted), *(it.now.day_basis for it in counted))
    whose = _accounts(len(counted), kind)
    day_pnl = first.out.about(account=whose).show(figures.SUM_DAY_PNL, realised, basis)
    if realised is not None and not first.now.is_current:
        day_pnl += f" (for {first.account.trading_day})"
    if len(counted) < len(same):
        entries = {each.entry for each in counted}
        names = first_names([it.name for it in same if it.entry not in entries], 3)
        day_pnl += f" (of {whose} only; left out, as not dated the current trading day: {names})"
    basis = combined(held, *(each.now.open_basis for each in same))
    open_pnl = show(figures.SUM_OPEN_PNL, total([each.now.open_pnl for each in same]), basis)
    return f"balance {balance}; realised day P&L {day_pnl}; open P&L {open_pnl}"


MODULE = Module(
    "account",
    "Account",
    Account,
    15 * 60,
    section=_write,
    when_partial=(
        "INCOMPLETE: an account source above has no data. Its accounts are in no count or sum"
        " here, and may hold open positions."
    ),
    attention=attention,
    lists=figures.LISTS,
    read_from=lambda account: account.read_from,
    feed=FeedRules(
        reader="aggregator.feeds.account.reader:read_account",
        settings=("account", "balance", "balance_date"),
        hints=("point_values",),
        typed_in={"balance": "trading_day"},
        renewed="when saved",
    ),
)
