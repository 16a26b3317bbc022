import csv
import json
import math
import re
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest
from msgspec import structs

from aggregator import Rejected, feeds
from aggregator.demo import market
from aggregator.demo.strikes import strikes
from aggregator.errors import BadArgument
from aggregator.markets.hours import trading_day
from aggregator.modules import Chart, Gex
from aggregator.modules.strikes.table import StrikeGamma
from tests.feeds.files import document, read
from tests.journal.desk import Desk
from tests.support import run, sample

NEW_YORK = ZoneInfo("America/New_York")
AT = datetime(2026, 3, 2, 10, tzinfo=NEW_YORK)
TODAY, FRIDAY = date(2026, 3, 2), date(2026, 3, 6)


@pytest.fixture
def rig(tmp_path):
    with Desk(tmp_path / "journal", AT.astimezone(UTC)) as rig:
        yield rig


def hold(rig, reading, key="", **changed):
    rig.at = max(rig.at, reading.as_of.astimezone(UTC))
    states = {"strikes": reading.tables[0], "gex": structs.replace(reading.state, **changed)}
    for module, state in states.items():
        rig.send(f"{module}/{key}".rstrip("/"), state, as_of=reading.as_of, source="feed")


def values(result, symbol=None):
    return {it.id: it.value for it in result.facts if symbol in (None, it.about)}


def chain(symbol="SPX", *, quoted=True, iv=0.16, keep=lambda day, strike, right: True):
    """Calls of 100 and puts of 300 today; calls of 1,000 and puts of 200 on Friday."""
    lines = ["symbol,expiry,strike,type,open_interest,iv,bid,ask,spot,time"]
    for day, held in ((TODAY, (100, 300)), (FRIDAY, (1000, 200))):
        for strike in range(4400, 5601, 10):
            for right, interest in zip(("call", "put"), held, strict=True):
                worth = 8 + max((5001 - strike) * (1 if right == "call" else -1), 0)
                quote = f"{worth - 0.5},{worth + 0.5}" if quoted else ","
                if keep(day, strike, right):
                    lines.append(
                        f"{symbol},{day},{strike},{right},{interest},{iv},{quote},5001,"
                        + AT.isoformat()
                    )
    (reading,) = read("gex", "\n".join(lines) + "\n", written_at=AT, carry=0)
    return reading


# The parsers give rows of root, day, strike, +1 or -1, open interest, gamma, IV, bid and ask.
def occ(name):
    root, day, right, strike = re.fullmatch(r"([A-Z]+)(\d{6})([CP])(\d{8})", name).groups()
    return root, date.fromisoformat(f"20{day}"), int(strike) / 1000, 1 if right == "C" else -1


def cboe_csv(text):
    for cells in csv.reader(text.splitlines()):
        for half in (cells[1:11], cells[12:22]):
            if len(half) == 10 and half[0][-1].isdigit():
                yield *occ(half[0]), *(float(half[index]) for index in (9, 8, 6, 3, 4))


def cboe_json(text):
    for it in json.loads(text)["data"]["options"]:
        yield *occ(it["option"]), *(it[k] for k in ("open_interest", "gamma", "iv", "bid", "ask"))


def ameritrade(text):
    for sign, side in ((1, "callExpDateMap"), (-1, "putExpDateMap")):
        for day, strikes_of_day in json.loads(text)[side].items():
            for (it,) in strikes_of_day.values():
                terms = "SPY", date.fromisoformat(day[:10]), it["strikePrice"], sign
                gamma = float(it["gamma"])  # -999 or NaN for none
                yield *terms, it["openInterest"], gamma if gamma > 0 else 0, 0, it["bid"], it["ask"]


def yahoo(text):
    for it in csv.DictReader(text.splitlines()):
        numbers = (float(it[k] or 0) for k in ("openInterest", "impliedVolatility", "bid", "ask"))
        interest, *rest = numbers
        yield *occ(it["contractSymbol"]), interest, None, *rest


def ends(root, day):
    hour, minute = {"SPX": (9, 30), "RUT": (9, 30), "SPY": (16, 15), "QQQ": (16, 15)}.get(
        root, (16, 0)
    )
    return datetime(day.year, day.month, day.day, hour, minute, tzinfo=NEW_YORK)


def black_scholes_gamma(spot, strike, iv, years):
    if not iv > 0.001:
        return 0
    width = iv * math.sqrt(years)
    d1 = math.log(spot / strike) / width + width / 2
    return math.exp(-d1 * d1 / 2) / (spot * width * math.sqrt(2 * math.pi))


