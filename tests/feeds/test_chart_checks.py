"""Prices in their contract's notation, and a reading held against its own file."""

import pytest

from aggregator import AggregatorError
from aggregator.feeds import chart_from_bars
from tests.feeds.dbn_files import OPEN
from tests.feeds.files import NINJATRADER, WRITTEN, state
from tests.feeds.test_chart import rising

OHLC = "open,high,low,close"


def chart(header, *rows, symbol="ESH6", seconds=None):
    seconds = seconds or range(len(rows))
    lines = (f"{OPEN + second},{row}\n" for second, row in zip(seconds, rows, strict=True))
    text = f"time,{header}\n" + "".join(lines)
    return state("chart", text, symbol=symbol, written_at=WRITTEN.replace(year=2027))


@pytest.mark.parametrize(
    ("symbol", "written", "price"),
    [
        ("ZNM6", "112'085", 112.265625),
        ("ZN 06-26", "112 080", 112.25),
        ("ZBM6", "118-16", 118.5),
        ("ZCK6", "450'2", 450.25),
        ("ZNM6", "112.2656", 112.2656),
        ("ZNM6", "112.25", 112.25),
        ("CLJ6", "71.63999939", 71.64),
        ("AAPL", "71.63999999999999", 71.64),
        ("AAPL", "71.63999938964844", 71.64),
        ("BTCUSDT", "100000.01", 100000.01),
        ("SHIBUSDT", "0.00001234567", 0.00001234567),
    ],
)
def test_a_price_of_a_trade_or_a_bar(symbol, written, price):
    assert chart("price,size", f"{written},1", symbol=symbol).last_price == price
    assert chart(OHLC, ",".join([written] * 4), symbol=symbol).last_price == price


def test_quotes_are_read_as_prices_are():
    assert chart("price,size,bid,ask", "112'085,3,112'080,112'085", symbol="ZNM6").delta == 3
    assert chart("price,size,bid,ask", "71.64,3,71.63,71.64000000000001", symbol="X").delta == 3


@pytest.mark.parametrize(
    ("symbol", "header", "rows", "cause"),
    [
        ("ZNM6", "price,size", ["112.085,1", "112.100,1"], "32nds"),
        ("ZCK6", "price,size", ["450.2,1", "450.6,1"], "eighths"),
        ("TYM6", "price,size", ["112 085,1"], "32nds"),
        ("ESH6", "price,size", ["6900250000000,1"], "scaled"),
        ("AAPL", "price,size", ["280100000000,1"], "scaled"),
        ("ESH6", "price,size", ["6800,1", "0,1"], "line 3, price"),
        ("ESH6", "type,price,size", ["trade,5,1", "settlement,6,1"], "line 3, type"),
        ("ESH6", "action,price,size", ["trade,5,1", "cancel,5,1"], "line 3, action"),
        ("ESH6", "action,price,size", ["A,5,1", "M,5,1"], "line 2, action"),
        ("ESH6", "price,volume", ["5,1000", "5,1004", "6,1011"], "running total"),
        ("ESH6", "id,price,size", ["7,5,1", "7,6,1", "7,6,1"], "line 3, id"),
    ],
)
def test_a_file_in_doubt_is_refused_with_the_cause(symbol, header, rows, cause):
    with pytest.raises(AggregatorError, match=cause):
        chart(header, *rows, symbol=symbol, seconds=[1] * len(rows))


def test_a_line_chart_is_not_taken_for_trades():
    with pytest.raises(AggregatorError, match="or a bar's"):
        chart("price,volume", "5,9", "6,3", "5,8", "5,2", seconds=[0, 60, 120, 180])


@pytest.mark.parametrize(
    ("header", "rows", "volume", "delta", "note"),
    [
        ("event,price,size", ["Quote,,", "Trade,5,2"], 2, None, "not marked as trades"),
        ("action,price,size", ["B,5,1", "S,5,2"], 3, None, "column action is not read"),
        ("trade id,price,size", ["1,5,2", "1,6,2"], 4, None, "share a trade id"),
        ("side,price,size", ["A,5,3"], 3, -3, "wrong sign"),
        ("side,bid,ask,price,size", ["buy,5,6,6,5", "buy,5,6,5,5"], 10, None, "50%"),
        ("side,bid,ask,price,size", ["buy,5,6,6,9", "buy,5,6,5,1"], 10, 10, "may be off"),
        (f"{OHLC},volume,bid vol,ask vol", ["5,5,5,5,10,8,9"], 10, None, "Delta is unknown"),
        (f"{OHLC},volume,bid vol,ask vol,delta", ["5,5,5,5,9,4,5,3"], 9, None, "Delta is unknown"),
        (f"{OHLC},volume", [f"5,5,5,5,{n}" for n in range(1, 8)], 28, None, "cumulative"),
    ],
)
def test_what_the_file_puts_in_doubt_is_said(header, rows, volume, delta, note):
    found = chart(header, *rows)
    assert (found.volume, found.delta) == (volume, delta)
    assert note in found.note


@pytest.mark.parametrize("no_id", ["", "0", "1.23457E+15"])
def test_equal_trades_without_an_id_all_count(no_id):
    assert chart("trade id,price,size", *[f"{no_id},5,2"] * 2, seconds=[1, 1]).volume == 4


