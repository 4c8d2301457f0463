"""Tells a mirror port's second copy of a packet from a real repeat.

A copy has the same addresses, IP id, length and first bytes, and follows at once. So does a flood of
identical packets, and so may an acknowledgement without an IP id. Those are halved only while
the packets before them came in pairs too.
"""

import numpy as np

from extractors.compiled import Record, inner
from extractors.packets.packet import FIN, SYN, TCP
from extractors.words import Bytes, Records, be32, mix, u8

SIGHTING = np.dtype([("digest", "i8"), ("time_us", "i8"), ("repeats", "i4"), ("mirrored", "?")], align=True)
SIGHTINGS = 1 << 13
_WINDOW_US, _MIRRORED_WINDOW_US = 1000, 10_000
_COMPARED_BYTES = 48
_CONVINCED, _MOST_EVIDENCE = 2, 16


@inner
def is_copy(data: Bytes, at: int, end: int, packet: Record, sightings: Records, totals: Record) -> bool:
    """Take note of a packet whose body is `data[at:end]`, and say whether to drop it."""
    # The TTL is left out: a router between two mirrored ports lowers it.
    digest = mix(mix(mix(mix(1, packet.src_low), packet.dst_low), packet.src_high), packet.dst_high)
    digest = mix(mix(digest, packet.ip_id << 16 | packet.fragment_offset), packet.length)
    for word in range(at, min(end, at + min(packet.length, _COMPARED_BYTES)) - 3, 4):
        digest = mix(digest, be32(data, word))
    seen: Record = sightings[digest & (SIGHTINGS - 1)]
    window = _MIRRORED_WINDOW_US if seen.mirrored else _WINDOW_US
    if seen.digest == digest and abs(packet.time_us - seen.time_us) <= window:
        seen.repeats += 1
    else:
        seen.digest, seen.repeats, seen.mirrored = digest, 0, totals.mirroring >= _CONVINCED
    seen.time_us = packet.time_us
    if seen.mirrored:
        copy = seen.repeats % 2 == 1
    else:
        copy = seen.repeats == 1 and not _may_be_repeated_ack(data, at, end, packet)
    totals.mirroring = min(totals.mirroring + 2, _MOST_EVIDENCE) if copy else max(totals.mirroring - 1, 0)
    return bool(copy)


@inner
def _may_be_repeated_ack(data: Bytes, at: int, end: int, packet: Record) -> bool:
    if packet.protocol != TCP or packet.ip_id or at + 14 > end:
        return False
    return bool(packet.length == (u8(data, at + 12) >> 4) * 4 and not u8(data, at + 13) & (SYN | FIN))
