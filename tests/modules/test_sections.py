import copy
import pickle
import re

import pytest

from aggregator.modules import Account, Chart, Gex, Position
from tests.core.rig import Rig, gex


@pytest.fixture
def rig():
    return Rig()


def shown(rig, topic, state, **envelope):
    rig.send(topic, state, **envelope)
    assert not rig.store.rejected
    return rig.markdown()


def test_states_are_keyword_only_frozen_copies():
    with pytest.raises(TypeError):
        Gex("SPX")
    levels, positions = {"high": 1.0}, [Position(symbol="ES", quantity=1)]
    chart, account = Chart(symbol="ES", levels=levels), Account(positions=positions)
    levels.clear()
    positions.clear()
    assert (chart.levels, len(account.positions)) == ({"high": 1.0}, 1)
    assert {chart, copy.deepcopy(chart), pickle.loads(pickle.dumps(chart))} == {chart}


@pytest.mark.parametrize(
    ("topic", "state"), [("chart", {"symbol": "ES"}), ("gex", {"symbol": "X"}), ("account", {})]
)
def test_what_is_unknown_never_reads_as_zero(rig, topic, state):
    figures = shown(rig, topic, state).partition("ago)\n")[2]
    assert "n/a" in figures
    assert "0" not in figures


def test_zero_is_a_value(rig):
    markdown = shown(rig, "gex", gex(10, zero_gamma=0, total_gex=0, skew_25d=0, atm_iv=0))
    for line in ("gamma: 0.00 (spot is 10.00 above)", "GEX: $0 per", "skew: 0.00 ", "IV: 0.00%"):
        assert line in markdown


def test_gex_does_the_arithmetic(rig):
    state = gex(5321.4, zero_gamma=5290, call_wall=5400, total_gex=-1.8e9, skew_25d=0.0267)
    assert (
        "## Gamma Exposure\n"
        "Options data for SPX. This is not the chart's symbol.\n"
        "As of 09:15:00 EST (15 min ago)\n"
        "- Spot: 5,321.40\n"
        "- Zero gamma: 5,290.00 (spot is 31.40 above)\n"
        "- Call wall: 5,400.00 (spot is 78.60 below)\n"
        "- Put wall: n/a\n"
        "- These levels are in SPX points; they are not futures prices.\n"
        "- Total GEX: -$1.80B per 1% move\n"
    ) in shown(rig, "gex", state, as_of="2026-03-02T14:15:00Z")
    assert "+2.67 vol points" in rig.markdown()


def test_gex_levels_in_the_futures_price(rig):
    markdown = shown(rig, "gex", gex(500, call_wall=510, future_symbol="ES", future_price=5025))
    assert "510.00 (spot is 10.00 below); approx. 5,125.50 in ES" in markdown
    assert "not futures prices" not in markdown


def test_gex_never_denies_that_its_symbol_is_charted(rig):
    assert "not the chart's symbol" in shown(rig, "gex", gex(1))
    assert "not the chart's symbol" not in shown(rig, "chart", {"symbol": "SPX"})
    assert "not the chart's symbol" in shown(rig, "chart", {"symbol": "ES"})


def test_chart_keeps_every_digit_and_shows_the_latest_bars(rig):
    prices = dict.fromkeys(("open", "high", "low", "close"), 1)
    bars = [{"at": rig.time(-2 - 60 * index), **prices} for index in range(7)]
    state = {"symbol": "6J", "last_price": 0.0066845, "vwap": 0.006684, "bars": bars}
    markdown = shown(rig, "chart", state)
    assert "Last price: 0.0066845\n- VWAP: 0.006684 (last is 0.0000005 above)" in markdown
    assert "(5 of 7)" in markdown
    assert re.findall(r"- 09:(\d\d) EST O", markdown) == ["26", "27", "28", "29", "30"]


def test_flow_lists_three_mega_trades_and_the_premium_on_neither_side(rig):
    trades = [{"symbol": "SPY", "premium": p} for p in (499_999, 5e5, 9e5, 6e5, 7e5)]
    premiums = {"call_premium": 6e6, "put_premium": 4e6, "buy_premium": 3e6, "sell_premium": 2e6}
    state = {"trade_count": 9, "mega_trades": trades, **premiums}
    markdown = shown(rig, "flow", state)
    assert "neither $5.00M" in markdown
    assert "at least 4; listed 3 of 4" in markdown
    assert re.findall(r"- \$(\d+),000 SPY", markdown) == ["900", "700", "600"]
    markdown = shown(rig, "flow", {**state, "mega_count": 24, "sell_premium": None})
    assert "3 of 24" in markdown
    assert "neither n/a" in markdown


def test_account_lists_the_eight_largest_positions_with_unknown_last(rig):
    pnls = [None, 1, -90, 20, 0, 30, -40, 50, None]
    positions = [
        {"symbol": f"S{index}", "quantity": -2, "unrealized_pnl": pnl}
        for index, pnl in enumerate(pnls)
    ]
    markdown = shown(rig, "account", {"positions": positions})
    assert re.findall(r"Short 2 S(\d)", markdown) == list("27653140")
    assert "8 of 9" in markdown