@pytest.mark.parametrize(
    ("names", "parse", "options", "tolerance"),
    [
        (["cboe-spx-2024-01-07.csv"], cboe_csv, {}, 1e-6),
        (["cboe-qqq-2023-06-12.csv"], cboe_csv, {}, 1e-6),
        (["cboe-rut-2023-09-20.json"], cboe_json, {}, 1e-6),
        (["tda-spy.json"], ameritrade, {}, 1e-6),
        (
            ["yfinance-spx-calls.csv", "yfinance-spx-puts.csv"],
            yahoo,
            {"carry": 0, "spot": 6816.63},
            1e-3,
        ),
    ],
)
def test_real_chains_agree_with_a_plain_calculation(tmp_path, names, parse, options, tolerance):
    texts = [sample(f"chains/{name}").read_text("utf-8-sig") for name in names]
    documents = (document(text, written_at=datetime(2026, 6, 1, tzinfo=UTC)) for text in texts)
    (reading,) = feeds.read_gex(*documents, options=feeds.Options(**options))
    spot, at = reading.state.spot, reading.as_of
    gex, mids = {}, {}
    for root, day, strike, sign, interest, gamma, iv, bid, ask in (
        row for text in texts for row in parse(text)
    ):
        left_s = ends(root, day).timestamp() - at.timestamp()
        if left_s > 60:
            if gamma is None:
                gamma = black_scholes_gamma(spot, strike, iv, left_s / 365 / 86400)
            for key in (day, None):
                gex.setdefault(key, Counter())[strike, sign] += gamma * interest * spot**2
            series = mids.setdefault(day, {}).setdefault(ends(root, day), {})
            series[strike, sign] = (bid + ask) / 2 if bid else None

    with Desk(tmp_path / "journal", at.astimezone(UTC)) as rig:
        hold(rig, reading)
        results = {day: rig.lookup("strikes", expiry=str(day or "all")) for day in gex}
        (in_snapshot,) = [it.value for it in rig.live().facts() if it.id == "total_gex"]
    total, straddles, unknown = 0, 0, 0
    for day, result in results.items():
        found, own = values(result), gex[day]
        near = pytest.approx
        slack = tolerance * sum(own.values()) + 1
        net = sum(sign * size for (_, sign), size in own.items())
        assert len(result.markdown) < 2300
        if "total_gex" not in found:
            assert "This expiry's note" in result.markdown
            total, unknown = total + net, unknown + 1
            continue
        total += found["total_gex"] if day else 0
        assert found["total_gex"] == near(net, abs=slack)
        for name, side in (("call_wall", 1), ("put_wall", -1)):
            most = max(size for (_, sign), size in own.items() if sign == side)
            assert own[found[name], side] == near(most)  # two strikes may tie
        shown = [value for name, value in found.items() if name.endswith("/price")]
        assert min((k[0] for k, v in own.items() if v), key=lambda it: abs(it - spot)) in shown
        rows = [found[f"strike/{strike}/net_gex"] for strike in shown]
        assert rows == near([own[strike, 1] - own[strike, -1] for strike in shown], abs=slack)
        assert sum(rows) + found.get("other_gex", 0) == near(found["total_gex"], abs=2)
        assert {it.subject.expiry for it in result.written() if it.fact.unit == "USD"} == {day}
        if day and "mid price" in result.markdown:
            series = mids[day][max(mids[day])]
            money = min(
                (k for k, sign in series if (k, -sign) in series), key=lambda it: abs(it - spot)
            )
            assert found["implied_move"] == near(series[money, 1] + series[money, -1], abs=0.006)
            straddles += 1
    assert straddles > len(results) / 2
    assert unknown < len(results) / 3
    assert values(results[None])["total_gex"] == in_snapshot
    assert total == pytest.approx(in_snapshot, abs=tolerance * sum(gex[None].values()))


def test_todays_expiry_alone_in_the_futures_prices(rig):
    hold(rig, chain())
    rig.send("chart", Chart(symbol="ESH6", last_price=5051.01), as_of=AT)
    result = rig.lookup("strikes", symbol="es", expiry="0DTE")
    assert result.markdown.startswith("## Gamma by strike: SPX options, the 2026-03-02 expiry")
    assert "not options on ES itself" in result.markdown
    assert (
        "until 16:00 EST: ±17.00 (0.34%), so 4,984.00 to 5,018.00; in ESH6 ±17.17, so 5,033.84 to"
        " 5,068.18\n  - Method: the mid price of the at-the-money (5,000) straddle."
    ) in result.markdown
    assert values(result)["total_gex"] < 0 < values(rig.lookup("strikes"))["total_gex"]
    assert values(result, "ESH6")["strike/5000.0/future"] == 5050
    assert all(it.basis.is_approximate for it in result.written() if it.fact.about == "ESH6")
    in_snapshot = {it.id: it.value for it in rig.live().facts()}
    assert values(rig.lookup("strikes"))["future/call_wall"] == in_snapshot["future/call_wall"]


