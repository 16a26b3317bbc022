"""The script runs under mono against stubs. The connector's other faults use files of our own."""

import json
import math
import os
import random
import shutil
import subprocess
import time
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path

import msgspec
import pytest

from aggregator.feeds.vendors import ninjatrader
from aggregator.feeds.vendors.connector import Surroundings, vendor_connector
from aggregator.modules import Order, Position
from aggregator.modules.account.state import EndedDay
from tests.connectors.following import running
from tests.support import ROOT, Served, eventually, require, shared_file

SCRIPT = ROOT / "aggregator" / "feeds" / "vendors" / "SnapshotExport.cs"
SOURCES = Path(__file__).parent / "ninjatrader"
SECOND = 10**6
OPEN = int(datetime(2019, 10, 1, 22, tzinfo=UTC).timestamp()) * SECOND
LOST = "the connection was lost"
SILENT = "the platform has stopped reporting, and may have crashed"


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    monkeypatch.setattr(ninjatrader, "POLL_S", 0.005)


def following(folder, **settings):
    table = {"type": "ninjatrader", "address": folder.name, **settings}
    connector = vendor_connector(table, Surroundings(folder.parent))
    connector.retry_s = (0.01, 0.01)
    return running(connector)


def state(held, topic="chart", **wanted):
    """Waits for a topic's state to have these fields."""

    def found():
        it = (reading := held.get(topic)) and reading.state
        return it and all(getattr(it, name) == wanted[name] for name in wanted) and it

    return eventually(found)


def mcs(folder, source, output, *references):
    target = "exe" if output.endswith(".exe") else "library"
    flags = ["-langversion:5", "-warnaserror", f"-target:{target}", f"-out:{output}"]
    command = ["mcs", *flags, *(f"-r:{name}" for name in references), source]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require(shutil.which("mcs") and shutil.which("mono"), "mono and its C# compiler")
    folder = tmp_path_factory.mktemp("ninjatrader")
    for step in (
        (SOURCES / "Stubs.cs", "Stubs.dll"),
        (SCRIPT, "Script.dll", "Stubs.dll"),
        (SOURCES / "Driver.cs", "Driver.exe", "Stubs.dll", "Script.dll"),
    ):
        result = mcs(folder, *step)
        assert result.returncode == 0, result.stdout + result.stderr
    return folder


