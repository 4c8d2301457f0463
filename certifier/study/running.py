"""Runs a study's experiments, and gathers their figures as plain data."""

import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from certifier.accuracy import Accuracy
from certifier.data.splits import draw_sample
from certifier.data.tables import open_tables
from certifier.study.design import Design
from certifier.study.experiments import ATTACK, GRID, TRANSFER, Cell
from certifier.study.packets import PacketControl
from certifier.study.surrogate import transfer_attack
from certifier.study.transfer import transferred
from certifier.study.trial import Trial
from certifier.study.workshop import Workshop

Json = dict[str, Any]
_CURVE_POINTS = 60


def prepare(
    design: Design, workshop: Workshop, data: Path, changes: Mapping[str, Any], note: Callable[[str], None]
) -> list[Trial]:
    """Read the data sets, and check every trial before any is trained."""
    tables = {
        name: open_tables([data / path for path in paths], labelled=True)
        for name, paths in design.datasets.items()
    }
    samples = {}
    for name, sources in tables.items():
        with workshop.progress(f"Reading {name}", 0):
            samples[name] = draw_sample(sources, design.rows_per_label)
        for line in (line for table in sources for line in table.notes()):
            note(line)
    trials = [
        Trial(design, workshop, classifier, dataset, samples[dataset], dict(changes))
        for classifier, subject in design.classifiers.items()
        for dataset in subject.datasets or design.datasets
    ]
    for trial in trials:
        _ = trial.recipe, trial.threat, trial.scored()
    return trials


def run(
    trials: Sequence[Trial], control: PacketControl | None, note: Callable[[str], None]
) -> Iterator[Json]:
    """The results so far, again after each experiment."""
    results: Json = {"machine": _machine(), "score": trials[0].design.score, "trials": [], "transfer": []}
    for trial in trials:
        results["trials"].append(entry := _described(trial))
        for name, experiment in GRID.items():
            if trial.runs(name):
                rows = experiment.rows(len(trial.design.seeds))
                entry["experiments"][name] = {title: _row(trial, cells) for title, cells in rows.items()}
                yield results
        if trial.runs(ATTACK):
            entry[ATTACK] = transfer_attack(trial)
            yield results
    for source, target in permutations(trials, 2):
        if source.classifier == target.classifier and source.runs(TRANSFER):
            if accuracy := transferred(source, target):
                about = {"classifier": source.classifier, "from": source.dataset, "to": target.dataset}
                results[TRANSFER].append(about | _figures([accuracy]))
            yield results
    if control:
        results["packets"] = control.run(trials[0].design.alpha, note)
    yield results


def _described(trial: Trial) -> Json:
    flows = trial.sample.flows
    return {
        "classifier": trial.classifier,
        "dataset": trial.dataset,
        "profile": trial.sample.profile,
        "recipe": vars(trial.recipe),
        "seeds": trial.design.seeds,
        "rows_read": trial.sample.rows_read,
        "distinct_flows": dict(sorted(flows["truth"].value_counts().rows())),
        "training_flows": len(trial.training_set.flows),
        "dc_features": [axis.name for axis in trial.threat.moved],
        "fixed_features": [axis.name for axis in trial.threat.axes if not axis.moved],
        "experiments": {},
    }


def _row(trial: Trial, cells: Sequence[Cell]) -> Json:
    first = cells[0]
    about = {"sigma": first.sigma, "samples": first.samples, "own_subspace": first.noise == "random"}
    return about | _figures([trial.accuracy(cell) for cell in cells])


def _figures(runs: Sequence[Accuracy]) -> Json:
    """Each run's figures, their mean, and the mean curve as far as the samples reach."""
    figures = [run.to_json() for run in runs]
    radii = np.linspace(0, runs[0].reach * 1.001, _CURVE_POINTS).tolist() if runs[0].moved else [0.0]
    curve = [(radius, fmean(run.certified(radius) for run in runs)) for radius in radii]
    return {"mean": _mean(figures), "runs": figures, "curve": curve}


def _mean(figures: Sequence[Any]) -> Any:
    """The mean of each fraction in like structures. Names and totals are the same in all."""
    first = figures[0]
    if isinstance(first, dict):
        return {key: _mean([each[key] for each in figures]) for key in first}
    if isinstance(first, tuple):
        return [_mean(ends) for ends in zip(*figures, strict=True)]
    known = [each for each in figures if each is not None]
    return first if all(each == first for each in figures) else fmean(known)


def _machine() -> Json:
    return {"system": platform.platform(), "cores": os.cpu_count(), "python": platform.python_version()}
