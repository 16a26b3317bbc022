import asyncio
import itertools
import json
import random
import socket
import time
from datetime import UTC, date, datetime
from pathlib import Path

import jsonschema
import msgspec
import pytest
from structlog.testing import capture_logs

from aggregator import key_store
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.runner import read_once
from aggregator.feeds.vendors import topstepx
from aggregator.feeds.vendors.connector import Surroundings, vendor_connector
from aggregator.markets.point_values import point_value
from aggregator.modules.account.state import EndedDay, Order, Position
from tests import key_stores
from tests.connectors.following import MODULES, running
from tests.connectors.topstepx_server import (
    ACCOUNTS,
    ALLOWED,
    CONTRACT,
    KEY,
    LOGIN,
    MORNING,
    NQ,
    ORDERS,
    POSITIONS,
    RENEWAL,
    TRADES,
    USER,
    ZN,
    Gateway,
    failed,
    ok,
)
from tests.support import Served, eventually, shared_file

TOPIC = "account/50KTC-1"


@pytest.fixture
def set_clock(monkeypatch):
    """The connector's clock runs on from a moment."""

    def set_to(moment):
        offset = datetime.fromisoformat(moment) - datetime.now(UTC)
        monkeypatch.setattr(topstepx, "_now", lambda: datetime.now(UTC) + offset)

    return set_to


@pytest.fixture
def gateway(monkeypatch, set_clock):
    monkeypatch.setenv("TOPSTEPX_USERNAME", USER)
    monkeypatch.setenv("TOPSTEPX_API_KEY", KEY)
    monkeypatch.setattr(topstepx, "MINUTE_S", 0.2)
    set_clock("2025-07-08T15:00Z")
    with Gateway() as gateway, capture_logs() as gateway.log:
        gateway.account()
        yield gateway
    assert_no_secret(gateway.log)


def assert_no_secret(*things):
    assert not [secret for secret in (USER, KEY, "t0ken") if secret in repr(things)]


def connector(gateway, **settings):
    table = {"type": "topstepx", "address": gateway.address, **settings}
    made = vendor_connector(table, Surroundings(Path()))
    made.retry_s = (0.01, 0.02)
    return made


def account(gateway):
    with running(connector(gateway)) as held:
        return eventually(lambda: held.get(TOPIC)).state


def error_of(gateway, **settings):
    with pytest.raises(SourceError) as raised:
        read_once([connector(gateway, **settings)], MODULES)
    assert_no_secret(str(raised.value), raised.value.reason())
    return raised.value


def on(where, reply):
    return lambda path: reply if path == where else None


def wait_for_requests(gateway, count):
    before = len(gateway.exchanges)
    eventually(lambda: len(gateway.exchanges) >= before + count)


def trade_a_morning(gateway):
    gateway.position(1, 2, 6250.25)
    gateway.position(2, 1, 22_900.5, contractId=NQ)
    gateway.order(4, 1, 2, stopPrice=6240)
    gateway.order(1, 0, 5, fillVolume=2, limitPrice=22_850, contractId=NQ)
    for gain in (None, 250, None, -100, None, 1, None, 0, None):
        gateway.fill(gain)
    gateway.fill(9000, voided=True)
    gateway.fill(700, at="2025-07-07T20:00:00+00:00")


def test_an_account_has_its_positions_orders_and_day(gateway):
    opened = datetime.fromisoformat(MORNING)
    trade_a_morning(gateway)
    state = account(gateway)
    assert (state.name, state.currency, state.balance) == ("50KTC-1", "USD", 50_000)
    assert state.positions == (
        Position(symbol="ESU5", quantity=2, avg_price=6250.25, point_value=50, opened_at=opened),
        Position(symbol="NQU5", quantity=-1, avg_price=22_900.5, point_value=20, opened_at=opened),
    )
    assert [point_value(each.symbol, {}) for each in state.positions] == [50, 20]
    assert state.orders == (
        Order(symbol="ESU5", side="sell", quantity=2, type="stop", stop_price=6240),
        Order(symbol="NQU5", side="buy", quantity=3, type="limit", price=22_850),
    )
    assert state.trading_day == date(2025, 7, 8)
    assert (state.day_pnl, state.day_trades, state.win_rate) == (138.4, 4, 0.5)
    assert "net of 12.60 in fees on" in state.note and "no commission for them" in state.note
    assert "no unrealised P&L" in state.note
    assert len(gateway.times(CONTRACT)) == 2


