"""Runs connectors, each in a thread of its own, and starts again whichever fails."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from typing import Protocol

from aggregator.core.outgoing import Outgoing
from aggregator.feeds.run.errors import Fault, explained
from aggregator.feeds.run.limits import Limits
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.outlet import Outlet, Outlets, Send
from aggregator.modules.registry import Registry

FIRST_ANSWER_S = 30.0  # a platform that takes longer may be waiting for its user


class Connector(Protocol):
    """Brings one feed's data in. It may block its own loop, which it shares with no other."""

    info: FeedInfo
    retry_s: tuple[float, float]  # the pause after a first failure, and what it doubles up to

    async def run(self, outlet: Outlet) -> None:
        """Publishes until it is cancelled, or raises `SourceError` and is run again."""

    async def read_once(self, outlet: Outlet) -> None:
        """Publishes what the source holds now."""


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
) -> Iterator[None]:
    """Each of `leftovers` is sent first, unless its topic is that of one of these feeds."""
    outlets = Outlets([each.info for each in connectors], modules, send, accounts)
    stopped: Future[None] = Future()
    stopped.set_running_or_notify_cancel()  # so that no waiter can cancel it for the others
    try:
        for outlet in outlets.each:
            outlet.follow(remember=remember)
        for clear in leftovers:
            if not any(clear.topic in outlet.checkpoint.topics for outlet in outlets.each):
                send(clear)
        for connector, outlet in zip(connectors, outlets.each, strict=True):
            work = _until(stopped, connector, outlet)
            threading.Thread(target=asyncio.run, args=[work], daemon=True).start()
        yield
    finally:
        outlets.close()
        stopped.set_result(None)


async def _until(stopped: Future[None], connector: Connector, outlet: Outlet) -> None:
    task = asyncio.create_task(_supervise(connector, outlet))
    if connector.info.may_keep_waiting:
        asyncio.get_running_loop().call_later(FIRST_ANSWER_S, outlet.mark_waiting)
    await asyncio.wrap_future(stopped)
    task.cancel()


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
