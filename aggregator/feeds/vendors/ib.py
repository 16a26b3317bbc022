"""Interactive Brokers, through a running TWS or Gateway: its accounts, and one contract's bars."""

import asyncio
import math
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal

import ib_async as ib
from msgspec import Meta, structs

from aggregator.feeds.chart.batches import bar_batch
from aggregator.feeds.chart.future_stamps import FutureStamps
from aggregator.feeds.chart.session import BarSession, stale_after_s, timeframe_length
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import BadOption, Options, Reading, Session, sentences
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.vendors import ib_days
from aggregator.feeds.vendors.accounts import AccountPublisher, attempt, opened_at
from aggregator.feeds.vendors.connector import Surroundings, VendorConnector, VendorSettings
from aggregator.feeds.vendors.days import EndedDays
from aggregator.feeds.vendors.tws import Connection, Request, figure, symbol_of
from aggregator.markets.contracts import product
from aggregator.modules import Account, Order, Position
from aggregator.modules.fields import Name

BAR_SIZES = {"1m": "1 min", **{f"{n}m": f"{n} mins" for n in (2, 3, 5, 10, 15, 20, 30)}}
BAR_SIZES["1h"] = "1 hour"
ORDER_TYPES: dict[str, Literal["market", "limit", "stop", "stop_limit"]] = {
    "MKT": "market", "LMT": "limit", "STP": "stop", "STP PRT": "stop", "TRAIL": "stop",
    "STP LMT": "stop_limit", "TRAIL LIMIT": "stop_limit",
}  # fmt: skip
IF_TOUCHED = ("MIT", "LIT", "TRAIL MIT", "TRAIL LIT")  # they have a trigger, but are no stops
CANCELLING = ("PendingCancel", "PreCancelled")
NOT_WORKING = ("Filled", "Cancelled", "ApiCancelled", "Inactive")
BARS_ENDED = (366, 10182, 10225)  # IB lost the request or its source, or a trade was busted
LONGEST_DELAY = timedelta(minutes=20)  # of prices without a subscription
OUTAGE = "TWS has lost a source of prices: the chart may have stopped, or lack bars."
NEW_POSITIONS_A_POLL = 20  # each takes two of the 45 messages a second that may be sent
RENEWALS_A_POLL = 10  # and so does each of these


class Settings(VendorSettings, frozen=True, kw_only=True):
    asked = ("address", "symbol")

    address: str = "127.0.0.1:7496"
    client_id: Annotated[int, Meta(lt=2**31)] = 7851
    account: Name | None = None
    source_tz: str | None = None
    symbol: Annotated[str, Meta(pattern=r"^[!-~][ -~]*\Z")] | None = None
    security_type: Literal["FUT", "STK", "IND"] | None = None
    exchange: Annotated[str, Meta(pattern=r"^[\w.]*\Z")] = ""
    currency: Annotated[str, Meta(pattern=r"^[A-Z]{3}\Z")] = "USD"
    timeframe: str = "1m"
    session: Session = "eth"

    def __post_init__(self) -> None:
        match = re.fullmatch(r"[\w.-]+:(\d{1,5})", self.address)
        if not (match and 0 < int(match[1]) < 2**16):
            raise BadOption("address is a host and a port, as in 127.0.0.1:7496")
        if self.client_id < 1:
            raise BadOption("client_id is 1 or more: 0 would take over orders placed by hand")
        if self.timeframe not in BAR_SIZES:
            raise BadOption(f"timeframe is one of {', '.join(BAR_SIZES)}")
        Options(source_tz=self.source_tz)  # refuses an unknown zone

    def for_second_connection(self) -> dict[str, object]:
        return {"client_id": self.client_id % (2**31 - 1) + 1}


