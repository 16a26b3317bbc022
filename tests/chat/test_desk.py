"""What the desk view is sent: the snapshot's own figures, and only what belongs on a chart."""

import asyncio
import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import httpx2
import pytest
from msgspec.structs import replace

from aggregator import AsyncSnapshotClient, render
from aggregator.chat import web
from aggregator.chat.web.desk import lookups as kept
from aggregator.chat.web.desk.accounts import accounts_view
from aggregator.chat.web.desk.lookups import Answer, Lookups
from aggregator.chat.web.desk.market import chart_view, events_view
from aggregator.chat.web.desk.reading import Reading
from aggregator.chat.web.desk.trades import _day
from aggregator.demo import chart as demo_chart
from aggregator.demo import market as demo
from aggregator.modules import Chart
from aggregator.modules.account import kinds as account_kinds
from aggregator.modules.attention import Kind
from aggregator.modules.bars.held import BarsFound
from tests.desks import desk
from tests.lookups import trading
from tests.support import COMMAND, Process, eventually

APEX, MFFU = "account/APEX-1111-01", "account/MFFU-50K-77"


def reading(**changes):
    """Of the desk at 10:16. `changes` are fields by topic."""
    states, at = desk("1016")
    states |= {topic: replace(states[topic], **fields) for topic, fields in changes.items()}
    return Reading(render(states, at))


def account(topic, **fields):
    listed = accounts_view(reading(**{topic: fields}))["listed"]
    return next(it for it in listed if it["topic"] == topic)


def test_an_account_has_the_figures_that_the_model_reads():
    apex = account(APEX)
    rooms = [(it["room"]["value"], it["at_stops"]["value"]) for it in apex["limits"]]
    assert (apex["day_pnl"]["value"], rooms) == (-19.5, [(1405.5, 680.5), (2005.5, 1280.5)])
    (held,) = apex["positions"]
    prices = [it["price"] for it in held["stops"] + held["targets"]]
    assert (held["pnl"]["value"], prices, held["uncovered"]) == (-75, [4727.75, 4751.75], 0)
    (summed,) = accounts_view(reading())["sums"]
    assert (summed["is_practice"], summed["day_pnl"]["value"]) == (False, 35.25)


def test_what_is_unknown_or_a_bound_stays_so():
    assert account(MFFU)["positions"][0]["uncovered"] == 1
    assert account(MFFU, orders=None)["positions"][0]["uncovered"] is None
    blind = account(MFFU, positions=None)
    assert blind["positions"] is None
    assert [it["room"] for it in blind["limits"]] == [None, None]
    assert account(MFFU, floor_at_least="gap")["limits"][1]["is_at_most"]


def test_the_next_events_are_those_of_the_snapshot():
    titles = [it["title"] for it in events_view(reading())["listed"]]
    assert (len(titles), titles[0], titles[-1]) == (4, "FOMC Member Bostic Speaks", "PPI m/m")


@pytest.mark.parametrize(
    ("topic", "changes", "accounts", "has_gamma"),
    [
        ("chart", {}, {"APEX-1111-01", "APEX-1111-02"}, True),  # the second is in micros
        ("chart/NQ", {}, {"MFFU-50K-77"}, False),
        ("chart", {"chart": {"simulated": True}}, set(), False),
        ("chart", {"chart": {"symbol": "ES 06-24"}}, set(), True),
        ("chart", {"chart": {"symbol": "ES1!"}}, set(), True),
        ("chart", {"gex": {"simulated": True}}, {"APEX-1111-01", "APEX-1111-02"}, False),
    ],
)
async def test_a_level_is_only_on_its_own_chart(aggregator, topic, changes, accounts, has_gamma):
    read = reading(**changes)
    chart = next(it for it in read.held("chart") if it.topic == topic)
    async with AsyncSnapshotClient(aggregator.snapshots) as client:
        lookups = Lookups(client)
        view = await chart_view(read, chart, False, lookups, Answer())
        await lookups.close()
    assert {it["account"] for it in view["orders"]} == accounts
    levels = {it["name"]: it for it in view["levels"]}
    assert ("call_wall" in levels) == has_gamma
    assert f"VWAP: {levels['vwap']['value']:,} " in read.snapshot.markdown
    if has_gamma:
        assert (levels["call_wall"]["value"], levels["call_wall"]["is_approximate"]) == (4838.23, 1)


