import asyncio
import contextlib
import sys
from typing import TYPE_CHECKING, Any

import click

from aggregator.cli.browser import open_in_browser
from aggregator.errors import AggregatorError, missing_extra

if TYPE_CHECKING:
    from aggregator.feeds.sources.replay import Replay

MAX_SPEED = 1_000_000


@click.command("demo")
@click.option("--keep", is_flag=True, help="Also open the chat page on it, until Ctrl-C.")
@click.option("--replay", "file", metavar="FILE", help="Play this file of trades or bars instead.")
@click.option("--speed", type=float, metavar="N", help="Replay N times as fast. Default: 1")
@click.option("--symbol", help="The file's instrument, if it names none or several.")
@click.option(
    "--source-tz", metavar="ZONE", help="The zone of the file's times, if they have none."
)
@click.option("--date-order", type=click.Choice(["mdy", "dmy"]), help="If the file leaves a doubt.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="Likewise.")
def command(keep: bool, file: str | None, speed: float | None, **hints: Any) -> None:
    """Show the whole system on simulated data or a recording, on ports of its own."""
    from aggregator.cli.logs import set_up_logs
    from aggregator.cli.signals import run_until_stopped, until_stopped

    set_up_logs("error")
    if file is None:
        if speed is not None or any(hints.values()):
            raise click.UsageError("Only --keep applies without --replay FILE.")
        return run_until_stopped(_tour(keep))
    if speed is not None and not 0 < speed <= MAX_SPEED:
        raise click.UsageError(f"--speed is above 0 and at most {MAX_SPEED:,}.")
    try:
        from aggregator.demo.replay import load
        from aggregator.feeds.run.inputs import Options

        with until_stopped():
            run_until_stopped(_replay(load(file, Options(**hints), speed or 1), keep))
    except ModuleNotFoundError as error:
        raise AggregatorError(missing_extra("feeds", error)) from None


async def _tour(keep: bool) -> None:
    from aggregator.demo.tour import tour

    async with tour(click.echo) as aggregator, contextlib.AsyncExitStack() as stack:
        if keep:
            await _open_page(aggregator.snapshots, stack, "simulated")
            click.echo(
                f"Still running. Try: aggregator snapshot --snapshots {aggregator.snapshots}"
            )
            await asyncio.Future()


async def _replay(replay: "Replay", keep: bool) -> None:
    from aggregator.demo.replay import playing

    async with playing(replay) as (aggregator, ending), contextlib.AsyncExitStack() as stack:
        click.echo(f"Replaying. Try: aggregator snapshot --snapshots {aggregator.snapshots}")
        if keep:
            await _open_page(aggregator.snapshots, stack, "replay")
        click.echo(f"=== The replay has ended. ===\n\n{(await ending()).markdown}")
        if keep:
            await asyncio.Future()


async def _open_page(snapshots: str, stack: contextlib.AsyncExitStack, banner: str) -> None:
    try:
        from aggregator.demo.page import demo_page
    except ModuleNotFoundError as error:
        click.echo(f"No chat page. {missing_extra('chat', error)}")
        return
    url = await stack.enter_async_context(demo_page(snapshots, banner))
    click.echo(f"Chat page: {url}")
    if sys.stdout.isatty():
        await asyncio.to_thread(open_in_browser, url)
