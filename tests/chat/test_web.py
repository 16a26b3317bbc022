"""The page's server, without a browser."""

import base64
import contextlib
import http.client
import json
import re
import sqlite3
import subprocess
import sys
import threading
import uuid

import httpx2
import psutil
import pytest

from aggregator.chat import failures
from aggregator.chat.threads import Threads
from aggregator.chat.web.guard import MAX_BODY_BYTES
from aggregator.prompt.languages import LANGUAGES
from tests.chat.fake_engine import HOLD, KEY
from tests.support import COMMAND, ROOT, Process, eventually, posix_only, run

PAGE = ROOT / "aggregator/chat/web/page"


def client_of(address):
    url, token = address.split("#token=")
    headers = {"Authorization": f"Bearer {token}"}
    return httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=60)


def ask(api, **question):
    shown = api.get("api/setup").json()["destination"]
    return api.post("api/ask", json={"id": str(uuid.uuid4()), "shown": shown, **question}).json()


@pytest.fixture
def api(chat):
    with client_of(chat) as client:
        yield client


def test_only_the_page_itself_is_answered(api, engine, tmp_path):
    port = api.base_url.port
    for headers, status in [
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer é".encode()}, 401),
        ({"Host": f"rebound.test:{port}"}, 403),
        ({"Origin": f"http://127.0.0.1:{port + 1}"}, 403),
        ({"Origin": "null"}, 403),
    ]:
        assert api.get("api/status", headers=headers).status_code == status
        assert api.post("api/ask", json={"text": "Hi"}, headers=headers).status_code == status
    assert api.get("api/threads").json() == []
    assert "default-src 'none'" in api.get("").headers["Content-Security-Policy"]
    assert KEY not in api.get("api/setup").text
    redirected = {"engine": "openai", "base_url": engine.url}
    assert api.put("api/setup", json=redirected).status_code == 400

    if sys.platform != "win32":  # Wine lists no connections
        sockets = [s for child in psutil.Process().children() for s in child.net_connections()]
        assert {s.laddr.ip for s in sockets if s.laddr.port == port} == {"127.0.0.1"}
    assert "--port" in run("chat", "--port", port, "--data-dir", tmp_path).stderr


def test_uploads_are_limited(api):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", api.base_url.port)) as raw:
        size = {"Authorization": api.headers["Authorization"], "Content-Length": MAX_BODY_BYTES + 1}
        raw.request("POST", "/api/ask", headers=size)
        assert raw.getresponse().status == 413  # before any of it is sent
    for data, cause in [(b"<svg/>", "not a PNG"), (b"GIF8" + bytes(5_000_000), "3.9 MB")]:
        assert cause in ask(api, images=[base64.b64encode(data).decode()])["error"]


def test_a_thread_has_one_reply_at_a_time_and_deleting_it_ends_that(api, engine):
    engine.steps = ["Half", HOLD]
    name = ask(api, text="One")
    assert ask(api, text="Two", thread=name)["kind"] == "busy"
    eventually(lambda: engine.asked)
    api.delete("api/thread", params={"name": name})
    assert (api.get("api/threads").json(), api.get("api/reply", params={"name": name}).text) == (
        [],
        "",
    )


def test_the_demo_serves_the_page_with_threads_of_its_own(engine, tmp_path):
    env = {"AGGREGATOR_DATA_DIR": str(tmp_path)}
    command = [*COMMAND, "demo", "--keep"]
    with Process(command, env, stdout=subprocess.PIPE) as demo, demo.popen.stdout as out:
        address = next(line for line in out if line.startswith("Chat page: ")).split()[-1]
        with client_of(address) as api:
            name = ask(api, text="Hi")
            api.get("api/reply", params={"name": name})
        demo.stop()
    assert "SIMULATED" in engine.system()
    assert Threads(tmp_path).summaries() == []


def english_of(file):
    """Once every language is seen to have the same texts, with the same blanks."""
    translations = json.loads((PAGE / file).read_bytes())
    assert list(translations) == list(LANGUAGES)
    shapes = [
        {key: sorted(re.findall(r"\{\w+\}", text)) for key, text in texts.items()}
        for texts in translations.values()
    ]
    assert all(shape == shapes[0] for shape in shapes)
    return translations["en"]


def test_every_language_has_every_text():
    source = "".join(file.read_text("utf-8") for file in [*PAGE.glob("*.js"), PAGE / "index.html"])
    used = re.findall(r'(?:\bt\(|data-(?:text|label|placeholder)=)"(\w+)"', source)
    waits = [f"wait {what}" for what in failures.WAITS]
    keys = [
        key for file in ("translations", "desk", "set-up") for key in english_of(f"{file}.json")
    ]
    assert {*used, *waits} <= set(keys)
    assert len(keys) == len(set(keys))


def test_every_language_has_every_failure_and_names_no_flag():
    words = english_of("failures.json")
    assert failures._WORDS.keys() <= words.keys()
    assert "--" not in str(words)


def test_the_server_stops_cleanly_while_it_follows_another_programs_reply(served, tmp_path):
    other = Threads(tmp_path)
    other.add("theirs", "Where is spot?", claim=True)
    command = [*COMMAND, "chat", "--port", 0, "--data-dir", tmp_path]
    with Process(command, served.env, stdout=subprocess.PIPE) as server, server.popen.stdout as out:
        address, token = out.readline().strip().split("#token=")
        headers = {"Authorization": f"Bearer {token}"}
        with httpx2.stream("GET", f"{address}api/reply?name=theirs", headers=headers) as following:
            lines = following.iter_lines()
            assert '"elsewhere":true' in next(lines)
            server.stop()
        assert "Traceback" not in "".join(server.stderr)


@posix_only
def test_a_stopping_server_keeps_a_reply_that_a_locked_store_has_not_taken(
    served, engine, tmp_path
):
    engine.steps = ["Half", HOLD, " and more", HOLD]
    command = [*COMMAND, "chat", "--port", 0, "--data-dir", tmp_path]
    threads = Threads(tmp_path)  # as in a program that goes on running
    with (
        Process(command, served.env, stdout=subprocess.PIPE) as server,
        server.popen.stdout as out,
        client_of(out.readline().strip()) as api,
    ):
        name = ask(api, text="Hi")
        eventually(lambda: threads.read(name)[0].reply.text)
        with (
            contextlib.closing(sqlite3.connect(tmp_path / "threads.sqlite3")) as other,
            api.stream("GET", "api/reply", params={"name": name}) as following,
        ):
            other.execute("BEGIN EXCLUSIVE")
            lines = following.iter_lines()
            held, engine.release = engine.release, threading.Event()
            held.set()
            while "and more" not in next(lines):
                pass
            assert server.stop() == 0
    reply = threads.read(name)[0].reply
    assert (reply.text, reply.status) == ("Half and more", "stopped")
    assert "Traceback" not in "".join(server.stderr)