def test_all_expiries_have_todays_move(rig):
    hold(rig, chain())
    written = {it.fact.id: it for it in rig.lookup("strikes").written()}
    assert written["implied_move"].subject.expiry == TODAY
    assert written["total_gex"].subject.expiry is None


def test_a_simulated_chart_converts_nothing_real(rig):
    hold(rig, chain())
    rig.send("chart", Chart(symbol="ESH6", last_price=5051, simulated=True), as_of=AT)
    result = rig.lookup("strikes", symbol="MES")
    assert "they are not futures prices" in result.markdown
    assert {it.about for it in result.facts} == {"SPX"}


def test_without_quotes_the_move_is_from_implied_volatility(rig):
    hold(rig, chain(quoted=False))
    result = rig.lookup("strikes", expiry="2026-03-06")
    width = 0.16 * math.sqrt((4 + 6 / 24) / 365)
    straddle = 2 * 5001 * math.erf(width / 2 / math.sqrt(2))  # Black-Scholes, at the money
    assert values(result)["implied_move"] == pytest.approx(straddle, abs=0.01)
    assert "at its implied volatility" in result.markdown


def test_a_strike_far_from_spot_gives_no_move(rig):
    hold(rig, chain(keep=lambda day, strike, right: day != TODAY or abs(strike - 5000) > 90))
    result = rig.lookup("strikes", expiry="today")
    assert "unknown, as the chain has no usable call and put at the money" in result.markdown
    assert "implied_move" not in values(result)


def test_an_expiry_that_lacks_a_side_is_unknown_though_the_total_is_known(rig):
    hold(rig, chain(keep=lambda day, strike, right: (day, right) != (TODAY, "put")))
    assert "total_gex" in values(rig.lookup("strikes"))
    result = rig.lookup("strikes", expiry="today")
    assert set(values(result)) == {"spot"}
    assert "could turn its sign. Puts are missing in the 2026-03-02 expiry" in result.markdown


def test_on_saturday_todays_expiry_is_fridays(rig):
    hold(rig, chain())
    rig.sleep(5 * 86_400)
    text = rig.lookup("strikes", expiry="today").markdown
    assert f"the {FRIDAY} expiry alone" in text and "EXPIRED" in text


def test_an_expiry_that_has_passed_is_not_live(rig):
    hold(rig, chain())
    rig.sleep(6.5 * 3600)
    result = rig.lookup("strikes", expiry="today")
    assert "EXPIRED at 16:00 EST" in result.markdown
    assert "STALE" in result.markdown
    assert all(it.basis.has_ended for it in result.written() if it.subject.expiry)
    assert "implied_move" not in values(result)
    assert "expiries that have since passed (1)" in rig.lookup("strikes").markdown
    rig.sleep(24 * 3600)
    assert "2026-03-03 expiry: unknown, as this chain has no" in rig.lookup("strikes").markdown


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"expiry": "2026-03-03"}, "no expiry on 2026-03-03. As expiry, give all, or one of:"),
        ({"expiry": "weekly"}, r"2026-03-02 \(Mon\), 2026-03-06 \(Fri\)\.$"),
        ({"symbol": "NQ"}, 'No gamma is held for "NQ". Give one of these as symbol: SPX.'),
        ({"symbol": "SPY"}, "as symbol: SPX"),
    ],
)
def test_nothing_else_is_served_in_place_of_what_was_asked(rig, arguments, words):
    hold(rig, chain())
    with pytest.raises(BadArgument, match=words):
        rig.lookup("strikes", **arguments)


