from collections.abc import Iterator

import click
import msgspec

from aggregator.cli.settings import Settings, with_settings
from aggregator.core.updates import split_topic
from aggregator.core.wire import Status
from aggregator.modules import MODULES
from aggregator.text import duration


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print the status object, on one line.")
@click.option(
    "--require",
    metavar="NAME",
    multiple=True,
    help="Exit 1 if this module or topic is blank, stale, silent or refused. Repeatable.",
)
@with_settings
def command(settings: Settings, as_json: bool, require: tuple[str, ...]) -> None:
    """Show topics, ages, publishers and counts. Exits 1 if the aggregator does not answer."""
    for name in require:
        split_topic(name)
    with settings.client() as client:
        status = client.status()
    click.echo(msgspec.json.encode(status).decode() if as_json else "\n".join(_table(status)))
    if problems := [problem for name in require for problem in _problems(status, name)]:
        raise click.ClickException("; ".join(problems))


def _under(name: str, status: Status) -> list[str]:
    topics = {*status.topics, *status.refused}
    return sorted(topic for topic in topics if name in (topic, topic.partition("/")[0]))


def _problems(status: Status, name: str) -> Iterator[str]:
    if not _under(name, status):
        yield f"{name} is blank"
    for topic in _under(name, status):
        if topic in status.refused:
            yield f"{_printable(topic)} had its latest update refused"
        elif status.topics[topic].stale:
            yield f"{_printable(topic)} is stale"
        elif status.topics[topic].publisher == "silent":
            yield f"{_printable(topic)} has a silent publisher"


def _table(status: Status) -> Iterator[str]:
    rows = [["TOPIC", "DATA", "AGE", "PUBLISHER", "SOURCE", "UPDATES"]]
    for module in MODULES:
        for name in _under(module, status) or [module]:
            cells = ["blank", "-", "-", "-", "-"]
            if topic := status.topics.get(name):
                data, age = "STALE" if topic.stale else "fresh", duration(topic.age_s)
                cells = [data, age, topic.publisher, topic.source or "-", f"{topic.updates:,}"]
            rows.append([_printable(cell) for cell in (name, *cells)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
    yield ""
    for name, reason in status.refused.items():
        yield f"Latest update to {_printable(name)} refused: {reason}"
    yield (
        f"Up {duration(status.uptime_s)}. Updates: {status.accepted:,} accepted,"
        f" {status.rejected:,} rejected. Snapshots: {status.snapshots:,}."
    )


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
