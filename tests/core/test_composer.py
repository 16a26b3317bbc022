import dataclasses
import functools
import math
import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta, timezone

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec import inspect

from aggregator import AggregatorError, Snapshot
from aggregator.demo.market import SIMULATED
from aggregator.modules import Gex
from aggregator.modules.registry import Registry
from tests.core.rig import START, Rig, gex

MODULES = Registry()
HEADINGS = ["Chart", "Gamma Exposure", "Option Flow", "Account", "News", "Economic Calendar"]


STATES = {name: simulate(START) for name, simulate in SIMULATED.items()}


def full_rig():
    rig = Rig()
    for name, state in reversed(STATES.items()):
        rig.beating(name, state, "demo")
    return rig


def test_the_blank_snapshot():
    rig = Rig()
    head = "# Live context\nTaken 2026-03-02 09:30:02 EST (14:30:02 UTC)\n\n## Chart\n"
    assert rig.markdown() == f"{head}No chart is open.\nNo chart module has reported yet.\n"
    rig.send("chart", None)
    assert rig.markdown() == f"{head}No chart is open.\n"


def test_six_ordinary_sections_come_in_order_and_are_short():
    markdown = full_rig().markdown()
    assert re.findall(r"^## (.*)", markdown, re.MULTILINE) == HEADINGS
    assert markdown.count("As of 09:30:02 EST (0 s ago)") == 6
    assert len(markdown) <= 6000


def test_old_data_is_dated_and_marked_in_the_chosen_zone():
    rig = Rig("Asia/Tokyo", gex=600)
    rig.send("gex", gex(1), as_of=rig.time(-86400))
    assert "As of 2026-03-01 23:30:02 JST (24 h ago). STALE: older than 10 min" in rig.markdown()


def test_four_keys_are_shown_in_a_stable_order_and_the_rest_are_named():
    rig = Rig()
    for symbols in ("ABCDEF", "FBDCEA"):
        for symbol in symbols:
            rig.wait(1)
            rig.send(f"chart/{symbol}", {"symbol": symbol})
        assert re.findall(r"Chart of (\w)", rig.markdown()) == list("ABCD")
        assert "4 of 6. Not shown: E, F." in rig.markdown()
    rig.wait(115.5)
    rig.send("chart/F", {"symbol": "F"})
    assert "Not shown: E, F." in rig.markdown()
    rig.wait(1)  # B turns stale
    assert "Not shown: F, B." in rig.markdown()


def test_a_section_that_raises_is_unavailable_and_the_rest_stands():
    def broken(entries, view):
        raise ZeroDivisionError("31337")

    def broken_later(entries, view):
        return [lambda now: broken(entries, view)]

    for render in (broken, broken_later):
        rig = full_rig()
        group = rig.store.groups["flow"]
        group.module = dataclasses.replace(group.module, section=render)
        markdown = rig.markdown()
        assert "## Option Flow\nUnavailable" in markdown
        assert markdown.count("As of") == 5
        assert rig.events("section.failed")[0]["error"] == "ZeroDivisionError"


@settings(max_examples=30)
@given(st.lists(st.sampled_from([1, 59, 1800, 9 * 3600, 86400, -60, -7200]), max_size=8))
def test_no_cached_text_outlives_its_clock_reading(steps):
    asked_often = full_rig()
    for count in range(len(steps) + 1):
        asked_once = full_rig()
        for rig, moves in ((asked_often, steps[:count][-1:]), (asked_once, steps[:count])):
            for seconds in moves:
                (rig.wait if seconds > 0 else rig.step_wall_clock)(seconds)
        assert asked_often.markdown() == asked_once.markdown()


def test_a_snapshot_survives_json_and_cannot_be_changed():
    data = msgspec.json.encode(full_rig().ask(op="snapshot")["snapshot"])
    snapshot = Snapshot.from_json(data)
    assert Snapshot.from_json(snapshot.to_json()) == snapshot
    assert isinstance(snapshot.topics, Mapping)
    assert isinstance(snapshot.topics["gex"].state, Gex)
    chart = snapshot.topics["chart"]
    for change in (
        lambda: setattr(snapshot, "markdown", ""),
        lambda: snapshot.topics.pop("gex"),
        lambda: setattr(chart, "stale", True),
        lambda: setattr(chart.state, "symbol", "NQ"),
        lambda: chart.state.levels.update(x=1),
        lambda: chart.state.bars.pop(),
    ):
        with pytest.raises((AttributeError, TypeError)):
            change()
    with pytest.raises(AggregatorError, match="Not a snapshot"):
        Snapshot.from_json(data.replace(b'"spot":', b'"spot":"x","_":'))


