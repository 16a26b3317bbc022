"""The `bars` lookup on made-up tapes: live, over days, and with what can go wrong."""

import random
from datetime import timedelta

import msgspec
import numpy as np
import pytest
from msgspec import structs

from aggregator.demo import chart as demo
from aggregator.errors import BadArgument, Rejected
from aggregator.feeds import Document, Options
from aggregator.feeds.chart.batches import bar_batch, micros, trade_batch
from aggregator.feeds.chart.reader import ChartReader
from aggregator.feeds.chart.session import BarSession, TradeSession
from aggregator.modules import Chart
from tests.desks import desk as saved_desk
from tests.journal.desk import Desk
from tests.lookups.tapes import (
    MINUTE,
    agrees,
    answer,
    at,
    between,
    covered,
    expected,
    made_up,
    value_area,
)

HOUR, DAY, SECOND = 60 * MINUTE, 1440 * MINUTE, MINUTE / 60
OPEN = at("2026-03-03T09:30-05:00")  # a Tuesday
EVENING = OPEN - 15.5 * HOUR
MONDAY = made_up(EVENING - DAY, EVENING - HOUR)
TUESDAY = made_up(EVENING, EVENING + 23 * HOUR, seed=1)
NOW = OPEN + 46.5 * MINUTE
TODAY = between(TUESDAY, EVENING, NOW)


@pytest.fixture
def desk(tmp_path):
    with Desk(tmp_path / "journal", NOW) as desk:
        yield desk


def counted(trades, session=None, symbol="ESH6", contract=0, **options):
    session = session or TradeSession(symbol, **options)
    times, *columns = zip(*trades, strict=True)
    session.add(trade_batch(list(map(micros, times)), *columns, contract))
    return session


def show(desk, session, key="", simulated=False, as_of=None):
    as_of = as_of or session.last_at
    for table in session.tables(as_of, simulated=simulated):
        desk.send(f"bars{key}", table, as_of=as_of)
    desk.send(f"chart{key}", structs.replace(session.chart(), simulated=simulated), as_of=as_of)


def kept(desk):
    desk.wait(2)
    desk.settle()


def asked(desk, **arguments):
    return answer(desk.lookup("bars", **arguments))["asked"]


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("london", OPEN - 6.5 * HOUR, OPEN),
        ("London's hours", OPEN - 6.5 * HOUR, OPEN),
        ("asia", EVENING, OPEN - 6.5 * HOUR),
        ("overnight", EVENING, OPEN),
        ("RTH", OPEN, OPEN + 6.5 * HOUR),
        ("today", EVENING, EVENING + 23 * HOUR),
        ("yesterday", EVENING - DAY, EVENING - HOUR),
        ("yesterday rth", OPEN - DAY, OPEN - 17.5 * HOUR),
        ("regular hours Monday", OPEN - DAY, OPEN - 17.5 * HOUR),
        ("prior session", EVENING - DAY, EVENING - HOUR),
        ("2026-03-02 london", OPEN - 30.5 * HOUR, OPEN - DAY),
    ],
)
def test_a_named_part_has_its_hours_and_its_value_area(desk, name, start, end):
    show(desk, counted(MONDAY + TODAY))
    part, trades = asked(desk, start=name), between(MONDAY + TODAY, start, end)
    assert (at(part["start"]), at(part["end"])) == (start, end)
    agrees(part, expected(trades) | value_area(trades))
    assert "missing" not in part


def test_london_opens_by_its_own_clock(desk):
    desk.at = at("2026-03-10T10:00-04:00")  # New York's clocks have changed, and London's have not
    show(desk, counted(made_up(desk.at - 16 * HOUR, desk.at)))
    assert "London, from 04:00 to 09:30 EDT:" in desk.lookup("bars").markdown


