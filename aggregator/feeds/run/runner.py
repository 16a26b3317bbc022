"""Runs connectors, each in a thread of its own, and starts again whichever fails."""

import asyncio
import contextlib
import dataclasses
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Protocol

from aggregator.core.outgoing import Outgoing
from aggregator.feeds.run.errors import Fault, explained
from aggregator.feeds.run.limits import Limits
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.run.outlets import Outlets, Send
from aggregator.modules.registry import Registry

FIRST_ANSWER_S = 30.0  # a platform that takes longer may be waiting for its user
HANG_UP_S = 3.0  # a new feed waits for those it replaces, since a vendor may allow one session


class Connector(Protocol):
    """Brings one feed's data in. It may block its own loop, which it shares with no other."""

    info: FeedInfo
    retry_s: tuple[float, float]  # the pause after a first failure, and what it doubles up to

    async def run(self, outlet: Outlet) -> None:
        """Publishes until it is cancelled, or raises `SourceError` and is run again."""

    async def read_once(self, outlet: Outlet) -> None:
        """Publishes what the source holds now."""

    def has_new_key(self) -> bool:
        """Whether a key that it has used is no longer the one that is stored."""


def read_once(
    connectors: Sequence[Connector], modules: Registry, accounts: Mapping[str, Limits] | None = None
) -> list[Outgoing]:
    """Every feed's messages, or the first error."""
    messages: list[Outgoing] = []
    outlets = Outlets([each.info for each in connectors], modules, messages.append, accounts)
    for connector, outlet in zip(connectors, outlets.each, strict=True):
        asyncio.run(connector.read_once(outlet))
    return list({message.topic: message for message in messages}.values())


@contextlib.contextmanager
def following(
    connectors: Sequence[Connector],
    modules: Registry,
    send: Send,
    *,
    remember: bool = True,
    accounts: Mapping[str, Limits] | None = None,
    leftovers: Sequence[Outgoing] = (),
) -> Iterator["Feeds"]:
    with contextlib.closing(Feeds(modules, send, remember=remember)) as feeds:
        feeds.apply(connectors, accounts, leftovers)
        yield feeds


class Feeds:
    """The feeds that run. Starting is only the first change to them."""

    def __init__(self, modules: Registry, send: Send, *, remember: bool) -> None:
        self._outlets, self._remember = Outlets([], modules, send), remember
        self._running: list[_Running] = []

    def apply(
        self,
        connectors: Sequence[Connector],
        accounts: Mapping[str, Limits] | None,
        leftovers: Sequence[Outgoing] = (),
    ) -> None:
        """From now on these run. One that runs already is left alone.

        Each of `leftovers` is sent first, unless its topic is that of one of these feeds.
        """
        unwanted, staying = list(self._running), {}
        for index, connector in enumerate(connectors):
            if same := next((it for it in unwanted if it.can_stand_for(connector)), None):
                unwanted.remove(same)
                staying[index] = same
        for feed in unwanted:
            feed.outlet.remove()
            feed.stop()
        self._outlets.arrange(
            [staying[i].outlet if i in staying else it.info for i, it in enumerate(connectors)],
            accounts,
        )
        self._running = [
            staying.get(index) or _Running(connector, self._outlets.each[index])
            for index, connector in enumerate(connectors)
        ]
        new = [feed for index, feed in enumerate(self._running) if index not in staying]
        for feed in new:
            feed.outlet.follow(remember=self._remember)
        for clear in leftovers:
            if not any(clear.topic in outlet.checkpoint.topics for outlet in self._outlets.each):
                self._outlets.send(clear)
        for feed in new:
            feed.start(after=[it.thread for it in unwanted])

    def close(self) -> None:
        self._outlets.close()
        for feed in self._running:
            feed.stop()


class _Running:
    thread: threading.Thread

    def __init__(self, connector: Connector, outlet: Outlet) -> None:
        self._connector, self.outlet = connector, outlet
        self._stopped: Future[None] = Future()
        self._stopped.set_running_or_notify_cancel()  # so that no waiter can cancel it

    def can_stand_for(self, wanted: Connector) -> bool:
        info, error = self._connector.info, self.outlet.last_error
        if error and error.fault is Fault.LOGIN_REFUSED:  # which no point value can mend
            info = dataclasses.replace(info, point_values=wanted.info.point_values)
        return info == wanted.info and not self._connector.has_new_key()

    def start(self, after: list[threading.Thread]) -> None:
        self.thread = threading.Thread(target=self._run, args=[after], name="feed", daemon=True)
        self.thread.start()

    def stop(self) -> None:
        if not self._stopped.done():
            self._stopped.set_result(None)

    def _run(self, after: list[threading.Thread]) -> None:
        deadline = time.monotonic() + HANG_UP_S
        while after:
            after.pop().join(max(deadline - time.monotonic(), 0))
        if not self._stopped.done():
            asyncio.run(self._until_stopped())

    async def _until_stopped(self) -> None:
        task = asyncio.create_task(_supervise(self._connector, self.outlet))
        if self._connector.info.may_keep_waiting:
            asyncio.get_running_loop().call_later(FIRST_ANSWER_S, self.outlet.mark_waiting)
        await asyncio.wrap_future(self._stopped)
        while task.cancel():  # again and again, since a library may swallow one
            await asyncio.wait([task], timeout=HANG_UP_S)


async def _supervise(connector: Connector, outlet: Outlet) -> None:
    first_s, longest_s = connector.retry_s
    pause_s = first_s
    while True:
        began, successes = time.monotonic(), outlet.successes
        try:
            return await connector.run(outlet)
        except Exception as raised:
            error = explained(raised)
        outlet.fail(error)
        if error.fault is Fault.LOGIN_REFUSED:  # trying again can lock the user out
            return None
        # A stream must last too: one that breaks after its first data would be asked without end.
        had_good_poll = connector.info.is_polled and outlet.successes > successes
        if had_good_poll or time.monotonic() - began > longest_s:
            pause_s = first_s
        await asyncio.sleep(max(pause_s, error.retry_after_s))
        pause_s = min(2 * pause_s, longest_s)
