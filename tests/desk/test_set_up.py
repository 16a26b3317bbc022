"""The set-up page's routes, on a running `start`."""

import codecs
import subprocess
import tomllib

import httpx2
import pytest

from aggregator import Publisher
from aggregator.modules import Account
from tests import key_stores
from tests.connectors.topstepx_server import KEY, LOGIN, USER, Gateway
from tests.support import COMMAND, Process, eventually, run

FILLS = """Instrument,Action,Quantity,Price,Time,E/X,Position,Account
ES MAR26,Buy,1,5000,3/13/2026 9:00:00 AM,Entry,1 L,APEX-1
ES MAR26,Sell,1,5002,3/13/2026 9:05:00 AM,Exit,-,APEX-1
"""
KEYS = {"TOPSTEPX_USERNAME": USER, "TOPSTEPX_API_KEY": KEY}
A_STORE = {"PYTHON_KEYRING_BACKEND": "tests.key_stores.FolderStore"}


def call(desk, method, path, body=None):
    return desk.call(method, f"/api/set-up/{path}", body)


def refused(desk, method, path, body=None):
    before = desk.file.read_bytes()
    response = desk.request(method, f"/api/set-up/{path}", body)
    assert response.status_code == 400, response.text
    assert desk.file.read_bytes() == before
    return response.json()


def saved(desk):
    return tomllib.loads(desk.file.read_text("utf-8-sig"))


def topics_of_first_source(desk):
    return [it["topic"] for it in call(desk, "GET", "overview")["sources"][0]["topics"]]


def told(desk):
    return desk.snapshot().markdown


def test_an_export_its_zone_its_limits_and_a_plan_outlast_a_restart(desk, tmp_path):
    (file := tmp_path / "Fills é.csv").write_text(FILLS)
    form = {"kind": "module:account", "values": {"source": f'"{file}"'}}
    assert call(desk, "POST", "trial", form)["setting"] == "source_tz"
    form["values"]["source_tz"] = "America/Chicago"
    assert "APEX-1" in call(desk, "POST", "trial", form)["markdown"]
    assert "APEX-1" not in told(desk)

    source = call(desk, "PUT", "source", form)
    assert refused(desk, "PUT", "source", form)["kind"] == "already_there"
    (account,) = eventually(lambda: call(desk, "GET", "overview")["accounts"])
    limits = {"name": "APEX-1", "id": account["id"], "values": {"daily_loss_limit": "$1,250"}}
    call(desk, "PUT", "account", limits)
    call(desk, "PUT", "plan", call(desk, "GET", "plan") | {"text": "Stop after losses: 2"})
    for is_restarted in (False, True):
        if is_restarted:
            desk.restart()
        eventually(lambda: "1,250.00" in told(desk) and "> Stop after losses: 2" in told(desk))
        fills, plan = call(desk, "GET", "overview")["sources"]
        assert (fills["id"], fills["summary"], plan["is_plan"]) == (source, "Fills é.csv", True)
        eventually(lambda: topics_of_first_source(desk) == ["account/APEX-1"])

    call(desk, "PUT", "plan", call(desk, "GET", "plan") | {"text": " "})
    call(desk, "DELETE", f"source?id={source}")
    eventually(lambda: not desk.snapshot().topics)
    assert [it["is_seen"] for it in call(desk, "GET", "overview")["accounts"]] == [False]


