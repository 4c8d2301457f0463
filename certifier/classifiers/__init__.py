"""Base classifiers. Each kind is a module of this package with a `load` and a `fit`."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from certifier.arrays import Floats, Ints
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


@dataclass(frozen=True)
class Recipe:
    """How to train.

    `consistency` weighs the agreement between the noisy copies of one flow. `normal_bias` is the
    operating point, added to the logit of Normal. Without `pretrained`, the backbone starts from chance.
    """

    classifier: ClassifierKind = "packed"
    base: str = "EleutherAI/pythia-14m"
    steps: int = 2000
    batch: int = 256
    copies: int = 2
    learning_rate: float = 2e-3
    consistency: float = 1.0
    normal_bias: float = 0.0
    pretrained: bool = True
    seed: int = 0
    device: str = "auto"


class Fitted(NamedTuple):
    """What training hands to a model folder: safetensors bytes, and what `load` needs to read them."""

    weights: bytes
    options: dict[str, Any]
    base: Base | None


class Kind(Protocol):
    """The module of one kind of classifier."""

    def load(self, spec: ModelSpec, folder: Path, device: str) -> Classifier:
        """The classifier of a model folder."""

    def fit(
        self,
        examples: Examples,
        threat: ThreatModel,
        classes: tuple[str, ...],
        recipe: Recipe,
        on_step: Progress,
    ) -> Fitted:
        """Train a new classifier under the threat model's noise."""


def kind(name: ClassifierKind) -> Kind:
    """Import a kind only when it is used, as each brings heavy libraries."""
    return cast(Kind, import_module(f"{__name__}.{name}"))
