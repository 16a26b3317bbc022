"""What every lookup shares, shown on a module of one's own with a table and pages."""

import asyncio
import json
import re
import subprocess
import sys
import threading
from datetime import UTC, date, datetime, timedelta

import pytest
import zmq
from msgspec import Struct

from aggregator import AggregatorError, AsyncSnapshotClient, Publisher, Rejected
from aggregator.errors import BadArgument
from aggregator.markets.hours import trading_day
from aggregator.modules import Figure, Gex, Lookup, Module, Source, State
from aggregator.modules.lookup import Keeps, Page
from tests.core.rig import START
from tests.journal.desk import Desk
from tests.support import PATIENCE_S, run

TOTAL = Figure("total", "Total")
entered, gate = threading.Event(), threading.Event()


class Counts(State, frozen=True, kw_only=True):
    counts: tuple[int, ...]


class Day(Struct):
    counts: list[int]


class Sum(Struct):
    source: Source
    total: int


def find(desk, how=""):
    if how == "slowly":
        entered.set()
        gate.wait(PATIENCE_S)
    if how == "badly":
        raise KeyError("a balance of 51,234")
    (entry,) = desk.held(Gex)
    if how == "kept":
        pages = desk.journal().pages(KEEPS, date.min, date.max)
        return Sum(Source.of(entry, desk), sum(sum(page.content.counts) for page in pages))
    if (table := desk.table(Counts, entry)) is None:
        raise BadArgument("There is no table.")
    return Sum(Source.of(entry, desk), sum(table.counts))


def write(answer, out):
    yield f"Total: {out.of(answer.source).show(TOTAL, answer.total)}"


def pages(entry):
    assert entry.state.counts, "a fault of the module's"
    yield Page("all", trading_day(entry.basis.as_of), Day(list(entry.state.counts)))


KEEPS = Keeps(Day, pages, lambda kept, new: Day(sorted({*kept.counts, *new.counts})), True)
SUM = Lookup("sum", "Adds.", {"how": "How"}, find, Sum, write)
COUNTS = Module("counts", "Counts", Counts, 60, table_of="gex", lookups=[SUM], keeps=KEEPS)


@pytest.fixture
def desk(start):
    desk = start([COUNTS])
    desk.publish(Counts(counts=(1, 2)), Gex(symbol="SPX"))
    return desk


def ask(desk, **request):
    with zmq.Context.instance().socket(zmq.REQ) as socket:
        socket.rcvtimeo, socket.linger = int(PATIENCE_S * 1000), 0
        socket.connect(desk.aggregator.snapshots)
        socket.send_json({"op": "lookup", **request})
        return socket.recv_json()


def test_the_wire_python_and_asyncio_give_one_result(desk):
    async def with_asyncio():
        async with AsyncSnapshotClient(desk.aggregator.snapshots) as client:
            return await client.lookup("sum", how=None)

    reply, result = ask(desk, name="sum", id=7), desk.lookup("sum")
    assert (reply["id"], reply["lookup"]["markdown"]) == (7, "Total: 3\n")
    assert reply["lookup"]["facts"] == json.loads(result.to_json())["facts"]
    assert [it.fact.value for it in result.written([COUNTS])] == [3]
    assert asyncio.run(with_asyncio()).facts == result.facts


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({}, "These exist: "),
        ({"name": "candles"}, "headlines (words); "),
        ({"name": "sum", "arguments": {"who": 1}}, 'no argument "who". Its arguments are how.'),
        ({"name": "sum", "arguments": {"how": {"a": 1}}}, "how takes text"),
        ({"name": "sum", "arguments": {"how": "x" * 5000}}, "limit of 200 characters"),
        ({"name": "sum", "arguments": []}, "arguments: expected object"),
    ],
)
def test_a_bad_request_lists_what_is_known(desk, request_, words):
    error = ask(desk, **request_)["error"]
    assert error["code"] == "bad_request" and words in error["message"]


def test_a_fault_quotes_nothing_and_costs_no_other_lookup(desk):
    with pytest.raises(Rejected, match=r"^The lookup failed \(KeyError\).$"):
        desk.lookup("sum", how="badly")
    assert desk.lookup("sum").markdown == "Total: 3\n"


