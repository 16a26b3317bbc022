"""The set-up view, in a browser, on a running `start`."""

import json
import socket
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from aggregator.chat import web
from aggregator.chat.web.launch_codes import with_code
from aggregator.desk import indicator
from aggregator.desk.set_up import accounts
from aggregator.desk.set_up.kinds import kinds
from tests import key_stores
from tests.chat import conftest as chat
from tests.chat.browsing import ask, finished
from tests.connectors.test_ninjatrader import Run, account, now
from tests.connectors.topstepx_server import KEY, USER, Gateway
from tests.desk.test_set_up import A_STORE, FILLS, saved
from tests.support import PATIENCE_S, eventually

browser, tab, engine = chat.browser, chat.tab, chat.engine


@pytest.fixture(autouse=True)
def own_folders(new_desk, tmp_path):
    """Or the page would list this machine's downloads, and read its NinjaTrader."""
    for name in ("XDG_DOWNLOAD_DIR", "XDG_DESKTOP_DIR", "LOCALAPPDATA"):
        new_desk.env[name] = str(tmp_path)
    for name in ("DOWNLOADS", "DESKTOP"):
        new_desk.env[f"WIN_PD_OVERRIDE_{name}"] = str(tmp_path)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def opened(tab, desk, settings=None, **options):
    if settings:
        desk.file.write_text(settings, "utf-8")
    tab.goto(with_code(desk.start(**options).url))
    if settings:
        tab.locator("#show-set-up").click()
    expect(tab.locator("#step-sources")).to_be_visible()
    return tab.locator("#set-up")


def indicators_folder(desk):
    folder = desk.documents / "NinjaTrader 8" / "bin" / "Custom" / "Indicators"
    folder.mkdir(parents=True)
    return folder


@contextmanager
def ninjatrader(local, *names):
    """A chart that trades, with these accounts."""
    (folder := local / "snapshot-aggregator" / "ninjatrader").mkdir(parents=True, exist_ok=True)
    run, done = Run(folder), threading.Event()

    def write():
        while not done.wait(0.2):
            run.write(f"{now()};7600.25;12;1\n")
            run.beat(accounts=[account(it, cash=50_000, currency="UsDollar") for it in names])

    (thread := threading.Thread(target=write)).start()
    try:
        yield run
    finally:
        done.set()
        thread.join()


def test_from_nothing_to_an_answer_and_through_a_restart(tab, new_desk, engine, tmp_path):
    folder = indicators_folder(new_desk)
    (new_desk.documents / "Fills.csv").write_text(FILLS)
    view = opened(tab, new_desk)
    press(view, "NinjaTrader")
    press(view, "Put the indicator there")
    expect(view).to_contain_text("press F5")
    assert (folder / indicator.FILE_NAME).read_bytes() == indicator.source()

    with ninjatrader(tmp_path, "LIVE-2"):
        expect(view).to_contain_text("NinjaTrader's data is arriving.")
        press(view, "A file or address")
        press(view, "Fills or trades")
        view.get_by_role("button", name="Fills.csv").click()
        press(view, "Save")
        zone = view.get_by_label("Time zone")
        expect(zone).to_be_focused()
        expect(zone).to_have_value("")
        expect(view.get_by_label("Order of dates")).to_be_hidden()
        expect(view.locator("#trial .cause")).to_contain_text("as in America/Chicago")
        assert len(saved(new_desk)["feed"]) == 1
        zone.select_option("America/Chicago")
        press(view, "Continue")

        press(view, "Set limits: APEX-1")
        expect(view.get_by_label("Drawdown allowed")).to_be_hidden()
        view.get_by_label("Daily loss limit").fill("$1,250")
        view.get_by_label("Drawdown floor").fill("48100")
        view.get_by_label("Drawdown rule").select_option("intraday")
        view.get_by_label("Drawdown allowed").fill("2000")
        press(view, "Save, then the next account")
        press(view, "Same rule as APEX-1")
        expect(view.get_by_label("Drawdown allowed")).to_have_value("2000")
        expect(view.get_by_label("Drawdown floor")).to_be_focused()
        expect(view.get_by_label("Drawdown floor")).to_have_value("")
        tab.keyboard.type("48700\n")
        press(view, "Write your plan (optional)")
        view.get_by_label("Your plan").fill("No trades after <b>noon</b>")
        press(view, "Save")

        press(view.locator("#step-model"), "Choose a model")
        tab.locator("[name=engine]").select_option("ollama")
        tab.locator("[name=base_url]").fill(engine.url)
        press(tab.locator("#picker"), "Save")
        expect(view.locator("h3.done")).to_have_count(3)
        wanted = ("1,250.00", "48,700.00", "7,600.25", "APEX-1", "No trades after")
        for count in (1, 2):
            eventually(lambda: all(it in new_desk.snapshot().markdown for it in wanted))
            press(view, "Ask a question")
            ask(tab, "How much room is left?")
            finished(tab)
            assert len(engine.asked) == count
            assert all(it in json.dumps(engine.asked[-1]) for it in wanted)
            if count == 1:
                tab.evaluate("sessionStorage.removeItem('thread')")
                tab.goto(new_desk.restart().url)
                press(tab, "Set up")
                expect(view.locator("h3.done")).to_have_count(3)
                expect(view).to_contain_text("Drawdown floor: 48700")


