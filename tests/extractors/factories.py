"""Packets built with Scapy, and capture files built by hand from the formats' specifications."""

import itertools
import struct

import polars as pl
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from extractors.frames import Frames
from extractors.meter import FlowMeter

START_US = 1_700_000_000_000_000
CLIENT, SERVER = "10.0.0.9", "10.0.0.2"
ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
_ids = itertools.count()


def ip(src=CLIENT, dst=SERVER, back=False, **fields):
    src, dst = (dst, src) if back else (src, dst)
    if ":" in src:
        return IPv6(src=src, dst=dst, **fields)
    return IP(src=src, dst=dst, **{"id": next(_ids) % 65_535 + 1, **fields})


def tcp(flags, size=0, back=False, ports=(40_000, 80), hosts=(CLIENT, SERVER), **fields):
    sport, dport = ports[::-1] if back else ports
    return ip(*hosts, back) / TCP(sport=sport, dport=dport, flags=flags, **fields) / bytes(size)


def udp(size=10, back=False, ports=(40_000, 9999), hosts=(CLIENT, SERVER)):
    sport, dport = ports[::-1] if back else ports
    return ip(*hosts, back) / UDP(sport=sport, dport=dport) / bytes(size)


def unreachable(packet, code=3):
    return ip(back=True) / ICMP(type=3, code=code) / bytes(packet)[:28]


def conversation(start=0.0, **ends):
    """A whole connection: 5 packets with 100 bytes forward, and 3 with 200 back."""
    steps = [("S", 0, 0), ("SA", 0, 1), ("A", 0, 0), ("PA", 100, 0), ("PA", 200, 1)]
    steps += [("FA", 0, 0), ("FA", 0, 1), ("A", 0, 0)]
    return [(start + n / 100, tcp(*step, seq=n, **ends)) for n, step in enumerate(steps)]


def frames(timed, link_type=1, snap=None):
    """From (seconds, packet). A bare IP packet gets an Ethernet header; bytes stay as they are."""
    result = []
    for seconds, packet in timed:
        data = bytes(ETHER / packet if link_type == 1 and isinstance(packet, IP | IPv6) else packet)
        result.append((START_US + round(seconds * 1e6), link_type, len(data), data[:snap]))
    return result


def measure(some_frames, profile="sensor", **options):
    """Return the flows in the order of their first packets, and the report."""
    meter = FlowMeter(profile, **{"max_flows": 4096, **options})
    meter.feed(Frames.of(some_frames))
    meter.finish()
    return meter.take().sort("first_seen", maintain_order=True), meter.report


def flows(timed, profile="sensor", **options):
    return measure(frames(timed), profile, **options)[0].to_dicts()


def only(timed, profile="sensor", **options):
    (flow,) = flows(timed, profile, **options)
    return flow


def counts(flow):
    return flow["fwd_packets"], flow["bwd_packets"], flow["fwd_bytes"], flow["bwd_bytes"]


def table(extraction):
    return pl.concat(extraction).drop("input")


def pcap(some_frames, order="<", nano=False):
    link_type = some_frames[0][1] if some_frames else 1
    parts = [struct.pack(order + "IHH4I", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, 1 << 18, link_type)]
    for time_us, _, length, data in some_frames:
        seconds, fraction = divmod(time_us, 1_000_000)
        fraction = fraction * 1000 + 999 if nano else fraction
        parts.append(struct.pack(order + "4I", seconds, fraction, len(data), length) + data)
    return b"".join(parts)


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def pcapng(some_frames, order="<", resolution=6, offset_s=0):
    """One section, with an interface for each link type, described just before its first frame."""
    parts = [block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), order)]
    per_second = 2 ** (resolution & 0x7F) if resolution & 0x80 else 10**resolution
    links = []
    for time_us, link_type, length, data in some_frames:
        if link_type not in links:
            links.append(link_type)
            options = struct.pack(order + "HHB3xHHq4x", 9, 1, resolution, 14, 8, offset_s)
            parts.append(block(1, struct.pack(order + "HxxI", link_type, 0) + options, order))
        ticks = -(-(time_us - offset_s * 1_000_000) * per_second // 1_000_000)
        head = struct.pack(order + "5I", links.index(link_type), *divmod(ticks, 1 << 32), len(data), length)
        parts.append(block(6, head + data, order))
    parts.append(block(5, bytes(12), order))  # Interface statistics, as dumpcap writes last.
    return b"".join(parts)
