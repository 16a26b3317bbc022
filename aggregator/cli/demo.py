import click


@click.command("demo")
@click.option("--keep", is_flag=True, help="Keep the simulated desk running, until Ctrl-C.")
def command(keep: bool) -> None:
    """Show the whole system on simulated data, on ports of its own."""
    from aggregator.cli.logs import set_up_logs
    from aggregator.cli.signals import run_until_stopped

    set_up_logs("warning")
    run_until_stopped(_demo(keep))


async def _demo(keep: bool) -> None:
    import asyncio

    from aggregator.demo.tour import tour

    async with tour(click.echo) as aggregator:
        if keep:
            click.echo(
                f"Still running. Try: aggregator snapshot --snapshots {aggregator.snapshots}"
            )
            await asyncio.Future()
