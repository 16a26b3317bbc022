from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from aggregator import AggregatorError, Fact, Module, Snapshot, State, changes, render
from aggregator.core.change_section import MAX_LENGTH
from aggregator.core.wire import Problem
from aggregator.modules import (
    Account,
    Calendar,
    Chart,
    Event,
    Flow,
    Gex,
    Headline,
    News,
    Order,
    Panel,
    Position,
    RoundTrip,
)
from aggregator.prompt import Turn, build_prompt

THEN = datetime(2026, 3, 10, 14, 32, tzinfo=UTC)
NOW = THEN + timedelta(minutes=4)
LONG = Position(symbol="ESH6", quantity=2, avg_price=5320.25)


def told(before, after, now=NOW, **options):
    return changes(render(before, THEN, **options), render(after, now, **options)).markdown


def account(**fields):
    return Account(**{"name": "Main", "currency": "USD", "positions": [], "orders": []} | fields)


def order(kind, level, quantity=1):
    price = {"stop_price" if kind == "stop" else "price": level}
    return Order(symbol="ESH6", side="sell", quantity=quantity, type=kind, **price)


def headline(title):
    return Headline(title=title, published_at=THEN, source="Wire")


def test_nothing_is_said_to_be_nothing():
    chart = Chart(symbol="ES", last_price=5320, volume=10)
    assert told([chart], [chart]) == (
        "## Changes\nSince the snapshot of 10:32:00 EDT, 4 min before this one: nothing.\n"
    )
    assert "nothing but minor figures." in told([chart], [structs.replace(chart, volume=11)])


def test_a_desk_is_told_in_the_order_that_a_trader_wants():
    levels = {"Prior day high": 5325, "Prior day low": 5290}
    before = [
        Chart(symbol="ES", last_price=5321.4, vwap=5322, levels=levels),
        Gex(symbol="SPX", zero_gamma=5280, call_wall=5400, total_gex=1.2e9),
        account(day_pnl=100),
        News(headlines=[headline("Old")]),
    ]
    after = [
        Chart(symbol="ES", last_price=5330.1, vwap=5322, levels=levels),
        Gex(symbol="SPX", zero_gamma=5295, call_wall=5400, total_gex=-3e8),
        account(day_pnl=-12.5, positions=[LONG], orders=[order("stop", 5310, 2)]),
        News(headlines=[headline("Old"), headline("Fed holds")]),
    ]
    assert told(before, after).splitlines()[2:] == [
        "- Account Main: opened ESH6: long 2, average 5,320.25, with a stop; new order ESH6:"
        " sell stop, size 2, stop 5,310.00; Day P&L +100.00 → -12.50 (-112.50);"
        " Unrealised P&L (approx.) 0.00 → +985.00 (not the same holdings)",
        "- Chart ES: Last price 5,321.40 → 5,330.10 (+8.70); crossed above VWAP 5,322.00; crossed"
        " above Prior day high 5,325.00",
        "- Gamma Exposure SPX: Zero gamma 5,280.00 → 5,295.00 (+15.00); Total GEX $1.20B →"
        " -$300.00M (-$1.50B), a change of sign",
        "- News: new headline Wire: Fed holds",
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"positions": [LONG]}, {}, "closed ESH6: long 2, average 5,320.25, P&L unknown"),
        ({"positions": [LONG]}, {"positions": None}, "Open positions 1 → unknown"),
        ({"positions": None}, {"positions": [LONG]}, "Open positions unknown → 1"),
        (
            {"positions": [LONG]},
            {"positions": [structs.replace(LONG, quantity=1)], "trades": []},
            "changed ESH6: long 2 → long 1",
        ),
        (
            {"positions": [LONG]},
            {"positions": [structs.replace(LONG, quantity=-1)]},
            "closed ESH6: long 2, average 5,320.25, P&L unknown; opened ESH6: short 1",
        ),
        (
            {"positions": [LONG]},
            {"positions": [structs.replace(LONG, symbol="ESM6")]},
            "closed ESH6: long 2, average 5,320.25, P&L unknown; opened ESM6: long 2",
        ),
        (
            {"orders": [order("stop", 5310)]},
            {"orders": [order("stop", 5315)]},
            "order changed ESH6: sell stop, size 1, stop 5,310.00 → 5,315.00 (+5.00)",
        ),
        (
            {"orders": [order("limit", 5330), order("limit", 5340)]},
            {"orders": [order("limit", 5340)]},
            "Main: order filled or cancelled ESH6: sell limit, size 1, limit 5,330.00\n",
        ),
        ({"orders": [order("stop", 5310)]}, {"orders": None}, "Working orders 1 → unknown"),
        (
            {"trades": []},
            {"trades": [RoundTrip(symbol="ESH6", quantity=-1, closed_at=NOW, pnl=250)]},
            "finished trade ESH6: short 1, at 10:36 EDT, P&L +250.00",
        ),
    ],
)
def test_positions_and_orders(before, after, expected):
    markdown = told([account(**before)], [account(**after)])
    assert expected in markdown
    assert ("closed" in markdown) == ("closed" in expected)