@pytest.mark.parametrize("timeframe", ["1m", "5m", "1h", "30s", "10s", "90s"])
def test_it_keeps_up_with_a_live_chart_whose_table_changes_once_a_minute(desk, timeframe):
    session, chance = (
        counted(between(TUESDAY, EVENING, OPEN), timeframe=timeframe),
        random.Random(0),
    )
    live, tables, done, late = made_up(OPEN, OPEN + 12 * MINUTE, 1, seed=2), [], 0, 0
    while done < len(live):
        new = live[done : (done := done + chance.randint(1, 25))]
        desk.at = new[-1].at + SECOND
        show(desk, counted(new, session))
        tables.append(session.tables(desk.at)[0])
        trades = between(TUESDAY, EVENING, OPEN) + live[:done]
        agrees(asked(desk), expected(trades) | value_area(trades))
        for start in (EVENING + HOUR, OPEN, max(OPEN, new[-1].at.replace(second=0, microsecond=0))):
            part = asked(desk, start=start.isoformat())
            wanted = expected(between(trades, start, covered(part)[1] + SECOND / 1000))
            if part["figures"].get("is_vwap_approximate"):
                wanted["vwap"] = pytest.approx(wanted["vwap"].expected, abs=1)
            if part["figures"].get("is_timed_by_bar"):
                wanted |= {it: wanted[it].replace(second=0) for it in ("high_at", "low_at")}
            agrees(part, wanted)
            assert new[-1].at - covered(part)[1] < MINUTE
            late += start < OPEN and covered(part)[1] != new[-1].at
        if (regular := asked(desk, start="rth"))["figures"].get("poc"):
            until = at(regular["figures"].get("profile_until") or regular["figures"]["end"])
            agrees(regular, value_area(between(trades, OPEN, until + SECOND / 1000)))
    assert len({id(table) for table in tables}) == 12
    assert not late or timeframe in ("10s", "90s")


def test_a_growing_file_with_a_cut_last_line_never_gives_a_wrong_figure(desk):
    trades, chance = made_up(OPEN, OPEN + 6 * MINUTE, 2), random.Random(0)
    lines = [f"{it.at.isoformat()},{it.size},{'SB'[it.side > 0]},{it.price}\n" for it in trades]
    data, reader = (
        "".join(["time,size,side,price\n", *lines]).encode(),
        ChartReader(Options(symbol="ES")),
    )
    for end in [*sorted(chance.sample(range(200, len(data)), 40)), len(data)]:
        (reading,) = reader.read(Document(data[:end], NOW, is_finished=False))
        desk.send("bars", *reading.tables, as_of=reading.as_of)
        desk.send("chart", reading.state, as_of=reading.as_of)
        part = asked(desk, start="09:30")
        wanted = expected(between(trades, OPEN, covered(part)[1] + SECOND / 1000))
        if data[end - 1] == ord("\n") or covered(part)[1] < reading.as_of:
            agrees(part, {it: wanted[it] for it in ("open", "high", "low", "close", "volume")})
    assert covered(part)[1] == trades[-1].at


def test_a_forming_bar_is_the_charts_own(desk):
    session = BarSession("ESH6", 5 * MINUTE)
    times = [micros(OPEN + 5 * n * MINUTE) for n in range(10)]
    session.add(bar_batch(times, (10, 12, 9, 11), 100))
    show(desk, session, as_of=NOW - MINUTE)
    session.add(bar_batch(times[-1:], (10, 15, 9, 14), 150))
    show(desk, session, as_of=NOW)
    result = desk.lookup("bars", start="10:00", timeframe="1m")
    agrees(answer(result)["asked"], {"high": 15, "close": 14, "volume": 450, "delta": None})
    for words in (
        "from 10:00 to 10:16:30 EST",
        "high 15.00 in the bar of 10:15 EST",
        "VWAP approx. 11.33 (from bars' typical prices)",
        "Unknown: delta",
        "The data is in bars of 5m, so these are of 5m, not 1m",
        "The last is cut short",
    ):
        assert words in result.markdown


def test_nothing_after_the_askers_moment_is_given_unsaid(desk):
    show(desk, counted(TODAY))
    taken = OPEN + 20.5 * MINUTE
    result = desk.lookup("bars", taken)
    trades = between(TODAY, EVENING, OPEN + 21 * MINUTE)
    agrees(answer(result)["asked"], expected(trades) | {"poc": None})
    assert "30 s after the snapshot's moment" in result.markdown
    assert "after the snap" not in desk.lookup("bars", taken, start="9:30", end="9:45").markdown


def test_gaps_silences_and_volume_with_no_side_are_said(desk):
    trades = [
        it._replace(side=0) if it.at < OPEN - 5 * HOUR else it
        for it in TODAY
        if not (OPEN <= it.at < OPEN + 10 * MINUTE or OPEN - HOUR <= it.at < OPEN - HOUR / 2)
    ]
    session = counted(trades)
    session.mark_gap(OPEN, OPEN + 10 * MINUTE)
    show(desk, session)
    markdown = desk.lookup("bars").markdown
    assert "Data is missing from 09:30 to 09:40 EST. These figures lack" in markdown
    assert "The data has no trade from 08:30 to 09:00 EST. Unless" in markdown
    assert "on its latest session: The data has" in markdown
    london = between(trades, OPEN - 6.5 * HOUR, OPEN)
    share = sum(it.size for it in london if not it.side) / sum(it.size for it in london)
    assert f"Delta leaves out {share:.0%}" in desk.lookup("bars", start="london").markdown
    agrees(asked(desk, start="asia"), {"delta": None})
    assert "missing" not in asked(desk, start="09:40", end="10:00")
    with pytest.raises(BadArgument, match="No trade of ESH6 is held from 09:31 to 09:35"):
        asked(desk, start="09:31", end="09:35")


