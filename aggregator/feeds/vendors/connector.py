"""A feed with a `type`: the list of vendors, and what their connectors have in common."""

import asyncio
import contextlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, NamedTuple

import msgspec
from msgspec import Struct

from aggregator import key_store
from aggregator.core.wire import Threshold
from aggregator.errors import AggregatorError, missing_extra
from aggregator.feeds.run.errors import Fault, SourceError, explained
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.run.settings import Key


class Vendor(NamedTuple):
    title: str
    connector: str  # which has a class `Settings` beside it
    extra: str


# In the order that the set-up page offers them.
VENDORS = {
    "ninjatrader": Vendor(
        "NinjaTrader", "aggregator.feeds.vendors.ninjatrader:NinjaTrader", "feeds"
    ),
    "topstepx": Vendor("TopstepX", "aggregator.feeds.vendors.topstepx:TopstepX", "feeds"),
    "ib": Vendor("Interactive Brokers", "aggregator.feeds.vendors.ib:IbConnector", "ib"),
    "databento": Vendor("Databento", "aggregator.feeds.vendors.databento:Databento", "feeds"),
    "tastytrade": Vendor(
        "tastytrade", "aggregator.feeds.vendors.tastytrade:Tastytrade", "tastytrade"
    ),
    "nats": Vendor("Another desk (NATS)", "aggregator.sharing.member:Member", "nats"),
}
# Here, since the doctor looks for it and may lack NinjaTrader's extra.
OLD_INDICATOR = "The indicator is too old to say whether this is a practice account."
FIRST_DATA_S = 240  # the largest option chain loads in under three minutes
# Databento's form, a long unbroken token, or a long one of hex digits and dashes.
_LIKE_A_SECRET = re.compile(r"\bdb-\w{12}|[A-Za-z\d+=]{24}|[\da-fA-F-]{32}")


class Surroundings(Struct, frozen=True):
    """What the rest of the settings file says."""

    folder: Path  # that paths are relative to
    point_values: Mapping[str, float] = {}


class VendorSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    secrets: ClassVar[tuple[str, ...]] = ()  # by the variables that can hold them
    optional_secrets: ClassVar[tuple[str, ...]] = ()  # those of them that it can do without
    asked: ClassVar[tuple[str, ...]] = ()  # what its form shows at first, with what is required

    key: Key | None = None
    stale_after_s: Threshold | None = None

    def for_second_connection(self) -> dict[str, object]:
        """The settings that must differ to connect again while this feed runs."""
        return {}

    def secret_address(self) -> str:
        """Where its secrets go, and so what the stored ones are filed under. Empty without any."""
        return ""


class VendorConnector:
    """A vendor's subclass is made from its `Settings` and the `Surroundings`."""

    retry_s = (0.5, 60.0)
    is_polled = False

    def __init__(
        self, settings: VendorSettings, name: str, modules: tuple[str, ...], *subject: object
    ) -> None:
        """`subject` tells this feed from the vendor's others, such as its address and symbols."""
        self.is_catching_up = False
        self._secret_address = settings.secret_address()
        self.keys_used: dict[str, str] = {}  # by variable; empty where there was none
        self.info = FeedInfo(
            modules=modules,
            name=name,
            label=name,
            identity=repr((name, settings.key, subject)),
            key=settings.key,
            stale_after_s=settings.stale_after_s,
            is_platform=True,
            may_keep_waiting=True,
            is_polled=self.is_polled,
            settings=settings,
        )

    async def run(self, outlet: Outlet) -> None:
        raise NotImplementedError

    async def read_once(self, outlet: Outlet) -> None:
        """Runs until each of its modules has whole data."""
        task = asyncio.create_task(self.run(outlet))
        try:
            async with asyncio.timeout(FIRST_DATA_S):
                while self.is_catching_up or not outlet.has_published_all():
                    await asyncio.wait([task], timeout=0.05)
                    if error := task.exception() if task.done() else None:
                        raise explained(error)
        except TimeoutError:
            problem = f"it gave no whole data within {FIRST_DATA_S} s."
            raise outlet.last_error or self.error(Fault.TIMEOUT, problem) from None
        finally:
            task.cancel()

    def error(self, fault: Fault, problem: str, **fields: Any) -> SourceError:
        return SourceError(fault, problem, source=self.info.name, **fields)

    def has_new_key(self) -> bool:
        try:
            used = self.keys_used.copy().items()
            return any(key_store.key_for(name, self._secret_address) != key for name, key in used)
        except key_store.StoreError:
            return False

    async def secret(self, variable: str) -> str:
        """From the environment or the system's store: it is in no file and on no command line."""
        try:
            value = await asyncio.to_thread(key_store.key_for, variable, self._secret_address)
        except key_store.StoreError as error:
            raise self.error(Fault.NEEDS_SETTING, str(error), setting=variable) from None
        self.keys_used[variable] = value
        if not (value and value.isascii() and value.isprintable()):
            problem = (
                f"enter {variable} on the set-up page of `aggregator start`, or set that variable"
                " in the environment, as one line of text, and start again."
            )
            raise self.error(Fault.NEEDS_SETTING, problem, setting=variable)
        return value


def settings_type(name: object) -> type[VendorSettings]:
    if not isinstance(name, str) or name not in VENDORS:
        raise AggregatorError(f"Unknown type {name!r}. Use one of {', '.join(sorted(VENDORS))}")
    vendor = VENDORS[name]
    try:
        kind: type[VendorSettings] = resolve_name(vendor.connector.partition(":")[0] + ":Settings")
    except ModuleNotFoundError as error:
        raise AggregatorError(missing_extra(vendor.extra, error)) from None
    return kind


def vendor_connector(table: dict[str, Any], surroundings: Surroundings) -> VendorConnector:
    """Raises msgspec's ValidationError for a bad setting."""
    settings = dict(table)
    name = settings.pop("type")
    kind = settings_type(name)
    _refuse_secrets(settings, kind, key_store.from_variable)
    checked = msgspec.convert(settings, kind)
    with contextlib.suppress(key_store.StoreError):  # the feed says so, if it needs the store
        _refuse_secrets(settings, kind, lambda it: key_store.key_for(it, checked.secret_address()))
    connector: VendorConnector = resolve_name(VENDORS[name].connector)(checked, surroundings)
    return connector


def _refuse_secrets(
    settings: Mapping[str, Any], kind: type[VendorSettings], value_of: Callable[[str], str]
) -> None:
    """`key` names a topic, so an API key typed there would reach the log and the model."""
    advice = "This feed needs no secret"
    if names := " and ".join(kind.secrets):
        advice = f"Secrets go on the set-up page, or in the environment as {names}"
    if unknown := [name for name in settings if name not in kind.__struct_fields__]:
        raise msgspec.ValidationError(f"unknown setting `{unknown[0]}`. {advice}")
    key = str(settings.get("key", "")).strip()
    # A desk may well go by its user's name in NATS.
    secrets = (value_of(variable) for variable in kind.secrets if variable != "NATS_USER")
    if key and (_LIKE_A_SECRET.search(key) or key in secrets):
        raise msgspec.ValidationError(
            f"key looks like a secret, but it is a short name that the snapshot shows. {advice}"
        )
