"""Host context: what a flow's two ends were doing around the time that it began.

Each opening joins one tally for every `Group`, and leaves it again window by window. Openings are
handled one at a time, so the result does not depend on how they were cut into batches.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import inner, kernel
from extractors.profiles.context import COUNTS, LOOK_AHEAD_S, Group, Measure, Window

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
CAPACITY = 1 << 18

Ints = NDArray[np.int64]

_GROUPS = len(Group)
_BACK_US = np.array([window.value * 1_000_000 for window in Window])
_LAST_WINDOW = len(Window) - 1
_AHEAD_US = LOOK_AHEAD_S * 1_000_000
_PICKS = np.array([(count.group, list(Window).index(count.window), count.measure) for count in COUNTS])
# A tally of the first group is one distinct member (a port, a host, a source) of the second, and counts so.
_MEMBERSHIPS = np.array(
    [
        (Group.EXCHANGE, Group.LINK, 1),
        (Group.REPLY, Group.LINK, -1),
        (Group.LINK, Group.PAIR, 1),
        (Group.LINK, Group.SWEEP, 1),
        (Group.LINK, Group.SERVICE, 1),
        (Group.PAIR, Group.TARGET, 1),
    ]
)
_FLOWS, _MEMBERS = int(Measure.FLOWS), int(Measure.MEMBERS)
_ACCEPTED = 2
# Columns of the ring after each group's tally, and places in the cursor array before each window's tail.
_TIME, _NARROWEST = _GROUPS, _GROUPS + 1
_PUSHED, _CLOSED, _DROPPED, _TALLIES, _FREE, _TAILS = range(6)


class State(NamedTuple):
    """The openings inside the longest window, and a chained hash table of their tallies."""

    ring: Ints
    cursors: Ints
    buckets: NDArray[np.int32]
    chain: NDArray[np.int32]
    keys: NDArray[np.uint64]
    counts: NDArray[np.int32]


class HostContext:
    """Turns openings, in time order, into one row of context each, in the same order."""

    def __init__(self, capacity: int = CAPACITY) -> None:
        tallies = capacity * _GROUPS + 1  # tally 0 ends a chain
        self.state = State(
            ring=np.zeros((capacity, _NARROWEST + 1), np.int64),
            cursors=np.zeros(_TAILS + len(Window), np.int64),
            buckets=np.zeros(capacity * 4, np.int32),
            chain=np.zeros(tallies, np.int32),
            keys=np.zeros(tallies, np.uint64),
            counts=np.zeros((tallies, len(Window), len(Measure)), np.int32),
        )

    @property
    def dropped(self) -> int:
        """How many openings left their windows early because the context was full."""
        return int(self.state.cursors[_DROPPED])

    def push(self, openings: NDArray[np.void], until_us: int) -> NDArray[np.float64]:
        """Add openings, and return the rows that are final once all before `until_us` are in."""
        waiting = self.state.cursors[_PUSHED] - self.state.cursors[_CLOSED]
        rows = np.empty((waiting + len(openings), len(COUNTS)))
        failed, empty = openings["outcome"] < _ACCEPTED, openings["fwd_bytes"] + openings["bwd_bytes"] == 0
        narrowest = np.select([failed, empty], [Measure.FAILED, Measure.FRUITLESS], Measure.FLOWS)
        facts = np.column_stack([openings["time_us"], narrowest])
        closed = _push(self.state, _group_keys(openings), facts, until_us, rows)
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


@kernel
def _push(
    state: State, keys: NDArray[np.uint64], facts: Ints, until_us: int, rows: NDArray[np.float64]
) -> int:
    ring, cursors = state.ring, state.cursors
    first = cursors[_CLOSED]
    for index in range(len(keys) + 1):
        arriving = index < len(keys)
        now = facts[index, 0] if arriving else until_us
        oldest = cursors[_PUSHED] - len(ring) if arriving else -1  # whose place the newcomer takes
        while cursors[_CLOSED] < cursors[_PUSHED]:
            waiting = ring[cursors[_CLOSED] % len(ring)]
            if waiting[_TIME] >= now - _AHEAD_US and cursors[_CLOSED] > oldest:
                break
            _expire(state, waiting[_TIME], -1)
            _read(state, waiting, rows[cursors[_CLOSED] - first])
            cursors[_CLOSED] += 1
        if not arriving:
            break
        earliest = ring[cursors[_CLOSED] % len(ring), _TIME] if cursors[_CLOSED] < cursors[_PUSHED] else now
        _expire(state, earliest, oldest)
        entry = ring[cursors[_PUSHED] % len(ring)]
        for group in range(_GROUPS):
            entry[group] = _find_tally(state, keys[index, group])
        for fact in range(facts.shape[1]):
            entry[_TIME + fact] = facts[index, fact]
        for window in range(len(_BACK_US)):
            _count(state, entry, window, 1)
        cursors[_PUSHED] += 1
    return int(cursors[_CLOSED] - first)


@inner
def _expire(state: State, now_us: int, evicted: int) -> None:
    """Take out of each window what is too old at `now_us`, and every opening up to number `evicted`."""
    cursors = state.cursors
    for window in range(len(_BACK_US)):
        while cursors[_TAILS + window] < cursors[_PUSHED]:
            entry = state.ring[cursors[_TAILS + window] % len(state.ring)]
            early = entry[_TIME] >= now_us - _BACK_US[window]
            if early and cursors[_TAILS + window] > evicted:
                break
            _count(state, entry, window, -1)
            cursors[_TAILS + window] += 1
            if window == _LAST_WINDOW:
                cursors[_DROPPED] += early
                for group in range(_GROUPS):
                    if state.counts[entry[group], window, _FLOWS] == 0:
                        _free_tally(state, entry[group])


@inner
def _count(state: State, entry: Ints, window: int, step: int) -> None:
    """Add an opening to one window of its tallies (step 1), or take it out (step -1)."""
    counts = state.counts
    for measure in range(entry[_NARROWEST] + 1):
        for group in range(_GROUPS):
            counts[entry[group], window, measure] += step
        for index in range(len(_MEMBERSHIPS)):
            member, whole = entry[_MEMBERSHIPS[index, 0]], entry[_MEMBERSHIPS[index, 1]]
            if counts[member, window, measure] == (step > 0):  # the first to come or the last to go
                counts[whole, window, _MEMBERS + measure] += step * _MEMBERSHIPS[index, 2]


@inner
def _read(state: State, entry: Ints, row: NDArray[np.float64]) -> None:
    for column in range(len(_PICKS)):
        row[column] = state.counts[entry[_PICKS[column, 0]], _PICKS[column, 1], _PICKS[column, 2]]


@inner
def _find_tally(state: State, key: np.uint64) -> int:
    bucket = key % np.uint64(len(state.buckets))
    tally = int(state.buckets[bucket])
    while tally and state.keys[tally] != key:
        tally = state.chain[tally]
    if tally:
        return tally
    tally = state.cursors[_FREE]
    if tally:
        state.cursors[_FREE] = state.chain[tally]
    else:
        state.cursors[_TALLIES] += 1
        tally = state.cursors[_TALLIES]
    state.keys[tally] = key
    state.chain[tally] = state.buckets[bucket]
    state.buckets[bucket] = tally
    return int(tally)


@inner
def _free_tally(state: State, tally: int) -> None:
    bucket = state.keys[tally] % np.uint64(len(state.buckets))
    before = state.buckets[bucket]
    if before == tally:
        state.buckets[bucket] = state.chain[tally]
    else:
        while state.chain[before] != tally:
            before = state.chain[before]
        state.chain[before] = state.chain[tally]
    state.chain[tally] = state.cursors[_FREE]
    state.cursors[_FREE] = tally
