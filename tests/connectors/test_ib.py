import json
import logging
import random
import re
import socket
import time
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import ib_async
import msgspec
import pytest

from aggregator.feeds.run.runner import read_once
from aggregator.feeds.vendors import ib
from aggregator.feeds.vendors.connector import Surroundings, vendor_connector
from aggregator.feeds.vendors.tws import READ_ONLY_MESSAGES, ReadOnlyClient
from aggregator.markets.hours import trading_day, trading_day_ends
from aggregator.modules import Order, Position
from aggregator.modules.account.state import EndedDay
from tests.connectors.following import MODULES, running
from tests.connectors.ib_server import (
    AAPL,
    ACCOUNT,
    ALLOWED,
    ES,
    UNSET,
    Tws,
    bars,
    contract,
    details,
    error,
    execution,
    order,
    position,
)  # fmt: skip
from tests.support import ROOT, Served, eventually, free_port, shared_file

TOPIC = f"account/{ACCOUNT}"
BROKEN = "the server's answer is broken"
OPEN = int(datetime(2026, 3, 2, 23, tzinfo=UTC).timestamp())  # of a CME session


@pytest.fixture
def tws():
    with Tws() as server:
        server.positions = [position(ES, 2, 300002.25), position(AAPL, -100, 250.5)]
        server.unrealised = {1: (2, 495.5), 2: (-100, -120)}
        server.orders = order(1, ES, "SELL", 2, "STP", 0, 5990)
        server.executions = execution("1.01", ES) + execution("2.01", ES, 245.5)
        server.bars = bars(
            (OPEN, 6000, 6003, 5997, 6000, 10), (OPEN + 60, 6000, 6009, 6000, 6009, 30)
        )
        yield server


def connector(address, timeout_s=10, **settings):
    made = vendor_connector({"type": "ib", "address": address, **settings}, Surroundings(ROOT))
    made.retry_s, made.timeout_s = (0.01, 0.02), timeout_s
    made.poll_s = made.chart_retry_s = 0.02
    made.settle_s = 0.05
    return made


def shown(tws, topic=TOPIC, **settings):
    """The reading after a few polls, when all that the server has to say has come."""
    with running(connector(tws.address, **settings)) as held:
        polls = len(tws.asked(49))
        eventually(lambda: topic in held and len(tws.asked(49)) > polls + 3)
        assert held.problems == {}
        return held[topic]


def problem(held):
    return eventually(lambda: list(held.problems.values()))[0]


def recording(name):
    return shared_file(f"recordings/{name}").read_text()


def answering(frame):
    return [frame[0], None, *frame[2:]]


def test_serve_shows_account_and_chart_and_logs_no_figure(tws, tmp_path):
    tws.realised = 245.5
    config = tmp_path / "desk.toml"
    config.write_text(f'[[feed]]\ntype = "ib"\naddress = "{tws.address}"\nsymbol = "ESH7"\n')
    with Served("--config", config) as served:
        eventually(lambda: {TOPIC, "chart"} <= set(served.snapshot().topics))
        text = served.snapshot().markdown
        with served.client() as client:
            bars = client.lookup("bars").markdown
        assert "close 6,009.00" in bars
        assert "no table" not in bars
        tws.push([*position(ES, 2, 300002.25), "surplus"])
        served.process.wait_for("feed.failed", module="account")
    for line in (
        "Balance: 50,123.45",
        "+245.50",
        "Trades: 1; win rate: 100",
        "Long 2 ESH7 avg 6,000.045, P&L +495.50",
        "Short 100 AAPL avg 250.50, P&L -120.00",
        "Stop 5,990.00 for 2",
        "Last price: 6,009.00",
    ):
        assert line in text
    assert served.process.stderr == []
    assert not re.search(r"300002|50123\.|ESH7", json.dumps(served.process.log))


def test_the_client_cannot_send_anything_but_reads():
    assert READ_ONLY_MESSAGES == ALLOWED
    client = ReadOnlyClient(object(), print)  # it is given no socket
    client.connState, client._serverVersion = client.CONNECTED, 178
    stock = ib_async.Stock("AAPL")
    attempts = [
        lambda: client.placeOrder(1, stock, ib_async.MarketOrder("BUY", 1)),
        lambda: client.cancelOrder(1),
        client.reqGlobalCancel,
        lambda: client.reqAutoOpenOrders(True),
        lambda: client.exerciseOptions(1, stock, 1, 1, ACCOUNT, 0),
        *(lambda n=n: client.send(n, 1) for n in range(300) if n not in ALLOWED),
    ]
    for attempt in attempts:
        with pytest.raises(PermissionError):
            attempt()


