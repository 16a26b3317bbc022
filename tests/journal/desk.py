"""A core with a real journal, on a clock that the test moves."""

import time
from functools import partial
from zoneinfo import ZoneInfo

from aggregator.core.assembly import Core
from aggregator.core.lookups import checked_call, look_up, lookups_of
from aggregator.core.wire import Request
from aggregator.journal.history import JournalHistory
from aggregator.journal.recorder import Journal
from aggregator.modules import lookup
from aggregator.modules.registry import Registry
from tests.core.rig import START, Rig
from tests.support import PATIENCE_S

ZONE = ZoneInfo("America/New_York")


class Desk(Rig):
    def __init__(
        self, file, at=START, days=7, max_mb=1000, modules=(), trade_days=None, **stale_after_s
    ):
        self.at, self.steady, self.unread_s, self.log = at, 1000.0, 0.0, []
        self.core = Core(Registry(modules), ZONE, self._report, self.now, stale_after_s)
        self.store, self.responder = self.core.store, self.core.responder
        self.journal = Journal(file, days, max_mb, self.core, ZONE, self._report, trade_days)
        self.journal.start(self.now)

    def wait(self, seconds):
        """As the server does, it shows the journal a reading at least once a second."""
        while seconds > 0:
            self.sleep(min(seconds, 1))
            seconds -= 1

    def sleep(self, seconds):
        super().wait(seconds)
        self.journal.record(self.now)
        if len(self.journal._waiting) > 30 and not self.journal._fault:
            self.settle()

    def settle(self):
        """Waits until the thread has written what it can."""
        journal, deadline = self.journal, time.monotonic() + PATIENCE_S
        while journal._busy_since or (journal._waiting and not journal._fault):
            assert time.monotonic() < deadline
            time.sleep(0.0005)
        journal.tick(self.now)
        return journal.status()

    def live(self, **options):
        self.settle()
        return self.core.snapshot(self.now, **options)[0]

    def past(self, at=None, **request):
        answer = self.journal.ask(Request(op="snapshot", at=at, **request), self.now)
        return answer.result(PATIENCE_S)

    def lookup(self, name, until=None, /, **arguments):
        modules, now = self.store.modules, self.now
        desk = lookup.Desk(
            ZONE,
            now,
            until or now.at,
            self.core.composer.frozen(now),
            partial(self.core.for_lookup, now),
            JournalHistory(self.journal, modules, now),
            self.core.composer.troubles(now),
        )
        return look_up(*checked_call(lookups_of(modules), name, arguments), desk)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.journal.stop(self.now)
