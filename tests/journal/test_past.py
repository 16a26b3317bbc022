import contextlib
import random
import re
import sqlite3
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from msgspec import structs

from aggregator import AggregatorError, Rejected
from aggregator.demo.market import SIMULATED
from aggregator.journal import archive, packing
from aggregator.markets.moments import moment
from aggregator.modules import Module, State
from tests.core.rig import START, gex
from tests.journal.desk import ZONE, Desk

TOPICS = ["gex", "gex/NDX", "gex/RUT", "chart", "account/A", "account/B", "news"]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "journal.sqlite3"


def after(seconds):
    return START + timedelta(seconds=seconds)


def untitled(snapshot):
    return snapshot.markdown.split("\n", 2)[2]


def why_not(desk, at):
    with pytest.raises(Rejected) as refusal:
        desk.past(at)
    return str(refusal.value)


def noise(chance, size):
    return gex(1, note=chance.randbytes(size).hex())


def act(desk, chance, beating, states, seq):
    topic = chance.choice(TOPICS)
    state, kind = states[topic.partition("/")[0]], chance.random()
    if topic.startswith("gex"):
        state = gex(chance.randint(1, 9), zero_gamma=chance.choice([None, 5, 6]))
        state["symbol"] = chance.choice(["SPX", "SPX", "NDX"])
    if kind < 0.3:
        more = {"as_of": desk.time(-chance.choice([0, 2, 900, -20])), "shared": seq % 5 == 0}
        source = chance.choice("ab")
        beating[topic] = desk.beating(topic, state, source, seq, heartbeat_s=0.5, **more)
    elif kind < 0.5:
        desk.send(topic, state, stale_after_s=chance.choice([None, 1.5, 4]))
    elif kind < 0.6:
        desk.send(topic, None)
    elif kind < 0.7:
        desk.send(topic, {"note": 7})
    elif kind < 0.8:
        desk.raw(topic, problem=f"no answer {seq}")
    else:
        beating.pop(topic, None)


@pytest.mark.parametrize("seed", range(6))
def test_a_past_snapshot_is_the_live_one_of_that_second(file, seed):
    chance, beating, lives = random.Random(seed), {}, []
    states = {name: SIMULATED[name](START) for name in ("chart", "gex", "account", "news")}
    with Desk(file, chart=6) as desk:
        for step in range(1, 400):
            desk.wait(0.25)
            if step % 4 == 0:
                options = chance.choice([{}, {}, {"detail": "brief"}, {"only": ["gex/NDX"]}])
                lives.append((desk.live(**options), options))
            if step % 150 < 120:  # then a long silence
                for frames in beating.values():
                    desk.frames(*frames)
                act(desk, chance, beating, states, step)
    with Desk(file, after(200)) as desk:  # with other thresholds, too
        for live, options in lives:
            past = desk.past(live.taken_at + timedelta(seconds=chance.random() * 0.7), **options)
            assert (past.taken_at, past.past, live.past) == (live.taken_at, True, False)
            assert (dict(past.topics), past.problems) == (dict(live.topics), live.problems)
            # The journal's thread may find a first value just before the live one is taken.
            assert untitled(past).split("\n## Day")[0] == untitled(live).split("\n## Day")[0]
    seen = "".join(live.markdown for live, _ in lives)
    assert all(it in seen for it in ("STALE", "silent", "was refused", "Source failing", "## Day"))


def test_it_has_nothing_from_later_in_its_second_and_no_live_title(file):
    with Desk(file) as desk:
        desk.send("gex", gex(1))
        desk.wait(1.1)
        desk.send("gex", gex(2))
        past = desk.past(after(1))
    assert past.topics["gex"].state.spot == 1
    assert past.markdown.startswith("# Past snapshot, NOT LIVE\nAs it was at 2026-03-02 09:30:03")
    assert "Live context" not in past.markdown and "Resolution" not in past.markdown


def test_a_source_that_was_loading_is_shown_so(file):
    with Desk(file) as desk:
        desk.raw("gex", problem="loading", source="a", seq=1, heartbeat_s=1)
        desk.wait(6)
        assert "Gamma Exposure: Loading since 09:30:02 EST." in desk.past(after(1)).markdown
        assert "Loading" not in desk.past(after(5)).markdown


