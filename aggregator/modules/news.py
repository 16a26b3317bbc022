"""The latest headlines, merged over all feeds."""

from collections.abc import Iterator, Sequence

from aggregator.modules.fields import Name, Record, State, Time, freeze
from aggregator.modules.figure import Figure, Listed, Rank, Trait
from aggregator.modules.module import FeedRules, Module
from aggregator.modules.section import cut, feed_name, merged_freshness, notes_alone
from aggregator.modules.writer import Entry, Line, Writer
from aggregator.text import plain

MAX_HEADLINES = 6

HEADLINE = Figure("headline/*", "Headline", "", Trait.DETAIL)


class Headline(Record, frozen=True, kw_only=True):
    """One headline. The Markdown leaves out its `url`."""

    title: Name
    published_at: Time
    source: str | None = None
    url: str | None = None


class News(State, frozen=True, kw_only=True):
    """One feed's headlines, in any order."""

    headlines: tuple[Headline, ...]

    def __post_init__(self) -> None:
        freeze(self, "headlines")


def merge(entries: Sequence[Entry[News]]) -> list[tuple[Headline, Entry[News]]]:
    merged = [(headline, entry) for entry in entries for headline in entry.state.headlines]
    merged.sort(key=lambda pair: pair[0].published_at, reverse=True)
    distinct: dict[str, tuple[Headline, Entry[News]]] = {}
    for pair in merged:
        distinct.setdefault(" ".join(pair[0].title.casefold().split()), pair)
    return list(distinct.values())


def _write(entries: Sequence[Entry[News]], out: Writer) -> Iterator[Line]:
    distinct = merge(entries)
    if not distinct:
        yield from notes_alone(entries)
        return
    shown = distinct[: out.room(MAX_HEADLINES)]
    yield from merged_freshness(entries, (entry for _, entry in shown))
    sources = {headline.source for headline, _ in shown}
    source = sources.pop() if len(sources) == 1 and len(shown) > 1 else None
    by = f" by {plain(source)}" if source else ""
    yield f"Latest headlines ({cut(len(shown), len(distinct))}), quoted as published{by}:"
    for headline, entry in shown:
        origin = f" {plain(headline.source)}" if headline.source and not source else ""
        if len(entries) > 1 and entry.key.casefold() != (headline.source or "").casefold():
            origin += f" (feed {feed_name(entry)})"
        when = out.time_and_distance(headline.published_at)
        its = out.of(entry).about(title=headline.source or "").item(headline.title)
        yield f"- {when}{origin}: {its.show(HEADLINE, headline.title)}"


MODULE = Module(
    "news",
    "News",
    News,
    60 * 60,
    section=_write,
    lists=[Listed("headline", Rank.HEADLINES, "new headline")],
    feed=FeedRules(
        reader="aggregator.feeds.news.reader:read_news", renewed="when fetched", is_private=False
    ),
)
