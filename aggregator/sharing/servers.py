"""A connection to NATS: its addresses, its credentials, and its failures in our words."""

import asyncio
import contextlib
import logging
import os
import re
import ssl
from collections.abc import AsyncIterator, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nats import errors
from nats.aio.client import Client, RawCredentials
from nats.js import JetStreamContext
from nats.js.errors import APIError, BucketNotFoundError, NotFoundError

from aggregator import key_store
from aggregator.errors import AggregatorError
from aggregator.feeds.run.errors import Fault, SourceError
from aggregator.feeds.sources.http import is_loopback

NAME = "nats"
ANSWER_S = 3.0
SECRETS = ("NATS_USER", "NATS_PASSWORD", "NATS_TOKEN")
_JWT, _SEED = r"eyJ[\w-]+\.[\w-]+\.[\w-]+", r"\bSU[A-Z2-7]{56}\b"
_CREDS = (
    "-----BEGIN NATS USER JWT-----\n{}\n------END NATS USER JWT------\n"
    "-----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n"
)

# asyncio writes this harmless line, which is not JSON, whenever a connection that took up TLS ends.
logging.getLogger("asyncio").addFilter(lambda line: "from eof_received()" not in str(line.msg))

failure = partial(SourceError, source=NAME)


async def pause(seconds: float) -> None:
    """Also ends a task whose cancellation the library swallowed, as Python 3.11's wait_for can."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError
    await asyncio.sleep(seconds)


class Servers:
    """Credentials go by the names of the variables that NATS' own tool reads."""

    def __init__(self, addresses: Iterable[str]) -> None:
        self.urls = [_checked(url.strip()) for each in addresses for url in each.split(",")]
        if not self.urls:
            raise AggregatorError("NATS needs an address")
        self.keys_used: dict[str, str] = {}
        self._store_problem = ""  # which matters only if the server wants a login

    def secret_address(self) -> str:
        """All of them, since any may be sent the login."""
        return ",".join(sorted({key_store.origin(url) for url in self.urls}))

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[JetStreamContext]:
        """It never reconnects: what was queued for a lost connection must not arrive as news."""
        client, options = Client(), await asyncio.to_thread(self.login)
        reported: list[str] = []

        async def note(error: Exception) -> None:
            reported[:] = [*reported[-8:], str(error).lower()]

        try:
            await client.connect(
                self.urls, error_cb=note, name="snapshot-aggregator", allow_reconnect=False,
                max_reconnect_attempts=1, reconnect_time_wait=0, connect_timeout=2, **options,
            )  # fmt: skip
            yield client.jetstream(timeout=ANSWER_S)
        except* (errors.Error, OSError) as group:
            error = _explained(group.exceptions[0], reported)
            if error.fault is Fault.LOGIN_REFUSED and self._store_problem:
                error = failure(Fault.NEEDS_SETTING, self._store_problem)
            raise error from None
        finally:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), 1)

    def login(self) -> dict[str, Any]:
        self._store_problem = ""
        user, password, token = map(self._secret, SECRETS)
        login: dict[str, Any] = {"user": user, "password": password, "token": token}
        if creds := _file("NATS_CREDS"):
            jwt, seed = (_found(part, "NATS_CREDS", creds) for part in (_JWT, _SEED))
            login["user_credentials"] = RawCredentials(_CREDS.format(jwt, seed))
        elif nkey := _file("NATS_NKEY"):
            login["nkeys_seed_str"] = _found(_SEED, "NATS_NKEY", nkey)
        authority, certificate, key = map(_file, ("NATS_CA", "NATS_CERT", "NATS_KEY"))
        if authority or certificate or any(url.startswith("tls:") for url in self.urls):
            try:
                login["tls"] = context = ssl.create_default_context(cafile=authority)
                if certificate:
                    context.load_cert_chain(certificate, key, password="")
            except OSError:
                problem = "NATS_CA, NATS_CERT and NATS_KEY must be PEM files, with no password."
                raise failure(Fault.NEEDS_SETTING, problem) from None
        elif (login["password"] or login["token"]) and not all(map(is_loopback, self.urls)):
            problem = "a password or token leaves this machine only over TLS. Use tls://."
            raise failure(Fault.NEEDS_SETTING, problem, setting="address")
        return login

    def _secret(self, variable: str) -> str | None:
        """A login in the environment is whole: nothing stored is mixed into it."""
        if any(map(_variable, ("NATS_PASSWORD", "NATS_TOKEN", "NATS_CREDS", "NATS_NKEY"))):
            return _variable(variable)
        try:
            key = key_store.key_for(variable, self.secret_address())
        except key_store.StoreError as error:
            key, self._store_problem = "", str(error)
        self.keys_used[variable] = key
        return key or None


