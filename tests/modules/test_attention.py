"""Each kind of attention, where it must and where it must not appear."""

import re
from datetime import UTC, date, datetime, time, timedelta

import msgspec
import pytest
from msgspec.structs import replace

from aggregator import Snapshot, render
from aggregator.chat.web.desk.accounts import accounts_view
from aggregator.chat.web.desk.reading import Reading
from aggregator.core.changes import changes
from aggregator.markets.hours import trading_day
from aggregator.modules import Account, Calendar, Chart, Event, Order, Position, RoundTrip
from tests.core.rig import START, Rig
from tests.desks import copy_of, desk

NOW = START  # a Monday, 09:30:02 in New York
LONG = Position(symbol="ESH6", quantity=2, avg_price=5000, unrealized_pnl=0)
STOP = Order(symbol="ESH6", side="sell", quantity=2, type="stop", stop_price=4996)
TARGET = Order(symbol="ESH6", side="sell", quantity=2, type="limit", price=5010)
ENTRY = Order(symbol="ESH6", side="buy", quantity=1, type="limit", price=4980)
FLAT = Account(
    name="A", currency="USD", balance=50_000, day_pnl=0, positions=(), orders=(), trades=()
)
SAFE = replace(FLAT, positions=(LONG,), orders=(STOP, TARGET))
NAKED = replace(SAFE, orders=())


def ago(minutes):
    return NOW - timedelta(minutes=minutes)


def trip(minutes, quantity=2, **fields):
    known = {"symbol": "ESH6", "entry_price": 5000, "exit_price": 5000, "pnl": 0} | fields
    return RoundTrip(quantity=quantity, opened_at=ago(minutes + 1), closed_at=ago(minutes), **known)


def at_pnl(pnl, account=SAFE):
    return replace(account, positions=(replace(LONG, unrealized_pnl=pnl),))


def release(minutes, **fields):
    event = {"title": "CPI", "impact": "high", "currency": "USD"} | fields
    return Calendar(events=[Event(at=ago(-minutes), **event)])


def snapshot(*states, at=NOW, **options):
    topics = {
        f"account/{it.name}" if isinstance(it, Account) else type(it).__name__.lower(): it
        for it in states
    }
    return render(topics, at, **options)


def kinds(*states, **options):
    return [it.kind for it in snapshot(*states, **options).attention]


def texts(*states, **options):
    return [it.text for it in snapshot(*states, **options).attention]


def send(rig, topic, state, **envelope):
    rig.send(topic, msgspec.to_builtins(state), **envelope)


def held(rig, **request):
    return rig.ask(op="snapshot", **request)["snapshot"]["attention"]


def test_a_quiet_desk_has_no_section():
    quiet = snapshot(replace(SAFE, daily_loss_limit=1000, drawdown_floor=48_000, drawdown=2000))
    assert quiet.attention == ()
    assert "Attention" not in quiet.markdown


@pytest.mark.parametrize("detail", ["full", "brief"])
def test_the_desk_ends_with_its_position_that_has_no_stop(detail):
    taken = render(*desk("1016"), detail=detail)
    (item,) = taken.attention
    assert (item.kind, item.topic) == ("no_stop", "account/MFFU-50K-77")
    assert item.text == "MFFU-50K-77: Short 1 NQ 03-24 has no stop; P&L -280.00."
    assert taken.markdown.endswith(f"\n\n## Attention\n- {item.text}\n")


