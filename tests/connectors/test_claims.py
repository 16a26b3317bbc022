"""A platform and an export, or two exports, that hold the same account."""

import itertools
import json
import math
import time
from datetime import UTC, date, datetime

import msgspec
import pytest

from aggregator import check_figures, render
from aggregator.core.outgoing import checked
from aggregator.desk.settings import load
from aggregator.desk.topics import topics_by_feed
from aggregator.feeds.run.later_reports import checked_against
from aggregator.feeds.run.runner import following
from aggregator.feeds.vendors import ninjatrader
from aggregator.markets.hours import trading_day
from aggregator.modules import Account, Order, Position, RoundTrip
from tests.connectors.following import MODULES, Held
from tests.connectors.test_files import write
from tests.connectors.test_ninjatrader import Run, account
from tests.feeds.files import FILLS
from tests.support import Served, eventually

pytestmark = pytest.mark.usefixtures("log")

FILE = '[[feed]]\nmodule = "account"\nsource = "{}"\n'.format
PLATFORM = '[[feed]]\ntype = "ninjatrader"\naddress = "nt"\n'
SHORT = account(positions=[{"symbol": "NQ 12-19", "quantity": -2}])


@pytest.fixture
def saved(tmp_path, monkeypatch):
    monkeypatch.setattr(ninjatrader, "SILENT_S", math.inf)
    (tmp_path / "nt").mkdir()
    write(tmp_path / "fills.csv", FILLS + "2026-03-02T14:32:00Z,B,MNQH6,Buy,1,20000,1\n")

    def save(text):
        write(tmp_path / "desk.toml", text)
        return load(tmp_path / "desk.toml")

    return save


def source_of(held, topic="account/A"):
    reading = held.get(topic)
    return reading and ("file" if reading.state.read_from else "platform")


