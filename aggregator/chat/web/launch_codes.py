"""One-time codes for the page's token, since other users can read a browser's command line.

Whoever has the token can make one. A private file that redirects, as Jupyter has, would not do:
sandboxed browsers, such as Ubuntu's, cannot open it.
"""

import hmac
import secrets
import time

GOOD_FOR_S = 120  # for a browser to start on a slow computer


def with_code(url: str) -> str:
    """The page's address, with a new code in place of its token."""
    page, _, token = url.partition("#token=")
    return f"{page}#code={_signed(f'{int(time.time())}.{secrets.token_hex(8)}', token)}"


class LaunchCodes:
    def __init__(self, token: str) -> None:
        self._token = token
        self._used: set[str] = set()

    def redeem(self, code: str) -> str | None:
        """The token, the first time and while the code is new."""
        text = code.rpartition(".")[0]
        is_ours = hmac.compare_digest(code.encode(), _signed(text, self._token).encode())
        if not is_ours or code in self._used:
            return None
        self._used.add(code)
        return self._token if time.time() - int(text.partition(".")[0]) < GOOD_FOR_S else None


def _signed(text: str, token: str) -> str:
    return f"{text}.{hmac.digest(token.encode(), text.encode(), 'sha256').hex()}"
