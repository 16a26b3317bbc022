"""The classes of plain words in vocabulary.toml."""

import tomllib
from functools import lru_cache
from importlib.resources import files

Words = frozenset[str]
NOTHING: Words = frozenset()

VOCABULARY = tomllib.loads(files(__package__).joinpath("vocabulary.toml").read_text("utf-8"))
MOODS = frozenset({"is", "would"})
HINTS = frozenset(word for key in VOCABULARY["hints"] for word in key.split()) | MOODS
_SETTINGS = frozenset(word for key in VOCABULARY["settings"] for word in key.split())
_QUALIFIERS = frozenset(key.split()[0] for key in VOCABULARY["qualifiers"]) - {"ratio"}
SIGNS = frozenset("+-")


@lru_cache(maxsize=8192)
def things(words: Words) -> Words:
    """Those that say what a figure is, and do not only narrow it."""
    return words - settings(words) - HINTS - _QUALIFIERS


@lru_cache(maxsize=8192)
def settings(words: Words) -> Words:
    """A range, such as "09:30-09:45", and a date, such as "8th", are settings too."""
    return frozenset(it for it in words if it in _SETTINGS or it[0].isdigit())


def content(words: Words) -> Words:
    """Those that are enough for a name."""
    return (words - HINTS - settings(words)) | (words & {"position", "order", "trade", "prior"})
