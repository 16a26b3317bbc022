"""A platform's last state beside an export that goes on past it."""

from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from aggregator.modules.account.state import Account, Position, RoundTrip
from aggregator.modules.basis import Basis
from aggregator.modules.lookup import Trouble
from aggregator.modules.trades.accounts import accounts
from aggregator.modules.trades.table import standing_alone
from aggregator.modules.writer import Entry

NOW = datetime(2026, 3, 3, 16, tzinfo=UTC)
DAY, MINUTE = NOW.date(), timedelta(minutes=1)
SHORT = Position(symbol="NQ 03-26", quantity=-2)


@pytest.mark.parametrize(("age", "held", "pnl"), [(10, (), -1508.4), (1, (SHORT,), -4.2)])
def test_a_later_trade_closes_a_position_and_counts_its_costs_once(age, held, pnl):
    trip = RoundTrip(symbol="NQ MAR26", quantity=-2, closed_at=NOW - 5 * MINUTE, pnl=-1508.4)
    last = Account(name="A", trading_day=DAY, day_pnl=-4.2, trades=(), positions=(SHORT,))
    export = Account(name="A", trading_day=DAY, day_pnl=trip.pnl, trades=(trip,))
    platform = Entry("account/A", "A", last, Basis(NOW - age * MINUTE, "failing"))
    file = Entry("account_history/A/f", "A/f", standing_alone(export, "A", ()), Basis(NOW))
    desk = SimpleNamespace(
        held=lambda kind: [platform if kind is Account else file],
        table=lambda *_: None,
        history=None,
        troubles=[Trouble(platform.topic, "failing", "")],
        clock=SimpleNamespace(at=NOW),
    )
    (its,) = accounts(desk, DAY, DAY)
    assert (its.positions(), its.days[DAY].pnl) == (held, pnl)
    assert its.days[DAY].counted() == [trip] or held
