import functools
import sys
import time
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from aggregator.bus.publisher import send_checked
from aggregator.cli.options import Command
from aggregator.cli.settings import with_settings
from aggregator.cli.signals import until_stopped
from aggregator.core.outgoing import Outgoing
from aggregator.core.updates import explain
from aggregator.core.wire import Receipt, Status
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError
from aggregator.feeds.run.inputs import BadOption, flag, named_price
from aggregator.feeds.run.settings import STDIN, Feed
from aggregator.modules.registry import Registry

if TYPE_CHECKING:
    from aggregator.feeds.run.outlets import Send

CONFIRM_S = 3.0


def _choice(*words: str) -> dict[str, Any]:
    return {"type": click.Choice(words, case_sensitive=False)}


def _feed_options(command: Command) -> Command:
    number, count, many = {"type": float}, {"type": int}, {"multiple": True}
    options: list[tuple[str, dict[str, Any], str]] = [
        ("--key", {}, "Publish on MODULE/KEY, beside other sources."),
        ("--stale-after", number, "Seconds after which its data is STALE."),
        ("--symbol", {}, "Names a file's instrument, or keeps one of several."),
        ("--source-tz", {"metavar": "ZONE"}, "The zone of times that state none."),
        ("--date-order", _choice("mdy", "dmy"), "How to read 01/02/2026."),
        ("--decimal", _choice("point", "comma"), "How to read 1,234."),
        ("--spot", number, "gex: the underlying's price."),
        ("--future", {"metavar": "ES=PRICE"}, "gex: a future's price at the same moment as spot."),
        ("--carry", number, "gex: rate minus yield, as a fraction."),
        ("--max-days", count, "gex: only expiries within so many days."),
        ("--last", count, "flow: how many trades. Default: 500"),
        ("--session", _choice("eth", "rth"), "chart: the session's hours. Default: eth"),
        ("--indicator indicators", many, "chart: a column to show. Repeatable."),
        ("--timeframe", {"metavar": "5m"}, "chart: the bars to make of trades. Default: 1m"),
        ("--account", {}, "account: names a file's account, or keeps one of several."),
        ("--balance", number, "account: the opening balance on --balance-date."),
        ("--balance-date", {"metavar": "YYYY-MM-DD"}, "account: the trading day of --balance."),
        ("--daily-loss-limit", number, "account: the most that each may lose in a day."),
        ("--drawdown-floor", number, "account: the balance at which each fails."),
        ("--drawdown-floor-date", {"metavar": "YYYY-MM-DD"}, "account: its day. Default: today"),
        ("--point-value points", many | {"metavar": "ES=50"}, "account: repeatable."),
        ("--currency", many, "calendar: the currencies to keep, as in USD,EUR."),
        ("--min-impact", _choice("low", "medium", "high"), "calendar: the least impact to keep."),
        ("--interval interval_s", number, "URL: seconds between polls. Default: 300"),
        ("--timeout timeout_s", number, "URL: seconds for one poll. Default: 30"),
        ("--header headers", many | {"metavar": "'NAME: VALUE'"}, "URL: repeatable."),
    ]
    for names, more, help in reversed(options):
        command = click.option(*names.split(), help=help, **more)(command)
    return command


@click.command("publish")
@click.argument("module", metavar="MODULE", required=False)
@click.argument("sources", metavar="SOURCE...", nargs=-1)
@click.option("--follow", is_flag=True, help="Publish again whenever the source changes.")
@click.option("--dry-run", is_flag=True, help="Print a JSON line a topic, and publish nothing.")
@click.option("--tables", is_flag=True, help="With --dry-run, print the lookups' tables too.")
@_feed_options
@with_settings
def command(
    settings: Settings,
    module: str | None,
    sources: tuple[str, ...],
    follow: bool,
    dry_run: bool,
    tables: bool,
    **flags: Any,
) -> None:
    """Publish files, URLs or - (one JSON state a line).

    MODULE is chart, gex, flow, account, news, calendar, panel, or one that is installed. The format
    is recognised from the content. A pattern in quotes means the newest file that matches. With
    only --config, it follows every feed of that file.
    """
    from aggregator.cli.logs import set_up_logs

    given = {name: value for name, value in flags.items() if value not in (None, ())}
    if module and sources:
        settings = msgspec.structs.replace(settings, feed=(_feed(module, sources, given),))
    elif module or given or not settings.feed:
        raise click.UsageError("Give MODULE and SOURCE, or --config with a file that has feeds.")
    else:
        follow = follow or not dry_run
    if STDIN in sources and len(sources) > 1:
        raise click.UsageError("- cannot be combined with other sources.")
    if tables and not dry_run:
        raise click.UsageError("--tables goes with --dry-run. Tables are always published.")
    set_up_logs()
    show = functools.partial(_print, modules=Registry() if tables else Registry().sections)
    if STDIN in sources or not follow:
        run = _lines if STDIN in sources else _once
        if problem := run(settings, show) if dry_run else _confirmed(settings, run):
            raise AggregatorError(problem)
    elif dry_run:
        _follow(settings, show, remember=False)
    else:
        follow_on_bus(settings, None if module else click.get_current_context().params["config"])


