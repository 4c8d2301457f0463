"""The Scapy engine. Scapy splits the file into frames, and dissects nothing."""

import logging
import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any

from scapy.error import Scapy_Exception
from scapy.utils import RawPcapReader

from extractors.captures.inputs import Input
from extractors.captures.parser import starts_capture
from extractors.captures.records import LARGEST_FRAME, LARGEST_RECORD
from extractors.captures.timing import without_strays
from extractors.frames import LAST_TIME_US, Frame, Frames

_BATCH = 1 << 13
_OFFSET_OPTION = 14
logging.getLogger("scapy.runtime").setLevel(logging.ERROR)  # What it warns of is in the report.


def read(source: Input) -> Iterator[Frames]:
    """Yield every whole frame. If the capture is cut or damaged, say where in `source.problem`."""
    frames = _frames(source)
    return without_strays(map(Frames.of, iter(lambda: list(islice(frames, _BATCH)), [])), source)


class _Stream:
    """A capture's content as the file that Scapy expects."""

    name = "capture"

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._buffer = b""
        self._at = 0
        self.position = 0
        self.ran_out = False

    def peek(self, size: int) -> bytes:
        if size > LARGEST_RECORD:
            raise EOFError
        while self._at + size > len(self._buffer) and (piece := next(self._pieces, None)) is not None:
            self._buffer, self._at = self._buffer[self._at :] + piece, 0
        return self._buffer[self._at : self._at + size]

    def read(self, size: int) -> bytes:
        data = self.peek(size)
        self._at += len(data)
        self.position += len(data)
        self.ran_out = self.ran_out or len(data) < size
        return data

    def close(self) -> None:
        """Scapy calls this."""


def _frames(source: Input) -> Iterator[Frame]:
    stream = _Stream(source.content())
    reader: Any = None
    offsets: dict[int, int] = {}
    time_us = 0
    while ahead := stream.peek(12):
        start = stream.position
        try:
            # Scapy would carry one section's interfaces into the next.
            if reader is None or starts_capture(ahead):
                reader, offsets = RawPcapReader(stream), {}  # type: ignore[arg-type]
            elif frame := _next_frame(reader, ahead, offsets, time_us):
                if stream.ran_out:
                    raise EOFError
                time_us = frame[0]
                source.interfaces = max(source.interfaces, len(offsets))
                yield frame
        except (EOFError, Scapy_Exception, struct.error):
            source.stopped_at(start, damaged=not stream.ran_out)
            return


def _next_frame(reader: Any, ahead: bytes, offsets: dict[int, int], time_us: int) -> Frame | None:
    """Read one record. `offsets` gathers the interfaces' clock offsets, which Scapy ignores."""
    if not hasattr(reader, "interfaces"):
        if len(ahead) == 12 and struct.unpack(reader.endian + "8xI", ahead)[0] > LARGEST_FRAME:
            raise EOFError
        data, meta = reader._read_packet(LARGEST_FRAME)
        time_us = meta.sec * 1_000_000 + meta.usec // (1000 if reader.nano else 1)
        return (time_us, reader.linktype & 0xFFFF, meta.wirelen, data) if data or meta.wirelen else None
    kind, size, interface = struct.unpack(reader.endian + "3I", ahead.ljust(12))
    if kind == 1:
        offset = reader._read_options(reader.f.peek(size)[16:-4]).get(_OFFSET_OPTION, bytes(8))
        offsets[len(reader.interfaces)] = struct.unpack(reader.endian + "q", offset)[0] * 1_000_000
    if kind == 3 and reader.interfaces:  # Scapy reads a snap length of 0, which means none, as 0.
        link_type, snap_length, options = reader.interfaces[0]
        reader.interfaces[0] = link_type, snap_length or LARGEST_FRAME, options
    if not (found := reader._read_block(LARGEST_FRAME)):
        return None
    data, meta = found
    if meta.tshigh is not None:
        (ticks,) = struct.unpack(">q", struct.pack(">2I", meta.tshigh, meta.tslow))
        time_us = min(max(ticks * 1_000_000 // meta.tsresol + offsets.get(interface, 0), 0), LAST_TIME_US)
    return time_us, meta.linktype, meta.wirelen, data
