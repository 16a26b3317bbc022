from datetime import timedelta

import pytest

from aggregator.modules import Fact, Module, State
from aggregator.modules.watch import Watch
from tests.core.rig import START, gex
from tests.journal.desk import Desk


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path / "journal", gex=20) as desk:
        yield desk


def day(snapshot):
    return snapshot.markdown.partition("## Day so far\n")[2].splitlines()[1:]


def levels(desk, *values, topic="gex", **more):
    for value in values:
        desk.send(topic, gex(1, zero_gamma=value, **more))
        desk.wait(2)


def test_the_first_value_is_beside_the_present_one_live_and_past(desk):
    levels(desk, 5290, call_wall=5400)
    assert "## Day" not in desk.live().markdown
    levels(desk, 5300, 5310, call_wall=5400)
    line = (
        "- Gamma Exposure SPX, from 09:30:02 EST: Zero gamma 5,290.00 → 5,310.00 (+20.00);"
        " Call wall 5,400.00, the same now"
    )
    assert day(desk.live()) == day(desk.past(desk.at)) == [line]
    assert "5,290.00 → 5,300.00" in day(desk.past(START + timedelta(seconds=3)))[0]
    assert day(desk.live(only=["news"])) == []
    desk.send("gex", gex(1, call_wall=5400))
    assert "Zero gamma 5,290.00 → unknown" in day(desk.live())[0]


def test_symbols_are_kept_apart_even_before_the_next_record(desk):
    levels(desk, 5290, 5300)
    desk.send("gex", gex(1, zero_gamma=21_000, symbol="NDX"))
    assert day(desk.live()) == []
    desk.wait(2)
    levels(desk, 5280)
    assert "5,290.00 → 5,280.00" in day(desk.live())[0]


@pytest.mark.parametrize("trouble", ["STALE", "failing", "refused"])
def test_a_doubtful_value_is_not_called_present(desk, trouble):
    levels(desk, 5290, 5300)
    assert "5,300" in day(desk.live())[0]
    if trouble == "STALE":
        desk.wait(20)
    else:
        desk.raw("gex", **{"problem": "down"} if trouble == "failing" else {"state": 7})
    (line,) = day(desk.live())
    assert "was 5,290.00. No present values" in line and trouble in line and "5,300" not in line


def test_a_value_that_rests_on_an_old_spot_is_neither_first_nor_present(desk):
    old = (START - timedelta(days=2)).isoformat()
    levels(desk, 5280, spot_at=old)
    levels(desk, 5290, 5300)
    assert "Zero gamma 5,290.00 → 5,300.00" in day(desk.live())[0]
    levels(desk, 5310, spot_at=old)
    assert "was 5,290.00. No present values: STALE" in day(desk.live())[0]


def test_a_new_trading_day_begins_anew_and_old_data_is_not_its_first(tmp_path):
    with Desk(tmp_path / "journal", START.replace(hour=22, minute=59, second=54)) as desk:
        levels(desk, 1, 2)
        assert day(desk.live())
        desk.wait(4)
        assert day(desk.live()) == []
        levels(desk, 3, 4)
        assert "from 18:00:02 EST: Zero gamma 3.00 → 4.00" in day(desk.live())[0]


def test_a_restart_keeps_the_first_value_and_shows_it_only_beside_new_data(tmp_path):
    with Desk(tmp_path / "journal") as desk:
        levels(desk, 5290, 5300)
    with Desk(tmp_path / "journal", START + timedelta(hours=1)) as desk:
        assert "5,290" not in desk.live().markdown and "5,300" not in desk.live().markdown
        levels(desk, 5320)
        assert "from 09:30:02 EST: Zero gamma 5,290.00 → 5,320.00" in day(desk.live())[0]


def test_it_stays_small(desk):
    for key in range(6):
        levels(desk, 1, 2, topic=f"gex/{key}")
    assert day(desk.live())[3:] == ["More topics are left out."]


def test_any_module_can_have_it_and_its_text_stays_text(tmp_path):
    class Breadth(State, frozen=True):
        rising: int

    def facts(state, view):
        return [Fact("count/up", "Rising\n# now", state.rising)]

    module = Module("b", "Breadth", Breadth, 9, facts=facts, watch=Watch(through_day=("count/*",)))
    with Desk(tmp_path / "journal", modules=[module]) as desk:
        for rising in (1200, 900):
            desk.send("b", {"rising": rising})
            desk.wait(2)
        assert day(desk.live()) == [
            "- Breadth, from 09:30:02 EST: Rising \\# now 1,200 → 900 (-300)"
        ]


@pytest.mark.parametrize("days", [8, -8])
def test_first_values_outlast_a_clock_that_is_wrong_for_a_while(desk, days):
    levels(desk, 5290, 5300)
    for step in (days * 86_400, -days * 86_400):
        desk.step_wall_clock(step)
        desk.wait(2)
    levels(desk, 5305, 5310)
    assert "from 09:30:02 EST: Zero gamma 5,290.00 → 5,310.00" in day(desk.live())[0]
