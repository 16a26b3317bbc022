import csv
import json
import logging
import math
import os
import random
import subprocess
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import jsonschema
import msgspec
import pytest
import yaml
from msgspec import structs

from aggregator import key_store
from aggregator.feeds import Document, Options, read_gex
from aggregator.feeds.gex.chain import Chain
from aggregator.feeds.gex.exposure import gamma_exposure
from aggregator.feeds.run.errors import Fault
from aggregator.feeds.run.runner import read_once
from aggregator.feeds.vendors import dxlink, tastytrade
from aggregator.feeds.vendors.connector import Surroundings, vendor_connector
from aggregator.markets.contracts import expires_at, series
from aggregator.markets.hours import NEW_YORK
from aggregator.modules import Gex
from tests.connectors.following import MODULES, running
from tests.connectors.tastytrade_server import SECRETS, Server
from tests.support import Served, eventually, require, sample, shared_file

NOW = datetime(2026, 8, 4, 11, tzinfo=NEW_YORK)
SPOT = 505.0
LOGIN, QUOTES, CHAIN = "/oauth/token", "/api-quote-tokens", "/option-chains/SPY/nested"
A_MINUTE = tastytrade.SUBSCRIPTIONS_A_MINUTE


@pytest.fixture(autouse=True)
def quick(monkeypatch, isolated_environment):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)  # each client would take 0.1 s to load it
    monkeypatch.setattr(dxlink, "LIMIT_PAUSE_S", 0)
    monkeypatch.setattr(tastytrade, "PUBLISH_S", 0.01)
    monkeypatch.setattr(tastytrade, "SUBSCRIPTIONS_A_MINUTE", math.inf)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(tastytrade, "SETTLE_S", 0.05)


def recording(name):
    return shared_file(f"recordings/{name}").read_text("utf-8")


def ms(at):
    return int(at.timestamp() * 1000)


def made_up(today=None, days=(0, 3, 10), strikes=range(405, 606, 5)):
    """Rows of root, day, strike, side, open interest, IV, gamma and delta."""
    rng, rows = random.Random(7), []
    for ahead in days:
        width = 0.2 * math.sqrt((ahead + 5 / 24) / 365)
        day = (today or NOW.date()) + timedelta(ahead)
        for strike in strikes:
            d1 = math.log(SPOT / strike) / width + width / 2
            gamma = math.exp(-d1 * d1 / 2) / (SPOT * width * math.tau**0.5)
            for side in "CP":
                interest = rng.randrange(100, 1000) * (3 if (strike > SPOT) == (side == "C") else 1)
                delta = math.erfc(-d1 / 2**0.5) / 2 - (side == "P")
                rows.append(("SPY", day, strike, side, interest, 0.2, gamma, delta))
    return rows


def name(row):
    root, day, strike, side = row[:4]
    return f".{root}{day:%y%m%d}{side}{strike:g}"


def events_of(rows, at=NOW, spot=SPOT, symbol="SPY"):
    events = {("Trade", symbol): {"time": ms(at), "price": spot}}
    for row in rows:
        events["Summary", name(row)] = {"openInterest": row[4]}
        greeks = dict(zip(("volatility", "gamma", "delta"), row[5:], strict=True))
        events["Greeks", name(row)] = {"time": ms(at), **greeks}
    return events


def only(kind, events, **changes):
    return {key: event | changes for key, event in events.items() if key[0] == kind}


def nested(rows):
    roots = {}
    for root, day, strike, *_ in rows:
        roots.setdefault(root, {}).setdefault(day, {})[strike] = {
            "strike-price": f"{strike:.1f}",
            "call-streamer-symbol": name((root, day, strike, "C")),
            "put-streamer-symbol": name((root, day, strike, "P")),
        }
    items = [
        {
            "root-symbol": root,
            "option-chain-type": "Standard",
            "shares-per-contract": 100,
            "expirations": [
                {"expiration-date": str(day), "strikes": list(strikes.values())}
                for day, strikes in days.items()
            ],
        }
        for root, days in roots.items()
    ]
    return {"items": items}


