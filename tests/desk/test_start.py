"""`aggregator start`, as real processes."""

import contextlib
import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
import tomllib

import pytest
from filelock import FileLock

from aggregator.chat.web import launch_codes
from aggregator.cli import start
from aggregator.cli.logs import SHORT_BYTES
from aggregator.desk import running
from aggregator.desk.indicator import source
from aggregator.errors import AggregatorError
from tests.support import COMMAND, PATIENCE_S, ROOT, Served, eventually, posix_only, run

QUIET = ("--port", 0, "--no-browser")
FEED = '[[feed]]\nmodule = "gex"\nsource = "gex.json"\n'


@pytest.fixture
def fed(new_desk):
    """A desk with one source, not started yet."""
    (new_desk.folder / "gex.json").write_text('{"symbol": "SPX", "spot": 5321.4}')
    new_desk.file.write_text(FEED)
    return new_desk


@pytest.fixture
def browser(tmp_path):
    """The variables that name a browser which notes its address, prints, and stays open."""
    (script := tmp_path / "browser.py").write_text(
        "import pathlib, sys, time\n"
        "print('noise', flush=True)\n"
        "with open(sys.argv[1], 'a') as file: print(sys.argv[2], file=file)\n"
        "while pathlib.Path(sys.argv[1]).exists(): time.sleep(0.1)\n"
    )
    (opened := tmp_path / "opened").touch()
    (program := tmp_path / ("browser.bat" if os.name == "nt" else "browser")).write_text(
        f'@"{sys.executable}" "{script}" "{opened}" "%*"\n'
        if os.name == "nt"
        else f'#!/bin/sh\nexec "{sys.executable}" "{script}" "{opened}" "$1"\n'
    )
    program.chmod(0o700)
    yield {"BROWSER": str(program)}, lambda: opened.read_text().split()
    opened.unlink()


def refusal(desk, *args, flags=QUIET, **options):
    """All that a `start` says which fails before it starts any feed."""
    process = desk.launch(*flags, *args, **options)
    assert (process.popen.stdout.read(), process.popen.wait(PATIENCE_S)) == ("", 1)
    process.stop()
    assert not process.events("feeds.started")
    (line,) = [it for it in process.stderr if not it.startswith("Made the settings file")]
    return line


def test_from_nothing_it_makes_a_file_a_journal_and_a_page(desk):
    assert tomllib.loads(desk.file.read_text())["trade_days"] >= 365
    assert "<html" in desk.request("GET", "/").text
    assert desk.request("GET", "/api/threads").status_code == 200
    assert desk.snapshot().topics == {}
    eventually((desk.folder / "journal.sqlite3").exists)
    eventually(lambda: "press Ctrl-C" in "".join(desk.process.stderr))
    assert desk.process.wait_for("aggregator.ready")
    assert desk.token not in json.dumps(desk.process.log)


