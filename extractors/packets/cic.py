"""Decodes frames as CICFlowMeter does with jNetPcap: each by itself, and as far as it was captured."""

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel
from extractors.packets.headers import clear_transport, read_ip, read_transport
from extractors.packets.links import ETHERNET_LINK, innermost, ip_in_frame
from extractors.packets.packet import ICMP, TCP, UDP
from extractors.words import Bytes, Records, be16, u8

_UNREACHABLE, _PARAMETER_PROBLEM = 3, 12


@kernel
def decode_as_cic(data: Bytes, frames: Records, skipped: NDArray[np.int64], out: Records) -> int:
    written = 0
    for index in range(len(frames)):
        frame: Record = frames[index]
        packet: Record = out[written]
        packet.time_us, packet.pieces, packet.frame = frame.time_us, 1, index
        end = min(frame.start + frame.captured, len(data))
        start = ip_in_frame(data, frame.start, end, frame.link_type)
        at = read_ip(data, start, end, end, packet) if start >= 0 else start
        at = innermost(data, at, end, False, packet) if at >= 0 else at
        if at < 0:
            skipped[at] += 1
            continue
        on_ethernet = frame.link_type == ETHERNET_LINK
        is_tagged = on_ethernet and be16(data, frame.start + 12) == 0x8100
        if not is_tagged:  # Behind a VLAN tag, padding counts as payload.
            end = min(end, at + packet.length)
            if on_ethernet and packet.version == 4 and be16(data, start + 2) == 0:
                end = at  # And here segmentation offload leaves nothing of the packet.
        if not _read_ports(data, at, end, packet):
            clear_transport(packet)
            packet.protocol = packet.payload = 0
        written += 1
    return written


@inner
def _read_ports(data: Bytes, at: int, end: int, packet: Record) -> bool:
    if packet.fragment_offset:
        return False
    if packet.protocol == ICMP and at + 28 <= end and u8(data, at) in (_UNREACHABLE, _PARAMETER_PROBLEM):
        # The header that an ICMP error quotes is taken for the message's own.
        packet.protocol = u8(data, at + 17)
        at += 8 + (u8(data, at + 8) & 15) * 4
    if packet.protocol not in (TCP, UDP) or at + (20 if packet.protocol == TCP else 8) > end:
        return False
    packet.length = 1 << 16
    body = read_transport(data, at, end, packet)
    packet.header, packet.payload = min(packet.header, end - at), max(end - body, 0)
    return body >= 0
