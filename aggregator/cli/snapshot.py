import time
from typing import Any

import click

from aggregator.bus.client import SnapshotClient, moment_at
from aggregator.cli.output import with_output
from aggregator.cli.settings import with_settings
from aggregator.core.snapshot import fact_lines
from aggregator.core.wire import Detail
from aggregator.desk.settings import Settings
from aggregator.errors import Unavailable

WATCH_EVERY_S = 1.0


@click.command("snapshot")
@click.option("--json", "as_json", is_flag=True, help="Print the snapshot object, on one line.")
@click.option("--facts", is_flag=True, help="Print its figures, one JSON object a line.")
@click.option(
    "--detail",
    type=click.Choice(["full", "brief"]),
    default="full",
    help="brief leaves the extras out.",
)
@click.option(
    "--at",
    metavar="TIME",
    help='A past one, from the journal: 10:32, "yesterday 10:32" or "2026-03-02 10:32:15".',
)
@click.option("--since", metavar="TIME", help="Add what has changed since then, from the journal.")
@click.option("--watch", is_flag=True, help="Print a new one every second, until Ctrl-C.")
@click.option(
    "--only", metavar="NAME...", multiple=True, help="Narrow it to modules or topics: chart/ES gex"
)
@click.argument("more", metavar="", nargs=-1)
@with_output
@with_settings
def command(
    settings: Settings,
    as_json: bool,
    facts: bool,
    detail: Detail,
    at: str | None,
    since: str | None,
    watch: bool,
    only: tuple[str, ...],
    more: tuple[str, ...],
) -> None:
    """Print what the model would be told now, or would have been at a past moment."""
    if more and not only:
        hint = f"Did you mean --only {more[0]}?"
        if more[0][:1].isdigit() and (day := at or since):
            hint = f'Put the moment in quotes: "{day} {more[0]}".'
        raise click.UsageError(f"Unexpected argument. {hint}")
    if facts and as_json:
        raise click.UsageError("Give --facts or --json, not both.")
    if at is not None and watch:
        raise click.UsageError("A past snapshot does not change. Give --at or --watch, not both.")
    if since is not None and facts:
        raise click.UsageError("The changes are part of the Markdown. Give --since or --facts.")
    typed = {name: it for name, it in (("at", at), ("since", since)) if it is not None}
    moments: dict[str, Any] = {}
    names = [name for given in only + more for name in given.split(",")] or None

    def text(client: SnapshotClient) -> bytes:
        if typed and not moments:  # once, so that --watch keeps its moment past midnight
            status = client.status()
            moments.update({name: moment_at(it, status) for name, it in typed.items()})
        snapshot = client.snapshot(only=names, detail=detail, **moments)
        if facts:
            return fact_lines(snapshot).encode()
        return snapshot.to_json() + b"\n" if as_json else snapshot.markdown.encode()

    with settings.client() as client:
        if not watch:
            click.echo(text(client).decode(), nl=False)
            return
        from aggregator.cli.signals import until_stopped

        with until_stopped():
            while True:
                try:
                    shown, failed = text(client).decode(), False
                except Unavailable as error:
                    shown, failed = f"{error}\n", True
                if not as_json:
                    click.clear()  # also after a failure: old figures must not stay on screen
                click.echo(shown, nl=not as_json, err=failed)
                time.sleep(WATCH_EVERY_S)
