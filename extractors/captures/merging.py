"""Makes one stream of several captures, by time. A frame that is in more than one counts once."""

import heapq
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from extractors.captures.pool import EVERYTHING, MOST_HELD_BYTES, Ints, Pool, Run
from extractors.compiled import Record, kernel
from extractors.frames import Frames
from extractors.words import Bytes, Records, be32, mix

_LEAST_BYTES = 1 << 19  # Small files are gathered into batches of this size.
_COMPARED_BYTES = 96  # Copies may differ in their snap lengths.


class Merge:
    """Yields batches, and the stream that each frame is from. A stream is begun only at its start."""

    def __init__(self, streams: Sequence[Iterator[Frames]], starts_us: Sequence[int]) -> None:
        self.repeated = 0
        self._streams = streams
        # How far each unfinished stream has been read, as a heap.
        self._fronts = sorted((start, origin) for origin, start in enumerate(starts_us))
        self._pool = Pool()

    def __iter__(self) -> Iterator[tuple[Frames, Ints]]:
        held = 0
        while self._fronts:
            self._read_earliest()
            if self._pool.size >= _LEAST_BYTES + 3 * held // 2 or not self._fronts:
                yield self._once(*self._pool.release(self._settled()))
                held = self._pool.size

    def _read_earliest(self) -> None:
        """Read on in the stream that is furthest behind."""
        reached, origin = self._fronts[0]
        frames = next(self._streams[origin], None)
        if frames is None:
            heapq.heappop(self._fronts)
        elif len(frames.records):
            # Time is held where it steps back, so that each capture keeps its own order.
            keys = np.maximum(frames.records["time_us"], reached)
            self._pool.add(Run(*frames, np.maximum.accumulate(keys, out=keys), origin))
            heapq.heapreplace(self._fronts, (int(keys[-1]), origin))

    def _settled(self) -> int:
        """Frames before this time have met all their copies, or cannot be held any longer."""
        if not self._fronts:
            return EVERYTHING
        (front, origin), *others = self._fronts[:3]
        is_shared = any(reached == front for reached, _ in others) or any(
            run.origin != origin and run.keys[-1] >= front for run in self._pool.runs
        )
        return front if is_shared and self._pool.size < MOST_HELD_BYTES else front + 1

    def _once(self, frames: Frames, origins: Ints) -> tuple[Frames, Ints]:
        times, borders = frames.records["time_us"], np.flatnonzero(origins[1:] != origins[:-1])
        if not len(borders) or ((steps := np.diff(times)).min() >= 0 and steps[borders].all()):
            return frames, origins
        digests = np.empty(len(origins), np.int64)
        _digest(frames.data, frames.records, digests)
        # A frame that one capture holds twice is still there twice.
        turn = pl.col("digest").cum_count().over("digest", "origin")
        rows = pl.DataFrame({"digest": digests, "origin": origins})
        kept = rows.select(pl.struct("digest", turn=turn).is_first_distinct()).to_series().to_numpy()
        self.repeated += len(kept) - int(kept.sum())
        return Frames(frames.data, np.compress(kept, frames.records)), origins[kept]


@kernel
def _digest(data: Bytes, frames: Records, digests: Ints) -> None:
    for index in range(len(frames)):
        frame: Record = frames[index]
        digest = mix(mix(1, frame.time_us), frame.wire_length)
        for at in range(frame.start, frame.start + min(frame.captured, _COMPARED_BYTES) - 3, 4):
            digest = mix(digest, be32(data, at))
        digests[index] = digest