ROWS = made_up()


def figures(state):
    return structs.replace(state, note=None, spot_at=None, spot_undated=None)


def expected(rows=ROWS, spot=SPOT, at=NOW):
    roots, days, strike, sides, interest, iv, gamma, delta = zip(*rows, strict=True)
    chain = Chain(
        expires_at=list(map(expires_at, roots, days)),
        strike=strike,
        is_call=[side == "C" for side in sides],
        open_interest=interest,
        iv=iv,
        gamma=gamma,
        delta=delta,
    )
    return figures(gamma_exposure(chain, symbol="SPY", spot=spot, at=at))


@pytest.fixture
def server():
    with Server("SPY", nested(ROWS), events_of(ROWS)) as server:
        yield server


def connector_of(server, now=NOW, **settings):
    table = {"type": "tastytrade", "symbol": server.symbol, "address": server.address}
    connector = vendor_connector(table | settings, Surroundings(Path()))
    connector.retry_s = (0.01, 0.02)
    connector.clock = lambda: now.timestamp()
    return connector


@contextmanager
def streaming(server, now=NOW, **settings):
    with running(connector := connector_of(server, now, **settings)) as held:
        held.move_to = lambda at: setattr(connector, "clock", at.timestamp)
        yield held


def reading(held, holds=lambda state: state.spot):
    return eventually(lambda: (found := held.get("gex")) and holds(found.state) and found)


def noted(held, words):
    return reading(held, lambda state: words in state.note)


def failing(held, fault):
    return eventually(lambda: [p for p in list(held.problems.values()) if fault.value in p])[0]


def cboe_rows():
    rows = []
    for cells in list(csv.reader(sample("chains/cboe-spx-2024-01-07.csv").open()))[4:]:
        for half in (cells[1:11], cells[12:22]):
            root, day, is_call = series(half[0][:-8])
            iv, delta, gamma, interest = map(float, half[6:])
            rows.append((root, day, float(cells[11]), "PC"[is_call], interest, iv, gamma, delta))
    return rows


def test_a_real_chain_gives_the_file_readers_figures_and_too_much_of_it_is_refused(log):
    at, rows = datetime(2024, 1, 7, 10, 52, tzinfo=NEW_YORK), cboe_rows()
    with Server("SPX", nested(rows), events_of(rows, at, 4697.2402, "SPX")) as server:
        with streaming(server, at, max_days=3000) as held:
            assert "max_days" in failing(held, Fault.NEEDS_SETTING)
            advice = eventually(lambda: log("feed.failed"))[0]
        assert not server.connections
        days = int(advice.split("Set max_days to ")[1].split()[0])
        counts = [
            sum(at.date() <= row[1] <= at.date() + timedelta(limit) for row in rows)
            for limit in (days, days + 1)
        ]
        assert 2 * counts[0] < 25_000 < 2 * counts[1] + 1
        with streaming(server, at, max_days=days) as held:
            streamed = reading(held)
    document = Document(sample("chains/cboe-spx-2024-01-07.csv").read_bytes(), at)
    (from_file,) = read_gex(document, options=Options(max_days=days))
    assert from_file.state.zero_gamma and from_file.state.total_gex
    assert figures(streamed.state) == figures(from_file.state)
    assert f"{counts[0]:,} of {counts[0]:,} contracts (100%) have arrived" in streamed.state.note
    assert streamed.as_of == at


def recorded_server():
    rows = made_up(days=(0, 1, 2), strikes=(500, 505, 510))
    chain = json.loads(recording("tastytrade-nested-option-chain.json"))
    return rows, Server("SPY", chain, events_of(rows))


def test_a_recorded_chain_is_streamed_within_the_range_of_expiries():
    rows, server = recorded_server()
    with server, streaming(server, max_days=1) as held:
        state = reading(held).state
    assert figures(state) == expected(rows[:12])
    assert "12 of 12 contracts" in state.note and "Only expiries within 1 days" in state.note
    assert server.requests == [LOGIN, QUOTES, CHAIN]


