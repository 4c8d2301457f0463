"""The `lightgbm` baseline."""

from functools import partial
from pathlib import Path

import lightgbm

from certifier.classifiers import Fitted, Job, trees
from certifier.folder import ModelSpec


def fit(job: Job) -> Fitted:
    """Boost trees on noisy copies. That takes seconds, so no checkpoint is kept."""
    settings = {
        "objective": "multiclass",
        "num_class": len(job.classes),
        "learning_rate": trees.LEARNING_RATE,
        "lambda_l2": 1.0,
        "feature_fraction": 0.7,
        "seed": job.recipe.seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbosity": -1,
    }
    rows = lightgbm.Dataset(*trees.training_rows(job))
    booster = lightgbm.train(
        settings, rows, trees.ROUNDS, callbacks=[lambda state: job.on_step(state.iteration + 1, trees.ROUNDS)]
    )
    return trees.fitted(booster.model_to_string().encode())


def load(spec: ModelSpec, folder: Path, device: str) -> trees.TreeClassifier:
    """The classifier of a model folder. It runs on the CPU whatever the device."""
    booster = lightgbm.Booster(model_str=trees.read_booster(spec, folder).decode())
    return trees.TreeClassifier(partial(booster.predict, raw_score=True), spec.threat)
