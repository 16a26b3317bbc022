import contextlib
import json
import signal
import sqlite3
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from aggregator import Aggregator, Publisher, SnapshotClient
from aggregator.chat.settings import ChatSettings, save_settings
from aggregator.chat.terminal import conclude
from aggregator.chat.threads import Context, Exchange, Reply, Threads
from aggregator.demo import chart as demo
from aggregator.modules import Gex, Headline, News
from tests.chat.fake_engine import HOLD, FakeEngine
from tests.chat.fake_protocols import Calls
from tests.support import COMMAND, Process, eventually, free_address, posix_only, run


@pytest.fixture
def engine(monkeypatch, tmp_path):
    """Chosen as the chat page would save it."""
    monkeypatch.setenv("AGGREGATOR_DATA_DIR", str(tmp_path))
    with FakeEngine() as fake:
        save_settings(tmp_path, ChatSettings(engine="ollama", base_url=fake.url))
        yield fake


def test_a_thread_goes_on_with_a_new_snapshot_each_question(served, engine, tmp_path):
    engine.steps = ["Spot is\x1b[2J ", "5,321.40."]
    (tmp_path / "shot.png").write_bytes(b"\xff\xd8\xff\xe0 a JPEG, whatever its name")
    with served.publisher() as bus:
        served.snapshot(after=bus.publish(Gex(symbol="SPX", spot=5321.4)))
        first = served.run("ask", "Spot?", "--thread", "am", "--image", tmp_path / "shot.png")
        served.snapshot(after=bus.publish(Gex(symbol="SPX", spot=5400.25)))
        served.run("ask", "-", "--thread", "am", input="А сейчас?")
    assert (first.returncode, first.stdout) == (0, "Spot is[2J 5,321.40.\n")
    assert [text for role, text in engine.turns() if role == "user"] == ["Spot?", "А сейчас?"]
    turns = json.loads(run("threads", "export", "am").stdout)
    assert turns[0]["content"][0]["media_type"] == "image/jpeg"
    for index, spot in enumerate(["5,321.40", "5,400.25"]):
        assert spot in turns[2 * index + 1]["context"]["markdown"] in engine.system(index)


def test_lookups_are_told_on_stderr_and_exported(served, engine):
    calls = Calls(("headlines", '{"words": "Fed Powell"}'), ("no\x1b[2J\nsuch", "{}"))
    engine.tools, engine.replies = True, [["Let me look.", calls], ["It held."]]
    news = News(headlines=[Headline(title="Fed holds", published_at=datetime.now(UTC))])
    with served.publisher() as bus:
        served.snapshot(after=bus.publish(news))
        done = served.run("ask", "The Fed?", "--thread", "t")
    assert (done.returncode, done.stdout) == (0, "Let me look.\n\nIt held.\n")
    lines = [it for it in done.stderr.splitlines() if it and not it.startswith("[Waiting")]
    found, unknown, told, last = lines
    assert (found, unknown) == ('[Lookup: headlines "words=Fed Powell"]', "[Lookup: no[2J such]")
    assert "There is no lookup" in told
    assert "1,400 prompt tokens in 2 requests" in last
    exported = json.loads(run("threads", "export", "t").stdout)
    assert (
        exported[1]["lookups"][0]["result"]["markdown"]
        == engine.asked[1]["messages"][-2]["content"]
    )

    printed = json.loads(
        served.run("prompt", "-", "--tools", input=json.dumps(exported[:1])).stdout
    )
    assert printed["tools"] == [tool["function"] for tool in engine.asked[0]["tools"]]
    assert engine.system(0).startswith(printed["system"]["static"] + "# Live context")

    done = served.run("ask", "And now?", "--thread", "t", "--no-tools")
    assert "continue with --no-tools --data-dir" in done.stderr
    assert "tools" not in engine.asked[-1]


def test_the_brief_snapshot_and_the_lack_of_room_are_told(served, engine, tmp_path):
    with served.publisher() as bus:
        served.snapshot(after=bus.publish(demo.chart(datetime.now(UTC))))
        assert "brief snapshot" not in served.run("ask", "Spot?", "--thread", "t").stderr
        full = Threads(tmp_path).read("t")[0].reply.context.estimated_tokens
        engine.tools = True
        done = served.run("ask", "Spot?", "--context-window", full + 1000)
    assert "the brief snapshot was used" in done.stderr
    assert "no lookups, since the window had no room" in done.stderr


def test_lookups_that_the_page_saved_off_are_told(served, engine, tmp_path):
    engine.tools = True
    assert "no lookups" not in served.run("ask", "Spot?").stderr
    save_settings(tmp_path, ChatSettings(engine="ollama", base_url=engine.url, no_tools=True))
    assert "no lookups, since the chat page's settings" in served.run("ask", "Spot?").stderr
    assert "tools" not in engine.asked[-1]


def test_an_oversized_question_says_what_to_raise_and_can_be_retried(engine, tmp_path):
    done = run("ask", "why " * 2000, "--thread", "t", "--context-window", 2048)
    assert (done.returncode, engine.asked) == (1, [])
    needed = done.stderr.partition("--context-window ")[2].split()[0]
    assert f"needs {int(needed):,} tokens" in done.stderr

    done = run("ask", "--thread", "t", "--retry", "--context-window", needed)
    assert done.returncode == 0
    assert "no live data" in done.stderr
    assert [past.reply.status for past in Threads(tmp_path).read("t")] == ["complete"]


def test_without_an_engine_the_question_is_kept(tmp_path):
    done = run("ask", "Anyone?", "--data-dir", tmp_path)
    (thread,) = Threads(tmp_path).summaries()
    assert (done.returncode, thread.title) == (1, "Anyone?")
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert f"--thread {thread.name} --retry" in done.stderr