def test_a_chart_of_regular_hours_has_them_as_its_session(desk):
    show(desk, counted(MONDAY + TODAY, TradeSession("ESH6", session="rth")))
    found = answer(desk.lookup("bars"))
    assert found["asked"]["period"] == "regular hours"
    agrees(found["asked"], expected(between(TODAY, OPEN, NOW)))
    agrees(asked(desk, start="eth"), expected(TODAY) | value_area(TODAY))


def test_a_restart_with_less_history_erases_nothing(tmp_path):
    early, late = (
        between(TODAY, EVENING, OPEN + 200 * SECOND),
        between(TODAY, OPEN + 90 * SECOND, NOW),
    )
    with Desk(tmp_path / "journal", early[-1].at) as desk:
        show(desk, counted(MONDAY + early))
        kept(desk)
    for _ in range(2):
        with Desk(tmp_path / "journal", NOW) as desk:
            show(desk, counted(late))
            kept(desk)
            agrees(asked(desk, start="yesterday"), expected(MONDAY) | value_area(MONDAY))
            agrees(asked(desk, start="overnight"), value_area(between(TODAY, EVENING, OPEN)))
            today = desk.lookup("bars")
            agrees(answer(today)["asked"], expected(TODAY) | {"poc": None})
            assert "Data is missing" not in today.markdown
            assert "The journal has more of that session" in today.markdown
            both = answer(desk.lookup("bars", start="this week", timeframe="1d"))
            agrees(both["asked"], expected(MONDAY + TODAY))
            assert [bar["close"] for bar in both["bars"]] == [MONDAY[-1].price, TODAY[-1].price]
            assert "missing" not in both["asked"]


def test_the_time_between_two_runs_is_a_gap(desk):
    first = between(TODAY, EVENING, OPEN + 100 * SECOND)
    second = between(TODAY, OPEN + 10.5 * MINUTE, NOW)
    for trades in (first, second):
        show(desk, counted(trades))
        kept(desk)
    part = asked(desk, start="rth")
    agrees(part, expected(between(first + second, OPEN, NOW)))
    assert [tuple(map(at, span)) for span in part["missing"]] == [(first[-1].at, second[0].at)]


@pytest.mark.parametrize(
    ("options", "simulated"), [({"symbol": "ESM6"}, False), ({"contract": 7}, False), ({}, True)]
)
def test_other_contracts_and_simulated_prices_are_never_mixed_in(desk, options, simulated):
    show(desk, counted(MONDAY + TODAY, **options), simulated=simulated)
    kept(desk)
    assert ("SIMULATED" in desk.lookup("bars").markdown) == simulated
    own = between(TODAY, OPEN, NOW)
    show(desk, counted(own))
    kept(desk)
    agrees(asked(desk, start="this week"), expected(own))
    with pytest.raises(BadArgument, match="No trade of ESH6 is held"):
        asked(desk, start="yesterday")


def test_a_replay_that_starts_again_does_not_show_what_is_to_come(desk):
    for trades in (TODAY, between(TODAY, OPEN - HOUR, OPEN)):
        show(desk, counted(trades), simulated=True)
        kept(desk)
    agrees(asked(desk), expected(between(TODAY, EVENING, OPEN)))


def test_a_holidays_short_session_is_in_the_next_one(desk):
    desk.at = at("2026-02-17T10:00-05:00")
    sunday = at("2026-02-15T18:00-05:00")
    trades = made_up(sunday, sunday + 19 * HOUR) + made_up(sunday + DAY, desk.at)
    show(desk, counted(trades))
    agrees(asked(desk, start="overnight"), value_area(between(trades, sunday, desk.at - HOUR / 2)))
    agrees(asked(desk, start="asia"), expected(between(trades, sunday + DAY, desk.at - 7 * HOUR)))
    with pytest.raises(BadArgument, match="Monday 2026-02-16 is no trading day"):
        asked(desk, start="Monday")


@pytest.mark.parametrize("options", [{"symbol": "ESH6"}, {"symbol": "AAPL", "exchange": "NASDAQ"}])
def test_on_saturday_today_is_friday(desk, options):
    friday = made_up(OPEN + 3 * DAY, OPEN + 3 * DAY + HOUR)
    desk.at = OPEN + 4 * DAY
    show(desk, counted(friday, **options))
    for start in ("today", "today rth", "yesterday", "open"):
        agrees(asked(desk, start=start), expected(friday))


