"""The outlets of one process, and what they share. No feed overwrites or clears another's topic."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Mapping, Sequence

from msgspec import UNSET, structs

from aggregator.core.outgoing import Outgoing
from aggregator.core.wire import LOADING
from aggregator.feeds.run.claims import Claims
from aggregator.feeds.run.limits import DeskLimits, Limits
from aggregator.feeds.run.naming import FeedInfo, namings
from aggregator.feeds.run.outlet import Outlet
from aggregator.modules.registry import Registry

Send = Callable[[Outgoing], object]


class Outlets:
    def __init__(
        self,
        feeds: Sequence[FeedInfo],
        modules: Registry,
        send: Send,
        accounts: Mapping[str, Limits] | None = None,
    ) -> None:
        self.modules = modules
        self.claims = Claims(modules, self.send)
        self.lock = threading.RLock()  # taken after an outlet's own, never before
        self.numbers = itertools.count(1)
        self._send = send
        self._cleared: set[str] = set()
        self.arrange(feeds, accounts)

    def arrange(
        self, feeds: Sequence[FeedInfo | Outlet], accounts: Mapping[str, Limits] | None
    ) -> None:
        """Each is a new feed, or the outlet of one that runs on. Any other must be removed first.

        What those hold is sent again, under the names and with the limits that it now has.
        """
        infos = [it.feed if isinstance(it, Outlet) else it for it in feeds]
        named = list(zip(feeds, namings(infos), strict=True))
        staying = [(it, naming) for it, naming in named if isinstance(it, Outlet)]
        with_accounts = sum("account" in it.modules and not it.is_from_desks for it in infos)
        with contextlib.ExitStack() as locks:
            for outlet, _ in staying:
                locks.enter_context(outlet.lock)
            self.limits = DeskLimits(accounts or {}, with_accounts)
            self.each = [
                it if isinstance(it, Outlet) else Outlet(it, self, name) for it, name in named
            ]
            with self.lock:
                for place, outlet in enumerate(self.each):
                    outlet.place = place
                self.claims.settle_all()
            # In rounds, since one may take the name that another gives up.
            renamed = [(outlet, naming) for outlet, naming in staying if naming != outlet.naming]
            for outlet, _ in renamed:
                outlet.give_up_name()
            for outlet, naming in renamed:
                outlet.take_name(naming)
            for outlet, _ in staying:
                outlet.send_again()
            for outlet, _ in staying:
                outlet.mark_again()

    def send(self, message: Outgoing) -> None:
        with self.lock:
            self._send(message if message.via else self._after_clear(message))

    def close(self) -> None:
        with self.lock:
            for outlet in self.each:
                outlet.close()
            self._send = lambda message: None

    def _after_clear(self, message: Outgoing) -> Outgoing:
        """Only a topic's latest message may arrive, so a problem repeats the clear before it."""
        if message.encoded is None:
            self._cleared.add(message.topic)
        elif message.encoded is not UNSET:
            self._cleared.discard(message.topic)
        elif message.topic in self._cleared and message.problem != LOADING:
            return structs.replace(message, encoded=None)
        return message
