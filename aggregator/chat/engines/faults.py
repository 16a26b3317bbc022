"""What a failed request to an engine means."""

import contextlib
import email.utils
import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2

from aggregator.chat.engines.base import Engine
from aggregator.chat.failures import ChatError, Field

_SAID_LENGTH = 300

# Engines share no codes, so their own words have to be read. The first match wins.
_CAUSES = {
    "quota": r"insufficient_quota|billing_error|credit balance",
    "rate_limit": r"rate.limit",
    "loading": r"loading model",
    "overloaded": r"overloaded|server busy",
    "filtered": r"content.(filter|policy|management)",
    "too_large": r"request_too_large|many.images?|images? (exceeds|dimensions)",
    "too_long": r"(prompt|input|messages?) (is |are )?too long|context.(length|size|window)",
}
# These come from a server on the way, whose words say nothing of the question.
_TIMEOUTS = (408, 504, 522, 524)
_BY_STATUS = {
    402: "quota",
    404: "unknown_model",
    413: "too_large",
    429: "rate_limit",
    503: "overloaded",
    529: "overloaded",
}


class StreamError(Exception):
    """An error that an engine reported within a reply, where no SDK reads it."""

    def __init__(self, body: object) -> None:
        self.body = body


@contextlib.contextmanager
def reading_replies(engine: Engine) -> Iterator[None]:
    """Around code that only asks a server about itself, which may not be what it was said to be."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValueError):
        raise _not_an_engine(engine) from None


def explain(error: Exception, engine: Engine) -> ChatError | None:
    """None unless the engine or the way to it is at fault. Both SDKs name their errors alike."""
    title, names = engine.kind.title, {kind.__name__ for kind in type(error).__mro__}
    if isinstance(error, json.JSONDecodeError) or "APIResponseValidationError" in names:
        return _not_an_engine(engine)
    if "APIConnectionError" in names or isinstance(error, httpx2.RequestError):
        if isinstance(error.__cause__ or error, httpx2.ConnectError | httpx2.ProxyError):
            return ChatError("unreachable", engine=title, address=engine.address())
        return ChatError("broke_off", engine=title, said="the connection was lost")
    if not ("APIError" in names or isinstance(error, StreamError)):
        return None
    status, body = getattr(error, "status_code", 200), getattr(error, "body", None) or error
    if status == 401:  # its own words may quote part of the key
        kind = "stored_key_refused" if engine.is_key_stored else "key_refused"
        return ChatError(kind, engine=title, variable=engine.kind.key_variable)
    said = _message(body)
    said = (said.replace(engine.key, "[key]") if len(engine.key) > 7 else said)[:_SAID_LENGTH]
    fields: dict[str, Field] = {"engine": title, "said": said}
    if response := getattr(error, "response", None):
        fields["retry_after_s"] = _retry_after(response.headers)
    if status in _TIMEOUTS:
        return ChatError("gateway_timeout", **fields)
    causes = (kind for kind, words in _CAUSES.items() if re.search(words, str(body), re.IGNORECASE))
    other = "refused" if 400 <= status < 500 else "engine_failed"
    return ChatError(next(causes, _BY_STATUS.get(status, other)), **fields)


def _not_an_engine(engine: Engine) -> ChatError:
    return ChatError("not_an_engine", engine=engine.kind.title, address=engine.address())


def _message(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message")):
        body = inner
    return "".join(filter(str.isprintable, " ".join(str(body).split()))).rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit) < math.inf:
                return seconds
    date = email.utils.parsedate_tz(headers.get("retry-after"))
    return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