def test_a_stock_has_no_london_and_a_coin_has_days_of_utc(desk):
    stock = made_up(OPEN - 5.5 * HOUR, NOW, price=200.01)
    coin = [it._replace(size=it.size / 1000) for it in made_up(NOW - 50 * HOUR, NOW)]
    show(desk, counted(stock, TradeSession("AAPL", exchange="NASDAQ")), "/AAPL")
    show(desk, counted(coin, symbol="BTCUSDT"), "/coin")
    agrees(asked(desk, symbol="aapl", start="premarket"), expected(between(stock, EVENING, OPEN)))
    with pytest.raises(BadArgument, match="no known London part"):
        asked(desk, symbol="AAPL", start="london")
    wanted = expected(between(coin, at("2026-03-02T00:00Z"), at("2026-03-03T00:00Z")))
    wanted |= {name: pytest.approx(wanted[name]) for name in ("volume", "delta")}
    agrees(asked(desk, symbol="coin", start="yesterday"), wanted)
    assert "a day of UTC" in desk.lookup("bars", symbol="BTCUSDT").markdown


def test_a_symbol_finds_its_chart_or_the_error_lists_them(desk):
    with pytest.raises(Rejected, match="No chart has data"):
        asked(desk)
    for symbol in ("ESH6", "NQH6", "NQM6"):
        show(desk, counted(TODAY[-50:], symbol=symbol), f"/{symbol}")
    for typed, symbol in {"es": "ESH6", "/ES": "ESH6", "MES": "ESH6", "NQ 06-26": "NQM6"}.items():
        result = desk.lookup("bars", symbol=typed)
        assert answer(result)["symbol"] == symbol
        assert ("No chart is of MES. These are ESH6's" in result.markdown) == (typed == "MES")
    with pytest.raises(BadArgument, match=r"Several .* chart/NQH6 \(NQH6\), chart/NQM6 \(NQM6\)\."):
        asked(desk, symbol="NQ")
    for arguments in ({}, {"symbol": "ESM6"}, {"symbol": "CL"}):
        with pytest.raises(BadArgument, match=r"chart/ESH6 .*chart/NQH6 .*chart/NQM6"):
            asked(desk, **arguments)


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [
        ({"timeframe": "soon"}, "1m, 5m"),
        ({"timeframe": "0m"}, "1m, 5m"),
        ({"start": "lunch"}, "is not a moment"),
        ({"start": "last week london"}, "a part of one day"),
        ({"start": "1999-01-01", "end": "now"}, "up to 31 days"),
        ({"start": "10:00", "end": "09:00"}, "later than start"),
        ({"start": "2026-03-04 rth"}, 'give start="2026-03-03 regular hours"'),
        ({"start": "Friday"}, "in the trading days 2026-03-02, 2026-03-03"),
    ],
)
def test_a_bad_call_is_told_how_to_mend_it(desk, arguments, mend):
    show(desk, counted(MONDAY + TODAY))
    with pytest.raises(BadArgument, match=mend):
        asked(desk, **arguments)


def test_without_a_journal_it_says_that_earlier_days_need_one(start):
    desk, session = start(), counted(TODAY)
    desk.publish(*session.tables(NOW), session.chart(), as_of=NOW)
    with pytest.raises(Rejected, match="Earlier sessions need the journal"):
        desk.lookup("bars", start="2026-03-02")


def test_a_result_is_bounded_and_says_what_is_cut(desk):
    desk.at = EVENING + 23 * HOUR
    session = counted(MONDAY + TUESDAY)
    show(desk, session)
    assert len(msgspec.json.encode(session.tables(desk.at))) < 120_000
    for arguments in ({}, {"timeframe": "1m"}, {"start": "this week", "timeframe": "5"}):
        result = desk.lookup("bars", **arguments)
        assert len(result.markdown) < 2300
        assert 50 < len(answer(result)["bars"]) <= 300
        assert "narrow the range" in result.markdown
        assert len({fact.id for fact in result.facts}) == len(result.facts)
    assert "Over 300 bars are too many, so these are of 15m, not 5m" in result.markdown


