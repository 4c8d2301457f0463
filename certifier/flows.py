"""Certificates for tables of flows."""

from collections import OrderedDict
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from certifier import anchors, smoothing
from certifier.arrays import Floats, Ints
from certifier.stopping import Plan
from certifier.voting import GENERATOR, Tally, fresh_seeds, tally

if TYPE_CHECKING:
    from certifier.model import Model

_OUTCOME = np.dtype([("label", "i8"), ("votes", "i8"), ("samples", "i8"), ("bound", "f8"), ("seed", "i8")])
_REMEMBERED_ANCHORS = 100_000
_ANCHORS_AT_ONCE = 8192


class FlowCertifier:
    """Certifies flows under one model.

    By default it stops early and shares anchors, so a radius reads "at least". With `samples` it
    counts exactly that many votes at each flow itself, as accuracy curves and median radii need.
    """

    def __init__(self, model: "Model", alpha: float = 0.001, samples: int | None = None) -> None:
        self.model = model
        self.alpha = alpha
        self._threat = threat = model.spec.threat
        self._early = samples is None
        if samples is None:
            self._plan = Plan.early(threat.sigma, alpha, threat.target, anchors.half_diagonal(threat))
        else:
            self._plan = Plan.fixed(threat.sigma, alpha, samples)
        self._known: OrderedDict[bytes, tuple[float, ...]] = OrderedDict()

    def certify(self, flows: pl.DataFrame) -> pl.DataFrame:
        """A certificate for each flow, in order."""
        points = self._threat.encode(flows)
        if not self._early:
            return self._certificates(points, points, self._sample(points, fresh_seeds(len(points))))
        centres = anchors.anchors_of(points, self._threat)
        keys = [centre.tobytes() for centre in centres]
        new = {key: row for row, key in enumerate(keys) if key not in self._known}
        sampled = self._sample(centres[list(new.values())], fresh_seeds(len(new)))
        self._known.update(zip(new, sampled.tolist(), strict=True))
        outcomes = np.array([self._known[key] for key in keys], _OUTCOME)
        for key in keys:
            self._known.move_to_end(key)
        while len(self._known) > _REMEMBERED_ANCHORS:
            self._known.popitem(last=False)
        return self._certificates(points, centres, outcomes)

    def replay(self, flows: pl.DataFrame, seeds: ArrayLike) -> pl.DataFrame:
        """The certificates that these flows were given from these seeds."""
        points, seed = self._threat.encode(flows), np.asarray(seeds, np.int64)
        centres = anchors.anchors_of(points, self._threat) if self._early else points
        runs = np.column_stack([centres.view(np.int64), seed])
        _, first, run = np.unique(runs, axis=0, return_index=True, return_inverse=True)
        return self._certificates(points, centres, self._sample(centres[first], seed[first])[run])

    def _sample(self, centres: Floats, seeds: Ints) -> np.ndarray:
        outcomes = np.empty(len(centres), _OUTCOME)
        outcomes["seed"] = seeds
        for start in range(0, len(centres), _ANCHORS_AT_ONCE):
            part = slice(start, start + _ANCHORS_AT_ONCE)
            for name, values in self._tally(centres[part], seeds[part])._asdict().items():
                outcomes[name][part] = values
        return outcomes

    def _tally(self, centres: Floats, seeds: Ints) -> Tally:
        return tally(self.model.vote, centres, self._threat.noise, self._plan, seeds)

    def _certificates(self, points: Floats, centres: Floats, outcomes: np.ndarray) -> pl.DataFrame:
        threat = self._threat
        proved = smoothing.radius(outcomes["bound"], threat.sigma)
        radius, distance = anchors.radius_at(points, centres, proved)
        chosen = pl.Series(self.model.spec.classes).gather(outcomes["label"])
        abstained = pl.col("radius") == 0
        return pl.DataFrame({"label": chosen, "radius": radius}).select(
            label=pl.when(~abstained).then("label"),
            status=pl.when(abstained)
            .then(pl.lit("abstained"))
            .when(pl.col("radius") < threat.target)
            .then(pl.lit("weak"))
            .otherwise(pl.lit("certified")),
            radius="radius",
            target=threat.target,
            **{name: pl.Series(outcomes[name].copy()) for name in ("votes", "samples", "bound", "seed")},
            sigma=threat.sigma,
            alpha=self.alpha,
            generator=pl.lit(GENERATOR),
            device=pl.lit(self.model.classifier.device),
            dtype=pl.lit(self.model.classifier.dtype),
            early_stopped=self._early,
            anchor_distance=pl.Series(distance),
        )
