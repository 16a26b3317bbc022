"""The indicator inventory in the scripting assistant's prompt."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from aggregator.errors import AggregatorError

# About 3,000 tokens. Past it display names go; an id or a parameter never does.
INVENTORY_CHARACTERS = 7300


class Indicator(Struct, frozen=True):
    """One entry of the host's registry."""

    id: str
    name: str
    category: str
    params: tuple[str, ...] = ()


def inventory(registry: Sequence[Indicator]) -> str:
    for name, count in Counter(entry.id for entry in registry).items():
        if count > 1 or not name.strip():
            raise AggregatorError(
                f"Each indicator needs an id of its own, and {name!r} is not one."
            )
    named = _listing(registry, with_names=True)
    return named if len(named) <= INVENTORY_CHARACTERS else _listing(registry, with_names=False)


def _listing(registry: Sequence[Indicator], *, with_names: bool) -> str:
    categories = defaultdict(list)
    for entry in registry:
        name = f" {entry.name}" if with_names else ""
        categories[entry.category].append(f"{entry.id.strip()}({','.join(entry.params)}){name}")
    lines = [f"- {category}: {'; '.join(entries)}" for category, entries in categories.items()]
    return (
        f"# Indicators\nAll {len(registry)}, by category, as id(parameters). There are no others.\n"
        + "".join(" ".join(line.split()) + "\n" for line in lines)
    )
