import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Served, free_address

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
        if name.startswith(("AGGREGATOR_", "ANTHROPIC_", "OPENAI_", "OLLAMA_", "LLAMA_", "LM_API")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AGGREGATOR_DATA_DIR", str(tmp_path_factory.mktemp("data")))
    monkeypatch.setenv("AGGREGATOR_UPDATES", free_address())
    monkeypatch.setenv("AGGREGATOR_SNAPSHOTS", free_address())


@pytest.fixture
def served():
    with Served() as aggregator:
        yield aggregator
