import math
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from aggregator import AggregatorError
from aggregator.feeds import Chain, gamma_exposure, read_gex
from tests.feeds.files import CBOE, CHAIN, SCHWAB, document, read, state

AT = datetime(2026, 3, 2, 15, tzinfo=UTC)
YEAR_S = 365 * 86_400


def exposure(years, **columns):
    chain = Chain(expires_at=AT.timestamp() + np.array(years) * YEAR_S, **columns)
    return gamma_exposure(chain, symbol="X", spot=100, at=AT)


def test_missing_greeks_are_black_scholes():
    gex = exposure([1], strike=[100], is_call=[False], open_interest=[10], iv=[0.2])
    # d1 is 0.1, where the normal density is 0.3969525 and the distribution 0.5398278.
    assert gex.total_gex == pytest.approx(-0.3969525 / 20 * 1000 * 100, abs=0.01)
    assert gex.total_dex == pytest.approx((0.5398278 - 1) * 1000 * 100, abs=0.01)
    assert (gex.zero_gamma, gex.call_wall, gex.put_wall) == (None, None, 100)
    assert "Puts only" in gex.note


def test_the_files_own_greeks_come_first():
    gex = state("gex", CBOE)
    gamma = 0.002 * (1200 - 3000) + 0.001 * (9000 - 40)
    assert gex.total_gex == pytest.approx(gamma * 5010.5**2)
    assert (gex.symbol, gex.call_wall, gex.put_wall) == ("SPX", 5100, 5000)


def test_spx_expires_at_the_open_and_spxw_at_the_close():
    gex = state("gex", CBOE.replace("March 2,", "March 20,"))
    assert gex.total_gex == pytest.approx(0.001 * (9000 - 40) * 5010.5**2)


def test_unusable_contracts_are_counted():
    gex = state("gex", SCHWAB)
    assert (gex.symbol, gex.total_gex) == ("SPX", 0.002 * 10 * 5000**2)
    assert "1 of 2 unexpired contracts were unusable" in gex.note


def test_max_days():
    today = "SPY,2026-03-02,501,call,5,0.2,501.25,2026-03-02T14:30:00Z\n"
    assert state("gex", CHAIN + today, max_days=0).call_wall == 501
    assert state("gex", CHAIN + today, max_days=18).call_wall == 505


def test_each_underlying_has_a_key():
    both = CHAIN + CHAIN.split("\n", 1)[1].replace("SPY", "QQQ")
    assert [reading.key for reading in read("gex", both)] == ["SPY", "QQQ"]
    assert state("gex", both, symbol="qqq").symbol == "QQQ"
    with pytest.raises(AggregatorError, match="--symbol"):
        read("gex", both, spot=500)


def test_files_are_parts_of_one_chain_as_old_as_the_oldest():
    header, call, put = CHAIN.splitlines(keepends=True)
    assert read_gex(document(header + call), document(header + put)) == read("gex", CHAIN)
    (mixed,) = read_gex(document(header + call), document(header + put.replace("T14", "T10")))
    assert mixed.as_of.hour == 10
    with pytest.raises(AggregatorError, match="repeat"):
        read_gex(document(CHAIN), document(CHAIN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CHAIN.replace("0.2", "2"), "looks like a percentage"),
        (CHAIN.replace("2026-03-20", "2026-02-20"), "no SPY contract is unexpired"),
        (CHAIN.replace("symbol", "other"), "--symbol"),
        (CBOE.split("\n", 3)[3], "Last: and Date:"),
        (CBOE.replace("Puts,IV", "Puts,other"), "calls or puts is gone"),
        ('{"data": {}}', "not Cboe's or Schwab's"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(AggregatorError, match=message):
        read("gex", text)


def test_calls_and_puts_that_cancel_have_no_zero_gamma():
    gex = exposure([0.1], strike=[99, 99], is_call=[True, False], open_interest=7, iv=0.2)
    assert gex.zero_gamma is None


def test_a_narrow_dip_beside_a_contract_about_to_expire_is_found():
    gex = exposure(
        [0.25, 120 / YEAR_S], strike=[100, 103.33], is_call=[1, 0], open_interest=[100, 2], iv=0.15
    )
    assert gex.zero_gamma == pytest.approx(103.27, abs=0.02)


CONTRACT = st.tuples(
    st.sampled_from([0.0002, 0.003, 0.02, 0.3]),
    st.integers(75, 125),
    st.booleans(),
    st.integers(1, 5000),
    st.floats(0.1, 0.6),
)


@example(  # a shallow dip through zero, which is narrower than a usual step
    [
        (0.0002, 75, False, 1, 0.5),
        (0.02, 85, True, 1314, 0.5703125),
        (0.02, 95, False, 4134, 0.201171875),
        (0.003, 125, False, 169, 0.16796875),
        (0.02, 115, False, 747, 0.578125),
        (0.3, 97, True, 850, 0.3671875),
        (0.3, 105, True, 302, 0.59375),
    ]
)
@given(st.lists(CONTRACT, min_size=2, max_size=25, unique_by=lambda contract: contract[:2]))
def test_zero_gamma_is_the_nearest_crossing_of_a_fine_grid(contracts):
    # Each in an expiry of its own, since scattered strikes in one would be a chain with gaps.
    contracts = [(years + n / YEAR_S, *rest) for n, (years, *rest) in enumerate(contracts)]
    years, strike, is_call, interest, iv = map(np.array, zip(*contracts, strict=True))
    prices = np.linspace(80, 120, 8001)
    width = iv * np.sqrt(years)
    log_gamma = -((np.log(prices[:, None] / strike) / width + width / 2) ** 2) / 2 - np.log(width)
    scaled = np.exp(log_gamma - log_gamma.max(axis=1, keepdims=True))
    signs = np.sign((scaled * np.where(is_call, interest, -interest)).sum(axis=1))
    nearest = min(abs(prices[1:][signs[1:] != signs[:-1]] - 100), default=math.inf)
    wings = [(expiry, far, True, 0, 0.2) for expiry in set(years) for far in (10, 1000)]
    years, strike, is_call, interest, iv = zip(*contracts, *wings, strict=True)
    found = exposure(
        years, strike=strike, is_call=is_call, open_interest=interest, iv=iv
    ).zero_gamma
    assert (math.inf if found is None else abs(found - 100)) == pytest.approx(nearest, abs=0.011)


def test_a_log_of_chains_is_not_added_up():
    later = CHAIN.partition("\n")[2].replace("14:30", "14:35")
    with pytest.raises(AggregatorError, match=r"line 4.*only the newest chain"):
        read("gex", CHAIN + later)


def test_a_spot_far_from_the_files_own_is_pointed_out():
    assert "own spot, which its greeks are for, is 5,010.5" in state("gex", CBOE, spot=6800).note
    assert "own spot" not in state("gex", CBOE, spot=5012).note