def test_a_slow_lookup_delays_no_snapshot_and_sees_its_own_moment(desk):
    results = []
    slow = threading.Thread(target=lambda: results.append(desk.lookup("sum", how="slowly")))
    slow.start()
    assert entered.wait(PATIENCE_S)
    desk.publish(Counts(counts=(100,)))
    assert "SPX" in desk.client.snapshot().markdown
    gate.set()
    slow.join()
    assert results[0].markdown == "Total: 3\n"


def test_a_table_is_in_no_snapshot_or_status(desk):
    snapshot, status = desk.client.snapshot(), desk.client.status()
    assert list(snapshot.topics) == list(status.topics) == ["gex"]
    assert "Counts" not in snapshot.markdown and "counts" not in status.modules
    with pytest.raises(Rejected, match="only a lookup reads"):
        desk.client.snapshot(only=["counts"])


def test_a_table_is_not_read_for_another_publishers_state(desk):
    with Publisher(desk.aggregator.updates) as other:
        desk.client.confirm(other.publish(Gex(symbol="NDX")))
        with pytest.raises(Rejected, match="no table"):
            desk.lookup("sum")


def test_tables_cannot_take_the_states_room(desk):
    table = Counts(counts=(10**9,) * 90_000)
    with pytest.raises(Rejected, match="tables stop at 4 MiB"):
        for key in "abcde":
            desk.publish(table, key=key)
    desk.publish(Gex(symbol="NDX", note="x" * 900_000), key="more")


def test_two_lookups_cannot_share_a_name(start):
    with pytest.raises(AggregatorError, match="Two lookups have the name 'sum'"):
        start([Module("counts", "Counts", Counts, 60, table_of="gex", lookups=[SUM, SUM])])


def test_the_command(desk):
    assert "headlines: " in run("lookup").stdout
    assert run("lookup", "sum", env=desk.env).stdout == "Total: 3\n"
    printed = json.loads(run("lookup", "snapshot", "only=SPX", "--json", env=desk.env).stdout)
    assert "## Gamma Exposure" in printed["markdown"] and printed["facts"][0]["value"] == "SPX"
    for arguments, words in ((["at=Friday", "15:58"], "goes in quotes"), (["a=1"], "at, only")):
        done = run("lookup", "snapshot", *arguments, env=desk.env)
        assert done.returncode and words in done.stderr


def test_a_datetime_is_an_argument(start, tmp_path):
    desk = start(journal=tmp_path / "journal")
    with pytest.raises(Rejected, match="before the journal's oldest record"):
        desk.lookup("snapshot", at=datetime.now(UTC) - timedelta(days=1))


def kept(file, at, *counts, **options):
    """One short run, which ends within the second of its last update."""
    with Desk(file, at, modules=[COUNTS], **options) as desk:
        desk.send("gex", {"symbol": "SPX"})
        desk.wait(2)
        total = desk.lookup("sum", how="kept").facts[0].value
        desk.send("counts", {"counts": counts})
        desk.settle()
    return total


def test_pages_are_merged_and_outlast_a_restart(tmp_path):
    runs = [(0, 1, 2), (60, 2, 4), (86_400, 10), (86_460, 10)]
    totals = [kept(tmp_path / "j", START + timedelta(seconds=s), *its) for s, *its in runs]
    assert totals == [0, 3, 7, 17]


def test_trades_are_kept_for_days_of_their_own(tmp_path):
    file, later = tmp_path / "journal", START + timedelta(days=20)
    kept(file, START, 5)
    assert kept(file, later, 0, trade_days=30) == 5
    assert kept(file, later + timedelta(minutes=1), 0) == 0


def test_a_modules_fault_stops_no_recording_and_is_not_hidden(tmp_path):
    with Desk(tmp_path / "journal", modules=[COUNTS]) as desk:
        desk.send("gex", {"symbol": "SPX"})
        desk.send("counts", {"counts": []})
        desk.wait(3)
        assert desk.settle().last_problem is None
        with pytest.raises(Rejected, match="could not keep all of counts"):
            desk.lookup("sum", how="kept")


def test_a_publisher_does_not_import_the_lookups():
    code = "import sys; from aggregator import Publisher; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "aggregator.modules.bars.table" in imported
    assert not [
        name for name in imported if re.fullmatch(r"aggregator\.modules\.\w+\.lookup", name)
    ]
