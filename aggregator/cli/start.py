import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from aggregator.cli.browser import open_in_browser
from aggregator.cli.chat import PORT, serve_page_as_child, texts_from_environment
from aggregator.cli.serve import allow_open_files, serve_desk
from aggregator.cli.settings import overridden, shared_options
from aggregator.data_folder import VARIABLE, data_folder
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError

if TYPE_CHECKING:
    from aggregator.desk.running import Running
    from aggregator.desk.watch import SettingsWatch

LOG_FILE = "start.log"
# What only the child processes import. Without one, they would fail after a feed had logged in.
NEEDED = (
    "filelock",
    "httpx2",
    "keyring",
    "markdown_it",
    "numpy",
    "starlette",
    "tomlkit",
    "uvicorn",
)


@click.command("start")
@click.option("--port", help="The page's port. 0, or a busy default: any free one.", **PORT)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@shared_options
def command(port: int, no_browser: bool, config: Path | None, **flags: Any) -> None:
    """Run your whole desk, and open its page."""
    for name in NEEDED:
        if find_spec(name) is None:
            raise ModuleNotFoundError(name=name)
    from aggregator.desk.file import desk_file
    from aggregator.desk.running import only_one

    file = desk_file(config)
    with only_one(_writable_data_folder()) as running:
        if running:
            _show_running(running, file, no_browser)
        else:
            watch = _watched(file)
            _run(overridden(watch.good, flags), watch, _usable(port), no_browser)


def _writable_data_folder() -> Path:
    folder = data_folder()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        # Not `tempfile`, which on Windows takes a refusal for a name in use and tries on.
        (probe := folder / f"{os.getpid()}.tmp").touch()
        probe.unlink()
    except OSError as error:
        raise AggregatorError(
            f"Cannot write in the data folder {folder}: {error.strerror}. Make it writable, or"
            f" set {VARIABLE} to another folder."
        ) from None
    return folder


def _watched(file: Path) -> "SettingsWatch":
    from aggregator.desk.file import make_if_absent
    from aggregator.desk.watch import SettingsWatch

    try:
        if make_if_absent(file):
            click.echo(f"Made the settings file {file}", err=True)
        watch = SettingsWatch(file)
    except OSError as error:
        raise AggregatorError(
            f"Cannot open the settings file {file}: {error.strerror}. Name another with --config."
        ) from None
    except AggregatorError as error:
        raise AggregatorError(
            f"{str(error).rstrip('.')}. To change the file, open it in a text editor, or rename it"
            " and set up anew on the page."
        ) from None
    for _, mistake in watch.left_out.values():
        click.echo(f"Left out until you mend it, under Set up on the page: {mistake}", err=True)
    return watch


def _usable(port: int) -> int:
    from aggregator.chat.web.port import listen

    try:
        listen(port, "--port").close()
    except AggregatorError:
        if click.get_current_context().get_parameter_source("port") != ParameterSource.DEFAULT:
            raise
        return 0
    return port


def _show_running(running: "Running", file: Path, no_browser: bool) -> None:
    click.echo(running.url)
    click.echo("Your desk is running already. To stop it, press Ctrl-C in its window.", err=True)
    if Path(running.file) != file.resolve():
        click.echo(f"It runs from {running.file}. To use {file}, stop it first.", err=True)
    if not no_browser:
        open_in_browser(running.url)


def _run(settings: Settings, watch: "SettingsWatch", port: int, no_browser: bool) -> None:
    from aggregator.chat.settings import load_settings
    from aggregator.cli.logs import keep_short, set_up_logs
    from aggregator.cli.signals import run_until_stopped
    from aggregator.prompt import Texts

    # The page reads these two, but only once the feeds have begun to log in.
    load_settings(data_folder())
    Texts.load(texts_from_environment())
    # A person at a terminal sees each source's state on the page. A program gets the log itself.
    log_file = str(data_folder() / LOG_FILE) if sys.stderr.isatty() else None
    set_up_logs(file=log_file)
    if log_file:
        threading.Thread(target=keep_short, args=(Path(log_file),), daemon=True).start()
    allow_open_files()
    page = (_run_page, port, watch.file, log_file, no_browser)
    run_until_stopped(serve_desk(settings, page, log_file, watch))
    click.echo("Your desk has stopped.", err=True)


def _run_page(
    settings: Settings, port: int, file: Path, log_file: str | None, no_browser: bool
) -> None:
    from aggregator.cli.logs import set_up_logs
    from aggregator.desk.running import Running, advertised

    @contextlib.contextmanager
    def announced(url: str) -> Iterator[None]:
        with advertised(data_folder(), Running(url, str(file.resolve()))):
            click.echo(url)
            click.echo(
                "Your desk is running. If no page opens, copy that address into a browser.\n"
                "Keep this window open. To stop, press Ctrl-C here or close the window.",
                err=True,
            )
            if log_file:
                click.echo(f"The log is in {log_file}", err=True)
            if not no_browser:
                threading.Thread(target=open_in_browser, args=(url,), daemon=True).start()
            yield

    set_up_logs(file=log_file)
    serve_page_as_child(settings, port, desk_file=file, announced=announced)
