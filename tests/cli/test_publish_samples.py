"""Real exports through the command line, against values that were computed separately."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.support import run, sample


def published(module, *args):
    args = [sample(arg) if arg.count("/") and "." in arg else arg for arg in args]
    result = run("publish", module, *args, "--dry-run")
    assert result.returncode == 0, result.stderr
    lines = map(json.loads, result.stdout.splitlines())
    return {ln["topic"]: ln["state"] | {"as_of": ln["as_of"], "log": result.stderr} for ln in lines}


def check(state, **figures):
    """Each figure is right to the last digit that it is written with."""
    for name, figure in figures.items():
        half_unit = 10.0 ** Decimal(figure).as_tuple().exponent / 2
        assert state[name] == pytest.approx(float(figure), abs=half_unit), name


def time(text):
    return datetime.fromisoformat(text)


def written(name):
    return datetime.fromtimestamp(sample(name).stat().st_mtime, UTC)


def test_cboe_csv():
    gex = published("gex", "chains/cboe-spx-2024-01-07.csv")["gex"]
    assert time(gex["as_of"]) == time("2024-01-07T10:52-05:00")
    check(gex, spot="4697.2402", total_gex="-10.9987e9", total_dex="508.408e9")
    check(gex, zero_gamma="4734.4", call_wall="4800", put_wall="4600")
    check(gex, put_call_oi_ratio="1.9323", skew_25d="0.0267", atm_iv="0.1164")
    assert "delayed" in gex["note"]
    assert "download" in gex["note"]
    with_carry = published("gex", "chains/cboe-spx-2024-01-07.csv", "--carry", "0.055")["gex"]
    check(with_carry, zero_gamma="4715")


def test_cboe_json():
    gex = published("gex", "chains/cboe-rut-2023-09-20.json")["gex"]
    assert time(gex["as_of"]) == time("2023-09-20T16:15:04-04:00")
    check(gex, spot="1806.1193", total_gex="-1.25314e9", total_dex="-13.5934e9")
    check(gex, zero_gamma="1919.8", call_wall="1850", put_wall="1850")
    check(gex, put_call_oi_ratio="1.9979", skew_25d="0.0288", atm_iv="0.1737")


def test_td_ameritrade():
    gex = published("gex", "chains/tda-spy.json")["gex"]
    check(gex, spot="390.65", total_gex="-2.1563e9", put_call_oi_ratio="3.7694")
    assert "12 of 1,024" in gex["note"]


def test_yfinance():
    pair = "chains/yfinance-spx-calls.csv", "chains/yfinance-spx-puts.csv"
    refused = run("publish", "gex", *map(sample, pair), "--dry-run")
    assert refused.returncode == 1
    assert "--spot" in refused.stderr
    gex = published("gex", *pair, "--spot", "6816")["gex"]
    rows = [row for name in pair for row in sample(name).read_text().splitlines()[1:]]
    assert time(gex["as_of"]) == max(time(row.split(",")[1]) for row in rows)
    assert (gex["symbol"], gex["spot"]) == ("SPX", 6816)


def test_barchart():
    flow = published("flow", "flow/barchart-2026-07-31.csv")["flow"]
    assert time(flow["as_of"]) == time("2026-07-31T15:59:33-04:00")
    check(flow, trade_count="432", call_premium="1762417600", put_premium="820318600")
    check(flow, buy_premium="183252300", sell_premium="175052900", mega_count="432")
    biggest = [flow["biggest_trade"][name] for name in ("symbol", "strike", "right", "premium")]
    assert biggest == ["AAPL", 260, "call", 123_660_000]
    assert "largest trades" in flow["note"]


def test_unusual_whales():
    flow = published("flow", "flow/unusual-whales-spy-flow-alerts.json")["flow"]
    check(flow, trade_count="100", call_premium="16995759", put_premium="31697135")
    check(flow, buy_premium="22281755", sell_premium="24351851", mega_count="24")
    assert "sums several" in flow["note"]


def test_tradingview():
    args = "chart", "bars/tradingview-nq-5m.csv", "--symbol", "NQ"
    chart = published(*args, "--indicator", "VWAP")["chart"]
    check(chart, last_price="14645.00", session_open="14770.00", session_high="14825.75")
    check(chart, session_low="14362.75", volume="756854", vwap="14619.1117")
    assert chart["indicators"] == {"VWAP": chart["vwap"]}
    assert time(chart["bars"][-1]["at"]) == time("2022-02-04T21:55Z")
    assert time(chart["as_of"]) == time("2022-02-04T22:00Z")
    chart = published(*args, "--session", "rth")["chart"]
    check(chart, session_open="14519.25", session_high="14819.50", session_low="14432.75")
    check(chart, volume="504765", vwap="14623.8882")


def test_ninjatrader_bars():
    chart = published("chart", "bars/ninjatrader-mes-1m.txt", "--symbol", "MES")["chart"]
    check(chart, last_price="6718.75", session_open="6654.50", session_high="6729.50")
    check(chart, session_low="6625.25", volume="1234753", vwap="6681.7819")
    assert time(chart["bars"][-1]["at"]) == time("2025-11-24T19:40Z")


def test_databento():
    chart = published("chart", "bars/databento-es-trades.dbn.zst")["chart"]
    check(chart, last_price="5529.25", session_high="5529.50", session_low="5528.50", volume="253")
    check(chart, delta="31", poc="5529.00", val="5529.00", vah="5529.25", vwap="5529.0336")
    assert time(chart["session_start"]) == time("2024-07-01T23:58:01.218218Z")
    assert "only part" in chart["note"]
    charts = published("chart", "bars/databento-es-ohlcv-1m.dbn.zst")
    assert list(charts) == ["chart/ESU4", "chart/NQU4"]


@pytest.mark.parametrize(
    ("name", "pnl", "positions"),
    [("fills", "130.17", []), ("orders", "136.25", []), ("performance", "136.25", None)],
)
def test_tradovate(name, pnl, positions):
    file, zone = f"fills/tradovate-{name}.csv", ["--source-tz", "Asia/Tokyo"] * (name != "fills")
    (account,) = published("account", file, *zone).values()
    check(account, day_pnl=pnl, day_trades="10", win_rate="0.700")
    assert (account["trading_day"], account.get("positions")) == ("2026-02-11", positions)
    assert ("gross" in account["note"]) == (name != "fills")
    assert "fill pairs" in account["note"]
    assert time(account["as_of"]) == written(file)


def test_ninjatrader_executions():
    file = "fills/ninjatrader-executions.csv"
    assert "--source-tz" in run("publish", "account", sample(file), "--dry-run").stderr
    accounts = published("account", file, "--source-tz", "America/Chicago")
    fields = "day_pnl", "day_trades", "win_rate", "positions"
    assert {topic: [state[field] for field in fields] for topic, state in accounts.items()} == {
        "account/DEMO0001": [89.5, 13, 3 / 13, []],
        "account/DEMO0002": [51.4, 6, 1 / 6, []],
        "account/DEMO0003": [81.4, 6, 1 / 6, []],
        "account/DEMO0004": [81.4, 6, 1 / 6, []],
    }


def test_news():
    expected = {
        "news/cnbc": (30, "2026-03-08T23:58:37Z"),
        "news/seekingalpha": (20, "2026-03-08T11:23:46Z"),
        "news/fed": (2, "2026-06-11T15:00:00Z"),
        "news/sec-atom": (2, "2026-06-12T21:29:46Z"),
    }
    feeds = published("news", *(f"{name}.xml" for name in expected))
    for name, (count, latest) in expected.items():
        times = [time(headline["published_at"]) for headline in feeds[name]["headlines"]]
        assert (len(times), max(times)) == (count, time(latest))
        assert time(feeds[name]["as_of"]) == written(f"{name}.xml")


@pytest.mark.parametrize(
    ("file", "count", "title", "at"),
    [
        ("forexfactory.json", 86, "FOMC Meeting Minutes", "2022-08-17T18:00Z"),
        ("forexfactory.xml", 91, "Unemployment Claims", "2025-05-08T12:30Z"),
        ("bls.ics", 321, "Consumer Price Index", "2024-12-11T13:30Z"),
    ],
)
def test_calendars(file, count, title, at):
    calendar = published("calendar", f"calendar/{file}")["calendar"]
    assert len(calendar["events"]) == count
    assert max(time(e["at"]) for e in calendar["events"] if e["title"] == title) == time(at)
    assert ("Skipped 1" in calendar["log"]) == (file == "forexfactory.json")