def test_recorded_positions_and_balance(tws):
    raw = re.findall(r'- raw: "(.*)"', recording("ib-tws-v173.yaml"))
    frames = [text.split("\\0")[:-1] for text in raw]
    tws.version, tws.accounts, tws.orders = 173, ["ACCOUNT_ID"], []
    tws.positions = [frame for frame in frames if frame[0] == "61"]
    tws.summary = [frame for frame in frames if frame[0] == "63"]
    tws.contracts = [details(frame[3:14]) for frame in tws.positions]
    account = shown(tws, "account/ACCOUNT_ID").state
    assert (account.balance, account.currency, account.orders) == (246447.83, "USD", ())
    assert account.positions == (
        Position(symbol="AAPL", quantity=-110, avg_price=201.8829709, point_value=1),
        Position(symbol="ESU5", quantity=1, avg_price=6302.295, point_value=50),
    )


def test_a_recorded_order_works_and_then_fills(tws):
    frames = json.loads(recording("ib-tws-v164-frames.json"))
    es, working, status, fill, filled, done, _, report = frames
    tws.version, tws.accounts, tws.positions = 164, ["DU1234567"], []
    tws.orders, tws.executions, tws.contracts = [working, status], [], [answering(es)]
    topic = "account/DU1234567"
    with running(connector(tws.address, symbol="ESM5", source_tz="US/Pacific")) as held:
        eventually(lambda: topic in held and "chart" in held)
        assert held["chart"].state.symbol == "ESM5"
        assert held[topic].state.orders == (
            Order(symbol="TSLA", side="buy", quantity=100, type="market"),
        )
        fill[15] = f"{datetime.now(ZoneInfo('US/Pacific')):%Y%m%d  %H:%M:%S}"
        tws.executions = [answering(fill)]
        eventually(lambda: held[topic].state.day_pnl is None)
        tws.orders, tws.executions = [filled, done], [answering(fill), report]
        eventually(lambda: held[topic].state.orders == () and held[topic].state.day_pnl == 0)
        assert held[topic].state.day_trades == 0  # it opened a position


def test_recorded_bars_and_their_delay(tws):
    frames = json.loads(recording("ib-gateway-v200-frames.json"))
    tws.bars = [17, None, "", "", *frames["HistoricalData"][2:]]
    tws.contracts = [[field if field != "CME" else "NASDAQ" for field in details(AAPL)]]
    tws.instead[1] = [[58, 1, None, frames["MarketDataType"][3]], frames["TickPrice"]]
    tws.positions, tws.executions = (
        [frames["Position"]],
        [answering(frames["ExecutionDetailNativeTime"])],
    )
    reading = shown(tws, "chart", symbol="aapl", timeframe="1h", session="rth")
    chart = reading.state
    assert (chart.last_price, chart.session_high, chart.session_low) == (255.89, 256.13, 250.65)
    assert chart.volume == 13_374_010
    assert chart.note.startswith("Prices are delayed")
    assert reading.as_of == datetime(2026, 4, 2, 20, tzinfo=UTC)


def test_a_recorded_order_of_another_version_is_a_failure_and_no_empty_list(tws):
    tws.orders = json.loads(recording("ib-tws-v164-frames.json"))[1:3]
    with running(connector(tws.address)) as held:
        assert problem(held) == BROKEN
        assert held.sent == []


def test_orders_of_each_kind(tws):
    tws.orders = [
        *order(1, ES, "BUY", 5, "LMT", 5980, 0, filled=2),
        *order(2, ES, "SELL", 5, "STP LMT", 5969, 5970, parent=1),
        *order(3, AAPL, "SSHORT", 10, "TRAIL", UNSET, 2, trail=248.5),
        *order(4, contract(9, "SPX", "BAG"), "BUY", 1, "MIT", 0, 3),
        *order(5, ES, "BUY", 1, "LMT", 1, status="Cancelled"),
    ]
    account = shown(tws).state
    assert account.orders == (
        Order(symbol="ESH7", side="buy", quantity=3, type="limit", price=5980),
        Order(
            symbol="ESH7",
            side="sell",
            quantity=5,
            type="stop_limit",
            price=5969,
            stop_price=5970,
            is_waiting=True,
        ),
        Order(symbol="AAPL", side="sell", quantity=10, type="stop", stop_price=248.5),
        Order(symbol="SP combination", side="buy", quantity=1, stop_price=3),
    )


