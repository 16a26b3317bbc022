"""Puts one prompt together."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import msgspec

from aggregator.core.snapshot import Snapshot
from aggregator.errors import AggregatorError
from aggregator.modules.lookup import Lookup
from aggregator.prompt.framing import framed
from aggregator.prompt.messages import Layout, Prompt
from aggregator.prompt.scripting import Indicator
from aggregator.prompt.system import System, Texts, live_context, system_prompt
from aggregator.prompt.tokens import Estimate, estimate_tokens
from aggregator.prompt.tools import Tool, tools_tokens
from aggregator.prompt.turns import Turn, blocks
from aggregator.prompt.window import alternating, latest

REPLY_TOKENS = 1024


def build_prompt(
    thread: Iterable[Turn | Mapping[str, Any]],
    snapshot: Snapshot | None,
    *,
    language: str = "en",
    context_window: int | None = None,
    reply_tokens: int = REPLY_TOKENS,
    estimate: Estimate = "flat",
    scripting: Sequence[Indicator] | None = None,
    texts: Texts | None = None,
    previous: Snapshot | None = None,
    layout: Layout = "system",
    lookups: Iterable[Lookup[Any]] = (),
) -> Prompt:
    """`snapshot` is None when the aggregator could not be reached. The thread is not changed.

    `previous` and `snapshot` must both be live ones, taken without `since`. Blank turns are left
    out, and neighbours of one role are joined, since engines refuse both. `system.static` is the
    same for every turn, language and snapshot, so that engines can cache it.
    """
    if reply_tokens < 0 or (context_window is not None and context_window < 1):
        raise AggregatorError("context_window must be positive, and reply_tokens not negative.")
    if layout not in get_args(Layout):
        raise AggregatorError(f"Unknown layout {layout!r}. Use system or turn.")
    try:  # constructors do not validate
        given = msgspec.convert(msgspec.to_builtins(list(thread)), list[Turn])
    except (TypeError, msgspec.ValidationError) as error:
        raise AggregatorError(f"Not a thread: {error}") from None

    texts = texts or Texts.load()
    tools = tuple(map(Tool.of, lookups)) if snapshot else ()  # they count from its moment
    context = live_context(texts, snapshot, previous)
    system = system_prompt(texts, context, language, scripting, has_tools=bool(tools))
    turns = [turn for turn in given if blocks(turn.content)]
    if layout == "turn":
        last = max((index for index, turn in enumerate(turns) if turn.role == "user"), default=0)
        opening = f"{system.live}\n# Question\n"
        turns = [framed(turn, opening if at == last else "") for at, turn in enumerate(turns)]
        system = System(system.static, "")
    elif any(turn.at for turn in turns):
        turns = [*map(framed, turns)]

    system_tokens = estimate_tokens(Turn("user", system.static + system.live), estimate)
    system_tokens += tools_tokens(tools, estimate)
    room = (context_window or math.inf) - reply_tokens - system_tokens
    kept = latest(turns, room, estimate, holds=layout == "turn")
    turn_tokens = sum(estimate_tokens(turn, estimate) for turn in kept)
    return Prompt(
        system=system,
        messages=alternating(kept),
        snapshot_id=snapshot.id if snapshot else None,
        estimated_tokens=system_tokens + turn_tokens,
        dropped_turns=len(given) - len(kept),
        fits=turn_tokens <= room,
        layout=layout,
        tools=tools,
    )
