"""The system prompt: texts that never change, then the live context and the language."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct

from aggregator.core.changes import changes
from aggregator.core.snapshot import Snapshot
from aggregator.errors import AggregatorError
from aggregator.prompt.languages import LANGUAGES, resolve_language
from aggregator.prompt.scripting import Indicator, inventory

_PACKAGED = Path(__file__).with_name("texts")


class System(Struct, frozen=True):
    """The system prompt is `static` followed by `live`. Engines can cache the first."""

    static: str
    live: str


class Texts(Struct, frozen=True, kw_only=True):
    """The prompt's wording. Each field is a file: `no_live_data` is no-live-data.md."""

    role: str
    teaching: str
    drawing: str
    screenshots: str
    lookups: str
    drawing_lookups: str
    no_live_data: str
    language: str
    scripting_contract: str
    scripting_sandbox: str
    scripting_conventions: str

    @classmethod
    def load(cls, folder: str | os.PathLike[str] | None = None) -> Self:
        """The packaged texts, each replaced by the file of the same name in `folder`, if any."""
        fields = {f"{field.replace('_', '-')}.md": field for field in cls.__struct_fields__}
        files = {name: _PACKAGED / name for name in fields}
        if folder is not None:
            own = {file.name: file for file in Path(folder).glob("*.md")}
            own.pop("README.md", None)
            if not own or own.keys() - fields:
                found = ", ".join(sorted(own.keys() - fields)) or "no .md file"
                raise AggregatorError(f"{folder} has {found}. The texts are: {', '.join(fields)}.")
            files |= own
        return cls(**{fields[name]: _read(file) for name, file in files.items()})


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig").strip() + "\n"
    except UnicodeDecodeError:
        raise AggregatorError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def live_context(texts: Texts, snapshot: Snapshot | None, previous: Snapshot | None = None) -> str:
    """The snapshot's Markdown, byte for byte, and then what has changed since `previous`."""
    if not snapshot:
        return texts.no_live_data
    if not previous:
        return snapshot.markdown
    if snapshot.past or previous.past:
        raise AggregatorError(
            "A past snapshot is not compared with a previous one. Give two live snapshots, or"
            " leave the previous one out."
        )
    if "\n## Changes\n" in snapshot.markdown:
        raise AggregatorError(
            "The snapshot was taken with `since`, so it has its changes. Give no previous one."
        )
    return f"{snapshot.markdown}\n{changes(previous, snapshot).markdown}"


def system_prompt(
    texts: Texts,
    context: str,
    language: str,
    scripting: Sequence[Indicator] | None,
    *,
    has_tools: bool = False,
) -> System:
    parts = [texts.role, texts.teaching, texts.drawing, texts.screenshots]
    if has_tools:
        parts += [texts.lookups, texts.drawing_lookups]
    if scripting is not None:
        parts += [texts.scripting_contract, texts.scripting_sandbox, texts.scripting_conventions]
        parts.append(inventory(scripting))
    directive = texts.language.replace("{language}", LANGUAGES[resolve_language(language)])
    return System("\n".join(parts) + "\n", f"{context}\n{directive}")
