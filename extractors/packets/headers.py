"""Reads IP and transport headers into a packet. Each reads only `data[at:end]`.

Lengths come from the headers, so neither padding nor a short snap length changes them.
"""

import numpy as np

from extractors.compiled import Record, inner
from extractors.packets.packet import CUT, ICMP, ICMP6, MALFORMED, SCTP, TCP, UDP
from extractors.words import Bytes, be16, be32, be64, mix, u8

_FRAGMENT, _AUTHENTICATION = 44, 51
_IPV6_EXTENSIONS = (0, 43, _FRAGMENT, 60)

# For ICMP and ICMPv6, the type that answers each type or is answered by it; -1 if there is none.
_COUNTERPARTS = np.full((2, 256), -1, np.int16)
for _row, _pairs in enumerate(
    (
        ((8, 0), (13, 14), (15, 16), (10, 9), (17, 18)),
        ((128, 129), (130, 131), (133, 134), (135, 136), (139, 140), (144, 145)),
    )
):
    for _request, _reply in _pairs:
        _COUNTERPARTS[_row, [_request, _reply]] = _reply, _request


@inner
def read_ip(data: Bytes, at: int, end: int, wire_end: int, packet: Record) -> int:
    """Return where the body starts. On a failure the packet is left as it was."""
    if at + 20 > end:
        return CUT
    version = u8(data, at) >> 4
    if version == 4:
        size = (u8(data, at) & 15) * 4
        total = be16(data, at + 2) or wire_end - at  # Segmentation offload leaves 0.
        if size < 20 or total < size:
            return MALFORMED
        packet.src_high = packet.dst_high = 0
        packet.src_low, packet.dst_low = be32(data, at + 12), be32(data, at + 16)
        packet.protocol = u8(data, at + 9)
        packet.ip_id = be16(data, at + 4)
        packet.fragment_offset = (be16(data, at + 6) & 0x1FFF) * 8
        packet.more_fragments = u8(data, at + 6) & 0x20 != 0
    elif version == 6:
        size = 40
        if at + size > end:
            return CUT
        total = size + be16(data, at + 4) if be16(data, at + 4) else max(wire_end - at, size)
        packet.src_high, packet.src_low = be64(data, at + 8), be64(data, at + 16)
        packet.dst_high, packet.dst_low = be64(data, at + 24), be64(data, at + 32)
        packet.protocol = u8(data, at + 6)
        packet.ip_id = packet.fragment_offset = 0
        packet.more_fragments = False
    else:
        return MALFORMED
    packet.version = version
    packet.length = total - size
    packet.extensions = 0
    return at + size


@inner
def is_fragment(packet: Record) -> bool:
    return bool(packet.more_fragments or packet.fragment_offset > 0)


@inner
def datagram_key(packet: Record) -> int:
    """A hash of what all fragments of one datagram have in common."""
    ends = mix(mix(mix(mix(1, packet.src_low), packet.dst_low), packet.src_high), packet.dst_high)
    return mix(ends, packet.ip_id << 8 | packet.protocol)


@inner
def skip_extensions(data: Bytes, at: int, end: int, packet: Record) -> int:
    """Return where the transport header, or a fragment's share of the datagram, starts."""
    while not is_fragment(packet) and (
        packet.protocol == _AUTHENTICATION or (packet.version == 6 and packet.protocol in _IPV6_EXTENSIONS)
    ):
        if at + 8 > end:
            return CUT
        if packet.protocol == _FRAGMENT:
            size = 8
            packet.fragment_offset = be16(data, at + 2) & 0xFFF8
            packet.more_fragments = u8(data, at + 3) & 1 != 0
            packet.ip_id = be32(data, at + 4)
        else:
            size = 8 + u8(data, at + 1) * (4 if packet.protocol == _AUTHENTICATION else 8)
        if size > packet.length:
            return MALFORMED
        packet.protocol = u8(data, at)
        packet.length -= size
        packet.extensions += 0 if is_fragment(packet) else size
        at += size
    return at


@inner
def clear_transport(packet: Record) -> None:
    """Treat the whole body as payload, as for a protocol that has no ports."""
    packet.src_port = packet.dst_port = packet.header = packet.flags = packet.window = packet.sequence = 0
    packet.one_way = packet.quoted = False
    packet.payload = packet.length


@inner
def read_transport(data: Bytes, at: int, end: int, packet: Record) -> int:
    """Return where the payload starts. An ICMP message's ports are those of Zeek and Community ID."""
    clear_transport(packet)
    protocol = packet.protocol
    if protocol not in (TCP, UDP, ICMP, ICMP6, SCTP):
        return at
    size = 20 if protocol == TCP else 12 if protocol == SCTP else 8
    if packet.length < size:
        return MALFORMED
    if at + (16 if protocol == TCP else 4) > end:
        return CUT
    if protocol in (ICMP, ICMP6):
        counterpart = _COUNTERPARTS[int(protocol == ICMP6), u8(data, at)]
        packet.one_way = counterpart < 0
        packet.src_port = u8(data, at)
        packet.dst_port = u8(data, at + 1) if packet.one_way else counterpart
    else:
        packet.src_port, packet.dst_port = be16(data, at), be16(data, at + 2)
    if protocol == TCP:
        size = (u8(data, at + 12) >> 4) * 4
        if size < 20 or size > packet.length:
            return MALFORMED
        packet.sequence = be32(data, at + 4)
        packet.flags = u8(data, at + 13)
        packet.window = be16(data, at + 14)
    packet.header = size
    packet.payload = packet.length - size
    return at + size


@inner
def read_quote(data: Bytes, at: int, end: int, message: Record, quote: Record) -> bool:
    """If `message` is an ICMP unreachable, read the packet that it quotes from `at` on."""
    if message.src_port != (3 if message.protocol == ICMP else 1) or message.protocol not in (ICMP, ICMP6):
        return False
    if message.protocol == ICMP and message.dst_port == 4:  # "Fragmentation needed" refuses nothing.
        return False
    at = read_ip(data, at, end, end, quote)
    at = skip_extensions(data, at, end, quote) if at >= 0 else at
    if at < 0 or at + 4 > end or quote.fragment_offset:
        return False
    if quote.protocol == TCP:  # Only its first eight bytes need be quoted.
        clear_transport(quote)
        quote.src_port, quote.dst_port = be16(data, at), be16(data, at + 2)
    elif read_transport(data, at, end, quote) < 0:
        return False
    quote.time_us, quote.frame = message.time_us, message.frame
    quote.quoted = True
    return True
