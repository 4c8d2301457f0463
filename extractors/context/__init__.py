"""Host context: what a flow's two ends were doing around the time that it began.

Each opening joins one tally for every `Group`, and leaves it again window by window. Openings are
handled one at a time, so the result does not depend on how they were cut into batches.
"""

import numpy as np
from numpy.typing import NDArray

from extractors.context.windows import State, slide
from extractors.flows.flow import ACCEPTED
from extractors.profiles.context import COUNTS, Group, Measure

OPENING = np.dtype(
    [
        ("time_us", "i8"),
        ("src", "u8", 2),
        ("dst", "u8", 2),
        ("protocol", "u1"),
        ("dst_port", "u2"),
        ("outcome", "u1"),
        ("fwd_bytes", "i8"),
        ("bwd_bytes", "i8"),
    ],
    align=True,
)
CAPACITY = 1 << 20


class HostContext:
    """Turns openings, in time order, into one row of context each, in the same order."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        self.state = State.empty(capacity)

    @property
    def dropped(self) -> int:
        """How many openings left their windows early because the context was full."""
        return int(self.state.totals["dropped"][0])

    def push(self, openings: NDArray[np.void], until_us: int) -> NDArray[np.float64]:
        """Add openings, and return the rows that are final once all before `until_us` are in."""
        waiting = self.state.totals["pushed"][0] - self.state.totals["closed"][0]
        rows = np.empty((waiting + len(openings), len(COUNTS)))
        failed, empty = openings["outcome"] < ACCEPTED, openings["fwd_bytes"] + openings["bwd_bytes"] == 0
        narrowest = np.select([failed, empty], [Measure.FAILED, Measure.FRUITLESS], Measure.FLOWS)
        keys = _group_keys(openings).view(np.int64)
        closed = slide(self.state, keys, openings["time_us"].copy(), narrowest, until_us, rows)
        return rows[:closed]

    def flush(self) -> NDArray[np.float64]:
        """Return the rows of all openings that are still waiting."""
        return self.push(np.empty(0, OPENING), np.iinfo(np.int64).max)


def _mix(state: NDArray[np.uint64], word: NDArray[np.uint64] | int) -> NDArray[np.uint64]:
    """Fold a word into a 64-bit hash, with SplitMix64's constants."""
    state = (state ^ word) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 31)) * 0x94D049BB133111EB
    return np.asarray(state ^ (state >> 29), np.uint64)


def _group_keys(openings: NDArray[np.void]) -> NDArray[np.uint64]:
    start = np.zeros(len(openings), np.uint64)
    src, dst = (
        _mix(_mix(_mix(start, salt), openings[end][:, 0]), openings[end][:, 1])
        for salt, end in ((1, "src"), (2, "dst"))
    )
    port = openings["protocol"].astype(np.uint64) << 16 | openings["dst_port"] | 1 << 24
    pair = _mix(src, dst)
    link = _mix(pair, port)
    reply = _mix(link, openings["bwd_bytes"].astype(np.uint64))
    keys = {
        Group.EXCHANGE: _mix(reply, openings["fwd_bytes"].astype(np.uint64)),
        Group.REPLY: reply,
        Group.LINK: link,
        Group.PAIR: pair,
        Group.SWEEP: _mix(src, port),
        Group.SERVICE: _mix(dst, port),
        Group.TARGET: dst,
    }
    return np.column_stack([keys[group] for group in Group])
