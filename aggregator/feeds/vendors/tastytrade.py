"""Gamma exposure from tastytrade: the chain over HTTP, then its greeks and open interest live."""

import asyncio
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated, Generic, TypeVar
from urllib.parse import quote, urlsplit

import msgspec
from msgspec import Meta, Struct, structs

from aggregator.core.limits import MIB
from aggregator.feeds.chart.future_stamps import FutureStamps
from aggregator.feeds.gex.live_chain import Listed, LiveChain
from aggregator.feeds.run.errors import Fault, SourceError, explained
from aggregator.feeds.run.inputs import BadOption, Positive, Reading, sentences
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.sources import http
from aggregator.feeds.vendors import dxlink
from aggregator.feeds.vendors.connector import Surroundings, VendorConnector, VendorSettings
from aggregator.key_store import origin
from aggregator.markets.contracts import expires_at, underlying
from aggregator.markets.hours import DAY, NEW_YORK
from aggregator.modules import Gex
from aggregator.modules.fields import Time
from aggregator.modules.strikes.table import Strikes

if TYPE_CHECKING:
    import httpx2

MAX_SUBSCRIPTIONS = 25_000  # on one connection
MAX_CONTRACTS = (MAX_SUBSCRIPTIONS - 1) // 2  # each takes two, and spot takes one
SUBSCRIPTIONS_A_MINUTE = 9_500  # the limit is 10,000, and may be for all of a user's feeds
MAX_REPLY_BYTES = 32 * MIB
REQUEST_S = 30.0
SETTING_PAUSE_S = 600.0  # the chain is megabytes long, and seldom changes
PUBLISH_S = 1.0
TABLE_S = 15.0  # between two tables of strikes, which are far larger than the state
SETTLE_S = 10.0  # with no new contract for this long, the rest are not coming
DELAY_S = 15 * 60
STALE_AFTER_S = 5 * 60

T = TypeVar("T")
Token = Annotated[str, Meta(pattern=r"\A[!-~]+\Z")]


class Settings(VendorSettings, frozen=True, kw_only=True):
    secrets = ("TASTYTRADE_CLIENT_SECRET", "TASTYTRADE_REFRESH_TOKEN")

    symbol: str
    max_days: Annotated[int, Meta(ge=0, le=36500)] = 30
    carry: Annotated[float, Meta(gt=-1, lt=1)] | None = None
    address: str = "https://api.tastyworks.com"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Z][A-Z\d./]{0,11}", underlying(self.symbol), re.ASCII):
            raise BadOption("symbol is a stock, fund or index, as in SPX. Futures are not read")
        if not http.keeps_secrets(self.address, "http"):
            raise BadOption("address is an https:// URL, or an http:// one on this machine")

    def secret_address(self) -> str:
        return origin(self.address)


def is_sandbox(address: str) -> bool:
    return (urlsplit(address).hostname or "").startswith("api.cert.")


class _Reply(Struct, Generic[T]):
    data: T


class _Grant(Struct):
    access_token: Token


class _QuoteToken(Struct, rename="kebab"):
    token: Token
    dxlink_url: str
    level: str = ""
    expires_at: Time | None = None

    def delay_s(self) -> float:
        marks = f"{self.level} {self.dxlink_url}".lower()
        return DELAY_S if "demo" in marks or "delayed" in marks else 0


class _Strike(Struct, rename="kebab"):
    strike_price: Positive
    call_streamer_symbol: str
    put_streamer_symbol: str


class _Expiration(Struct, rename="kebab"):
    expiration_date: date
    strikes: list[_Strike]


class _Root(Struct, rename="kebab"):
    root_symbol: str
    option_chain_type: str
    shares_per_contract: Positive
    expirations: list[_Expiration]


class _Roots(Struct):
    items: list[_Root]


