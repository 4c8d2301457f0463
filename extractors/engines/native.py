"""The default engine: compiled code over pcap and pcapng."""

from collections.abc import Iterator
from pathlib import Path

from extractors.captures.inputs import CHUNK, Input
from extractors.captures.parser import CaptureParser
from extractors.frames import Frames


def read(source: Input, chunk_size: int = CHUNK) -> Iterator[Frames]:
    """Yield every whole frame. If the capture is cut or damaged, say where in `source.problem`."""
    parser = CaptureParser()
    unparsed = yield from parser.stream(source.content(chunk_size), chunk_size)
    if unparsed:
        source.stopped_at(parser.offset, parser.damaged)


def start_of(path: Path) -> int:
    """The time of a capture's first frame, or 0 if it has none."""
    batches = (frames.records for frames in read(Input(path), chunk_size=1 << 13))
    return next((int(records["time_us"][0]) for records in batches if len(records)), 0)
