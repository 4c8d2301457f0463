"""Says whose each frame is: the addresses and ports that the decoder would book it under."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel
from extractors.frames import Frames
from extractors.packets.headers import clear_transport, datagram_key, is_fragment, read_ip, read_transport
from extractors.packets.links import innermost, ip_in_frame
from extractors.packets.packet import PACKET
from extractors.words import Bytes, Records

KEY = ("src_high", "src_low", "src_port", "dst_high", "dst_low", "dst_port", "protocol", "one_way")
_UNREAD, _WHOLE = -1, 0


def identify(frames: Frames, first_number: int) -> pl.DataFrame:
    """A row for each frame with an IP packet: its `number`, the fields of its record, and `KEY`.

    The fragments of one `datagram` share that number, which is otherwise null. Only its `head` has ports.
    """
    packets, datagrams = np.zeros(len(frames.records), PACKET), np.empty(len(frames.records), np.int64)
    _identify(frames.data, frames.records, packets, datagrams)
    rows = pl.DataFrame(
        {
            "number": np.arange(first_number, first_number + len(packets)),
            **{
                name: frames.records[name].copy()
                for name in ("time_us", "captured", "wire_length", "link_type")
            },
            **{name: packets[name].astype(np.int64) for name in KEY[:-1]},
            "one_way": packets["one_way"].copy(),
            "head": packets["fragment_offset"] == 0,
            "datagram": datagrams,
        }
    )
    return rows.filter(pl.col("datagram") != _UNREAD).with_columns(pl.col("datagram").replace(_WHOLE, None))


@kernel
def _identify(data: Bytes, frames: Records, packets: Records, datagrams: NDArray[np.int64]) -> None:
    for index in range(len(frames)):
        frame: Record = frames[index]
        packet: Record = packets[index]
        end = min(frame.start + frame.captured, len(data))
        at = ip_in_frame(data, frame.start, end, frame.link_type)
        if at >= 0:
            at = read_ip(data, at, end, frame.start + max(frame.wire_length, frame.captured), packet)
        if at >= 0:
            at = innermost(data, at, end, True, packet)
        if at >= 0 and is_fragment(packet):
            datagrams[index] = _read_fragment(data, at, end, packet)
        else:
            datagrams[index] = _WHOLE if at >= 0 and read_transport(data, at, end, packet) >= 0 else _UNREAD


@inner
def _read_fragment(data: Bytes, at: int, end: int, packet: Record) -> int:
    """Read the headers in a datagram's first piece, and return a positive number for the datagram."""
    datagram = datagram_key(packet)
    clear_transport(packet)
    if not packet.fragment_offset:
        packet.more_fragments = False
        packet.length = 0xFFFF  # The headers may describe more than this piece holds.
        at = innermost(data, at, end, True, packet)
        if at < 0 or read_transport(data, at, end, packet) < 0:
            clear_transport(packet)
    return datagram & 0x7FFF_FFFF_FFFF_FFFF | 1
