"""What changed between two snapshots, found from their facts."""

from collections.abc import Iterator
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property

from msgspec import structs

from aggregator import text
from aggregator.core.change_lists import Event, History, about, compared, things
from aggregator.core.change_range import extreme
from aggregator.core.change_section import written_changes
from aggregator.core.change_sides import Side, sides_of
from aggregator.core.change_text import (
    Change,
    Changes,
    Move,
    Piece,
    event_pieces,
    labelled,
    move_text,
    summed_pieces,
    value_text,
)
from aggregator.core.snapshot import Snapshot, leaves_out, modules_of, view_of
from aggregator.errors import AggregatorError
from aggregator.markets.hours import trading_day
from aggregator.modules.basis import CONDITIONS, combined
from aggregator.modules.facts import Written
from aggregator.modules.figure import Listed, Rank, Trait
from aggregator.modules.writer import View

MAX_RECORDS = 3  # of one topic's things that both began and ended in between. More are summed.


class _Pair:
    """One topic, then and now."""

    def __init__(self, then: Side, now: Side, view: View) -> None:
        self.then, self.now, self._view = then, now, view
        name, _, key = now.topic.partition("/")
        self._module = module = modules_of(now.snapshot).get(name)
        was, held = (side.snapshot.topics.get(now.topic) for side in (then, now))
        self.has_other_state = bool(was and held and was.state != held.state)
        is_same_subject = bool(
            was
            and held
            and then.values(Trait.SUBJECT) == now.values(Trait.SUBJECT)
            and then.is_simulated == now.is_simulated
        )
        self.is_same_thing = is_same_subject and then.read_from == now.read_from
        self._has_only_other_source = is_same_subject and not self.is_same_thing
        self.is_same_day = bool(
            was
            and held
            and trading_day(was.as_of) == trading_day(held.as_of)
            and then.values(Trait.PERIOD) == now.values(Trait.PERIOD)
        )
        self._subject = now.subject() if is_same_subject or not (was and held) else ""
        if not held:
            self._subject = then.subject()
        self.heading = module.heading if module else text.plain(name)
        subjects = (now if held else then).values(Trait.SUBJECT)
        key = "" if key in subjects and self._subject else text.plain(key)
        self.name = " ".join(filter(None, [self.heading, self._subject, key]))

    def changes(self, pairs: "list[_Pair]") -> Iterator[Change]:
        lists = self._module.lists if self._module else ()
        yield from self._topic()
        if not self.is_same_thing:
            for listed in lists:
                yield from self._unmatched(listed)
            return
        found = [
            *(change for listed in lists for change in self._listed(listed, pairs)),
            *self._figures(),
            *self._crossings(pairs),
            *self._due(),
        ]
        tells_any_update = not self._module or self._module.tells_any_update
        if not found and self.has_other_state and tells_any_update:
            found.append(self._change(Rank.OTHER, "updated; see its section"))
        yield from found

    def _change(
        self, rank: Rank, words: str | list[Piece], *moved: tuple[Written | None, Written | None]
    ) -> Change:
        # On the line itself, since the line about the condition may be left out.
        doubts = []
        for index, (side, when) in enumerate(((self.then, "then"), (self.now, "now"))):
            basis = combined(*(it.basis for pair in moved if (it := pair[index])))
            verdict = basis.condition if basis and side.verdict == "fresh" else side.verdict
            if verdict not in ("fresh", "blank") and (moved or rank != Rank.TOPICS):
                doubts.append(f"{CONDITIONS[verdict]} {when}")
        title = f"{self.name} ({', '.join(doubts)})" if doubts else self.name
        pieces = (Piece(words),) if isinstance(words, str) else tuple(words)
        moves, whole = tuple(self._move(*it) for it in moved), "".join(it.text for it in pieces)
        return Change(
            self.now.topic, rank, title, whole, moves, heading=self.heading, pieces=pieces
        )

    def _move(self, was: Written | None, now: Written | None) -> Move:
        is_comparable = self.is_same_day and not self._has_other_parts(now)
        return Move.of(was.fact if was else None, now.fact if now else None, is_comparable)

    def _moved(self, was: Written | None, now: Written | None) -> str:
        either = now or was
        assert either is not None
        why = ["not the same holdings"] if self._has_other_parts(now) else []
        return move_text(self._view, either.figure, self._move(was, now), *why)

    def _text(self, it: Written) -> str:
        return value_text(self._view, it.figure, it.fact)

    def _has_other_parts(self, it: Written | None) -> bool:
        if not (it and (pattern := it.figure.sums_over)):
            return False
        old, new = (
            {(part.fact.id, part.fact.value) for part in side.matching(pattern)}
            for side in (self.then, self.now)
        )
        for events in self._histories.values():
            for event in events:
                parts = (part.fact.id for part in event.was.values())
                if event.kind != "changed" and any(fnmatchcase(part, pattern) for part in parts):
                    return True
        return old != new

    def _topic(self) -> Iterator[Change]:
        def state(side: Side) -> str:
            subject = "" if self._subject else side.subject()
            is_plain = subject and side.verdict == "fresh"
            return subject if is_plain else f"{subject} {CONDITIONS[side.verdict]}".lstrip()

        both = all(self.now.topic in side.snapshot.topics for side in (self.then, self.now))
        if self._has_only_other_source:  # ranked so that it comes before what is held
            yield self._change(Rank.POSITIONS, "its source changed, which is no trade")
        elif both and not self.is_same_thing:
            words = f"was {state(self.then)}, now {state(self.now)}; figures not compared"
            if self.then.read_from != self.now.read_from:
                words = f"its source changed, which is no trade: {words}"
            yield self._change(Rank.TOPICS, words)
        elif state(self.then) != state(self.now):
            yield self._change(Rank.TOPICS, f"was {state(self.then)}, now {state(self.now)}")

    def _figures(self) -> Iterator[Change]:
        old, new = (
            {(it.fact.id, it.fact.about, it.fact.unit): it for it in side.known if it.figure.rank}
            for side in (self.then, self.now)
        )
        for key, either in (old | new).items():
            was, now = old.get(key), new.get(key)
            between = self._between(either) if either.figure.has(Trait.LAST) else ""
            if was and now and self._is_alike(was, now):
                if between:
                    words = f"{labelled(now.fact, self.name)} {self._text(now)} again{between}"
                    yield self._change(now.figure.rank or Rank.OTHER, words, (was, now))
                continue
            label = labelled(either.fact, self.name)
            if (
                not (was and now) and either.fact.unit != either.figure.unit
            ):  # its currency may differ
                label += f" in {text.plain(either.fact.unit)}"
            words = f"{label} {self._moved(was, now)}{between}"
            if either.figure.has(Trait.SIGN_MATTERS) and self._move(was, now).changes_sign():
                words += ", a change of sign"
            yield self._change(either.figure.rank or Rank.OTHER, words, (was, now))

    def _is_alike(self, was: Written, now: Written) -> bool:
        """A move too small to show in the figure's format is a minor one."""
        if None in (was.fact.number(), now.fact.number()):
            return was.fact.value == now.fact.value
        return self._text(was) == self._text(now)

    def _between(self, price: Written) -> str:
        """Its high and low since the earlier snapshot."""
        if not (self.then.price and self.now.price and self.is_same_day and self.has_other_state):
            return ""
        found = []
        for trait, name, bound in ((Trait.HIGH, "high", "higher"), (Trait.LOW, "low", "lower")):
            if it := extreme(self.then, self.now, trait):
                found.append((it.price, name, "" if it.is_exact else f" or {bound}"))
        if {value for value, _, _ in found} <= {self.then.price.fact.value} and self._is_alike(
            self.then.price, self.now.price
        ):
            return ""
        words = (f"{name} {price.figure.format(value)}{bound}" for value, name, bound in found)
        return f", in between {' and '.join(words)}" if found else ""

    @cached_property
    def _histories(self) -> dict[str, list[Event]]:
        """By list, for those whose things leave records."""
        histories = {}
        for listed in self._module.lists if self._module and self.is_same_thing else ():
            if listed.life:
                is_known = self._is_known(listed, self.then) and self._is_known(listed, self.now)
                old, new = (things(it, listed) if is_known else [] for it in (self.then, self.now))
                history = History(listed, self.then, self.now, self.is_same_day)
                histories[listed.name] = list(history.events(old, new))
        return histories

    @staticmethod
    def _is_known(listed: Listed, side: Side) -> bool:
        return not listed.count or listed.count in side.by_id

    def _listed(self, listed: Listed, pairs: "list[_Pair]") -> Iterator[Change]:
        yield from self._told(listed, self._histories.get(listed.name, []))
        if not (self._is_known(listed, self.then) and self._is_known(listed, self.now)):
            was, now = (side.by_id.get(listed.count or "") for side in (self.then, self.now))
            if either := was or now:
                words = f"{text.plain(either.fact.label)} {self._moved(was, now)}"
                yield self._change(listed.rank, words, (was, now))
            yield from self._unmatched(listed)
        elif not listed.life:
            old, new = things(self.then, listed), things(self.now, listed)
            if not (listed.went or listed.count or self.now.values(Trait.SUBJECT)):
                # Merged feeds overlap.
                others = [it for it in pairs if it.heading == self.heading and it is not self]
                old += [thing for pair in others for thing in things(pair.then, listed)]
            # The stop of a new position is not the last one's stop, moved.
            events = (it for history in self._histories.values() for it in history)
            ended = {about(it.was) for it in events if it.kind in ("went", "ended")}
            yield from self._told(listed, compared(listed, old, new, ended))

    def _unmatched(self, listed: Listed) -> Iterator[Change]:
        """What is held at one moment, where the other has no list to hold it against."""
        if not (life := listed.life):
            return
        if not (self._has_only_other_source and self._is_known(listed, self.now)):
            for thing in things(self.then, listed):
                yield self._event(listed, Event("changed", thing, {}), life.lost)
        elif not things(self.now, listed):
            yield self._change(listed.rank, f"{life.found} no position")
        if not self.is_same_thing:
            nothing = Side(self.then.snapshot, "")
            history = History(listed, nothing, self.now, is_same_day=False)
            yield from self._told(listed, list(history.events([], [])))
        for thing in things(self.now, listed):
            yield self._event(listed, Event("came", {}, thing), life.found)

    def _told(self, listed: Listed, events: list[Event]) -> Iterator[Change]:
        passing = [it for it in events if it.kind == "came and ended"]
        for event in events:
            if event.kind != "came and ended" or len(passing) <= MAX_RECORDS:
                yield self._event(listed, event)
            elif event is passing[0]:
                pieces = summed_pieces(listed, [it.now for it in passing], self._view)
                yield self._change(listed.rank, pieces)

    def _event(self, listed: Listed, event: Event, verb: str = "") -> Change:
        name = text.plain(about(event.now or event.was), 80)
        for subject in (self.now if event.now else self.then).values(Trait.SUBJECT):
            if self._subject:  # the title has it
                name = name.removeprefix(f"{text.plain(str(subject))} ")
        pieces, moved = event_pieces(listed, event, verb, name, self._view, self._moved)
        return self._change(listed.rank, pieces, *moved)

    def _crossings(self, pairs: "list[_Pair]") -> Iterator[Change]:
        was, now = self.then.price, self.now.price
        if not (was and now and self.is_same_day):
            return
        for pair in pairs:
            # Another module with a price of its own in this symbol tells its own crossings.
            own = pair.now.price
            if not pair.is_same_day or (
                pair is not self and own and own.fact.about == now.fact.about
            ):
                continue
            for level in pair.now.having(Trait.LEVEL):
                old = pair.then.by_id.get(level.fact.id)
                if not (old and old.fact.about == level.fact.about == now.fact.about):
                    continue
                if now.basis.can_inform(level.basis) and (words := self._crossed(old, level)):
                    if pair is not self and level.basis.condition != "fresh":
                        words += f" ({CONDITIONS[level.basis.condition]})"
                    if level.basis.simulated and not now.basis.simulated:
                        words += " (SIMULATED)"
                    change = self._change(Rank.CROSSINGS, words, (was, now))
                    yield structs.replace(change, moves=(Move(None, level.fact, None),))

    def _crossed(self, old: Written, level: Written) -> str:
        """A level may pass the price, which then never traded there."""
        was, now = (side.values(Trait.LAST)[0] for side in (self.then, self.now))
        if (was - old.fact.value) * (now - level.fact.value) >= 0:
            return ""
        place = f"{'above' if now > level.fact.value else 'below'} {text.plain(level.fact.label)}"
        if (was - level.fact.value) * (now - level.fact.value) <= 0:
            return f"crossed {place} {self._text(level)}"
        return f"now {place} {self._text(level)}, which moved from {self._text(old)}"

    def _due(self) -> Iterator[Change]:
        for it in self.then.having(Trait.DUE):
            at, until = it.fact.value, self.now.snapshot.taken_at
            if isinstance(at, datetime) and self.then.snapshot.taken_at < at <= until:
                words = f"{text.plain(it.fact.about, 80)} was due at {self._text(it)}"
                yield self._change(Rank.RELEASES, words, (it, self.now.by_id.get(it.fact.id)))


