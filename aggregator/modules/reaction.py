"""A held chart's price just before a release, and a few minutes after it."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import zip_longest
from typing import NamedTuple

from aggregator.modules.basis import Basis
from aggregator.modules.chart import Chart
from aggregator.modules.figure import Figure, Trait
from aggregator.modules.writer import Entry, Writer
from aggregator.text import difference, plain, signed

FEW = 3  # lines in all, beyond which a release gets one chart only
MOST_BEFORE_S = 60
AFTER_S = 299  # the last second of the fifth minute
LEAST_AFTER_S, MOST_AFTER_S = 120, 900  # the most lets 15-minute bars answer
# Seconds from the release, the best first.
_BEFORE = range(-1, -MOST_BEFORE_S - 1, -1)
_AFTER = sorted(range(LEAST_AFTER_S, MOST_AFTER_S + 1), key=lambda it: abs(it - AFTER_S))

_TRAITS = Trait.DETAIL | Trait.QUOTED_TOGETHER
_NAMES = "symbol at a release, symbol at an event"
BEFORE = Figure(
    "release/*/before", "Price before {}", "price", _TRAITS, names="beginning", loosely=_NAMES
)
AFTER = Figure(
    "release/*/after", "Price after {}", "price", _TRAITS, names="ending", loosely=_NAMES
)
BEFORE_AT = Figure("release/*/before_at", "Price before {}, time")
AFTER_AT = Figure("release/*/after_at", "Price after {}, time")
CHANGE = Figure(
    "release/*/change",
    "Change over {}",
    "points",
    _TRAITS,
    format=lambda points: signed(points, 2),
    loosely="move at a release, move at an event, symbol move, symbol loss",
)


class _Mark(NamedTuple):
    at: datetime
    price: float


class Reaction(NamedTuple):
    release: float
    symbol: str
    before: _Mark
    after: _Mark | None
    basis: Basis

    def line(self, out: Writer) -> str:
        at = datetime.fromtimestamp(self.release, UTC)
        out = out.about(symbol=self.symbol)
        out = out.item(f"{at.isoformat()}/{self.symbol}", f"the {out.time(at)} release")

        def written(figure: Figure, time: Figure, mark: _Mark) -> str:
            out.record(time, mark.at, self.basis)
            price = out.show(figure, mark.price, self.basis)
            return f"{price} at {mark.at.astimezone(out.zone):%H:%M:%S}"

        line = f"  {plain(self.symbol)}: {written(BEFORE, BEFORE_AT, self.before)}"
        if self.after is None:
            return f"{line}, no price 5 min after"
        line += f", {written(AFTER, AFTER_AT, self.after)}"
        change = difference(self.after.price, self.before.price)
        return f"{line} ({out.show(CHANGE, change, self.basis)})"


def reactions(charts: Sequence[Entry[Chart]], releases: Mapping[float, Basis]) -> list[Reaction]:
    """One chart for each release, and then more while they are few."""
    found = []
    for release in sorted(releases, reverse=True):
        usable = [chart for chart in charts if chart.basis.can_inform(releases[release])]
        if each := _by_symbol(release, usable):
            found.append(each)
    ranked = [reaction for rank in zip_longest(*found) for reaction in rank if reaction]
    return ranked[: max(len(found), FEW)]


def _by_symbol(release: float, charts: list[Entry[Chart]]) -> list[Reaction]:
    found = filter(None, (_reaction(release, chart) for chart in charts))
    best: dict[str, Reaction] = {}
    for reaction in sorted(found, key=lambda it: (it.after is None, it.symbol)):
        best.setdefault(reaction.symbol, reaction)
    return list(best.values())


def _reaction(release: float, chart: Entry[Chart]) -> Reaction | None:
    prices = chart.state.past_prices or {}

    def first(offsets: Iterable[int]) -> _Mark | None:
        for offset in offsets:
            if (second := int(release) + offset) in prices:
                return _Mark(datetime.fromtimestamp(second, UTC), prices[second])
        return None

    if not (before := first(_BEFORE)):
        return None
    basis = chart.basis._replace(as_of=before.at)
    return Reaction(release, chart.state.symbol, before, first(_AFTER), basis)
