"""Noise-augmented training: every step sees fresh copies under the very noise that certifies."""

from pathlib import Path

import safetensors.torch
import torch

from certifier.classifiers import Fitted, Job, backbone, base_files
from certifier.classifiers.draws import Draws
from certifier.classifiers.fitting import fine_tune
from certifier.classifiers.packed.inference import open_network
from certifier.classifiers.packed.network import PackedNetwork
from certifier.folder import ModelSpec

_BIN_SAMPLE = 20_000


def fit(job: Job) -> Fitted:
    """Train new adapters, codes and a head on a pretrained backbone."""
    recipe = job.recipe
    torch.manual_seed(recipe.seed)
    base, files = base_files.identify(recipe.base)
    network = PackedNetwork(backbone.load_decoder(files), job.threat, len(job.classes))
    backbone.add_adapters(network.decoder.model, recipe.adapters == "attention", recipe.dropout)
    sample = Draws(job.examples, job.threat, recipe).batch(0, _BIN_SAMPLE, 1)
    network.place_bins(sample.points, sample.noisy)
    return Fitted(_train(network, job), {}, base)


def refit(spec: ModelSpec, folder: Path, job: Job) -> Fitted:
    """Go on training the model in a folder."""
    network, weights = open_network(spec, folder)
    backbone.add_adapters(network.decoder.model, spec.recipe.get("adapters") == "attention")
    network.load_state_dict(network.state_dict() | weights)
    return Fitted(_train(network, job), spec.options, spec.base)


def _train(network: PackedNetwork, job: Job) -> bytes:
    in_bfloat16 = backbone.trains_in_bfloat16(network.eval().decoder.model, job.recipe)
    network.try_sharing()
    fine_tune(network, network.decoder.model, job, in_bfloat16)
    return safetensors.torch.save(network.learned())