class IbConnector(VendorConnector):
    timeout_s = 10.0
    poll_s = 2.0  # orders and executions of other clients, the user's own too, are not pushed
    settle_s = 1.5  # for figures that follow their answer's end, or come once a second
    chart_retry_s = 30.0  # IB refuses a request for bars that is repeated within 15 s
    quiet_bars_s = 120.0  # a subscription can stop without a word
    quiet_pnl_s = 30.0  # IB may send only changes, so asking again tells quiet from stopped
    balance_s = 180.0  # likewise, and IB works it out no oftener

    def __init__(self, settings: Settings, surroundings: Surroundings) -> None:
        modules = ("account", "chart") if settings.symbol else ("account",)
        super().__init__(settings, "ib", modules, settings.address, settings.client_id)
        self.settings = settings
        self.publisher = AccountPublisher()
        self.ended_days = EndedDays()

    async def run(self, outlet: Outlet) -> None:
        tws = Connection(self, self.timeout_s, self.settings.source_tz)
        try:
            await tws.open(self.settings.address, self.settings.client_id)
            async with asyncio.TaskGroup() as tasks:
                accounts = Accounts(self, tws)
                tasks.create_task(accounts.follow_executions())
                tasks.create_task(accounts.follow(outlet))
                if self.settings.symbol:
                    tasks.create_task(self._follow_chart(tws, outlet, self.settings.symbol))
        except* SourceError as errors:
            # Cut off from IB, TWS answers from memory, and a new connection may not be warned.
            while tws.cut_off_by and tws.client.isReady():
                outlet.fail(errors.exceptions[0])  # type: ignore[arg-type]
                tws.failure = None
                await tws.pause(self.poll_s)
                await tws.ping()
            raise
        finally:
            tws.client.disconnect()

    async def _follow_chart(self, tws: Connection, outlet: Outlet, symbol: str) -> None:
        while True:
            asked = time.monotonic()
            try:
                await self._stream_bars(tws, outlet, await self._contract(tws, symbol.upper()))
            except SourceError as error:
                if tws.failure:
                    raise
                outlet.fail(error, "chart")
            await tws.pause(asked + self.chart_retry_s - time.monotonic())

    async def _contract(self, tws: Connection, symbol: str) -> ib.Contract:
        kind = self.settings.security_type or ("STK" if product(symbol) == symbol else "FUT")
        exchange = self.settings.exchange or ("SMART" if kind == "STK" else "")
        wanted = ib.Contract(
            kind, localSymbol=symbol, exchange=exchange, currency=self.settings.currency
        )
        request = tws.ask(tws.client.reqContractDetails, wanted)
        try:
            await tws.expect(lambda: request.is_done)
        finally:
            del tws.requests[request.id]
        if len({details.contract.conId for details in request.rows}) != 1:
            problem = "IB has no such contract, or several. Check symbol, exchange and currency."
            raise self.error(Fault.NEEDS_SETTING, problem, setting="symbol", status=request.code)
        contract: ib.Contract = request.rows[0].contract
        return contract

    async def _stream_bars(self, tws: Connection, outlet: Outlet, contract: ib.Contract) -> None:
        """Returns after a long quiet or an outage, so that the bars are asked for again."""
        client, length = tws.client, timeframe_length(self.settings.timeframe)
        exchange = contract.primaryExchange or contract.exchange
        session = BarSession(
            symbol_of(contract), length, session=self.settings.session, exchange=exchange
        )
        client.reqMarketDataType(3)  # live where the user subscribes, and else delayed
        quote = tws.ask(client.reqMktData, contract, "", False, False, [])
        size = BAR_SIZES[self.settings.timeframe]
        bars = tws.ask(
            client.reqHistoricalData, contract, "", "3 D", size, "TRADES", 0, 2, True, []
        )
        broken: set[str] = set()  # as last published
        stamps = FutureStamps("Bars")

        def has_news() -> object:
            return bars.rows or bars.code or broken != tws.broken_farms

        try:
            await tws.expect(lambda: bars.is_done, 6 * self.timeout_s)
            heard = came = datetime.now(UTC)
            await tws.until(lambda: quote.is_done, self.settle_s)
            while not bars.code:
                if bars.rows:
                    at, *prices, volume = zip(*bars.rows, strict=True)
                    bars.rows.clear()
                    has_volume = contract.secType != "IND"
                    batch = bar_batch(at, tuple(prices), volume if has_volume else math.nan)
                    session.add(batch := stamps.kept(batch, came.timestamp()))
                    heard = came if len(batch) else heard
                if not session.last_at:
                    raise self.error(
                        Fault.EMPTY, stamps.note() or "IB has no bars of this contract."
                    )
                if broken - tws.broken_farms:
                    return
                broken = set(tws.broken_farms)
                caveats = sentences(broken and OUTAGE, stamps.note())
                outlet.publish("chart", [_chart(session, contract, quote, heard, caveats)])
                await tws.pause(0.1)
                if not await tws.until(has_news, self.quiet_bars_s):
                    return
                came = datetime.now(UTC)
            raise self._bars_error(bars)
        finally:
            del tws.requests[quote.id], tws.requests[bars.id]
            if not tws.failure:
                client.cancelMktData(quote.id)
                client.cancelHistoricalData(bars.id)

    def _bars_error(self, bars: Request) -> SourceError:
        if bars.code in BARS_ENDED:
            fault, problem = Fault.DISCONNECTED, "IB ended the bars. They are asked for again."
        elif bars.lacks_permission:
            fault, problem = Fault.FORBIDDEN, "IB refused the bars. Check the data subscription."
        else:
            fault, problem = Fault.STATUS, f"IB refused the bars with error {bars.code}."
        return self.error(fault, problem, status=bars.code)


