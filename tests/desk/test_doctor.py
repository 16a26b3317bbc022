"""Every report is searched for the canaries, which stand for names, secrets and amounts."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from aggregator.chat.settings import ChatSettings, save_settings
from aggregator.desk.doctor.engine import check_engine
from aggregator.desk.doctor.settings import read_settings, unusable
from aggregator.desk.doctor.wording import cause_in, file_name
from aggregator.desk.indicator import FILE_NAME, source
from aggregator.key_store import store_key
from tests.chat.fake_engine import KEYS, FakeEngine
from tests.connectors import topstepx_server
from tests.connectors.test_ninjatrader import SECOND, Run, account, now
from tests.desk.conftest import is_alive
from tests.desk.test_trial import BARS, web_server
from tests.support import ROOT, Served, eventually, free_port, run

NAME, AMOUNT = "Canary", "98765"  # as digits, it is above every port
FILLS = "time,account,symbol,side,quantity,price\n{},Canary-1,ESZ5,buy,1,98765\n"


def assert_safe(text):
    assert NAME.lower() not in text.lower()
    assert AMOUNT not in text.replace(",", "")


@pytest.fixture
def home(new_desk, tmp_path, monkeypatch):
    """A desk whose data folder, not made yet, is under its user's name."""
    new_desk.folder = tmp_path / NAME / "data"
    new_desk.file = new_desk.folder / "desk.toml"
    monkeypatch.setenv("AGGREGATOR_DATA_DIR", str(new_desk.folder))
    return new_desk


def write(home, settings, **files):
    home.folder.mkdir(parents=True, exist_ok=True)
    home.file.write_text(settings, "utf-8")
    for name, content in files.items():
        (home.folder / f"{name}.csv").write_text(content, "utf-8")


def feed(module, source, more=""):
    return f"[[feed]]\nmodule = '{module}'\nsource = '{source}'\n{more}\n"


def doctor(home, *args, env=None):
    """Each check by its name, and a source's by its number."""
    documents = {name: it for name, it in home.env.items() if "KEYRING" not in name}
    result = run("doctor", "--json", "--port", 0, *args, env=documents | (env or {}))
    assert not result.stderr
    assert_safe(result.stdout)
    assert "broke (" not in result.stdout
    report = json.loads(result.stdout)
    failures = [check for check in report["checks"] if check["verdict"] == "failed"]
    assert (result.returncode, report["ok"]) == ((1, False) if failures else (0, True))
    assert all(check["advice"] for check in failures)
    return {
        check["name"].partition(" (")[0]: "{verdict}: {finding} {advice}".format(**check)
        for check in report["checks"]
    }


def verdicts(report, *names):
    return [report[name].partition(":")[0] for name in names]


def contents(folder):
    return {
        it: it.is_file() and (it.read_bytes(), it.stat().st_mtime_ns) for it in folder.rglob("*")
    }


def in_a_while(**how_long):
    return (datetime.now(UTC) + timedelta(**how_long)).isoformat()


def test_on_a_new_computer_nothing_is_broken_and_nothing_is_made(home):
    result = run("doctor", "--port", 0, env=home.env)
    assert (result.returncode, result.stderr) == (0, "")
    lines = [(line[:9].strip(), line[11:].partition(":")[0]) for line in result.stdout.splitlines()]
    assert lines == [
        ("ok", "Versions"),
        ("ok", "Extras"),
        ("to do", "Data folder"),
        ("to do", "Settings"),
        ("ok", "Ports"),
        ("to do", "Sources"),
        ("not tried", "Clock"),
        ("to do", "Journal"),
        ("to do", "Engine"),
    ]
    assert not home.folder.parent.exists()


