"""A source's form: what it shows, and what trying it, saving it and removing it do."""

import contextlib
from pathlib import PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct

from aggregator import key_store
from aggregator.desk.set_up import addresses, toml_text
from aggregator.desk.set_up.draft import Draft, Table, changed, id_of
from aggregator.desk.set_up.forms import Form
from aggregator.desk.set_up.kinds import Kind, kind_of, kinds
from aggregator.desk.set_up.refusal import Refusal
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError
from aggregator.feeds.run.settings import is_url
from aggregator.feeds.vendors.connector import VendorSettings


class Entered(Struct, kw_only=True, forbid_unknown_fields=True):
    kind: str = ""  # of a new source
    id: str | None = None  # or that of the source that it changes
    values: dict[str, str] = {}
    keys: dict[str, str] = {}  # by variable. An empty one keeps what is stored


class Source:
    """A form as it was filled in, checked against the file as it is now."""

    def __init__(self, draft: Draft, entered: Entered) -> None:
        self._draft = draft
        self.index = None if entered.id is None else draft.index_of(entered.id)
        before = _new_table(entered.kind) if self.index is None else draft.feeds[self.index]
        form = _form_of(kind_of(before))
        typed, sources = dict(entered.values), addresses.sources_of(before)
        if "source" in typed:
            typed["source"] = addresses.unmasked(typed["source"], sources)
        self.changes = form.changes(typed, before)
        self._table = table = changed(before, self.changes)
        new_servers = addresses.servers(addresses.sources_of(table)) - addresses.servers(sources)
        if table.get("headers") and new_servers:
            problem = "Its headers would go to the new address. Change it in the settings file."
            raise Refusal("has_headers", problem, "source")
        self._settings = draft.with_only(table)  # which checks it
        self._address_of = _key_addresses(table)
        self.keys = {name: _key(name, key) for name, key in entered.keys.items() if key.strip()}
        if not self.keys.keys() <= self._address_of.keys():
            raise Refusal("other", "This source takes no such key.")
        if not set(self.keys.values()).isdisjoint(it.strip() for it in typed.values()):
            raise Refusal("key_in_setting", "A key goes only in its own box.")

    def for_trial(self) -> Settings:
        """One that is saved is running too, and must not be disturbed."""
        running = None if self.index is None else _vendor_settings(self._draft.feeds[self.index])
        if not (apart := running and running.for_second_connection()):
            return self._settings
        return self._draft.with_only(changed(self._table | apart, self.changes))

    def _check_keys(self) -> None:
        kind = kind_of(self._table)
        optional = kind.vendor.optional_secrets if kind and kind.vendor else ()
        for variable, address in self._address_of.items():
            if not (variable in (*self.keys, *optional) or key_store.key_for(variable, address)):
                raise Refusal("needs_key", "Enter this. None is stored for this address.", variable)

    def save(self) -> str:
        """Gives the source's new id."""
        draft = self._draft
        others = [it for index, it in enumerate(draft.feeds) if index != self.index]
        if self._table in others:
            raise Refusal("already_there", "You have this source already.")
        if self._address_of and key_store.has_store():
            self._check_keys()
        elif self.keys:
            variables = " and ".join(self.keys)
            raise Refusal("other", f"This computer has no store for keys. Set {variables} instead.")
        # First, since saving the file is what starts the feed.
        for variable, key in self.keys.items():
            key_store.store_key(variable, self._address_of[variable], key)
        if self.index is None:
            draft.save(toml_text.with_feed_added(draft.text, self._table))
        else:
            draft.save(toml_text.with_feed_changed(draft.text, self.index, self.changes))
            _forget_keys(draft.feeds[self.index], [*others, self._table])
        return id_of(self._table)


def remove(draft: Draft, id: str) -> None:
    index = draft.index_of(id)
    draft.save(toml_text.with_feed_changed(draft.text, index, None))
    _forget_keys(draft.feeds[index], draft.feeds[:index] + draft.feeds[index + 1 :])


def blank_form(kind_id: str) -> dict[str, Any]:
    return filled_form(_new_table(kind_id))


def filled_form(table: Table) -> dict[str, Any]:
    values = _form_of(kind_of(table)).shown(table)
    if "source" in values:
        values["source"] = "\n".join(addresses.masked(addresses.sources_of(table)))
    return {"values": values, "keys": _key_places(table), "has_store": key_store.has_store()}


def summary(table: Table) -> str:
    """What tells it from others of its kind."""
    sources = addresses.masked(addresses.sources_of(table))
    names = [it if is_url(it) else PureWindowsPath(it).name for it in sources]
    kind = kind_of(table)
    if kind and kind.form and not kind.is_file:
        shown = kind.form.shown(table).items()
        names = [text for name, text in shown if kind.form.fields[name].is_asked]
    return ", ".join(names).replace("\n", ", ")


def _key(variable: str, typed: str) -> str:
    try:
        return key_store.checked_key(variable, typed)
    except key_store.BadKey as error:
        raise Refusal("other", str(error), variable) from None


def _new_table(kind_id: str) -> Table:
    return kinds()[kind_id].table if kind_id in kinds() else {}


def _form_of(kind: Kind | None) -> Form:
    if kind is None or kind.form is None:
        raise Refusal("other", (kind and kind.problem) or "This kind of source is not known.")
    return kind.form


def _key_addresses(table: Table) -> dict[str, str]:
    """Where each of its keys would go, by variable. Nowhere, while it has a mistake."""
    kind = kind_of(table)
    if not (kind and kind.vendor):
        return {}
    address = ""
    with contextlib.suppress(AggregatorError):
        if settings := _vendor_settings(table):
            address = settings.secret_address()
    return dict.fromkeys(kind.vendor.secrets, address)


def _vendor_settings(table: Table) -> VendorSettings | None:
    """None for a file or an address, and while it has a mistake."""
    kind = kind_of(table)
    if kind and kind.vendor:
        with contextlib.suppress(msgspec.ValidationError, AggregatorError):
            return msgspec.convert(changed(table, {"type": None}), kind.vendor)
    return None


def _key_places(table: Table) -> dict[str, key_store.Place | None]:
    return {name: key_store.place_of(name, at) for name, at in _key_addresses(table).items()}


def _forget_keys(table: Table, remaining: list[Table]) -> None:
    in_use = {pair for it in remaining for pair in _key_addresses(it).items()}
    for variable, address in _key_addresses(table).items() - in_use:
        with contextlib.suppress(key_store.StoreError):  # the source is gone all the same
            key_store.forget_key(variable, address)
