"""Noise-augmented training: every step sees fresh copies under the very noise that certifies."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from certifier.arrays import Floats
from certifier.classifiers import Examples, Fitted, Progress, Recipe, backbone, base_files
from certifier.classifiers.packed.inference import open_network
from certifier.classifiers.packed.network import PackedNetwork
from certifier.folder import ModelSpec
from certifier.threat import ThreatModel

_BIN_SAMPLE = 20_000


def fit(
    examples: Examples, threat: ThreatModel, classes: tuple[str, ...], recipe: Recipe, on_step: Progress
) -> Fitted:
    """Train new adapters, codes and a head on a pretrained backbone."""
    torch.manual_seed(recipe.seed)
    base, files = base_files.identify(recipe.base)
    network = PackedNetwork(backbone.load_decoder(files), threat, len(classes))
    backbone.add_adapters(network.decoder.model)
    rows, noisy = next(_batches(examples, threat, _BIN_SAMPLE, 1, recipe.seed))
    network.place_bins(examples.points[rows], noisy)
    return Fitted(_train(network, examples, threat, recipe, on_step), {}, base)


def refit(spec: ModelSpec, folder: Path, examples: Examples, recipe: Recipe, on_step: Progress) -> Fitted:
    """Go on training the model in a folder."""
    network, weights = open_network(spec, folder)
    backbone.add_adapters(network.decoder.model)
    network.load_state_dict(network.state_dict() | weights)
    return Fitted(_train(network, examples, spec.threat, recipe, on_step), spec.options, spec.base)


def _train(
    network: PackedNetwork, examples: Examples, threat: ThreatModel, recipe: Recipe, on_step: Progress
) -> bytes:
    device = backbone.choose_device(recipe.device)
    network.to(device).eval().try_sharing()
    trainable = [weight for weight in network.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(trainable, recipe.learning_rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, recipe.learning_rate, total_steps=max(recipe.steps, 20), pct_start=0.1
    )
    batches = _batches(examples, threat, recipe.batch, recipe.copies, recipe.seed + 1)
    for step in range(recipe.steps):
        rows, noisy = next(batches)
        labels = torch.from_numpy(examples.labels[rows]).to(device)
        loss = _loss(network(examples.points[rows], noisy), labels, recipe.consistency)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(trainable, 1.0)
        optimizer.step()
        schedule.step()
        on_step(step + 1, recipe.steps)
    return safetensors.torch.save(network.learned())


def _batches(
    examples: Examples, threat: ThreatModel, size: int, copies: int, seed: int
) -> Iterator[tuple[np.ndarray, Floats]]:
    """Rows drawn by weight, with noisy copies of their noised features."""
    random, noise = np.random.default_rng(seed), threat.noise
    reach = np.cumsum(examples.weights)
    while True:
        rows = reach.searchsorted(random.uniform(0, reach[-1], size), side="right")
        centres = examples.points[rows][:, None, noise > 0]
        yield rows, centres + random.standard_normal((size, copies, centres.shape[2])) * noise[noise > 0]


def _loss(logits: Tensor, labels: Tensor, consistency: float) -> Tensor:
    """Cross-entropy, plus each copy's divergence from its flow's mean, which makes votes agree."""
    log_chances = logits.log_softmax(dim=-1)
    mistakes = nn.functional.nll_loss(log_chances.flatten(0, 1), labels.repeat_interleave(logits.shape[1]))
    log_mean = log_chances.logsumexp(dim=1, keepdim=True) - np.log(logits.shape[1])
    disagreement = (log_mean.exp() * (log_mean - log_chances)).sum(dim=-1).mean()
    loss: Tensor = mistakes + consistency * disagreement
    return loss