@posix_only
@pytest.mark.parametrize(("name", "code"), [("SIGINT", 0), ("SIGTERM", 0), ("SIGHUP", -1)])
def test_ctrl_c_or_a_closed_window_leaves_no_process_and_no_address(fed, name, code):
    fed.start(preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    eventually(lambda: fed.snapshot().topics)
    assert stat.S_IMODE((fed.folder / running.ADDRESS).stat().st_mode) == 0o600
    assert fed.stop(getattr(signal, name)) == code
    assert not (fed.folder / running.ADDRESS).exists()
    assert "Traceback" not in "".join(fed.process.stderr)


def test_after_a_kill_no_process_is_left_and_it_starts_again(fed):
    first = fed.start().url
    eventually(lambda: fed.snapshot().topics)
    left = (fed.folder / running.ADDRESS).read_bytes()
    fed.stop(getattr(signal, "SIGKILL", signal.SIGTERM))
    (fed.folder / running.ADDRESS).write_bytes(left)  # as after a power cut
    assert fed.start().url != first
    assert eventually(lambda: fed.snapshot().topics)["gex"].state.spot == 5321.4
    assert fed.file.read_text() == FEED


def test_each_start_opens_the_one_page_and_no_browser_holds_it_up(new_desk, browser):
    env, opened = browser
    new_desk.start(flags=("--port", 0), env=env)
    eventually(opened)
    assert new_desk.request("GET", "/api/threads").status_code == 200
    second = run("start", env=env)
    assert (second.returncode, second.stdout.split()) == (0, [new_desk.url])
    assert "running already" in second.stderr
    eventually(lambda: len(opened()) == 2)
    for address in opened():
        origin, _, code = address.partition("/#code=")
        assert origin == new_desk.origin and new_desk.token not in address
        assert new_desk.request("GET", "/api/threads", Authorization=f"Bearer {code}").is_error
        given = [new_desk.request("POST", "/token", **{"Launch-Code": code}) for _ in range(2)]
        assert [it.json() for it in given] == [new_desk.token, None]
    assert run("start", "--no-browser", env=env).stdout.split() == [new_desk.url]
    assert len(opened()) == 2


def test_a_code_that_is_old_altered_or_of_another_start_gives_no_token(monkeypatch):
    ours, theirs = (launch_codes.with_code(f"#token={it}").removeprefix("#code=") for it in "ab")
    codes = launch_codes.LaunchCodes("a")
    for code in ("", "é", "a", theirs, f"9{ours}", ours[:-1]):
        assert codes.redeem(code) is None
    assert codes.redeem(ours) == "a"
    monkeypatch.setattr(launch_codes, "GOOD_FOR_S", 0)
    assert launch_codes.LaunchCodes("a").redeem(ours) is None


def test_a_second_start_says_that_its_own_file_is_not_the_one_in_use(desk, tmp_path):
    second = run("start", "--no-browser", "--config", other := tmp_path / "other.toml")
    assert (second.returncode, second.stdout.split()) == (0, [desk.url])
    assert f"It runs from {desk.file.resolve()}. To use {other}, stop it first." in second.stderr
    assert not other.exists()


def test_of_three_started_at_once_one_runs_and_none_gives_a_stale_address(new_desk):
    stale = {"url": "http://127.0.0.1:1/#token=old", "file": str(new_desk.file)}
    (new_desk.folder / running.ADDRESS).write_text(json.dumps(stale))
    three = [new_desk.launch(*QUIET).popen for _ in range(3)]
    (url,) = {it.stdout.readline().strip() for it in three}
    assert url.startswith("http://127.0.0.1:") and url != stale["url"]
    eventually(lambda: [it.poll() for it in three].count(0) == 2)
    assert [it.poll() for it in three].count(None) == 1


def test_one_that_never_gets_a_page_is_not_awaited_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "PATIENCE_S", 0.3)
    with (
        FileLock(tmp_path / running.LOCK),
        pytest.raises(AggregatorError, match="Close its window"),
        running.only_one(tmp_path),
    ):
        pass


def test_a_busy_port_is_refused_if_it_was_asked_for_and_avoided_if_it_is_the_default(fed):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        assert "Choose another with --port" in refusal(fed, "--port", port)
        script = f"from aggregator.cli import chat, main; chat.PORT['default'] = {port}; main()"
        fed.start(flags=["--no-browser"], command=[sys.executable, "-c", script])
    assert not fed.origin.endswith(f":{port}")
    assert fed.request("GET", "/api/threads").status_code == 200


def test_busy_bus_ports_are_laid_to_serve_or_another_program(fed):
    with Served() as served:
        line = refusal(fed, env=served.env)
    assert "`aggregator serve`" in line and "another program" in line


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tz = New York", "not valid TOML"),
        ("trade_day = 3", "unknown setting `trade_day`"),
    ],
)
def test_a_broken_file_is_named_and_left_as_it_is(new_desk, text, cause):
    new_desk.file.write_text(text)
    line = refusal(new_desk)
    assert str(new_desk.file) in line and cause in line and "text editor" in line
    assert new_desk.file.read_text() == text


