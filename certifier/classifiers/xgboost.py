"""The `xgboost` baseline."""

from functools import partial
from pathlib import Path

import xgboost

from certifier.classifiers import Fitted, Job, trees
from certifier.folder import ModelSpec


def fit(job: Job) -> Fitted:
    """Boost trees on noisy copies. That takes seconds, so no checkpoint is kept."""
    settings = {
        "objective": "multi:softprob",
        "num_class": len(job.classes),
        "eta": trees.LEARNING_RATE,
        "colsample_bytree": 0.7,
        "seed": job.recipe.seed,
    }
    rows = xgboost.DMatrix(*trees.training_rows(job))
    booster = xgboost.Booster(settings, [rows])
    for done in range(trees.ROUNDS):
        booster.update(rows, done)
        job.on_step(done + 1, trees.ROUNDS)
    return trees.fitted(bytes(booster.save_raw("ubj")))


def load(spec: ModelSpec, folder: Path, device: str) -> trees.TreeClassifier:
    """The classifier of a model folder. It runs on the CPU whatever the device."""
    booster = xgboost.Booster(model_file=bytearray(trees.read_booster(spec, folder)))
    return trees.TreeClassifier(partial(booster.inplace_predict, predict_type="margin"), spec.threat)
