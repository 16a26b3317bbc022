"""The `## Changes` section: every change of a position, and as much of the rest as fits."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from msgspec import structs

from aggregator import text
from aggregator.core.change_text import Change, Changes, Piece
from aggregator.core.snapshot import Snapshot, view_of
from aggregator.modules.figure import Rank

MAX_LENGTH = 800
LEAST_FOR_THE_REST = 600  # however long the positions' changes are, so that the market is told
MAX_NAMED = 3


class _Told(NamedTuple):
    """One change, or the same change of several topics."""

    title: str
    text: str
    rank: Rank
    places: tuple[int, ...]  # among all the changes


def written_changes(
    before: Snapshot,
    after: Snapshot,
    found: list[Change],
    remarks: Mapping[str, list[str]],
    *,
    is_identical: bool,
) -> Changes:
    """`remarks` each have the names of the topics that they are about."""
    then = view_of(after).time(before.taken_at, seconds=True)
    if (apart_s := (after.taken_at - before.taken_at).total_seconds()) < 0:
        return Changes((), f"## Changes\nUnknown: the other snapshot is the later one ({then}).\n")
    head = f"## Changes\nSince the snapshot of {then}, {text.duration(apart_s)} before this one:"
    tail = [f"{words}: {_named(names)}." for words, names in remarks.items() if names]
    if not found:
        head += " nothing." if is_identical else " nothing but minor figures."
    found = _distinct(found)
    told = _merged(found, lambda it: it.text)
    if _positions_length(told) > MAX_LENGTH:
        told = _merged(found, _outline)

    def section(chosen: set[int]) -> str:
        lines = [head, *_lines([told[index] for index in sorted(chosen)])]
        left = [
            found[at] for index, it in enumerate(told) if index not in chosen for at in it.places
        ]
        if left:
            lines.append(
                f"{len(left):,} more are left out, in {_named([it.heading for it in left])}."
            )
        return "\n".join([*lines, *tail]) + "\n"

    room = max(MAX_LENGTH, _positions_length(told) + LEAST_FOR_THE_REST)
    chosen = set(range(len(told)))
    if len(section(chosen)) > room:
        chosen = {index for index, it in enumerate(told) if it.rank == Rank.POSITIONS}
        for index in _by_turns(told)[: MAX_LENGTH // 10]:
            if len(section(chosen | {index})) <= room:
                chosen.add(index)
    shown = {place for index in chosen for place in told[index].places}
    items = (structs.replace(it, is_shown=place in shown) for place, it in enumerate(found))
    return Changes(tuple(items), section(chosen))


def _distinct(found: list[Change]) -> list[Change]:
    """By rank. Merged feeds tell of one headline twice, but two trades that are alike are two."""
    positions = [it for it in found if it.rank == Rank.POSITIONS]
    rest = {(it.title, it.text): it for it in found if it.rank != Rank.POSITIONS}
    return positions + sorted(rest.values(), key=lambda it: it.rank)


def _outline(change: Change) -> Hashable:
    """Its words and sizes, without its prices, amounts and times."""
    return tuple(it.text if it.value is None else None for it in change.pieces)


def _merged(found: list[Change], likeness: Callable[[Change], Hashable]) -> list[_Told]:
    """Topics whose positions changed alike share a line, with whatever else they have in common."""
    stories: dict[str, list[int]] = {}
    for place, it in enumerate(found):
        if it.rank == Rank.POSITIONS:
            stories.setdefault(it.title, []).append(place)
    groups: dict[Hashable, list[str]] = {}
    for title, places in stories.items():
        story = tuple((found[at].heading, likeness(found[at])) for at in places)
        groups.setdefault(story, []).append(title)
    others = {(it.title, it.text): at for at, it in enumerate(found) if it.rank != Rank.POSITIONS}
    told = []
    for titles in groups.values():
        heading = found[stories[titles[0]][0]].heading
        names = [title.removeprefix(f"{heading} ") for title in titles[1:]]
        title = ", ".join([titles[0], *names]) + (", each" if names else "")
        for same in zip(*(stories[it] for it in titles), strict=True):
            pieces = zip(*(found[at].pieces for at in same), strict=True)
            told.append(_Told(title, "".join(map(_spanning, pieces)), Rank.POSITIONS, same))
        for words in [words for its, words in others if its == titles[0]]:
            if all((it, words) in others for it in titles):
                same = tuple(others.pop((it, words)) for it in titles)
                told.append(_Told(title, words, found[same[0]].rank, same))
    told += [_Told(*key, found[at].rank, (at,)) for key, at in others.items()]
    return sorted(told, key=lambda it: it.places[0])


def _spanning(pieces: Sequence[Piece]) -> str:
    least, *_, most = sorted([pieces[0], *pieces], key=lambda it: it.value or 0)
    return least.text if least.text == most.text else f"from {least.text} to {most.text}"


def _lines(told: list[_Told]) -> list[str]:
    by_title: dict[str, list[str]] = {}
    for it in told:
        by_title.setdefault(it.title, []).append(it.text)
    return [f"- {title}: {'; '.join(texts)}" for title, texts in by_title.items()]


def _positions_length(told: list[_Told]) -> int:
    return sum(len(line) + 1 for line in _lines([it for it in told if it.rank == Rank.POSITIONS]))


def _by_turns(told: Sequence[_Told]) -> list[int]:
    """Prices, the first of each other rank, then the rest: accounts must not hide the market."""

    def turn(index: int) -> int:
        if told[index].rank == Rank.PRICE:
            return 0
        return 2 if index and told[index - 1].rank == told[index].rank else 1

    return sorted((index for index, it in enumerate(told) if it.rank != Rank.POSITIONS), key=turn)


def _named(titles: list[str]) -> str:
    distinct = list(dict.fromkeys(titles))
    shown = [title for title in distinct[:MAX_NAMED] if len(title) <= 60]
    rest = f"{len(distinct) - len(shown):,} {'others' if shown else 'topics'}"
    return ", ".join([*shown, rest] if len(shown) < len(distinct) else shown)