def test_it_runs_with_no_extra(home):
    write(home, "[[feed]]\ntype = 'ninjatrader'\n")
    save_settings(
        home.folder, ChatSettings(engine="ollama", base_url=f"http://127.0.0.1:{free_port()}")
    )
    absent = ["numpy", "httpx2", "openai", "starlette", "filelock", "keyring", "tomlkit", "nats"]
    code = f"import sys; sys.modules.update(dict.fromkeys({absent})); import aggregator.cli as c"
    command = [sys.executable, "-c", f"{code}; c.main()", "doctor", "--port", "0"]
    result = subprocess.run(command, env=os.environ | home.env, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert "FAILED     Source 1 (NinjaTrader): It needs the `feeds` extra." in result.stdout
    assert "FAILED     Engine: Ollama needs the `chat` extra." in result.stdout
    assert result.stdout.count("FAILED") == 2


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("[accounts.Canary]\n[accounts.Canary]\n", "not valid TOML, at line 2"),
        ("tz = 'UTC'\ndrawdown = 98,765\n", "not valid TOML, at line 2"),
        ("tz = 'Canary", "not valid TOML, at its end"),
        ("# Canary \udcff", "not UTF-8"),
        ("[Canary]\n", "a setting that does not belong there."),
        ("[accounts.Canary]\ndaily_los_limit = 98765", "(is `daily_loss_limit` meant?) in an acc"),
        ("[accounts.'Canary\".tz']\ndrawdown = '98765'", "wrong `drawdown` in an account's"),
        ("[point_values]\nCanary = -98765", "wrong `point_values`"),
        ("[stale_after_s]\nCanary = 1", "wrong `stale_after_s`"),
        (feed("Canary", "a.csv"), "wrong `module` in source 1"),
        ("[[feed]]\nmodule = 'chart'", "wrong `source` in source 1"),
        (feed("chart", "a.csv", "source_tz = 'Canary'"), "wrong `source_tz` in source 1"),
        (feed("chart", "a.csv", "date_order = 'Canary'"), "wrong `date_order` in source 1"),
        (feed("gex", "a.csv", "future = 'Canary 98765'"), "in source 1"),
        ("[stale_after_s]\nchart = 0", "stale_after_s cannot be used"),
        ("tz = 'Canary'", "tz cannot be used"),
        ("updates = 'Canary'", "updates cannot be used"),
        ("key_file = 'Canary.key_secret'", "key_file or server_key cannot be used"),
        ("readers = ['Canary']", "publishers or readers cannot be used"),
        ("updates = 'tcp://Canary:1'", "needs key_file"),
    ],
    ids=range(20),
)
def test_a_mistake_in_the_settings_is_placed_and_never_quoted(tmp_path, settings, words):
    (file := tmp_path / "Canary.toml").write_bytes(settings.encode(errors="surrogateescape"))
    loaded, check = read_settings(file)
    check = unusable(loaded) if loaded else check
    assert (check.verdict, bool(check.advice)) == ("failed", True)
    assert words in check.finding
    assert_safe(repr(check))


def test_broken_settings_leave_the_other_checks(home):
    write(home, "[accounts.Canary]\n[accounts.Canary]\n")
    report = doctor(home)
    assert verdicts(report, "Settings", "Sources", "Engine") == ["failed", "not tried", "to do"]
    assert verdicts(doctor(home, "--config", home.folder / "Canary.toml"), "Settings") == ["failed"]


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        (r"C:\Users\jo\Fills-APEX-123.csv", "Fills-….csv"),
        ("/home/jo/NinjaTrader Grid *.csv", "NinjaTrader Grid *.csv"),
        ("journal.sqlite3", "journal.sqlite3"),
        ("fills.Sim101", "fills.…"),
        ("fills\nJo", "…"),
    ],
)
def test_a_file_is_named_only_in_common_words(path, shown):
    assert file_name(path) == shown


def test_another_publishers_problem_is_not_repeated():
    assert_safe(repr(cause_in("Canary lost 98765")))
    assert cause_in("a row cannot be read (line 3, Canary)")[2] == "a row cannot be read (line 3)"