async def test_a_lookup_is_asked_again_only_after_a_change(served, publish, monkeypatch):
    monkeypatch.setattr(kept, "WAIT_S", 60)
    for make in (demo_chart.bars, demo_chart.chart):
        await asyncio.to_thread(publish, make(datetime.now(UTC)))
    async with AsyncSnapshotClient(served.snapshots, timeout_s=60) as client:
        lookups = Lookups(client)

        def get(**options):
            return lookups.get("bars", BarsFound, {}, **options)

        first = await get(mark=1, drift=1)
        assert first.plot.candles
        assert await get(mark=1, drift=1, every_s=0) is first
        assert await get(mark=1, drift=2) is first
        second = await get(mark=1, drift=2, every_s=0)
        assert second is not first
        assert await get(mark=2, drift=2) is not second


def test_the_routes_need_the_token_and_leave_the_log_alone(chat, served, publish):
    now = datetime.now(UTC)
    publish(demo.account(now))
    publish(Chart(symbol="ESZ6"))  # whose lookup is refused
    address, token = chat.split("#token=")
    headers = {"Authorization": f"Bearer {token}"}
    for route in ("desk", "attention", "status"):
        assert httpx2.get(f"{address}api/{route}").status_code == 401
        foreign = headers | {"Origin": "http://127.0.0.1:1"}
        assert httpx2.get(f"{address}api/{route}", headers=foreign).status_code == 403
    with httpx2.Client(base_url=address, headers=headers, timeout=60) as api:
        eventually(lambda: api.get("api/desk").json().get("review", {}).get("trades"))
        eventually(lambda: api.get("api/desk").json()["chart"]["error"])
        assert api.get("api/desk", params={"day": "soon"}).status_code == 400
        for day in ("0001-01-01", "9999-12-31"):
            assert api.get("api/desk", params={"day": day}).status_code == 200
    last = served.snapshot().id
    eventually(lambda: served.process.events("snapshot.served")[-1]["id"] == last)
    assert len(served.process.events("snapshot.served")) == 3  # this test's own
    assert not served.process.events("lookup.served") + served.process.events("request.failed")


def test_the_demo_has_an_earlier_day_to_review(tmp_path):
    command, env = [*COMMAND, "demo", "--keep"], {"AGGREGATOR_DATA_DIR": str(tmp_path)}
    with Process(command, env, stdout=subprocess.PIPE) as running, running.popen.stdout as out:
        printed = next(line for line in out if line.startswith("Chat page: "))
        address, token = printed.split()[-1].split("#token=")
        headers = {"Authorization": f"Bearer {token}"}
        with httpx2.Client(base_url=address, headers=headers, timeout=60) as api:
            day = api.get("api/desk").json()["review"]["before"]

            def review():
                return api.get("api/desk", params={"day": day}).json()["review"]

            eventually(lambda: any(it["plot"] for it in review().get("charts", ())))
            found = review()
        running.stop()
    assert (found["day"], found["account"], found["basis"]["simulated"]) == (day, "SIM101", True)
    assert found["trades"][-1]["running"] == found["totals"]["pnl"]
    assert all(it["gained"] and it["lost"] for it in found["trades"])
    (chart,) = found["charts"]
    assert len(chart["trades"]) == len(demo.LEGS)
    for trade in chart["trades"]:
        _, _, high, low, _ = chart["plot"]["candles"][trade["from"]]
        assert low <= trade["entry"] <= high


def test_every_kind_of_attention_has_its_words():
    words = json.loads((Path(web.__file__).with_name("page") / "desk.json").read_bytes())["en"]
    kinds = [it for it in vars(account_kinds).values() if isinstance(it, Kind)]
    assert kinds
    assert {f"kind {it.name}" for it in kinds} <= words.keys()


def test_the_review_says_when_it_counts_more_than_the_source_states(tmp_path):
    with trading.Trading(tmp_path / "journal") as rig:
        for clock in ("10:00", "11:07"):  # the source begins again
            rig.show(trading.account(trading.trip(clock, 200)))
        day = _day(trading.found_in(rig.trades()))
    assert (day["totals"]["pnl"], day["unstated"]) == (400, {"count": 1, "pnl": 200})
