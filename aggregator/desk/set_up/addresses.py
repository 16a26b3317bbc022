"""An address may hold a token anywhere after its host, so the page is shown the host alone."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from aggregator.desk.set_up.refusal import Refusal
from aggregator.feeds.run.settings import is_url

_HIDDEN = "/…"


def sources_of(table: dict[str, object]) -> list[str]:
    source = table.get("source", [])
    return [str(it) for it in (source if isinstance(source, list) else [source])]


def servers(sources: Iterable[str]) -> set[str]:
    return {_server(it) for it in sources if is_url(it)}


def masked(sources: Iterable[str]) -> dict[str, str]:
    """Each source, by what the page shows for it."""
    shown: dict[str, str] = {}
    for number, source in enumerate(sources, 1):
        mask = _server(source) + _HIDDEN if is_url(source) else source
        shown[f"{mask} ({number})" if mask in shown and is_url(source) else mask] = source
    return shown


def unmasked(typed: str, sources: Iterable[str]) -> str:
    known = masked(sources)
    lines = [known.get(line.strip(), line) for line in typed.splitlines()]
    if any(is_url(line.strip()) and _HIDDEN in line for line in lines):
        raise Refusal("whole_address", "Type the whole address.", "source")
    return "\n".join(lines)


def _server(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return "https://"
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
