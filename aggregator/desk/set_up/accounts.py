"""Each account's limits, drawdown rule and practice mark: its `[accounts.NAME]` table."""

from typing import Any

import msgspec
from msgspec import Struct

from aggregator.clock import read_clock
from aggregator.core.snapshot import Snapshot, entries_of
from aggregator.desk.set_up import toml_text
from aggregator.desk.set_up.draft import Draft, changed, id_of
from aggregator.desk.set_up.forms import Form
from aggregator.desk.set_up.refusal import Refusal, changed_meanwhile
from aggregator.errors import AggregatorError
from aggregator.feeds.run.limits import AccountTable
from aggregator.feeds.run.settings import Key
from aggregator.markets.hours import trading_day

FORM = Form(
    AccountTable,
    [
        "daily_loss_limit",
        "drawdown_floor",
        "drawdown_trails",
        "drawdown",
        "drawdown_stops_at",
        "simulated",
    ],
)


class Entered(Struct, kw_only=True, forbid_unknown_fields=True):
    name: Key
    id: str  # of its table as the form showed it
    values: dict[str, str] = {}
    is_reset: bool = False  # which may well restore the very floor that the form shows


def listed(draft: Draft, snapshot: Snapshot | None) -> list[dict[str, Any]]:
    """Those that have appeared, then those that only have a table."""
    seen: dict[str, bool] = {}
    for entry in entries_of(snapshot).get("account", []) if snapshot else []:
        name = entry.key if entry.key in draft.accounts else entry.state.name or entry.key
        if name and not entry.is_shared:
            seen[name] = entry.state.simulated
    return [
        {
            "name": name,
            "id": id_of(table := draft.accounts.get(name, {})),
            "is_seen": name in seen,
            "is_practice": seen.get(name, False),
            "values": FORM.shown(table),
        }
        for name in dict.fromkeys([*sorted(seen), *draft.accounts])
    ]


def save(draft: Draft, entered: Entered) -> None:
    before = draft.accounts.get(entered.name, {})
    if id_of(before) != entered.id:
        raise changed_meanwhile()
    changes = FORM.changes(entered.values, before)
    if entered.is_reset:
        changes["drawdown_reset_at"] = now = read_clock().at.replace(microsecond=0)
        if "drawdown_floor" in changed(before, changes):
            changes.setdefault("drawdown_floor_date", trading_day(now))
    try:
        AccountTable.read(table := changed(before, changes))
    except (msgspec.ValidationError, AggregatorError) as error:
        raise Refusal("other", str(error)) from None
    draft.save(toml_text.with_account_changed(draft.text, entered.name, changes if table else None))
