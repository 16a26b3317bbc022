"""An exchange as the page shows it."""

from datetime import UTC, datetime

from aggregator.chat.threads import Call, Exchange
from aggregator.chat.web.answers import answer_tree
from aggregator.chat.web.marks import Snapshots
from aggregator.chat.web.requests import failure_view
from aggregator.prompt.turns import text_of

View = dict[str, object]


def question_view(exchange: Exchange) -> View:
    question = {"text": text_of(exchange.question), "screenshots": exchange.screenshots}
    return {"question": question, "asked_at": exchange.asked_at}


def reply_view(exchange: Exchange, snapshots: Snapshots, streaming: bool, elsewhere: bool) -> View:
    """`elsewhere`: another process is writing it, so this one cannot stop it."""
    reply = exchange.reply
    failure = failure_view(reply.failure) if reply.failure else None
    return {
        "id": exchange.id,
        "status": "streaming" if streaming else reply.status,
        "elsewhere": elsewhere,
        "answer": answer_tree(
            reply.text,
            None if streaming else reply.context,
            snapshots,
            reply.lookups,
            text_of(exchange.question),
        ),
        "error": failure["error"] if failure else reply.error,
        "failure": failure,
        "not_sent": reply.not_sent,
        "reached_engine": reply.counted or bool(reply.context),
        "not_saved": exchange.unsaved and failure_view(exchange.unsaved),
        "waiting": reply.waiting if streaming else None,
        "now": datetime.now(UTC),
        "context": reply.context,
        "usage": reply.usage,
        "lookups": [_call_view(call) for call in reply.lookups],
    }


def _call_view(call: Call) -> View:
    return {
        "name": call.name,
        "arguments": call.arguments,
        "markdown": call.result.markdown if call.result else None,
        "error": call.error,
    }
