"""The desk's settings file: where it is, what a new one says, and how the page edits it."""

import contextlib
import hashlib
import secrets
import shutil
from pathlib import Path

from aggregator.data_folder import data_folder
from aggregator.errors import AggregatorError
from aggregator.open_files import when_free

NEW_FILE = """\
# Your desk. The set-up page writes to this file, and keeps whatever you add by hand.
# Sources and accounts apply as soon as it is saved, and other settings at the next start.

tz = "America/New_York"      # the zone that times are shown in
journal = "journal.sqlite3"  # remembers the past, accounts included; delete this line to keep none
trade_days = 366             # how long the journal keeps closed trades
"""


def desk_file(given: Path | None = None) -> Path:
    return (given or data_folder() / "desk.toml").absolute()


def make_if_absent(file: Path) -> bool:
    with contextlib.suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)
        file.write_text(NEW_FILE, "utf-8")
        return True
    return False


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def replace(file: Path, before: bytes | None, after: bytes) -> bool:
    """All at once, and only if it still holds `before`. None is no file."""
    file = file.resolve()  # a link stays a link
    # Not `tempfile`, which on Windows takes a refusal for a name in use and tries on.
    draft = file.with_name(f"{secrets.token_hex(8)}.tmp")
    draft.touch(0o600, exist_ok=False)

    def swap() -> bool:
        if (file.read_bytes() if file.exists() else None) != before:
            return False
        if before is not None:
            shutil.copymode(file, draft)
        draft.replace(file)
        return True

    try:
        draft.write_bytes(after)
        return when_free(swap)
    except PermissionError:
        raise AggregatorError(
            f"Cannot save {file}. If another program has it open, close it there. If it is"
            " read-only, make it writable."
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.chmod(0o600)  # Windows deletes no read-only file
            draft.unlink()
