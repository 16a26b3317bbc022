"""No trade is lost, and none is counted twice."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from aggregator.markets.hours import trading_day
from aggregator.modules import EndedDay, Position, RoundTrip
from aggregator.modules.trades.table import AccountHistory, HistoryDay, TripRow
from tests.lookups.trading import FRIDAY, MONDAY, Trading, account, found_in, totals, trip
from tests.support import COMMAND, Process, Served, eventually

A, B, C = trip("09:30", 100), trip("10:00", -50), trip("11:00", 25)
THURSDAY = FRIDAY - timedelta(days=1)
SECOND = timedelta(seconds=1)
FILLS = """time,account,symbol,side,quantity,price,commission
2026-03-05T10:00:00,A,ESH6,Buy,1,5000,2
2026-03-05T10:05:00,A,ESH6,Sell,1,5002,2
2026-03-05T16:30:00,A,ESH6,Buy,1,5010,2
2026-03-05T16:35:00,A,ESH6,Sell,1,5011,2
2026-03-06T09:00:00,A,ESH6,Sell,1,5020,2
2026-03-06T09:05:00,A,ESH6,Buy,1,5024,2
"""


@pytest.fixture
def trading(tmp_path):
    with Trading(tmp_path / "journal") as trading:
        yield trading


def friday(trading, name="APEX-1"):
    return totals(trading.trades(start="2026-03-06"))[FRIDAY, name]


def week(trading):
    return totals(trading.trades(start="2026-03-02", end="today"))


@pytest.mark.parametrize("seed", range(12))
def test_a_source_that_lists_only_its_latest_over_restarts_and_keys(tmp_path, seed):
    chance, made, trading = random.Random(seed), [], None
    most, key = chance.randint(1, 4), "account"
    for n in range(25):
        clock = f"{9 + n // 6:02}:{n % 6}"
        made.append(trip(f"{clock}0", chance.choice([-50, 0, 50, 75]), entry_price=5000 + n % 2))
        if trading is None or chance.random() < 0.2:
            if trading:
                trading.__exit__()
            trading, key = (
                Trading(tmp_path / "j", f"{clock}4"),
                chance.choice([key, f"account/{n}"]),
            )
        trading.skip_to(f"{clock}5")
        fees = chance.choice([0, 2])  # of a position that is open
        pnl = sum(it.pnl for it in made) - fees
        trading.show(account(*made[-most:], day_pnl=pnl, day_trades=len(made)), key)
        assert friday(trading) == (pnl, len(made))
    with trading:
        assert [it.closed_at for it in found_in(trading.trades()).trades] == [
            it.closed_at for it in made
        ]


def test_two_equal_trades_are_two(trading):
    for _ in range(2):
        trading.show(account(A, A, B))
    assert friday(trading) == (150, 3)


@pytest.mark.parametrize(
    "change",
    [
        {"pnl": 96},
        {"entry_price": 4999, "pnl": 150},
        {"symbol": "ES 03-26", "closed_at": A.closed_at + timedelta(seconds=0.4)},
        {"opened_at": None},
    ],
)
def test_a_corrected_trade_replaces_its_first_version(trading, change):
    trading.show(account(A, B))
    corrected = structs.replace(A, **change)
    trading.show(account(corrected, B))
    assert friday(trading) == (corrected.pnl - 50, 2)
    assert "seen earlier" not in trading.trades().markdown


@pytest.mark.parametrize("left", [(B, C), (A, C), (A, B)])
def test_a_trade_that_is_taken_out_is_told_and_not_counted(trading, left):
    trading.show(account(A, B, C))
    trading.show(account(*left))
    pnl = sum(it.pnl for it in left)
    assert friday(trading) == (pnl, 2)
    assert f"not counted are 1 seen earlier, worth {75 - pnl:+.2f}" in trading.trades().markdown
    trading.show(account(A, B, C))
    assert friday(trading) == (75, 3) and "seen earlier" not in trading.trades().markdown


def test_a_source_that_begins_again_loses_nothing(trading):
    for state in (account(A), account(), account(B), account(B, C)):
        trading.show(state)
    assert friday(trading) == (75, 3)
    assert "counts 1 of its trades that are not in the -25.00" in trading.trades().markdown
    trading.show(account(C, day_pnl=75, day_trades=3))
    assert friday(trading) == (75, 3) and "not in the" not in trading.trades().markdown


def test_a_state_that_knows_nothing_erases_nothing(trading):
    trading.show(account(A, B))
    trading.show(account(trades=None, day_pnl=None, day_trades=None, positions=None))
    assert friday(trading) == (50, 2)
    trading.show(account(trades=None, day_pnl=75, day_trades=3))
    assert "| +75.00 | 2 known |" in trading.trades().markdown


def test_two_feeds_of_one_account_count_once(trading):
    trading.show(account(A, B), "account/file")
    finer = [structs.replace(it, closed_at=it.closed_at + timedelta(seconds=0.3)) for it in (A, B)]
    trading.show(account(*finer, C, name=" apex-1"), "account/live")
    assert list(totals(trading.trades()).values()) == [(75, 3)]


def test_two_accounts_under_one_key_stay_two(trading):
    trading.show(account(A, B))
    trading.show(account(C, name="APEX-2"))
    assert totals(trading.trades()) == {(FRIDAY, "APEX-1"): (50, 2), (FRIDAY, "APEX-2"): (25, 1)}


def test_an_account_without_a_name_that_gets_another_key_counts_once(trading):
    trading.show(account(A, name=None))
    trading.send("account", None)
    trading.show(account(A, B, name=None), "account/main")
    assert totals(trading.trades()) == {(FRIDAY, "main"): (50, 2)}


def test_another_desks_account_of_the_same_name_is_apart(trading):
    trading.show(account(A, B))
    trading.show(account(C), "account/bob/APEX-1", shared=True)
    assert [it.totals.pnl for it in found_in(trading.trades()).days] == [50, 25]
    assert list(totals(trading.trades(account="APEX-1")).values()) == [(50, 2)]


@pytest.mark.parametrize("is_dated", [True, False])
def test_a_list_that_runs_over_the_days_end(tmp_path, request, is_dated):
    trading = Trading(tmp_path / "journal", "10:30")
    request.addfinalizer(trading.__exit__)
    trading.show(account(A, B, trading_day=FRIDAY if is_dated else None))
    trading.skip_to("10:00", MONDAY)
    if not is_dated:  # it has not been reset yet
        trading.show(account(A, B, C, trading_day=None))
        assert week(trading) == {(FRIDAY, "APEX-1"): (75, 3)}
    late, day = trip("09:30", 7, MONDAY), MONDAY if is_dated else None
    trading.show(account(B, C, late, day_pnl=7, day_trades=1, trading_day=day))
    assert week(trading) == {(FRIDAY, "APEX-1"): (75, 3), (MONDAY, "APEX-1"): (7, 1)}


def test_totals_with_no_day_are_not_counted_on_two(trading):
    state = account(trades=None, trading_day=None, day_pnl=80, day_trades=None)
    trading.show(state)
    trading.skip_to("10:00", MONDAY)
    trading.show(state)
    assert week(trading) == {(FRIDAY, "APEX-1"): (80, None), (MONDAY, "APEX-1"): (None, None)}


def test_the_day_that_ended_completes_one_that_was_not_watched_to_its_end(trading):
    trading.show(account(A, B))
    trading.skip_to("10:00", MONDAY)
    ended = EndedDay(trading_day=FRIDAY, pnl=75, trades=3)
    trading.show(account(trading_day=MONDAY, ended_day=ended))
    assert "| APEX-1 | +75.00 | 2 known |" in trading.trades(start="Friday").markdown
    days = (HistoryDay(trading_day=FRIDAY, trades=[TripRow.of(C)]),)
    trading.show(AccountHistory(name="APEX-1", currency="USD", days=days), "account_history")
    assert "| APEX-1 | +75.00 | 3 |" in trading.trades(start="Friday").markdown


def test_an_exports_earlier_days_outlast_it_and_follow_a_correction(trading):
    trading.export(FILLS, source_tz="America/New_York")
    assert week(trading) == {(THURSDAY, "A"): (142, 2), (FRIDAY, "A"): (-204, 1)}
    trading.export(FILLS.replace("5002", "5003"), source_tz="America/New_York")
    header, *rows = FILLS.splitlines(keepends=True)
    trading.export(header + "".join(rows[-2:]), source_tz="America/New_York")
    assert week(trading) == {(THURSDAY, "A"): (192, 2), (FRIDAY, "A"): (-204, 1)}


@pytest.mark.parametrize("wrong", ["America/Denver", "Asia/Tokyo", "America/Chicago"])
def test_a_time_zone_that_is_put_right_moves_trades(trading, wrong):
    trading.export(FILLS, source_tz=wrong)
    trading.export(FILLS, source_tz="America/New_York")
    assert week(trading) == {(THURSDAY, "A"): (142, 2), (FRIDAY, "A"): (-204, 1)}
    assert "seen earlier" not in trading.trades(start="this week").markdown


def test_a_practice_accounts_table_is_practice_too(tmp_path):
    with Trading(tmp_path / "journal") as trading:
        days = (HistoryDay(trading_day=THURSDAY, pnl=5),)
        trading.send("account_history", AccountHistory(name="APEX-1", days=days))
        trading.show(account(simulated=True, trading_day=MONDAY + timedelta(days=1)))
    with Trading(tmp_path / "journal", "13:00") as trading:
        assert found_in(trading.trades(start="Thursday")).days[0].source.basis.simulated


def test_a_page_is_not_written_for_each_tick(trading):
    def show(n):
        held = Position(symbol="ESH6", quantity=1, avg_price=5000, unrealized_pnl=n)
        trading.show(account(A, positions=[held]))
        query = "SELECT data FROM pages"
        return trading.journal.call(
            lambda it, _: it.file.database.execute(query).fetchone()
        ).result()

    assert len({show(n) for n in range(70)}) == 2


def test_trades_outlast_a_stop_and_a_kill_of_the_real_aggregator(tmp_path):
    now = datetime.now(UTC)
    made = [
        RoundTrip(
            symbol="ESH6", quantity=1, closed_at=now - timedelta(seconds=9 - 2 * n), pnl=10**n
        )
        for n in range(3)
    ]

    def counted(served):
        with served.client() as client:
            rows = found_in(client.lookup("trades", start="yesterday", end="today")).days
        return sum(it.totals.pnl for it in rows), sum(it.totals.trades for it in rows)

    with Served("--journal", tmp_path / "journal") as served:
        for count, end in enumerate(("stop", "kill", "kill"), 1):
            pnl, latest = sum(it.pnl for it in made[:count]), made[count - 1]
            day = trading_day(latest.closed_at)
            with served.publisher() as bus, served.client() as client:
                client.confirm(
                    bus.publish(account(latest, day_pnl=pnl, day_trades=count, trading_day=day))
                )
                seen = datetime.now(UTC)
                eventually(
                    lambda seen=seen: (client.status().journal.newest or seen) > seen + SECOND
                )
            getattr(served.process, end)()
            served.start()
            assert counted(served) == (pnl, count)


def test_a_published_file_gives_its_earlier_days(desk, tmp_path):
    (file := tmp_path / "fills.csv").write_text(FILLS.replace(":00,A", ":00Z,A"))
    with Process([*COMMAND, "publish", "account", file], desk.env):
        eventually(lambda: "account/A" in desk.client.snapshot().topics)
        result = desk.lookup("trades", start="2026-03-05")
        assert totals(result) == {(THURSDAY, "A"): (142, 2)}
        assert list(desk.client.snapshot().topics) == ["account/A"]
