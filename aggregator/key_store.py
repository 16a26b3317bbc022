"""Keys for vendors and models: a variable's, or else the one that the system's store holds.

A stored key is filed under the address that it was entered for, so no other address can find it.
Whatever asks the store can take `WAIT_S`, so an event loop calls it in a thread.
"""

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Literal, TypeVar
from urllib.parse import urlsplit

from aggregator.errors import AggregatorError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

MAX_LENGTH = 1280  # Windows' Credential Manager holds 2,560 bytes, and keyring writes UTF-16
WAIT_S = 5.0  # a locked store waits for its password for ever

Place = Literal["variable", "store", "locked"]
T = TypeVar("T")

_overdue: set[threading.Thread] = set()


class BadKey(AggregatorError):
    """Text that cannot be a key."""


class StoreError(AggregatorError):
    """The system's store is missing, locked, failing or silent."""


def origin(url: str) -> str:
    """The scheme, host and port, in one spelling. Empty if it has no host or a bad port."""
    try:
        parts = urlsplit(url.strip())
        host, port = parts.hostname, parts.port
    except ValueError:
        return ""
    if not host:
        return ""
    if port is None:
        port = {"http": 80, "https": 443}.get(parts.scheme)
    return f"{parts.scheme}://[{host}]:{port}" if ":" in host else f"{parts.scheme}://{host}:{port}"


def from_variable(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def key_for(variable: str, address: str) -> str:
    """Empty if there is none, or no store. Raises StoreError if the store cannot say."""
    if key := from_variable(variable):
        return key
    service = _service(variable, address)
    return _ask(variable, lambda store: store.get_password(service, variable)) or ""


def place_of(variable: str, address: str) -> Place | None:
    """None if there is no key, and "locked" if the store cannot say."""
    if from_variable(variable):
        return "variable"
    try:
        return "store" if key_for(variable, address) else None
    except StoreError:
        return "locked"


def has_store() -> bool:
    """One that is locked or silent counts: its own message comes when it is used."""
    try:
        return bool(_ask("", lambda store: True))
    except StoreError:
        return True


def checked_key(variable: str, key: str) -> str:
    """Without the blanks that pasting brings along."""
    key = key.strip()
    if not (0 < len(key) <= MAX_LENGTH and key.isascii() and key.isprintable()):
        raise BadKey(
            f"{variable} must be one line of at most {MAX_LENGTH:,} plain characters."
            " Copy it again."
        )
    return key


def store_key(variable: str, address: str, key: str) -> None:
    key, service = checked_key(variable, key), _service(variable, address)

    def write(store: "KeyringBackend") -> bool:
        _delete(store, service, variable)  # or Windows keeps the old one, under a second name
        store.set_password(service, variable, key)
        return store.get_password(service, variable) == key

    if not _ask(variable, write):
        raise StoreError(f"This computer has no store for keys. Set the variable {variable}.")


def forget_key(variable: str, address: str) -> None:
    _ask(variable, lambda store: _delete(store, _service(variable, address), variable))


def _delete(store: "KeyringBackend", service: str, variable: str) -> None:
    if store.get_password(service, variable) is not None:
        store.delete_password(service, variable)


def _service(variable: str, address: str) -> str:
    """One name a key, since Windows keeps one user a name. It also ignores case, as hosts do."""
    return f"snapshot-aggregator {variable} {address}"


def _ask(variable: str, use: Callable[["KeyringBackend"], T]) -> T | None:
    """None if there is no store. The store's own words are dropped, as they may quote a key."""
    try:
        import keyring  # noqa: F401, ahead of the wait, which is for the store alone
    except ModuleNotFoundError:
        return None
    answer: Future[T | None] = Future()

    def work() -> None:
        with contextlib.suppress(Exception):
            store = _store()
            answer.set_result(None if store is None else use(store))

    # While one request hangs no other is made, so only the first has to wait.
    if not any(thread.is_alive() for thread in _overdue.copy()):
        _overdue.clear()
        worker = threading.Thread(target=work, name="key store", daemon=True)
        worker.start()
        worker.join(WAIT_S)
        if answer.done():
            return answer.result()
        _overdue.add(worker)
    raise StoreError(
        "This computer's store for keys is locked or does not answer. Unlock it and try again, or"
        f" set the variable {variable}."
    )


def _store() -> "KeyringBackend | None":
    import keyring
    from keyring.backends.chainer import ChainerBackend

    try:
        chosen = keyring.get_keyring()
    except (ImportError, AttributeError, RuntimeError):  # the one named is not on this computer
        return None
    stores = [chosen]
    if isinstance(chosen, ChainerBackend):  # which would fall back on any plug-in
        stores = [it for it in chosen.backends if type(it).__module__.startswith("keyring.")]
    return next(filter(_is_safe, stores), None)


def _is_safe(store: "KeyringBackend") -> bool:
    """Below priority 1 are those that keep nothing. keyrings.alt keeps files, at any priority."""
    is_alt = any(kind.__module__.startswith("keyrings.alt") for kind in type(store).__mro__)
    return store.priority >= 1 and not is_alt