def test_fills_make_trades_from_flat_to_flat(gateway):
    gateway.fill(size=2, fees=2.8, commissions=1)
    gateway.fill(100, side=1, price=6252)
    gateway.fill(200, side=1, price=6254, at="2025-07-08T14:05:00+00:00")
    gateway.position(1, 1, 22_900, contractId=NQ)  # held from before, and not traded
    state = account(gateway)
    (trade,) = state.trades
    assert (trade.symbol, trade.quantity) == ("ESU5", 2)
    assert (trade.entry_price, trade.exit_price) == (6250, 6253)
    assert (trade.opened_at.minute, trade.closed_at.minute) == (0, 5)
    assert (trade.pnl, state.day_pnl, state.day_trades) == (293.4, 293.4, 2)


@pytest.mark.parametrize(("held", "gain", "why"), [(1, 100, "open before"), (0, 75, "disagree")])
def test_trades_that_the_fills_cannot_show_are_unknown(gateway, held, gain, why):
    gateway.fill()
    gateway.fill(gain, side=1, price=6252)
    gateway.position(1, held, 6250)
    state = account(gateway)
    assert (state.trades, state.day_pnl) == (None, gain - 2.8)
    assert why in state.note


@pytest.mark.parametrize(("second", "pnl", "total"), [(0.5, 46.2, "1.00"), (None, 46.7, "0.50")])
def test_commissions_count_where_they_are_stated(gateway, second, pnl, total):
    gateway.fill(commissions=0.5, profitAndLoss=None)
    gateway.fill(50, commissions=second)
    state = account(gateway)
    assert (state.day_pnl, state.day_trades) == (pnl, 1)
    assert f"2.80 in fees and {total} in commissions" in state.note
    assert ("no commission for some of them" in state.note) == (second is None)


def test_what_the_figures_cannot_show_is_noted(gateway):
    gateway.accounts[0].update(canTrade=False)
    gateway.position(1, 1, 70, contractId="CON.F.US.NEW.U25")
    gateway.order(5, 1, 1, stopPrice=6240)
    gateway.order(99, 0, 1)
    gateway.order(1, 0, 1, status=6)
    gateway.order(1, 0, 1, status=3)
    gateway.fill(5)
    state = account(gateway)
    assert state.positions[0].symbol == "CON.F.US.NEW.U25"
    assert [order.type for order in state.orders] == ["stop", "other"]
    for words in ("not let", "working: 1.", "trailing", "has its id"):
        assert words in state.note[:600]


@pytest.mark.parametrize(("name", "is_practice"), [("PRAC-V2-1-2", True), ("50KTC-V2-1-2", False)])
def test_only_a_practice_account_is_simulated(gateway, name, is_practice):
    gateway.accounts[0].update(name=name, simulated=True)
    with running(connector(gateway)) as held:
        shown = eventually(lambda: held.get(f"account/{name}")).state
    assert shown.simulated is is_practice
    assert "simulated" not in (shown.note or "")


def test_the_day_spans_a_holiday_weekend_and_ends_at_five_in_chicago(gateway, set_clock):
    gateway.fill(1000, at="2025-07-03T16:59:59-05:00")
    gateway.fill(10, at="2025-07-03T17:00:00-05:00", fees=0)
    gateway.fill(20, at="2025-07-07T14:00:00-05:00", fees=0)
    gateway.fill(400, at="2025-07-07T17:00:00-05:00", fees=0)
    set_clock("2025-07-07T16:00-05:00")
    with running(connector(gateway)) as held:
        assert eventually(lambda: held.get(TOPIC)).state.day_pnl == 30
        set_clock("2025-07-07T17:00-05:00")
        eventually(lambda: held[TOPIC].state.trading_day == date(2025, 7, 8))
    assert {(each.trading_day.day, each.day_pnl) for each in held.sent} == {(7, 30), (8, 400)}


