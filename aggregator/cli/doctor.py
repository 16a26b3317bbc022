import asyncio
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from aggregator.cli.chat import PORT
from aggregator.cli.settings import overridden, shared_options

if TYPE_CHECKING:
    from aggregator.desk.doctor.check import Check


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print the checks as one JSON object.")
@click.option("--port", help="The page's port, as given to `start`.", **PORT)
@shared_options
def command(as_json: bool, port: int, config: Path | None, **flags: Any) -> None:
    """Check your desk, and say what to mend. Exits 1 if a check fails.

    It changes nothing. Its output holds no secret, account name or amount.
    """
    import structlog

    from aggregator.desk.doctor.examine import examine

    # Log lines and warnings name folders, and would be pasted with the rest.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    logging.captureWarnings(True)
    logging.disable()
    checks: list[Check] = []

    def report(check: "Check") -> None:
        checks.append(check)
        if not as_json:
            verdict = check.verdict.upper() if check.verdict == "failed" else check.verdict
            click.echo(f"{verdict:<9}  {check.name}: {check.finding} {check.advice}".rstrip())

    asyncio.run(examine(config, lambda settings: overridden(settings, flags), port, report))
    has_failed = any(check.verdict == "failed" for check in checks)
    if as_json:
        click.echo(msgspec.json.encode({"ok": not has_failed, "checks": checks}).decode())
    if has_failed:
        raise click.exceptions.Exit(1)
