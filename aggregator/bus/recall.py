"""Waits for what another thread answers, the journal's or the lookups', but not for long."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from aggregator.core.requests import Address, Answer, Responder
from aggregator.core.wire import Request
from aggregator.errors import AggregatorError, BadArgument, Unavailable

T = TypeVar("T")

ANSWER_S = 1.5  # short of a client's own limit, so that it hears the reason


def wait_for(answer: Future[T], request: Request) -> T:
    try:
        return answer.result(ANSWER_S)
    except TimeoutError:
        answer.cancel()
        raise Unavailable(_too_slow(request)) from None


async def recall(
    ask: Callable[[Request], Future[Any]], responder: Responder, address: Address, request: Request
) -> Callable[[], Answer]:
    """Gives a function, since the reply is to be made under the aggregator's lock."""
    try:
        async with asyncio.timeout(ANSWER_S):
            found = await asyncio.wrap_future(ask(request))
    except BadArgument as error:
        mistake = str(error)
        return lambda: responder.declined(address, request, "bad_request", mistake)
    except AggregatorError as error:
        reason = str(error)
        return lambda: responder.declined(address, request, "rejected", reason)
    except TimeoutError:
        return lambda: responder.fail(address, request.id, "timeout", _too_slow(request))
    return lambda: responder.recalled(address, request, found)


def _too_slow(request: Request) -> str:
    who = "lookup" if request.op == "lookup" else "journal"
    return f"The {who} did not answer within {ANSWER_S} s. Live snapshots do not depend on it."
