"""Chains, flow, calendars and states as they really come: the right value, or the reason."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest

from aggregator import AggregatorError, render
from aggregator.core.snapshot import written
from aggregator.feeds import FlowWindow
from aggregator.feeds.sources.states import read_state
from aggregator.figures import check_figures
from aggregator.markets.contracts import expires_at
from aggregator.markets.hours import NEW_YORK
from aggregator.modules import (
    Chart,
    Flow,
    Gex,
    Trade,
    UnderlyingFlow,
    calendar,
    chart,
    flow,
    gex,
    news,
    panel,
)
from aggregator.modules.account import section as accounts
from tests.core.rig import Rig
from tests.feeds.files import CBOE, FLOW, document, read, state
from tests.support import ROOT, run

CASES = ROOT / "tests" / "cases"
AT = datetime(2026, 3, 2, 15, tzinfo=UTC)
NY = {"source_tz": "America/New_York"}


def published(module, name, *flags):
    return run("publish", module, CASES / name, *flags, "--dry-run")


def test_a_time_column_named_for_its_zone():
    result = published("calendar", "time-et.csv", "--source-tz", "America/New_York")
    events = json.loads(result.stdout)["state"]["events"]
    assert [it["at"] for it in events] == ["2026-03-06T08:30:00-05:00", "2026-03-18T14:00:00-04:00"]
    assert not any("all_day" in it for it in events)


def test_an_unknown_chain_is_refused():
    result = published("gex", "unknown-chain.json")
    assert (result.returncode, result.stdout) == (1, "")
    assert "no figure, and unknown fields" in result.stderr


def test_cboes_date_in_spanish():
    update = json.loads(published("gex", "cboe-spanish-date.csv").stdout)
    assert (update["as_of"], update["state"]["total_gex"]) == ("2026-03-03T15:02:00-05:00", 143_650)


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("Date,Time (EST)", "2026-07-02,08:30", {}),
        ("Date,Time (UTC)", "2026-07-02,12:30", NY),
        ("Date,Time (GMT+2)", "2026-07-02,14:30", {}),
        ("Date,timeCT", "2026-07-02,7:30 a.m.", {}),
        ("Date,Release time", "2026-07-02,8:30am", NY),
        ("Date,Hora", "2026-07-02,8h30", NY),
        ("Date,ET", "2026-07-02,0830", {}),
        ("Date,Time", "2026-07-02,8.30", NY),
        ("Date (UTC),Time", "2026-07-02,12:30", NY),
        ("Date,Time_ET", "2026-07-02 00:00:00,08:30:00", {}),
        ("Release Date,Release Time (Eastern)", "2026-07-02,08:30 AM", {}),
        ("Date,Datetime UTC", "2026-07-02,2026-07-02 12:30", {}),
        ("Date/Time (New York)", "2026-07-02 08:30", {}),
        ("Date,End time,Start time", "2026-07-02,09:30,08:30", NY),
        ("Date,Local time,Time_UTC", "2026-07-02,14:30,12:30", NY),
        ("Country,Impact,Date,Release time", "USD,High,2026-07-02,8:30am", NY),
    ],
)
@pytest.mark.parametrize("as_json", [False, True])
def test_a_calendars_times_under_any_title(header, row, options, as_json):
    text = f"{header},Title\n{row},Jobs\n"
    if as_json:
        names, cells = (line.split(",") for line in text.splitlines())
        text = json.dumps([dict(zip(names, cells, strict=True))])
    (event,) = state("calendar", text, **options).events
    assert (event.at, event.all_day) == (datetime(2026, 7, 2, 12, 30, tzinfo=UTC), None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Title,Country,Impact,Date,Release time\nx,USD,High,2026-07-02,8:30am\n", "--source-tz"),
        ("Title,Date,Hora,Heure\nx,2026-07-02,08:30,14:30\n", "several columns hold times"),
        ("Title,Date,Time_ET\nx,2026-07-02,0.354166\n", "no readable date"),
        ("Title,Date,Time_ET\nx,2026-07-02,10:00-11:00\n", "no readable date"),
    ],
)
def test_a_time_in_doubt_is_not_all_day(text, cause):
    with pytest.raises(AggregatorError, match=cause):
        read("calendar", text)


def test_a_titles_zone_is_said_to_overrule_the_setting():
    note = state("calendar", "Title,Date,Time UTC\nx,2026-07-02,12:30\n", **NY).note
    assert "read as UTC whatever --source-tz says" in note


def test_figures_and_times_of_other_things_leave_an_event_all_day():
    text = "Title,Date,Consensus,Updated\nx,2026-07-02,3.25,08:30\n"
    assert state("calendar", text).events[0].all_day


def from_json(module, value):
    return read_state(module.MODULE, document(json.dumps(value)), None).state


@pytest.mark.parametrize(
    ("module", "value"),
    [
        (chart, {"symbol": "ES", "timeframe": "1m", "candles": [[1, 2]]}),
        (chart, {"symbol": "ES", "last_price": None, "simulated": False, "close": 5000}),
        (gex, {"state": {"symbol": "SPY", "spot_at": "2026-03-02T15:00:00Z", "gex": 5}}),
        (accounts, {"name": "A", "currency": "USD", "positions": [], "holdings": [{"n": 1}]}),
        (news, {"headlines": [], "error": "quota"}),
        (calendar, {"events": [], "items": [{"title": "CPI"}]}),
        (panel, {"title": "Not Found", "status": 404}),
    ],
)
def test_a_state_with_nothing_in_it_is_refused(module, value):
    with pytest.raises(AggregatorError, match="no figure, and unknown fields"):
        from_json(module, value)


@pytest.mark.parametrize(
    ("module", "value"),
    [
        (chart, {"symbol": "ES"}),
        (chart, {"symbol": "ES", "delta": 0, "by": "me"}),
        (flow, {"trade_count": 0, "by": "me"}),
        (accounts, {"positions": [], "by": "me"}),
        (panel, {"title": "Plan", "text": "Wait.", "tags": ["a"]}),
    ],
)
def test_a_small_state_is_kept(module, value):
    assert isinstance(from_json(module, value), module.MODULE.state_type)


def cboe_time(stamp):
    return read("gex", CBOE.replace('"Date: March 2, 2026 at 9:45 AM EST"', stamp))[0].as_of


@pytest.mark.parametrize(
    "stamp",
    [
        "March 3, 2026 at 3:02 p.m. EST",
        "3 March 2026 at 15:02 GMT-5",
        "3 de marzo de 2026 a las 3:02\N{NARROW NO-BREAK SPACE}p.\N{NO-BREAK SPACE}m. GMT-5",
        "3 de març del 2026, a les 15:02 GMT-5",
        "3 mars 2026 à 15:02 UTC\N{MINUS SIGN}5",
        "3 mars 2026 à 15 h 02 HNE",
        "3. März 2026 um 21:02 MEZ",
        "3. maaliskuuta 2026 klo 15.02 UTC-5",
        "2026. március 3. 15:02 GMT-5",
        "3 марта 2026 г. в 15:02 GMT-5",
        "٣ مارس ٢٠٢٦ في ٣:٠٢ م غرينتش-٥",
        "3 มีนาคม 2569 เวลา 15:02 GMT-5",
        "lúc 15:02 EST 3 tháng 3, 2026",
        "2026年3月3日 GMT-5 15:02",
        "2026年3月3日 下午3:02 [EST]",
        "2026년 3월 3일 오후 3:02 GMT-5",
    ],
)
@pytest.mark.parametrize("quote", ['"', ""])
def test_cboes_date_in_the_browsers_language(stamp, quote):
    assert cboe_time(f"{quote}Date: {stamp}{quote}") == datetime(2026, 3, 3, 20, 2, tzinfo=UTC)


def test_one_word_is_two_months_in_polish_and_croatian():
    assert cboe_time("Date: 3 listopada 2025 15:02 GMT-5").month == 11
    assert cboe_time("Date: 3. listopada 2025. 15:02 GMT-4").month == 10


@pytest.mark.parametrize(
    ("stamp", "cause"),
    [
        ("3 Machi 2026 15:02 GMT-5", "cannot be read"),
        ("3 mars 2026 3:02 em GMT-5", "cannot be read"),
        ("3 mars 2026 à 15:02", "--source-tz"),
    ],
)
def test_cboes_date_is_not_guessed(stamp, cause):
    with pytest.raises(AggregatorError, match=cause):
        cboe_time(f"Date: {stamp}")


@pytest.mark.parametrize(("root", "time"), [("SPY", "13:15"), ("NDXP", "13:00"), ("F", "13:00")])
def test_when_options_expire_on_a_half_day(root, time):
    assert f"{datetime.fromtimestamp(expires_at(root, date(2026, 11, 27)), NEW_YORK):%H:%M}" == time


def test_what_rests_on_an_old_spot_is_as_old():
    then = AT - timedelta(minutes=16)
    levels = Gex(symbol="SPX", spot=4695.85, zero_gamma=4735, total_gex=1e9, spot_at=then)
    prices = {int(then.timestamp()): 4733.25}
    snapshot = render([levels, Chart(symbol="ESH6", last_price=4735, past_prices=prices)], AT)
    assert "But spot is from 09:44 EST (16 min ago)" in snapshot.markdown
    assert "approx. 4,772.71 in ESH6" in snapshot.markdown  # not on a tick
    times = {it.fact.id: it.basis.as_of for it in written(snapshot)}
    assert {times[name] for name in ("spot", "zero_gamma/distance", "total_gex")} == {then}


def test_a_spot_with_no_time_says_so():
    markdown = render([Gex(symbol="SPY", spot=500, spot_undated=True)], AT).markdown
    assert "- Spot: 500.00 (its time is not known)" in markdown


def test_a_carry_that_is_given_is_not_called_assumed():
    chain = (CASES / "cboe-spanish-date.csv").read_text()
    assert "Zero gamma assumes a carry of 0." in state("gex", chain).note
    given = state("gex", chain, carry=0.04)
    assert given.zero_gamma
    assert "carry of 0" not in given.note


MIXED = FLOW + "2026-03-02T14:33:00Z,MSFT,call,490,2026-03-20,31,1000,mid,\n"
ONLY_SPY = (UnderlyingFlow(symbol="SPY", trade_count=2),)


def with_chart(flow, symbol):
    return render([flow, Chart(symbol=symbol, last_price=5000)], AT)


def test_flow_gives_the_charts_index_and_fund_apart():
    markdown = with_chart(state("flow", MIXED), "MESH6").markdown
    assert "The sums mix 3 underlyings, and are not an index's." in markdown
    assert "- SPY alone: trades 2; call premium $1.00M; put premium $3,100; bought" in markdown
    assert "- SPX (the chart's index or ETF): none of these trades" in markdown
    assert "QQQ" not in markdown


@pytest.mark.parametrize(
    ("flow", "words"),
    [
        (Flow(trade_count=5), "SPX, SPY (the chart's index or ETF): not known apart"),
        (Flow(trade_count=5), "The sums may mix several underlyings."),
        (Flow(trade_count=5, by_underlying=ONLY_SPY), "SPX (the chart's index or ETF): not known"),
        (Flow(trade_count=2, by_underlying=ONLY_SPY), "SPX (the chart's index or ETF): none"),
        (Flow(symbol="MSFT", trade_count=5), "SPX, SPY (the chart's index or ETF): none"),
    ],
)
def test_flow_tells_none_from_unknown(flow, words):
    assert words in with_chart(flow, "ES1!").markdown


def test_flow_does_not_call_unknown_what_its_note_may_state():
    markdown = render([Flow(trade_count=5, note="The sums are over 25 underlyings.")], AT).markdown
    assert "over 25 underlyings" in markdown and "not known" not in markdown


def test_flow_follows_the_open_chart():
    rig = Rig()
    rig.send("flow", state("flow", MIXED))
    rig.send("chart", {"symbol": "ES", "last_price": 5050})
    assert "QQQ alone" not in rig.markdown()
    rig.send("chart", {"symbol": "NQ 03-26", "last_price": 20000})
    assert "- QQQ alone: trades 1; call premium $0; put premium $12,500" in rig.markdown()


def test_an_underlyings_sums_leave_the_window_with_its_trades():
    window = FlowWindow(2)
    for symbol, premium in [("SPY", 1), ("SPXW", 2), ("SPX", 4)]:
        window.add(Trade(symbol=symbol, premium=premium, right="put"))
    parts = {it.symbol: (it.trade_count, it.put_premium) for it in window.state().by_underlying}
    assert (parts["SPX"], parts["SPY"], window.state().underlying_count) == ((2, 6), (0, None), 1)


def test_unknown_sides_are_unknown_for_each_underlying():
    parts = state("flow", MIXED.replace("side", "venue")).by_underlying
    assert {(it.buy_premium, it.sell_premium) for it in parts} == {(None, None)}


@pytest.mark.parametrize(
    ("claim", "is_confirmed"),
    [
        ("Call premium is $4.10M.", True),
        ("SPY put premium is $3,100.", True),
        ("SPX call premium is $4.10M.", False),
        ("In SPY, call premium is $4.10M.", False),
        ("Call premium in the index is $4.10M.", False),
        ("Put premium is $3,100.", False),
        ("SPX put premium is $3,100.", False),
    ],
)
def test_the_check_tells_one_underlyings_sums_from_the_whole(claim, is_confirmed):
    (figure,) = check_figures(claim, with_chart(state("flow", MIXED), "ESH6"))
    assert (figure.verdict == "confirmed") == is_confirmed


@pytest.mark.parametrize(
    ("against", "bought", "words"), [(90, None, "unknown"), (10, 100, "be off")]
)
def test_flows_sides_are_held_against_its_quotes(against, bought, words):
    rows = (
        f"2026-03-02T14:33:00Z,SPY,call,{it},buy,1,2\n"
        for it in (f"1,{against}", f"2,{100 - against}")
    )
    found = state("flow", "time,symbol,type,price,premium,side,bid,ask\n" + "".join(rows))
    assert found.buy_premium == bought and words in found.note


def test_a_contract_that_is_listed_again_counts_once():
    chain = (CASES / "cboe-spanish-date.csv").read_text()
    row = chain.splitlines(keepends=True)[-1]
    again = state("gex", chain + row)
    assert again.total_gex == 143_650 and "listed again (2) count once" in again.note
    assert "(1) all count" in state("gex", chain + row.replace(",500,", ",510,")).note


def test_a_flow_trade_that_is_listed_again_under_its_id_counts_once():
    rows = "".join(f"2026-03-02T14:33:00Z,SPY,put,100,{it}\n" for it in ("2", "2", "3", "", ""))
    found = state("flow", f"time,symbol,type,premium,trade_id\n{rows}")
    assert found.put_premium == 400 and "(1) count once" in found.note


def test_a_blank_time_among_others_is_not_given():
    text = "Date,Time,Event\n2026-11-06,8:30am,Payrolls\n2026-11-06,,Unemployment\n"
    titles = {it.title for it in state("calendar", text, **NY).events}
    assert titles == {"Payrolls", "Unemployment (time not given)"}


@pytest.mark.parametrize(("minute", "is_said"), [(14, True), (15, False)])
def test_the_head_says_that_some_options_trade_on(minute, is_said):
    markdown = render([], datetime(2026, 3, 6, 16, minute, tzinfo=NEW_YORK)).markdown
    assert ("options trade on until 16:15 EST" in markdown) == is_said


def test_barcharts_sides_are_held_against_its_quotes():
    header = (
        "Symbol,Type,Strike,Exp Date,DTE,Bid x Size,Ask x Size,Trade,Size,Side,Premium,Code,Time"
    )
    row = "SPY,Call,705,2026-03-20,18,6.00 x 10,6.10 x 20,{},10,ask,6000,AUTO,10:01:00 ET\n"
    assert state("flow", f"{header}\n{row.format(6.1)}").buy_premium == 6000
    assert state("flow", f"{header}\n{row.format(6.0)}").buy_premium is None
