"""Puts right the times of one capture: a stray one, and interfaces that were written in turns."""

from collections.abc import Iterator

import numpy as np

from extractors.captures.inputs import Input
from extractors.captures.pool import EVERYTHING, MOST_HELD_BYTES, Pool, Run
from extractors.frames import MOST_DISORDER_US, Frames

_STRAY_US = 3600 * 1_000_000


def without_strays(batches: Iterator[Frames], source: Input) -> Iterator[Frames]:
    """A lone frame whose time is far from both its neighbours' takes that of the one before.

    Otherwise one damaged time would end every flow, and empty the host context.
    """
    before = np.empty(0, np.int64)
    held = None  # A batch that ends in a leap: the next frame tells whether it strayed.
    for frames in batches:
        own = frames.records["time_us"]
        if not len(own):
            yield frames
            continue
        times = np.concatenate([before, own])
        if ends_in_leap := bool(np.ptp(times) > _STRAY_US):
            leaps = abs(np.diff(times)) > _STRAY_US
            strays = 1 + np.flatnonzero(leaps[:-1] & (abs(times[2:] - times[:-2]) <= MOST_DISORDER_US))
            for stray in strays:
                if abs(times[stray] - times[stray - 1]) > _STRAY_US:  # Not the frame between two strays.
                    times[stray] = times[stray - 1]
                    source.stray_times += 1
            own[:] = times[len(before) :]
            ends_in_leap = abs(times[-1] - times[-2]) > _STRAY_US
        if held:
            held.records["time_us"][-1] = times[len(before) - 1]
            yield held
        before, held = times[-2:], frames if ends_in_leap else None
        if not held:
            yield frames
    if held:
        yield held


def in_order(batches: Iterator[Frames], source: Input) -> Iterator[Frames]:
    """Sort a capture of several interfaces. dumpcap writes a stretch of one, then a stretch of the next."""
    pool, clock, last_us = Pool(), 0, 0
    for data, records in batches:
        if source.interfaces < 2 or not len(records):
            yield Frames(data, records)
            continue
        # A clock of its own, which goes on where the capture's jumps back.
        steps, last_us = np.diff(records["time_us"], prepend=last_us), records["time_us"][-1]
        leap = 3 * MOST_DISORDER_US
        keys = clock + np.where(steps < -MOST_DISORDER_US, leap, np.minimum(steps, leap)).cumsum()
        clock, order = int(keys[-1]), keys.argsort(kind="stable")
        pool.add(Run(data, np.take(records, order), keys[order], 0))
        oldest = int(pool.runs[0].keys[-1]) + 1 if pool.size > MOST_HELD_BYTES else -EVERYTHING
        yield pool.release(max(clock - MOST_DISORDER_US, oldest))[0]
    if pool.runs:
        yield pool.release(EVERYTHING)[0]