@pytest.mark.parametrize(
    ("before", "after", "now", "expected"),
    [
        (
            Chart(symbol="ESH6", last_price=5320),
            Chart(symbol="ESM6", last_price=5370),
            NOW,
            "- Chart: was ESH6, now ESM6; figures not compared",
        ),
        (
            Gex(symbol="SPX", zero_gamma=5280),
            Gex(symbol="SPY", zero_gamma=528),
            NOW,
            "was SPX, now SPY",
        ),
        (account(day_pnl=5), account(name="Other", day_pnl=9), NOW, "was Main, now Other"),
        (account(balance=5), account(currency="EUR", balance=9), NOW, "in EUR unknown → 9.00"),
        (
            Chart(symbol="ES", last_price=5320, vwap=5330),
            Chart(symbol="ES", last_price=5370, vwap=5330),
            THEN + timedelta(hours=8),  # the same date, after the evening's open
            "5,320.00 → 5,370.00 (another day or period)",
        ),
        (
            account(day_pnl=5, trading_day=date(2026, 3, 9)),
            account(day_pnl=9, trading_day=date(2026, 3, 10)),
            NOW,
            "(another day or period)",
        ),
    ],
)
def test_nothing_is_subtracted_across_symbols_contracts_or_days(before, after, now, expected):
    found = changes(render([before], THEN), render([after], now))
    assert expected in found.markdown
    assert "crossed" not in found.markdown
    assert {move.difference for item in found.items for move in item.moves} <= {None}


@pytest.mark.parametrize(
    ("last", "level", "words"),
    [
        (5000, 4990, "now above VWAP 4,990.00, which moved from 5,010.00"),
        (5020, 4990, "now above VWAP 4,990.00, which moved from 5,010.00"),
        (5008, 5005, "crossed above VWAP 5,005.00"),
    ],
)
def test_a_price_crosses_only_a_level_at_which_it_traded(last, level, words):
    before = Chart(symbol="ES", last_price=5000, vwap=5010)
    text = told([before], [Chart(symbol="ES", last_price=last, vwap=level)])
    assert words in text and ("crossed" in text) == ("crossed" in words)


def test_a_crossing_from_an_old_spot_says_so():
    old = Gex(symbol="SPX", spot=5000, zero_gamma=5010, spot_at=THEN - timedelta(hours=18))
    text = told([old], [Gex(symbol="SPX", spot=5020, zero_gamma=5010)])
    assert "SPX (STALE then): crossed above Zero gamma 5,010.00" in text


def test_a_future_crosses_a_converted_gamma_level_and_never_the_indexs_own():
    gex = Gex(symbol="SPX", spot=5000, zero_gamma=5010, future_symbol="ES", future_price=5050)

    def moved(start, end):
        return told(*([Chart(symbol="ES", last_price=last), gex] for last in (start, end)))

    assert "crossed above Zero gamma (approx.) 5,060.10" in moved(5055, 5065)
    assert "crossed" not in moved(5005, 5015)


def test_conditions_are_told_and_follow_the_figures_that_they_touch():
    old, new = ([Chart(symbol="ES", last_price=last)] for last in (5320, 5325))
    fresh, stale = render(old, THEN), render(new, NOW, as_of=NOW - timedelta(minutes=3))
    assert changes(fresh, stale).markdown.splitlines()[2:] == [
        "- Chart ES: was fresh, now STALE",
        "- Chart ES (STALE now): Last price 5,320.00 → 5,325.00 (+5.00)",
    ]
    assert "was STALE, now fresh" in changes(stale, render(new, NOW)).markdown
    assert "nothing.\nMay have changed unseen: Chart ES (STALE)." in changes(stale, stale).markdown
    failing = structs.replace(fresh, problems={"chart": Problem("The file is gone", THEN)})
    assert "was fresh, now source failing" in changes(fresh, failing).markdown


def test_a_topic_that_goes_closes_no_position():
    markdown = told({"account/a": account(positions=[LONG])}, {"chart/NQ": Chart(symbol="NQ")})
    assert markdown.splitlines()[2:] == [
        "- Account Main a: no longer reports ESH6: long 2, average 5,320.25; was fresh, now no"
        " data",
        "- Chart NQ: was no data, now fresh",
    ]


