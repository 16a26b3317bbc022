import pytest

from tests.chat.fake_engine import KEYS, FakeEngine


@pytest.fixture
def engine(monkeypatch, isolated_environment):
    """Hosted engines' default addresses lead to it too, so no test can reach a vendor."""
    with FakeEngine() as fake:
        addresses = {"ANTHROPIC_BASE_URL": fake.url, "OPENAI_BASE_URL": f"{fake.url}/v1"}
        for name, value in (KEYS | addresses).items():
            monkeypatch.setenv(name, value)
        yield fake
