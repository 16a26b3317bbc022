"""What needs the trader's attention: facts that a module picks out of its own figures."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """One kind of item, declared once."""

    name: str
    summary: str  # for notifications and logs, so it has no amount and no name
    rank: int = 50  # the lower, the worse
