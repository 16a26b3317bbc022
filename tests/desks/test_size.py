"""The desk's size in tokens, and what must stay in it however small it gets."""

import re
from datetime import date

import httpx2
import pytest

from aggregator import render
from aggregator.chat.settings import LOCAL_WINDOW
from aggregator.prompt import Turn, build_prompt
from aggregator.prompt.build import REPLY_TOKENS
from tests.chat.real_engines import llama_server
from tests.desks import copy_of, desk, with_unlimited_room

STATES, AT = desk("1016")
FORMS = ("full", "brief")
TOOLS = 700
COPIES = {
    "alike": lambda n: {},
    "at other sizes": lambda n: {"ratio": 1 + n % 2},
    "filled later and worse": lambda n: {"lag_s": n / 4, "ticks": n % 3},
    "apart in all": lambda n: {
        "ratio": 1 + n % 2,
        "lag_s": n / 4,
        "ticks": n % 3,
        "moves_orders": True,
    },
    "with limits of their own": lambda n: {
        "daily_loss_limit": 1000 + 250 * n,
        "drawdown_floor": 47_000 + 111 * n,
        "drawdown_floor_date": date(2024, 1, 1 + n),
    },
    "with no limits": lambda n: {"daily_loss_limit": None, "drawdown_floor": None},
    "for practice": lambda n: {"simulated": True},
}


@pytest.fixture(scope="module")
def tokens():
    """By SmolLM2's tokenizer."""
    with llama_server(256) as url:

        def tokens(text):
            reply = httpx2.post(f"{url}/tokenize", json={"content": text}, trust_env=False)
            return len(reply.json()["tokens"])

        yield tokens


def markdown(detail, states=STATES):
    return render(states, AT, detail=detail).markdown


@pytest.mark.parametrize(("detail", "most"), [("full", 5000), ("brief", 3300)])
def test_the_desk_is_small(tokens, detail, most):
    print(f"\n{detail}: {tokens(markdown(detail))} tokens")
    assert tokens(markdown(detail)) <= most


@pytest.mark.parametrize("how", COPIES)
def test_eight_more_copies_of_any_account_add_little(tokens, how):
    added = []
    for account in ("APEX-1111-01", "APEX-1111-02", "MFFU-50K-77", "TPT-50K-9"):
        states = dict(STATES)
        for n in range(8):
            name = f"PA-APEX-284731-{n:02}"
            states[f"account/{name}"] = copy_of(
                STATES[f"account/{account}"], name, balance=137.25 * n, **COPIES[how](n)
            )
        added += [tokens(markdown(it, states)) - tokens(markdown(it)) for it in FORMS]
    print(f"\n{how}: {added}")
    assert max(added) <= 600


def test_the_desk_and_a_short_thread_fit_a_local_window_beside_the_tools(tokens):
    answer = "You are long 2 ES from 4,735.75, with a stop at 4,727.75. Price is below VWAP. " * 2
    thread = [Turn("user", "Where am I, and what is my risk?"), Turn("assistant", answer)] * 2
    thread.append(Turn("user", "What has changed since then?"))
    room, earlier = LOCAL_WINDOW - REPLY_TOKENS - TOOLS, render(*desk("0952"))

    def prompt(thread, detail, previous=None):
        snapshot = render(STATES, AT, detail=detail)
        return build_prompt(thread, snapshot, previous=previous, estimate="cautious")

    # llama.cpp counts exactly. The others go by the estimate, and fall back to the brief form.
    full = prompt(thread, "full", earlier)
    texts = [full.system.static, full.system.live, *(turn.content for turn in full.messages)]
    sizes = [
        sum(tokens(text) + 8 for text in texts),  # with a chat template's marks
        prompt(thread[:1], "full").estimated_tokens,
        prompt(thread, "brief", earlier).estimated_tokens,
    ]
    print(f"\n{sizes} of {room}; by the estimate, the full thread is {full.estimated_tokens}")
    assert max(sizes) <= room


IN_BOTH = [
    "Long 2 ES 03-24 avg 4,735.75, P&L -75.00. Stop 4,727.75 for 2",
    "Target 4,751.75 for 2",
    "Short 1 NQ 03-24 avg 16,517.00, P&L -280.00. No stop order.",
    "## Attention\n- MFFU-50K-77: Short 1 NQ 03-24 has no stop; P&L -280.00.\n",
    "The same as above: stop, target, average price",
    "symbol MES 03-24; position, stop and target size 10",
    "Buy 2 ES 03-24, limit 4,720.00",
    "room left 1,405.50; 680.50 if every stop fills",
    "room left 2,005.50; 1,280.50 if every stop fills",
    "room to loss limit 941.25; room to floor 2,041.25",
    "room to loss limit at the stops 578.75",
    "room to floor at the stops 1,678.75",
    "room left 1,354.00; unknown at the stops",
    "room left 1,654.00; unknown at the stops",
    "room left 742.00",
    "room left 792.00",
    "Cash open: 4,749.25",
    "Cash open: 16,552.25",
    "approx. 4,772.71 in ES 03-24",
    "approx. 4,838.23 in ES 03-24",
    "approx. 4,636.64 in ES 03-24",
    "Latest headlines (6 of 31)",
    # Each caveat, once.
    "SIMULATED",
    "But spot is from 10:00 EST (16 min ago)",
    "Cboe's quotes are delayed",
    "Barchart lists only the day's largest trades",
    "Day P&L is realised, and net of fees unless noted",
    "Day P&L is NinjaTrader's",
    "trades are fill pairs, first in, first out",
    "Balance is NinjaTrader's cash value",
    "Room left includes open P&L",
    "typed in for 2024-01-08: it may be higher by now, and the room less",
    "Events below medium impact are left out",
]
IN_FULL = [
    "H 4,749.50 L 4,728.00, 21.50 wide",
    "H 16,552.50 L 16,491.25, 61.25 wide",
    "high at 08:19 EST; low at 09:58 EST",
    "high at 07:55 EST; low at 2024-01-07 18:01 EST",
    "800.00 at risk from entry, 725.00 from here",
    "at risk from entry 400.00",
    "paths, footprints and largest prints are left out",
]


@pytest.mark.parametrize(("detail", "kept"), [("full", IN_BOTH + IN_FULL), ("brief", IN_BOTH)])
def test_what_matters_is_there_once(detail, kept):
    text = markdown(detail)
    assert [it for it in kept if text.count(it) != 1] == []


def test_with_unlimited_room_each_topic_is_written_whole():
    charts, accounts = (with_unlimited_room(STATES, AT, it) for it in ("chart", "account"))
    for words in ("Path, by", "Footprint near", "largest prints: ", "Latest bars (5)"):
        assert charts.count(words) == 2
    assert re.findall(r"after (\S+) of costs", accounts) == [
        f"{it}.00" for it in (32, 40, 6, 8, 40)
    ]
    assert "Sell 10 MES 03-24, stop 4,727.75" in accounts
    assert "long 10 MES 03-24, in 4,736.50, out 4,731.50, -260.00" in accounts
    assert "left out" not in charts + accounts
