"""Changes as their reader holds them, and the words for each."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, Self

from msgspec import Struct

from aggregator import text
from aggregator.core.change_lists import Event, Thing
from aggregator.modules.facts import Fact, Written
from aggregator.modules.figure import Figure, Listed, Rank, Trait
from aggregator.modules.writer import View

TEXT_LENGTH = 90  # the section above has a headline whole

Moved = tuple[Written | None, Written | None]


class Piece(NamedTuple):
    """Of a change's text."""

    text: str
    value: float | None = None  # of a price, an amount or a time, in which copies may differ


class Move(Struct, frozen=True):
    """One figure, then and now. There is no `difference` where the two are not of one kind."""

    before: Fact | None
    after: Fact | None
    difference: float | None

    @classmethod
    def of(cls, before: Fact | None, after: Fact | None, is_comparable: bool = True) -> Self:
        old, new = _number(before), _number(after)
        if old is None or new is None or not is_comparable:
            return cls(before, after, None)
        return cls(before, after, text.difference(new, old))

    def changes_sign(self) -> bool:
        return (_number(self.before) or 0) * (_number(self.after) or 0) < 0


class Change(Struct, frozen=True):
    topic: str
    rank: Rank
    title: str  # the topic, with any doubt about it
    text: str
    moves: tuple[Move, ...]
    is_shown: bool = True
    heading: str = ""  # its module's, with which the title begins
    pieces: tuple[Piece, ...] = ()


class Changes(Struct, frozen=True):
    """All that was found, and the `## Changes` section, which has as much of it as fits."""

    items: tuple[Change, ...]
    markdown: str

    def __str__(self) -> str:
        return self.markdown


def value_text(view: View, figure: Figure, fact: Fact | None) -> str:
    return view.text(figure, fact.value, TEXT_LENGTH) if fact else "unknown"


def move_text(
    view: View, figure: Figure, move: Move, why_apart: str = "another day or period"
) -> str:
    words = " → ".join(value_text(view, figure, fact) for fact in (move.before, move.after))
    if None in (_number(move.before), _number(move.after)):
        return words
    if move.difference is None:
        return f"{words} ({why_apart})"
    if figure.unit == "fraction":
        return f"{words} ({text.signed(round(move.difference * 100, 2), 2)} points)"
    difference = move.difference
    if figure.places:
        old, new = (round(_number(it) or 0, figure.places) for it in (move.before, move.after))
        difference = new - old
    sign = "+" if difference > 0 else ""
    return f"{words} ({sign}{figure.format(difference).removeprefix('+')})"


def labelled(fact: Fact, title: str) -> str:
    """Its label, with what it is about unless the title says so."""
    label, about = text.plain(fact.label, 80), text.plain(fact.about)
    return label if about in title else f"{label} ({about})"


def _number(fact: Fact | None) -> float | None:
    return fact.number() if fact else None


def event_pieces(
    listed: Listed,
    event: Event,
    verb: str,
    name: str,
    view: View,
    moved_text: Callable[[Written | None, Written | None], str],
) -> tuple[list[Piece], list[Moved]]:
    """As in "closed ES: long 2, at 09:53 EST, P&L -533.00". Also the figures that are in it."""
    kind, was, now = event
    fields, life = listed.fields or {"": ""}, listed.life
    verbs = {"came": listed.came, "went": listed.went, "ended": listed.went}
    if life and kind in ("ended", "came and ended"):
        fields, was, verbs["came and ended"] = life.records.fields, {}, life.records.came
    pieces = [Piece(f"{verb or verbs.get(kind) or listed.changed} {name}".strip())]
    moved: list[Moved] = []
    for field, word in fields.items():
        old, new = was.get(field), now.get(field)
        either = new or old
        # What is said of a thing in words, such as "no stop", no longer holds once it has ended.
        if not either or (life and not now and isinstance(either.fact.value, str)):
            continue
        pieces.append(Piece(f"{',' if moved else ':'} {word}".rstrip() + " "))
        if not (was and now) or (old and new and old.fact.value == new.fact.value):
            pieces.append(_piece(either, view))
        elif old and new and either.figure.has(Trait.SIGNED_SIZE):
            pieces.append(Piece(f"{_piece(old, view).text} → {_piece(new, view).text}"))
        else:
            pieces.append(Piece(moved_text(old, new)))
        moved.append((old, new))
    if life and kind == "went":
        pieces.append(Piece(f", {life.records.fields[life.result]} unknown"))
    if kind == "changed or replaced":
        pieces.append(Piece(f" (not known whether it was {listed.went} and {listed.came} again)"))
    return pieces, moved


def summed_pieces(listed: Listed, records: list[Thing], view: View) -> list[Piece]:
    assert listed.life is not None
    life, count = listed.life, len(records)
    words = f"{life.records.came} {count:,} times, {life.records.fields[life.result]} together "
    results = [it[life.result] for it in records if life.result in it]
    total = sum(it.fact.number() or 0 for it in results)
    if len(results) < count or not math.isfinite(total):
        return [Piece(words + text.UNKNOWN)]
    return [Piece(words), Piece(view.text(results[0].figure, total), total)]


def _piece(it: Written, view: View) -> Piece:
    value, number = it.fact.value, it.fact.number()
    if number is not None and it.figure.has(Trait.SIGNED_SIZE):
        return Piece(f"{'long' if number > 0 else 'short'} {it.figure.format(abs(number))}")
    words = value_text(view, it.figure, it.fact)
    if isinstance(value, datetime):
        return Piece(words, value.timestamp())
    return Piece(words, number if it.figure.unit in ("price", "money") else None)
