"""Carries the figure check's verdicts from an answer's source through the Markdown parser.

The parser gives no offsets. So one digit of each figure is swapped for a character of its own that
Markdown treats as it does a digit, and is swapped back in the parsed text.
"""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from aggregator.chat.threads import Context
from aggregator.core.lookups import LookupResult
from aggregator.core.snapshot import Snapshot
from aggregator.errors import AggregatorError
from aggregator.figures import Figure, check_figures
from aggregator.figures.layout import passage

Snapshots = tuple[Snapshot | None, Snapshot | None]  # the answer's own, and the previous one

_PRIVATE_USE = range(0xF0000, 0xFFFFE)


class Span(NamedTuple):
    start: int
    end: int
    figure: Figure


class _StandIn(NamedTuple):
    digit: str
    before: int  # characters of the figure, as it is seen
    after: int
    figure: Figure


def figures_of(
    answer: str,
    context: Context,
    snapshots: Snapshots,
    question: str = "",
    lookups: Sequence[LookupResult] = (),
) -> list[Figure]:
    snapshot, previous = snapshots
    if context.unavailable:  # the model was told nothing, so no figure is from the desk
        snapshot = Snapshot("", datetime.now(UTC), "", {})
    if not snapshot:
        return []
    try:
        return check_figures(
            answer, snapshot, context.language, previous, lookups=lookups, question=question
        )
    except AggregatorError:  # too long to check
        return []


def mark(figure: Figure) -> dict[str, Any]:
    """What the page shows of a verdict."""
    facts = [figure.fact] if figure.fact else figure.terms
    return {
        "verdict": figure.verdict,
        "names": [f"{it.label} ({it.about})" if it.about else it.label for it in facts],
        "value": figure.value,
        "direction": figure.direction,
        "operation": figure.operation,
        "condition": figure.condition,
        "past": figure.is_past,
        "simulated": figure.is_simulated,
    }


def is_digit(character: str) -> bool:
    return character.isdigit() or (bool(character) and unicodedata.category(character) == "Co")


class Marked:
    """`source` is the answer with the stand-ins."""

    def __init__(self, answer: str, figures: Sequence[Figure]) -> None:
        taken, source = set(html.unescape(answer)), list(answer)
        free = (it for it in map(chr, _PRIVATE_USE) if it not in taken)
        self._stand_ins: dict[str, _StandIn] = {}
        for figure, stand_in in zip((it for it in figures if not it.path), free, strict=False):
            seen = passage(answer, figure.start, figure.end)
            digits = (index for index, at in enumerate(seen.places) if answer[at].isdigit())
            if (index := next(digits, None)) is not None:
                at, after = seen.places[index], len(seen.text) - index
                self._stand_ins[stand_in] = _StandIn(answer[at], index, after, figure)
                source[at] = stand_in
        self.source = "".join(source)
        self._digits = {ord(name): it.digit for name, it in self._stand_ins.items()}
        self._drawn = [it for it in figures if it.path]
        self._answer = answer
        self._line_starts = [0, *(it.end() for it in re.finditer(r"\r\n?|\n", answer)), len(answer)]

    def restored(self, text: str) -> str:
        return text.translate(self._digits)

    def spans(self, text: str) -> Iterator[Span]:
        """Where the figures are in parsed text."""
        for at, character in enumerate(text):
            if it := self._stand_ins.get(character):
                yield Span(at - it.before, at + it.after, it.figure)

    def drawn(self, first_line: int, end_line: int) -> list[dict[str, Any]]:
        """The marks of the drawing on these lines."""
        starts = self._line_starts
        start, end = starts[first_line], starts[min(end_line, len(starts) - 1)]
        return [
            mark(it) | {"path": it.path, "text": passage(self._answer, it.start, it.end).text}
            for it in self._drawn
            if start <= it.start < end
        ]
