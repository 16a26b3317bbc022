"""Windows refuses to replace or delete a file that is open, and to open one that is being replaced.

Our own processes read each other's files, and a virus scanner reads each new one.
"""

import contextlib
import os
import time
from collections.abc import Callable
from typing import TypeVar

PAUSES_S = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.3)  # a second in all

T = TypeVar("T")


def when_free(use: Callable[[], T]) -> T:
    """Tries again for as long as a reader may take, then raises the PermissionError."""
    if os.name == "nt":
        for pause_s in PAUSES_S:
            with contextlib.suppress(PermissionError):
                return use()
            time.sleep(pause_s)
    return use()