def test_a_failing_file_is_saved_only_knowingly_and_its_name_stays_text(tab, new_desk):
    view = opened(tab, new_desk)
    press(view, "A file or address")
    press(view, "News")
    press(view, "Save")
    expect(view).to_contain_text("Fill this in.")
    view.get_by_label("File or address").fill("&lt;b&gt; {name}.xml")
    press(view, "Save")
    expect(view).to_contain_text("The test found a problem.")
    assert "feed" not in saved(new_desk)
    press(view, "Save anyway")
    expect(view.locator("#step-sources")).to_contain_text("News · &lt;b&gt; {name}.xml")
    expect(view.locator(".topics .failing .cause")).to_be_visible()

    remove = view.get_by_role("button", name="Remove")
    tab.once("dialog", lambda it: it.dismiss())
    remove.click()
    with tab.expect_response("**/overview"):
        expect(remove).to_be_focused()
    assert saved(new_desk)["feed"]
    tab.once("dialog", lambda it: it.accept())
    remove.click()
    expect(remove).to_have_count(0)
    assert "feed" not in saved(new_desk)


def test_a_stopped_test_hangs_up_and_keeps_the_form(tab, new_desk):
    view = opened(tab, new_desk)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(PATIENCE_S)
        address = f"http://127.0.0.1:{silent.getsockname()[1]}/news"
        press(view, "A file or address")
        press(view, "News")
        view.get_by_label("File or address").fill(address)
        press(view, "Save")
        with silent.accept()[0] as connection:
            connection.settimeout(PATIENCE_S)
            assert connection.recv(10_000)
            press(view, "Stop the test")
            with suppress(ConnectionResetError):  # Windows' way to hang up
                assert not connection.recv(10_000)
    expect(view.get_by_label("File or address")).to_have_value(address)
    expect(view.get_by_role("button", name="Save")).to_be_focused()
    assert "feed" not in saved(new_desk)


def test_keys_are_tested_and_stored_and_never_come_back(tab, new_desk):
    view = opened(tab, new_desk, env=A_STORE | {"TOPSTEPX_USERNAME": USER})
    with Gateway() as gateway:
        gateway.account(name="50KTC-1")
        press(view, "TopstepX")
        expect(view).to_contain_text("From the variable TOPSTEPX_USERNAME.")
        view.get_by_text("More settings").click()
        view.get_by_label("Server address").fill(gateway.address)
        press(view, "Save")
        key = view.get_by_label("API key")
        expect(key).to_be_focused()
        expect(key).to_have_attribute("type", "password")
        key.fill(KEY)
        press(view, "Test")
        expect(view.locator(".told pre")).to_contain_text("50KTC-1")
        assert key_stores.stored_keys() == []
        press(view, "Save")
        expect(view).to_contain_text("data arriving")
        press(view, "Change: TopstepX")
        expect(view).to_contain_text("Stored.")
        expect(key).to_have_value("")
    assert KEY not in tab.content() + new_desk.file.read_text()


