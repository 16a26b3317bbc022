"""What the model is told of a session's shape, and of the price around a release."""

import re
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs

from aggregator import render
from aggregator.demo import chart as demo
from aggregator.feeds import Tick, chart_from_ticks
from aggregator.modules import Calendar, Chart, Event
from tests.feeds.test_chart_shape import NQ, NQ_OPEN, OPEN, nq_trades, read

at = datetime.fromisoformat
MINUTE = timedelta(minutes=1)


def added(state, now):
    """By the shape, to the section and to the facts."""
    full, bare = (render([it], now) for it in (state, structs.replace(state, shape=None)))
    assert full.markdown.startswith(bare.markdown)
    return full.markdown[len(bare.markdown) :], [
        it for it in full.facts() if it not in bare.facts()
    ]


def releases(*times, **figures):
    events = (Event(title="CPI", at=time, impact="high", **figures) for time in times)
    return Calendar(events=tuple(events), simulated=True)  # so the demo's chart may react


def released(states, now):
    return render(states, now).markdown.partition("already released today")[2].splitlines()[1:]


def test_an_opening_range_is_not_called_forming_after_its_end():
    lines = added(read(NQ, symbol="NQ"), NQ_OPEN + 30 * MINUTE)[0]
    assert "to 10:00, now over, but the data stops before its end): H" in lines


def test_the_lines_of_a_real_session():
    lines = added(read(NQ, symbol="NQ"), NQ_OPEN + 29.999 * MINUTE)[0].splitlines()
    assert lines[:7] + lines[-1:] == [
        "- First reached: high at 09:28 EDT; low at 09:58 EDT",
        "- Cash open: 7,652.25 (last is 45.75 below); opening range (09:30 EDT to 10:00, STILL"
        " FORMING): H 7,652.50 L 7,591.25, 61.25 wide (last is inside)",
        "- Path, by step's start; POC and cumulative delta (change) at its end:",
        "  - 09:00 EDT H 7,655.50 L 7,636.00 C 7,652.25 POC 7,642.75 delta +534",
        "  - 09:30 H 7,652.50 L 7,591.25 C 7,606.50 POC 7,612.75 delta -2,645 (-3,179)",
        "- Footprint near last, sold at bid x bought at ask (delta), since 09:00 EDT | since 09:54"
        " EDT:",
        "  - 7,607.50: 256 x 220 (-36) | 22 x 32 (+10)",
        "- Session's largest prints: 106 sold at 7,600.00, 09:53 EDT; 92 sold at 7,598.50, 09:56"
        " EDT; 50 sold at 7,606.75, 09:54 EDT",
    ]


def long_figures():
    sides = ("buy", "sell", None)
    ticks = [
        Tick(at=OPEN + n * MINUTE / 2, price=110 + n % 23 / 256, size=n * n / 8, side=sides[n % 3])
        for n in range(-1800, 800)
    ]
    return chart_from_ticks(ticks, symbol="ZT")


@pytest.mark.parametrize("make", [long_figures, lambda: demo.chart(OPEN + 400 * MINUTE)])
@pytest.mark.parametrize("days", [0, 2])
def test_the_shape_is_short_and_each_of_its_figures_is_a_fact(make, days):
    text, facts = added(make(), OPEN + 400 * MINUTE + timedelta(days=days))
    assert 900 < len(text) <= 1300
    assert len({fact.id for fact in facts}) == len(facts)
    bare = re.sub(r"omits \S+|\d{4}-\d\d-\d\d|\d\d:\d\d|last \d of \d", "", text)
    figures = {float(it.replace(",", "")) for it in re.findall(r"\d[\d,]*(?:\.\d+)?", bare)}
    assert figures <= {abs(it.value) for it in facts if not isinstance(it.value, datetime)}


def test_volume_with_no_side_is_owned_up_to():
    sizes = {"buy": 5, "sell": 3, None: 40}
    ticks = [Tick(at=OPEN, price=10, size=size, side=side) for side, size in sizes.items()]
    text, _ = added(chart_from_ticks(ticks, symbol="ES"), OPEN)
    assert "since 09:30 EST (omits 40 with no side):\n  - 10.00: 3 x 5 (+2)\n" in text


def test_a_brief_view_has_only_the_cash_open():
    now = OPEN + 60 * MINUTE
    state = demo.chart(now)

    def brief(*states):
        return render(states, now, detail="brief").markdown

    extra = brief(state).removeprefix(brief(structs.replace(state, shape=None)))
    assert extra == "- Cash open: 5,327.75 (last is 15.75 above)\n"
    assert brief(state, releases(OPEN)).endswith("high impact; actual n/a\n")


