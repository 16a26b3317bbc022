import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import databento_dbn as dbn
import msgspec
import numpy as np
import pytest
import zstandard
from structlog.testing import capture_logs

from aggregator import key_store
from aggregator.feeds import Document, read_chart
from aggregator.feeds.chart.batches import trade_batch
from aggregator.feeds.run.runner import read_once
from aggregator.feeds.vendors import databento
from aggregator.feeds.vendors.connector import Surroundings, vendor_connector
from tests.connectors.databento_server import (
    KEY,
    METADATA,
    Gateway,
    caught_up,
    error,
    heartbeat,
    mapping,
    nanos,
    trades,
)
from tests.connectors.following import MODULES, running
from tests.support import Served, eventually, free_port, sample

OPEN = datetime(2024, 3, 4, 23, tzinfo=UTC)  # of Tuesday's session
HOUR = timedelta(hours=1)
ES = mapping("ESH4")


@pytest.fixture
def gateway(monkeypatch):
    monkeypatch.setenv("DATABENTO_API_KEY", KEY)
    monkeypatch.setattr(databento, "LIVE_PAUSE_S", 0.001)
    with Gateway() as gateway:
        yield gateway


def connector(address, symbols="ESH4", **settings):
    table = {"type": "databento", "address": address, "symbols": symbols, **settings}
    made = vendor_connector(table, Surroundings(None))
    made.retry_s = (0.001, 0.001)
    return made


@contextmanager
def desk(gateway, *symbols, **settings):
    with running(connector(gateway.address, symbols or "ESH4", **settings)) as held:
        yield held


