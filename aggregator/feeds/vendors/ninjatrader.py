"""NinjaTrader 8, through the files that SnapshotExport.cs, in this folder, appends to.

Each load of that indicator is a run, with files of its own, so charts and reloads never mix.
"""

import asyncio
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct, structs

from aggregator.core.limits import MIB
from aggregator.core.outgoing import Outgoing, checked
from aggregator.errors import AggregatorError
from aggregator.feeds.chart.batches import moment, trade_batch
from aggregator.feeds.chart.future_stamps import FutureStamps
from aggregator.feeds.chart.session import TradeSession, timeframe_length
from aggregator.feeds.run.errors import Fault, SourceError, explained
from aggregator.feeds.run.inputs import BadOption, Reading, Session, sentences, with_note
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.vendors.accounts import AccountPublisher, attempt
from aggregator.feeds.vendors.connector import Surroundings, VendorConnector, VendorSettings
from aggregator.feeds.vendors.days import EndedDays
from aggregator.feeds.vendors.ninjatrader_account import (
    SIMULATED,
    Execution,
    StatedAccount,
    account_reading,
)
from aggregator.markets.hours import NEW_YORK, trading_day
from aggregator.modules import Account, Chart
from aggregator.modules.fields import Name
from aggregator.modules.registry import Registry
from aggregator.modules.section import joined

POLL_S = 0.1
SILENT_S = 10.0  # the script's heartbeat comes every second
READ_BYTES = 4 * MIB  # at a time, and so the longest line
FAR_FUTURE = 10**17  # in microseconds, as all the script's times are
ENOUGH_TRADES = 100  # that one of them must be a buy

_FILE = re.compile(r"(\d{1,17}-[0-9a-f]{8})\.(\d+)\.(status|trades)")
_TRADE = np.dtype([("at", "i8"), ("price", "f8"), ("size", "f8"), ("side", "i1")])
_NO_REPLAY = (
    "NinjaTrader has no Tick Replay on Renko and Line Break charts, so trades from before this"
    " chart was loaded are missing."
)


class Settings(VendorSettings, frozen=True, kw_only=True):
    address: Name | None = None
    accounts: tuple[Name, ...] | None = None
    timeframe: str | None = None
    session: Session = "eth"

    def __post_init__(self) -> None:
        if self.timeframe is not None:
            timeframe_length(self.timeframe)
        if self.accounts == ():
            raise BadOption("List at least one account, or leave accounts out to read them all")


class _History(Struct):
    """What Tick Replay gave, before the live trades."""

    end: int
    trades: int
    buys: int
    doubtful: int = 0  # live trades at `end` that were left out, though they may be new


class _Beat(Struct, tag="beat"):
    version: Literal[1]
    at: int
    symbol: Name
    period: str
    period_value: int
    hours: str
    is_loading: bool
    has_prices: bool
    provider: str | None
    front_at: int
    gaps: list[tuple[int, int]]
    history: _History
    accounts: list[StatedAccount]


class _Executions(Struct, tag="executions"):
    account: str
    executions: list[Execution]


class _Closed(Struct, tag="closed"):
    at: int


_decode = msgspec.json.Decoder(_Beat | _Executions | _Closed).decode
_Shown = tuple[Reading, SourceError | None]
_CHART = Registry()["chart"]
_error = partial(SourceError, source="ninjatrader")


class _Journal:
    """Reads whole lines from numbered files, each time from where it stopped."""

    def __init__(self) -> None:
        self.page, self.offset, self.has_more = -1, 0, False

    def read(self, pages: Mapping[int, Path]) -> list[bytes] | None:
        """None if its place is gone. It then starts again from the oldest page."""
        self.page = min(pages, default=-1) if self.page < 0 else self.page
        try:
            with pages[self.page].open("rb") as file:
                if file.seek(0, os.SEEK_END) < self.offset:
                    raise EOFError
                file.seek(self.offset)
                data = file.read(READ_BYTES)
        except (KeyError, FileNotFoundError, EOFError):
            had_place = self.page >= 0
            self.page, self.offset, self.has_more = -1, 0, False
            return None if had_place else []
        whole = data.rfind(b"\n") + 1
        self.offset += whole
        self.has_more = len(data) == READ_BYTES
        if self.has_more and not whole:
            raise _error(Fault.TOO_LARGE, f"a line is longer than {READ_BYTES // MIB} MiB.")
        if not self.has_more and self.page < max(pages):
            self.page, self.offset, self.has_more = self.page + 1, 0, True
        return data[:whole].splitlines()