def test_releases():
    at = THEN + timedelta(minutes=1)
    event = Event(title="CPI", at=at, currency="USD", impact="high", forecast="0.2%")
    before = [Calendar(events=[event])]
    assert "USD CPI was due at 10:33 EDT" in told(before, before)
    after = [Calendar(events=[structs.replace(event, actual="0.4%")])]
    assert "released USD CPI: actual 0.4%, forecast 0.2%" in told(before, after)


def test_a_headline_that_another_feed_had_is_not_new():
    had, empty = News(headlines=[headline("Fed holds")]), News(headlines=[])
    assert "new headline" not in told(
        {"news/a": had, "news/b": empty}, {"news/a": had, "news/b": had}
    )


class Breadth(State, frozen=True, kw_only=True):
    advancing: int


def test_any_module_is_told_from_its_facts_alone():
    def facts(state, view):
        return [Fact("advancing", "Advancing", state.advancing, "stocks", "NYSE")]

    modules = [Module("breadth", "Breadth", Breadth, 60, facts=facts)]
    states = [Breadth(advancing=1500)], [Breadth(advancing=1200)]
    assert "Breadth: Advancing (NYSE) 1,500 stocks → 1,200 stocks (-300 stocks)" in told(
        *states, modules=modules
    )
    without = (Snapshot.from_json(render(it, NOW, modules=modules).to_json()) for it in states)
    assert "breadth: updated; see its section" in changes(*without).markdown
    plans = ([Panel(title="Plan", text=words)] for words in ("Long only", "Short only"))
    assert "updated; see its section" in told(*plans)


def test_snapshots_in_the_wrong_order_are_not_compared():
    earlier, later = (render([Chart(symbol="ES", last_price=1)], at) for at in (THEN, NOW))
    assert "Unknown" in changes(later, earlier).markdown


def test_copied_accounts_do_not_hide_the_market():
    def desk(day_pnl, last):
        accounts = {f"account/{n}": account(name=f"A{n}", day_pnl=day_pnl) for n in range(20)}
        return accounts | {"chart": Chart(symbol="NQ", last_price=last)}

    markdown = told(desk(0, 100), desk(50, 101))
    assert "Account A0 0: Day P&L" in markdown
    assert "Last price 100.00 → 101.00" in markdown
    assert "more are left out, in Account" in markdown


WORDS = st.text("a#\n*`é ", min_size=1, max_size=200)
VALUES = st.floats(allow_nan=False, allow_infinity=False)
DESKS = st.fixed_dictionaries(
    {
        "chart": st.builds(
            Chart,
            symbol=st.just("ES"),
            last_price=VALUES,
            levels=st.dictionaries(WORDS, VALUES, max_size=4),
        ),
        "news": st.builds(News, headlines=st.lists(WORDS.map(headline), max_size=6)),
        "panel": st.builds(Panel, title=WORDS, values=st.dictionaries(WORDS, VALUES, max_size=9)),
        "account": st.builds(account, name=WORDS, day_pnl=VALUES),
    }
)


@given(DESKS, DESKS)
def test_it_is_bounded_and_publishers_text_stays_text(before, after):
    markdown = told(before, after)
    assert len(markdown) <= MAX_LENGTH
    assert [line for line in markdown.splitlines() if line.startswith("#")] == ["## Changes"]


@pytest.mark.parametrize(
    ("held", "ending"),
    [
        ({"symbol": "ESM6"}, "(not the same holdings)"),
        ({"quantity": -2}, "(not the same holdings)"),
        ({}, "(-105.00)"),
    ],
)
def test_open_pnl_is_subtracted_only_for_the_same_positions(held, ending):
    was, now = (
        structs.replace(LONG, unrealized_pnl=100),
        structs.replace(LONG, unrealized_pnl=-5, **held),
    )
    assert f"+100.00 → -5.00 {ending}" in told(
        [account(positions=[was])], [account(positions=[now])]
    )


def test_premium_is_not_subtracted_across_two_windows():
    hour = Flow(trade_count=9, call_premium=1e6, window_start=THEN - timedelta(hours=1))
    assert "$200,000 (another day or period)" in told(
        [hour], [Flow(trade_count=9, call_premium=2e5, window_start=THEN)]
    )
    assert "(+$200,000)" in told([hour], [structs.replace(hour, call_premium=1.2e6)])


def test_a_prompt_never_has_two_sections_of_changes():
    before, after = render([account()], THEN), render([account()], NOW)
    with_since = structs.replace(after, markdown=f"{after}\n{changes(before, after)}")
    with pytest.raises(AggregatorError, match="has its changes"):
        build_prompt([Turn("user", "And now?")], with_since, previous=before)
    with pytest.raises(AggregatorError, match="two snapshots"):
        changes(None, after)
