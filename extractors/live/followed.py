"""One capture of a watched folder: how far it has been read, and when its bytes were first seen."""

import sys
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from hashlib import blake2b

from extractors.frames import Frames
from extractors.live.growing import GrowingCapture

_NONE = Frames.of([])


@dataclass
class Place:
    """What a checkpoint keeps of a capture."""

    path: str
    first_us: int
    last_us: int = 0
    frames: int = 0  # How many have been handed out.
    read_size: int = 0  # The file's size when it last had no more.
    size: int = 0
    is_cut: bool = False  # At `read_size` it ended inside a frame.


class Followed:
    """Holds the capture's next frames in `head`. The file is open only while it is of use."""

    def __init__(self, key: str, place: Place, on_time: bool = True) -> None:
        self.key = key
        self.place = place
        self.on_time = on_time  # It did not begin before the frames that were being read when it appeared.
        self.head = _NONE
        self.seen_at = 0.0  # When the bytes of `head` were first seen.
        self.absences = 0
        self.problem: str | None = None
        self._sightings: deque[tuple[int, float]] = deque()
        self._reader: GrowingCapture | None = None
        self._passed = self._inode = 0

    @property
    def is_open(self) -> bool:
        return self._reader is not None

    @property
    def has_more(self) -> bool:
        return bool(self._sightings or len(self.head.records))

    def saw(self, path: str, size: int, inode: int, now: float) -> None:
        """Take note of where the capture is. Another file may hold it now: a newer or a compressed copy."""
        if path != self.place.path or inode != (self._inode or inode):
            self.close()
            self.place.path, self.place.read_size = path, 0
        self.absences, self._inode = 0, inode
        self._sight(size, now)

    def _sight(self, size: int, now: float) -> None:
        self.place.size = size
        if size != (self._sightings[-1][0] if self._sightings else self.place.read_size):
            self._sightings.append((size, now))

    def missed(self, now: float) -> None:
        """Take note that the file is gone. While it is open, what was written to it can still be read."""
        self.absences += 1
        if self._reader and not self._reader.is_overwritten():
            self._sight(self._reader.size(), now)

    def fill(self) -> bool:
        """Read on if `head` is empty, and say whether it holds frames."""
        while self._sightings and not len(self.head.records):
            size, self.seen_at = self._sightings[0]
            try:
                self._reader = self._reader or self._open()
            except OSError:  # It went just now, and the next look at the folder will tell.
                return False
            data, records = self._reader.read(size)
            known = min(max(self.place.frames - self._passed, 0), len(records))
            self._passed += len(records)
            self.head = Frames(data, records[known:])
            if not len(records) and self._reader.is_overwritten():
                self.close()
            elif not len(records):
                self.place.read_size, self.problem = size, self._reader.problem
                self.place.is_cut = self._reader.ends_inside_a_frame()
                self._sightings.popleft()
        return bool(len(self.head.records))

    def take(self, count: int) -> Frames:
        """Hand out the next frames, as far as `head` has them."""
        data, records = self.head
        taken, rest = records[:count], records[count:]
        self.head = Frames(data, rest) if len(rest) else _NONE
        self.place.frames += len(taken)
        self.place.last_us = int(taken["time_us"].max(initial=self.place.last_us))
        return Frames(data, taken)

    def close(self) -> None:
        """Let go of the file. Should it grow, it is opened again and read from where it was left."""
        if self._reader:
            self._reader.close()
        self._reader, self._passed, self.head = None, 0, _NONE
        self._sightings.clear()

    def _open(self) -> GrowingCapture:
        if self.absences or first_frame(self.place.path)[0] != self.key:
            raise FileNotFoundError
        return GrowingCapture(self.place.path)


def first_frame(path: str) -> tuple[str | None, int, str | None]:
    """A capture's key and first time, or no key while it has no whole frame, and what is wrong with it.

    The key is a hash of that frame, so it outlasts renaming and compression, and not overwriting.
    """
    with closing(GrowingCapture(path, chunk_size=1 << 13)) as reader:
        data, records = reader.read(sys.maxsize)
    if not len(records):
        return None, 0, reader.problem
    time_us, start, size, *_ = records[0].tolist()
    return (
        f"{time_us} {blake2b(data[start : start + size].tobytes(), digest_size=8).hexdigest()}",
        time_us,
        None,
    )
