"""The check, run on what today's sections write. A new wording or figure has to pass here."""

import importlib
import pkgutil
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
from msgspec import structs

import aggregator.modules
from aggregator import Snapshot, render
from aggregator.core.snapshot import written
from aggregator.demo.market import SIMULATED
from aggregator.figures import check_figures
from aggregator.figures.words import Lexicon
from aggregator.modules import Figure

AT = datetime(2026, 3, 2, 16, 7, tzinfo=UTC)


def written_today(path):
    saved = Snapshot.from_json(path.read_bytes())
    states = {name: topic.state for name, topic in saved.topics.items()}
    return render(states, saved.taken_at)


SNAPSHOTS = {"demo": render([simulate(AT) for simulate in SIMULATED.values()], AT)} | {
    path.name.partition(".")[0]: written_today(path)
    for path in sorted((Path(__file__).parent / "sets").glob("*/*snapshot.json"))
    if path.parent.name in ("first", "tuning")
}


@pytest.mark.parametrize("snapshot", SNAPSHOTS.values(), ids=SNAPSHOTS)
def test_every_figure_that_a_section_writes_is_a_fact(snapshot):
    markdown = snapshot.markdown
    figures = check_figures(markdown, snapshot)
    odd = [
        markdown[it.start - 40 : it.end]
        for it in figures
        if not it.fact or it.verdict == "contradicted"
    ]
    assert odd == []
    assert sum(it.verdict == "confirmed" for it in figures) > 0.5 * len(figures)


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


def declared_figures():
    for found in pkgutil.walk_packages(aggregator.modules.__path__, "aggregator.modules."):
        for value in vars(importlib.import_module(found.name)).values():
            each = value.values() if isinstance(value, dict) else [value]
            each = value if isinstance(value, tuple) else each
            yield from (it for it in each if isinstance(it, Figure))


def test_every_declared_name_is_plain_words_of_the_vocabulary():
    for figure in declared_figures():
        for name in filter(None, f"{figure.names},{figure.loosely}".split(",")):
            kinds = {it.kind for it in Lexicon().read(name)}
            assert not re.search("[|~;!_]", name), figure.id
            assert "term" in kinds and "word" not in kinds, (figure.id, name)


def test_every_built_in_number_has_a_name():
    for it in (it for snapshot in SNAPSHOTS.values() for it in written(snapshot)):
        figure = it.figure.measured_from or it.figure
        is_named = figure.names or figure.loosely or figure.label == "{}"
        assert is_named or it.fact.number() is None, figure.id
