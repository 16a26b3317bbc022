"""A changed settings file under `aggregator start`, as real processes."""

import json
import os
import time
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from aggregator import Publisher, key_store
from aggregator.core.changes import changes
from aggregator.desk.settings import load
from aggregator.desk.topics import topics_by_feed
from aggregator.desk.watch import NOT_APPLIED
from aggregator.modules import Account
from tests.connectors.test_files import write
from tests.connectors.topstepx_server import KEY, LOGIN, USER, Gateway
from tests.support import eventually

FEED = '[[feed]]\nmodule = "{}"\nsource = "{}.json"\n'.format
GEX, ACCOUNT, GONE = FEED("gex", "gex"), FEED("account", "account"), FEED("news", "gone")
STORE = {"PYTHON_KEYRING_BACKEND": "tests.key_stores.FolderStore"}


@pytest.fixture
def desk(new_desk):
    """Not started yet."""
    (new_desk.folder / "gex.json").write_text('{"symbol": "SPX", "spot": 5321.4}')
    set_balance(new_desk, 50_000)
    return new_desk


@pytest.fixture
def gateway():
    with Gateway() as gateway:
        gateway.account()
        gateway.feed = f'[[feed]]\ntype = "topstepx"\naddress = "{gateway.address}"\n'
        yield gateway


def store(gateway, key):
    key_store.store_key("TOPSTEPX_USERNAME", gateway.address, USER)
    key_store.store_key("TOPSTEPX_API_KEY", gateway.address, key)


def set_balance(desk, balance):
    state = {"name": "A", "balance": balance, "positions": [], "day_pnl": 0}
    write(desk.folder / "account.json", json.dumps(state), time.time())


def save(desk, text):
    def attempt():
        try:
            write(desk.file, text, time.time())
        except PermissionError:  # on Windows, while it is being read
            return False
        return True

    eventually(attempt)


def status(desk):
    with desk.client() as client:
        return client.status()


def comes_to_hold(desk, *topics):
    eventually(lambda: {*(now := status(desk)).topics, *now.problems} == set(topics))


def account(desk, **fields):
    """The topic, once its state has these."""

    def matching():
        topic = desk.snapshot().topics.get("account")
        return topic and all(getattr(topic.state, k) == v for k, v in fields.items()) and topic

    return eventually(matching)


def test_sources_come_and_go_beside_one_that_stays_logged_in(desk, gateway):
    store(gateway, KEY)
    desk.start(env=STORE)
    save(desk, gateway.feed)
    comes_to_hold(desk, "account/50KTC-1")
    save(desk, "[accounts.A]\ndaily_loss_limit = 1\n" + GONE + ACCOUNT + gateway.feed + GEX)
    comes_to_hold(desk, "account/50KTC-1", "account/A", "gex", "news/gone")
    held = [["news/gone"], ["account/A"], ["account/50KTC-1"], ["gex"]]
    eventually(lambda: topics_by_feed(load(desk.file, remember=False)) == held)
    save(desk, gateway.feed)
    comes_to_hold(desk, "account/50KTC-1")
    assert len(gateway.times(LOGIN)) == 1
    assert not desk.process.events("topic.cleared", topic="account/50KTC-1")
    save(desk, ACCOUNT)
    comes_to_hold(desk, "account")
    (started,) = desk.process.events("feeds.started")
    child = psutil.Process(started["pid"])
    ports = lambda: {it.raddr.port for it in child.net_connections() if it.raddr}  # noqa: E731
    eventually(lambda: gateway.server_port not in ports())


def test_a_refused_login_is_tried_again_only_with_another_key(desk, gateway):
    store(gateway, "wrong")
    save(desk, gateway.feed)
    desk.start(env=STORE)
    eventually(lambda: "the login was refused" in desk.snapshot().markdown)
    save(desk, text := "point_values = {XYZ = 5}\n" + GEX + gateway.feed)
    comes_to_hold(desk, "gex", "account/topstepx")
    store(gateway, KEY)
    save(desk, text)
    comes_to_hold(desk, "gex", "account/50KTC-1")
    assert [it.body["apiKey"] for it in gateway.exchanges if it.path == LOGIN] == ["wrong", KEY]


def test_limits_change_while_their_source_fails_and_its_data_stays_as_old(desk):
    feed = ACCOUNT + "daily_loss_limit = 900\n"
    save(desk, "[accounts.A]\ndaily_loss_limit = 500\nsimulated = true\n" + feed)
    desk.start()
    first = account(desk, daily_loss_limit=500, simulated=True)
    (desk.folder / "account.json").unlink()
    problem = eventually(lambda: status(desk).problems.get("account"))
    save(desk, "[accounts.A]\ndaily_loss_limit = 700\n" + feed)
    assert account(desk, daily_loss_limit=700, simulated=False).as_of == first.as_of
    save(desk, feed)
    assert account(desk, daily_loss_limit=900).as_of == first.as_of
    assert status(desk).problems == {"account": problem}


