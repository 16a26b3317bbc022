"""What the set-up page lists: each source with how it is doing, and each account."""

from typing import Any

from aggregator.core.condition import condition
from aggregator.core.snapshot import Snapshot
from aggregator.core.wire import LOADING, Status
from aggregator.desk.doctor.wording import cause_in
from aggregator.desk.set_up import accounts, plan, sources
from aggregator.desk.set_up.draft import Draft, Table, id_of
from aggregator.desk.set_up.kinds import kind_of
from aggregator.desk.settings import Settings, parse
from aggregator.desk.topics import topics_by_feed
from aggregator.desk.watch import needing_restart
from aggregator.errors import AggregatorError
from aggregator.modules.registry import Registry


def overview(
    draft: Draft, started: Settings, status: Status | None, held: Snapshot | None
) -> dict[str, Any]:
    """`started` is what the file said at the start, and `held` has the accounts."""
    settings, problem, topics = started, None, [list[str]() for _ in draft.feeds]
    yielded = topics
    try:
        settings = parse(draft.data, draft.file, remember=False)
        topics, yielded = topics_by_feed(settings), topics_by_feed(settings, yielded=True)
        settings.connectors(Registry())  # which checks the vendors' tables
    except AggregatorError as error:
        problem = str(error)
    return {
        "problem": problem,
        "needs_restart": needing_restart(started, settings),
        "sources": [_source(*it, status) for it in zip(draft.feeds, topics, yielded, strict=True)],
        "has_data": bool(status and status.topics),
        "accounts": accounts.listed(draft, held),
    }


def _source(
    table: Table, topics: list[str], yielded: list[str], status: Status | None
) -> dict[str, Any]:
    kind = kind_of(table)
    return {
        "id": id_of(table),
        "kind": kind and kind.id,
        "summary": sources.summary(table),
        "is_plan": plan.is_plan(table),
        "topics": [_topic(it, status) for it in topics] if status else [],
        "yielded": yielded if status else [],
    }


def _topic(name: str, status: Status) -> dict[str, Any]:
    problem = status.problems.get(name)
    found = condition(status.topics.get(name), problem, status.refused.get(name))
    module, _, key = name.partition("/")
    is_marker = key.startswith(f"{LOADING}/")  # a feed's own, until its first reading
    is_loading = problem.text == LOADING if problem else is_marker
    fault = cause_in(problem.text)[0] if problem else None
    return {
        "topic": name,
        "heading": status.modules.get(module, module),
        "key": "" if is_marker else key,
        "fault": fault and fault.name,
        "verdict": "loading" if is_loading else found.verdict,
        "age_s": found.age_s,
        "problem": None if is_loading else (problem.text if problem else found.rejection),
    }
