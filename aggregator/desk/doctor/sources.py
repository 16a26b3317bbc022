"""Each source: as the running desk sees it, or else as far as it can be tried with no harm."""

import asyncio
import socket
from collections.abc import Sequence
from datetime import UTC, datetime
from urllib.parse import urlsplit
from urllib.request import getproxies

import msgspec
from msgspec import Struct, structs

from aggregator import key_store
from aggregator.core.wire import Status
from aggregator.desk.doctor.check import INSTALL_ALL, Check, Verdict
from aggregator.desk.doctor.settings import MEND
from aggregator.desk.doctor.wording import cause_in, file_name, mistake
from aggregator.desk.settings import Settings, SettingsError, VendorTable
from aggregator.desk.trial import try_source
from aggregator.errors import AggregatorError
from aggregator.feeds.run.errors import Fault
from aggregator.feeds.run.settings import Feed, is_url
from aggregator.feeds.vendors.connector import VENDORS, settings_type
from aggregator.modules.registry import Registry
from aggregator.text import duration

PATIENCE_S = 60  # as long as a desk lets an export take
CONNECT_S = 5.0

_TEST = "Press Test on the set-up page of `aggregator start`"
_DETAILS = f"{_TEST} for the whole cause."
_OPEN_CHART = "Start NinjaTrader, and add the SnapshotExport indicator to a chart."
_REACH = "Check the address and the network, and that the platform runs with its API on."
_ADVICE = {
    Fault.MISSING: "Export it again, or change the source on the set-up page.",
    Fault.SUPERSEDED: "Export it again.",
    Fault.LOCKED: "Close it in any other program, and check that you may read it.",
    Fault.NOT_UTF8: "Save it as UTF-8 (in Excel, as CSV UTF-8).",
    Fault.TOO_LARGE: "Export less.",
    Fault.AHEAD: "Check this computer's clock, and the source's source_tz.",
    Fault.UNREACHABLE: _REACH,
    Fault.DISCONNECTED: "Check the platform's own connection, and the network.",
    Fault.STOPPED: _OPEN_CHART,
    Fault.CLOSED: _OPEN_CHART,
    Fault.WRONG_INDICATOR: "Install it from the set-up page, and restart NinjaTrader.",
    Fault.LOGIN_REFUSED: "Enter its keys again on the set-up page. Many tries can lock you out.",
    Fault.MISSING_EXTRA: INSTALL_ALL,
    Fault.INTERNAL: "Please report it, with this output.",
}


class Source(Struct, frozen=True):
    """A source's line, and what it tells of the clock."""

    check: Check
    market_age_s: float | None = None  # of its latest trade or bar, which the exchange stamped
    markdown: str = ""  # never shown


