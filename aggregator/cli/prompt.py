from pathlib import Path

import click
import msgspec

from aggregator.cli import chat_flags
from aggregator.cli.output import with_output
from aggregator.cli.settings import with_settings
from aggregator.core.lookups import lookups_of
from aggregator.core.snapshot import Snapshot
from aggregator.desk.settings import Settings
from aggregator.errors import Rejected, Unavailable
from aggregator.modules.registry import Registry
from aggregator.prompt import Estimate, Texts, Turn, build_prompt
from aggregator.prompt.messages import Layout


@click.command("prompt")
@click.argument("thread", metavar="THREAD.json", type=chat_flags.FILE)
@chat_flags.language_option
@click.option(
    "--context-window",
    metavar="TOKENS",
    type=chat_flags.TOKENS,
    help="Trim the thread to fit this.",
)
@click.option(
    "--reply-tokens",
    metavar="TOKENS",
    type=click.IntRange(0),
    default=1024,
    show_default=True,
    help="Room to leave for the reply.",
)
@click.option(
    "--estimate",
    type=click.Choice(["flat", "cautious"]),
    default="flat",
    show_default=True,
    help="How tokens are counted. Use cautious for a small window.",
)
@click.option(
    "--snapshot",
    "saved",
    type=chat_flags.FILE,
    help="Use this one, from `aggregator snapshot --json`.",
)
@click.option(
    "--previous",
    type=chat_flags.FILE,
    help="Add what has changed since this snapshot, which the last answer was given.",
)
@click.option(
    "--tools", is_flag=True, help="Add the lookups, as `ask` does for a model that takes tools."
)
@chat_flags.layout_option
@chat_flags.scripting_option
@chat_flags.texts_option
@with_output
@with_settings
def command(
    settings: Settings,
    thread: str,
    language: str,
    context_window: int | None,
    reply_tokens: int,
    estimate: Estimate,
    saved: str | None,
    previous: str | None,
    tools: bool,
    layout: Layout | None,
    scripting: str | None,
    texts: Path | None,
) -> None:
    """Print what would be sent for a thread, as JSON."""
    prompt = build_prompt(
        chat_flags.read_json(thread, list[Turn], 'a JSON list of {"role", "content"}'),
        chat_flags.read_snapshot(saved) if saved else _live(settings),
        language=language or "en",
        context_window=context_window,
        reply_tokens=reply_tokens,
        estimate=estimate,
        scripting=chat_flags.read_registry(scripting),
        texts=Texts.load(texts),
        previous=chat_flags.read_snapshot(previous) if previous else None,
        layout=layout or "system",
        lookups=lookups_of(Registry()).values() if tools else (),
    )
    click.echo(msgspec.json.format(msgspec.json.encode(prompt)).decode())


def _live(settings: Settings) -> Snapshot | None:
    with settings.client() as client:
        try:
            return client.snapshot()
        except (Unavailable, Rejected) as error:
            click.echo(f"Warning: the model is told that there is no live data. {error}", err=True)
            return None
