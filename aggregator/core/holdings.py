"""The desk's own topics, for a program that passes them on. It costs little when none changed."""

from datetime import timedelta

from aggregator.clock import Clock
from aggregator.core.store import Store
from aggregator.core.topic import Topic
from aggregator.core.wire import HeldTopic, Holdings, Request


def holdings(store: Store, request: Request, started: Clock, now: Clock) -> Holdings:
    run = f"{started.wall}-"
    marks = (request.mark or "").partition(run)[2][:18]
    known = int(marks) if marks.isdecimal() else 0
    only = set(store.modules.sections if request.only is None else request.only)
    topics = {
        topic.name: held
        for topic in store.topics()
        if (topic.name in only or topic.group.module.name in only)
        and (held := _own(topic, known, now))
    }
    return Holdings(f"{run}{store.changes}", topics)


def _own(topic: Topic, known: int, now: Clock) -> HeldTopic | None:
    own = HeldTopic(rejection=None if topic.is_rejection_shared else topic.rejection)
    if not topic.is_local():
        return own if own.rejection else None
    own.problem = topic.problem
    if topic.update is not None:
        data, (held, holder) = topic.data(now), topic.held()
        own.as_of, own.age_s, own.stale_after_s = data.as_of, data.age_s, held.stale_after_s
        if data.publisher == "silent":
            own.silent_since = now.at - timedelta(seconds=now.steady - holder.heard)
        if topic.changed > known:
            own.state = data.state
    return own
