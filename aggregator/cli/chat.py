import asyncio
from pathlib import Path
from typing import Any

import click

from aggregator.cli import chat_flags
from aggregator.cli.settings import with_settings
from aggregator.data_folder import data_folder
from aggregator.desk.settings import Settings

PORT: dict[str, Any] = {"type": click.IntRange(0, 65535), "default": 7853, "show_default": True}


@click.command("chat")
@click.option("--port", help="0: any free one.", **PORT)
@chat_flags.no_tools_option
@chat_flags.texts_option
@chat_flags.data_dir_option
@with_settings
def command(
    settings: Settings, port: int, no_tools: bool, texts: Path | None, data_dir: Path | None
) -> None:
    """Serve the chat page on this machine, and print its address."""
    serve_page(settings, port, texts, data_dir, no_tools=no_tools)


def serve_page(
    settings: Settings,
    port: int,
    texts: Path | None,
    data_dir: Path | None,
    *,
    no_tools: bool = False,
) -> None:
    from aggregator.bus.async_client import AsyncSnapshotClient
    from aggregator.chat.assistant import Assistant
    from aggregator.chat.settings import load_settings
    from aggregator.chat.threads import Threads
    from aggregator.chat.web.server import chat_page
    from aggregator.cli.signals import run_until_stopped
    from aggregator.prompt import Texts

    folder = data_folder(data_dir)
    load_settings(folder)  # a file that cannot be read is better reported here than on the page

    async def serve() -> None:
        async with (
            AsyncSnapshotClient(settings.snapshots, **settings.keys) as client,
            chat_page(
                Assistant(Threads(folder), client, Texts.load(texts)),
                folder,
                port,
                no_tools=no_tools,
            ) as url,
        ):
            click.echo(url)
            click.echo("Open that address in a browser. Ctrl-C stops the page.", err=True)
            await asyncio.Future()

    run_until_stopped(serve())
