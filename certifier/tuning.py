"""Adapts a model to one site, while it rehearses what it knew."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from certifier import rehearsal
from certifier.classifiers import Examples, Job, Progress
from certifier.classifiers.recipe import recipe_of
from certifier.errors import CertifierError
from certifier.evaluation import judge
from certifier.folder import BASE_FOLDER, NORMAL, ModelSpec, Source, new_folder
from certifier.model import Model
from certifier.scores import CERTIFIED_ALERT, FLAGGED
from certifier.shares import Share
from certifier.threat import ThreatModel
from certifier.training import examples_of, write_model

STEPS = 400
LEAST_FLOWS = 20

_LEARNING_RATE = 7e-4
_HELD_OUT = 0.3
_MOST_LEARNED, _MOST_CHECKED = 50_000, 5000  # flows of each class
_REHEARSED_ATTACKS_CHECKED = 500
# Shares of the draws. The rest go to rehearsal.
_TO_SITE, _TO_MISTAKES = 0.05, 0.1
_PROBING_COPIES = 4


class Change(NamedTuple):
    """One figure on flows that tuning did not train on."""

    figure: str
    before: Share
    after: Share


def check_tunable(spec: ModelSpec) -> None:
    """Only such a model has adapters to go on training, and a rehearsal set."""
    if (spec.classifier, spec.threat.name) != ("packed", "wire"):
        raise CertifierError(f"only a `packed` model under `wire` can be tuned, and {spec.id} is not one")


def sample_of(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """As many flows as tuning can use, drawn evenly from any number, which are never all in memory."""
    random, kept = np.random.default_rng(0), list[pl.DataFrame]()
    for batch in batches:
        drawn = pl.concat([*kept, batch.with_columns(draw=random.random(len(batch)))])
        kept = [drawn.bottom_k(round(_MOST_LEARNED / (1 - _HELD_OUT)), by="draw")]
    return kept[0].sort("draw").drop("draw")


def tune(
    model: Model,
    folder: Path,
    site: pl.DataFrame,
    output: Path,
    steps: int = STEPS,
    seed: int = 0,
    on_step: Progress = lambda done, steps: None,
) -> tuple[ModelSpec, list[Change]]:
    """Learn from the earlier `site` flows of each class in `truth`, and compare on the later ones."""
    from certifier.classifiers.packed.training import refit

    spec, random = model.spec, np.random.default_rng(seed)
    check_tunable(spec)
    if len(site) < LEAST_FLOWS:
        raise CertifierError(f"tuning needs at least {LEAST_FLOWS} flows, and there are {len(site)}")
    if unknown := set(site["truth"]) - set(spec.classes):
        raise CertifierError(f"model {spec.id} has no class {min(unknown)}")
    is_later = pl.col("first_seen").rank("ordinal").over("truth") > (1 - _HELD_OUT) * pl.len().over("truth")
    learned, later = (
        _at_most(site.filter(~is_later), _MOST_LEARNED),
        _at_most(site.filter(is_later), _MOST_CHECKED),
    )
    rehearsed, known_attacks = _set_attacks_aside(rehearsal.read(folder, spec), spec, random)
    examples = Examples._make(
        map(np.concatenate, zip(rehearsed, _weighted(model, learned, random), strict=True))
    )
    settings = {"steps": steps, "seed": seed, "learning_rate": _LEARNING_RATE, "precision": "auto"}
    recipe = recipe_of(**spec.recipe | settings | {"device": model.classifier.device})
    with new_folder(output) as draft:
        fitted = refit(spec, folder, Job(examples, spec.threat, spec.classes, recipe, on_step))
        site_source = Source(
            publisher=f"site data, added to {spec.id}", flows=dict(learned["truth"].value_counts().rows())
        )
        changed = {
            "weights_sha256": hashlib.sha256(fitted.weights).hexdigest(),
            "sources": (*spec.sources, site_source),
        }
        tuned = ModelSpec(**dict(spec.model_dump(), **changed))
        write_model(draft, tuned, fitted, examples)
        if (folder / BASE_FOLDER).is_dir():
            shutil.copytree(folder / BASE_FOLDER, draft / BASE_FOLDER)
    models = (model, Model.load(output, model.classifier.device))
    before, after = (_figures(each, later, known_attacks) for each in models)
    return tuned, [Change(name, before[name], after[name]) for name in before if before[name].total]


def _at_most(flows: pl.DataFrame, count: int) -> pl.DataFrame:
    return flows.filter(pl.int_range(pl.len()).shuffle(0).over("truth") < count)


def _weighted(model: Model, flows: pl.DataFrame, random: np.random.Generator) -> Examples:
    """Most of the site's weight goes to the flows on which noisy votes now go wrong."""
    threat = model.spec.threat
    points, labels, _ = examples_of(flows.with_columns(weight=1), threat, model.spec.classes)
    noised = threat.noise > 0
    noise = random.standard_normal((len(points), _PROBING_COPIES, noised.sum())) * threat.noise[noised]
    wrong = (model.vote(points, points[:, None, noised] + noise) != labels[:, None]).mean(axis=1)
    return Examples(points, labels, _TO_SITE / len(points) + _TO_MISTAKES * wrong / max(wrong.sum(), 5))


def _set_attacks_aside(
    cells: Examples, spec: ModelSpec, random: np.random.Generator
) -> tuple[Examples, pl.DataFrame]:
    """Split off a weighted sample of the attack cells, as flows to check on."""
    chances = cells.weights * (cells.labels != spec.classes.index(NORMAL))
    count = min(_REHEARSED_ATTACKS_CHECKED, int(np.count_nonzero(chances)) // 10)
    aside = random.choice(len(chances), count, replace=False, p=chances / chances.sum())
    kept = Examples._make(np.delete(column, aside, axis=0) for column in cells)
    return kept, _as_flows(cells.points[aside], spec.threat)


def _as_flows(points: np.ndarray, threat: ThreatModel) -> pl.DataFrame:
    return pl.DataFrame(
        pl.Series(axis.name, [*axis.categories, ""]).gather(values.astype(int))
        if axis.categories
        else pl.Series(axis.name, axis.decode(values))
        for axis, values in zip(threat.axes, points.T, strict=True)
    )


def _figures(model: Model, later: pl.DataFrame, known_attacks: pl.DataFrame) -> dict[str, Share]:
    def share(verdicts: pl.DataFrame, condition: pl.Expr) -> Share:
        return Share(len(verdicts.filter(condition)), len(verdicts))

    verdicts = judge(model, later)
    normal, attacks = verdicts.filter(truth=NORMAL), verdicts.filter(pl.col("truth") != NORMAL)
    return {
        "Later normal flows with a certified alert": share(normal, CERTIFIED_ALERT),
        "Later normal flows with a certified, weak or abstained one": share(normal, FLAGGED),
        "Later escalated flows with a certified alert": share(attacks, CERTIFIED_ALERT),
        "Known attack flows with a certified alert": share(judge(model, known_attacks), CERTIFIED_ALERT),
    }
