"""The states that the benchmark uses, and the processes that it runs beside the servers."""

import asyncio
import contextlib
import itertools
import os
import sys
import threading
import time
from datetime import UTC, datetime

import zmq
from msgspec.structs import replace

from aggregator.bus.server import QUEUE_LENGTH
from aggregator.bus.sockets import NOBLOCK, NOBLOCK_MORE
from aggregator.core.updates import decoder, encode
from aggregator.core.wire import Update
from aggregator.demo.market import SIMULATED
from aggregator.modules import Position
from aggregator.modules.gex import MODULE as GEX

LOAD_PER_S = 5000
SINK_COUNT = 300_000


def states():
    """The demo's states, with 8 positions, and a floor that stays where it is."""
    found = {name: simulate(datetime.now(UTC)) for name, simulate in SIMULATED.items()}
    positions = [
        Position(
            symbol=symbol,
            quantity=index - 3.0 or 5,
            avg_price=812.25 * (index + 1),
            unrealized_pnl=37.5 * index - 90,
        )
        for index, symbol in enumerate(["ES", "NQ", "YM", "RTY", "CL", "GC", "ZN", "6E"])
    ]
    return found | {"account": replace(found["account"], positions=positions, drawdown_trails=None)}


def message(state, source, seq):
    now = datetime.now(UTC)
    return encode(
        Update(v=1, source=source, seq=seq, sent_at=now, as_of=now, heartbeat_s=1.0, state=state)
    )


def echo(address, size):
    socket, reply = zmq.Context().socket(zmq.REP), b"x" * int(size)
    socket.bind(address)
    while socket.recv():
        socket.send(reply)


def canned(address):
    """The least that any asyncio server can do: answer with a snapshot that was encoded once."""
    socket = zmq.Context().socket(zmq.ROUTER)
    socket.bind(address)
    reply = sys.stdin.readline().encode()

    def answer():
        with contextlib.suppress(zmq.Again):
            while client := socket.recv(NOBLOCK):
                socket.recv(NOBLOCK)
                socket.send(client, NOBLOCK_MORE)
                socket.send(reply, NOBLOCK)

    loop = asyncio.SelectorEventLoop()
    loop.add_reader(socket.fileno(), answer)
    loop.call_soon(answer)
    loop.run_forever()


def sink(address, kind):
    socket, decode = zmq.Context().socket(zmq.SUB), decoder(GEX)
    if kind == "validating":
        socket.rcvhwm = QUEUE_LENGTH
    socket.subscribe(b"")
    socket.bind(address)
    while True:
        if kind == "validating":
            for _ in range(SINK_COUNT):
                decode(socket.recv_multipart()[1])
        else:
            for _ in range(SINK_COUNT):
                socket.recv_multipart()
        print(SINK_COUNT, flush=True)


def _paced(send):
    """Sends the six states in turn until standard input closes, then prints the rate reached."""
    parent = threading.Thread(target=sys.stdin.read, daemon=True)
    parent.start()
    began = time.perf_counter()
    for sent, (name, state) in enumerate(itertools.cycle(states().items())):
        if sent == 100:
            print("running", flush=True)
        if not parent.is_alive():
            break
        if (early := began + sent / LOAD_PER_S - time.perf_counter()) > 0:
            time.sleep(early)
        send(name, state)
    print(sent / (time.perf_counter() - began), flush=True)


def load(address):
    # Not a Publisher, which would gather these into far fewer messages than Redis is sent.
    socket, source, seq = zmq.Context().socket(zmq.XPUB), os.urandom(4).hex(), itertools.count()
    socket.connect(address)
    socket.recv()

    def send(name, state):
        socket.send_multipart([name.encode(), message(state, source, next(seq))])

    _paced(send)


def load_redis(port):
    from tests.benchmarks.compare import RedisStore

    _paced(RedisStore(int(port)).set)


if __name__ == "__main__":
    role, *args = sys.argv[1:]
    {run.__name__: run for run in (echo, canned, sink, load, load_redis)}[role](*args)
