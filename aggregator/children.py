"""The one way to run a function in another process. A child never outlives its parent."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()  # in a child: what its parent has told it


@contextlib.contextmanager
def child_process(
    function: Callable[..., object], *args: object, stdout: int | None = None, grace_s: float = 0
) -> Iterator[subprocess.Popen[bytes]]:
    """Starts `function(*args)`, and kills it when the block ends.

    With `grace_s` it first gets SIGTERM, on any system, and that long to stop by itself.
    """
    # -P, or a trader's own calendar.py in this folder would be imported in place of Python's.
    isolated = [] if str(Path.cwd()) in sys.path else ["-P"]
    child = subprocess.Popen(
        [sys.executable, *isolated, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=stdout,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # or numpy reserves memory for every core
        # Out of reach of Ctrl-C, which is for the parent: on POSIX, then on Windows.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    assert child.stdin is not None
    try:
        # Not as arguments, which other users can read: a URL may hold a token.
        tell(child, (function, args, grace_s))
        yield child
    finally:
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            child.stdin.close()
            child.wait(grace_s)
        child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(1)
        if child.stdout:
            child.stdout.close()


def tell(child: subprocess.Popen[bytes], value: object) -> None:
    """Puts it in the child's `inbox`. It waits while the pipe is full."""
    assert child.stdin is not None
    with contextlib.suppress(OSError):  # it has died already
        pickle.dump(value, child.stdin)
        child.stdin.flush()


def call_bounded(
    function: Callable[..., Any],
    *args: object,
    seconds: int,
    memory: int,
    stop: threading.Event | None = None,
) -> Any:
    """The result, from a child. Raises ChildProcessError if it ran out of time or died.

    Setting `stop` kills it early.
    """
    ended = stop or threading.Event()
    with child_process(_bounded, function, args, memory, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None

        def kill_when_due() -> None:
            ended.wait(seconds)
            child.kill()

        threading.Thread(target=kill_when_due, daemon=True).start()
        try:
            return pickle.load(child.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise ChildProcessError from None
        finally:
            ended.set()


def _bounded(function: Callable[..., object], args: tuple[object, ...], memory: int) -> None:
    if sys.platform == "linux":
        import resource

        with contextlib.suppress(ValueError):  # the limit is lower already
            resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    with contextlib.redirect_stdout(sys.stderr):
        result = function(*args)
    pickle.dump(result, sys.stdout.buffer)
    sys.stdout.flush()


def _listen_to_parent(pipe: BinaryIO, grace_s: float) -> None:
    with contextlib.suppress(Exception):  # it closes when the parent ends, however it ends
        while True:
            inbox.put(pickle.load(pipe))
    if grace_s:
        signal.raise_signal(signal.SIGTERM)
        time.sleep(grace_s)
    os._exit(0)


def _main() -> None:
    # On Windows, loading numpy waits for ever while a thread reads standard input itself.
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    try:
        function, args, grace_s = pickle.load(pipe)
    except (EOFError, pickle.UnpicklingError):  # the parent died as it wrote
        sys.exit(1)
    threading.Thread(target=_listen_to_parent, args=(pipe, grace_s), daemon=True).start()
    function(*args)


if __name__ == "__main__":
    from aggregator import children  # whose inbox is the one that other modules see

    children._main()
