"""The default engine: compiled code over pcap and pcapng."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from extractors.captures.inputs import CHUNK, Input
from extractors.captures.parser import CaptureParser
from extractors.frames import Frames


def read(source: Input, chunk_size: int = CHUNK) -> Iterator[Frames]:
    """Yield every whole frame. If the capture is cut or damaged, say where in `source.problem`."""
    parser = CaptureParser()
    pending = bytearray()
    for piece in source.content(chunk_size):
        pending += piece
        if len(pending) >= chunk_size:
            frames, pending = _parse(parser, pending)
            yield frames
            if parser.damaged:
                break
    frames, pending = _parse(parser, pending)
    yield frames
    if parser.damaged:
        source.problem = f"is damaged at byte {parser.offset:,}"
    elif pending and not source.problem:
        source.problem = f"ends in the middle of a record that starts at byte {parser.offset:,}"


def start_of(path: Path) -> int:
    """The time of a capture's first frame, or 0 if it has none."""
    batches = (frames.records for frames in read(Input(path), chunk_size=1 << 13))
    return next((int(records["time_us"][0]) for records in batches if len(records)), 0)


def _parse(parser: CaptureParser, pending: bytearray) -> tuple[Frames, bytearray]:
    before = parser.offset
    frames = parser.parse(np.frombuffer(pending, np.uint8))
    return frames, pending[parser.offset - before :]