@contextmanager
def platform(built, folder):
    """Gives a function that sends the driver commands."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["mono", built / "Driver.exe", folder], **pipes) as process:

        def do(*commands):
            for command in commands:
                print(command, file=process.stdin, flush=True)
                assert process.stdout.readline() == "ok\n"  # or the script logged an error

        try:
            yield do
        finally:
            process.kill()


@pytest.fixture
def ticks(tmp_path):
    path = tmp_path / "ticks.txt"
    rows = (f"20191001 22000{n} 0000000;{7600 + n}.25;7600;{7600 + n}.25;{2**n}" for n in range(6))
    path.write_text("\n".join(rows))
    return path


def test_real_ticks_give_the_reference_figures_through_the_script_and_serve(built, tmp_path):
    ticks = shared_file("recordings/nq-ticks-2019-10-02-ninjatrader.txt")
    config = tmp_path / "desk.toml"
    config.write_text('[[feed]]\ntype = "ninjatrader"\naddress = "files"\n')
    times = [line[:23] for line in ticks.read_text().splitlines()]
    cut = next(n for n in range(30_000, len(times)) if times[n] != times[n - 1])

    with platform(built, tmp_path / "files") as do, Served("--config", config) as served:

        def whole():
            snapshot = served.snapshot()
            chart = snapshot.topics.get("chart")
            return chart and (chart.state.volume or 0) >= 79_417 and snapshot

        do('account|APEX "1"', "load|a|NQ 12-19", f"play|a|{ticks}|0|{cut}", "state|a|Realtime")
        do(f"play|a|{ticks}|{cut - 500}|{len(times)}")  # live trades that history has had, too
        snapshot = eventually(whole)
        chart = snapshot.topics["chart"].state
        assert (chart.volume, chart.delta) == (79_417, -2645)
        assert (chart.vwap, chart.poc) == (7619.3362, 7612.75)
        assert (chart.symbol, chart.timeframe) == ("NQ 12-19", "5m")
        assert snapshot.topics["chart"].as_of == datetime(2019, 10, 2, 13, 59, 59, 933000, UTC)
        assert "cover only part of the session" in snapshot.markdown
        assert "gap" not in chart.note
        with served.client() as client:
            bars = client.lookup("bars", start="2019-10-02T13:30Z", end="2019-10-02T13:45Z")
        assert "volume 42,003; delta -2,109; VWAP 7,623.38" in bars.markdown
        assert not snapshot.problems
        assert snapshot.topics.keys() == {"chart", 'account/APEX "1"'}
        account = snapshot.topics['account/APEX "1"'].state
        assert (account.balance, account.currency, account.day_pnl) == (50196.6, "USD", 196.6)
        assert (account.day_trades, account.win_rate) == (1, 1)
        opened = account.trades[0].closed_at  # the driver's executions have one time
        assert account.positions == (
            Position(
                symbol="NQ 12-19",
                quantity=-2,
                avg_price=7612.5,
                unrealized_pnl=240,
                opened_at=opened,
            ),
        )
        assert account.orders == (
            Order(symbol="NQ 12-19", side="buy", quantity=2, type="stop", stop_price=7620.25),
        )
        do("prices|ConnectionLost")
        eventually(lambda: "Source failing" in served.snapshot().markdown)
    [trades] = (tmp_path / "files").glob("*.trades")
    assert trades.read_bytes().count(b"\n") == 68_105
    with following(tmp_path / "files") as held:  # a restart
        assert state(held, volume=79_417) == chart


def test_a_script_that_trades_does_not_compile_against_the_stubs(built):
    calls = ["Submit", "CreateOrder", "Change", "Cancel", "CancelAllOrders", "Flatten"]
    body = "".join(f"account.{call}();" for call in calls)
    start = "if (!IsConnected(account))"
    (built / "Trades.cs").write_text(SCRIPT.read_text().replace(start, body + start))
    errors = mcs(built, "Trades.cs", "Trades.dll", "Stubs.dll").stderr
    assert all(f"does not contain a definition for `{call}'" in errors for call in calls)
    for way_round in ("Reflection", "GetType", "typeof", "dynamic", "DllImport", "System.Net"):
        assert way_round not in SCRIPT.read_text()


def test_the_snapshot_follows_the_front_chart_its_symbol_and_its_closing(built, tmp_path, ticks):
    folder = tmp_path / "files"
    folder.mkdir()
    for name in ("1-0000000a.0.status", "1-0000000a.0.trades", "notes.txt"):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    with platform(built, folder) as do, following(folder) as held:
        do("account|Sim101", "load|a|NQ 12-19", "state|a|Realtime", "click|a")
        do(f"play|a|{ticks}|0|2")
        assert not state(held, symbol="NQ 12-19", volume=3).note
        do("load|b|ES 12-19", "state|b|Realtime", f"play|b|{ticks}|2|4", "click|b")
        assert "gap in this session" in state(held, symbol="ES 12-19", volume=12).note
        do(f"play|a|{ticks}|2|3", "click|a")
        state(held, symbol="NQ 12-19", volume=7)
        assert "not the one in front" in state(held, "chart/ES 12-19", volume=12).note
        do("load|a|YM 12-19", f"play|a|{ticks}|4|6")
        assert "being loaded" in state(held, symbol="YM 12-19", last_price=None).note
        do("state|a|Realtime")
        state(held, symbol="YM 12-19", volume=48)
        do("state|a|Terminated")
        state(held, symbol="ES 12-19", volume=12)
        assert held.keys() == {"chart", "account/Sim101"}
        do("state|b|Terminated")
        eventually(lambda: "chart" not in held)
        assert held.problems == {"account/Sim101": "the last chart that exported it was closed"}
    left = [path for path in folder.iterdir() if path.name != "notes.txt"]
    assert [path.suffix for path in left] == [".status"] * 3
    assert all(path.stat().st_size < 100 for path in left)
    assert (folder / "notes.txt").exists()


def test_connections_lost_inside_ninjatrader_are_failures(built, tmp_path, ticks):
    folder = tmp_path / "files"
    with platform(built, folder) as do, following(folder) as held:
        do("account|Sim101", "load|a|NQ 12-19", f"play|a|{ticks}|0|2", "state|a|Realtime")
        assert not state(held, volume=3).note
        do("prices|ConnectionLost")
        eventually(lambda: held.problems == {"chart": LOST})
        assert state(held, "account/Sim101").positions[0].unrealized_pnl is None
        do("prices|Connected", "broker|ConnectionLost")
        eventually(lambda: held.problems == {"account/Sim101": LOST})
        assert "data is missing" in state(held).note
        with following(folder) as restarted:
            eventually(lambda: restarted.problems == held.problems and "chart" in restarted)
            assert restarted == held
        assert state(held, "account/Sim101").positions[0].quantity == -2
        do("broker|Connected")
        eventually(lambda: not held.problems)


def test_practice_accounts_and_made_up_prices_are_simulated(built, tmp_path, ticks):
    folder = tmp_path / "files"
    with platform(built, folder) as do, following(folder) as held:
        do("account|APEX", "account|SimApex|Simulator", "account|Past|Playback")
        do("load|a|NQ 12-19", f"play|a|{ticks}|0|2", "state|a|Realtime")
        state(held, volume=3, simulated=False)
        assert not state(held, "account/APEX").simulated
        assert state(held, "account/SimApex").simulated  # though its connection is a broker's
        assert state(held, "account/Past").simulated
        do("feed|Simulator")
        state(held, volume=3, simulated=True, note=None)
        assert state(held, "account/APEX", simulated=False).positions[0].unrealized_pnl is None
        assert state(held, "account/SimApex").positions[0].unrealized_pnl == 240
        do("feed|Rithmic")
        eventually(lambda: held["account/APEX"].state.positions[0].unrealized_pnl == 240)
        do(f"play|a|{ticks}|2|3")
        assert state(held, volume=7).simulated  # it still holds the made-up trades
        do("load|a|NQ 12-19", f"play|a|{ticks}|0|2", "state|a|Realtime")
        state(held, volume=3, simulated=False)


def test_open_pnl_is_as_old_as_the_last_price(built, tmp_path, ticks):
    folder = tmp_path / "files"
    with platform(built, folder) as do, following(folder) as held:
        do("account|APEX", "load|a|NQ 12-19", "state|a|Realtime", f"play|a|{ticks}|0|2")
        state(held, "account/APEX", pnl_as_of=datetime(2019, 10, 1, 22, 0, 1, tzinfo=UTC))
        do("prices|ConnectionLost")
        state(held, "account/APEX", pnl_as_of=None, day_pnl=196.6)


@pytest.mark.parametrize(("live_from", "volume"), [(0, 63), (1, 39), (3, 39)])
def test_history_that_ends_inside_a_burst(built, tmp_path, live_from, volume):
    path, folder = tmp_path / "burst.txt", tmp_path / "files"
    rows = (f"20191001 22000{s} 0000000;7600;7599;7600;{2**n}" for n, s in enumerate("011112"))
    path.write_text("\n".join(rows))
    with platform(built, folder) as do, following(folder) as held:
        do("load|a|NQ 12-19", f"play|a|{path}|0|3", "state|a|Realtime")
        do(f"play|a|{path}|{live_from}|6")
        doubt = (
            "Trades at 18:00:01 New York, where history meets live data, may be missing:"
            f" {5 - live_from} at most."
        )
        assert state(held, volume=volume, note=doubt if live_from else None)


def test_a_price_outage_in_an_open_session_is_a_gap_in_it(built, tmp_path):
    """The script dates an outage by its own clock, when the market may be shut."""
    at, folder = datetime.now(UTC), tmp_path / "files"
    with platform(built, folder) as do, following(folder) as held:
        do("load|a|NQ 12-19", "state|a|Realtime")
        state(held, last_price=None)
        do("prices|ConnectionLost")
        eventually(lambda: "chart" in held.problems)
        do("prices|Connected")
        eventually(lambda: "chart" not in held.problems)
    [status] = folder.glob("*.status")
    beats = status.read_text().split("\n")[:-1]
    [[start, end]] = json.loads(beats[-1])["gaps"]
    assert at.timestamp() - 60 <= start / SECOND < end / SECOND <= time.time()
    run = Run(tmp_path)  # the same outage, moved to a time when the market is open
    run.write(trades(200))
    run.beat(gaps=[[OPEN + SECOND, OPEN + SECOND + end - start]])
    with following(tmp_path) as held:
        assert "gap in this session" in state(held, volume=2400).note


def test_the_script_turns_pages_and_deletes_old_status(built, tmp_path, ticks):
    folder = tmp_path / "files"
    with platform(built, folder) as do:
        do("account|Sim101", "load|a|NQ 12-19", "pages|a", f"play|a|{ticks}|0|2")
        eventually(lambda: list(folder.glob("*.1.trades")))
        do("state|a|Realtime", f"play|a|{ticks}|2|6")
        eventually(lambda: not list(folder.glob("*.0.status")))
        with following(folder) as held:
            state(held, volume=63)
            state(held, "account/Sim101", day_trades=1)


def now():
    return time.time_ns() // 1000


def account(name="A", **fields):
    figures = {"cash": 1000, "realized": 0, "gross": 0, "positions": [], "orders": []}
    source = {"provider": "X", "connection": "X", "priced_at": 0, "lost_at": 0}
    return {"name": name, "currency": "Euro", **source, **figures, **fields}


class Run:
    """Writes what the script would."""

    def __init__(self, folder, name="1-0000000a"):
        self.stem = folder / name

    def write(self, text, kind="trades", page=0):
        with Path(f"{self.stem}.{page}.{kind}").open("a") as file:
            file.write(text)

    def status(self, **record):
        self.write(json.dumps(record) + "\n", "status")

    def beat(self, **fields):
        chart = {"symbol": "NQ 12-19", "period": "Range", "period_value": 8, "hours": "ETH"}
        flags = {"is_loading": False, "has_prices": True, "provider": "X", "front_at": 0}
        rest = {"gaps": [], "history": {"end": 0, "trades": 0, "buys": 0}, "accounts": [account()]}
        self.status(**{"type": "beat", "version": 1, "at": now()} | chart | flags | rest | fields)


def trades(count, start=0, side=1):
    return "".join(f"{OPEN + n * SECOND};7600.25;12;{side}\n" for n in range(start, start + count))


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path)


def test_torn_lines_and_pages_change_no_figure(run, tmp_path, monkeypatch):
    monkeypatch.setattr(ninjatrader, "READ_BYTES", 1000)
    chance = random.Random(3)
    run.beat()
    with following(tmp_path) as held:
        for page in range(3):
            text, written = trades(200, 200 * page), 0
            for cut in [*sorted(chance.sample(range(40, len(text)), 3)), len(text)]:
                run.write(text[written:cut], page=page)
                written = cut
                state(held, volume=12 * (200 * page + text.count("\n", 0, cut)))
        chart = state(held, volume=7200, delta=7200, timeframe="1m", note=None)
        assert not held.problems
    with following(tmp_path) as held:
        assert state(held, volume=7200) == chart
        assert {each.volume for each in held.sent if hasattr(each, "vwap")} == {None, 7200}
        Path(f"{run.stem}.2.trades").write_text("")
        state(held, volume=4800)


@pytest.mark.parametrize("age_s", [11, -60])
def test_old_files_never_pass_for_live(run, tmp_path, age_s):
    run.write(trades(1))
    run.beat(at=now() - age_s * SECOND, front_at=now())
    with following(tmp_path) as held:
        eventually(lambda: list(held.problems.values()) == [SILENT] * 2)
        assert not held.sent
        Run(tmp_path, "2-0000000b").beat(symbol="ES 12-19")
        state(held, symbol="ES 12-19", last_price=None)
        assert not held.problems


def test_a_quiet_market_is_no_failure_and_a_stopped_heartbeat_is(run, tmp_path, monkeypatch):
    run.write(trades(1))
    run.beat()
    with following(tmp_path) as held:
        state(held, volume=12)
        run.beat(at=(at := now()))
        eventually(lambda: held["account/A"].as_of.timestamp() == at / SECOND)
        assert held["chart"].as_of.timestamp() == OPEN / SECOND
        assert not held.problems
        before = dict(held)
        monkeypatch.setattr(ninjatrader, "SILENT_S", 0)
        eventually(lambda: held.problems == {"chart": SILENT, "account/A": SILENT})
        assert held == before
        monkeypatch.setattr(ninjatrader, "SILENT_S", 10)
        eventually(lambda: not held.problems)


@pytest.mark.parametrize(
    ("text", "kind", "failing"),
    [
        ("1;null;1;1\n", "trades", {"chart"}),
        ("1;nan;1;1\n", "trades", {"chart"}),
        ('{"type":"beat","version":1}\n', "status", {"chart", "account/A"}),
        ("x" * 2000, "status", {"chart", "account/A"}),
    ],
    ids=["no price", "nan", "another version", "no end of line"],
)
def test_a_line_that_cannot_be_read_is_a_failure(run, tmp_path, monkeypatch, text, kind, failing):
    monkeypatch.setattr(ninjatrader, "READ_BYTES", 1000)
    run.write(trades(1))
    run.beat()
    with following(tmp_path) as held:
        state(held, volume=12)
        run.write(text, kind)
        eventually(lambda: held.problems.keys() == failing)
        assert state(held).volume == 12


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"gaps": [[OPEN + SECOND, OPEN + 9 * SECOND]]}, "gap in this session"),
        ({"hours": "CME US Index Futures RTH"}, "gap in this session"),
        ({"history": {"end": OPEN + 99 * SECOND, "trades": 100, "buys": 0}}, "leaves out 50%"),
        ({"provider": "Playback"}, "playing back a past market"),
        ({"period": "Renko"}, "no Tick Replay on Renko"),
        ({"period": "LineBreak"}, "no Tick Replay on Renko and Line Break"),
    ],
)
def test_the_chart_says_what_it_lacks(run, tmp_path, fields, said):
    run.write(trades(200, side=-1))
    run.beat(**fields)
    with following(tmp_path) as held:
        assert said in state(held, volume=2400).note


@pytest.mark.parametrize(
    ("quantities", "stated", "pnl", "count", "said"),
    [
        ([], {}, 0, 0, ""),
        ([], {"realized": 200, "gross": 200}, None, None, "+200.00"),
        ([1, -1], {"realized": 200}, 200, 1, "gross"),
        ([1, -1], {"realized": 196}, 196, 1, "after 4.00 of costs"),
        ([1, -1], {"realized": 191, "gross": 200}, 191, 1, "after 9.00 of costs"),
        ([1, -1], {"realized": 0, "gross": 200}, None, None, "do not add up"),
        ([1, -1], {"realized": None}, None, None, "do not add up"),
        ([-1], {}, None, None, "carried over"),
    ],
)
def test_the_day_is_held_against_ninjatraders_own(
    run, tmp_path, quantities, stated, pnl, count, said
):
    at, common = now(), {"symbol": "XYZ 12-19", "commission": 2, "point_value": 20}
    fills = [
        {"id": f"e{n}", "at": at, "quantity": quantity, "price": 100 + 10 * n, **common}
        for n, quantity in enumerate(quantities)
    ]
    earlier = {"id": "old", "at": OPEN, "quantity": 5, "price": 1, **common}
    run.status(type="executions", account="A", executions=[earlier, *fills, *fills])
    run.beat(at=at, accounts=[account(**stated)])
    with following(tmp_path) as held:
        shown = state(held, "account/A", currency="EUR", positions=())
    assert (shown.day_pnl, shown.day_trades) == (pnl, count)
    assert said in shown.note


def test_playback_is_simulated_from_the_start(run, tmp_path):
    run.beat(provider="Playback", is_loading=True, accounts=[account(connection="Playback")])
    with following(tmp_path) as held:
        assert state(held, last_price=None).simulated
        assert state(held, "account/A").simulated


def test_an_indicator_of_another_version_is_refused(run, tmp_path):
    run.beat(version=2, accounts=[account("Sim101"), account("SimApex")])
    with following(tmp_path) as held:
        eventually(lambda: any("SnapshotExport.cs" in it for it in held.problems.values()))
    assert held.sent == []


def test_a_position_was_opened_by_the_last_execution_from_flat(run, tmp_path):
    common = {"price": 1, "commission": 0, "point_value": 20}
    deals = [("NQ", -1), ("NQ", 1), ("ES", 1), ("NQ", 1)]  # the first closes an older position
    fills = [
        {"id": f"e{n}", "at": OPEN + n * SECOND, "symbol": symbol, "quantity": quantity, **common}
        for n, (symbol, quantity) in enumerate(deals)
    ]
    run.status(type="executions", account="A", executions=[*fills, fills[-1]])
    run.beat(accounts=[account(positions=[{"symbol": it, "quantity": 2} for it in ("NQ", "ES")])])
    with following(tmp_path) as held:
        nq, es = state(held, "account/A").positions
    assert (nq.opened_at.timestamp(), es.opened_at) == (OPEN / SECOND + 1, None)


def test_each_account_is_as_fresh_and_as_known_as_its_broker_makes_it(run, tmp_path):
    order = {"symbol": "NQ", "action": "SellShort", "type": "Limit", "unfilled": 1, "limit": 7}
    orders = [order | {"state": it, "stop": 0} for it in ("Initialized", "TriggerPending")]
    run.beat(accounts=[account(cash=0, orders=orders), account("B", lost_at=OPEN), account("D")])
    with following(tmp_path, accounts=["A", "B", "C"]) as held:
        assert "no connected account" in state(held, "account/C", positions=None).note
        shown = state(held, "account/A", balance=None)
        assert shown.orders == (Order(symbol="NQ", side="sell", quantity=1, type="limit", price=7),)
        assert "in doubt: 1" in shown.note
        state(held, "account/B")
        assert list(held.problems) == ["account/B"]
        assert held["account/B"].as_of.timestamp() == OPEN / SECOND
        assert "account/D" not in held


def test_a_trade_stamped_an_hour_ahead_is_left_out_and_fails_nothing(run, tmp_path):
    run.write(trades(3) + f"{now() + 3600 * SECOND};9000;5;1\n")
    run.beat()
    with following(tmp_path) as held:
        assert "last price may be old" in state(held, volume=36, last_price=7600.25).note
        run.write(f"{OPEN + 9 * SECOND};7601;1;1\n")
        note = state(held, volume=37, last_price=7601, session_high=7601).note
        assert note == "Trades stamped in the future are left out: 1."
        assert "account/A" in held and not held.problems


def test_it_is_still_left_out_when_the_file_is_read_after_that_hour(run, tmp_path):
    run.write(trades(3) + trades(2, start=3600) + trades(200, start=3))
    run.beat()
    with following(tmp_path) as held:
        state(held, volume=203 * 12, note="Trades stamped in the future are left out: 2.")


def test_the_script_takes_no_trade_stamped_ahead_for_the_end_of_history(built, tmp_path, ticks):
    ahead, folder = datetime.fromtimestamp(time.time() + 3600, UTC), tmp_path / "files"
    (early := tmp_path / "early.txt").write_text(f"{ahead:%Y%m%d %H%M%S} 0000000;9000;1;9000;64")
    with platform(built, folder) as do, following(folder) as held:
        do("load|a|NQ 12-19", f"play|a|{ticks}|0|2", f"play|a|{early}|0|1", "state|a|Realtime")
        do(f"play|a|{ticks}|2|6")
        state(held, volume=63, note="Trades stamped in the future are left out: 1.")


def test_a_chart_that_cannot_be_read_fails_no_account(run, tmp_path, monkeypatch):
    monkeypatch.setattr(ninjatrader, "READ_BYTES", 1000)
    run.write("x" * 2000)
    run.beat()
    with following(tmp_path) as held:
        eventually(lambda: held.problems)
        run.beat(accounts=[account(cash=7)])
        state(held, "account/A", balance=7)
    assert "account/A" not in held.problems
    assert held["chart"].state.last_price is None


def test_an_account_that_cannot_be_worked_out_fails_no_other(run, tmp_path):
    run.write(trades(1))
    run.beat(accounts=[account(), account("B")])
    with following(tmp_path) as held:
        last = eventually(lambda: held.get("account/B"))
        fill = {"id": "e", "at": now(), "symbol": "XYZ", "quantity": 1, "price": 1, "commission": 0}
        run.status(type="executions", account="B", executions=[fill | {"point_value": 0}])
        run.beat(accounts=[account(cash=7), account("B", lost_at=now() + 3600 * SECOND)])
        state(held, "account/A", balance=7)
        eventually(lambda: list(held.problems) == ["account/B"])
        assert held["account/B"] == last


def test_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path / "local"))
    connector = vendor_connector({"type": "ninjatrader"}, Surroundings(tmp_path))
    assert connector.folder == tmp_path / "local" / "snapshot-aggregator" / "ninjatrader"
    with running(connector) as held:
        eventually(lambda: list(held.problems.values()) == ["the file is missing"] * 2)
    for bad in ({"timeframe": "1d"}, {"accounts": []}, {"session": "day"}, {"address": ""}):
        with pytest.raises(msgspec.ValidationError):
            vendor_connector({"type": "ninjatrader", **bad}, Surroundings(tmp_path))


def test_an_indicator_that_names_no_connection_leaves_practice_in_doubt(run, tmp_path):
    stated = [account("Sim101"), account("SimApex")]
    for each in stated:
        del each["connection"], each["priced_at"]
    run.beat(accounts=stated)
    with following(tmp_path) as held:
        assert state(held, "account/Sim101").simulated
        assert "whether this is a practice account" in state(held, "account/SimApex").note


def at_hour(hour):
    """Of New York's 2 October 2019. The day turns at 18."""
    return OPEN + int((hour + 6) * 3600) * SECOND


