"""`aggregator start`, in a data folder and on ports of its own."""

import contextlib
import os
import subprocess
import sys

import httpx2
import psutil
import pytest

from aggregator import SnapshotClient
from aggregator.data_folder import data_folder
from tests.support import COMMAND, PATIENCE_S, Process, eventually

APART = {"PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}


class Desk:
    """Write `file` before `start()`, or leave it to be made. `process.log` has the log's lines."""

    def __init__(self, documents):
        self.folder, self.documents = data_folder(), documents
        self.file = self.folder / "desk.toml"
        self.env = {
            **APART,
            "XDG_DOCUMENTS_DIR": str(documents),
            "WIN_PD_OVERRIDE_PERSONAL": str(documents),
        }
        self.launched = []

    def launch(self, *args, env=None, command=COMMAND, **options):
        """With no flags but these. It does not wait."""
        env = self.env | (env or {})
        process = Process([*command, "start", *args], env, stdout=subprocess.PIPE, **options)
        self.launched.append(process)
        return process

    def start(self, *args, flags=("--port", 0, "--no-browser"), **options):
        """Returns when the page is served."""
        self.process = self.launch(*flags, *args, **options)
        self.url = self.process.popen.stdout.readline().strip()
        assert self.url, self.process.stderr
        self.origin, _, self.token = self.url.partition("/#token=")
        return self

    def request(self, method, path, body=None, **headers):
        headers = {"Authorization": f"Bearer {self.token}", **headers}
        return httpx2.request(
            method, self.origin + path, json=body, headers=headers, timeout=PATIENCE_S
        )

    def call(self, method, path, body=None):
        """The JSON of an answer that must be a success."""
        response = self.request(method, path, body)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def client(self):
        return SnapshotClient(os.environ["AGGREGATOR_SNAPSHOTS"], timeout_s=PATIENCE_S)

    def snapshot(self, **options):
        with self.client() as client:
            return client.snapshot(**options)

    def stop(self, *number):
        """Its exit code, once its children have ended too. On Windows this kills it."""
        children = psutil.Process(self.process.popen.pid).children(recursive=True)
        code = self.process.stop(*number)
        eventually(lambda: not any(map(is_alive, children)))
        return code

    def restart(self):
        self.stop()
        return self.start()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and (
            sys.platform == "win32" or process.status() != psutil.STATUS_ZOMBIE
        )
    return False


@pytest.fixture
def new_desk(tmp_path_factory):
    """A desk that is not started yet."""
    desk = Desk(tmp_path_factory.mktemp("documents"))
    yield desk
    for process in desk.launched:
        process.kill()
        process.popen.stdout.close()


@pytest.fixture
def desk(new_desk):
    return new_desk.start()
