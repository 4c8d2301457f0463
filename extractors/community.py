"""Community ID, version 1: https://github.com/corelight/community-id-spec.

Its message fits one block of SHA-1. Hashing that here is several times as fast as a call for each flow.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel
from extractors.packets.packet import ICMP, ICMP6, SCTP, TCP, UDP
from extractors.words import Bytes, Records, be32

_WORD = 0xFFFFFFFF
_INITIAL = (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0)


def community_ids(flows: Records, seed: int) -> pl.Series:
    digests = np.empty((len(flows), 20), np.uint8)
    _hash_flows(flows, seed, np.empty(64, np.uint8), np.empty(80, np.int64), digests)
    return "1:" + pl.Series(digests).cast(pl.List(pl.UInt8)).cast(pl.Binary).bin.encode("base64")


@kernel
def _hash_flows(flows: Records, seed: int, block: Bytes, words: NDArray[np.int64], digests: Bytes) -> None:
    for index in range(len(flows)):
        flow: Record = flows[index]
        first = 0 if flow.one_way else _lower_end(flow)
        at = _put(block, 0, seed, 2)
        for end in (first, 1 - first):
            at = _put(block, at, flow.high[end], 8 if flow.version == 6 else 0)
            at = _put(block, at, flow.low[end], 8 if flow.version == 6 else 4)
        at = _put(block, at, flow.protocol * 256, 2)
        if flow.protocol in (ICMP, TCP, UDP, ICMP6, SCTP):
            at = _put(block, at, flow.port[first] * 65536 + flow.port[1 - first], 4)
        _sha1(block, at, words, digests[index])


@inner
def _lower_end(flow: Record) -> int:
    if flow.high[0] != flow.high[1]:
        return int(np.uint64(flow.high[0]) > np.uint64(flow.high[1]))
    if flow.low[0] != flow.low[1]:
        return int(np.uint64(flow.low[0]) > np.uint64(flow.low[1]))
    return int(flow.port[0] > flow.port[1])


@inner
def _put(data: Bytes, at: int, value: int, size: int) -> int:
    for place in range(size):
        data[at + place] = value >> 8 * (size - 1 - place) & 0xFF
    return at + size


@inner
def _rotate(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & _WORD


@inner
def _sha1(block: Bytes, length: int, words: NDArray[np.int64], digest: Bytes) -> None:
    """FIPS 180-4, for a message of under 56 bytes at the start of `block`."""
    for place in range(length, 62):
        block[place] = 0x80 if place == length else 0
    _put(block, 62, 8 * length, 2)
    a, b, c, d, e = _INITIAL
    for t in range(80):
        if t < 16:
            words[t] = be32(block, 4 * t)
        else:
            words[t] = _rotate(words[t - 3] ^ words[t - 8] ^ words[t - 14] ^ words[t - 16], 1)
        if t < 20:
            mixed = (b & c | ~b & d) + 0x5A827999
        elif t < 40:
            mixed = (b ^ c ^ d) + 0x6ED9EBA1
        elif t < 60:
            mixed = (b & c | b & d | c & d) + 0x8F1BBCDC
        else:
            mixed = (b ^ c ^ d) + 0xCA62C1D6
        a, b, c, d, e = _rotate(a, 5) + mixed + e + words[t] & _WORD, a, _rotate(b, 30), c, d
    for place, word in enumerate((a, b, c, d, e)):
        _put(digest, 4 * place, _INITIAL[place] + word, 4)
