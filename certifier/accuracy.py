"""Certified accuracy and its companions, as the paper defines them. Every class counts equally."""

import math
from dataclasses import dataclass
from typing import Any

import polars as pl

from certifier.folder import CLASSES
from certifier.paper import EPSILONS
from certifier.shares import Share

RADII = (0.05, 0.1, 0.15)

_RIGHT = pl.col("chosen") == pl.col("truth")


@dataclass(frozen=True)
class Accuracy:
    """`verdicts` has `truth`, the class `predicted` without noise, that `chosen` under it, and `radius`.

    `moved` is the number of features that a radius covers, and `reach` the most that the samples can prove.
    """

    verdicts: pl.DataFrame
    moved: int
    reach: float

    def certified(self, radius: float) -> float:
        """CA(r): the share that is both right and certified to this radius."""
        return _mean(self._by_class(_certified(radius)))

    def to_json(self) -> dict[str, Any]:
        """All figures. A budget that the samples cannot reach scores 0, and is listed as unreachable."""
        budgets = {f"{epsilon:g}": epsilon * math.sqrt(self.moved) for epsilon in EPSILONS}
        covered = {name: self._by_class(_certified(radius)) for name, radius in budgets.items()}
        radii = self.verdicts["radius"].filter(self.verdicts["radius"].is_between(0, math.inf, "none"))
        return {
            "flows": len(self.verdicts),
            "accuracy": _mean(self._by_class(pl.col("predicted") == pl.col("truth"))),
            "smooth_accuracy": _mean(self._by_class(_RIGHT)),
            "abstention": _mean(self._by_class(pl.col("radius") == 0)),
            "median_radius": radii.median(),
            "macro_certified_accuracy": {name: _mean(shares) for name, shares in covered.items()},
            "intervals": {name: _interval(shares) for name, shares in covered.items()},
            "radius_needed": budgets,
            "unreachable": [name for name, radius in budgets.items() if radius > self.reach],
            "at_radius": {f"{radius:g}": self.certified(radius) for radius in RADII},
            "unreachable_radii": [f"{radius:g}" for radius in RADII if radius > self.reach],
            "per_class": {
                label: {name: shares[label].to_json() for name, shares in covered.items()}
                for label in self._by_class(_RIGHT)
            },
        }

    def _by_class(self, counted: pl.Expr) -> dict[str, Share]:
        counts = self.verdicts.group_by("truth").agg(hits=counted.sum(), total=pl.len())
        shares = {label: Share(hits, total) for label, hits, total in counts.rows()}
        return {label: shares[label] for label in CLASSES if label in shares}


def _certified(radius: float) -> pl.Expr:
    return _RIGHT & (pl.col("radius") > radius)


def _mean(shares: dict[str, Share]) -> float:
    return sum(share.hits / share.total for share in shares.values()) / len(shares)


def _interval(shares: dict[str, Share]) -> tuple[float, float]:
    """Wilson's, for the number of flows that a mean of classes is worth. A rare class makes that few."""
    worth = round(len(shares) ** 2 / sum(1 / share.total for share in shares.values()))
    return Share(_mean(shares) * worth, worth).interval  # type: ignore[arg-type]
