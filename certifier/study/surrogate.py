"""The paper's transfer attack: edits found on an XGBoost surrogate, tried on the model under study."""

from typing import Any

import numpy as np

from certifier.arrays import Floats, Ints
from certifier.data.splits import SEED
from certifier.folder import ModelSpec
from certifier.model import Model
from certifier.paper import EPSILONS
from certifier.shares import Share
from certifier.stopping import Plan
from certifier.study.experiments import TA_RS, Training
from certifier.study.trial import Trial
from certifier.training import examples_of
from certifier.voting import tally

_PASSES = 2


def transfer_attack(trial: Trial) -> list[dict[str, Any]]:
    """For each ε, how many right verdicts turn wrong, with and without smoothing."""
    target, surrogate = trial.model(TA_RS.training), trial.model(Training("clean", trees="xgboost"))
    spec, flows = ModelSpec.read(target), trial.scored()
    points, truth, _ = examples_of(flows.with_columns(weight=1), spec.threat, spec.classes)
    certified = trial.accuracy(TA_RS)

    def attack() -> list[dict[str, Any]]:
        guide, model = Model.load(surrogate), trial.workshop.load(target)
        before, figures = _verdicts(model, points), certified.to_json()
        rows = []
        for epsilon in EPSILONS:
            edited, budget = coordinate_search(guide, points, truth, epsilon), f"{epsilon:g}"
            after = _verdicts(model, edited)
            pairs = {"surrogate": (_plain(guide, points), _plain(guide, edited))}
            pairs |= {name: (before[name], after[name]) for name in before}
            turned = {name: _share(new != truth, old == truth) for name, (old, new) in pairs.items()}
            covered = certified.verdicts["radius"].to_numpy() > figures["radius_needed"][budget]
            covered &= (certified.verdicts["chosen"] == flows["truth"]).to_numpy()
            rows.append(
                {"epsilon": epsilon, **turned, "certified": _share(after["smoothed"] != truth, covered)}
            )
        return rows

    decided_by = (spec.id, ModelSpec.read(surrogate).id, points.tolist(), certified.verdicts)
    return list(trial.workshop.remembered(attack, "attack", *decided_by))


def coordinate_search(surrogate: Model, points: Floats, truth: Ints, epsilon: float) -> Floats:
    """Move each DC feature in turn by −ε, 0 or ε, whichever leaves the true class the smallest margin."""
    threat, edited, rows = surrogate.spec.threat, points.copy(), np.arange(len(points))
    noised, steps = np.flatnonzero(threat.noise), np.array([0, -epsilon, epsilon])
    for place, column in list(enumerate(noised)) * _PASSES:
        tries = np.repeat(edited[:, None, noised], len(steps), axis=1)
        tries[:, :, place] = points[:, column, None] + steps
        logits = surrogate.classifier.logits(*threat.legal(edited, tries))
        right = logits[rows, :, truth]
        logits[rows, :, truth] = -np.inf
        edited[:, column] = tries[rows, (right - logits.max(axis=2)).argmin(axis=1), place]
    return edited


def _verdicts(model: Model, points: Floats) -> dict[str, Ints]:
    """The smoothed class is the commonest of 20 votes, as in the paper. A plan's pilot is just that."""
    threat, seeds = model.spec.threat, SEED + np.arange(len(points))
    smoothed = tally(model.vote, points, threat.noise, Plan(threat.sigma, pilots=(20,), looks=()), seeds)
    return {"base": _plain(model, points), "smoothed": smoothed.label}


def _plain(model: Model, points: Floats) -> Ints:
    return model.vote(points, points[:, None, model.spec.threat.noise > 0])[:, 0]


def _share(turned: np.ndarray, among: np.ndarray) -> dict[str, float | None]:
    return Share(int(turned[among].sum()), int(among.sum())).to_json()