def test_each_file_is_read_and_nothing_is_changed(home):
    dated = "balance = 98765\ndrawdown_floor = 98765\nkey = 'Canary'\naccount = 'Canary-1'"
    write(
        home,
        "journal = 'journal-Canary.sqlite3'\n[accounts.Canary-1]\ndaily_loss_limit = 98765\n"
        + feed("account", "Fills-Canary-1.csv", dated)
        + feed("account", "Canary-*.txt")
        + feed("account", "Canary-unzoned.csv")
        + feed("account", "Fills-Canary-1.csv", "account = 'Canary-2'")
        + feed("account", "Canary-odd.csv")
        + feed("chart", "Canary-old.csv", "symbol = 'Canary'")
        + "[[feed]]\ntype = 'Canary'\n"
        + "[[feed]]\ntype = 'ninjatrader'\nCanary = 98765\n",
        **{
            "Fills-Canary-1": FILLS.format(in_a_while()),
            "Canary-unzoned": FILLS.format("2025-10-15 14:00:00"),
            "Canary-odd": "Canary,98765\nCanary,1\n",
            "Canary-old": BARS.format("2025-10-15T14:00:00Z"),
        },
    )
    with closing(sqlite3.connect(home.folder / "journal-Canary.sqlite3")) as journal:
        journal.executescript((ROOT / "tests/journal/journal-format-1.sql").read_text("utf-8"))
        journal.execute("PRAGMA journal_mode = WAL")
    (home.folder / "floors").mkdir()
    (home.folder / "floors" / "damaged.json").write_text("{")
    before = contents(home.folder.parent)
    report = doctor(home)
    assert contents(home.folder.parent) == before
    for number, words in enumerate(
        [
            "It reads well",
            "failed: The file is missing",
            "Give source_tz",
            "Give account",
            "failed: Its format is not known",
            "STALE",
            "wrong `type`",
            "does not belong there",
        ],
        1,
    ):
        assert words in report[f"Source {number}"]
    assert "The next start brings it up" in report["Journal"]
    assert verdicts(report, "Clock") == ["not tried"]


def test_no_login_is_tried_and_no_address_is_fetched(home):
    with topstepx_server.Gateway() as gateway, web_server(str) as (address, asked):
        closed = f"127.0.0.1:{free_port()}"
        write(
            home,
            f"[[feed]]\ntype = 'topstepx'\naddress = '{gateway.address}'\naccounts = ['Canary']\n"
            f"[[feed]]\ntype = 'topstepx'\naddress = '{address}'\n"
            f"[[feed]]\ntype = 'ib'\naddress = '{closed}'\naccount = 'Canary'\n"
            + feed("news", f"{address}/Canary?key=Canary", "headers = {Key = 'Canary'}")
            + feed("news", f"http://Canary:Canary@{closed}/Canary"),
        )
        store_key("TOPSTEPX_API_KEY", gateway.address, "Canary-key")
        report = doctor(home, env={"TOPSTEPX_USERNAME": NAME})
        assert (gateway.exchanges, asked) == ([], [])
    assert "not tried: Its server takes connections. Its keys are there." in report["Source 1"]
    assert "failed: No variable and no store has TOPSTEPX_API_KEY." in report["Source 2"]
    assert "not tried: Its server takes connections. It was not fetched" in report["Source 4"]
    for name in ("Source 3", "Source 5"):
        assert "failed: Its server cannot be reached" in report[name]


@contextmanager
def ninjatrader(folder, *ahead_s, **fields):
    """Beats as the indicator does, after a trade for each of `ahead_s`."""
    folder.mkdir(parents=True)
    exporter, stopped = Run(folder), threading.Event()
    exporter.write("".join(f"{now() + each * SECOND};7600.25;1;1\n" for each in ahead_s))

    def beat():
        while not stopped.wait(0.2):
            exporter.beat(accounts=[account(NAME, cash=98765, **fields)])

    (thread := threading.Thread(target=beat)).start()
    try:
        eventually(lambda: list(folder.glob("*.status")))
        yield
    finally:
        stopped.set()
        thread.join()


def test_ninjatrader_and_its_indicator(home):
    write(home, "[[feed]]\ntype = 'ninjatrader'\naddress = 'Canary'\n")
    (folder := home.documents / "NinjaTrader 8/bin/Custom/Indicators").mkdir(parents=True)
    names = "Source 1", "NinjaTrader indicator", "Clock"
    assert verdicts(doctor(home), *names) == ["failed", "failed", "not tried"]
    (folder / FILE_NAME).write_bytes(source() + b"// edited")
    with ninjatrader(home.folder / "Canary", 0, 3600):
        report = doctor(home)
    assert "It reads well" in report["Source 1"]
    assert verdicts(report, *names[1:]) == ["warning", "failed"]


def test_an_old_indicator_that_still_runs_is_to_be_compiled(home):
    write(home, "[[feed]]\ntype = 'ninjatrader'\naddress = 'Canary'\n")
    (folder := home.documents / "NinjaTrader 8/bin/Custom/Indicators").mkdir(parents=True)
    (folder / FILE_NAME).write_bytes(source())
    with ninjatrader(home.folder / "Canary", 0, connection=None):
        reports = [doctor(home)]
        home.start()
        eventually(lambda: "too old" in home.snapshot().markdown)
        reports.append(doctor(home))
    for report in reports:
        assert "warning: NinjaTrader still runs an older" in report["NinjaTrader indicator"]