def test_a_fill_between_requests_is_not_shown_by_halves(gateway):
    gateway.position(1, 1, 6250)

    def stop_out(path):
        if path == ORDERS and gateway.positions:
            gateway.positions.clear()
            gateway.accounts[0] = {**gateway.accounts[0], "balance": 49_900}
            gateway.fill(-100, fees=0)

    with running(connector(gateway)) as held:
        eventually(lambda: held.get(TOPIC))
        gateway.trouble = stop_out
        eventually(lambda: held[TOPIC].state.day_pnl)
    seen = {(len(each.positions), each.balance, each.day_pnl) for each in held.sent}
    assert seen == {(1, 50_000, 0), (0, 49_900, -100)}


def test_an_account_that_never_stops_filling_is_shown_with_a_warning(gateway):
    gateway.trouble = lambda path: gateway.fill(1) if path == ORDERS else None
    assert account(gateway).note.startswith("Fills came in")


def test_accounts_stay_fresh_and_come_and_go(gateway):
    gateway.account(2)
    gateway.position(1, 1, 6250, accountId=2)
    with running(connector(gateway)) as held:
        first = eventually(lambda: held.get(TOPIC))
        assert (first.state.positions, first.state.orders, first.state.day_pnl) == ((), (), 0)
        assert first.state.trades == ()
        eventually(lambda: held[TOPIC].as_of > first.as_of)
        assert held["account/50KTC-2"].state.positions
        del gateway.accounts[0]
        gateway.account(3, "Twin")
        gateway.account(4, "Twin")
        eventually(lambda: set(held) == {"account/50KTC-2", "account/Twin 3", "account/Twin 4"})


@pytest.mark.parametrize("trouble", [failed(1), 500, 401, b"<html>", "reset"], ids=str)
def test_one_accounts_error_leaves_the_others_live(gateway, trouble):
    gateway.account(2)
    gateway.account(3)
    gateway.position(1, 1, 6250, accountId=2)
    gateway.account_trouble[3] = trouble
    second, third = "account/50KTC-2", "account/50KTC-3"
    with running(connector(gateway)) as held:
        eventually(lambda: TOPIC in held and set(held.problems) == {third})
        assert (held[third].state.positions, held[third].state.balance) == (None, None)
        gateway.account_trouble[2] = trouble
        eventually(lambda: set(held.problems) == {second, third})
        last = held[second]
        gateway.position(2, 4, 6260)
        eventually(lambda: held[TOPIC].state.positions)
        assert held[second] == last and last.state.positions
        assert set(held.problems) == {second, third}
        gateway.account_trouble.clear()
        eventually(lambda: not held.problems and held[third].state.positions == ())


def test_a_failing_account_waits_while_the_others_are_read(gateway):
    gateway.account(2)
    gateway.account_trouble[2] = 500
    made = connector(gateway)
    made.retry_s = (600, 600)
    with running(made):
        eventually(lambda: len(gateway.times(TRADES)) > 5)
    assert [each.reply for each in gateway.exchanges].count(500) == 1


def test_each_failing_account_has_its_own_reason(gateway):
    gateway.account(2)
    gateway.account(3)
    gateway.account_trouble |= {2: 500, 3: 503}
    with running(connector(gateway)) as held:
        eventually(lambda: len(held.problems) == 2 and TOPIC in held)
        assert "500" in held.problems["account/50KTC-2"]
        assert "503" in held.problems["account/50KTC-3"]


def test_a_good_round_resets_the_pause(gateway, monkeypatch):
    pauses, sleep = [], asyncio.sleep

    async def noted(seconds):
        if seconds >= 100:
            pauses.append(seconds)
        await sleep(0 if seconds >= 100 else seconds)

    monkeypatch.setattr(asyncio, "sleep", noted)
    lists = itertools.cycle([None, None, 500])
    gateway.trouble = lambda path: next(lists) if path == ACCOUNTS else None
    made = connector(gateway)
    made.retry_s = (100, 800)
    with running(made):
        eventually(lambda: len(pauses) >= 3)
    assert pauses[:3] == [100, 100, 100]