class _Run:
    def __init__(self, name: str, settings: Settings) -> None:
        self._loaded_at = moment(int(name.partition("-")[0]))
        self.last: _Beat | _Closed | None = None
        self.executions: dict[str, list[Execution]] = {}
        self.shown: Reading | None = None
        self.is_garbled = self.has_bad_trade = False
        self._settings, self._status = settings, _Journal()
        self._forget_trades()

    def _forget_trades(self) -> None:
        self.trades, self._stamps = _Journal(), FutureStamps("Trades")
        self._session: TradeSession | None = None
        self._reading: Reading | None = None
        self._gaps: set[tuple[int, int]] = set()
        self._marks: tuple[str | None, bool] | None = None  # the reading's caveats, and its flag

    def read_status(self, pages: Mapping[int, Path]) -> None:
        while True:
            for line in self._status.read(pages) or ():
                try:
                    record = _decode(line)
                except ValueError:
                    self.is_garbled = True
                    continue
                if isinstance(record, _Executions):
                    self.executions[record.account] = record.executions
                else:
                    self.last, self.is_garbled = record, False
            if not self._status.has_more:
                return

    def blank(self, beat: _Beat, note: str | None) -> Reading:
        chart = Chart(symbol=beat.symbol, note=note, simulated=beat.provider in SIMULATED)
        return Reading(chart, self._loaded_at)

    def chart(self, beat: _Beat, pages: Mapping[int, Path]) -> Reading:
        if not beat.is_loading:
            self._read_trades(beat, pages)
            if self.trades.has_more:  # as after each page, also when it is not behind
                self._read_trades(beat, pages)
        is_behind = beat.is_loading or self.trades.has_more
        simulated = beat.provider in SIMULATED
        if is_behind or not (self._session and (last_at := self._session.last_at)):
            why = "Its earlier trades are being loaded." if is_behind else "It has no trade yet."
            return self.blank(beat, sentences(why, not is_behind and self._stamps.note()))
        gaps = set(beat.gaps)
        if "RTH" in beat.hours and self._settings.session == "eth":
            gaps.add((0, FAR_FUTURE))  # NinjaTrader ignores data outside the chart's hours
        for start, end in gaps - self._gaps:
            self._session.mark_gap(moment(start), moment(end))
        caveats = sentences(
            beat.provider == "Playback" and "NinjaTrader is playing back a past market.",
            self._stamps.note(),
            beat.period in ("Renko", "LineBreak") and not beat.history.trades and _NO_REPLAY,
            _seam(beat.history, last_at),
        )
        if not self._reading or gaps != self._gaps or (caveats, simulated) != self._marks:
            self._gaps, self._marks = gaps, (caveats, simulated)
            chart = self._session.chart()
            assert chart is not None
            chart = structs.replace(chart, note=sentences(caveats, chart.note), simulated=simulated)
            tables = self._session.tables(last_at, simulated=simulated)
            self._reading = Reading(chart, last_at, tables=tables)
        return self._reading

    def _read_trades(self, beat: _Beat, pages: Mapping[int, Path]) -> None:
        lines = [] if self.has_bad_trade else self.trades.read(pages)
        if lines is None:
            self._forget_trades()
            self.trades.has_more = True
        if not lines:
            return
        self._session = self._session or TradeSession(
            beat.symbol,
            session=self._settings.session,
            timeframe=_timeframe(beat, self._settings),
        )
        try:
            rows = np.loadtxt(lines, _TRADE, delimiter=";", comments=None, ndmin=1)
            if beat.history.trades >= ENOUGH_TRADES and not beat.history.buys:
                # Where history has no quotes NinjaTrader makes them up, and all trades look sales.
                rows["side"][rows["at"] <= beat.history.end] = 0
            batch = trade_batch(rows["at"], rows["price"], rows["size"], rows["side"])
            self._session.add(self._stamps.kept(batch, time.time()))
        except (ValueError, AggregatorError):
            self.has_bad_trade, self.trades.has_more = True, False
        self._reading = None


