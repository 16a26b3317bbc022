"""Checks an answer in three steps: its claims, what each may mean, and the verdict."""

from collections.abc import Iterator, Sequence
from itertools import islice

from aggregator.core.changes import changes
from aggregator.core.lookups import LookupResult
from aggregator.core.snapshot import Snapshot, modules_of, view_of, written
from aggregator.errors import AggregatorError
from aggregator.figures.claims import Reader
from aggregator.figures.known import Namer
from aggregator.figures.layout import Passage, passages
from aggregator.figures.numbers import PLAIN, Number, numbers_in, scan
from aggregator.figures.verdicts import Figure, Judge
from aggregator.figures.words import Lexicon
from aggregator.modules.facts import Written
from aggregator.modules.figure import Trait
from aggregator.modules.registry import BUILT_IN
from aggregator.prompt.languages import resolve_language

# Each is several times what the longest answer has.
MAX_LENGTH, MAX_FIGURES = 500_000, 5_000
MAX_QUESTION = 2_000  # characters that are read for its subjects


def check_figures(
    answer: str,
    snapshot: Snapshot,
    language: str = "en",
    previous: Snapshot | None = None,
    *,
    lookups: Sequence[LookupResult] = (),
    question: str = "",
) -> list[Figure]:
    """The figures of an answer in Markdown, in order, each held against the snapshot's facts.

    `previous` is the snapshot that the prompt's `## Changes` section compared this one with.
    `lookups` are what the model looked up. Their facts count only for the range, day or expiry
    that was asked for. `question` may name that range, or a symbol or account, for the answer.
    """
    if not (isinstance(snapshot, Snapshot) and isinstance(previous, Snapshot | None)):
        raise AggregatorError("Give a Snapshot. `Snapshot.from_json` reads one that was saved.")
    if not all(isinstance(it, LookupResult) for it in lookups):
        raise AggregatorError("Give `lookups` as the results of `client.lookup`.")
    if len(answer) > MAX_LENGTH:
        raise AggregatorError(f"An answer of over {MAX_LENGTH:,} characters is not checked.")
    if next(islice(_numbers(answer), MAX_FIGURES, None), None):
        raise AggregatorError(f"An answer with over {MAX_FIGURES:,} numbers is not checked.")
    namer = Namer(lexicon := Lexicon(), view_of(snapshot))
    added = [it for it in modules_of(snapshot).values() if it not in BUILT_IN] if lookups else []
    looked_up = [it for result in lookups for it in result.written(added)]
    known = namer.known([*_usable(snapshot), *looked_up], is_past=snapshot.past)
    earlier = namer.known(_usable(previous), is_past=True) if previous else []
    told = changes(previous, snapshot).items if previous else ()
    moves = [(it.difference, it.after) for change in told for it in change.moves]
    moved = {abs(by) * (100 if to.unit == "fraction" else 1) for by, to in moves if by and to}
    # Notes, a panel's text and the day's first values are no facts, but nor are they absent.
    printed = numbers_in("\n".join([snapshot.markdown, *(it.markdown for it in lookups)]))
    facts = {(size, it.kind == "%") for it in known for size in it.sizes}
    in_text = {it.size for it in printed if (it.size, it.unit == "%") not in facts}
    reader = Reader(answer, question[:MAX_QUESTION], lexicon, resolve_language(language))
    figures = Judge(known, earlier, moved, in_text).figures(list(reader.claims()))
    return sorted(figures, key=lambda it: it.start)


def _numbers(answer: str) -> Iterator[Number]:
    for part in passages(answer):
        text = part.text if isinstance(part, Passage) else answer[part.start : part.end]
        found = scan(text.translate(PLAIN), dot_groups=False)
        yield from (it for it in found if isinstance(it, Number))


def _usable(snapshot: Snapshot) -> list[Written]:
    """A figure that had no room is still true. But one of many alike would match by chance."""
    details = (it for it in written(snapshot, snapshot.detail) if it.figure.has(Trait.DETAIL))
    others = (it for it in written(snapshot) if not it.figure.has(Trait.DETAIL))
    return [*others, *{it.fact: it for it in details}.values()]
