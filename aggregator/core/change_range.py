"""The high and the low between two snapshots, as far as their bars and sessions prove them."""

from collections.abc import Iterator
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from aggregator.core.change_sides import Side
from aggregator.markets.hours import NEW_YORK
from aggregator.markets.venues import regular_hours
from aggregator.modules.figure import Figure, Trait

Spans = dict[datetime | None, float]  # by their starts. None is the whole session.


class Extreme(NamedTuple):
    price: float  # it was reached
    is_exact: bool  # and nothing beyond it was


def extreme(then: Side, now: Side, trait: Trait) -> Extreme | None:
    """`trait` is HIGH or LOW. None where no more is known than the two last prices."""
    sign = 1 if trait is Trait.HIGH else -1  # so that a low is found as a high is
    ends = [sign * value for side in (then, now) for value in side.values(Trait.LAST)]
    earlier, reached, ceilings = _series(then, trait, sign), list(ends), []
    for name, (figure, spans) in _series(now, trait, sign).items():
        reached += _reached(spans, earlier[name][1] if name in earlier else {}, then.as_of)
        if covering := _covering(figure, spans, then.as_of, now):
            ceilings.append(max(covering))
    highest = max(reached)
    if ceilings and highest > min(ceilings):  # the figures contradict each other
        return None
    is_exact = highest in ceilings
    return Extreme(sign * highest, is_exact) if is_exact or highest > max(ends) else None


def _series(side: Side, trait: Trait, sign: int) -> dict[str, tuple[Figure, Spans]]:
    series: dict[str, tuple[Figure, Spans]] = {}
    for it in side.having(trait):
        if (value := it.fact.number()) is not None:
            start = next(iter(it.item.times), None)
            series.setdefault(it.figure.id, (it.figure, {}))[1][start] = sign * value
    return series


def _reached(spans: Spans, earlier: Spans, since: datetime) -> Iterator[float]:
    """The highs of the spans that began since, and of the one then running if it has risen."""
    running = max(filter(None, earlier), default=None)
    for start, high in spans.items():
        if start == running and start in earlier:
            if high > earlier[start]:
                yield high
        elif start and start >= since:
            yield high


def _covering(figure: Figure, spans: Spans, since: datetime, now: Side) -> list[float]:
    """The highs of spans that together hold the whole time, if there are such."""
    if figure.has(Trait.ENDS_WITH_SESSION) and not _is_in_session(now):
        return []
    if None in spans:
        return [spans[None]]
    starts = sorted(filter(None, spans))
    if figure.has(Trait.PER_BAR):  # a bar may be missing, or the forming one left out
        lengths = {later - start for start, later in pairwise(starts)}
        if len(lengths) != 1 or now.as_of - starts[-1] >= lengths.pop():
            return []
    first = max((start for start in starts if start <= since), default=None)
    return [spans[start] for start in starts if start >= first] if first else []


def _is_in_session(side: Side) -> bool:
    """A session of regular hours stops at their close, while the price goes on."""
    for it in side.having(Trait.PERIOD):
        if isinstance(start := it.fact.value, datetime) and not it.basis.has_ended:
            opens, closes = regular_hours(start.astimezone(NEW_YORK).date())
            return not opens <= start < closes <= side.as_of
    return False
