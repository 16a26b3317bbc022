from pathlib import Path

import click

from aggregator.bus import keys


@click.command("keygen")
@click.argument("name", default="aggregator", type=click.Path(path_type=Path))
def command(name: Path) -> None:
    """Make a CURVE key pair: NAME.key to hand out, and NAME.key_secret to keep."""
    public_file, secret_file, public = keys.create(name)
    click.echo(f"Secret key: {secret_file} (keep it on this machine)")
    click.echo(f"Public key: {public_file} ({public})")
