"""Reads one source once, in a process of its own. Nothing is published or stored."""

import asyncio
import os
import re
import threading
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime

from msgspec import Struct, structs

from aggregator.bus.floor_files import FloorFiles
from aggregator.children import call_bounded
from aggregator.clock import read_clock, time_zone
from aggregator.core.assembly import Core
from aggregator.core.outgoing import Outgoing
from aggregator.core.updates import encode
from aggregator.core.wire import Update
from aggregator.data_folder import data_folder
from aggregator.desk.settings import Settings, VendorTable
from aggregator.feeds.run.errors import Fault, SourceError, explained
from aggregator.feeds.run.inputs import flag
from aggregator.feeds.run.limits import AccountTables, DeskLimits
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.run.outlets import Outlets
from aggregator.feeds.run.runner import Connector
from aggregator.feeds.run.settings import Feed, is_url
from aggregator.feeds.sources.reader import READ_MEMORY
from aggregator.feeds.vendors.connector import FIRST_DATA_S, settings_type
from aggregator.modules.registry import Registry

AFTER_FAILURE_S = 2.0  # for a platform's other modules, once one has failed
SPARE_S = 15  # for the child to start, and to say itself that its time is up
MEMORY = 2 * READ_MEMORY  # it also holds the source and the snapshot

_SETTINGS_BY_FLAG = {flag(name): name for name in Feed.__struct_fields__}


class Trial(Struct, frozen=True, kw_only=True):
    """A source can give data and a problem at once, as a chart beside a lost broker does."""

    markdown: str = ""  # what the model would be told of this source
    problem: str = ""  # for the source's owner: it may name a file, a cell or an account
    reason: str = ""  # the same, safe to paste anywhere
    fault: Fault | None = None
    setting: str = ""  # the one that would mend it, or a key's variable
    warnings: tuple[str, ...] = ()  # for the owner too
    as_of: datetime | None = None  # of its newest data; None if it gave none
    chart_as_of: datetime | None = None  # the same of its prices, which an exchange stamped
    is_stale: bool = False  # some of its data
    stale_as_of: datetime | None = None  # of the oldest of that


async def try_source(
    settings: Settings, keys: Mapping[str, str] = {}, *, patience_s: int = FIRST_DATA_S
) -> Trial:
    """Tries `settings.feed`. `keys` are secrets that are not stored yet, by variable."""
    cancelled = threading.Event()

    def in_child() -> Trial:
        limit_s = patience_s + SPARE_S
        try:
            trial: Trial = call_bounded(
                _try,
                settings,
                dict(keys),
                patience_s,
                seconds=limit_s,
                memory=MEMORY,
                stop=cancelled,
            )
        except OSError:
            problem = f"reading it took over {patience_s} s, or too much memory."
            return _with_error(Trial(), SourceError(Fault.TOO_COSTLY, problem))
        return trial

    # Not the loop's own threads, which a few slow sources would use up.
    thread = ThreadPoolExecutor(1)
    try:
        return await asyncio.wrap_future(thread.submit(in_child))
    finally:
        cancelled.set()
        thread.shutdown(wait=False)


def _try(settings: Settings, keys: Mapping[str, str], patience_s: int) -> Trial:
    import structlog.testing

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a library's complaint may quote an account
    log = structlog.testing.LogCapture()
    structlog.configure(processors=[log])
    try:
        _set_keys(settings, keys)
        modules, messages = Registry(), list[Outgoing]()
        connectors = settings.connectors(modules)
        feeds = [connector.info for connector in connectors]
        outlets = Outlets(feeds, modules, messages.append, settings.accounts)
        # As if one feed were still to be read: it may have the accounts that this one lacks.
        outlets.limits = DeskLimits(settings.accounts, len(feeds) + 1)
        errors = asyncio.run(_read_all(connectors, outlets.each, patience_s))
        trial = _as_held(settings, modules, messages, {it for f in feeds for it in f.modules})
    except Exception as raised:
        trial, errors = Trial(), [explained(raised)]
    warnings = (it["reason"] for it in log.entries if it["event"] == "feed.warning")
    trial = structs.replace(trial, warnings=tuple(dict.fromkeys(map(_naming_settings, warnings))))
    return _with_error(trial, errors[0], _may_echo_secret(settings)) if errors else trial


