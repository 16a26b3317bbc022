"""Feeds that change while their process runs."""

import asyncio
import json
import random
import threading

import pytest

from aggregator.core.wire import LOADING
from aggregator.desk.settings import load
from aggregator.desk.topics import topics_by_feed
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.runner import following
from tests.connectors.following import MODULES
from tests.connectors.test_files import write
from tests.connectors.test_ninjatrader import Run, trades
from tests.feeds.files import FILLS
from tests.support import eventually

pytestmark = pytest.mark.usefixtures("log")

FEED = '[[feed]]\nmodule = "{}"\nsource = "{}"\n'.format
FILES = {
    "a/chart.json": json.dumps({"symbol": "ES"}),
    "b/chart.json": json.dumps({"symbol": "NQ"}),
    "a/gex.json": json.dumps({"symbol": "SPX", "spot": 5000}),
    "a/account.csv": FILLS,
    "b/account.json": json.dumps({"name": "C"}),
    "c/account.json": json.dumps({"balance": 1}),  # with no name, these two go by their labels
    "d/account.json": json.dumps({"balance": 2}),
}
SOURCES = [*FILES, "gone/chart.json", "lost/chart.json", "gone/account.json"]


class Bus(dict):
    """By topic, the latest message: all that is sure to reach the aggregator."""

    def __init__(self):
        self.sent = []

    def send(self, message):
        self.sent.append(message)
        self[message.topic] = message

    def held(self):
        return {
            topic: (bytes(it.encoded or b""), it.as_of, it.problem)
            for topic, it in self.copy().items()
            if not it.is_clear()
        }

    def is_loaded(self):
        return all(it.problem != LOADING for it in self.copy().values())


@pytest.fixture
def saved(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write(tmp_path / name, text)

    def save(text):
        write(tmp_path / "desk.toml", text)
        return load(tmp_path / "desk.toml")

    return save


def apply(feeds, bus, settings):
    feeds.apply(settings.connectors(MODULES), settings.accounts)
    eventually(bus.is_loaded)


def random_desk(rng):
    tables = [
        f"[accounts.{name}]\n{rng.choice(['simulated = true', 'daily_loss_limit = 5', ''])}\n"
        for name in rng.sample("AC", rng.randint(0, 2))
    ]
    for source in rng.sample(SOURCES, rng.choice([1, 3, 8, 10])):
        key = 'key = "k"\n' if rng.random() < 0.2 else ""
        tables.append(FEED(source.split("/")[1].split(".")[0], source) + key)
    return "".join(tables)


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_it_holds_what_a_fresh_start_gives(saved, seed, monkeypatch, tmp_path):
    rng, bus = random.Random(seed), Bus()
    with following([], MODULES, bus.send) as feeds:
        for step in range(12):
            apply(feeds, bus, settings := saved(random_desk(rng)))
            fresh = Bus()
            with monkeypatch.context() as patch:
                patch.setenv("AGGREGATOR_DATA_DIR", str(tmp_path / f"fresh{step}"))
                connectors = settings.connectors(MODULES)
                with following(connectors, MODULES, fresh.send, accounts=settings.accounts):
                    eventually(fresh.is_loaded)
                    expected = fresh.held()
            assert bus.held() == expected
            shown = sorted(it for it in expected if it.partition("/")[0] in MODULES.sections)
            eventually(lambda: sorted(sum(topics_by_feed(settings), [])) == shown)  # noqa: B023, RUF017


def test_a_feed_that_is_not_touched_sends_nothing(saved):
    bus, first = Bus(), FEED("account", "a/account.csv") + FEED("gex", "a/gex.json")
    with following([], MODULES, bus.send) as feeds:
        apply(feeds, bus, saved(first))
        bus.sent.clear()
        apply(feeds, bus, saved(FEED("account", "b/account.json") + first))
        apply(feeds, bus, saved(first))
        assert {it.topic for it in bus.sent} == {"account/loading/account", "account/C"}


def test_point_values_restart_only_the_feeds_that_use_them(saved):
    bus, text = Bus(), FEED("account", "a/account.csv") + FEED("gex", "a/gex.json")
    with following([], MODULES, bus.send) as feeds:
        apply(feeds, bus, saved(text))
        before = bus["account/A"].encoded
        bus.sent.clear()
        apply(feeds, bus, saved("point_values = {MNQ = 4}\n" + text))
        assert bus["account/A"].encoded != before
        assert not [it for it in bus.sent if it.topic.startswith("gex")]


def test_a_changed_feed_that_fails_leaves_no_old_figure(saved):
    bus = Bus()
    with following([], MODULES, bus.send) as feeds:
        apply(feeds, bus, saved(FEED("gex", "a/gex.json") + 'key = "k"'))
        apply(feeds, bus, saved(FEED("gex", "gone.json") + 'key = "k"'))
        assert (bus["gex/k"].encoded, bus["gex/k"].problem) == (None, "the file is missing")


class Session:
    """A vendor that is slow to hang up, and speaks once more as it does."""

    retry_s = (1, 1)

    def __init__(self, name, events):
        self.info = FeedInfo(modules=("gex",), name=name, label=name, identity=name)
        self.events = events

    def has_new_key(self):
        return False

    async def run(self, outlet):
        self.thread = threading.current_thread()
        self.events.append(f"{self.info.name} in")
        try:
            await asyncio.Future()
        finally:
            await asyncio.sleep(0.1)
            outlet.mark_waiting()
            self.events.append(f"{self.info.name} out")


def test_a_removed_feed_ends_before_the_next_logs_in(saved):
    bus, events = Bus(), []
    with following([old := Session("old", events)], MODULES, bus.send) as feeds:
        eventually(lambda: events)
        feeds.apply([Session("new", events)], None)
        eventually(lambda: "new in" in events)
        assert (events, old.thread.is_alive()) == (["old in", "old out", "new in"], False)
        assert list(bus.held()) == ["gex/loading/new"]


def test_ninjatraders_front_chart_makes_room_for_another_feed_and_comes_back(saved, tmp_path):
    (folder := tmp_path / "nt").mkdir()
    run, bus = Run(folder), Bus()
    run.write(trades(1))
    text = '[[feed]]\ntype = "ninjatrader"\naddress = "nt"\n'

    def charts():
        run.beat(symbol="ES 12-19")
        return {topic for topic in bus.held() if topic.startswith("chart")}

    with following(saved(text).connectors(MODULES), MODULES, bus.send) as feeds:
        eventually(lambda: charts() == {"chart"})
        apply(feeds, bus, saved(FEED("chart", "b/chart.json") + text))
        eventually(lambda: charts() == {"chart/ES 12-19", "chart/NQ"})
        apply(feeds, bus, saved(text))
        eventually(lambda: charts() == {"chart"})
        assert [it.problem for it in bus.sent if "ninjatrader" in it.topic].count(LOADING) == 2