def test_an_id_belongs_to_its_symbol_and_its_day():
    rows = "ESH6,1,5,2", "ESM6,1,5,2", "ESH6,1,6,3"
    found = chart("symbol,trade id,price,size", *rows, seconds=[0, 0, 86400])
    assert found.volume == 3
    assert found.note is None


def test_joined_exports_that_overlap_are_said_to():
    rows = ["5,1", "6,2", "5,1", "6,2"]
    assert "equal trades again" in chart("price,size", *rows, seconds=[1, 2, 1, 2]).note
    assert chart("price,size", *rows, seconds=[3, 4, 1, 2]).note is None


def test_bars_that_share_a_stamp():
    bars = ["5,6,5,6,10", "6,7,6,7,20", "7,8,7,8,5"]
    for seconds in ([3, 20, 20], [0, 60, 60]):
        found = chart(f"{OHLC},volume", *bars, seconds=seconds)
        assert (found.volume, found.last_price, found.timeframe) == (35, 8, None)
    again = chart(f"{OHLC},volume", *bars, *bars[1:], seconds=[3, 20, 20, 20, 20])
    assert (again.volume, len(again.bars)) == (35, 3)
    with pytest.raises(AggregatorError, match="same time"):  # one bar, as it formed
        chart(f"{OHLC},volume", *bars[:2], "6,8,6,8,25", seconds=[3, 20, 20])


def test_a_contract_in_another_spelling_but_not_another_month():
    for spelling in ("ESH26", "/ESH6", "ES 03-26", "CME:ESH2026", "/ES"):
        assert chart("symbol,price,size", "ESH6,5,1", "NQH6,9,1", symbol=spelling).last_price == 5
    for name in ("MNQ_MAR26.Last.txt", "MNQ03-26.Last.txt", "MNQ 03-26.Last (1).txt"):
        assert state("chart", NINJATRADER, name=name, symbol="MNQH6").symbol == "MNQH6"
        with pytest.raises(AggregatorError, match="nothing for --symbol MNQM6"):
            state("chart", NINJATRADER, name=name, symbol="MNQM6")


def test_a_jobs_friday_does_not_end_early():
    friday = rising("2026-04-02T17:00-05:00", "2026-04-03T10:15-05:00", 15)
    monday = rising("2026-04-05T17:00-05:00", "2026-04-05T19:00-05:00", 15)
    assert chart_from_bars(friday + monday, symbol="6EM6").levels["prior day high"] == 69


def test_a_tape_with_a_last_size_beside_a_running_volume():
    found = chart("Last,Last Size,Volume,Bid,Ask", "6,2,9002,5,6", "5,5,9007,5,6")
    assert (found.volume, found.delta) == (7, -3)


@pytest.mark.parametrize("end", ["", "\n"])
def test_barcharts_footer_is_no_bar(end):
    text = f'time,{OHLC}\n{OPEN},5,6,5,6\n"Downloaded from Barchart.com as of 03-02-2026"{end}'
    assert state("chart", text, symbol="ESH6").last_price == 6


@pytest.mark.parametrize("side", ["Ask", "Bid"])
def test_a_side_named_for_a_quote_is_settled_by_the_quotes(side):
    assert chart("side,bid,ask,price,size", f"{side},5,6,6,4").delta == 4
    with pytest.raises(AggregatorError, match="line 2, side"):
        chart("side,price,size", f"{side},6,4")


def test_databentos_csv_with_decimal_prices():
    text = f"ts_recv,ts_event,action,side,price,size,symbol\n1,{OPEN}000000000,T,B,6900.25,3,ESH6\n"
    found = state("chart", text)
    assert (found.last_price, found.delta) == (6900.25, 3)


@pytest.mark.parametrize(
    ("title", "cell"),
    [
        ("account", "Sim101"),
        ("Acct", "A1"),
        ("Trade Account", "A1"),
        ("ClientAccountID", "U1"),
        ("commission", ""),
        ("Comm", "2.1"),
        ("IBCommission", "2.1"),
        ("Exchange Fees", "1.38"),
        ("fee", "1.38"),
        ("Order ID", "77"),
        ("order_no", "77"),
        ("Order #", "77"),
        ("Fill ID", "77"),
        ("E/X", "Entry"),
        ("Pos Effect", "TO OPEN"),
        ("Open/Close", "O"),
        ("Position", "1"),
        ("Realized P&L", "50"),
        ("net_pnl", "50"),
        ("Profit", "50"),
    ],
)
def test_an_accounts_own_fills_are_no_chart(title, cell):
    for side in ("side", "action"):
        with pytest.raises(AggregatorError, match=r"own fills.*Fills or trades") as raised:
            chart(f"{side},quantity,price,{title}", f"Buy,1,5000,{cell}")
        assert title in str(raised.value)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("side", ["Buy"]),
        ("side,EX,feed,exec_id,comment", ["B,N,cme,7,"]),
        ("maker_order_id,taker_order_id", ["7,8"]),
        ("action,side,order_id", ["A,B,7", "T,B,8"]),  # an order book's recording
        ("market data type,position", ["Bid,1", "Last,0"]),
    ],
)
def test_the_markets_trades_may_have_sides_and_orders(header, rows):
    found = chart(f"price,size,{header}", *(f"5000,3,{row}" for row in rows))
    assert (found.last_price, found.volume) == (5000, 3)
