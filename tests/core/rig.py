"""The core in memory, on a clock that the test moves."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import msgspec

from aggregator.clock import Clock
from aggregator.core.assembly import Core
from aggregator.modules.registry import Registry

START = datetime(2026, 3, 2, 14, 30, 2, tzinfo=UTC)  # 09:30:02 in New York


class Rig:
    def __init__(self, zone="America/New_York", modules=(), **stale_after_s):
        self.at, self.steady, self.unread_s = START, 1000.0, 0.0
        self.log = []
        core = Core(Registry(modules), ZoneInfo(zone), self._report, self.now, stale_after_s, "run")
        self.core, self.store, self.responder = core, core.store, core.responder

    def _report(self, level, event, /, **fields):
        self.log.append({"event": event, **fields})

    @property
    def now(self):
        return Clock(self.at, self.at.timestamp(), self.steady, self.unread_s)

    def wait(self, seconds):
        self.at += timedelta(seconds=seconds)
        self.steady += seconds

    def step_wall_clock(self, seconds):
        self.at += timedelta(seconds=seconds)

    def time(self, seconds=0):
        return (self.at + timedelta(seconds=seconds)).isoformat()

    def frames(self, *frames):
        self.store.apply([frames], self.now)
        return frames

    def send(self, topic, state, **envelope):
        """Returns the frames, so that a test can repeat them as a heartbeat."""
        return self.raw(topic, **envelope, state=state)

    def raw(self, topic, **update):
        return self.frames(topic.encode(), msgspec.json.encode(update))

    def beating(self, topic, state, source, seq=1, **envelope):
        times = {"sent_at": self.time(), "as_of": self.time(), "heartbeat_s": 1}
        return self.send(topic, state, source=source, seq=seq, **{**times, **envelope})

    def ask(self, **request):
        answer = self.responder.handle([], [json.dumps(request).encode()], self.now)
        return answer and json.loads(answer.reply)

    def released(self):
        return [json.loads(answer.reply) for answer in self.responder.release(self.now)]

    def topics(self):
        return self.ask(op="snapshot")["snapshot"]["topics"]

    def states(self):
        return {name: topic["state"] for name, topic in self.topics().items()}

    def markdown(self, **request):
        return self.ask(op="snapshot", **request)["snapshot"]["markdown"]

    def events(self, event):
        return [line for line in self.log if line["event"] == event]


def gex(spot, **more):
    return {"symbol": "SPX", "spot": spot, **more}
