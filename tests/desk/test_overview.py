"""What the set-up page is told of each source, and which floors it questions."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from aggregator.chat.web.desk.strip import Strip
from aggregator.core.wire import Problem, TopicStatus
from aggregator.desk.set_up.accounts import check_floor
from aggregator.desk.set_up.overview import _topic
from aggregator.desk.set_up.refusal import Refusal
from aggregator.feeds.run.limits import AccountTable
from aggregator.modules import Account

AT = datetime(2026, 3, 2, 15, tzinfo=UTC)
FRESH = TopicStatus(AT, 1, False, "connected", None, "feeds", 0, 1)
MARKER = "account/loading/ninjatrader"


def status(fresh=(), failing=()):
    return SimpleNamespace(
        topics=dict.fromkeys(fresh, FRESH),
        problems=dict.fromkeys(failing, Problem(text="the file is missing", since=AT)),
        refused={},
        modules={"account": "Account"},
        attention=[],
    )


async def test_the_topic_that_marks_a_loading_feed_is_not_shown_by_its_name():
    row = _topic(MARKER, status())
    assert (row["heading"], row["key"], row["verdict"]) == ("Account", "", "loading")

    async def failing():
        return status(failing=[MARKER])

    (module,) = (await Strip(SimpleNamespace(status=failing)).view())["modules"]
    assert module["troubled"] == [{"name": "ninjatrader", "state": "failing"}]


INTRADAY = {"drawdown_trails": "intraday", "drawdown": 2000}
DAILY = INTRADAY | {"drawdown_trails": "daily"}


@pytest.mark.parametrize(
    ("floor", "rule", "balance", "kind"),
    [
        (4850, INTRADAY, 50_500, "floor_beyond"),
        (48_499, INTRADAY, 50_500, "floor_beyond"),
        (48_196.6, INTRADAY, 50_196.6, None),
        (485_000, {}, 50_500, "floor_above"),
        (50_000, INTRADAY | {"drawdown_stops_at": 50_000}, 56_000, None),
        (48_000, DAILY, 50_500, None),  # 500 of it was made today
        (47_999, DAILY, 50_500, "floor_beyond"),
        (4850, {"drawdown_trails": "never"}, 50_500, "floor_far"),
        (48_000, {"drawdown_trails": "never", "drawdown": 2000}, 56_000, None),
        (4850, INTRADAY, None, None),
    ],
)
def test_a_floor_is_held_against_the_balance(floor, rule, balance, kind):
    found = None
    try:
        check_floor(
            AccountTable(drawdown_floor=floor, **rule), Account(balance=balance, day_pnl=500)
        )
    except Refusal as refusal:
        found = refusal.kind
    assert found == kind