def test_a_chart_with_no_table_gives_what_its_state_holds(desk):
    states, desk.at = saved_desk("1016")
    chart = states["chart"]
    desk.send("chart", chart)
    result = desk.lookup("bars", symbol="ES")
    wanted = {"high": chart.session_high, "vwap": chart.vwap, "val": chart.val}
    agrees(answer(result)["asked"], wanted | {"volume": chart.volume, "close": chart.last_price})
    assert "sends no table of bars" in result.markdown
    assert "Data is missing" not in result.markdown
    part = asked(desk, start=chart.bars[1].at.isoformat())
    agrees(part, {"open": chart.bars[1].open, "volume": sum(it.volume for it in chart.bars[1:])})
    assert part["figures"]["is_vwap_approximate"]
    assert at(asked(desk, start="rth")["missing"][0][1]) == chart.bars[0].at
    with pytest.raises(BadArgument, match="sends no table of bars"):
        asked(desk, start="09:30", end="09:45")
    desk.send("chart", Chart(symbol="ESH7", last_price=1))
    with pytest.raises(BadArgument, match="Its chart has no bars"):
        asked(desk)


def test_a_chart_that_has_lost_its_table_still_has_the_journals_days(desk):
    show(desk, counted(MONDAY + between(TODAY, EVENING, NOW - 4 * MINUTE)))
    kept(desk)
    desk.send("bars", None)
    desk.send("chart", counted(TODAY, timeframe="5m").chart())
    agrees(asked(desk, start="yesterday"), expected(MONDAY) | value_area(MONDAY))
    wanted = expected(between(TODAY, OPEN, NOW))
    agrees(asked(desk, start="rth"), {it: wanted[it] for it in ("high", "volume", "delta")})


def test_a_table_of_another_symbol_is_not_read(desk):
    show(desk, counted(TODAY))
    desk.send("chart", counted(TODAY[-3:], symbol="NQH6").chart())
    agrees(asked(desk), {"volume": sum(it.size for it in TODAY[-3:])})


@pytest.mark.parametrize(
    "change", [{"high": [1]}, {"steps": [0, 0, 60]}, {"steps": [0, 60, 90_000]}, {"scale": 0}]
)
def test_a_table_that_makes_no_sense_is_refused(desk, change):
    session = counted(made_up(OPEN, OPEN + 3 * MINUTE, 1))
    table = msgspec.to_builtins(session.tables(NOW)[0])
    table["sessions"][0].update(change)
    desk.send("bars", table)
    desk.send("chart", session.chart())
    assert "sends no table" in desk.lookup("bars").markdown


@pytest.mark.parametrize("prices", [(0.0067435, 0.006744), (112.265625, 112.25), (-37.63, np.pi)])
def test_every_price_comes_back_as_it_was(desk, prices):
    trades = [it._replace(price=prices[n % 2]) for n, it in enumerate(TODAY[-20:])]
    show(desk, counted(trades))
    agrees(asked(desk, start="09:30"), expected(trades))


@pytest.mark.parametrize("hours", [0, 0.77, 12.01, 23.99, 100.3])
def test_the_demos_table_is_of_its_chart(desk, hours):
    desk.at = OPEN + timedelta(hours=hours)
    chart = demo.chart(desk.at)
    desk.send("bars", demo.bars(desk.at))
    desk.send("chart", chart)
    found = answer(desk.lookup("bars"))
    agrees(found["asked"], {"high": chart.session_high, "vwap": chart.vwap, "delta": chart.delta})
    assert sum(bar["volume"] for bar in found["bars"]) == chart.volume
    assert "missing" not in found["asked"]


def test_a_range_within_bars_is_said_to_be_widened_or_narrowed(desk):
    show(desk, counted(TODAY))
    wide = desk.lookup("bars", start="09:52:30", end="09:53:10").markdown
    assert "widened to whole bars, so the high or low may lie outside" in wide
    assert "Covered: from 09:52 to 09:54" in wide
    narrow = desk.lookup("bars", start="09:52:30", end="09:55:10").markdown
    assert "narrowed to whole bars" in narrow and "Covered: from 09:53 to 09:55" in narrow


def test_daily_bars_are_labelled_by_trading_day(desk):
    show(desk, counted(MONDAY + TODAY))
    text = desk.lookup("bars", start="this week", timeframe="1d").markdown
    assert "\n| Mon 2026-03-02 |" in text and "\n| Tue 2026-03-03 |" in text
    text = desk.lookup("bars", start="Monday 12:00", timeframe="1d").markdown
    assert "\n| Mon 2026-03-02, from 2026-03-02 12:00 EST |" in text


def test_a_time_in_a_city_is_no_part_of_a_session(desk):
    show(desk, counted(TODAY))
    text = desk.lookup("bars", start="08:00 London", end="09:00 New York").markdown
    assert "Asked for: from 03:00 to 09:00 EST" in text