def executed(*deals):
    """Each is an hour, a quantity and a price."""
    common = {"symbol": "NQ 12-19", "commission": 2, "point_value": 20}
    return [
        {"id": f"e{hour}", "at": at_hour(hour), "quantity": quantity, "price": price, **common}
        for hour, quantity, price in deals
    ]


@pytest.fixture
def report(run, monkeypatch):
    """Writes account A as it is at an hour."""
    monkeypatch.setattr(ninjatrader, "SILENT_S", math.inf)

    def write(hour, executions, **stated):
        run.status(type="executions", account="A", executions=executions)
        run.beat(at=at_hour(hour), accounts=[account(**stated)])

    return write


A_DAY = executed((10, 1, 7600), (11, -1, 7610))
THE_2ND, THE_3RD = date(2019, 10, 2), date(2019, 10, 3)


def test_the_ended_days_trades_are_in_a_table_that_claims_no_total(report, tmp_path):
    report(19, A_DAY)
    with following(tmp_path) as held:
        (day,) = eventually(lambda: held.tables.get("account_history/A")).days
    assert (day.trading_day, day.pnl, [it.pnl for it in day.trades]) == (THE_2ND, None, [196])


def test_the_day_that_ended_stays_until_there_is_a_trade(report, tmp_path):
    report(17.1, A_DAY, realized=191, gross=200)
    with following(tmp_path) as held:
        state(held, "account/A", day_pnl=191, ended_day=None, carried=())
        report(19, [])
        ended = EndedDay(trading_day=THE_2ND, pnl=191, trades=1, win_rate=1)
        state(held, "account/A", trading_day=THE_3RD, day_pnl=0, trades=(), ended_day=ended)
        report(21, executed((20, 1, 7600)), positions=[{"symbol": "NQ 12-19", "quantity": 1}])
        state(held, "account/A", trading_day=THE_3RD, ended_day=None)


