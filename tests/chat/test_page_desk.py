"""The desk view and its notifications, in a real browser."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from aggregator.demo import chart as demo_chart
from aggregator.demo import market as demo
from aggregator.markets.hours import NEW_YORK, trading_day
from aggregator.modules import Account, Chart, Gex, Position, RoundTrip
from tests.chat.browsing import another_tab
from tests.chat.fake_engine import KEYS

HELD = Position(symbol="NQ", quantity=-1, avg_price=16_517, unrealized_pnl=-280)
FUNDED = Account(
    name="<b>MFFU</b>", currency="USD", balance=51_334, day_pnl=434, positions=(HELD,), orders=(),
    daily_loss_limit=1200, drawdown_floor=49_400, floor_at_least="gap",
)  # fmt: skip

# Headless Chromium shows none, so they are noted instead.
NOTE_THEM = """
self.told = [];
self.Notification = class {
  static permission = "granted";
  static requestPermission = async () => "granted";
  constructor(title, { body }) { told.push(`${title}: ${body}`); }
};
"""


@pytest.fixture
def no_keys(engine, monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(name)


@pytest.fixture
def desk(page, publish):
    publish(FUNDED, key="funded")
    page.get_by_role("button", name="Desk").press("Enter")
    expect(page.locator(".account")).to_have_count(1)
    return page


def test_it_follows_a_change_and_keeps_focus_selection_and_scroll(desk, publish):
    desk.set_viewport_size({"width": 360, "height": 480})
    funded = desk.locator(".real .account")
    expect(funded).to_contain_text(re.compile(r"<b>MFFU</b>.*\+434\.00.*No stop.*at most 1,654"))
    desk.locator(".position button").focus()
    funded.locator("h3").evaluate("name => getSelection().selectAllChildren(name)")
    desk.locator("#desk").evaluate("desk => { desk.scrollTop = 60 }")

    publish(replace(FUNDED, day_pnl=-90), key="funded")
    publish(Account(name="Sim", day_pnl=5, simulated=True), key="a")
    expect(funded).to_contain_text("−90.00")
    expect(desk.locator(".practice .account")).to_contain_text("Positions unknown")
    expect(desk.locator(".position button")).to_be_focused()
    assert desk.evaluate("String(getSelection())") == "<b>MFFU</b>"
    assert desk.evaluate("[desk.scrollTop, desk.scrollWidth - desk.clientWidth]") == [60, 0]

    publish(replace(FUNDED, orders=None), key="funded")
    expect(funded).to_contain_text("Stop unknown")
    expect(desk.locator("#desk")).not_to_contain_text(re.compile("no stop", re.IGNORECASE))


def test_what_is_not_fresh_looks_it_and_the_strip_names_it(desk, served, publish):
    old = datetime.now(UTC) - timedelta(hours=2)
    publish(Chart(symbol="ESZ6", last_price=5000), as_of=old)
    expect(desk.locator("#session .stamp")).to_have_text("stale2 hr")
    expect(desk.locator("#session .doubted")).to_be_visible()
    expect(desk.locator("#strip")).to_contain_text("Chart stale · ESZ6")
    publish(Gex(symbol="NDX"), as_of=old)
    expect(desk.locator("#strip")).to_contain_text("stale · NDX")
    with served.publisher() as bus:
        bus.report_problem(Account, "the file is missing", key="TPT")
        expect(desk.locator("#strip")).to_contain_text("Account source failing · TPT")
        expect(desk.locator("#accounts")).to_contain_text("TPT · source failing · the file is")

    for lose in (lambda route: route.abort(), lambda route: None):  # it is gone, or it hangs
        expect(desk.locator(".account .stamp")).to_contain_text("fresh")
        desk.route("**/api/**", lose)
        expect(desk.locator("#desk-lost")).to_contain_text("Not live. These figures are from")
        expect(desk.locator("#desk.lost .account .stamp")).to_contain_text("not live")
        expect(desk.locator("#desk .stamp.fresh")).to_have_count(0)
        desk.unroute("**/api/**")
        expect(desk.locator("#desk-lost")).to_be_hidden()
    served.process.kill()
    expect(desk.locator("#desk.lost .account .stamp")).to_contain_text("not live")


def test_without_an_engine_a_warning_or_a_trade_drafts_a_question(no_keys, desk, publish, tmp_path):
    now = datetime.now(UTC)
    closed = now - timedelta(seconds=10)
    opened, symbol = closed - timedelta(minutes=10), demo_chart.symbol(now)
    trade = RoundTrip(
        symbol=symbol, quantity=2, opened_at=opened, closed_at=closed, pnl=-41,
        entry_price=demo_chart.price(opened), exit_price=demo_chart.price(closed),
    )  # fmt: skip
    publish(demo_chart.bars(now))
    publish(demo_chart.chart(now))
    publish(replace(demo.account(now), trading_day=trading_day(now), trades=(trade,)), key="sim")
    (tmp_path / "settings.json").unlink()
    desk.reload()
    expect(desk.locator("#no-engine")).to_be_visible()
    question = desk.locator("#question")

    desk.get_by_role("button", name="Ask: A position has no stop.").press("Enter")
    expect(question).to_be_focused()
    expect(question).to_have_value(re.compile("Explain this warning.*Short 1 NQ has no stop"))

    entered = f"{opened.astimezone(NEW_YORK):%Y-%m-%d %H:%M:%S}"
    about_trade = re.compile(f"^Review my trade in SIM101: Long 2 {symbol}, {entered} ")
    question.clear()
    desk.locator("#review select").select_option("SIM101")
    expect(desk.locator("#review tbody tr")).to_contain_text("−41.00")
    desk.locator("#review tbody button").press("Enter")
    expect(question).to_have_value(about_trade)
    question.clear()
    desk.locator("#session .trade .fill").first.click()
    expect(question).to_have_value(about_trade)
    expect(desk.locator("#session .order")).to_have_count(3)  # and none of the funded account's

    desk.locator("#session .drawing").focus()
    desk.keyboard.press("End")
    expect(desk.locator("#session output")).to_contain_text("C 5,3")
    desk.get_by_role("button", name="The day before").press("Enter")
    expect(desk.locator("#review")).to_contain_text("no journal is kept")
    expect(desk.get_by_role("button", name="The day before")).to_be_focused()


def test_there_is_no_all_clear_while_a_room_is_unknown(desk, publish):
    publish(replace(FUNDED, positions=()), key="funded")
    expect(desk.locator("#attention-items")).to_contain_text("Nothing is flagged.")
    publish(replace(FUNDED, positions=None), key="funded")
    expect(desk.locator("#attention-items")).to_contain_text("Nothing is flagged, but")


def test_what_is_unknown_is_never_a_word_of_javascript(desk, publish):
    now, faults = datetime.now(UTC), []
    desk.on("pageerror", lambda fault: faults.append(fault))
    winner = RoundTrip(symbol="ES", quantity=1, closed_at=now, pnl=50)
    bare = Position(symbol="XYZ", quantity=1)
    publish(Chart(symbol="ES"))
    for name, fields, review in [
        ("counted", {"day_pnl": -300, "day_trades": 5}, r"Trades 5"),
        ("uncounted", {"day_pnl": -200}, r"Trades unknown"),
        ("unpaid", {"day_trades": 3}, r"Day P&L unknown"),
        ("won", {"trades": [winner]}, r"Won / lost 1 / 0"),
        ("lost", {"trades": [replace(winner, pnl=-50)], "positions": [bare]}, r"lost 0 / 1"),
    ]:
        limits = {"daily_loss_limit": 1000, "drawdown_trails": "daily"}
        publish(Account(name=name, trading_day=trading_day(now), **limits, **fields), key=name)
        desk.locator("#review select").select_option(name)
        expect(desk.locator("#review")).to_contain_text(review)
        assert not re.findall("undefined|NaN|null|Invalid", desk.locator("#desk").inner_html())
    assert faults == []


def test_items_are_counted_while_the_view_is_closed_and_red_ones_come_first(desk, served, publish):
    publish(replace(FUNDED, day_pnl=-700, max_contracts=0.5), key="funded")
    items = desk.locator("#attention li")
    expect(items).to_contain_text(["A limit is near", "no stop", "size limit"])
    assert items.evaluate_all("all => all.map(it => it.className)") == ["grave", "grave", ""]
    expect(desk.locator(".column-heads")).to_contain_text("Open P&L")
    expect(desk.locator("#accounts")).to_contain_text("at most: it was not watched all the time")
    desk.get_by_role("button", name="Desk").click()
    expect(desk).to_have_title("(3) Snapshot chat", timeout=30_000)
    expect(desk.locator("#show-desk #begun")).to_have_text("3")
    publish(replace(FUNDED, positions=()), key="funded")
    expect(desk).to_have_title("Snapshot chat")
    expect(desk.locator("#begun")).to_be_hidden()
    publish(replace(FUNDED, max_contracts=0.5), key="funded")
    expect(desk).to_have_title("(2) Snapshot chat", timeout=30_000)
    served.process.kill()
    expect(desk).to_have_title("(?) Snapshot chat", timeout=30_000)


def test_notifications_are_off_at_first_and_then_told_once_with_no_amount(desk, served, publish):
    def begun():
        with served.client() as client:
            return len(client.status().attention)

    def wait_until(condition):
        while not condition():
            assert datetime.now(UTC) < deadline
            desk.context.pages[0].wait_for_timeout(100)

    deadline = datetime.now(UTC) + timedelta(minutes=2)
    desk.context.add_init_script(NOTE_THEM)
    desk.reload()
    other, routes = another_tab(desk), []
    desk.context.on("request", lambda request: routes.append(request.url.split("/")[-1]))
    expect(desk.locator("#notifying")).to_contain_text("no substitute for a stop")
    wait_until(begun)
    expect(desk.get_by_label("Notify me")).not_to_be_checked()
    assert "attention" not in routes

    desk.get_by_label("Notify me").click()
    expect(other.get_by_label("Notify me")).to_be_checked()
    wait_until(lambda: desk.evaluate("told") + other.evaluate("told"))
    first, second = (desk, other) if desk.evaluate("told") else (other, desk)
    for tab in (desk, other):  # as in the background, where a timer may wait a minute
        tab.evaluate("() => { self.setTimeout = self.setInterval = () => {} }")
    publish(replace(FUNDED, max_contracts=0.5), key="funded")
    wait_until(lambda: len(first.evaluate("told")) == 2)
    assert first.evaluate("told") == [
        "Attention: A position has no stop.",
        "Attention: An account is over its size limit.",
    ]

    first.close()  # the other takes over, and repeats nothing
    publish(replace(FUNDED, max_contracts=0.5, day_pnl=-2000), key="funded")
    wait_until(lambda: second.evaluate("told"))
    assert set(second.evaluate("told")) == {"Attention: A loss limit or floor is reached."}


def test_the_review_names_its_zone_and_what_the_source_does_not_state(desk, publish):
    def with_mismatches(route):
        view = route.fetch().json()
        mismatches = {"unstated": {"count": 2, "pnl": 196.6}, "withdrawn": {"count": 1, "pnl": -5}}
        route.fulfill(json=view | {"review": view["review"] | mismatches})

    desk.route(re.compile(r"/api/desk(\?|$)"), with_mismatches)
    now = datetime.now(UTC)
    trades = [RoundTrip(symbol="ES", quantity=1, closed_at=now, pnl=50)]
    publish(replace(FUNDED, trading_day=trading_day(now), trades=trades), key="funded")
    review = desk.locator("#review")
    expect(review).to_contain_text(re.compile(r"last stated \+196\.60.*figure: 2.*worth −5\.00"))
    expect(review.locator("th").first).to_have_text(re.compile(r"\((E[SD]T|UTC)\)$"))
    desk.unroute_all(behavior="ignoreErrors")
