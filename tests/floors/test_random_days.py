"""Random trading days, with the firm's own floor worked out beside ours."""

import random
from datetime import UTC, date, datetime, time

import pytest

from tests.floors.floor_desk import Desk

DAYS = [date(2026, 2, day) for day in (4, 5, 6, 9, 10)]  # over a weekend
ALLOWANCE = 2000


class Firm:
    """Sees everything. `seen` is the floor from only what we were shown."""

    def __init__(self, floor, stops_at):
        self.true = self.seen = floor
        self.stops_at, self.was_missed = stops_at, False

    def count(self, value, is_seen):
        floor = min(value - ALLOWANCE, self.stops_at or float("inf"))
        self.true = max(self.true, floor)
        if is_seen:
            self.seen = max(self.seen, floor)
        self.was_missed |= not is_seen


class Trader:
    def __init__(self, luck):
        self.luck, self.balance, self.price = luck, 50_000, 6000
        self.size, self.entry, self.opened_at, self.day_pnl, self.trades = 0, 0, None, 0, []

    def open_pnl(self):
        return (self.price - self.entry) * self.size * 50

    def act(self, at, must_be_flat):
        if self.size and (must_be_flat or self.luck.random() < 0.2):
            pnl = self.open_pnl() - 4 * abs(self.size)
            times = {"opened_at": self.opened_at, "closed_at": at}
            self.trades.append({"symbol": "ESH6", "quantity": self.size, "pnl": pnl, **times})
            self.balance, self.day_pnl, self.size = self.balance + pnl, self.day_pnl + pnl, 0
        elif not (self.size or must_be_flat) and self.luck.random() < 0.4:
            self.size, self.entry, self.opened_at = self.luck.choice([-2, 1, 3]), self.price, at

    def publish(self, desk, day, states_pnl):
        position = {"symbol": "ESH6", "quantity": self.size, "avg_price": self.entry}
        if states_pnl:
            position["unrealized_pnl"] = self.open_pnl()
        positions = [position] if self.size else []
        desk.account(
            self.balance, positions, day_pnl=self.day_pnl, trades=self.trades, trading_day=day
        )


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("rule", ["intraday", "daily"])
def test_the_floor_is_the_firms_or_says_that_it_may_be_higher(rule, seed):
    luck = random.Random(seed)
    stops_at, states_pnl = luck.choice([None, 50_100, 49_000]), luck.random() < 0.5
    mishap_rate = luck.choice([0, 0.01, 0.05])
    firm, trader = Firm(48_000, stops_at), Trader(luck)
    desk = Desk(rule, drawdown_floor_date=DAYS[0], drawdown_stops_at=stops_at)
    desk.rig.at, last = datetime(2026, 2, 4, tzinfo=UTC), 0
    for day in DAYS:
        # The last ten minutes before the close, in steps of ten seconds.
        desk.sleep_until(datetime.combine(day, time(21, 50), UTC))
        trader.day_pnl, trader.trades, mishap = 0, [], None
        is_undisturbed = day == DAYS[0]
        if day != DAYS[0] and luck.random() < 0.25:  # a payout
            trader.balance -= 500
            firm = Firm(min(trader.balance - ALLOWANCE, stops_at or 99_000), stops_at)
            desk.restart(drawdown_floor=firm.true, drawdown_floor_date=day)
            is_undisturbed, last = True, 0
        for step in range(61):
            was_watched = not mishap
            if step and luck.random() < (0.15 if mishap else mishap_rate):
                mishap = None if mishap else luck.choice(["killed", "failing"])
                is_undisturbed = False
                if mishap == "killed":
                    desk.restart()
            trader.price += luck.randint(-12, 13) / 4
            peak = trader.balance + trader.open_pnl()
            if not mishap:
                desk.chart(trader.price)
                if step and states_pnl:
                    trader.publish(desk, day, states_pnl)
            trader.act(desk.rig.at, must_be_flat=step in (0, 59, 60))
            if rule == "intraday":
                firm.count(peak, was_watched and not mishap)
                firm.count(trader.balance + trader.open_pnl(), not mishap)
            elif step == 60:
                firm.count(trader.balance, not mishap)
            if mishap == "failing":
                desk.rig.send("account/A", {"name": "A", "balance": 99_000}, problem="No answer.")
            elif not mishap:
                trader.publish(desk, day, states_pnl)
            if not mishap and (step == 60 or luck.random() < 0.15):
                floor, doubt = desk.floor()
                assert max(last, firm.seen) <= floor <= firm.true
                assert doubt or floor == firm.true
                if is_undisturbed or (rule == "daily" and not firm.was_missed):
                    assert not doubt
                last = floor
            desk.rig.wait(10)
            if mishap in (None, "failing"):
                desk.rig.core.floors.sweep(desk.rig.now)
