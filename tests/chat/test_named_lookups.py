"""Drawings that name a lookup: which call is meant, its numbers, and the forms without a page."""

import json
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from msgspec import Raw, structs

from aggregator.chat.named_lookups import all_drawn, drawn
from aggregator.chat.plots import plot_of
from aggregator.chat.settings import ChatSettings, save_settings
from aggregator.chat.threads import Call, Reply
from aggregator.chat.web.answers import answer_tree
from aggregator.demo import chart, market
from aggregator.demo.strikes import strikes
from aggregator.errors import AggregatorError
from aggregator.prompt import Texts
from aggregator.prompt.drawing import decode_drawing, with_places
from tests.chat.fake_protocols import Calls
from tests.chat.test_answers import CONTEXT, fenced, found
from tests.journal.desk import Desk

AT = datetime(2026, 3, 2, 15, 16, tzinfo=UTC)  # 10:16 in New York


def demo_states(at):
    gex = market.gex(at)
    return {
        "bars": chart.bars(at),
        "chart": market.SIMULATED["chart"](at),
        "strikes": strikes(gex, at),
        "gex": gex,
    }


@pytest.fixture
def rig(tmp_path):
    with Desk(tmp_path / "journal", AT) as rig:
        for topic, state in demo_states(AT).items():
            rig.send(topic, state, as_of=AT, source="demo")
        yield rig


def called(rig, name, **arguments):
    try:
        result = rig.lookup(name, **arguments)
    except AggregatorError as error:
        return Call(name, arguments, error=str(error))
    return Call(name, arguments, result, plot=plot_of(result))


def meant(calls, **drawing):
    """The index of the call that is drawn, or the problem."""
    it = drawn(decode_drawing(json.dumps(drawing)), calls)
    return it.problem or [call.plot for call in calls].index(it.plot)


def test_candles_are_the_published_minutes_and_say_what_they_are(rig):
    plot = called(rig, "bars", start="09:30", end="09:45", timeframe="1m").plot
    opens = AT.replace(hour=14, minute=30).timestamp()
    rows = [it for it in chart.bars(AT).sessions[-1].rows if opens <= it.start < opens + 900]
    assert plot.candles == tuple(
        (f"09:{30 + n}", it.open, it.high, it.low, it.close) for n, it in enumerate(rows)
    )
    assert len(rows) == 15
    assert (plot.symbol, plot.timeframe, plot.places) == ("ESH6", "1m", 2)
    assert (plot.range, plot.as_of) == ("2026-03-02 09:30 – 09:45 EST", "2026-03-02 10:16:00 EST")
    assert (plot.condition, plot.simulated, plot.missing) == ("fresh", True, ())


def test_a_plot_says_what_is_missing_and_what_is_not_fresh(rig):
    rig.at += timedelta(minutes=20)
    plot = called(rig, "bars", start="10:00").plot
    assert plot.condition != "fresh"
    assert plot.range == "2026-03-02 10:00 – 10:16 EST"
    assert plot.missing == ("2026-03-02 10:16 – 10:36 EST",)


def test_gamma_is_that_of_the_expiry_asked_for(rig):
    table = strikes(market.gex(AT), AT)
    for arguments, gamma, expiry in (
        ({}, table.gamma, None),
        ({"expiry": "today"}, table.expiries[0].gamma, AT.date()),
    ):
        plot = called(rig, "strikes", **arguments).plot
        assert [row[:2] for row in plot.strikes] == [(it.strike, it.net_gex) for it in gamma.rows]
        assert (plot.symbol, plot.expiry, plot.spot) == ("SPX", expiry, table.spot)


