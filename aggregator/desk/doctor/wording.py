"""What the doctor or a snapshot may repeat of a user's text: only words that are on a list of ours.

An account's name or a secret can be anywhere, even in a file's name or in place of a setting's.
"""

import contextlib
import difflib
import re
from functools import cache
from pathlib import PureWindowsPath

from aggregator.desk.settings import Settings, SettingsError
from aggregator.errors import AggregatorError
from aggregator.feeds.run.errors import Fault
from aggregator.feeds.run.limits import AccountTable
from aggregator.feeds.run.settings import Feed
from aggregator.feeds.vendors.connector import VENDORS, settings_type

_FILE_WORDS = """
    account accounts bars calendar chain chart config data desk executions export fills flow gex
    grid history journal news ninjatrader options orders panel performance plan positions quotedata
    settings ticks trades tradovate
    csv db dbn ics json jsonl md sqlite sqlite3 toml tsv txt xls xlsx xml zip zst
"""


def file_name(path: str) -> str:
    """Without its folders, and as in Fills-….csv for Fills-APEX-123.csv."""
    known = _FILE_WORDS.split()
    parts = re.findall(r"[^-_. *?]+|.", PureWindowsPath(path).name)  # which splits at / and \
    name = "".join(it if it in "-_. *?" or it.lower() in known else "…" for it in parts)
    return re.sub(r"…[-_. …]*…", "…", name)


@cache
def setting_names() -> frozenset[str]:
    """With the variables of the vendors' keys."""
    names = {"type", *Settings.__struct_fields__, *Feed.__struct_fields__}
    names.update(AccountTable.__struct_fields__)
    for vendor in VENDORS:
        with contextlib.suppress(AggregatorError):  # its extra is not installed
            kind = settings_type(vendor)
            names.update(kind.__struct_fields__, kind.secrets)
    return frozenset(names)


def mistake(error: SettingsError) -> str:
    """As in: a setting that is not known (is `drawdown` meant?) in an account's table."""
    known, table = setting_names(), ""
    if feed := re.match(r"feed (\d+)", error.place):
        table, rest = f" in source {feed[1]}", error.place[feed.end() :]
    elif error.place.startswith('accounts."'):
        table, rest = " in an account's table", error.place.rpartition('"')[2]
    else:
        rest = error.place
    if "install command" in error.problem:
        return f"something{table} that needs a package which is not installed"
    if unknown := re.match(r"unknown setting `(.*?)`", error.problem, re.DOTALL):
        meant = difflib.get_close_matches(unknown[1], sorted(known), 1, 0.75)
        hint = f" (is `{meant[0]}` meant?)" if meant and meant != [unknown[1]] else ""
        named = f" (`{unknown[1]}`)" if unknown[1] in known else hint
        return f"a setting that does not belong there{named}{table}"
    problem, _, place = error.problem.partition(" - at `")
    words = re.findall(r"\w+", f"{rest} {place} {problem}")
    setting = next((word for word in words if word in known and word != "feed"), "")
    if error.problem.startswith("Unknown time zone"):
        setting = "source_tz"
    return f"a missing or wrong `{setting}`{table}" if setting else f"a mistake{table}"


def cause_in(reason: str) -> tuple[Fault | None, str, str]:
    """The fault, its setting, and both in words. Any program may have published the reason."""
    reason = reason.partition("; ")[0]  # a remark may follow
    fault = next((it for it in Fault if reason.partition(" (")[0] == it.value), None)
    if fault is None:
        return None, "", "its publisher reports a problem"
    details = reason.partition(" (")[2].removesuffix(")").split(", ")
    places = [it for it in details if re.fullmatch(r"(line|record|item|event|status) \d{1,8}", it)]
    # A column may have a setting's name, such as symbol, but is then no missing setting.
    is_column = fault in (Fault.BAD_VALUE, Fault.BAD_ROW)
    setting = next((it for it in details[::-1] if it in setting_names() and not is_column), "")
    listed = ", ".join(filter(None, (*places, setting)))
    return fault, setting, f"{fault.value} ({listed})" if listed else fault.value
