"""Finds the frames in a stretch of a pcap or pcapng file.

Both scans return the frames found, where they stopped, and why.
"""

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import inner, kernel
from extractors.frames import LAST_TIME_US
from extractors.words import Bytes, Records, be32, word32

NEEDS_MORE, AT_HEADER, DAMAGED = range(3)
LARGEST_RECORD = 1 << 24
SECTION_BLOCK, INTERFACE_BLOCK = 0x0A0D0D0A, 1
_OLD_PACKET_BLOCK, _SIMPLE_PACKET_BLOCK, _PACKET_BLOCK = 2, 3, 6
LARGEST_FRAME = 1 << 20


@kernel
def scan_pcap(
    data: Bytes, at: int, big_endian: bool, link_type: int, ticks_per_us: int, header: int, frames: Records
) -> tuple[int, int, int]:
    count = 0
    while at + header <= len(data) and count < len(frames):
        if _begins_another_file(data, at):
            return count, at, AT_HEADER
        captured = word32(data, at + 8, big_endian)
        if captured > LARGEST_FRAME:
            return count, at, DAMAGED
        if at + header + captured > len(data):
            break
        fraction = word32(data, at + 4, big_endian)
        frame = frames[count]
        frame["time_us"] = word32(data, at, big_endian) * 1_000_000 + fraction // ticks_per_us
        frame["start"] = at + header
        frame["captured"] = captured
        frame["wire_length"] = word32(data, at + 12, big_endian)
        frame["link_type"] = link_type
        count += frame["wire_length"] > 0 or captured > 0  # A crash can leave a file padded with zeros.
        at += header + captured
    return count, at, NEEDS_MORE


@inner
def _begins_another_file(data: Bytes, at: int) -> bool:
    """Whether a file header stands where a record should, as after `cat a.pcap b.pcap`."""
    magic, version = be32(data, at), be32(data, at + 4)
    if magic == SECTION_BLOCK:
        return be32(data, at + 8) == 0x1A2B3C4D or be32(data, at + 8) == 0x4D3C2B1A
    return (magic >> 16 == 0xA1B2 and version == 0x00020004) or (
        magic & 0xFFFF == 0xB2A1 and version == 0x02000400
    )


@kernel
def scan_pcapng(
    data: Bytes, at: int, big_endian: bool, interfaces: NDArray[np.int64], time_us: int, frames: Records
) -> tuple[int, int, int]:
    """`interfaces` has a row each: link type, snap length, ticks a second, offset in seconds."""
    count = 0
    while at + 12 <= len(data) and count < len(frames):
        kind, size = word32(data, at, big_endian), word32(data, at + 4, big_endian)
        if _begins_another_file(data, at):
            return count, at, AT_HEADER
        if size < 12 or size % 4 or size > LARGEST_RECORD:
            return count, at, DAMAGED
        if at + size > len(data):
            break
        if word32(data, at + size - 4, big_endian) != size:
            return count, at, DAMAGED
        if kind == INTERFACE_BLOCK:
            return count, at, AT_HEADER
        frame = frames[count]
        if kind == _PACKET_BLOCK or kind == _OLD_PACKET_BLOCK:  # noqa: SIM109
            interface = word32(data, at + 8, big_endian)
            if kind == _OLD_PACKET_BLOCK:
                interface = interface >> 16 if big_endian else interface & 0xFFFF
            if size < 32 or interface >= len(interfaces) or word32(data, at + 20, big_endian) > size - 32:
                return count, at, DAMAGED
            ticks = word32(data, at + 12, big_endian) << 32 | word32(data, at + 16, big_endian)
            time_us = _microseconds(ticks, interfaces[interface, 2], interfaces[interface, 3])
            frame["start"] = at + 28
            frame["captured"] = word32(data, at + 20, big_endian)
            frame["wire_length"] = word32(data, at + 24, big_endian)
        elif kind == _SIMPLE_PACKET_BLOCK:  # It has no time, and takes that of the frame before.
            interface = 0
            if size < 16 or len(interfaces) == 0:
                return count, at, DAMAGED
            frame["start"] = at + 12
            frame["wire_length"] = word32(data, at + 8, big_endian)
            frame["captured"] = min(frame["wire_length"], size - 16, interfaces[0, 1])
        else:
            at += size
            continue
        frame["time_us"] = time_us
        frame["link_type"] = interfaces[interface, 0]
        count += 1
        at += size
    return count, at, NEEDS_MORE


@inner
def _microseconds(ticks: int, per_second: int, offset_s: int) -> int:
    seconds, rest = ticks // per_second, ticks % per_second
    exact = per_second <= 1 << 43  # Beyond that the product overflows.
    fraction = rest * 1_000_000 // per_second if exact else rest // (per_second // 1_000_000)
    seconds = min(max(seconds + offset_s, -1), LAST_TIME_US // 1_000_000)
    return min(max(seconds * 1_000_000 + fraction, 0), LAST_TIME_US)
