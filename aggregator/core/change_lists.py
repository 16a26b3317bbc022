"""What became of the things of a list, such as positions, between two snapshots."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from typing import Literal, NamedTuple

from aggregator.core.change_sides import Side
from aggregator.modules.facts import Written
from aggregator.modules.figure import Listed, Trait

Thing = dict[str, Written]  # by field


class Event(NamedTuple):
    kind: Literal["came", "changed", "changed or replaced", "went", "ended", "came and ended"]
    was: Thing
    now: Thing  # for one that ended, its record


def things(side: Side, listed: Listed) -> list[Thing]:
    found: dict[tuple[str, int], Thing] = {}
    repeats: Counter[str] = Counter()  # a hedged account has two positions in one symbol
    latest: dict[str, int] = {}
    needed = next(iter(listed.fields), "")
    for it in side.matching(f"{listed.name}/*"):
        which, _, name = it.fact.id.rpartition("/") if listed.fields else (it.fact.id, "", "")
        latest[which] = max(latest.get(which, 0), repeats[it.fact.id])
        found.setdefault((which, latest[which]), {})[name] = it
        repeats[it.fact.id] += 1
    return [thing for thing in found.values() if needed in thing]


def about(thing: Thing) -> str:
    return next(iter(thing.values())).fact.about


def compared(listed: Listed, old: list[Thing], new: list[Thing], apart: set[str]) -> list[Event]:
    """Things that are about one of `apart` were replaced, however alike they are."""
    gone, came, events = _without(listed, old, new), _without(listed, new, old), []
    for thing in came:
        kind = _kind(listed, thing)
        alike = [[it for it in each if _kind(listed, it) == kind] for each in (gone, came)]
        if listed.went and len(alike[0]) == len(alike[1]) == 1 and about(thing) not in apart:
            gone.remove(alike[0][0])
            events.append(Event("changed", alike[0][0], thing))
        else:
            events.append(Event("came", {}, thing))
    return events + [Event("went", thing, {}) for thing in gone if listed.went]


class History:
    """For things that leave a record when they end, as a position leaves a closed trade."""

    def __init__(self, listed: Listed, then: Side, now: Side, is_same_day: bool) -> None:
        assert listed.life is not None
        self._listed, self._life, self._since = listed, listed.life, then.as_of
        records = listed.life.records
        self._is_whole = is_same_day and records.count in now.by_id
        had = Counter(map(self._identity, things(then, records)))
        self._records = []
        for record in sorted(things(now, records), key=self._ended):
            had[self._identity(record)] -= 1
            # With no earlier list to hold it against, only its time shows that it is new.
            is_new = records.count in then.by_id or self._ended(record) > self._since
            if is_new and had[self._identity(record)] < 0:
                self._records.append(record)

    def events(self, old: list[Thing], new: list[Thing]) -> Iterator[Event]:
        """In the order in which they happened, as far as that is known."""
        ends, went, kept, left = {}, [], [], list(new)
        for thing in old:
            heirs = [it for it in left if _kind(self._listed, it) == _kind(self._listed, thing)]
            heir = heirs[0] if heirs else {}
            record = self._record_of(thing, has_gone=not heir)
            if record and self._records.index(record) not in ends:
                ends[self._records.index(record)] = thing
            elif not heir or self._is_another(thing, heir):
                went.append(thing)
            else:
                left.remove(heir)
                kept.append((thing, heir))
        yield from (Event("went", thing, {}) for thing in went)
        for index, record in enumerate(self._records):
            thing = ends.get(index, {})
            yield Event("ended" if thing else "came and ended", thing, record)
        for thing, heir in kept:
            if _content(self._listed, thing) != _content(self._listed, heir):
                is_open = self._may_be_another(thing, heir)
                yield Event("changed or replaced" if is_open else "changed", thing, heir)
        yield from (Event("came", {}, thing) for thing in left)

    def _record_of(self, thing: Thing, *, has_gone: bool) -> Thing | None:
        began = self._began(thing)
        for record in self._like(thing):
            start = self._began(record)
            if start and start > self._since:
                continue
            # A record may come late, and be that of an earlier one.
            if began and (start == began or self._ended(record) > began):
                return record
            if not began and (has_gone or self._ended(record) >= self._since):
                return record
        return None

    def _is_another(self, thing: Thing, heir: Thing) -> bool:
        starts = [self._began(it) for it in (heir, *self._like(thing))]
        if any(start > self._since for start in starts if start):
            return True
        began = self._began(thing)
        return bool(began and starts[0] and starts[0] > began)

    def _may_be_another(self, thing: Thing, heir: Thing) -> bool:
        if self._began(heir) or (self._is_whole and not self._like(thing)):
            return False
        both = (name for name in self._listed.fields if name in thing and name in heir)
        return any(thing[name].fact.number() != heir[name].fact.number() for name in both)

    def _like(self, thing: Thing) -> list[Thing]:
        kind = _kind(self._listed, thing)
        return [it for it in self._records if _kind(self._life.records, it) == kind]

    def _identity(self, record: Thing) -> object:
        """Not its result, which fees may amend."""
        return _kind(self._life.records, record), self._ended(record)

    def _began(self, thing: Thing) -> datetime | None:
        return _time(thing, self._life.began)

    def _ended(self, record: Thing) -> datetime:
        return _time(record, self._life.ended) or self._since


def _time(thing: Thing, name: str) -> datetime | None:
    value = thing[name].fact.value if name in thing else None
    return value if isinstance(value, datetime) else None


def _content(listed: Listed, thing: Thing) -> tuple[object, ...]:
    names = [name for name in listed.fields or thing if name in thing]
    return about(thing), *((name, thing[name].fact.value) for name in names)


def _without(listed: Listed, these: list[Thing], others: list[Thing]) -> list[Thing]:
    """By content, since an id such as an order's place in its list is not its identity."""
    spare, left = Counter(_content(listed, it) for it in others), []
    for thing in these:
        spare[_content(listed, thing)] -= 1
        if spare[_content(listed, thing)] < 0:
            left.append(thing)
    return left


def _kind(listed: Listed, thing: Thing) -> frozenset[object]:
    """What stays when a thing is changed rather than replaced: its side, or else its words."""
    told = [thing[name] for name in listed.fields or thing if name in thing]
    if sizes := [it.fact for it in told if it.figure.has(Trait.SIGNED_SIZE)]:
        return frozenset({about(thing), (sizes[0].number() or 0) > 0})
    words = (it.fact.value for it in told if isinstance(it.fact.value, str))
    return frozenset({about(thing), *words})
