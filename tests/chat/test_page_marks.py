"""The figure check's verdicts in real Chromium."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from aggregator.modules import Account, Chart, Gex
from tests.chat.browsing import ask, finished

pytestmark = pytest.mark.usefixtures("desk")

GEX = Gex(symbol="SPX", spot=5321.4, call_wall=5400, put_wall=5250)


@pytest.fixture
def desk(page, publish):
    publish(GEX)
    hour_ago = datetime.now(UTC) - timedelta(hours=1)
    publish(Chart(symbol="ES", session_high=5347.75), as_of=hour_ago)


def explained(mark):
    mark.focus()
    return expect(mark.page.get_by_role("tooltip"))


def test_each_verdict_has_its_own_look_and_says_why(page, engine):
    engine.steps = [
        "Spot is 5,321.40. The put wall is currently 5,400. The ES session high is 5,347.75."
        " Support is at 5,250. My target is 5,777.25."
    ]
    ask(page)
    marks = finished(page).locator(".mark")
    expect(marks).to_have_text(["5,321.40", "5,400", "5,347.75", "5,250", "5,777.25"])
    reasons = [
        "Agrees with the dataSpot (SPX): 5,321.40",
        "The data says otherwisePut wall (SPX): 5,250.00",
        "In the data, but not liveSession high (ES): 5,347.75stale",
        "Not confirmed: only the number is in the dataPut wall (SPX): 5,250.00",
        "Not in the data",
    ]
    for mark, reason in zip(marks.all(), reasons, strict=True):
        explained(mark).to_have_text(reason)
    looks = marks.evaluate_all("all => all.map(it => getComputedStyle(it).textDecoration)")
    assert len(set(looks)) == 5

    page.reload()  # now from the store
    explained(finished(page).locator(".contradicted")).to_have_text(reasons[1])


def test_a_wrong_direction_is_told_the_right_one(page, engine):
    engine.steps = ["Spot is 71.40 below the put wall."]
    ask(page)
    wrong = finished(page).locator(".contradicted")
    explained(wrong).to_contain_text("The price is above this level")


def test_a_drawing_gets_the_verdicts_of_text(page, engine):
    named = {"ES session high": 5347.75, "Put wall": 5400, "Spot": 5321.4}
    levels = [{"label": label, "price": price} for label, price in named.items()]
    engine.steps = [f"```senz-viz\n{json.dumps({'type': 'levels', 'levels': levels})}\n```"]
    ask(page)
    drawing = finished(page).locator("figure")
    expect(drawing.locator("svg .matched:not(.old)")).to_have_text("5,321.4")
    explained(drawing.locator("svg .old")).to_contain_text("5,347.75stale")
    explained(drawing.locator("svg .contradicted")).to_contain_text("Put wall (SPX): 5,250.00")
    expect(drawing.locator("small")).to_have_text(
        [
            "Not what the data says: Put wall 5,400",
            "In the data, but not live: ES session high 5,347.75",
        ]
    )


def test_simulated_data_is_called_so_in_the_strip_and_in_its_marks(page, engine, publish):
    publish(Chart(symbol="ES", last_price=5331.25, simulated=True))
    chips = page.locator("#strip li")
    expect(chips.filter(has_text="simulated")).to_have_text("Chart fresh (simulated)")
    engine.steps = ["ES is at 5,331.25. SPX's call wall is 5,400."]
    ask(page)
    marks = finished(page).locator(".matched")
    explained(marks.first).to_contain_text("simulated")
    explained(marks.last).not_to_contain_text("simulated")
    expect(marks.first).to_have_css("text-decoration-style", "dashed")
    expect(marks.last).to_have_css("text-decoration-style", "solid")
    publish(Chart(symbol="NQ", last_price=18_000), key="NQ")
    expect(chips.filter(has_text="simulated")).to_have_text("Chart fresh · ES (simulated)")


def test_a_failing_source_turns_only_its_own_topic_amber(page, engine, served):
    with served.publisher() as bus:
        bus.publish(Account(name="SIM", day_pnl=-412.5))
        bus.report_problem(Account, "The export has a bad row.")
        expect(page.locator("#strip")).to_contain_text("source failing")
        engine.steps = ["Spot is 5,321.40, and your day P&L is -$412.50."]
        ask(page)
        answer = finished(page)
    expect(answer.locator(".matched:not(.old)")).to_have_text("5,321.40")
    explained(answer.locator(".old")).to_contain_text("source failing")
