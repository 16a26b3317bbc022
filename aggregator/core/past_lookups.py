from typing import Any

from aggregator.modules.lookup import Lookup
from aggregator.modules.registry import Registry


def lookups(modules: Registry) -> list[Lookup[Any]]:
    return []
