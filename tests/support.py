"""Helpers for tests that use real sockets and processes."""

import asyncio
import contextlib
import inspect
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from aggregator import Publisher, SnapshotClient
from tests import forked

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
SAMPLES = SHARED / "samples"
COMMAND = [sys.executable, "-m", "aggregator"]
PATIENCE_S = 30
RESERVED = []
# Each worker has its own, below those that any system gives to connections.
FIRST_PORT = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
LOW_PORTS = itertools.cycle(range(FIRST_PORT, FIRST_PORT + 500))

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or file modes")


def require(present, what):
    """Skips a test that needs more than Python. In CI no program may be missing."""
    if not present:
        (pytest.fail if os.environ.get("REQUIRE_ALL_TESTS") else pytest.skip)(f"needs {what}")


def shared_file(name):
    """A file in ../shared. That may not be redistributed, so even CI may lack the whole folder."""
    if not SHARED.is_dir():
        pytest.skip("needs the real sample files in ../shared")
    assert (SHARED / name).exists(), f"../shared has no {name}"
    return SHARED / name


def sample(name):
    return shared_file(f"samples/{name}")


def eventually(condition, timeout_s=PATIENCE_S):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


async def eventually_async(condition, timeout_s=PATIENCE_S):
    deadline = time.monotonic() + timeout_s
    while True:
        result = condition()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)


def peak_megabytes(process):
    """The most that a psutil process has held, where the system says; else what it holds now."""
    if sys.platform == "linux":
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1e3
    memory = process.memory_info()
    return getattr(memory, "peak_wset", memory.rss) / 1e6


def free_port():
    """A port that no connection takes before a server binds it, or between its runs."""
    return _reserved_port() if sys.platform == "linux" else _low_port()


def _reserved_port():
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("", 0))  # it never listens, so a server may bind the port too
    port = holder.getsockname()[1]
    RESERVED.append(holder)
    while len(RESERVED) > 64:
        RESERVED.pop(0).close()
    return port


def _low_port():
    """Only Linux lets a port be held for another process."""
    for port in LOW_PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def free_address():
    return f"tcp://127.0.0.1:{free_port()}"


def _for_python(env):
    """The variables that only a new interpreter would heed."""
    names = (name for name in env if name.startswith(("PYTHON", "LC_", "TZ")))
    return {name: env[name] for name in names if name != "PYTHONDONTWRITEBYTECODE"}


AT_START = _for_python(os.environ)


def run(*args, env=None, timeout=120, **options):
    """Runs the command line to its end."""
    args, env = list(map(str, args)), {**os.environ, **(env or {})}
    if forked.IS_AVAILABLE and options.keys() <= {"input", "cwd"} and _for_python(env) == AT_START:
        return forked.run(args, env, timeout, **options)
    return subprocess.run(
        [*COMMAND, *args],
        env=env,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )


class Process:
    """A running command, with its JSON log lines collected in `log` and the rest in `stderr`."""

    def __init__(self, command, env=None, **options):
        self.log, self.stderr = [], []
        self.popen = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **(env or {})},
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with self.popen.stderr:
            for line in self.popen.stderr:
                if line.startswith("{"):
                    self.log.append(json.loads(line))
                else:
                    self.stderr.append(line)

    def events(self, event, **fields):
        return [line for line in self.log if {"event": event, **fields}.items() <= line.items()]

    def wait_for(self, event, **fields):
        return eventually(lambda: self.events(event, **fields))[0]

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        code = self.popen.wait(PATIENCE_S)
        self._reader.join(PATIENCE_S)
        return code

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.kill()


class Served:
    """`aggregator serve` on addresses of its own. `env` points other commands at it."""

    def __init__(self, *args, updates=None, snapshots=None, prefix=(), python=sys.executable):
        self.updates = updates or free_address()
        self.snapshots = snapshots or free_address()
        self.env = {"AGGREGATOR_UPDATES": self.updates, "AGGREGATOR_SNAPSHOTS": self.snapshots}
        self._command = [*prefix, python, *COMMAND[1:], "serve", *args]
        self.process = None

    def start(self):
        self.process = process = Process(self._command, self.env)
        eventually(lambda: process.events("aggregator.ready") or process.popen.poll() is not None)
        assert process.popen.poll() is None, process.stderr
        return self

    def restart(self):
        self.process.kill()
        self.start()

    def run(self, *args, env=None, **options):
        return run(*args, env={**self.env, **(env or {})}, **options)

    def publisher(self, **options):
        return Publisher(self.updates, **options)

    def client(self, **options):
        return SnapshotClient(self.snapshots, **{"timeout_s": PATIENCE_S, **options})

    def snapshot(self, **options):
        with self.client() as client:
            return client.snapshot(**options)

    __enter__ = start

    def __exit__(self, *error):
        self.process.kill()


def is_idle(client):
    """Clients take turns, so none has a request left if none was answered between two of ours."""
    first, second = client.status(), client.status()
    counts = [(it.snapshots, it.failed_requests, it.waiting) for it in (first, second)]
    return counts[0] == counts[1] and not second.waiting
