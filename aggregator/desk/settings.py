"""The settings file, read and checked."""

import contextlib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import msgspec

from aggregator.bus.client import SnapshotClient
from aggregator.bus.publisher import Publisher
from aggregator.bus.sockets import DEFAULT_SNAPSHOTS, DEFAULT_UPDATES
from aggregator.clock import DEFAULT_ZONE
from aggregator.errors import AggregatorError
from aggregator.feeds.run.inputs import Positive
from aggregator.feeds.run.limits import AccountTable
from aggregator.feeds.run.settings import STDIN, Feed, is_url
from aggregator.feeds.run.typed_dates import TypedDates
from aggregator.journal import DEFAULT_DAYS, DEFAULT_MAX_MB
from aggregator.modules.registry import Registry

if TYPE_CHECKING:
    from aggregator.feeds.run.runner import Connector


class SettingsError(AggregatorError):
    def __init__(self, file: Path, problem: str, place: str) -> None:
        super().__init__(f"{file}: {problem} - at `{place}`" if place else f"{file}: {problem}")
        self.problem, self.place = problem, place


class VendorTable(msgspec.Struct, frozen=True):
    """Checked only by commands that run feeds, since that imports the vendor's library."""

    table: dict[str, Any]
    file: Path
    number: int


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    updates: str = DEFAULT_UPDATES
    snapshots: str = DEFAULT_SNAPSHOTS
    tz: str = DEFAULT_ZONE
    insecure: bool = False
    stale_after_s: dict[str, float] = {}
    journal: str = ""
    journal_days: Annotated[float, msgspec.Meta(gt=0)] = DEFAULT_DAYS
    trade_days: Annotated[float, msgspec.Meta(gt=0)] | None = None
    journal_max_mb: Annotated[float, msgspec.Meta(ge=1)] = DEFAULT_MAX_MB
    key_file: str = ""
    server_key: str = ""
    publishers: tuple[str, ...] = ()
    readers: tuple[str, ...] = ()
    point_values: dict[str, Positive] = {}
    accounts: dict[str, Any] = {}  # each an AccountTable, once loaded
    feed: tuple[Any, ...] = ()  # each a Feed or a VendorTable, once loaded

    @property
    def feeds(self) -> list[Feed]:
        """Those of files and URLs, each with the shared point values beneath its own."""
        return [self._with_point_values(feed) for feed in self.feed if isinstance(feed, Feed)]

    def connectors(self, modules: Registry) -> list["Connector"]:
        return [it for feed in self.feed for it in self.connectors_of(feed, modules)]

    def connectors_of(self, feed: Feed | VendorTable, modules: Registry) -> list["Connector"]:
        from aggregator.feeds.sources.documents import document_connectors
        from aggregator.feeds.vendors.connector import Surroundings, vendor_connector

        if isinstance(feed, Feed):
            return list(document_connectors(self._with_point_values(feed), modules[feed.module]))
        with _mistakes_in(feed.file, feed.number):
            return [vendor_connector(feed.table, Surroundings(feed.file.parent, self.point_values))]

    def _with_point_values(self, feed: Feed) -> Feed:
        return msgspec.structs.replace(feed, point_values=self.point_values | feed.point_values)

    @property
    def keys(self) -> dict[str, Any]:
        """The key arguments of a publisher or a client."""
        return {"key_file": self.key_file, "server_key": self.server_key}

    def client(self, timeout_s: float = 2.0) -> SnapshotClient:
        return SnapshotClient(self.snapshots, timeout_s=timeout_s, **self.keys)

    def publisher(self) -> Publisher:
        return Publisher(self.updates, **self.keys)


class Mistake(NamedTuple):
    table: Any  # as it was typed
    error: SettingsError


Mistakes = dict[int | str, Mistake]  # by a feed's number, from 1, or an account's name


def load(file: Path, *, remember: bool = True) -> Settings:
    """`remember` keeps the dates of typed-in figures in the data folder."""
    return parse(file.read_bytes(), file, remember=remember)


