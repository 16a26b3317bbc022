import pytest
from hypothesis import given
from hypothesis import strategies as st

from aggregator import AggregatorError
from tests.core.bad_input import BAD_UPDATES, SECRET
from tests.core.rig import Rig, gex


@pytest.fixture
def rig():
    return Rig()


def test_only_state_is_required_and_it_replaces_the_whole(rig):
    rig.send("gex", gex(1, put_wall=2))
    rig.send("gex", gex(3))
    assert rig.topics() == {
        "gex": {
            "as_of": "2026-03-02T14:30:02Z",
            "age_s": 0,
            "stale": False,
            "publisher": "none",
            "rejection": None,
            "state": gex(3),
        }
    }


def test_the_key_is_everything_after_the_first_slash(rig):
    rig.send("chart/EUR/USD", {"symbol": "6E"})
    assert "(key EUR/USD)" in rig.markdown()


def test_null_clears(rig):
    rig.send("gex", gex(1))
    rig.send("gex", None)
    assert rig.topics() == {}
    assert [line["event"] for line in rig.log] == ["topic.first_data", "topic.cleared"]
    assert rig.store.state_bytes == 0


def test_heartbeats_prove_life_and_never_make_data_younger(rig):
    beat = rig.beating("chart", {"symbol": "ES"}, "a")
    for _ in range(121):
        rig.wait(1)
        rig.frames(*beat)
    assert {"age_s": 121, "stale": True, "publisher": "connected"}.items() <= rig.topics()[
        "chart"
    ].items()
    assert (rig.store.accepted, rig.store.heartbeats) == (1, 121)


def test_a_repeat_without_as_of_keeps_the_first_time_of_receipt(rig):
    message = rig.send("gex", gex(1), source="a", seq=1)
    rig.wait(50)
    rig.frames(*message)
    assert rig.topics()["gex"]["age_s"] == 50


def test_silent_after_three_missed_heartbeats_and_then_back(rig):
    beat = rig.beating("gex", gex(1), "a")
    rig.wait(3)
    assert "silent" not in rig.markdown()
    rig.wait(0.01)
    assert "Publisher silent" in rig.markdown()
    rig.store.sweep(rig.now)
    rig.store.sweep(rig.now)
    rig.frames(*beat)
    rig.store.sweep(rig.now)
    assert "silent" not in rig.markdown()
    assert [line["event"] for line in rig.log[1:]] == ["publisher.silent", "publisher.back"]


def test_one_that_leaves_on_purpose_is_never_silent(rig):
    rig.beating("gex", gex(1), "a")
    rig.beating("gex", gex(1), "a", heartbeat_s=None)
    rig.wait(100)
    assert rig.topics()["gex"]["publisher"] == "none"


def test_a_lower_seq_is_ignored_and_logged(rig):
    rig.send("gex", gex(2), source="a", seq=2)
    rig.send("gex", gex(1), source="a", seq=1)
    assert rig.states() == {"gex": gex(2)}
    assert rig.events("update.out_of_order")[0]["last_seq"] == 2


def test_the_later_source_wins_and_a_live_one_takes_over_from_a_silent_one(rig):
    old = rig.beating("gex", gex(1), "old")
    rig.wait(1)
    new = rig.beating("gex", gex(2), "new")
    for _ in range(3):
        rig.wait(1)
        rig.frames(*old)
    assert rig.states() == {"gex": gex(2)}
    assert len(rig.events("topic.contested")) == 1
    rig.wait(1)
    rig.frames(*old)
    assert (rig.states(), rig.topics()["gex"]["age_s"]) == ({"gex": gex(1)}, 5)
    rig.frames(*new)
    assert rig.states() == {"gex": gex(2)}


def test_a_clear_is_not_undone_by_an_older_heartbeat(rig):
    old = rig.beating("chart", {"symbol": "ES"}, "old")
    rig.wait(1)
    rig.beating("chart", None, "new")
    rig.wait(10)
    rig.frames(*old)
    assert rig.states() == {}


@pytest.mark.parametrize("name", BAD_UPDATES)
def test_a_bad_update_changes_nothing_and_is_explained_without_its_value(rig, name):
    frames, field, words = BAD_UPDATES[name]
    rig.send("gex", gex(5))
    rig.frames(*frames)
    assert rig.states() == {"gex": gex(5)}
    (line,) = rig.events("update.rejected")
    assert line["field"] == field
    assert words in line["reason"]
    assert SECRET not in rig.markdown() + str(line)


def test_a_refusal_is_counted_once_and_flagged_until_a_good_update(rig):
    good = rig.beating("gex", gex(1), "a")
    bad = rig.beating("gex", gex("x"), "a", seq=2)
    for frames in (bad, good, bad):
        rig.frames(*frames)
    assert rig.store.rejected == 1
    assert rig.topics()["gex"]["rejection"] == "state.spot: expected float or null, got str"
    assert "refused (state.spot: expected float" in rig.markdown()
    rig.beating("gex", gex(3), "a", seq=3)
    assert "refused" not in rig.markdown()


