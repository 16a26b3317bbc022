from datetime import UTC, date, datetime, time
from typing import Annotated, Literal

import pytest
from msgspec import Meta

from aggregator.desk.set_up import accounts
from aggregator.desk.set_up.draft import Draft, id_of
from aggregator.desk.set_up.forms import Form
from aggregator.desk.set_up.kinds import kinds
from aggregator.desk.set_up.refusal import Refusal
from aggregator.desk.set_up.sources import Entered, Source
from aggregator.feeds.vendors.connector import VENDORS, VendorSettings
from aggregator.markets.hours import trading_day


def test_a_new_vendors_type_is_its_form():
    class Settings(VendorSettings, frozen=True, kw_only=True):
        desk_id: Annotated[int, Meta(title="Desk number", description="From your broker.")]
        region: Literal["eu", "us"] = "us"
        symbols: tuple[str, ...] = ()
        tags: dict[str, str] = {}  # noqa: RUF012

    form = Form(Settings, ["region"])
    shown = [(it.label, it.control, it.is_asked, it.default) for it in form.fields.values()]
    assert shown == [
        ("Region", "choice", True, "us"),
        ("Key", "text", False, ""),
        ("Stale after s", "number", False, ""),
        ("Desk number", "number", True, ""),
        ("Symbols", "list", False, ""),
    ]
    assert form.changes({"desk_id": "7", "symbols": "ES", "region": ""}, {}) == {
        "desk_id": 7,
        "symbols": ["ES"],
    }
    with pytest.raises(Refusal, match="Fill this in"):
        form.changes({"region": "eu"}, {})


@pytest.mark.parametrize("name", VENDORS)
def test_every_setting_of_a_vendor_is_on_its_form(name):
    kind = kinds()[f"type:{name}"]
    assert set(kind.form.fields) == set(kind.vendor.__struct_fields__)


@pytest.mark.parametrize(
    ("typed", "value"),
    [("2000", 2000), (" $2,000 ", 2000), ("48,000.50", 48000.5), (".5", 0.5), ("0.125", 0.125)],
)
def test_money_as_a_trader_types_it(typed, value):
    assert accounts.FORM.changes({"drawdown": typed}, {}) == {"drawdown": value}


@pytest.mark.parametrize(
    "typed", ["48.000", "1,5", "2k", "1 000", "nan", "1e9", "-", "$", "0", "-5", "9" * 400, "٢"]
)
def test_an_unclear_or_impossible_amount_is_refused(typed):
    with pytest.raises(Refusal) as refusal:
        accounts.FORM.changes({"drawdown": typed}, {})
    assert refusal.value.field == "drawdown"


def test_a_new_floor_never_keeps_the_old_floors_date():
    table = {"drawdown_floor": 48000, "drawdown_floor_date": date(2025, 3, 3)}
    shown, days = accounts.FORM.shown(table), [trading_day(datetime.now(UTC))]
    assert accounts.FORM.changes(shown, table) == {}
    changes = accounts.FORM.changes(shown | {"drawdown_floor": "49000"}, table)
    assert changes["drawdown_floor_date"] in [*days, trading_day(datetime.now(UTC))]
    both = {"drawdown_floor": "49000", "drawdown_floor_date": "2025-03-04"}
    assert accounts.FORM.changes(both, table)["drawdown_floor_date"] == date(2025, 3, 4)
    assert accounts.FORM.changes(shown | {"drawdown_floor": ""}, table) == dict.fromkeys(table)


def test_the_same_floor_spelt_otherwise_keeps_its_date():
    table = {"drawdown_floor": 48000.0, "drawdown_floor_date": date(2025, 3, 3)}
    assert accounts.FORM.changes({"drawdown_floor": "48,000"}, table) == {}


def test_a_running_source_is_tried_under_another_client_id(tmp_path):
    (file := tmp_path / "desk.toml").write_text('[[feed]]\ntype = "ib"\naddress = "127.0.0.1:1"')
    draft = Draft(file)

    def tried(**entered):
        return Source(draft, Entered(**entered)).for_trial().feed[0].table.get("client_id")

    assert tried(id=id_of(draft.feeds[0]), values={"symbol": "ESH7"}) == 7852
    assert tried(id=id_of(draft.feeds[0]), values={"client_id": "9"}) == 9
    assert tried(kind="type:ib", values={"address": "127.0.0.1:2"}) is None


def test_a_time_and_a_switch():
    changes = accounts.FORM.changes({"flat_by": "16:10", "simulated": "false"}, {})
    assert changes == {"flat_by": time(16, 10), "simulated": False}
    assert accounts.FORM.shown({"flat_by": "4:10 PM"}) == {"flat_by": "16:10"}
