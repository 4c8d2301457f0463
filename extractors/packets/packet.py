"""A decoded packet, and the reasons why a frame may give none."""

import numpy as np

PACKET = np.dtype(
    [
        ("time_us", "i8"),
        ("src_high", "i8"),  # An IPv4 address is the low half.
        ("src_low", "i8"),
        ("dst_high", "i8"),
        ("dst_low", "i8"),
        ("length", "i8"),  # From the transport header on, by the IP header's word.
        ("payload", "i8"),
        ("sequence", "u4"),
        ("ip_id", "u4"),
        ("pieces", "i4"),  # How many fragments it came in.
        ("frame", "i4"),  # Its frame's place in the batch.
        ("fragment_offset", "u2"),
        ("src_port", "u2"),
        ("dst_port", "u2"),
        ("window", "u2"),
        ("extensions", "u2"),  # Bytes of IPv6 extension headers.
        ("version", "u1"),
        ("protocol", "u1"),
        ("header", "u1"),
        ("flags", "u1"),
        ("more_fragments", "?"),
        ("one_way", "?"),  # An ICMP message of a type that has no reply.
        ("quoted", "?"),  # Not a packet: the one that an ICMP unreachable refers to.
    ],
    align=True,
)

ICMP, TCP, UDP, GRE, ICMP6, SCTP = 1, 6, 17, 47, 58, 132
FIN, SYN, RST, PSH, ACK, URG, ECE, CWR = (1 << bit for bit in range(8))

# Where an offset is expected, these stand for a failure. They also index the counts from the end.
NOT_IP, UNKNOWN_LINK, CUT, MALFORMED, COPY, INCOMPLETE, NOT_IN_PROFILE = range(-1, -8, -1)
SKIP_REASONS = {
    NOT_IP: "not IP (ARP, for example)",
    UNKNOWN_LINK: "unsupported link type",
    CUT: "cut off inside the headers",
    MALFORMED: "malformed headers",
    COPY: "duplicates, as from a mirror port",
    INCOMPLETE: "fragments of incomplete datagrams",
    NOT_IN_PROFILE: "a protocol for which Zeek has no flows",
}