def test_a_day_that_was_not_seen_to_its_end_is_not_kept(report, tmp_path):
    report(12, A_DAY, realized=196)
    with following(tmp_path) as held:
        state(held, "account/A", day_pnl=196)
        report(19, [])
        assert state(held, "account/A", trading_day=THE_3RD).ended_day is None


@pytest.mark.parametrize(
    ("executions", "stated", "ended", "today"),
    [
        (A_DAY, {}, 196, 0),
        (A_DAY, {"realized": 191, "gross": 200}, 191, 0),
        (A_DAY, {"realized": -50, "gross": -40}, None, None),
        (A_DAY[1:], {}, None, 0),
    ],
    ids=["reset", "not reset", "contradicted", "its entry is not listed"],
)
def test_an_evening_start_has_the_ended_day(report, tmp_path, executions, stated, ended, today):
    report(19, executions, **stated)
    with following(tmp_path) as held:
        shown = state(held, "account/A")
    assert (shown.ended_day and shown.ended_day.pnl, shown.day_pnl) == (ended, today)


def test_what_was_carried_into_the_day(report, tmp_path):
    es = {"symbol": "ES 12-19", "quantity": -1, "avg_price": 2900, "unrealized_pnl": 5}
    executions = executed((10, 1, 7600), (11, 1, 7610), (20, -2, 7615))
    report(21, executions, realized=398, positions=[es])
    with following(tmp_path) as held:
        carried = state(held, "account/A", day_pnl=398).carried
        assert [(it.quantity, it.avg_price) for it in carried] == [(2, 7605), (-1, 2900)]
        report(22, executions[2:], realized=398, positions=[es])
        state(held, "account/A", day_pnl=None, carried=None)


