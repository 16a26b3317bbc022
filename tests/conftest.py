import os
import shutil
import sys
from pathlib import Path

import pytest
import structlog
from hypothesis import HealthCheck, settings

from aggregator import key_store
from tests.support import Served, free_address

OURS = ("AGGREGATOR_",)
ENGINES = ("ANTHROPIC_", "OPENAI_", "OLLAMA_", "LLAMA_", "LM_API")
VENDORS = ("DATABENTO_", "NATS_", "TASTYTRADE_", "TOPSTEPX_")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """No test may reach a developer's own aggregator, or use their settings and keys."""
    for name in list(os.environ):
        if name.startswith(OURS + ENGINES + VENDORS):
            monkeypatch.delenv(name)
    # Or each of several hundred processes compiles the package anew.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("AGGREGATOR_DATA_DIR", str(tmp_path_factory.mktemp("data")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AGGREGATOR_UPDATES", free_address())
    monkeypatch.setenv("AGGREGATOR_SNAPSHOTS", free_address())
    structlog.reset_defaults()  # `capture_logs` leaves it configured


@pytest.fixture(scope="session")
def back_ends(tmp_path_factory):
    """Alone in a folder, so that a child process finds them without finding the checkout."""
    folder = tmp_path_factory.mktemp("back_ends")
    shutil.copy(Path(__file__).with_name("key_stores.py"), folder)
    sys.path.append(str(folder))
    return folder


@pytest.fixture(autouse=True)
def key_store_is(monkeypatch, tmp_path_factory, back_ends):
    """An empty store of keys in place of the system's. Call it to choose another back end."""
    folder = tmp_path_factory.mktemp("keys")
    monkeypatch.setenv("TEST_KEY_STORE", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(back_ends), prepend=os.pathsep)

    def choose(backend):
        monkeypatch.setenv("PYTHON_KEYRING_BACKEND", backend)
        if core := sys.modules.get("keyring.core"):
            core._keyring_backend = None  # it chooses once

    choose("key_stores.FolderStore")
    yield choose
    if key_store._overdue:
        (folder / "unlocked").touch()
        for thread in key_store._overdue:
            thread.join()
        key_store._overdue.clear()


@pytest.fixture
def served():
    with Served() as aggregator:
        yield aggregator


@pytest.fixture
def many_files():
    if os.name == "posix":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