def _set_keys(settings: Settings, keys: Mapping[str, str]) -> None:
    """Only the vendor's own: any other variable could send the request elsewhere."""
    for feed in settings.feed:
        if not isinstance(feed, VendorTable):
            continue
        for variable in settings_type(feed.table["type"]).secrets:
            if variable in keys and not os.environ.get(variable, "").strip():
                os.environ[variable] = keys[variable]


async def _read_all(
    connectors: Sequence[Connector], outlets: Sequence[Outlet], patience_s: int
) -> list[SourceError]:
    pairs = zip(connectors, outlets, strict=True)
    await asyncio.gather(*(_read(connector, outlet, patience_s) for connector, outlet in pairs))
    return [outlet.last_error for outlet in outlets if outlet.last_error]


async def _read(connector: Connector, outlet: Outlet, patience_s: int) -> None:
    """A platform that reports a failure would go on waiting for better days, so it is ended."""
    reading = asyncio.create_task(connector.read_once(outlet))
    try:
        async with asyncio.timeout(patience_s):
            while not reading.done():
                if outlet.last_error and not getattr(connector, "is_catching_up", False):
                    await asyncio.wait([reading], timeout=AFTER_FAILURE_S)
                    break
                await asyncio.wait([reading], timeout=0.05)
    except TimeoutError:
        problem = f"it gave no whole data within {patience_s} s."
        outlet.fail(SourceError(Fault.TIMEOUT, problem, source=connector.info.name))
    if not reading.done():
        reading.cancel()
    elif error := reading.exception():
        outlet.fail(explained(error))


class _SomeAccounts(AccountTables):
    def remarks(self, entries: object) -> list[str]:
        return []  # a table that fits no account here may be another source's


def _unlogged(level: str, event: str, /, **fields: object) -> None:
    pass


def _as_held(
    settings: Settings, modules: Registry, messages: Iterable[Outgoing], own: set[str]
) -> Trial:
    now = read_clock()
    zone = time_zone(settings.tz)
    core = Core(modules, zone, _unlogged, now, settings.stale_after_s)
    # Or a trailing floor would be shown where it began, and so too far away.
    core.floors.trails = FloorFiles(data_folder() / "floors", _unlogged).load(read_only=True)
    core.store.groups["account"].typed_in = _SomeAccounts(settings.accounts)
    for message in {message.topic: message for message in messages}.values():
        update = Update(
            as_of=message.as_of,
            stale_after_s=message.stale_after_s,
            problem=message.problem,
            shared=bool(message.via),
            state=message.encoded,
        )
        core.store.apply([[message.topic.encode(), encode(update)]], now)
    snapshot, _ = core.composer.take(now)
    # Some sections are written with no data, and "No chart is open" is not this source's to say.
    others = {f"## {module.heading}" for name, module in modules.items() if name not in own}
    others -= {f"## {modules[name].heading}" for name in own}
    blocks = re.split(r"\n\n(?=## )", snapshot.markdown.rstrip("\n"))
    held = snapshot.topics.values()
    charts = core.store.groups["chart"].topics.values()
    priced = [it.held()[0].as_of for it in charts if it.update and it.held()[0].state.last_price]
    return Trial(
        markdown="\n\n".join(it for it in blocks if it.partition("\n")[0] not in others) + "\n",
        as_of=max((topic.as_of for topic in held), default=None),
        chart_as_of=max(priced, default=None),
        is_stale=any(topic.stale for topic in held),
        stale_as_of=min((topic.as_of for topic in held if topic.stale), default=None),
    )


def _may_echo_secret(settings: Settings) -> bool:
    """A server's text can quote what it was sent, and a token may be anywhere after the host."""
    return any(is_url(source) for feed in settings.feeds for source in feed.sources)


def _with_error(trial: Trial, error: SourceError, is_private: bool = False) -> Trial:
    problem = replace(error, problem=_naming_settings(error.problem)).message(is_private=is_private)
    return structs.replace(
        trial, problem=problem, reason=error.reason(), fault=error.fault, setting=error.setting
    )


def _naming_settings(text: str) -> str:
    """Readers name the flags of `publish`, which a desk does not have."""
    return re.sub(r"(?<![\w-])--[a-z-]*[a-z]", lambda it: _SETTINGS_BY_FLAG.get(it[0], it[0]), text)
