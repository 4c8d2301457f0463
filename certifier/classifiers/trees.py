"""What the boosted-tree baselines share: flat rows of features, and a booster kept as plain bytes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from certifier.arrays import Floats, Ints
from certifier.classifiers import Fitted, Job
from certifier.classifiers.draws import Draws
from certifier.folder import ModelSpec
from certifier.threat import ThreatModel

ROUNDS = 100
LEARNING_RATE = 0.1
_MOST_ROWS = 200_000


@dataclass(frozen=True)
class TreeClassifier:
    """`margins` maps (n, d) rows to (n, classes) scores."""

    margins: Callable[[Floats], Any]
    threat: ThreatModel
    device: str = "cpu"
    dtype: str = "float32"

    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        """(n, k, classes), for (n, d) points whose s noised features take each of (n, k, s) values."""
        margins = self.margins(self.threat.whole_copies(points, noisy))
        return np.asarray(margins, np.float32).reshape(*noisy.shape[:2], -1)


def training_rows(job: Job) -> tuple[Floats, Ints]:
    """As many noisy flows as the recipe's steps would draw, up to a limit, with their classes."""
    size = min(job.recipe.steps_for(len(job.examples.points)) * job.recipe.batch, _MOST_ROWS)
    points, noisy, labels = Draws(job.examples, job.threat, job.recipe).batch(0, size, 1)
    return job.threat.whole_copies(points, noisy), labels


def fitted(booster: bytes) -> Fitted:
    """A booster in its library's own format, as the weights of a model."""
    return Fitted(safetensors.numpy.save({"booster": np.frombuffer(booster, np.uint8)}), {}, None)


def read_booster(spec: ModelSpec, folder: Path) -> bytes:
    """The bytes that `fitted` was given."""
    return safetensors.numpy.load(spec.read_weights(folder))["booster"].tobytes()
