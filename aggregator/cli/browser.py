"""Opens our page in the user's browser, which gets no hold on this process or its terminal."""

import os
import threading
import webbrowser

from aggregator.chat.web.launch_codes import with_code
from aggregator.children import child_process

LAUNCH_S = 3.0  # some browsers' commands return only when the browser is closed


def open_in_browser(url: str) -> None:
    """Returns within seconds. Where there is no browser, nothing happens."""
    with child_process(_open, with_code(url)) as child:
        child.wait()


def _open(url: str) -> None:
    os.environ.pop("TERM", None)  # so no text browser is chosen: it cannot run the page
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    launch = threading.Thread(target=webbrowser.open, args=(url,), daemon=True)
    launch.start()
    launch.join(LAUNCH_S)
