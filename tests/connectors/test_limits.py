"""Limits that are typed in, for one account or for all of a feed's."""

import json
from datetime import UTC, date, datetime

import pytest

from aggregator import AggregatorError
from aggregator.desk.settings import load
from aggregator.feeds.run.runner import following, read_once
from aggregator.markets.hours import trading_day
from tests.connectors.following import MODULES, Held
from tests.connectors.test_files import write
from tests.connectors.test_health import MARCH_2
from tests.connectors.test_topstepx import TOPIC, gateway, set_clock  # noqa: F401
from tests.feeds.files import FILLS
from tests.support import eventually, run

FEED = '[[feed]]\nmodule = "account"\nsource = "{}"\n'.format


def desk(folder, text):
    write(folder / "fills.csv", FILLS + "2026-03-02T14:33:00Z,B,MNQH6,Sell,1,20012.25,0.62\n")
    write(folder / "state.json", '{"name": "C", "drawdown_floor": 7}')
    write(folder / "desk.toml", text, MARCH_2)
    return load(folder / "desk.toml")


def read(settings):
    held = Held()
    for message in read_once(settings.connectors(MODULES), MODULES, settings.accounts):
        held.send(message)
    return {reading.state.name: reading.state for reading in held.values()}


def limits(account):
    return account.daily_loss_limit, account.drawdown_floor, account.drawdown_floor_date


def test_the_source_wins_then_the_accounts_table_then_the_feed(tmp_path, log):
    text = (
        "[accounts.A]\ndrawdown_floor = 48000\ndrawdown_floor_date = 2026-02-02\n"
        "[accounts.C]\ndaily_loss_limit = 300\ndrawdown_floor = 1\n"
        f"{FEED('fills.csv')}daily_loss_limit = 500\ndrawdown_floor = 24000\n{FEED('state.json')}"
    )
    assert {name: limits(it) for name, it in read(desk(tmp_path, text)).items()} == {
        "A": (500, 48_000, date(2026, 2, 2)),
        "B": (500, 24_000, date(2026, 3, 2)),
        "C": (300, 7, None),
    }
    assert not log("feed.warning")


def test_a_vendors_account_gets_its_limits(tmp_path, gateway):  # noqa: F811
    text = '[accounts."50KTC-1"]\ndrawdown_floor = 48000\n'
    settings = desk(tmp_path, f'{text}[[feed]]\ntype = "topstepx"\naddress = "{gateway.address}"\n')
    held = Held()
    with following(settings.connectors(MODULES), MODULES, held.send, accounts=settings.accounts):
        account = eventually(lambda: held.get(TOPIC)).state
    assert limits(account) == (None, 48_000, date(2026, 3, 2))


def practice(folder, text, *names):
    rows = (f"2026-03-02T14:33:00Z,{name},MNQH6,Sell,1,20012.25,0.62\n" for name in names)
    write(folder / "more.csv", FILLS.splitlines(True)[0] + "".join(rows))
    accounts = read(desk(folder, text + FEED("more.csv")))
    assert accounts.keys() >= set(names)
    return {name for name, account in accounts.items() if account.simulated}


def test_a_platforms_practice_account_is_known_by_its_name(tmp_path):
    names = {"Sim101", "Sim102", "Playback101", "Backtest", "DU1234567", "DUK123456", "DF123456"}
    names |= {"PRAC-V2-1234-5678", "PRACTICEJUL2215188144"}
    real = {"Simpson", "U1234567", "DUKE1", "50KTC-V2-1234", "EXPRESS-V2-1234", "APEX-101"}
    assert practice(tmp_path, "", *names, *real) == names


def test_the_accounts_table_has_the_last_word_on_simulated(tmp_path):
    states = ({"balance": 1, "name": name, "simulated": True} for name in "DE")
    lines = (json.dumps({"topic": f"account/{it['name']}", "state": it}) for it in states)
    write(tmp_path / "states.jsonl", "\n".join(lines) + "\n")
    text = (
        "[accounts.A]\nsimulated = true\n[accounts.Sim101]\nsimulated = false\n"
        "[accounts.Sim102]\ndaily_loss_limit = 1\n"
        "[accounts.D]\nsimulated = false\n[accounts.E]\ndaily_loss_limit = 1\n"
    ) + FEED("states.jsonl")
    assert practice(tmp_path, text, "A", "B", "Sim101", "Sim102") == {"A", "Sim102", "E"}


def test_a_name_that_no_feed_has_is_told_of(tmp_path, log):
    text = "[accounts.A]\ndaily_loss_limit = 1\n[accounts.b]\ndaily_loss_limit = 2\n"
    accounts = read(desk(tmp_path, text + FEED("fills.csv")))
    (warning,) = log("feed.warning")
    assert 'Settings for "b" match no account of these feeds' in warning
    assert accounts["B"].daily_loss_limit is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[accounts.A]\ndaily_loss_limit = -500", 'accounts."A".daily_loss_limit'),
        ("[accounts.A]\nfloor = 1", "unknown setting `floor`"),
        ("[accounts.A]\ndrawdown_floor = nan", "drawdown_floor"),
        ("[accounts]\ndaily_loss_limit = 500", "Expected `object`"),
        (FEED("a") + "drawdown_floor_date = 2026-03-02", "needs drawdown_floor"),
        (FEED("a").replace("account", "gex") + "drawdown_floor = 1", "does not apply to gex"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, words):
    with pytest.raises(AggregatorError, match=words):
        desk(tmp_path, text)


def test_flags_and_tables_reach_a_state_on_standard_input(tmp_path):
    desk(tmp_path, "[accounts.C]\ndaily_loss_limit = 300\n")
    flags = "--drawdown-floor", "48000", "--config", tmp_path / "desk.toml", "--dry-run"
    before = trading_day(datetime.now(UTC))
    state = json.loads(run("publish", "account", "-", *flags, input='{"name": "C"}').stdout)[
        "state"
    ]
    assert (state["daily_loss_limit"], state["drawdown_floor"]) == (300, 48_000)
    assert state["drawdown_floor_date"] in map(str, (before, trading_day(datetime.now(UTC))))
