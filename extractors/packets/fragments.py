"""Puts IP fragments together, in any order. Only a datagram's length and first bytes are kept."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner
from extractors.packets.headers import datagram_key
from extractors.packets.packet import PACKET
from extractors.words import Bytes, Records

DATAGRAMS = 1 << 12
PATIENCE_US = 2_000_000
_HEAD = 256  # Room for the headers of a tunnel and of what it carries.
_PROGRESS = np.dtype([("key", "i8"), ("received", "i8"), ("total", "i8"), ("blocks", "i8"), ("open", "?")])


class Datagrams(NamedTuple):
    """A ring of datagrams, oldest first, and their places by hash."""

    packets: Records
    progress: Records
    heads: Bytes
    places: NDArray[np.int64]

    @classmethod
    def empty(cls) -> "Datagrams":
        return cls(
            np.zeros(DATAGRAMS, PACKET),
            np.zeros(DATAGRAMS, _PROGRESS),
            np.zeros((DATAGRAMS, _HEAD), np.uint8),
            np.zeros(DATAGRAMS * 16, np.int64),
        )


@inner
def add_fragment(data: Bytes, at: int, end: int, piece: Record, datagrams: Datagrams, totals: Record) -> int:
    """Add the fragment whose share is `data[at:end]`. Return its datagram's place if that is now whole."""
    key = datagram_key(piece)
    bucket = key & (len(datagrams.places) - 1)
    place = int(datagrams.places[bucket])
    progress: Record = datagrams.progress[place]
    if not progress.open or progress.key != key:
        place = datagrams.places[bucket] = totals.datagrams_begun % DATAGRAMS
        totals.datagrams_begun += 1
        datagrams.packets[place] = piece
        datagrams.packets[place]["pieces"] = 0
        progress = datagrams.progress[place]
        progress.key, progress.received, progress.total, progress.blocks, progress.open = key, 0, 0, 0, True
    whole: Record = datagrams.packets[place]
    whole.pieces += 1
    progress.received += piece.length
    if not piece.more_fragments:
        progress.total = piece.fragment_offset + piece.length
    for index in range(min(end - at, piece.length, _HEAD - piece.fragment_offset)):
        position = piece.fragment_offset + index
        datagrams.heads[place, position] = data[at + index]
        if index % 8 == 7 or index == piece.length - 1:
            progress.blocks |= 1 << position // 8
    if progress.total == 0 or progress.received < progress.total or not progress.blocks & 1:
        return -1
    whole.time_us = piece.time_us
    return place


@inner
def close_datagram(datagrams: Datagrams, place: int) -> int:
    """Make one packet of what has arrived, and return how many of its first bytes are known."""
    progress: Record = datagrams.progress[place]
    whole: Record = datagrams.packets[place]
    progress.open = whole.more_fragments = False
    whole.fragment_offset = 0
    whole.length = min(progress.received, progress.total or progress.received)
    known = 0
    while progress.blocks >> known // 8 & 1:
        known += 8
    return int(min(known, whole.length))
