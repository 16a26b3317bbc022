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
    partial: int = 0  # the last so many of `matching` have none of the words whole


def _find(desk: Desk, words: str = "") -> Found:
    entries = desk.held(News)
    if not entries:
        raise Rejected("No news feed has data, so no headline is known either way.")
    typed = re.findall(r"\w+(?:[&.'-]\w+)*", words.casefold())
    wanted = [word for word in typed if word not in _FILLERS] or typed
    held = [pair for pair in merge(entries) if pair[0].published_at <= desk.now]
    matching = [pair for pair in held if not wanted or any(_matches(pair[0], wanted))]
    matching.sort(key=lambda pair: _matches(pair[0], wanted), reverse=True)
    return Found(
        wanted,
        [Source.of(entry, desk) for entry in entries],
        len(held),
        held[-1][0].published_at if held else None,
        len(matching),
        [(headline, entries.index(entry)) for headline, entry in matching[:MAX_FOUND]],
        sum(not _matches(headline, wanted)[0] for headline, _ in matching) if wanted else 0,
    )


def _matches(headline: Headline, words: Sequence[str]) -> tuple[int, int]:
    """How many of the words it has whole, and how many in part: "Fed" and "Federal", either way."""
    its = f"{headline.title} {headline.source or ''}".casefold()
    beginnings = tuple(set(re.findall(r"\w{3,}", headline.title.casefold())) - _FILLERS)
    whole = partial = 0
    for word in words:
        begins = rf"(?<![a-z0-9]){re.escape(word)}"
        if re.search(rf"{begins}(?![a-z0-9])", its):
            whole += 1
        elif re.search(begins, its) or word.startswith(beginnings):
            partial += 1
    return whole, partial


def _write(found: Found, out: Writer) -> Iterator[str]:
    words = ", ".join(f'"{plain(word)}"' for word in found.words)
    yield f"## Headlines with {words}" if words else "## Headlines"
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
    whole = found.matching - found.partial
    partial = f", and {found.partial:,} in part" if found.partial else ""
    yield f"Matching: {whole:,}{partial}.{cut} Quoted as published:"
    for index, (headline, place) in enumerate(found.headlines):
        if index == whole:
            yield "Only a word's beginning matches in these, so they may be about something else:"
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
    reads=("news",),
)
