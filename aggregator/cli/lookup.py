import click

from aggregator.cli.output import with_output
from aggregator.cli.settings import with_settings
from aggregator.core.lookups import lookups_of
from aggregator.desk.settings import Settings
from aggregator.modules.registry import Registry


@click.command("lookup")
@click.argument("name", required=False)
@click.argument("pairs", metavar="[ARGUMENT=VALUE]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the lookup object, on one line.")
@with_output
@with_settings
def command(settings: Settings, name: str | None, pairs: tuple[str, ...], as_json: bool) -> None:
    """Ask for what a snapshot leaves out. Without NAME, list the lookups.

    For example: aggregator lookup bars symbol=ES start=09:30 end=09:45
    """
    if name is None:
        for lookup in lookups_of(Registry()).values():
            click.echo(f"{lookup.name}: {lookup.description}")
            for argument, description in lookup.arguments.items():
                click.echo(f"  {argument}: {description}")
        return
    arguments: dict[str, str] = {}
    for pair in pairs:
        argument, equals, value = pair.partition("=")
        if not equals:
            raise click.UsageError(
                f"Write {pair!r} as ARGUMENT=VALUE. A value with a space goes in quotes, as in"
                ' "start=Friday 15:58".'
            )
        if argument in arguments:
            raise click.UsageError(f"{argument} is given twice.")
        arguments[argument] = value
    with settings.client() as client:
        result = client.lookup(name, **arguments)
    click.echo(result.to_json().decode() + "\n" if as_json else result.markdown, nl=False)
