"""The pieces that sections share."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from aggregator import text
from aggregator.modules.fields import State
from aggregator.modules.figure import Figure, distance
from aggregator.modules.writer import Entry, Line, Live, S, Writer

MAX_KEYS_SHOWN = 4
MAX_KEYS_NAMED = 16
NOTE_LENGTH = 700

Section = Callable[[Sequence[Entry[S]], Writer], Iterable[Line]]


def each_key(block: Callable[[Entry[S], Writer], Iterable[Line]]) -> Section[S]:
    """A section that gives each key a block: by key, but stale and then shared ones last."""

    def section(entries: Sequence[Entry[S]], out: Writer) -> Iterator[Line]:
        ordered = sorted(entries, key=lambda entry: (entry.is_shared, entry.is_stale, entry.key))
        room = out.room(MAX_KEYS_SHOWN)
        if rest := [feed_name(entry) for entry in ordered[room:]]:
            keys = first_names(rest, MAX_KEYS_NAMED)
            yield f"Showing {room} of {len(entries)}. Not shown: {keys}.\n"
        for index, entry in enumerate(ordered[:room]):
            if index:
                yield ""
            yield from block(entry, out.of(entry))

    return section


def head(title: str, entry: Entry[S]) -> Iterator[Line]:
    """A block's first lines: what it is of, when it was true, and its note."""
    if title:
        yield title
    yield entry.freshness
    yield from note(entry.state)


def place(
    out: Writer, word: str, price: Figure, at: float | None, level: Figure, value: float | None
) -> str:
    """Where a price is against a level, as in " (last is 2.50 above)"."""
    if at is None or value is None:
        return ""
    gap = text.difference(at, value)
    if out.records:
        out.record(distance(price, level), gap)
    if not gap:
        return f" ({word} is at it)"
    return f" ({word} is {text.price(abs(gap))} {'above' if gap > 0 else 'below'})"


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cell.replace('|', '¦') for cell in cells)} |"


def first_names(names: Sequence[str], most: int) -> str:
    return ", ".join([*names[:most], "…"] if len(names) > most else names)


def named(name: str | None, key: str) -> str:
    """A block's subject, with its key where that tells two blocks apart."""
    if name and key and key != name:
        return f"{text.plain(name)} (key {text.plain(key)})"
    return text.plain(name or key)


def note(state: State) -> Iterator[str]:
    if state.note:
        yield f"Note: {text.plain(state.note, NOTE_LENGTH)}"


def merged_freshness(entries: Sequence[Entry[S]], quoted: Iterable[Entry[S]]) -> Iterator[Line]:
    """The freshness of a merged section: every key that it quotes, and others as room allows."""
    shown = {entry.key: entry for entry in quoted}
    for entry in entries:
        if len(shown) >= MAX_KEYS_SHOWN:
            break
        shown.setdefault(entry.key, entry)
    if len(shown) < len(entries):
        yield f"Merged from {len(entries)} feeds; {len(shown)} of {len(entries)} are named here."
    for entry in shown.values():
        if len(entries) > 1:
            yield _prefixed(f"Feed {feed_name(entry)}: ", entry.freshness)
        else:
            yield entry.freshness
        yield from note(entry.state)


def notes_alone(entries: Sequence[Entry[S]]) -> Iterator[Line]:
    """With nothing to list, a merged section is shown only for a note that may say why."""
    if noted := [entry for entry in entries if entry.state.note]:
        yield from merged_freshness(entries, noted[:MAX_KEYS_SHOWN])
        yield "Nothing is listed."


def feed_name(entry: Entry[S]) -> str:
    return text.plain(entry.key) or "default"


def _prefixed(prefix: str, line: Live) -> Live:
    return lambda now: prefix + line(now)


def known(*figures: tuple[str, str]) -> str:
    """Labelled figures on one line, without the unknown ones."""
    return "; ".join(f"{label} {value}" for label, value in figures if value != text.UNKNOWN)


def joined(separator: str, *parts: object) -> str:
    """The parts that are text. The others stand for what is unknown."""
    return separator.join([part for part in parts if part and isinstance(part, str)])


def cut(shown: int, total: int) -> str:
    return f"{shown} of {total:,}" if shown < total else str(shown)