def test_folders_that_cannot_be_used_are_named(fed, tmp_path):
    (tmp_path / "file").touch()
    line = refusal(fed, env={"AGGREGATOR_DATA_DIR": str(tmp_path / "file" / "data")})
    assert "Cannot write in the data folder" in line and "AGGREGATOR_DATA_DIR" in line
    assert "--config" in refusal(fed, "--config", tmp_path / "absent" / "desk.toml")
    assert "absent" in refusal(fed, env={"AGGREGATOR_TEXTS": str(tmp_path / "absent")})


def test_broken_chat_settings_stop_it_before_any_feed(fed):
    (fed.folder / "settings.json").write_text("{")
    assert "settings.json" in refusal(fed)


def without(library):
    script = f"import sys; sys.modules['{library}'] = None; from aggregator.cli import main; main()"
    return [sys.executable, "-c", script]


def test_a_missing_extra_is_explained_without_a_checkout(new_desk):
    line = refusal(new_desk, command=without("uvicorn"))
    assert "`start` extra" in line and "again with [all]" in line


def test_wrong_tables_stop_serve_but_under_start_only_themselves(fed):
    fed.file.write_text(
        '[[feed]]\ntype = "ib"\naddress = "127.0.0.1:1"\n[[feed]]\ntype = "nope"\n'
        f"{FEED}[accounts.A]\ndaily_los_limit = 500\n"
    )
    assert run("serve", "--config", fed.file).returncode == 1
    told = fed.start(command=without("ib_async")).snapshot(detail="brief").markdown
    assert 'The limits set for account "A" are not applied' in told
    assert "Source 1 (Interactive Brokers) is not running" in told and "not installed" in told
    assert "Source 2 (of an unknown kind) is not running" in told
    assert eventually(lambda: fed.snapshot().topics)["gex"].state.spot == 5321.4
    assert "again with [all]" in "".join(fed.process.stderr)


@posix_only
def test_a_terminal_gets_plain_words_and_the_log_goes_to_a_short_file(fed):
    (log := fed.folder / start.LOG_FILE).write_bytes(b"{}\n" * SHORT_BYTES)
    screen, terminal = os.openpty()
    with subprocess.Popen(
        [*COMMAND, "start", *map(str, QUIET)],
        env=os.environ | fed.env,
        stdout=terminal,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        try:
            eventually(lambda: (fed.folder / running.ADDRESS).exists() and fed.snapshot().topics)
        finally:
            process.send_signal(signal.SIGINT)
    lines = []
    with os.fdopen(screen) as stream, contextlib.suppress(OSError):  # Linux's word for its end
        lines.extend(stream)
    assert lines[0].startswith("http://127.0.0.1:")
    assert lines[3:] == [f"The log is in {log}\n", "Your desk has stopped.\n"]
    events = {json.loads(line)["event"] for line in log.read_text().splitlines()}
    assert {"aggregator.ready", "feeds.started", "aggregator.stopping"} <= events
    assert (fed.folder / "start.log.1").stat().st_size >= 3 * SHORT_BYTES


def test_it_runs_from_the_wheel_with_no_checkout(fed, tmp_path):
    wheel = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    (built,) = wheel.build(directory=str(tmp_path), versions=["standard"])
    shutil.unpack_archive(built, site := tmp_path / "site", "zip")
    assert (site / "aggregator/feeds/vendors/SnapshotExport.cs").read_bytes() == source()
    (site / "aggregator/chat/web/page/from-the-wheel.txt").write_text("yes")
    (here := tmp_path / "here").mkdir()
    fed.start(env={"PYTHONPATH": str(site)}, cwd=here)
    assert fed.request("GET", "/from-the-wheel.txt").text == "yes"
    assert "<html" in fed.request("GET", "/").text
    assert eventually(lambda: fed.snapshot().topics)["gex"].state.spot == 5321.4
