"""Two machines, as two network namespaces that are joined to each other and to nothing else."""

import os
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from aggregator.bus import keys
from tests.faults.desk import LONG, Module, seconds_until
from tests.support import COMMAND, Served, require

DESK, PLATFORM = "192.0.2.1", "192.0.2.2"


def shell(command, **options):
    return subprocess.run(
        command.split(), check=True, capture_output=True, text=True, **options
    ).stdout


@pytest.fixture
def hosts():
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    require(is_root and shutil.which("ip") and shutil.which("nft"), "root, iproute2 and nftables")
    desk, platform = names = [f"aggregator-{role}-{os.getpid()}" for role in ("desk", "platform")]
    made = subprocess.run(["ip", "netns", "add", desk], capture_output=True)
    require(made.returncode == 0, "permission to make network namespaces")
    try:
        shell(f"ip netns add {platform}")
        shell(f"ip link add wire netns {desk} type veth peer name wire netns {platform}")
        for name, address in zip(names, (DESK, PLATFORM), strict=True):
            shell(f"ip -n {name} address add {address}/24 dev wire")
            shell(f"ip -n {name} link set wire up")
        yield [f"ip netns exec {name}" for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


@pytest.fixture
def net(hosts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("n")
    (desk_public, desk_secret, _), (public, secret, _) = (keys.create(folder / n) for n in "dp")
    env = {"AGGREGATOR_KEY_FILE": str(secret), "AGGREGATOR_SERVER_KEY": str(desk_public)}

    def drop(*rules):
        """Drops matching packets as they arrive, at either end. No rules mends the network."""
        chain = "".join(f"{rule} drop\n" for rule in rules)
        table = f"table inet f {{ chain c {{ type filter hook input priority 0\n{chain}}}\n}}"
        for host in hosts:
            shell(f"{host} nft -f -", input=f"flush ruleset\n{table}\n")

    def connections():
        """The platform's local ports, the one that has sent the most first."""
        listing = shell(f"{hosts[1]} ss -tniH state established")
        found = re.findall(rf"{PLATFORM}:(\d+).*?bytes_sent:(\d+)", listing, re.DOTALL)
        return [port for port, sent in sorted(found, key=lambda pair: -int(pair[1]))]

    with (
        Served(
            *("--key-file", desk_secret, "--allow-publisher", public),
            updates=f"tcp://{DESK}:7851",
            snapshots=f"ipc://{folder}/s",
            prefix=hosts[0].split(),
        ) as served,
        served.client(key_file=desk_secret) as client,
        Module("far", served.updates, env, hosts[1].split()) as module,
    ):

        def heals(timeout_s=20):
            module.publish(20)
            return seconds_until(lambda: module.is_held(client.snapshot()), timeout_s)

        def is_silent():
            return client.snapshot().topics[module.topic].publisher == "silent"

        heals()
        yield SimpleNamespace(**locals())


def test_a_partition_shows_as_silence_and_heals_with_no_restart(net):
    before = net.module.latest
    net.drop("meta l4proto tcp")
    net.module.publish(500)
    silent_s = seconds_until(net.is_silent)
    assert net.client.snapshot().topics["gex/far"].state == before
    seconds_until(lambda: not net.connections())
    if LONG:
        seconds_until(lambda: net.client.status().topics["gex/far"].heard_s > 60, 90)
    net.drop()
    print(f"\npartition: silent after {silent_s:.1f} s, healed {net.heals():.1f} s after it ended")


def test_updates_arrive_through_a_fifth_of_packets_lost(net):
    net.drop("meta l4proto tcp numgen random mod 5 0")
    delays = sorted(net.heals(90) for _ in range(200 if LONG else 10))
    net.drop()
    print(f"\n20% loss: median delay {delays[len(delays) // 2]:.2f} s, longest {delays[-1]:.1f} s")
    assert net.heals() < 20


@pytest.mark.parametrize("which", [slice(2), slice(1)], ids=["both", "only the data's"])
def test_a_connection_that_dies_without_a_reset_is_remade(net, which):
    for _ in range(5):
        net.heals()
    dead = net.connections()[which]
    net.drop(*(f"tcp {end} {port}" for port in dead for end in ("sport", "dport")))
    print(f"\n{len(dead)} dead without a reset: remade after {net.heals(40):.1f} s")
    assert not set(dead) & set(net.connections())


def test_a_reader_on_another_machine(hosts, tmp_path):
    (desk_public, desk_secret, _), (public, secret, _) = (keys.create(tmp_path / n) for n in "dc")
    allow = ("--key-file", desk_secret, "--allow-reader", public)
    addresses = {"updates": f"tcp://{DESK}:7851", "snapshots": f"tcp://{DESK}:7852"}
    with Served(*allow, **addresses, prefix=hosts[0].split()) as served:
        ask = [*COMMAND, "snapshot", "--key-file", secret, "--server-key", desk_public]
        printed = subprocess.check_output([*hosts[1].split(), *ask], env=os.environ | served.env)
    assert b"No chart is open" in printed