def _checked(url: str) -> str:
    """No message quotes the address, in case it holds a secret."""
    if "@" in url:
        raise AggregatorError(
            "A NATS address cannot hold a login. Secrets go in the environment, as NATS_USER and"
            " NATS_PASSWORD, or NATS_TOKEN"
        )
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        if parts.scheme in ("nats", "tls") and parts.hostname and parts.port != 0:
            address = f"{parts.scheme}://{parts.netloc.removesuffix(':')}"
            return f"{address}:4222" if parts.port is None else address
    raise AggregatorError("A NATS address is nats://HOST:PORT or tls://HOST:PORT")


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _file(variable: str) -> str | None:
    if (name := _variable(variable)) is None:
        return None
    path = os.path.expanduser(name)  # noqa: PTH111, since Path's raises for an unknown user
    if not (os.access(path, os.R_OK) and Path(path).is_file()):
        problem = f"{variable} must name a file that can be read."
        raise failure(Fault.NEEDS_SETTING, problem, setting=variable)
    return path


def _found(pattern: str, variable: str, path: str) -> str:
    """The library's own reader fails on a file with Windows' line ends."""
    if match := re.search(pattern, Path(path).read_text("utf-8-sig", errors="replace")):
        return match[0]
    problem = f"the file in {variable} does not hold a user's credentials."
    raise failure(Fault.NEEDS_SETTING, problem, setting=variable)


def _explained(error: BaseException, reported: list[str]) -> SourceError:
    """The server tells refusals apart only in its text, none of which is passed on."""
    said = " ".join([*reported, str(error).lower()])
    if "authorization violation" in said:
        problem = (
            "the login was refused. Check NATS_USER and NATS_PASSWORD, or the like, on the set-up"
            " page or in the environment."
        )
        return failure(Fault.LOGIN_REFUSED, problem)
    if "permissions violation" in said:
        problem = "this user may not do that with the bucket. See deploy/nats/room.conf."
        return failure(Fault.FORBIDDEN, problem)
    match error:
        case BucketNotFoundError() | NotFoundError():
            return failure(Fault.NOT_SHARED, "the bucket does not exist yet.")
        case APIError(err_code=10005):
            problem = "too few servers are up to make the bucket. Start all, or give --replicas."
            return failure(Fault.STATUS, problem)
        case APIError(err_code=int(code)):
            problem = f"JetStream answered with error {code}: {{}}"
            return failure(Fault.STATUS, problem, found=error.description or "", status=code)
        case APIError():
            return failure(Fault.STATUS, "JetStream does not answer. Is it enabled, with a quorum?")
        case ssl.SSLError() | errors.SecureConnWantedError():
            problem = "TLS failed. Check that the server has it, its name, NATS_CA and NATS_CERT."
            return failure(Fault.INSECURE, problem)
        case errors.NoServersError():
            return failure(Fault.UNREACHABLE, "no server can be reached.")
        case TimeoutError():
            return failure(Fault.TIMEOUT, "the server did not answer in time.")
    return failure(Fault.DISCONNECTED, "the connection, or the bucket, was lost.")
