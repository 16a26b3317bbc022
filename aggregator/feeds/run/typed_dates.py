"""When each typed-in figure of a settings file was first seen, which saving again does not move."""

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import click
from msgspec import Struct, structs

from aggregator.feeds.run.checkpoints import Checkpoint, CheckpointFile, checksum
from aggregator.feeds.run.inputs import named_price
from aggregator.markets.hours import trading_day

# Each figure that goes out of date, and the setting that dates it.
DATED_BY = {
    "balance": "balance_date",
    "drawdown_floor": "drawdown_floor_date",
    "future": "future_until",
}
T = TypeVar("T", bound=Struct)


class TypedDates:
    def __init__(self, file: Path, tables: Iterable[tuple[str, Struct]]) -> None:
        """Each table comes with a name. Until `remember`, all is as old as the file."""
        self._file = file
        saved_at = min(datetime.fromtimestamp(file.stat().st_mtime, UTC), datetime.now(UTC))
        self._dates = {it: saved_at for each in tables for it in _figures(*each).values()}

    def remember(self, *, is_whole: bool) -> None:
        """Forgets any other figure, so one that comes back after a change is new.

        Unless the tables are the whole file's, it may be in one that a mistake has left out.
        """
        memory = CheckpointFile(f"typed in {self._file.resolve()}")
        before, places = memory.load().first_seen, {place for place, _ in self._dates}
        for (place, value), saved_at in self._dates.items():
            seen = {where: at for where, what, at in before if what == value}
            # One whose place is gone has moved, as when its table is renamed.
            moved = [at for where, at in seen.items() if where not in places]
            earlier = [seen[place]] if place in seen else moved
            self._dates[place, value] = min([saved_at, *earlier])
        after = [] if is_whole else [it for it in before if it[0] not in places]
        after = sorted(after + [(*figure, at) for figure, at in self._dates.items()])
        if after != before:
            memory.save(Checkpoint(first_seen=after))
        if self._dates and memory.has_failed:
            click.echo(
                f"Warning: the data folder cannot keep the dates of the figures in {self._file}, so"
                f" an old one may pass for new. Give the dates: {', '.join(DATED_BY.values())}.",
                err=True,
            )

    def onto(self, name: str, table: T) -> T:
        """A date that is typed in stays."""
        for setting, figure in _figures(name, table).items():
            if getattr(table, DATED_BY[setting]) is None:
                at = self._dates[figure]
                when = at if setting == "future" else trading_day(at)
                table = structs.replace(table, **{DATED_BY[setting]: when})
        return table


def _figures(name: str, table: Struct) -> dict[str, tuple[int, int]]:
    """By setting: checksums of its place, and of its value however it is spelt."""
    figures = {}
    for setting in DATED_BY:
        if (value := getattr(table, setting, None)) is not None:
            value = named_price(value) if setting == "future" else value
            figures[setting] = checksum((name, setting)), checksum((setting, value))
    return figures
