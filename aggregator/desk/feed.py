"""One feed's settings: a `[[feed]]` table, or the arguments of `publish`."""

import re
from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta, field, structs

from aggregator.core.limits import MAX_NAME_LENGTH
from aggregator.feeds.inputs import DEFAULTS, BadOption, Options, flag
from aggregator.modules import MODULES

STDIN = "-"
Seconds = Annotated[float, Meta(gt=0, le=7 * 86_400)]

# Given to another module, these would be ignored without a word.
_ONLY_FOR = {
    "gex": ("symbol", "spot", "future", "carry", "max_days"),
    "flow": ("symbol", "last"),
    "chart": ("symbol", "session", "indicators"),
    "account": ("account", "balance", "point_values"),
    "calendar": ("currency", "min_impact"),
}


class Feed(Options, frozen=True, kw_only=True):
    module: str
    source: str | tuple[str, ...]
    key: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)] | None = None
    interval_s: Seconds = 300
    timeout_s: Seconds = 30
    headers: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.module not in MODULES:
            raise BadOption(f"Unknown module {self.module!r}. Use one of {', '.join(MODULES)}")
        if not (self.sources and all(self.sources)):
            raise BadOption("A feed needs a source: a file, a pattern or a URL")
        others = {name for names in _ONLY_FOR.values() for name in names}
        for name in sorted(others.difference(_ONLY_FOR.get(self.module, ()))):
            if getattr(self, name) != getattr(DEFAULTS, name):
                raise BadOption(f"{name} ({flag(name)}) does not apply to {self.module}")
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
                raise BadOption("A header is a name and one line of ASCII text")

    @property
    def sources(self) -> tuple[str, ...]:
        return (self.source,) if isinstance(self.source, str) else self.source

    def beside(self, folder: Path) -> Self:
        """The feed with its files taken to be relative to a folder."""
        sources = [s if is_url(s) else str(folder / Path(s).expanduser()) for s in self.sources]
        return structs.replace(self, source=tuple(sources))


def is_url(source: str) -> bool:
    return re.match(r"[a-zA-Z]{2,}://", source) is not None
