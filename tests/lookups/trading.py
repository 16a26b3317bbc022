"""Accounts for the `trades` lookup's tests, and a desk that holds them."""

from datetime import UTC, date, datetime, timedelta

import msgspec

from aggregator.feeds import read_account
from aggregator.feeds.run.inputs import Options
from aggregator.modules import Account, RoundTrip
from aggregator.modules.trades.answer import TradesFound
from tests.feeds.files import document
from tests.journal.desk import ZONE, Desk

FRIDAY, MONDAY = date(2026, 3, 6), date(2026, 3, 9)


def at(clock, day=FRIDAY):
    return datetime.fromisoformat(f"{day}T{clock}").replace(tzinfo=ZONE)


def trip(clock, pnl, day=FRIDAY, quantity=1, symbol="ESH6", **more):
    """It lasts three minutes."""
    fields = {"entry_price": 5000, "exit_price": 5000 + pnl / 50 / quantity, **more}
    opened = at(clock, day)
    closed = opened + timedelta(minutes=3)
    return RoundTrip(
        symbol=symbol, quantity=quantity, opened_at=opened, closed_at=closed, pnl=pnl, **fields
    )


def account(*trades, **more):
    fields = {
        "name": "APEX-1",
        "currency": "USD",
        "trading_day": FRIDAY,
        "day_pnl": sum(it.pnl for it in trades),
        "day_trades": len(trades),
        "trades": trades,
        "positions": (),
        "orders": (),
    }
    return Account(**fields | more)


def found_in(result):
    return msgspec.json.decode(result.data, type=TradesFound)


def totals(result):
    """P&L and count, by day and account."""
    found = found_in(result)
    return {
        (row.day, found.accounts[row.account].name): (row.totals.pnl, row.totals.trades)
        for row in found.days
    }


class Trading(Desk):
    def __init__(self, file, clock="12:00", day=FRIDAY, **options):
        super().__init__(file, at(clock, day).astimezone(UTC), **{"trade_days": 400, **options})

    def show(self, state, topic="account", **envelope):
        """For long enough that the journal sees it."""
        self.send(topic, state, **envelope)
        self.wait(1)

    def export(self, content, **options):
        for reading in read_account(document(content, "f", self.at), options=Options(**options)):
            key = f"/{reading.key}" if reading.key else ""
            self.send(f"account_history{key}", reading.tables[0] if reading.tables else None)
            self.send(f"account{key}", reading.state)
        self.wait(1)

    def skip_to(self, clock, day=FRIDAY):
        self.sleep(at(clock, day).timestamp() - self.at.timestamp())

    def trades(self, until=None, **arguments):
        result = self.lookup("trades", until, **arguments)
        assert "The rest is cut" not in result.markdown
        assert len(result.written()) >= len(result.facts)
        return result
