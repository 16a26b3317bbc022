import pytest

from aggregator import Rejected
from tests.core.rig import gex
from tests.desks import desk as saved_desk
from tests.journal.desk import Desk


@pytest.fixture
def desk(tmp_path):
    states, at = saved_desk("1016")
    with Desk(tmp_path / "journal", at) as desk:
        for topic, state in states.items():
            desk.send(topic, state)
        desk.wait(2)
        yield desk


def test_every_fact_of_every_topic_can_be_reached(desk):
    live = desk.live()
    for topic in live.topics:
        result = desk.lookup("snapshot", only=topic)
        own = {(fact.id, fact.about) for fact in live.facts() if fact.topic == topic}
        found = {(fact.id, fact.about) for fact in result.facts}
        assert "The rest is cut" not in result.markdown
        assert {it for it in own if not it[0].startswith("sum/")} <= found, topic
    assert desk.live().markdown == live.markdown


def test_one_topic_comes_alone_and_uncut(desk):
    desk.send(
        "news",
        {"headlines": [{"title": f"Story {n}", "published_at": desk.time(-n)} for n in range(20)]},
    )
    assert "Story 19" not in desk.live().markdown
    markdown = desk.lookup("snapshot", only="News").markdown
    assert "Story 19" in markdown and "## Chart" not in markdown
    assert "Story 19" not in desk.live().markdown


def test_an_account_is_found_by_its_name(desk):
    markdown = desk.lookup("snapshot", only="mffu").markdown
    assert "MFFU-50K-77" in markdown and "APEX-1111-01" not in markdown


def test_a_past_one_says_so_and_its_facts_are_of_that_moment(desk):
    desk.send("gex/old", gex(4001))
    desk.wait(2)
    then = desk.at
    desk.wait(2)
    desk.send("gex/old", gex(4002))
    result = desk.lookup("snapshot", at=then.isoformat(), only="gex/old")
    assert result.markdown.startswith("# Past snapshot, NOT LIVE")
    (spot,) = [it for it in result.written() if it.fact.id == "spot"]
    assert (spot.fact.value, spot.subject.end) == (4001, then.replace(microsecond=0))
    assert "The rest is cut" not in desk.lookup("snapshot", at=then.isoformat()).markdown


def test_a_huge_topic_is_cut_at_a_line_and_says_so(desk):
    headlines = [{"title": f"{n} " + "x" * 150, "published_at": desk.time()} for n in range(3000)]
    desk.send("news", {"headlines": headlines})
    result = desk.lookup("snapshot", only="news")
    assert len(result.markdown) < 12_200 and len(result.facts) <= 1000
    assert "x\nThe rest is cut" in result.markdown


def test_without_a_journal_it_says_so(start):
    for name, arguments in (("snapshot", {"at": "yesterday 9:49am"}), ("figure", {"id": "spot"})):
        with pytest.raises(Rejected, match="keeps no journal"):
            start().lookup(name, **arguments)