@pytest.mark.parametrize("answer", [[error(321)], [order(1, ES, "BUY", 1, "MKT")[0], [53, 1]]])
def test_orders_that_are_refused_or_have_no_size_are_unknown(tws, answer):
    tws.instead[16] = answer
    account = shown(tws).state
    assert (account.orders, len(account.positions)) == (None, 2)
    assert account.note.startswith("Working orders are unknown")
    assert (len(tws.asked(16)) == 1) == (len(answer) == 1)  # a refusal is not repeated


def test_the_day_is_what_ib_says_that_executions_realised(tws):
    earlier = f"{datetime.now(UTC) - timedelta(days=6):%Y%m%d-%H:%M:%S}"
    tws.executions = [
        *execution("1.01", AAPL, 1000),  # closes a position from an earlier day
        *execution("2.01", ES),
        *execution("3.02", ES, -60),  # corrects the next
        *execution("3.01", ES, -600),
        *execution("4.01", ES, 10, order_id=3),
        *execution("5.01", ES, 77, at=earlier),
        execution("6.01", contract(9, "SPX", "BAG"))[0],
    ]
    account = shown(tws).state
    assert (account.day_pnl, account.day_trades, account.win_rate) == (950, 2, 0.5)
    assert account.trading_day == trading_day(datetime.now(UTC))
    assert "before midnight" not in account.note  # the list reaches further back
    del tws.executions[10:12]
    assert "before midnight" in shown(tws).state.note


def test_a_time_without_a_zone_is_in_the_zone_that_is_set(tws):
    last_hour = trading_day_ends(datetime.now(UTC)) - timedelta(hours=1)
    at = f"{last_hour.astimezone(ZoneInfo('Asia/Tokyo')):%Y%m%d  %H:%M:%S}"
    tws.executions = execution("1.01", ES, 50, at=at)
    assert shown(tws, source_tz="Asia/Tokyo").state.day_pnl == 50
    unset = shown(tws).state
    assert unset.day_pnl is None
    assert "source_tz" in unset.note


@pytest.mark.parametrize(
    ("executions", "realised", "reason"),
    [
        (execution("1.01", ES, 50)[:1], UNSET, "has not stated"),
        (execution("1.01", ES, 50, currency="EUR"), "", "another currency"),
        (execution("1.01", ES, 50), -400, "do not add up"),
        (None, None, "did not list"),
    ],
)
def test_a_day_in_doubt_has_only_what_ib_states(tws, executions, realised, reason):
    tws.executions, tws.realised = executions or [], realised
    tws.instead = {} if executions else {7: []}
    with running(connector(tws.address, timeout_s=10 if executions else 0.3)) as held:
        eventually(lambda: TOPIC in held and reason in held[TOPIC].state.note)
        account = held[TOPIC].state
    assert account.day_pnl == (-400 if realised == -400 else None)
    assert (account.day_trades, account.win_rate, account.balance) == (None, None, 50123.45)


def test_figures_of_a_position_that_ib_does_not_state_are_unknown(tws):
    corn, dax = contract(3, "ZCH7", multiplier=5000), contract(4, "FDXM", "FUT", 5, "EUR")
    tws.positions += [position(corn, 1, 22000), position(dax, 1, 120000)]
    tws.contracts += [details(corn, magnifier=100), details(dax)]
    tws.unrealised = {1: (2, UNSET), 2: (-50, 10), 3: (1, ""), 4: (1, 300)}
    account = shown(tws).state
    assert [it.unrealized_pnl for it in account.positions] == [None] * 4
    assert [it.avg_price for it in account.positions] == [6000.045, 250.5, None, 24000]
    assert "other currencies" in account.note


@pytest.mark.parametrize("name", ["DU1234567", "U1234567"])
def test_a_paper_account_is_simulated_and_its_prices_are_real(tws, name):
    tws.accounts = [name]
    assert shown(tws, f"account/{name}").state.simulated is name.startswith("D")
    assert not shown(tws, "chart", symbol="ESH7").state.simulated


