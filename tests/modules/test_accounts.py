"""Risk, limits and trades as the section gives them, against sums done by hand."""

import re

import pytest
from msgspec.json import encode

from aggregator import Snapshot
from tests.core.rig import Rig

LONG = {"symbol": "ESH6", "quantity": 3, "avg_price": 5000}
SHORT = {"symbol": "MNQ 03-26", "quantity": -2, "avg_price": 20000}
DAY = {"currency": "USD", "trading_day": "2026-03-02", "balance": 50_000, "day_pnl": -200}


@pytest.fixture
def rig():
    return Rig()


def order(symbol, side, quantity, kind, at):
    price = {"stop_price" if kind.startswith("stop") else "price": at}
    return {"symbol": symbol, "side": side, "quantity": quantity, "type": kind, **price}


def shown(rig, **account):
    rig.send("account", account)
    assert not rig.store.rejected
    return rig.markdown()


def facts(rig):
    snapshot = Snapshot.from_json(encode(rig.ask(op="snapshot")["snapshot"]))
    return {fact.id: fact.value for fact in snapshot.facts() if fact.topic == "account"}


def test_each_position_says_what_covers_it(rig):
    orders = [
        order("ES MAR26", "sell", 5, "stop", 4980),
        order("ESH6", "sell", 1, "stop_limit", 4990),
        order("ESH6", "sell", 1, "limit", 5020),
        order("ESH6", "buy", 1, "stop", 5030),  # adds to it
        order("ESM6", "sell", 3, "limit", 5100),  # another contract
        order("MNQH6", "buy", 2, "stop", 19990),
    ]
    markdown = shown(rig, positions=[LONG | {"unrealized_pnl": 300}, SHORT], orders=orders)
    assert (
        "P&L +300.00. Stop 4,990.00 for 1 (a stop limit, which may not fill), 4,980.00 for 2:"
        " 2,500.00 at risk from entry, 2,800.00 from here."
        " Target 5,020.00 for 1 (no target for 2): +1,000.00 from entry. One"
    ) in markdown
    assert "Stop 19,990.00 for 2: locks in +40.00 from entry. No target order." in markdown
    assert "If every stop fills at its price: -2,460.00 from entry" in markdown
    assert (facts(rig)["position/ESH6/risk"], facts(rig)["stopped_pnl"]) == (2800, -2460)


def test_a_position_that_is_partly_covered_has_no_sum_at_risk(rig):
    markdown = shown(rig, positions=[LONG], orders=[order("ESH6", "sell", 1, "stop", 4990)])
    assert "(no stop for 2): 500.00 at risk from entry, on the covered part alone." in markdown
    assert facts(rig)["position/ESH6/covered_pnl"] == -500
    assert "stopped_pnl" not in facts(rig)


def test_room_is_given_at_the_stops_only_if_they_cover_everything(rig):
    account = DAY | {"positions": [LONG | {"unrealized_pnl": 300}], "daily_loss_limit": 2000}
    markdown = shown(rig, **account, orders=[order("ESH6", "sell", 3, "stop", 4990)])
    assert "room left 2,100.00, open P&L included; 300.00 if every stop fills" in markdown
    assert "Drawdown floor: not known for this account" in markdown
    assert "One point is 50.00 a contract." in markdown
    assert facts(rig)["loss_room_at_stops"] == 2000 - 200 - 10 * 3 * 50

    markdown = shown(rig, **account, orders=[order("ESH6", "sell", 1, "stop", 4990)])
    assert "open P&L included; unknown at the stops, as some size has no known stop" in markdown
    assert "500.00 at risk from entry, 600.00 from here, on the covered part alone" in markdown
    assert "loss_room_at_stops" not in facts(rig)


def test_an_order_that_waits_for_another_covers_nothing(rig):
    waiting = order("ESH6", "sell", 3, "stop", 4990) | {"is_waiting": True}
    markdown = shown(rig, positions=[LONG], orders=[waiting])
    assert "No stop order." in markdown
    assert "stop 4,990.00, inactive until another order fills" in markdown


def test_a_balance_that_has_open_pnl_does_not_count_it_twice(rig):
    held = [LONG | {"unrealized_pnl": 300}]
    markdown = shown(rig, **DAY, positions=held, drawdown_floor=49_000, balance_has_open_pnl=True)
    assert "Balance: 50,000.00 (open P&L included)" in markdown
    assert facts(rig)["floor_room"] == 1000


def test_unknown_orders_are_never_no_stop(rig):
    assert "No stop order. No target order." in shown(rig, positions=[LONG], orders=[])
    markdown = shown(rig, positions=[LONG])
    assert "orders are unknown" in markdown and "no stop" not in markdown.lower()