def test_each_moment_without_a_record_says_why(file):
    with Desk(file) as desk:
        desk.send("gex", gex(1))
        desk.wait(5)
        desk.sleep(60)
        desk.wait(5.5)
    with Desk(file, after(100)) as desk:
        desk.wait(2)
        assert not desk.live().topics
        assert "before the journal's oldest record, of 2026-03-02 09:30:02" in why_not(
            desk, after(-1)
        )
        assert "not running between 2026-03-02 09:30:07 EST and" in why_not(desk, after(30))
        assert "not running then, or ran without this journal: it stopped at" in why_not(
            desk, after(70.6)
        )
        assert "in the future" in why_not(desk, after(103))
        assert desk.past(after(70.4)).topics and not desk.past(after(100)).topics
        with pytest.raises(Rejected, match="later than"):
            desk.past(after(1), since=after(2))


def test_a_short_lock_loses_nothing_and_a_long_one_leaves_a_gap_that_is_named(file):
    with Desk(file) as desk:
        desk.wait(1)
        desk.settle()
        with contextlib.closing(sqlite3.connect(file)) as other:
            other.execute("BEGIN IMMEDIATE")
            desk.wait(200)
            assert "locked" in desk.settle().problem.text
            assert "no record since 2026-03-02 09:30:03 EST, because" in why_not(desk, after(50))
        assert desk.past(after(100)).taken_at == after(100)
        desk.wait(2)
        assert "lost to a fault" in why_not(desk, after(150))
        assert (desk.settle().problem, desk.settle().lost_s) == (None, 80)


def test_a_clock_set_back_makes_nothing_younger_and_is_said(file):
    with Desk(file) as desk:
        desk.send("gex", gex(1))
        desk.wait(20)
        desk.step_wall_clock(-15)
        desk.wait(5)
        live, past = desk.live(), desk.past(desk.at)
    assert past.topics["gex"].age_s == live.topics["gex"].age_s == 25
    assert "came twice" in past.markdown


def test_old_records_go_and_the_file_shrinks(file, monkeypatch):
    monkeypatch.setattr(archive, "DOUBT_S", 5)
    with Desk(file) as desk:
        desk.send("gex", noise(random.Random(0), 100_000))
        desk.wait(3)
    assert file.stat().st_size > 100_000
    with Desk(file, after(6 * 86_400)) as desk:
        assert desk.past(after(2)).topics
    with Desk(file, after(7 * 86_400 + 10)) as desk:
        assert "Records go after 7 d" in why_not(desk, after(2))
        assert desk.settle().oldest == START
        desk.wait(7)
        assert desk.settle().oldest == after(6 * 86_400)
    assert file.stat().st_size < 50_000


def test_the_cap_holds_for_all_the_files_and_the_oldest_records_go(file):
    chance = random.Random(0)
    with Desk(file, max_mb=1) as desk:
        for _ in range(250):
            desk.send("gex", state := noise(chance, 8000))
            desk.wait(1)
            assert desk.settle().problem is None
            assert sum(it.stat().st_size for it in file.parent.iterdir()) <= 1e6
        assert "size cap" in why_not(desk, after(10))
        assert desk.past(desk.settle().oldest).topics
        assert desk.past(desk.at).topics["gex"].state.note == state["note"]
        desk.send("gex", noise(chance, 400_000))
        desk.wait(2)
        assert "journal_max_mb" in desk.settle().problem.text
        desk.send("gex", gex(5))
        desk.wait(1)
        assert desk.past(desk.at).topics["gex"].state.spot == 5


def test_only_bulky_old_records_are_thinned_and_the_title_says_so(file, monkeypatch):
    for name, value in {"EXACT_S": 60, "WINDOW_S": 60, "WINDOW_BYTES": 45_000}.items():
        monkeypatch.setattr(archive, name, value)
    chance, notes = random.Random(0), {}
    with Desk(file, after(-2)) as desk:
        for second in range(-1, 300):
            desk.send("gex", state := noise(chance, 1 if second < 60 else 1500))
            desk.wait(1)
            notes[desk.at] = state["note"]
        steps = {}
        for at in notes:
            past = desk.past(at)
            said = re.search(r"^Resolution: (\d+) s", past.markdown, re.MULTILINE)
            steps[at] = int(said[1]) if said else 1
            assert 0 <= (at - past.taken_at).total_seconds() < steps[at]
            assert past.topics["gex"].state.note == notes[past.taken_at]
    assert {steps[after(it)] for it in (*range(57), *range(239, 300))} == {1}
    assert max(steps.values()) == 5


