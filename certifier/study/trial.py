"""One classifier on one data set: the models and the figures of its cells."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from certifier import paper
from certifier.accuracy import Accuracy
from certifier.classifiers import Recipe
from certifier.data.splits import SEED, TEST, TRAIN, VALIDATION, Sample, per_class
from certifier.errors import CertifierError
from certifier.folder import ModelSpec
from certifier.measuring import accuracy_of, measure
from certifier.study.design import Design
from certifier.study.experiments import ANISOTROPIC_SIGMA, Cell, Training
from certifier.study.workshop import Workshop
from certifier.threat import ThreatModel
from certifier.training import TrainingSet

_TREE_STEPS = 200  # about 50,000 rows


@dataclass
class Trial:
    """`changes` are recipe settings from the command line."""

    design: Design
    workshop: Workshop
    classifier: str
    dataset: str
    sample: Sample
    changes: dict[str, Any]

    @cached_property
    def recipe(self) -> Recipe:
        """The settings of the main model."""
        return self.design.classifiers[self.classifier].training(**self.changes, seed=self.design.seeds[0])

    @cached_property
    def training_set(self) -> TrainingSet:
        """All flows that are not scored, but never the test flows."""
        parts = (TRAIN, VALIDATION) if self.design.score == TEST else (TRAIN,)
        return self.sample.training_set(*parts)

    @cached_property
    def threat(self) -> ThreatModel:
        """The threat model of the main model, whose scale all the others share."""
        features = self.design.classifiers[self.classifier].features.get(self.dataset)
        return paper.paper_threat(self.training_set.flows, self.sample.profile, features=features)

    def runs(self, experiment: str) -> bool:
        """Whether the design asks for an experiment."""
        return self.design.classifiers[self.classifier].runs(experiment)

    def scored(self, wide: bool = False) -> pl.DataFrame:
        """The flows that are certified."""
        rows = self.design.headline_rows_per_class if wide else self.design.rows_per_class
        flows = per_class(self.sample.part(self.design.score), rows)
        if flows.is_empty():
            raise CertifierError(
                f"{self.dataset} has too few distinct flows to leave any for {self.design.score}"
            )
        return flows

    def model(self, training: Training) -> Path:
        """The folder of a model, trained now if it has not been."""
        recipe = Recipe(training.trees, steps=_TREE_STEPS) if training.trees else self.recipe
        stored = {"clean": 0, "no-dc": 0}.get(training.noise, training.stored_copies or recipe.stored_copies)
        recipe = replace(recipe, stored_copies=stored, seed=self.design.seeds[training.repeat])
        threat = paper.traffic_aware(
            self.threat, training.sigma, training.sigma * (training.noise == "isotropic")
        )
        if stored == 0:  # Copies would all be the same.
            recipe = replace(recipe, copies=1)
        if training.noise == "no-dc":
            threat = paper.without_dc(threat)
        return self.workshop.trained(self._title(training), self.training_set, threat, recipe)

    def accuracy(self, cell: Cell) -> Accuracy:
        """The verdicts of a cell."""
        folder, flows, alpha = self.model(cell.training), self.scored(cell.wide), self.design.alpha
        spec = ModelSpec.read(folder)
        threat = _noise_of(cell, spec.threat)

        def certify() -> dict[str, list[Any]]:
            title = f"Certifying {self._title(cell.training)} under {cell.noise} noise of {cell.sigma:g}"
            with self.workshop.progress(title, len(flows)) as advance:
                measured = measure(
                    self.workshop.load(folder), flows, threat, cell.samples, alpha, SEED, advance
                )
            return measured.verdicts.to_dict(as_series=False)

        seen = flows.select(*threat.inputs, "truth")
        verdicts = self.workshop.remembered(certify, spec.id, seen, threat, cell.samples, alpha)
        return accuracy_of(pl.DataFrame(verdicts), threat, cell.samples, alpha)

    def _title(self, training: Training) -> str:
        return (
            f"{training.trees or self.classifier} on {self.dataset} ({training.noise}, σ={training.sigma:g})"
        )


def _noise_of(cell: Cell, threat: ThreatModel) -> ThreatModel:
    if cell.noise == "random":
        return paper.random_subspace(threat, cell.sigma, cell.mask_seed)
    elsewhere = {"dc": 0.0, "isotropic": cell.sigma, "anisotropic": ANISOTROPIC_SIGMA}[cell.noise]
    return paper.traffic_aware(threat, cell.sigma, elsewhere)
