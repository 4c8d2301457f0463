"""Feeds damaged frames and files to the compiled code, with Numba's bounds checks on.

NUMBA_BOUNDSCHECK=1 python -m tests.extractors.fuzz EXAMPLES SEED
"""

import sys

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from scapy.layers.inet import UDP, fragment
from scapy.layers.inet6 import ICMPv6DestUnreach, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop, fragment6
from scapy.layers.l2 import GRE

from extractors.captures.parser import CaptureParser
from extractors.frames import Frames
from extractors.packets.decoder import Decoder
from extractors.profiles.rules import Rules
from tests.extractors.factories import frames, ip, pcap, pcapng, tcp, udp, unreachable
from tests.extractors.samples import WRAPPERS

IPV6 = ("2001:db8::1", "2001:db8::2")
PACKETS = [tcp("PA", 9), udp(hosts=IPV6), unreachable(udp()), unreachable(tcp("S"))]
PACKETS += [ip(*IPV6) / ICMPv6DestUnreach() / udp(hosts=IPV6), *fragment(ip() / GRE() / tcp("A", 9), 24)]
PACKETS += fragment6(ip(*IPV6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrFragment() / UDP() / bytes(30), 80)
FRAMES = [frames([(0, wrap(packet))], link)[0] for link, wrap in WRAPPERS.values() for packet in PACKETS]
FILES = [pcap(FRAMES[:2]), pcapng(FRAMES[:2]) + pcap(FRAMES[:1], ">"), pcapng(FRAMES[:1], ">") * 2]
DECODERS = [Decoder(Rules.SENSOR), Decoder(Rules.CIC)]

telling = st.sampled_from([0, 1, 2, 3, 4, 6, 8, 12, 16, 17, 41, 44, 47, 51, 58, 0x45, 0x4F, 0x60, 0x81, 0xFF])
edits = st.lists(st.tuples(st.integers(0, 400), telling | st.integers(0, 255)), max_size=5)


def damaged(content, changes):
    data = bytearray(content)
    for place, value in changes:
        data[place % len(data)] = value
    return data


def decode_every_prefix(frame, data):
    """Each lies in a buffer of its own, so that one byte too far is out of bounds."""
    time_us, link_type, wire_length, _ = frame
    whole = Frames.of([(time_us, link_type, wire_length, data)])
    for length in range(len(data) + 1):
        whole.records["captured"] = length
        whole.records["time_us"] += 30_000
        for decoder in DECODERS:
            packets = decoder.decode(Frames(whole.data[:length], whole.records))
            assert min(packets["payload"].tolist(), default=0) >= 0


@given(st.sampled_from(FRAMES), edits)
def fuzz_frames(frame, changes):
    decode_every_prefix(frame, damaged(frame[3], changes))


@given(st.sampled_from(FILES), edits)
def fuzz_files(content, changes):
    data = np.frombuffer(damaged(content, changes), np.uint8)
    for length in range(len(data) % 4, len(data) + 1, 4):
        parser = CaptureParser()
        for _, start, captured, *_ in parser.parse(data[:length]).records.tolist():
            assert 0 <= start <= start + captured <= parser.offset <= length


def main(examples, fixed_seed):
    outside = Frames.of(FRAMES[:1])
    outside.records["start"] = -20
    with pytest.raises(IndexError):  # The checks are on.
        DECODERS[0].decode(outside)
    for frame in FRAMES:
        decode_every_prefix(frame, frame[3])
    for target in (fuzz_frames, fuzz_files):
        seed(fixed_seed)(settings(max_examples=examples, deadline=None, database=None)(target))()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
