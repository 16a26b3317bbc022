"""The settings file: whether all of it can be used, and where its mistake is if not."""

import re
from collections.abc import Callable
from pathlib import Path

from aggregator.bus import sockets
from aggregator.bus.keys import Credentials, public_keys
from aggregator.bus.server import Aggregator
from aggregator.clock import time_zone
from aggregator.core.store import Store
from aggregator.desk.doctor.check import START, Check
from aggregator.desk.doctor.wording import file_name, mistake
from aggregator.desk.file import desk_file
from aggregator.desk.settings import Settings, SettingsError, load
from aggregator.errors import AggregatorError
from aggregator.modules.registry import Registry

NAME = "Settings"
MEND = "Run `aggregator start`, which says more. Mend it on its page, or in a text editor."


def read_settings(file: Path) -> tuple[Settings | None, Check]:
    """None if the file is absent or has a mistake."""
    name = file_name(file.name)
    try:
        settings = load(file, remember=False)
    except (FileNotFoundError, NotADirectoryError):
        if file == desk_file():
            return None, Check(NAME, "to do", f"There is no {name} yet.", START)
        return None, Check(NAME, "failed", f"There is no {name}.", "Check the name in --config.")
    except OSError:
        advice = "Check that it is a file, and that you may read it."
        return None, Check(NAME, "failed", f"{name} cannot be opened.", advice)
    except SettingsError as error:
        return None, Check(NAME, "failed", f"{name} has {mistake(error)}.", MEND)
    except AggregatorError as error:
        if isinstance(error.__context__, UnicodeDecodeError):
            return None, Check(NAME, "failed", f"{name} is not UTF-8 text.", "Save it as UTF-8.")
        line = re.search(r"\(at (line \d+), column \d+\)$", str(error.__context__))
        finding = f"{name} is not valid TOML, at {line[1] if line else 'its end'}."
        advice = "Mend it in a text editor. Words go in quotes, and Windows paths in 'single' ones."
        return None, Check(NAME, "failed", finding, advice)
    finding = f"{name} reads well. Sources: {len(settings.feed)}."
    return settings, Check(NAME, "ok", f"{finding} Accounts set up: {len(settings.accounts)}.")


def unusable(settings: Settings) -> Check | None:
    """What only a starting aggregator would refuse, flags and variables included."""
    tries: dict[str, tuple[Callable[[], object], str]] = {
        "tz": (lambda: time_zone(settings.tz), "Use a name such as America/Chicago."),
        "stale_after_s": (
            lambda: Store(Registry(), lambda *_, **__: None, settings.stale_after_s),
            "Give seconds above 0.",
        ),
        "updates": (
            lambda: sockets.updates_address(settings.updates),
            f"Write it as {sockets.DEFAULT_UPDATES}.",
        ),
        "snapshots": (
            lambda: sockets.snapshots_address(settings.snapshots),
            f"Write it as {sockets.DEFAULT_SNAPSHOTS}.",
        ),
        "key_file or server_key": (
            lambda: Credentials(**settings.keys),
            "Name files that `aggregator keygen` made. Only you may read the secret one.",
        ),
        "publishers or readers": (
            lambda: public_keys(settings.publishers + settings.readers),
            "List public keys, or .key files.",
        ),
    }
    for name, (attempt, advice) in tries.items():
        try:
            attempt()
        except AggregatorError:
            return Check(NAME, "failed", f"{name} cannot be used.", advice)
    try:
        Aggregator(  # which opens nothing until it is started
            settings.updates,
            settings.snapshots,
            insecure=settings.insecure,
            key_file=settings.key_file,
            publishers=settings.publishers,
            readers=settings.readers,
        )
    except AggregatorError:
        finding = "An address beyond this computer, or a list of keys, needs key_file."
        return Check(NAME, "failed", finding, "Make one with `aggregator keygen`.")
    return None