def test_the_tastytrade_sdk_accepts_the_test_server():
    python = os.environ.get("TEST_TASTYTRADE_PYTHON")
    require(python, "TEST_TASTYTRADE_PYTHON, a Python that has the tastytrade SDK")
    _, server = recorded_server()
    sent = {" ".join(key): list(event.values()) for key, event in server.events.items()}
    # The SDK drops, without a word, greeks that lack one of these.
    server.events |= only("Greeks", server.events, price=1, theta=-1, rho=0, vega=1)
    script = Path(__file__).with_name("tastytrade_sdk_client.py")
    with server:
        printed = subprocess.check_output(
            [python, "-I", script, server.address, "SPY"], timeout=120
        )
    assert json.loads(printed) == sent


def test_both_sides_keep_to_the_specification(server):
    text = recording("dxlink-asyncapi.yml")
    specification = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    server.keepalive_s = 0.04
    with streaming(server) as held:
        reading(held)
        eventually(lambda: len(server.got("KEEPALIVE")) > 1)
    for direction, messages in ("publish", server.received), ("subscribe", server.sent):
        kinds = specification["channels"]["/"][direction]["message"]["oneOf"]
        schema = {"anyOf": [{"$ref": f"{kind['$ref']}/payload"} for kind in kinds]}
        validator = jsonschema.Draft7Validator(schema | {"components": specification["components"]})
        for message in {message["type"]: message for message in messages}.values():
            validator.validate(message)
        assert not validator.is_valid({"type": "FEED_ORDER", "channel": 1})


def test_serve_gives_the_model_live_levels_and_no_secret(tmp_path):
    now = datetime.now(NEW_YORK)
    rows = made_up(now.date(), days=(3, 10))
    with Server("SPY", nested(rows), events_of(rows, now)) as server:
        config = tmp_path / "desk.toml"
        config.write_text(
            f'[[feed]]\ntype = "tastytrade"\nsymbol = "spy"\naddress = "{server.address}"\n'
        )
        with Served("--config", config) as served:

            def shown(words):
                return eventually(lambda: words in (text := served.snapshot().markdown) and text)

            live = shown("164 of 164 contracts (100%) have arrived")
            server.redirects = True  # so that it stays away
            server.cause("close")
            failed = shown("Source failing")
    wall = f"Call wall: {expected(rows, at=now).call_wall:.2f}"
    assert wall in live and wall in failed and "STALE" not in live
    assert "hush" not in f"{live} {failed} {served.process.log} {served.process.stderr}"


@pytest.mark.parametrize("form", ["COMPACT", "FULL"])
def test_fields_are_read_in_the_servers_order(server, form):
    server.format = form
    server.order = lambda fields: ["eventType", "eventTime", *reversed(fields)]
    (message,) = (it for it in read_once([connector_of(server)], MODULES) if it.topic == "gex")
    state = msgspec.json.decode(message.encoded, type=MODULES["gex"].state_type)
    assert figures(state) == expected() and state.zero_gamma


def test_levels_follow_the_stream_and_its_changes_of_order(server):
    later = NOW + timedelta(seconds=30)
    rows = [(*row[:4], 90_000 if row[2:4] == (515, "C") else row[4], *row[5:]) for row in ROWS]
    with streaming(server) as held:
        assert reading(held).state.call_wall != 515
        held.move_to(later)
        server.connections[-1].fields["Greeks"].reverse()
        server.connections[-1].announced.clear()
        server.push(events_of(rows, later, 506))
        found = reading(held, lambda state: state.spot == 506)
    assert figures(found.state) == expected(rows, 506, later)
    assert (found.state.call_wall, found.as_of) == (515, later)


def test_events_stamped_an_hour_ahead_are_left_out(server):
    with streaming(server) as held:
        reading(held)
        server.push(only("Trade", events_of(ROWS, NOW + timedelta(hours=1), 900)))
        found = noted(held, "stamped in the future are left out: 1.")
        assert (found.state.spot, found.as_of) == (SPOT, NOW)
        server.push(only("Trade", events_of(ROWS, NOW, 506)))
        reading(held, lambda state: state.spot == 506)


