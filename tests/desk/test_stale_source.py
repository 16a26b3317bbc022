"""What the doctor says of a source whose data is partly stale."""

from types import SimpleNamespace

from aggregator.desk.doctor.sources import SourceExam
from aggregator.desk.settings import load
from aggregator.text import duration


def test_a_platform_is_given_the_age_of_what_is_stale_and_no_advice_to_export(tmp_path):
    (tmp_path / "desk.toml").write_text('[[feed]]\ntype = "ninjatrader"\naddress = "nt"\n')
    topics = {
        "account/A": SimpleNamespace(age_s=0, stale=False, publisher="live"),
        "chart": SimpleNamespace(age_s=7200, stale=True, publisher="live"),
    }
    status = SimpleNamespace(topics=topics, problems={}, refused={})
    check = SourceExam(load(tmp_path / "desk.toml"), 1)._as_running(status, list(topics)).check
    assert f"Its stale data is {duration(7200)} old" in check.finding
    assert check.advice == "If the market is open, check the platform."
