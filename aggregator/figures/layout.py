"""An answer's Markdown as passages, each with the headings, row and column that it stands under.

A Markdown library would give no offsets within a line, and the plain install has none.
"""

import html
import re
from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct

from aggregator.prompt.drawing import FENCE

MAX_DEPTH = 6  # of lists
MAX_COLUMNS = 24

_LINE = re.compile(r"\ufeff?([^\r\n]*)(?:\r\n?|\n|$)")
_FENCE = re.compile(r"[ \t>]*(?:(?:[-*+]|\d{1,9}[.)]) +)?(`{3,}(?=[^`]*$)|~{3,})(.*)")
_START = re.compile(r"(?: {0,3}>)*([ \t]*)(?:(#{1,6} +(?:\d\.\d? +)?)|([-*+•] +|\d{1,3}[.)] +))?")
_RULE = re.compile(r"(?=.*\|)(?=.*-)[ \t>|:-]*")  # under a table's header
_BAR = re.compile(r"(?<!\\)\|")
_BOLD_LINE = re.compile(r"\*\*[^*]+\*\*[:：]?")
_UNSEEN = re.compile(
    r"(?P<entity>&#?\w{1,8};)|(?P<escape>\\u[0-9a-fA-F]{4})|(?<!\d)\*+|\*+(?![\d*])|\*\*+|`|~~"
    r"|(?<!\w)_+|_(?!\w)|\\(?=[^\w\s])|[\u200b-\u200f\u202a-\u202e\u2066-\u2069\u061c\ufeff\u064b-\u0652]"
)


class Passage(Struct, eq=False):
    """Text as it is seen, and where each of its characters is in the source."""

    text: str
    places: list[int]
    above: "tuple[Passage, ...]" = ()  # what introduces it, the nearest first
    row: "tuple[Passage, ...]" = ()  # the cells of its row
    column: "Passage | None" = None


class Block(Struct):
    """The JSON of a drawing."""

    text: str
    start: int
    end: int
    above: tuple[Passage, ...]


def passage(source: str, start: int, end: int, above: tuple[Passage, ...] = ()) -> Passage:
    text, places, at = [], list[int](), start
    for found in _UNSEEN.finditer(source, start, end):
        seen = html.unescape(found[0]) if found["entity"] else ""
        seen = chr(int(found[0][2:], 16)) if found["escape"] else seen
        text += [source[at : found.start()], seen]
        places += [*range(at, found.start()), *[found.start()] * len(seen)]
        at = found.end()
    return Passage("".join([*text, source[at:end]]), [*places, *range(at, end)], above)


def passages(answer: str) -> Iterator[Passage | Block]:
    """In reading order. Code is left out."""
    lines = [found.span(1) for found in _LINE.finditer(answer)]
    heading: tuple[Passage, ...] = ()
    lead: tuple[Passage, ...] = ()  # the paragraph before a list or a table
    items: list[tuple[int, Passage]] = []
    index, is_parted = 0, True
    while index < len(lines):
        start, end = lines[index]
        index += 1
        line, opening = answer[start:end], _START.match(answer, start, end)
        assert opening is not None
        indent = len(opening[1].expandtabs(4))
        if not line.strip(" \t>"):
            is_parted = True
            continue
        if indent >= 4 and is_parted and not items and not opening[3]:
            continue  # indented code
        is_parted = False
        if fence := _FENCE.fullmatch(line):
            first, index = index, _fence_end(answer, lines, index, fence[1]) + 1
            if fence[2].strip().lower() == FENCE and first < index - 1:
                start, end = lines[first][0], lines[index - 2][1]
                yield Block(answer[start:end], start, end, lead + heading)
        elif "|" in line and index < len(lines) and _RULE.fullmatch(answer, *lines[index]):
            header = _cells(answer, opening.end(), end, lead + heading)
            yield from header
            index += 1
            while index < len(lines) and "|" in answer[slice(*lines[index])]:
                row = _cells(answer, *lines[index], (header[0], *lead, *heading))
                for cell, column in zip(row, header, strict=False):
                    cell.row, cell.column = row[:MAX_COLUMNS], column
                yield from row
                index += 1
        elif opening[3] or (items and indent):
            items = [it for it in items if it[0] < indent][:MAX_DEPTH]
            parents = tuple(item for _, item in reversed(items))
            items.append((indent, passage(answer, opening.end(), end, parents + lead + heading)))
            yield items[-1][1]
        elif opening[2] or _BOLD_LINE.fullmatch(line.strip()):
            heading, lead, items = (passage(answer, opening.end(), end),), (), []
            yield heading[0]
        else:
            lead, items = (passage(answer, opening.end(), end, heading),), []
            yield lead[0]


def _fence_end(answer: str, lines: list[tuple[int, int]], first: int, mark: str) -> int:
    for index in range(first, len(lines)):
        line = answer[slice(*lines[index])].strip(" \t>")
        if line.startswith(mark) and not line.strip(mark[0]):
            return index
    return len(lines)


def _cells(answer: str, start: int, end: int, above: tuple[Passage, ...]) -> tuple[Passage, ...]:
    edges = [start - 1, *(bar.start() for bar in _BAR.finditer(answer, start, end)), end]
    spans = [(left + 1, right) for left, right in pairwise(edges)]
    if len(spans) > 1 and not answer[slice(*spans[0])].strip(" \t>"):
        del spans[0]
    return tuple(passage(answer, *span, above) for span in spans)
