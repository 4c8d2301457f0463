"""From labelled flows to a model folder."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import polars as pl

from certifier import classifiers, rehearsal
from certifier.card import write_card
from certifier.classifiers import Examples, Fitted, Job, Progress, Recipe
from certifier.errors import CertifierError
from certifier.folder import CLASSES, FORMAT, SPEC_FILE, WEIGHTS_FILE, ModelSpec, Source, new_folder
from certifier.threat import ThreatModel


@dataclass(frozen=True)
class TrainingSet:
    """`flows` has a profile's features, each class in `truth`, and each chance of a draw in `weight`."""

    profile: str
    flows: pl.DataFrame
    sources: tuple[Source, ...] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that have flows, in their usual order."""
        present = set(self.flows["truth"].unique())
        return tuple(name for name in CLASSES if name in present)


def train(
    data: TrainingSet,
    threat: ThreatModel,
    recipe: Recipe,
    folder: Path,
    on_step: Progress = lambda done, steps: None,
) -> ModelSpec:
    """Fit a classifier under the threat model's noise, and write it to a new folder.

    A run that was cut short goes on from its checkpoint, if data and settings are still the same.
    """
    classes = data.classes
    if len(classes) < 2:
        found = f"only {classes[0]}" if classes else "no labelled"
        raise CertifierError(f"training needs flows of at least two classes, and there are {found} flows")
    with new_folder(folder) as draft:
        examples = examples_of(data.flows, threat, classes)
        checkpoint = _checkpoint_beside(folder, examples, threat, recipe)
        job = Job(examples, threat, classes, recipe, on_step, checkpoint)
        fitted = classifiers.kind(recipe.classifier).fit(job)
        spec = ModelSpec(
            format=FORMAT,
            profile=data.profile,
            classes=classes,
            threat=threat,
            classifier=recipe.classifier,
            options=fitted.options,
            bias=tuple(recipe.normal_bias * (name == CLASSES[0]) for name in classes),
            base=fitted.base,
            weights_sha256=hashlib.sha256(fitted.weights).hexdigest(),
            recipe=asdict(recipe),
            sources=data.sources,
        )
        write_model(draft, spec, fitted, examples)
    checkpoint.unlink(missing_ok=True)
    return spec


def _checkpoint_beside(folder: Path, examples: Examples, threat: ThreatModel, recipe: Recipe) -> Path:
    run = hashlib.sha256(f"{threat!r}{recipe!r}".encode())
    for values in examples:
        run.update(values.tobytes())
    return folder.absolute().with_name(f".{folder.absolute().name}.{run.hexdigest()[:16]}.checkpoint")


def examples_of(flows: pl.DataFrame, threat: ThreatModel, classes: tuple[str, ...]) -> Examples:
    """Flows with a `truth` and a `weight`, as a classifier takes them."""
    labels = flows["truth"].cast(str).replace_strict(classes, range(len(classes)), return_dtype=pl.Int64)
    return Examples(threat.encode(flows), labels.to_numpy(writable=True), np.asarray(flows["weight"], float))


def write_model(folder: Path, spec: ModelSpec, fitted: Fitted, examples: Examples) -> None:
    """Write all the files of a model."""
    (folder / WEIGHTS_FILE).write_bytes(fitted.weights)
    (folder / SPEC_FILE).write_text(spec.to_json(), encoding="utf-8")
    write_card(folder, spec)
    if spec.threat.name == "wire":
        rehearsal.write(folder, spec, examples)