def test_a_file_from_the_future_fails_the_clock(home):
    write(home, feed("chart", "a.csv", "symbol = 'ES'"), a=BARS.format(in_a_while(hours=5)))
    assert verdicts(doctor(home), "Source 1", "Clock") == ["warning", "failed"]
    os.utime(home.folder / "a.csv", (later := time.time() + 6 * 3600, later))
    report = doctor(home)
    assert "failed: Its data is dated in the future" in report["Source 1"]
    assert "failed: Some data is dated in the future" in report["Clock"]


def test_a_running_desk_is_the_witness_and_a_killed_one_is_not(home):
    settings = "journal = 'journal.sqlite3'\n[[feed]]\ntype = 'ninjatrader'\naddress = 'Canary'\n"
    with web_server(lambda path: "Canary") as (address, asked):
        write(home, settings + feed("account", f"{address}/?Canary", "key = 'Canary-2'"))
        with ninjatrader(home.folder / "Canary", 50):
            home.start()
            eventually(lambda: (it := home.snapshot()).problems and len(it.topics) == 2)
            report = doctor(home)
        assert len(asked) == 1
        assert "ok: Your desk is running" in report["Ports"]
        assert "The desk is following it" in report["Source 1"]
        assert verdicts(report, "Source 2", "Clock", "Journal") == ["failed", "ok", "ok"]

        children = psutil.Process(home.process.popen.pid).children(recursive=True)
        home.process.kill()
        eventually(lambda: not any(map(is_alive, children)))
        before = contents(home.folder)
        report = doctor(home)
    assert contents(home.folder) == before
    assert "are free" in report["Ports"]
    assert verdicts(report, "Source 2", "Journal") == ["not tried", "ok"]


def test_a_port_that_another_program_or_another_aggregator_holds(home):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        report = doctor(home, "--updates", f"tcp://127.0.0.1:{port}")
    assert f"failed: Port {port} is held" in report["Ports"]
    with Served() as served:
        assert "warning: Another aggregator" in doctor(home, env=served.env)["Ports"]


@pytest.mark.parametrize("words", ["not a journal", "newer release", "damaged"])
def test_a_journal_that_cannot_be_used(home, words):
    write(home, "journal = 'Canary.sqlite3'\n")
    with closing(sqlite3.connect(path := home.folder / "Canary.sqlite3")) as journal:
        journal.executescript((ROOT / "tests/journal/journal-format-1.sql").read_text("utf-8"))
        if words == "newer release":
            journal.execute("PRAGMA user_version = 99")
    if words != "newer release":
        kept = path.read_bytes()[:4096] if words == "damaged" else b""
        path.write_bytes(kept + b"Canary" * 9000)
    finding = doctor(home)["Journal"]
    assert finding.startswith("failed")
    assert words in finding


async def test_loading_an_engines_library_is_not_timed_as_its_answer(home, monkeypatch):
    save_settings(home.folder, ChatSettings(engine="ollama", base_url="http://127.0.0.1:1"))
    monkeypatch.setattr("aggregator.desk.doctor.engine.PATIENCE_S", 0)
    monkeypatch.setitem(sys.modules, "aggregator.chat.engines.ollama", None)
    assert "needs the `chat` extra" in (await check_engine()).finding


def test_an_engine_is_asked_no_question(home):
    with FakeEngine() as engine:
        save_settings(home.folder, ChatSettings(engine="ollama", base_url=engine.url))
        assert "ok: Ollama answers" in doctor(home)["Engine"]
        save_settings(home.folder, ChatSettings(engine="openai", model=NAME))
        env = {"OPENAI_BASE_URL": f"{engine.url}/v1"}
        assert "failed: OpenAI needs a key" in doctor(home, env=env)["Engine"]
        finding = doctor(home, env=env | {"OPENAI_API_KEY": KEYS["OPENAI_API_KEY"]})["Engine"]
        assert "warning: OpenAI accepts the key from the variable, but does not list" in finding
        assert not engine.asked
    address = f"http://127.0.0.1:{free_port()}/Canary"
    save_settings(home.folder, ChatSettings(engine="llama.cpp", base_url=address))
    assert "failed: No answer from llama.cpp." in doctor(home)["Engine"]
    (home.folder / "settings.json").write_text('{"format": 2, "engine": "Canary"}')
    assert "failed: settings.json" in doctor(home)["Engine"]