LIMITED = replace(FLAT, daily_loss_limit=1000)
FLOORED = replace(FLAT, drawdown_floor=49_600)
NO_PRICE = Position(symbol="NQH6", quantity=1, avg_price=21_000)
BLIND = replace(LIMITED, positions=(NO_PRICE,), orders=None)
BLIND_FLOOR = replace(BLIND, daily_loss_limit=None, drawdown_floor=48_000, drawdown=2000)
LACKS = "source_not_fresh"
CASES = {
    "a quarter of the limit": (replace(LIMITED, day_pnl=-750), []),
    "under a quarter": (replace(LIMITED, day_pnl=-750.01), ["limit_near"]),
    "at the limit": (replace(LIMITED, day_pnl=-1000), ["limit_reached"]),
    "the limit of a day that ended": (
        replace(LIMITED, day_pnl=-1000, trading_day=date(2026, 2, 27)), [],
    ),
    "open P&L counts": (at_pnl(-390, replace(SAFE, daily_loss_limit=500)), ["limit_near"]),
    "passed, and recovered": (
        replace(LIMITED, trades=(trip(20, pnl=-1100), trip(10, pnl=1100))), ["limit_reached"],
    ),
    "stops before the limit": (replace(SAFE, daily_loss_limit=401), []),
    "stops at the limit": (replace(SAFE, daily_loss_limit=400), ["limit_at_stops"]),
    "stops beyond the floor": (replace(SAFE, drawdown_floor=49_700), ["limit_at_stops"]),
    "a floor of unknown allowance": (replace(FLAT, drawdown_floor=49_999), []),
    "a quarter of the drawdown": (replace(FLOORED, drawdown=1600), []),
    "under a quarter of it": (replace(FLOORED, drawdown=2000), ["limit_near"]),
    "at the floor": (replace(FLOORED, balance=49_600), ["limit_reached"]),
    "near, with no open P&L": (replace(BLIND, day_pnl=-900), ["limit_near", LACKS]),
    "reached, with no open P&L": (replace(BLIND, day_pnl=-1200), ["limit_reached", LACKS]),
    "the floor, with no open P&L": (replace(BLIND_FLOOR, balance=47_900), ["limit_reached", LACKS]),
    "near, with unknown positions": (replace(BLIND, day_pnl=-900, positions=None), ["limit_near"]),
    "near by the open P&L that is known": (
        replace(BLIND, positions=(replace(LONG, unrealized_pnl=-900), NO_PRICE)),
        ["limit_near", LACKS],
    ),
    "a limit and no price": (BLIND, [LACKS]),
    "no limit and no price": (replace(BLIND, daily_loss_limit=None), []),
    "a balance that has the open P&L": (replace(BLIND_FLOOR, balance_has_open_pnl=True), []),
    "a limit and no day's P&L": (replace(SAFE, daily_loss_limit=1000, day_pnl=None), [LACKS]),
    "a floor and no balance": (replace(SAFE, drawdown_floor=48_000, balance=None), [LACKS]),
    "a rule and no floor": (replace(SAFE, drawdown_trails="daily"), [LACKS]),
    "flat, with no day's P&L": (replace(LIMITED, day_pnl=None), []),
    "no stop": (NAKED, ["no_stop"]),
    "a target alone": (replace(SAFE, orders=(TARGET,)), ["no_stop"]),
    "unknown orders": (replace(SAFE, orders=None), []),
    "unknown positions": (replace(SAFE, positions=None, trades=(trip(5),)), []),
    "an order that may be a stop": (
        replace(SAFE, orders=(Order(symbol="ESH6", side="sell", quantity=2),)), [],
    ),
    "a stop that waits": (replace(SAFE, orders=(replace(STOP, is_waiting=True),)), ["no_stop"]),
    "another month's stop": (replace(SAFE, orders=(replace(STOP, symbol="ESM6"),)), ["no_stop"]),
    "a stop for half": (replace(SAFE, orders=(replace(STOP, quantity=1),)), ["part_uncovered"]),
    "two stops for all": (replace(SAFE, orders=(replace(STOP, quantity=1),) * 2), []),
    "at the stop": (at_pnl(-400), []),
    "through the stop": (at_pnl(-425), ["through_stop"]),
    "at the target": (at_pnl(1000), []),
    "through the target": (at_pnl(1025), ["through_target"]),
    "a stop left": (replace(FLAT, trades=(trip(5),), orders=(STOP,)), ["leftover_order"]),
    "a target left": (replace(FLAT, trades=(trip(5),), orders=(TARGET,)), ["leftover_order"]),
    "an entry on the same side": (replace(FLAT, trades=(trip(5),), orders=(ENTRY,)), []),
    "an order before any trade": (replace(FLAT, orders=(STOP,)), []),
    "an order larger than the trade": (replace(FLAT, trades=(trip(5, 1),), orders=(STOP,)), []),
    "an entry with its bracket": (
        replace(FLAT, trades=(trip(5),), orders=(STOP, replace(ENTRY, is_waiting=True))), [],
    ),
    "at the most contracts": (replace(SAFE, max_contracts=2), []),
    "over them": (replace(SAFE, max_contracts=1), ["over_max_contracts"]),
    "eleven minutes before flat": (replace(SAFE, flat_by=time(9, 41)), []),
    "ten minutes before": (replace(SAFE, flat_by=time(9, 40)), ["flat_by"]),
    "after it": (replace(SAFE, flat_by=time(9)), ["flat_by"]),
    "the last session's": (replace(SAFE, flat_by=time(16, 10)), []),
    "flat in time": (replace(FLAT, flat_by=time(9, 35)), []),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_one_account(case):
    account, expected = CASES[case]
    taken = snapshot(account)
    assert [it.kind for it in taken.attention] == expected
    values = {abs(it.number()) for it in taken.facts() if it.number() is not None}
    for item in taken.attention:
        assert not re.search(r"\d", item.summary)
        words = re.sub(r"\d\d:\d\d|\d+ (min|s|h)\b|(ES|NQ)[HM]6", "", item.text)
        amounts = {float(it.replace(",", "")) for it in re.findall(r"\d[\d,]*(?:\.\d+)?", words)}
        assert amounts <= values


@pytest.mark.parametrize("case", CASES)
def test_practice_raises_nothing_about_money_beside_a_real_account(case):
    account, expected = CASES[case]
    practice = replace(account, simulated=True)
    assert kinds(practice) == expected
    assert all("SIMULATED" in it for it in texts(practice))
    assert kinds(practice, replace(FLAT, name="real"), release(5)) == []


def test_the_worst_comes_first():
    worst = replace(NAKED, name="Z", daily_loss_limit=1000, day_pnl=-1200, max_contracts=1)
    near = replace(LIMITED, name="B", day_pnl=-800)
    nearer = replace(LIMITED, name="C", day_pnl=-900)
    found = snapshot(near, nearer, worst, release(5)).attention
    assert [(it.kind, it.topic[-1]) for it in found] == [
        ("limit_reached", "Z"),
        ("limit_near", "C"),
        ("limit_near", "B"),
        ("no_stop", "Z"),
        ("release_soon", "Z"),
        ("over_max_contracts", "Z"),
    ]


def test_a_doubt_is_on_its_line():
    (stale, _) = texts(NAKED, as_of=ago(20))
    assert stale.startswith("A (STALE; as of 09:10 EST): Long 2 ESH6 has no stop")
    (at_least,) = texts(replace(FLOORED, drawdown=2000, floor_at_least="gap"))
    assert at_least.endswith("room left at most 400.00.")
    (typed,) = texts(replace(FLOORED, drawdown=2000, drawdown_floor_date=date(2026, 2, 27)))
    assert typed.endswith("It was typed in for 2026-02-27, so the room may be less.")
    reached, _ = texts(at_pnl(-600, replace(SAFE, daily_loss_limit=500)))
    assert reached.endswith("room left -100.00, unless a stop has filled already.")


def test_a_carried_position_may_count_from_the_prior_close():
    chart = Chart(symbol="ESH6", last_price=5000, levels={"prior day close": 5009})
    account = replace(SAFE, orders=None, carried=(LONG,), daily_loss_limit=1000)
    (text,) = texts(account, chart)
    assert "room left approx. 100.00. That is if the firm counts a carried position" in text


def test_ten_micros_are_one_contract_and_shares_are_none():
    def holding(*pairs):
        positions = [Position(symbol=symbol, quantity=size) for symbol, size in pairs]
        return replace(FLAT, positions=positions, orders=None, max_contracts=2)

    assert kinds(holding(("ESH6", 1), ("MNQH6", -10), ("AAPL", 100))) == []
    assert texts(holding(("ESH6", 1), ("MNQH6", -11))) == [
        "A: It holds 2.1 contracts, with ten micros as one. The most allowed is 2."
    ]


def test_flat_by_is_in_the_desks_zone():
    account = replace(SAFE, flat_by=time(8, 35))
    assert texts(account, tz="America/Chicago") == [
        "A: It is to be flat by 08:35 CST (in 4 min), and holds Long 2 ESH6."
    ]
    assert kinds(account, tz="America/Los_Angeles") == []


@pytest.mark.parametrize(
    ("account", "calendar", "is_raised"),
    [
        (SAFE, release(10), True),
        (replace(FLAT, orders=(ENTRY,)), release(1), True),
        (SAFE, release(10.1), False),
        (SAFE, release(-1), False),
        (FLAT, release(5), False),
        (SAFE, release(5, impact="medium"), False),
        (SAFE, release(5, all_day=True), False),
        (SAFE, replace(release(5), simulated=True), False),
    ],
)
def test_a_release(account, calendar, is_raised):
    assert kinds(account, calendar) == (["release_soon"] if is_raised else [])


def test_time_alone_raises_and_clears_an_item():
    rig = Rig(account=1e6)
    send(rig, "calendar", release(12))
    send(rig, "account/A", replace(SAFE, flat_by=time(10)))
    seen = []
    for _ in range(22):
        seen.append("".join(it["kind"][0] for it in held(rig)) or "-")
        rig.wait(60)
    assert "".join(seen) == "--" + "r" * 10 + "-" * 8 + "ff"


def test_one_release_is_one_line_for_all_accounts():
    resting = replace(FLAT, name="0", orders=(ENTRY,))
    assert texts(resting, SAFE, release(5)) == [
        "A: A position is open, with a high-impact release at 09:35 EST (in 5 min): USD CPI."
        " Likewise 0, with other details."
    ]


def test_an_order_that_was_seen_as_a_stop_is_left_over_for_sure():
    rig = Rig()
    send(rig, "account/A", replace(SAFE, trades=None))
    assert held(rig) == []
    for balance in (1, 2):
        send(rig, "account/A", replace(FLAT, trades=None, orders=(STOP,), balance=balance))
        assert [it["text"] for it in held(rig)] == [
            "A: Still working after its position closed: Sell 2 ESH6 stop 4,996.00."
        ]
    short = replace(LONG, quantity=-1)
    send(rig, "account/A", replace(FLAT, positions=(short,), orders=(STOP,)))
    assert [it["kind"] for it in held(rig)] == ["no_stop", "leftover_order"]
    send(rig, "account/A", FLAT)
    assert held(rig) == []


def test_an_order_that_was_seen_placed_while_flat_is_an_entry():
    rig, closed = Rig(), replace(FLAT, trades=(trip(5),))
    for orders in ((), (STOP,), (STOP, TARGET), (TARGET,)):
        send(rig, "account/A", replace(closed, orders=orders))
        assert held(rig) == []


def test_an_order_whose_trade_we_missed_is_said_with_its_doubt():
    rig = Rig()
    send(rig, "account/A", FLAT)
    assert held(rig) == []
    for _ in range(2):
        send(rig, "account/A", replace(FLAT, trades=(trip(1),), orders=(STOP,)))
        (item,) = held(rig)
        assert item["text"].endswith("trade closed at 09:29 EST, but may be a new entry.")


def with_copies(count, **fields):
    states, at = desk("1016")
    for n in range(count):
        copy = copy_of(states["account/MFFU-50K-77"], f"Copy {n}", ratio=2, **fields)
        states[f"account/P{n}"] = copy
    return render(states, at).attention


def test_copies_share_a_line_and_its_id():
    (alone,), (few,), (many,) = with_copies(0), with_copies(2), with_copies(8)
    assert alone.id == few.id == many.id
    assert (
        few.text == f"{alone.text} Likewise Copy 0 (key P0), Copy 1 (key P1), with other details."
    )
    assert many.text == f"{alone.text} Likewise 8 more, with other details."
    assert many.topics == (alone.topic, *(f"account/P{n}" for n in range(8)))


def test_accounts_that_are_no_copies_and_positions_in_one_product_keep_their_own_lines():
    both = replace(NAKED, name="B", positions=(LONG, replace(LONG, symbol="MESH6")))
    found = snapshot(NAKED, both).attention
    assert [it.topics for it in found] == [("account/A",), ("account/B",), ("account/B",)]
    assert len({it.id for it in found}) == 3


def test_an_id_stays_while_amounts_change():
    one, other = (snapshot(at_pnl(pnl, NAKED)).attention[0] for pnl in (-100, 300))
    assert (one.id, one.summary) == (other.id, other.summary)
    assert one.text != other.text


def test_a_copy_out_of_step():
    leader = replace(SAFE, trades=(trip(20), trip(10)))
    copy = replace(leader, name="B")
    assert kinds(leader, copy) == []
    assert texts(leader, replace(copy, positions=(), orders=())) == [
        "B: OUT OF STEP with A, which it copied: it is flat, and the other is long 2 ESH6."
    ]
    assert kinds(leader, replace(FLAT, name="B", trades=(trip(15),))) == []


def test_a_past_days_copy_is_out_of_step_only_with_a_position():
    leader = replace(FLAT, trades=(trip(30), trip(20), trip(10)))
    copy = replace(leader, name="B", trades=leader.trades[:2])
    assert kinds(leader, copy) == ["out_of_step"]
    leader, copy = (replace(it, trading_day=date(2020, 3, 2)) for it in (leader, copy))
    assert kinds(leader, copy) == []
    assert "out_of_step" in kinds(replace(leader, positions=(LONG,)), copy)


def test_an_old_export_is_left_out_of_the_days_sum():
    today = replace(FLAT, currency="USD", day_pnl=100, trading_day=trading_day(NOW))
    old = replace(today, day_pnl=7, trading_day=date(2020, 3, 2))
    held = snapshot(replace(old, name="A"), replace(today, name="B"), replace(today, name="C"))
    assert (
        "realised day P&L +200.00 (of 2 accounts only; left out, as not dated the current trading"
        " day: A)"
    ) in held.markdown
    (shown,) = accounts_view(Reading(held))["sums"]
    assert (shown["day_pnl"]["value"], shown["leaves_out_days"]) == (200, True)


def test_a_change_of_source_closes_and_opens_no_position():
    live, exported = snapshot(SAFE), snapshot(replace(FLAT, read_from="1a"))
    for told in (changes(live, exported).markdown, changes(exported, live).markdown):
        assert ": its source changed, which is no trade; holds " in told
        assert "no longer reports" not in told
        assert ", now " not in told
        assert "closed" not in told
        assert "opened" not in told


UNVALUED = replace(SAFE, positions=(replace(LONG, unrealized_pnl=None),))
CHART = Chart(symbol="ESH6", last_price=5001)


@pytest.mark.parametrize(
    ("account", "chart", "is_raised"),
    [
        (UNVALUED, CHART, True),
        (SAFE, CHART, False),  # it has its own P&L
        (FLAT, CHART, False),
        (UNVALUED, replace(CHART, symbol="NQH6"), False),
        (UNVALUED, replace(CHART, simulated=True), False),
    ],
)
def test_a_chart_that_is_not_fresh(account, chart, is_raised):
    rig = Rig(chart=60)
    send(rig, "chart", chart)
    send(rig, "account/A", account)
    assert held(rig) == []
    rig.wait(61)
    text = (
        "A: Long 2 ESH6 depends on the ESH6 chart for its price, and that is not fresh: STALE; as"
        " of 09:30 EST."
    )
    assert [it["text"] for it in held(rig)] == ([text] if is_raised else [])
    send(rig, "chart/other", chart)
    assert held(rig) == []


def test_a_limits_item_goes_on_when_open_pnl_becomes_unknown():
    (flat,) = snapshot(replace(LIMITED, day_pnl=-900)).attention
    blind, _ = snapshot(replace(BLIND, day_pnl=-900)).attention
    assert blind.id == flat.id
    assert blind.text.endswith("room left 100.00 on closed trades alone, as open P&L is unknown.")
    part, _ = texts(replace(BLIND, day_pnl=-900, positions=(LONG, NO_PRICE)))
    assert part.endswith("room left 100.00 without the open P&L of NQH6, which is unknown.")


@pytest.mark.parametrize(
    ("charts", "why"),
    [
        ([], "there is no fresh chart of it"),
        ([replace(CHART, symbol="NQH6")], "there is no fresh chart of it"),
        ([replace(CHART, simulated=True)], "its chart is simulated"),
    ],
)
def test_a_limit_that_loses_its_chart_says_so_while_the_market_is_open(charts, why):
    account = replace(UNVALUED, daily_loss_limit=1000)
    assert texts(account, CHART) == []
    assert texts(account, *charts) == [
        f"A: The room to its daily loss limit is unknown: Long 2 ESH6 has no open P&L, as {why}."
    ]
    assert texts(account, *charts, at=NOW + timedelta(days=5)) == []


def test_an_account_that_is_not_fresh():
    rig = Rig()
    send(rig, "account/A", SAFE, problem="the broker does not answer")
    send(rig, "account/B", replace(FLAT, name="B"), problem="the broker does not answer")
    assert [it["text"] for it in held(rig)] == [
        "A (source failing; as of 09:30 EST): Its own figures are not fresh. They show Long 2 ESH6."
    ]
    assert kinds(replace(SAFE, pnl_as_of=ago(3))) == ["source_not_fresh"]
    assert kinds(replace(SAFE, pnl_as_of=ago(1))) == []


UNSTATED = replace(FLAT, positions=None, orders=None)


@pytest.mark.parametrize("before", [SAFE, NAKED, replace(SAFE, orders=None)])
def test_a_position_that_becomes_unknown_is_told_until_it_is_known(before):
    rig = Rig()
    send(rig, "account/A", before)
    held(rig)
    for balance in (50_000, 50_100):
        send(rig, "account/A", replace(UNSTATED, balance=balance))
        said = rig.ask(op="snapshot", detail="brief")["snapshot"]
        [item] = said["attention"]
        assert item["text"] == "A: Its positions are now unknown. It last showed Long 2 ESH6."
        assert item["text"] in said["markdown"]
    for account in (FLAT, UNSTATED):
        send(rig, "account/A", account)
        assert held(rig) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (UNSTATED, UNSTATED),
        (SAFE, replace(UNSTATED, name="Another")),
        (replace(SAFE, simulated=True), replace(UNSTATED, simulated=True)),
        (replace(SAFE, simulated=True), UNSTATED),
    ],
)
def test_unknown_positions_alone_are_no_alarm(before, after):
    rig = Rig()
    send(rig, "account/B", replace(FLAT, name="B"))
    for account in (before, after):
        send(rig, "account/A", account)
        assert held(rig) == []


