"""A past snapshot from the archive, or why there is none."""

import os
from collections.abc import Sequence
from datetime import UTC, date, datetime, tzinfo
from functools import partial

from aggregator import text
from aggregator.clock import Clock
from aggregator.core import notices
from aggregator.core.assembly import Core
from aggregator.core.snapshot import Snapshot
from aggregator.core.wire import Request
from aggregator.errors import Rejected
from aggregator.journal import day
from aggregator.journal.archive import Archive, Span
from aggregator.journal.record import restore
from aggregator.modules.lookup import Desk
from aggregator.modules.registry import Registry

HANDOVER_S = 2  # when one aggregator takes the file over from another, their records may overlap


class Past:
    def __init__(self, modules: Registry, zone: tzinfo, keep_s: float) -> None:
        self._modules = modules
        self._zone = zone
        self.keep_s = keep_s

    def check_not_future(self, at: datetime, now: Clock) -> None:
        if at > now.at:
            raise Rejected(
                f"There is no snapshot for {self.written(at)}: it is in the future. The"
                f" aggregator's clock says {self.written(now.at)}."
            )

    def snapshot(
        self, archive: Archive, at: datetime, request: Request, now: Clock, fault: str
    ) -> Snapshot:
        core, clock = self._core(archive, at, now, fault)
        return core.snapshot(clock, request.only, request.detail or "full")[0]

    def desk(self, archive: Archive, at: datetime, now: Clock, fault: str) -> Desk:
        core, clock = self._core(archive, at, now, fault)
        entries = core.composer.frozen(clock)
        return Desk(self._zone, clock, clock.at, entries, partial(core.for_lookup, clock))

    def _core(self, archive: Archive, at: datetime, now: Clock, fault: str) -> tuple[Core, Clock]:
        """`fault` is why the latest records are not in the archive, if they are not."""
        wall, spans = at.timestamp(), archive.spans()
        covering = [it for it in spans if it.first <= wall < _end(it)]
        if not covering or wall < now.wall - self.keep_s:
            why = self._why_not(wall, spans, now, fault)
            raise Rejected(f"There is no snapshot for {self.written(at)}: {why}.")
        found = archive.find(covering[-1], wall)
        core = Core(self._modules, self._zone, _ignore, now, run_id=f"past-{os.urandom(4).hex()}")
        clock, remarks = restore(found.parts, core.store)
        if found.step_s > 1:
            remarks.append(
                f"Resolution: {found.step_s} s. This is the journal's last record at or before"
                f" {self.written(at)}, the moment asked for."
            )
        if any(it.last > covering[-1].first + HANDOVER_S for it in covering[:-1]):
            remarks.append("The clock was set back, so this time came twice. This is the later.")
        if _was_ahead(covering[-1], spans):
            remarks.append("The clock was set back after this record, so its time may be wrong.")
        core.composer.past_title = notices.past_title(clock, self._zone, remarks)
        core.composer.appendix = day.DaySoFar(core.store, self._zone, day.read(found.parts)).section
        return core, clock

    def written(self, at: datetime | float) -> str:
        at = at if isinstance(at, datetime) else datetime.fromtimestamp(at, UTC)
        return text.moment(at, self._zone, date.min, seconds=True)  # always with its date

    def _why_not(self, wall: float, spans: Sequence[Span], now: Clock, fault: str) -> str:
        before = max((it for it in spans if it.first <= wall), key=_end, default=None)
        after = min((it for it in spans if it.first > wall), key=lambda it: it.first, default=None)
        if wall < now.wall - self.keep_s:
            oldest = max(now.wall - self.keep_s, min((it.first for it in spans), default=0))
            return (
                f"it is before the journal's oldest record, of {self.written(oldest)}. Records go"
                f" after {text.duration(self.keep_s)}"
            )
        if after is None:
            since = f" since {self.written(before.last)}" if before else ""
            return f"the journal has no record{since}" + f", because {fault}" * bool(fault)
        until = self.written(after.first)
        if before is None:
            oldest_record = f"it is before the journal's oldest record, of {until}"
            if wall < after.run_started:
                started = self.written(after.run_started)
                return (
                    f"{oldest_record}. The aggregator started at {started}; before that it was not"
                    " running, or its records are not in this file"
                )
            return f"{oldest_record}. Earlier ones went for the size cap, or were lost to a fault"
        gap = f"between {self.written(before.last)} and {until}"
        if wall < after.run_started:
            ending = "it stopped" if before.is_closed else "it was killed, or could record no more,"
            return (
                f"the aggregator was not running then, or ran without this journal: {ending} at"
                f" {self.written(before.last)} and started at {self.written(after.run_started)}"
            )
        if after.cause in ("stall", "clock"):
            return (
                f"the aggregator was not running {gap}: it was suspended, as when the machine"
                " sleeps, or the clock was set"
            )
        return f"the aggregator ran, but its records {gap} were lost to a fault of the journal"


def _was_ahead(span: Span, spans: Sequence[Span]) -> bool:
    """Of two clocks that disagree, the one that ran for longer is believed."""
    later = (it for it in spans if it.id > span.id and it.first < span.first)
    return sum(min(it.last, span.first) - it.first for it in later) > span.last - span.first


def _end(span: Span) -> float:
    """A record stands for its whole second, unless the aggregator stopped within it."""
    return span.last if span.is_closed else span.last // 1 + 1


def _ignore(level: str, event: str, /, **fields: object) -> None:
    """A section that fails says so itself."""
