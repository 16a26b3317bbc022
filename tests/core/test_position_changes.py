"""What is told of positions, of the prices in between, and of snapshots that were narrowed."""

import json
import random
import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from aggregator import Snapshot, changes, render
from aggregator.feeds.chart.batches import micros, trade_batch
from aggregator.feeds.chart.session import TradeSession
from aggregator.modules import Bar, Chart, RoundTrip
from tests.core.rig import Rig
from tests.core.test_changes import LONG, NOW, THEN, account, order, told
from tests.desks import desk

MINUTE = timedelta(minutes=1)


def trip(quantity, opened, closed, pnl):
    """Its times are in minutes after the earlier snapshot."""
    start = None if opened is None else THEN + opened * MINUTE
    end = THEN + closed * MINUTE
    return RoundTrip(symbol="ESH6", quantity=quantity, opened_at=start, closed_at=end, pnl=pnl)


def long(opened=None, **fields):
    start = None if opened is None else THEN + opened * MINUTE
    return structs.replace(LONG, opened_at=start, **fields)


def story(before, after):
    found = changes(render([account(**before)], THEN), render([account(**after)], NOW))
    return [it.text for it in found.items if it.rank.name == "POSITIONS"]


def test_the_morning_is_told_as_it_happened():
    markdown = changes(render(*desk("0952")), render(*desk("1016"))).markdown
    assert (
        "- Account APEX-1111-01: closed ES 03-24: long 2, at 09:53 EST, P&L -533.00; finished trade"
        " ES 03-24: short 1, at 10:04 EST, P&L -79.00; opened ES 03-24: long 2, average 4,735.75,"
    ) in markdown
    assert "MFFU-50K-77: opened NQ 03-24: short 1, average 16,517.00, no stop" in markdown
    assert "in between high 4,736.00 or higher and low 4,728.00" in markdown
    assert "changed" not in markdown


OPENED = "opened ESH6: long 2, average 5,320.25, no stop"
UNEXPLAINED = "closed ESH6: long 2, average 5,320.25, P&L unknown"
RESIZED = "changed ESH6: long 2 → long 3, average 5,320.25, no stop"
DOUBT = " (not known whether it was closed and opened again)"


@pytest.mark.parametrize(
    ("was", "now", "trades", "expected"),
    [
        (long(), long(), None, []),
        (long(), long(-9), [], []),
        (long(-9), long(2), None, [UNEXPLAINED, OPENED]),
        (long(), long(2), None, [UNEXPLAINED, OPENED]),
        (
            long(),
            long(),
            [trip(2, None, 1, -50)],
            ["closed ESH6: long 2, at 10:33 EDT, P&L -50.00", OPENED],
        ),
        (
            long(),
            long(),
            [trip(2, 1, 2, 75)],  # the list lacks the one that was held
            [UNEXPLAINED, "finished trade ESH6: long 2, at 10:34 EDT, P&L +75.00", OPENED],
        ),
        (
            long(-2),
            long(-2),
            [trip(2, -9, -3, 75)],  # an earlier trade, reported late
            ["finished trade ESH6: long 2, at 10:29 EDT, P&L +75.00"],
        ),
        (long(-9), long(-9, quantity=3), None, [RESIZED]),
        (long(), long(quantity=3), [], [RESIZED]),
        (long(), long(quantity=3), None, [RESIZED + DOUBT]),
    ],
)
def test_closed_and_opened_again_is_not_resized(was, now, trades, expected):
    before = {"positions": [was], "trades": None if trades is None else []}
    assert story(before, {"positions": [now], "trades": trades}) == expected


def test_todays_trades_do_not_show_that_yesterdays_position_was_kept():
    before, after = ([account(positions=[it], trades=[])] for it in (long(), long(quantity=3)))
    assert RESIZED + DOUBT in told(before, after, THEN + timedelta(days=1))


def test_a_new_positions_stop_was_not_moved_and_its_open_pnl_is_not_subtracted():
    before = account(positions=[long(-9, unrealized_pnl=-400)], orders=[order("stop", 5310, 2)])
    after = account(positions=[long(2, unrealized_pnl=-75)], orders=[order("stop", 5305, 2)])
    markdown = told([before], [after])
    assert "order changed" not in markdown
    assert "new order ESH6: sell stop, size 2, stop 5,305.00" in markdown
    assert "-400.00 → -75.00 (not the same holdings)" in markdown


def test_a_position_that_loses_its_stop_has_changed():
    before = {"positions": [LONG], "orders": [order("stop", 5310, 2)]}
    assert story(before, {"positions": [LONG]}) == [
        "changed ESH6: long 2, average 5,320.25, with a stop → no stop"
    ]
    assert story({}, {"positions": [LONG], "orders": None}) == [OPENED.removesuffix(", no stop")]


def test_one_side_of_a_hedge_closes_alone():
    short = long(quantity=-1, avg_price=5330)
    before = {"positions": [LONG, short], "trades": []}
    assert story(before, {"positions": [LONG], "trades": [trip(-1, -5, 1, 20)]}) == [
        "closed ESH6: short 1, at 10:33 EDT, P&L +20.00"
    ]


def test_trades_are_new_once_and_many_are_summed():
    old = trip(1, -9, -8, 10)
    assert story({"trades": [old]}, {"trades": [structs.replace(old, pnl=8)]}) == []
    assert story({}, {"trades": [old]}) == []
    twins = [trip(1, 1, 1.1, 5), trip(1, 1.2, 1.3, 5)]
    assert len(story({"trades": []}, {"trades": twins})) == 2
    many = [trip(1, 1, 1 + n / 100, n) for n in range(40)]
    assert story({"trades": [old]}, {"trades": [old, *many]}) == [
        "finished trade 40 times, P&L together +780.00"
    ]


