"""A snapshot as its reader holds it."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import msgspec
from msgspec import Raw, Struct

from aggregator.core.updates import UNREADABLE, encode
from aggregator.core.wire import PublisherStatus, SnapshotData, TopicData
from aggregator.errors import AggregatorError
from aggregator.modules import MODULES


class TopicSnapshot(Struct, frozen=True):
    """One topic's state at the snapshot's instant, and how far it can be trusted."""

    as_of: datetime
    age_s: float
    stale: bool
    publisher: PublisherStatus
    rejection: str | None
    state: Any


class Snapshot(Struct, frozen=True):
    """What was known at one instant. It never changes."""

    id: str
    taken_at: datetime
    markdown: str
    topics: Mapping[str, TopicSnapshot]

    def to_json(self) -> bytes:
        """The `snapshot` object of the wire protocol."""
        topics = self.topics.raw if isinstance(self.topics, _Topics) else self.topics
        return encode(SnapshotData(self.id, self.taken_at, self.markdown, topics))

    @classmethod
    def from_json(cls, data: bytes | str) -> Self:
        """Reads what `to_json` or `aggregator snapshot --json` wrote."""
        try:
            wire = msgspec.json.decode(data, type=SnapshotData[Raw])
            topics = _Topics(wire.topics)
            dict(topics)  # unlike a reply, a file may have been edited
        except UNREADABLE as error:
            raise AggregatorError(
                f"Not a snapshot ({error}). Save one with `aggregator snapshot --json`."
            ) from None
        return cls(wire.id, wire.taken_at, wire.markdown, topics)


def from_wire(wire: SnapshotData[Raw]) -> Snapshot:
    return Snapshot(wire.id, wire.taken_at, wire.markdown, _Topics(wire.topics))


class _Topics(Mapping[str, TopicSnapshot]):
    """Decodes on first use: most readers want only the Markdown."""

    def __init__(self, raw: Raw) -> None:
        self.raw = raw

    @cached_property
    def _decoded(self) -> dict[str, TopicSnapshot]:
        topics = {}
        for name, data in msgspec.json.decode(self.raw, type=dict[str, TopicData[Raw]]).items():
            module = MODULES.get(name.partition("/")[0])  # a newer aggregator may know more
            state = msgspec.json.decode(data.state, type=module.state_type if module else Any)
            topics[name] = TopicSnapshot(
                data.as_of, data.age_s, data.stale, data.publisher, data.rejection, state
            )
        return topics

    def __getitem__(self, name: str) -> TopicSnapshot:
        return self._decoded[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._decoded)

    def __len__(self) -> int:
        return len(self._decoded)

    def __repr__(self) -> str:
        return repr(self._decoded)
