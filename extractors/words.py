"""Integers out of byte buffers, and a hash of them. Callers check the bounds."""

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import inner

Bytes = NDArray[np.uint8]
Records = NDArray[np.void]


@inner
def u8(data: Bytes, at: int) -> int:
    # An unsigned index spares the test for counting from the end.
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inner
def be16(data: Bytes, at: int) -> int:
    return u8(data, at) << 8 | u8(data, at + 1)


@inner
def be32(data: Bytes, at: int) -> int:
    return be16(data, at) << 16 | be16(data, at + 2)


@inner
def be64(data: Bytes, at: int) -> int:
    return be32(data, at) << 32 | be32(data, at + 4)


@inner
def word32(data: Bytes, at: int, big_endian: bool) -> int:
    if big_endian:
        return be32(data, at)
    return u8(data, at) | u8(data, at + 1) << 8 | u8(data, at + 2) << 16 | u8(data, at + 3) << 24


@inner
def mix(state: int, word: int) -> int:
    """Fold a word into a 64-bit hash."""
    state = (state ^ word) * 0x2545F4914F6CDD1D
    return state ^ (state >> 32 & 0xFFFFFFFF)
