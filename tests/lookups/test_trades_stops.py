"""Where the stop was."""

import pytest

from aggregator.modules import Order, Position
from tests.lookups.trading import FRIDAY, MONDAY, Trading, account, at, trip

A, B = trip("10:00", 100, quantity=2), trip("10:03", -50, quantity=2)


def holding(*stops, after=(), opened="10:00", target=None, **more):
    position = Position(symbol="ESH6", quantity=2, avg_price=5000, opened_at=opened and at(opened))
    orders = [
        Order(symbol="ESH6", side="sell", quantity=2 / len(stops), type="stop", stop_price=stop)
        for stop in stops
    ]
    if target:
        orders.append(Order(symbol="ESH6", side="sell", quantity=2, type="limit", price=target))
    return account(*after, **{"positions": [position], "orders": orders, **more})


@pytest.fixture
def trading(tmp_path):
    with Trading(tmp_path / "journal", "10:00") as trading:
        yield trading


def play(trading, *steps):
    for clock, state in steps:
        trading.skip_to(clock)
        trading.show(state)
    lines = trading.trades().markdown.splitlines()
    return [it[4:] for it in lines if it.startswith(("  - Stop", "  - No stop"))]


def test_the_first_and_last_stop_and_target(trading):
    assert play(
        trading,
        ("10:00:00", holding()),
        ("10:00:02", holding(4992, target=5016)),
        ("10:01", holding(4996, target=5016)),
        ("10:02", holding(5000.25, target=5010)),
        ("10:02:30", holding(5000.25, target=5010)),
        ("10:02:59", holding()),  # the order has filled, and the position is about to go
        ("10:03:01", account(A)),
    ) == [
        "Stop 4,992.00 (8.00 below entry), last moved to 5,000.25 at 10:02:00."
        " Target 5,016.00, last moved to 5,010.00 at 10:02:00."
    ]


@pytest.mark.parametrize(
    ("state", "words"),
    [
        (holding(), "No stop order was working while it was watched."),
        (holding(orders=None), "Stop never seen: its orders were unknown, so it may have had one."),
        (account(), "Stop never seen: the position was not watched while open."),
        (holding(4990, 4995), "Stop 4,995.00 for 1 and 4,990.00 for 1 of 2 (5.00 below entry)."),
        (
            holding(orders=[Order(symbol="ESH6", side="sell", quantity=2)]),
            "Stop never seen: its orders were unknown, so it may have had one.",
        ),
    ],
)
def test_no_stop_is_told_from_an_unknown_one(trading, state, words):
    assert play(trading, ("10:00", state), ("10:02", state), ("10:04", account(A))) == [words]


def test_a_stop_that_came_late_and_was_taken_off(trading):
    assert play(
        trading, ("10:00", holding()), ("10:01", holding(4992)), ("10:02", holding()),
        ("10:04", account(A)),
    ) == ["Stop 4,992.00 (8.00 below entry) first seen 10:01:00, none from 10:02:00."]  # fmt: skip


@pytest.mark.parametrize("opened", [("10:00", "10:03"), (None, None)])
def test_a_position_that_is_reopened_at_once_has_its_own(trading, opened):
    first, second = holding(4992, opened=opened[0]), holding(4980, after=[A], opened=opened[1])
    steps = ("10:00", first), ("10:02", first), ("10:03", second), ("10:05", second)
    expected = ["Stop 4,992.00 (8.00 below entry)", "Stop 4,980.00 (20.00 below entry)"]
    assert [it.partition(". ")[0].rstrip(".") for it in play(trading, *steps)] == expected
    assert play(trading, ("10:07", account(A, B))) == [f"{it}." for it in expected]


def test_stops_outlast_a_restart_and_a_weekend(tmp_path):
    with Trading(tmp_path / "journal", "10:00") as trading:
        trading.show(holding(4992))
    with Trading(tmp_path / "journal", "09:00", MONDAY) as trading:
        trading.show(holding(4998, trading_day=MONDAY))
        text = trading.trades().markdown
        assert (
            "since 03-06 10:00:00\n  - Stop 4,992.00 (8.00 below entry), last moved to 4,998.00"
            in text
        )


def test_a_trade_that_was_not_watched_to_its_end_says_so(trading):
    (words,) = play(trading, ("10:00", holding(4992)), ("11:00", account(A, trading_day=FRIDAY)))
    assert words.endswith("Watched only until 10:00:00.")


def test_an_earlier_stop_does_not_pass_for_a_present_one(trading):
    (words,) = play(trading, ("10:00", holding(4992)), ("10:01", holding(orders=None)))
    assert words == "Stop 4,992.00 (8.00 below entry). Its present orders are unknown."
