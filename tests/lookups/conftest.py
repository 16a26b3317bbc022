import contextlib

import pytest

from aggregator import Aggregator, Publisher, SnapshotClient
from tests.support import PATIENCE_S

FREE_PORT = "tcp://127.0.0.1:*"


class Running:
    """An aggregator with a publisher and a client, over real sockets."""

    def __init__(self, stack, modules=(), **options):
        self.aggregator = stack.enter_context(
            Aggregator(FREE_PORT, FREE_PORT, modules=modules, **options)
        )
        self.env = {
            "AGGREGATOR_UPDATES": self.aggregator.updates,
            "AGGREGATOR_SNAPSHOTS": self.aggregator.snapshots,
        }
        self.bus = stack.enter_context(Publisher(self.aggregator.updates, modules=modules))
        self.client = stack.enter_context(
            SnapshotClient(self.aggregator.snapshots, timeout_s=PATIENCE_S, modules=modules)
        )
        self.lookup = self.client.lookup

    def publish(self, *states, **options):
        self.client.confirm([self.bus.publish(state, **options) for state in states])


@pytest.fixture
def start():
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: Running(stack, *args, **options)


@pytest.fixture
def desk(start):
    return start()
