"""The NinjaTrader indicator that ships in the package, and the copy of it that NinjaTrader has."""

import re
from importlib.resources import files
from pathlib import Path
from typing import Literal

import platformdirs
from msgspec import Struct

from aggregator.data_folder import data_folder
from aggregator.desk.file import replace, version_of
from aggregator.errors import AggregatorError

FILE_NAME = "SnapshotExport.cs"
KEPT_FOLDER = "replaced-indicators"  # in the data folder: NinjaTrader compiles all in its own

_GENERATED = re.compile(r"#region NinjaScript generated code.*#endregion", re.DOTALL)


class Indicator(Struct, frozen=True):
    folder: str
    state: Literal["no_ninjatrader", "missing", "outdated", "current"]


def source() -> bytes:
    return files("aggregator.feeds.vendors").joinpath(FILE_NAME).read_bytes()


def indicator() -> Indicator:
    """A copy that the user edited is "outdated" too."""
    folder = Path(platformdirs.user_documents_dir(), "NinjaTrader 8", "bin", "Custom", "Indicators")
    if not folder.is_dir():
        return Indicator(str(folder), "no_ninjatrader")
    # It may have been moved to a subfolder, and a second copy would fail every compile.
    file = min(folder.rglob(FILE_NAME), default=None)
    if file is None:
        return Indicator(str(folder), "missing")
    is_current = _code(file.read_bytes()) == _code(source())
    return Indicator(str(file.parent), "current" if is_current else "outdated")


def install() -> Indicator:
    """Where there is no NinjaTrader it does nothing. A copy that it replaces is kept."""
    found = indicator()
    if found.state in ("no_ninjatrader", "current"):
        return found
    file = Path(found.folder, FILE_NAME)
    try:
        before = file.read_bytes() if found.state == "outdated" else None
        if before is not None:
            _keep(before)
        is_written = replace(file, before, source())
    except OSError as error:
        raise AggregatorError(
            f"Cannot put {FILE_NAME} in {found.folder}: {error.strerror}. Close the NinjaScript"
            " Editor and try again, or copy the file there yourself."
        ) from None
    if not is_written:
        raise AggregatorError(f"{file} was changed just now. Try again.")
    return indicator()


def _keep(script: bytes) -> None:
    folder = data_folder() / KEPT_FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"SnapshotExport-{version_of(script)[:8]}.cs").write_bytes(script)


def _code(script: bytes) -> list[str]:
    """Its words, without the region that NinjaTrader appends or the spacing that editors change."""
    return _GENERATED.sub("", script.decode("utf-8-sig", "replace")).split()
