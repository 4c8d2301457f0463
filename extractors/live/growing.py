"""Reads a capture that may still be written, up to its last whole frame."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from extractors.captures.compression import BrokenCompressionError, decompressed
from extractors.captures.parser import CaptureParser
from extractors.frames import Frames

_SMALLEST = 24  # No capture is shorter than a pcap header.
_HEAD = 1024
_NONE = Frames.of([])


class GrowingCapture:
    """An open file, which can be read on after it is deleted but not after it is overwritten."""

    def __init__(self, path: str, chunk_size: int = 1 << 20) -> None:
        self._file = Path(path).open("rb", buffering=0)  # noqa: SIM115
        self._chunk_size = chunk_size
        self._parser = CaptureParser()
        self._batches: Iterator[Frames] | None = None
        self._limit = 0
        self._dry = False
        self._head = os.pread(self._file.fileno(), _HEAD, 0)
        self.position = 0  # In the file as stored.
        self.problem: str | None = None

    def close(self) -> None:
        self._file.close()

    def size(self) -> int:
        return os.fstat(self._file.fileno()).st_size

    def is_overwritten(self) -> bool:
        """`tcpdump -W` writes over its oldest file, whose new bytes must not be taken for the old."""
        return os.pread(self._file.fileno(), len(self._head), 0) != self._head

    def ends_inside_a_frame(self) -> bool:
        """As far as it has been read."""
        return self._parser.unparsed > 0 and not self.problem

    def read(self, limit: int) -> Frames:
        """The next frames within the file's first `limit` bytes. None are left there if it is empty."""
        self._limit, self._dry = limit, False
        if self._batches is None:
            if min(limit, self.size()) < _SMALLEST:
                return _NONE
            self._batches = self._parser.stream(decompressed(self._chunks()), least=0)
        try:
            for frames in self._batches:
                if len(frames.records) or self._dry:
                    return frames
        except BrokenCompressionError:
            self.problem = "has compressed data that is damaged"
        except OSError as error:
            self.problem = f"cannot be read: {error.strerror}"
        if self._parser.damaged:
            offset = self._parser.offset
            self.problem = f"is damaged at byte {offset:,}" if offset else "is not a pcap or pcapng capture"
        return _NONE

    def _chunks(self) -> Iterator[bytes]:
        while True:
            wanted = min(self._chunk_size, max(self._limit - self.position, 0))
            chunk = os.pread(self._file.fileno(), wanted, self.position)
            if self.is_overwritten():
                return
            self.position += len(chunk)
            self._dry = not chunk
            yield chunk


def ordered_times(frames: Frames) -> NDArray[np.int64]:
    """The frames' times, held still where they step back, so that a merge keeps each file's own order."""
    return np.maximum.accumulate(frames.records["time_us"])