@pytest.mark.parametrize(
    ("sizes", "opener"),
    [([1, -1, 1, 2, -1], 2), ([-1, 3], 1), ([5, -3], 0), ([-4, 2], 1), ([1], None), ([], None)],
)
def test_a_position_was_opened_by_the_last_execution_from_flat(tws, sizes, opener):
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=10)
    times = [start + timedelta(minutes=n) for n in range(len(sizes))]
    tws.executions = execution("99.01", AAPL, size=-7)
    for n, (at, size) in enumerate(zip(times, sizes, strict=True)):  # ids are in no order of time
        tws.executions += execution(f"{9 - n}.01", ES, at=f"{at:%Y%m%d-%H:%M:%S}", size=size)
    es, aapl = shown(tws).state.positions
    assert (es.opened_at, aapl.opened_at) == (None if opener is None else times[opener], None)


def impatient(tws):
    made = connector(tws.address)
    made.quiet_pnl_s = made.balance_s = 0
    return running(made)


def polled(tws):
    """Waits until all that was under way has been published."""
    polls = len(tws.asked(49))
    eventually(lambda: len(tws.asked(49)) > polls + 3)


@pytest.mark.parametrize("silent", [92, 94], ids=["the day's", "a position's"])
def test_pnl_that_ib_stops_sending_keeps_its_time(tws, silent):
    tws.realised = -400  # which the executions do not confirm
    with impatient(tws) as held:
        polled(tws)
        tws.instead[silent] = []
        polled(tws)
        stopped = datetime.now(UTC)
        polled(tws)
        account = held[TOPIC].state
        assert account.pnl_as_of < stopped < held[TOPIC].as_of
        assert (account.day_pnl, account.positions[0].unrealized_pnl) == (-400, 495.5)
        tws.instead.clear()
        eventually(lambda: held[TOPIC].state.pnl_as_of > stopped)
    assert tws.connections == 1
    assert len(tws.asked(92)) - len(tws.asked(93)) in (0, 1)  # no subscription is left behind


def test_pnl_that_ib_goes_on_sending_is_dated_by_it(tws):
    tws.positions = tws.positions[:1]
    with running(connector(tws.address)) as held:
        polled(tws)
        before = datetime.now(UTC)
        tws.push([95, None, 2, 0, 500, UNSET, 0], number=tws.asked(94)[-1][1])
        eventually(lambda: held[TOPIC].state.positions[0].unrealized_pnl == 500)
        assert held[TOPIC].state.pnl_as_of >= before


def test_a_flat_accounts_day_that_the_executions_confirm_is_as_fresh_as_they_are(tws):
    tws.positions, tws.realised = [], 245.5
    with impatient(tws) as held:
        polled(tws)
        tws.realised = None
        polled(tws)
        assert (held[TOPIC].state.day_pnl, held[TOPIC].state.pnl_as_of) == (245.5, None)


def test_pnl_is_not_renewed_from_the_memory_of_a_tws_without_prices(tws):
    with impatient(tws) as held:
        polled(tws)
        tws.push(error(2103, text="Market data farm connection is broken:usfuture"))
        polled(tws)
        broken = datetime.now(UTC)
        polled(tws)
        assert held[TOPIC].state.pnl_as_of < broken


def test_the_balance_is_asked_for_again_and_no_answer_is_a_failure(tws):
    made = connector(tws.address, timeout_s=1)
    made.balance_s = 0
    with running(made) as held:
        eventually(lambda: TOPIC in held)
        tws.summary = [[63, 1, None, ACCOUNT, "NetLiquidation", "49000", "USD"]]
        eventually(lambda: held[TOPIC].state.balance == 49000)
        tws.instead[62] = []
        assert problem(held) == "the server did not answer in time"


def test_changes_arrive_and_a_quiet_account_stays_fresh(tws):
    with running(connector(tws.address)) as held:
        first = eventually(lambda: held.get(TOPIC))
        eventually(lambda: held[TOPIC].as_of > first.as_of)
        tws.push(error(2103, text="Market data farm connection is broken:usfuture"))
        eventually(lambda: "may be old" in held[TOPIC].state.note)
        tws.push(error(2104, text="Market data farm connection is OK:usfuture"))
        eventually(lambda: "may be old" not in held[TOPIC].state.note)
        tws.orders = []
        tws.push(position(ES, 0, 0), position(AAPL, 0, 0))
        eventually(lambda: held[TOPIC].state.positions == held[TOPIC].state.orders == ())
        eventually(lambda: len(tws.asked(95)) == 2)
    assert tws.connections == 1