def test_a_fill_stamped_into_the_next_day_is_said_to_be_left_out(gateway, set_clock):
    set_clock("2025-07-08T15:50-05:00")
    gateway.fill(-300, at="2025-07-08T17:30:00-05:00")
    assert "Fills stamped in the future" in account(gateway).note


def test_accounts_are_chosen_by_name(gateway):
    gateway.account(2)
    with running(connector(gateway, accounts=["50KTC-2", "Gone"])) as held:
        eventually(lambda: set(held) == {"account/50KTC-2", "account/Gone"})
    gone = held["account/Gone"].state
    assert gone.positions is None and "no active account" in gone.note
    assert error_of(gateway, accounts=["Gone"]).setting == "accounts"
    gateway.accounts.clear()
    assert error_of(gateway).fault is Fault.EMPTY


def test_many_accounts_and_feeds_share_one_allowance(gateway, monkeypatch):
    monkeypatch.setattr(topstepx, "MINUTE_S", 1.2)
    for id in range(2, 9):
        gateway.account(id)
    began = time.monotonic()
    with running(connector(gateway, key="a"), connector(gateway, key="b")) as held:
        eventually(lambda: len(held) == 16)
    for count, at in enumerate(sorted(each.at for each in gateway.exchanges)):
        assert count <= (at - began) / 1.2 * 120


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "7"}])
def test_too_many_requests_are_waited_out(gateway, headers):
    gateway.trouble, gateway.headers = on(ACCOUNTS, 429), headers
    assert error_of(gateway).retry_after_s == (7 if headers else topstepx.MINUTE_S)


def test_trouble_at_seeded_points_keeps_the_last_good_state(gateway, monkeypatch):
    trade_a_morning(gateway)
    chance = random.Random(12)
    troubles = ["reset", "close", "silence", 500, 401, failed(1), ok(), b"<html>", b'{"success":t']
    with running(connector(gateway)) as held:
        good = eventually(lambda: held.get(TOPIC)).state
        for trouble in troubles:
            path = chance.choice([ACCOUNTS, POSITIONS, ORDERS, TRADES])
            monkeypatch.setattr(topstepx, "TIMEOUT_S", 0.2 if trouble == "silence" else 10)
            wait_for_requests(gateway, chance.randint(2, 6))
            gateway.trouble = on(path, trouble)
            assert "login" not in eventually(lambda: held.problems.get(TOPIC))
            as_of, tries = held[TOPIC].as_of, len(gateway.times(path))
            eventually(lambda: len(gateway.times(path)) > tries)  # noqa: B023
            assert held[TOPIC].as_of == as_of and held.problems
            gateway.trouble = lambda path: None
            eventually(lambda: not held.problems)
            assert held[TOPIC].as_of > as_of
    assert set(held.sent) == {good}


def test_a_position_without_a_side_is_a_broken_reply(gateway):
    gateway.position(0, 1, 6250)
    assert error_of(gateway).fault is Fault.BROKEN_REPLY


def test_a_token_is_renewed_and_an_expired_one_replaced_unnoticed(gateway, monkeypatch):
    with running(connector(gateway)) as held:
        eventually(lambda: held.get(TOPIC))
        assert not gateway.times(RENEWAL)
        gateway.tokens.clear()
        eventually(lambda: len(gateway.times(LOGIN)) == 2)
        monkeypatch.setattr(topstepx, "RENEW_AFTER_S", 0)
        eventually(lambda: len(gateway.times(RENEWAL)) > 3)
        assert len(gateway.times(LOGIN)) == 2
        gateway.trouble = on(RENEWAL, failed(3))
        eventually(lambda: len(gateway.times(LOGIN)) > 3)
    assert "feed.failed" not in [line["event"] for line in gateway.log]


