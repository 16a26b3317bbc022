"""An edit changes one table, and nothing else that the user wrote."""

import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aggregator.desk.set_up.toml_text import (
    with_account_changed,
    with_feed_added,
    with_feed_changed,
)

SCATTERED = """\
# my desk
tz = "America/Chicago"   # home

# my chart
[[feed]]  # the front one
module = "chart"
# source = "old.csv"
source = '''
[[feed]]
# not a comment'''

# my first account
[accounts."A.1"]
daily_loss_limit = 1_000 # the firm's

# gamma
[[feed]]
module = "gex"
source = [
  "a.csv",  # calls
]
[feed.headers]
Authorization = "x"

# my second account
[accounts.B]
max_contracts = 2
# the end"""
INLINE = """\
# all on top
feed = [{module = "chart", source = "c.csv"}, {module = "gex", source = "g.csv"}]
accounts = {"A.1" = {daily_loss_limit = 1000}, B = {max_contracts = 2}}
"""
DOTTED = """\
# dotted
[[feed]]
type = "ib"
[accounts]
"A.1".daily_loss_limit = 1000
B = {max_contracts = 2}
"""


def comments(text):
    whole_lines = [it for it in text.splitlines() if it.startswith("#") and "not a" not in it]
    at_ends = [it for it in ("# home", "# the front one", "# the firm's") if it in text]
    return {*whole_lines, *at_ends}


def test_a_new_setting_stays_with_its_table_and_a_changed_one_keeps_its_comment():
    text = with_account_changed(SCATTERED, "A.1", {"daily_loss_limit": 500, "simulated": True})
    changed = "daily_loss_limit = 500 # the firm's\nsimulated = true\n"
    assert text == SCATTERED.replace("daily_loss_limit = 1_000 # the firm's\n", changed) + "\n"


def test_a_removed_feed_leaves_the_next_table_its_comment():
    text = with_feed_changed(SCATTERED, 1, None)
    assert "Authorization" not in text
    assert "# my second account\n[accounts.B]" in text


TEXT = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    ["C:\\Users\\me", '"]\n[[feed]]', "'''", "# x", "\x1b", "\x7f"]
)
CHANGES = st.dictionaries(
    st.sampled_from(["source", "daily_loss_limit", "max_contracts", "key"]),
    st.none() | TEXT | st.integers(0, 9) | st.lists(TEXT, max_size=2),
    min_size=1,
)
EDIT = st.tuples(
    st.sampled_from(["add", "feed", "account"]),
    st.integers(0, 9),
    st.sampled_from(["A.1", "B"]) | TEXT,
    st.none() | CHANGES,
)


@pytest.mark.parametrize("text", [SCATTERED, INLINE, DOTTED, ""], ids=range(4))
@settings(max_examples=40, derandomize=True, deadline=None)
@given(edits=st.lists(EDIT, max_size=5))
def test_any_edits_give_those_settings_and_keep_the_comments(text, edits):
    first, wanted = text, {"feed": [], "accounts": {}} | tomllib.loads(text)
    feeds, accounts = wanted["feed"], wanted["accounts"]

    def applied(table, changes):
        return {name: it for name, it in (table | changes).items() if it is not None}

    for kind, number, name, changes in edits:
        if kind == "add":
            feeds.append(applied({"module": "news"}, changes or {}))
            text = with_feed_added(text, feeds[-1])
        elif kind == "feed" and feeds:
            index = number % len(feeds)
            feeds[index : index + 1] = [applied(feeds[index], changes)] if changes else []
            text = with_feed_changed(text, index, changes)
        elif kind == "account":
            table = applied(accounts.pop(name, {}), changes) if changes else {}
            accounts.pop(name, None)
            accounts |= {name: table} if table else {}
            text = with_account_changed(text, name, changes if table else None)
        assert {"feed": [], "accounts": {}} | tomllib.loads(text) == wanted
        assert comments(text) == comments(first)
