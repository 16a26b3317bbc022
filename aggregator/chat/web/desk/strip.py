"""The status strip: each module's condition, and which of its topics are in trouble."""

import contextlib
from datetime import datetime

from aggregator.bus.async_client import AsyncSnapshotClient
from aggregator.chat.web.desk.reading import View
from aggregator.core.condition import conditions, worst
from aggregator.core.snapshot import written
from aggregator.core.wire import LOADING, Status
from aggregator.errors import AggregatorError
from aggregator.modules.basis import badness
from aggregator.modules.figure import Trait

UNTROUBLED = ("fresh", "blank")


class Strip:
    def __init__(self, client: AsyncSnapshotClient) -> None:
        self._client = client
        self._names: dict[str, tuple[datetime, str]] = {}  # each with its state's time

    async def view(self) -> View:
        try:
            status = await self._client.status()
        except AggregatorError as failure:
            return {"error": str(failure), "modules": []}
        modules = []
        for module, heading in status.modules.items():
            own = conditions(status, module)
            by_badness = sorted(own.items(), key=lambda it: badness(it[1].verdict))
            reasons = (it.problem.text if it.problem else it.rejection for _, it in by_badness)
            held = [topic for topic in own if topic in status.topics]
            simulated = [topic for topic in held if status.topics[topic].simulated]
            doubts: list[tuple[str, str]]
            doubts = [(t, it.verdict) for t, it in by_badness if it.verdict not in UNTROUBLED]
            if simulated != held and not doubts:  # or they would seem to have the trouble too
                doubts = [(topic, "simulatedShort") for topic in simulated]
            troubled = [
                {"name": name, "state": state}
                for topic, state in doubts
                if (name := await self._name(topic, status))
            ]
            modules.append(
                {
                    "name": module,
                    "heading": heading,
                    "state": worst(own.values()),
                    "reason": next(filter(None, reasons), None),
                    "troubled": troubled,
                    "simulated": bool(held) and simulated == held,
                }
            )
        begun = sum(it.holds for it in status.attention)
        return {"error": None, "modules": modules, "begun": begun}

    async def _name(self, topic: str, status: Status) -> str:
        """Its key, or else what its state is about."""
        if "/" in topic or topic not in status.topics:
            return topic.partition("/")[2].removeprefix(f"{LOADING}/")
        as_of, name = self._names.get(topic, (None, ""))
        if as_of != status.topics[topic].as_of:
            name = ""
            with contextlib.suppress(AggregatorError, KeyError):
                snapshot = await self._client.snapshot(only=[topic])
                facts = (it.fact for it in written(snapshot) if it.figure.has(Trait.SUBJECT))
                name = " ".join(str(it.value) for it in facts if it.topic == topic and it.value)
                self._names[topic] = snapshot.topics[topic].as_of, name
        return name
