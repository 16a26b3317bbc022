"""What a bucket holds: one record for each shared topic, and one roll for each sharing desk."""

import hashlib
import re
from collections.abc import Collection
from typing import Annotated, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from aggregator.core.limits import MAX_NAME_LENGTH, MAX_PROBLEM_LENGTH
from aggregator.core.updates import Refusal, split_topic
from aggregator.core.wire import Threshold
from aggregator.errors import AggregatorError
from aggregator.modules.fields import Time
from aggregator.modules.registry import Registry

# The same for everybody, and nobody's secret.
DEFAULT_ONLY = ("gex", "strikes", "flow", "news", "calendar")
BEAT_S = 0.5

Age = Annotated[float, Meta(ge=0, lt=1e11)]
Text = Annotated[str, Meta(min_length=1, max_length=MAX_PROBLEM_LENGTH)]


class Numbered(Struct, frozen=True, kw_only=True):
    """A run of `share` numbers its writes, so that an old one never passes for a new one."""

    v: Literal[1]
    run: Annotated[str, Meta(max_length=MAX_NAME_LENGTH)]
    number: int

    def repeats(self, earlier: "Numbered") -> bool:
        return self.run == earlier.run and self.number <= earlier.number


class TopicRecord(Numbered, frozen=True, kw_only=True, omit_defaults=True):
    topic: str
    as_of: Time | None = None
    age_s: Age = 0.0  # when it was written
    stale_after_s: Threshold | None = None
    problem: Text | None = None
    is_silent: bool = False
    state: Raw | UnsetType = UNSET


class Roll(Numbered, frozen=True, kw_only=True):
    """The desk's sign of life. A topic that it does not list has been withdrawn."""

    topics: dict[str, tuple[int, Age]]  # the number of each one's record, and its age now
    problem: Text | None = None  # with the whole desk
    has_left: bool = False


def roll_key(desk: str) -> str:
    return f"{desk}.roll"


def record_key(desk: str, topic: str) -> str:
    """A hash, since NATS allows few characters in a key. The record has the topic's name."""
    digest = hashlib.sha256(topic.encode()).hexdigest()[:32]
    return f"{desk}.{topic.partition('/')[0]}.{digest}"


def check_name(name: str, what: str) -> None:
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise AggregatorError(f"{what} is up to 64 letters, digits, - and _")


def modules_of(only: Collection[str], modules: Registry) -> tuple[str, ...]:
    names = []
    for name in only:
        try:
            names.append(split_topic(name, modules)[0].name)
        except Refusal as refusal:
            raise AggregatorError(f"only, {name[:60]!r}: {refusal.problem}") from None
    return tuple(dict.fromkeys(names))
