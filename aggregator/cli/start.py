import asyncio
from pathlib import Path
from typing import Any

import click

from aggregator.cli.chat import PORT
from aggregator.cli.serve import serve_desk
from aggregator.cli.settings import overridden, shared_options
from aggregator.data_folder import data_folder
from aggregator.desk.file import desk_file, make_if_absent
from aggregator.desk.settings import Settings, load


@click.command("start")
@click.option("--port", help="The page's port. 0: any free one.", **PORT)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@shared_options
def command(port: int, no_browser: bool, config: Path | None, **flags: Any) -> None:
    """Run your whole desk, and open its page."""
    from aggregator.cli.logs import set_up_logs
    from aggregator.cli.signals import run_until_stopped

    data_folder().mkdir(0o700, parents=True, exist_ok=True)
    if make_if_absent(file := desk_file(config)):
        click.echo(f"Made the settings file {file}", err=True)
    settings = overridden(load(file), flags)
    set_up_logs()
    run_until_stopped(serve_desk(settings, (_run_page, port, file), None))


def _run_page(settings: Settings, port: int, file: Path) -> None:
    from aggregator.bus.async_client import AsyncSnapshotClient
    from aggregator.chat.assistant import Assistant
    from aggregator.chat.threads import Threads
    from aggregator.chat.web.server import chat_page
    from aggregator.cli.signals import run_until_stopped
    from aggregator.desk.set_up.routes import SetUpApi
    from aggregator.prompt import Texts

    async def serve() -> None:
        async with (
            AsyncSnapshotClient(settings.snapshots, **settings.keys) as client,
            SetUpApi(file, client.quietly()) as set_up,
            chat_page(
                Assistant(Threads(data_folder()), client, Texts.load()),
                data_folder(),
                port,
                set_up_routes=set_up.routes(),
            ) as url,
        ):
            click.echo(url)
            await asyncio.Future()

    run_until_stopped(serve())
