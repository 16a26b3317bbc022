import hashlib
import re
import socket

import click

from aggregator.cli.settings import with_settings
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError, Rejected
from aggregator.modules.registry import Registry

ANSWER_S = 1.5  # members hear of an aggregator that takes longer


@click.command("share")
@click.option(
    "--nats",
    "addresses",
    metavar="URL",
    required=True,
    multiple=True,
    help="nats://HOST:PORT or tls://HOST:PORT. Repeat it for each server of a cluster.",
)
@click.option("--bucket", metavar="NAME", required=True, help="It is created if need be.")
@click.option(
    "--only",
    metavar="NAME...",
    multiple=True,
    help="The modules or topics to share. Default: gex strikes flow news calendar",
)
@click.argument("more", metavar="", nargs=-1)
@click.option(
    "--name",
    metavar="NAME",
    help="This desk's name in the bucket. Default: made from the host's name and --snapshots",
)
@click.option(
    "--replicas",
    type=click.IntRange(1, 5),
    help="Copies of a new bucket. Default: 3 in a cluster, otherwise 1",
)
@click.option(
    "--withdraw", is_flag=True, help="Delete all that this desk left in the bucket, and exit."
)
@with_settings
def command(
    settings: Settings,
    addresses: tuple[str, ...],
    bucket: str,
    only: tuple[str, ...],
    more: tuple[str, ...],
    name: str | None,
    replicas: int | None,
    withdraw: bool,
) -> None:
    """Mirror this desk's topics into a NATS bucket, for other desks to take.

    The login comes from the environment: NATS_USER and NATS_PASSWORD, NATS_TOKEN, or the file in
    NATS_CREDS or NATS_NKEY. NATS_CA, NATS_CERT and NATS_KEY name the files for TLS.
    """
    from aggregator.cli.logs import set_up_logs
    from aggregator.cli.signals import run_until_stopped
    from aggregator.sharing.records import DEFAULT_ONLY, check_name, modules_of
    from aggregator.sharing.servers import Servers
    from aggregator.sharing.sharer import HoldingsClient, Sharer

    if more and not only:
        raise click.UsageError("Put --only before the names of modules and topics.")
    only = tuple(each for given in only + more for each in given.split(",")) or DEFAULT_ONLY
    name = name or _default_name(settings.snapshots)
    try:
        servers = Servers(addresses)
        check_name(bucket, "--bucket")
        check_name(name, "--name")
        modules_of(only, Registry())
    except AggregatorError as error:
        raise click.UsageError(f"{error}.") from None

    async def share() -> None:
        async with HoldingsClient(settings.snapshots, timeout_s=ANSWER_S, **settings.keys) as desk:
            sharer = Sharer(desk, servers, bucket, name, only, replicas)
            if not withdraw:
                await sharer.run()
            elif keys := await sharer.withdraw():
                click.echo(f"Deleted {keys:,} keys of {name}.")
            else:
                raise AggregatorError(f"The bucket holds nothing of {name}. Check --name.")

    set_up_logs()
    try:
        run_until_stopped(share())
    except Rejected as error:
        raise AggregatorError(
            f"The aggregator refused to list its topics: {error} It must be as new as this"
            " command, have these modules, and let this key read."
        ) from None


def _default_name(snapshots: str) -> str:
    """The same after a restart, so that each run clears up after the last."""
    host = socket.gethostname()
    digest = hashlib.sha256(f"{host} {snapshots}".encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9]', '-', host)[:40]}-{digest}"
