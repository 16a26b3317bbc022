import json

import pytest

from tests.core.rig import Rig, gex


@pytest.fixture
def rig():
    return Rig()


def receipt(seq, topic="gex", source="a"):
    return {"topic": topic, "source": source, "seq": seq}


@pytest.mark.parametrize("request_id", [0, "x", None, {"a": [1]}])
@pytest.mark.parametrize("op", ["snapshot", "status", "dance"])
def test_the_id_is_echoed(rig, op, request_id):
    assert rig.ask(op=op, id=request_id)["id"] == request_id
    assert "id" not in rig.ask(op=op)


@pytest.mark.parametrize(
    ("frames", "words"),
    [
        ([b"hello"], "not valid JSON"),
        ([b"{}"], "op: required"),
        ([b'{"op": "dance"}'], "one of confirm, lookup, snapshot, status"),
        ([b'{"op": "snapshot", "only": "gex"}'], "only: expected array"),
        ([b'{"op": "snapshot", "only": ["gamma"]}'], "only: unknown module"),
        ([b'{"op": "snapshot", "after": {"topic": "gex"}}'], "after.source: required"),
        ([b'{"id": ' + b"[" * 60_000], "nested too deeply"),
        ([b"{}", b"{}"], "one frame"),
    ],
)
def test_a_bad_request_is_explained(rig, frames, words):
    error = json.loads(rig.responder.handle([], frames, rig.now).reply)["error"]
    assert error["code"] == "bad_request"
    assert words in error["message"]


def test_only_narrows_to_modules_and_topics_and_chart_stays(rig):
    for topic in ("chart/ES", "chart/NQ", "gex/a", "gex/b"):
        rig.send(topic, {"symbol": topic[-2:]})
    rig.send("account", {})

    def names(*only):
        return list(rig.ask(op="snapshot", only=only)["snapshot"]["topics"])

    assert names("gex") == ["chart/ES", "chart/NQ", "gex/a", "gex/b"]
    assert names("chart/ES", "gex/b") == ["chart/ES", "gex/b"]
    assert "NQ" not in rig.markdown(only=["chart/ES"])
    assert "## Account" not in rig.markdown(only=["gex"])
    assert "No chart is open under the requested key" in rig.markdown(only=["chart/CL"])
    assert "NQ" in rig.markdown()


def test_a_request_waits_for_all_its_receipts_and_delays_nobody(rig):
    rig.send("gex", gex(1), source="a", seq=1)
    assert rig.ask(op="snapshot", after=[receipt(2), receipt(3, "chart")]) is None
    assert rig.states() == {"gex": gex(1)}
    rig.send("gex", gex(5), source="a", seq=5)
    assert rig.released() == []
    rig.send("chart", None, source="a", seq=3)
    (reply,) = rig.released()
    assert reply["snapshot"]["topics"]["gex"]["state"] == gex(5)


def test_a_wait_ends_after_a_second_by_default(rig):
    rig.ask(op="snapshot", after=receipt(1))
    rig.wait(0.99)
    assert rig.released() == []
    rig.wait(0.01)
    assert rig.released()[0]["error"]["code"] == "timeout"


def test_a_refused_update_fails_its_waiter_at_once(rig):
    rig.ask(op="snapshot", after=receipt(1))
    rig.send("gex", gex("x"), source="a", seq=1)
    (reply,) = rig.released()
    assert reply["error"]["code"] == "rejected"
    assert "state.spot" in reply["error"]["message"]


def test_an_update_that_lost_to_another_source_never_returns_the_earlier_state(rig):
    rig.send("gex", gex(1), source="fast-clock", seq=1, sent_at=rig.time(30))
    rig.send("gex", gex(2), source="a", seq=1)
    assert "another publisher" in rig.ask(op="snapshot", after=receipt(1))["error"]["message"]


def test_status_counts_and_holds_no_figures(rig):
    rig.beating("account", {"balance": 31337}, "a")
    rig.send("gex", gex("x"))
    rig.wait(2)
    status = rig.ask(op="status")["status"]
    assert (status["accepted"], status["rejected"], list(status["refused"])) == (1, 1, ["gex"])
    assert status["topics"]["account"]["age_s"] == 2
    assert "31337" not in json.dumps(status) + str(rig.log)
