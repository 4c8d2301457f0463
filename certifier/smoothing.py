"""The theorem behind every certificate (Cohen, Rosenfeld and Kolter, 2019; TA-RS, Theorem 2).

Let f be any function from feature vectors to classes, and let g(x) be the class that f most often
gives to x + e, where e is Gaussian with deviation σ on the smoothed features and 0 on the others.
If f gives class c with probability at least p > 1/2, then g(x + δ) = c for every δ that moves only
smoothed features and has ‖δ‖₂ < σ·Φ⁻¹(p).

The probability is not known, so it is bounded from votes. They must be independent draws of
f(x + e), and c must have been chosen without seeing them.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from certifier.arrays import Floats


def lower_bound(votes: ArrayLike, samples: int, alpha: float) -> Floats:
    """One-sided Clopper-Pearson: it exceeds the true probability with chance at most α."""
    votes = np.asarray(votes)
    return np.where(votes > 0, special.betaincinv(np.maximum(votes, 1), samples - votes + 1, alpha), 0.0)


def radius(probability: ArrayLike, sigma: float) -> Floats:
    """R = σ·Φ⁻¹(p), and 0 (an abstention) unless p > 1/2."""
    return np.asarray(sigma * special.ndtri(np.maximum(probability, 0.5)))


def probability_for(wanted_radius: float, sigma: float) -> float:
    """The least p that proves a radius."""
    return float(special.ndtr(wanted_radius / sigma))
