import asyncio
import os
import socket
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from aggregator.desk.settings import load
from aggregator.desk.trial import try_source
from aggregator.feeds.run.errors import Fault
from tests.connectors import topstepx_server
from tests.connectors.test_ninjatrader import SECOND, Run, now
from tests.desk.conftest import is_alive
from tests.support import ROOT, Served, eventually, eventually_async

FILLS = "time,account,symbol,side,quantity,price\n{},APEX-7,ESZ5,buy,1,5000\n"
BARS = "time,open,high,low,close,volume\n{},5000,5002,4999,5001,10\n"


def desk(folder, text, **files):
    for name, content in files.items():
        (folder / f"{name}.csv").write_text(content)
    (file := folder / "desk.toml").write_text(text)
    return load(file, remember=False)


def of_file(module, more=""):
    return f'[[feed]]\nmodule = "{module}"\nsource = "data.csv"\n{more}\n'


@contextmanager
def web_server(answer):
    """`answer` takes the path that was asked for. Gives the address, and those paths."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body := answer(self.path).encode())))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


async def test_it_shows_only_the_sources_own_section_with_its_limits_and_stores_nothing(tmp_path):
    tables = "[accounts.APEX-7]\ndaily_loss_limit = 1234\n[accounts.ELSEWHERE]\nsimulated = true\n"
    at = datetime.now(UTC).isoformat()
    fills = FILLS.format(at) + f"{at},APEX-8,ESZ5,buy,1,5000\n"
    trial = await try_source(desk(tmp_path, tables + of_file("account"), data=fills))
    assert (trial.problem, trial.fault) == ("", None)
    assert "APEX-7" in trial.markdown
    assert "1,234" in trial.markdown
    assert "## Chart" not in trial.markdown
    assert "ELSEWHERE" not in repr(trial)
    assert not list(Path(os.environ["AGGREGATOR_DATA_DIR"]).iterdir())


async def test_a_trailing_floor_is_where_the_desk_has_followed_it_to(tmp_path):
    rule = '[accounts.A]\ndrawdown = 2000\ndrawdown_floor = 48000\ndrawdown_trails = "intraday"\n'
    state = '{{"name": "A", "balance": {}, "positions": []}}'
    desk(tmp_path, rule + of_file("account"), data=state.format(52_345))
    floors = Path(os.environ["AGGREGATOR_DATA_DIR"], "floors")
    with Served("--config", tmp_path / "desk.toml"):
        eventually(lambda: list(floors.glob("*.json")))
    trial = await try_source(desk(tmp_path, rule + of_file("account"), data=state.format(51_000)))
    assert "50,345" in trial.markdown


async def test_old_data_has_its_true_age_in_the_desks_zone(tmp_path):
    text = 'tz = "Asia/Tokyo"\n' + of_file("chart", 'symbol = "ES"')
    trial = await try_source(desk(tmp_path, text, data=BARS.format("2025-10-15T14:00:00Z")))
    assert "STALE" in trial.markdown
    assert "JST" in trial.markdown
    assert trial.is_stale
    assert abs(trial.as_of - datetime(2025, 10, 15, 14, tzinfo=UTC)) < timedelta(days=1)


NEWS = (
    "<rss><channel><item><title>A</title><pubDate>2025-10-15 14:00</pubDate></item></channel></rss>"
)
CBOE = (ROOT / "tests/cases/cboe-unquoted-date.csv").read_text("utf-8")
ZONE, ORDER = 'source_tz = "UTC"', 'date_order = "dmy"'


@pytest.mark.parametrize(
    ("module", "given", "content", "mend"),
    [
        ("account", "", FILLS.format("2025-10-15 14:00:00"), ZONE),
        ("account", ZONE, FILLS.format("03/04/2025 14:00:00"), ORDER),
        ("chart", "", BARS.format("2025-10-15T14:00:00Z"), 'symbol = "ES"'),
        ("chart", 'symbol = "ES"', BARS.format("2025-10-15 14:00:00"), ZONE),
        ("news", "", NEWS, ZONE),
        ("gex", "", CBOE.replace("12 June 2023,", "12/06/2023"), ORDER),
    ],
    ids=range(6),
)
async def test_it_names_the_setting_that_mends_a_file(tmp_path, module, given, content, mend):
    trial = await try_source(desk(tmp_path, of_file(module, given), data=content))
    assert (trial.fault, trial.setting) == (Fault.NEEDS_SETTING, mend.split()[0])
    assert f" {trial.setting} " in trial.problem.partition("data.csv")[2]
    assert " --" not in trial.problem
    assert trial.reason in trial.markdown.replace("\\", "")
    assert "data.csv" not in trial.reason
    mended = await try_source(desk(tmp_path, of_file(module, f"{given}\n{mend}")))
    assert (mended.problem, bool(mended.as_of)) == ("", True)


async def test_a_server_that_quotes_the_query_does_not_get_it_into_the_problem(tmp_path):
    with web_server(lambda path: BARS.format(path)) as (address, asked):
        text = f'[[feed]]\nmodule = "chart"\nsymbol = "ES"\nsource = "{address}/?k=HUSH"\n'
        trial = await try_source(desk(tmp_path, text))
    assert asked == ["/?k=HUSH"]
    assert trial.problem
    assert "HUSH" not in repr(trial)


@pytest.mark.parametrize(
    ("state", "fault"),
    [("absent", Fault.MISSING), ("empty", Fault.MISSING), ("dead", Fault.STOPPED)],
)
async def test_a_ninjatrader_that_does_not_run_is_not_waited_for(tmp_path, state, fault):
    if state != "absent":
        (tmp_path / "nt").mkdir()
    if state == "dead":
        Run(tmp_path / "nt").beat(at=now() - 60 * SECOND)
    trial = await try_source(desk(tmp_path, '[[feed]]\ntype = "ninjatrader"\naddress = "nt"\n'))
    assert (trial.fault, trial.as_of) == (fault, None)
    assert fault.value in trial.markdown


async def test_typed_keys_reach_only_the_child_and_a_variable_wins(tmp_path, monkeypatch):
    with topstepx_server.Gateway() as gateway:
        gateway.account()
        settings = desk(tmp_path, f'[[feed]]\ntype = "topstepx"\naddress = "{gateway.address}"\n')
        keys = {"TOPSTEPX_USERNAME": topstepx_server.USER, "TOPSTEPX_API_KEY": topstepx_server.KEY}
        assert "50KTC-1" in (await try_source(settings, keys)).markdown
        assert not keys.keys() & os.environ.keys()
        monkeypatch.setenv("TOPSTEPX_API_KEY", "another")
        trial = await try_source(settings, keys)
        assert trial.fault is Fault.LOGIN_REFUSED
        assert len(gateway.times(topstepx_server.LOGIN)) == 2
        assert topstepx_server.USER not in repr(trial)


@pytest.fixture
def silent(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/"
        yield server, desk(tmp_path, f'[[feed]]\nmodule="news"\nsource="{url}"\ntimeout_s=900\n')


async def test_a_source_that_never_answers_runs_out_of_time(silent):
    assert (await try_source(silent[1], patience_s=1)).fault is Fault.TIMEOUT


async def test_cancelling_ends_the_child(silent):
    server, settings = silent
    others = psutil.Process().children()
    trying = asyncio.create_task(try_source(settings))
    connection, _ = await asyncio.get_running_loop().sock_accept(server)
    with connection:  # which tells nothing, since Wine may keep a killed program's end open
        (child,) = (it for it in psutil.Process().children() if it not in others)
        assert is_alive(child)
        trying.cancel()
        await eventually_async(lambda: not is_alive(child))
