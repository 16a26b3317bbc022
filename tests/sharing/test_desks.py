"""Desks that share through a real server, which runs the example's room.conf."""

import json
import signal
import time
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import zmq

from aggregator import Aggregator, Publisher, SnapshotClient
from aggregator.demo import chart as demo
from aggregator.demo import market
from aggregator.demo.market import SIMULATED
from aggregator.demo.strikes import strikes
from aggregator.feeds.run.settings import Feed
from aggregator.feeds.sources.documents import document_connectors
from aggregator.modules import Account, Chart, Flow, Gex, News
from tests.sharing.cluster import (
    MODULES,
    Cluster,
    connector,
    desk,
    feeding,
    live,
    member,
    problem,
    spot,
    watching,
)
from tests.support import PATIENCE_S, Served, eventually, posix_only

KEYS = ["ES 03-27", "a.b..c.", "*", ">", "x/y", "Ünï ☃", "k" * 128, "☃" * 128]


def gex(spot):
    return Gex(symbol="SPX", spot=spot)


def names(aggregator):
    snapshot = aggregator.snapshot()
    return {*snapshot.topics, *snapshot.problems}


async def stored(jetstream):
    watcher = await (await jetstream.key_value("room")).watchall()
    values = []
    while entry := await watcher.updates():
        values.append(entry.value)
    return b"".join(values)


def test_the_example_member_waits_for_the_bucket_and_takes_the_rooms_topics(nats, source, bus):
    settings = nats.folder / "member.toml"
    settings.write_text(settings.read_text().replace("tls://127.0.0.1:4222", nats.urls[0]))
    as_of = datetime.now(UTC) - timedelta(seconds=100)
    for key in KEYS:
        bus.publish(gex(len(key)), key=key, as_of=as_of, stale_after_s=3600)
    bus.publish(Gex(symbol="SPX", spot=1, simulated=True), as_of=as_of, stale_after_s=90)
    bus.publish(Account(name="PRIVATE", balance=1))
    bus.report_problem(Chart, "PRIVATE")
    with Served("--config", settings) as served:
        eventually(lambda: "no desk shares" in problem(served, "gex/nats"))
        with nats.share(source) as share:
            eventually(lambda: names(served) == {"gex", *(f"gex/{key}" for key in KEYS)})
            eventually(lambda: all(spot(served, f"gex/{key}") == len(key) for key in KEYS))
            snapshot = served.snapshot()
            held = snapshot.topics["gex"]
            assert (held.shared, held.stale, held.as_of) == (True, True, as_of)
            assert 100 < held.age_s < 200
            assert [name for name, it in snapshot.topics.items() if it.state.simulated] == ["gex"]
            assert b"SPX" in (bucket := nats.call(stored)) and b"PRIVATE" not in bucket

            assert share.stop() == 0
            eventually(lambda: problem(served) == "the sharing desk has stopped sharing")
        assert "sesame" not in str([share.log, share.stderr, served.process.log])
        assert share.stderr == served.process.stderr == []
    with SnapshotClient(source.snapshots) as client:
        assert client.status().snapshots == 0  # so its log has no `snapshot.served` either


def test_a_member_can_look_into_the_shared_gamma(nats, source, bus):
    now = datetime.now(UTC)
    state = SIMULATED["gex"](now)
    bus.publish(strikes(state, now))
    bus.publish(state)
    with nats.share(source), member(nats) as taking, SnapshotClient(taking.snapshots) as client:
        eventually(lambda: names(taking) == {"gex"})
        eventually(lambda: "|Strike" in client.lookup("strikes").markdown)
        assert "From another desk" in client.lookup("strikes").markdown


def test_each_side_chooses_its_modules(nats, source, bus):
    bus.publish(gex(1))
    bus.publish(News(headlines=()))
    bus.publish(Account(balance=1), key="house")
    bus.publish(Account(balance=2), key="mine")
    with (
        nats.share(source, "--only", "gex", "account/house"),
        member(nats) as plain,
        member(nats, only=["account", "news"], key="room") as asking,
    ):
        eventually(lambda: names(plain) == {"gex"})
        eventually(lambda: names(asking) == {"account/room/house"})


