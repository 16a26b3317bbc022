"""Trailing floors on disk, a file an account. A thread writes them, so no snapshot waits."""

import contextlib
import os
import shutil
import threading
from collections import deque
from pathlib import Path

import msgspec

from aggregator.core.store import Report
from aggregator.modules.account.floor import Trail

PAUSE_S = 0.02  # a rally makes a new peak with every tick
RETRY_S = 1.0
STOP_S = 5.0


class FloorFiles:
    def __init__(self, folder: Path, report: Report) -> None:
        self._folder, self._report = folder, report
        self._waiting: dict[str, Trail] = {}
        self._lock = threading.Lock()
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._faults: deque[str | None] = deque(maxlen=16)  # each change; None is a recovery

    def load(self, *, read_only: bool = False) -> dict[str, Trail | None]:
        """None for a file that cannot be read. It stays until its account's next one is saved."""
        trails: dict[str, Trail | None] = {}
        for path in self._folder.glob("*.json"):
            try:
                trails[path.stem] = msgspec.json.decode(path.read_bytes(), type=Trail)
            except (OSError, ValueError, msgspec.DecodeError, RecursionError) as error:
                trails[path.stem] = None
                self._report("error", "floor.damaged", file=str(path), error=type(error).__name__)
                if read_only:
                    continue
                with contextlib.suppress(OSError):
                    shutil.copyfile(path, path.with_suffix(".damaged"))
        return trails

    def start(self) -> None:
        self._stopping.clear()
        self._thread = threading.Thread(target=self._work, name="aggregator-floors", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join(STOP_S)
        self.tick()

    def save(self, identity: str, trail: Trail) -> None:
        with self._lock:
            self._waiting[identity] = trail
        self._wake.set()

    def tick(self) -> None:
        """Logs what the thread has met, since the log belongs to the loop."""
        while self._faults:
            if reason := self._faults.popleft():
                self._report("error", "floor.save_failed", folder=str(self._folder), reason=reason)
            else:
                self._report("info", "floor.save_recovered", folder=str(self._folder))

    def _work(self) -> None:
        last_fault, is_last_round = None, False
        while not is_last_round:
            if not self._stopping.is_set():
                self._wake.wait(RETRY_S if last_fault else None)
            self._wake.clear()
            is_last_round = self._stopping.is_set()
            fault = self._write_waiting()
            if bool(fault) != bool(last_fault):
                self._faults.append(fault)
            last_fault = fault
            self._stopping.wait(PAUSE_S)

    def _write_waiting(self) -> str | None:
        with self._lock:
            trails, self._waiting = self._waiting, {}
        fault = None
        for identity, trail in trails.items():
            try:
                self._write(self._folder / f"{identity}.json", trail)
            except OSError as error:
                fault = error.strerror or type(error).__name__
                with self._lock:
                    self._waiting.setdefault(identity, trail)
        return fault

    def _write(self, path: Path, trail: Trail) -> None:
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        with draft.open("wb") as file:
            file.write(msgspec.json.encode(trail))
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        draft.replace(path)
