"""How many votes a certificate takes, and when it may stop.

A plan fixes its looks and gives each a share of α before any vote is drawn. By the union bound, the
bounds of all looks then hold together with probability 1 − α, so any rule for stopping is sound.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from certifier import smoothing
from certifier.errors import CertifierError

DEFAULT_CAP = 1000
_GROWTH = 1.3
_FIRST_SHARE = 0.75  # Most flows are unanimous, so most of α goes to the earliest look that can succeed.
_DOUBT = 0.01  # in giving up on a better status, which makes no certificate false
# A lead of 8 goes to a class with a share of 0.14, rather than to one with 0.86, once in two million.
_PILOTS = (8, 4, 4, 8, 8, 16, 16)


class Look(NamedTuple):
    """A total of counted samples after which the votes are read, and its share of α."""

    samples: int
    alpha: float


@dataclass(frozen=True)
class Plan:
    """`pilots` choose the class, and end once it leads by the first one's size. `looks` count its votes."""

    sigma: float
    pilots: tuple[int, ...]
    looks: tuple[Look, ...]
    target: float = 0.0
    slack: float = 0.0

    @classmethod
    def fixed(cls, sigma: float, alpha: float, samples: int) -> "Plan":
        """The paper's procedure: 20 samples for the class, then one look."""
        _check(sigma, alpha, samples)
        return cls(sigma, (20,), (Look(samples, alpha),))

    @classmethod
    def early(
        cls, sigma: float, alpha: float, target: float, slack: float = 0.0, cap: int = DEFAULT_CAP
    ) -> "Plan":
        """Stop once the status is settled for every point within `slack` of the one that is sampled."""
        _check(sigma, alpha, cap)
        if not 0 <= target < math.inf:
            raise CertifierError(f"the target radius must be a finite number from 0 up, not {target}")
        reach = float(smoothing.radius(smoothing.lower_bound(cap, cap, alpha), sigma))
        if reach < target + slack or reach == 0:
            raise CertifierError(
                f"a radius of {target + slack:.3g} is out of reach: {cap} unanimous votes "
                f"at σ={sigma:g} and α={alpha:g} prove {reach:.3g}"
            )
        needed = smoothing.probability_for(target + slack, sigma)
        totals = [math.floor(math.log(alpha * _FIRST_SHARE) / math.log(needed)) + 1]
        while totals[-1] * _GROWTH < cap:
            totals.append(math.ceil(totals[-1] * _GROWTH))
        if len(totals) == 1:
            return cls(sigma, _PILOTS, (Look(cap, alpha),), target, slack)
        share = alpha * (1 - _FIRST_SHARE) / (len(totals) - 1)
        later = (Look(total, share) for total in [*totals[1:-1], cap])
        return cls(sigma, _PILOTS, (Look(totals[0], alpha * _FIRST_SHARE), *later), target, slack)

    def settled(self, votes: NDArray[np.int64], look: Look) -> NDArray[np.bool_]:
        """Whether the status that these votes prove is the best that going on to the cap could give."""
        least = smoothing.radius(smoothing.lower_bound(votes, *look), self.sigma)
        best_share = 1 - smoothing.lower_bound(look.samples - votes, look.samples, _DOUBT)
        best_votes = np.ceil(votes + best_share * (self.looks[-1].samples - look.samples))
        most = smoothing.radius(smoothing.lower_bound(best_votes, *self.looks[-1]), self.sigma)
        certified = least > self.target + self.slack
        weak = (least > self.slack) & (most < self.target)
        return np.asarray(certified | weak | (most == 0))


def _check(sigma: float, alpha: float, samples: int) -> None:
    if not 0 < sigma < math.inf:
        raise CertifierError(f"σ must be a finite number above 0, not {sigma}")
    if not 0 < alpha < 1:
        raise CertifierError(f"α must lie between 0 and 1, not {alpha}")
    if samples < 1:
        raise CertifierError(f"a certificate needs at least one sample, not {samples}")
