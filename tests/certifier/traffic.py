"""Small labelled captures, and the packaged model loaded once."""

import functools
from random import Random

from certifier.folder import DEFAULT_MODEL
from certifier.model import Model
from tests.extractors.factories import conversation, frames, pcap, tcp, udp, unreachable

SCANNER, TARGET = "10.0.0.9", "10.0.0.2"


@functools.cache
def default_model():
    return Model.load(DEFAULT_MODEL, "cpu")


def scan(ports=80):
    tries = [(n / 100, (40_000, 1000 + n)) for n in range(ports)]
    asked = [(at, tcp("S", ports=ends)) for at, ends in tries]
    return asked + [(at + 0.001, tcp("RA", back=True, ports=ends)) for at, ends in tries]


def udp_scan(ports=60):
    asked = [(n / 100, udp(ports=(40_000, 1000 + n))) for n in range(ports)]
    return asked + [(at + 0.001, unreachable(packet)) for at, packet in asked]


def browsing(visits=30, client="10.0.1.1"):
    rng = Random(visits)
    hosts = [(client, f"10.0.2.{rng.randrange(1, 20)}") for _ in range(visits)]
    return [
        step for n, ends in enumerate(hosts) for step in conversation(n, ports=(30_000 + n, 443), hosts=ends)
    ]


def save(path, timed):
    path.write_bytes(pcap(frames(sorted(timed, key=lambda step: step[0]))))
    return path


def corpus_in(folder, publishers=("a", "b")):
    """Each publisher has a benign capture, and a scan beside flows that its row leaves unlabelled."""
    rows = ["file,label,publisher,attacker,victim,proto,victim_port,licence"]
    for number, publisher in enumerate(publishers):
        save(folder / f"{publisher}-scan.pcap", scan(40 + number) + browsing(3))
        save(folder / f"{publisher}-web.pcap", browsing(30 + number))
        rows += [f"{publisher}-scan.pcap,Probe,{publisher},{SCANNER},10.0.0.0/24,tcp,*,MIT"]
        rows += [f"{publisher}-web.pcap,Normal,{publisher},,,,,MIT"]
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder / "manifest.csv"