@dataclass
class _Subscription:
    """What to stream and with which token. It outlives a connection, but not a day."""

    quotes: _QuoteToken
    contracts: list[Listed]
    scope: str | None  # for the note
    ends_at: float
    was_accepted: bool = False


class Tastytrade(VendorConnector):
    def __init__(self, settings: Settings, surroundings: Surroundings) -> None:
        self.settings, self.symbol = settings, underlying(settings.symbol)
        name = f"tastytrade {self.symbol}"
        super().__init__(settings, name, ("gex",), settings.address, settings.max_days)
        self.clock: Callable[[], float] = time.time
        self._kept: _Subscription | None = None
        self._shows_levels = False
        self._tables: tuple[Strikes, ...] = ()
        self._table_due = 0.0  # on the monotonic clock
        self._is_table_behind = False
        self._stamps = FutureStamps("Trades and greeks")

    async def run(self, outlet: Outlet) -> None:
        while True:
            kept, self._kept = self._kept, None
            subscription = kept if kept and self.clock() < kept.ends_at else await self._prepare()
            try:
                await self._stream(subscription, outlet)
            except* SourceError as errors:
                raise self._judged(explained(errors), subscription) from None

    def _judged(self, error: SourceError, subscription: _Subscription) -> SourceError:
        """Only the refusal of a new token is final. One that worked before has expired."""
        if error.fault is not Fault.LOGIN_REFUSED:
            return replace(error, source=self.info.name)
        self._kept = None
        expiry = subscription.quotes.expires_at
        if subscription.was_accepted or (expiry and expiry.timestamp() <= self.clock()):
            # Too many streams are refused alike, and a broken one counts until it times out.
            problem = "the stream's token has expired, or too many streams are open."
            return self.error(Fault.DISCONNECTED, problem, retry_after_s=dxlink.LIMIT_PAUSE_S)
        problem = (
            "the stream refused a new token. Check that the account may stream quotes and has"
            " under 5 streams open, then start again."
        )
        return self.error(Fault.LOGIN_REFUSED, problem)

    async def _prepare(self) -> _Subscription:
        """An access token lasts 15 minutes, so each of these rare calls gets its own."""
        login = {
            "grant_type": "refresh_token",
            "client_secret": await self.secret("TASTYTRADE_CLIENT_SECRET"),
            "refresh_token": await self.secret("TASTYTRADE_REFRESH_TOKEN"),
        }
        async with http.new_client(self.info.name) as client:
            client.headers["Accept"] = "application/json"
            grant = await self._ask(client, "/oauth/token", _Grant, login)
            client.headers["Authorization"] = f"Bearer {grant.access_token}"
            quotes = (await self._ask(client, "/api-quote-tokens", _Reply[_QuoteToken])).data
            path = f"/option-chains/{quote(self.symbol, safe='')}/nested"
            roots = (await self._ask(client, path, _Reply[_Roots], setting="symbol")).data.items
        if not http.keeps_secrets(quotes.dxlink_url, "ws"):
            raise self.error(Fault.BROKEN_REPLY, "the stream's address is not an encrypted one.")
        now = self.clock()
        today = datetime.fromtimestamp(now, NEW_YORK).date()
        ends = [datetime.combine(today + DAY, datetime.min.time(), NEW_YORK), quotes.expires_at]
        # After a merger or split, an adjusted contract's strike is no price of the underlying.
        standard = [root for root in roots if root.option_chain_type == "Standard"]
        scope = sentences(
            f"Only expiries within {self.settings.max_days} days.",
            len(standard) < len(roots) and "Adjusted contracts are left out.",
        )
        return _Subscription(
            quotes,
            self._contracts(standard, today, now - quotes.delay_s()),
            scope,
            ends_at=min(end.timestamp() for end in ends if end and end.timestamp() > now),
        )

    async def _ask(
        self,
        client: "httpx2.AsyncClient",
        path: str,
        kind: type[T],
        login: dict[str, str] | None = None,
        setting: str = "",
    ) -> T:
        """The login is the only POST. `setting` is to blame if the path is not found."""
        name, url = self.info.name, self.settings.address.rstrip("/") + path
        async with (
            http.exchange(name, REQUEST_S),
            client.stream("POST" if login else "GET", url, json=login) as response,
        ):
            status = response.status_code
            if status in ((400, 401, 403) if login else (403,)):
                problem = (
                    "it refused the login. Check TASTYTRADE_CLIENT_SECRET, TASTYTRADE_REFRESH_TOKEN"
                    " and that the grant has the read scope, then start again."
                )
                raise self.error(Fault.LOGIN_REFUSED, problem, status=status)
            if status == 404 and setting:
                raise self._no_options()
            if status != 200:
                raise http.refusal(response, name)
            body = await http.body_of(response, name, MAX_REPLY_BYTES)
        try:
            return msgspec.json.decode(body, type=kind, strict=False)  # strikes are text
        except (ValueError, RecursionError):
            raise self.error(Fault.BROKEN_REPLY, f"its answer to {path} cannot be read.") from None

    def _contracts(self, roots: list[_Root], today: date, now: float) -> list[Listed]:
        if not any(root.expirations for root in roots):
            raise self._no_options()
        days_of: dict[str, tuple[int, Listed]] = {}
        for root in roots:
            for expiration in root.expirations:
                days = (expiration.expiration_date - today).days
                if not 0 <= days <= self.settings.max_days:
                    continue
                if (at := expires_at(root.root_symbol, expiration.expiration_date)) <= now:
                    continue
                for strike in expiration.strikes:
                    sides = {strike.call_streamer_symbol: True, strike.put_streamer_symbol: False}
                    for symbol, is_call in sides.items():
                        terms = at, strike.strike_price, is_call, root.shares_per_contract
                        days_of[symbol] = days, Listed(symbol, *terms)
        listed = sorted(days_of.values())
        if len(listed) > MAX_CONTRACTS:
            fitting = listed[MAX_CONTRACTS][0] - 1
            problem = (
                f"{len(listed):,} contracts expire within {self.settings.max_days} days, and one"
                f" connection can stream {MAX_CONTRACTS:,}. Set max_days to {fitting} or less."
            )
            raise self._needs("max_days", problem)
        return [contract for _, contract in listed]

    def _no_options(self) -> SourceError:
        return self._needs("symbol", f"it lists no options on {self.symbol}. Check symbol.")

    def _needs(self, setting: str, problem: str) -> SourceError:
        fault = Fault.NEEDS_SETTING
        return self.error(fault, problem, setting=setting, retry_after_s=SETTING_PAUSE_S)

    async def _stream(self, subscription: _Subscription, outlet: Outlet) -> None:
        """Until the subscription ends. Nothing of an earlier connection is mixed in."""
        self.is_catching_up = True
        self._stamps = FutureStamps(self._stamps.kind)
        quotes, contracts = subscription.quotes, subscription.contracts
        chain = LiveChain(self.symbol, contracts)
        # An index has no quotes, and a quote may have no time, so spot is the last trade.
        wanted: list[tuple[type[dxlink.Event], str]] = [(dxlink.Trade, self.symbol)]
        wanted += [(kind, c.symbol) for c in contracts for kind in (dxlink.Summary, dxlink.Greeks)]
        async with (
            dxlink.opened(quotes.dxlink_url, quotes.token) as stream,
            asyncio.TaskGroup() as group,
        ):
            subscription.was_accepted, self._kept = True, subscription
            tasks = [
                subscribing := group.create_task(
                    stream.subscribe(wanted, 60 / SUBSCRIPTIONS_A_MINUTE)
                ),
                group.create_task(stream.keep_alive()),
                group.create_task(self._listen(stream, chain, quotes.delay_s())),
            ]
            await self._report(chain, subscription, subscribing, outlet)
            for task in tasks:
                task.cancel()

    async def _listen(self, stream: dxlink.Stream, chain: LiveChain, delay_s: float) -> None:
        while True:
            events = await stream.events()
            now = self.clock() - delay_s
            for event in events:
                match event:
                    case dxlink.Greeks(time=ms) | dxlink.Trade(time=ms) if not self._stamps.admits(
                        ms / 1000, now + delay_s
                    ):
                        pass
                    case dxlink.Greeks(symbol, time=ms, volatility=iv, gamma=gamma, delta=delta):
                        chain.set_greeks(symbol, ms / 1000, now, iv=iv, gamma=gamma, delta=delta)
                    case dxlink.Summary(symbol, open_interest=interest):
                        chain.set_interest(symbol, interest)
                    case dxlink.Trade(self.symbol, time=ms, price=price):
                        chain.set_spot(ms / 1000, now, price)

    async def _report(
        self,
        chain: LiveChain,
        subscription: _Subscription,
        subscribing: asyncio.Task[None],
        outlet: Outlet,
    ) -> None:
        awaited, settled_at, shown = chain.awaited, math.inf, None
        while self.clock() < subscription.ends_at:
            if chain.awaited != awaited or not subscribing.done():
                awaited, settled_at = chain.awaited, time.monotonic() + SETTLE_S
            if not awaited or time.monotonic() > settled_at:
                self.is_catching_up = False
            now = self.clock() - subscription.quotes.delay_s()
            left_out = self._stamps.note()
            version = chain.changes, chain.unexpired(now).sum(), self.is_catching_up, left_out
            # While the chain loads again, the last levels stay, at their true age.
            is_table_due = self._is_table_behind and time.monotonic() >= self._table_due
            if (version != shown or is_table_due) and not (
                self.is_catching_up and self._shows_levels
            ):
                shown = version
                self._publish(chain, subscription, now, outlet)
            await asyncio.sleep(PUBLISH_S)

    def _publish(
        self, chain: LiveChain, subscription: _Subscription, now: float, outlet: Outlet
    ) -> None:
        delay_s = subscription.quotes.delay_s()
        state, as_of = Gex(symbol=self.symbol), datetime.fromtimestamp(now, UTC)
        note, error = None, None
        if not chain.unexpired(now).any():
            note = "No levels: no contract in range is unexpired."
        elif self.is_catching_up:
            note = f"No levels yet: the chain is loading. {chain.progress(now)}"
        elif lack := chain.lack(now):
            note = f"No levels: {lack}. {chain.progress(now)}"
            error = self.error(Fault.INCOMPLETE, f"{lack}.")
        else:
            try:
                state, as_of, table = chain.exposure(now, self.settings.carry)
                self._renew_table(table, state, as_of)
            except SourceError as raised:
                note, error = f"No levels: {raised}", replace(raised, source=self.info.name)
        self._shows_levels = note is None
        if not self._shows_levels:
            self._tables, self._is_table_behind = (), False
        whole_note = sentences(
            delay_s and "Quotes are delayed by about 15 minutes.",
            self._stamps.note(),
            note or state.note,
            subscription.scope,
        )
        state = structs.replace(state, note=whole_note, simulated=is_sandbox(self.settings.address))
        reading = Reading(state, as_of, stale_after_s=STALE_AFTER_S + delay_s, tables=self._tables)
        outlet.publish("gex", [reading], error)

    def _renew_table(
        self, table: Callable[[datetime], Strikes], state: Gex, as_of: datetime
    ) -> None:
        """At once if gamma has become known or unknown, so that the two never differ on that."""
        is_alike = any((it.gamma is None) == (state.total_gex is None) for it in self._tables)
        self._is_table_behind = is_alike and time.monotonic() < self._table_due
        if not self._is_table_behind:
            renewed = structs.replace(table(as_of), simulated=is_sandbox(self.settings.address))
            self._tables, self._table_due = (renewed,), time.monotonic() + TABLE_S
