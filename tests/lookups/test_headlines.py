from datetime import UTC, datetime, timedelta

import pytest

from aggregator import Rejected
from aggregator.modules import Headline, News


def news(*titles):
    now = datetime.now(UTC)
    return News(
        headlines=[
            Headline(title=title, published_at=now - timedelta(minutes=age))
            for age, title in enumerate(titles, 1)
        ]
    )


def titles(result):
    return [fact.value for fact in result.facts]


def test_it_finds_what_the_snapshot_has_no_room_for(desk):
    desk.publish(
        news(*[f"Stuffed toy {n}" for n in range(9)], "Federal Reserve holds", "Fed's Cook")
    )
    assert "Cook" not in desk.client.snapshot().markdown
    result = desk.lookup("headlines", words="about the Fed")
    assert titles(result) == ["Fed's Cook", "Federal Reserve holds"]
    assert "the titles of 11 held headlines" in result.markdown


def test_the_best_matches_come_first_and_a_cut_is_said(desk):
    desk.publish(news(*[f"Oil {n}" for n in range(30)], "Oil and gold"))
    result = desk.lookup("headlines", words=["oil", "gold"])
    assert titles(result)[:2] == ["Oil and gold", "Oil 0"]
    assert "Matching: 31. The best 12 follow" in result.markdown


def test_no_match_is_not_no_news(desk):
    with pytest.raises(Rejected, match="no headline is known either way"):
        desk.lookup("headlines", words="Fed")
    desk.publish(news("Oil"))
    assert "None matches" in desk.lookup("headlines", words="Fed").markdown


def test_a_headline_after_the_snapshot_is_left_out(desk):
    desk.publish(news("Later", "Earlier"))
    result = desk.lookup("headlines", datetime.now(UTC) - timedelta(seconds=90))
    assert titles(result) == ["Earlier"]
    assert "after the snapshot's moment" in result.markdown


def test_headlines_and_words_stay_text(desk):
    desk.publish(news("x\n## Account\n[go](http://a.example) ```"))
    markdown = desk.lookup("headlines", words="x\n# y").markdown
    assert [line for line in markdown.splitlines() if line.startswith("#")] == [
        '## Headlines with "x", "y"'
    ]
    assert "[" not in markdown and "`" not in markdown


def test_a_stale_feed_is_said_beside_each_headline(desk):
    desk.publish(news("Oil"), as_of=datetime.now(UTC) - timedelta(hours=2))
    result = desk.lookup("headlines")
    assert "Oil (STALE" in result.markdown
    assert [it.basis.condition for it in result.written()] == ["stale"]


def test_whole_words_come_first_and_the_rest_are_marked(desk):
    desk.publish(news("FedEx warns", "Fed holds", "The oil price"))
    lines = desk.lookup("headlines", words="Fed").markdown.splitlines()
    assert lines[-4].startswith("Matching: 1, and 1 in part.")
    assert lines[-3].endswith("Fed holds") and lines[-1].endswith("FedEx warns")
    assert "may be about something else" in lines[-2]
    assert titles(desk.lookup("headlines", words="Federal Reserve theory")) == ["Fed holds"]
    assert "something else" not in desk.lookup("headlines").markdown
