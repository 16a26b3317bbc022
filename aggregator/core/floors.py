"""Follows each trailing floor through every state that the store takes, asked for or not."""

import copy
import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from aggregator.clock import Clock
from aggregator.core.store import Report, Store
from aggregator.core.topic import Topic
from aggregator.markets.hours import trading_day
from aggregator.modules.account.floor import Trail, is_followed, resumed
from aggregator.modules.account.floor_watch import WATCHES, Watch
from aggregator.modules.account.state import Account
from aggregator.modules.writer import Entry


@dataclass(slots=True)
class _Followed:
    account: Account  # as stated, with the floor at which it starts
    identity: str
    watch: Watch | None = None
    # By chart: the lowest and highest price at which it was valued since the last sweep.
    valued: dict[Topic, tuple[float, float]] = field(default_factory=dict)


class Floors:
    def __init__(self, store: Store, report: Report) -> None:
        # Whoever keeps trails across a restart sets these. None stands for one that was damaged.
        self.trails: dict[str, Trail | None] = {}
        self.save: Callable[[str, Trail], None] | None = None
        self._saved: dict[str, Trail] = {}
        self._store, self._report = store, report
        self._accounts, self._charts = store.groups["account"], store.groups["chart"]
        self._accounts.on_hold, self._charts.on_hold = self._take_account, self._take_chart
        self._followed: dict[Topic, _Followed] = {}
        self._chart_entries: list[Entry[Any]] | None = None  # for one round of looks

    def sweep(self, now: Clock) -> None:
        """For what time alone changes: a source goes stale, or a day closes."""
        for it in self._followed.values():
            it.valued.clear()
        self._look_at(list(self._followed), now)

    def _take_account(self, topic: Topic, now: Clock) -> None:
        account = None if topic.update is None or topic.update.shared else topic.stated()
        if account is None or account.drawdown_trails is None:
            self._followed.pop(topic, None)
            topic.followed = None
            return
        name = topic.key or account.name or ""
        # A practice account's values must never move the floor of a real one of the same name.
        whose = json.dumps([name, account.name or name, account.simulated]).encode()
        identity, last = hashlib.sha256(whose).hexdigest()[:32], self._followed.get(topic)
        self._followed[topic] = _Followed(account, identity, last.watch if last else None)
        self._look_at([topic], now)

    def _take_chart(self, chart: Topic, now: Clock) -> None:
        """Ticks come in floods, and most are at a price that can show nothing new."""
        state = chart.update.state if self._followed and chart.update else None
        if not state or (price := state.last_price) is None:
            return
        moved = {}
        for topic, it in self._followed.items():
            if it.watch and it.watch.needs_prices(now):
                low, high = it.valued.get(chart, (math.inf, -math.inf))
                if not low <= price <= high:
                    moved[topic] = min(low, price), max(high, price)
        self._look_at(list(moved), now)
        for topic, prices in moved.items():
            if (each := self._followed.get(topic)) and each.watch and each.watch.has_one_price():
                each.valued[chart] = prices

    def _look_at(self, topics: list[Topic], now: Clock) -> None:
        self._chart_entries = None
        for topic in topics:
            if self._accounts.topics.get(topic.name) is not topic:  # it was evicted
                del self._followed[topic]
            elif (fields := self._look(topic, self._followed[topic], now)) != topic.followed:
                topic.followed = fields
                self._store.renew(topic)

    def _look(self, topic: Topic, it: _Followed, now: Clock) -> dict[str, Any] | None:
        account, today = it.account, trading_day(now.at)
        if not is_followed(account, today):
            it.watch = None
            return None
        old = self.trails.get(it.identity)
        trail = resumed(old, account.name or topic.key, account, now.at, today)
        if old is None and it.identity in self.trails:
            trail.doubt = "lost"
        self.trails[it.identity] = trail
        if it.watch is None or it.watch.trail is not trail:
            it.watch = WATCHES[trail.rule](trail)
        trail.turn_to(today)
        try:
            entry = topic.entry(account, topic.data(now))
            doubt = it.watch.look(entry, now, lambda _: self._charts_at(now))
        except Exception as error:  # one account's fault must not cost the other updates
            self._report("error", "floor.failed", topic=topic.name, error=type(error).__name__)
            trail.miss(doubt := "gap")
        if self.save and trail.rule != "never" and trail != self._saved.get(it.identity):
            self._saved[it.identity] = saved = copy.copy(trail)
            self.save(it.identity, saved)
        return trail.fields(account, doubt)

    def _charts_at(self, now: Clock) -> list[Entry[Any]]:
        if self._chart_entries is None:
            self._chart_entries = [
                topic.entry(topic.update.state, topic.data(now))
                for topic in self._charts.topics.values()
                if topic.update is not None
            ]
        return self._chart_entries
