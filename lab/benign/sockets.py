"""Clients that are a few socket calls. A dead or refusing peer is an ordinary event for them."""

import socket
import struct
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from lab.stage import Actor

PATIENCE = 20  # seconds that a client waits for a server which is known to be up
NTP_REQUEST = b"\x23".ljust(48, b"\0")


def size(actor: Actor, median: float, spread: float = 0.8) -> int:
    """A log-normal size, with the far tail cut off."""
    return round(min(median * actor.rng.lognormvariate(0, spread), median * 20))


def check(
    actor: Actor,
    server: str,
    port: int,
    lines: Sequence[bytes] = (),
    timeout: float = 2,
    reset: bool = False,
) -> None:
    """Connect, send each line and await its answer (an empty line awaits a greeting), and hang up."""
    with suppress(OSError), socket.create_connection((server, port), timeout, (actor.address, 0)) as peer:
        if reset:  # as HAProxy does, to spare itself TIME_WAIT
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        for line in lines:
            peer.sendall(line)
            peer.recv(65536)


def retry(actor: Actor, server: str, port: int, pauses: Iterable[float], timeout: float) -> None:
    """Connect again after each pause."""
    for pause in pauses:
        check(actor, server, port, timeout=timeout)
        time.sleep(pause)


def ask(actor: Actor, server: str, port: int, request: bytes, tries: int = 1, timeout: float = 1) -> None:
    """Send a datagram from a new port, and again while no answer comes."""
    with _datagrams(actor) as peer:
        peer.connect((server, port))
        peer.settimeout(timeout)
        for _ in range(tries):
            with suppress(OSError):
                peer.send(request)
                peer.recv(4096)
                return


def look_up(actor: Actor, server: str, zones: Sequence[str], types: Sequence[int] = (1,)) -> None:
    """Resolve one name for each record type. A few names are popular and most are rare."""
    name = f"{'w' * actor.rng.randint(1, 3)}{int(actor.rng.paretovariate(0.3))}.{actor.rng.choice(zones)}"
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    for kind in types:
        header = struct.pack("!6H", actor.rng.getrandbits(16), 0x0100, 1, 0, 0, 0)
        ask(actor, server, 53, header + labels + struct.pack("!BHH", 0, kind, 1), tries=2, timeout=2)


def emit(
    actor: Actor, server: str, port: int, median: int, count: int = 1, gap: float = 0, spread: float = 0.3
) -> None:
    """Send datagrams from one port, and expect no answer."""
    with _datagrams(actor) as peer:
        for _ in range(count):
            peer.sendto(bytes(min(size(actor, median, spread), 1400)), (server, port))
            time.sleep(gap)


def gossip(actor: Actor, peers: Sequence[tuple[str, int]], gap: float) -> None:
    """Greet many peers from one port, as a distributed hash table does."""
    with _datagrams(actor) as own:
        for peer in peers:
            own.sendto(bytes(size(actor, 100, 0.15)), peer)
            time.sleep(actor.rng.uniform(0, 2 * gap))


def answer(actor: Actor, port: int, seconds: float) -> None:
    """Be a live peer for `gossip`."""
    deadline = time.monotonic() + seconds
    with _datagrams(actor, port) as own, suppress(TimeoutError):
        while (left := deadline - time.monotonic()) > 0:
            own.settimeout(left)
            own.sendto(bytes(size(actor, 280, 0.2)), own.recvfrom(2048)[1])


def _datagrams(actor: Actor, port: int = 0) -> socket.socket:
    own = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    own.bind((actor.address, port))
    return own
