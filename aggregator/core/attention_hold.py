"""The hold rule: nobody is told of an item while a bracket attaches or a copier lags."""

from collections.abc import Sequence
from dataclasses import dataclass

from aggregator.clock import Clock
from aggregator.core.attention import UNAVAILABLE, Raised, item_of, lines_of
from aggregator.core.store import Report
from aggregator.core.wire import BegunItem

BEGINS_AFTER_S = 5.0
ENDS_AFTER_S = 30.0  # clear for so long, an item can be told again
MAX_LISTED = 100

_Key = tuple[str, str, str]  # kind, topic and what it is about


@dataclass(slots=True, eq=False)
class _Occurrence:
    id: str
    began: Clock
    line: str


@dataclass(slots=True)
class _Watched:
    """Each topic's concern is timed apart, so lines may merge and split without being told anew."""

    concern: Raised
    since: float
    clear_since: float | None = None
    occurrence: _Occurrence | None = None


class AttentionHold:
    def __init__(self, report: Report, run_id: str) -> None:
        self._report = report
        self._run_id = run_id
        self._count = 0
        self._watched: dict[_Key, _Watched] = {}

    def observe(self, concerns: Sequence[Raised], now: Clock) -> None:
        holding = {_key(it): it for it in concerns}
        for key, concern in holding.items():
            watched = self._watched.setdefault(key, _Watched(concern, now.steady))
            watched.concern, watched.clear_since = concern, None
        self._end(holding, now)
        if any(self._is_due(it, now) for it in self._watched.values()):
            for name, line in lines_of(holding.values()).items():
                self._begin(name, [self._watched[_key(it)] for it in line], now)

    def begun(self) -> tuple[BegunItem, ...]:
        """In the order that they began. Of too many, the worst that still hold."""
        members: dict[_Occurrence, list[_Watched]] = {}
        for it in sorted(self._watched.values(), key=_badness):
            if it.occurrence and (it.occurrence in members or len(members) < MAX_LISTED):
                members.setdefault(it.occurrence, []).append(it)
        found: list[tuple[float, BegunItem]] = []
        for occurrence, its in members.items():
            holding = [it.concern for it in its if it.clear_since is None]
            item = item_of(occurrence.line, holding or [it.concern for it in its])
            began = occurrence.began
            found.append((began.steady, BegunItem(occurrence.id, began.at, bool(holding), item)))
        return tuple(item for _, item in sorted(found, key=lambda pair: pair[0]))

    @staticmethod
    def _is_due(watched: _Watched, now: Clock) -> bool:
        return watched.occurrence is None and now.steady - watched.since >= BEGINS_AFTER_S

    def _begin(self, name: str, line: list[_Watched], now: Clock) -> None:
        if not (due := [it for it in line if self._is_due(it, now)]):
            return
        occurrence = next((it.occurrence for it in line if it.occurrence), None)
        if occurrence is None:
            self._count += 1
            occurrence = _Occurrence(f"{self._run_id}-a{self._count}", now, name)
            first = due[0].concern
            self._report(
                "warning", "attention.began", id=occurrence.id, kind=first.kind.name,
                topic=first.topic, summary=first.kind.summary,
            )  # fmt: skip
        for it in due:
            it.occurrence = occurrence

    def _end(self, holding: dict[_Key, Raised], now: Clock) -> None:
        # While a module fails, nothing says that its items have cleared.
        unknown = {it.topic for it in holding.values() if it.kind is UNAVAILABLE}
        left: dict[_Occurrence, Raised] = {}
        for key, watched in list(self._watched.items()):
            if key in holding:
                continue
            if watched.occurrence is None:
                del self._watched[key]
            elif watched.concern.topic.partition("/")[0] in unknown:
                watched.clear_since = None
            elif watched.clear_since is None:
                watched.clear_since = now.steady
            elif now.steady - watched.clear_since >= ENDS_AFTER_S:
                left.setdefault(watched.occurrence, self._watched.pop(key).concern)
        going_on = {it.occurrence for it in self._watched.values()} if left else set()
        for occurrence, concern in left.items():
            if occurrence not in going_on:
                self._report(
                    "info", "attention.ended", id=occurrence.id, kind=concern.kind.name,
                    topic=concern.topic, seconds=round(now.steady - occurrence.began.steady),
                )  # fmt: skip


def _key(concern: Raised) -> _Key:
    return concern.kind.name, concern.topic, concern.about


def _badness(watched: _Watched) -> tuple[bool, tuple[int, bool, float, str]]:
    return watched.clear_since is not None, watched.concern.badness()
