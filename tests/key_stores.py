"""Back ends for keyring, chosen with PYTHON_KEYRING_BACKEND, so that child processes use them too.

Every test has an empty `FolderStore`. The `key_store_is` fixture chooses another.
"""

import hashlib
import os
import time
from pathlib import Path

from keyring.backend import KeyringBackend
from keyring.errors import KeyringLocked

NONE = "keyring.backends.fail.Keyring"
LOCKED = "key_stores.LockedStore"
HANGING = "key_stores.HangingStore"


def folder():
    return Path(os.environ["TEST_KEY_STORE"])


def stored_keys():
    return sorted(file.read_text() for file in folder().glob("*.key"))


class FolderStore(KeyringBackend):
    priority = 1

    def _file(self, service, username):
        return folder() / f"{hashlib.sha256(f'{service}|{username}'.encode()).hexdigest()}.key"

    def get_password(self, service, username):
        file = self._file(service, username)
        return file.read_text() if file.exists() else None

    def set_password(self, service, username, password):
        self._file(service, username).write_text(password)

    def delete_password(self, service, username):
        self._file(service, username).unlink()


class LockedStore(FolderStore):
    """Its complaint quotes all that it holds."""

    def _file(self, service, username):
        raise KeyringLocked(f"Cannot unlock {stored_keys()}")


class HangingStore(FolderStore):
    """Leaves a file `asked`, and answers once there is a file `unlocked`."""

    def _file(self, service, username):
        here = folder()
        (here / "asked").touch()
        while not (here / "unlocked").exists():
            time.sleep(0.01)
        return super()._file(service, username)
