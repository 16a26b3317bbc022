"""The flags that name settings. A flag wins over the environment, and that over the TOML file."""

import functools
from pathlib import Path
from typing import Any

import click
import msgspec

from aggregator.bus.sockets import DEFAULT_SNAPSHOTS, DEFAULT_UPDATES
from aggregator.cli.options import Command, env_option
from aggregator.desk.settings import Settings, load

_SHARED = (
    env_option("config", "FILE", "The TOML settings file.", type=click.Path(path_type=Path)),
    env_option("updates", "ADDRESS", f"Where updates go. Default: {DEFAULT_UPDATES}"),
    env_option("snapshots", "ADDRESS", f"Where snapshots are served. Default: {DEFAULT_SNAPSHOTS}"),
    env_option("key-file", "FILE", "This side's .key_secret file."),
    env_option("server-key", "KEY", "The aggregator's public key, or its .key file."),
)


def shared_options(command: Command) -> Command:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def overridden(settings: Settings, flags: dict[str, Any]) -> Settings:
    return msgspec.structs.replace(settings, **{name: it for name, it in flags.items() if it})


def with_settings(command: Command) -> Command:
    """Adds the shared flags, and passes `settings` in place of every flag that names a setting."""

    @functools.wraps(command)
    def run(config: Path | None, **flags: Any) -> None:
        named = {name: flags.pop(name) for name in Settings.__struct_fields__ if name in flags}
        shows_figures = click.get_current_context().command.name in ("serve", "publish")
        settings = load(config, remember=shows_figures) if config else Settings()
        command(overridden(settings, named), **flags)

    return shared_options(run)