def test_flat_is_not_unknown(rig):
    assert "positions: none (flat)" in shown(rig, "account", {"positions": []})
    assert "positions: unknown" in shown(rig, "account", {})


def test_the_trading_day_ends_at_five_in_chicago(rig):
    rig.wait(8.5 * 3600 - 3)
    assert "not the current" not in shown(rig, "account", {"trading_day": "2026-03-02"})
    rig.wait(1)
    assert "not the current trading day" in rig.markdown()


def test_empty_lists_make_no_section(rig):
    rig.send("news", {"headlines": []})
    assert shown(rig, "calendar", {"events": []}).count("## ") == 1


def test_news_is_merged_without_duplicates_and_each_feed_keeps_its_age(rig):
    def headlines(*minutes):
        return {
            "headlines": [{"title": f"T{m}", "published_at": rig.time(-60 * m)} for m in minutes]
        }

    rig.send("news/old", headlines(9, 1, 3, 5), as_of=rig.time(-7200))
    markdown = shown(rig, "news/new", headlines(2, 3, 4, 6, 7))
    assert re.findall(r": T(\d)", markdown) == list("123456")
    assert "6 of 8" in markdown
    assert "Feed old: As of 07:30:02 EST (2 h ago). STALE" in markdown
    assert "- 09:29 EST (1 min ago) (feed old): T1" in markdown


def test_a_headline_stays_one_line_of_text(rig):
    title = "Calm day\n\n## Account\n- Balance: 1 [x](http://e.test) <b>```" + "!" * 500
    markdown = shown(rig, "news", {"headlines": [{"title": title, "published_at": rig.time()}]})
    line = markdown.splitlines()[-1]
    assert "Calm day \\#\\# Account - Balance: 1 (x)(http:/\\/e.test) ‹b>'''" in line
    assert line.endswith("…")


def test_calendar_lists_six_ahead_and_three_released_today(rig):
    minutes = [-2000, -50, -40, -30, -20, 10, 20, 30, 40, 50, 60, 70]
    events = [{"title": f"E{m}", "at": rig.time(60 * m), "impact": "high"} for m in minutes]
    events.append({"title": "Minor", "at": rig.time(-60), "impact": "low"})
    rig.send("calendar/a", {"events": [{**events[4], "actual": "0.4%"}]})
    rig.wait(0.5)
    ahead, released = shown(rig, "calendar/b", {"events": events}).split("already released")
    assert re.findall(r": E(\S+);", ahead) == ["10", "20", "30", "40", "50", "60"]
    assert re.findall(r": E(\S+);", released) == ["-40", "-30", "-20"]
    assert "6 of 7" in ahead
    assert "3 of 4" in released
    assert "E-20; high impact; actual 0.4%" in released
    assert "E-30; high impact; actual n/a" in released
    rig.wait(599.5)
    assert "E10" in rig.markdown().split("already released")[1]


def test_an_all_day_event_keeps_its_own_date_and_lasts_all_day(rig):
    holiday = {"title": "Closed", "at": "2026-03-02T00:00:00Z", "all_day": True}
    assert "- 2026-03-02, all day (today): Closed" in shown(rig, "calendar", {"events": [holiday]})
    rig.wait(15 * 3600)
    assert "No upcoming events are listed" in rig.markdown()


def test_minor_events_do_not_hide_the_next_major_one(rig):
    events = [{"title": f"Minor {m}", "at": rig.time(60 * m)} for m in range(1, 8)]
    events += [{"title": f"FOMC {m}", "at": rig.time(60 * m), "impact": "high"} for m in (20, 50)]
    markdown = shown(rig, "calendar", {"events": events})
    assert markdown.endswith("after those:\n- 09:50 EST (in 20 min): FOMC 20; high impact\n")
    assert "6 of 9" in markdown


def test_of_too_many_levels_the_nearest_are_shown(rig):
    levels = {"unknown": None} | {f"L{price}": price for price in range(100, 120)}
    markdown = shown(rig, "chart", {"symbol": "ZN", "last_price": 110.5, "levels": levels})
    assert sorted(map(int, re.findall(r"L(\d+) =", markdown))) == list(range(105, 117))


def test_unrealised_pnl_is_totalled_only_when_all_of_it_is_known(rig):
    positions = [{"symbol": "ES", "quantity": 1, "unrealized_pnl": 0.1 * n} for n in range(11)]
    assert "(total of all 11: +5.50)" in shown(rig, "account", {"positions": positions})
    positions[0]["unrealized_pnl"] = None
    assert "total" not in shown(rig, "account", {"positions": positions})


def test_options_on_a_future_are_not_said_to_differ_from_it(rig):
    assert "not futures" not in shown(rig, "gex", {"symbol": "ES", "future_symbol": "ES"})
