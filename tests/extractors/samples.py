"""One connection's packets inside every link layer and tunnel that the decoder knows."""

import struct

from scapy.contrib.erspan import ERSPAN_II, ERSPAN_III, ERSPAN_PlatformSpecific
from scapy.contrib.geneve import GENEVE
from scapy.contrib.mpls import MPLS
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import GRE, LLC, SNAP, CookedLinux, CookedLinuxV2, Dot1AD, Dot1Q, Dot3
from scapy.layers.ppp import PPPoE
from scapy.layers.vxlan import VXLAN

from tests.extractors.factories import ETHER, ip


def _type(packet):
    return 0x0800 if isinstance(packet, IP) else 0x86DD


def _ppp(packet):
    return struct.pack(">H", 0x21 if isinstance(packet, IP) else 0x57) + bytes(packet)


def _outer(**fields):
    return ETHER / ip("192.0.2.1", "192.0.2.2", **fields)


def _inner(packet):
    return bytes(ETHER / packet)


WRAPPERS = {
    "ethernet": (1, lambda p: ETHER / p),
    "vlan": (1, lambda p: ETHER / Dot1Q(vlan=5) / p),
    "qinq": (1, lambda p: ETHER / Dot1AD(vlan=5) / Dot1Q(vlan=6) / p),
    "snap": (1, lambda p: Dot3(src=ETHER.src, dst=ETHER.dst) / LLC() / SNAP(code=_type(p)) / bytes(p)),
    "mpls": (1, lambda p: ETHER / MPLS(s=0) / MPLS(s=1) / p),
    "pseudowire": (1, lambda p: ETHER / MPLS(s=1) / (bytes(4) + _inner(p))),
    "pppoe": (1, lambda p: ETHER / PPPoE() / _ppp(p)),
    "ppp": (9, lambda p: b"\xff\x03" + _ppp(p)),
    "cisco hdlc": (104, lambda p: struct.pack(">HH", 0x0F00, _type(p)) + bytes(p)),
    "cooked": (113, lambda p: CookedLinux(proto=_type(p)) / bytes(p)),
    "cooked v2": (276, lambda p: CookedLinuxV2(proto=_type(p)) / bytes(p)),
    "raw": (101, bytes),
    "loopback": (0, lambda p: struct.pack("<I", 2 if isinstance(p, IP) else 30) + bytes(p)),
    "ip in ip": (1, lambda p: _outer() / p),
    "ip in ipv6": (1, lambda p: ETHER / ip("2001:db8:f::1", "2001:db8:f::2") / p),
    "gre": (1, lambda p: _outer() / GRE(chksum_present=1, key_present=1, proto=_type(p)) / bytes(p)),
    "gre in gre": (1, lambda p: _outer() / GRE() / _outer()[IP] / GRE(proto=_type(p)) / bytes(p)),
    "gretap": (1, lambda p: _outer() / GRE(proto=0x6558) / _inner(p)),
    "erspan 1": (1, lambda p: _outer() / GRE(proto=0x88BE) / _inner(p)),
    "erspan 2": (1, lambda p: _outer() / GRE(proto=0x88BE, seqnum_present=1) / ERSPAN_II() / _inner(p)),
    "erspan 3": (1, lambda p: _outer() / GRE() / ERSPAN_III(o=1) / ERSPAN_PlatformSpecific() / _inner(p)),
    "vxlan": (1, lambda p: _outer() / UDP(sport=5, dport=4789) / VXLAN(flags=8) / _inner(p)),
    "geneve": (1, lambda p: _outer() / UDP(sport=5, dport=6081) / GENEVE(proto=0x6558) / _inner(p)),
}
