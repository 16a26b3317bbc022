"""The settings file as the page reads it and saves it."""

import codecs
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from aggregator.desk.file import replace, version_of
from aggregator.desk.set_up.refusal import Refusal, changed_meanwhile
from aggregator.desk.settings import Settings, read_toml, without_mistakes
from aggregator.errors import AggregatorError
from aggregator.open_files import when_free

Table = dict[str, Any]


def id_of(table: object) -> str:
    """A form names the table that it shows, so a change by hand stops only a save over that one."""
    return version_of(repr(table).encode())[:16]


def changed(table: Table, changes: Mapping[str, object]) -> Table:
    return {name: it for name, it in {**table, **changes}.items() if it is not None}


class Draft:
    def __init__(self, file: Path) -> None:
        if not file.exists():  # a new one would stop every source that still runs
            raise AggregatorError(
                f"The settings file {file} is missing. Put it back, or stop your desk and start it"
                " again to set up anew."
            )
        self.file, self.data = file, when_free(file.read_bytes)
        self._content = content = read_toml(self.data, file)
        self.text = self.data.decode("utf-8-sig").replace("\r\n", "\n")
        self.feeds: list[Table] = content.get("feed", [])
        self.accounts: dict[str, Table] = content.get("accounts", {})
        try:
            msgspec.convert([self.feeds, self.accounts], tuple[list[Table], dict[str, Table]])
        except msgspec.ValidationError:
            raise AggregatorError(
                f"{file}: each source stands under [[feed]], and each account under"
                " [accounts.NAME]."
            ) from None

    def index_of(self, id: str) -> int:
        if id not in (ids := [id_of(it) for it in self.feeds]):
            raise changed_meanwhile()
        return ids.index(id)

    def with_only(self, feed: Table) -> Settings:
        """The desk, if this were its one feed. Raises if that feed has a mistake."""
        content = tomlkit.dumps(self._content | {"feed": [feed]})
        settings, mistakes = without_mistakes(content.encode(), self.file, remember=False)
        if 1 in mistakes:
            error = mistakes[1].error
            raise Refusal("other", f"{error.problem.rstrip('.')}.", error.place.partition(".")[2])
        return settings

    def save(self, text: str) -> None:
        """With the line ends and the byte order mark that the user's editor gave it."""
        tomllib.loads(text)
        data = text.encode()
        if b"\r\n" in self.data:
            data = data.replace(b"\n", b"\r\n")
        if self.data.startswith(codecs.BOM_UTF8):
            data = codecs.BOM_UTF8 + data
        if not replace(self.file, self.data, data):
            raise changed_meanwhile()