def test_what_was_changed_by_hand_is_kept(new_desk):
    text = '# mine\r\n[[feed]]\r\nmodule = "news"\r\nsource = "a.xml"  # wire\r\n[accounts.A]\r\n'
    new_desk.file.write_bytes(codecs.BOM_UTF8 + text.encode())
    desk = new_desk.start()
    shown, plan = call(desk, "GET", "overview"), call(desk, "GET", "plan")
    source, account = shown["sources"][0]["id"], shown["accounts"][0]["id"]

    by_hand = f'tz = "Europe/Berlin"\r\n{text}max_contracts = 3\r\n'
    desk.file.write_bytes(codecs.BOM_UTF8 + by_hand.encode())
    desk.file.with_name("Plan.md").write_text("By hand")
    limits = {"name": "A", "id": account, "values": {"max_contracts": ""}}
    assert refused(desk, "PUT", "account", limits)["kind"] == "changed_meanwhile"
    assert refused(desk, "PUT", "plan", plan | {"text": "x"})["kind"] == "changed_meanwhile"
    call(desk, "PUT", "source", {"id": source, "values": {"source": "b.xml"}})
    assert desk.file.read_bytes() == codecs.BOM_UTF8 + by_hand.replace("a.xml", "b.xml").encode()
    assert refused(desk, "DELETE", f"source?id={source}")["kind"] == "changed_meanwhile"
    assert call(desk, "GET", "overview")["needs_restart"] == ["tz"]

    desk.file.write_text("tz = Berlin")
    form = {"kind": "module:news", "values": {"source": "c.xml"}}
    assert "not valid TOML" in refused(desk, "PUT", "source", form)["error"]
    desk.file.write_text('[[feed]]\ntype = "nope"\n[[feed]]\nmodule = "news"\nsorce = 1')
    for broken in call(desk, "GET", "overview")["sources"]:
        assert broken["mistake"] and call(desk, "GET", "overview")["problem"]
        call(desk, "DELETE", f"source?id={broken['id']}")
    shown = call(desk, "GET", "overview")
    assert (shown["sources"], shown["problem"]) == ([], None)


def test_a_missing_settings_file_is_said_and_not_replaced(desk):
    desk.file.unlink()
    form = {"kind": "module:news", "values": {"source": "a.xml"}}
    for request in (("GET", "/api/set-up/overview"), ("PUT", "/api/set-up/source", form)):
        assert "is missing" in desk.request(*request).json()["error"]
    assert not desk.file.exists()
    assert "running desk's file is missing" in run("doctor").stdout


def test_a_reset_starts_the_same_floor_afresh(desk):
    def save(values, **more):
        listed = call(desk, "GET", "overview")["accounts"]
        call(desk, "PUT", "account", {"name": "A", "id": listed[0]["id"], "values": values, **more})

    def floor():
        return desk.snapshot().topics["account/A"].state.drawdown_floor

    with Publisher() as bus:

        def worth(balance):
            state = Account(name="A", balance=balance, positions=[])
            desk.snapshot(after=bus.publish(state, key="A"))

        worth(50_000)
        rule = {"drawdown_floor": "48000", "drawdown_trails": "intraday", "drawdown": "2000"}
        save(rule)
        eventually(lambda: floor() == 48_000)
        worth(51_500)
        worth(50_000)
        assert floor() == 49_500
        save(rule, is_reset=True)
        eventually(lambda: floor() == 48_000)


def test_fills_are_no_chart_and_a_folder_is_no_file(desk, tmp_path):
    (file := tmp_path / "Fills.csv").write_text(FILLS)
    for source, cause in ((file, "an account's own fills"), (tmp_path, "it is a folder")):
        form = {"kind": "module:chart", "values": {"source": str(source), "source_tz": "UTC"}}
        assert cause in call(desk, "POST", "trial", form)["problem"]


def test_bad_forms_change_nothing(desk):
    for kind, values, field in [
        ("module:os:system", {"source": "x"}, ""),
        ("type:subprocess", {}, ""),
        ("module:news", {}, "source"),
        ("module:news", {"source": "-"}, ""),
        ("module:news", {"source": "a\x00b"}, "source"),
        ("module:news", {"source": "x", "module": "chart"}, "module"),
        ("module:news", {"source": "x", "headers": "A: b"}, "headers"),
        ("module:news", {"source": "x", "source_tz": "Chicago"}, ""),
        ("module:news", {"source": "x" * 200_000}, ""),
        ("type:ib", {"address": "nowhere"}, ""),
        ("type:ib", {"client_id": "1.5"}, "client_id"),
    ]:
        for method, path in (("PUT", "source"), ("POST", "trial")):
            answer = refused(desk, method, path, {"kind": kind, "values": values})
            assert answer["fields"]["field"] == field, answer
    form = {"kind": "type:ninjatrader", "keys": {"PYTHONPATH": "x"}}
    assert "no such key" in refused(desk, "POST", "trial", form)["error"]
    plan = call(desk, "GET", "plan") | {"text": "a\n" * 61}
    assert refused(desk, "PUT", "plan", plan)["kind"] == "plan_too_long"
    desk.file.with_name("Plan.md").write_text("Wait.", "utf-16")
    assert "Save it as UTF-8" in refused(desk, "GET", "plan")["error"]