def test_a_trailing_floor_follows_its_table_and_all_is_there_after_a_restart(desk):
    table = '[accounts.A]\ndrawdown_floor = 47000\ndrawdown_trails = "intraday"\ndrawdown = {}\n'
    save(desk, ACCOUNT)
    desk.start()
    account(desk, drawdown_floor=None)
    save(desk, table.format(2000) + ACCOUNT)
    account(desk, drawdown_floor=48_000)
    set_balance(desk, 51_000)
    account(desk, drawdown_floor=49_000)
    set_balance(desk, 50_500)
    account(desk, balance=50_500)
    save(desk, table.format(2500) + ACCOUNT)
    account(desk, drawdown_floor=48_500)
    desk.restart()
    assert account(desk).state.drawdown_floor == 48_500
    save(desk, ACCOUNT)
    account(desk, drawdown_floor=None, drawdown=None)


def test_another_publishers_account_gets_the_change_too(desk):
    desk.start()
    with Publisher(os.environ["AGGREGATOR_UPDATES"]) as bus:
        bus.publish(Account(name="A"), as_of=(at := datetime(2026, 3, 2, tzinfo=UTC)))
        account(desk, daily_loss_limit=None)
        save(desk, "[accounts.A]\ndaily_loss_limit = 500\n")
        assert account(desk, daily_loss_limit=500).as_of == at


def test_a_mistake_leaves_the_last_good_settings_also_to_a_new_feeds_process(desk):
    save(desk, GONE + ACCOUNT)
    desk.start()
    comes_to_hold(desk, "news/gone", "account")
    child = psutil.Process(desk.process.wait_for("feeds.started")["pid"])
    child.suspend()  # so it never learns of the change
    save(desk, GEX)
    desk.process.wait_for("settings.applied", changed=["feed"])
    save(desk, '[[feed]]\ntype = "topstepx"\nadress = "x"\n')
    eventually(lambda: NOT_APPLIED in desk.snapshot(detail="brief").markdown)
    child.kill()
    comes_to_hold(desk, "gex")
    (refusal,) = desk.process.events("settings.not_applied")
    assert "unknown setting `adress`" in refusal["reason"]
    save(desk, GEX)
    eventually(lambda: NOT_APPLIED not in desk.snapshot().markdown)


def test_a_platform_takes_over_an_exported_account_with_no_trade_invented_or_lost(desk, gateway):
    store(gateway, KEY)
    rows = ["time,account,symbol,side,quantity,price,commission"]
    days = [datetime.now(UTC) - timedelta(days=back) for back in (21, 14)]

    def export(day):
        for minute, (side, price) in enumerate([("Buy", 5000), ("Sell", 5001)]):
            monday = day - timedelta(days=day.weekday())
            rows.append(f"{monday:%Y-%m-%d}T15:0{minute}:00Z,50KTC-1,ES,{side},1,{price},0")
        write(desk.folder / "fills.csv", "\n".join(rows) + "\n", time.time())

    def trades():
        with desk.client() as client:
            found = client.lookup(
                "trades", start=f"{days[0] - timedelta(days=7):%Y-%m-%d}", end="today"
            )
        return [it["pnl"] for it in json.loads(bytes(found.data))["trades"]]

    def source():
        topic = desk.snapshot().topics.get("account/50KTC-1")
        return topic and ("file" if topic.state.read_from else "platform")

    export(days[0])
    journal = 'journal = "journal.sqlite3"\ntrade_days = 365\n'
    save(desk, file := journal + '[[feed]]\nmodule = "account"\nsource = "fills.csv"\n')
    desk.start(env=STORE)
    eventually(lambda: source() == "file")
    save(desk, file + gateway.feed)
    eventually(lambda: source() == "platform")
    export(days[1])
    eventually(lambda: trades() == [50, 50])
    row = desk.call("GET", "/api/set-up/overview")["sources"][0]
    assert (row["topics"], row["yielded"]) == ([], ["account/50KTC-1"])
    before = desk.snapshot()
    save(desk, file)
    eventually(lambda: source() == "file")
    assert "its source changed" in changes(before, desk.snapshot()).markdown
    assert trades() == [50, 50]
    save(desk, journal + gateway.feed)
    eventually(lambda: source() == "platform")
    assert trades() == [50, 50]  # from the journal alone
