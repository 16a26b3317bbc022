from collections.abc import Iterator
from datetime import datetime

import click
import msgspec

from aggregator.cli.settings import with_settings
from aggregator.core.condition import conditions
from aggregator.core.wire import JournalStatus, Status
from aggregator.desk.settings import Settings
from aggregator.text import duration

_TROUBLES = {
    "failing": "has a failing source",
    "refused": "had its latest update refused",
    "silent": "has a silent publisher",
    "stale": "is stale",
    "blank": "is blank",
}


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print the status object, on one line.")
@click.option(
    "--require",
    metavar="NAME",
    multiple=True,
    help="Exit 1 if this module or topic is anything but fresh. Repeatable.",
)
@with_settings
def command(settings: Settings, as_json: bool, require: tuple[str, ...]) -> None:
    """Show topics, ages, publishers and counts. Exits 1 if the aggregator does not answer."""
    with settings.client() as client:
        status = client.status()
    modules = status.modules
    if unknown := [name for name in require if name.partition("/")[0] not in modules]:
        raise click.ClickException(f"Unknown module {unknown[0]!r}. Use {', '.join(modules)}.")
    click.echo(msgspec.json.encode(status).decode() if as_json else "\n".join(_table(status)))
    if troubles := [
        f"{_printable(topic)} {_TROUBLES[trust.verdict]}"
        for name in require
        for topic, trust in conditions(status, name).items()
        if trust.verdict != "fresh"
    ]:
        raise click.ClickException("; ".join(troubles))


def _table(status: Status) -> Iterator[str]:
    rows = [["TOPIC", "DATA", "AGE", "PUBLISHER", "SOURCE", "UPDATES"]]
    for module in status.modules:
        for name, trust in conditions(status, module).items():
            word = trust.verdict if trust.verdict in ("fresh", "blank") else trust.verdict.upper()
            cells = ["-"] * 4
            if topic := status.topics.get(name):
                age, source = duration(topic.age_s), topic.source or "-"
                cells = [age, topic.publisher, source, f"{topic.updates:,}"]
            rows.append([_printable(cell) for cell in (name, word, *cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
    for name, problem in status.problems.items():
        since = _local(problem.since)
        yield f"Source of {_printable(name)} failing since {since}: {_printable(problem.text)}"
    for name, reason in status.refused.items():
        yield f"Latest update to {_printable(name)} refused: {reason}"
    if status.journal:
        yield from _journal(status.journal)
    yield (
        f"Up {duration(status.uptime_s)}. Updates: {status.accepted:,} accepted,"
        f" {status.rejected:,} rejected. Snapshots: {status.snapshots:,}."
    )


def _journal(journal: JournalStatus) -> Iterator[str]:
    held = "no records"
    if journal.oldest and journal.newest:
        held = (
            f"{journal.bytes / 1e6:,.1f} MB, {_local(journal.oldest)} to {_local(journal.newest)}"
        )
    lost = f" {duration(journal.lost_s)} could not be recorded." * bool(journal.lost_s)
    yield f"Journal {_printable(journal.file)}: {held}.{lost}"
    if problem := journal.problem or journal.last_problem:
        when = "FAILING since" if journal.problem else "recording again after a fault at"
        yield f"Journal {when} {_local(problem.since)}: {problem.text}."


def _local(at: datetime) -> str:
    return at.astimezone().isoformat(" ", "seconds")


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
