"""The core's parts, put together. The server, `render` and the tests all use this one."""

import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, tzinfo
from typing import get_args

from msgspec import Raw, json, structs

from aggregator.clock import DEFAULT_ZONE, Clock, time_zone
from aggregator.core.attention_hold import AttentionHold
from aggregator.core.composer import Composer
from aggregator.core.floors import Floors
from aggregator.core.outgoing import checked
from aggregator.core.requests import Responder
from aggregator.core.snapshot import Snapshot, from_wire
from aggregator.core.store import Report, Store
from aggregator.core.updates import encode
from aggregator.core.wire import Detail, Update
from aggregator.errors import AggregatorError
from aggregator.modules.fields import State
from aggregator.modules.registry import Modules, Registry


class Core:
    def __init__(
        self,
        modules: Registry,
        zone: tzinfo,
        report: Report,
        started: Clock,
        stale_after_s: Mapping[str, float] | None = None,
        run_id: str | None = None,
    ) -> None:
        self.store = Store(modules, report, stale_after_s)
        self.floors = Floors(self.store, report)
        run_id = run_id or os.urandom(4).hex()
        self.composer = Composer(self.store, zone, report, run_id)
        self._hold = AttentionHold(report, run_id)
        self.responder = Responder(self.store, self.composer, self._hold, report, started)

    def prepare(self, now: Clock) -> None:
        """Writes what has changed ahead of requests, and times what needs attention."""
        concerns = self.composer.prepare(now)
        if not now.unread_s:  # after a stall, what is held may be behind what has been sent
            self._hold.observe(concerns, now)

    def snapshot(
        self,
        now: Clock,
        only: list[str] | None = None,
        detail: Detail = "full",
        *,
        is_uncut: bool = False,
    ) -> tuple[Snapshot, list[str]]:
        """For a reader in this process: the snapshot, and the modules that have a section in it."""
        if detail not in get_args(Detail):
            raise AggregatorError("detail is full or brief.")
        data, sections = self.composer.take(now, only, detail, is_uncut=is_uncut)
        wire = structs.replace(data, topics=Raw(json.encode(data.topics)))
        return from_wire(wire, self.store.modules), sections  # type: ignore[arg-type]

    def for_lookup(self, now: Clock, only: list[str] | None) -> bytes:
        """See `Desk.snapshot`."""
        if only:
            return self.snapshot(now, only, is_uncut=True)[0].to_json()
        return self.snapshot(now, detail="brief")[0].to_json()


def render(
    states: Iterable[State] | Mapping[str, State],
    at: datetime,
    *,
    as_of: datetime | None = None,
    tz: str | tzinfo = DEFAULT_ZONE,
    detail: Detail = "full",
    modules: Modules = (),
) -> Snapshot:
    """The snapshot at `at` of states, alone or by topic, that were true at `as_of` or else then."""
    if at.tzinfo is None:
        raise AggregatorError("`at` needs a time zone.")

    def raise_failures(level: str, event: str, /, **fields: object) -> None:
        if event in ("section.failed", "attention.failed"):
            raise  # a module under test must not fail quietly
        if event == "update.rejected":
            raise AggregatorError("{topic}: {field}: {reason}".format_map(fields))

    registry, now = Registry(modules), Clock(at.astimezone(UTC), at.timestamp(), 0.0)
    core = Core(registry, time_zone(tz), raise_failures, now, run_id="render")
    pairs = states.items() if isinstance(states, Mapping) else (("", state) for state in states)
    seen = set()
    for topic, state in pairs:
        outgoing = checked(registry.of_type(type(state)), state, None, as_of, at)
        topic = topic or outgoing.topic
        if topic.partition("/")[0] != outgoing.topic or topic in seen:
            raise AggregatorError(
                f"This {type(state).__name__} cannot go on {topic}. Give each state a topic of its"
                f' own, as in {{"{outgoing.topic}/KEY": state}}.'
            )
        seen.add(topic)
        payload = encode(Update(as_of=outgoing.as_of, state=outgoing.encoded))
        core.store.apply([[topic.encode(), payload]], now)
    return core.snapshot(now, detail=detail)[0]