def test_an_order_if_touched_is_no_stop_and_one_being_changed_is_marked(run, tmp_path):
    order = {"symbol": "NQ", "action": "Sell", "unfilled": 1, "limit": 0, "stop": 7}
    kinds = ("MIT", "Working"), ("StopMarket", "ChangeSubmitted"), ("StopMarket", "CancelPending")
    run.beat(accounts=[account(orders=[order | {"type": a, "state": b} for a, b in kinds])])
    with following(tmp_path) as held:
        orders = state(held, "account/A").orders
    assert [(it.type, it.stop_price, it.is_changing) for it in orders] == [
        ("other", 7, None),
        ("stop", 7, True),
        ("stop", 7, True),
    ]


def test_an_nq_position_is_valued_while_es_is_in_front(tmp_path, run):
    (config := tmp_path / "desk.toml").write_text('[[feed]]\ntype = "ninjatrader"\naddress = "."\n')
    es, position = Run(tmp_path, "2-0000000b"), {"symbol": "NQ 12-45", "quantity": 2}
    accounts = [account(currency="UsDollar", positions=[position | {"avg_price": 7600}])]
    with Served("--config", config) as served:

        def valued():
            for each, symbol, price, front_at in ((run, "NQ", 7610, 1), (es, "ES", 2900, 2)):
                each.write(f"{now()};{price};1;1\n")
                each.beat(symbol=f"{symbol} 12-45", front_at=front_at, accounts=accounts)
            snapshot = served.snapshot()
            return "P&L +400.00" in snapshot.markdown and "2,900" in snapshot.markdown and snapshot

        snapshot = eventually(valued)
    assert snapshot.topics.keys() == {"chart", "chart/NQ 12-45", "account/A"}
    assert snapshot.markdown.index("Chart of ES") < snapshot.markdown.index("Chart of NQ")


