"""The `headlines` lookup: all that are held, not only the latest few."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from msgspec import Struct

from aggregator.errors import Rejected
from aggregator.modules.lookup import Desk, Lookup, Source
from aggregator.modules.news import HEADLINE, Headline, News, merge
from aggregator.modules.section import MAX_KEYS_SHOWN
from aggregator.modules.writer import Writer
from aggregator.text import plain

MAX_FOUND = 12
_FILLERS = {"a", "about", "an", "and", "for", "in", "of", "on", "or", "the", "to"}


class Found(Struct, frozen=True):
    words: list[str]
    sources: list[Source]
    held: int
    oldest: datetime | None
    matching: int
    headlines: list[tuple[Headline, int]]  # each with its place in `sources`


def _find(desk: Desk, words: str = "") -> Found:
    entries = desk.held(News)
    if not entries:
        raise Rejected("No news feed has data, so no headline is known either way.")
    typed = re.findall(r"\w+(?:[&.'-]\w+)*", words.casefold())
    wanted = [word for word in typed if word not in _FILLERS] or typed
    held = [pair for pair in merge(entries) if pair[0].published_at <= desk.now]
    matching = [pair for pair in held if not wanted or _matches(pair[0], wanted)]
    matching.sort(key=lambda pair: -_matches(pair[0], wanted))
    return Found(
        wanted,
        [Source.of(entry, desk) for entry in entries],
        len(held),
        held[-1][0].published_at if held else None,
        len(matching),
        [(headline, entries.index(entry)) for headline, entry in matching[:MAX_FOUND]],
    )


def _matches(headline: Headline, words: Sequence[str]) -> int:
    """How many of the words begin a word of it, so that "Fed" finds "Federal" and not "stuffed"."""
    words_of_it = f"{headline.title} {headline.source or ''}".casefold()
    return sum(bool(re.search(rf"(?<![a-z0-9]){re.escape(word)}", words_of_it)) for word in words)


def _write(found: Found, out: Writer) -> Iterator[str]:
    words = ", ".join(f'"{plain(word)}"' for word in found.words)
    yield f"## Headlines with a word that begins {words}" if words else "## Headlines"
    for source in found.sources[:MAX_KEYS_SHOWN]:
        yield f"{plain(source.topic)}: {source.freshness}"
    since = f", the oldest from {out.time(found.oldest)}" if found.oldest else ""
    yield f"Searched: the titles of {found.held:,} held headlines{since}. No other news is known."
    if not found.headlines:
        yield "None matches. Other words for the same thing may."
        return
    cut = ""
    if found.matching > len(found.headlines):
        cut = f" The best {len(found.headlines)} follow; give other words for the rest."
    yield f"Matching: {found.matching:,}.{cut} Quoted as published:"
    for headline, place in found.headlines:
        source = found.sources[place]
        its = out.of(source).about(title=headline.source or "").item(headline.title)
        origin = f" {plain(headline.source)}" if headline.source else ""
        title = its.show(HEADLINE, headline.title, source.basis)
        yield f"- {out.time_and_distance(headline.published_at)}{origin}: {title}"


LOOKUP = Lookup(
    "headlines",
    "Search all held news headlines.",
    {"words": "Any may match, as in: Fed FOMC Powell"},
    _find,
    Found,
    _write,
)