@pytest.mark.parametrize("reply", [failed(3), failed(9), 401], ids=["key", "subscription", "401"])
def test_a_refused_login_is_not_tried_again(gateway, reply):
    with running(connector(gateway)) as held, Gateway() as other:
        eventually(lambda: held.get(TOPIC))
        gateway.trouble = on(LOGIN, reply)
        gateway.tokens.clear()
        assert "login was refused" in eventually(lambda: held.problems.get(TOPIC))
        other.trouble = on(LOGIN, failed(8))  # the vendor's own fault, which is tried again
        with running(connector(other)):
            eventually(lambda: len(other.times(LOGIN)) > 2)
        assert len(gateway.times(LOGIN)) == 2 and gateway.exchanges[-1].path == LOGIN


def test_the_key_does_not_follow_a_redirect(gateway):
    with Gateway() as other:
        gateway.trouble, gateway.headers = on(LOGIN, 307), {"Location": other.address + LOGIN}
        error = error_of(gateway)
        assert (error.fault, error.status, other.exchanges) == (Fault.STATUS, 307, [])


def test_a_stored_key_goes_to_its_own_address_alone(gateway, monkeypatch, key_store_is):
    for variable, value in (("TOPSTEPX_USERNAME", USER), ("TOPSTEPX_API_KEY", KEY)):
        monkeypatch.delenv(variable)
        key_store.store_key(variable, gateway.address, value)
    assert account(gateway)
    with Gateway() as other:
        assert "TOPSTEPX_USERNAME on the set-up page" in str(error_of(other))
        assert not other.exchanges
    monkeypatch.setenv("TOPSTEPX_API_KEY", "the variable wins")
    assert error_of(gateway).fault is Fault.LOGIN_REFUSED
    key_store_is(key_stores.LOCKED)
    assert "is locked" in str(error_of(gateway, key="mine"))


def test_a_missing_key_is_named(gateway, monkeypatch):
    monkeypatch.delenv("TOPSTEPX_API_KEY")
    assert error_of(gateway).setting == "TOPSTEPX_API_KEY" and not gateway.exchanges


