"""Keeps the feeds' process running for as long as the aggregator's."""

import asyncio
import contextlib
import subprocess
import sys
import time
from pathlib import Path

from aggregator.bus.log import logger

CHECK_EVERY_S = 0.2
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 60.0


async def keep_running(module: str, settings: bytes) -> None:
    """Runs `python -m module` until cancelled, and again whenever it ends."""
    pause_s = FIRST_PAUSE_S
    while True:
        began = time.monotonic()
        try:
            outcome = f"exit code {await _run(module, settings)}"
        except OSError as error:
            outcome = str(error)
        if time.monotonic() - began > LONGEST_PAUSE_S:
            pause_s = FIRST_PAUSE_S
        logger().error("feeds.died", reason=outcome, restart_in_s=pause_s)
        await asyncio.sleep(pause_s)
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)


async def _run(module: str, settings: bytes) -> int:
    # -P, or a trader's own calendar.py in this folder would be imported in place of Python's.
    isolated = [] if str(Path.cwd()) in sys.path else ["-P"]
    child = subprocess.Popen(
        [sys.executable, *isolated, "-m", module],
        stdin=subprocess.PIPE,
        bufsize=0,
        # Out of reach of Ctrl-C, which is for the aggregator: on POSIX, then on Windows.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert child.stdin is not None
    try:
        logger().info("feeds.started", pid=child.pid)
        with contextlib.suppress(OSError):  # it has died already
            # Not as an argument, which other users can read: a URL may hold a token.
            await asyncio.to_thread(child.stdin.write, settings + b"\n")
        while child.poll() is None:
            await asyncio.sleep(CHECK_EVERY_S)
        return child.returncode
    finally:
        child.kill()  # it holds nothing that could be lost
        child.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.3)