def test_each_account_has_its_own_topic_and_one_can_be_chosen(tws):
    tws.accounts.append("DU222")
    tws.positions.append(position(ES, -1, 300000, "DU222"))
    other = shown(tws, "account/DU222").state
    assert ([it.quantity for it in other.positions], other.orders) == ([-1], ())
    assert (other.balance, other.day_trades) == (None, 0)
    messages = read_once([connector(tws.address, account=ACCOUNT)], MODULES)
    assert [message.topic for message in messages] == [TOPIC]
    with running(connector(tws.address, account="DU333")) as held:
        assert problem(held).endswith("(account)")


@pytest.mark.parametrize(
    ("kind", "answer", "expected"),
    [
        (61, [], "did not answer"),
        (62, [], "did not answer"),
        (16, [], "did not answer"),
        (71, [[15, 1, ACCOUNT]], "did not answer"),
        (71, [error(326)], "(client_id)"),
        (71, [["50123.45"]], BROKEN),
        (62, [error(322, None)], "(status 322)"),
        (62, [[63, 1, None, ACCOUNT, "NetLiquidation", "50123.45"], [64, 1, None]], BROKEN),
        (61, [position(ES, 2, 50123.45)[:-1], [62, 1]], BROKEN),
        (61, [position(ES, UNSET, 50123.45), [62, 1]], BROKEN),
        (16, [order(1, ES, "BUY", 1, "LMT", 50123.45)[0][:60], [53, 1]], BROKEN),
        (7, [execution("1.01", ES, at="soon")[0], [55, 1, None]], BROKEN),
        (49, [error(2110)], "(status 2110)"),
    ],
)
def test_a_missing_or_broken_answer_is_a_failure(tws, caplog, kind, answer, expected):
    caplog.set_level(logging.DEBUG)
    tws.instead[kind] = answer
    timeout_s = 0.1 if expected == "did not answer" else 10
    with running(connector(tws.address, timeout_s)) as held:
        assert expected in problem(held)
        assert held.sent == []
    assert [it.name for it in caplog.records if it.name != "asyncio" or it.levelno > 10] == []


def test_tws_not_running():
    with running(connector(f"127.0.0.1:{free_port()}")) as held:  # reserved, and never listening
        assert problem(held) == "the server cannot be reached (address)"


@pytest.mark.parametrize("kind", ["reset", "close", "silence"])
def test_trouble_at_seeded_points_ends_with_the_same_figures(tws, kind):
    def undated(reading):
        return msgspec.structs.replace(reading.state, pnl_as_of=None)

    whole, seeded = undated(shown(tws)), random.Random(kind)
    for after in [seeded.randrange(5), seeded.randrange(5, 20), seeded.randrange(20, 45)]:
        tws.trouble, before = (after, kind), tws.connections
        made = connector(tws.address, timeout_s=0.25 if kind == "silence" else 10, symbol="ESH7")
        with running(made) as held:
            eventually(
                lambda b=before: tws.connections > b + 1 and "chart" in held and TOPIC in held
            )
            eventually(lambda: not held.problems and undated(held[TOPIC]) == whole)
            assert held["chart"].state.volume == 40
        accounts = [state for state in held.sent if hasattr(state, "positions")]
        assert {(len(it.positions), len(it.orders)) for it in accounts} == {(2, 1)}


@pytest.mark.parametrize(("lost", "restored"), [(1100, 1101), (1100, 1102), (2110, 2104)])
def test_while_tws_is_cut_off_from_ib_the_last_state_keeps_its_age(tws, lost, restored):
    with running(connector(tws.address)) as held:
        eventually(lambda: TOPIC in held and held[TOPIC].state.day_pnl == 245.5)
        tws.push(error(lost))
        assert problem(held) == f"the connection was lost (status {lost})"
        tws.push(error(2110))
        last, pings = held[TOPIC], len(tws.asked(49))
        tws.executions += execution("3.01", ES, -45.5)
        eventually(lambda: len(tws.asked(49)) > pings + 3)
        assert (held[TOPIC], tws.connections, list(held.problems)) == (last, 1, [TOPIC])
        tws.push(error(restored))
        eventually(lambda: not held.problems and held[TOPIC].state.day_pnl == 200)


