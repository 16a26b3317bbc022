import random
from datetime import timedelta

import pytest

from aggregator import Rejected
from aggregator.errors import BadArgument
from tests.core.rig import START, gex
from tests.journal.desk import Desk


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path / "journal") as desk:
        yield desk


def values(result):
    return {it.subject.end: it.fact.value for it in result.written() if not it.subject.start}


def test_each_sample_is_what_was_held_at_its_moment(desk):
    chance, held = random.Random(5), []
    for _ in range(40):
        held.append((desk.at, 5000 + chance.randrange(400) / 4))
        desk.send("gex", gex(5050, zero_gamma=held[-1][1]))
        desk.wait(chance.randrange(5, 40))
    result = desk.lookup("figure", id="Zero Gamma", start="open")
    found = values(result)
    assert len(found) > 15
    for at, value in found.items():
        assert value == [it for since, it in held if since < at][-1]
    first, last = found[min(found)], held[-1][1]
    assert f"Change from first to last: {last - first:+.2f}." in result.markdown
    assert f": {max(found.values()):,.2f}. Lowest sample" in result.markdown
    assert "No record, so not known: 09:30:00" not in result.markdown
    assert "Between samples it may have been higher or lower" in result.markdown


def test_a_stop_is_a_gap_and_old_values_say_so(tmp_path):
    with Desk(tmp_path / "journal", gex=30) as desk:
        desk.send("gex", gex(5050, zero_gamma=5000))
        desk.wait(60)
    with Desk(tmp_path / "journal", START + timedelta(minutes=5)) as desk:
        desk.wait(10)
        desk.send("gex", gex(5050, zero_gamma=5010))
        markdown = desk.lookup("figure", topic="SPX", id="zero_gamma", start="9:30am").markdown
    assert "No record, so not known: 09:31:01 EST to 09:35:02 EST." in markdown
    assert "5,000.00 (STALE; as of 09:30 EST)" in markdown
    assert "- 09:35:05 EST: not known" in markdown
    assert "Last known, 09:35:12 EST: 5,010.00." in markdown


def test_a_range_may_end_after_the_aggregator_stopped(tmp_path):
    with Desk(tmp_path / "journal") as desk:
        desk.send("gex", gex(5050, zero_gamma=5000))
        desk.wait(60)
    with Desk(tmp_path / "journal", START + timedelta(days=1)) as desk:
        result = desk.lookup("figure", id="zero_gamma", start="yesterday")
    assert set(values(result).values()) == {5000}
    assert "No record, so not known" in result.markdown


@pytest.mark.parametrize("other", [{"symbol": "NDX"}, {"simulated": True}])
def test_no_change_is_worked_out_between_different_things(desk, other):
    for more in ({}, other):
        desk.send("gex", gex(5050, zero_gamma=5000 + len(more)) | more)
        desk.wait(5)
    markdown = desk.lookup("figure", id="zero gamma").markdown
    assert "Change from" not in markdown and "not all of the same thing" in markdown


def test_it_ends_at_the_askers_snapshot(desk):
    desk.send("gex", gex(5050, zero_gamma=5000))
    desk.wait(5)
    taken = desk.at
    desk.wait(2)
    desk.send("gex", gex(5050, zero_gamma=5999))
    desk.wait(5)
    result = desk.lookup("figure", taken, id="zero gamma")
    assert set(values(result).values()) == {5000}
    assert "after the snapshot" not in result.markdown


def test_a_value_that_has_stood_for_long_gives_its_own_time(desk):
    desk.send("gex", gex(5050, zero_gamma=5000))
    desk.wait(90)
    assert "rests on data of 09:30 EST." in desk.lookup("figure", id="zero gamma").markdown


def test_a_figure_that_has_gone_is_still_found(desk):
    desk.send("chart", {"symbol": "ESH6", "vwap": 5001.5})
    desk.wait(5)
    desk.send("chart", None)
    desk.wait(5)
    assert set(values(desk.lookup("figure", topic="ES", id="VWAP")).values()) == {5001.5}


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        ({"id": "last price"}, r"Give one of: .*topic=chart/NQ id=last_price"),
        ({"topic": "CL", "id": "vwap"}, r'Nothing called "CL" has data. These have: .*gex \(SPX\)'),
        ({"topic": "gex", "id": "flip"}, r"The ids of gex \(SPX\) are: spot, .*zero_gamma"),
        ({}, "Give a topic to have its figures listed"),
        ({"id": "spot", "start": "soon"}, "is not a moment. Write it as"),
        ({"id": "spot", "start": "15:00"}, "in the future"),
    ],
)
def test_a_bad_call_is_told_how_to_mend_it(desk, arguments, mend):
    desk.send("gex", gex(5050, zero_gamma=5000))
    for symbol in ("ES", "NQ"):
        desk.send(f"chart/{symbol}", {"symbol": symbol, "last_price": 1})
    desk.wait(3)
    with pytest.raises(BadArgument, match=mend):
        desk.lookup("figure", **arguments)


def test_a_range_before_the_journal_says_why(desk):
    desk.wait(3)
    with pytest.raises(Rejected, match="before the journal's oldest record"):
        desk.lookup("figure", id="spot", start="Friday")


def test_a_signed_figures_change_has_one_sign(desk):
    for delta in (3, 80):
        desk.send("chart", {"symbol": "ESH6", "delta": delta})
        desk.wait(5)
    assert "first to last: +77." in desk.lookup("figure", topic="ES", id="delta").markdown
