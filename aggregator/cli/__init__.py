"""The `aggregator` command. Each subcommand is one file, imported only when it is run."""

import io
import sys
from importlib import import_module

import click

from aggregator.errors import AggregatorError, missing_extra

# Each command, and the extra that it may need.
COMMANDS = {
    "start": "start",
    "doctor": None,
    "serve": "feeds",
    "demo": "chat",
    "snapshot": None,
    "lookup": None,
    "status": None,
    "publish": "feeds",
    "share": "nats",
    "prompt": None,
    "check": None,
    "ask": "chat",
    "threads": "chat",
    "chat": "chat",
    "mcp": "mcp",
    "keygen": None,
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except AggregatorError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            subject = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{subject}{error.strerror or error}") from None
        except ModuleNotFoundError as error:
            extra = COMMANDS.get(ctx.invoked_subcommand or "")
            if extra is None or (error.name or "").startswith("aggregator"):
                raise
            raise click.ClickException(missing_extra(extra, error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="snapshot-aggregator")
def _aggregator() -> None:
    """Tells an AI chat exactly what a trader's tools know at this moment."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # whatever the console's code page
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A pattern means the newest file that matches, so click must not expand it on Windows.
    _aggregator(prog_name="aggregator", windows_expand_args=False)