def test_bars_are_kept_up_to_date(tws):
    with running(connector(tws.address, symbol="ESH7")) as held:
        first = eventually(lambda: held.get("chart"))
        assert (first.state.vwap, first.state.volume, first.state.delta) == (6004.5, 40, None)
        assert first.as_of.timestamp() == OPEN + 120
        number = tws.asked(20)[0][1]
        forming, new = (OPEN + 60, 6000, 6010, 6012, 6000, 0, 35), (OPEN + 120, *[6011] * 4, 0, 1)
        tws.push([90, number, 1, *forming], [90, number, 1, *new])
        eventually(lambda: held["chart"].state.last_price == 6011)
        assert (held["chart"].state.volume, held["chart"].state.session_high) == (46, 6012)
        tws.instead[20] = [error(162, None)]
        tws.push(error(10182, number))
        eventually(lambda: "status 162" in held.problems.get("chart", ""))
        assert (list(held.problems), held["chart"].state.volume) == (["chart"], 46)
        tws.instead.clear()
        eventually(lambda: not held.problems)


def test_bars_that_stop_are_asked_for_again(tws):
    made = connector(tws.address, symbol="ESH7")
    made.quiet_bars_s = 0.01
    with running(made) as held:
        eventually(lambda: "chart" in held)
        tws.bars = bars((OPEN + 600, 1, 1, 1, 1, 1))
        eventually(lambda: held["chart"].state.last_price == 1)
        assert tws.asked(25)
        assert held.problems == {}


@pytest.mark.parametrize(
    ("answer", "age_s", "note"),
    [
        ([[58, 1, None, 1]], 0, ""),
        ([error(10167, None), [58, 1, None, 3]], 1200, "Prices are delayed"),
        ([error(354, None)], 1200, "Prices may be delayed"),
    ],
)
def test_a_forming_bar_is_dated_by_its_delay(tws, answer, age_s, note):
    began = time.time()
    tws.bars, tws.instead[1] = bars((int(began) - 1800, 1, 1, 1, 1, 1)), answer
    reading = shown(tws, "chart", symbol="ESH7", timeframe="1h")
    assert began <= reading.as_of.timestamp() + age_s <= time.time()
    assert reading.state.note.startswith(note)
    assert ("delayed" in reading.state.note) == bool(note)
    assert reading.stale_after_s > 3600


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([], "it holds no data"),
        ([(OPEN, 1, 1, 1, UNSET, 1)], BROKEN),
        ([("20260302  17:00:00", 1, 1, 1, 1, 1)], BROKEN),
    ],
)
def test_no_chart_is_made_of_missing_or_broken_bars(tws, rows, expected):
    tws.bars = bars(*rows)
    with running(connector(tws.address, symbol="ESH7")) as held:
        assert eventually(lambda: held.problems.get("chart/ib")) == expected
        assert "chart" not in held


def test_an_unknown_symbol_fails_only_the_chart(tws):
    with running(connector(tws.address, symbol="ESH9")) as held:
        assert problem(held).endswith("(symbol, status 200)")
        eventually(lambda: TOPIC in held)
        assert list(held.problems) == ["chart/ib"]


@pytest.mark.parametrize(
    "setting",
    [
        {"client_id": 0},
        {"address": "127.0.0.1"},
        {"address": "127.0.0.1:70000"},
        {"timeframe": "7m"},
        {"source_tz": "Mars"},
        {"symbol": "ES\0"},
        {"symbols": ["ES"]},
    ],
)
def test_bad_settings_are_refused(tws, setting):
    with pytest.raises(msgspec.ValidationError, match=r"zone|" + next(iter(setting))):
        connector(**{"address": tws.address, **setting})


@pytest.mark.parametrize(("lost", "restored"), [(2103, 2104), (2105, 2106), (2105, 2107)])
def test_a_lost_source_of_prices_marks_the_chart_until_its_bars_come_again(tws, lost, restored):
    with running(connector(tws.address, symbol="ESH7")) as held:
        before = eventually(lambda: held.get("chart"))
        tws.push(error(lost, text="Farm connection is broken:usfuture"))
        eventually(lambda: "lost a source" in (held["chart"].state.note or ""))
        assert held["chart"].as_of == before.as_of
        tws.bars = bars((OPEN + 600, 1, 1, 1, 1, 1))
        tws.push(error(restored, text="Farm connection is OK:usfuture"))
        eventually(lambda: held["chart"].state.last_price == 1)
        assert "lost a source" not in (held["chart"].state.note or "")


