"""Which turns of a thread are sent."""

from collections.abc import Sequence
from itertools import groupby

from aggregator.errors import AggregatorError
from aggregator.prompt.tokens import Estimate, estimate_tokens
from aggregator.prompt.turns import Content, Turn, blocks, text_of

MAX_CONTEXT_TURNS = 24


def latest(thread: Sequence[Turn], room: float, estimate: Estimate) -> list[Turn]:
    """The longest end of the thread that opens on a question and takes at most `room` tokens.

    It holds the last question even if that takes more. Blank turns are left out.
    """
    turns = [turn for turn in thread if blocks(turn.content)]
    start, tokens = None, 0
    for index in reversed(range(len(turns))):
        tokens += estimate_tokens(turns[index], estimate)
        if start is not None and (tokens > room or len(turns) - index > MAX_CONTEXT_TURNS):
            break
        if turns[index].role == "user":
            start = index
    if start is None:
        raise AggregatorError('The thread has no question. Add a turn whose role is "user".')
    return turns[start:]


def alternating(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """Joins neighbours of one role, since many chat templates refuse them."""
    return tuple(
        Turn(role, _joined([turn.content for turn in run]))
        for role, run in groupby(turns, lambda turn: turn.role)
    )


def _joined(contents: list[Content]) -> Content:
    joined = tuple(block for content in contents for block in blocks(content))
    return text_of(joined) if all(isinstance(content, str) for content in contents) else joined