def test_without_a_store_it_names_the_variable(tab, new_desk):
    view = opened(tab, new_desk)
    press(view, "Databento")
    expect(view).to_contain_text("no store for keys. Set the variable DATABENTO_API_KEY")
    expect(view.get_by_label("API key")).to_be_hidden()


def test_a_stopped_desk_is_not_shown_as_running(tab, new_desk):
    view = opened(tab, new_desk, '[[feed]]\ntype = "ninjatrader"\n')
    expect(view.locator(".topics")).to_contain_text("waiting for NinjaTrader")
    new_desk.stop()
    expect(view).to_contain_text("To start it: aggregator start")
    expect(view.locator(".topics")).to_be_hidden()


def test_a_change_by_hand_and_what_was_typed_are_both_kept(tab, new_desk):
    text = '[[feed]]\ntype = "ninjatrader"\n[accounts.A]\nflat_by = "4:10 PM"\n'
    view = opened(tab, new_desk, text)

    def save_after(old, new):
        new_desk.file.write_text(new_desk.file.read_text().replace(old, new))
        press(view, "Save")
        expect(view).to_contain_text("changed elsewhere")
        press(view, "Save")

    press(view, "Change: NinjaTrader")
    view.get_by_text("More settings").click()
    view.get_by_label("Bar length").fill("5m")
    save_after("[[feed]]", '[[feed]]\nsession = "rth"')
    press(view, "Change: A")
    view.get_by_label("Practice or real").select_option("Real")
    save_after("[accounts.A]", "[accounts.A]\nmax_contracts = 3")
    press(view, "Write your plan (optional)")
    view.get_by_label("Your plan").fill("Mine")
    (plan := new_desk.folder / "Plan.md").write_text("Theirs")
    press(view, "Save")
    expect(view.locator(".theirs")).to_have_text("Theirs")
    press(view, "Save")
    expect(view).to_contain_text("Change your plan")
    assert plan.read_text() == "Mine\n"
    content = saved(new_desk)
    assert content["feed"][0] == {"type": "ninjatrader", "session": "rth", "timeframe": "5m"}
    assert content["accounts"]["A"] == {
        "flat_by": "4:10 PM",
        "max_contracts": 3,
        "simulated": False,
    }

    new_desk.file.write_text('tz = "Asia/Tokyo"\n' + text)
    expect(view).to_contain_text("apply at the next start: tz")
    new_desk.file.write_text("misspelt = 1\n" + text)
    expect(view).to_contain_text("unknown setting `misspelt`")
    new_desk.file.write_text("[[feed")
    expect(view).to_contain_text("not valid TOML")
    expect(view.locator(".topics")).to_be_hidden()


def test_an_old_indicator_is_told_of_outside_set_up(tab, new_desk):
    (file := indicators_folder(new_desk) / indicator.FILE_NAME).write_text("// old")
    new_desk.file.write_text('[[feed]]\ntype = "ninjatrader"\n')
    tab.goto(new_desk.start().url)
    alert = tab.locator("#set-up-alert")
    expect(alert).to_contain_text("out of date")
    expect(tab.locator("#set-up")).to_be_hidden()
    press(alert, "Set up")
    press(tab, "Update the indicator")
    expect(alert).to_be_hidden()
    assert file.read_bytes() == indicator.source()


