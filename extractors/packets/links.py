"""Finds the IP header behind link layers, tags and tunnels. Each reads only `data[at:end]`."""

from extractors.compiled import Record, inner
from extractors.packets.headers import is_fragment, read_ip, skip_extensions
from extractors.packets.packet import CUT, GRE, NOT_IP, UDP, UNKNOWN_LINK
from extractors.words import Bytes, be16, be32, u8

ETHERNET_LINK = 1
_COOKED, _COOKED_V2, _CISCO_HDLC = 113, 276, 104
_RAW_LINKS = (12, 14, 101, 228, 229)
_LOOPBACK_LINKS = (0, 108)
_PPP_LINKS = (9, 50)
LINK_TYPES = (ETHERNET_LINK, _COOKED, _COOKED_V2, _CISCO_HDLC, *_RAW_LINKS, *_LOOPBACK_LINKS, *_PPP_LINKS)

_IPV4, _IPV6, _ETHERNET, _PPP, _PPPOE = 0x0800, 0x86DD, 0x6558, 0x880B, 0x8864
_VLAN_TAGS = (0x8100, 0x88A8, 0x9100, 0x9200)
_MPLS = (0x8847, 0x8848)
_ERSPAN, _ERSPAN_III = 0x88BE, 0x22EB
_LONGEST_802_3 = 1500
_VXLAN_PORTS = (4789, 8472)
_GENEVE_PORT = 6081
_IP_IN_IP = (4, 41)
_MOST_TUNNELS = 8


@inner
def ip_in_frame(data: Bytes, at: int, end: int, link_type: int) -> int:
    """Return where a frame's IP header starts, or why there is none."""
    if link_type == ETHERNET_LINK:
        ethertype = _ETHERNET
    elif link_type in _RAW_LINKS:
        ethertype = _IPV4
    elif link_type in _LOOPBACK_LINKS:
        ethertype, at = _IPV4, at + 4
    elif link_type in _PPP_LINKS:
        ethertype = _PPP
    elif link_type in (_COOKED, _COOKED_V2, _CISCO_HDLC):
        size = 16 if link_type == _COOKED else 20 if link_type == _COOKED_V2 else 4
        if at + size > end:
            return CUT
        ethertype, at = be16(data, at if link_type == _COOKED_V2 else at + size - 2), at + size
    else:
        return UNKNOWN_LINK
    return _ip_behind(data, at, end, ethertype)


@inner
def trim_to_pppoe(data: Bytes, frame_start: int, ip_start: int, body: int, packet: Record) -> bool:
    """Some routers count Ethernet padding into the IP length. The PPPoE length before it is right."""
    claimed = packet.length
    if ip_start - 10 >= frame_start and be32(data, ip_start - 10) == _PPPOE << 16 | 0x1100:
        packet.length = min(claimed, max(be16(data, ip_start - 4) - 2 - (body - ip_start), 0))
    return bool(packet.length < claimed)


@inner
def innermost(data: Bytes, at: int, end: int, through_udp: bool, packet: Record) -> int:
    """Go into tunnels for as long as they hold IP, and return where the last packet's body starts."""
    for _ in range(_MOST_TUNNELS):
        at = skip_extensions(data, at, end, packet)
        if at < 0 or is_fragment(packet) or (packet.protocol == UDP and not through_udp):
            break
        inside = _ip_in_tunnel(data, at, end, packet)
        body = read_ip(data, inside, end, at + packet.length, packet) if inside >= 0 else inside
        if body < 0:
            break
        at, packet.pieces = body, 1
    return at


@inner
def _ip_in_tunnel(data: Bytes, at: int, end: int, packet: Record) -> int:
    """Return where the IP header inside a packet's body starts. Negative if it is no such tunnel."""
    if packet.protocol in _IP_IN_IP:
        ethertype = _IPV4
    elif packet.protocol == GRE and at + 4 <= end:
        flags, ethertype = be16(data, at), be16(data, at + 2)
        numbered = flags >> 12 & 1
        at += 4 * (1 + (flags >> 15) + (flags >> 13 & 1) + numbered + (flags >> 7 & 1))
        if ethertype == _ERSPAN:  # Type I has no sequence number and no header of its own.
            ethertype, at = _ETHERNET, at + 8 * numbered
    elif packet.protocol == UDP and at + 16 <= end:
        port, first = be16(data, at + 2), u8(data, at + 8)
        if port in _VXLAN_PORTS and first & 0x08:
            ethertype, at = _ETHERNET, at + 16
        elif port == _GENEVE_PORT and first < 0x40:
            ethertype, at = be16(data, at + 10), at + 16 + 4 * first
        else:
            return NOT_IP
    else:
        return NOT_IP
    return _ip_behind(data, at, end, ethertype)


@inner
def _ip_behind(data: Bytes, at: int, end: int, ethertype: int) -> int:
    while at + 8 <= end:
        if ethertype == _IPV4 or ethertype == _IPV6:  # noqa: SIM109
            return at if u8(data, at) >> 4 in (4, 6) else NOT_IP
        if ethertype == _ETHERNET:
            if at + 14 > end:
                return CUT
            ethertype, at = be16(data, at + 12), at + 14
        elif ethertype in _VLAN_TAGS:
            ethertype, at = be16(data, at + 2), at + 4
        elif ethertype in _MPLS:
            if u8(data, at + 2) & 1:  # The last label. A pseudowire's control word starts with 0.
                ethertype, at = (_IPV4, at) if u8(data, at + 4) >> 4 else (_ETHERNET, at + 4)
            at += 4
        elif ethertype == _PPPOE:
            ethertype, at = _PPP, at + 6
        elif ethertype == _PPP:
            at += 2 * (be16(data, at) == 0xFF03)
            at += u8(data, at) == 0
            if u8(data, at) not in (0x21, 0x57):
                return NOT_IP
            ethertype, at = _IPV4, at + 1
        elif ethertype == _ERSPAN_III and at + 12 <= end:
            ethertype, at = _ETHERNET, at + 12 + 8 * (u8(data, at + 11) & 1)
        elif ethertype <= _LONGEST_802_3 and be16(data, at) == 0xAAAA:  # SNAP
            ethertype, at = be16(data, at + 6), at + 8
        else:
            return NOT_IP
    return CUT if ethertype in (_IPV4, _IPV6, _ETHERNET) else NOT_IP
