"""The desk's three ports, and the aggregator that may be running on them."""

import contextlib
import errno
import os
import socket
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from aggregator.bus import sockets
from aggregator.core.wire import Status
from aggregator.data_folder import data_folder
from aggregator.desk.doctor.check import Check
from aggregator.desk.settings import Settings
from aggregator.errors import AggregatorError

NAME = "Ports"
ANSWER_S = 5.0


class Started(Struct, frozen=True):
    """The `aggregator start` that runs in the data folder."""

    file: Path
    port: int


def started() -> Started | None:
    """Not by its lock: to try that would make a file, and could turn a new `start` away."""
    try:
        from aggregator.desk.running import last_advertised
    except ModuleNotFoundError:
        return None
    running = last_advertised(data_folder())
    if running is None:
        return None
    page = urlsplit(running.url)
    # The address outlives a `start` that was killed, and another page may have its port by now.
    tokens = "", page.fragment.removeprefix("token=")
    if page.port and [_is_let_in(page.port, token) for token in tokens] == [False, True]:
        return Started(Path(running.file), page.port)
    return None


def _is_let_in(port: int, token: str) -> bool | None:
    try:
        with contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=ANSWER_S)) as page:
            page.request("GET", "/api/", headers={"Authorization": f"Bearer {token}".strip()})
            return page.getresponse().status != HTTPStatus.UNAUTHORIZED
    except (OSError, HTTPException):
        return None


def status_of(settings: Settings) -> Status | None:
    """None if no aggregator answers."""
    try:
        place = _host_and_port(address := sockets.snapshots_address(settings.snapshots))
        if not (_refusal(*place) if place else Path(address.removeprefix("ipc://")).exists()):
            return None
        with settings.client(ANSWER_S) as client:
            return client.status()
    except AggregatorError:
        return None


def check_ports(
    settings: Settings, page_port: int, start: Started | None, status: Status | None, is_ours: bool
) -> Check:
    """`is_ours` says that the aggregator which gave `status` runs these settings."""
    addresses = {
        "updates": sockets.updates_address(settings.updates),
        "snapshots": sockets.snapshots_address(settings.snapshots),
    }
    places = {name: place for name, it in addresses.items() if (place := _host_and_port(it))}
    ports = " and ".join(str(port) for _, port in places.values()) or "its sockets"
    if status and is_ours:
        page = f", and its page is on {start.port}" if start else ""
        return Check(NAME, "ok", f"Your desk is running on {ports}{page}.")
    if status:
        finding = f"Another aggregator, such as the demo or another desk, is running on {ports}."
        return Check(
            NAME, "warning", finding, "Press Ctrl-C in its window before you start this one."
        )
    if start and is_ours:
        finding = f"`aggregator start` is running, but does not answer on {ports}."
        return Check(NAME, "failed", finding, "Give the doctor the same flags, or start it again.")
    if len(places) == 2 and places["updates"] == places["snapshots"]:
        return Check(
            NAME, "failed", "updates and snapshots are the same.", "Give each its own port."
        )
    for name, (host, port) in places.items():
        if error := _refusal(host, port):
            other = f"set {name} to another address in the settings file."
            if error.errno == errno.EADDRINUSE:
                finding = f"Port {port} is held by a program that does not answer as your desk."
                return Check(NAME, "failed", finding, f"Close that program, or {other}")
            finding = f"This computer does not let a desk use the address with port {port}."
            return Check(NAME, "failed", finding, other.capitalize())
    free = f"{ports} are free" if places else "The desk uses no fixed port"
    if page_port and _refusal("127.0.0.1", page_port):
        return Check(NAME, "ok", f"{free}. {page_port} is not, so the page needs another.")
    return Check(NAME, "ok", f"{free}, and the page has one.")


def _host_and_port(address: str) -> tuple[str, int] | None:
    host, _, port = address.removeprefix("tcp://").rpartition(":")
    if address.startswith("tcp://") and port.isdecimal():
        # An interface's name, such as eth0, is taken for all of them.
        return (host.strip("[]") if "." in host or ":" in host else ""), int(port)
    return None


def _refusal(host: str, port: int) -> OSError | None:
    """Why the port cannot be had. It never listens, so no peer connects and no firewall asks."""
    try:
        with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            if os.name == "posix":  # as a server does, past connections that have just closed
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((host, port))
    except OSError as error:
        return error
    return None