def changes(before: Snapshot, after: Snapshot) -> Changes:
    """What a trader would want to hear of, the most important first."""
    if not (isinstance(before, Snapshot) and isinstance(after, Snapshot)):
        raise AggregatorError("`changes` takes two snapshots.")
    if before.taken_at > after.taken_at:
        return written_changes(before, after, [], {}, is_identical=False)
    names = dict.fromkeys([*after.topics, *after.problems, *before.topics, *before.problems])
    then, now = sides_of(before, names), sides_of(after, names)
    view = view_of(after)
    pairs, left_out = [], []
    for name in names:
        pair = _Pair(then[name], now[name], view)
        if leaves_out(before, name) or leaves_out(after, name):
            left_out.append(pair.name)
        else:
            pairs.append(pair)
    found = [change for pair in pairs for change in pair.changes(pairs)]
    unseen = [
        f"{pair.name} ({CONDITIONS[pair.now.verdict]})"
        for pair in pairs
        if pair.then.verdict == pair.now.verdict != "fresh"
    ]
    is_identical = not any(pair.has_other_state for pair in pairs)
    remarks = {
        "May have changed unseen": unseen,
        "Not compared, since only one of the snapshots asked for them": left_out,
    }
    return written_changes(before, after, found, remarks, is_identical=is_identical)
