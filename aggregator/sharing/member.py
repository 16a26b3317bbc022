"""Topics that other desks share, from a NATS key-value bucket. It never writes to the bucket."""

import asyncio
import contextlib
import dataclasses
import time
from typing import Annotated

from msgspec import Meta
from nats.js import JetStreamContext
from nats.js.kv import KeyValue

from aggregator.clock import read_clock
from aggregator.feeds.run.errors import Fault
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.vendors.connector import Surroundings, VendorConnector, VendorSettings
from aggregator.modules.registry import Registry
from aggregator.sharing.records import DEFAULT_ONLY, check_name, modules_of
from aggregator.sharing.room import Room
from aggregator.sharing.servers import ANSWER_S, NAME, SECRETS, Servers, pause

ASK_EVERY_S = 1.0
TICK_S = 0.25
# Stored states wait this long for their desk to show life, so that no start begins with an alarm.
FIRST_BEATS_S = 1.5
FORGET_WATCH_S = 10  # NATS drops the watch of a member that has gone


class Settings(VendorSettings, frozen=True, kw_only=True):
    asked = ("address",)
    secrets = optional_secrets = SECRETS

    bucket: str
    address: str | tuple[str, ...] = "nats://127.0.0.1:4222"
    only: Annotated[tuple[str, ...], Meta(min_length=1)] = DEFAULT_ONLY

    def servers(self) -> Servers:
        return Servers([self.address] if isinstance(self.address, str) else self.address)

    def secret_address(self) -> str:
        return self.servers().secret_address()


class Member(VendorConnector):
    retry_s = (0.25, 1.0)

    def __init__(self, settings: Settings, surroundings: Surroundings) -> None:
        check_name(settings.bucket, "bucket")
        self._servers, modules = settings.servers(), Registry()
        self._bucket = settings.bucket
        self._room = Room(modules, settings.only, settings.key, settings.stale_after_s)
        self._revision, self._delivered_at = 0, 0.0
        taken = modules_of(settings.only, modules)
        super().__init__(settings, NAME, taken, settings.bucket)
        self.info = dataclasses.replace(self.info, is_from_desks=True)
        self.keys_used = self._servers.keys_used

    async def run(self, outlet: Outlet) -> None:
        async with self._servers.connected() as jetstream, asyncio.TaskGroup() as tasks:
            bucket = await jetstream.key_value(self._bucket)
            self._room.rejoin()
            self._revision, made = await self._ask(jetstream)
            watcher = await bucket.watchall(inactive_threshold=FORGET_WATCH_S)
            self._delivered_at = time.monotonic()
            changed = asyncio.Event()
            tasks.create_task(self._read(watcher, changed))
            tasks.create_task(self._keep_asking(jetstream, made))
            await self._pass_on(outlet, changed)

    async def _ask(self, jetstream: JetStreamContext) -> tuple[int, object]:
        """The bucket's last revision, and when it was made."""
        asked = read_clock()
        info = await jetstream.stream_info(f"KV_{self._bucket}")
        self._room.asked(asked, info.state.last_seq)
        return info.state.last_seq, info.created

    async def _keep_asking(self, jetstream: JetStreamContext, made: object) -> None:
        owed, owed_since = self._revision, time.monotonic()
        while True:
            await pause(ASK_EVERY_S)
            seen = self._revision
            last, made_now = await self._ask(jetstream)
            if made_now != made or last < seen:
                raise self.error(Fault.DISCONNECTED, "the bucket was made anew.")
            now = time.monotonic()
            if self._room.is_loaded and self._revision >= owed:
                owed, owed_since = last, now
            elif now - max(owed_since, self._delivered_at) > ANSWER_S / 2:
                # A watch lives on one server, and dies with it unannounced.
                raise self.error(Fault.DISCONNECTED, "the bucket's changes stopped arriving.")

    async def _read(self, watcher: KeyValue.KeyWatcher, changed: asyncio.Event) -> None:
        async for entry in watcher:
            now = read_clock()
            self._delivered_at = now.steady
            if entry is None:
                self._room.loaded()
            else:
                self._revision = max(self._revision, entry.revision)
                value = None if entry.operation else entry.value or b""
                self._room.take(entry.key, value, entry.revision, now)
            changed.set()

    async def _pass_on(self, outlet: Outlet, changed: asyncio.Event) -> None:
        room, quiet_until = self._room, time.monotonic() + FIRST_BEATS_S
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(TICK_S):
                    await changed.wait()
            changed.clear()
            now = read_clock()
            if not room.is_loaded or (now.steady < quiet_until and not room.all_live(now)):
                continue
            quiet_until, error = 0, None
            if not room.has_desks():
                error = self.error(Fault.NOT_SHARED, "no desk shares into the bucket yet.")
            elif not room.is_live(now):
                error = self.error(Fault.UNHEARD, "no sharing desk shows a sign of life.")
            for module, messages in room.messages(now).items():
                outlet.pass_on(module, messages, error)
