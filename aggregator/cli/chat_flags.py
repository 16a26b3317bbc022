"""Flags and files that `prompt`, `ask`, `threads` and `chat` share."""

from pathlib import Path
from typing import TypeVar

import click
import msgspec

from aggregator.cli.options import env_option
from aggregator.core.snapshot import Snapshot
from aggregator.errors import AggregatorError
from aggregator.prompt import Indicator
from aggregator.prompt.languages import resolve_language

T = TypeVar("T")

TOKENS = click.IntRange(1, 100_000_000)
FILE = click.Path(dir_okay=False, allow_dash=True)
FOLDER = click.Path(file_okay=False, path_type=Path)


def _language(context: click.Context, option: click.Parameter, tag: str | None) -> str:
    try:
        return resolve_language(tag) if tag else ""
    except AggregatorError as error:
        raise click.BadParameter(str(error)) from None


language_option = click.option(
    "--language",
    metavar="CODE",
    callback=_language,
    help="Reply language: en, fr, es, it, zh-Hans, ru or ar. Default: en (`ask`: as saved).",
)
layout_option = click.option(
    "--layout",
    type=click.Choice(["system", "turn"]),
    help="Put the live context in the system prompt (default), or with the last question, which"
    " makes follow-ups faster.",
)
no_tools_option = click.option(
    "--no-tools", is_flag=True, help="Give the model the snapshot alone, and no lookups."
)
scripting_option = click.option(
    "--scripting",
    metavar="REGISTRY.json",
    type=FILE,
    help="Be the scripting assistant, for these indicators.",
)
texts_option = env_option(
    "texts", "FOLDER", "Prompt texts that replace the packaged ones.", type=FOLDER
)
data_dir_option = env_option(
    "data-dir",
    "FOLDER",
    "Where threads and chat settings are kept. Default: your data folder.",
    type=FOLDER,
)


def read_text(file: str) -> str:
    try:
        with click.open_file(file, encoding="utf-8-sig") as stream:
            text: str = stream.read()
    except UnicodeDecodeError:
        raise AggregatorError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    return text


def read_json(file: str, shape: type[T], what: str) -> T:
    try:
        return msgspec.json.decode(read_text(file), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise AggregatorError(f"{file}: {error}. Expected {what}.") from None


def read_registry(file: str | None) -> list[Indicator] | None:
    what = 'a JSON list of {"id", "name", "category", "params"}'
    return read_json(file, list[Indicator], what) if file else None


def read_snapshot(file: str) -> Snapshot:
    text = read_text(file)
    try:
        return Snapshot.from_json(text)
    except AggregatorError as error:
        raise AggregatorError(f"{file}: {error}") from None