class Accounts:
    """Balances, positions and P&L are pushed. Orders and executions are polled."""

    def __init__(self, connector: IbConnector, tws: Connection) -> None:
        self._connector, self._tws = connector, tws
        wanted = connector.settings.account
        self._names = [name for name in tws.client.getAccounts() if wanted in (None, name)]
        if not self._names:
            problem = "this login has no such account."
            raise connector.error(Fault.NEEDS_SETTING, problem, setting="account")
        tws.client.reqPositions()
        self._summary = tws.ask(tws.client.reqAccountSummary, "All", "NetLiquidation")
        self._realised = {name: tws.ask(tws.client.reqPnL, name, "") for name in self._names}
        self._watched: dict[tuple[str, int], tuple[Request, Request]] = {}  # P&L, and contract
        self._executions: list[tuple[ib.Contract, ib.Execution]] | None = None
        self._executions_at: datetime | None = None
        self._held_then = dict(tws.positions)
        self._has_tried_executions = asyncio.Event()

    async def follow_executions(self) -> None:
        """Apart from the rest, since TWS at times leaves this one request unanswered."""
        while True:
            await self._fetch_executions()
            await self._tws.pause(self._connector.poll_s)

    async def _fetch_executions(self) -> None:
        tws, asked = self._tws, datetime.now(UTC)
        request = tws.ask(tws.client.reqExecutions, ib.ExecutionFilter())
        is_whole = await tws.until(lambda: request.is_done, tws.timeout_s) and not request.code
        del tws.requests[request.id]
        held = dict(tws.positions)
        # A combination's legs are listed too. A correction raises the last part of the id.
        legs = [(contract, it) for contract, it in request.rows if contract.secType != "BAG"]
        legs.sort(key=lambda leg: leg[1].execId)
        latest = list({leg[1].execId.rsplit(".", 1)[0]: leg for leg in legs}.values())
        ids = {execution.execId for _, execution in latest}
        await tws.until(lambda: ids <= tws.reports.keys(), self._connector.settle_s)
        tws.reports = {name: report for name, report in tws.reports.items() if name in ids}
        self._executions, self._executions_at = (latest, asked) if is_whole else (None, None)
        self._held_then = held
        self._has_tried_executions.set()

    async def follow(self, outlet: Outlet) -> None:
        tws, summary = self._tws, self._summary
        await tws.expect(lambda: tws.holdings.is_done and summary.is_done)
        await self._has_tried_executions.wait()
        await self._watch_positions(*self._realised.values())
        while not summary.code:
            asked = datetime.now(UTC)
            if not tws.orders.code:  # TWS asks its user for write access at each refusal
                tws.orders, tws.unfilled = Request(-1), {}
                tws.client.reqAllOpenOrders()
            await tws.expect(lambda: tws.orders.is_done)
            await tws.ping()
            as_of = min(asked, self._executions_at or asked)
            results = {name: attempt(self._reading, name, as_of) for name in self._names}
            self._connector.publisher.publish(outlet, results)
            await tws.pause(self._connector.poll_s)
            await self._watch_positions()
            self._renew_quiet_pnl()
            await self._renew_balance()
        raise self._connector.error(Fault.STATUS, "IB refused the balance.", status=summary.code)

    async def _watch_positions(self, *awaited: Request) -> None:
        tws, client = self._tws, self._tws.client
        for key in self._watched.keys() - tws.positions.keys():
            pnl, details = self._watched.pop(key)
            client.cancelPnLSingle(pnl.id)
            del tws.requests[pnl.id], tws.requests[details.id]
        new = [key for key in tws.positions if key[0] in self._names and key not in self._watched]
        for name, number in new[:NEW_POSITIONS_A_POLL]:
            pnl = tws.ask(client.reqPnLSingle, name, "", number)
            details = tws.ask(client.reqContractDetails, ib.Contract(conId=number))
            self._watched[name, number] = pnl, details
            awaited += (pnl, details)
        await tws.until(lambda: all(it.is_done for it in awaited), self._connector.settle_s)

    def _renew_quiet_pnl(self) -> None:
        tws = self._tws
        streams = [(it, tws.client.cancelPnL) for it in self._realised.values()]
        if not tws.broken_farms:  # or TWS would answer from its last prices, as if they were new
            streams += [(it, tws.client.cancelPnLSingle) for it, _ in self._watched.values()]
        streams = [(it, cancel) for it, cancel in streams if not it.code]
        streams.sort(key=lambda stream: stream[0].quiet_since)
        for request, cancel in streams[:RENEWALS_A_POLL]:
            if time.monotonic() - request.quiet_since >= self._connector.quiet_pnl_s:
                tws.ask_again(request, cancel)

    async def _renew_balance(self) -> None:
        tws, summary = self._tws, self._summary
        if time.monotonic() - summary.quiet_since >= self._connector.balance_s:
            tws.ask_again(summary, tws.client.cancelAccountSummary)
            await tws.expect(lambda: summary.is_done)

    def _reading(self, name: str, as_of: datetime) -> Reading:
        tws = self._tws
        balance, currency = tws.balances.get(name, (None, ""))
        held = {key: row for key, row in tws.positions.items() if key[0] == name}
        contracts = [contract for contract, _, _ in held.values()]
        orders, orders_note = self._orders(name)
        positions = tuple(self._position(key, *row, currency) for key, row in held.items())
        day = self._day(name, currency, positions, as_of)
        note = sentences(
            held and tws.broken_farms and "TWS has lost a source of prices: P&L may be old.",
            orders_note,
            day.note,
            day.carried and not day.day_ends_at
            and "A position opened last evening may be taken as carried into this day.",
            "Balance is net liquidation value, and up to 3 minutes old.",
            held and "Average prices include commission. Open P&L is at IB's marks, which are"
            " delayed without a data subscription.",
            any(it.currency != currency for it in contracts)
            and "P&L of positions in other currencies is left out.",
            any(it.secType == "CASH" for it in contracts)
            and "A currency pair may only record a conversion.",
        )  # fmt: skip
        times = [day.pnl_as_of]
        for key, position in zip(held, positions, strict=True):
            if position.unrealized_pnl is not None:
                times.append(self._watched[key][0].heard_at)
        account = structs.replace(
            day, name=name, currency=currency or None, balance=balance, positions=positions,
            balance_has_open_pnl=True, orders=orders, note=note,
            pnl_as_of=min(filter(None, times), default=None),
        )  # fmt: skip
        return Reading(account, as_of, name)

    def _position(
        self, key: tuple[str, int], contract: ib.Contract, size: float, cost: float, currency: str
    ) -> Position:
        pnl, details = self._watched.get(key) or (Request(-1), Request(-1))
        of_size, amount = pnl.rows[0] if pnl.rows and not pnl.code else (None, None)
        # Corn is quoted in cents and costed in dollars, and a bond has no such details.
        is_price = details.rows and details.rows[0].priceMagnifier <= 1 and figure(cost)
        multiplier, is_ours = ib_days.multiplier(contract), contract.currency == currency
        has_value = is_price or contract.secType == "STK"  # or it may pass for the future, as ES
        fills = [
            (it.time, it.shares if it.side == "BOT" else -it.shares)
            for traded, it in self._executions or ()
            if (it.acctNumber, traded.conId) == key
        ]
        return Position(
            symbol=symbol_of(contract),
            quantity=size,
            avg_price=round(cost / multiplier, 8) if is_price else None,
            unrealized_pnl=amount if of_size == size and is_ours else None,
            point_value=multiplier if has_value and is_ours else None,
            opened_at=None if self._tws.lacks_zone else opened_at(size, fills),
        )

    def _orders(self, name: str) -> tuple[tuple[Order, ...] | None, str | None]:
        tws = self._tws
        if tws.orders.code:
            return None, "Working orders are unknown: TWS refuses them, as in read-only mode."
        latest = {row[1].permId: row for row in tws.orders.rows if row[1].account == name}
        working = [row for row in latest.values() if row[2] not in NOT_WORKING]
        if not all(figure(tws.unfilled.get(order.permId, 0)) for _, order, _ in working):
            return None, "Working orders are unknown: IB states no unfilled size for one."
        parents = {order.orderId for _, order, _ in working} - {0}
        return tuple(
            _order(it, order, state, tws.unfilled[order.permId], parents)
            for it, order, state in working
        ), None

    def _day(
        self, name: str, currency: str, positions: Sequence[Position], now: datetime
    ) -> Account:
        tws, request = self._tws, self._realised[name]
        stated = request.rows[0] if request.rows and not request.code else None
        day: Account | str
        if self._executions is None:
            day = "TWS did not list the executions"
        elif tws.lacks_zone:
            day = "executions have no time zone, and source_tz is not set"
        else:
            own = [(contract, it) for contract, it in self._executions if it.acctNumber == name]
            held = [row[0] for key, row in tws.positions.items() if key[0] == name]
            days = ib_days.split(own, tws.reports, held, now)
            day = ib_days.figures(name, days, stated, currency, self._connector.ended_days)
            # A position that has changed since the executions were listed would pass for carried.
            if isinstance(day, Account) and self._held_then == tws.positions:
                day = structs.replace(day, carried=ib_days.carried_in(days, positions, currency))
        if isinstance(day, Account):
            return day
        is_stated = stated is not None
        note = sentences(
            f"{'Trades are' if is_stated else 'Day P&L and trades are'} unknown: {day}.",
            is_stated and "Day P&L is IB's own, for the day as TWS resets it.",
        )
        # The polled executions do not confirm IB's figure, so it has its own time.
        return Account(day_pnl=stated, pnl_as_of=request.heard_at if is_stated else None, note=note)