def test_the_condition_travels(nats, source, bus):
    bus.publish(gex(1))
    with (
        nats.share(source),
        member(nats) as here,
        zmq.Context() as context,
        context.socket(zmq.XPUB) as raw,
    ):
        eventually(lambda: spot(here) == 1)
        bus.report_problem(Gex, "the file is missing")
        bus.report_problem(Flow, "no key")
        eventually(lambda: "the file is missing" in problem(here))
        eventually(lambda: "no key" in problem(here, "flow"))
        assert here.snapshot().topics["gex"].state.spot == 1
        bus.publish(gex(2))
        bus.clear(Flow)
        eventually(lambda: spot(here) == 2 and names(here) == {"gex"})

        raw.connect(source.updates)
        raw.recv()
        raw.send_multipart([b"gex", b'{"state": {}}'])
        eventually(lambda: "refused (state.symbol: required" in problem(here))
        update = {"source": "a", "seq": 1, "as_of": datetime.now(UTC).isoformat()}
        update |= {"heartbeat_s": 0.05, "state": {"symbol": "NDX"}}
        raw.send_multipart([b"gex/NDX", json.dumps(update).encode()])
        eventually(lambda: "its publisher is silent" in problem(here, "gex/NDX"))
        eventually(lambda: here.snapshot().topics["gex/NDX"].publisher == "silent")

        bus.publish(gex(3))
        eventually(lambda: spot(here) == 3)
        source.stop()
        eventually(lambda: "aggregator does not answer" in problem(here), 10)
        with Aggregator(source.updates, source.snapshots):
            eventually(lambda: spot(here) == 3 and names(here) == {"gex"})


def test_a_dead_desk_is_never_live_and_its_next_run_clears_up(nats, source, bus):
    bus.publish(gex(1))
    bus.publish(gex(2), key="withdrawn")
    bus.publish(Account(name="PRIVATE"))
    with member(nats) as early:
        with nats.share(source, "--only", "gex", "account"):
            eventually(lambda: spot(early) == 1 and spot(early, "gex/withdrawn"))
        killed = time.monotonic()
        with member(nats) as late, watching(lambda: live(late)) as seen:
            eventually(lambda: problem(late) == "the sharing desk is silent")
            assert late.snapshot().topics["gex"].state.spot == 1
            eventually(lambda: problem(early) == "the sharing desk is silent")
            assert time.monotonic() - killed < 10
        assert seen and not any(seen)

        bus.clear(Gex, key="withdrawn")
        with nats.share(source):
            eventually(lambda: spot(early) == 1 and names(early) == {"gex"})
            assert b"PRIVATE" not in nats.call(stored)


@posix_only
def test_no_account_is_left_in_the_bucket_and_a_desk_can_be_withdrawn(nats, source, bus):
    bus.publish(gex(1))
    bus.publish(Account(name="PRIVATE"))
    with member(nats) as here:
        with nats.share(source, "--only", "gex,account") as share:
            assert share.wait_for("share.started")["topics"] == ["gex", "account"]
            eventually(lambda: spot(here) == 1)
            assert b"PRIVATE" in nats.call(stored)
            assert share.stop() == 0
        assert b"SPX" in (left := nats.call(stored)) and b"PRIVATE" not in left
        for status in (0, 1):  # the second finds nothing
            with nats.share(source, "--withdraw") as withdraw:
                assert withdraw.popen.wait(PATIENCE_S) == status
        assert not nats.call(stored)
        eventually(lambda: "gex" not in names(here))


def test_what_was_withdrawn_while_the_member_was_away_goes(nats, source, bus):
    bus.publish(gex(1))
    bus.publish(gex(2), key="withdrawn")
    with nats.share(source), desk() as here:
        with feeding(here, connector(nats.urls)):
            eventually(lambda: spot(here) and spot(here, "gex/withdrawn"))
        eventually(lambda: "stopped taking" in problem(here))
        bus.clear(Gex, key="withdrawn")
        with feeding(here, connector(nats.urls)):
            eventually(lambda: spot(here) == 1 and names(here) == {"gex"})


def test_a_local_feed_wins_and_nothing_is_shared_on(nats, source, bus, tmp_path):
    file = tmp_path / "gex.json"
    file.write_text('{"symbol": "SPX", "spot": 7}')
    local = document_connectors(Feed(module="gex", source=str(file)), MODULES["gex"])
    bus.publish(gex(1))
    bus.publish(gex(2), key="room")
    with desk() as here, feeding(here, connector(nats.urls), *local):
        with nats.share(source) as share:
            eventually(lambda: spot(here, "gex/room") == 2 and spot(here) == 7)
            file.write_text("null")
            eventually(lambda: spot(here) == 1)
            file.write_text('{"symbol": "SPX", "spot": 8}')
            eventually(lambda: spot(here) == 8)
            with nats.share(here), member(nats) as third:
                eventually(lambda: spot(third) == 8)  # of two desks', the later
                bus.clear(Gex, key="room")
                eventually(lambda: names(third) == names(here) == {"gex"})
        assert not share.events("share.failed")


@posix_only
def test_a_second_share_of_one_name_stands_by(nats, source, bus):
    bus.publish(gex(1))
    with nats.share(source) as first, member(nats) as here:
        eventually(lambda: spot(here) == 1)
        with nats.share(source) as second:
            assert "Standing by" in second.wait_for("share.failed")["reason"]
            first.popen.send_signal(signal.SIGSTOP)
            bus.publish(gex(2))
            eventually(lambda: spot(here) == 2)
            first.popen.send_signal(signal.SIGCONT)
            eventually(lambda: "Standing by" in str(first.events("share.failed")))
            bus.publish(gex(3))
            eventually(lambda: spot(here) == 3)


