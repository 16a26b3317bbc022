import pytest
from structlog.testing import capture_logs

from aggregator.desk import files, follow


@pytest.fixture
def log(monkeypatch):
    """Gives the reasons that were logged with an event. It also quickens the polling."""
    monkeypatch.setattr(files, "PATIENCE_S", 1.0)
    monkeypatch.setattr(follow, "POLL_S", 0.02)
    with capture_logs() as lines:
        yield lambda event: [line.get("reason", "") for line in lines if line["event"] == event]
