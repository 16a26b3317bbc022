import re
from bisect import bisect_right

import click
import msgspec

from aggregator import text
from aggregator.cli import chat_flags
from aggregator.errors import AggregatorError
from aggregator.figures import Figure, check_figures


@click.command("check")
@click.argument("answer", type=chat_flags.FILE)
@click.option(
    "--snapshot",
    required=True,
    type=chat_flags.FILE,
    help="What the model was told, from `aggregator snapshot --json`.",
)
@click.option(
    "--previous", type=chat_flags.FILE, help="The snapshot that its changes were told against."
)
@click.option("--question", default="", help="What the answer replies to.")
@chat_flags.language_option
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
def command(
    answer: str, snapshot: str, previous: str | None, question: str, language: str, as_json: bool
) -> None:
    """Check the figures of an answer against a snapshot."""
    if [answer, snapshot, previous].count("-") > 1:
        raise click.UsageError("Only one file can be standard input.")
    source, earlier = _as_saved(answer), chat_flags.read_snapshot(previous) if previous else None
    figures = check_figures(
        source, chat_flags.read_snapshot(snapshot), language or "en", earlier, question=question
    )
    if as_json:
        click.echo(msgspec.json.encode(figures).decode())
        return
    line_ends = [it.end() for it in re.finditer(r"\r\n?|\n", source)]
    for figure in figures:
        line = bisect_right(line_ends, figure.start) + 1
        written = text.plain(source[figure.start : figure.end].replace("*", ""))
        click.echo(f"{line:>4}  {written:<14}  {figure.verdict:<12}  {_reason(figure)}".rstrip())
    if not figures:
        click.echo("The answer has no figures.")


def _as_saved(file: str) -> str:
    """With its own line ends, so that offsets are the file's."""
    with click.open_file(file, "rb") as stream:
        saved: bytes = stream.read()
    try:
        return saved.decode()
    except UnicodeDecodeError:
        raise AggregatorError(f"{file} is not UTF-8 text. Save it as UTF-8.") from None


def _reason(figure: Figure) -> str:
    names = [
        text.plain(f"{it.label} ({it.about})" if it.about else it.label, 120)
        for it in ([figure.fact] if figure.fact else figure.terms)
    ]
    if figure.terms:
        reason = f"the {figure.operation} of {' and '.join(names)}"
    elif figure.fact:
        reason = f"{names[0]}: {text.plain(figure.value, 200)}"
    else:
        return "in the snapshot's text" if figure.verdict == "unlabelled" else ""
    if figure.direction and figure.verdict == "contradicted":
        reason += f" ({figure.direction})"
    if figure.condition != "fresh":
        reason += f"; {figure.condition}"
    if figure.is_simulated:
        reason += "; simulated"
    return f"{reason}; past" if figure.is_past else reason