def test_a_bucket_that_is_deleted_or_damaged_is_filled_again(tmp_path, source):
    async def damage(jetstream):
        bucket = await jetstream.key_value("room")
        for key in await bucket.keys():
            if ".gex." in key:
                await jetstream.purge_stream("KV_room", subject=f"$KV.room.{key}")

    config = "listen: $ROOM_LISTEN\nmax_payload: 64KB\njetstream { store_dir: $ROOM_STORE }"
    with Cluster(tmp_path, 1, config) as nats, Publisher(source.updates) as bus:
        nats.urls = [url.replace("tls:", "nats:") for url in nats.urls]
        bus.publish(gex(1))
        bus.publish(Gex(symbol="SPX", note="x" * 70_000), key="large")
        with nats.share(source, env={}), member(nats) as here:
            eventually(lambda: spot(here) == 1 and "larger" in problem(here, "gex/large"))
            nats.call(lambda jetstream: jetstream.delete_key_value("room"))
            bus.publish(gex(2))
            bus.clear(Gex, key="large")
            eventually(lambda: spot(here) == 2 and names(here) == {"gex"})
            nats.call(damage)
            eventually(lambda: b"SPX" in nats.call(stored))


@posix_only
@pytest.mark.parametrize("nats", [3], indirect=True)
def test_a_cluster_loses_no_last_update_and_shows_nothing_old_as_live(nats, source, bus):
    published = []

    def publish():
        published.append(time.monotonic())
        bus.publish(gex(len(published)))

    def all_have_the_last():
        return all(spot(each) == len(published) for each in (one, other))

    def look():
        return time.monotonic(), spot(one)

    publish()
    with nats.share(source), member(nats) as one, member(nats) as other, watching(look) as seen:
        eventually(all_have_the_last, 60)
        for server in range(3):
            publish()
            nats.kill(server)
            publish()
            eventually(all_have_the_last, 60)
            nats.start(server)

        nats.kill()
        publish()
        eventually(lambda: problem(one) and problem(other), 10)
        nats.start()
        eventually(all_have_the_last, 60)

        for server in nats.servers.values():  # no connection closes, as when a cable is cut
            server.popen.send_signal(signal.SIGSTOP)
        eventually(lambda: problem(one) and problem(other), 10)
        nats.kill()
        publish()
        nats.start()
        eventually(all_have_the_last, 60)

    shown = [(at, int(number)) for at, number in seen if number]
    assert [number for _, number in shown] == sorted(number for _, number in shown)
    assert all(at - published[number] < 10 for at, number in shown if number < len(published))


@pytest.mark.parametrize("nats", [3], indirect=True)
def test_a_restarted_cluster_does_not_revive_a_dead_desk(nats, source, bus):
    bus.publish(gex(1))
    with member(nats) as early:
        with nats.share(source):
            eventually(lambda: spot(early) == 1, 60)
        nats.kill()
        eventually(lambda: problem(early), 10)
        with member(nats) as late, watching(lambda: live(early) or live(late)) as seen:
            nats.start()
            for each in (early, late):
                eventually(lambda each=each: problem(each) == "the sharing desk is silent", 60)
                assert each.snapshot().topics["gex"].state.spot == 1
        assert seen and not any(seen)


@pytest.mark.parametrize("only", [("chart",), ("chart", "bars")])
def test_a_charts_table_is_shared_only_if_it_is_named(nats, source, bus, only):
    now = datetime.now(UTC)
    bus.publish(demo.bars(now))
    bus.publish(demo.chart(now))
    with nats.share(source, "--only", *only), member(nats, only=["chart", "bars"]) as taker:
        eventually(lambda: live(taker, "chart"))
        with SnapshotClient(taker.snapshots, timeout_s=PATIENCE_S) as client:
            eventually(lambda: ("no table" in client.lookup("bars").markdown) != ("bars" in only))
        assert (b'"turnover"' in nats.call(stored)) == ("bars" in only)


@pytest.mark.parametrize("only", [("account",), ("account", "account_history")])
def test_an_accounts_table_is_shared_only_if_it_is_named(nats, source, bus, only):
    now, is_named = datetime.now(UTC), "account_history" in only
    bus.publish(market.history(now))
    bus.publish(market.account(now))
    taken = ["account", "account_history"]
    with nats.share(source, "--only", *only), member(nats, only=taken) as taker:
        eventually(lambda: live(taker, "account"))
        with SnapshotClient(taker.snapshots, timeout_s=PATIENCE_S) as client:
            yesterday = partial(client.lookup, "trades", start="yesterday")
            eventually(lambda: ("another desk's" in yesterday().markdown) == is_named)
        assert (b'"days"' in nats.call(stored)) == is_named
