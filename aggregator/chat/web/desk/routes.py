"""What the desk view, the status strip and the notifications ask of the page's server."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from datetime import date
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.chat.web.desk.accounts import accounts_view
from aggregator.chat.web.desk.lookups import Answer, Lookups
from aggregator.chat.web.desk.market import chart_view, events_view, gamma_view
from aggregator.chat.web.desk.reading import Reading, View, basis_view
from aggregator.chat.web.desk.strip import Strip
from aggregator.chat.web.desk.trades import review_view, trades_of
from aggregator.chat.web.requests import as_json, until
from aggregator.core.wire import BegunItem
from aggregator.errors import AggregatorError
from aggregator.markets.hours import trading_day
from aggregator.modules.basis import combined

SHARED_S = 0.2  # tabs that ask within this time get one snapshot
WATCH_S = 1.0
FIRST_DAY = date(2000, 1, 1)

Name = Annotated[str, Meta(max_length=300)]


class _Choice(Struct):
    """What one tab has on show."""

    chart: Name = ""
    recent: bool = False
    day: date | None = None
    account: Name = ""


class DeskApi:
    def __init__(self, client: AsyncSnapshotClient, closing: asyncio.Event) -> None:
        self._client, self._closing = client, closing
        self._lookups, self._strip = Lookups(client), Strip(client)
        self._reading: Reading | None = None
        self._read_at = 0.0

    def routes(self) -> list[Route]:
        return [
            Route("/api/status", as_json(lambda _: self._strip.view())),
            Route("/api/desk", as_json(until(self._closing, self._desk))),
            Route("/api/attention", as_json(self._attention)),
        ]

    async def close(self) -> None:
        await self._lookups.close()
        self._client.close()

    async def _read(self) -> Reading:
        if self._reading is None or time.monotonic() > self._read_at + SHARED_S:
            self._reading = await asyncio.to_thread(Reading, await self._client.snapshot())
            self._read_at = time.monotonic()
        return self._reading

    async def _desk(self, request: Request) -> object:
        choice = msgspec.convert(dict(request.query_params), _Choice, strict=False)
        reading, lookups = await self._read(), self._lookups
        charts = reading.held("chart")
        chart = next((it for it in charts if it.topic == choice.chart), next(iter(charts), None))
        today = Answer()
        if reading.standings:
            today = await trades_of(reading, lookups, trading_day(reading.now))
        day = choice.day and max(choice.day, FIRST_DAY)
        return {
            "now": reading.now,
            "zone": reading.snapshot.tz or "UTC",
            "attention": _attention_view(reading),
            "accounts": accounts_view(reading),
            "charts": [
                {"topic": it.topic, "symbol": it.state.symbol, "key": it.key} for it in charts
            ],
            "failing_charts": reading.failing_blanks("chart"),
            "chart": chart and await chart_view(reading, chart, choice.recent, lookups, today),
            "gamma": await gamma_view(reading, chart, lookups),
            "failing_gamma": reading.failing_blanks("gex"),
            "events": events_view(reading),
            "review": await review_view(reading, lookups, day, choice.account),
        }

    async def _attention(self, request: Request) -> object:
        """The items that have held for five seconds, on a new line each time that they change.

        They are pushed, because a tab in the background may run a timer only once a minute.
        """

        async def lines() -> AsyncIterator[bytes]:
            sent = None
            while not (self._closing.is_set() or await request.is_disconnected()):
                with contextlib.suppress(AggregatorError):  # the strip says so
                    begun = [it for it in (await self._client.status()).attention if it.holds]
                    if (ids := [it.id for it in begun]) != sent:
                        yield msgspec.json.encode(await self._to_tell(begun)) + b"\n"
                        sent = ids
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), WATCH_S)

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    async def _to_tell(self, begun: list[BegunItem]) -> list[View]:
        """With no amount and no name."""
        topics = (await self._client.snapshot()).topics if begun else {}
        simulated = {name for name, it in topics.items() if getattr(it.state, "simulated", False)}
        return [
            {
                "id": it.id,
                "kind": it.item.kind,
                "summary": it.item.summary,
                "simulated": it.item.topic in simulated,  # real ones come first in a line
            }
            for it in begun
        ]


def _attention_view(reading: Reading) -> View:
    """An empty list says no more than the accounts that it was worked out from."""
    basis = combined(*(it.basis for it in reading.standings))
    if basis:
        basis = basis._replace(simulated=all(it.basis.simulated for it in reading.standings))
        if reading.failing_blanks("account"):
            basis = basis._replace(condition="failing")
    lacks_a_room = any(
        (it.state.daily_loss_limit is not None and now.loss.now.amount is None)
        or (it.state.drawdown_floor is not None and now.floor.now.amount is None)
        for it, now in reading.standings.items()
    )
    return {
        "items": reading.snapshot.attention,
        "basis": basis and basis_view(basis),
        "lacks_a_room": lacks_a_room,
    }
