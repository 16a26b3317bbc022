"""What the set-up page lists: each source with how it is doing, and each account."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from aggregator.core.condition import condition
from aggregator.core.snapshot import Snapshot
from aggregator.core.wire import LOADING, Status
from aggregator.desk.doctor.wording import cause_in
from aggregator.desk.set_up import accounts, plan, sources
from aggregator.desk.set_up.draft import Draft, Table, id_of
from aggregator.desk.set_up.kinds import kind_of
from aggregator.desk.settings import Mistakes, Settings, without_mistakes
from aggregator.desk.topics import topics_by_feed
from aggregator.desk.watch import needing_restart, new_mistake
from aggregator.errors import AggregatorError


@lru_cache(1)
def settings_in(data: bytes, file: Path) -> tuple[Settings, Mistakes]:
    """The page asks every second, and the file seldom changes."""
    return without_mistakes(data, file, remember=False)


def overview(
    draft: Draft, started: tuple[Settings, Mistakes], status: Status | None, held: Snapshot | None
) -> dict[str, Any]:
    """`started` is what the file said at the start, and `held` has the accounts."""
    first, first_mistakes = started
    settings, problem, mistakes = first, None, Mistakes()
    rows = [_source(table) for table in draft.feeds]
    try:
        settings, mistakes = settings_in(draft.data, draft.file)
    except AggregatorError as error:
        problem = str(error)
    causes = {at: str(it.error).removeprefix(f"{draft.file}: ") for at, it in mistakes.items()}
    for number, row in enumerate(rows, 1):
        row["mistake"] = causes.get(number)
    if status and not problem:
        running = [row for row in rows if not row["mistake"]]
        given = topics_by_feed(settings), topics_by_feed(settings, yielded=True)
        for row, topics, yielded in zip(running, *given, strict=True):
            row.update(topics=[_topic(it, status) for it in topics], yielded=yielded)
    if found := new_mistake(first_mistakes, mistakes):
        problem = str(found)
    return {
        "problem": problem,
        "needs_restart": needing_restart(first, settings),
        "sources": rows,
        "has_data": bool(status and status.topics),
        "accounts": [
            it | {"mistake": causes.get(it["name"])} for it in accounts.listed(draft, held)
        ],
    }


def _source(table: Table) -> dict[str, Any]:
    kind = kind_of(table)
    return {
        "id": id_of(table),
        "kind": kind and kind.id,
        "summary": sources.summary(table),
        "is_plan": plan.is_plan(table),
        "topics": [],
        "yielded": [],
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