def test_a_tws_that_accepts_and_stays_silent_is_in_the_snapshot(monkeypatch):
    monkeypatch.setattr("aggregator.feeds.run.runner.FIRST_ANSWER_S", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        with running(connector(f"127.0.0.1:{silent.getsockname()[1]}", symbol="ESH7")) as held:
            waiting = dict.fromkeys(["account/ib", "chart/ib"], "it has not answered yet")
            eventually(lambda: held.problems == waiting)
        assert not held.problems


def test_only_what_has_not_answered_is_waited_for(tws, monkeypatch):
    monkeypatch.setattr("aggregator.feeds.run.runner.FIRST_ANSWER_S", 0.3)
    tws.instead[20] = []
    with running(connector(tws.address, symbol="ESH7")) as held:
        eventually(lambda: held.problems == {"chart/ib": "it has not answered yet"})
        tws.push([tws.bars[0], eventually(lambda: tws.asked(20))[0][1], *tws.bars[2:]])
        eventually(lambda: "chart" in held and not held.problems)


def test_a_bar_stamped_an_hour_ahead_is_left_out(tws):
    with running(connector(tws.address, symbol="ESH7")) as held:
        eventually(lambda: "chart" in held)
        number = tws.asked(20)[0][1]
        tws.push([90, number, 1, int(time.time()) + 3600, *[9000] * 4, 0, 1])
        eventually(lambda: "last price may be old" in (held["chart"].state.note or ""))
        tws.push([90, number, 1, OPEN + 120, *[6011] * 4, 0, 1])
        eventually(lambda: held["chart"].state.last_price == 6011)
        assert held["chart"].state.note == "Bars stamped in the future are left out: 1."
    assert 9000 not in [getattr(state, "last_price", None) for state in held.sent]


@pytest.mark.parametrize("code", [10182, 10225, 366])
def test_bars_that_ib_ends_are_asked_for_again_at_once(tws, log, monkeypatch, code):
    made = connector(tws.address, symbol="ESH7")
    made.chart_retry_s = 600
    with running(made) as held:
        eventually(lambda: "chart" in held)
        later = SimpleNamespace(monotonic=lambda: time.monotonic() + 600)
        monkeypatch.setattr("aggregator.feeds.vendors.ib.time", later)
        tws.bars = bars((OPEN + 600, 1, 1, 1, 1, 1))
        tws.push(error(code, tws.asked(20)[0][1], "Current subscription is deactivated."))
        eventually(lambda: held["chart"].state.last_price == 1 and not held.problems)
        # But not twice running, which IB would refuse.
        tws.push(error(code, tws.asked(20)[1][1]))
        assert problem(held) == f"the connection was lost (status {code})"
        polls = len(tws.asked(49))
        eventually(lambda: len(tws.asked(49)) > polls + 3)
        assert (len(tws.asked(20)), len(tws.asked(25)), tws.connections) == (2, 2, 1)
    assert "subscription" not in str(log("feed.failed"))


@pytest.mark.parametrize(
    ("code", "text", "lacks_subscription"),
    [
        (162, "No market data permissions for CME FUT", True),
        (354, "Requested market data is not subscribed.", True),
        (162, "Historical data request pacing violation", False),
        (321, "Error validating request", False),
    ],
)
def test_only_a_lack_of_permission_is_blamed_on_the_subscription(
    tws, log, code, text, lacks_subscription
):
    tws.instead[20] = [error(code, None, text)]
    with running(connector(tws.address, symbol="ESH7")) as held:
        assert ("lacks a permission" in problem(held)) == lacks_subscription
        assert ("subscription" in str(eventually(lambda: log("feed.failed")))) == lacks_subscription


def test_one_accounts_unusable_figure_fails_no_other(tws):
    tws.accounts.append("DU222")
    tws.orders = order(1, ES, "BUY", 1, "LMT", 5980, filled=2)
    with running(connector(tws.address)) as held:
        eventually(lambda: "account/DU222" in held and list(held.problems) == [TOPIC])
        assert held[TOPIC].state.positions is None


@pytest.fixture
def set_clock(monkeypatch):
    """Stops the connector's clock at a time of March 2026, in New York."""

    def set_to(day, hour, minute=0):
        at = datetime(2026, 3, day, hour, minute, tzinfo=ZoneInfo("America/New_York"))
        monkeypatch.setattr(ib, "datetime", SimpleNamespace(now=at.astimezone))

    return set_to


def traded(number, held, day, hour, realised=UNSET, size=-1):
    at = f"202603{day:02} {hour:02}:00:00 America/New_York"
    return execution(f"{number}.01", held, realised, at=at, size=size)


def a_day(held):
    return traded(1, held, 3, 10, -300) + traded(2, held, 3, 11, 100) + traded(3, held, 3, 12, -150)


ENDED = EndedDay(trading_day=date(2026, 3, 3), pnl=-350, trades=3, win_rate=1 / 3)


def test_the_day_that_ended_stays_when_tws_forgets_it_until_there_is_a_trade(tws, set_clock):
    tws.executions, tws.realised = a_day(ES), -350
    set_clock(3, 17, 30)
    with running(connector(tws.address)) as held:
        polled(tws)
        day = held[TOPIC].state
        assert (day.day_pnl, day.ended_day, day.day_ends_at) == (-350, None, None)
        assert [(low.at.hour, low.pnl) for low in day.day_lows] == [(15, -300), (17, -350)]  # UTC
        set_clock(4, 1)
        tws.executions, tws.realised = [], 0
        tws.push([94, tws.asked(92)[-1][1], 0, 0, 0])
        eventually(lambda: (held[TOPIC].state.ended_day, held[TOPIC].state.day_pnl) == (ENDED, 0))
        tws.executions = traded(4, ES, 4, 0)
        eventually(lambda: held[TOPIC].state.day_trades == 0 and not held[TOPIC].state.ended_day)


@pytest.mark.parametrize(
    ("realised", "older", "ended"),
    [(-350, [], ENDED), (0, traded(9, ES, 2, 10, 5), ENDED), (0, [], None), (None, [], None)],
    ids=["IB's total confirms it", "the list reaches back", "reset", "no total"],
)
def test_an_evening_start_has_the_ended_day_if_it_is_whole(tws, set_clock, realised, older, ended):
    tws.executions, tws.realised = a_day(ES) + older, realised
    set_clock(3, 19)
    account = shown(tws).state
    assert (account.ended_day, account.trading_day) == (ended, date(2026, 3, 4))
    assert (account.day_pnl, account.day_trades, account.day_lows) == (0, 0, ())


def test_a_total_that_is_not_reset_does_not_enter_the_new_day(tws, set_clock):
    tws.executions, tws.realised = a_day(ES) + traded(4, ES, 3, 19, 50), -300
    set_clock(3, 20)
    account = shown(tws).state
    assert (account.day_pnl, account.day_trades, account.ended_day) == (50, 1, None)


def test_a_stock_accounts_day_ends_at_midnight_and_its_es_is_no_future(tws, set_clock):
    stock = contract(7, "ES", "STK")  # of which IB gives no details
    tws.positions, tws.executions, tws.realised = [position(stock, 10, 60)], a_day(stock), -350
    set_clock(3, 19)
    account = shown(tws).state
    assert (account.trading_day, account.day_pnl) == (date(2026, 3, 3), -350)
    assert account.day_ends_at == datetime(2026, 3, 4, 5, tzinfo=UTC)
    assert account.positions[0].point_value == 1


@pytest.mark.parametrize(
    ("sizes", "held", "realised", "carried"),
    [([2], 2, UNSET, []), ([], 2, UNSET, [(2, 5990)]), ([-2], 0, 997.75, [(2, 5990)])],
    ids=["opened today", "untouched", "closed today"],
)
def test_what_was_carried_into_the_day(tws, set_clock, sizes, held, realised, carried):
    tws.positions = [position(ES, held, 5990 * 50)]
    tws.executions = [frame for size in sizes for frame in traded(1, ES, 3, 10, realised, size)]
    set_clock(3, 11)
    assert [(it.quantity, it.avg_price) for it in shown(tws).state.carried] == carried


def test_what_was_carried_is_unknown_without_the_executions(tws):
    tws.instead[7] = [error(322, None)]
    account = shown(tws).state
    assert (account.carried, account.day_lows) == (None, None)


def test_an_order_if_touched_is_no_stop_and_one_being_cancelled_is_listed(tws):
    tws.orders = [
        *order(1, ES, "SELL", 1, "LIT", 6049, 6050),
        *order(2, ES, "SELL", 1, "TRAIL MIT", UNSET, 2, trail=6060),
        *order(3, ES, "SELL", 1, "TRAIL LIMIT", 5979, 2, trail=5980, status="PendingCancel"),
    ]
    assert [(it.type, it.stop_price, it.is_changing) for it in shown(tws).state.orders] == [
        ("other", 6050, None),
        ("other", 6060, None),
        ("stop_limit", 5980, True),
    ]