def test_the_price_around_a_release_on_real_trades():
    before = [row for row in nq_trades() if row.at < NQ_OPEN][-1]
    after = [row for row in nq_trades() if row.at < NQ_OPEN + 5 * MINUTE][-1]
    states, now = [read(NQ, symbol="NQ"), releases(NQ_OPEN)], NQ_OPEN + 30 * MINUTE
    change = after.price - before.price
    assert released(states, now) == [
        "- 09:30 EDT (30 min ago): CPI; high impact; actual n/a (not in feed)",
        f"  NQ: {before.price:,.2f} at 09:29:59, {after.price:,.2f} at 09:34:59 ({change:+.2f})",
    ]
    facts = {it.id.rpartition("/")[2]: it.value for it in render(states, now).facts()}
    assert (facts["before"], facts["after"], facts["change"]) == (before.price, after.price, change)


@pytest.mark.parametrize(
    ("prices", "line"),
    [
        ({-60: 1, 0: 5, 899: 3}, "  ES: 1.00 at 09:29:00, 3.00 at 09:44:59 (+2.00)"),
        ({-1: 1, 119: 2, 901: 3}, "  ES: 1.00 at 09:29:59, no price 5 min after"),
        ({-61: 1, 0: 2, 299: 3}, None),
        ({}, None),
    ],
)
def test_a_release_gets_only_prices_that_are_close_enough(prices, line):
    past = {int(OPEN.timestamp()) + second: price for second, price in prices.items()}
    states = [Chart(symbol="ES", last_price=9, past_prices=past), releases(OPEN, actual="1%")]
    assert released(states, OPEN + 20 * MINUTE)[1:] == ([line] if line else [])


def test_every_release_has_a_chart_before_any_has_two():
    now = OPEN + 60 * MINUTE
    charts = {f"chart/{name}": structs.replace(demo.chart(now), symbol=name) for name in "BAC"}
    times = OPEN - 60 * MINUTE, OPEN, OPEN + 30 * MINUTE
    lines = released({**charts, "calendar": releases(*times)}, now)
    assert [line[:4] for line in lines] == ["- 08", "  A:", "- 09", "  A:", "- 10", "  A:"]


def test_later_releases_do_not_hide_the_price_at_an_earlier_one():
    now = OPEN + 60 * MINUTE
    times = [OPEN + minutes * MINUTE for minutes in (-60, -30, 0, 15, 30)]
    lines = released([demo.chart(now), releases(*times)], now)
    assert [line[:7] for line in lines[::2]] == [
        "- 08:30",
        "- 09:00",
        "- 09:30",
        "- 09:45",
        "- 10:00",
    ]
    assert [line[:6] for line in lines[1::2]] == [f"  {demo.symbol(now)}"] * 5


@pytest.mark.parametrize("now", ["2026-03-02T09:30:00-05:00", "2026-03-02T15:47:13-05:00"])
def test_the_demos_chart_is_what_the_accumulator_makes_of_its_tape(now):
    now = at(now)
    state = demo.chart(now)
    starts = range(int(state.session_start.timestamp()), int(now.timestamp()) + 1, demo.BAR_S)
    ticks = [
        Tick(at=datetime.fromtimestamp(second, UTC), price=price, size=size, side=side)
        for start in starts
        for second, price, size, side in demo._trades(start)
        if second <= now.timestamp()
    ]
    real = chart_from_ticks(ticks, symbol="ES", timeframe="5m")
    assert structs.replace(state.shape, path=None) == structs.replace(real.shape, path=None)
    assert state.shape.path[-1] == real.shape.path[-1]
    for name in ("session_high", "session_low", "volume", "delta", "poc", "bars"):
        assert getattr(state, name) == getattr(real, name)
    assert state.last_price == demo.price(now)
    assert min(state.past_prices) < (now - 179 * MINUTE).timestamp()
    for second, price in state.past_prices.items():
        assert price == demo.price(datetime.fromtimestamp(second, UTC))


def test_the_demo_has_the_front_month_and_needs_no_numpy():
    days = "2026-03-11", "2026-03-12", "2026-12-25"
    assert [demo.symbol(at(f"{day}T17:00Z")) for day in days] == ["ESH6", "ESM6", "ESH7"]
    code = "import sys, aggregator.demo.chart; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
