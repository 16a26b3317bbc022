"""The journal: as the running desk reports it, or else from its file, which stays as it is."""

import os
from pathlib import Path

from aggregator.core.wire import Status
from aggregator.desk.doctor.check import START, Check
from aggregator.desk.doctor.computer import can_write_in
from aggregator.desk.doctor.wording import file_name
from aggregator.desk.settings import Settings
from aggregator.journal.file import FORMAT, Fault, stored_format
from aggregator.text import duration

NAME = "Journal"
_OTHER = "Check its disk and folder, or set journal to another file."


def check_journal(settings: Settings, status: Status | None) -> Check:
    if status and (journal := status.journal):
        name = file_name(journal.file)
        if journal.problem:
            return _failing(name, journal.problem.text)
        if journal.lost_s:
            finding = f"{name} is recording, but {duration(journal.lost_s)} of this run were lost."
            return Check(NAME, "warning", finding, _OTHER)
        return Check(NAME, "ok", f"{name} is recording.")
    if not settings.journal:
        return Check(NAME, "ok", "The settings keep none, so there is no past to ask about.")
    path, name = Path(settings.journal), file_name(settings.journal)
    if status:
        return Check(NAME, "warning", f"The running desk does not keep {name}.", "Start it again.")
    is_there = os.path.lexists(path)
    if not can_write_in(path.parent) or (is_there and not os.access(path, os.W_OK)):
        return Check(NAME, "failed", f"{name} cannot be written.", _OTHER)
    try:
        version = stored_format(path) if is_there else None
    except Fault as fault:
        return _failing(name, str(fault))
    if version is None:
        return Check(NAME, "to do", f"{name} has not been begun yet.", START)
    older = " The next start brings it up to this release's format." if version < FORMAT else ""
    return Check(NAME, "ok", f"{name} is a journal that this release reads.{older}")


def _failing(name: str, fault: str) -> Check:
    """A fault's words are our own, but for the detail in brackets."""
    finding, _, advice = fault.partition(" (")[0].partition(". ")
    return Check(NAME, "failed", f"{name}: {finding}.", f"{advice}." if advice else _OTHER)
