"""Accounts with nothing open get one row each."""

from collections.abc import Callable, Iterator

from aggregator.modules.account import figures
from aggregator.modules.account.limit_lines import floor_room, from_close, passed, room_left
from aggregator.modules.account.lines import ended_day, of_an_ended_day
from aggregator.modules.account.said_once import SENTENCE_END, Listed, Said
from aggregator.modules.account.state import Account
from aggregator.modules.section import joined, table_row
from aggregator.modules.writer import Entry, Line
from aggregator.text import plain

TABLE_NOTES_LENGTH = 900  # of all the notes under the table, after the first
_ONLY_COMMON = "It says only what is in each note, above."


def table(rest: list[Listed], detailed: list[Listed], said: Said) -> Iterator[Line]:
    accounts = [each.account for each in rest]
    note_of = {each.entry: said.rest_of_note(each.account) for each in rest}
    notes = list(dict.fromkeys(filter(None, note_of.values())))
    dates = {it.drawdown_floor_date for it in accounts if it.drawdown_floor is not None}
    columns: dict[str, Callable[[Listed], str]] = {
        "Account": Listed.label,
        "Positions": lambda it: "unknown" if it.now.exposures is None else "flat",
        "Orders": lambda it: "unknown" if it.account.orders is None else "none",
        "Currency": lambda it: plain(it.account.currency or "not stated"),
        "Balance": lambda it: it.out.show(figures.BALANCE, it.account.balance),
        "Day P&L": lambda it: joined(
            " ",
            it.out.show(figures.DAY_PNL, it.account.day_pnl, it.now.day_basis),
            not it.now.is_current and f"(for {it.account.trading_day})",
        ),
    }
    if any(map(ended_day, accounts)):
        columns["P&L of the day that ended"] = _ended_cell
    if any(account.daily_loss_limit is not None for account in accounts):
        columns["Room to loss limit"] = lambda it: (
            room_left(it.now.loss.now, it.out)
            + from_close(it.now, it.out)
            + passed(figures.LOSS_LIMIT_PASSED, it.now.loss.passed, it.out)
        )
    if dates:
        title = "Room to floor"
        typed = next(iter(dates)) if len(dates) == 1 else "any date given"
        if typed and not said.floor_date:
            title += f" (typed in for {typed}, so it may be less)"
        columns[title] = lambda it: (
            joined(
                " at ",
                floor_room(it.account, it.now, it.out),
                len(dates) > 1 and str(it.account.drawdown_floor_date or ""),
            )
            + passed(figures.FLOOR_PASSED, it.now.floor.passed, it.out)
        )
    if notes:
        columns["Note"] = lambda it: str(
            notes.index(note_of[it.entry]) + 1 if note_of[it.entry] else "-"
        )
    if said.currency:
        del columns["Currency"]
    alike = []
    for title in ("Positions", "Orders", "Currency"):  # what all have in common is said once
        if title in columns and len(cells := {columns[title](each) for each in rest}) == 1:
            alike.append(f"{title.lower()} {cells.pop()}")
            del columns[title]
    yield f"\nThe other {len(rest):,}{' (' + ', '.join(alike) + ')' if alike else ''}:\n"
    yield f"| {' | '.join(columns)} | Age |\n|{'-|' * (len(columns) + 1)}"
    for each in rest:
        yield _row([cell(each) for cell in columns.values()], each.entry)
    yield from _table_notes(
        notes, {said.rest_of_note(it.account): it.name for it in detailed[::-1]}
    )


def _ended_cell(it: Listed) -> str:
    if not (ended := ended_day(it.account)):
        return "-"
    out = it.out.item("", str(ended.trading_day))
    return f"{out.show(figures.ENDED_PNL, ended.pnl, of_an_ended_day(out))} ({ended.trading_day})"


def _row(cells: list[str], entry: Entry[Account]) -> Line:
    start = table_row(cells)
    return lambda now: f"{start} {entry.age(now).replace('|', '¦')} |"


def _table_notes(notes: list[str], above: dict[str, str]) -> Iterator[str]:
    """`above` names the first account that gave each note."""
    parts, length = [SENTENCE_END.split(text) for text in notes], 0
    common = [it for it in parts[0] if all(it in other for other in parts)] if parts[1:] else []
    if notes:
        yield f"\nIn each note: {' '.join(common)}" if common else ""
    for index, (text, sentences) in enumerate(zip(notes, parts, strict=True), 1):
        own = " ".join(it for it in sentences if it not in common) or _ONLY_COMMON
        line = f"as for {above[text]}." if text in above else own
        length += len(line)
        if index > 1 and length > TABLE_NOTES_LENGTH:
            yield f"Notes {index} to {len(notes)} are left out. They may qualify those figures."
            return
        yield f"Note {index}: {line}"
