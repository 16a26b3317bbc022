"""The check, run on what today's sections write. A new wording or figure has to pass here."""

import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from msgspec import structs

from aggregator import Snapshot, render
from aggregator.core.snapshot import written
from aggregator.demo.market import SIMULATED
from aggregator.figures import check_figures
from aggregator.figures.words import HINTS, THINGS, data

AT = datetime(2026, 3, 2, 16, 7, tzinfo=UTC)
# Lines that only the order of their figures, or a line further up, gives a meaning.
TERSE = (
    "*footprint/*", "opening_range/*", "cash_open", "last_price", "*_at_stops", "day_pnl",
    "headline/*", "zero_gamma*", "*_wall*", "release/*", "bar/*",
)  # fmt: skip


def written_today(path):
    saved = Snapshot.from_json(path.read_bytes())
    states = {name: topic.state for name, topic in saved.topics.items()}
    return render(states, saved.taken_at)


SNAPSHOTS = {"demo": render([simulate(AT) for simulate in SIMULATED.values()], AT)} | {
    path.name.partition(".")[0]: written_today(path)
    for path in sorted((Path(__file__).parent / "sets").glob("*/*snapshot.json"))
    if path.parent.name != "unseen"  # no rule is to be fitted to it
}


@pytest.mark.parametrize("snapshot", SNAPSHOTS.values(), ids=SNAPSHOTS)
def test_every_figure_that_a_section_writes_is_a_fact(snapshot):
    markdown = snapshot.markdown
    figures = check_figures(markdown, snapshot)
    odd = [
        (it.verdict, markdown[it.start - 40 : it.end])
        for it in figures
        if it.verdict != ("old" if it.is_past else "confirmed")
        and not (
            it.verdict == "unlabelled"
            and it.fact
            and any(fnmatchcase(it.fact.id, name) for name in TERSE)
        )
    ]
    assert odd == []
    assert sum(it.verdict == "confirmed" for it in figures) > 0.75 * len(figures)


@pytest.mark.parametrize("module", ["chart", "gex", "flow", "account"])
def test_a_section_alone_confirms_its_main_figures(module):
    state = SNAPSHOTS["demo"].topics[module].state
    if module == "gex":
        state = structs.replace(state, future_symbol=None, future_price=None)
    snapshot = render([state], AT)
    figures = check_figures(snapshot.markdown, snapshot)
    confirmed = {it.fact.id for it in figures if it.verdict == "confirmed"}
    fields = {name for name in state.__struct_fields__ if isinstance(getattr(state, name), float)}
    fields -= {"drawdown", "drawdown_stops_at", "floor_at_open"}  # only a lookup writes these
    assert fields - confirmed <= {"win_rate"}  # the trades' own is shown in its place


def test_every_built_in_number_has_names_in_the_vocabulary():
    tags = {
        tag for table in data("vocabulary.toml").values() for key in table for tag in key.split()
    }
    for it in (it for snapshot in SNAPSHOTS.values() for it in written(snapshot)):
        figure = it.figure.measured_from or it.figure
        assert set(re.findall(r"\w+", figure.names)) <= tags | HINTS | THINGS, figure.id
        assert figure.names or figure.label == "{}" or it.fact.number() is None, figure.id
