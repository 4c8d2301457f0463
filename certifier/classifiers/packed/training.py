"""Noise-augmented training: every step sees fresh copies under the very noise that certifies."""

from pathlib import Path

import safetensors.torch
import torch

from certifier.classifiers import Examples, Fitted, Progress, Recipe, backbone, base_files
from certifier.classifiers.draws import Draws
from certifier.classifiers.fitting import fine_tune
from certifier.classifiers.packed.inference import open_network
from certifier.classifiers.packed.network import PackedNetwork
from certifier.folder import ModelSpec
from certifier.threat import ThreatModel

_BIN_SAMPLE = 20_000


def fit(
    examples: Examples,
    threat: ThreatModel,
    classes: tuple[str, ...],
    recipe: Recipe,
    on_step: Progress,
    checkpoint: Path | None = None,
) -> Fitted:
    """Train new adapters, codes and a head on a pretrained backbone."""
    torch.manual_seed(recipe.seed)
    base, files = base_files.identify(recipe.base)
    network = PackedNetwork(backbone.load_decoder(files), threat, len(classes))
    backbone.add_adapters(network.decoder.model, recipe.adapters == "attention", recipe.dropout)
    sample = Draws(examples, threat, recipe).batch(0, _BIN_SAMPLE, 1)
    network.place_bins(sample.points, sample.noisy)
    return Fitted(_train(network, examples, threat, recipe, on_step, checkpoint), {}, base)


def refit(spec: ModelSpec, folder: Path, examples: Examples, recipe: Recipe, on_step: Progress) -> Fitted:
    """Go on training the model in a folder."""
    network, weights = open_network(spec, folder)
    backbone.add_adapters(network.decoder.model, spec.recipe.get("adapters") == "attention")
    network.load_state_dict(network.state_dict() | weights)
    return Fitted(_train(network, examples, spec.threat, recipe, on_step), spec.options, spec.base)


def _train(
    network: PackedNetwork,
    examples: Examples,
    threat: ThreatModel,
    recipe: Recipe,
    on_step: Progress,
    checkpoint: Path | None = None,
) -> bytes:
    network.eval().try_sharing()
    fine_tune(network, network.decoder.model, examples, threat, recipe, on_step, checkpoint)
    return safetensors.torch.save(network.learned())
