"""When an item begins and ends, and the items of a module from another package."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from aggregator import render
from aggregator.modules import Concern, Figure, Kind, Module, State
from tests.core.rig import START, Rig
from tests.modules.test_attention import FLAT, NAKED, SAFE, at_pnl, held, send, trip
from tests.support import Served, eventually


class Breadth(State, frozen=True, kw_only=True):
    tick: int


TICK = Figure("tick", "TICK")
EXTREME = Kind("tick_extreme", "The TICK is at an extreme.", rank=15)


def extremes(entries, out):
    for entry in entries:
        if 1000 / entry.state.tick < 1:
            tick = out.of(entry).show(TICK, entry.state.tick)
            yield Concern(EXTREME, entry, f"The TICK is\n{tick}.")


BREADTH = Module("breadth", "Breadth", Breadth, 60, write=lambda *_: ["- x"], attention=extremes)


def run(rig, seconds):
    """As the server does: four times a second, with nobody asking."""
    rig.core.prepare(rig.now)
    for _ in range(round(seconds * 4)):
        rig.wait(0.25)
        rig.core.prepare(rig.now)


def begun(rig):
    return rig.ask(op="status")["status"]["attention"]


def told(rig):
    return [it["event"].removeprefix("attention.") for it in rig.log if "kind" in it]


def test_an_item_begins_after_five_seconds_and_ends_after_thirty_clear_ones():
    rig = Rig()
    send(rig, "account/A", NAKED)
    run(rig, 4.75)
    assert (len(held(rig)), begun(rig), told(rig)) == (1, [], [])
    run(rig, 0.25)
    (first,) = begun(rig)
    assert datetime.fromisoformat(first["began_at"]) == rig.at
    assert (first["holds"], first["item"]) == (True, held(rig)[0])
    send(rig, "account/A", SAFE)
    run(rig, 29.75)
    assert (held(rig), begun(rig), told(rig)) == ([], [first | {"holds": False}], ["began"])
    run(rig, 0.25)
    assert (begun(rig), told(rig)) == ([], ["began", "ended"])
    send(rig, "account/A", NAKED)
    run(rig, 5)
    assert begun(rig)[0]["id"] != first["id"]


def test_brackets_that_attach_in_time_are_never_told():
    rig = Rig()
    for state in (NAKED, SAFE) * 5:
        send(rig, "account/A", state)
        run(rig, 4)
    assert told(rig) == []


def test_an_item_that_comes_and_goes_is_told_once():
    rig = Rig()
    for pnl in range(5):
        send(rig, "account/A", at_pnl(pnl, NAKED))
        run(rig, 6)
        assert begun(rig)[0]["item"]["text"] == held(rig)[0]["text"]
        send(rig, "account/A", SAFE)
        run(rig, 25)
    assert told(rig) == ["began"]


def test_copies_join_and_leave_one_item():
    rig, trades = Rig(), (trip(20), trip(10))

    def publish(name, state):
        send(rig, f"account/{name}", replace(state, name=name, trades=trades))

    publish("B", NAKED)
    run(rig, 6)
    (first,) = begun(rig)
    publish("A", NAKED)
    run(rig, 6)
    (joined,) = begun(rig)
    assert joined["item"]["topics"] == ["account/A", "account/B"]
    publish("B", SAFE)
    run(rig, 60)
    (left,) = begun(rig)
    assert left["item"]["topics"] == ["account/A"]
    assert first["id"] == joined["id"] == left["id"]
    assert told(rig) == ["began"]


def test_a_step_of_the_wall_clock_begins_nothing():
    rig = Rig(account=1e6)
    send(rig, "account/A", NAKED)
    run(rig, 1)
    rig.step_wall_clock(600)
    run(rig, 1)
    assert told(rig) == []


def test_what_the_snapshot_cuts_is_still_told():
    rig = Rig()
    for n in range(120):
        send(rig, f"account/{n}", replace(NAKED, name=str(n)))
    run(rig, 5)
    assert (len(held(rig)), len(told(rig)), len(begun(rig))) == (13, 120, 100)


def test_another_module_adds_a_kind_with_its_facts():
    states = {f"breadth/{n}": Breadth(tick=900) for n in range(5)}
    states |= {"breadth/z": Breadth(tick=1200), "account": NAKED}
    taken = render(states, START, modules=[BREADTH])
    assert [it.kind for it in taken.attention] == ["tick_extreme", "no_stop"]
    assert taken.attention[0].text == "z: The TICK is 1,200."
    assert [(it.topic, it.value) for it in taken.facts() if it.id == "tick"] == [
        ("breadth/z", 1200)
    ]
    with pytest.raises(ZeroDivisionError):
        render([Breadth(tick=0)], START, modules=[BREADTH])


def test_a_faulty_module_says_so_and_costs_nothing_else():
    rig = Rig(modules=[BREADTH], breadth=1e6)
    send(rig, "account/A", NAKED)
    send(rig, "breadth/us", Breadth(tick=1200))
    run(rig, 5)
    send(rig, "breadth/us", Breadth(tick=0))
    run(rig, 40)
    assert [it["kind"] for it in held(rig)] == ["unavailable", "no_stop"]
    assert [it["kind"] for it in held(rig, only=["breadth/us"])] == ["unavailable"]
    assert "## Breadth" in rig.markdown()
    assert told(rig) == ["began"] * 3  # nothing says that the extreme has ended
    assert rig.events("attention.failed") == [
        {"event": "attention.failed", "module": "breadth", "error": "ZeroDivisionError"}
    ]


def test_a_server_logs_an_item_unasked_and_its_journal_has_it(tmp_path):
    naked = replace(at_pnl(-1234.5, NAKED), name="Secret name")
    with Served("--journal", str(tmp_path / "journal")) as served, served.publisher() as bus:
        log = served.process
        bus.publish(naked, key="one")
        began = log.wait_for("attention.began")
        then = datetime.now(UTC)
        assert not log.events("snapshot.served")
        with served.client() as client:
            (item,) = client.status().attention
            assert (item.id, item.item) == (began["id"], *client.snapshot().attention)
            bus.publish(FLAT, key="one")
            (ended,) = eventually(lambda: log.events("attention.ended"), 90)
            assert client.status().attention == client.snapshot().attention == ()
            assert client.snapshot(at=then).attention == (item.item,)
    assert len(log.events("attention.began")) == 1
    common = {"id": item.id, "kind": "no_stop", "topic": "account/one"}
    for line, level, more in ((began, "warning", "summary"), (ended, "info", "seconds")):
        assert line.keys() == {*common, more, "event", "level", "timestamp"}
        assert (common | {"level": level}).items() <= line.items()
    assert began["summary"] == "A position has no stop."
    assert ended["seconds"] >= 30