def _order(
    contract: ib.Contract, order: ib.Order, state: str, unfilled: float, parents: set[int]
) -> Order:
    kind = ORDER_TYPES.get(order.orderType)
    # A trailing order's `auxPrice` is its distance.
    stop = order.trailStopPrice if order.orderType.startswith("TRAIL") else order.auxPrice
    has_limit = kind in ("limit", "stop_limit") or order.orderType in ("LIT", "TRAIL LIT", "LOC")
    has_trigger = kind in ("stop", "stop_limit") or order.orderType in IF_TOUCHED
    return Order(
        symbol=symbol_of(contract),
        side="buy" if order.action == "BUY" else "sell",
        quantity=unfilled,
        type=kind or "other",
        price=figure(order.lmtPrice) if has_limit else None,
        stop_price=figure(stop) if has_trigger else None,
        is_waiting=order.parentId in parents or None,
        is_changing=state in CANCELLING or None,
    )


def _chart(
    session: BarSession, contract: ib.Contract, quote: Request, heard: datetime, caveats: str | None
) -> Reading:
    state, opened, length = session.chart(), session.last_at, session.length
    assert state and opened and length
    is_live = quote.rows in ([1], [2]) and not quote.code
    known_at = heard if is_live else min(heard, max(opened, heard - LONGEST_DELAY))
    delay = "Prices are delayed" if quote.rows in ([3], [4]) else "Prices may be delayed"
    note = sentences(
        caveats,
        not is_live and f"{delay} by up to 20 minutes: IB confirms no live subscription.",
        state.note,
        known_at < opened + length and "The last bar was still forming.",
        contract.secType == "STK" and "IB's volume leaves out some trades, such as odd lots.",
    )
    as_of = min(known_at, opened + length)
    return Reading(
        structs.replace(state, note=note),
        as_of,
        stale_after_s=stale_after_s(length),
        tables=session.tables(as_of),
    )