def read_toml(data: bytes, file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise AggregatorError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise AggregatorError(
            f"{file} is not valid TOML: {error}. A Windows path goes in 'single quotes'."
            ' A word or a time goes in quotes too, as in "16:10", and a number has no commas.'
        ) from None


def parse(data: bytes, file: Path, *, remember: bool) -> Settings:
    """The settings that `file` would give if it held `data`."""
    return _parse(data, file, remember, None)


def without_mistakes(data: bytes, file: Path, *, remember: bool) -> tuple[Settings, Mistakes]:
    """The same, less each wrong table of a feed or an account. Any other mistake raises."""
    mistakes: Mistakes = {}
    return _parse(data, file, remember, mistakes), mistakes


def _parse(data: bytes, file: Path, remember: bool, mistakes: Mistakes | None) -> Settings:
    content, modules = read_toml(data, file), Registry()
    with _mistakes_in(file):
        settings = msgspec.convert(content, Settings)
        if unknown := [name for name in settings.stale_after_s if name not in modules]:
            raise AggregatorError(f"unknown module `{unknown[0]}` - at `stale_after_s`")

    def beside(name: str) -> str:
        is_file = name.endswith((".key", ".key_secret"))  # and not a key's own text
        return str(file.parent / Path(name).expanduser()) if is_file else name

    accounts, feeds = {}, []
    for name, table in settings.accounts.items():
        with _set_aside(mistakes, name, table), _mistakes_in(file, table=f'accounts."{name}"'):
            accounts[name] = AccountTable.read(table)
    for number, table in enumerate(settings.feed, 1):
        with _set_aside(mistakes, number, table):
            feed = _feed(table, file, number, modules)
            if mistakes is not None:
                settings.connectors_of(feed, modules)  # which checks the rest
            feeds.append(feed)
    dates = TypedDates(file, [*accounts.items(), *((_name(it), it) for it in feeds)])
    if remember:
        dates.remember(is_whole=not mistakes)
    return msgspec.structs.replace(
        settings,
        key_file=settings.key_file and str(file.parent / Path(settings.key_file).expanduser()),
        journal=settings.journal and str(file.parent / Path(settings.journal).expanduser()),
        server_key=beside(settings.server_key),
        publishers=tuple(map(beside, settings.publishers)),
        readers=tuple(map(beside, settings.readers)),
        accounts={name: dates.onto(name, table) for name, table in accounts.items()},
        feed=tuple(dates.onto(_name(feed), feed) for feed in feeds),
    )


def _feed(table: Any, file: Path, number: int, modules: Registry) -> Feed | VendorTable:
    if isinstance(table, dict) and "type" in table:
        return VendorTable(table, file, number)
    with _mistakes_in(file, number):
        feed = msgspec.convert(table, Feed)
        feed.check(modules)
        if STDIN in feed.sources:
            raise AggregatorError("a feed cannot read -. Pipe into `publish MODULE -`")
        try:
            feed = feed.in_folder(file.parent)
            _name(feed)
        except (OSError, ValueError, RuntimeError):  # the last is for ~nobody
            raise AggregatorError("source is not a file's name") from None
    return feed


def _name(feed: Feed | VendorTable) -> str:
    """What tells a feed from the others, in whatever order they stand."""
    if isinstance(feed, VendorTable):
        return ""  # it has no typed-in figure
    sources = [it if is_url(it) else str(Path(it).resolve()) for it in feed.sources]
    return repr((feed.key, feed.symbol, feed.account, sources))


@contextlib.contextmanager
def _set_aside(mistakes: Mistakes | None, which: int | str, table: Any) -> Iterator[None]:
    try:
        yield
    except SettingsError as error:
        if mistakes is None:
            raise
        mistakes[which] = Mistake(table, error)


@contextlib.contextmanager
def _mistakes_in(file: Path, feed: int | None = None, table: str = "") -> Iterator[None]:
    try:
        yield
    except (msgspec.ValidationError, AggregatorError) as error:
        # msgspec gives the path of a mistake only as part of its text.
        problem, _, path = str(error).removesuffix("`" * ("`$" in str(error))).partition(" - at `$")
        place = (f"feed {feed}{path}" if feed else table + path).lstrip(".")
        problem = problem.replace("Object contains unknown field", "unknown setting")
        raise SettingsError(file, problem, place) from None
