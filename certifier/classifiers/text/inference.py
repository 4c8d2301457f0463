"""A tuned text model, made ready to vote: each prefix is read once, and every copy goes on from it."""

import copy
import functools
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor

from certifier.arrays import Floats
from certifier.classifiers import backbone, base_files
from certifier.classifiers.text.network import TextNetwork
from certifier.classifiers.text.prompts import Prompts
from certifier.errors import CertifierError
from certifier.folder import ModelSpec
from certifier.threat import ThreatModel

# On a CPU, few enough that a layer's activations stay in a core's cache.
_WHOLE_AT_ONCE = {"cpu": 4, "cuda": 64}
_ENDINGS_AT_ONCE = {"cpu": 24, "cuda": 64}
_PREFIXES_KEPT = 64  # a certificate asks for votes more than once
_TOLERANCE = 1e-3


class TextClassifier:
    """Dropout is off, and no prompt sees another."""

    def __init__(self, network: TextNetwork, threat: ThreatModel) -> None:
        self.network = network.eval()
        self.device = network.model.device.type
        self.dtype = str(network.model.dtype).removeprefix("torch.")
        self._read = functools.lru_cache(_PREFIXES_KEPT)(network.read)
        self.shares_prefixes = self._sharing_changes_nothing(threat)

    @torch.inference_mode()
    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        """(n, k, classes), for (n, d) points whose s noised features take each of (n, k, s) values."""
        flows, copies, _ = noisy.shape
        logits = np.empty((flows, copies, len(self.network.prompts.class_tokens)), np.float32)
        shared = self.shares_prefixes and copies > 1
        run, step = (self._shared, 1) if shared else (self._whole, 256 // copies + 1)
        for start in range(0, flows, step):
            part = slice(start, start + step)
            scores = self.network.class_logits(run(points[part], noisy[part]))
            logits[part] = scores.unflatten(0, (-1, copies)).cpu().numpy()
        return logits

    def _whole(self, points: Floats, noisy: Floats) -> Tensor:
        prompts, step = self.network.prompts.whole(points, noisy), _WHOLE_AT_ONCE.get(self.device, 4)
        return torch.cat(
            [self.network.last_states(prompts[at : at + step]) for at in range(0, len(prompts), step)]
        )

    def _shared(self, point: Floats, noisy: Floats) -> Tensor:
        prefix = self._read(tuple(self.network.prompts.prefixes(point)[0]))
        endings = self.network.prompts.endings(noisy[0])
        by_length = np.argsort([len(ending) for ending in endings])  # so that little is padding
        states = []
        for part in np.array_split(by_length, -(-len(endings) // _ENDINGS_AT_ONCE.get(self.device, 24))):
            past = copy.deepcopy(prefix)
            past.batch_repeat_interleave(len(part))
            states.append(self.network.last_states([endings[index] for index in part], past))
        return torch.cat(states)[by_length.argsort().tolist()]

    @torch.inference_mode()
    def _sharing_changes_nothing(self, threat: ThreatModel) -> bool:
        point = np.ones((1, len(threat.axes)))
        noisy = np.random.default_rng(0).uniform(0, 2, (1, 3, (threat.noise > 0).sum()))
        expected = torch.cat([self._whole(point, noisy[:, [index]]) for index in range(3)])
        try:
            error = (self._shared(point, noisy) - expected).abs().max()
        except (AttributeError, TypeError, ValueError, RuntimeError):  # its state is not keys and values
            return False
        return bool(error <= _TOLERANCE * expected.abs().max())


def load(spec: ModelSpec, folder: Path, device: str) -> TextClassifier:
    """The classifier of a model folder, with its adapters merged."""
    assert spec.base is not None, "a text model always has a base"
    files = base_files.locate(spec.base, folder)
    prompts = Prompts(files, spec.threat, spec.classes, spec.options["chat"])
    if prompts.digest != spec.options["tokenizer_sha256"]:
        raise CertifierError(f"the tokenizer in {files} is not the one that this model was trained with")
    network = TextNetwork(backbone.load_decoder(files, with_head=True), prompts)
    weights = safetensors.torch.load(spec.read_weights(folder))
    network.merge_shift(backbone.merge_adapters(network, weights)["shift"])
    return TextClassifier(network.to(backbone.choose_device(device)), spec.threat)
