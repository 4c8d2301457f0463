"""The Adversarial Robustness Toolbox's randomized smoothing, around one of our packed models.

It would put noise on every input, so it is shown the smoothed features alone.
"""

import time
from pathlib import Path

import numpy as np
import polars as pl
import torch
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

from benchmarks.workloads import Run
from certifier.classifiers import Classifier, backbone
from certifier.classifiers.packed import inference
from certifier.folder import ModelSpec

PILOTS, SAMPLES = 20, 200


class _AtOneFlow(torch.nn.Module):
    def __init__(self, classifier: Classifier, spec: ModelSpec) -> None:
        super().__init__()
        self._classifier = classifier
        self._bias = np.array(spec.bias, np.float32)
        self.point = np.zeros(len(spec.threat.axes))

    def forward(self, noisy: torch.Tensor) -> torch.Tensor:
        logits = self._classifier.logits(self.point[None], noisy.double().numpy()[None])
        return torch.from_numpy(logits[0] + self._bias)


class _Plain(inference.PackedClassifier):
    """As transformers runs the model, with its adapters merged: a sequence for each noisy copy."""

    def __init__(self, spec: ModelSpec, folder: Path, device: str) -> None:
        network, weights = inference.open_network(spec, folder)
        network.load_state_dict(network.state_dict() | backbone.merge_adapters(network, weights))
        self.network, self.device, self.dtype = network.to(device).eval(), device, "float32"


def plain(spec: ModelSpec, folder: Path, device: str) -> Classifier:
    """The model as a user of the Toolbox would hand it over."""
    return _Plain(spec, folder, device)


def certify(classifier: Classifier, spec: ModelSpec, flows: pl.DataFrame, alpha: float = 0.001) -> Run:
    """Time the Toolbox, with all the votes of a flow in one batch, which is its fastest."""
    threat, module = spec.threat, _AtOneFlow(classifier, spec)
    smoothed = threat.noise > 0
    smoothing = PyTorchRandomizedSmoothing(
        module,
        torch.nn.CrossEntropyLoss(),
        (smoothed.sum(),),
        len(spec.classes),
        preprocessing=None,
        device_type="cpu",
        sample_size=PILOTS,
        scale=threat.sigma,
        alpha=alpha,
    )
    smoothing.certify(np.zeros((1, smoothed.sum())), SAMPLES, SAMPLES)  # It imports on first use.
    started, certified = time.perf_counter(), 0
    for point in threat.encode(flows):
        module.point = point
        _, (radius,) = smoothing.certify(point[None, smoothed], SAMPLES, batch_size=SAMPLES)
        certified += int(radius >= threat.target)
    return Run(len(flows), time.perf_counter() - started, (PILOTS + SAMPLES) * len(flows), certified)
