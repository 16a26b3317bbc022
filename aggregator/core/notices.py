"""The snapshot's own sentences: about conditions, and about what is not there."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from aggregator import text
from aggregator.clock import Clock
from aggregator.core.limits import MAX_PROBLEM_LENGTH
from aggregator.core.topic import ModuleTopics, Topic
from aggregator.core.wire import LOADING, Problem
from aggregator.markets.contracts import LATE_TRADING
from aggregator.markets.hours import closures, last_stock_close
from aggregator.modules.section import MAX_KEYS_NAMED, MAX_KEYS_SHOWN

MAX_FAILURES = 12
BRIEF = (
    "This is the brief form. It leaves out bars, the session's shape, single trades, the risk at"
    " stops and lesser figures."
)


@lru_cache(maxsize=1)
def title(second: float, zone: tzinfo) -> str:
    return "\n".join(
        [f"# Live context\nTaken {_stamp(second, zone)}", *_closures(second // 60, zone)]
    )


def past_title(then: Clock, zone: tzinfo, remarks: Sequence[str]) -> str:
    head = (
        f"# Past snapshot, NOT LIVE\nAs it was at {_stamp(then.wall // 1, zone)}, from the journal."
        " Every figure, age and warning below is of that moment, not of now."
    )
    return "\n".join([head, *remarks, *_closures(then.wall // 60, zone)])


def _stamp(second: float, zone: tzinfo) -> str:
    local, utc = datetime.fromtimestamp(second, zone), datetime.fromtimestamp(second, UTC)
    return f"{local:%Y-%m-%d %H:%M:%S %Z} ({utc:%H:%M:%S} UTC)"


@lru_cache(maxsize=2)  # the present, and a past moment
def _closures(minute: float, zone: tzinfo) -> list[str]:
    """From the exchanges' calendar alone: no guess at why any data is old."""
    now = datetime.fromtimestamp(minute * 60, zone)
    lines = [
        f"{each.market}: {'closed' if each.is_closed else 'early close today'} ({each.reason})"
        f" {'until' if each.is_closed else 'at'} {text.moment(each.at, zone, now.date())}."
        for each in closures(now)[0]
    ]
    if lines and now < (ends := last_stock_close(now) + LATE_TRADING):
        until = text.moment(ends, zone, now.date())
        lines.append(f"Some index and ETF options trade on until {until}.")
    return lines


def failing(problem: Problem, zone: tzinfo, now: Clock) -> str:
    since = text.moment(problem.since, zone, now.at.astimezone(zone).date(), seconds=True)
    reason = text.plain(problem.text, MAX_PROBLEM_LENGTH).rstrip(".")
    return f"Source failing since {since}: {reason}."


def failures(topics: Sequence[Topic], zone: tzinfo, now: Clock) -> Iterator[str]:
    """For failing topics that no section shows. Those of one feed share a line."""
    alike: dict[tuple[str, str, bool], list[Topic]] = {}
    for topic in topics:
        assert topic.problem is not None
        cause = topic.group.module.heading, topic.problem.text, topic.update is None
        alike.setdefault(cause, []).append(topic)
    for (heading, _, is_blank), same in list(alike.items())[:MAX_FAILURES]:
        assert same[0].problem is not None
        keys = f" ({_keys(same)})" if any(topic.key for topic in same) else ""
        effect = " It has no data." if is_blank else ""
        yield f"{heading}{keys}: {failing(same[0].problem, zone, now)}{effect}"
    if len(alike) > MAX_FAILURES:
        yield f"{len(alike) - MAX_FAILURES:,} more sources are failing."


def loading(group: ModuleTopics, zone: tzinfo, now: Clock) -> list[str]:
    """One line for all of a module's sources that have not given their first data."""
    began = {t.key: at for t in group.topics.values() if t.loading_since and (at := t.loading(now))}
    if not began:
        return []
    names = [text.plain(key.removeprefix(f"{LOADING}/")) for key in began if key]
    named = f" ({_listed(names)})" if names else ""
    since = text.moment(min(began.values()), zone, now.at.astimezone(zone).date(), seconds=True)
    return [f"{group.module.heading}{named}: Loading since {since}. Its data has not arrived yet."]


def partial(section: str, group: ModuleTopics, topics: Collection[Topic], now: Clock) -> str:
    """Or the sum of what is there would pass for the whole."""
    is_lacking = any(it.update is None and (it.problem or it.loading(now)) for it in topics)
    if not (group.module.when_partial and is_lacking and any(it.update for it in topics)):
        return section
    return section.replace("\n", f"\n{group.module.when_partial}\n", 1)


def unknown_keys(group: ModuleTopics, wanted: Sequence[str]) -> Iterator[str]:
    """For topics that a request named, and of which nothing is known."""
    known = [t for t in group.topics.values() if t.update or t.problem or t.rejection]
    names = {topic.name for topic in known}
    if missing := [name.partition("/")[2] for name in wanted if name not in names]:
        asked = ", ".join(map(text.plain, missing[:MAX_KEYS_NAMED]))
        others = f"Its keys are: {_keys(known)}." if known else "It has no data under any key."
        if known and not any(topic.key for topic in known):
            others = f"Its data is under no key: ask for {group.module.name}."
        yield f"The {group.module.name} module has no key {asked}. {others}"


def blank(group: ModuleTopics, sentence: str) -> Iterator[str]:
    if any(topic.update is not None for topic in group.topics.values()):
        rest = f"Ask for all of {group.module.name} to see the open ones."
        yield f"{sentence.removesuffix('.')} under the requested key. {rest}"
        return
    yield sentence
    if not group.reported:
        yield f"No {group.module.name} module has reported yet."


def refusals(topics: list[Topic]) -> Iterator[str]:
    for topic in topics[:MAX_KEYS_SHOWN]:
        subject = f" for {text.plain(topic.key)}" if topic.key else ""
        effect = "The data shown is from before it." if topic.update else "It has no data."
        yield f"The latest update{subject} was refused ({topic.rejection}). {effect}"
    if len(topics) > MAX_KEYS_SHOWN:
        yield f"These are {MAX_KEYS_SHOWN} of {len(topics)} keys whose latest update was refused."


def _keys(topics: Sequence[Topic]) -> str:
    return _listed([text.plain(topic.key, 128) or "(no key)" for topic in topics])


def _listed(names: Sequence[str]) -> str:
    named, more = ", ".join(names[:MAX_KEYS_NAMED]), len(names) - MAX_KEYS_NAMED
    return f"{named} and {more:,} more" if more > 0 else named