def follow_on_bus(settings: Settings, file: Path | None = None) -> None:
    """With the settings' file, it clears the states of feeds that have been taken out of it."""
    send, left = _join_bus(settings, file)
    _follow(settings, send, remember=True, left=left)


def follow_changes(bus: Settings, file: Path, changes: Iterable[Settings]) -> None:
    """Runs the feeds of each of `changes` in turn."""
    from aggregator.feeds.run.runner import following

    modules, (send, left) = Registry(), _join_bus(bus, file)
    # All that an earlier process left is cleared, since it may rest on other settings.
    with until_stopped(), following([], modules, send, leftovers=left) as feeds:
        for settings in changes:
            feeds.apply(settings.connectors(modules), settings.accounts)


def _join_bus(settings: Settings, file: Path | None) -> tuple["Send", list[Outgoing]]:
    from aggregator.feeds.run.checkpoints import leftovers

    def status() -> Status:
        with settings.client() as client:
            return client.status()

    # Left open until the process ends, so that what nobody follows any more shows as silent.
    bus = settings.publisher()
    left = leftovers(f"{file.resolve()} {settings.updates}", bus.source, status) if file else []
    return functools.partial(send_checked, bus), left


def _feed(module: str, sources: tuple[str, ...], given: dict[str, Any]) -> Feed:
    headers = [header.partition(":") for header in given.pop("headers", ())]
    if not all(colon for _, colon, _ in headers):
        raise click.UsageError("Write a header as 'Name: value'.")
    try:
        # Their flags have other names, since `with_settings` takes those that name a setting.
        given["stale_after_s"] = given.pop("stale_after", None)
        given["point_values"] = dict(map(named_price, given.pop("points", ())))
        given["headers"] = {name: value for name, _, value in headers}
        feed = msgspec.convert({"module": module, "source": sources, **given}, Feed)
        feed.check(Registry())
    except BadOption as error:
        raise click.UsageError(f"{error}.") from None
    except msgspec.ValidationError as error:
        if isinstance(error.__cause__, BadOption):
            raise click.UsageError(f"{error.__cause__}.") from None
        refusal = explain(error, Feed)
        raise click.UsageError(f"{flag(refusal.field)}: {refusal.problem}.") from None
    return feed


def _confirmed(settings: Settings, run: Callable[[Settings, "Send"], str | None]) -> str | None:
    sent: dict[str, tuple[Receipt, Outgoing]] = {}
    with settings.publisher() as bus:

        def send(message: Outgoing) -> None:
            sent[message.topic] = send_checked(bus, message), message

        problem = run(settings, send)
        if sent:
            with settings.client(CONFIRM_S) as client:
                client.confirm(receipt for receipt, _ in sent.values())
    sections = Registry().sections
    for topic, (_, message) in sent.items():
        if topic.partition("/")[0] not in sections:
            continue
        if message.encoded and message.as_of:
            click.echo(f"Published {topic}, as of {message.as_of.isoformat(' ', 'seconds')}.")
        else:
            click.echo(f"Cleared {topic}.")
    return problem


def _print(message: Outgoing, modules: Container[str]) -> None:
    module = message.topic.partition("/")[0]
    if module in modules and message.problem is None:  # the log has the problems
        as_of = message.as_of or datetime.now(UTC)
        line = {"topic": message.topic, "as_of": as_of, "state": message.encoded}
        more = {"stale_after_s": message.stale_after_s} if message.stale_after_s else {}
        click.echo(msgspec.json.encode(line | more))


def _once(settings: Settings, send: "Send") -> None:
    from aggregator.feeds.run.runner import read_once

    modules = Registry()
    for message in read_once(settings.connectors(modules), modules, settings.accounts):
        send(message)


def _lines(settings: Settings, send: "Send") -> str | None:
    from aggregator.feeds.sources.stdin import send_lines

    with until_stopped():
        return send_lines(settings.feeds[0], Registry(), sys.stdin.buffer, send, settings.accounts)
    return None


def _follow(
    settings: Settings, send: "Send", *, remember: bool, left: Sequence[Outgoing] = ()
) -> None:
    from aggregator.feeds.run.runner import following

    modules = Registry()
    with (
        until_stopped(),
        following(
            settings.connectors(modules),
            modules,
            send,
            remember=remember,
            accounts=settings.accounts,
            leftovers=left,
        ),
    ):
        while True:
            time.sleep(1)  # unlike waiting on a lock, this hears Ctrl-C on Windows
