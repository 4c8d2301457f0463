"""A model ready for use: its classifier, with the operating point inside."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from certifier import classifiers
from certifier.arrays import Floats, Ints
from certifier.errors import CertifierError
from certifier.folder import ModelSpec


@dataclass(frozen=True)
class Model:
    """The base classifier f of the theorem."""

    spec: ModelSpec
    classifier: classifiers.Classifier

    @classmethod
    def load(cls, folder: Path, device: str = "auto") -> Self:
        """Open a model folder, and check that its weights and its base are the ones that it names."""
        spec = ModelSpec.read(folder)
        return cls(spec, classifiers.kind(spec.classifier).load(spec, folder, device))

    def vote(self, points: Floats, noisy: Floats) -> Ints:
        """The (n, k) classes of (n, d) points whose s noised features take each of (n, k, s) values."""
        logits = self.classifier.logits(*self.spec.threat.legal(points, noisy))
        if not np.isfinite(logits).all():
            raise CertifierError(f"model {self.spec.id} gives logits that are not numbers: train it again")
        return np.asarray((logits + self.spec.bias).argmax(axis=2))

    def predict(self, flows: pl.DataFrame) -> pl.Series:
        """Each flow's class without noise. Flows that look the same to the model are run once."""
        threat = self.spec.threat
        points = threat.encode(flows)
        rows = points.view(np.dtype((np.void, points.itemsize * points.shape[1]))).ravel()
        _, first, same_as = np.unique(rows, return_index=True, return_inverse=True)
        classes = self.vote(points[first], points[first][:, None, threat.noise > 0])[:, 0]
        return pl.Series("predicted", self.spec.classes).gather(classes[same_as])