def test_a_position_is_told_though_there_is_nothing_to_hold_it_against():
    held = account(positions=[LONG], trades=[trip(1, -9, -8, 10), trip(-1, 1, 2, -79)])
    holds = "holds ESH6: long 2, average 5,320.25, no stop"
    assert told([], [held]).splitlines()[2] == (
        f"- Account Main: finished trade ESH6: short 1, at 10:34 EDT, P&L -79.00; {holds}; was no"
        " data, now fresh"
    )
    assert holds in story({"positions": None}, {"positions": [LONG]})
    assert "holds Main ESH6: long 2" in told([account(name="Other")], [held])


def test_no_position_is_cut():
    def accounts(is_open):
        return {
            f"account/A{n}": account(name=f"A{n}", positions=[long(quantity=n)] if is_open else [])
            for n in range(1, 31)
        } | {"chart": Chart(symbol="NQ", last_price=100 + is_open)}

    markdown = told(accounts(False), accounts(True))
    assert all(f"A{n}: opened ESH6: long {n}," in markdown for n in range(1, 31))
    assert "Last price 100.00 → 101.00" in markdown


@pytest.mark.parametrize(("slip", "result"), [(0, "-260.00"), (1.25, "from -270.00 to -260.00")])
def test_copies_share_a_line(slip, result):
    def with_copies(name):
        states, at = desk(name)
        copied = states["account/APEX-1111-02"]
        for n in range(1, 9):
            trades = [structs.replace(it, pnl=it.pnl - n * slip) for it in copied.trades]
            states[f"account/C{n}"] = structs.replace(copied, name=f"C{n}", trades=trades)
        return render(states, at)

    alone = changes(render(*desk("0952")), render(*desk("1016"))).markdown
    markdown = changes(with_copies("0952"), with_copies("1016")).markdown
    assert (
        "- Account APEX-1111-02, C1, C2, C3, C4, C5, C6, C7, C8, each: closed MES 03-24: long 10,"
        f" at 09:53 EST, P&L {result};"
    ) in markdown
    assert len(markdown) < len(alone) + 150


@pytest.mark.parametrize("session", ["eth", "rth"])
def test_the_high_and_low_in_between_are_those_of_the_trades(session):
    chance, start = random.Random(1), datetime(2026, 3, 10, 17, tzinfo=UTC)
    trades, price, chart, taken = [], 5000.0, TradeSession("ESH6", session=session), []
    for second in range(0, 4 * 3600 - 60, 20):  # to an hour after the cash close
        price += chance.choice([-0.5, -0.25, 0.25, 0.5])
        at = start + timedelta(seconds=second)
        trades.append(price)
        chart.add(trade_batch(micros(at), price, 1))
        if chance.random() < 0.1:
            taken.append((len(trades) - 1, render([chart.chart()], at)))
    kinds = set()
    for index, (first, before) in enumerate(taken):
        for last, after in taken[index + 1 : index + 14 : 4]:
            between = trades[first : last + 1]
            words = changes(before, after).markdown
            for name, value, bound in re.findall(
                r"(?:between|and) (high|low) ([\d,.]+\d)( or)?", words
            ):
                kinds.add((name, bound))
                value = float(value.replace(",", ""))
                assert min(between) <= value <= max(between)
                assert bound or value == (max if name == "high" else min)(between)
    assert len(kinds) == 4


@pytest.mark.parametrize(
    ("minutes", "expected"),
    [
        ([0, 1, 2, 3, 4], "in between high 109.00 and low 91.00"),
        ([0, 1, 3, 4], "high 109.00 or higher and low 91.00 or lower"),
        ([0, 1, 2, 3], "high 109.00 or higher"),
        ([2, 3, 4], "high 109.00 or higher"),
    ],
)
def test_bars_prove_the_range_only_if_they_cover_the_time(minutes, expected):
    bars = [Bar(at=THEN + it * MINUTE, open=100, high=109, low=91, close=100) for it in minutes]
    chart = Chart(symbol="X", last_price=100)
    markdown = told([chart], [structs.replace(chart, bars=bars)])
    assert "Last price 100.00 again, " in markdown
    assert expected in markdown


def test_a_topic_that_was_not_asked_for_has_neither_come_nor_gone():
    rig = Rig()
    rig.send("chart", {"symbol": "ES", "last_price": 5000})
    rig.send("chart/NQ", {"symbol": "NQ", "last_price": 20000})
    rig.send("gex", {"symbol": "SPX"})
    rig.send("account/a", {"name": "a", "positions": [{"symbol": "ESH6", "quantity": 1}]})

    def take(**request):
        return Snapshot.from_json(json.dumps(rig.ask(op="snapshot", **request)["snapshot"]))

    whole, narrow = take(), take(only=["gex", "chart/NQ"])
    assert (whole.only, narrow.only) == (None, ("gex", "chart/NQ"))
    for pair in ((whole, narrow), (narrow, whole)):
        assert not changes(*pair).items
        assert "asked for them: Chart ES, Account a." in changes(*pair).markdown
    before = take(only=["gex"])
    rig.send("gex", None)
    rig.send("chart", None)  # a chart is in every snapshot that names none
    assert {it.topic for it in changes(before, take(only=["gex"])).items} == {"gex", "chart"}


def test_a_snapshot_that_was_saved_without_only_opens():
    saved = json.loads(render([account()], THEN).to_json())
    del saved["only"]
    assert Snapshot.from_json(json.dumps(saved)).only is None
