"""Two versions of one account's day as one, with no trade lost and none counted twice."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from msgspec import structs

from aggregator.markets.hours import trading_day
from aggregator.markets.likeness import is_same_contract
from aggregator.modules.account.state import RoundTrip
from aggregator.modules.lookup import Keeps
from aggregator.modules.module import Module
from aggregator.modules.trades.days import (
    AccountDay,
    adds_up,
    closes,
    pages_of_account,
    pages_of_history,
    pnl_of,
)
from aggregator.modules.trades.stops import SAME_FILL, continued
from aggregator.modules.trades.table import AccountHistory

MAX_WITHDRAWN = 500
OPEN_COSTS = 25  # what an open position's fees may hide. Within it, the count decides
MAX_COMPARED = 250_000  # pairs of trades; beyond it, only those that are equal are matched
ZONE_STEP_S, MOST_SHIFT_S = 1800, 19 * 3600  # what reading a file in the wrong zone does to a time

Trades = tuple[RoundTrip, ...]


def merged(old: AccountDay, new: AccountDay) -> AccountDay:
    """The new one rules, as far as it knows the day."""
    if new.is_fragment and not old.is_fragment:
        old, new = new, old
    if new.trades is None:
        return _with_totals(old, new)
    if old.simulated != new.simulated and not set(old.counted()) & set(new.trades):
        return structs.replace(new, withdrawn=tuple(old.counted()))
    listed = (*new.trades, *new.forgotten, *new.withdrawn)
    missing, forgotten, withdrawn = (
        not_among(it, listed) for it in (old.trades or (), old.forgotten, old.withdrawn)
    )
    has_moved = (new.count, new.pnl) != (old.count, old.pnl)
    # Where the totals have grown by it, a trade just like an earlier one is another.
    if (missing or forgotten) and (not has_moved or _leaves_out(new, missing, old)):
        moved = list(Counter(new.trades) - Counter(old.trades or ()))
        missing, forgotten = _unshifted(missing, moved), _unshifted(forgotten, moved)
    kept, behind, gone = _sorted_out(missing, old, new) if missing else ((), (), ())
    day = structs.replace(
        new,
        currency=new.currency or old.currency,
        trades=kept + new.trades,
        lacks_trades=new.lacks_trades and not adds_up(kept + new.trades, new.pnl),
        forgotten=forgotten + behind + new.forgotten,
        withdrawn=(withdrawn + gone + new.withdrawn)[-MAX_WITHDRAWN:],
    )
    return _restored(day)


def _restored(day: AccountDay) -> AccountDay:
    """Trades that seemed to be out of the source's totals, once those show that they are in."""
    listed, unlisted = day.trades or (), day.forgotten + day.withdrawn
    if not unlisted or day.pnl is None:
        return day
    every = unlisted + listed
    is_closer = abs(day.pnl - pnl_of(every)) <= abs(day.pnl - pnl_of(listed))
    if (is_closer and day.count == len(every)) or (pnl_of(unlisted) and adds_up(every, day.pnl)):
        return structs.replace(day, trades=every, forgotten=(), withdrawn=(), lacks_trades=False)
    return day


def _with_totals(old: AccountDay, new: AccountDay) -> AccountDay:
    """The new one lists no trades."""
    if new.pnl is None and new.count is None:
        return new if old.pnl is None and old.count is None and old.trades is None else old
    knows_less = new.count is not None and new.count < (old.count or 0)
    if not old.is_fragment and knows_less and (old.trades or not new.count):
        return old
    if old.pnl and new.pnl == 0 and not new.count and closes(trading_day(new.as_of)) < new.as_of:
        return old  # its source was reset once the market had closed
    has_moved = old.is_fragment or new.pnl != old.pnl or old.lacks_trades
    day = structs.replace(
        new,
        as_of=max(old.as_of, new.as_of),
        caveats=new.caveats or old.caveats,
        score=new.score or (None if has_moved else old.score),
        trades=old.trades,
        lacks_trades=old.trades is not None and has_moved and not adds_up(old.trades, new.pnl),
        forgotten=old.forgotten,
        withdrawn=old.withdrawn,
    )
    return _restored(day)


def _sorted_out(missing: Trades, old: AccountDay, new: AccountDay) -> tuple[Trades, Trades, Trades]:
    """Those that are still in the source's totals, those it has forgotten, and those withdrawn."""
    listed = new.trades or ()
    if (
        new.is_fragment
        or new.lacks_trades
        or (pnl_of(missing) and adds_up(missing + listed, new.pnl))
    ):
        return missing, (), ()
    first = min((it.closed_at for it in listed), default=None)
    later = tuple(it for it in missing if it.closed_at > new.as_of)
    known = [it for it in missing if it.closed_at <= new.as_of]
    earlier = tuple(it for it in known if first is None or it.closed_at < first)
    amid = tuple(it for it in known if first is not None and it.closed_at >= first)
    if old.is_fragment and not _leaves_out(new, earlier + amid, old):
        return earlier + amid, later, ()
    if not _leaves_out(new, earlier, old):  # it lists only its latest
        return earlier, later, amid
    if not amid and len(missing) == len(old.trades or ()):  # it has begun again
        return (), earlier + later, ()
    return (), later, earlier + amid


