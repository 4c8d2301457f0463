"""What an engine delivers: a batch of frames, each a time, a link type and bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FRAME = np.dtype(
    [("time_us", "i8"), ("start", "i8"), ("captured", "i8"), ("wire_length", "i8"), ("link_type", "i8")]
)
LAST_TIME_US = 253_370_764_800_000_000  # The year 9999 begins. Python's dates end with it.
MOST_DISORDER_US = 5_000_000  # A longer step back is a jump of the clock.
RAW_IP = 101

Frame = tuple[int, int, int, bytes]  # time in microseconds, link type, length on the wire, bytes


class Frames(NamedTuple):
    """Frames that lie in one buffer."""

    data: NDArray[np.uint8]
    records: NDArray[np.void]

    @classmethod
    def of(cls, frames: Sequence[Frame]) -> "Frames":
        """Pack frames that a library has handed over one by one."""
        times, link_types, wire_lengths, contents = zip(*frames, strict=True) if frames else ((),) * 4
        records = np.empty(len(frames), FRAME)
        records["time_us"] = np.clip(times, 0, LAST_TIME_US)
        records["link_type"] = link_types
        records["wire_length"] = wire_lengths
        records["captured"] = list(map(len, contents))
        records["start"] = np.cumsum(records["captured"]) - records["captured"]
        return cls(np.frombuffer(bytearray().join(contents), np.uint8), records)
