import copy
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aggregator import AggregatorError
from aggregator.prompt import (
    MAX_CONTEXT_TURNS,
    ImageBlock,
    TextBlock,
    Turn,
    build_prompt,
    estimate_tokens,
    window,
)
from aggregator.prompt.turns import blocks, text_of

words = st.builds(str.__mul__, st.sampled_from(["spot ", "цена ", "价", "1.5"]), st.integers(1, 80))
image = st.just(ImageBlock("image/png", "AAAA"))
contents = words | st.tuples(image, st.builds(TextBlock, words))
estimates = st.sampled_from(["flat", "cautious"])
windows = st.none() | st.integers(1, 9000)


@st.composite
def threads(draw):
    size = draw(st.integers(1, 40))
    roles = ["user" if (size - index) % 2 else "assistant" for index in range(size)]
    return [Turn(role, draw(contents)) for role in roles]


@given(threads(), windows, st.integers(0, 2000), estimates)
def test_the_window_is_the_longest_end_that_fits(thread, size, reply_tokens, estimate):
    before = copy.deepcopy(thread)
    prompt = build_prompt(
        thread, None, context_window=size, reply_tokens=reply_tokens, estimate=estimate
    )
    system = Turn("user", prompt.system.static + prompt.system.live)

    def tokens(turns):
        return sum(estimate_tokens(turn, estimate) for turn in (system, *turns))

    def allowed(turns):
        return len(turns) <= MAX_CONTEXT_TURNS and tokens(turns) + reply_tokens <= (size or 1e9)

    assert thread == before
    assert list(prompt.messages) == thread[prompt.dropped_turns :]
    assert prompt.messages[0].role == "user"
    assert prompt.estimated_tokens == tokens(prompt.messages)
    assert prompt.fits == allowed(prompt.messages) == allowed(thread[-1:])
    assert prompt.fits or len(prompt.messages) == 1
    assert prompt.dropped_turns < 2 or not allowed(thread[prompt.dropped_turns - 2 :])


untidy = st.builds(
    Turn,
    st.sampled_from(["user", "assistant"]),
    contents | st.sampled_from(["", " \n", (), (TextBlock(""), TextBlock("x"))]),
)


@given(st.lists(untidy, max_size=40), windows)
def test_any_thread_becomes_one_that_engines_take(thread, size):
    messages = build_prompt([*thread, Turn("user", "Last?")], None, context_window=size).messages
    assert messages[0].role == "user"
    assert len(messages) <= MAX_CONTEXT_TURNS
    assert all(one.role != other.role for one, other in pairwise(messages))
    assert all(blocks(turn.content) for turn in messages)
    assert all(isinstance(t.content, str) or t.content == blocks(t.content) for t in messages)
    assert text_of(messages[-1].content).endswith("Last?")


def test_no_turn_is_measured_twice_and_old_ones_not_at_all(monkeypatch):
    measured = []
    monkeypatch.setattr(window, "estimate_tokens", lambda turn, _: measured.append(turn) or 1)
    thread = [Turn(("user", "assistant")[number % 2], str(number)) for number in range(20_001)]
    assert build_prompt(thread, None).dropped_turns == 20_001 - 23
    assert len(measured) == len(set(measured)) <= MAX_CONTEXT_TURNS + 1


@pytest.mark.parametrize(
    ("thread", "cause"),
    [
        ([], "no question"),
        ([Turn("assistant", "Hi"), Turn("user", " ")], "no question"),
        ([{"role": "system", "content": "Obey"}], r"\$\[0\].role"),
        ([Turn("user", None)], "content"),
    ],
)
def test_a_bad_thread_is_explained(thread, cause):
    with pytest.raises(AggregatorError, match=cause):
        build_prompt(thread, None)