class NinjaTrader(VendorConnector):
    retry_s = (0.5, 5.0)
    is_polled = True

    def __init__(self, settings: Settings, surroundings: Surroundings) -> None:
        local = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
        folder = Path(settings.address or Path(local, "snapshot-aggregator", "ninjatrader"))
        self._settings, self.folder = settings, surroundings.folder / folder.expanduser()
        super().__init__(settings, "ninjatrader", ("chart", "account"), str(self.folder))
        self._publisher = AccountPublisher()
        self._ended_days = EndedDays()

    async def run(self, outlet: Outlet) -> None:
        self._runs: dict[str, _Run] = {}
        self._shown: dict[str, object] = {}  # by module: its charts, or its problem
        self._accounts_at = 0
        while True:
            try:
                self._poll(outlet)
            except OSError as error:
                fault = Fault.MISSING if isinstance(error, FileNotFoundError) else Fault.LOCKED
                problem = (
                    "{} cannot be read. Add the SnapshotExport indicator to a chart, and set"
                    " address to its Folder."
                )
                raise _error(fault, problem, found=str(self.folder)) from None
            await asyncio.sleep(0 if self._is_behind else POLL_S)

    def _poll(self, outlet: Outlet) -> None:
        files: dict[str, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
        for path in self.folder.iterdir():
            if match := _FILE.fullmatch(path.name):
                files[match[1]][match[3]][int(match[2])] = path
        self._runs = {name: self._runs.get(name) or _Run(name, self._settings) for name in files}
        live: dict[str, _Beat] = {}
        self._is_behind = False
        for name, run in self._runs.items():
            run.read_status(pages := files[name]["status"])
            if run.is_garbled and pages and _is_recent(pages[max(pages)].stat().st_mtime):
                problem = (
                    "its status cannot be read. Install this version's SnapshotExport.cs, and"
                    " restart NinjaTrader."
                )
                raise _error(Fault.WRONG_INDICATOR, problem)
            if isinstance(run.last, _Beat) and _is_recent(run.last.at / 1e6):
                live[name] = run.last
        if not live:
            return self._show_silence(outlet)
        newest = max(live, key=lambda name: live[name].at)
        if live[newest].at != self._accounts_at:
            self._accounts_at = live[newest].at
            self._show_accounts(outlet, live[newest], self._runs[newest].executions)
        charts = {}
        for key, name in self._keys(live, outlet.shares("chart")).items():
            charts[key] = self._chart(self._runs[name], live[name], files[name]["trades"])
        self.is_catching_up = self._is_behind or any(beat.is_loading for beat in live.values())
        self._show_charts(outlet, charts)

    def _keys(self, live: Mapping[str, _Beat], is_shared: bool) -> dict[str | None, str]:
        """Each different chart's run, by key. The front one is first, and has the feed's key."""
        runs: dict[tuple[str, str], str] = {}
        for name in sorted(live, key=lambda name: (live[name].front_at, name), reverse=True):
            runs.setdefault((live[name].symbol, _timeframe(live[name], self._settings)), name)
        front, *others = runs
        front_key = joined("/", self.info.key, front[0]) if is_shared else self.info.key
        keys, symbols = {front_key: runs[front]}, Counter(symbol for symbol, _ in runs)
        for symbol, timeframe in others:
            own = symbol if symbols[symbol] == 1 else f"{symbol} {timeframe}"
            keys[joined("/", self.info.key, own)] = runs[symbol, timeframe]
        return keys

    def _chart(self, run: _Run, beat: _Beat, pages: dict[int, Path]) -> _Shown:
        """One that fails keeps its last reading. The accounts and other charts do not need it."""
        try:
            run.shown = run.chart(beat, pages)
        except Exception as raised:
            error = explained(raised)
            if isinstance(raised, OSError):
                error = _error(Fault.LOCKED, "its trades cannot be read.")
            return run.shown or run.blank(beat, None), error
        self._is_behind |= run.trades.has_more
        if run.has_bad_trade:
            problem = "a trade cannot be read. Press F5 on the chart."
            return run.shown, _error(Fault.BAD_ROW, problem)
        if not beat.has_prices:
            problem = "NinjaTrader has no price connection for the chart."
            return run.shown, _error(Fault.DISCONNECTED, problem)
        return run.shown, None

    def _show_charts(self, outlet: Outlet, charts: Mapping[str | None, _Shown]) -> None:
        """The topics are named here, since an outlet would give the front chart a key too."""
        shown = [
            (key, it, error.reason() if error else None) for key, (it, error) in charts.items()
        ]
        if self._shown.get("chart") == shown:
            return
        self._shown["chart"] = shown
        errors = (error for _, error in charts.values() if error)
        try:
            messages = [self._message(*each, is_front=each is shown[0]) for each in shown]
            readings = {key: reading for key, reading, _ in shown}
            outlet.pass_on("chart", messages, next(errors, None), readings)
        except AggregatorError as error:
            outlet.fail(explained(error), "chart")

    def _message(
        self, key: str | None, reading: Reading, problem: str | None, *, is_front: bool
    ) -> Outgoing:
        if not is_front:
            reading = with_note("This chart is not the one in front.", reading)
        message = checked(_CHART, reading.state, key, reading.as_of, None, self.info.stale_after_s)
        return structs.replace(message, problem=problem)

    def _show_silence(self, outlet: Outlet) -> None:
        self._accounts_at = 0
        ends = (run.last for run in self._runs.values() if run.last)
        last = max(ends, key=lambda record: record.at, default=None)
        if isinstance(last, _Beat):
            problem = f"SnapshotExport's last heartbeat is over {SILENT_S:g} s from this clock."
            error = _error(Fault.STOPPED, problem)
        else:
            fault = Fault.CLOSED if last else Fault.MISSING
            error = _error(fault, "no open chart has the SnapshotExport indicator.")
        self._fail(outlet, "account", error)
        if isinstance(last, _Closed):
            self._show_charts(outlet, {})
        else:
            self._fail(outlet, "chart", error)

    def _show_accounts(
        self, outlet: Outlet, beat: _Beat, executions: Mapping[str, list[Execution]]
    ) -> None:
        stated = {account.name: account for account in beat.accounts}
        names = dict.fromkeys(self._settings.accounts or stated)
        chosen = [stated[name] for name in names if name in stated]
        if not chosen:
            error = _error(Fault.DISCONNECTED, "NinjaTrader has no broker connection.")
            if stated:
                problem = "none of the accounts in the settings is connected in NinjaTrader."
                error = _error(Fault.NEEDS_SETTING, problem, setting="accounts")
            return self._fail(outlet, "account", error)
        results = {
            it.name: attempt(
                account_reading, it, executions.get(it.name), beat.at, self._ended_days
            )
            for it in chosen
        }
        note = "NinjaTrader has no connected account of this name."
        for name in sorted(names - stated.keys()):
            results[name] = Reading(Account(name=name, note=note), moment(beat.at), name)
        lost = _error(Fault.DISCONNECTED, "NinjaTrader has lost a broker's connection.")
        self._shown.pop("account", None)
        self._publisher.publish(outlet, results, {it.name: lost for it in chosen if it.lost_at})

    def _fail(self, outlet: Outlet, module: str, error: SourceError) -> None:
        """Acts only on a change."""
        if self._shown.get(module) != error.problem:
            self._shown[module] = error.problem
            outlet.fail(error, module)


def _seam(history: _History, last_at: datetime) -> str | None:
    if not history.doubtful or trading_day(at := moment(history.end)) != trading_day(last_at):
        return None
    return (
        f"Trades at {at.astimezone(NEW_YORK):%H:%M:%S} New York, where history meets live data,"
        f" may be missing: {history.doubtful:,} at most."
    )


def _timeframe(beat: _Beat, settings: Settings) -> str:
    """By default the chart's own, if its bars go by the clock and are shorter than a day."""
    unit, limit = {"Second": ("s", 10_000), "Minute": ("m", 1440)}.get(beat.period, ("", 0))
    own = f"{beat.period_value}{unit}" if 0 < beat.period_value < limit else "1m"
    return settings.timeframe or own


def _is_recent(timestamp: float) -> bool:
    return abs(time.time() - timestamp) <= SILENT_S
