"""The view's lookups. Each is asked again only when what it rests on has changed."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

import msgspec

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.chat.plots import Plot, plot_of
from aggregator.core.updates import UNREADABLE
from aggregator.errors import AggregatorError, Unavailable

LONGEST_S = 30.0  # a table or the journal may change with no sign in the snapshot
RETRY_S = 10.0  # after no answer
WAIT_S = 0.15  # a slow lookup must not hold up the accounts
MAX_KEPT = 32


@dataclass(frozen=True)
class Answer:
    """With neither `data` nor `error`, it is on its way."""

    data: Any = None
    plot: Plot | None = None
    error: str | None = None


@dataclass
class _Kept:
    answer: Answer
    task: asyncio.Task[None] | None = None
    mark: object = None
    drift: object = None
    asked_at: float = 0.0
    good_for_s: float = 0.0


class Lookups:
    def __init__(self, client: AsyncSnapshotClient) -> None:
        self._client = client
        self._kept: dict[object, _Kept] = {}  # the one last used comes last

    async def get(
        self,
        name: str,
        answer_type: type,
        arguments: dict[str, str],
        *,
        of: object = None,
        mark: object = None,
        drift: object = None,
        every_s: float = LONGEST_S,
    ) -> Answer:
        """An answer is never given for another `of`.

        It is renewed at once when `mark` changes, and when `drift` does if `every_s` have passed.
        """
        key = name, of, *arguments.items()
        self._kept[key] = kept = self._kept.pop(key, None) or _Kept(Answer())
        if len(self._kept) > MAX_KEPT and (task := self._kept.pop(next(iter(self._kept))).task):
            task.cancel()
        age_s = time.monotonic() - kept.asked_at
        if age_s > 2 * LONGEST_S:  # nobody has looked for a while
            kept.answer = Answer()
        has_drifted = drift != kept.drift and age_s >= every_s
        is_due = mark != kept.mark or has_drifted or age_s >= kept.good_for_s
        if is_due and (kept.task is None or kept.task.done()):
            kept.mark, kept.drift, kept.asked_at = mark, drift, time.monotonic()
            kept.task = asyncio.create_task(self._ask(kept, name, answer_type, arguments))
            await asyncio.wait([kept.task], timeout=WAIT_S)
        return kept.answer

    async def close(self) -> None:
        if tasks := [it.task for it in self._kept.values() if it.task and it.task.cancel()]:
            await asyncio.wait(tasks)

    async def _ask(
        self, kept: _Kept, name: str, answer_type: type, arguments: dict[str, str]
    ) -> None:
        try:
            result = await self._client.lookup(name, None, **arguments)
            data: Any = msgspec.json.decode(result.data, type=answer_type)
            kept.answer, kept.good_for_s = Answer(data, plot_of(result)), LONGEST_S
        except (AggregatorError, *UNREADABLE) as error:
            kept.answer = Answer(error=str(error))
            kept.good_for_s = RETRY_S if isinstance(error, Unavailable) else LONGEST_S
