import pytest
import zmq

from aggregator import Aggregator, AsyncSnapshotClient, Publisher
from tests.support import PATIENCE_S


@pytest.fixture
async def aggregator():
    """Embedded, on the addresses that the environment gives every test."""
    async with Aggregator() as running:
        yield running


@pytest.fixture
async def client():
    async with AsyncSnapshotClient(timeout_s=PATIENCE_S) as connected:
        yield connected


@pytest.fixture
def bus():
    with Publisher() as publisher:
        yield publisher


@pytest.fixture
def raw():
    """Makes plain ZeroMQ sockets, as another program would."""
    context, made = zmq.Context(), []

    def make(kind, connect=None, **options):
        made.append(socket := context.socket(kind))
        for name, value in {"rcvtimeo": PATIENCE_S * 1000, **options}.items():
            setattr(socket, name, value)
        if connect:
            socket.connect(connect)
        if connect and kind == zmq.XPUB:
            socket.recv()  # the subscription
        return socket

    yield make
    context.destroy(linger=0)
