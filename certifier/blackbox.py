"""Certificates for any classifier that can be called on an array."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certifier import smoothing
from certifier.arrays import Floats, Ints
from certifier.errors import CertifierError
from certifier.stopping import DEFAULT_CAP, Plan
from certifier.voting import fresh_seeds, tally

ABSTAIN = -1
_PAPER_SAMPLES = 200


@dataclass(frozen=True)
class Certificates:
    """One entry a row. An abstention has label -1 and radius 0."""

    label: Ints
    radius: Floats
    votes: Ints
    samples: Ints
    bound: Floats
    seed: Ints


def certify(
    classify: Callable[[Floats], ArrayLike],
    x: ArrayLike,
    *,
    mask: ArrayLike,
    sigma: float,
    alpha: float = 0.001,
    samples: int | None = None,
    target: float | None = None,
    seeds: ArrayLike | None = None,
) -> Certificates:
    """Certify each row of `x` against changes to the features in `mask`.

    With probability at least 1 − α for each row, the smoothed classifier gives `label` at every point
    that differs from the row only inside the mask, by less than `radius` in L2. `classify` maps (n, d)
    floats to (n,) classes from 0 up, and must treat each row alone.

    Without a `target`, exactly `samples` votes are counted (200 by default). With one, counting stops
    when it is settled whether the radius reaches it, and `samples` is the cap (1,000 by default).
    Pass the `seed` of an earlier result as `seeds` to replay it.
    """
    points, smoothed = np.atleast_2d(np.asarray(x, np.float64)), np.asarray(mask)
    if points.ndim != 2 or not np.isfinite(points).all():
        raise CertifierError("x must be an (n, d) array of finite numbers")
    if smoothed.dtype != bool or smoothed.shape != points.shape[1:] or not smoothed.any():
        raise CertifierError(f"mask must be {points.shape[1]} booleans, at least one of them true")
    seed = fresh_seeds(len(points)) if seeds is None else np.asarray(seeds, np.int64)
    if seed.shape != (len(points),):
        raise CertifierError(f"seeds must hold one number for each of the {len(points)} rows")
    if target is None:
        plan = Plan.fixed(sigma, alpha, _PAPER_SAMPLES if samples is None else samples)
    else:
        plan = Plan.early(sigma, alpha, target, cap=DEFAULT_CAP if samples is None else samples)

    def vote(rows: Floats, noisy: Floats) -> Ints:
        copies = np.repeat(rows, noisy.shape[1], axis=0)
        copies[:, smoothed] = noisy.reshape(len(copies), -1)
        classes = np.asarray(classify(copies))
        if classes.shape != (len(copies),) or classes.dtype.kind not in "biu" or (classes < 0).any():
            raise CertifierError("classify must return one whole number from 0 up for each row")
        return classes.astype(np.int64).reshape(noisy.shape[:2])

    label, votes, counted, bound = tally(vote, points, sigma * smoothed.astype(np.float64), plan, seed)
    radius = smoothing.radius(bound, sigma)
    return Certificates(np.where(radius > 0, label, ABSTAIN), radius, votes, counted, bound, seed)
