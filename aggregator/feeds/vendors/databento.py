"""Databento's live gateway: trades over a plain socket, as one chart a symbol.

Every connection asks for all the replay there is, about a day. The accumulators outlive it and
skip what they have counted, since a rebuild would lose a prior day that the replay no longer holds.
"""

import asyncio
import hashlib
import re
import time
from datetime import UTC, datetime
from typing import Annotated
from urllib.parse import urlsplit

import databento_dbn as dbn
import numpy as np
from msgspec import Meta, structs

from aggregator.core.limits import MAX_KEYS, MIB
from aggregator.feeds.chart.batches import MINUTE, TRADE, Batch, moment
from aggregator.feeds.chart.dbn import DbnStream, SymbolBatch
from aggregator.feeds.chart.future_stamps import FutureStamps
from aggregator.feeds.chart.session import TradeSession, timeframe_length
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import BadOption, Reading, Session, sentences, with_note
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.vendors.connector import Surroundings, VendorConnector, VendorSettings
from aggregator.key_store import origin
from aggregator.markets.venues import markets_of
from aggregator.modules import Chart

KEY_VARIABLE = "DATABENTO_API_KEY"
PORT = 13000
HEARTBEAT_S = 5  # the least that the gateway allows
SILENCE_S = 15.0
CONNECT_S = LOGIN_S = 30.0
# Between reads, so that trades gather: a batch costs about the same whatever its size.
LIVE_PAUSE_S, REPLAY_PAUSE_S = 0.1, 0.001

CATCHING_UP = "Catching up on the session's trades has not finished, so no figure is known."
INTERRUPTED = "Not live: these figures are from before a break in the connection."

_SYMBOL = re.compile(r"(?!.*\.(FUT|OPT|SPOT)$)[A-Z\d][A-Z\d .:-]{0,39}")
_CONTINUOUS = re.compile(r"(\w+)(\.[cnv]\.\d+)", re.IGNORECASE)
_ERRORS: dict[object, Fault] = {
    dbn.ErrorCode.AUTH_FAILED: Fault.LOGIN_REFUSED,
    dbn.ErrorCode.API_KEY_DEACTIVATED: Fault.LOGIN_REFUSED,
    dbn.ErrorCode.SYMBOL_RESOLUTION_FAILED: Fault.NEEDS_SETTING,
}


class Settings(VendorSettings, frozen=True, kw_only=True):
    secrets = (KEY_VARIABLE,)

    symbols: str | tuple[str, ...]
    dataset: Annotated[str, Meta(pattern=r"^[A-Z\d]{1,16}\.[A-Z\d]{1,16}\Z")] = "GLBX.MDP3"
    address: str | None = None
    timeframe: str = "1m"
    session: Session = "eth"

    def __post_init__(self) -> None:
        timeframe_length(self.timeframe)
        self.gateway()
        names = self.names()
        if not (0 < len(names) <= MAX_KEYS and all(_SYMBOL.fullmatch(n.upper()) for n in names)):
            raise BadOption(
                f'symbols is a list of 1 to {MAX_KEYS} single contracts, as in ["ESH7", "NQ.v.0"]'
            )

    def names(self) -> list[str]:
        """As the gateway spells them."""
        given = [self.symbols] if isinstance(self.symbols, str) else self.symbols
        names = (name.strip().upper() for name in given)
        spelt = (_CONTINUOUS.sub(lambda it: it[1] + it[2].lower(), name) for name in names)
        return list(dict.fromkeys(spelt))

    def gateway(self) -> tuple[str, int]:
        if self.address is None:
            return f"{self.dataset.lower().replace('.', '-')}.lsg.databento.com", PORT
        try:
            url = urlsplit("//" + self.address.removeprefix("tcp://"))
            if url.hostname and url.hostname.encode("idna") and not url.path:
                return url.hostname, url.port or PORT
        except ValueError:
            pass
        raise BadOption(f"address is a host and a port, as in 127.0.0.1:{PORT}")

    def secret_address(self) -> str:
        host, port = self.gateway()
        return origin(f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}")


class LiveChart:
    """One contract's trades, each counted once however often it is replayed."""

    def __init__(self, contract: str, settings: Settings) -> None:
        self.session = TradeSession(
            contract,
            session=settings.session,
            timeframe=settings.timeframe,
            exchange=settings.dataset,
        )
        self._market = markets_of(contract, settings.dataset)[0]
        # Places on the tape: the latest time so far, and how many trades have come at that time.
        self._counted = self._received = (0, 0)
        self.stamps = FutureStamps("Trades")

    def rewind(self) -> None:
        self._received = (0, 0)
        self.stamps.rewind()

    def add(self, trades: Batch) -> None:
        if not len(trades := self.stamps.kept(trades, time.time())):
            return
        at, count = self._received
        times = np.maximum(np.maximum.accumulate(trades["at"]), at)
        known_at, known_count = self._counted
        first, last = (int(times.searchsorted(known_at, side)) for side in ("left", "right"))
        known = min(first + max(known_count - count * (at == known_at), 0), last)
        self.session.add(trades[known:])
        end = int(times[-1])
        self._received = end, len(times) - int(times.searchsorted(end)) + count * (at == end)
        self._counted = max(self._counted, self._received)

    def mark_gap(self, start: datetime, end: datetime) -> None:
        """Nothing is missing from a weekend, nor before a session's first trade."""
        if market := self._market:
            start, day = max(start, market.stretch(start).start), market.stretch(end).day
            if end - market.due(day) < MINUTE:
                end = min(end, market.session(day)[0])
        if start < end:
            self.session.mark_gap(start, end)


