"""Changes one table of a settings file's text, and leaves every other line where it stands.

Given a whole file, tomlkit gathers scattered `[[feed]]` tables and parts them from their comments.
So it is given one table at a time.
"""

import re
import tomllib
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import tomlkit

Changes = Mapping[str, object]  # None takes a setting out

_HEADER = re.compile(r"\s*\[(?!\[?\s*feed\s*\.)")  # [feed.headers] is a part of its feed
_REMARK = re.compile(r"\s*(#|$)")


def with_feed_added(text: str, values: Changes) -> str:
    top, *rest = _blocks(text)
    if "feed" in (document := tomlkit.parse(top)):  # feed = [{…}]
        document["feed"].append(_inline(values))
        return "".join([tomlkit.dumps(document), *rest])
    return _appended(text, {"feed": [values]})


def with_feed_changed(text: str, index: int, changes: Changes | None) -> str:
    """None takes the feed out, but for its comments."""
    blocks = _blocks(text)
    for at, block in enumerate(blocks):
        document = tomlkit.parse(block)
        feeds = document.get("feed", [])
        if index >= len(feeds):
            index -= len(feeds)
            continue
        if changes is not None:
            _apply(changes, feeds[index])
        elif at == 0:
            del feeds[index]
        else:
            document = tomlkit.document()
        blocks[at] = _with_comments_of(block, tomlkit.dumps(document))
        break
    return "".join(blocks)


def with_account_changed(text: str, name: str, changes: Changes | None) -> str:
    """None takes its table out, likewise."""
    blocks = _blocks(text)
    for at, block in enumerate(blocks):
        document = tomlkit.parse(block)
        accounts = document.get("accounts", {})
        is_inline = isinstance(accounts, tomlkit.items.InlineTable)  # so it must hold them all
        if name not in accounts and not (is_inline and changes):
            continue
        if changes is not None:
            _apply(changes, accounts.setdefault(name, tomlkit.inline_table()))
        elif at == 0 or len(accounts) > 1:
            del accounts[name]
        else:
            document = tomlkit.document()
        blocks[at] = _with_comments_of(block, tomlkit.dumps(document))
        return "".join(blocks)
    values = {setting: it for setting, it in (changes or {}).items() if it is not None}
    return _appended(text, {"accounts": {name: values}}) if values else text


def _apply(changes: Changes, table: Any) -> None:
    for name, value in changes.items():
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value


def _with_comments_of(before: str, after: str) -> str:
    """The comment of a line that was taken out gets a line of its own."""
    lost = Counter(_comments(before)) - Counter(_comments(after))
    return after + "".join(f"{comment}\n" for comment in lost.elements())


def _comments(text: str) -> Iterator[str]:
    for statement in _statements(text):
        # The first # with a whole statement before it is in no string.
        starts = (at for at, character in enumerate(statement) if character == "#")
        if (start := next((at for at in starts if _is_whole(statement[:at])), None)) is not None:
            yield statement[start:].rstrip()


def _inline(values: Changes) -> tomlkit.items.InlineTable:
    _apply(values, table := tomlkit.inline_table())
    return table


def _appended(text: str, content: Mapping[str, object]) -> str:
    return f"{text.rstrip()}\n\n{tomlkit.dumps(content)}".lstrip("\n")


def _blocks(text: str) -> list[str]:
    """The top of the file, then each table. The comments between two are a block of their own."""
    blocks, remarks = [""], ""
    for statement in _statements(text):
        if _REMARK.match(statement):
            remarks += statement
            continue
        if _HEADER.match(statement):
            blocks += [remarks, statement]
        else:
            blocks[-1] += remarks + statement
        remarks = ""
    return [*blocks, remarks]


def _statements(text: str) -> Iterator[str]:
    """Its lines, but a string or a list that spans several is one."""
    statement = ""
    for line in text.removesuffix("\n").split("\n"):
        statement += f"{line}\n"
        if _is_whole(statement):
            yield statement
            statement = ""


def _is_whole(text: str) -> bool:
    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return False
    return True
