"""The `snapshot` lookup: a past snapshot, or a topic with nothing cut."""

from collections.abc import Iterator
from functools import partial

from msgspec import Raw, Struct, json, structs

from aggregator.core.snapshot import from_wire, written
from aggregator.core.wire import SnapshotData
from aggregator.errors import BadArgument
from aggregator.markets.moments import moment
from aggregator.modules.lookup import Desk, Lookup
from aggregator.modules.registry import Registry
from aggregator.modules.topics import topics_named
from aggregator.modules.writer import FactWriter, Writer

MAX_FACTS = 1000


class Taken(Struct, frozen=True):
    only: list[str]
    snapshot: SnapshotData[Raw]


def lookup(modules: Registry) -> Lookup[Taken]:
    return Lookup(
        "snapshot",
        "A past snapshot, or one topic with all that the snapshot left out.",
        {"at": "A past moment", "only": f"{', '.join(modules.sections)}, a symbol or an account"},
        partial(_find, modules),
        Taken,
        partial(_write, modules),
    )


def _find(modules: Registry, desk: Desk, at: str = "now", only: str = "") -> Taken:
    if at.lower() != "now":
        then = moment(at, desk.zone, desk.now)
        desk = desk.journal().desk_at(then)
    topics = []
    for name in filter(None, map(str.strip, only.split(","))):
        if name.lower() in modules.sections:
            topics.append(name.lower())  # its own snapshot says why, if it has no data
        else:
            topics += [entry.topic for _, entry in topics_named(name, modules, desk)]
    if only and not topics:
        raise BadArgument("only takes a module, such as chart, or a topic, symbol or account.")
    return Taken(topics, json.decode(desk.snapshot(topics or None), type=SnapshotData[Raw]))


def _write(modules: Registry, taken: Taken, out: Writer) -> Iterator[str]:
    data, only = taken.snapshot, set(taken.only)
    yield data.markdown.rstrip("\n")
    if "\n## " not in data.markdown:
        yield "That has no data."
    if isinstance(out, FactWriter):
        figures = written(from_wire(data, modules), None if only else "brief")
        if only:
            figures = [it for it in figures if only & {it.fact.topic, it.fact.topic.split("/")[0]}]
        for it in figures[:MAX_FACTS]:
            subject = it.subject._replace(end=data.taken_at) if data.past else it.subject
            out.written.append(structs.replace(it, subject=subject))
