"""Threads, stored whole in SQLite."""

from aggregator.chat.threads.records import (
    Call,
    Context,
    Exchange,
    Reply,
    Screenshot,
    Usage,
    Waiting,
    exported,
    new_name,
)
from aggregator.chat.threads.store import Threads

__all__ = [
    "Call",
    "Context",
    "Exchange",
    "Reply",
    "Screenshot",
    "Threads",
    "Usage",
    "Waiting",
    "exported",
    "new_name",
]