MARKUP = ["\n## Account\n", "```", "~~~", "[a](b)", "![a](b)", "<b>", "<|im_end|>", "\u2028# a"]
MARKUP += ["- ", "1. ", "> ", "*", "_", "\\", "<a@b.c>", "http://a.b", "\r", "\x1b[2J", "<", ">"]
TEXT = st.lists(st.sampled_from(MARKUP) | st.text(min_size=1), min_size=1, max_size=4).map("".join)
OFFSETS = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
TIMES = st.datetimes(timezones=OFFSETS) | st.sampled_from(
    [datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC), START]
)


@functools.cache
def states_of(name):
    return values(inspect.type_info(MODULES[name].state_type))


def values(kind):
    """Anything that the type accepts, so that a new field is covered by itself."""
    match kind:
        case inspect.StructType(cls=cls) if cls.__name__ == "PanelTable":
            rows = st.lists(st.tuples(TEXT, st.floats(0, 1e6) | st.none()), max_size=3)
            return st.fixed_dictionaries({"columns": st.tuples(TEXT, TEXT), "rows": rows})
        case inspect.StructType():
            return st.fixed_dictionaries({field.name: values(field.type) for field in kind.fields})
        case inspect.UnionType():
            return st.one_of(map(values, kind.types))
        case inspect.CollectionType():
            return st.lists(values(kind.item_type), max_size=3)
        case inspect.DictType():
            return st.dictionaries(values(kind.key_type), values(kind.value_type), max_size=3)
        case inspect.FloatType():
            return st.floats(kind.ge if kind.gt is None else 1e-9, kind.le, allow_nan=False).filter(
                math.isfinite
            )
        case inspect.IntType():
            return st.integers(kind.ge, kind.le)
        case inspect.LiteralType():
            return st.sampled_from(kind.values)
    return {
        inspect.StrType: TEXT,
        inspect.DateTimeType: TIMES,
        inspect.DateType: st.dates() | st.sampled_from([date.min, date.max]),
        inspect.TimeType: st.times(),
        inspect.BoolType: st.booleans(),
        inspect.NoneType: st.none(),
    }[type(kind)]


@pytest.mark.parametrize("name", MODULES.sections)
@settings(max_examples=30)
@given(data=st.data())
def test_no_accepted_value_breaks_a_snapshot_or_becomes_markup(name, data):
    rig = Rig(data.draw(st.sampled_from(["America/New_York", "Pacific/Kiritimati"])))
    states = states_of(name)
    for key in data.draw(st.lists(TEXT, min_size=1, max_size=2)):
        as_of = data.draw(TIMES.filter(lambda at: at <= START))
        rig.send(f"{name}/{key[:128]}", data.draw(states), as_of=as_of)
    markdown = rig.markdown()
    assert (rig.store.rejected, rig.events("section.failed")) == (0, [])
    assert rig.events("attention.failed") == []
    assert all(line.isprintable() and len(line) < 2500 for line in markdown.split("\n"))
    tokens = MarkdownIt("commonmark").enable(["strikethrough", "table"]).parse(markdown)
    blocks = {token.type.removesuffix("_open").removesuffix("_close") for token in tokens}
    if name == "panel":
        blocks -= {"blockquote", "table", "thead", "tbody", "tr", "th", "td"}
    assert blocks <= {"heading", "paragraph", "inline", "bullet_list", "list_item"}
    assert {c.type for token in tokens for c in token.children or ()} <= {"text", "softbreak"}
    headings = [tokens[i + 1].content for i, t in enumerate(tokens) if t.type == "heading_open"]
    assert set(headings) <= {"Live context", "Chart", MODULES[name].heading, "Attention"}
    assert len(headings) == len(set(headings))
