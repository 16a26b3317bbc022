"""Keys for vendors and models: a variable's, or else the one that the system's store holds.

A stored key is filed under the address that it was entered for, so no other address can find it.
"""

import os
from typing import TYPE_CHECKING, Literal

from aggregator.errors import AggregatorError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

Place = Literal["variable", "store"]


def key_for(variable: str, address: str) -> str:
    """Empty if there is none."""
    return _from_variable(variable) or _from_store(variable, address)


def place_of(variable: str, address: str) -> Place | None:
    if _from_variable(variable):
        return "variable"
    return "store" if _from_store(variable, address) else None


def has_store() -> bool:
    return _store() is not None


def store_key(variable: str, address: str, key: str) -> None:
    if (store := _store()) is None:
        raise AggregatorError(f"This computer has no store for keys. Set the variable {variable}.")
    store.set_password(_service(variable, address), variable, key)


def forget_key(variable: str, address: str) -> None:
    if (store := _store()) and _from_store(variable, address):
        store.delete_password(_service(variable, address), variable)


def _from_variable(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _from_store(variable: str, address: str) -> str:
    store = _store()
    return (store and store.get_password(_service(variable, address), variable)) or ""


def _service(variable: str, address: str) -> str:
    return f"snapshot-aggregator {variable} {address}"


def _store() -> "KeyringBackend | None":
    try:
        import keyring
    except ModuleNotFoundError:
        return None
    store = keyring.get_keyring()
    return store if store.priority >= 1 else None
