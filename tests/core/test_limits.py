"""Every limit, from both sides."""

import json

import pytest

from tests.core.rig import Rig, gex

MIB = 2**20
RECEIPT = {"topic": "gex", "source": "a", "seq": 1}


@pytest.fixture
def rig():
    return Rig()


def padded(document, size):
    return json.dumps(document).encode().ljust(size)


@pytest.mark.parametrize("over", [0, 1])
class TestAtAndOver:
    def test_message_size(self, rig, over):
        rig.frames(b"gex", padded({"state": gex(1)}, MIB + over))
        assert rig.store.rejected == over

    def test_key_length(self, rig, over):
        rig.send("gex/" + "é" * (128 + over), gex(1))
        assert rig.store.rejected == over

    def test_source_length(self, rig, over):
        rig.send("gex", gex(1), source="é" * (128 + over))
        assert rig.store.rejected == over

    @pytest.mark.parametrize("field", ["as_of", "sent_at"])
    def test_time_ahead(self, rig, over, field):
        rig.send("gex", gex(1), **{field: rig.time(60 + over / 1000)})
        assert rig.store.rejected == over

    def test_total_state(self, rig, over):
        for key in range(8):
            rig.frames(b"gex/%d" % key, padded({"state": gex(1)}, MIB - 100))
        rig.frames(b"gex", padded({"state": gex(1)}, 800 + over))
        assert (rig.store.rejected, len(rig.topics())) == (over, 9 - over)

    def test_keys(self, rig, over):
        for key in range(256 + over):
            rig.send(f"gex/{key}", gex(1))
        assert (len(rig.topics()), len(rig.events("topic.evicted"))) == (256, over)

    def test_sources(self, rig, over):
        for source in range(16 + over):
            rig.send("gex", gex(1), source=str(source))
        assert len(rig.events("source.evicted")) == over

    def test_request_size(self, rig, over):
        answer = rig.responder.handle([], [padded({"op": "status"}, 2**16 + over)], rig.now)
        assert json.loads(answer.reply)["ok"] == (not over)

    def test_waiting_requests(self, rig, over):
        replies = [rig.ask(op="snapshot", after=RECEIPT) for _ in range(1024 + over)]
        assert [reply["error"]["code"] for reply in replies if reply] == ["rejected"] * over

    def test_waiting_bytes(self, rig, over):
        request = padded({"op": "snapshot", "after": RECEIPT}, 2**16)
        answers = [rig.responder.handle([], [request], rig.now) for _ in range(64 + over)]
        assert sum(answer is not None for answer in answers) == over

    def test_wait_time(self, rig, over):
        assert rig.ask(op="snapshot", timeout_s=30 + over / 1000)["ok"] == (not over)

    @pytest.mark.parametrize(
        ("topic", "state", "seconds"),
        [
            ("chart", {"symbol": "ES"}, 120),
            ("gex", gex(1), 1800),
            ("flow", {"trade_count": 0}, 1800),
            ("account", {}, 900),
            ("news", {"headlines": []}, 3600),
            ("calendar", {"events": []}, 86400),
        ],
    )
    def test_stale_threshold(self, rig, over, topic, state, seconds):
        rig.send(topic, state, as_of=rig.time(-seconds - over))
        assert rig.topics()[topic]["stale"] == bool(over)


def test_a_full_store_still_takes_replacements_and_clears(rig):
    for key in range(8):
        rig.frames(b"gex/%d" % key, padded({"state": gex(1)}, MIB))
    rig.frames(b"gex/0", padded({"state": gex(2)}, MIB))
    rig.send("chart", None)
    assert (rig.store.rejected, rig.states()["gex/0"]) == (0, gex(2))


def test_empty_keys_are_evicted_first_and_then_the_one_heard_least_recently(rig):
    beats = []
    for key in range(256):
        rig.wait(0.001)
        beats.append(rig.beating(f"gex/{key}", gex(1), "a"))
    rig.frames(*beats[0])
    rig.beating("gex/200", None, "a", seq=2)
    rig.send("gex/x", gex(1))
    rig.send("gex/y", gex(1))
    assert [line["topic"] for line in rig.events("topic.evicted")] == ["gex/200", "gex/1"]


def test_neither_a_bad_update_nor_a_clear_evicts_data(rig):
    for key in range(256):
        rig.send(f"gex/{key}", gex(1))
    rig.send("gex/bad", gex("x"))
    rig.send("gex/gone", None)
    assert len(rig.topics()) == 256


def test_the_holder_outlives_any_number_of_other_sources(rig):
    rig.send("gex", gex(2), source="holder", seq=2)
    for source in range(50):
        rig.wait(0.01)
        rig.send("gex", gex(0), source=str(source), sent_at=rig.time(-100))
    rig.send("gex", gex(1), source="holder", seq=1)
    assert rig.states() == {"gex": gex(2)}
