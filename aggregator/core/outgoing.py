"""A caller's values as wire bytes. What the store would refuse is refused here, in the caller."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import msgspec

from aggregator.core.limits import MAX_MESSAGE_BYTES
from aggregator.core.updates import (
    AHEAD,
    UNREADABLE,
    Refusal,
    check_times,
    encode,
    explain,
    split_topic,
)
from aggregator.core.wire import Update
from aggregator.errors import InvalidState
from aggregator.modules.fields import State
from aggregator.modules.section import Module

ENVELOPE_BYTES = 256  # more than a Publisher puts around a state


def _encoded(value: object) -> bytes:
    try:
        return encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidState(f"Cannot publish this: {error}") from None


def state_checker(module: Module[Any]) -> Callable[[State], bytes]:
    """A function that encodes a state. It decodes it too, since constructors check nothing."""
    parse = msgspec.json.Decoder(module.state_type).decode

    def check(state: State) -> bytes:
        data = _encoded(state)
        if len(data) > MAX_MESSAGE_BYTES - ENVELOPE_BYTES:
            raise Refusal("message", "too large; the limit is 1 MiB")
        try:
            parse(data)
        except UNREADABLE as error:
            refusal = explain(error, module.state_type)
            raise Refusal(f"state.{refusal.field}", refusal.problem) from None
        return data

    return check


def checked_time(as_of: datetime, now: datetime) -> datetime:
    try:
        update = msgspec.json.decode(_encoded(Update(as_of=as_of, state=None)), type=Update[None])
    except UNREADABLE as error:
        raise explain(error, Update[None]) from None
    if update.as_of is None:  # pandas' NaT: an unknown time must not pass for now
        raise Refusal("as_of", "expected a datetime")
    check_times(update, now + AHEAD)
    return update.as_of


def checked_topic(topic: str) -> str:
    split_topic(topic)
    _encoded(topic)  # a lone surrogate cannot be sent
    return topic
