"""A publisher and a client in JavaScript, written from docs/reference/protocol.md alone."""

import json
import shutil
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.support import PATIENCE_S, Process, Served, eventually, require

HERE = Path(__file__).parent
# A heartbeat would make up for a lost message, and hide the loss.
NEVER_S = 3600
SPX = {"symbol": "SPX", "spot": 5321.4}


@pytest.fixture(autouse=True)
def node():
    require(shutil.which("node"), "Node.js")
    require(
        (HERE / "node_modules").is_dir(),
        "`npm install --no-package-lock --prefix tests/interop`",
    )


class Script(Process):
    def __init__(self, name, *args):
        super().__init__(["node", HERE / name, *args], stdin=PIPE, stdout=PIPE)

    def read(self):
        line = self.popen.stdout.readline()
        assert line, self.stderr
        return json.loads(line)

    def finish(self):
        self.popen.stdin.close()
        return self.popen.wait(PATIENCE_S)

    def __exit__(self, *error):
        super().__exit__(*error)
        self.popen.stdin.close()
        self.popen.stdout.close()


class NodePublisher(Script):
    def __init__(self, served, heartbeat_s=NEVER_S):
        super().__init__("publisher.mjs", served.updates, "gex", heartbeat_s)

    def publish(self, state):
        print(json.dumps(state), file=self.popen.stdin, flush=True)
        return self.read()


def ask(served, receipt):
    return Script("client.mjs", served.snapshots, json.dumps(receipt), PATIENCE_S)


def gex(served):
    return served.snapshot().topics.get("gex")


def status(served):
    with served.client() as client:
        return client.status()


def test_the_first_message_is_heard_when_the_publisher_starts_first():
    served = Served()
    with NodePublisher(served) as publisher:
        publisher.publish(SPX)
        with served:
            assert eventually(lambda: gex(served)).state.spot == 5321.4


def test_only_the_latest_state_is_heard_again_after_a_restart(served):
    with NodePublisher(served) as publisher:
        publisher.publish({**SPX, "spot": 5300})
        eventually(lambda: gex(served))
        publisher.publish(SPX)
        eventually(lambda: gex(served).state.spot == 5321.4)
        before = gex(served)

        served.restart()

        after = eventually(lambda: gex(served))
        assert (after.state, after.as_of) == (before.state, before.as_of)
        assert status(served).accepted == 1


def test_heartbeats_show_life_and_a_killed_publisher_falls_silent(served):
    with NodePublisher(served, heartbeat_s=0.2) as publisher:
        publisher.publish(SPX)
        first = eventually(lambda: gex(served))
        eventually(lambda: status(served).heartbeats > 5 and gex(served).publisher == "connected")
        assert gex(served).as_of == first.as_of
        assert status(served).accepted == 1

        publisher.kill()

        eventually(lambda: gex(served).publisher == "silent")
        assert gex(served).state == first.state


def test_leaving_keeps_the_state_and_ends_the_promise(served):
    with NodePublisher(served) as publisher:
        publisher.publish(SPX)
        assert eventually(lambda: gex(served)).publisher == "connected"

        assert publisher.finish() == 0

        eventually(lambda: gex(served).publisher == "none")
        assert gex(served).state.spot == 5321.4


def test_a_publisher_that_leaves_at_once_is_heard(served):
    with NodePublisher(served) as publisher:
        print(json.dumps(SPX), file=publisher.popen.stdin)
        assert publisher.finish() == 0
    eventually(lambda: (held := gex(served)) and held.publisher == "none")


def test_null_clears_the_topic(served):
    with NodePublisher(served) as publisher:
        publisher.publish(SPX)
        eventually(lambda: gex(served))
        with ask(served, publisher.publish(None)) as client:
            assert client.read()["topics"] == {}


def test_the_client_waits_for_its_receipt(served):
    with NodePublisher(served) as publisher:
        receipt = publisher.publish(SPX)
        eventually(lambda: gex(served))
        # Asking for the next update before it is sent proves that the reply waits.
        with ask(served, {**receipt, "seq": receipt["seq"] + 1}) as client:
            eventually(lambda: status(served).waiting == 1)
            publisher.publish({**SPX, "spot": 5330.25})
            snapshot = client.read()
            assert client.finish() == 0
    assert snapshot["topics"]["gex"]["state"]["spot"] == 5330.25
    assert "5,330.25" in snapshot["markdown"]


def test_the_client_is_told_that_its_update_was_refused(served):
    with (
        NodePublisher(served) as publisher,
        ask(served, publisher.publish({**SPX, "spot": "high"})) as client,
    ):
        assert client.finish() == 1
        message = eventually(lambda: client.stderr)[0]
    assert message.startswith("rejected: ")
    assert "spot" in message