def test_a_large_state_that_changes_a_little_takes_little_room():
    base = {"chart": random.Random(0).randbytes(50_000).hex().encode(), "gone": b"1"}
    parts = {"chart": base["chart"][900:] + b"a new bar", "new": b"2"}
    assert len(packed := packing.pack(parts, base)) < 2000
    assert packing.unpack(packed, base) == parts


def test_a_damaged_record_gives_no_figure(file):
    with Desk(file) as desk:
        desk.wait(2)
    with contextlib.closing(sqlite3.connect(file)) as database, database:
        (data,) = database.execute("SELECT data FROM records WHERE id = 1").fetchone()
        database.execute("UPDATE records SET data = ?", [data[:30] + b"\0\0" + data[32:]])
    with Desk(file, after(9)) as desk:
        assert "damaged" in why_not(desk, after(0))
        assert desk.past(after(9)).past


def test_a_topic_whose_module_is_gone_is_named(file):
    class Mine(State, frozen=True):
        pass

    with Desk(file, modules=[Module("mine", "Mine", Mine, 9, facts=lambda *_: ())]) as desk:
        desk.send("mine", {})
        desk.wait(1.5)
        assert "## Mine" in desk.past(after(1)).markdown
    with Desk(file, after(9)) as desk:
        assert "module is gone or has changed: mine." in desk.past(after(1)).markdown


def test_format_1_opens(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.executescript(Path(__file__).with_name("journal-format-1.sql").read_text("utf-8"))
    with Desk(file, after(60)) as desk:
        past = desk.past(after(3))
        assert desk.settle().problem is None
    assert structs.astuple(past.topics["gex"])[:4] == (after(2), 1, False, "connected")
    assert "Zero gamma 5,290.00 → 5,310.00" in past.markdown
    assert past.problems["news"].text == "no answer"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("10:32", "2026-03-02T15:32Z"),
        (" 9:05:07 ", "2026-03-02T14:05:07Z"),
        ("Yesterday 10:32", "2026-03-01T15:32Z"),
        ("2026-07-01 10:32", "2026-07-01T14:32Z"),
        ("2026-03-02t10:32:00.5z", "2026-03-02T10:32:00.5Z"),
        ("2026-11-01T01:30-05:00", "2026-11-01T06:30Z"),
    ],
)
def test_a_moment_is_read_in_the_zone(typed, meant):
    late = datetime(2026, 3, 3, 2, tzinfo=UTC)  # still the 2nd in New York
    assert moment(typed, ZONE, late) == datetime.fromisoformat(meant)


@pytest.mark.parametrize(
    "typed", ["", "1032", "25:00", "2026-03-02", "13:32 pm", "2026-11-01 01:30", "2026-03-08 02:30"]
)
def test_a_doubtful_moment_is_refused(typed):
    with pytest.raises(AggregatorError, match=r"not a moment|came twice or never"):
        moment(typed, ZONE, START)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("days", [8, 4000, -8])
def test_a_clock_that_is_wrong_for_a_while_erases_nothing(file, days, restarts):
    with contextlib.ExitStack() as runs:
        desk = runs.enter_context(Desk(file))
        desk.send("gex", gex(1))
        desk.wait(5)
        for step in (days * 86_400, -days * 86_400):
            if restarts:
                runs.close()
                desk = runs.enter_context(Desk(file, desk.at + timedelta(seconds=step)))
            else:
                desk.step_wall_clock(step)
            desk.wait(2)
            desk.settle()
        past = desk.past(after(3))
        assert past.topics["gex"].state.spot == 1 and "clock" not in past.markdown
        assert desk.settle().newest == desk.at


def test_a_clock_that_is_ahead_for_a_while_thins_nothing(file, monkeypatch):
    monkeypatch.setattr(archive, "WINDOW_BYTES", 1)
    with Desk(file) as desk:
        desk.wait(20)
        desk.step_wall_clock(7200)
        desk.wait(2)
        desk.step_wall_clock(-7200)
        desk.wait(2)
        assert desk.past(after(11)).taken_at == after(11)


def test_what_was_recorded_by_a_clock_that_was_ahead_says_so(file):
    with Desk(file) as desk:
        desk.step_wall_clock(3600)
        desk.wait(3)
        desk.step_wall_clock(-3600)
        desk.wait(10)
    with Desk(file, after(7200)) as desk:
        assert "its time may be wrong" in desk.past(after(3602)).markdown
