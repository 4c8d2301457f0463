"""Parses pcap and pcapng, known by their first bytes. It is handed the bytes and does no I/O."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from extractors.captures import records
from extractors.frames import FRAME, Frames
from extractors.words import Bytes, Records

# Magic number: ticks in a microsecond, and the size of a record's header.
_PCAP_KINDS = {0xA1B2C3D4: (1, 16), 0xA1B23C4D: (1000, 16), 0xA1B2CD34: (1, 24)}
_PCAPNG_MAGIC = records.SECTION_BLOCK.to_bytes(4)
_FILE_HEADER = 24
_SMALLEST_RECORD = 16
_RESOLUTION_OPTION, _OFFSET_OPTION = 9, 14
_NO_INTERFACES = np.empty((0, 4), np.int64)
_MOST_INTERFACES = 1 << 14


def is_capture(start: bytes) -> bool:
    """Whether a file that starts with these bytes is pcap or pcapng."""
    magic = start[:4]
    return magic == _PCAPNG_MAGIC or any(int.from_bytes(m) in _PCAP_KINDS for m in (magic, magic[::-1]))


def starts_capture(ahead: bytes) -> bool:
    """Whether these twelve bytes, where a record should start, begin another file or section."""
    return is_capture(ahead) and (
        ahead[4:8] in (b"\0\2\0\4", b"\2\0\4\0") or ahead[8:12] in (b"\x1a\x2b\x3c\x4d", b"\x4d\x3c\x2b\x1a")
    )


class CaptureParser:
    """Where the reading of a file stands."""

    def __init__(self) -> None:
        self.offset = 0  # Of the first byte that is not parsed yet, after decompression.
        self.unparsed = 0  # How many bytes were left over last time.
        self.damaged = False
        self.interfaces = _NO_INTERFACES
        self._big_endian = False
        self._pcap: tuple[int, ...] = ()  # Link type, ticks in a microsecond, header size.
        self._time_us = 0

    def stream(self, pieces: Iterable[bytes], least: int = 1) -> Iterator[Frames]:
        """Parse whenever `least` bytes have gathered."""
        gathered: list[bytes | bytearray] = []
        size = 0
        for piece in chain(pieces, [None]):
            gathered.append(piece or b"")
            size += len(gathered[-1])
            if piece is None or size >= least:
                data = bytearray().join(gathered)
                frames = self.parse(np.frombuffer(data, np.uint8))
                gathered, size = [data[size - self.unparsed :]], self.unparsed
                yield frames
            if self.damaged:
                break

    def parse(self, data: Bytes) -> Frames:
        """Return the whole frames in `data`, which starts at `offset`, and move `offset` past them."""
        frames = np.empty(len(data) // _SMALLEST_RECORD + 1, FRAME)
        count = at = 0
        stop = records.NEEDS_MORE if self.offset else records.AT_HEADER
        while not self.damaged:
            if stop == records.AT_HEADER:
                if not (size := self._read_header(data[at:].data)):
                    break
                at += size
            found, at, stop = self._scan(data, at, frames[count:])
            count += found
            self._time_us = int(frames["time_us"][count - 1]) if count else self._time_us
            self.damaged = stop == records.DAMAGED
            if stop == records.NEEDS_MORE:
                break
        self.offset, self.unparsed = self.offset + at, len(data) - at
        return Frames(data, frames[:count])

    def _scan(self, data: Bytes, at: int, frames: Records) -> tuple[int, int, int]:
        if self._pcap:
            link_type, ticks_per_us, header = self._pcap
            return records.scan_pcap(data, at, self._big_endian, link_type, ticks_per_us, header, frames)
        return records.scan_pcapng(data, at, self._big_endian, self.interfaces, self._time_us, frames)

    def _read_header(self, data: memoryview) -> int:
        """Read a file's, a section's or an interface's header. Return its size, or 0 if it is not whole."""
        magic = bytes(data[:4])
        if len(data) >= 12 and self._unpack("I", data, 0) == records.INTERFACE_BLOCK:
            size = self._unpack("I", data, 4)
            self.damaged = size < 20 or len(self.interfaces) == _MOST_INTERFACES
            return 0 if self.damaged else self._read_interface(data[:size])
        if len(data) < _FILE_HEADER:
            return 0
        if not is_capture(magic):
            self.damaged = True
            return 0
        if magic == _PCAPNG_MAGIC:
            big_endian = data[8] == 0x1A
            size = int.from_bytes(data[4:8], "big" if big_endian else "little")
            self.damaged = not _FILE_HEADER < size <= records.LARGEST_RECORD
            if self.damaged or size > len(data):
                return 0
            self._big_endian, self._pcap, self.interfaces = big_endian, (), _NO_INTERFACES
            return size
        self._big_endian = magic[0] == 0xA1
        link_type = self._unpack("I", data, 20) & 0xFFFF  # The upper bits describe the checksum.
        self._pcap = (link_type, *_PCAP_KINDS[self._unpack("I", data, 0)])
        return _FILE_HEADER

    def _read_interface(self, block: memoryview) -> int:
        per_second, offset_s = 1_000_000, 0
        at = 16
        while at + 12 <= len(block):
            option, size = self._unpack("H", block, at), self._unpack("H", block, at + 2)
            if option == _RESOLUTION_OPTION:
                base, exponent = 2 if block[at + 4] & 0x80 else 10, block[at + 4] & 0x7F
                per_second = min(base**exponent, 1 << 62)
            elif option == _OFFSET_OPTION and at + 16 <= len(block):
                offset_s = self._unpack("q", block, at + 4)
            at += 4 + size + -size % 4
        snap_length = self._unpack("I", block, 12) or records.LARGEST_RECORD
        interface = self._unpack("H", block, 8), snap_length, per_second, offset_s
        self.interfaces = np.vstack([self.interfaces, interface])
        return len(block)

    def _unpack(self, code: str, data: memoryview, at: int) -> int:
        return int(struct.unpack_from((">" if self._big_endian else "<") + code, data, at)[0])