@pytest.mark.parametrize(
    ("data", "cause"), [(b"BM", "not a PNG"), (bytes(5_000_001), "3.9 MB")], ids=len
)
def test_a_bad_image_is_refused(engine, tmp_path, data, cause):
    (tmp_path / "shot").write_bytes(data)
    done = run("ask", "This?", "--image", tmp_path / "shot")
    assert done.returncode == 1
    assert cause in done.stderr


@posix_only
@pytest.mark.parametrize(("how", "status"), [("SIGKILL", "unfinished"), ("SIGINT", "stopped")])
def test_a_signal_in_mid_reply_loses_no_earlier_turn(served, engine, tmp_path, how, status):
    served.run("ask", "one", "--thread", "t")
    engine.steps = ["Half", HOLD]
    command = [*COMMAND, "ask", "two", "--thread", "t"]
    with Process(command, served.env, stdout=subprocess.PIPE) as asking, asking.popen.stdout as out:
        assert eventually(lambda: out.read(4)) == "Half"  # so it streams
        asking.stop(getattr(signal, how))
    engine.steps = ["Fine."]
    assert served.run("ask", "three", "--thread", "t").returncode == 0
    stored = [(past.question, past.reply.status) for past in Threads(tmp_path).read("t")]
    assert stored == [("one", "complete"), ("two", status), ("three", "complete")]
    turns = engine.turns()
    assert turns[:2] == [("user", "one"), ("assistant", "Spot is 5,321.40.")]
    assert [role for role, _ in turns] == ["user", "assistant"] * (len(turns) // 2) + ["user"]


def test_retry_leaves_an_exchange_that_another_process_is_answering(served, engine, tmp_path):
    engine.steps = [HOLD]
    with Process([*COMMAND, "ask", "one", "--thread", "t"], served.env) as asking:
        eventually(lambda: "Ollama to read the prompt: " in "".join(asking.stderr))
        assert "still being answered" in served.run("ask", "--thread", "t", "--retry").stderr
    engine.steps = ["Fine."]
    done = served.run("ask", "--thread", "t", "--retry", "--layout", "turn")
    assert (done.stdout, "--layout turn" in done.stderr) == ("Fine.\n", True)
    assert len(Threads(tmp_path).read("t")) == 1
    assert not list(tmp_path.glob("*.lock"))


def test_the_last_line_gives_an_old_snapshots_time_and_what_was_left_out(capsys):
    at = datetime(2026, 3, 2, 14, 30, tzinfo=UTC)
    told = dict.fromkeys(["markdown", "snapshot_id", "unavailable", "language", "engine"], "")
    told |= dict.fromkeys(
        ["context_window", "estimated_tokens", "dropped_turns", "first_exchange"], 0
    )
    told["tools"] = "on"
    context = Context(**told, model="big", taken_at=at, remote="far", screenshots_left_out=2)
    reply = Reply(
        text="Yes.", status="complete", context=context, ended_at=at + timedelta(minutes=4)
    )
    conclude(Exchange(1, "t", "", "?", reply), "--thread t")
    assert capsys.readouterr().err == (
        "[big, remote at far; from the snapshot of 2026-03-02 14:30:00 UTC, 4 min ago;"
        " earlier screenshots left out: 2; continue with --thread t]\n"
    )


def test_a_past_moment_is_asked_about_and_never_compared(engine, tmp_path, monkeypatch):
    addresses = free_address(), free_address()
    monkeypatch.setenv("AGGREGATOR_SNAPSHOTS", addresses[1])
    with (
        Aggregator(*addresses, journal=tmp_path / "journal") as aggregator,
        Publisher(aggregator.updates) as bus,
        SnapshotClient(timeout_s=30) as client,
    ):
        client.confirm(bus.publish(Gex(symbol="SPX", spot=5321.4)))
        then = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=1)
        eventually(lambda: datetime.now(UTC) > then)
        client.confirm(bus.publish(Gex(symbol="SPX", spot=5400.25)))
        assert run("ask", "Ever?", "--at", "2001-01-01 10:32").returncode == 1
        done = run("ask", "Spot?", "--thread", "t", "--at", then.isoformat())
    assert f"from the snapshot of {then:%F %T} UTC" in done.stderr
    assert ("NOT LIVE" in engine.system(), "5,321.40" in engine.system()) == (True, True)
    assert engine.turns() == [("user", f"About the past, at {then:%F %T} UTC:\nSpot?")]
    threads = Threads(tmp_path)
    assert (len(threads.summaries()), threads.previous("t")) == (1, (None, None))
    assert threads.add("t", None).reply.about == then


@posix_only
@pytest.mark.parametrize("lock", ["EXCLUSIVE", "IMMEDIATE"])
def test_ctrl_c_keeps_a_reply_that_a_locked_store_has_not_taken(served, engine, tmp_path, lock):
    engine.steps = ["Half", HOLD, " and the rest."]
    command = [*COMMAND, "ask", "one", "--thread", "t"]
    with Process(command, served.env, stdout=subprocess.PIPE) as asking, asking.popen.stdout as out:
        assert out.read(4) == "Half"
        with contextlib.closing(sqlite3.connect(tmp_path / "threads.sqlite3")) as other:
            other.execute(f"BEGIN {lock}")
            engine.release.set()
            assert out.readline() == " and the rest.\n"
            asking.stop(signal.SIGINT)
    _, reply = json.loads(run("threads", "export", "t").stdout)
    assert (reply["content"], reply["status"]) == ("Half and the rest.", "complete")
    assert Threads(tmp_path).previous("t")[1].id == reply["context"]["snapshot_id"]
    assert not list(tmp_path.glob("unsaved*"))
