"""A prop trader's desk at two moments of one morning. The accounts and headlines are made up."""

import json
import math
import re
from datetime import datetime, timedelta
from pathlib import Path

import msgspec
from msgspec.structs import replace

from aggregator.clock import DEFAULT_ZONE, Clock, time_zone
from aggregator.markets.products import PRODUCTS
from aggregator.markets.venues import root
from aggregator.modules.basis import Basis
from aggregator.modules.registry import Registry
from aggregator.modules.writer import Entry, UncutWriter

FOLDER = Path(__file__).parent


def desk(name):
    """Its states by topic, and its moment: the arguments of `render`."""
    saved, modules = json.loads((FOLDER / f"{name}.json").read_bytes()), Registry()
    states = {
        topic: msgspec.json.decode(
            json.dumps(state), type=modules[topic.partition("/")[0]].state_type
        )
        for topic, state in saved["topics"].items()
    }
    return states, datetime.fromisoformat(saved["at"])


def copy_of(account, name, *, balance=0, ratio=1, lag_s=0, ticks=0, moves_orders=False, **fields):
    """As a trade copier makes one: at a ratio of size, filled `ticks` worse on each entry."""

    def worse(it, price):
        """The price, and what that costs."""
        product = PRODUCTS[root(it.symbol)]
        slip = math.copysign(product.tick, it.quantity) * ticks
        return price + slip, slip * it.quantity * ratio * product.point_value

    trades, positions, orders, lag, lost = [], [], [], timedelta(seconds=lag_s), 0
    for it in account.trades:
        entry, cost = worse(it, it.entry_price)
        times = {"opened_at": it.opened_at + lag, "closed_at": it.closed_at + lag}
        pnl, lost = it.pnl * ratio - cost, lost + cost
        trades.append(
            replace(it, quantity=it.quantity * ratio, entry_price=entry, pnl=pnl, **times)
        )
    for it in account.positions:
        entry, cost = worse(it, it.avg_price)
        pnl = it.unrealized_pnl * ratio - cost
        positions.append(
            replace(it, quantity=it.quantity * ratio, avg_price=entry, unrealized_pnl=pnl)
        )
    for it in account.orders:
        moved = 0.25 * ticks if moves_orders else 0
        prices = {key: at + moved for key in ("price", "stop_price") if (at := getattr(it, key))}
        orders.append(replace(it, quantity=it.quantity * ratio, **prices))
    made = replace(
        account,
        name=name,
        note=re.sub(r"\d+\.00", lambda cost: f"{float(cost[0]) * ratio:.2f}", account.note),
        balance=account.balance + balance,
        day_pnl=account.day_pnl * ratio - lost,
        trades=trades,
        positions=positions,
        orders=orders,
    )
    return replace(made, **fields)


def with_unlimited_room(states, at, module):
    """One module's section, with nothing cut."""
    entries = [
        Entry(topic, topic.partition("/")[2], state, Basis(at))
        for topic, state in states.items()
        if topic.partition("/")[0] == module
    ]
    out = UncutWriter(time_zone(DEFAULT_ZONE), Clock(at, at.timestamp(), 0), lambda _: ())
    return "\n".join(it for it in Registry()[module].section(entries, out) if isinstance(it, str))
