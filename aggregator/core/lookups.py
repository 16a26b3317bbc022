"""Runs a lookup on a frozen desk, and is its result as a reader holds it."""

from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec
from msgspec import Raw, structs

from aggregator import text
from aggregator.clock import Clock, time_zone
from aggregator.core import figure_lookup, snapshot_lookup
from aggregator.core.snapshot import known_facts
from aggregator.core.updates import UNREADABLE, encode
from aggregator.core.wire import LookupData
from aggregator.errors import AggregatorError, BadArgument, Rejected
from aggregator.markets.moments import other_meaning
from aggregator.modules import headlines
from aggregator.modules.bars import lookup as bars
from aggregator.modules.facts import Written
from aggregator.modules.lookup import Desk, Lookup
from aggregator.modules.registry import Modules, Registry
from aggregator.modules.section import MAX_KEYS_NAMED, first_names, joined
from aggregator.modules.strikes import lookup as strikes
from aggregator.modules.trades import lookup as trades
from aggregator.modules.writer import FactWriter

MAX_ARGUMENT_LENGTH = 200
MAX_MARKDOWN_LENGTH = 12_000  # each lookup bounds itself; this is for a fault in one
MAX_TROUBLES = 4
SAME_MOMENT_S = 1.0


class LookupResult(LookupData, frozen=True):
    """What one lookup gave. It never changes."""

    def written(self, modules: Modules = ()) -> list[Written]:
        """The figures of its Markdown, if this program knows the lookup."""
        lookup = lookups_of(Registry(modules)).get(self.name)
        if lookup is None:
            return []
        try:
            answer = msgspec.json.decode(self.data, type=lookup.answer_type)
        except UNREADABLE:
            return []
        return _write(lookup, answer, time_zone(self.tz or UTC), self.at)[1]

    def to_json(self) -> bytes:
        """The `lookup` object of the wire protocol."""
        return encode(self)

    @classmethod
    def from_wire(cls, data: LookupData) -> "LookupResult":
        return cls(*structs.astuple(data))


def lookups_of(modules: Registry) -> dict[str, Lookup[Any]]:
    """The one list, for the wire, the command line, MCP and the chat.

    Ours are named here and not in their modules, so that a publisher does not import them.
    """
    lookups: list[Lookup[Any]] = [trades.LOOKUP, headlines.LOOKUP, bars.LOOKUP, strikes.LOOKUP]
    lookups += [lookup for module in modules.values() for lookup in module.lookups]
    lookups += [figure_lookup.lookup(modules), snapshot_lookup.lookup(modules)]
    names = [lookup.name for lookup in lookups]
    if twice := [name for name in names if names.count(name) > 1]:
        raise AggregatorError(f"Two lookups have the name {twice[0]!r}. Each needs its own.")
    return dict(zip(names, lookups, strict=True))


def checked_call(
    lookups: Mapping[str, Lookup[Any]], name: str | None, arguments: Mapping[str, Any]
) -> tuple[Lookup[Any], dict[str, str]]:
    """Models send numbers, lists and nulls for text, and those are taken as they were meant."""
    if name is None or name not in lookups:
        known = "; ".join(f"{it.name} ({', '.join(it.arguments)})" for it in lookups.values())
        raise BadArgument(f'There is no lookup "{text.plain(name or "")}". These exist: {known}.')
    lookup, given = lookups[name], {}
    for argument, value in arguments.items():
        if argument not in lookup.arguments:
            raise BadArgument(
                f'{name} has no argument "{text.plain(argument)}". Its arguments are'
                f" {', '.join(lookup.arguments)}."
            )
        parts = value if isinstance(value, list) else [] if value is None else [value]
        if not all(isinstance(part, str | int | float) for part in parts):
            raise BadArgument(f"{argument} takes text: {lookup.arguments[argument]}")
        typed = ", ".join(map(str, parts)).strip()
        if len(typed) > MAX_ARGUMENT_LENGTH:
            raise BadArgument(f"{argument} is over the limit of {MAX_ARGUMENT_LENGTH} characters.")
        if typed:
            given[argument] = typed
    return lookup, given


def look_up(lookup: Lookup[Any], arguments: dict[str, str], desk: Desk) -> LookupResult:
    try:
        answer, at = lookup.find(desk, **arguments), desk.clock.at
    except Rejected as error:
        raise type(error)(" ".join([str(error), *_troubles(lookup, desk)])) from None
    lines, written = _write(lookup, answer, desk.zone, at)
    times = (arguments.get(name, "") for name in ("start", "end", "at"))
    doubts = dict.fromkeys(other_meaning(it, desk.zone, desk.now) for it in times)
    troubles = _troubles(lookup, desk, said="\n".join(lines))
    markdown = "\n".join([*lines[:1], *filter(None, doubts), *troubles, *lines[1:]])
    if len(markdown) > MAX_MARKDOWN_LENGTH:
        markdown = markdown[:MAX_MARKDOWN_LENGTH].rpartition("\n")[0]
        markdown += "\nThe rest is cut, as too long. Narrow the arguments."
    latest = max((it.basis.as_of for it in written), default=desk.now)
    if (later_s := (latest - desk.now).total_seconds()) >= SAME_MOMENT_S:
        when = text.moment(latest, desk.zone, at.astimezone(desk.zone).date(), seconds=True)
        markdown += (
            f"\nThis rests on data of up to {when}, {text.duration(later_s)} after the snapshot's"
            " moment."
        )
    zone = getattr(desk.zone, "key", None)
    facts, data = known_facts(written), Raw(encode(answer))
    return LookupResult(lookup.name, arguments, at, zone, markdown + "\n", facts, data)


def _troubles(lookup: Lookup[Any], desk: Desk, said: str = "") -> list[str]:
    """Or what the other sources give would pass for all that there is."""
    alike: dict[str, list[str]] = {}
    for topic, _, words in desk.troubles_of(lookup):
        if words not in said:
            alike.setdefault(words, []).append(text.plain(topic, 140))
    lines = [joined(": ", first_names(its, MAX_KEYS_NAMED), words) for words, its in alike.items()]
    if len(lines) > MAX_TROUBLES:
        lines[MAX_TROUBLES:] = ["More sources have trouble. The snapshot names them."]
    return lines


def _write(
    lookup: Lookup[Any], answer: object, zone: tzinfo, at: datetime
) -> tuple[list[str], list[Written]]:
    out = FactWriter(zone, Clock(at, at.timestamp(), 0.0), lambda state_type: (), "full")
    return list(lookup.write(answer, out)), out.written
