import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from aggregator.children import child_process, inbox
from aggregator.cli.chat import PORT, serve_page_as_child
from aggregator.cli.options import env_option
from aggregator.cli.settings import with_settings
from aggregator.data_folder import data_folder
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError
from aggregator.feeds.run.limits import AccountTables
from aggregator.modules.registry import Registry

if TYPE_CHECKING:
    from aggregator.desk.watch import SettingsWatch

OPEN_FILES = 8192
CHAT_STOP_S = 15  # for it to store the replies that it was writing


@click.command("serve")
@env_option("tz", "ZONE", "The zone that times are shown in. Default: America/New_York")
@env_option(
    "journal", "FILE", "Record what is held in this file, for `snapshot --at` and `--since`."
)
@click.option("--insecure", is_flag=True, help="Allow an address beyond loopback without keys.")
@click.option(
    "--allow-publisher",
    "publishers",
    metavar="KEY",
    multiple=True,
    help="A public key, or .key file, that may publish. Repeatable.",
)
@click.option(
    "--allow-reader",
    "readers",
    metavar="KEY",
    multiple=True,
    help="A public key, or .key file, that may read. Repeatable.",
)
@click.option("--chat", is_flag=True, help="Serve the chat page too, and print its address.")
@click.option("--chat-port", help="The page's port. 0: any free one.", **PORT)
@click.option("--output", metavar="FILE", help="Add the log to this file, and not to the screen.")
@with_settings
def command(settings: Settings, chat: bool, chat_port: int, output: str | None) -> None:
    """Run the aggregator, and the settings file's feeds."""
    from aggregator.chat.web.port import listen
    from aggregator.cli.logs import set_up_logs
    from aggregator.cli.signals import run_until_stopped

    if settings.feed:  # so that a mistake stops it here, and not its child for ever
        settings.connectors(Registry())
    if chat:  # before the desk starts, and so before any feed logs in
        listen(chat_port, "--chat-port").close()
    set_up_logs(file=output)
    allow_open_files()
    run_until_stopped(
        serve_desk(settings, (serve_page_as_child, chat_port) if chat else None, output)
    )


def allow_open_files() -> None:
    """A connection takes three, and a shell may allow as few as 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < OPEN_FILES:  # no limit is -1
            wanted = min(OPEN_FILES, hard) if hard >= 0 else OPEN_FILES
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


async def serve_desk(
    settings: Settings,
    page: tuple[Any, ...] | None,
    log_file: str | None,
    watch: "SettingsWatch | None" = None,
) -> None:
    """`page` is the function that serves it, and its arguments after the settings.

    With a `watch`, its file's feeds, accounts and point values apply whenever that is saved.
    """
    from aggregator.bus.server import Aggregator
    from aggregator.feeds.run.process import keep_running

    async with Aggregator(
        settings.updates,
        settings.snapshots,
        tz=settings.tz,
        stale_after_s=settings.stale_after_s,
        insecure=settings.insecure,
        key_file=settings.key_file,
        publishers=settings.publishers,
        readers=settings.readers,
        journal=settings.journal,
        journal_days=settings.journal_days,
        trade_days=settings.trade_days,
        journal_max_mb=settings.journal_max_mb,
        typed_in={"account": AccountTables(settings.accounts)},
        floors=data_folder() / "floors",
    ) as aggregator:
        # The addresses as bound, and the aggregator's own key, which it always allows.
        effective = msgspec.structs.replace(
            settings, updates=aggregator.updates, snapshots=aggregator.snapshots, server_key=""
        )
        # Each in a process of its own, so that neither delays a snapshot.
        work: list[Awaitable[None]]
        if watch:
            feeds = keep_running(
                _run_feeds, effective, log_file, watch.file, latest=lambda: watch.good
            )
            work = [watch.apply_to(aggregator), feeds]
        elif settings.feed:
            work = [keep_running(_run_feeds, effective, log_file, None)]
        else:
            work = [asyncio.Future()]
        if page:
            work.append(_chat(page[0], effective, *page[1:]))
        await asyncio.gather(*work)


async def _chat(run: Callable[..., None], *args: object) -> None:
    with child_process(run, *args, grace_s=CHAT_STOP_S) as child:
        while child.poll() is None:
            await asyncio.sleep(0.2)
    raise AggregatorError(
        "The chat page stopped, and the desk with it. Plain `serve` runs no page."
    )


def _run_feeds(settings: Settings, log_file: str | None, file: Path | None) -> None:
    from aggregator.cli.logs import set_up_logs
    from aggregator.cli.publish import follow_changes, follow_on_bus

    set_up_logs(file=log_file)
    if file:
        follow_changes(settings, file, iter(inbox.get, None))
    else:
        follow_on_bus(settings)
