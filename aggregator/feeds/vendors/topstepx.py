"""TopstepX accounts, polled from the ProjectX REST API. The key can trade; this client cannot."""

import dataclasses
import functools
import re
import time
from collections import Counter
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, cast

import msgspec
from msgspec import Meta, Struct, structs

from aggregator.core.limits import MIB
from aggregator.core.updates import AHEAD
from aggregator.feeds.account import fifo as book
from aggregator.feeds.account.history import Tables, one_day
from aggregator.feeds.account.ledger import Day, trades_of_day
from aggregator.feeds.account.round_trips import unlisted
from aggregator.feeds.run.errors import Fault, SourceError, explained
from aggregator.feeds.run.inputs import BadOption, Reading, sentences, significant
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.sources import http
from aggregator.feeds.vendors.accounts import AccountPublisher, attempt
from aggregator.feeds.vendors.connector import Surroundings, VendorConnector, VendorSettings
from aggregator.feeds.vendors.days import Days, carried, day_lows, days_of, held_before
from aggregator.feeds.vendors.pace import Pace
from aggregator.key_store import origin
from aggregator.markets.point_values import point_value
from aggregator.markets.venues import CME
from aggregator.modules.account.state import Account, Order, Position
from aggregator.modules.fields import Count, Name, Time

if TYPE_CHECKING:
    import httpx2

NAME = "topstepx"
MINUTE_S = 60.0  # the vendor allows 200 requests in one
TIMEOUT_S = 10.0
RENEW_AFTER_S = 12 * 3600  # half a token's life
STALE_AFTER_S = 120
MAX_REPLY_BYTES = 16 * MIB
MAX_READS = 3  # of one account in a row while its fills keep arriving, so that others get a turn

LONG, BUY = 1, 0
OPEN, CANCELLING = 1, 7
ENDED = (2, 3, 4, 5)  # filled, cancelled, expired, rejected
TRAILING_STOP = 5
ORDER_TYPES: dict[int, Literal["market", "limit", "stop", "stop_limit"]] = {
    1: "limit", 2: "market", 3: "stop_limit", 4: "stop", TRAILING_STOP: "stop",
    6: "limit", 7: "limit",  # join the bid, and the ask
}  # fmt: skip
NOT_REFUSALS = (0, 8)  # of a failed login: no reason, and the vendor's own fault
REMEDIES = {
    7: "Sign the agreements on TopstepX",
    9: "Subscribe to API access",
    10: "Ask Topstep to allow API keys for this login",
}

Token = Annotated[str, Meta(pattern=r"\A[!-~]*\Z")]  # it goes into a header


class Settings(VendorSettings, frozen=True, kw_only=True):
    secrets = ("TOPSTEPX_USERNAME", "TOPSTEPX_API_KEY")

    address: str = "https://api.topstepx.com"
    accounts: tuple[Name, ...] = ()
    requests_per_minute: Annotated[int, Meta(ge=10, le=180)] = 120

    def __post_init__(self) -> None:
        has_more = re.search(r"[/?#@]", self.address.rstrip("/").partition("//")[2])
        if has_more or not http.keeps_secrets(self.address, "http"):  # the path is ours to choose
            raise BadOption(
                "address is https:// and a host, as in https://api.topstepx.com. Only a loopback"
                " address, such as 127.0.0.1, may use http://"
            )

    def secret_address(self) -> str:
        return origin(self.address)


class Model(Struct, frozen=True, kw_only=True, rename="camel"):
    """The fields that we use of one of the vendor's types."""


class Listed(Model, frozen=True):
    id: int
    name: Name
    balance: float
    can_trade: bool


class Held(Model, frozen=True):
    contract_id: Name
    creation_timestamp: Time
    type: Literal[1, 2]
    size: Count
    average_price: float


class Placed(Model, frozen=True):
    contract_id: Name
    status: int
    type: int
    side: Literal[0, 1]
    size: Count
    fill_volume: Count | None = None
    limit_price: float | None = None
    stop_price: float | None = None


class Fill(Model, frozen=True):
    id: int
    contract_id: Name
    creation_timestamp: Time
    side: Literal[0, 1]
    size: Count
    price: float
    fees: float
    voided: bool
    profit_and_loss: float | None = None  # before costs; none if the fill closes nothing
    commissions: float | None = None  # newer than the specification


class Booked(book.Fill, frozen=True, kw_only=True):
    stated: Fill


class Contract(Model, frozen=True):
    name: Name
    tick_size: float = 0
    tick_value: float = 0


