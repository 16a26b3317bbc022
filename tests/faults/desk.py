"""Processes for the fault tests. `FAULTS=long` runs them at full length."""

import os
import subprocess
import sys
import time

from aggregator import Publisher
from aggregator.modules import Gex
from tests.support import ROOT, Process, eventually

LONG = os.environ.get("FAULTS") == "long"
HEARTBEAT_S = 0.5


class Module(Process):
    """A publisher that counts upwards on its own key, when told to."""

    def __init__(self, key, updates, env=None, prefix=()):
        command = [*prefix, sys.executable, "-m", "tests.faults.desk", key, updates]
        super().__init__(command, env, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.topic = f"gex/{key}"
        self.source = self.popen.stdout.readline().strip()
        self.latest = None
        self.publish()

    def publish(self, count=1):
        print(count, file=self.popen.stdin, flush=True)
        self.latest = Gex(symbol=self.source, spot=int(self.popen.stdout.readline()))

    def is_held(self, snapshot):
        topic = snapshot.topics.get(self.topic)
        return topic and (topic.state, topic.publisher) == (self.latest, "connected")


def seconds_until(condition, timeout_s=20):
    began = time.monotonic()
    eventually(condition, timeout_s)
    return time.monotonic() - began


def _count(key, updates):
    with Publisher(updates, heartbeat_s=HEARTBEAT_S) as bus:
        print(bus.source, flush=True)
        value = 0
        for line in sys.stdin:
            for _ in range(int(line)):
                value += 1
                bus.publish(Gex(symbol=bus.source, spot=value), key=key)
            print(value, flush=True)


if __name__ == "__main__":
    _count(*sys.argv[1:])
