import random
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from aggregator import render
from aggregator.demo.market import SIMULATED
from aggregator.modules import Chart
from aggregator.prompt import ImageBlock, TextBlock, Turn, build_prompt, estimate_tokens
from tests.chat.real_engines import llama_server
from tests.prompt.passages import PASSAGES

MONDAY = datetime(2026, 12, 28, tzinfo=UTC)


@pytest.fixture(scope="module")
def ratio():
    """The cautious estimate over SmolLM2's real count."""
    with llama_server(256) as url:

        def ratio(text):
            reply = httpx2.post(f"{url}/tokenize", json={"content": text}, trust_env=False)
            return estimate_tokens(text, "cautious") / len(reply.json()["tokens"])

        yield ratio


def demo_desk(at):
    return render([state(at) for state in SIMULATED.values()], at)


@pytest.fixture
def snapshots():
    """A whole desk, and a chart that is nearly all digits."""
    numbers, at = random.Random(1), MONDAY + timedelta(hours=16)
    levels = {f"L{number}": numbers.uniform(1, 1e5) for number in range(12)}
    return demo_desk(at), render([Chart(symbol="6EH7", last_price=1.08345, levels=levels)], at)


def test_flat_is_3_5_characters_a_token_and_400_an_image():
    assert [estimate_tokens("x" * size) for size in (0, 1, 7, 8, 3500)] == [0, 1, 2, 3, 1000]
    image = ImageBlock("image/png", "A" * 100_000)
    assert estimate_tokens(Turn("user", (image, TextBlock("1234567")))) == 402


@pytest.mark.parametrize("language", PASSAGES)
def test_cautious_is_never_under_in_any_language(ratio, language):
    ratios = [ratio(text) for text in PASSAGES[language]]
    capitals = [ratio(text.upper()) for text in PASSAGES[language]]
    print(f"\n{language}: {min(ratios):.2f} to {max(ratios):.2f}; capitals {min(capitals):.2f}")
    assert min(ratios + capitals) >= 1
    assert language != "en" or max(ratios) <= 1.5


def test_cautious_is_never_under_on_snapshots(ratio, snapshots):
    sections = [part for snapshot in snapshots for part in snapshot.markdown.split("\n\n")]
    ratios = [ratio(text) for text in sections]
    print(f"\nsnapshot sections: {min(ratios):.2f} to {max(ratios):.2f}")
    assert min(ratios + [ratio(text.upper()) for text in sections]) >= 1


def test_a_full_desk_leaves_room_for_a_thread_in_the_default_local_window():
    """The demo's desk differs with the moment, so this takes a week that has a holiday."""
    desks = [demo_desk(MONDAY + timedelta(minutes=n)) for n in range(0, 7 * 24 * 60, 185)]
    prompts = [build_prompt([Turn("user", "?")], it, estimate="cautious") for it in desks]
    tokens = [it.estimated_tokens for it in prompts]
    print(f"\nprompt: {min(tokens)} to {max(tokens)} tokens")
    assert min(len(it.markdown) for it in desks) > 3000
    assert 8192 - 1024 - max(tokens) > 2400