class SourceExam:
    def __init__(self, settings: Settings, number: int) -> None:
        self._feed: Feed | VendorTable = settings.feed[number - 1]
        self._settings = structs.replace(settings, feed=(self._feed,))
        self._vendor = ""
        if isinstance(self._feed, Feed):
            places = ("an address" if is_url(it) else file_name(it) for it in self._feed.sources)
            what = f"{self._feed.module} from {', '.join(dict.fromkeys(places))}"
        else:
            self._vendor = str(self._feed.table["type"])
            what = VENDORS[self._vendor].title if self._vendor in VENDORS else "unknown type"
        self.name = f"Source {number} ({what})"

    async def run(
        self, status: Status | None, topics: Sequence[str], yielded: Sequence[str] = ()
    ) -> Source:
        """`status` is that of the desk which runs this source, and `topics` are the source's."""
        if check := await asyncio.to_thread(self._mistake):
            return Source(check)
        if status and (source := self._as_running(status, topics)):
            return source
        if yielded:
            finding = "The desk is following it. A platform or a newer file has priority."
            return Source(self._check("ok", finding))
        if isinstance(self._feed, VendorTable) and self._vendor != "ninjatrader":
            return Source(await asyncio.to_thread(self._without_login, self._feed))
        if isinstance(self._feed, Feed) and (urls := list(filter(is_url, self._feed.sources))):
            why = "It was not fetched, since some sites allow few requests."
            return Source(await asyncio.to_thread(self._untried, urls, why))
        return await self._read()

    def _check(self, verdict: Verdict, finding: str, advice: str = "") -> Check:
        return Check(self.name, verdict, finding, advice)

    def _mistake(self) -> Check | None:
        if self._vendor in VENDORS:
            try:
                settings_type(self._vendor)
            except AggregatorError:
                finding = f"It needs the `{VENDORS[self._vendor].extra}` extra."
                return self._check("failed", finding, INSTALL_ALL)
        try:
            self._settings.connectors(Registry())
        except SettingsError as error:
            return self._check("failed", f"The settings have {mistake(error)}.", MEND)
        return None

    def _as_running(self, status: Status, topics: Sequence[str]) -> Source | None:
        held = {name: status.topics[name] for name in topics if name in status.topics}
        problems = [status.problems[name].text for name in topics if name in status.problems]
        ages = [it.age_s for name, it in held.items() if name.partition("/")[0] == "chart"]
        if any(topic.publisher == "silent" for topic in held.values()):
            check = self._check("failed", "The desk has stopped following it.", "Start it again.")
        elif problems:
            check = self._failing(problems[0])
        elif any(name in status.refused for name in topics):
            check = self._check("failed", "The desk refused its latest data.", _DETAILS)
        elif held:
            stale = [topic.age_s for topic in held.values() if topic.stale]
            age_s = max(stale, default=min(topic.age_s for topic in held.values()))
            check = self._working("The desk is following it.", age_s, bool(stale))
        else:
            return None
        return Source(check, min(ages, default=None))

    async def _read(self) -> Source:
        trial = await try_source(self._settings, patience_s=PATIENCE_S)
        now = datetime.now(UTC)
        if trial.reason:
            check = self._failing(trial.reason)
        elif trial.as_of is None:
            check = self._check("warning", "It reads well, but holds nothing.", _DETAILS)
        else:
            age_s = (now - (trial.stale_as_of or trial.as_of)).total_seconds()
            check = self._working("It reads well.", age_s, trial.is_stale)
        if trial.warnings and not trial.reason:
            finding = f"{check.finding} Its reader has warnings: {len(trial.warnings)}."
            check = self._check("warning", finding, f"{check.advice} {_TEST} for them.".strip())
        market_age_s = (now - trial.chart_as_of).total_seconds() if trial.chart_as_of else None
        return Source(check, market_age_s, trial.markdown)

    def _working(self, how: str, age_s: float, is_stale: bool) -> Check:
        age = duration(max(age_s, 0))
        if not is_stale:
            return self._check("ok", f"{how} Its newest data is {age} old.")
        finding = f"{how} Its stale data is {age} old. The model is told STALE."
        is_file = isinstance(self._feed, Feed) and not any(map(is_url, self._feed.sources))
        remedy = "export it again" if is_file else "check the platform"
        return self._check("warning", finding, f"If the market is open, {remedy}.")

    def _failing(self, reason: str) -> Check:
        fault, setting, words = cause_in(reason)
        advice = _ADVICE.get(fault, _DETAILS) if fault else _DETAILS
        if fault is Fault.MISSING and self._vendor == "ninjatrader":
            words, advice = "no chart is exporting", _OPEN_CHART
        elif fault is Fault.WAITING:
            return self._check("warning", "It has not answered yet.", _REACH)
        elif fault is Fault.NEEDS_SETTING and setting:
            advice = f"Give {setting} on the set-up page of `aggregator start`."
        return self._check("failed", f"{words[0].upper()}{words[1:]}.", advice)

    def _without_login(self, feed: VendorTable) -> Check:
        table = {name: value for name, value in feed.table.items() if name != "type"}
        vendor = msgspec.convert(table, settings_type(self._vendor))
        address = vendor.secret_address()
        needed = [name for name in vendor.secrets if name not in vendor.optional_secrets]
        places = {name: key_store.place_of(name, address) for name in needed}
        if "locked" in places.values():
            finding = "This computer's store for keys is locked or does not answer."
            return self._check("failed", finding, "Unlock it.")
        if absent := [name for name, place in places.items() if not place]:
            finding = f"No variable and no store has {' or '.join(absent)}."
            return self._check("failed", finding, "Enter its keys on the set-up page.")
        why = "No login was tried, since one could lock you out or end your platform's own."
        if needed:
            why = f"Its keys are there. {why}"
        own = getattr(vendor, "address", "")
        return self._untried(address.split(",") if address else [f"tcp://{own}"], why)

    def _untried(self, urls: Sequence[str], why: str) -> Check:
        answers = [_takes_connections(url) for url in urls]
        # A vendor's servers stand in for each other, and a feed's addresses do not.
        if False in answers and not (self._vendor and True in answers):
            return self._check("failed", "Its server cannot be reached.", _REACH)
        reached = "Its server takes connections. " if True in answers else ""
        return self._check("not tried", reached + why, "Run the doctor while your desk runs.")


def _takes_connections(url: str) -> bool | None:
    """Nothing is sent. None where a proxy would make the connection."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme)
        if not (parts.hostname and port):
            return False
        is_here = parts.hostname in ("127.0.0.1", "localhost", "::1")
        has_proxy = parts.scheme.startswith("http") and {parts.scheme, "all"} & getproxies().keys()
        if has_proxy and not is_here:
            return None
        socket.create_connection((parts.hostname, port), CONNECT_S).close()
    except (OSError, ValueError):
        return False
    return True
