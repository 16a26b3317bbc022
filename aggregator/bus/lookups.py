"""Runs lookups in a thread of their own, so that none holds up a live snapshot."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import tzinfo

from aggregator.clock import Clock
from aggregator.core.assembly import Core
from aggregator.core.lookups import LookupResult, checked_call, look_up, lookups_of
from aggregator.core.wire import Request
from aggregator.errors import AggregatorError, Rejected
from aggregator.modules.lookup import Desk, History

MAX_WAITING = 32
# While live snapshots are being asked for, lookups take at most a third of the interpreter's time.
REST_SHARE, LONGEST_REST_S = 2, 0.05


class LookupRunner:
    def __init__(
        self, core: Core, zone: tzinfo, snapshot: Callable[[list[str] | None], bytes]
    ) -> None:
        self._composer, self._zone, self._snapshot = core.composer, zone, snapshot
        self._lookups = lookups_of(core.store.modules)
        self._thread = ThreadPoolExecutor(1, "aggregator-lookups")
        self._waiting: set[Future[LookupResult]] = set()
        self._rest_until = 0.0
        self._snapshots = 0  # the composer's count when the last lookup began

    def ask(self, request: Request, now: Clock, history: History | None) -> Future[LookupResult]:
        """For the aggregator's loop. The lookup sees what is held at this moment."""
        lookup, arguments = checked_call(self._lookups, request.name, request.arguments or {})
        if len(self._waiting) >= MAX_WAITING:
            raise Rejected(f"Too many lookups are waiting; the limit is {MAX_WAITING}.")
        until = min(request.until or now.at, now.at)
        entries, troubles = self._composer.frozen(now), self._composer.troubles(now)
        desk = Desk(self._zone, now, until, entries, self._snapshot, history, troubles)
        answer = self._thread.submit(self._run, lambda: look_up(lookup, arguments, desk))
        self._waiting.add(answer)
        answer.add_done_callback(self._waiting.discard)
        return answer

    def stop(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _run(self, work: Callable[[], LookupResult]) -> LookupResult:
        if self._composer.count != self._snapshots:
            time.sleep(max(0.0, self._rest_until - time.monotonic()))
        self._snapshots, began = self._composer.count, time.monotonic()
        try:
            return work()
        except AggregatorError:
            raise
        except Exception as error:  # only the type, since the message may quote an account
            raise Rejected(f"The lookup failed ({type(error).__name__}).") from None
        finally:
            ended = time.monotonic()
            self._rest_until = ended + min((ended - began) * REST_SHARE, LONGEST_REST_S)