class Databento(VendorConnector):
    def __init__(self, settings: Settings, surroundings: Surroundings) -> None:
        self._settings, self._symbols = settings, settings.names()
        subject = settings.gateway(), settings.dataset, self._symbols
        super().__init__(settings, "databento", ("chart",), *subject)
        self.is_catching_up = True
        self._api_key = ""
        self._charts: dict[str, LiveChart] = {}  # by contract
        self._readings: dict[str, Reading] = {}  # by symbol, as last published while live
        self._heard_until: datetime | None = None  # on the gateway's clock: no trade is missing
        self._begin()

    def _begin(self) -> None:
        """Forgets what held for one connection only."""
        self._contracts: dict[str, str] = {}  # by symbol
        self._changed: set[str] = set()  # contracts
        self._unresolved = self._left_out = 0
        self._rtype: int | None = None
        self._replay_began: datetime | None = None
        if self._heard_until is None:
            self._charts.clear()
        for live in self._charts.values():
            live.rewind()

    async def run(self, outlet: Outlet) -> None:
        self._api_key = await self.secret(KEY_VARIABLE)
        self._begin()
        reader, writer = await self._connect()
        try:
            async with asyncio.timeout(LOGIN_S):
                await self._log_in(reader, writer)
            writer.write(self._subscriptions())
            if not self._readings:
                waiting = [self._without_figures(name, CATCHING_UP) for name in self._symbols]
                outlet.publish("chart", waiting)
            await self._follow(reader, outlet)
        except TimeoutError:
            raise self.error(Fault.TIMEOUT, "the gateway has fallen silent.") from None
        except (OSError, EOFError):
            raise self.error(Fault.DISCONNECTED, "the connection was lost.") from None
        finally:
            writer.transport.abort()
            if not self.is_catching_up:
                self.is_catching_up = True
                if not (task := asyncio.current_task()) or not task.cancelling():
                    old = [with_note(INTERRUPTED, reading) for reading in self._readings.values()]
                    outlet.publish("chart", old)

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        host, port = self._settings.gateway()
        try:
            async with asyncio.timeout(CONNECT_S):
                return await asyncio.open_connection(host, port, limit=MIB)
        except OSError as error:
            problem = f"cannot connect to {host}:{port} ({error.strerror or 'no answer'})."
            raise self.error(Fault.UNREACHABLE, problem) from None

    async def _log_in(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The key stays here: only a hash and its last five characters are sent."""
        key = self._api_key
        await self._line(reader, "lsg_version")
        challenge = (await self._line(reader, "cram"))["cram"]
        proof = hashlib.sha256(f"{challenge}|{key}".encode()).hexdigest()
        writer.write(
            f"auth={proof}-{key[-5:]}|dataset={self._settings.dataset}|encoding=dbn|ts_out=0"
            f"|compression=none|heartbeat_interval_s={HEARTBEAT_S}|slow_reader_behavior=warn\n".encode()
        )
        answer = await self._line(reader, "success")
        if answer["success"] != "1":
            text = answer.get("error", "")
            # This answer has no code. A connection that broke may still count against the limit.
            is_full = "connection limit" in text.lower()
            raise self._refusal(Fault.STATUS if is_full else Fault.LOGIN_REFUSED, text)

    async def _line(self, reader: asyncio.StreamReader, expected: str) -> dict[str, str]:
        try:
            line = (await reader.readuntil()).decode(errors="replace").strip()
        except asyncio.LimitOverrunError:
            line = ""
        fields = dict(field.partition("=")[::2] for field in line.split("|"))
        if expected not in fields:
            raise self.error(Fault.BROKEN_REPLY, "it does not answer as Databento's gateway does.")
        return fields

    def _subscriptions(self) -> bytes:
        kinds: dict[str, list[str]] = {}
        for name in self._symbols:
            kind = "continuous" if _CONTINUOUS.fullmatch(name) else "raw_symbol"
            kinds.setdefault(kind, []).append(name)
        lines = [
            f"schema=trades|stype_in={kind}|symbols={','.join(names)}|start=0|snapshot=0"
            f"|id={number}|is_last=1\n"
            for number, (kind, names) in enumerate(kinds.items())
        ]
        return "".join([*lines, "start_session=0\n"]).encode()

    async def _follow(self, reader: asyncio.StreamReader, outlet: Outlet) -> None:
        stream = DbnStream(self.info.name, may_leave_out=True)
        while True:
            async with asyncio.timeout(SILENCE_S):
                data = await reader.read(MIB)
            if not data:
                raise EOFError
            is_live = not self.is_catching_up
            for item in stream.feed(data):
                if isinstance(item, SymbolBatch):
                    self._add(item, is_live)
                elif isinstance(item, dbn.SymbolMappingMsg):
                    self._contracts[item.stype_in_symbol] = item.stype_out_symbol
                    self._changed.add(item.stype_out_symbol)
                elif isinstance(item, dbn.ErrorMsg):
                    self._on_error(item)
                elif item.code == dbn.SystemCode.REPLAY_COMPLETED:
                    self._join(moment(item.ts_event // 1000))
                    is_live = True
                elif is_live and item.is_heartbeat():
                    self._hear(moment(item.ts_event // 1000))
            if stream.left_out != self._left_out:  # it does not say of which symbol
                self._left_out = stream.left_out
                self._changed.update(map(self._contract, self._symbols))
            if is_live:
                self._publish(outlet)
                self.is_catching_up = False
                await asyncio.sleep(LIVE_PAUSE_S)
            else:
                await asyncio.sleep(REPLAY_PAUSE_S if len(data) < MIB else 0)

    def _add(self, records: SymbolBatch, is_live: bool) -> None:
        contract, rtype, trades = records
        if trades.dtype != TRADE or self._rtype not in (None, rtype):  # two types repeat each other
            return
        self._rtype, first = rtype, moment(int(trades["at"][0]))
        self._replay_began = min(first, self._replay_began or first)
        if contract in map(self._contract, self._symbols):
            if contract not in self._charts:
                self._charts[contract] = LiveChart(contract, self._settings)
            self._charts[contract].add(trades)
            self._changed.add(contract)
            if is_live and (last_at := self._charts[contract].session.last_at):
                self._hear(last_at)

    def _hear(self, at: datetime) -> None:
        at = min(at, datetime.now(UTC))  # or a wrong stamp would hide a later break
        self._heard_until = max(at, self._heard_until or at)

    def _join(self, now: datetime) -> None:
        """The replay is over. If it began after the break did, what lies between is lost."""
        if self._heard_until:
            for live in self._charts.values():
                live.mark_gap(self._heard_until, self._replay_began or now)
        self._changed.update(map(self._contract, self._symbols))
        self._hear(now)

    def _on_error(self, message: dbn.ErrorMsg) -> None:
        if message.code == dbn.ErrorCode.SYMBOL_RESOLUTION_FAILED:  # once for each such symbol
            self._unresolved += 1
            if self._unresolved < len(self._symbols):
                return
        elif message.code == dbn.ErrorCode.SKIPPED_RECORDS_AFTER_SLOW_READING:
            self._heard_until = None  # it does not say which, so the next connection starts afresh
        fault = _ERRORS.get(message.code, Fault.STATUS)
        raise self._refusal(fault, message.err, int(message.code))

    def _refusal(self, fault: Fault, text: str, code: int | None = None) -> SourceError:
        setting = {Fault.LOGIN_REFUSED: KEY_VARIABLE, Fault.NEEDS_SETTING: "symbols"}.get(fault, "")
        found = "…" if self._api_key[-5:] in text else text[:200]
        return self.error(fault, "the gateway says: {}", found=found, setting=setting, status=code)

    def _contract(self, symbol: str) -> str:
        return self._contracts.get(symbol, symbol)

    def _publish(self, outlet: Outlet) -> None:
        contracts = {symbol: self._contract(symbol) for symbol in self._symbols}
        self._charts = {name: it for name, it in self._charts.items() if name in contracts.values()}
        for symbol, contract in contracts.items():
            if contract in self._changed:
                self._readings[symbol] = self._reading(symbol, contract)
        if self._changed:
            self._changed.clear()
            outlet.publish("chart", list(self._readings.values()))

    def _reading(self, symbol: str, contract: str) -> Reading:
        """As of its last trade: a heartbeat makes no price younger."""
        live = self._charts.get(contract)
        if not (live and (chart := live.session.chart()) and (at := live.session.last_at)):
            if live and (left_out := live.stamps.note()):
                return self._without_figures(symbol, f"No price is known. {left_out}")
            if symbol in self._contracts:
                note = "No price is known: Databento's last day of data has no trade in it."
                return self._without_figures(symbol, note)
            note = f"No price is known: Databento does not know the symbol {symbol}."
            return structs.replace(self._without_figures(symbol, note), warnings=(note,))
        note_of_chart = sentences(
            live.stamps.note(),
            chart.note,
            self._left_out
            and f"The feed's trades with no price or time ({self._left_out:,}) are left out.",
            symbol != contract and f"This is the one contract that {symbol} stands for.",
        )
        chart = structs.replace(chart, note=note_of_chart)
        as_of = min(at, datetime.now(UTC))
        return Reading(chart, as_of, self._key(symbol), tables=live.session.tables(as_of))

    def _without_figures(self, symbol: str, note: str) -> Reading:
        chart = Chart(symbol=self._contract(symbol), note=note)
        return Reading(chart, datetime.now(UTC), self._key(symbol))

    def _key(self, symbol: str) -> str | None:
        return symbol if len(self._symbols) > 1 else None
