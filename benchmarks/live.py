"""Times campaigns between the lab's hosts, from their first packet to their first EVE event. Needs root.

python -m benchmarks.live [--input native|nfstream|scapy|watch] [--campaigns tcp udp icmp slow]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.daemon import Daemon
from lab.host import Host
from lab.network import Network
from lab.system import LIFETIME, inside, wait_until

INPUTS = ("native", "nfstream", "scapy", "watch")
_CAMPAIGNS = ("tcp", "udp", "icmp", "slow")
_LONGEST_S = 140
_SLOW_REQUESTS = """
import socket, sys, time
held = [socket.create_connection((sys.argv[1], 80)) for _ in range(150)]
for line in [b"GET / HTTP/1.1", *(b"X-%d: 1" % number for number in range(13))]:
    for each in held:
        each.send(line + b"\\r\\n")
    time.sleep(10)
"""
_PATIENT_SERVER = (
    "import socket, time; server = socket.create_server(('', 80), backlog=1000); time.sleep(200)"
)


@contextmanager
def rotating_tcpdump(host: Host, seconds: int) -> Iterator[Path]:
    """The folder in which tcpdump begins a new file of the host's traffic every so many seconds."""
    folder, log = host.folder(), host.folder() / "log"
    tcpdump = (
        f"timeout {LIFETIME} tcpdump -i eth0 -n -U -Z root -s 256 -B 32768 -G {seconds} -w {folder}/%s.pcap"
    )
    with (
        log.open("w") as messages,
        subprocess.Popen([*inside(host.namespace), *tcpdump.split()], stderr=messages) as process,
    ):
        try:
            wait_until(lambda: "listening on" in log.read_text())
            yield folder
        finally:
            process.terminate()


@contextmanager
def watched(network: Network, way: str, **settings: object) -> Iterator[tuple[Host, Daemon]]:
    """A host with a started daemon on its interface, through an engine or else through `watch`."""
    target = network.host("10.0.0.200", 51)
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        options: list[str | Path] = ["--interface", "eth0", "--engine", way]
        if way == "watch":
            options = ["--watch", stack.enter_context(rotating_tcpdump(target, seconds=5))]
        daemon = stack.enter_context(
            Daemon(Path(folder), *options, inside=inside(target.namespace), **settings)
        )
        daemon.wait_for("started")
        yield target, daemon


def delays(way: str, campaigns: list[str]) -> None:
    with Network() as network, watched(network, way) as (target, daemon), ThreadPoolExecutor() as pool:
        target.serve(sys.executable, "-c", _PATIENT_SERVER, port=80)
        nmap = ["nmap", "-n", "--max-retries=0"]
        commands = {
            "tcp": [*nmap, "-Pn", "-sT", "-p1-500", target.address],
            "udp": [*nmap, "-Pn", "-sU", "--min-rate=200", "-p1-200", target.address],
            "icmp": [*nmap, "-sn", "-PE", "--send-ip", "--disable-arp-ping", "10.0.0.201-250"],
            "slow": [sys.executable, "-c", _SLOW_REQUESTS, target.address],
        }
        names = {network.host(f"10.0.1.{place + 1}"): name for place, name in enumerate(campaigns)}
        time.sleep(5)  # The certifier loads its model.
        began = time.time()
        for host, name in names.items():
            pool.submit(host.run, *commands[name], seconds=_LONGEST_S)
        waiting = {host.address: name for host, name in names.items()}
        while waiting and time.time() < began + _LONGEST_S:
            for event in daemon.events():
                if name := waiting.pop(event["src_ip"], ""):
                    said = event["alert"]["signature"], *event["alert"]["metadata"]["status"]
                    print(f"{way}, {name}: {time.time() - began:.1f} s,", *said, flush=True)
            time.sleep(0.1)
        for name in waiting.values():
            print(f"{way}, {name}: no event in {_LONGEST_S} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", choices=INPUTS, default="native")
    parser.add_argument("--campaigns", nargs="+", choices=_CAMPAIGNS, default=_CAMPAIGNS)
    options = parser.parse_args()
    delays(options.input, options.campaigns)


if __name__ == "__main__":
    main()
