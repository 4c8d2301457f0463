"""A tuned text model, made ready to vote: each prefix is read once, and every copy goes on from it."""

import copy
import functools
import math
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import Cache

from certifier.arrays import Floats
from certifier.classifiers import backbone, base_files
from certifier.classifiers.text.network import TextNetwork
from certifier.classifiers.text.prompts import Prompts, Tokens
from certifier.errors import CertifierError
from certifier.folder import ModelSpec

# On a CPU, few enough that a layer's activations stay in a core's cache.
_TOKENS_AT_ONCE = {"cpu": 768, "cuda": 8192}
_PROMPTS_WRITTEN_AT_ONCE = 256
_PREFIXES_KEPT = 64  # a certificate asks for votes more than once


class TextClassifier:
    """Dropout is off, and no prompt sees another."""

    def __init__(self, network: TextNetwork) -> None:
        self.network = network.eval()
        self.device = network.model.device.type
        self.dtype = str(network.model.dtype).removeprefix("torch.")
        self._past = functools.lru_cache(_PREFIXES_KEPT)(self._read)
        network.try_sharing()

    @torch.inference_mode()
    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        """(n, k, classes), for (n, d) points whose s noised features take each of (n, k, s) values."""
        flows, copies, _ = noisy.shape
        logits = np.empty((flows, copies, len(self.network.prompts.class_tokens)), np.float32)
        step = 1 if copies > 1 else _PROMPTS_WRITTEN_AT_ONCE
        for start in range(0, flows, step):
            part = slice(start, start + step)
            scores = self.network.class_logits(self._states(points[part], noisy[part]))
            logits[part] = scores.unflatten(0, (-1, copies)).cpu().numpy()
        return logits

    def _states(self, points: Floats, noisy: Floats) -> Tensor:
        prompts = self.network.prompts
        if not self.network.shares_prefixes:
            return self._behind(None, prompts.whole(points, noisy))
        if noisy.shape[1] == 1:
            return self._behind(self._past(()), prompts.bodies(points, noisy))
        return self._behind(self._past(tuple(prompts.fixed(points)[0])), prompts.endings(noisy[0]))

    def _read(self, fixed: tuple[int, ...]) -> Cache:
        """The heading and, behind it, a flow's fixed values."""
        if not fixed:
            return self.network.read(self.network.prompts.heading)
        return self.network.read(fixed, copy.deepcopy(self._past(())))

    def _behind(self, past: Cache | None, sequences: list[Tokens]) -> Tensor:
        lengths = np.array([len(sequence) for sequence in sequences])
        order = lengths.argsort()  # so that little is padding
        slices = min(math.ceil(lengths.sum() / _TOKENS_AT_ONCE.get(self.device, 768)), len(order))
        states = [
            self.network.last_states([sequences[index] for index in part], copy.deepcopy(past))
            for part in np.array_split(order, slices)
        ]
        return torch.cat(states)[order.argsort().tolist()]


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
    return TextClassifier(network.to(backbone.choose_device(device)))
