"""A platform and an export, or two exports, that hold the same account."""

import itertools
import json
import math
import time

import pytest

from aggregator.desk.settings import load
from aggregator.desk.topics import topics_by_feed
from aggregator.feeds.run.runner import following
from aggregator.feeds.vendors import ninjatrader
from tests.connectors.following import MODULES, Held
from tests.connectors.test_files import write
from tests.connectors.test_ninjatrader import Run, account
from tests.feeds.files import FILLS
from tests.support import eventually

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
        eventually(lambda: "a newer export of this account" in str(held.problems["account/A"]))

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