def test_no_levels_come_from_a_chain_that_is_still_loading(server):
    late = {key: server.events.pop(key) for key in [("Greeks", name(row)) for row in ROWS[-3:]]}
    with streaming(server) as held:
        loading = noted(held, "243 of 246 contracts (98%) have arrived").state
        assert loading.note.startswith("No levels yet") and not held.problems
        assert all(figures(state) == type(state)(symbol="SPY") for state in held.sent)
        server.push(late)
        assert figures(reading(held).state) == expected()


NEAR = [row for row in ROWS if row[1] == NOW.date() and abs(row[2] - SPOT) <= 5]
NO_GREEKS = {"gamma": "NaN", "volatility": "Infinity"}
LACKS = {
    "too little of the chain is here. 123 of 246": {("Summary", name(r)): None for r in ROWS[::2]},
    "too little of the chain is here. 0 of 246": only("Greeks", events_of(ROWS), **NO_GREEKS),
    "0 of 246 contracts (0%)": only("Summary", events_of(ROWS), openInterest="NaN"),
    "near spot are missing in the 2026-08-04 expiry": {("Summary", name(r)): None for r in NEAR},
    "greeks are missing for much of the open interest": {
        ("Summary", name(ROWS[0])): {"openInterest": 500_000},
        ("Greeks", name(ROWS[0])): None,
    },
    "no price of SPY": {("Trade", "SPY"): {"time": ms(NOW), "price": "NaN"}},
    "no SPY contract has open interest": only("Summary", events_of(ROWS), openInterest=0),
}


@pytest.mark.parametrize("words", LACKS)
def test_no_levels_come_from_a_chain_with_holes(server, impatient, words):
    server.events = {key: e for key, e in (server.events | LACKS[words]).items() if e}
    with streaming(server) as held:
        reading(held, lambda state: words in state.note and state.note.startswith("No levels:"))
        eventually(lambda: held.problems)
        assert not any(state.total_gex or state.call_wall for state in held.sent)
        server.push(events_of(ROWS))
        assert figures(reading(held).state) == expected()
        eventually(lambda: not held.problems)


def test_a_few_far_contracts_may_be_missing_and_the_note_says_so(server, impatient):
    del server.events["Summary", name(ROWS[0])]
    server.events["Greeks", name(ROWS[1])] |= NO_GREEKS
    with streaming(server) as held:
        state = reading(held).state
    assert "244 of 246 contracts (99%) have arrived" in state.note
    assert state.total_gex == pytest.approx(expected().total_gex)


@pytest.mark.parametrize(
    ("moving", "words"),
    [("Trade", "The greeks are 10 min older than spot"), ("Greeks", "Spot is 10 min older than")],
)
def test_what_has_stopped_arriving_ages(server, moving, words):
    later = NOW + timedelta(minutes=10)
    with streaming(server) as held:
        reading(held)
        held.move_to(later)
        server.push(server.events | only(moving, events_of(ROWS, later)))
        found = noted(held, words)
    assert (found.as_of, found.stale_after_s) == (NOW, 300)
    assert found.state.spot_at == (later if moving == "Trade" else NOW)


def test_the_greeks_that_carry_the_exposure_set_the_age(server):
    later = NOW + timedelta(minutes=10)
    far = [row for row in ROWS if abs(row[2] - SPOT) > 10]
    with streaming(server) as held:
        reading(held)
        held.move_to(later)
        server.push(events_of(far, later, 505.5))
        assert reading(held, lambda state: state.spot == 505.5).as_of == NOW
        server.push(events_of(ROWS[2:], later, 505.25))
        assert reading(held, lambda state: state.spot == 505.25).as_of == later


def test_a_first_value_with_no_time_is_not_taken_for_live(server, impatient):
    server.events["Trade", "SPY"]["time"] = 0
    with streaming(server) as held:
        noted(held, "no price of SPY")
        server.push(only("Trade", server.events) | only("Summary", events_of(NEAR), openInterest=1))
        server.push({("Trade", "SPY"): {"time": 0, "price": 506}})
        found = reading(held)
    assert found.as_of == NOW and found.state.spot_undated
    assert {state.spot for state in held.sent} == {None, 506}