@pytest.mark.parametrize(
    ("held", "charted", "pnl"),
    [
        ({}, "ES 03-26", "+375.00"),
        ({}, "MESH26", "+375.00"),
        ({"symbol": "MESH6", "quantity": -1}, "ESH6", "-12.50"),
        ({}, "CME_MINI:ES1!", "approx. +375.00"),
        ({}, "ES.v.0", "approx. +375.00"),
        ({"symbol": "AAPL", "point_value": 1}, "AAPL", "+7.50"),
        ({}, "ESM6", "n/a"),
        ({}, "ES2!", "n/a"),
        ({}, "NQH6", "n/a"),
        ({"symbol": "ES", "point_value": 1}, "ESH6", "n/a"),  # the stock of that name
        ({"symbol": "CLH6"}, "CL", "n/a"),
        ({"unrealized_pnl": 1}, "ESH6", "+1.00."),
    ],
)
def test_open_pnl_comes_only_from_a_chart_of_that_contract(rig, held, charted, pnl):
    rig.send("chart", {"symbol": charted, "last_price": 5002.5})
    assert f"5,000.00, P&L {pnl}" in shown(rig, positions=[LONG | held])


def test_open_pnl_follows_the_chart_and_ends_with_its_freshness(rig):
    shown(rig, positions=[LONG])
    for last, pnl, at in ((5001, "+150.00", "09:30:02"), (4999, "-150.00", "09:30:07")):
        rig.send("chart", {"symbol": "ESH6", "last_price": last})
        rig.wait(5)
        assert f"P&L {pnl} (at {last:,}.00, of {at} EST, from the ESH6 chart)" in rig.markdown()
    assert facts(rig)["open_pnl"] == -150
    rig.wait(116)
    assert (
        "P&L n/a (none from its source, and there is no fresh chart of it)." in rig.markdown()
        and "open_pnl" not in facts(rig)
    )
    for trouble in ({"problem": "down"}, {"heartbeat_s": 0.1}):
        rig.beating("chart", {"symbol": "ESH6", "last_price": 5001}, str(trouble), **trouble)
        rig.wait(1)
        assert (
            "P&L n/a (none from its source, and there is no fresh chart of it)." in rig.markdown()
        )


def test_room_includes_open_pnl_or_is_unknown(rig):
    limits = DAY | {"daily_loss_limit": 1000, "drawdown_floor": 48_500}
    markdown = shown(rig, **limits, positions=[LONG | {"unrealized_pnl": -850}])
    assert "loss limit: 1,000.00; room left -50.00 (REACHED), open P&L included" in markdown
    assert "floor: 48,500.00; room left 650.00, open P&L included;" in markdown
    assert (facts(rig)["loss_room"], facts(rig)["floor_room"]) == (-50, 650)
    for positions in ([LONG], None):
        assert shown(rig, **limits, positions=positions).count("unknown without open P&L") == 2
    markdown = shown(rig, **limits, positions=[], drawdown_floor_date="2026-02-27")
    assert "(typed in for 2026-02-27; it may be higher by now" in markdown
    assert "room left 800.00" in markdown
    rig.wait(9 * 3600)
    assert "room left unknown without today's P&L" in rig.markdown()


def test_trades_flat_to_flat_lead_and_the_sources_count_is_explained(rig):
    trades = [
        {"symbol": "ESH6", "quantity": -1, "opened_at": rig.time(-600 + 60 * n), "pnl": pnl}
        | {"closed_at": rig.time(-570 + 60 * n), "entry_price": 5000, "exit_price": 5001}
        for n, pnl in enumerate([100, 150, -50, -60])
    ]
    markdown = shown(rig, trades=trades[::-1], day_trades=13, win_rate=0.23)
    assert (
        "- Trades, flat to flat: 4 (2 won, 2 lost; win rate 50.0%), together +140.00; peak +250.00"
        " at 09:21 EST, 110.00 given back since, on closed trades; current streak: 2 losses\n"
        "  - 09:20 EST to 09:20 EST: short 1 ESH6, in 5,000.00, out 5,001.00, +100.00\n"
    ) in markdown
    assert "counts each partial exit as a trade: 13; win rate: 23.0%" in markdown
    assert [facts(rig)[name] for name in ("peak", "streak", "trip/4/pnl")] == [250, -2, -60]
    brief = rig.markdown(detail="brief")
    assert "brief form" in brief and "flat to flat: 4" in brief and "short 1" not in brief
    assert rig.markdown() == markdown


