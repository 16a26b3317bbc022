"""An account whose holder is not live, held against what other feeds have said of it since."""

import math
from datetime import UTC, datetime

from msgspec import Raw, json, structs

from aggregator.core.outgoing import Outgoing
from aggregator.core.updates import encode
from aggregator.feeds.run.inputs import sentences
from aggregator.feeds.run.limits import Limits
from aggregator.markets.hours import trading_day
from aggregator.markets.likeness import is_same_contract
from aggregator.modules import Account, Position
from aggregator.modules.account.exposure import in_words, open_positions
from aggregator.modules.account.figures import gain
from aggregator.modules.section import first_names
from aggregator.modules.trades.merge import not_among

SAME_PRICE = 1e-6  # relative, since an average may be rounded
MOVED_BY_A_TRADE = ("balance", "day_pnl", "day_trades", "win_rate", "trades", "day_lows")
GO_WITH_THOSE = (
    "balance_has_open_pnl", "trading_day", "day_ends_at", "pnl_as_of", "carried", "ended_day",
    "read_from",
)  # fmt: skip


def checked_against(message: Outgoing, report: Outgoing, *, is_offered: bool) -> Outgoing:
    """What a later report outdates is unknown, unless its feed still offers the whole day.

    Positions are never taken from it alone: an export may lack some, and a platform's is over.
    """
    if not (message.encoded and report.encoded and message.as_of and report.as_of):
        return message
    if report.as_of <= message.as_of:
        return message
    account, later = (json.decode(it, type=Account) for it in (message.encoded, report.encoded))
    has_traded = any(it.closed_at > message.as_of for it in later.trades or ())
    on_positions = on_money = None
    if account.positions is not None and not _agree(account, later):
        has_traded = has_traded or later.positions is not None
        on_positions = _on_positions(later)
        account = structs.replace(account, positions=None, orders=None)
    if has_traded and is_offered and _has_whole_day(later, account, message.as_of):
        note = sentences("These figures are from a later report.", on_positions, later.note)
        return _holding(message, _carried_on(account, later), note, report.as_of)
    if has_traded:
        on_money = _on_money(later)
        account = structs.replace(account, **dict.fromkeys(MOVED_BY_A_TRADE))
    note = sentences(on_money, on_positions, account.note)
    return _holding(message, account, note, message.as_of)


def standing_in(message: Outgoing, report: Outgoing, limits: Limits) -> Outgoing:
    """For a platform that has given nothing since a restart. `limits` are its feed's."""
    export = json.decode(report.encoded, type=Account) if report.encoded else None
    if not export or export.trading_day != trading_day(datetime.now(UTC)):
        return message
    account = structs.replace(limits.beneath(export), positions=None, orders=None)
    note = sentences("These figures are an export's, which may lack later trades.", export.note)
    return _holding(message, account, note, report.as_of)


def _holding(
    message: Outgoing, account: Account, note: str | None, as_of: datetime | None
) -> Outgoing:
    encoded = Raw(encode(structs.replace(account, note=note)))
    return structs.replace(message, encoded=encoded, as_of=as_of)


def _has_whole_day(later: Account, account: Account, as_of: datetime) -> bool:
    day = account.trading_day or trading_day(as_of)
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
        shown = first_names([in_words(it) for it in open_positions(later)], 3)
        why = f"differs, and shows {shown or 'no position'}"
    return f"Positions and orders are unknown: a later report of this account {why}."


def _on_money(later: Account) -> str:
    words = "This account may have traded since, so its balance and day's result are not known"
    if later.day_pnl is None or later.trading_day is None:
        return f"{words}."
    return f"{words}. A later report's day P&L for {later.trading_day} is {gain(later.day_pnl)}."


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
