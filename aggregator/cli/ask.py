import math
import shlex
from pathlib import Path
from typing import Any

import click

from aggregator.chat.settings import ENGINES, MAX_TIMEOUT_S, ChatSettings, load_settings
from aggregator.cli import chat_flags
from aggregator.cli.output import with_output
from aggregator.cli.settings import with_settings
from aggregator.data_folder import data_folder
from aggregator.desk.settings import Settings


@click.command("ask")
@click.argument("question", required=False)
@click.option("--thread", metavar="NAME", help="Continue this thread, or start it.")
@click.option("--retry", is_flag=True, help="Ask the thread's last question again.")
@click.option(
    "--at", metavar="TIME", help="Ask about a past moment, such as 10:32, from the journal."
)
@click.option("--image", "images", type=chat_flags.FILE, multiple=True, help="Attach a screenshot.")
@click.option(
    "--engine",
    type=click.Choice(list(ENGINES)),
    help="Default: the chat page's choice, or else the one whose key is set.",
)
@click.option("--model", metavar="NAME", help="Default: the engine's.")
@click.option("--base-url", metavar="URL", help="The engine's address, if not its usual one.")
@click.option(
    "--context-window",
    metavar="TOKENS",
    type=chat_flags.TOKENS,
    help="Default: 8192 if local, or 16384 if it also reasons or has tools.",
)
@click.option("--reply-tokens", metavar="TOKENS", type=chat_flags.TOKENS, help="The longest reply.")
@click.option(
    "--timeout",
    metavar="SECONDS",
    type=click.FloatRange(0, MAX_TIMEOUT_S, min_open=True),
    help="Give up on an engine that is silent for this long. Default: by what it is doing.",
)
@chat_flags.no_tools_option
@chat_flags.layout_option
@chat_flags.language_option
@chat_flags.scripting_option
@chat_flags.texts_option
@chat_flags.data_dir_option
@with_output
@with_settings
def command(
    settings: Settings,
    question: str | None,
    thread: str | None,
    retry: bool,
    at: str | None,
    images: tuple[str, ...],
    timeout: float | None,
    scripting: str | None,
    texts: Path | None,
    data_dir: Path | None,
    **flags: Any,
) -> None:
    """Ask about the market now, and stream the answer. A QUESTION of - is read from stdin."""
    from aggregator.bus.async_client import AsyncSnapshotClient
    from aggregator.bus.client import moment_at
    from aggregator.chat import questions
    from aggregator.chat.assistant import Assistant
    from aggregator.chat.terminal import answer_aloud, conclude, patiently
    from aggregator.chat.threads import Threads, new_name
    from aggregator.cli.signals import run_until_stopped
    from aggregator.prompt import Texts

    if not (thread and question is None and not images if retry else question is not None):
        raise click.UsageError("Give a QUESTION, or else --retry with --thread.")
    if timeout is not None and math.isnan(timeout):  # which every range lets through
        raise click.UsageError("--timeout is a number of seconds.")
    folder = data_folder(data_dir)
    given = ChatSettings(timeout_s=timeout, **{name: it for name, it in flags.items() if it})
    options = load_settings(folder, given.engine).overridden(given)
    about = None
    if at is not None:
        with settings.client() as client:
            about = moment_at(at, client.status())
            client.snapshot(at=about)  # a moment that cannot be had leaves no question behind
    content = None
    if question is not None:
        files = ((_head(file, questions.MAX_IMAGE_BYTES + 1), file) for file in images)
        shots = questions.screenshots(files)
        text = chat_flags.read_text("-") if question == "-" else question
        content = questions.question(text, shots)
    assistant = Assistant(
        patiently(lambda: Threads(folder)),
        AsyncSnapshotClient(settings.snapshots, **settings.keys),
        Texts.load(texts),
        chat_flags.read_registry(scripting),
    )
    name = new_name() if thread is None else thread
    exchange = patiently(lambda: assistant.threads.add(name, content, about=about, claim=True))
    try:
        run_until_stopped(answer_aloud(assistant, exchange, options))
    finally:
        assistant.client.close()
    # Without its flags, the next question could go to another engine than this one did.
    same = {**flags, "timeout": timeout, "scripting": scripting, "texts": texts}
    same |= {"data_dir": data_dir, "thread": name}
    conclude(exchange, " ".join(_typed(flag, value) for flag, value in same.items() if value))


def _typed(flag: str, value: object) -> str:
    name = f"--{flag.replace('_', '-')}"
    return name if value is True else shlex.join((name, str(value)))


def _head(file: str, size: int) -> bytes:
    with click.open_file(file, "rb") as stream:
        data: bytes = stream.read(size)
    return data
