"""One line of the doctor's report."""

from typing import Literal

from msgspec import Struct

# Only "failed" is broken. "to do" has not been set up yet, and "not tried" is unknown.
Verdict = Literal["ok", "warning", "failed", "to do", "not tried"]

START = "Run `aggregator start`."
INSTALL_ALL = (
    "Run your install command again with [all] after the package, as in snapshot-aggregator[all]."
)


class Check(Struct, frozen=True):
    name: str
    verdict: Verdict
    finding: str
    advice: str = ""  # what to do about it
