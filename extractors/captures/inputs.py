"""One file or pipe that holds a capture."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from extractors.captures.compression import BrokenCompressionError, decompressed
from extractors.captures.parser import is_capture
from extractors.errors import ExtractionError
from extractors.frames import Frames

STANDARD_INPUT = Path("-")
CHUNK = 1 << 20
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass
class Input:
    """One capture. Its counts and times are filled in as it is read."""

    path: Path
    start_us: int = 0  # The time of its first frame, if that is known beforehand.
    frames: int = 0
    interfaces: int = 0
    stray_times: int = 0
    bytes_read: int = 0
    first_seen: datetime | None = None
    last_seen: datetime | None = None
    problem: str | None = None  # Why it could not be read to its end.
    remarks: list[str] = field(default_factory=list)
    unread: Counter[str] = field(default_factory=Counter)  # Frames that the engine kept back, by reason.
    _streamed: "hashlib._Hash" = field(default_factory=hashlib.sha256, repr=False, compare=False)

    @cached_property
    def is_file(self) -> bool:
        """Whether it can be read twice, unlike a pipe."""
        return self.path != STANDARD_INPUT and self.path.is_file()

    @cached_property
    def is_plain(self) -> bool:
        """Whether it is a capture file that is not compressed."""
        if not self.is_file:
            return False
        with self.open() as file:
            return is_capture(file.read(4))

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    @property
    def size(self) -> int | None:
        return self.path.stat().st_size if self.is_file else None

    @property
    def sha256(self) -> str:
        """The hash of the file as stored. A pipe's is that of what has been read so far."""
        return self._file_hash if self.is_file else self._streamed.hexdigest()

    @cached_property
    def _file_hash(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The bytes as they are stored."""
        try:
            with (
                nullcontext(sys.stdin.buffer) if self.path == STANDARD_INPUT else self.path.open("rb") as file
            ):
                yield file
        except OSError as error:
            raise ExtractionError(f"{self.name} cannot be read: {error.strerror}") from None

    def content(self, chunk_size: int = CHUNK) -> Iterator[bytes]:
        """Yield the capture's bytes, decompressed. Refuse anything that is no capture."""
        pieces = self._decompressed(chunk_size)
        start = b""
        for piece in pieces:
            start += piece
            if len(start) >= 4:
                break
        if not is_capture(start):
            fault = "is not a pcap or pcapng capture" if start else self.problem or "is empty"
            raise ExtractionError(f"{self.name} {fault}")
        return chain([start], pieces)

    def count(self, frames: Frames) -> None:
        """Take note of a batch that came from this input."""
        times = frames.records["time_us"]
        if len(times):
            first, last = (_EPOCH + timedelta(microseconds=int(t)) for t in (times.min(), times.max()))
            self.first_seen = min(self.first_seen or first, first)
            self.last_seen = max(self.last_seen or last, last)
            self.frames += len(times)

    def stopped_at(self, offset: int, damaged: bool) -> None:
        """Take note that the record at this place in the content could not be read."""
        fault = "is damaged at" if damaged else "ends in the middle of the record at"
        self.problem = f"{fault} byte {offset:,}" + (
            " of its content, and " + self.problem if self.problem else ""
        )

    def _decompressed(self, chunk_size: int) -> Iterator[bytes]:
        try:
            yield from decompressed(self._stored(chunk_size))
        except BrokenCompressionError as error:
            self.problem = str(error)

    def _stored(self, chunk_size: int) -> Iterator[bytes]:
        with self.open() as file:
            while chunk := file.read(chunk_size):
                self.bytes_read += len(chunk)
                if not self.is_file:
                    self._streamed.update(chunk)
                yield chunk
