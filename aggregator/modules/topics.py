"""Finds topics by what a snapshot calls them, since its Markdown does not give their names."""

from typing import Any

from aggregator.errors import BadArgument
from aggregator.markets.venues import root
from aggregator.modules.account.state import Account
from aggregator.modules.lookup import Desk
from aggregator.modules.module import Module
from aggregator.modules.registry import Registry
from aggregator.modules.section import MAX_KEYS_NAMED, first_names
from aggregator.modules.writer import Entry
from aggregator.text import plain

Found = tuple[Module[Any], Entry[Any]]


def all_topics(modules: Registry, desk: Desk) -> list[Found]:
    return [(it, entry) for it in modules.sections.values() for entry in desk.held(it.state_type)]


def topics_named(name: str, modules: Registry, desk: Desk) -> list[Found]:
    """By topic, module, key, symbol or account name; or else by a future's root, such as ES."""
    held = all_topics(modules, desk)
    module, slash, rest = name.casefold().partition("/")
    wanted, among = name.casefold(), held
    if slash and module in modules:
        wanted, among = rest, [it for it in held if it[0].name == module]
    found = [it for it in among if wanted in map(str.casefold, _names(*it))]
    found = found or [it for it in among if wanted == root(_subject(it[1])).casefold()]
    found = found or [it for it in among if _is_part_of_an_account(wanted, *it)]
    if not found:
        raise BadArgument(f'Nothing called "{plain(name)}" has data. These have: {listed(held)}.')
    return found


def listed(topics: list[Found]) -> str:
    return first_names([described(entry) for _, entry in topics], 2 * MAX_KEYS_NAMED) or "none"


def described(entry: Entry[Any]) -> str:
    topic, subject = plain(entry.topic, 160), _subject(entry)
    return f"{topic} ({plain(subject)})" if subject and subject != entry.key else topic


def _is_part_of_an_account(wanted: str, module: Module[Any], entry: Entry[Any]) -> bool:
    """Part of a symbol is another symbol, as ES is of MES."""
    return module.state_type is Account and len(wanted) > 2 and wanted in _subject(entry).casefold()


def _names(module: Module[Any], entry: Entry[Any]) -> tuple[str, ...]:
    return module.name, module.heading, entry.key, _subject(entry)


def _subject(entry: Entry[Any]) -> str:
    names = (getattr(entry.state, field, None) for field in ("symbol", "name", "title"))
    return next((name for name in names if name and isinstance(name, str)), "")
