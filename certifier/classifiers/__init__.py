"""Base classifiers. Each kind is a module of this package with a `load` and a `fit`."""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from certifier.arrays import Floats, Ints
from certifier.classifiers.recipe import Recipe as Recipe
from certifier.errors import CertifierError
from certifier.folder import Base, ClassifierKind, ModelSpec
from certifier.threat import ThreatModel

# Called with the steps done and the steps in all.
Progress = Callable[[int, int], None]


class Classifier(Protocol):
    """A function of one input at a time: no logit may depend on the rest of its batch."""

    device: str
    dtype: str

    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        """(n, k, classes), for (n, d) points whose s noised features take each of (n, k, s) values."""


class Examples(NamedTuple):
    """Encoded flows, the places of their classes, and the chance of drawing each one."""

    points: Floats
    labels: Ints
    weights: Floats


class Job(NamedTuple):
    """One run of training. It goes on from its `checkpoint`, if that file exists."""

    examples: Examples
    threat: ThreatModel
    classes: tuple[str, ...]
    recipe: Recipe
    on_step: Progress
    checkpoint: Path | None = None


class Fitted(NamedTuple):
    """What training hands to a model folder: safetensors bytes, and what `load` needs to read them."""

    weights: bytes
    options: dict[str, Any]
    base: Base | None


class Kind(Protocol):
    """The module of one kind of classifier."""

    def load(self, spec: ModelSpec, folder: Path, device: str) -> Classifier:
        """The classifier of a model folder."""

    def fit(self, job: Job) -> Fitted:
        """Train a new classifier under the threat model's noise."""


def kind(name: ClassifierKind) -> Kind:
    """Import a kind only when it is used, as each brings heavy libraries."""
    try:
        return cast(Kind, import_module(f"{__name__}.{name}"))
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise CertifierError(f"{name} is not installed: pip install 'flowcert[trees]'") from error
