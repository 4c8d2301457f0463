"""The default engine: compiled code over pcap and pcapng."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from extractors.captures.inputs import CHUNK, Input
from extractors.captures.parser import CaptureParser
from extractors.captures.timing import without_strays
from extractors.frames import Frames

_LONGEST_VOID = 1 << 26


def read(source: Input) -> Iterator[Frames]:
    """Yield every whole frame. If the capture is cut or damaged, say where in `source.problem`."""
    return without_strays(_read(source, CHUNK), source)


def start_of(path: Path) -> int:
    """The time of a capture's first frame, or 0 if it has none."""
    batches = (frames.records for frames in _read(Input(path), 1 << 14))
    return next((int(records["time_us"][0]) for records in batches if len(records)), 0)


def _read(source: Input, size: int) -> Iterator[Frames]:
    parser, last_frame_at = CaptureParser(), 0
    batches = (
        _in_place(source, parser, size) if source.is_plain else parser.stream(source.content(size), size)
    )
    for frames in batches:
        source.interfaces = max(source.interfaces, len(parser.interfaces))
        yield frames
        if len(frames.records):
            last_frame_at = parser.offset
        elif parser.offset - last_frame_at > _LONGEST_VOID:
            source.problem = f"has no frame in the {_LONGEST_VOID >> 20} MiB before byte {parser.offset:,}"
            return
    if parser.unparsed:
        source.stopped_at(parser.offset, parser.damaged)


def _in_place(source: Input, parser: CaptureParser, size: int) -> Iterator[Frames]:
    """Read straight into each batch's buffer. One more copy would take as long as all the rest."""
    with source.open() as file:
        while True:
            start, stored = parser.offset, os.fstat(file.fileno()).st_size
            data = np.empty(min(max(size, 2 * parser.unparsed), max(stored - start, 0) + 1), np.uint8)
            count = os.preadv(file.fileno(), [data.data], start)
            source.bytes_read = start + count
            frames = parser.parse(data[:count])
            if count < len(data) or parser.damaged:
                break
            yield frames
    yield frames  # Closed by now: thousands of small files may overlap in time.
