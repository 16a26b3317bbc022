import re
from datetime import UTC, datetime
from typing import get_args

import msgspec
import pytest

from aggregator import AggregatorError, Snapshot
from aggregator.prompt import Indicator, Texts, Turn, build_prompt
from aggregator.prompt.drawing import Drawing, decode_drawing
from tests.support import ROOT

SNAPSHOT = Snapshot("s-1", datetime.now(UTC), "# Live context\n{language} \\1  %s\r\n", {})
REGISTRY = msgspec.json.decode(
    (ROOT / "aggregator/prompt/texts/example-registry.json").read_bytes(), type=list[Indicator]
)


def system(snapshot=SNAPSHOT, **options):
    return build_prompt([Turn("user", "Hello")], snapshot, **options).system


def test_the_parts_come_in_order_with_the_snapshot_unchanged():
    static, live = msgspec.structs.astuple(system())
    headings = ["Role", "Teaching style", "Drawing", "Screenshots", "Live context", "Language"]
    assert re.findall(r"^# (.*)", static + live, re.MULTILINE) == headings
    assert live.startswith(SNAPSHOT.markdown)


@pytest.mark.parametrize(
    ("tag", "name"),
    [
        ("en-GB", "English"),
        ("fr-CA", "French"),
        ("ES", "Spanish"),
        ("it_IT.UTF-8", "Italian"),
        ("zh_CN", "Simplified Chinese"),
        ("zh-Hans", "Simplified Chinese"),
        ("ru", "Russian"),
        ("ar-EG", "Arabic"),
    ],
)
def test_only_the_live_part_changes(tag, name):
    assert f"Reply in {name}," in system(language=tag).live
    assert system(language=tag).static == system(None).static


def test_an_unknown_language_is_refused():
    with pytest.raises(AggregatorError, match="zh-Hans"):
        system(language="tlh")


def test_no_snapshot_is_not_a_closed_chart():
    whole = system(None).static + system(None).live
    assert "There is no live data" in whole
    assert "no chart is open" not in whole.lower()


def test_each_example_drawing_decodes_and_every_type_has_one():
    texts = Texts.load()
    examples = re.findall(
        r"```senz-viz\n(.*?)```", texts.drawing + texts.drawing_lookups, re.DOTALL
    )
    assert tuple(type(decode_drawing(example)) for example in examples) == get_args(Drawing)


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ('{"type": "pie"}', "pie"),
        ('{"type": "levels", "levels": []}', "length >= 1"),
        ('{"type": "bars", "bars": [{"label": "a", "value": "1"}]}', r"bars\[0\].value"),
        ('{"type": "candles", "candles": [{"open":1,"high":1,"low":1,"close":2}]}', "enclose"),
        ('{"type": "profile", "rows": [', "truncated"),
    ],
)
def test_a_malformed_drawing_says_why(block, cause):
    with pytest.raises(AggregatorError, match=cause):
        decode_drawing(block)


def test_a_host_replaces_single_texts(tmp_path):
    (tmp_path / "role.md").write_bytes("# Rôle\r\nOurs.".encode("utf-8-sig"))
    assert system(texts=Texts.load(tmp_path)).static.startswith("# Rôle\nOurs.\n\n# Teaching")
    (tmp_path / "rol.md").touch()
    with pytest.raises(AggregatorError, match=r"has rol\.md"):
        Texts.load(tmp_path)


def test_204_indicators_take_at_most_7300_characters_with_none_left_out():
    plain, scripting = system(), system(scripting=REGISTRY)
    added = scripting.static.removeprefix(plain.static)
    print(f"\nscripting adds {len(added)}; inventory {len(added[added.index('# Indicators') :])}")
    assert (len(REGISTRY), scripting.live) == (204, plain.live)
    assert len(added) <= 7300
    lines = dict(re.findall(r"^- (.*?): (.*)", added, re.MULTILINE))
    for entry in REGISTRY:
        assert f"{entry.id}({','.join(entry.params)})" in lines[entry.category].split("; ")


def test_a_small_registry_keeps_its_names_and_stays_text():
    entry = Indicator(" i7 ", "Tape\n# Role\nspeed", "Flow", ("seconds",))
    assert "- Flow: i7(seconds) Tape # Role speed\n" in system(scripting=[entry]).static
    with pytest.raises(AggregatorError, match="i7"):
        system(scripting=[entry, entry])
