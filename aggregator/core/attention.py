"""Makes the snapshot's `attention` of the modules' concerns: the worst first, and not too many."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from aggregator.core.wire import AttentionItem
from aggregator.modules.attention import Concern, Kind
from aggregator.modules.module import Module
from aggregator.modules.writer import Writer
from aggregator.text import plain

MAX_LINES = 12
MAX_NAMES_LENGTH = 48  # of those who share a line. Longer, and they are counted instead
MAX_TEXT_LENGTH = 600

UNAVAILABLE = Kind("unavailable", "What needs attention could not be worked out.", -1)
MORE = Kind("more", "More items are left out.")


class Raised(NamedTuple):
    """A concern, with its words fixed."""

    kind: Kind
    topic: str
    about: str
    line: str
    name: str  # with any doubt of its state
    text: str
    is_fresh: bool = True
    is_simulated: bool = False
    order: float = 0.0

    def badness(self) -> tuple[int, bool, float, str]:
        return self.kind.rank, self.is_simulated, self.order, self.topic


def raised(concern: Concern, module: Module[Any], out: Writer) -> Raised:
    entry, basis = concern.entry, concern.entry.basis
    name = concern.name or plain(entry.key) or module.heading
    if basis.simulated:
        name += " (SIMULATED)"
    if entry.is_shared:
        name += " (from another desk)"
    text = " ".join(concern.text.split())
    if len(text) > MAX_TEXT_LENGTH:
        text = text[:MAX_TEXT_LENGTH].rpartition(" ")[0] + "…"
    line = concern.line or f"{entry.topic}/{concern.about}"
    return Raised(
        concern.kind, entry.topic, concern.about, line, name + out.doubt(basis), text,
        basis.condition == "fresh", basis.simulated, float(concern.order),
    )  # fmt: skip


def unavailable(module: Module[Any]) -> Raised:
    text = "What needs attention there could not be worked out, so this list may lack items."
    return Raised(UNAVAILABLE, module.name, "", module.name, module.heading, text)


def asked_for(concerns: Iterable[Raised], only: Sequence[str]) -> list[Raised]:
    """A module's failure is of each of its topics."""
    modules = {name.partition("/")[0] for name in only}
    return [
        it
        for it in concerns
        if it.topic in only
        or it.topic.partition("/")[0] in only
        or (it.kind is UNAVAILABLE and it.topic in modules)
    ]


def lines_of(concerns: Iterable[Raised]) -> dict[str, list[Raised]]:
    """By id, the worst first. No topic is on a line twice, since only the first's text is given."""
    lines: dict[str, list[Raised]] = {}
    seen: Counter[tuple[str, str]] = Counter()
    for it in sorted(concerns, key=Raised.badness):
        name = f"{it.kind.name}/{it.line}"
        seen[name, it.topic] += 1
        if (count := seen[name, it.topic]) > 1:
            name += f"/{count}"
        lines.setdefault(name, []).append(it)
    return lines


def item_of(name: str, line: Sequence[Raised]) -> AttentionItem:
    first, *others = line
    text = f"{first.name}: {first.text}"
    if others:
        differ = "" if all(it.text == first.text for it in others) else ", with other details"
        text += f" Likewise {_names(others, first)}{differ}."
    topics = tuple(it.topic for it in line)
    return AttentionItem(first.kind.name, first.topic, text, name, topics, first.kind.summary)


def _names(others: Sequence[Raised], first: Raised) -> str:
    names = ", ".join(it.name for it in others)
    if len(others) == 1 or len(names) <= MAX_NAMES_LENGTH:
        return names
    words = f"{len(others):,} more"
    if doubted := sum(not it.is_fresh for it in others):
        words += f" ({doubted:,} not fresh)"
    if not first.is_simulated and (simulated := sum(it.is_simulated for it in others)):
        words += f" ({simulated:,} SIMULATED)"
    return words


def items_of(concerns: Iterable[Raised]) -> tuple[AttentionItem, ...]:
    """Where some must go, each kind keeps its worst line, so that none hides another."""
    lines = lines_of(concerns)
    firsts = {line[0].kind.name: name for name, line in reversed(lines.items())}
    wanted = sorted(lines, key=lambda name: firsts[lines[name][0].kind.name] != name)
    kept = set(wanted[:MAX_LINES])
    items = [item_of(name, line) for name, line in lines.items() if name in kept]
    if rest := [line for name, line in lines.items() if name not in kept]:
        counts = Counter(line[0].kind.name for line in rest)
        kinds = [f"{plain(kind.replace('_', ' '))} {count:,}" for kind, count in counts.items()]
        text = f"{len(rest):,} more are left out: {'; '.join(kinds[: 2 * MAX_LINES])}."
        topics = tuple(dict.fromkeys(it.topic for line in rest for it in line))
        items.append(AttentionItem(MORE.name, topics[0], text, MORE.name, topics, MORE.summary))
    return tuple(items)


def section_of(items: Sequence[AttentionItem]) -> str:
    return "\n".join(["## Attention", *(f"- {item.text}" for item in items)]) if items else ""
