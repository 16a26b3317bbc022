"""What a figure rests on. One that is worked out from several is no better than the worst."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple, get_args

Verdict = Literal["failing", "refused", "silent", "stale", "fresh", "blank"]  # the worst first

CONDITIONS: dict[Verdict, str] = {
    "failing": "source failing",
    "refused": "update refused",
    "silent": "publisher silent",
    "stale": "STALE",
    "fresh": "fresh",
    "blank": "no data",
}

badness = get_args(Verdict).index  # the lower, the worse


class Basis(NamedTuple):
    as_of: datetime
    condition: Verdict = "fresh"
    simulated: bool = False
    is_approximate: bool = False
    has_ended: bool = False  # the session or trading day that it is of

    def can_inform(self, other: "Basis") -> bool:
        """Nothing simulated enters a real figure."""
        return other.simulated or not self.simulated

    def dated(self, at: datetime | None, most_behind: timedelta) -> "Basis":
        """Of a part that its source updates on its own schedule, so the rest does not renew it."""
        if at is None or at >= self.as_of:
            return self
        if self.condition == "fresh" and self.as_of - at > most_behind:
            return self._replace(as_of=at, condition="stale")
        return self._replace(as_of=at)


def combined(*inputs: Basis | None) -> Basis | None:
    bases = [it for it in inputs if it]
    if len(bases) < 2:
        return bases[0] if bases else None
    times, conditions, *flags = zip(*bases, strict=True)
    return Basis(min(times), min(conditions, key=badness), *map(any, flags))
