"""The HTTP client of every feed. Its errors show a URL's host, and nothing else of it."""

import asyncio
import contextlib
import ipaddress
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.run.inputs import check_size

if TYPE_CHECKING:
    import httpx2

MAX_RETRY_AFTER_S = 86_400


def new_client(host: str) -> "httpx2.AsyncClient":
    import httpx2  # here, so that without the extra only this feed fails

    agent = {"User-Agent": f"snapshot-aggregator/{version('snapshot-aggregator')}"}
    direct = dict.fromkeys(("all://127.0.0.1", "all://localhost", "all://[::1]"))  # no proxy
    try:
        return httpx2.AsyncClient(headers=agent, timeout=None, mounts=direct)
    except (ImportError, ValueError, httpx2.InvalidURL):
        problem = (
            "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. For a SOCKS proxy,"
            " install the package socksio too: with pip, uv's --with or pipx inject."
        )
        raise SourceError(Fault.UNREACHABLE, problem, source=host) from None


@contextlib.asynccontextmanager
async def exchange(host: str, timeout_s: float) -> AsyncIterator[None]:
    """One deadline for all of it: the client's own starts again with every byte that arrives."""
    import httpx2

    try:
        async with asyncio.timeout(timeout_s):
            yield
        return
    except (TimeoutError, httpx2.TimeoutException):
        fault, problem = Fault.TIMEOUT, f"no whole answer within {timeout_s:g} s"
    except httpx2.ConnectError as error:
        fault, problem = Fault.UNREACHABLE, f"cannot connect ({error})"
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, UnicodeError):
        fault, problem = Fault.UNREACHABLE, "it is not a valid URL, or redirects to none"
    except httpx2.HTTPError as error:  # its text may quote a header
        fault, kind = Fault.BROKEN_REPLY, type(error).__name__
        problem = f"the answer was broken or cut short ({kind})"
    raise SourceError(fault, f"{problem}.", source=host)


async def body_of(response: "httpx2.Response", host: str, limit: int | None = None) -> bytes:
    """The client unpacks a mebibyte at a time, so a small reply cannot fill the memory."""
    check_size(host, int(response.headers.get("Content-Length", 0)), limit)
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        check_size(host, len(body), limit)
    return bytes(body)


def keeps_secrets(url: str, scheme: str) -> bool:
    """Whether it is encrypted, or goes to this machine. `scheme` is the plain one."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or parts.port == 0 or parts.scheme not in (scheme, f"{scheme}s"):
            return False
    except ValueError:
        return False
    return parts.scheme != scheme or is_loopback(url)


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def refusal(response: "httpx2.Response", host: str) -> SourceError:
    header, now = response.headers.get("Retry-After", "").strip(), datetime.now(UTC)
    wait_s = float(header) if header.isdecimal() else ((date(header) or now) - now).total_seconds()
    return SourceError(
        Fault.STATUS,
        f"the server answered with status {response.status_code}.",
        source=host,
        status=response.status_code,
        retry_after_s=min(wait_s, MAX_RETRY_AFTER_S),
    )


def date(header: str | None) -> datetime | None:
    try:
        at = parsedate_to_datetime(header or "")
    except (ValueError, OverflowError):
        return None
    return at.replace(tzinfo=at.tzinfo or UTC)
