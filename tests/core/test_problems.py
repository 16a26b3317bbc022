"""A source that fails, and a topic's own threshold."""

import pytest

from tests.core.rig import Rig, gex


@pytest.fixture
def rig():
    return Rig()


def only_problem(rig, topic, text, source="a", seq=1):
    update = {"source": source, "seq": seq, "sent_at": rig.time(), "heartbeat_s": 1}
    return rig.raw(topic, **update, problem=text)


def problems(rig):
    in_snapshot = rig.ask(op="snapshot")["snapshot"]["problems"]
    assert in_snapshot == rig.ask(op="status")["status"]["problems"]
    return in_snapshot


def test_the_last_state_stays_at_its_age_until_the_next(rig):
    as_of = rig.time()
    rig.beating("gex", gex(1), "a")
    for seq, text in ((2, "first"), (3, "[second]\n## Account")):
        rig.wait(2)
        rig.beating("gex", gex(1), "a", seq, as_of=as_of, problem=text)
    assert (
        "As of 09:30:02 EST (4 s ago). Source failing since 09:30:04 EST: (second) \\#\\# Account."
        in rig.markdown()
    )
    assert problems(rig)["gex"]["since"] == "2026-03-02T14:30:04Z"
    rig.beating("gex", gex(2), "a", 4)
    assert (problems(rig), "failing" in rig.markdown()) == ({}, False)
    assert [line["event"] for line in rig.log if line["event"].startswith("topic.")] == [
        "topic.first_data",
        "topic.failing",
        "topic.recovered",
    ]


def test_a_problem_with_no_time_makes_the_same_state_no_younger(rig):
    rig.send("gex", gex(1))
    rig.wait(50)
    rig.send("gex", gex(1), problem="down")
    assert rig.topics()["gex"]["age_s"] == 50


def test_a_feed_that_never_loaded_gets_one_line_and_no_section(rig):
    for key in "AB":
        only_problem(rig, f"account/{key}", "the file is missing")
    line = "Account (A, B): Source failing since 09:30:02 EST: the file is missing. It has no data."
    assert rig.markdown().splitlines()[2:5] == [line, "", "## Chart"]
    assert "## Account" not in rig.markdown()
    assert (rig.topics(), list(problems(rig))) == ({}, ["account/A", "account/B"])
    assert "failing" not in rig.markdown(only=["gex"])
    for key in "AB":
        rig.beating(f"account/{key}", None, "a", 2)
    assert problems(rig) == {}


def test_a_restarted_publisher_with_only_a_problem_keeps_the_state_that_is_held(rig):
    rig.beating("gex", gex(1), "old")
    rig.wait(1)
    beat = only_problem(rig, "gex", "down", "new")
    for _ in range(9):
        rig.wait(1)
        rig.frames(*beat)
    topic = rig.topics()["gex"]
    assert (topic["state"], topic["age_s"], topic["publisher"]) == (gex(1), 10, "connected")
    assert "Source failing" in rig.markdown()


@pytest.mark.parametrize("order", [1, -1])
def test_a_live_publisher_with_data_wins_over_one_with_only_a_problem(rig, order):
    other = Rig()
    good = other.beating("gex", gex(1), "good")
    other.wait(1)
    rig.wait(1)
    beats = [good, only_problem(other, "gex", "down", "bad")][::order]
    for index, beat in enumerate(beats * 4):
        rig.frames(*beat)
        assert index < 4 or (rig.states(), problems(rig)) == ({"gex": gex(1)}, {})


def test_a_failing_topic_that_its_section_leaves_out_is_still_named(rig):
    rig.send("gex/hidden", {"symbol": "SPX"}, problem="down")
    rig.send("news", {"headlines": []}, problem="gone")
    for key in "ABCD":
        rig.wait(1)
        rig.send(f"gex/{key}", {"symbol": "SPX"})
    head = rig.markdown().partition("\n\n")[0]
    assert "Gamma Exposure (hidden): Source failing" in head
    assert "News: Source failing" in head


def test_a_topics_own_threshold_gives_way_only_to_the_operators():
    for rig, is_stale in ((Rig(), False), (Rig(chart=100), True)):
        rig.send("chart", {"symbol": "ES"}, as_of=rig.time(-290), stale_after_s=360)
        assert rig.topics()["chart"]["stale"] == is_stale
        rig.wait(71)
        assert f"STALE: older than {'1' if is_stale else '6'} min" in rig.markdown()
    rig.send("chart", {"symbol": "ES"}, stale_after_s=0)
    assert "stale_after_s" in rig.topics()["chart"]["rejection"]


def test_a_key_that_does_not_exist_is_answered_with_those_that_do(rig):
    for key in ("SIM1", "SIM2"):
        rig.send(f"account/{key}", {})
    markdown = rig.markdown(only=["account/SIM9", "gex/SPX"])
    assert "The account module has no key SIM9. Its keys are: SIM1, SIM2." in markdown
    assert "The gex module has no key SPX. It has no data under any key." in markdown
    assert "has no key" not in rig.markdown(only=["account/SIM1"])


def test_accounts_do_not_pass_for_all_while_a_source_of_them_has_no_data(rig):
    rig.send("account/A", {"name": "A", "positions": []})
    for seq, problem in enumerate(("loading", "the file is missing"), 1):
        only_problem(rig, "account/B", problem, "b", seq)
        assert "## Account\nINCOMPLETE: an account source above has no data." in rig.markdown()
        assert "INCOMPLETE" not in rig.markdown(only=["account/A"])
    rig.beating("account/B", None, "b", 3)
    assert "INCOMPLETE" not in rig.markdown()
