"""Packets as the datasets' original tools see them."""

import numpy as np

from extractors.packets.packet import ICMP, ICMP6, TCP, UDP
from extractors.words import Records


def as_zeek_sees(packets: Records) -> Records:
    """Only TCP, UDP and ICMP, with IPv6 extension headers counted as payload."""
    packets["payload"] += packets["extensions"]
    return np.compress(np.isin(packets["protocol"], (TCP, UDP, ICMP, ICMP6)), packets)


def as_cic_sees(packets: Records) -> Records:
    """Payload as far as it was captured. Whatever is neither TCP nor UDP is an empty protocol 0."""
    packets["payload"] = np.minimum(packets["payload"], packets["captured"])
    other = ~np.isin(packets["protocol"], (TCP, UDP))
    for field in ("protocol", "src_port", "dst_port", "header", "payload", "one_way"):
        packets[field][other] = 0
    return packets