def test_removed_older_and_unknown_events_change_nothing(server):
    with streaming(server) as held:
        reading(held)
        server.push(only("Greeks", server.events, eventFlags=2, **NO_GREEKS))
        server.push(only("Greeks", events_of(ROWS, NOW - timedelta(hours=1)), gamma=1))
        server.say("FEED_DATA", 1, data=["Trade", ["QQQ", ms(NOW), 400]])
        server.push({("Trade", "SPY"): {"time": ms(NOW + timedelta(seconds=30)), "price": 506}})
        found = reading(held, lambda state: state.spot == 506)
    assert (figures(found.state), found.as_of) == (expected(spot=506), NOW)
    assert {state.spot for state in held.sent} <= {None, SPOT, 506}


@pytest.mark.parametrize("mark", ["level", "dxlink-url"])
def test_a_delayed_feed_says_so_and_is_dated_so(server, mark):
    server.quote_token = {mark: "demo" if mark == "level" else f"{server.stream}/delayed"}
    with streaming(server) as held:
        found = reading(held)
    assert found.state.note.startswith("Quotes are delayed")
    assert found.as_of == NOW - timedelta(minutes=15)


def test_the_sandbox_is_simulated(server, monkeypatch):
    assert tastytrade.is_sandbox("https://api.cert.tastyworks.com/")
    assert not tastytrade.is_sandbox("https://api.tastyworks.com")
    with streaming(server) as held:
        assert not reading(held).state.simulated
    monkeypatch.setattr(tastytrade, "is_sandbox", lambda address: True)
    with streaming(server) as held:
        reading(held)
    assert all(state.simulated for state in held.sent)


def test_expired_contracts_leave_and_the_next_day_brings_its_own(server):
    tomorrow = NOW + timedelta(days=1)
    rows = made_up(tomorrow.date(), days=(0,))
    with streaming(server, max_days=0) as held:
        assert figures(reading(held).state) == expected(ROWS[:82])
        held.move_to(NOW.replace(hour=16, minute=15))
        assert noted(held, "no contract in range is unexpired").state.call_wall is None
        server.chain, server.events = nested(rows), events_of(rows, tomorrow)
        held.move_to(tomorrow)
        assert figures(reading(held).state) == expected(rows, at=tomorrow)
        assert not held.problems


def test_adjusted_contracts_are_left_out(server):
    adjusted = nested([("SPY1", *row[1:]) for row in ROWS])["items"][0]
    server.chain["items"].append(adjusted | {"option-chain-type": "Non-standard"})
    with streaming(server) as held:
        state = reading(held).state
    assert figures(state) == expected() and "Adjusted contracts are left out" in state.note


@pytest.mark.parametrize("seed", range(2))
def test_trouble_at_seeded_points_ends_in_the_figures_of_an_unbroken_stream(
    server, monkeypatch, log, seed
):
    monkeypatch.setattr(dxlink, "SILENCE_S", 0.3)
    rng, point = random.Random(seed), 0
    for trouble in rng.sample(["reset", "close", "silence", "garbage"], 4):
        server.trouble[point := point + rng.randint(1, 10)] = trouble
    with streaming(server) as held:
        eventually(lambda: not server.trouble and len(server.connections) > 4)
        eventually(lambda: reading(held) and not held.problems)
    states = [state for state in held.sent if isinstance(state, Gex)]
    assert {figures(state) for state in states if state.spot} == {expected()}
    assert log("feed.failed") and "hush" not in str(log("feed.failed"))


