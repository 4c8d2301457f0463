"""The Monte Carlo procedure: choose a class, then count fresh votes for it, for many points at once."""

import secrets
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from certifier import smoothing
from certifier.arrays import Floats, Ints
from certifier.stopping import Plan

# (n, d) points and (n, k, s) noisy copies of their s noised features -> (n, k) classes
Voter = Callable[[Floats, Floats], Ints]

GENERATOR = "numpy.PCG64"
_COPIES_AT_ONCE = 1 << 16


class Tally(NamedTuple):
    """For each point: the chosen class, its counted votes, and the bound on its probability."""

    label: Ints
    votes: Ints
    samples: Ints
    bound: Floats


def fresh_seeds(count: int) -> Ints:
    """Seeds from the operating system, so that nobody can foresee the noise. They fit a SQL BIGINT."""
    return np.frombuffer(secrets.token_bytes(8 * count), np.int64) & np.iinfo(np.int64).max


def tally(vote: Voter, points: Floats, noise: Floats, plan: Plan, seeds: Ints) -> Tally:
    """Follow a plan at each point. `noise` is each feature's deviation, and 0 for a fixed one."""
    ballots = _Ballots(vote, points, noise, seeds)
    label = _choose_class(ballots, plan.pilots)
    votes, samples, bound = np.zeros_like(label), np.zeros_like(label), np.zeros(len(points))
    unsettled, counted = np.arange(len(points)), 0
    for look in plan.looks:
        for drawn in range(counted, look.samples, _COPIES_AT_ONCE):
            cast = ballots.draw(unsettled, min(look.samples - drawn, _COPIES_AT_ONCE))
            votes[unsettled] += (cast == label[unsettled, None]).sum(axis=1)
        samples[unsettled] = counted = look.samples
        bound[unsettled] = smoothing.lower_bound(votes[unsettled], *look)
        unsettled = unsettled[~plan.settled(votes[unsettled], look)]
    return Tally(label, votes, samples, bound)


class _Ballots:
    """Each point draws from its own stream, so its noise is the same in any batch and never repeats."""

    def __init__(self, vote: Voter, points: Floats, noise: Floats, seeds: Ints) -> None:
        self._vote = vote
        self._points = points
        self._centres = points[:, noise > 0]
        self._deviations = noise[noise > 0]
        self._streams = [np.random.Generator(np.random.PCG64(seed)) for seed in seeds.tolist()]

    def __len__(self) -> int:
        return len(self._points)

    def draw(self, rows: Ints, copies: int) -> Ints:
        """The next `copies` votes of each row."""
        cast = np.empty((len(rows), copies), np.int64)
        step = max(1, _COPIES_AT_ONCE // copies)
        for start in range(0, len(rows), step):
            chunk = rows[start : start + step]
            noisy = np.empty((len(chunk), copies, len(self._deviations)))
            for row, out in zip(chunk.tolist(), noisy, strict=True):
                self._streams[row].standard_normal(out=out)
            noisy *= self._deviations
            noisy += self._centres[chunk, None]
            cast[start : start + step] = self._vote(self._points[chunk], noisy)
        return cast


def _choose_class(ballots: _Ballots, pilots: Sequence[int]) -> Ints:
    """The commonest class among pilot votes, which are then thrown away."""
    label = np.zeros(len(ballots), np.int64)
    disputed, cast = np.arange(len(ballots)), np.empty((len(ballots), 0), np.int64)
    for copies in pilots:
        cast = np.hstack([cast, ballots.draw(disputed, copies)])
        agreeing = (cast[:, :, None] == cast[:, None, :]).sum(axis=2)
        label[disputed] = leader = cast[np.arange(len(cast)), agreeing.argmax(axis=1)]
        runner_up = np.where(cast == leader[:, None], 0, agreeing).max(axis=1)
        close = agreeing.max(axis=1) - runner_up < pilots[0]
        disputed, cast = disputed[close], cast[close]
    return label