class Reply(Model, frozen=True):
    success: bool
    error_code: int
    token: Token | None = None
    new_token: Token | None = None
    accounts: list[Listed] | None = None
    positions: list[Held] | None = None
    orders: list[Placed] | None = None
    trades: list[Fill] | None = None
    contract: Contract | None = None


# All that the client can ask for. None of them changes an account.
PATHS = {
    "login": "/api/Auth/loginKey",
    "renewal": "/api/Auth/validate",
    "accounts": "/api/Account/search",
    "positions": "/api/Position/searchOpen",
    "orders": "/api/Order/searchOpen",
    "trades": "/api/Trade/search",
    "contract": "/api/Contract/searchById",
}
T = TypeVar("T")


@functools.cache
def _pace_of(address: str) -> Pace:
    """A process has one login, so its feeds have one allowance between them."""
    return Pace()


class TopstepX(VendorConnector):
    is_polled = True
    _client: "httpx2.AsyncClient"

    def __init__(self, settings: Settings, surroundings: Surroundings) -> None:
        super().__init__(settings, NAME, ("account",), settings.address, settings.accounts)
        self._settings = settings
        self._address = settings.address.rstrip("/")
        self._pace = _pace_of(self._address)
        self._token, self._token_at = "", 0.0
        self._symbols: dict[str, str] = {}  # by contract id
        self.info = dataclasses.replace(self.info, point_values=surroundings.point_values)
        self._point_values = dict(surroundings.point_values)
        self._fills: dict[int, frozenset[Fill]] = {}  # by account id, as last read
        self._publisher = AccountPublisher()

    async def run(self, outlet: Outlet) -> None:
        """Reads the accounts in turn. After a failure nothing is published until all are tried."""
        results: dict[int, Reading | SourceError] = {}  # the longest untried first
        pauses: dict[int, tuple[float, float]] = {}  # of those that fail: how long, and until when
        tries = 1
        async with http.new_client(NAME) as self._client:
            while True:
                as_of = _now()
                listed = await self._listed()
                results = {id: each for id, each in results.items() if id in listed}
                self._fills = {id: each for id, each in self._fills.items() if id in listed}
                due = [id for id in results if pauses.get(id, (0, 0))[1] <= time.monotonic()]
                id = next(iter([id for id in listed if id not in results] or due or results))
                keys = _keys(listed)
                result = await self._try(listed[id], keys[id], as_of, tries >= MAX_READS)
                tries = 1 if result else tries + 1
                if not result:
                    continue
                results.pop(id, None)
                results[id] = result
                pause_s, _ = pauses.pop(id, (0, 0))
                if isinstance(result, SourceError):  # it may cost the others a timeout each turn
                    pause_s = min(2 * pause_s or self.retry_s[0], self.retry_s[1])
                    pauses[id] = pause_s, time.monotonic() + pause_s
                if len(results) == len(listed):
                    if all(isinstance(each, SourceError) for each in results.values()):
                        raise cast(SourceError, result)
                    keyed = {keys[id]: results[id] for id in listed}
                    self._publisher.publish(outlet, keyed | self._absent(listed, as_of))

    async def _try(
        self, listed: Listed, key: str, as_of: datetime, is_last_try: bool
    ) -> Reading | SourceError | None:
        """Raises only what concerns the whole login."""
        try:
            read = await self._read(listed, as_of, is_last_try)
        except Exception as raised:
            error = explained(raised)
            if not self._token or error.retry_after_s > 0:
                raise
            return error
        return attempt(_reading, read[0], as_of, key, read[1]) if read else None

    def _absent(self, listed: dict[int, Listed], now: datetime) -> dict[str, Reading]:
        note = "TopstepX lists no active account of this name, so nothing is known of it."
        names = {each.name for each in listed.values()}
        absent = (name for name in self._settings.accounts if name not in names)
        return {name: _reading(Account(name=name, note=note), now, name) for name in absent}

    async def _listed(self) -> dict[int, Listed]:
        reply = await self._ask("accounts", onlyActiveAccounts=True)
        active, wanted = self._stated(reply, reply.accounts), self._settings.accounts
        if not active:
            raise self.error(Fault.EMPTY, "this login has no active account.")
        if listed := {each.id: each for each in active if not wanted or each.name in wanted}:
            return listed
        problem = "no active account has a name in `accounts`. Leave it out to see their names."
        raise self.error(Fault.NEEDS_SETTING, problem, setting="accounts")

    async def _read(
        self, listed: Listed, now: datetime, is_last_try: bool
    ) -> tuple[Account, Tables] | None:
        """None if a fill may have come between the requests, so that their answers disagree."""
        reply = await self._ask("positions", accountId=listed.id)
        held = [each for each in self._stated(reply, reply.positions) if each.size]
        reply = await self._ask("orders", accountId=listed.id)
        placed = [each for each in self._stated(reply, reply.orders) if _unfilled(each) > 0]
        reply = await self._ask("trades", accountId=listed.id, startTimestamp=_start(now))
        fills = frozenset(fill for fill in self._stated(reply, reply.trades) if not fill.voided)
        is_settled = fills == self._fills.get(listed.id, frozenset())
        self._fills[listed.id] = fills
        if not (is_settled or is_last_try):
            return None
        contracts = {each.contract_id for each in held} | {each.contract_id for each in placed}
        contracts |= {each.contract_id for each in fills}
        for contract_id in contracts - self._symbols.keys():
            reply = await self._ask("contract", contractId=contract_id)
            if reply.success and reply.contract:
                self._learn(contract_id, reply.contract)
        positions = tuple(map(self._position, held))
        days = days_of(map(self._booked, sorted(fills, key=lambda fill: fill.id)), now)
        left_out = fills - {fill.stated for fill in days.today}
        early = sum(fill.creation_timestamp > _now() + AHEAD for fill in left_out)
        if is_settled:
            trades, on_trades = trades_of_day(days.today, positions, self._point_values)
        else:
            trades, on_trades = unlisted("fills are still arriving")
        working = [each for each in placed if each.status in (OPEN, CANCELLING)]
        pending = len(placed) - len(working)
        note = sentences(
            not is_settled and "Fills came in while this was read, so its figures may disagree.",
            early and f"Fills stamped in the future are left out of the day's figures: {early}.",
            not listed.can_trade and "TopstepX does not let this account trade now.",
            pending and f"Orders left out as pending, and not known to be working: {pending}.",
            any((each.status, each.type) == (OPEN, TRAILING_STOP) for each in placed)
            and "A stop order is trailing, so its price moves.",
            contracts - self._symbols.keys()
            and "A contract that TopstepX did not name has its id.",
            held and "TopstepX states no unrealised P&L.",
            on_trades,
            days.today and _costs([fill.stated for fill in days.today]),
        )
        account = Account(
            name=listed.name,
            currency="USD",
            balance=listed.balance,
            positions=positions,
            orders=tuple(map(self._order, working)),
            trades=trades,
            carried=carried(days.today, positions, self._point_value) if is_settled else None,
        )
        return _with_days(account, days, note), self._ended(account, days) if is_settled else ()

    def _ended(self, account: Account, days: Days[Booked]) -> Tables:
        """The day that ended, whether or not it was watched."""
        if not days.ended or not (day := days.ended[-1].trading_day):
            return ()
        at_close = held_before(days.today, account.positions or ())
        held = [Position(symbol=symbol, quantity=size) for symbol, size in at_close.items()]
        trades = trades_of_day(days.ended, held, self._point_values)[0]
        pnl = _day(day, days.ended).figures(Account()).day_pnl
        return one_day(account, day, pnl, trades, _costs([fill.stated for fill in days.ended]))

    def _point_value(self, symbol: str) -> float | None:
        return point_value(symbol, self._point_values)

    def _position(self, held: Held) -> Position:
        symbol = self._symbols.get(held.contract_id, held.contract_id)
        return Position(
            symbol=symbol,
            quantity=held.size if held.type == LONG else -held.size,
            avg_price=held.average_price,
            point_value=self._point_value(symbol),
            opened_at=held.creation_timestamp,
        )

    def _order(self, placed: Placed) -> Order:
        return Order(
            symbol=self._symbols.get(placed.contract_id, placed.contract_id),
            side="buy" if placed.side == BUY else "sell",
            quantity=_unfilled(placed),
            type=ORDER_TYPES.get(placed.type, "other"),
            price=placed.limit_price,
            stop_price=placed.stop_price,
            is_changing=placed.status == CANCELLING or None,
        )

    def _booked(self, fill: Fill) -> Booked:
        return Booked(
            at=fill.creation_timestamp,
            symbol=self._symbols.get(fill.contract_id, fill.contract_id),
            quantity=fill.size if fill.side == BUY else -fill.size,
            price=fill.price,
            fee=fill.fees + (fill.commissions or 0),
            pnl=fill.profit_and_loss or 0.0,
            stated=fill,
        )

    def _learn(self, contract_id: str, contract: Contract) -> None:
        self._symbols[contract_id] = contract.name
        if contract.tick_size > 0 and contract.tick_value > 0:
            value = significant(contract.tick_value / contract.tick_size, 12)
            self._point_values[contract.name] = value

    def _stated(self, reply: Reply, value: T | None) -> T:
        """A list that is absent is unknown, not empty."""
        if not reply.success:
            problem = f"it turned a request down with error code {reply.error_code}."
            raise self.error(Fault.STATUS, problem, status=reply.error_code)
        if value is None:
            raise self.error(Fault.BROKEN_REPLY, "its answer lacks what was asked for.")
        return value

    async def _ask(self, request: str, **body: object) -> Reply:
        try:
            # By the wall clock, since a token also ages while the computer sleeps.
            if self._token and time.time() - self._token_at > RENEW_AFTER_S:
                reply = await self._post("renewal", None)
                self._keep((reply.new_token or self._token) if reply.success else "")
            if self._token:
                return await self._post(request, body)
        except SourceError as error:
            if error.status != 401:  # an expired token, which is no refusal of the key
                raise
        await self._log_in()
        return await self._post(request, body)

    async def _log_in(self) -> None:
        self._keep("")
        user, key = await self.secret("TOPSTEPX_USERNAME"), await self.secret("TOPSTEPX_API_KEY")
        try:
            reply = await self._post("login", {"userName": user, "apiKey": key})
        except SourceError as error:
            raise self._refused(401) if error.status == 401 else error from None
        if not reply.success and reply.error_code not in NOT_REFUSALS:
            raise self._refused(reply.error_code)
        self._keep(self._stated(reply, reply.token or None))

    def _refused(self, code: int) -> SourceError:
        remedy = REMEDIES.get(
            code, "Check the user name and the API key (TOPSTEPX_USERNAME and TOPSTEPX_API_KEY)"
        )
        problem = (
            f"the login was refused (code {code}). {remedy}, then save a new key or start again."
        )
        return self.error(Fault.LOGIN_REFUSED, problem, status=code)

    def _keep(self, token: str) -> None:
        self._token, self._token_at = token, time.time()

    async def _post(self, request: str, body: dict[str, object] | None) -> Reply:
        url = self._address + PATHS[request]
        headers = {"Accept": "application/json"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        await self._pace.wait(MINUTE_S / self._settings.requests_per_minute)
        async with (
            http.exchange(NAME, TIMEOUT_S),
            self._client.stream(
                "POST", url, json=body, headers=headers, follow_redirects=False
            ) as response,
        ):
            if response.status_code != 200:
                error = http.refusal(response, NAME)
                if error.status == 429 and error.retry_after_s <= 0:
                    error.retry_after_s = MINUTE_S
                raise error
            data = await http.body_of(response, NAME, MAX_REPLY_BYTES)
        try:
            return msgspec.json.decode(data, type=Reply)
        except (msgspec.DecodeError, UnicodeError, RecursionError):  # its text may quote the reply
            problem = f"its answer to {PATHS[request]} is not in the form that we know."
            raise self.error(Fault.BROKEN_REPLY, problem) from None


def _now() -> datetime:
    return datetime.now(UTC)


def _keys(listed: dict[int, Listed]) -> dict[int, str]:
    names = Counter(each.name for each in listed.values())
    return {id: f"{it.name} {id}" if names[it.name] > 1 else it.name for id, it in listed.items()}


def _reading(account: Account, as_of: datetime, key: str, tables: Tables = ()) -> Reading:
    return Reading(account, as_of, key, stale_after_s=STALE_AFTER_S, tables=tables)


def _start(now: datetime) -> str:
    """Of the trading day that ended."""
    ended = CME.day_before(CME.trade_date(now))
    return CME.day_ends(CME.day_before(ended)).astimezone(UTC).isoformat()


def _unfilled(order: Placed) -> int:
    return 0 if order.status in ENDED else order.size - (order.fill_volume or 0)


def _with_days(account: Account, days: Days[Booked], note: str | None) -> Account:
    return structs.replace(
        days.dated(_day(days.day, days.today).figures(account, note)),
        day_lows=day_lows(days.today),
        ended_day=days.ended_day(_day(days.day_before, days.ended).figures(Account())),
    )


def _day(on: date, fills: list[Booked]) -> Day:
    day = Day(on)
    for fill in fills:
        gain = fill.stated.profit_and_loss
        day.add([] if gain is None else [gain], fill.fee)
    return day


def _costs(fills: list[Fill]) -> str:
    costs, unstated = f"{sum(fill.fees for fill in fills):,.2f} in fees", ""
    stated = [fill.commissions for fill in fills if fill.commissions is not None]
    if stated:
        costs += f" and {sum(stated):,.2f} in commissions"
    if len(stated) < len(fills):
        unstated = f"TopstepX states no commission for {'some of them' if stated else 'them'}. "
    return (
        f"Day P&L is net of {costs} on the day's fills, opening ones too. {unstated}"
        "Unless called flat to flat, a trade is a closing fill, and wins if it gained before costs."
    )