def test_ninjatrader_is_awaited_then_asked_for_and_a_mistyped_floor_is_questioned(
    tab, new_desk, tmp_path
):
    (indicators_folder(new_desk) / indicator.FILE_NAME).write_bytes(indicator.source())
    view = opened(tab, new_desk, '[[feed]]\ntype = "ninjatrader"\n')
    eventually(lambda: new_desk.snapshot().problems)
    with tab.expect_response(lambda it: it.url.endswith("overview") and "MISSING" in it.text()):
        pass
    with tab.expect_response("**/overview"):  # so the one before it is on show
        pass
    expect(view.locator(".topics")).to_have_text("waiting for NinjaTrader")

    with ninjatrader(tmp_path, "LIVE-1", "LIVE-2") as run:
        expect(view.locator(".topics")).to_contain_text("Account LIVE-1 data arriving")
        press(view, "Set limits: LIVE-1")
        view.get_by_label("Drawdown rule").select_option("intraday")
        view.get_by_label("Drawdown allowed").fill("2000")
        view.get_by_label("Drawdown floor").fill("4850")
        press(view, "Save")
        expect(view).to_contain_text("4,850.00 is further below the balance of 50,000.00")
        assert "accounts" not in saved(new_desk)
        view.get_by_label("Drawdown floor").fill("50100")
        expect(view.get_by_role("button", name="Save anyway")).to_be_hidden()
        press(view, "Save")
        press(view, "Save anyway")
        expect(view.locator("#step-limits h3")).to_contain_text("done")
        assert saved(new_desk)["accounts"]["LIVE-1"]["drawdown_floor"] == 50_100
        expect(view.locator("#step-limits li", has_text="no limits yet")).to_contain_text("LIVE-2")
    run.status(type="closed", at=now())
    expect(view.locator(".indicator")).to_contain_text("Start NinjaTrader")
    expect(view).not_to_contain_text("F5")


def test_each_account_of_one_file_gets_its_own_opening_balance(tab, new_desk, tmp_path):
    second = FILLS.partition("\n")[2].replace("APEX-1", "APEX-2")
    (file := tmp_path / "Fills.csv").write_text(FILLS + second)
    view = opened(tab, new_desk)
    for name, balance in (("APEX-1", "50000"), ("APEX-2", "25000")):
        press(view, "A file or address")
        press(view, "Fills or trades")
        view.get_by_label("File or address").fill(str(file))
        view.get_by_text("More settings").click()
        view.get_by_label("Time zone").select_option("America/Chicago")
        view.get_by_label("Opening balance").fill(balance)
        view.get_by_label("Day of that balance").fill("2026-03-13")
        press(view, "Save")
        expect(view.locator("#trial .cause")).to_contain_text("it is with “Account”.")
        view.get_by_label("Account", exact=True).fill(name)
        press(view, "Continue")
        expect(view.locator("#step-limits")).to_contain_text(name)
    held = new_desk.snapshot()
    assert {it.state.name: it.state.balance for it in held.topics.values()} == {
        "APEX-1": 50_100,
        "APEX-2": 25_100,
    }
    assert not held.problems


def test_without_ninjatraders_folder_the_indicator_is_a_download(tab, new_desk):
    view = opened(tab, new_desk)
    press(view, "NinjaTrader")
    expect(view).to_contain_text("folder was not found")
    with tab.expect_download() as download:
        press(view, "Download the indicator")
    assert download.value.suggested_filename == indicator.FILE_NAME
    assert download.value.path().read_bytes() == indicator.source()


def test_the_demo_opens_in_a_tab_of_its_own_with_no_set_up(tab, new_desk):
    view = opened(tab, new_desk)
    with tab.context.expect_page() as demo:
        press(view, "Try the demo")
    expect(demo.value.locator("#simulated")).to_be_visible()
    expect(demo.value.locator("#show-set-up")).to_be_hidden()
    expect(view.get_by_role("link")).to_be_visible()


