"""An account whose holder is not live, held against what other feeds have said of it since."""

import math
from datetime import datetime

from msgspec import Raw, json, structs

from aggregator.core.outgoing import Outgoing
from aggregator.core.updates import encode
from aggregator.feeds.run.inputs import sentences
from aggregator.markets.hours import trading_day
from aggregator.markets.likeness import is_same_contract
from aggregator.modules import Account, Position, RoundTrip
from aggregator.modules.account.exposure import all_in_words, open_positions
from aggregator.modules.trades.merge import not_among

SAME_PRICE = 1e-6  # relative, since an average may be rounded
MOVED_BY_A_TRADE = ("balance", "day_pnl", "day_trades", "win_rate", "trades", "day_lows")
GO_WITH_THOSE = (
    "balance_has_open_pnl", "trading_day", "day_ends_at", "pnl_as_of", "carried", "ended_day",
    "read_from",
)  # fmt: skip
TRADED = "This account may have traded since, so its balance and day's result are not known."


def checked_against(message: Outgoing, report: Outgoing, *, is_offered: bool) -> Outgoing:
    """What a later report outdates is unknown, unless its feed still offers the whole day.

    Positions are never taken from it alone: an export may lack some, and a platform's is over.
    """
    since, as_of = message.as_of, report.as_of
    if not (message.encoded and report.encoded and since and as_of and since < as_of):
        return message
    account, later = (json.decode(it, type=Account) for it in (message.encoded, report.encoded))
    has_traded = any(it.closed_at > since for it in later.trades or ())
    is_whole, on_positions = _has_whole_day(later, account, since), None
    if account.positions is not None and not _agree(account, later):
        has_traded = has_traded or later.positions is not None
        on_positions = _on_positions(later)
        account = structs.replace(account, positions=None, orders=None)
    if has_traded and is_offered and is_whole:
        note = sentences("These figures are from a later report.", on_positions, later.note)
        return _holding(structs.replace(message, as_of=as_of), _carried_on(account, later), note)
    if has_traded:
        account = structs.replace(account, **dict.fromkeys(MOVED_BY_A_TRADE))
    return _holding(message, account, sentences(has_traded and TRADED, on_positions, account.note))


def _holding(message: Outgoing, account: Account, note: str | None) -> Outgoing:
    return structs.replace(message, encoded=Raw(encode(structs.replace(account, note=note))))


def _has_whole_day(later: Account, account: Account, since: datetime) -> bool:
    """Fills that begin after a position was opened would count its exit as an entry."""
    shown: list[Position | RoundTrip]
    shown = [*open_positions(later), *(it for it in later.trades or () if it.closed_at > since)]
    for held in () if later.positions is None else open_positions(account):
        alike = (it for it in shown if is_same_contract(it.symbol, held.symbol))
        if not any(it.quantity * held.quantity > 0 for it in alike):
            return False
    day = account.trading_day or trading_day(since)
    if later.trading_day and later.trading_day != day:
        return later.trading_day > day
    return not not_among(account.trades or (), later.trades or ())


def _carried_on(account: Account, later: Account) -> Account:
    """Its old orders and open P&L must not pass for those of the later time."""
    return structs.replace(
        account,
        **{name: getattr(later, name) for name in (*MOVED_BY_A_TRADE, *GO_WITH_THOSE)},
        positions=None if account.positions is None else later.positions,
        orders=None,
        daily_loss_limit=account.daily_loss_limit or later.daily_loss_limit,
    )


def _on_positions(later: Account) -> str:
    why = "does not give them"
    if later.positions is not None:
        why = f"differs, and shows {all_in_words(later) or 'no position'}"
    return f"Positions and orders are unknown: a later report of this account {why}."


def _agree(account: Account, later: Account) -> bool:
    ours, theirs = open_positions(account), open_positions(later)
    return len(ours) == len(theirs) and all(any(_is_same(a, b) for b in theirs) for a in ours)


def _is_same(one: Position, other: Position) -> bool:
    """The same size at another price was closed and entered again."""
    if one.quantity != other.quantity or not is_same_contract(one.symbol, other.symbol):
        return False
    if one.avg_price is None or other.avg_price is None:
        return True
    return math.isclose(one.avg_price, other.avg_price, rel_tol=SAME_PRICE)