BREAKS = {
    "reset": (Fault.DISCONNECTED, lambda server: server.cause("reset")),
    "close": (Fault.DISCONNECTED, lambda server: server.cause("close")),
    "silence": (Fault.TIMEOUT, lambda server: server.cause("silence")),
    "channel": (Fault.DISCONNECTED, lambda server: server.say("CHANNEL_CLOSED", 1)),
    "limit": (Fault.STATUS, lambda s: s.say("ERROR", error="BAD_ACTION", message=s.tokens[-1])),
    "cut": (Fault.BROKEN_REPLY, lambda s: s.say("FEED_DATA", 1, data=["Trade", ["SPY", 1]])),
    "text": (Fault.BROKEN_REPLY, lambda s: s.say("FEED_DATA", 1, data=["Trade", ["SPY", 1, "x"]])),
}


@pytest.mark.parametrize("kind", BREAKS)
def test_the_last_levels_stay_as_failing_until_the_chain_is_whole_again(
    server, monkeypatch, log, kind
):
    fault, cause = BREAKS[kind]
    with streaming(server) as held:
        before = reading(held)
        if kind == "silence":
            monkeypatch.setattr(dxlink, "SILENCE_S", 0.3)
            server.say("KEEPALIVE")
        server.events = events_of(ROWS[:100], spot=506)
        cause(server)
        failing(held, fault)
        monkeypatch.setattr(dxlink, "SILENCE_S", 60)
        eventually(lambda: server.connections[1:] and len(server.connections[-1].channels) == 493)
        assert held["gex"] == before and held.problems
        server.push(events_of(ROWS, spot=506))
        after = reading(held, lambda state: state.spot == 506)
        eventually(lambda: not held.problems)
    assert figures(after.state) == expected(spot=506)
    assert server.requests.count(LOGIN) == 1 and "hush" not in str(log("feed.failed"))


def test_a_token_is_renewed_when_it_expires(server, log):
    server.quote_token = {"expires-at": (NOW + timedelta(hours=1)).isoformat()}
    with streaming(server) as held:
        reading(held)
        server.events = events_of(ROWS, spot=506)
        held.move_to(NOW + timedelta(hours=1))
        reading(held, lambda state: state.spot == 506)
    assert [message["token"] for message in server.got("AUTH")] == server.tokens
    assert len(server.tokens) == 2 and not log("feed.failed")


@pytest.mark.parametrize("is_connected", [True, False])
def test_a_token_that_stops_working_is_no_refused_login(server, is_connected):
    with streaming(server) as held:
        reading(held)
        server.tokens[0], server.events = "gone", events_of(ROWS, spot=506)
        server.say("AUTH_STATE", state="UNAUTHORIZED") if is_connected else server.cause("reset")
        reading(held, lambda state: state.spot == 506)
    assert server.requests.count(LOGIN) == 2


def test_a_token_that_came_already_expired_is_no_refused_login(server):
    server.quote_token = {"token": "gone", "expires-at": (NOW - timedelta(hours=1)).isoformat()}
    with streaming(server) as held:
        failing(held, Fault.DISCONNECTED)
        server.quote_token = {}
        assert figures(reading(held).state) == expected()


@pytest.mark.parametrize("where", ["secret", "scope", "AUTH_STATE", "ERROR"])
def test_a_refused_login_is_never_retried(server, monkeypatch, log, caplog, where):
    caplog.set_level(logging.DEBUG)
    if where == "secret":
        monkeypatch.setenv("TASTYTRADE_REFRESH_TOKEN", "hush-wrong")
    elif where == "scope":
        server.replies[QUOTES] = 403, {}
    else:
        server.refuses_tokens = where
    with streaming(server) as held:
        failing(held, Fault.LOGIN_REFUSED)
        time.sleep(0.1)  # five times the longest pause
    assert server.requests.count(LOGIN) == 1 and len(server.got("AUTH")) <= 1
    ours = [r.getMessage() for r in caplog.records if r.name != "websockets.server"]
    assert "hush" not in f"{log('feed.failed')} {held.problems} {ours}"


