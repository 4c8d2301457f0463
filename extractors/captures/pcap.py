"""Writes the plainest pcap: little-endian, in microseconds."""

import struct


def file_header(link_type: int, snap_length: int) -> bytes:
    return struct.pack("<IHH4I", 0xA1B2C3D4, 2, 4, 0, 0, snap_length, link_type)


def record(time_us: int, wire_length: int, content: bytes) -> bytes:
    return struct.pack("<4I", *divmod(time_us, 1_000_000), len(content), wire_length) + content