def tape(start=OPEN, hours=2, count=600, price=5000, instrument=1):
    """Many of its trades share a time, as those of one order do."""
    rng = np.random.default_rng(count)
    steps = np.sort(rng.integers(0, count // 3, count))
    at = nanos(start) + (steps - steps[0]) * (hours * 3600 * 10**9 // (count // 3))
    prices = price + rng.integers(-40, 40, count) / 4
    return trades(at, prices, rng.integers(1, 9, count), rng.choice(["A", "B"], count), instrument)


def replay(rows, names=ES):
    return names + rows.tobytes() + caught_up(rows["at"][-1])


def unbroken(rows, contract="ESH4"):
    data = METADATA + mapping(contract, instrument=int(rows["id"][0])) + rows.tobytes()
    return read_chart(Document(data, datetime.now(UTC)))[0].state


def shows(held, chart, topic="chart"):
    eventually(lambda: topic in held and held[topic].state == chart and not held.problems)


def recording(name):
    with sample(f"../recordings/{name}").open("rb") as file:
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True).read()


def real_trades():
    records = dbn.DBNDecoder().write_and_decode(recording("es-mbo-2023-12-25.dbn.zst"))[1:]
    rows = [(r.ts_event, r.price / 1e9, r.size, str(r.side)) for r in records if r.action == "T"]
    return trades(*map(list, zip(*rows, strict=True)))


def figures(chart):
    return chart.volume, chart.delta, chart.vwap, chart.poc, chart.vah, chart.val


REFERENCE = (9892, 796, 4808.7227, 4810, 4811.25, 4807.75)


def test_the_reference_figures_come_through_serve_despite_breaks(gateway, tmp_path):
    rows, names, rng = real_trades(), mapping("ES.v.0", "ESH4"), random.Random(1)
    assert len(rows) == 2973
    file = tmp_path / "desk.toml"
    file.write_text(
        f'[[feed]]\ntype = "databento"\nsymbols = ["ES.v.0"]\naddress = "{gateway.address}"'
    )
    with Served("--config", file) as served, served.client() as reader:

        def until(text):
            return eventually(lambda: text in (it := reader.snapshot()).markdown and it)

        part = rows[: rng.randrange(len(rows))]
        client = gateway.accept().start(names, part)
        assert "Last price: n/a" in until("Catching up").markdown
        client.send(caught_up(part["at"][-1]))
        until(f"volume {part['size'].sum():,};")
        client.reset()
        until("Source failing")
        gateway.accept().start(replay(rows, names)[: rng.randrange(rows.nbytes)]).close()
        client = gateway.accept().start(replay(rows, names))
        snapshot = until("volume 9,892;")
        assert figures(snapshot.topics["chart"].state) == REFERENCE
        assert not snapshot.problems
        bars = reader.lookup("bars", start="2023-12-25T23:00Z", end="2023-12-26T00:00Z")
        assert "volume 9,892; delta +796" in bars.markdown
        client.send(error(2, "Key deactivated")).close()
        assert figures(until("the login was refused").topics["chart"].state) == REFERENCE
        assert KEY[-5:] not in f"{served.process.log} {served.process.stderr} {reader.snapshot()}"


@pytest.mark.parametrize("seed", range(3))
def test_breaks_at_any_byte_change_no_figure_and_never_turn_the_chart_back(
    gateway, monkeypatch, seed
):
    rows, rng = real_trades(), random.Random(seed)
    endings = rng.sample(["reset", "close", "fall_silent"] * 2, 6)
    with desk(gateway) as held:
        for ending, now in zip(endings, sorted(rng.sample(range(1, 2900), 6)), strict=True):
            data = replay(rows[:now]) + rows[now : now + 70].tobytes()
            cut = rng.choice([rng.randrange(len(data)), len(data) - rng.randrange(70 * 48)])
            client = gateway.accept().start()
            with monkeypatch.context() as patch:
                if ending == "fall_silent":
                    patch.setattr(databento, "SILENCE_S", 0.1)
                with suppress(ConnectionError):  # on a busy machine it may have given up already
                    client.send(data[:cut])
                getattr(client, ending)()
            if ending == "fall_silent":
                eventually(lambda: held.problems == {"chart": "the server did not answer in time"})
        gateway.accept().start(replay(rows))
        shows(held, unbroken(rows))
    volumes = [chart.volume or 0 for chart in held.sent]
    assert volumes == sorted(volumes)
    assert figures(held.sent[-1]) == REFERENCE


def test_a_tape_counts_each_trade_once_wherever_batches_and_replays_are_cut():
    rng, settings = random.Random(0), databento.Settings(symbols="ESH4")
    for _ in range(40):
        at = nanos(OPEN) // 1000 + np.cumsum(rng.choices([0, 0, 0, 5, -1], k=30)) + 100
        rows, played = (
            trade_batch(at, 5000, 2.0 ** np.arange(30)),
            databento.LiveChart("ESH4", settings),
        )
        for end in [*rng.choices(range(1, 30), k=3), 30]:
            played.rewind()
            for batch in np.split(rows[:end], sorted(rng.sample(range(1, end), end // 4))):
                played.add(batch)
        assert played.session.chart().volume == 2**30 - 1


def test_it_shows_no_price_until_caught_up_and_keeps_the_old_ones_through_a_replay(gateway):
    rows, source = tape(), connector(gateway.address)
    with running(source) as held:
        client = gateway.accept().start(ES, rows[:200], heartbeat(rows["at"][199]))
        assert "Catching up" in eventually(lambda: held.get("chart")).state.note
        assert source.is_catching_up
        client.send(rows[200:300], caught_up(rows["at"][299]))
        shows(held, unbroken(rows[:300]))
        before = held["chart"]
        client.close()
        client = gateway.accept().start(ES, rows[:400])
        assert held.problems == {"chart": "the connection was lost"}
        assert "before a break" in held["chart"].state.note
        assert held["chart"].as_of == before.as_of
        client.send(rows[400:], caught_up(rows["at"][-1]))
        shows(held, unbroken(rows))
    sums = [None, rows["size"][:300].sum(), rows["size"].sum()]
    assert list(dict.fromkeys(chart.volume for chart in held.sent)) == sums


def test_a_quiet_market_is_no_failure_and_a_heartbeat_makes_no_price_younger(gateway):
    rows = tape()
    with desk(gateway, "ESH4", "NQH4") as held:
        client = gateway.accept().start(replay(rows))
        shows(held, unbroken(rows), "chart/ESH4")
        client.send(heartbeat(nanos(OPEN + 9 * HOUR)), mapping("NQH4", instrument=2))
        eventually(lambda: "has no trade" in held["chart/NQH4"].state.note)
        assert nanos(held["chart/ESH4"].as_of) == rows["at"][-1]
        assert not held.problems


def test_a_prior_day_survives_a_replay_that_no_longer_holds_it(gateway):
    rows = np.concatenate([tape(OPEN - 24 * HOUR, 22), tape()])
    assert "prior day high" in unbroken(rows).levels
    with desk(gateway) as held:
        client = gateway.accept().start(replay(rows[:700]))
        shows(held, unbroken(rows[:700]))
        client.reset()
        gateway.accept().start(replay(rows[400:]))
        shows(held, unbroken(rows))


def test_a_break_that_the_replay_does_not_cover_is_a_gap(gateway):
    rows = tape()
    with desk(gateway) as held:
        gateway.accept().start(replay(rows[:200])).close()
        gateway.accept().start(replay(rows[300:]))
        eventually(lambda: "has a gap in this session" in (held["chart"].state.note or ""))


@pytest.mark.parametrize("is_friday_whole", [True, False])
def test_a_weekend_is_no_gap(gateway, is_friday_whole):
    friday, monday = tape(OPEN - 96 * HOUR, 22), tape(OPEN - 24 * HOUR + timedelta(seconds=1))
    saturday = heartbeat(nanos(OPEN - 48 * HOUR)) * is_friday_whole
    with desk(gateway) as held:
        gateway.accept().start(replay(friday), saturday).close()
        gateway.accept().start(replay(monday))
        eventually(lambda: held["chart"].state.volume and not held.problems)
        eventually(lambda: nanos(held["chart"].as_of) == monday["at"][-1])
    chart = held["chart"].state
    assert ("prior day high" in chart.levels) == is_friday_whole
    assert "gap in this session" not in (chart.note or "")


def test_skipped_records_are_fetched_again(gateway):
    rows = tape()
    with desk(gateway) as held:
        client = gateway.accept().start(replay(rows[:200]))
        shows(held, unbroken(rows[:200]))
        client.send(error(7), rows[300:])
        gateway.accept().start(replay(rows))
        shows(held, unbroken(rows))
    assert {it.volume for it in held.sent} == {None, rows["size"][:200].sum(), rows["size"].sum()}


@pytest.mark.parametrize("reconnects", [True, False])
def test_a_roll_never_mixes_contracts(gateway, reconnects):
    march, june = tape(), tape(count=900, price=5060, instrument=2)
    with desk(gateway, "es.V.0") as held:
        client = gateway.accept().start(replay(march[:300], mapping("ES.v.0", "ESH4")))
        assert client.subscribed == {"continuous": ["ES.v.0"]}
        eventually(lambda: "chart" in held and held["chart"].state.volume)
        if reconnects:
            client.reset()
            client = gateway.accept().start()
        client.send(replay(june, mapping("ES.v.0", "ESM4", 2) + march[300:].tobytes()))
        eventually(lambda: held["chart"].state.volume == june["size"].sum())
    assert held["chart"].state.symbol == "ESM4"
    assert "ES.v.0" in held["chart"].state.note
    assert figures(held["chart"].state) == figures(unbroken(june, "ESM4"))


def test_several_symbols_and_one_that_is_unknown(gateway):
    es, nq = tape(), tape(count=900, price=18000, instrument=2)
    rows = np.concatenate([es, nq])
    names = ES + mapping("NQ.c.0", "NQH4", 2) + error(4)
    with desk(gateway, "ESH4", "NQ.c.0", "ESX9", timeframe="5m") as held:
        client = gateway.accept().start(replay(rows[rows["at"].argsort(kind="stable")], names))
        eventually(lambda: "chart/ESX9" in held and "not know" in held["chart/ESX9"].state.note)
    assert client.subscribed == {"raw_symbol": ["ESH4", "ESX9"], "continuous": ["NQ.c.0"]}
    assert figures(held["chart/ESH4"].state) == figures(unbroken(es))
    assert figures(held["chart/NQ.c.0"].state) == figures(unbroken(nq))
    assert held["chart/ESH4"].state.timeframe == "5m"


def test_reading_once_waits_for_the_end_of_a_recorded_live_stream(gateway):
    data = recording("databento-live-session.dbn.zst")  # it has each trade in two schemas
    with ThreadPoolExecutor() as pool:
        messages = pool.submit(read_once, [connector(gateway.address, "ESZ4")], MODULES)
        gateway.accept().start(caught_up(1700610370 * 10**9), metadata=data)
        by_topic = {it.topic: msgspec.json.decode(it.encoded) for it in messages.result()}
    chart = by_topic["chart"]
    assert sum(by_topic["bars"]["sessions"][-1]["volume"]) == 3
    assert (chart["symbol"], chart["last_price"], chart["volume"]) == ("ESZ4", 4756, 3)


@pytest.mark.parametrize("text", ["Authentication failed.", f"Bad key {KEY}"])
def test_a_refused_key_is_never_tried_again_or_shown(gateway, text):
    rows = tape()
    with capture_logs() as log, desk(gateway) as held:
        gateway.accept().start(replay(rows)).close()
        gateway.accept().refuse(text)
        eventually(lambda: held.problems == {"chart": "the login was refused (DATABENTO_API_KEY)"})
        assert not gateway.is_called_within(0.1)
    assert figures(held["chart"].state) == figures(unbroken(rows))
    assert "the gateway says" in str(log)
    assert "catching up" not in held["chart"].state.note.lower()
    assert KEY[-5:] not in str(log)


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        (lambda it: it.refuse("User has reached their open connection limit"), "with an error"),
        (lambda it: it.send(b"HTTP/1.1 400 Bad Request\r\n"), "answer is broken"),
        (lambda it: it.challenge().close(), "connection was lost"),
        (lambda it: it.start(error(6)), "with an error (status 6)"),
        (lambda it: it.start(error(4)), "does not fit (symbols, status 4)"),
        (lambda it: it.start(bytes(48)), "content cannot be used"),
    ],
)
def test_other_trouble_is_named_and_tried_again(gateway, trouble, reason):
    with desk(gateway) as held:
        trouble(gateway.accept())
        client = gateway.accept()
        assert reason in "".join(held.problems.values())
        client.start(replay(tape()))
        shows(held, unbroken(tape()))


def test_a_stored_key_logs_in_at_its_own_gateway_alone(gateway, monkeypatch):
    monkeypatch.delenv("DATABENTO_API_KEY")
    address = databento.Settings(symbols="ESH4", address=gateway.address).secret_address()
    key_store.store_key("DATABENTO_API_KEY", address, KEY)
    with Gateway() as other, desk(other) as held:
        eventually(lambda: "missing or does not fit (DATABENTO_API_KEY)" in str(held.problems))
    with desk(gateway) as held:
        gateway.accept().start(replay(tape()))
        shows(held, unbroken(tape()))


def test_no_key_and_no_gateway(monkeypatch):
    with running(connector(f"127.0.0.1:{free_port()}")) as held:
        eventually(lambda: "DATABENTO_API_KEY" in str(held.problems))
        monkeypatch.setenv("DATABENTO_API_KEY", KEY)
        eventually(lambda: "cannot be reached" in str(held.problems))


@pytest.mark.parametrize(
    "setting",
    [
        *({"symbols": it} for it in ([], "ES.FUT", "ALL_SYMBOLS", "ESH4,NQH4", "ESH4|start=1")),
        *({"address": it} for it in ("", "127.0.0.1:port", "http://127.0.0.1", "a..b")),
        {"dataset": "GLBX.MDP3\n"},
        {"timeframe": "1d"},
        {"session": "night"},
    ],
)
def test_bad_settings_are_refused(setting):
    with pytest.raises(msgspec.ValidationError, match=next(iter(setting))):
        connector(**{"address": "127.0.0.1:1", **setting})


def test_the_default_address_is_the_datasets():
    settings = databento.Settings(symbols="ESH4")
    assert settings.gateway() == ("glbx-mdp3.lsg.databento.com", 13000)


def test_a_trade_with_no_price_is_left_out_and_counted_once(gateway):
    rows = tape()
    rows["price"][100] = dbn.UNDEF_PRICE
    volume = rows["size"].sum() - rows["size"][100]
    with desk(gateway) as held:
        gateway.accept().start(replay(rows[:300])).close()
        gateway.accept().start(replay(rows))
        eventually(lambda: "chart" in held and held["chart"].state.volume == volume)
        assert "no price or time (1) are left out" in held["chart"].state.note
        eventually(lambda: not held.problems)


def test_a_trade_stamped_an_hour_ahead_does_not_freeze_the_last_price(gateway):
    rows, early = tape(), trades([nanos(datetime.now(UTC) + HOUR)], 9000)
    with desk(gateway) as held:
        client = gateway.accept().start(replay(rows[:300]))
        shows(held, unbroken(rows[:300]))
        before = held["chart"]
        client.send(early)
        eventually(lambda: "last price may be old" in (held["chart"].state.note or ""))
        assert held["chart"].state.last_price == before.state.last_price
        assert held["chart"].as_of == before.as_of
        client.send(rows[300:400]).close()
        gateway.accept().start(replay(np.concatenate([rows[:300], early, rows[300:]])))
        note = "Trades stamped in the future are left out: 1."
        shows(held, msgspec.structs.replace(unbroken(rows), note=note))


def test_a_trade_stamped_ahead_hides_no_later_gap(gateway):
    rows, early = tape(), trades([nanos(datetime.now(UTC) + HOUR)], 9000)
    with desk(gateway) as held:
        gateway.accept().start(replay(rows[:200]), early).close()
        gateway.accept().start(replay(rows[300:]))
        eventually(lambda: "has a gap in this session" in (held["chart"].state.note or ""))


def test_trades_left_out_under_a_slow_clock_stay_in_the_note_after_a_replay(monkeypatch):
    played = databento.LiveChart("ESH4", databento.Settings(symbols="ESH4"))
    rows = trade_batch(nanos(OPEN) // 1000 + np.arange(3) * 600 * 10**6, 5000, 1)
    with monkeypatch.context() as patch:
        patch.setattr(databento, "time", SimpleNamespace(time=OPEN.timestamp))
        played.add(rows[:2])
    played.add(rows[2:])
    played.rewind()
    played.add(rows)
    assert played.session.chart().volume == 2
    assert played.stamps.note() == "Trades stamped in the future are left out: 1."