def test_a_refusal_shows_even_where_there_is_no_data(rig):
    rig.send("account", {"balance": "lots"})
    assert rig.topics() == {}
    assert "## Account\nThe latest update was refused (state.balance" in rig.markdown()


def test_a_time_from_the_future_does_not_turn_valid_by_being_repeated(rig):
    early = rig.beating("gex", gex(1), "a", as_of=rig.time(90))
    rig.wait(40)
    rig.frames(*early)
    assert (rig.states(), rig.store.rejected) == ({}, 1)


def test_data_from_a_clock_that_runs_ahead_still_ages(rig):
    rig.send("gex", gex(1), as_of=rig.time(59))
    rig.wait(10)
    assert rig.topics()["gex"]["age_s"] == 10


def test_no_step_of_the_wall_clock_makes_data_younger_or_a_publisher_silent(rig):
    beat = rig.beating("chart", {"symbol": "ES"}, "a", as_of=rig.time(-200))
    for step, age_s in ((-3600, 200), (7200, 3800)):
        rig.step_wall_clock(step)
        rig.frames(*beat)
        topic = rig.topics()["chart"]
        assert (topic["age_s"], topic["stale"], topic["publisher"]) == (age_s, True, "connected")
    assert rig.store.rejected == 0


def test_after_a_step_back_a_new_publisher_beats_a_message_from_the_future(rig):
    rig.send("gex", gex(1), source="before")
    rig.step_wall_clock(-3600)
    rig.send("gex", gex(2), source="after")
    assert rig.states() == {"gex": gex(2)}


def test_heartbeats_that_waited_out_a_stall_prove_only_the_time_they_cover(rig):
    dead, alive = rig.beating("gex/dead", gex(1), "a"), rig.beating("gex/alive", gex(1), "b")
    rig.wait(10)
    rig.unread_s = 10
    for frames in [dead] * 2 + [alive] * 10:
        rig.frames(*frames)
    rig.beating("gex/late", gex(1), "c", sent_at=rig.time(-8))
    rig.send("gex/undated", gex(1))
    topics = rig.topics()
    statuses = [topics[f"gex/{key}"]["publisher"] for key in ("dead", "alive", "late")]
    assert statuses == ["silent", "connected", "silent"]
    assert topics["gex/undated"]["age_s"] == 10


def test_unknown_fields_are_ignored_and_logged_at_any_depth(rig):
    position = {"symbol": "ES", "quantity": 1, "avg": 2}
    rig.send("account", {"ballance": 5, "positions": [position] * 2}, colour="red")
    assert rig.states() == {"account": {"positions": [{"symbol": "ES", "quantity": 1}] * 2}}
    fields = [line["field"] for line in rig.events("update.unknown_field")]
    assert fields == ["colour", "state.ballance", "state.positions.avg"]


@pytest.mark.parametrize("thresholds", [{"charts": 5}, {"chart": 0}, {"chart": float("nan")}])
def test_a_bad_threshold_is_named(thresholds):
    with pytest.raises(AggregatorError, match="chart"):
        Rig(**thresholds)


@given(st.data())
def test_any_order_of_arrival_and_repeats_ends_in_the_latest_message(data):
    rig = Rig()
    senders = data.draw(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1))
    sent = [
        (source, seq, None if clears else gex(seq)) for seq, (source, clears) in enumerate(senders)
    ]
    repeats = data.draw(st.lists(st.sampled_from(sent)))
    for source, seq, state in data.draw(st.permutations(sent + repeats)):
        rig.beating("gex", state, source, seq, sent_at=rig.time(seq - len(sent)))
    assert rig.states().get("gex") == sent[-1][2]


@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.integers(0, 9), st.booleans(), st.sampled_from([0, 4]))
    )
)
def test_a_source_never_goes_back_whatever_is_lost_late_or_bad(steps):
    rig, highest = Rig(), {}
    for source, seq, is_bad, pause in steps:
        rig.wait(pause)
        rig.beating("gex", gex("bad" if is_bad else seq, note=source), source, seq)
        if state := rig.states().get("gex"):
            assert state["spot"] >= highest.get(state["note"], 0)
            highest[state["note"]] = state["spot"]
    assert rig.store.state_bytes == sum(topic.size for topic in rig.store.topics())


@given(st.lists(st.binary(), min_size=1, max_size=3), st.sampled_from([b"gex", b"gex/a", b""]))
def test_arbitrary_bytes_change_nothing(frames, topic):
    rig = Rig()
    rig.send("gex", gex(1))
    rig.frames(topic, *frames)
    assert (rig.states(), rig.store.rejected) == ({"gex": gex(1)}, 1)
