from datetime import UTC, datetime, timedelta

from aggregator import render
from aggregator.demo.chart import price
from aggregator.demo.market import SIMULATED, account, other_accounts

NOW = datetime(2026, 3, 2, 15, 41, tzinfo=UTC)


def test_every_state_is_simulated():
    states = [*(make(NOW) for make in SIMULATED.values()), *other_accounts(NOW).values()]
    assert all(state.simulated for state in states)


def test_the_position_was_opened_when_the_market_was_at_its_price():
    (position,) = account(NOW).positions
    assert position.opened_at < NOW
    assert price(position.opened_at) == position.avg_price


def test_several_kinds_need_attention_at_any_time():
    for minutes in range(0, 3000, 97):
        now = NOW + timedelta(minutes=minutes)
        states = {name: make(now) for name, make in SIMULATED.items()}
        states |= {f"account/{key}": it for key, it in other_accounts(now).items()}
        kinds = [it.kind for it in render(states, now).attention]
        assert kinds == ["limit_near", "no_stop", "leftover_order", "over_max_contracts"]
