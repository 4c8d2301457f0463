"""A trained packed network, made ready to vote."""

from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from certifier.arrays import Floats
from certifier.classifiers import backbone, base_files
from certifier.classifiers.packed.network import PackedNetwork
from certifier.folder import ModelSpec

# Few enough that a layer's activations stay in a core's cache.
_TOKENS_AT_ONCE = {"cpu": 1024, "cuda": 32768}


class PackedClassifier:
    """Runs a network in slices. Dropout is off and nothing in it looks across a batch."""

    def __init__(self, network: PackedNetwork) -> None:
        self.network = network.eval()
        self.device = network.head.weight.device.type
        self.dtype = str(network.head.weight.dtype).removeprefix("torch.")
        network.try_sharing()

    @torch.inference_mode()
    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        """(n, k, classes), for (n, d) points whose s noised features take each of (n, k, s) values."""
        logits = np.empty((*noisy.shape[:2], self.network.head.out_features), np.float32)
        step = max(1, _TOKENS_AT_ONCE.get(self.device, 1024) // noisy.shape[1])
        for start in range(0, len(points), step):
            part = slice(start, start + step)
            logits[part] = self.network(points[part], noisy[part]).cpu().numpy()
        return logits


def open_network(spec: ModelSpec, folder: Path) -> tuple[PackedNetwork, dict[str, torch.Tensor]]:
    """A model's network on its untuned backbone, and the weights that are still to go into it."""
    assert spec.base is not None, "a packed model always has a base"
    weights = safetensors.torch.load(spec.read_weights(folder))
    decoder = backbone.load_decoder(base_files.locate(spec.base, folder))
    return PackedNetwork(decoder, spec.threat, len(spec.classes)), weights


def load(spec: ModelSpec, folder: Path, device: str) -> PackedClassifier:
    """The classifier of a model folder, with its adapters merged."""
    network, weights = open_network(spec, folder)
    network.load_state_dict(network.state_dict() | backbone.merge_adapters(network, weights))
    return PackedClassifier(network.to(backbone.choose_device(device)))
