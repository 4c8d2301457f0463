"""A seeded capture of any size: whole TCP conversations that all differ, with headers only."""

import struct
from pathlib import Path

import numpy as np

FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65_535, 1)

_START_US = 1_772_366_400_000_000
_FLOWS_A_SECOND = 200
_FEWEST_PACKETS = 6
_SYN, _SYN_ACK, _ACK, _DATA, _FIN_ACK, _RESET = 0x02, 0x12, 0x10, 0x18, 0x11, 0x14
_HEADERS = 54
_RECORD = np.dtype(
    [
        *((name, "<u4") for name in ("seconds", "microseconds", "captured", "length")),
        ("macs", "V12"),
        *((name, ">u2") for name in ("ethertype", "version", "ip_length", "id", "fragment")),
        *(("ttl", "u1"), ("protocol", "u1"), ("ip_checksum", ">u2"), ("src", ">u4"), ("dst", ">u4")),
        *(("src_port", ">u2"), ("dst_port", ">u2"), ("seq", ">u4"), ("ack", ">u4")),
        *(("offset", "u1"), ("flags", "u1"), ("window", ">u2"), ("rest", "V4")),
    ]
)


def write_capture(path: Path, packets: int, flows: int, seed: int = 0) -> None:
    """Write a pcap in which 2,000 clients talk to 200 servers."""
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        conversations(packets, flows, seed).tofile(file)


def conversations(
    packets: int, flows: int, seed: int = 0, start_us: int = _START_US, flows_a_second: int = _FLOWS_A_SECOND
) -> np.ndarray:
    """The records of such a capture, in time order."""
    random = np.random.default_rng(seed)
    weights = random.lognormal(0, 1, flows)
    counts = _FEWEST_PACKETS + random.multinomial(packets - _FEWEST_PACKETS * flows, weights / weights.sum())
    flow, first = np.repeat(np.arange(flows), counts), np.repeat(counts.cumsum() - counts, counts)
    place = np.arange(packets) - first
    left = counts[flow] - 1 - place
    steps = [place == 0, place == 1, place == 2, left == 2, left == 1, left == 0]
    flags = np.select(steps, [_SYN, _SYN_ACK, _ACK, _FIN_ACK, _FIN_ACK, _ACK], _DATA)
    backward = np.select(steps, [0, 1, 0, 0, 1, 0], random.random(packets) < 0.6).astype(bool)
    payload = np.where(flags == _DATA, random.integers(1, random.integers(40, 1460, flows)[flow]), 0)

    def before(amounts: np.ndarray) -> np.ndarray:
        """The sum over each packet's predecessors in its flow."""
        total = amounts.cumsum() - amounts
        return np.asarray(total - total[first])

    gaps = random.exponential(random.lognormal(9.5, 1, flows)[flow]).astype(np.int64) + 1
    times = start_us + flow * 1_000_000 // flows_a_second + before(gaps)
    used = payload + (flags & 0x03 > 0)
    server = random.integers(200, size=flows)
    ends = {
        ("src", "dst"): ((0x0A000001 + random.integers(2000, size=flows))[flow], (0x0A010001 + server)[flow]),
        ("src_port", "dst_port"): (
            1024 + flow % 60_000,
            np.array([443, 443, 80, 22, 5432])[server % 5][flow],
        ),
        ("seq", "ack"): (before(used * ~backward), before(used * backward)),
    }
    records = np.zeros(packets, _RECORD)
    for (own, other), (client, served) in ends.items():
        records[own], records[other] = np.where(backward, served, client), np.where(backward, client, served)
    records["seconds"], records["microseconds"] = np.divmod(times, 1_000_000)
    records["length"], records["ip_length"], records["flags"] = _HEADERS + payload, 40 + payload, flags
    fixed = {"captured": _HEADERS, "ethertype": 0x0800, "version": 0x4500, "ttl": 64, "protocol": 6}
    for name, value in (fixed | {"offset": 0x50, "window": 64_240}).items():
        records[name] = value
    return np.asarray(records[times.argsort(kind="stable")])


def scan(source: int, ports: int, start_us: int) -> np.ndarray:
    """The records of a connect scan of one server, whose ports are all closed."""
    records = np.repeat(conversations(_FEWEST_PACKETS, 1)[:1], 2 * ports)
    tries, refusals, target = records[::2], records[1::2], records["dst"][0]
    tries["src"], refusals["src"], refusals["dst"] = source, target, source
    tries["src_port"] = refusals["dst_port"] = 40_000 + np.arange(ports)
    tries["dst_port"] = refusals["src_port"] = 1 + np.arange(ports)
    refusals["flags"], refusals["ack"] = _RESET, 1
    records["seconds"], records["microseconds"] = np.divmod(start_us + 500 * np.arange(2 * ports), 1_000_000)
    return records


def times_of(records: np.ndarray) -> np.ndarray:
    """Each record's time in microseconds."""
    return np.asarray(records["seconds"].astype(np.int64) * 1_000_000 + records["microseconds"])