def test_an_unknown_vendor_needs_no_page_code(tab, new_desk):
    field = {"name": "region", "label": "<i>Region", "help": "Where it is", "control": "choice"}
    field |= {"choices": ["eu", "us"], "default": "", "is_required": True, "is_asked": True}
    kind = {"id": "type:new", "name": "new", "title": "Newco", "is_file": False, "problem": None}
    kind |= {"fields": [field], "secrets": [], "optional_secrets": []}
    tab.route("**/forms", lambda it: it.fulfill(json={"kinds": [kind], "account": []}))
    blank = {"values": {}, "keys": {}, "has_store": True}
    tab.route("**/source?kind=*", lambda it: it.fulfill(json=blank))
    view = opened(tab, new_desk)
    press(view, "Newco")
    expect(view.get_by_label("<i>Region")).to_have_accessible_description("Where it is")
    view.get_by_label("<i>Region").select_option("us")
    with tab.expect_request(lambda it: it.method == "PUT") as sent:
        press(view, "Save")
    assert sent.value.post_data_json["values"] == {"region": "us"}


def test_every_setting_of_ours_has_words():
    file = Path(web.__file__).with_name("page") / "set-up.json"
    words = json.loads(file.read_bytes())["en"]
    forms = {it.name: it.form for it in kinds().values() if it.form} | {"limits": accounts.FORM}
    for kind, form in forms.items():
        for name, field in form.fields.items():
            assert {f"label {name}", f"label {kind}.{name}"} & words.keys()
            assert {f"choice {name} {it}" for it in field.choices} <= words.keys()
    for kind in kinds().values():
        assert {f"label {it}" for it in kind.view()["secrets"]} <= words.keys()


def test_wrong_tables_are_mended_on_the_page_of_a_desk_that_started_with_them(tab, new_desk):
    (new_desk.folder / "gex.json").write_text('{"symbol": "SPX", "spot": 5321.4}')
    dialog = opened(
        tab,
        new_desk,
        '[[feed]]\ntype = "nope"\n[[feed]]\nmodule = "gex"\nsource = "gex.json"\nspott = 1\n'
        '[accounts.A]\ndaily_loss_limit = "500"\ndrawdwn = 1\n',
    )
    sources, limits = dialog.locator("#step-sources"), dialog.locator("#step-limits")
    expect(tab.locator("#set-up-why")).to_contain_text("not in use")
    expect(sources.get_by_text("not running")).to_have_count(2)
    expect(sources).to_contain_text("unknown setting `spott`")
    expect(limits).to_contain_text("limits not applied")
    for step in (sources, limits):
        step.get_by_role("button", name="Change").click()
        press(dialog, "Save")
        expect(step).to_be_visible()
    expect(sources.locator(".fresh")).to_have_count(1)
    tab.once("dialog", lambda it: it.accept())
    sources.get_by_role("button", name="Remove").first.click()
    expect(tab.locator("#set-up-alert")).to_be_hidden()
    assert saved(new_desk) == {
        "feed": [{"module": "gex", "source": "gex.json"}],
        "accounts": {"A": {"daily_loss_limit": 500}},
    }
    eventually(lambda: "desk's settings" not in new_desk.snapshot().markdown)


def test_a_locked_store_is_not_taken_for_a_missing_key(tab, new_desk):
    locked = {"PYTHON_KEYRING_BACKEND": f"tests.{key_stores.LOCKED}"}
    table = '[[feed]]\ntype = "topstepx"\naddress = "http://127.0.0.1:1"\n'
    dialog = opened(tab, new_desk, table, env=locked)
    dialog.get_by_role("button", name="Change").click()
    expect(dialog.locator("form").get_by_text("store for keys is locked")).to_have_count(2)
    press(dialog, "Save")
    expect(dialog.locator("form [role=alert]").last).to_contain_text("store for keys is locked")
    press(dialog, "Cancel")
    press(dialog.locator("#step-model"), "Choose a model")
    tab.locator("[name=engine]").select_option("anthropic")
    expect(tab.locator("#key-state")).to_contain_text("store for keys is locked")
