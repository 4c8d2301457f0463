"""Threat models: what a classifier sees, where the noise goes, and what the attacker may move."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat

from certifier.arrays import Floats
from certifier.errors import CertifierError

if TYPE_CHECKING:
    import polars as pl

_SHOWN_STEPS_PER_UNIT = 1000


class Range(NamedTuple):
    """The values of one feature, both ends included, that a verdict survives."""

    name: str
    unit: str
    value: float
    low: float
    high: float


class Axis(BaseModel):
    """One input of a classifier: (value − origin) / scale, or log(1 + that), or a category's place."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    unit: str = ""
    log: bool = False
    origin: float = 0.0
    scale: PositiveFloat = 1.0
    categories: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    whole: bool = False
    undefined: float | None = None  # stands in for NaN and Infinity, as in a rate over no time
    noise: NonNegativeFloat = 0.0
    moved: bool = False

    def encode(self, values: Floats) -> Floats:
        """From real units to the space in which noise is added and radii are measured."""
        if self.undefined is not None:
            values = np.where(np.isfinite(values), values, self.undefined)
        scaled = (values - self.origin) / self.scale
        return np.log1p(scaled) if self.log else scaled

    def encode_column(self, column: "pl.Series") -> Floats:
        """`encode` for a table's column. A category that is not listed takes the place after the last."""
        if self.categories:
            places = range(len(self.categories))
            column = column.cast(str).replace_strict(self.categories, places, default=len(places))
        with np.errstate(invalid="ignore", divide="ignore"):
            encoded = self.encode(column.cast(float).to_numpy())
        if not np.isfinite(encoded).all():
            raise CertifierError(f"feature {self.name} has a missing, infinite or impossible value")
        return encoded

    def decode(self, encoded: Floats) -> Floats:
        """Back to real units."""
        return (np.expm1(encoded) if self.log else encoded) * self.scale + self.origin

    def legal(self, encoded: Floats) -> Floats:
        """The nearest encoded values that the protocol allows."""
        low, high = -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high
        real = self.decode(encoded).clip(low, high)
        return self.encode(np.rint(real) if self.whole else real)

    def survives(self, value: float, reach: float) -> Range:
        """The values strictly within `reach` of this one once encoded, rounded inwards."""
        steps = 1 if self.whole else _SHOWN_STEPS_PER_UNIT
        below, above = self.decode(self.encode(np.array(value, np.float64)) + np.array([-reach, reach]))
        low = max((math.floor(below * steps) + 1) / steps, -math.inf if self.low is None else self.low)
        high = min((math.ceil(above * steps) - 1) / steps, math.inf if self.high is None else self.high)
        return Range(self.name, self.unit, value, min(low, value), max(high, value))


class ThreatModel(BaseModel):
    """Axes, the radius that counts as certified, and the width of the grid whose cells share an anchor.

    If `clipped`, a classifier sees only legal values. That step is part of f, so the theorem is untouched.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: Literal["wire", "paper"]
    axes: tuple[Axis, ...]
    target: NonNegativeFloat
    cell: NonNegativeFloat = 0.0
    clipped: bool = False

    @property
    def inputs(self) -> list[str]:
        """The feature columns that a classifier reads. All others are hidden from it."""
        return [axis.name for axis in self.axes]

    @property
    def noise(self) -> Floats:
        """The deviation of the noise on each axis."""
        return np.array([axis.noise for axis in self.axes])

    @property
    def moved(self) -> list[Axis]:
        """The axes that the attacker moves, which are the ones that a radius covers."""
        return [axis for axis in self.axes if axis.moved]

    @property
    def sigma(self) -> float:
        """The least noise on anything that the attacker moves. At 0, nothing can be certified."""
        return min((axis.noise for axis in self.moved), default=0.0)

    def encode(self, flows: "pl.DataFrame") -> Floats:
        """The (n, d) points of a table of flows."""
        if missing := [name for name in self.inputs if name not in flows.columns]:
            raise CertifierError(f"these flows lack features that the model reads: {', '.join(missing)}")
        points = np.empty((len(flows), len(self.axes)))
        for index, axis in enumerate(self.axes):
            points[:, index] = axis.encode_column(flows[axis.name])
        return points

    def legal(self, points: Floats, noisy: Floats) -> tuple[Floats, Floats]:
        """(n, d) points and (n, k, s) noisy copies of their noised features, as a classifier sees them."""
        if not self.clipped:
            return points, noisy
        return _legal(self.axes, points), _legal([axis for axis in self.axes if axis.noise], noisy)

    def whole_copies(self, points: Floats, noisy: Floats) -> Floats:
        """The (n·k, d) rows in which each point's noised features take each of its (n, k, s) values."""
        copies = np.repeat(points, noisy.shape[1], axis=0)
        copies[:, self.noise > 0] = noisy.reshape(len(copies), noisy.shape[2])
        return copies

    def factor(self, radius: float) -> float:
        """Under `wire`: the k by which all smoothed features may change at once within a radius."""
        return math.exp(self._reach(radius))

    def ranges(self, features: Mapping[str, Any], radius: float) -> list[Range]:
        """The box, in real units, in which all moved numbers may lie at once within a radius."""
        numbers = [axis for axis in self.moved if not axis.categories]
        return [axis.survives(features[axis.name], self._reach(radius)) for axis in numbers]

    def assumptions(self, alpha: float) -> list[str]:
        """What must be said wherever a certificate is explained."""
        fixed = ", ".join(axis.name for axis in self.axes if not axis.moved)
        outside = {
            "wire": f"It does not cover an edit that changes a fixed feature ({fixed}), the flow's "
            "boundaries or its direction, nor a campaign split or slowed by more than the factor k.",
            "paper": "It is about the feature vector, not the traffic: it holds every feature but those "
            "shown fixed, although real edits to packets move those too.",
        }
        return [
            "A certificate proves that the verdict is stable, not that it is correct.",
            f"It rests on random samples, and is itself wrong with probability at most {alpha:g}.",
            outside[self.name],
        ]

    def _reach(self, radius: float) -> float:
        return radius / math.sqrt(len(self.moved))


def _legal(axes: Sequence[Axis], encoded: Floats) -> Floats:
    legal = np.empty_like(encoded)
    for index, axis in enumerate(axes):
        legal[..., index] = axis.legal(encoded[..., index])
    return legal
