"""What is installed, and the data folder."""

import os
import platform
import re
import shutil
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import zmq

from aggregator.data_folder import APP_NAME, VARIABLE, data_folder
from aggregator.desk.doctor.check import INSTALL_ALL, START, Check
from aggregator.desk.file import desk_file

LITTLE_ROOM = 200 * 10**6  # bytes
_FOR_START = {"start", "feeds", "chat"}


def check_versions() -> Check:
    finding = (
        f"{APP_NAME} {metadata.version(APP_NAME)}, Python {platform.python_version()},"
        f" ZeroMQ {zmq.zmq_version()}, {platform.system()} {platform.machine()}."
    )
    return Check("Versions", "ok", finding)


def check_extras() -> Check:
    lacking = _lacking_by_extra()
    whole = ", ".join(extra for extra, packages in lacking.items() if not packages)
    absent = ", ".join(extra for extra, packages in lacking.items() if packages)
    finding = f"Installed: {whole or 'none'}." + (f" Not installed: {absent}." if absent else "")
    if not (needed := sorted({it for extra in _FOR_START for it in lacking.get(extra, ())})):
        return Check("Extras", "ok", finding)
    finding += f" `aggregator start` lacks {', '.join(needed)}."
    has_run = os.path.exists(desk_file())  # noqa: PTH110, which no closed folder makes raise
    return Check("Extras", "failed" if has_run else "to do", finding, INSTALL_ALL)


def _lacking_by_extra() -> dict[str, list[str]]:
    """The packages that are missing or too old. One for some Pythons only is never lacking."""
    lacking: dict[str, list[str]] = defaultdict(list)
    for requirement in metadata.requires(APP_NAME) or ():
        match = re.fullmatch(r"([\w.-]+)([^;]*); extra == ['\"](\w+)['\"]", requirement)
        if not match or match[3] in ("all", "dev"):
            continue
        package, packages = match[1], lacking[match[3]]
        oldest = match[2].partition(">=")[2].partition(",")[0]
        try:
            if _numbers(metadata.version(package)) < _numbers(oldest):
                packages.append(f"{package} {oldest} or newer")
        except metadata.PackageNotFoundError:
            packages.append(package)
    return lacking


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def check_data_folder() -> Check:
    name, folder = "Data folder", data_folder()
    which = f"The one that {VARIABLE} names" if os.environ.get(VARIABLE) else "The usual one"
    if not can_write_in(folder):
        advice = f"Make it a folder that you may write in, or set {VARIABLE} to another."
        return Check(name, "failed", f"{which} cannot be written in.", advice)
    if not folder.exists():
        return Check(name, "to do", f"{which} has not been made yet.", START)
    if shutil.disk_usage(folder).free < LITTLE_ROOM:
        return Check(
            name, "warning", f"{which} is on a disk that is nearly full.", "Free some room."
        )
    return Check(name, "ok", f"{which} is there, and its disk has room.")


def can_write_in(folder: Path) -> bool:
    """Or make it. Nothing is written to find out, so Windows' access lists go unseen."""
    folder = folder.absolute()
    nearest = next((it for it in (folder, *folder.parents) if os.path.lexists(it)), folder)
    return os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()