def flat(rig, number):
    name = f"50KTC-V2-123456-{number:08}"
    limits = {"daily_loss_limit": 1000, "drawdown_floor": 48_000, "note": f"{number} fees. " * 20}
    rig.wait(0.01)
    rig.send(f"account/{name}", DAY | limits | {"name": name, "positions": [], "orders": []})
    return name


def test_no_account_is_hidden_and_twelve_flat_ones_are_short(rig):
    rig.send("account/Z", DAY | {"positions": [LONG | {"unrealized_pnl": 10}]})
    alone = rig.markdown()
    names = [flat(rig, number) for number in range(12)]
    markdown = rig.markdown()
    table, _, notes = markdown.partition("Note 1:")
    assert len(table) - len(alone) <= 1500 and len(notes) <= 1100
    assert re.findall(r"^\| (50\S+) \| 50,000.00 \| -200.00 \| 800.00 \|", markdown, re.M) == names
    assert "13 in USD: balance 650,000.00; realised day P&L -2,600.00; open P&L +10.00" in markdown
    assert "Account Z." in markdown and "Long 3 ESH6" in markdown
    flat(rig, 3)
    assert rig.markdown() == markdown


def test_detail_goes_to_every_position_and_then_to_trouble(rig):
    for number in range(6):
        flat(rig, number)
    rig.send("account/sick", {"currency": "EUR", "balance": 1}, problem="down")
    assert re.findall(r"^Account (\S+)\. ", rig.markdown(), re.M) == ["sick"]
    for key in "EDCBA":
        rig.send(f"account/{key}", {"positions": [LONG]})
    markdown = rig.markdown(detail="brief")
    assert re.findall(r"^Account (\S+)\. ", markdown, re.M) == list("ABCDE")
    assert re.search(r"\| sick \| unknown .*\| EUR \| 1.00 .*Source failing", markdown)
    assert "Sum of the 6 in USD: balance 300,000.00" in markdown


def test_a_newer_chart_overrules_the_sources_open_pnl(rig):
    account = DAY | {"positions": [LONG | {"unrealized_pnl": 1500}], "drawdown_floor": 49_000}
    shown(rig, **account, balance_has_open_pnl=True)
    rig.send("chart", {"symbol": "ESH6", "last_price": 4998})
    assert facts(rig)["open_pnl"] == 1500
    rig.wait(31)
    rig.send("chart", {"symbol": "ESH6", "last_price": 4998})
    assert "P&L -300.00 (at 4,998.00, of 09:30:33 EST" in rig.markdown()
    assert facts(rig)["floor_room"] == 50_000 - 1500 - 300 - 49_000


def test_a_price_past_the_stop_puts_the_position_in_doubt(rig):
    rig.send("chart", {"symbol": "ESH6", "last_price": 4980})
    orders = [order("ESH6", "sell", 3, "stop", 4990)]
    markdown = shown(rig, **DAY, positions=[LONG], orders=orders, daily_loss_limit=2000)
    assert "-1,200.00 (REACHED), open P&L included, unless a stop has filled already" in markdown
    assert "The price is past a stop, so it may have filled" in markdown
    assert "position/ESH6/risk" not in facts(rig)


@pytest.mark.parametrize(
    "other", [order("ESH6", "buy", 1, "limit", 4995), order("ESH6", "sell", 1, "stop", 4980)]
)
def test_orders_that_cover_nothing_qualify_the_room_at_the_stops(rig, other):
    orders = [order("ESH6", "sell", 3, "stop", 4990), other]
    markdown = shown(rig, **DAY, positions=[LONG], orders=orders, daily_loss_limit=2000)
    assert "without open P&L; 300.00 if every stop fills and no other order does" in markdown
    assert "1 of those orders could open, enlarge or reverse a position" in markdown


def test_the_table_keeps_breaches_dates_and_notes_and_its_sums_are_facts(rig):
    for day in range(10, 22):
        floor = {"drawdown_floor": 49_985 + day, "drawdown_floor_date": f"2026-02-{day}"}
        note = f"P&L is gross. Balance is from 2026-02-{day}."
        rig.send(f"account/A{day}", DAY | floor | {"positions": [], "note": note})
    markdown = rig.markdown()
    assert "12 accounts, 0 with open positions; 7 at or past a limit." in markdown
    assert re.findall(r"Account (A\d+)\.", markdown) == ["A15", "A16", "A17", "A18"]
    assert "| -6.00 (REACHED) at 2026-02-21 | 8 |" in markdown
    assert "Note on each account: P&L is gross.\n" in markdown
    assert "Note 8: Balance is from 2026-02-21." in markdown
    snapshot = Snapshot.from_json(encode(rig.ask(op="snapshot")["snapshot"]))
    assert [it.value for it in snapshot.facts() if it.id.startswith("sum/")] == [600_000, -2400, 0]