def _leaves_out(day: AccountDay, earlier: Trades, before: AccountDay) -> bool:
    """Whether a day's totals show that these are not in them."""
    listed = day.trades or ()
    if _goes_on(before, day):
        return False
    if pnl_of(earlier) and adds_up(listed, day.pnl):
        return True
    count = day.score.trades if day.score else day.count
    if count is None or count >= len(earlier) + len(listed):
        return False
    rest = None if day.pnl is None else day.pnl - pnl_of(listed)
    return rest is None or abs(rest) <= abs(rest - pnl_of(earlier))


def _goes_on(old: AccountDay, new: AccountDay) -> bool:
    """Whether the totals are the old ones and the trades since, as if none had been dropped."""
    if old.pnl is None or new.pnl is None or (new.count or 0) <= (old.count or 0):
        return False
    listed = new.trades or ()
    since = pnl_of(not_among(listed, old.trades or ()))
    return abs(new.pnl - old.pnl - since) <= abs(new.pnl - pnl_of(listed)) + OPEN_COSTS


def not_among(trades: Sequence[RoundTrip], others: Sequence[RoundTrip]) -> Trades:
    """Those of which `others` have no version, equal or corrected."""
    if not trades or trades == others[: len(trades)]:
        return ()
    ours, theirs = Counter(trades), Counter(others)
    left, changed = list((ours - theirs).elements()), list(theirs - ours)
    if len(left) * len(changed) > MAX_COMPARED:
        return tuple(left)
    return tuple(it for it in left if not any(_is_version(it, other) for other in changed))


def _is_version(one: RoundTrip, other: RoundTrip) -> bool:
    """An account holds one position in a contract, so two trades at one time are the same."""
    if one.quantity * other.quantity <= 0 or not is_same_contract(one.symbol, other.symbol):
        return False
    if _began(one) < other.closed_at and _began(other) < one.closed_at:
        return True
    if abs(one.closed_at - other.closed_at) < SAME_FILL:
        return abs(_began(one) - _began(other)) < SAME_FILL or not (
            one.opened_at and other.opened_at
        )
    return False


def _unshifted(trades: Trades, others: Sequence[RoundTrip]) -> Trades:
    if not trades:
        return ()
    alike = {shape(it): it for it in others}
    return tuple(
        it for it in trades if not (shape(it) in alike and is_shifted(it, alike[shape(it)]))
    )


def _began(trip: RoundTrip) -> datetime:
    return trip.opened_at or trip.closed_at


def shape(trip: RoundTrip) -> tuple[object, ...]:
    """All of a trade that reading it in another time zone leaves as it is."""
    lasted, past = trip.closed_at - _began(trip), trip.closed_at.timestamp() % ZONE_STEP_S
    return trip.symbol, trip.quantity, trip.entry_price, trip.exit_price, lasted, round(past, 3)


def is_shifted(one: RoundTrip, other: RoundTrip) -> bool:
    if None in (one.opened_at, one.entry_price, one.exit_price):
        return one == other
    apart_s = abs((one.closed_at - other.closed_at).total_seconds())
    return apart_s <= MOST_SHIFT_S and shape(one) == shape(other)


def next_page(kept: AccountDay, new: AccountDay) -> AccountDay:
    """What one topic's page becomes with its next state."""
    seen = kept.watches if new.watches is None else continued(kept.watches or (), new.watches)
    return structs.replace(merged(kept, new), watches=seen)


def _to_keep(kept: AccountDay, new: AccountDay) -> AccountDay:
    """A page on which only the time has moved is written once a minute."""
    page = next_page(kept, new)
    return kept if _to_the_minute(page) == _to_the_minute(kept) else page


def _to_the_minute(page: AccountDay) -> AccountDay:
    def floor(at: datetime) -> datetime:
        return at.replace(second=0, microsecond=0)

    seen = tuple(
        structs.replace(it, until=floor(it.until)) if it.is_open else it
        for it in page.watches or ()
    )
    return structs.replace(page, as_of=floor(page.as_of), watches=seen)


OF_ACCOUNTS = Keeps(AccountDay, pages_of_account, _to_keep, is_trades=True)
OF_HISTORIES = Keeps(AccountDay, pages_of_history, _to_keep, is_trades=True)
HISTORY = Module(
    "account_history", "Account history", AccountHistory, 15 * 60, table_of="account",
    keeps=OF_HISTORIES, stands_alone=lambda history: history.stands_alone,
)  # fmt: skip
