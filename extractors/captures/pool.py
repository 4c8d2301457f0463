"""Holds frames back, and hands them out in the order of their keys."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.frames import FRAME, Frames
from extractors.words import Bytes, Records

Ints = NDArray[np.int64]
EVERYTHING = np.iinfo(np.int64).max
MOST_HELD_BYTES = 1 << 27


class Run(NamedTuple):
    """Frames of one input, with their keys in rising order."""

    data: Bytes
    records: Records
    keys: Ints
    origin: int


class Pool:
    """Frames with equal keys come out by origin, and then as they came in."""

    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.size = 0  # In bytes.

    def add(self, run: Run) -> None:
        self.runs.append(run)
        self.size += len(run.data)

    def release(self, below: int) -> tuple[Frames, Ints]:
        """The frames whose keys are below this one, and the origin of each."""
        runs, due = self.runs, []
        self.runs, self.size = [], 0
        for data, records, keys, origin in runs:
            count = keys.searchsorted(below)
            if count:
                due.append(Run(data, records[:count], keys[:count], origin))
            if count < len(keys):
                self.add(Run(data, records[count:], keys[count:], origin))
        return interleaved(sorted(due, key=lambda run: run.origin))


def interleaved(runs: list[Run]) -> tuple[Frames, Ints]:
    """One batch in the order of the keys, and each frame's origin. No run may be empty."""
    origins = np.repeat([run.origin for run in runs], [len(run.keys) for run in runs])
    if len(runs) < 2:
        return Frames(runs[0].data, runs[0].records) if runs else Frames.of([]), origins
    stretches, shifts, size = [], [], 0
    for data, own, _, _ in runs:
        first, last = own[own["start"].argmin()], own[own["start"].argmax()]
        stretches.append(data[first["start"] : last["start"] + last["captured"]])
        shifts.append(size - first["start"])
        size += len(stretches[-1])
    # As bytes, because NumPy would copy records field by field.
    records = np.concatenate([run.records.view(np.uint8) for run in runs]).view(FRAME)
    records["start"] += np.repeat(shifts, [len(run.keys) for run in runs])
    order = np.concatenate([run.keys for run in runs]).argsort(kind="stable")
    return Frames(np.concatenate(stretches), np.take(records, order)), origins[order]
