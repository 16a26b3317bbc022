"""The kinds of source that the page offers: each vendor, and a file or address for each module."""

from functools import cache
from typing import Any

from aggregator.desk.set_up.forms import Form
from aggregator.errors import AggregatorError
from aggregator.feeds.run.settings import Feed
from aggregator.feeds.vendors.connector import VENDORS, VendorSettings, settings_type
from aggregator.modules.registry import Registry

# Not `headers`, which hold secrets, or the limits, which each account has a form for.
_OF_ANY_FILE = ("source_tz", "date_order", "decimal", "key", "stale_after_s", "interval_s")


class Kind:
    def __init__(self, setting: str, name: str, title: str) -> None:
        self.table = {setting: name}  # that of a new source
        self.name, self.title, self.is_file = name, title, setting == "module"
        self.id = f"{setting}:{name}"
        self.vendor: type[VendorSettings] | None = None
        self.form: Form | None = None
        self.problem: str | None = None  # why it has no form

    def view(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "title": self.title,
            "is_file": self.is_file,
            "problem": self.problem,
            "fields": list(self.form.fields.values()) if self.form else [],
            "secrets": self.vendor.secrets if self.vendor else (),
            "optional_secrets": self.vendor.optional_secrets if self.vendor else (),
        }


@cache
def kinds() -> dict[str, Kind]:
    """By id. The first call imports every vendor's library."""
    found = []
    for name, vendor in VENDORS.items():
        found.append(kind := Kind("type", name, vendor.title))
        try:
            kind.vendor = settings_type(name)
            kind.form = Form(kind.vendor, kind.vendor.asked)
        except AggregatorError as error:
            kind.problem = str(error)
    for name, module in Registry().sections.items():
        found.append(kind := Kind("module", name, module.heading))
        kind.form = Form(
            Feed, ["source"], (*module.feed.settings, *module.feed.hints, *_OF_ANY_FILE)
        )
    return {it.id: it for it in found}


def kind_of(table: dict[str, Any]) -> Kind | None:
    setting = "type" if "type" in table else "module"
    return kinds().get(f"{setting}:{table.get(setting)}")
