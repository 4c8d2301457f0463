"""Certifying labelled flows with a fixed budget, under a model's own noise or under a baseline's."""

import math
from collections.abc import Callable

import numpy as np
import polars as pl

from certifier import smoothing
from certifier.accuracy import Accuracy
from certifier.arrays import Floats, Ints
from certifier.model import Model
from certifier.stopping import Plan
from certifier.threat import ThreatModel
from certifier.voting import Voter, fresh_seeds, tally

SAMPLES = 200
_FLOWS_AT_ONCE = 64


def measure(
    model: Model,
    flows: pl.DataFrame,
    threat: ThreatModel | None = None,
    samples: int = SAMPLES,
    alpha: float = 0.001,
    seed: int | None = None,
    advance: Callable[[float], None] = lambda done: None,
) -> Accuracy:
    """Certify each flow against its `truth`. `threat` may put other noise on the model's axes.

    With a `seed` the noise can be foreseen, which suits an experiment and nothing else.
    """
    threat = threat or model.spec.threat
    verdicts = flows.select("truth", predicted=model.predict(flows))
    if not threat.moved:  # It sees nothing that the attacker moves.
        return accuracy_of(verdicts.with_columns(chosen="predicted", radius=math.inf), threat, samples, alpha)
    points, same_as = np.unique(threat.encode(flows), axis=0, return_inverse=True)
    seeds = (
        fresh_seeds(len(points))
        if seed is None
        else np.random.default_rng(seed).integers(2**63, size=len(points))
    )
    plan, vote = Plan.fixed(threat.sigma, alpha, samples), voter_under(model, threat)
    chosen, bound = np.empty(len(points), np.int64), np.empty(len(points))
    for start in range(0, len(points), _FLOWS_AT_ONCE):
        part = slice(start, start + _FLOWS_AT_ONCE)
        chosen[part], _, _, bound[part] = tally(vote, points[part], threat.noise, plan, seeds[part])
        advance(len(flows) * min(part.stop / len(points), 1))
    verdicts = verdicts.with_columns(
        chosen=pl.Series(model.spec.classes).gather(chosen[same_as]),
        radius=smoothing.radius(bound, threat.sigma)[same_as],
    )
    return accuracy_of(verdicts, threat, samples, alpha)


def accuracy_of(verdicts: pl.DataFrame, threat: ThreatModel, samples: int, alpha: float) -> Accuracy:
    """Verdicts that were counted under this noise and budget, ready to be scored."""
    unanimous = float(smoothing.radius(smoothing.lower_bound(samples, samples, alpha), threat.sigma))
    return Accuracy(verdicts, len(threat.moved), unanimous if threat.moved else math.inf)


def voter_under(model: Model, threat: ThreatModel) -> Voter:
    """The model's vote when noise falls on other features than it did in training."""
    own = model.spec.threat.noise > 0
    if np.array_equal(threat.noise > 0, own):
        return model.vote

    def vote(points: Floats, noisy: Floats) -> Ints:
        copies = threat.whole_copies(points, noisy)
        return model.vote(copies, copies[:, None, own]).reshape(noisy.shape[:2])

    return vote
