"""The sliding windows of the host context: a ring of openings, and a hash table of their tallies."""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel, prefetch
from extractors.context.counters import ADDS, ADDS_FROM, COUNTERS, JOINS, JOINS_FROM, LIFE, PICKS
from extractors.profiles.context import LOOK_AHEAD_S, Group, Window
from extractors.words import Records, mix

Ints = NDArray[np.int64]

_GROUPS = len(Group)
_BACK_US = np.array([window.value * 1_000_000 for window in Window])
_LAST_WINDOW = len(Window) - 1
_AHEAD_US = LOOK_AHEAD_S * 1_000_000
_SOON = 4  # How many openings ahead their memory is asked for.

_ENTRY = np.dtype([("time_us", "i8"), ("tallies", "u4", _GROUPS), ("narrowest", "i4")], align=True)
_TALLY = np.dtype([("key", "i8"), ("next", "u4"), ("counts", "i4", COUNTERS)], align=True)
_TOTALS = ("salt", "pushed", "closed", "dropped", "tallies_used", "free_tally")


class State(NamedTuple):
    """Tally 0 ends a chain. The ring's and the buckets' lengths are powers of two."""

    totals: Records
    tails: Ints  # For each window, the number of its oldest opening.
    ring: Records
    buckets: NDArray[np.uint32]
    tallies: Records

    @classmethod
    def empty(cls, capacity: int) -> "State":
        capacity = 1 << (capacity - 1).bit_length()
        totals = np.zeros(1, [(name, "i8") for name in _TOTALS])
        totals["salt"] = secrets.randbits(63)  # So that nobody can aim flows at one bucket.
        return cls(
            totals,
            np.zeros(len(Window), np.int64),
            np.zeros(capacity, _ENTRY),
            np.zeros(capacity * 4, np.uint32),
            np.zeros(capacity * _GROUPS + 1, _TALLY),
        )


@kernel
def slide(
    state: State, keys: Ints, times_us: Ints, narrowest: Ints, until_us: int, rows: NDArray[np.float64]
) -> int:
    """Add openings, each with a key for every group. Fill in the rows that close, and return how many."""
    totals: Record = state.totals[0]
    first = totals.closed
    for index in range(len(keys) + 1):
        arriving = index < len(keys)
        now = times_us[index] if arriving else until_us
        oldest = totals.pushed - len(state.ring) if arriving else -1  # Whose place the newcomer takes.
        while True:
            waiting = _entry(state, totals.closed)
            is_waiting = totals.closed < totals.pushed
            closes = is_waiting and (waiting.time_us < now - _AHEAD_US or totals.closed <= oldest)
            if closes or arriving:
                _expire(state, waiting.time_us if is_waiting else now, -1 if closes else oldest)
            if not closes:
                break
            _read(state, totals.closed, rows[totals.closed - first])
            totals.closed += 1
        if arriving:
            _enter(state, keys, index, now, narrowest[index])
    return int(totals.closed - first)


@inner
def _entry(state: State, number: int) -> Record:
    return state.ring[np.uint64(number & (len(state.ring) - 1))]


@inner
def _enter(state: State, keys: Ints, index: int, time_us: int, narrowest: int) -> None:
    totals: Record = state.totals[0]
    entry = _entry(state, totals.pushed)
    entry.time_us, entry.narrowest = time_us, narrowest
    soon, later = min(index + _SOON, len(keys) - 1), min(index + 2 * _SOON, len(keys) - 1)
    for group in range(_GROUPS):
        prefetch(state.buckets, _bucket(state, keys[later, group]))
        prefetch(state.tallies, state.buckets[_bucket(state, keys[soon, group])])
        entry.tallies[group] = _find_tally(state, keys[index, group])
    for window in range(len(_BACK_US)):
        _count(state.tallies, entry, window, 1)
    totals.pushed += 1


@inner
def _expire(state: State, now_us: int, evicted: int) -> None:
    """Take out of each window what is too old at `now_us`, and every opening up to number `evicted`."""
    totals: Record = state.totals[0]
    for window in range(len(_BACK_US)):
        for tail in range(state.tails[window], totals.pushed):
            entry = _entry(state, tail)
            early = entry.time_us >= now_us - _BACK_US[window]
            if early and tail > evicted:
                break
            _prefetch_tallies(state, tail + 2 * _SOON)
            _count(state.tallies, entry, window, -1)
            state.tails[window] += 1
            if window == _LAST_WINDOW:
                totals.dropped += early
                for group in range(_GROUPS):
                    next_to_go = state.tallies[_entry(state, tail + _SOON).tallies[group]]
                    prefetch(state.buckets, _bucket(state, next_to_go["key"]))
                    if state.tallies[entry.tallies[group]]["counts"][LIFE] == 0:
                        _free_tally(state, entry.tallies[group])


@inner
def _count(tallies: Records, entry: Record, window: int, step: int) -> None:
    """Add an opening to one window of its tallies (step 1), or take it out (step -1)."""
    for row in range(ADDS_FROM[window], ADDS_FROM[window + 1]):
        if ADDS[row, 0] <= entry.narrowest:
            tallies[entry.tallies[ADDS[row, 1]]]["counts"][ADDS[row, 2]] += step
    for row in range(JOINS_FROM[window], JOINS_FROM[window + 1]):
        members = tallies[entry.tallies[JOINS[row, 1]]]["counts"][JOINS[row, 2]]
        if JOINS[row, 0] <= entry.narrowest and members == (
            step > 0
        ):  # The first to come, or the last to go.
            tallies[entry.tallies[JOINS[row, 3]]]["counts"][JOINS[row, 4]] += step * JOINS[row, 5]


@inner
def _read(state: State, number: int, row: NDArray[np.float64]) -> None:
    _prefetch_tallies(state, number + _SOON)
    entry = _entry(state, number)
    for column in range(len(PICKS)):
        row[column] = state.tallies[entry.tallies[PICKS[column, 0]]]["counts"][PICKS[column, 1]]


@inner
def _prefetch_tallies(state: State, number: int) -> None:
    for group in range(_GROUPS):
        prefetch(state.tallies, _entry(state, number).tallies[group])


@inner
def _bucket(state: State, key: int) -> int:
    return mix(state.totals[0]["salt"], key) >> 32 & (len(state.buckets) - 1)


@inner
def _find_tally(state: State, key: int) -> int:
    totals: Record = state.totals[0]
    bucket = _bucket(state, key)
    tally = int(state.buckets[bucket])
    while tally and state.tallies[tally]["key"] != key:
        tally = state.tallies[tally]["next"]
    if tally:
        return tally
    tally = totals.free_tally
    if tally:
        totals.free_tally = state.tallies[tally]["next"]
    else:
        tally = totals.tallies_used = totals.tallies_used + 1
    state.tallies[tally]["key"], state.tallies[tally]["next"] = key, state.buckets[bucket]
    state.buckets[bucket] = tally
    return int(tally)


@inner
def _free_tally(state: State, tally: int) -> None:
    totals: Record = state.totals[0]
    freed: Record = state.tallies[tally]
    bucket = _bucket(state, freed.key)
    before = state.buckets[bucket]
    if before == tally:
        state.buckets[bucket] = freed.next
    else:
        while state.tallies[before]["next"] != tally:
            before = state.tallies[before]["next"]
        state.tallies[before]["next"] = freed.next
    freed.next, totals.free_tally = totals.free_tally, tally
