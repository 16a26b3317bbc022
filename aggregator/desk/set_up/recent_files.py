"""Files to choose from, since a browser does not tell a page where a chosen file is."""

import contextlib
import os
from datetime import UTC, datetime

import platformdirs

MOST = 12
_ENDINGS = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".xml", ".ics", ".dbn", ".zst")


def recent_files() -> list[dict[str, object]]:
    """The newest that could be exports, in the folders that platforms save to."""
    saved_at: dict[str, float] = {}
    for folder in (
        platformdirs.user_downloads_dir(),
        platformdirs.user_documents_dir(),
        platformdirs.user_desktop_dir(),
    ):
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.lower().endswith(_ENDINGS) and entry.is_file():
                    saved_at[entry.path] = entry.stat().st_mtime
    newest = sorted(saved_at, key=saved_at.__getitem__, reverse=True)[:MOST]
    return [{"path": it, "saved_at": datetime.fromtimestamp(saved_at[it], UTC)} for it in newest]
