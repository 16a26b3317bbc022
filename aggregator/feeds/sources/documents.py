"""A feed of files or URLs: fetches each, dates it, and reads it when it has changed."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import structs

from aggregator.core.updates import AHEAD
from aggregator.feeds.run.checkpoints import Fingerprint
from aggregator.feeds.run.errors import Fault, SourceError, explained
from aggregator.feeds.run.inputs import Document, Reading
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.outlet import Outlet
from aggregator.feeds.run.settings import Feed, is_url
from aggregator.feeds.sources.file import File
from aggregator.feeds.sources.reader import FeedReader
from aggregator.feeds.sources.states import holds_states
from aggregator.feeds.sources.url import Url
from aggregator.modules.module import Module

MAX_BACKOFF = 8  # intervals
LONGEST_YIELD_S = 5.0


def document_connectors(feed: Feed, module: Module[Any]) -> list["DocumentConnector"]:
    """One a source, so that one that fails stops no other, unless they are parts of one state."""
    sources = [Url(s, feed) if is_url(s) else File(s) for s in feed.sources]
    parts = [sources] if module.feed.joins_sources else [[source] for source in sources]
    return [DocumentConnector(feed, module, part) for part in parts]


class DocumentConnector:
    def __init__(self, feed: Feed, module: Module[Any], sources: Sequence[File | Url]) -> None:
        self._feed, self._module, self._sources = feed, module, sources
        self._interval_s = max(source.interval_s for source in sources)
        self.retry_s = self._interval_s, self._interval_s * MAX_BACKOFF
        places = [source.place for source in sources]
        point_values = feed.point_values if "point_values" in module.feed.hints else {}
        self.info = FeedInfo(
            modules=(module.name,),
            name=", ".join(source.name for source in sources),
            label=sources[0].label,
            identity=repr((module.name, feed.key, feed.symbol, feed.account, places)),
            key=feed.key,
            stale_after_s=feed.stale_after_s,
            limits=feed.limits(),
            is_polled=True,
            settings=structs.replace(feed, source=tuple(places), point_values={}),
            point_values=point_values,
        )
        self._reader: FeedReader | None = None
        self._fetched: list[Document] = []
        self._outcome: list[Reading] | SourceError = []

    def has_new_key(self) -> bool:
        return False

    async def read_once(self, outlet: Outlet) -> None:
        documents = [await source.read_once() for source in self._sources]
        documents = [self._dated(index, each, None) for index, each in enumerate(documents)]
        reader = FeedReader(self._feed, self._module, outlet.checkpoint, apart=False)
        outlet.publish(self._module.name, reader.read(documents))

    async def run(self, outlet: Outlet) -> None:
        while True:
            fetched = [await source.poll() for source in self._sources]
            began = time.monotonic()
            if fetched != self._fetched or self._renews_by_fetching(fetched):
                self._fetched, self._outcome = fetched, self._read(fetched, outlet)
            if isinstance(self._outcome, SourceError):
                raise self._outcome.with_traceback(None)
            outlet.publish(self._module.name, self._outcome)
            # A source that never rests gets at most half the time.
            yielded_s = min(time.monotonic() - began, LONGEST_YIELD_S)
            await asyncio.sleep(max(self._interval_s, yielded_s))

    def _read(self, fetched: list[Document], outlet: Outlet) -> list[Reading] | SourceError:
        checkpoint = outlet.checkpoint
        self._reader = self._reader or FeedReader(self._feed, self._module, checkpoint, apart=True)
        last = dict(enumerate(checkpoint.documents))
        try:
            documents = [self._dated(i, each, last.get(i)) for i, each in enumerate(fetched)]
            readings = self._reader.read(documents)
        except Exception as error:
            return explained(error)
        checkpoint.documents = list(map(Fingerprint.of, documents))
        return readings

    def _dated(self, index: int, document: Document, last: Fingerprint | None) -> Document:
        """Reading again makes data younger only where the module's rules say that it does."""
        renewed, is_url = self._renewed(document), isinstance(self._sources[index], Url)
        if is_url and renewed == "when fetched":
            return structs.replace(document, written_at=datetime.now(UTC))
        if last is None or last.written_at > datetime.now(UTC) + AHEAD:  # by a wrong clock
            return document
        if last.name != document.name and document.written_at < last.written_at:
            problem = f"{last.name} is gone, and {document.name} is older. Export it again."
            raise SourceError(Fault.SUPERSEDED, problem)
        is_same = len(document.data) == last.size and last.begins(document)
        if is_same and (is_url or renewed == "never"):
            return structs.replace(document, written_at=min(last.written_at, document.written_at))
        return document

    def _renews_by_fetching(self, documents: list[Document]) -> bool:
        return any(
            isinstance(source, Url) and self._renewed(document) == "when fetched"
            for source, document in zip(self._sources, documents, strict=True)
        )

    def _renewed(self, document: Document) -> str:
        return "when saved" if holds_states(self._module, document) else self._module.feed.renewed
