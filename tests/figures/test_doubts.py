"""The right name and value are not enough where the words around them mean something else."""

import json
from datetime import UTC, date, datetime, timedelta

import pytest
from msgspec import structs

from aggregator import AggregatorError, check_figures, render
from aggregator.modules import Account, Calendar, Chart, Event, Gex, Order, Position

AT = datetime(2026, 3, 3, 15, tzinfo=UTC)
LONG = Position(symbol="ESH6", quantity=2, avg_price=5332, unrealized_pnl=825, point_value=50)
STOP = Order(symbol="ESH6", side="sell", quantity=2, type="stop", stop_price=5324.25)
DESK = render(
    {
        "chart": Chart(
            symbol="ESH6", timeframe="5m", last_price=5340.25, vwap=5331.62,
            indicators={"RSI 14": 61.3},
        ),
        "gex": Gex(symbol="SPX", call_wall=5400, total_gex=1.84e9, atm_iv=0.116),
        "account/A": Account(
            name="SIM1", currency="USD", balance=52140.5, day_pnl=-200, daily_loss_limit=1500,
            drawdown_floor=50000, positions=[LONG], orders=[STOP],
        ),
        "account/B": Account(name="SIM2", currency="USD", day_pnl=640, positions=[]),
        "calendar": Calendar(
            events=[Event(title="CPI", at=AT - timedelta(hours=1), impact="high", actual="0.4%")]
        ),
    },
    AT,
)  # fmt: skip


def levels(title, **named):
    rows = [{"label": name.replace("_", " "), "price": it} for name, it in named.items()]
    return f"```senz-viz\n{json.dumps({'type': 'levels', 'title': title, 'levels': rows})}\n```"


@pytest.mark.parametrize(
    ("true", "doubtful"),
    [
        ("## Today\n- VWAP: 5,331.62", "## Yesterday\n- VWAP: 5,331.62"),
        ("VWAP is 5,331.62.", "An hour ago VWAP was 5,331.62."),
        ("At 10:00 the price is 5,340.25.", "At 09:00 the price was 5,340.25."),
        ("## ES\n- VWAP: 5,331.62", "## Gold\n- VWAP: 5,331.62"),
        (levels("ES", VWAP=5331.62), levels("Gold", VWAP=5331.62)),
        (levels("", VWAP=5331.62, SPX_call_wall=5400), levels("", VWAP=5331.62, Call_wall=5400)),
        ("On the 5-minute chart, RSI is 61.3.", "On the daily chart, RSI is 61.3."),
        ("SIM1 has $2,125 of daily room.", "If it is stopped out, SIM1 has $2,125 of daily room."),
        ("You are risking $775.", "You are risking $775 per contract."),
        ("SIM1's P&L including open is +$625.", "SIM1 is up $625 realised today."),
        ("Your day P&L is +$640 in SIM2.", "Across both accounts, your day P&L is +$640."),
        ("Dealers are long $1.84B of gamma.", "Dealers are short $1.84B of gamma."),
        ("ATM IV rose to 11.6%.", "ATM IV rose 11.6%."),
        ("CPI rose 0.4%.", "CPI fell 0.4%."),
        ("Your balance is about $52,000.", "Your balance is about $50,000."),
        ("余额为52,140.50美元。", "余额为52,140.50元人民币。"),
    ],
)
def test_the_last_figure_is_green_in_one_and_not_in_the_other(true, doubtful):
    assert check_figures(true, DESK)[-1].verdict == "confirmed"
    assert check_figures(doubtful, DESK)[-1].verdict not in ("confirmed", "old")


def test_the_figures_of_a_day_that_has_ended_are_old_though_their_source_is_fresh():
    account = Account(balance=1000.5, day_pnl=640, trading_day=date(2026, 2, 27))
    chart = Chart(symbol="ES", session_high=5352.75, session_start=AT - timedelta(days=4))
    snapshot = render([account, chart], AT)
    answer = "Your P&L today is +$640. Your balance is $1,000.50. Today's high is 5,352.75."
    assert [it.verdict for it in check_figures(answer, snapshot)] == ["old", "confirmed", "old"]


def test_a_sum_of_the_sentences_own_figures_contradicts_nothing():
    answer = "The call wall aside, SIM2's P&L of $640 and your open P&L of $825 make $1,465."
    assert check_figures(answer, DESK)[-1].verdict == "unlabelled"


def test_only_a_snapshot_will_do():
    with pytest.raises(AggregatorError, match="from_json"):
        check_figures("VWAP is 5,331.62.", DESK.to_json())


def test_an_earlier_value_that_is_given_as_the_present_one_is_contradicted():
    before = render([Gex(symbol="SPX", call_wall=5400)], AT - timedelta(minutes=5))
    after = render([Gex(symbol="SPX", call_wall=5450)], AT)
    day = "\n## Day so far\n- Gamma Exposure SPX: Call wall 5,400.00 → 5,450.00 (+50.00)\n"
    with_journal = structs.replace(after, markdown=after.markdown + day)
    answer = "The call wall is 5,400.\n\nThe call wall was 5,400."
    for figures, past in [
        (check_figures(answer, after, previous=before), "old"),
        (check_figures(answer, with_journal), "unlabelled"),
    ]:
        assert [it.verdict for it in figures] == ["contradicted", past]
        assert figures[0].value == "5,450.00"
