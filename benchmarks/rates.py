"""Finds the rates that the daemon sustains, with real packets between two of the lab's hosts. Needs root.

    python -m benchmarks.rates --input native --packets 200000 400000 --flows 2000 4000

Packets are small UDP datagrams of one flow. Flows are TCP exchanges of random sizes. A rate is sustained
if nothing is dropped, and the daemon has caught up a second after it would have on an idle link.
"""

import argparse
import random
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from benchmarks.daemon import Daemon
from benchmarks.live import INPUTS, watched
from lab.host import Host
from lab.network import Network
from lab.system import move_thread, wait_until

_UDP_SEGMENT, _BURST, _DATAGRAM = 103, 50, 64
_CLIENTS, _PORTS = 200, range(8000, 8020)
# How long each rate is held, and how long after that the daemon must have caught up.
_SECONDS = {"packets": (6, 3), "flows": (10, 12)}

Sender = Callable[[], int]


@contextmanager
def packets(_clients: Host, target: Host) -> Iterator[Sender]:
    """The kernel cuts each send into a burst of datagrams."""
    target.drop("udp dport 9")
    with socket.socket(type=socket.SOCK_DGRAM) as out:
        out.setsockopt(socket.IPPROTO_UDP, _UDP_SEGMENT, _DATAGRAM)
        yield lambda: out.sendto(random.randbytes(_BURST * _DATAGRAM), (target.address, 9)) // _DATAGRAM


@contextmanager
def flows(clients: Host, target: Host) -> Iterator[Sender]:
    """This process holds both ends."""

    def exchange() -> int:
        server, source = random.choice(servers), (random.choice(clients.addresses), 0)
        with (
            socket.create_connection(server.getsockname(), 5, source) as client,
            server.accept()[0] as served,
        ):
            for sender, receiver in ((client, served), (served, client)):
                receiver.recv(sender.send(bytes(random.randrange(1, 1400))))
        return 1

    with ExitStack() as stack:
        move_thread(target.namespace)
        servers = [stack.enter_context(socket.create_server((target.address, port))) for port in _PORTS]
        move_thread(clients.namespace)
        yield exchange


def offer(send: Sender, rate: int, seconds: float) -> int:
    """Send at a rate, or as near to it as this process can, and return how many were sent."""
    began, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds:
        if sent > rate * elapsed:
            time.sleep(0.002)
        else:
            sent += send()
    return sent


def has_caught_up(daemon: Daemon, what: str, count: float) -> Callable[[], bool]:
    return lambda: daemon.metrics()[f"{what}_total"] >= count


def ramp(way: str, what: str, rates: list[int]) -> None:
    seconds, grace = _SECONDS[what]
    with Network() as network, watched(network, way, watch_wait=0) as (target, daemon):
        clients, total = network.host("10.0.1.1", _CLIENTS), 0
        time.sleep(3)  # The certifier loads its model.
        move_thread(clients.namespace)
        with {"packets": packets, "flows": flows}[what](clients, target) as send:
            for rate in rates:
                move_thread(clients.namespace)
                total += (sent := offer(send, rate, seconds))
                move_thread(target.namespace)
                is_sustained = wait_until(has_caught_up(daemon, what, total), grace)
                metrics = daemon.metrics()
                behind = f"{total - metrics[f'{what}_total']:,.0f} behind"
                drops = metrics.get("kernel_drops_total", 0)
                verdict = (
                    "sustained" if is_sustained and not drops else f"{behind}, {drops:,.0f} packets dropped"
                )
                print(f"{way}: {sent / seconds:,.0f} {what}/s, {verdict}", flush=True)
                if verdict != "sustained":
                    return


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--input", choices=INPUTS, default="native")
    for what in _SECONDS:
        parser.add_argument(f"--{what}", type=int, nargs="+", metavar="RATE")
    options = parser.parse_args()
    for what in _SECONDS:
        if rates := getattr(options, what):
            ramp(options.input, what, rates)


if __name__ == "__main__":
    main()