@pytest.mark.parametrize(
    "settings",
    [
        {"address": "http://gateway.invalid"},
        {"address": "https://jo:pw@gateway.invalid"},
        {"address": "https://gateway.invalid/api/Order/place?"},
        {"address": "https://gateway.invalid:x"},
        {"address": "gateway.invalid"},
        {"requests_per_minute": 200},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(msgspec.ValidationError, match=next(iter(settings))):
        vendor_connector({"type": "topstepx", **settings}, Surroundings(Path()))


def test_neither_side_allows_a_path_that_trades():
    assert set(topstepx.PATHS.values()) == ALLOWED
    with (
        pytest.raises(AssertionError),
        Gateway() as gateway,
        socket.create_connection(gateway.server_address) as client,
    ):
        client.sendall(b"POST /api/Order/place HTTP/1.1\r\n\r\n")
        client.recv(1)
    assert gateway.forbidden == ["POST /api/Order/place HTTP/1.1"]


def test_requests_and_replies_meet_the_vendors_specification(gateway, monkeypatch):
    specification = json.loads(shared_file("recordings/projectx-swagger.json").read_bytes())
    closed = {  # so that a misspelt optional field fails too
        name: {**schema, "additionalProperties": False}
        for name, schema in specification["definitions"].items()
    }
    monkeypatch.setattr(topstepx, "RENEW_AFTER_S", 0)
    trade_a_morning(gateway)
    gateway.position(1, 1, 70, contractId="CON.F.US.NEW.U25")
    account(gateway)
    monkeypatch.setenv("TOPSTEPX_API_KEY", "wrong")
    assert error_of(gateway).fault is Fault.LOGIN_REFUSED
    assert {each.path for each in gateway.exchanges} == ALLOWED
    for _, path, body, reply in gateway.exchanges:
        operation = specification["paths"][path]["post"]
        [request] = operation.get("parameters", [{"schema": {"type": "null"}}])
        for value, part in ((body, request), (reply, operation["responses"]["200"])):
            jsonschema.Draft4Validator({**part["schema"], "definitions": closed}).validate(value)


def test_serve_shows_the_account_and_then_its_failure(gateway, tmp_path):
    gateway.position(2, 3, 6250.25)
    gateway.order(4, 0, 3, stopPrice=6260)
    config = tmp_path / "desk.toml"
    config.write_text(
        f'[[feed]]\ntype = "topstepx"\naddress = "{gateway.address}"\nrequests_per_minute = 180\n'
    )
    with Served("--config", config) as served:
        eventually(lambda: "Short 3 ESU5 avg 6,250.25" in served.snapshot().markdown)
        gateway.trouble = lambda path: "reset"
        eventually(lambda: "Source failing" in served.snapshot().markdown)
        markdown = served.snapshot().markdown
    assert "Stop 6,260.00 for 3" in markdown
    assert_no_secret(markdown, served.process.log, served.process.stderr)


@pytest.mark.parametrize("evening", ["2025-07-03T18:30-04:00", "2025-07-06T19:00-04:00"])
def test_the_day_that_ended_is_kept_until_there_is_a_trade(gateway, set_clock, evening):
    gateway.fill(9000, at="2025-07-02T16:00:00-04:00")
    gateway.fill(-300, at="2025-07-02T19:00:00-04:00")
    gateway.fill(100, at="2025-07-03T10:00:00-04:00")
    set_clock(evening)
    with running(connector(gateway)) as held:
        state = eventually(lambda: held.get(TOPIC)).state
        ended = EndedDay(trading_day=date(2025, 7, 3), pnl=-202.8, trades=2, win_rate=0.5)
        assert state.ended_day == ended
        assert (state.day_pnl, state.trades, state.day_lows, state.carried) == (0, (), (), ())
        gateway.fill(at=evening.replace("-04", ":00-04"))
        eventually(lambda: held[TOPIC].state.ended_day is None)


def test_what_was_carried_and_the_days_lows(gateway):
    gateway.position(2, 1, 22_900, contractId=NQ)
    for minute, gain, price in ((1, -500, 6240), (2, 100, 6252), (3, -250, 6245)):
        gateway.fill(gain, f"2025-07-08T14:0{minute}:00Z", side=1, price=price, fees=1)
    state = account(gateway)
    assert state.carried == (
        Position(symbol="NQU5", quantity=-1, avg_price=22_900, point_value=20),
        Position(symbol="ESU5", quantity=3, avg_price=6250, point_value=50),
    )
    assert [(low.at.minute, low.pnl) for low in state.day_lows] == [(1, -501), (3, -653)]


def test_an_order_that_is_being_cancelled_is_listed(gateway):
    gateway.order(4, 1, 1, stopPrice=6240, status=7)
    [order] = account(gateway).orders
    assert (order.type, order.is_changing) == ("stop", True)


def test_a_treasury_has_a_trade_date_on_a_good_friday_with_a_jobs_report(gateway, set_clock):
    gateway.fill(50, at="2026-04-03T08:35:00-04:00", contractId=ZN, fees=0)
    set_clock("2026-04-03T09:00-04:00")
    state = account(gateway)
    assert (state.trading_day, state.day_pnl) == (date(2026, 4, 3), 50)
    assert state.day_ends_at == datetime(2026, 4, 3, 22, tzinfo=UTC)
    set_clock("2026-04-06T09:00-04:00")
    state = account(gateway)
    assert (state.day_pnl, state.ended_day.trading_day) == (0, date(2026, 4, 3))


def test_the_day_that_ended_is_in_a_table_also_once_this_one_has_a_trade(gateway):
    gateway.fill(at="2025-07-07T10:00:00-04:00")
    gateway.fill(100, at="2025-07-07T10:05:00-04:00", side=1, price=6252)
    gateway.fill()
    gateway.fill(0, side=1)
    with running(connector(gateway)) as held:
        (day,) = eventually(lambda: held.tables.get("account_history/50KTC-1")).days
    assert (day.trading_day, day.pnl) == (date(2025, 7, 7), 97.2)
    assert [(it.entry_price, it.exit_price, it.pnl) for it in day.trades] == [(6250, 6252, 97.2)]
