import asyncio
import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from aggregator.cli import chat_flags
from aggregator.cli.settings import with_settings
from aggregator.data_folder import data_folder
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError, missing_extra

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


@contextlib.contextmanager
def _printed(url: str) -> Iterator[None]:
    click.echo(url)
    click.echo("Open that address in a browser. Ctrl-C stops the page.", err=True)
    yield


def serve_page(
    settings: Settings,
    port: int,
    texts: Path | None,
    data_dir: Path | None,
    *,
    no_tools: bool = False,
    desk_file: Path | None = None,
    announced: Callable[[str], contextlib.AbstractContextManager[None]] = _printed,
) -> None:
    """With `desk_file`, the page can edit it. `announced` lasts while the address is served."""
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
        async with contextlib.AsyncExitStack() as stack:
            enter = stack.enter_async_context
            client = await enter(AsyncSnapshotClient(settings.snapshots, **settings.keys))
            routes = []
            if desk_file:
                from aggregator.desk.set_up.routes import SetUpApi

                routes = (await enter(SetUpApi(desk_file, client.quietly()))).routes()
            assistant = Assistant(Threads(folder), client, Texts.load(texts))
            page = chat_page(assistant, folder, port, no_tools=no_tools, set_up_routes=routes)
            with announced(await enter(page)):
                await asyncio.Future()

    run_until_stopped(serve())


def serve_page_as_child(settings: Settings, port: int, **options: Any) -> None:
    """Beside an aggregator, in a process where no command reads flags or words an error."""
    try:
        serve_page(settings, port, texts_from_environment(), None, **options)
    except (AggregatorError, OSError) as error:
        click.echo(f"Error: {error}", err=True)
    except ModuleNotFoundError as error:
        click.echo(f"Error: {missing_extra('chat', error)}", err=True)


def texts_from_environment() -> Path | None:
    texts = os.environ.get("AGGREGATOR_TEXTS")
    return Path(texts) if texts else None
