"""Log set-up: JSON lines on stderr or in a file, or readable ones on a terminal."""

import atexit
import contextlib
import os
import queue
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

import structlog

QUEUED_LINES = 1000  # later ones are dropped, so that a stalled reader never holds us up
FLUSH_S = 0.3
STDERR = 2
SHORT_BYTES = 2_000_000  # small enough to attach to a bug report
MEASURE_EVERY_S = 10.0


class _Writer:
    """Writes from a thread and drops what does not fit, so a stalled reader stalls nobody."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.is_terminal = descriptor == STDERR and sys.stderr.isatty()
        self._lines: queue.Queue[str | None] = queue.Queue(QUEUED_LINES)
        self._dropped = 0
        self._thread = threading.Thread(target=self._run, name="aggregator-log", daemon=True)
        self._thread.start()
        atexit.register(self._finish)

    def msg(self, line: str) -> None:
        try:
            self._lines.put_nowait(line)
        except queue.Full:
            self._dropped += 1

    debug = info = warning = error = critical = exception = msg

    def _run(self) -> None:
        while (line := self._lines.get()) is not None:
            self._write(f"{line}\n")
            if self._dropped and self._lines.empty():
                dropped, self._dropped = self._dropped, 0
                structlog.get_logger().warning("log.dropped", lines=dropped)

    def _write(self, line: str) -> None:
        with contextlib.suppress(OSError):
            if self.is_terminal:  # Windows' console needs Python's own writer for UTF-8
                sys.stderr.write(line)
                return
            # Not `sys.stderr`, whose lock a blocked write would still hold at exit.
            data = line.encode(errors="backslashreplace")
            while data:
                data = data[os.write(self._descriptor, data) :]

    def _finish(self) -> None:
        with contextlib.suppress(queue.Full):
            self._lines.put_nowait(None)
        self._thread.join(FLUSH_S)


def set_up_logs(level: str = "info", file: str | None = None) -> None:
    writer = _Writer(
        os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600) if file else STDERR
    )
    renderer: Any = structlog.processors.JSONRenderer()
    if writer.is_terminal:
        # Values go through repr, so that a publisher's text cannot drive the terminal.
        renderer = structlog.dev.ConsoleRenderer(repr_native_str=True, sort_keys=False)
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *args: writer,
    )


def keep_short(file: Path) -> None:
    """For ever: moves a long log's lines to FILE.1, in place of those that were there."""
    while True:
        with contextlib.suppress(OSError):
            if file.stat().st_size > SHORT_BYTES:
                # Not renamed: several processes have it open, which Windows would not allow.
                shutil.copy(file, f"{file}.1")
                os.truncate(file, 0)
        time.sleep(MEASURE_EVERY_S)