def test_the_choice_among_several_chains(rig):
    with pytest.raises(Rejected, match="No option chain"):
        rig.lookup("strikes")
    for symbol in ("SPX", "SPY", "QQQ"):
        hold(rig, chain(symbol), symbol)
    with pytest.raises(BadArgument, match="Several are held"):
        rig.lookup("strikes")

    def served(**arguments):
        return re.search(r": (\w+) options", rig.lookup("strikes", **arguments).markdown)[1]

    assert [served(symbol=it) for it in ("ES 03-26", "spy", "MNQ", "$SPXW")] == [
        "SPX", "SPY", "QQQ", "SPX",
    ]  # fmt: skip
    assert "not counted here: SPY." in rig.lookup("strikes", symbol="ES").markdown
    hold(rig, chain("SPY"), "SPY", future_symbol="ESH6", future_price=5050)
    assert served(symbol="ES") == "SPY"
    rig.send("chart", Chart(symbol="NQH6", last_price=1))
    assert served() == "QQQ"


def test_a_topic_with_no_table_gives_its_totals_as_those_of_all_expiries(rig):
    hold(rig, chain("SPY"))  # the table that it leaves behind is of another symbol
    rig.send("gex", Gex(symbol="SPX", call_wall=5100, total_gex=2e9), source="feed")
    result = rig.lookup("strikes", expiry="today")
    assert "Nothing is known of the 2026-03-02 expiry alone" in result.markdown
    assert values(result) == {"total_gex": 2e9, "call_wall": 5100}
    assert {it.subject.expiry for it in result.written()} == {None}


def test_a_table_that_lags_has_its_own_time(rig):
    reading = chain()
    hold(rig, reading)
    for minutes, condition in ((1, "fresh"), (40, "stale")):
        rig.sleep(minutes * 60)
        rig.send("gex", structs.replace(reading.state, spot=5100, spot_at=None), source="feed")
        result = rig.lookup("strikes")
        assert "these figures are from 10:00:00 EST" in result.markdown
        assert values(result)["spot"] == 5001
        assert {it.basis[:2] for it in result.written()} == {(AT, condition)}


@pytest.mark.parametrize(("minutes", "condition"), [(15, "fresh"), (40, "stale")])
def test_a_new_chain_does_not_renew_its_old_spot(rig, minutes, condition):
    reading, spot_at = chain(), AT - timedelta(minutes=minutes)
    hold(rig, structs.replace(reading, state=structs.replace(reading.state, spot_at=spot_at)))
    result = rig.lookup("strikes")
    assert {it.basis[:2] for it in result.written()} == {(spot_at, condition)}
    assert ("STALE" in result.markdown) == (condition == "stale")


def test_the_demos_table_has_its_total_and_is_simulated(desk):
    now = datetime.now(UTC) - timedelta(seconds=1)
    table = strikes(market.gex(now), now)
    desk.publish(table, market.gex(now), as_of=now)
    result = desk.lookup("strikes", symbol="ES", expiry=str(trading_day(now)))
    assert {"implied_move", "future/call_wall"} <= values(result).keys()
    assert all(it.basis.simulated for it in result.written())
    assert sum(it.gamma.total_gex for it in table.expiries) == market.gex(now).total_gex


def test_the_table_is_bounded():
    days = [AT + timedelta(days=it) for it in range(1, 200)]
    rows = (
        f"SPY,{day:%F},{strike},{right},9,0.2,500,{AT.isoformat()}\n"
        for day in days
        for strike in range(400, 600, 4)
        for right in ("call", "put")
    )
    header = "symbol,expiry,strike,type,open_interest,iv,spot,time\n"
    (reading,) = read("gex", header + "".join(rows), written_at=AT)
    assert len(msgspec.json.encode(reading.tables)) < 80_000


def test_a_published_file_can_be_looked_into(desk, tmp_path):
    now = datetime.now(UTC)
    day, sides = (now + timedelta(days=9)).date(), (("call", 90), ("put", 20))
    rows = (f"SPY,{day},500,{it},{size},0.2,501,{now.isoformat()}\n" for it, size in sides)
    file = tmp_path / "chain.csv"
    file.write_text("symbol,expiry,strike,type,open_interest,iv,spot,time\n" + "".join(rows))
    assert run("publish", "gex", file, env=desk.env).returncode == 0
    result = desk.lookup("strikes", expiry=str(day))
    assert (
        values(result)["strike/500.0/net_gex"]
        == desk.client.snapshot().topics["gex"].state.total_gex
    )


def test_net_gamma_has_no_cents(rig):
    reading = chain()
    (table,) = reading.tables
    rows = [StrikeGamma(strike=5000, net_gex=104_056.78)]
    small = structs.replace(table, gamma=structs.replace(table.gamma, rows=rows))
    hold(rig, reading)
    rig.send("strikes", small, as_of=AT, source="feed")
    assert "|5,000|$104,057|" in rig.lookup("strikes").markdown