@pytest.mark.parametrize(("settings", "front"), [({}, "chart"), ({"key": "nt"}, "chart/nt")])
def test_each_different_chart_has_a_topic_until_it_is_closed(tmp_path, settings, front):
    runs = [Run(tmp_path, f"{n}-0000000a") for n in range(4)]
    for n, (symbol, minutes) in enumerate([("NQ", 1), ("NQ", 5), ("ES", 5), ("ES", 5)]):
        runs[n].write(trades(n + 1))
        runs[n].beat(symbol=symbol, period="Minute", period_value=minutes, front_at=n)

    def volumes():
        found = {it: reading.state for it, reading in held.copy().items() if "chart" in it}
        return {topic.removeprefix(front): chart.volume for topic, chart in found.items()}

    with following(tmp_path, **settings) as held:
        eventually(lambda: volumes() == {"": 48, "/NQ 5m": 24, "/NQ 1m": 12})
        runs[0].write("1;null;1;1\n")
        eventually(lambda: list(held.problems) == [f"{front}/NQ 1m"])
        runs[0].status(type="closed", at=now())
        runs[3].status(type="closed", at=now())
        eventually(lambda: volumes() == {"": 36, "/NQ": 24} and not held.problems)


def test_beside_another_chart_feed_the_front_chart_goes_by_its_symbol(tmp_path, run):
    (tmp_path / "cl.json").write_text('{"symbol": "CL"}')
    feeds = 'type = "ninjatrader"\naddress = "."', 'module = "chart"\nsource = "cl.json"'
    (config := tmp_path / "desk.toml").write_text("".join(f"[[feed]]\n{it}\n" for it in feeds))
    with Served("--config", config) as served:

        def topics():
            run.beat(symbol="NQ 12-45")
            return served.snapshot().topics.keys()

        eventually(lambda: {"chart/NQ 12-45", "chart/CL"} <= topics())
        assert "not the one in front" not in served.snapshot().markdown