@pytest.mark.parametrize(
    ("symbol", "utc", "is_open"),
    [
        ("ESH6", "2026-03-03T03:00", True),
        ("ESH6", "2026-03-02T22:30", False),  # the daily break
        ("ESH6", "2026-03-07T15:00", False),  # Saturday
        ("ESH6", "2026-02-16T19:00", False),  # after a holiday's early close
        ("AAPL", "2026-03-03T03:00", False),
        ("AAPL", "2026-03-03T15:00", True),
        ("BTCUSDT", "2026-03-07T15:00", True),
    ],
)
def test_old_data_matters_only_while_its_market_is_open(symbol, utc, is_open):
    at = datetime.fromisoformat(utc).replace(tzinfo=UTC)
    account = replace(FLAT, positions=(replace(LONG, symbol=symbol),), orders=None)
    found = kinds(account, at=at, as_of=at - timedelta(hours=1))
    assert found == (["source_not_fresh"] if is_open else [])


def test_many_accounts_are_cut_and_no_kind_is_hidden():
    accounts = [replace(NAKED, name=f"A{n:03}") for n in range(200)]
    taken = snapshot(*accounts, replace(SAFE, name="Z", max_contracts=1), detail="brief")
    *lines, more = taken.attention
    assert [it.kind for it in lines] == ["no_stop"] * 11 + ["over_max_contracts"]
    assert (more.kind, more.text) == ("more", "189 more are left out: no stop 189.")
    assert taken.markdown.endswith(f"- {more.text}\n")


def test_only_tells_of_the_topics_asked_for():
    rig, naked = Rig(), replace(NAKED, trades=(trip(20), trip(10)))
    for name in "AB":
        send(rig, f"account/{name}", replace(naked, name=name))
    send(rig, "account/S", replace(NAKED, name="S", simulated=True))
    assert [it["topics"] for it in held(rig, only=["account"])] == [["account/A", "account/B"]]
    (item,) = held(rig, only=["account/B"])
    assert (item["topics"], item["text"][:3], "Likewise" in item["text"]) == (
        ["account/B"], "B: ", False,
    )  # fmt: skip
    for only in ("gex", "chart", "account/S"):
        assert "Attention" not in rig.markdown(only=[only])
    assert len(held(rig)[0]["topics"]) == 2


def test_it_is_saved_and_an_older_snapshot_still_opens():
    taken = snapshot(NAKED)
    assert Snapshot.from_json(taken.to_json()).attention == taken.attention != ()
    older = msgspec.json.decode(taken.to_json())
    del older["attention"]
    assert Snapshot.from_json(msgspec.json.encode(older)).attention == ()
