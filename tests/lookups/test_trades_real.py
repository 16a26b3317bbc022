"""Real fills and ticks, against calculations that use none of our code."""

import csv
import random
import re
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import accumulate

import databento_dbn
import pytest
import zstandard
from msgspec import structs

from aggregator.feeds import Options, read_chart
from aggregator.modules import Bar, Chart, Position, RoundTrip
from tests.feeds.files import document
from tests.journal.desk import ZONE, Desk
from tests.lookups.trading import Trading, account, at, found_in, totals, trip
from tests.support import sample, shared_file

POINT = {"MNQ": 2, "NQ": 20, "MES": 5, "MGC": 10, "ES": 50}


def rows_of(name):
    with sample(f"fills/{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def amount(text):
    return Decimal(text.strip("$()").replace(",", "").replace("$", "")) * (-1 if "(" in text else 1)


def stamp(text):
    return datetime.strptime(text, "%m/%d/%Y %I:%M:%S %p").replace(tzinfo=ZONE)


def fills_of(name):
    """Account, time, contract, signed size, price and fee. A closed trade's row is two fills."""
    for row in rows_of(name):
        if name == "tradovate-fills":
            size = int(row["_qty"]) * (1 if "Buy" in row["B/S"] else -1)
            when, fee = datetime.fromisoformat(row["_timestamp"]), amount(row["commission"])
            yield row["Account"], when, row["Contract"], size, amount(row["Price"]), fee
        elif name == "ninjatrader-executions":
            size = int(row["Quantity"]) * (1 if row["Action"] == "Buy" else -1)
            paid = amount(row["Price"]), amount(row["Commission"])
            yield row["Account"], stamp(row["Time"]), row["Instrument"], size, *paid
        elif name == "topstepx-orders":
            if row["Status"] == "Filled":
                size = int(row["Size"]) * (1 if row["Side"] == "Bid" else -1)
                when = datetime.strptime(row["FilledAt"], "%m/%d/%Y %H:%M:%S %z")
                price = amount(row["ExecutePrice"])
                yield row["AccountName"], when, row["ContractName"], size, price, 0
        else:
            size = int(row["Qty"]) * (1 if row["Market pos."] == "Long" else -1)
            held = f"{row['Instrument']} {row['Market pos.']}"
            for end, signed, fee in (
                ("Entry", size, amount(row["Commission"])),
                ("Exit", -size, 0),
            ):
                price = amount(row[f"{end} price"])
                yield row["Account"], stamp(row[f"{end} time"]), held, signed, price, fee


def results_of(name):
    """By day and account, each trade's result: the cash between two moments of being flat."""
    held, cash, results = defaultdict(int), defaultdict(Decimal), defaultdict(list)
    for who, when, symbol, size, price, fee in sorted(fills_of(name), key=lambda it: it[1]):
        value = next(value for root, value in POINT.items() if symbol.startswith(root))
        held[who, symbol] += size
        cash[who, symbol] -= size * price * value + fee
        if not held[who, symbol]:
            day = (when.astimezone(ZONE) + timedelta(hours=6)).date()
            results[day, who].append(float(cash.pop((who, symbol))))
    return results


@pytest.mark.parametrize(
    "name", ["tradovate-fills", "ninjatrader-executions", "ninjatrader-trades", "topstepx-orders"]
)
def test_real_fills_live_and_from_the_journal_alone(tmp_path, name):
    expected = results_of(name)
    first, last = min(expected)[0], max(expected)[0]
    for is_held in (True, False):
        with Trading(tmp_path / "journal", "17:30" if is_held else "17:40", last) as trading:
            if is_held:
                trading.export(sample(f"fills/{name}.csv").read_bytes(), source_tz=ZONE.key)
            result = trading.trades(start=str(first), end=str(last))
        found = found_in(result)
        listed = defaultdict(list)
        for trade in (it for leader in found.trades for it in (leader, *leader.copies)):
            listed[trade.day, found.accounts[trade.account].name].append(trade.pnl)
        assert {key: sorted(it) for key, it in listed.items()} == {
            key: sorted(it) for key, it in expected.items()
        }
        assert totals(result) == {key: (round(sum(it), 2), len(it)) for key, it in expected.items()}
        every = [pnl for it in expected.values() for pnl in it]
        wins, losses = sum(it > 0 for it in every), sum(it < 0 for it in every)
        line = f"{sum(every):+,.2f} | {len(every)} | {wins} | {losses} | {wins / len(every):.1%} |"
        is_partial = name == "ninjatrader-trades"  # it begins with its report's trade 1,152
        assert is_partial == ("(may be partial)" in result.markdown)
        assert line in re.sub(r" \((may be partial|STALE.*?)\)| known(?= \|)", "", result.markdown)


def nq_ticks(path):
    """Time, price, and size with the aggressor's sign."""
    for line in path.read_text().splitlines():
        when, *numbers = line.split(";")
        last, bid, ask, size = map(float, numbers)
        moment = datetime.strptime(when[:-1], "%Y%m%d %H%M%S %f").replace(tzinfo=UTC)
        yield moment, last, size if last >= ask else -size if last <= bid else 0


def es_ticks(path):
    decoder = databento_dbn.DBNDecoder()
    decoder.write(zstandard.ZstdDecompressor().stream_reader(path.read_bytes()).readall())
    for it in decoder.decode()[1:]:
        if str(it.action) == "T":
            moment = datetime.fromtimestamp(0, UTC) + timedelta(microseconds=it.ts_event // 1000)
            yield moment, it.price / 1e9, it.size * {"B": 1, "A": -1}.get(str(it.side), 0)


@pytest.mark.parametrize(
    ("name", "ticks_of", "charted", "traded", "value"),
    [
        ("nq-ticks-2019-10-02-ninjatrader.txt", nq_ticks, "NQZ9", "MNQ 12-19", 2),
        ("es-mbo-2023-12-25.dbn.zst", es_ticks, "ESH4", "ESH4", 50),
    ],
)
def test_random_trades_on_real_ticks(tmp_path, name, ticks_of, charted, traded, value):
    path = shared_file(f"recordings/{name}")
    ticks, chance = list(ticks_of(path)), random.Random(name)
    deltas, now = list(accumulate(it[2] for it in ticks)), ticks[-1][0]
    (reading,) = read_chart(document(path.read_bytes(), name, now), options=Options(symbol=charted))
    exact = checked = 0
    with Desk(tmp_path / "journal", now) as desk:
        desk.send("bars", reading.tables[0], as_of=reading.as_of)
        desk.send("chart", reading.state, as_of=reading.as_of)
        for n in range(150):
            first = chance.randrange(len(ticks) - 1)
            last = min(
                len(ticks) - 1, first + chance.choice([5, len(ticks) // 30, len(ticks) // 4])
            )
            (opened, entry, _), (closed, out, _) = ticks[first], ticks[last]
            size, is_open = chance.choice([-3, 2]), n % 5 == 0
            if n % 2:  # as exports give times
                opened, closed = (it.replace(microsecond=0) for it in (opened, closed))
            state = account(name=f"A{n}", trading_day=None)
            if is_open:
                last = len(ticks) - 1
                held = Position(symbol=traded, quantity=size, avg_price=entry, opened_at=opened)
                state = structs.replace(state, positions=[held])
            else:
                made = RoundTrip(
                    symbol=traded, quantity=size, opened_at=opened, closed_at=closed,
                    entry_price=entry, exit_price=out, pnl=0,
                )  # fmt: skip
                state = structs.replace(state, trades=[made])
            desk.send("account", state)
            result = desk.lookup("trades")
            (trade,) = found_in(result).trades + found_in(result).positions
            chart = trade.details.chart
            moves = [(it[1] - entry) * size / abs(size) for it in ticks[first : last + 1]]
            for reach, true in ((chart.gained, max(moves)), (chart.lost, -min(moves))):
                assert reach.least <= true <= reach.most
                exact, checked = exact + (reach.least == reach.most), checked + 1
                assert f"({reach.least * abs(size) * value:,.2f}" in result.markdown
            delta = chart.delta
            assert delta.start <= opened <= delta.end <= delta.start + timedelta(minutes=1)
            for when, stated in ((delta.start, delta.before), (delta.end, delta.after)):
                count = sum(it[0] < when for it in ticks) if when < now else len(ticks)
                assert stated == (deltas[count - 1] if count else 0)
    assert exact > checked / 3


def minutes(symbol="ESH6", **more):
    """From 10:00, each a point higher and with a delta of 10. It has no table."""
    bars = [
        Bar(at=at(f"10:0{n}"), open=5000 + n, high=5001 + n, low=4999 + n, close=5001 + n, delta=10)
        for n in range(5)
    ]
    fields = {"timeframe": "1m", "session_start": at("09:30"), "delta": 250, "bars": bars}
    return Chart(symbol=symbol, **fields | more)


@pytest.mark.parametrize(
    ("chart", "made", "words"),
    [
        (
            minutes(),
            trip("10:00:30", 150),
            "For 3.00 to 4.00 (150.00 to 200.00), against 0.00 to 1.00 (0.00 to 50.00). Cumulative"
            " delta (counted from 09:30) at entry is unknown, and may be well above or below the"
            " +200 at 10:00:00 and +210 at 10:01:00.",
        ),
        (
            minutes(),
            trip("09:59", 50),
            "For at least 2.00 (at least 100.00), against at least 1.00",
        ),
        (minutes(), trip("10:00:30", 150, symbol="MESH6"), "(15.00 to 20.00)"),
        (minutes("ESM6"), trip("10:00:30", 150), "unknown: no chart is of its contract"),
        (minutes("ES1!"), trip("10:00:30", 150), "ES1! chart, which may be another expiry"),
        (minutes("ES1!"), trip("09:59", 150), "its chart may be of another month"),
        (minutes("ES1!"), trip("10:00:30", 150, entry_price=5060), "not in its chart's bars"),
        (minutes(simulated=True), trip("10:00:30", 150), "unknown: its chart is simulated"),
        (minutes(), trip("09:00", 150), "its chart has no bars of that time"),
    ],
)
def test_which_chart_may_tell_of_a_trade(tmp_path, chart, made, words):
    with Trading(tmp_path / "journal", "10:04:30") as trading:
        trading.send("chart", chart)
        trading.show(account(made))
        assert words in trading.trades().markdown


def test_a_day_too_large_for_a_state_is_counted_whole(tmp_path):
    rows = ["time,symbol,side,quantity,price"]
    for day, count in ((4, 300), (5, 900), (6, 600)):
        for n in range(count):
            when = datetime(2026, 3, day, 10, tzinfo=UTC) + timedelta(seconds=20 * n)
            rows.append(f"{when.isoformat()},ESH6,Buy,1,5000")
            rows.append(f"{(when + timedelta(seconds=5)).isoformat()},ESH6,Sell,1,{4999 + n % 3}")
    with Trading(tmp_path / "journal") as trading:
        trading.export("\n".join(rows) + "\n")
        result = trading.trades(start="this week")
    counts = {day: count for (day, _), (_, count) in totals(result).items()}
    assert counts == {date(2026, 3, 4): 300, date(2026, 3, 5): 900, date(2026, 3, 6): 600}
    assert "| 1,800 | 600 | 600 | 33.3% |" in result.markdown


@pytest.mark.parametrize(
    ("then", "later", "words"),
    [
        ({}, {}, "(counted from 09:30) at entry: -75 at 10:00:28."),
        ({}, {"bars": None}, "without bars of that time. Cumulative delta (counted from 09:30) at"),
        ({"as_of": at("10:00:10")}, {}, "at entry is unknown"),
        ({"simulated": True}, {}, "at entry is unknown"),
        ({"symbol": "ESM6"}, {}, "at entry is unknown"),
    ],
)
def test_delta_at_entry_is_the_journals_record_of_the_same_chart(tmp_path, then, later, words):
    with Trading(tmp_path / "journal", "10:00:28") as trading:
        fields = {name: it for name, it in then.items() if name != "as_of"}
        chart = minutes(delta=-75, bars=None, **fields)
        trading.send("chart", chart, as_of=then.get("as_of", trading.at))
        trading.wait(3)
        trading.send("chart", minutes(delta=999, bars=None))
        trading.skip_to("10:04:30")
        trading.send("chart", minutes(**later))
        trading.show(account(trip("10:00:30", 150)))
        result = trading.trades()
    assert words in result.markdown
    at_entry = [it.value for it in result.facts if it.id == "trip/1/delta"]
    assert at_entry == ([] if then else [-75])
