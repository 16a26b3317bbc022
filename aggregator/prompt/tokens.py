"""Token estimates. They size a prompt; they are never for billing."""

import math
import re
from functools import cache
from pathlib import Path
from typing import Literal

from aggregator.errors import AggregatorError
from aggregator.prompt.turns import Content, Turn, images_of, text_of

Estimate = Literal["flat", "cautious"]

CHARACTERS_A_TOKEN = 3.5
IMAGE_TOKENS = {"flat": 400, "cautious": 1600}
TURN_TOKENS = {"flat": 0, "cautious": 16}  # what a chat template wraps around a turn

# Tokenizers have one token for a common English word, and spell the rest out in pieces. So a
# French word costs twice what an English one does, and no weight per character suits both.
_PIECES = re.compile(
    r"""
      [ ]?(?P<word>[A-Z]?[a-z]+)
    | [ ]?(?P<capitals>[A-Z]+(?![a-z]))
    | [ ]?(?P<cyrillic>[а-я]+)
    | [ ]?(?P<arabic>[\u0627-\u064a]+)
    | (?P<han>[\u4e00-\u9fff]+)
    | [ ]?(?P<sign>[-(\["`#*$+=])
    | (?P<bytes>[0-9]+|.)
    """,
    re.VERBOSE | re.DOTALL,
)
# Set on software translations, licences, headlines and the demo's snapshot.
# Tokens for a piece, and more for each of its UTF-8 bytes. No byte can take more than one.
_COSTS = {
    "word": (0.6, 0.36),
    "capitals": (0.6, 0.55),
    "cyrillic": (0.5, 0.6),
    "arabic": (0.5, 0.62),
    "han": (0.5, 0.87),
    "sign": (0.0, 1.0),
    "bytes": (0.0, 1.0),
}


def estimate_tokens(content: Turn | Content, estimate: Estimate = "flat") -> int:
    """`flat` is 3.5 characters a token. `cautious` is meant never to count too few."""
    if estimate not in IMAGE_TOKENS:
        raise AggregatorError(f"Unknown estimate {estimate!r}. Use flat or cautious.")
    if isinstance(content, Turn):
        return TURN_TOKENS[estimate] + estimate_tokens(content.content, estimate)
    text = content if isinstance(content, str) else text_of(content)
    tokens = len(text) / CHARACTERS_A_TOKEN if estimate == "flat" else _cautious(text)
    return math.ceil(tokens) + IMAGE_TOKENS[estimate] * len(images_of(content))


def _cautious(text: str) -> float:
    common, tokens = _common_words(), 0.0
    for match in _PIECES.finditer(text):
        kind = match.lastgroup or "bytes"
        piece = match[kind]
        if kind == "word" and piece.lower() in common:
            # One token in lower case after a space, with a margin for smaller vocabularies.
            tokens += 1.1 if match[0][0] == " " and piece.islower() else 1.5
        else:
            base, each_byte = _COSTS[kind]
            tokens += base + each_byte * len(piece.encode(errors="replace"))
    return tokens


@cache
def _common_words() -> frozenset[str]:
    lines = Path(__file__).with_name("common-words.txt").read_text("utf-8").splitlines()
    return frozenset(word for line in lines if not line.startswith("#") for word in line.split())
