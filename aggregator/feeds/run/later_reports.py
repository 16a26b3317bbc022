"""An account whose holder is not live, held against what other feeds have said of it since."""

import math
from collections.abc import Iterable

from msgspec import Raw, json, structs

from aggregator.core.outgoing import Outgoing
from aggregator.core.updates import encode
from aggregator.feeds.run.inputs import sentences
from aggregator.markets.likeness import is_same_contract
from aggregator.modules import Account, Position
from aggregator.modules.account.figures import gain
from aggregator.modules.section import first_names
from aggregator.text import number, plain

SAME_PRICE = 1e-6  # relative, since an average may be rounded
MOVED_BY_A_TRADE = ("balance", "day_pnl", "day_trades", "win_rate", "trades", "day_lows")


def checked_against(message: Outgoing, reports: Iterable[Outgoing]) -> Outgoing:
    """What the latest report shows to be out of date is unknown.

    It is not replaced by that report's: an export may lack positions, and a platform's is over.
    """
    dated = {it.as_of: it.encoded for it in reports if it.as_of and it.encoded}
    if not (message.encoded and message.as_of and dated) or max(dated) <= message.as_of:
        return message
    account = json.decode(message.encoded, type=Account)
    later = json.decode(dated[max(dated)], type=Account)
    has_traded = any(it.closed_at > message.as_of for it in later.trades or ())
    if account.positions is not None and not _agree(_open(account), _open(later)):
        has_traded = has_traded or later.positions is not None
        note = sentences(_on_positions(later), account.note)
        account = structs.replace(account, positions=None, orders=None, note=note)
    if has_traded:
        note = sentences(_on_money(later), account.note)
        account = structs.replace(account, note=note, **dict.fromkeys(MOVED_BY_A_TRADE))
    return structs.replace(message, encoded=Raw(encode(account)))


def _on_positions(later: Account) -> str:
    why = "does not give them"
    if later.positions is not None:
        shown = first_names([_words(it) for it in _open(later)], 3)
        why = f"differs, and shows {shown or 'no position'}"
    return f"Positions and orders are unknown: a later report of this account {why}."


def _on_money(later: Account) -> str:
    words = "This account may have traded since, so its balance and day's result are not known"
    if later.day_pnl is None or later.trading_day is None:
        return f"{words}."
    return f"{words}. A later report's day P&L for {later.trading_day} is {gain(later.day_pnl)}."


def _open(account: Account) -> list[Position]:
    return [it for it in account.positions or () if it.quantity]


def _agree(ours: list[Position], theirs: list[Position]) -> bool:
    return len(ours) == len(theirs) and all(any(_is_same(a, b) for b in theirs) for a in ours)


def _is_same(one: Position, other: Position) -> bool:
    """The same size at another price was closed and entered again."""
    if one.quantity != other.quantity or not is_same_contract(one.symbol, other.symbol):
        return False
    if one.avg_price is None or other.avg_price is None:
        return True
    return math.isclose(one.avg_price, other.avg_price, rel_tol=SAME_PRICE)


def _words(held: Position) -> str:
    side = "long" if held.quantity > 0 else "short"
    return f"{side} {number(abs(held.quantity))} {plain(held.symbol)}"