@pytest.mark.parametrize(
    ("path", "reply", "fault"),
    [
        (LOGIN, (503, {}), Fault.STATUS),
        (LOGIN, (307, {}), Fault.STATUS),
        (LOGIN, (200, {"access_token": "hush\n"}), Fault.BROKEN_REPLY),
        (QUOTES, (401, {}), Fault.STATUS),
        (QUOTES, (429, {}), Fault.STATUS),
        (CHAIN, (200, {"data": {"items": [{}]}}), Fault.BROKEN_REPLY),
        (CHAIN, (200, {"data": {"items": []}}), Fault.NEEDS_SETTING),
        (CHAIN, (404, {}), Fault.NEEDS_SETTING),
    ],
)
def test_other_answers_are_retried(server, monkeypatch, path, reply, fault):
    monkeypatch.setattr(tastytrade, "SETTING_PAUSE_S", 0)
    server.replies[path] = reply
    with streaming(server) as held:
        failing(held, fault)
        server.replies.clear()
        assert figures(reading(held).state) == expected()


def test_stored_secrets_go_to_their_own_address_alone(server, monkeypatch):
    for variable, value in SECRETS.items():
        monkeypatch.delenv(variable)
        key_store.store_key(variable, key_store.origin(server.address), value)
    with streaming(server) as held:
        assert figures(reading(held).state) == expected()
    assert not [value for value in SECRETS.values() if value in repr(server.received)]
    with Server("SPY", nested(ROWS), events_of(ROWS)) as other, streaming(other) as held:
        assert "TASTYTRADE_CLIENT_SECRET" in failing(held, Fault.NEEDS_SETTING)


def test_the_token_does_not_follow_a_redirect(server):
    server.redirects = True
    with streaming(server) as held:
        assert "307" in failing(held, Fault.STATUS)
    assert not server.received


def test_a_stream_that_is_not_a_websocket_gets_no_token(server):
    server.quote_token = {"dxlink-url": f"{server.address}/realtime"}
    with streaming(server) as held:
        failing(held, Fault.BROKEN_REPLY)
    assert not server.connections


def test_a_missing_secret_is_named_before_any_request(server, monkeypatch):
    monkeypatch.delenv("TASTYTRADE_CLIENT_SECRET")
    with streaming(server) as held:
        assert "TASTYTRADE_CLIENT_SECRET" in failing(held, Fault.NEEDS_SETTING)
    assert not server.requests


async def test_subscriptions_keep_under_ten_thousand_in_any_minute(monkeypatch):
    waits = []

    async def note(seconds):
        waits.append(seconds)

    monkeypatch.setattr(dxlink.asyncio, "sleep", note)
    pace = dxlink.Pace()
    for _ in range(100):
        await pace.wait(dxlink.BATCH * 60 / A_MINUTE)
    most = 10_000 // dxlink.BATCH
    assert all(late - early > 60 for early, late in zip(waits, waits[most:], strict=False))


@pytest.mark.parametrize(
    "settings",
    [
        {"symbol": "/ES"},
        {"symbol": "../orders"},
        {"symbol": ""},
        {"max_days": -1},
        {"address": "http://example.invalid"},
        {"address": "127.0.0.1:80"},
        {"address": "https://127.0.0.1:x"},
        {"client_secret": "x"},
    ],
)
def test_bad_settings_are_refused(settings):
    usual = {"type": "tastytrade", "symbol": "SPX", "address": "http://127.0.0.1:1"}
    with pytest.raises(msgspec.ValidationError, match=next(iter(settings))):
        vendor_connector(usual | settings, Surroundings(Path()))


def test_the_table_of_strikes_is_renewed_seldom_but_catches_up(server, monkeypatch):
    monkeypatch.setattr(tastytrade, "TABLE_S", 3600)
    connector = connector_of(server)
    with running(connector) as held:
        first = reading(held).state
        table = held.tables["strikes"]
        assert (table.spot, table.gamma.total_gex) == (SPOT, first.total_gex)
        assert [it.move.method for it in table.expiries] == ["iv"] * 3
        server.push({("Trade", "SPY"): {"time": ms(NOW), "price": SPOT + 1}})
        reading(held, lambda state: state.spot == SPOT + 1)
        assert held.tables["strikes"] == table
        connector._table_due = 0
        eventually(lambda: held.tables["strikes"].spot == SPOT + 1)