@pytest.mark.parametrize("is_open_first", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_a_platform_outranks_a_file_in_any_order(saved, tmp_path, is_open_first, order):
    held, run = Held(), Run(tmp_path / "nt")
    settings = saved("".join([PLATFORM, FILE("fills.csv")][::order]))
    if is_open_first:
        run.beat(accounts=[SHORT])
    with following(settings.connectors(MODULES), MODULES, held.send) as feeds:
        if not is_open_first:
            eventually(lambda: source_of(held) == "file")
            run.beat(accounts=[SHORT])
        eventually(lambda: source_of(held) == "platform" and "account/B" in held)
        eventually(lambda: "chart" in held and not held.problems)
        assert held["account/A"].state.positions[0].quantity == -2
        assert eventually(lambda: held.tables.get("account_history/A/fills")).stands_alone
        eventually(lambda: topics_by_feed(settings, yielded=True) == [[], ["account/A"]][::order])

        run.beat(accounts=[account("C")])
        eventually(lambda: source_of(held) == "file")
        eventually(lambda: not held.tables["account_history/A/fills"])
        run.beat(accounts=[SHORT])
        eventually(lambda: source_of(held) == "platform")

        run.beat(accounts=[])
        eventually(lambda: "account/A" in held.problems)
        write(tmp_path / "fills.csv", FILLS, time.time())
        eventually(lambda: "account/B" not in held)
        assert (source_of(held), "account/A" in held.problems) == ("platform", True)

        write(tmp_path / "fills.csv", FILLS + "\n", time.time() + 1)
        eventually(lambda: "a newer report of this account" in str(held.problems["account/A"]))

        feeds.apply(saved(FILE("fills.csv")).connectors(MODULES), None)
        eventually(lambda: source_of(held) == "file" and not held.problems)


def test_a_closed_platform_keeps_its_account_across_a_restart(saved, tmp_path):
    run, settings = Run(tmp_path / "nt"), saved(FILE("fills.csv") + PLATFORM)
    run.beat(accounts=[SHORT])
    with following(settings.connectors(MODULES), MODULES, Held().send):
        eventually(lambda: "account/A" in topics_by_feed(settings)[1])
    run.beat(accounts=[])
    with following(settings.connectors(MODULES), MODULES, (held := Held()).send):
        eventually(lambda: "account/B" in held and "account/A" in held.problems)
        eventually(lambda: held.tables.get("account_history/A/fills"))
        assert {it.name for it in held.sent if hasattr(it, "name")} == {"B"}


@pytest.mark.parametrize("names", list(itertools.permutations("abc")))
def test_the_newest_file_holds_an_account_and_else_the_first(saved, tmp_path, log, names):
    for name, at in zip("abc", (1e9, 1.1e9, 1.1e9), strict=True):
        write(tmp_path / f"{name}.json", json.dumps({"name": "A", "note": name}), at)
    settings, held = saved("".join(FILE(f"{it}.json") for it in names)), Held()
    with following(settings.connectors(MODULES), MODULES, held.send):
        eventually(lambda: sum(map(len, topics_by_feed(settings, yielded=True))) == 2)
        assert held["account/A"].state.note == next(it for it in names if it != "a")
        assert log("feed.yielded")
        assert not held.problems


EXECUTIONS = (
    "Instrument,Action,Quantity,Price,Time,ID,E/X,Position,Account\n"
    "NQ 12-19,Buy,2,7600,2019-10-02T13:30:00Z,a,Entry,2 L,A\n"
)
PARTIAL_EXIT = "NQ 12-19,Sell,1,7610,2019-10-02T13:31:00Z,b,Exit,1 L,A\n"
EXIT = "NQ 12-19,Sell,2,7610,2019-10-02T13:31:00Z,b,Exit,-,A\n"
ENTRY = "NQ 12-19,Buy,2,7605,2019-10-02T13:32:00Z,c,Entry,2 L,A\n"
CLOSED_TRADES = (
    "Instrument,Account,Market pos.,Qty,Entry price,Exit price,Entry time,Exit time,Profit\n"
    "NQ 12-19,A,Long,1,7600,7610,2019-10-02T13:30:00Z,2019-10-02T13:31:00Z,200\n"
)
LONG = account(positions=[{"symbol": "NQ DEC19", "quantity": 2, "avg_price": 7600}])


def sizes(held):
    positions = held["account/A"].state.positions
    return positions and [it.quantity for it in positions]


@pytest.mark.parametrize(
    ("stated", "export", "left", "words"),
    [
        (LONG, EXECUTIONS + PARTIAL_EXIT, None, "differs, and shows long 1 NQ 12-19."),
        (LONG, EXECUTIONS + EXIT, None, "differs, and shows no position."),
        (LONG, EXECUTIONS + EXIT + ENTRY, None, "differs, and shows long 2 NQ 12-19."),
        (LONG, CLOSED_TRADES, None, "does not give them."),
        (account(), EXECUTIONS, None, "differs, and shows long 2 NQ 12-19."),
        (LONG, EXECUTIONS, [2], ""),
        (account(), CLOSED_TRADES, (), ""),
    ],
    ids=["partial", "closed", "again", "closed trades", "opened", "same", "flat"],
)
def test_a_failing_platforms_positions_need_a_newer_export_to_agree(
    saved, tmp_path, stated, export, left, words
):
    held, run, file = Held(), Run(tmp_path / "nt"), tmp_path / "fills.csv"
    write(file, export, time.time() - 60)
    run.beat(accounts=[stated])
    with following(saved(PLATFORM + FILE("fills.csv")).connectors(MODULES), MODULES, held.send):
        eventually(lambda: held.tables.get("account_history/A/fills"))
        last = held["account/A"]
        run.beat(accounts=[])
        eventually(lambda: "account/A" in held.problems)
        assert held["account/A"] == last  # an older export changes nothing

        write(file, export + "\n", time.time() + 1)
        eventually(lambda: "a newer report" in held.problems["account/A"])
        now = held["account/A"]
        balance = None if "differs" in words else 1000
        assert (sizes(held), now.as_of, now.state.balance) == (left, last.as_of, balance)
        assert words in now.state.note and (now.state.orders is None) == (left is None)

        write(file, FILLS.replace(",A,", ",B,"), time.time() + 2)
        eventually(lambda: "account/B" in held)
        assert sizes(held) == left

        run.beat(accounts=[LONG])
        eventually(lambda: sizes(held) == [2] and "account/A" not in held.problems)


def at(hour):
    return datetime(2026, 3, 3, hour, tzinfo=UTC)


def report(hour, **fields):
    state = Account(**{"name": "A", "trading_day": date(2026, 3, 3), "positions": ()} | fields)
    return checked(MODULES["account"], state, "A", at(hour), at(hour))


def trip(hour, pnl):
    return RoundTrip(symbol="ES", quantity=1, closed_at=at(hour), pnl=pnl)


def export(*trades, **fields):
    return report(18, day_pnl=sum(it.pnl for it in trades), trades=trades, **fields)


def told(last, later, is_offered=True):
    message = checked_against(last, later, is_offered=is_offered)
    return msgspec.json.decode(message.encoded, type=Account), message.as_of


WIN = trip(13, 200)
LIMITS = {"daily_loss_limit": 1000, "drawdown_floor": 48_000}
LAST = report(14, day_pnl=200, trades=(WIN,), balance=50_000, orders=(), **LIMITS)


@pytest.mark.parametrize(
    ("later", "words"),
    [
        (export(WIN, trip(15, -1700)), "loss limit is REACHED; room left -500.00."),
        (export(WIN, trip(15, -1700), positions=None), "room left -500.00 on closed trades alone"),
        (export(WIN, trip(15, -1700), trip(16, 1500)), "PASSED earlier today, at 10:00 EST"),
        (export(WIN, trip(15, -1100)), "a quarter of its allowance left; room left 100.00."),
        (export(WIN, trip(15, -100), balance=47_900), "floor is REACHED; room left -100.00."),
        (export(WIN, trip(15, -100)), None),
    ],
    ids=["reached", "closed trades", "recovered", "near", "floor", "far"],
)
def test_limits_are_judged_by_an_export_with_a_trade_since(later, words):
    held, as_of = told(LAST, later)
    items = [it.text for it in render([held], at(18)).attention]
    assert [words in it for it in items] == ([True] if words else [])
    assert (as_of, held.orders) == (at(18), None)
    assert held.balance in (None, 47_900)


def test_an_export_with_no_trade_since_changes_nothing():
    assert told(LAST, export(WIN)) == (msgspec.json.decode(LAST.encoded, type=Account), at(14))


def test_a_platforms_open_pnl_and_stop_are_not_dated_by_a_later_export():
    long = Position(symbol="NQ", quantity=1, avg_price=21_000)
    stop = Order(symbol="NQ", side="sell", quantity=1, type="stop", stop_price=20_990)
    valued = msgspec.structs.replace(long, unrealized_pnl=500)
    last = report(14, positions=(valued,), orders=(stop,), simulated=True)
    held, _ = told(last, export(trip(15, -100), positions=(long,), daily_loss_limit=800))
    assert (held.positions, held.orders, held.day_pnl) == ((long,), None, -100)
    assert (held.simulated, held.daily_loss_limit) == (True, 800)


@pytest.mark.parametrize(
    ("later", "is_offered"),
    [
        (export(trip(15, -1500)), True),
        (export(WIN, trip(15, -1700)), False),
        (export(WIN, trip(15, -1700), trading_day=date(2026, 3, 2)), True),
    ],
    ids=["part of the day", "gone", "another day"],
)
def test_a_trade_since_otherwise_makes_an_accounts_money_unknown(later, is_offered):
    held, as_of = told(LAST, later, is_offered)
    assert (held.day_pnl, held.balance, held.positions, as_of) == (None, None, (), at(14))
    snapshot = render([held], at(18))
    assert "room left unknown" in snapshot.markdown and "may have traded" in snapshot.markdown
    (mark,) = check_figures("The day P&L of A is -1,500.00.", snapshot)
    assert mark.verdict != "contradicted"


def test_an_export_that_takes_an_exit_for_an_entry_gives_no_days_result():
    long, short = (Position(symbol="NQ", quantity=it) for it in (2, -2))
    held, _ = told(report(14, day_pnl=0, positions=(long,)), export(positions=(short,)))
    assert (held.day_pnl, held.positions) == (None, None)


def test_a_closed_platforms_passed_limit_is_told_while_its_day_can_be_compared(saved, tmp_path):
    run, file = Run(tmp_path / "nt"), tmp_path / "a.json"
    settings = saved(PLATFORM + FILE("a.json") + "[accounts.A]\ndaily_loss_limit = 1000\n")
    write(file, '{"name": "A"}', time.time() - 60)

    def reached():
        snapshot = served.snapshot()
        return snapshot if "limit_reached" in [it.kind for it in snapshot.attention] else None

    run.beat(accounts=[LONG])
    with Served("--config", tmp_path / "desk.toml") as served:
        eventually(lambda: "account/A" in topics_by_feed(settings)[0])
        run.beat(accounts=[])
        since = eventually(lambda: served.snapshot().problems.get("account/A")).since
        day = str(trading_day(datetime.now(UTC)))
        loss = {"symbol": "NQ DEC19", "quantity": 2, "closed_at": since.isoformat(), "pnl": -1500}
        state = {"name": "A", "trading_day": day, "day_pnl": -1500, "trades": [loss]}
        write(file, json.dumps(state), since.timestamp() + 0.01)
        assert "These figures may no longer be true." in eventually(reached).markdown

        served.restart()
        eventually(lambda: "another report of this account" in served.snapshot().markdown)
        assert "It has no data." in served.snapshot().markdown and not reached()


def test_an_older_export_brings_back_no_size_that_the_platform_saw_change(saved, tmp_path):
    held, run, file = Held(), Run(tmp_path / "nt"), tmp_path / "fills.csv"
    write(file, EXECUTIONS, time.time() - 60)
    run.beat(accounts=[account(positions=[{"symbol": "NQ 12-19", "quantity": 1}])])
    with following(saved(PLATFORM + FILE("fills.csv")).connectors(MODULES), MODULES, held.send):
        eventually(lambda: held.tables.get("account_history/A/fills"))
        run.beat(accounts=[account("C")])
        eventually(lambda: source_of(held) == "file")
        assert sizes(held) is None
        write(file, EXECUTIONS + PARTIAL_EXIT, time.time() + 1)
        eventually(lambda: sizes(held) == [1])
