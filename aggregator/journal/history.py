"""The journal as one lookup sees it. Each call waits for the journal's thread."""

from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Any, TypeVar

from aggregator.clock import Clock
from aggregator.errors import Rejected
from aggregator.journal.archive import Archive, Span
from aggregator.journal.recorder import Journal
from aggregator.modules.lookup import Desk, Keeps, P, Page
from aggregator.modules.module import Module
from aggregator.modules.registry import Registry

T = TypeVar("T")

PATIENCE_S = 1.2  # short of the lookup's own limit, so that the reason is heard


class JournalHistory:
    def __init__(self, journal: Journal, modules: Registry, now: Clock) -> None:
        self._journal, self._modules, self._now = journal, modules, now

    def desk_at(self, at: datetime) -> Desk:
        past = self._journal.past
        past.check_not_future(at, self._now)
        return self._ask(lambda archive, fault: past.desk(archive, at, self._now, fault))

    def recorded(self, start: datetime, end: datetime) -> list[tuple[datetime, datetime]]:
        first = max(start.timestamp(), self._now.wall - self._journal.past.keep_s)
        parts = [
            (max(span.first, first), min(_last_moment(span), end.timestamp(), self._now.wall))
            for span in self._ask(lambda archive, fault: archive.spans())
        ]
        return [
            (datetime.fromtimestamp(begins, UTC), datetime.fromtimestamp(ends, UTC))
            for begins, ends in sorted(parts)
            if begins <= ends
        ]

    def pages(self, keeps: Keeps[Any, P], first: date, last: date) -> list[Page[P]]:
        module = self._module_of(keeps)
        return self._ask(
            lambda archive, fault: archive.pages.read(module, first, last, self._now.wall)
        )

    def first_days(self, keeps: Keeps[Any, Any]) -> tuple[date, date | None]:
        module = self._module_of(keeps)
        return self._ask(lambda archive, fault: archive.pages.first_days(module, self._now.wall))

    def _module_of(self, keeps: Keeps[Any, Any]) -> Module[Any]:
        return next(it for it in self._modules.values() if it.keeps is keeps)

    def _ask(self, question: Callable[[Archive, str], T]) -> T:
        answer = self._journal.call(question)
        try:
            return answer.result(PATIENCE_S)
        except TimeoutError:
            answer.cancel()
            raise Rejected("The journal did not answer in time. Its disk may be slow.") from None


def _last_moment(span: Span) -> float:
    """The moment at which the aggregator stopped has no record."""
    return span.last - 0.001 if span.is_closed else span.last
