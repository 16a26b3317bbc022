"""Keeps the feeds' process running for as long as the aggregator's."""

import asyncio
import time
from collections.abc import Callable

from aggregator.bus.log import logger
from aggregator.children import child_process, tell

CHECK_EVERY_S = 0.2
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 60.0


async def keep_running(
    function: Callable[..., object], *args: object, latest: Callable[[], object] = lambda: None
) -> None:
    """Runs the function in a child process until cancelled, and again whenever that ends.

    Each child is told what `latest` gives, and again whenever that is another object.
    """
    pause_s = FIRST_PAUSE_S
    while True:
        began, told = time.monotonic(), None
        try:
            with child_process(function, *args) as child:
                logger().info("feeds.started", pid=child.pid)
                while child.poll() is None:
                    if latest() is not told:
                        await asyncio.to_thread(tell, child, told := latest())
                    await asyncio.sleep(CHECK_EVERY_S)
            outcome = f"exit code {child.returncode}"
        except OSError as error:
            outcome = str(error)
        if time.monotonic() - began > LONGEST_PAUSE_S:
            pause_s = FIRST_PAUSE_S
        logger().error("feeds.died", reason=outcome, restart_in_s=pause_s)
        until, at_death = time.monotonic() + pause_s, latest()
        while time.monotonic() < until and latest() is at_death:  # a change may be the cure
            await asyncio.sleep(min(CHECK_EVERY_S, until - time.monotonic()))
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
