"""Training batches: flows drawn by weight, under the very noise that certifies."""

from typing import NamedTuple

import numpy as np

from certifier.arrays import Floats, Ints
from certifier.classifiers import Examples, Recipe
from certifier.threat import ThreatModel


class Batch(NamedTuple):
    """(n, d) points, (n, k, s) noisy copies of their noised features, and n classes."""

    points: Floats
    noisy: Floats
    labels: Ints


class Draws:
    """A batch depends on its step's number alone, so a resumed run sees what an unbroken one would."""

    def __init__(self, examples: Examples, threat: ThreatModel, recipe: Recipe) -> None:
        self._examples = examples
        self._threat = threat
        self._seed = recipe.seed
        self._reach = np.cumsum(examples.weights)
        self._noised = threat.noise > 0
        self._deviations = threat.noise[self._noised]
        self._stored = None
        if recipe.stored_copies is not None:
            shape = (len(examples.points), 1 + recipe.stored_copies, len(self._deviations))
            self._stored = np.random.default_rng([recipe.seed, 1]).standard_normal(shape, np.float32)
            self._stored[:, 0] = 0

    def batch(self, step: int, size: int, copies: int) -> Batch:
        """`size` flows with `copies` copies of each."""
        random = np.random.default_rng([self._seed, 2, step])
        rows = self._reach.searchsorted(random.uniform(0, self._reach[-1], size), side="right")
        noise: np.ndarray
        if self._stored is None:
            noise = random.standard_normal((size, copies, len(self._deviations)))
        else:
            noise = self._stored[rows[:, None], random.integers(self._stored.shape[1], size=(size, copies))]
        points = self._examples.points[rows]
        noisy = points[:, None, self._noised] + noise * self._deviations
        return Batch(*self._threat.legal(points, noisy), self._examples.labels[rows])
