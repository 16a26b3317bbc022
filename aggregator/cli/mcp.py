import click

from aggregator.cli.settings import with_settings
from aggregator.desk.settings import Settings


@click.command("mcp")
@with_settings
def command(settings: Settings) -> None:
    """Serve the snapshot to an MCP client, on stdin and stdout."""
    from aggregator.chat.mcp import build_server

    with settings.client() as client:
        build_server(client).run("stdio")
