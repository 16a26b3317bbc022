"""Which accounts are copies, and which are out of step."""

from datetime import UTC, datetime, timedelta

import pytest

from aggregator.modules import Account, Position
from aggregator.modules.account.copies import copy_groups
from aggregator.modules.account.state import RoundTrip
from aggregator.modules.basis import Basis
from aggregator.modules.writer import Entry

NOW = datetime(2026, 3, 2, 16, tzinfo=UTC)


def ago(seconds):
    return NOW - timedelta(seconds=seconds)


def account(name, sizes=(2, -2, 4), held=2, symbol="ESH6", lag=0, basis=None, opened_at=None):
    """A size of None is a trade that it did not take."""
    trades = [
        RoundTrip(
            symbol=symbol,
            quantity=size,
            opened_at=ago(3000 - 600 * index - lag),
            closed_at=ago(2900 - 600 * index - lag),
            pnl=1,
        )
        for index, size in enumerate(sizes)
        if size is not None
    ]
    positions = [Position(symbol=symbol, quantity=held, opened_at=opened_at)] if held else []
    state = Account(name=name, trades=trades, positions=None if held is None else positions)
    return Entry(f"account/{name}", name, state, basis or Basis(NOW))


def found(*entries):
    return [
        ("".join(it.key for it in group.members), out and (out.other.key, out.how))
        for group in copy_groups(entries)
        for out in [group.out_of_step]
    ]


@pytest.mark.parametrize(
    "copy",
    [
        {},
        {"lag": 4.9},
        {"lag": -3},
        {"sizes": (6, -6, 12), "held": 6},
        {"sizes": (10, -10, 20), "held": 10, "symbol": "MES 03-26"},
        {"held": None},
    ],
)
def test_copies(copy):
    assert found(account("A"), account("B", **copy)) == [("AB", None)]


@pytest.mark.parametrize(
    "other",
    [
        {"lag": 6},
        {"symbol": "NQH6"},
        {"sizes": (-2, 2, -4), "held": -2},
        {"sizes": (2, -4, 12)},
        {"sizes": (2,)},  # one trade may match by chance
        {"sizes": ()},
    ],
)
def test_no_copies(other):
    assert found(account("A"), account("B", **other)) == []


def test_one_trade_makes_copies_but_none_is_out_of_step_by_it():
    assert found(account("A", [2]), account("B", [2])) == [("AB", None)]
    assert found(account("A", [2]), account("B", [2], held=0)) == []


def test_the_days_first_trade_counts_while_it_is_open_if_its_time_is_known():
    first = account("A", [], opened_at=ago(60))
    assert found(first, account("B", [], held=4, opened_at=ago(59))) == [("AB", None)]
    assert found(first, account("B", [], opened_at=ago(30))) == []
    assert found(first, account("B", [])) == []


@pytest.mark.parametrize(
    ("odd", "how"),
    [
        ({"held": 0}, "it is flat, and the other is long 2 ESH6"),
        ({"held": -2}, "it is short 2 ESH6, and the other is long 2 ESH6"),
        ({"held": 1}, "it is long 1 ESH6, and the other is long 2 ESH6"),
        ({"sizes": (2, None, 4)}, "it lacks 1 of the other's closed trades"),
        ({"sizes": (2, -2, 4, 1)}, "the other lacks 1 of its closed trades"),
        ({"sizes": (2, -2, 3)}, "1 of its closed trades had another ratio of size"),
    ],
)
def test_the_few_are_out_of_step_with_the_many(odd, how):
    entries = account("A", **odd), account("B"), account("C")
    assert found(*entries) == [("BC", None), ("A", ("B", how))]
    assert copy_groups(entries)[1].out_of_step.in_position == ("held" in odd)


def test_several_can_fall_out_of_step_together():
    entries = [account(name, held=2 if name in "ABC" else 0) for name in "ABCDE"]
    assert [(names, out and out[0]) for names, out in found(*entries)] == [
        ("ABC", None),
        ("DE", "A"),
    ]


@pytest.mark.parametrize("basis", [Basis(NOW, "failing"), Basis(NOW, "stale"), Basis(ago(2000))])
def test_an_account_whose_data_is_behind_is_not_out_of_step(basis):
    assert found(account("A"), account("B", (2, -2), held=0, basis=basis)) == []


def test_an_account_that_two_feeds_read_is_no_copy_of_itself():
    assert found(account("A"), account("a")) == []
