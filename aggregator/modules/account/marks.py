"""The chart price, if any, at which a position may be valued."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from aggregator.markets.hours import trading_day
from aggregator.markets.likeness import Likeness, likeness
from aggregator.modules.account.state import Position
from aggregator.modules.basis import Basis
from aggregator.modules.chart import Chart
from aggregator.modules.writer import Entry

OUTDATES = timedelta(seconds=30)  # a chart that is so much newer overrules the source's open P&L
MOST_BEHIND = timedelta(minutes=2)  # how much older than an account's state its inputs may be


class Mark(NamedTuple):
    symbol: str
    price: float
    basis: Basis


def mark(
    charts: Sequence[Entry[Chart]], position: Position, account: Basis, pnl_at: datetime
) -> Mark | str:
    """Or why there is none. `pnl_at` is when the source's own open P&L was true."""
    usable, why_not = [], "there is no fresh chart of it"
    for chart in charts:
        symbol, price, basis = chart.state.symbol, chart.state.last_price, chart.basis
        like = _would_value(chart, position, pnl_at)
        if price is None or not like or basis.condition != "fresh":
            continue
        if not basis.can_inform(account):
            why_not = "its chart is simulated"
        elif position.opened_at and basis.as_of < position.opened_at:
            why_not = "its chart's price is from before it was opened"
        elif account.as_of - basis.as_of > MOST_BEHIND:
            why_not = "its chart's price is over 2 min older than this account's figures"
        else:
            is_approximate = like is Likeness.MAYBE
            usable.append(Mark(symbol, price, basis._replace(is_approximate=is_approximate)))
    if not usable:
        return why_not
    return max(usable, key=lambda it: (not it.basis.is_approximate, it.basis.as_of))


def lost_mark(
    charts: Sequence[Entry[Chart]], position: Position, account: Basis, pnl_at: datetime
) -> Mark | None:
    """The latest price that would value the position if its chart were fresh."""
    lost = [
        Mark(chart.state.symbol, chart.state.last_price, chart.basis)
        for chart in charts
        if chart.state.last_price is not None
        and chart.basis.condition != "fresh"
        and chart.basis.can_inform(account)
        and _would_value(chart, position, pnl_at)
    ]
    return max(lost, key=lambda it: it.basis.as_of, default=None)


def _would_value(chart: Entry[Chart], position: Position, pnl_at: datetime) -> Likeness | None:
    is_stated = position.unrealized_pnl is not None
    if is_stated and chart.basis.as_of - pnl_at <= OUTDATES:
        return None
    like = likeness(position.symbol, chart.state.symbol, position.point_value)
    return None if is_stated and like is Likeness.MAYBE else like


def prior_close(charts: Sequence[Entry[Chart]], position: Position, account: Basis) -> Mark | None:
    """Approximate, since a chart has the prior day's last price, and firms use its settlement."""
    for chart in charts:
        state, price = chart.state, (chart.state.levels or {}).get("prior day close")
        began = state.session_start or chart.basis.as_of
        if (
            price is not None
            and likeness(position.symbol, state.symbol, position.point_value)
            and chart.basis.can_inform(account)
            and trading_day(began) == trading_day(account.as_of)
        ):
            # It holds all day, however old the chart's last price is.
            basis = Basis(account.as_of, simulated=chart.basis.simulated, is_approximate=True)
            return Mark(state.symbol, price, basis)
    return None