@pytest.mark.parametrize(
    ("drawing", "outcome"),
    [
        ({"name": "bars"}, 0),
        ({"name": "bars", "arguments": {"symbol": "es", "end": None, "start": ""}}, 0),
        ({"name": "bars", "arguments": {"start": "09:30", "end": "10:00"}}, 1),
        ({"name": "functions.Bars", "args": {"End": " 10:00", "start": "9:30"}}, 1),
        ({"name": "bars", "arguments": '{"end": "10:00"}'}, 1),
        ({"name": "bars", "end": "09:45", "description": "The open"}, 2),
        ({"type": "candles", "lookup": "bars", "arguments": {"end": "09:45"}}, 2),
        (
            {
                "type": "candles",
                "name": "bars",
                "arguments": {"end": "09:45", "timeframe": "1 min"},
            },
            2,
        ),
        ({"type": "profile", "lookup": {"name": "strikes", "expiry": "2026-03-02"}}, 4),
        ({"name": "strikes"}, 4),
        ({"name": "bars", "arguments": {"start": "09:30"}}, "ambiguous"),
        ({"name": "bars", "arguments": {"symbol": "CL"}}, "failed"),
        ({"name": "bars", "arguments": {"symbol": "NQ"}}, "not_called"),
        ({"name": "bars", "arguments": {"start": "09:31"}}, "not_called"),
        ({"name": "bars", "arguments": {"timeframe": "1h"}}, "not_called"),
        ({"name": "strikes", "arguments": {"expiry": "all"}}, "not_called"),
        ({"name": "trades"}, "not_called"),
        ({"name": "snapshot"}, "empty"),
    ],
)
def test_a_call_is_matched_forgivingly_but_never_guessed(rig, drawing, outcome):
    calls = [
        called(rig, "bars"),
        called(rig, "bars", start="09:30", end="10:00"),
        called(rig, "bars", start="09:30", end="09:45"),
        called(rig, "bars", symbol="CL"),
        called(rig, "strikes", expiry="today"),
        called(rig, "snapshot"),
    ]
    assert meant(calls, **{"type": "lookup", **drawing}) == outcome


def test_a_failed_call_is_not_replaced_by_a_narrower_one_unless_none_is_named(rig):
    calls = [
        Call("bars", {}, error="Several charts could be meant."),
        Call("bars", {"symbol": "ES"}, error="There is no room for this result."),
        called(rig, "bars", symbol="ES", start="10:00"),
    ]
    assert meant(calls, lookup="bars") == 2
    assert meant(calls, lookup="bars", symbol="ES") == "failed"


def test_a_stored_plot_outlasts_the_shape_of_its_lookups_data(rig):
    call = called(rig, "bars")
    changed = structs.replace(call.result, data=Raw(b'{"rows": []}'))
    assert plot_of(changed) is None
    reply = Reply(text=fenced(lookup="bars"), lookups=(structs.replace(call, result=changed),))
    (it,) = all_drawn(msgspec.json.decode(msgspec.json.encode(reply), type=Reply))
    assert it.plot == call.plot


def test_a_call_may_still_come_while_the_answer_is_written():
    answer = fenced(lookup="bars")
    assert not found(answer_tree(answer, None), "unplotted")
    (node,) = found(answer_tree(answer, CONTEXT), "unplotted")
    assert node.data["problem"] == "not_called"


@pytest.mark.parametrize(
    ("number", "places"),
    [("6842", 0), ("6842.0", 1), ("6842.50", 2), ("1.8e9", 0), ("1." + "0" * 400, 20)],
)
def test_places_are_those_that_were_written(number, places):
    block = f'{{"lookup": "bars", "levels": [{{"price": {number} , "kind": "poc"}}]}}'
    (level,) = with_places(decode_drawing(block), block)["levels"]
    assert level["places"] == {"price": places}


def test_the_terminal_and_the_export_say_what_is_drawn(served, engine, publish, tmp_path):
    for state in demo_states(datetime.now(UTC)).values():
        publish(state)
    save_settings(tmp_path, ChatSettings(engine="ollama", base_url=engine.url))
    answer = fenced(lookup="strikes") + fenced(lookup="bars", start="\x1b[2J09:30")
    engine.tools, engine.replies = True, [[Calls(("strikes", "{}"))], [answer]]
    flags = ("--data-dir", tmp_path)
    told = served.run("ask", "Gamma?", "--thread", "t", *flags).stderr
    assert "[The chat page draws SPX gamma by strike, all expiries; data of 20" in told
    assert ", fresh, SIMULATED]" in told
    assert "did not make this lookup in this answer: bars start=[2J09:30]" in told
    assert Texts.load().drawing_lookups in engine.system()

    gamma, candles = json.loads(served.run("threads", "export", "t", *flags).stdout)[1]["drawings"]
    assert (len(gamma["plot"]["strikes"]) > 10, candles["problem"]) == (True, "not_called")

    served.run("ask", "Gamma?", "--no-tools", *flags)
    assert '"lookup"' not in engine.system()
