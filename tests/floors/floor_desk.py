"""One account with a drawdown rule, in a core that can be killed and started again."""

from datetime import UTC, date, datetime

import msgspec

from aggregator.feeds.run.limits import AccountTable, AccountTables
from aggregator.modules.account.floor import Trail
from tests.core.rig import Rig

MONDAY = date(2026, 3, 2)
MORNING = datetime(2026, 3, 2, 14, 30, tzinfo=UTC)
CLOSE = datetime(2026, 3, 2, 22, tzinfo=UTC)  # 16:00 in Chicago


class Desk:
    def __init__(self, rule="intraday", at=MORNING, **settings):
        self.settings = {
            "drawdown": 2000,
            "drawdown_trails": rule,
            "drawdown_floor": 48_000,
            "drawdown_floor_date": MONDAY,
        }
        self.disk, self.rig = {}, Rig()
        self.rig.at = at
        self.restart(**settings)

    def restart(self, **settings):
        """Nothing is left but the bytes that were saved."""
        self.settings = {k: v for k, v in (self.settings | settings).items() if v is not None}
        at, self.rig = self.rig.at, Rig()
        self.rig.at, floors = at, self.rig.core.floors
        tables = AccountTables({"A": AccountTable.read(self.settings)})
        self.rig.store.groups["account"].typed_in = tables
        floors.trails = {k: msgspec.json.decode(v, type=Trail) for k, v in self.disk.items()}
        floors.save = lambda name, trail: self.disk.update({name: msgspec.json.encode(trail)})

    def account(self, balance=50_000, positions=(), *, age_s=0, **fields):
        state = {"name": "A", "balance": balance, "positions": positions, "day_pnl": 0, **fields}
        self.rig.send("account/A", state, as_of=self.rig.time(-age_s))

    def chart(self, price, *, age_s=0, **fields):
        state = {"symbol": "ESH6", "last_price": price, **fields}
        self.rig.send("chart", state, as_of=self.rig.time(-age_s))

    def wait(self, seconds):
        """The aggregator runs meanwhile, and no snapshot is asked for."""
        while seconds > 0:
            self.rig.wait(step := min(seconds, 20))
            self.rig.core.floors.sweep(self.rig.now)
            seconds -= step

    def sleep_until(self, at):
        self.rig.wait((at - self.rig.at).total_seconds())
        self.rig.core.floors.sweep(self.rig.now)

    def floor(self):
        """And why it is only "at least"."""
        state = self.rig.states()["account/A"]
        return state.get("drawdown_floor"), state.get("floor_at_least")

    def snapshot(self):
        return self.rig.core.snapshot(self.rig.now)[0]

    def line(self):
        lines = self.rig.markdown().splitlines()
        return next(it for it in lines if it.startswith("- Drawdown floor"))


def long(pnl=None, **fields):
    """One ES from 6,000, at 50 a point."""
    return [{"symbol": "ESH6", "quantity": 1, "avg_price": 6000, "unrealized_pnl": pnl, **fields}]
