"""A drawing as a table: each object's label is a row, and each of its fields a column."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from aggregator.errors import AggregatorError
from aggregator.figures.layout import Block, Passage, passage
from aggregator.figures.numbers import Number, Reading
from aggregator.figures.words import Token, term
from aggregator.prompt.drawing import decode_drawing

Path = tuple[str | int, ...]

_JSON = re.compile(r'"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*|[{}\[\],:]')
_BAR = ("open", "high", "low", "close")
# A row's volume is at one price, and so is not the session's.
_COLUMNS = {"bid": "bid", "ask": "ask", "volume": "naked volume"} | {it: f"bar {it}" for it in _BAR}


def drawn(answer: str, block: Block) -> Iterator[tuple[Path, Passage, list[Token]]]:
    """Each text and number, with its place in the JSON. A number comes with its tokens."""
    try:
        drawing: Any = msgspec.to_builtins(decode_drawing(block.text))
    except AggregatorError:
        return  # the page shows it as code
    values = list(_json_values(answer, block))
    texts = {
        path: passage(answer, it.start() + 1, it.end() - 1, block.above)
        for path, it in values
        if it[0].startswith('"') and path[-1] in ("title", "label")
    }
    above = (*(it for path, it in texts.items() if path == ("title",)), *block.above)
    for path, found in values:
        match path:
            case _ if path in texts:
                yield path, texts[path], []
            case (str(rows), int(index), str(field)) if not found[0].startswith('"'):
                listed = drawing.get(rows, ())
                row = listed[index] if index < len(listed) else {}
                if row.get(field) != float(found[0]):  # an unknown field, or a repeated one
                    continue
                label = texts.get((rows, index, "label")) or Passage("", [])
                column = Passage(_column(drawing["type"], row, field), [])
                cell = Passage(found[0], list(range(*found.span())), above, (label,), column)
                yield path, cell, _tokens(found[0], row, field)


def _column(kind: str, row: dict[str, Any], field: str) -> str:
    if field != "price":
        return _COLUMNS.get(field, "")
    if "label" not in row:
        return "footprint" if kind == "footprint" else "level"
    return "price" if row["kind"] == "price" else ""


def _tokens(text: str, row: dict[str, Any], field: str) -> list[Token]:
    value = row[field]
    step = 1.0 if "e" in text.lower() else 10.0 ** -len(text.partition(".")[2])
    sign = -1 if value < 0 else int(field == "value")  # a bar points one way or the other
    number = Token("number", number=Number(0, len(text), [Reading(abs(value), step)], sign))
    if field in ("bid", "ask"):
        return [term(of=("place", str(float(row["price"])))), number]
    return [number]


def _json_values(source: str, block: Block) -> Iterator[tuple[Path, re.Match[str]]]:
    """Each string and number of valid JSON, with its path. No decoder gives their offsets."""
    path: list[str | int] = []
    is_key = False
    for found in _JSON.finditer(source, block.start, block.end):
        match found[0]:
            case "{" | "[":
                is_key = found[0] == "{"
                path.append("" if is_key else 0)
            case "}" | "]":
                path.pop()
            case ",":
                is_key = isinstance(path[-1], str)
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else ""
            case ":":
                is_key = False
            case _ if is_key:
                path[-1] = found[0][1:-1]
            case _:
                yield tuple(path), found
