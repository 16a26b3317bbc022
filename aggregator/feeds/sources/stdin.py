"""States from a stream, one JSON value a line. They get the topics that they would in a file."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import BinaryIO

from aggregator.core.limits import MAX_MESSAGE_BYTES
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import Document, Reading
from aggregator.feeds.run.limits import Limits
from aggregator.feeds.run.naming import FeedInfo
from aggregator.feeds.run.outlets import Outlets, Send
from aggregator.feeds.run.settings import STDIN, Feed
from aggregator.feeds.sources.reader import refuse_export_settings
from aggregator.feeds.sources.states import read_state
from aggregator.modules.registry import Registry


def send_lines(
    feed: Feed,
    modules: Registry,
    stream: BinaryIO,
    send: Send,
    accounts: Mapping[str, Limits] | None = None,
) -> str | None:
    """Sends each state as it arrives. A bad line stops nothing, but is told of in the result."""
    module, held = modules[feed.module], dict[str | None, Reading]()
    info = FeedInfo(
        modules=(module.name,), name=STDIN, label="input", identity=STDIN, key=feed.key,
        stale_after_s=feed.stale_after_s, limits=feed.limits(),
    )  # fmt: skip
    (outlet,) = Outlets([info], modules, send, accounts).each
    first_problem, number, good, bad = "", 0, 0, 0
    while line := stream.readline(MAX_MESSAGE_BYTES + 1):
        number += 1
        document = Document(line, datetime.now(UTC), f"line {number}")
        try:
            if len(line) > MAX_MESSAGE_BYTES:
                while line and not line.endswith(b"\n"):
                    line = stream.readline(MAX_MESSAGE_BYTES)
                raise document.error("it is over the limit of 1 MiB.", Fault.TOO_LARGE)
            if not line.strip():
                continue
            refuse_export_settings(feed, module, document)
            reading = read_state(module, document, feed.symbol)
            outlet.publish(module.name, list((held | {reading.key: reading}).values()))
        except SourceError as error:
            problem = error.message(is_private=module.feed.is_private)
            outlet.log("warning", "line.refused", module.name, problem=problem)
            if held:  # which state it was to replace is not known
                outlet.fail(SourceError(error.fault, "was refused.", line=number))
            first_problem, bad = first_problem or str(error), bad + 1
            continue
        good += 1
        held[reading.key] = reading
        if reading.state is None:
            del held[reading.key]
    outlet.close()
    if bad:
        return f"{bad:,} of {good + bad:,} lines were refused. The first was {first_problem}"
    return None if good else "Standard input held no state. Write one JSON state a line."