def test_an_addresss_token_and_headers_stay_off_the_page_and_with_their_server(new_desk):
    new_desk.file.write_text(
        '[[feed]]\nmodule = "news"\nheaders = {Authorization = "s3cret"}\nsource = '
        '["http://me:s3cret@127.0.0.1:1/s3cret", "http://127.0.0.1:1/b?t=s3cret"]'
    )
    desk = new_desk.start()
    shown = call(desk, "GET", "overview")
    form = call(desk, "GET", f"source?id={(source := shown['sources'][0]['id'])}")
    trial = call(desk, "POST", "trial", {"id": source, "values": form["values"]})
    assert "s3cret" not in repr([shown, form, trial])
    elsewhere = {"id": source, "values": {"source": "http://127.0.0.1:2/"}}
    assert refused(desk, "POST", "trial", elsewhere)["kind"] == "has_headers"
    second = form["values"]["source"].splitlines()[1]
    call(desk, "PUT", "source", {"id": source, "values": {"source": second}})
    (feed,) = saved(desk)["feed"]
    assert feed["source"] == "http://127.0.0.1:1/b?t=s3cret"
    assert feed["headers"] == {"Authorization": "s3cret"}


def test_a_key_is_stored_for_its_address_alone(new_desk):
    desk = new_desk.start(env=A_STORE)
    with Gateway() as gateway, Gateway() as other:
        gateway.account()
        form = {"kind": "type:topstepx", "values": {"address": gateway.address}}
        assert refused(desk, "PUT", "source", form)["kind"] == "needs_key"
        trial = call(desk, "POST", "trial", form | {"keys": KEYS})
        assert "50KTC-1" in trial["markdown"]
        assert not key_stores.stored_keys()

        source = call(desk, "PUT", "source", form | {"keys": KEYS})
        eventually(lambda: "50KTC-1" in told(desk))
        shown = call(desk, "GET", f"source?id={source}")
        assert shown["keys"] == dict.fromkeys(KEYS, "store")

        moved = {"id": source, "values": {"address": other.address}}
        assert call(desk, "POST", "trial", moved)["setting"] in KEYS
        assert refused(desk, "PUT", "source", moved)["kind"] == "needs_key"
        assert not other.times(LOGIN)
        files = [
            it.read_bytes() for it in desk.folder.rglob("*") if it.suffix in (".toml", ".json")
        ]
        assert KEY not in repr([trial, shown, files, desk.process.stderr])

        call(desk, "DELETE", f"source?id={source}")
        assert not key_stores.stored_keys()


def test_with_no_store_the_variable_is_named(desk):
    assert call(desk, "GET", "source?kind=type:topstepx")["has_store"] is False
    form = {"kind": "type:topstepx", "values": {"address": "http://127.0.0.1:1"}, "keys": KEYS}
    assert (
        "Set TOPSTEPX_USERNAME and TOPSTEPX_API_KEY"
        in refused(desk, "PUT", "source", form)["error"]
    )


def test_the_demo_is_a_desk_of_its_own(desk):
    url = call(desk, "POST", "demo")
    origin, _, token = url.partition("/#token=")
    setup = httpx2.get(f"{origin}/api/setup", headers={"Authorization": f"Bearer {token}"}).json()
    assert (setup["banner"], setup["can_set_up"]) == ("simulated", False)
    assert call(desk, "POST", "demo") == url
    assert not desk.snapshot().topics
    desk.stop()


@pytest.mark.parametrize(
    ("headers", "status"), [({"Authorization": ""}, 401), ({"Origin": "http://127.0.0.1:1"}, 403)]
)
def test_the_routes_are_guarded(desk, headers, status):
    for method, path in (("GET", "files"), ("PUT", "source"), ("POST", "trial")):
        assert desk.request(method, f"/api/set-up/{path}", {}, **headers).status_code == status


def test_only_start_has_them():
    process = Process([*COMMAND, "chat", "--port", "0"], {}, stdout=subprocess.PIPE)
    try:
        origin, _, token = process.popen.stdout.readline().strip().partition("/#token=")
        headers = {"Authorization": f"Bearer {token}"}
        assert httpx2.get(f"{origin}/api/set-up/overview", headers=headers).status_code == 404
    finally:
        process.kill()
        process.popen.stdout.close()
