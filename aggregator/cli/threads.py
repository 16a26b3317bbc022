from pathlib import Path

import click
import msgspec

from aggregator.chat.named_lookups import all_drawn
from aggregator.chat.threads import Exchange, Threads, exported
from aggregator.cli import chat_flags
from aggregator.cli.output import with_output
from aggregator.data_folder import data_folder
from aggregator.errors import AggregatorError


@click.command("threads")
@click.argument("action", type=click.Choice(["list", "export", "delete"]), default="list")
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="List as JSON. An export always is.")
@chat_flags.data_dir_option
@with_output
def command(action: str, name: str | None, as_json: bool, data_dir: Path | None) -> None:
    """List stored threads, or export or delete the one called NAME."""
    if (action == "list") != (name is None):
        raise click.UsageError("`export` and `delete` take a thread's NAME, and `list` does not.")
    threads = Threads(data_folder(data_dir))
    if name is None:
        click.echo(_json(threads.summaries()) if as_json else _table(threads))
    elif action == "export" and threads.page(name, 1):
        turns = (turn for exchange in threads.each(name) for turn in _turns(exchange))
        for index, turn in enumerate(turns):  # one at a time: screenshots can add up to gigabytes
            click.echo(("," if index else "[") + _json([turn])[1:-2], nl=False)
        click.echo("\n]")
    elif not (action == "delete" and threads.delete(name)):
        raise AggregatorError(
            f"There is no thread named {name!r}. `aggregator threads` lists them."
        )


def _turns(exchange: Exchange) -> list[dict[str, object]]:
    question, answer = exported(exchange)
    drawings = all_drawn(exchange.reply)
    return [question, answer | {"drawings": drawings} if drawings else answer]


def _json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def _table(threads: Threads) -> str:
    rows = [("NAME", "QUESTIONS", "LAST ASKED (UTC)", "FIRST QUESTION")]
    for thread in threads.summaries():
        asked = thread.updated_at[:16].replace("T", " ")
        title = "".join(filter(str.isprintable, thread.title))
        rows.append((thread.name, str(thread.questions), asked, title))
    width = max(len(row[0]) for row in rows)
    return "\n".join(
        f"{name:{width}}  {count:>9}  {at}  {title}" for name, count, at, title in rows
    )
